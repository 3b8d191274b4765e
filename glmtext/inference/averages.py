"""Predictions averaged over the fitted rows, with a variable set: chapter 9."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from glmtext.algebra.matrix import ModelMatrix
from glmtext.arrays import Array
from glmtext.data.columns import column, dated, labels
from glmtext.data.diagnoses import warn_of_labels
from glmtext.data.rows import product
from glmtext.distributions.links import Link
from glmtext.inference.target import NIL, Target
from glmtext.likelihoods.zeros import Zeros
from glmtext.messages import DataError, check_choice, listed, shown

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

MOST_VALUES = 20  # a column of numbers with more than this needs values=


class Averages(NamedTuple):
    """One for each cell of a grid, in which the variable changes fastest."""

    cells: pd.Index
    estimate: Array
    rows: Array  # its derivatives in theta
    vague: Array  # whether most of its rows are at an end, and no event is allowed for
    stopped: Array  # the estimate, with infinite coefficients where the fit stopped
    ends: Array  # how its mean predictor changes in each infinite direction
    settled: bool  # whether the grid leaves the separated rows as they were

    def gaps(self, fit: "Fit", a: Array, b: Array) -> Array:
        """Cells b less cells a on the link scale, where infinite parts may cancel."""
        change = self.ends[b] - self.ends[a]
        change[np.isclose(self.ends[b], self.ends[a], 1e-9, 0)] = 0
        drift = fit.estimate.separations["mean"].towards(change) if change.size else 0
        return self.stopped[b] - self.stopped[a] + drift

    def through(self, link: Link) -> tuple[Array, Array]:
        """The estimates and their derivatives, on the scale of a link."""
        centre = link.link(self.estimate)
        return centre, self.rows / link.derivative(centre)[:, None]


def _levels(fit: "Fit", name: str, given: Any) -> list[Any]:
    own, numeric = column(fit.data, name), name not in fit.rows.groups
    numeric &= isinstance(fit.rows.covariates.get(name), np.ndarray)
    if given is not None:
        given = given if is_list_like(given) else [given]
        return [dated(value, own) if numeric else value for value in given]
    levels = labels(own).remove_unused_categories().categories
    if numeric and len(levels) > MOST_VALUES:
        raise DataError(
            f"Column {name!r} has many different numbers: choose some with "
            f"values={{{name!r}: [...]}}."
        )
    return levels.tolist()


def _movers(fit: "Fit", scale: str) -> set[str | None]:
    """The columns that can change a mean. Truncation lets the dispersion do so."""
    rows, parts = fit.likelihood, ["mean"]
    if scale == "response" and isinstance(rows, Zeros):
        parts += ["zero", "dispersion"] if rows.positive else ["zero"]
    formulas = [f for part, f in fit.regression.formulas.items() if part in parts]
    known = map(fit.rows.roles.get, ("exposure", "offset"))
    return {*known, *(name for f in formulas for name in f.covariates + f.labels)}


def grid(
    fit: "Fit", variable: str, by: str | None, values: Any, scale: str
) -> Averages:
    """The averages that `means` describes."""
    data, formulas = fit.data, fit.regression.formulas.values()
    used = dict.fromkeys(name for f in formulas for name in f.covariates + f.labels)
    check_choice("variable", variable, used)
    check_choice("scale", scale, ("response", "link"))
    if variable not in _movers(fit, scale):
        raise DataError(
            f"{variable!r} is not in the formula for the mean, so it cannot change "
            "these averages. For its effect, see coefficients(part)."
        )
    if any(term.groups == (by,) for term in fit.terms) and by not in used:
        raise DataError(
            f"These are means of the population, so by= cannot name the groups {by!r}. "
            "For a group's own mean, give its rows to predict_interval."
        )
    if by == variable:
        raise DataError(f"by= must name a column other than {variable!r}.")
    given = values if isinstance(values, dict) else {variable: values}
    for name in given:
        check_choice("values", name, [variable, by] if by else [variable])
    strata = labels(column(data, by)) if by else pd.Categorical([])
    keys: dict[Any, list[Any]] = {by: _levels(fit, by, given.get(by))} if by else {}
    if by and by not in used:
        warn_of_labels(by, strata.categories)
    count = max(fit.likelihood.categories, 1)  # of the means that a row has
    if scale == "link":
        count = fit.model.copies
    if count > 1:
        keys[fit.rows.response] = list(fit.rows.levels[-count:])
    keys[variable] = _levels(fit, variable, given.get(variable))
    weights = product(fit.rows.trials, fit.rows.frequency) * np.ones(len(data))
    tables, usual = [], _ends(fit, fit.basis.matrix, weights / weights.sum())
    size = 3 + len(fit.theta)
    for level in keys.get(by, [None]):
        frame, share = data.assign(**{by: level} if by in used else {}), weights
        if by and by not in used:
            tidy = labels(pd.Series([level]))[0]
            chosen = np.isin(strata.codes, np.flatnonzero(strata.categories == tidy))
            if not chosen.any():
                present = listed(strata.remove_unused_categories().categories)
                raise DataError(f"Column {by!r} has no {shown(level)}, only {present}.")
            frame, share = data[chosen], weights[chosen]
        tables.append(np.full((count, len(keys[variable]), size + len(usual)), np.nan))
        for j, value in enumerate(keys[variable]):
            target = Target.of(fit, frame.assign(**{variable: value}), population=True)
            if len(target.rows) == len(frame):
                tables[-1][:, j] = [*_averages(target, share / share.sum(), scale)]
    index = pd.MultiIndex.from_product([*keys.values()], names=[*keys])
    table = np.reshape(tables, (len(index), -1))
    estimate, on_edge = table[:, 0], fit.estimate.separations or fit.on_boundary
    if scale == "response" and fit.likelihood.family.discrete and on_edge:
        for end in fit.likelihood.family.mean_space:  # which the fit only approaches
            estimate[np.abs(estimate - end) < NIL * min(np.nanmax(estimate), 1)] = end
    rows, ends = table[:, 3:size], table[:, size:]
    usual = np.append(usual, np.sum(weights * fit.estimate.separated) / weights.sum())
    settled = np.allclose(np.c_[ends, table[:, 1]], usual, 1e-9, 0)
    settled = bool(settled and ends.size and not fit.at_wall.any())
    is_known = (settled and not fit.regression.robust) or fit.with_one_event
    vague = (table[:, 1].round(9) > 0.5) & (not is_known)
    return Averages(flattened(index), estimate, rows, vague, table[:, 2], ends, settled)


def _ends(fit: "Fit", matrix: ModelMatrix, share: Array) -> Array:
    """The average change of the rows' predictors in each infinite direction."""
    separation = fit.estimate.separations.get("mean")
    plain = not fit.likelihood.categories
    return share @ matrix.along(separation.null) if separation and plain else share[:0]


def flattened(index: pd.MultiIndex) -> pd.Index:
    """An index of one level is made an ordinary one."""
    return index if index.nlevels > 1 else index.get_level_values(0)


def _averages(target: Target, share: Array, scale: str) -> Iterator[list[Any]]:
    """For each mean of a row: estimate, share at an end, stopped, rows and ends."""
    model, theta = target.model, target.fit.theta
    ends, size = _ends(target.fit, target.matrix, share), len(theta)
    if scale == "link":
        for j in range(model.copies):
            gradient = np.pad(model.score([0] * j + [share]), (0, size - model.width))
            eta = model.likelihood.shifted(model.predictors(theta)[j])
            mean, at_end = eta + target.drift, np.sum(share * np.isinf(target.drift))
            yield [share @ mean, at_end, share @ eta, *gradient, *ends]
        return
    for case in target.cases():
        mean, slopes = case.expected()
        gradient = case.model.score([np.nan_to_num(slope) * share for slope in slopes])
        mean, at_end = share @ mean, np.sum(share * case.unbounded)
        yield [mean, at_end, mean, *gradient, *case.by_dispersions() @ share, *ends]
