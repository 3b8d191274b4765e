"""The covariance of a fit, and the calibration that suits it: chapters 6, 13 and 27."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import block_diag

from glmtext.algebra.gram import Gram
from glmtext.arrays import Array
from glmtext.fitting.newton import Hold, Point, made_positive
from glmtext.fitting.restricted import Restricted, dispersion_errors
from glmtext.hierarchical.equations import is_linear
from glmtext.hierarchical.integrated import heavy
from glmtext.hierarchical.prior import lower, triangle
from glmtext.inference.bartlett import NOTABLE
from glmtext.inference.calibration import (
    BEND,
    Borrowing,
    Calibration,
    Covariance,
    Satterthwaite,
)
from glmtext.inference.jackknife import Jackknife
from glmtext.inference.sandwich import RowByRow, sandwich
from glmtext.likelihoods.negative_binomial import NegativeBinomial
from glmtext.messages import ConvergenceError

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


MANY_GROUPS = 100  # one degree of freedom among so many is not worth counting


def covariance(fit: "Fit", information: Gram | None = None) -> Covariance:
    """As `bse` reports it, with infinite coefficients and variances of 0 held."""
    if information is None:
        information = fit.regression.information(fit.estimate)
    still, roots = fit.estimate.still.copy(), fit.objective.roots
    still[roots] |= fit.theta[roots] == 0
    information = made_positive(information, still)
    if fit.regression.robust:
        return sandwich(fit, information)
    return Covariance(information, fit.pearson_scale)


def observed_covariance(fit: "Fit") -> Covariance:
    """The same from the observed information, about all of theta."""
    return covariance(fit, fit.objective.observed(fit.objective(fit.theta)))


def restricted(fit: "Fit") -> Restricted:
    """The likelihood of the dispersions alone."""
    return fit.regression.restricted(fit.estimate)


def restricted_peak(fit: "Fit") -> Point:
    """Its maximum or, if it has none, its value at the fit's own estimates."""
    if fit.estimate.restricted is not None and not fit.restricted.adjusted:
        return fit.estimate.restricted
    with suppress(ConvergenceError, np.linalg.LinAlgError):
        return fit.restricted.maximise(1e-4 + 1e-7 * fit.nobs)
    return fit.restricted(fit.theta[fit.dispersions])


def calibration(fit: "Fit") -> Calibration:
    """What turns an estimate into limits and a p-value."""
    regression, estimated = fit.regression, fit.dispersions.any()
    if estimated and regression.informative and not regression.robust:
        return _satterthwaite(fit)
    df = fit.scale_df if estimated or fit.estimates_scale else np.inf
    if fit.cluster:
        df = len(fit.rows.groups[fit.cluster].categories) - 1
    if bool(fit.cluster) != bool(fit.cov_type):
        return (Jackknife if fit.cluster else RowByRow).of(fit, df)
    return Calibration(replace(fit.covariance, scale=fit.cautious_scale), df, fit.theta)


def _satterthwaite(fit: "Fit") -> Satterthwaite:
    """From the restricted likelihood at its peak, and a step to each side.

    Without zeros, a large alpha lies on a flat and curved ridge with the mean. We do
    not move along that, since the fit's own derivatives would no longer apply.
    """
    peak = fit.restricted_peak
    large = np.abs(peak.state.centre.theta[fit.model.roots]) > 1.5  # alpha is over 4.5
    if fit.likelihood.positive and large.any():
        peak = fit.restricted(fit.theta[fit.dispersions])
    centre, precision, drift, sides, steps = peak.state
    base, k = Covariance(precision), len(steps)
    root = dispersion_errors(peak, fit.objective.strides)
    carried = np.vstack([drift * _counted(fit) ** 0.5, np.eye(k)]) @ root
    zeros = carried[:, :0]
    if "zero" in fit.regression.bases:  # which the restricted likelihood held
        at = fit.regression.place("zero")
        columns = fit.covariance.matrix(np.eye(len(fit.theta)))[:, at]
        zeros = columns @ np.linalg.inv(np.linalg.cholesky(columns[at])).T
    pairs = [(Covariance(above), Covariance(below)) for above, below in sides]
    pairs += [(edge, base) for edge in _edges(fit, centre)] if fit.terms else []
    slopes = root / (2 * steps[:, None])
    spread = block_diag(slopes @ slopes.T, np.eye(len(pairs) - k))
    borrowings = list(_borrowings(fit, centre)) if fit.terms else []
    errors = carried.T, zeros.T, (centre.theta - fit.theta)[None]
    rules = _excess(fit, centre), _is_classical(fit)
    most = max(_units(fit) - fit.model.location, 1)
    return Satterthwaite(
        base, most, centre.theta, pairs, spread, borrowings, *errors, *rules
    )


def _is_classical(fit: "Fit") -> bool:
    """Whether it is a linear model of variance components, and nothing more."""
    independent = {term.size for term in fit.terms} == {1}
    return independent and is_linear(fit.model) and len(fit.regression.bases) == 1


