"""Limits for the formulas of the dispersion and of the zeros: chapters 22 and 28.

Their likelihoods are lopsided, so an estimate plus or minus two standard errors
covers too seldom. `rows` has a row for each coefficient, as a combination of theta.
"""

from typing import TYPE_CHECKING

import numpy as np

from glmtext.arrays import Array
from glmtext.inference.calibration import combined, written_out

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

PARABOLIC = 0.01  # in strides: over so small an error, every profile is a parabola


def about_restricted(fit: "Fit", rows: Array, estimate: Array) -> tuple[Array, ...]:
    """Unbiased centres for the dispersion formula's limits, and their errors and df.

    A restricted estimate rests on a sum of squared residuals with weights u. By
    Satterthwaite's rule that is worth (sum u^2)^2 / sum u^4 rows. The logarithm of a
    mean square runs low by 1 / df, which for a row is about its leverage.
    """
    design, count = fit.regression.bases["dispersion"].design, fit.rows.repeats
    gram, own = design.gram(count), rows[:, fit.regression.place("dispersion")]
    directions = gram.solve(own.T).T
    squares = (design.predictor(direction) ** 2 for direction in directions)
    worth = [(count @ u2) ** 2 / (count @ u2**2) for u2 in squares]
    bias = directions @ design.transpose(count * design.leverage(gram))
    shift = combined(rows, fit.calibration.theta - fit.theta)
    error, df = fit.calibration.errors(rows)  # which counts that shift as an error
    return estimate + shift + bias, np.sqrt(error**2 - shift**2), np.fmin(worth, df)


def flattening(fit: "Fit", rows: Array) -> Array:
    """For each coefficient b, the k for which its profile is a parabola in exp(k b).

    As the chance of a structural zero falls, the likelihood levels off at that of the
    plain counts, which a parabola in the logit would rule out. k is a third of the
    third derivative over the second, along the ridge that the profile follows.
    """
    objective, found = fit.objective, np.zeros(len(rows))
    rows, centre = written_out(rows, len(fit.theta)), objective(fit.theta)
    for j, ridge in enumerate(fit.covariance.information.solve(rows.T).T):
        move = ridge / np.sqrt(rows[j] @ ridge)  # by one standard error
        if (size := np.max(np.abs(move) / objective.strides)) > PARABOLIC:
            move *= 0.1 / max(1, 5 * size)
            up, down = (objective(fit.theta + x, centre).score for x in (move, -move))
            third, second = (
                move @ (up + down - 2 * centre.score),
                move @ (up - down) / 2,
            )
            found[j] = third / (3 * second * (rows[j] @ move))
    return np.nan_to_num(found)


def stretched(margin: Array, k: Array) -> Array:
    """A margin below b, if the parabola is in exp(k b) and that makes it longer."""
    return np.where(k > 0, -np.log1p(-np.minimum(k * margin, 1)) / k, margin)
