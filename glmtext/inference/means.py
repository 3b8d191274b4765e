"""Standardised means, and comparisons between them: chapter 9."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmtext.arrays import Array, quiet
from glmtext.data.columns import column, labels
from glmtext.data.diagnoses import warn_of_labels
from glmtext.data.rows import product
from glmtext.distributions import links
from glmtext.inference.coefficients import COLUMNS, exponentiated, wald
from glmtext.inference.multiplicity import allow_for_all
from glmtext.inference.target import FADED, Target
from glmtext.messages import DataError, check_choice, listed, shown

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

MOST_VALUES = 20  # a column of numbers with more than this needs values=


def _levels(fit: "Fit", name: str, given: Any) -> list[Any]:
    if given is not None:
        return list(given) if pd.api.types.is_list_like(given) else [given]
    levels = labels(column(fit.data, name)).remove_unused_categories().categories
    numeric = isinstance(fit.rows.covariates.get(name), np.ndarray)
    if numeric and name not in fit.rows.groups and len(levels) > MOST_VALUES:
        raise DataError(
            f"Column {name!r} has many different numbers: choose some with "
            f"values={{{name!r}: [...]}}."
        )
    return levels.tolist()


def _grid(
    fit: "Fit", variable: str, by: str | None, values: Any, scale: str
) -> tuple[pd.Index, Array, Array]:
    """Each average and its derivatives in theta. The variable changes fastest."""
    data, formulas = fit.data, fit.regression.formulas.values()
    used = dict.fromkeys(name for f in formulas for name in f.covariates + f.labels)
    check_choice("variable", variable, used)
    check_choice("scale", scale, ("response", "link"))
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
    tables = []
    for level in keys.get(by, [None]):
        frame, share = data.assign(**{by: level} if by in used else {}), weights
        if by and by not in used:
            tidy = labels(pd.Series([level]))[0]
            chosen = np.isin(strata.codes, np.flatnonzero(strata.categories == tidy))
            if not chosen.any():
                present = listed(strata.remove_unused_categories().categories)
                raise DataError(f"Column {by!r} has no {shown(level)}, only {present}.")
            frame, share = data[chosen], weights[chosen]
        tables.append(np.full((count, len(keys[variable]), 1 + len(fit.theta)), np.nan))
        for j, value in enumerate(keys[variable]):
            target = Target.of(fit, frame.assign(**{variable: value}), population=True)
            if len(target.rows) == len(frame):
                tables[-1][:, j] = [*_averages(target, share / share.sum(), scale)]
    index = pd.MultiIndex.from_product([*keys.values()], names=[*keys])
    table = np.reshape(tables, (len(index), -1))
    estimate, on_edge = table[:, 0], fit.estimate.separations or fit.on_boundary
    if scale == "response" and fit.likelihood.family.discrete and on_edge:
        for end in fit.likelihood.family.mean_space:  # which the fit only approaches
            estimate[np.abs(estimate - end) < FADED * min(np.nanmax(estimate), 1)] = end
    return _flattened(index), estimate, table[:, 1:]


def _flattened(index: pd.MultiIndex) -> pd.Index:
    return index if index.nlevels > 1 else index.get_level_values(0)


def _averages(target: Target, share: Array, scale: str) -> Iterator[list[Any]]:
    """For each mean that a row has: its average, and then the derivatives of that."""
    model, size = target.model, len(target.fit.theta)
    if scale == "link":
        for j in range(model.copies):
            gradient = np.pad(model.score([0] * j + [share]), (0, size - model.width))
            yield [share @ model.likelihood.shifted(target.predictors[j]), *gradient]
        return
    for case in target.cases():
        mean, slopes = case.expected()
        gradient = case.model.score([np.nan_to_num(slope) * share for slope in slopes])
        yield [share @ mean, *gradient, *case.by_dispersions() @ share]


def _on_the_line(
    fit: "Fit", scale: str, estimate: Array, rows: Array
) -> tuple[links.Link, Array, Array]:
    """A link that maps the averages on to the whole line, and them on its scale."""
    link = fit.likelihood.interval_link
    if link.name not in ("log", "probit", "cloglog"):
        link = fit.likelihood.scale
    link = links.identity if scale == "link" else link
    centre = link.link(estimate)
    return link, centre, rows / link.derivative(centre)[:, None]


def _differences(
    fit: "Fit", link: links.Link, first: Array, rows: list[Array], gap: dict[str, Array]
) -> dict[str, Array]:
    """Limits for the difference of two means, from the `gap` between their links.

    The two are nearly normal on the link's scale, and lie within an ellipse that just
    reaches the gap's limits. These are the least and greatest differences on it. A mean
    of 0 has an error of 0 that cannot be believed, so it leaves any difference open.
    """
    a, b, both = (fit.calibration.errors(x)[0] for x in (*rows, rows[1] - rows[0]))
    margin, angle = gap["upper"] - gap["estimate"], np.radians(np.c_[0:360:2])
    along = (b**2 - a**2 - both**2) / (2 * both)  # how the first moves with the gap
    across = np.sqrt(np.maximum(a**2 - along**2, 0))
    eta = first + margin / both * (along * np.cos(angle) + across * np.sin(angle))
    second = eta + gap["estimate"] + margin * np.cos(angle)
    differences = link.inverse(second) - link.inverse(eta)
    widest = np.ptp(link.inverse(np.array([-np.inf, np.inf])))
    differences[:2, np.isinf(gap["estimate"])] = [[-widest], [widest]]
    limits = {
        "lower": np.fmin.reduce(differences),
        "upper": np.fmax.reduce(differences),
    }
    return limits | {name: gap[name] for name in ("df", "pvalue")}


@quiet
def means(
    fit: "Fit",
    variable: str,
    by: str | None = None,
    values: Any = None,
    scale: str = "response",
    level: float = 0.95,
) -> pd.DataFrame:
    """The prediction averaged over the fitted rows, with a variable set to each level.

    For a probability this is the standardised risk. Rows count by their trials and
    frequencies, and keep their own exposures. With random terms, these are
    population means.

    Parameters
    ----------
    variable, values
        A column of the model, and what to set it to: by default, each of its levels.
        A dict from column to values can give those of `by` too.
    by
        A second column, which is set to each of its levels too. If it is not in the
        model, the average is over the rows that have that level.
    scale
        ``"link"`` averages the linear predictor, which leaves out any zero part.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("time ~ treat + C(poison)", gt.datasets.load("poisons"))
    >>> fit.means("treat")["estimate"].round(2).to_dict()
    {'A': 0.31, 'B': 0.68, 'C': 0.39, 'D': 0.53}
    """
    index, estimate, rows = _grid(fit, variable, by, values, scale)
    link, centre, gradient = _on_the_line(fit, scale, estimate, rows)
    found = wald(fit, centre, gradient, level)
    limits = np.array([found["lower"], found["upper"]])
    if fit.terms and link is links.log:
        more = (limits - centre) * (fit.calibration.skew(gradient, level) - 1)
        limits += np.where(np.isfinite(more), more, 0)
    se = np.sqrt(fit.covariance.variances(rows))
    table = {"estimate": estimate, "se": np.where(np.isfinite(centre), se, found["se"])}
    table |= dict(zip(["lower", "upper"], link.inverse(limits), strict=True))
    return pd.DataFrame(table, index)


@quiet
def compare(
    fit: "Fit",
    variable: str,
    by: str | None = None,
    values: Any = None,
    scale: str = "response",
    ratio: bool = False,
    adjust: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Each later level of `means` against each earlier one: 2 - 1, 3 - 1, 3 - 2.

    The columns are those of `coefficients`. A difference of risks or of positive means
    takes its p-value from the scale of the link, and its limits need not be symmetric.

    Parameters
    ----------
    ratio
        Whether to divide the means and not subtract them. On the link scale it gives
        exp of the difference, such as an odds ratio.
    adjust
        ``"tukey"`` or ``"holm"`` makes the p-values and limits hold for all the
        comparisons together, within each level of `by`. Holm's limits are Bonferroni's.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("Days ~ Eth + Age", gt.datasets.load("quine"), "negative_binomial")
    >>> fit.compare("Eth", ratio=True)["estimate"].round(2).to_dict()
    {'N / A': 0.57}
    """
    check_choice("adjust", adjust or "holm", ("tukey", "holm"))
    index, estimate, rows = _grid(fit, variable, by, values, scale)
    names = index.get_level_values(-1)
    if (k := names.nunique()) < 2 or not index.is_unique:
        raise DataError(f"Two or more different values of {variable!r} are needed.")
    if ratio and scale == "response":
        if np.any(estimate < 0):
            raise DataError("A ratio needs positive means: compare their differences.")
        estimate, rows = np.log(estimate), rows / estimate[:, None]
    places = np.arange(len(index)).reshape(-1, k)  # a row for each family of pairs
    a, b = (places[:, side].ravel() for side in np.triu_indices(k, 1))

    def gaps(values: Array, rows: Array) -> dict[str, Array]:
        found = wald(fit, values[b] - values[a], rows[b] - rows[a], level)
        if adjust:
            allow_for_all(found, adjust, k, level)
        return found

    found = gaps(estimate, rows)
    link, eta, rows = _on_the_line(fit, "link" if ratio else scale, estimate, rows)
    if links.identity not in (link, fit.link):
        found |= _differences(fit, link, eta[a], [rows[a], rows[b]], gaps(eta, rows))
    outer = [index.get_level_values(j)[a] for j in range(index.nlevels - 1)]
    pairs = names[b].map(str) + (" / " if ratio else " - ") + names[a].map(str)
    index = pd.MultiIndex.from_arrays([*outer, pairs], names=index.names)
    table = pd.DataFrame(found, _flattened(index), COLUMNS)
    return exponentiated(table) if ratio else table
