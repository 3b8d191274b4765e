"""Iteratively reweighted least squares: chapter 5.

Each pass solves X'WX step = X'u, where u is the score of the linear predictor.
That is the weighted regression of the working response eta + u / w on X,
written for the change in the coefficients. The loop names no family: a `Model` builds
X'u and X'WX, from the u and W that each row's `kernel` gives in `likelihoods/`.
"""

from glmtext.arrays import Array
from glmtext.fitting.newton import (
    FREE,
    NO_MAXIMUM,
    Evaluate,
    Hold,
    Point,
    begin,
    halve,
    newton_step,
)
from glmtext.messages import ConvergenceError

MAX_STEPS = 300
QUICK = 15  # a fit that takes more steps than this may be separated


def irls(model: Evaluate, start: Array, hold: Hold = FREE) -> Point:
    """Maximise the likelihood: step, halve and test."""
    point = begin(model, model(start, None), hold)
    for count in range(MAX_STEPS):
        # Regress the working response on X, with weights W.
        step = newton_step(point, hold)
        # Stop if that promises almost no fall in deviance.
        if step @ point.score <= negligible(point, count):
            return last_step(model, point, step, count)
        # Otherwise shorten the step until the deviance falls.
        point = hurried(halve(model, point, step), count)
    raise ConvergenceError(NO_MAXIMUM)


def hurried(point: Point, count: int) -> Point:
    """Fisher's steps crawl along a flat ridge. A slow fit takes Newton's by turns."""
    return point._replace(safe=None) if count > 2 * QUICK and count % 2 else point


def last_step(model: Evaluate, point: Point, step: Array, count: int) -> Point:
    """It is taken on trust, unless the fit was slow or lies close to a wall."""
    trusted = count < QUICK and point.exact
    return point.moved(step) if trusted else halve(model, point, step)


def negligible(point: Point, count: int) -> float:
    """A fall in deviance that is not worth another step, whatever the data's units.

    It grows in a slow fit, which must stop before rounding swamps its weights.
    """
    blur = 1e-28 * (point.information.diag() @ point.theta**2)
    late = min(1e-11 * 4.0 ** (count - QUICK), 1e-7) * (count > QUICK)
    return float((point.tolerance + late) * point.unit + blur)