def _excess(fit: "Fit", centre: Point) -> float:
    """For a negative binomial response, whose large counts are as skewed as a gamma's.

    The log of a mean of m gamma rows has a mean squared error of about alpha / m times
    1 + 3 alpha / (4 m). We round the 3 / 4 up, since a low mean comes with a low alpha.
    Small counts are more like Poisson's, and need no allowance.
    """
    rows = fit.likelihood
    if not isinstance(rows, NegativeBinomial):
        return 0.0
    eta, last = fit.model.predictors(centre.theta)
    alpha = np.minimum(rows.parameters(last)[0], 10)
    share = 1 / (1 + 1 / (alpha * rows.inverse(eta)))  # of the variance
    size = fit.rows.repeats * rows.precision
    excess = float(np.average(alpha * share**2, weights=size))
    excess *= fit.basis.rank / size.sum()
    return excess if excess > NOTABLE else 0.0


def _units(fit: "Fit") -> float:
    """The rows; or trials or events, if merging rows would not change the fit."""
    rows = fit.likelihood
    if rows.mixture or not rows.family.discrete:
        return fit.nobs
    each = rows.precision * (rows.y if rows.family.support == "count" else 1)
    return max(fit.nobs, np.sum(fit.rows.repeats * each))


def _counted(fit: "Fit") -> Array:
    """How many times the variance that each dispersion gives the coefficients counts.

    Under a dispersion formula, rows that happen to agree get too much weight. That
    adds this variance to an estimate, and takes as much from its reported variance,
    as Kenward and Roger show. Simulation calls for a third helping in small samples.
    Their two apply also to variance components, which set the weights of what is
    learnt within groups and between them.
    """
    times, regression = np.ones(len(fit.theta)), fit.regression
    if _is_classical(fit):
        times *= 2
    elif fit.terms and is_linear(fit.model):
        times[: fit.model.width] = 0
        for term, at in zip(fit.terms, fit.objective.places, strict=True):
            times[at] = term.size > 1
    formula = regression.bases.get("dispersion")
    if formula and formula.rank > 1 and fit.likelihood.orthogonal:
        times[regression.place("dispersion")] = 3
    return times[fit.dispersions]


def _covariance_at(fit: "Fit", centre: Point, at: Any, s: Array) -> Covariance:
    """Of the coefficients, with other values for some group dispersions."""
    theta = centre.theta.copy()
    theta[at] = s
    return Covariance(fit.restricted.precision(fit.restricted.objective(theta, centre)))


def _edges(fit: "Fit", centre: Point) -> Iterator[Covariance]:
    """The covariance with each group variance at an end raised by its standard error.

    There the usual formula takes a variance as known. With G groups an estimate of 0,
    in units of the pivot, has variance about 2 / G, or a third of that when cut at 0.
    Heavy inverse gamma effects are near the greatest variance that they can have, and
    are given the relative error of a mean square on G - 1 degrees of freedom.
    """
    objective: Any = fit.restricted.objective
    for k, groups in zip(objective.diagonals, objective.groups, strict=True):
        if abs(centre.theta[k]) < 0.05:
            yield _covariance_at(fit, centre, k, np.arcsinh((1.5 * groups) ** -0.25))
    for term in heavy(objective, centre.theta):
        at = objective.places[objective.terms.index(term)]
        growth = 1 + np.sqrt(2 / (term.factor.size - 1))
        s = np.arcsinh(np.sinh(centre.theta[at]) * np.sqrt(growth))
        yield _covariance_at(fit, centre, at, s)


def _borrowings(fit: "Fit", centre: Point) -> Iterator[Borrowing]:
    """For each term with correlated effects in few groups.

    A step is in proportion to the covariance of a typical group's own estimates. It
    starts far enough from a singular matrix to stay positive.
    """
    for term, at in zip(fit.objective.terms, fit.objective.places, strict=True):
        if term.size == 1 or term.factor.size > MANY_GROUPS:
            continue
        root, unit = triangle(term, centre.theta[at]), np.eye(len(term.picks))
        matrix, entries = root @ root.T / term.pivot, lower(len(unit))
        axes, moves = np.linalg.cholesky(matrix + unit).T, [0 * unit]
        for i, j in zip(*entries, strict=True):
            move = np.outer(axes[i], axes[j]) * BEND / (2 if i == j else np.sqrt(2))
            moves += [move + move.T, -move - move.T]
        roots = np.linalg.cholesky(matrix + 2 * BEND * unit + moves)
        found = [_covariance_at(fit, centre, at, np.arcsinh(r[entries])) for r in roots]
        df = (term.factor.size - 2) * (1 + 1 / np.linalg.eigvalsh(matrix)[-1]) ** 2
        yield Borrowing(found[0], found[1:], len(unit) - 1, abs(df))


def held_maximum(fit: "Fit") -> Point:
    """The maximum with the dispersions held at their restricted estimates."""
    if not fit.dispersions.any():
        return fit.estimate.point
    hold = Hold(fit.dispersions | fit.estimate.still)
    return fit.objective.maximise(fit.calibration.theta, hold)
