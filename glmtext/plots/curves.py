"""Fitted means and likelihood profiles: chapters 6, 9 and 23."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmtext.arrays import Array, quiet
from glmtext.data.columns import NO_DATES, ZONED, column, time_kind
from glmtext.data.rows import product
from glmtext.inference.reference import critical_value
from glmtext.inference.report import number
from glmtext.messages import check_choice
from glmtext.plots.canvas import (
    axes,
    date_ticks,
    name_ticks,
    plain,
    scatter,
    spaced_ranks,
)
from glmtext.plots.groups import chosen
from glmtext.plots.observations import regression_fit
from glmtext.plots.style import BAND, BESIDE, GREY, INK, MARKS, RULE

FEW = 7  # a column with fewer values than this splits the rows into arms


@quiet
def fitted_curve(
    fit: Any,
    x: str,
    at: dict[str, Any] | None = None,
    *,
    scale: str = "response",
    points: bool = True,
    label: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the fitted mean against one covariate, with a pointwise band.

    A categorical response gets one curve for each category. A hierarchical fit
    shows the population mean and its interval, unless `at` names a group.

    Parameters
    ----------
    x
        A numeric covariate of the model.
    at
        One value for each of some other columns. The rest are held at their median or
        commonest level, within any group that is named. Counts with an exposure are
        shown for each unit of it, or for the exposure given here.
    scale, options
        `scale`, `kind` and `level`, as for ``fit.predict_interval``.
    points
        Whether to draw the data: the rows that match `at` in columns of few values.
    label
        The curve's name in a legend, for when several share the axes.

    Examples
    --------
    >>> import glmtext as gt
    >>> mice = gt.datasets.load("mice")
    >>> fit = gt.glm("stillborn ~ dose", mice, "binomial", trials="fetuses")
    >>> fitted_curve(fit, "dose").get_ylabel()
    'stillborn / fetuses'
    """
    rows, at = regression_fit(fit).rows, at or {}
    for name in filter(lambda name: np.ndim(at[name]), at):
        raise ValueError(f"at takes one value of {name!r}: draw a curve for each.")
    held = _typical_row(fit, x, at)
    for name in at:
        check_choice("a key of at", name, [k for k in (*held, *rows.groups) if k != x])
    grid = np.linspace(rows.covariates[x].min(), rows.covariates[x].max(), 200)
    values, exposure = held | at | {x: grid}, rows.roles.get("exposure", "")
    new, unit = _frame(fit, values), at.get(exposure, 1)
    table = fit.predict_interval(new, scale, **options)
    if exposure and scale == "response":
        table = table.mul(unit / values[exposure], axis=0)
    elif exposure and fit.link.name == "log":
        table = table.add(np.log(unit / values[exposure]), axis=0)
    ax = axes(ax, x, _response_name(fit, scale, unit == 1))
    unsaid = [*_factors(fit), rows.roles.get("offset")]
    if options.get("kind") == "observation":  # whose band depends on these too
        unsaid += map(rows.roles.get, ("exposure", "trials", "weights"))
    levels = [f"{k} = {number(held[k])}" for k in unsaid if k in held.keys() - at]
    title = label or fill(", ".join(levels), 24)
    names = [*map(plain, rows.levels if fit.likelihood.categories else [title])]
    for k, name in enumerate(names):
        band = table.iloc[k :: len(names)]
        (line,) = ax.plot(new[x], band["estimate"], label=name, zorder=3)
        colour = line.get_color()
        ax.fill_between(new[x], band["lower"], band["upper"], color=colour, **BAND)
    if points and not fit.likelihood.categories:
        y, own = rows.y * unit / product(rows.exposure), _matching(fit, at)
        y = np.where(own, fit.link.link(y) if scale == "link" else y, np.nan)
        scatter(ax, rows.covariates[x], y, colour if label and not own.all() else INK)
    if new[x].dtype.kind == "M":
        date_ticks(ax)
    if any(names):
        ax.legend(**({} if label else BESIDE))
    return ax


