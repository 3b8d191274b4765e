"""Fitted means and likelihood profiles: chapters 6, 9 and 23."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmtext.arrays import quiet
from glmtext.data.columns import DATES, column
from glmtext.inference.reference import critical_value
from glmtext.messages import check_choice
from glmtext.plots.canvas import axes, name_ticks, plain, scatter, spaced_ranks
from glmtext.plots.groups import chosen
from glmtext.plots.style import BAND, BESIDE, GREY, INK, MARKS, RULE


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
        Values for other columns. The rest are held at their median or commonest
        level, which the legend names, with an exposure of 1.
    scale, options
        `scale`, `kind` and `level`, as for ``fit.predict_interval``.
    points
        Whether to draw the data: those rows that have the levels named in `at`.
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
    rows, at, held = fit.rows, at or {}, _typical_row(fit, x)
    for name in at:
        check_choice("a key of at", name, [k for k in held | rows.groups if k != x])
    grid = np.linspace(rows.covariates[x].min(), rows.covariates[x].max(), 200)
    new, ax = _frame(fit, held | at | {x: grid}), axes(ax)
    table = fit.predict_interval(new, scale, **options)
    exposure = at.get(rows.roles.get("exposure"), 1)
    levels = [f"{k} = {held[k]}" for k in _factors(fit) if k in held and k not in at]
    title = label or fill(", ".join(levels), 24)
    names = [*map(plain, rows.levels if fit.likelihood.categories else [title])]
    for k, name in enumerate(names):
        band = table.iloc[k :: len(names)]
        (line,) = ax.plot(new[x], band["estimate"], label=name, zorder=3)
        colour = line.get_color()
        ax.fill_between(new[x], band["lower"], band["upper"], color=colour, **BAND)
    if points and not fit.likelihood.categories:
        y = rows.y if rows.exposure is None else rows.y / rows.exposure * exposure
        for name in at:
            values = rows.groups.get(name, rows.covariates.get(name))
            if isinstance(values, pd.Categorical):
                y = np.where(values == at[name], y, np.nan)
        y = fit.link.link(y) if scale == "link" else y
        scatter(ax, rows.covariates[x], y, colour if label else INK)
    if any(names):
        ax.legend(**({} if label else BESIDE))
    ax.set(xlabel=plain(x), ylabel=_response_name(fit, scale, exposure == 1))
    return ax


def group_lines(
    fit: Any, x: str, term: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each group's own fitted mean against a covariate, and the population's.

    A group's line spans its own values of `x`. Columns that are constant within
    groups keep their values, and the rest are held as in `fitted_curve`. Each level of
    the first such factor has its own population. Of many thousands of groups, some
    2,000 are drawn.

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
    rows, terms = fit.rows, {t.grouping: t.factor for t in fit.regression.terms}
    if not terms or fit.likelihood.categories:
        raise ValueError("This plot needs random terms, and one mean for each row.")
    term, held = chosen(term, terms), _typical_row(fit, x)
    groups = pd.DataFrame(rows.covariates | rows.groups).groupby(terms[term].codes)
    drawn = spaced_ranks(groups.ngroups)
    own = groups.first().loc[drawn.repeat(50), groups.nunique().max() == 1]
    grid = np.linspace(groups[x].min()[drawn], groups[x].max()[drawn], 50)
    mean = fit.predict(_frame(fit, held | dict(own) | {x: grid.T.ravel()})).to_numpy()
    ax, faint = axes(ax), np.clip(30 / len(drawn), 0.1, 1)
    lines = ax.plot(grid, mean.reshape(-1, 50).T, color=GREY, lw=0.8, alpha=faint)
    lines[0].set_label(f"Each {plain(term)}")
    arms = [k for k in _factors(fit) if k in held and k in own and own[k].nunique() < 7]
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
    table, ax = fit.means(variable, by, **options), axes(ax)
    levels, outer = table.index.unique(variable), table.index.names[:-1]
    parts = table.groupby(outer, sort=False) if outer else [((), table)]
    numeric = levels.dtype.kind in "iuf" and variable not in _factors(fit)
    places = levels.to_numpy(float) if numeric else np.arange(len(levels))
    gap = np.ptp(places) / max(len(places) - 1, 1) or 1
    for k, (key, part) in enumerate(parts):
        x = places + gap * (k - (len(parts) - 1) / 2) * 0.3 / len(parts)
        name, mark = plain(", ".join(map(str, key))), MARKS[k % 4] if outer else "o"
        (line,) = ax.plot(x, part["estimate"], mark, linewidth=1, label=name)
        ax.vlines(x, part["lower"], part["upper"], line.get_color(), linewidth=1.5)
    if outer:
        ax.legend(title=plain(", ".join(outer)), **BESIDE)
    if not numeric:
        name_ticks(ax, levels)
    name = _response_name(fit, options.get("scale", "response"), False)
    ax.set(xlabel=plain(variable), ylabel=name)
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
    ``conf_int(level, "profile")`` gives.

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
    drop, ax = fit.profile(name, values), axes(ax)
    if hasattr(fit, "calibration"):  # an infinite estimate has no df of its own
        df = fit.coefficients()["df"].fillna(fit.calibration.df)[name]
        height = critical_value(level, df) ** 2
    else:
        height = fit.cutoff(name, level)
    ax.plot(drop.index, drop.to_numpy())
    ax.axhline(height, **RULE)
    ax.set(xlabel=plain(name), ylabel="Likelihood-ratio statistic", ylim=(0, None))
    return ax


def _factors(fit: Any) -> list[str]:
    """The columns that are read as labels."""
    columns = fit.rows.covariates | fit.rows.groups
    return [name for name, v in columns.items() if isinstance(v, pd.Categorical)]


def _typical_row(fit: Any, x: str) -> dict[str, Any]:
    """A central value for each column that a population's curve over `x` reads."""
    rows, model = fit.rows, fit.regression
    numeric = [k for k, v in rows.covariates.items() if isinstance(v, np.ndarray)]
    check_choice("x", x, [name for name in numeric if name not in rows.groups])
    formulas = [*model.formulas.values(), *(term.formula for term in model.terms)]
    held = {name: getattr(rows, role) for role, name in rows.roles.items()}
    known = rows.covariates | rows.groups
    held |= {k: known[k] for f in formulas for k in f.covariates + f.labels}
    for name, v in held.items():
        if isinstance(v, pd.Categorical):
            held[name] = v.categories[np.bincount(v.codes, rows.repeats).argmax()]
        else:
            median = np.quantile(v, 0.5, method="inverted_cdf", weights=rows.repeats)
            held[name] = 1.0 if name == rows.roles.get("exposure") else median
    return held


def _frame(fit: Any, values: dict[str, Any]) -> pd.DataFrame:
    """Rows to predict, in which a fit's counts of days are dates again."""
    new = pd.DataFrame(values)
    for name in new.select_dtypes(float):
        if pd.api.types.infer_dtype(column(fit.rows.frame, name)) in DATES:
            new[name] = pd.to_datetime(new[name], unit="D")
    return new


def _response_name(fit: Any, scale: str, per_exposure: bool) -> str:
    roles, name = fit.rows.roles, fit.rows.response
    if divisor := roles.get("trials") or per_exposure and roles.get("exposure"):
        name = f"{name} / {divisor}"
    if scale == "link":
        return plain(f"{fit.link.name}({name})")
    return "Probability" if fit.likelihood.categories else plain(name)
