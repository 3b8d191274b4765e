"""Limits where the likelihood is lopsided: chapters 11, 22 and 28.

That holds for a dispersion formula, an inflation and some skewed responses. An
estimate plus or minus two standard errors then covers too seldom. As in
`calibration.py`, `rows` are linear combinations of theta.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from glmtext.algebra.design import Design
from glmtext.arrays import Array
from glmtext.distributions import families, links
from glmtext.inference.calibration import (
    Covariance,
    Satterthwaite,
    combined,
    written_out,
)
from glmtext.inference.uncertainty import covariance

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

PARABOLIC = 0.01  # in strides: over so small an error, every profile is a parabola
FEW_ROWS = 2000  # with fewer, it costs little to make sure
WIDEST = 50  # coefficients of the mean, since each costs two passes over the rows
SLIGHT = 0.07  # a share of a margin


def about_restricted(fit: "Fit", rows: Array, estimate: Array) -> tuple[Array, ...]:
    """Centres for the dispersion formula's limits, and their errors and df.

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


def variance_df(fit: "Fit", design: Design) -> Array:
    """The df of each row's own variance, which are 2 over the variance of its log."""
    if not isinstance(fit.calibration, Satterthwaite):
        return np.full(len(design), np.inf)
    errors = fit.calibration.carried[:, fit.regression.place("dispersion")]
    return np.maximum(2 / sum(design.predictor(error) ** 2 for error in errors), 1)


def is_lopsided(fit: "Fit", part: str) -> bool:
    """Whether the likelihood of this formula's coefficients flattens on one side.

    As the chance of a structural zero falls, it levels off at that of the plain counts.
    And where a response's weights fall as its mean rises, so does the curvature.
    """
    rows, skewed = fit.likelihood, (families.gamma, families.inverse_gaussian)
    if part != "mean":
        return part == "zero" and not rows.positive
    steady = rows.family is families.gamma and rows.link is links.log
    additive = rows.family.discrete and rows.link is links.identity
    varying = additive or (rows.family in skewed and not steady)
    plain = not (fit.dispersions.any() or fit.regression.robust)
    return varying and plain and fit.model.width <= WIDEST and not fit.on_boundary


def flattening(fit: "Fit", rows: Any) -> tuple[Array, Array]:
    """For each combination b, the k for which its profile is a parabola in exp(k b).

    k is a third of the third derivative over the second, along the ridge that the
    profile follows. It comes with the growth in the error if the observed information
    is used. Each is left out if it hardly matters.
    """
    objective, rows = fit.objective, written_out(rows, len(fit.theta))
    centre, k = objective(fit.theta), np.zeros(len(rows))
    ridges = covariance(fit, objective.observed(centre)).information.solve(rows.T).T
    variances, scale = np.vecdot(rows, ridges), fit.pearson_scale
    for j, move in enumerate(ridges * np.sqrt(scale / variances)[:, None]):
        size = np.max(np.abs(move) / objective.strides)
        if size > (PARABOLIC if fit.nobs > FEW_ROWS else 0):
            move = move * 0.05 / max(1, 5 * size)
            up, down = (objective(fit.theta + x, centre).score for x in (move, -move))
            third = (up + down - 2 * centre.score) @ move
            second = (up - down) @ move / 2
            k[j] = third / (3 * second * (rows[j] @ move))
    growth = np.sqrt(variances / Covariance(fit.covariance.information).variances(rows))
    matters = np.abs(k) * np.sqrt(scale * variances) > SLIGHT
    return np.where(matters, k, 0), np.where(growth > 1 + SLIGHT, growth, 1)


def stretched(margin: Array, k: Array, levels_off: bool) -> Array:
    """A margin below b, if that makes it longer.

    Where the likelihood `levels_off`, the parabola is in exp(k b). Otherwise it is in
    the logarithm that bends as much, and no margin is infinite.
    """
    x = k * margin
    longer = -np.log1p(-np.minimum(x, 1)) if levels_off else np.expm1(x)
    return np.where(k > 0, longer / k, margin)


def shrunk(distance: Array, k: Array, levels_off: bool) -> Array:
    """The signed margin that is `stretched` to this distance."""
    x = k * distance
    return np.where(x > 0, (-np.expm1(-x) if levels_off else np.log1p(x)) / k, distance)
