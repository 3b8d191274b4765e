"""Limits where the likelihood is lopsided: chapters 11, 22 and 28.

That holds for a dispersion formula, an inflation and some skewed responses. An
estimate plus or minus two standard errors then covers too seldom. As in
`calibration.py`, `rows` are linear combinations of theta.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmtext.algebra.design import Design
from glmtext.arrays import Array
from glmtext.distributions import families, links
from glmtext.inference.calibration import Satterthwaite, combined, written_out
from glmtext.inference.jackknife import raised_by_leverage
from glmtext.inference.reference import critical_value
from glmtext.inference.sandwich import clusters
from glmtext.likelihoods.student_t import StudentT

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

PARABOLIC = 0.01  # in strides: over so small an error, every profile is a parabola
FEW_ROWS = 2000  # with fewer, it costs little to make sure
WIDEST = 50  # coefficients of the mean, since each costs two passes over the rows
SLIGHT = 0.07  # a share of a margin


class Errors(NamedTuple):
    """What turns some estimates b into limits and p-values.

    Where the likelihood `levels_off`, it is a parabola in exp(k b). Otherwise it is one
    in the logarithm that bends as much, and no margin is infinite.
    """

    size: Array
    df: Any
    shift: Any = 0  # from b to the centre of its limits
    k: Any = np.float64(0)
    levels_off: bool = False

    def reach(self, margin: Array, side: int) -> Array:
        """From the centre to the limit on one side: the margin, unless it is longer."""
        k, x = -side * self.k, -side * self.k * margin
        longer = -np.log1p(-np.minimum(x, 1)) if self.levels_off else np.expm1(x)
        return side * np.where(k > 0, longer / k, margin)

    def t(self, centre: Array) -> Array:
        """The margin that reaches 0, in standard errors."""
        x = self.k * centre
        shorter = -np.expm1(-x) if self.levels_off else np.log1p(x)
        return np.where(x > 0, shorter / self.k, centre) / self.size


def errors_of(fit: "Fit", rows: Any = None, part: str = "mean") -> Errors:
    """Of combinations of one formula's coefficients: by default, each of the mean's."""
    rows = fit.mean_part.rows if rows is None else rows
    if part == "dispersion":
        return _about_restricted(fit, rows)
    size, df = fit.calibration.errors(rows)
    if not _is_lopsided(fit, part):
        return Errors(size, df)
    k, observed = _flattening(fit, rows)
    size = np.where(observed > (1 + SLIGHT) * size, observed, size)
    if isinstance(fit.likelihood, StudentT):  # whose curvature soon changes again
        most = 1 / (critical_value(0.95, df) * size)
        k = np.clip(k, -most, most)
    return Errors(size, df, 0, k, part == "zero" or fit.likelihood.positive)


def _about_restricted(fit: "Fit", rows: Array) -> Errors:
    """For a dispersion formula, whose limits are centred near its restricted estimates.

    The logarithm of a mean square runs low by 1 / df, which for a row is about its
    leverage.

    If a few extreme rows take all the overdispersion, the restricted likelihood has
    sharp false peaks. So an error is at least the plain likelihood's, less what the
    move to the restricted estimates can explain: near 0 it is as 1 / dispersion.
    As an overdispersion falls, the likelihood levels off at that of the plain GLM.

    A t law's overdispersion a has a variance of 2 / (3 n) even at 0. It lowers the log
    scale by 2 a, and raises every variance by a share 3 a, which limits the df.
    Its restricted peak can lie far off, so the move there stays an error.
    """
    design, count = fit.regression.bases["dispersion"].design, fit.rows.repeats
    gram, at = design.gram(count), fit.regression.place("dispersion")
    directions = gram.solve(rows[:, at].T).T
    worth = list(_worth(fit, map(design.predictor, directions)))
    bias = directions @ design.transpose(count * design.leverage(gram))
    robust = fit.regression.robust
    centre = fit.restricted_peak.state.centre if robust else fit.calibration
    shift = combined(rows, centre.theta - fit.theta)
    moves = design.predictor((centre.theta - fit.theta)[at])
    plain = fit.observed_covariance.variances(rows)
    least = plain * np.exp(-2 * np.abs(moves).max())
    if robust:
        jackknifed = fit.cluster and not fit.cov_type
        factor = raised_by_leverage(fit, rows[:, at]) if jackknifed else 1
        error, df = np.hypot(factor * plain**0.5, shift), fit.calibration.df
    else:
        error, df = fit.calibration.errors(rows)  # which counts that shift too
    if isinstance(fit.likelihood, StudentT):
        doubt, constant = 2 / (3 * fit.nobs), directions @ design.transpose(count)
        normal = 2 * np.vecdot(directions, rows[:, at])
        least = np.fmax(least, normal + 4 * doubt * constant**2)
        df, shift = np.fmin(df, 2 / (9 * doubt)), 0 * shift
    error = np.sqrt(np.maximum(error**2 - shift**2, least))
    k = _flattening(fit, rows)[0] if fit.likelihood.family.discrete else 0 * error
    return Errors(error, np.fmin(worth, df), shift + bias, k, levels_off=True)


def _worth(fit: "Fit", weights: Iterable[Array]) -> Iterator[float]:
    """The df of sums of squared residuals with weights u: (sum u^2)^2 / sum u^4.

    A sandwich is a like sum of the rows' or the clusters' scores, so long tails leave
    it few df. It gets 2 more, or one outlier would make the limits a Cauchy law's.
    """

    def rule(u: Array, count: Array) -> float:
        return float((count @ u**2) ** 2 / (count @ (u**2) ** 2))

    count, robust = fit.rows.repeats, fit.regression.robust
    score = robust and fit.model.derivatives(fit.theta).score[-1]
    for u in weights:
        df = np.inf
        if fit.cluster:
            df = rule(totals := clusters(fit).sums(score * u), np.ones_like(totals))
        elif robust:
            df = rule(score * u, count)
        yield np.fmin(rule(u, count), df + 2)


def variance_df(fit: "Fit", designs: tuple[Design, ...]) -> Any:
    """The df of a row's variance under a formula: 2 over the variance of its log."""
    varies = "dispersion" in fit.regression.bases and not fit.likelihood.family.discrete
    if not (varies and isinstance(fit.calibration, Satterthwaite)):
        return np.inf
    errors = fit.calibration.carried[:, fit.regression.place("dispersion")]
    return np.maximum(2 / sum(designs[1].predictor(x) ** 2 for x in errors), 1)