def group_lines(
    fit: Any, x: str, term: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each group's own fitted mean against a covariate, and the population's.

    A group's line spans its own values of `x`, and is a dot if it has only one. Columns
    that are constant within groups keep their values, and the rest are held as in
    `fitted_curve`. Each level of the first such factor has its own population. Of many
    thousands of groups, some 2,000 are drawn.

    Parameters
    ----------
    term
        Which grouping, such as ``"school"`` or ``"school:class"``, if the fit has
        several. The effects of a grouping that varies within it are averaged out.

    Examples
    --------
    >>> import glmtext as gt
    >>> sleep = gt.datasets.load("sleepstudy")
    >>> fit = gt.hglm("Reaction ~ Days + (Days|Subject)", sleep)
    >>> group_lines(fit, "Days").get_legend().get_texts()[0].get_text()
    'Each Subject'
    """
    terms = {t.grouping: t.factor.codes for t in regression_fit(fit).terms}
    if not terms or fit.likelihood.categories:
        raise ValueError("This plot needs random terms, and one mean for each row.")
    term = chosen(term, terms)
    held, exposure = _typical_row(fit, x, {}), fit.rows.roles.get("exposure", "")
    groups = pd.DataFrame(fit.rows.covariates | fit.rows.groups).groupby(terms[term])
    drawn = spaced_ranks(groups.ngroups)
    own = groups.first().loc[drawn.repeat(50), groups.nunique().max() == 1]
    grid = np.linspace(groups[x].min()[drawn], groups[x].max()[drawn], 50)
    values = held | dict(own) | {x: grid.T.ravel()}
    mean = np.asarray(fit.predict(_frame(fit, values)) / values.get(exposure, 1))
    ax = axes(ax, x, fit.rows.response)
    faint = np.clip(30 / len(drawn), 0.1, 1)
    lines = ax.plot(grid, mean.reshape(-1, 50).T, color=GREY, lw=0.8, alpha=faint)
    for k in np.flatnonzero(grid[0] == grid[-1]):
        lines[k].set(marker="o", markersize=4, markevery=[0], linestyle="", alpha=0.7)
    lines[0].set_label(f"Each {plain(term)}")
    arms = [
        k for k in held if k in _factors(fit) and k in own and own[k].nunique() < FEW
    ]
    for at in [{k: v} for k in arms[:1] for v in sorted(set(own[k]))] or [{}]:
        label = ", ".join(["Population", *(f"{k} = {v}" for k, v in at.items())])
        fitted_curve(fit, x, at, points=False, label=label, ax=ax)
    return ax


def means(
    fit: Any, variable: str, by: Any = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot the table of ``fit.means``: the mean at each level, with its limits.

    Each level of `by`, and each category of a categorical response, has its own line.

    Parameters
    ----------
    options
        `values`, `scale` and `level`, as for ``fit.means``.

    Examples
    --------
    >>> import glmtext as gt
    >>> looms = gt.datasets.load("warpbreaks")
    >>> fit = gt.glm("breaks ~ wool * tension", looms, "poisson")
    >>> means(fit, "tension", by="wool").get_legend().get_title().get_text()
    'wool'
    """
    table = fit.means(variable, by, **options)
    ax = axes(ax, variable, _response_name(fit, options.get("scale"), False))
    levels = table.index.unique(variable)
    outer = table.index.names[:-1]
    parts = table.groupby(outer, sort=False) if outer else [((), table)]
    numeric = levels.dtype.kind in "iuf" and variable not in _factors(fit)
    places = levels.to_numpy(float) if numeric else np.arange(len(levels))
    gap = np.ptp(places) / max(len(places) - 1, 1) or 1
    for k, (key, part) in enumerate(parts):
        x = places + gap * (k - (len(parts) - 1) / 2) * 0.3 / len(parts)
        name = plain(", ".join(map(str, key)))
        mark = MARKS[k % 4] if outer else "o"
        (line,) = ax.plot(x, part["estimate"], mark, linewidth=1, label=name)
        ax.vlines(x, part["lower"], part["upper"], line.get_color(), linewidth=1.5)
    if outer:
        ax.legend(title=plain(", ".join(outer)), **BESIDE)
    if not numeric:
        name_ticks(ax, levels)
    ax.set_xlim(places.min() - gap / 2, places.max() + gap / 2)
    return ax


def profile(
    fit: Any,
    name: str,
    values: Any = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot twice the fall in the profile log-likelihood of one parameter.

    The curve lies below the horizontal line within the interval that
    ``conf_int(level, "profile")`` gives. Where a one-way fit of few groups has two
    lines, the lower one sets the lower limit and the upper one the upper.

    Parameters
    ----------
    name
        A parameter that ``fit.profile`` knows.
    values
        Where to evaluate it; by default, a little beyond the interval.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("y ~ x", gt.datasets.load("cloth"), "poisson")
    >>> ax = profile(fit, "x")
    >>> print(f"{ax.lines[-1].get_ydata()[0]:.2f}")
    3.84
    """
    drop = fit.profile(name, values)
    ax = axes(ax, name, "Likelihood-ratio statistic")
    ax.plot(drop.index, drop.to_numpy())
    if hasattr(fit, "calibration"):  # an infinite estimate has no df of its own
        df = fit.coefficients()["df"].fillna(fit.calibration.df)[name]
        height = critical_value(level, df) ** 2
    else:
        height, usual = fit.cutoff(name, level), critical_value(level) ** 2
        if name != "m" and height > usual:
            ax.axhline(usual, **RULE)  # for the lower limit
    ax.axhline(height, **RULE)
    ax.set_ylim(0, None)
    return ax


def _factors(fit: Any) -> dict[str, pd.Categorical]:
    """The columns that are read as labels."""
    columns = fit.rows.covariates | fit.rows.groups
    return {name: v for name, v in columns.items() if isinstance(v, pd.Categorical)}


def _matching(fit: Any, at: dict[str, Any]) -> Array:
    """The rows that have these values, but for those of continuous covariates."""
    columns, same = fit.rows.covariates | fit.rows.groups, np.ones(len(fit.rows), bool)
    for name in at.keys() & columns:
        if name in _factors(fit) or len(pd.unique(columns[name])) < FEW:
            same &= columns[name] == at[name]
    return same


def _typical_row(fit: Any, x: str, at: dict[str, Any]) -> dict[str, Any]:
    """A central value for each column that a curve over `x` reads, besides groups."""
    rows, terms = fit.rows, fit.terms
    known = rows.covariates | rows.groups
    if x in _factors(fit):
        raise ValueError(f"{x!r} is a factor, so it has no curve: use plots.means.")
    if not (numeric := [name for name in known if name not in _factors(fit)]):
        raise ValueError(f"The model has no covariate {x!r}, and none is a number.")
    check_choice("x", x, numeric)
    own = _matching(fit, {k: at[k] for term in terms for k in term.groups if k in at})
    weights = rows.repeats * own if own.any() else rows.repeats
    held = {name: getattr(rows, role) for role, name in rows.roles.items()}
    for formula in [*fit.regression.formulas.values(), *(t.formula for t in terms)]:
        held |= {name: known[name] for name in formula.covariates + formula.labels}
    for name, v in held.items():
        if isinstance(v, pd.Categorical):
            held[name] = v.categories[np.bincount(v.codes, weights).argmax()]
        else:
            held[name] = np.quantile(v, 0.5, method="inverted_cdf", weights=weights)[()]
    return held


def _frame(fit: Any, values: dict[str, Any]) -> pd.DataFrame:
    """Rows to predict, in which a fit's counts of days are dates again."""
    new = pd.DataFrame(values)
    for name in new.select_dtypes(float):
        if (kind := time_kind(column(fit.rows.frame, name))) != NO_DATES:
            new[name] = pd.to_datetime(new[name], unit="D", utc=kind == ZONED)
    return new


def _response_name(fit: Any, scale: str | None, per_exposure: bool) -> str:
    name = fit.rows.response
    role = "exposure" if per_exposure and fit.rows.trials is None else "trials"
    if role in fit.rows.roles:
        name = f"{name} / {fit.rows.roles[role]}"
    if scale == "link":
        return f"{fit.link.name}({name})"
    return "Probability" if fit.likelihood.categories else name
