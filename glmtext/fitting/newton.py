"""What the two loops share: a point, Newton's step, and step-halving. Chapter 5."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glmtext.algebra.gram import Gram
from glmtext.arrays import Array
from glmtext.messages import ConvergenceError

NO_MAXIMUM = (
    "The fit did not converge. The likelihood may have no maximum inside the "
    "range that the link allows: try the default link, or fewer terms, and "
    "look for a covariate with a wild value or far from 0 for its spread."
)


class Infeasible(ConvergenceError):
    """The constraint lies outside the parameter space."""


class Point(NamedTuple):
    """A likelihood at one value of its parameters."""

    theta: Array
    deviance: float  # -2 log-likelihood, up to a constant; NaN if theta is invalid
    score: Array
    information: Gram
    tolerance: float = 1e-11  # a fall in deviance that is too small to matter
    unit: float = 1.0  # the dispersion: what a change of 1 in deviance is worth
    exact: bool = True  # False if the information is only roughly right
    safe: Callable[[], Gram] | None = None  # an information that is positive
    state: Any = None  # whatever gives a point nearby a warm start
    row_scores: Any = None  # of an integral: its derivative in each row's predictor

    def moved(self, step: Array) -> "Point":
        """One step on, as far as a quadratic foresees it."""
        deviance = self.deviance - step @ self.score
        return self._replace(theta=self.theta + step, deviance=deviance, score=0 * step)


#: Evaluates a likelihood at theta, given a point nearby or None.
Evaluate = Callable[[Array, Point | None], Point]


class Hold(NamedTuple):
    """Holds `contrast @ theta` at `value`, and the `still` parameters as they start."""

    still: Array = np.zeros(1, bool)  # a mask, which by default holds none
    contrast: Array | None = None
    value: float = 0.0


FREE = Hold()


def made_positive(information: Gram, still: Array = FREE.still) -> Gram:
    """With the `still` parameters pinned, and the least ridge that makes it positive.

    A ridge makes up for weights that were lost to underflow.
    """
    information = pinned(information, still)
    if information.is_positive():
        return information
    size = np.abs(information.diag())
    floor = 1e-16 * size.max(where=size < 1e99, initial=0)
    for ridge in 10.0 ** np.arange(-14, 7, 2):
        if (ridged := information.plus(ridge * (size + floor) + 1e-300)).is_positive():
            return ridged
    raise ConvergenceError("The fit did not converge: the weights overflowed.")


def pinned(information: Gram, still: Array) -> Gram:
    """So much information about the `still` parameters that they cannot move."""
    if not (held := still[: len(information)]).any():
        return information
    return information.plus((1e100 + 2 * np.abs(information.diag())) * held)


def newton_step(point: Point, hold: Hold) -> Array:
    """Newton's step, or Fisher's where the likelihood is not concave."""
    information = pinned(point.information, hold.still)
    if not information.is_positive():
        safe = point.safe() if point.safe else point.information
        information = made_positive(safe, hold.still)
    step = information.solve(point.score)
    if hold.contrast is not None:
        towards = information.solve(hold.contrast)
        gap = hold.value - hold.contrast @ (point.theta + step)
        step += towards * gap / (hold.contrast @ towards)
    return step * ~hold.still


def _attempt(evaluate: Evaluate, point: Point, step: Array) -> Point | None:
    """The point one step on, if it is valid."""
    try:
        trial = evaluate(point.theta + step, point)
    except (ConvergenceError, np.linalg.LinAlgError):
        return None
    size = trial.score.sum() + trial.information.square.sum()
    undefined = np.isnan(point.deviance)  # estimating equations have no deviance
    return trial if np.isfinite(size + (undefined or trial.deviance)) else None


def halve(evaluate: Evaluate, point: Point, step: Array, most: int = 100) -> Point:
    """Halve the step until the means are valid and the deviance does not rise.

    A change too small to see through rounding error is found from the scores,
    by the trapezium rule.
    """
    gain, invalid = step @ point.score, 0
    for _ in range(most):
        if trial := _attempt(evaluate, point, step):
            fall = point.deviance - trial.deviance
            if not abs(fall) > 0.01 * point.unit:
                fall = (point.score + trial.score) @ step
            if fall >= 0:
                return trial
        elif (invalid := invalid + 1) > 25:  # pressed against the edge of the space
            break
        step = step / 2
    if gain > 1e-5 * point.unit:
        raise ConvergenceError(NO_MAXIMUM)
    return point.moved(0 * step)  # rounding error hides what is left


def begin(evaluate: Evaluate, point: Point, hold: Hold) -> Point:
    """The first point, moved on to any constraint along the ridge of the likelihood."""
    if not np.isfinite(point.score.sum()) or np.isinf(point.deviance):
        raise ConvergenceError(NO_MAXIMUM)
    if hold.contrast is None:
        return point
    for _ in range(40):
        step = newton_step(point, hold)
        cost = abs(step @ point.score) + point.information.diag() @ step**2
        for fraction in 0.5 ** np.arange(20):
            trial = _attempt(evaluate, point, fraction * step)
            if trial and trial.deviance <= point.deviance + 100 * (point.unit + cost):
                break
        else:
            break
        if fraction == 1:
            return trial
        point, here = trial, hold._replace(value=float(hold.contrast @ trial.theta))
        try:
            for _ in range(3):
                point = halve(evaluate, point, newton_step(point, here), 30)
        except ConvergenceError:  # pressed so hard to a wall that weights overflow
            break
    raise Infeasible("No valid means satisfy the constraint.")