def _is_lopsided(fit: "Fit", part: str) -> bool:
    """Whether the likelihood of this formula's coefficients flattens on one side.

    As the chance of a structural zero falls, it levels off at that of the plain counts.
    So it does as the mean of truncated counts falls and their overdispersion grows.
    And where a response's weights fall as its mean rises, so does the curvature.
    Under Student's law it falls as a row of high leverage becomes an outlier.
    """
    rows, skewed = fit.likelihood, (families.gamma, families.inverse_gaussian)
    if part != "mean":
        return part == "zero" and not rows.positive
    steady = rows.family is families.gamma and rows.link is links.log
    additive = rows.family.discrete and rows.link is links.identity
    varying = additive or (rows.family in skewed and not steady)
    plain = varying and not (fit.dispersions.any() or fit.on_boundary)
    affordable = fit.model.width <= WIDEST and not fit.regression.robust
    ridged = rows.positive and rows.mixture
    return affordable and (plain or ridged or isinstance(rows, StudentT))


def _flattening(fit: "Fit", rows: Any) -> tuple[Array, Array]:
    """For each combination b, the k for which its profile is a parabola in exp(k b).

    k is a third of the third derivative over the second, along the ridge that the
    profile follows. It is left out if it hardly matters. It comes with the error that
    the observed information gives.
    """
    objective, rows = fit.objective, written_out(rows, len(fit.theta))
    centre, k = objective(fit.theta), np.zeros(len(rows))
    ridges = fit.observed_covariance.information.solve(rows.T).T
    variances, scale = np.vecdot(rows, ridges), fit.pearson_scale
    for j, move in enumerate(ridges * np.sqrt(scale / variances)[:, None]):
        size = np.max(np.abs(move) / objective.strides)
        if size > (PARABOLIC if fit.nobs > FEW_ROWS else 0):
            move = move * 0.05 / max(1, 5 * size)
            up, down = (objective(fit.theta + x, centre).score for x in (move, -move))
            third = (up + down - 2 * centre.score) @ move
            second = (up - down) @ move / 2
            k[j] = third / (3 * second * (rows[j] @ move))
    matters = np.abs(k) * np.sqrt(scale * variances) > SLIGHT
    return np.where(matters, k, 0), np.sqrt(fit.cautious_scale * variances)
