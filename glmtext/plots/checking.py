"""Plots of residuals and influence: chapter 7, "Diagnostics"."""

from collections.abc import Callable
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmtext.arrays import quiet
from glmtext.data.columns import DATES, TEXT, column, numbers
from glmtext.inference.target import Target
from glmtext.messages import check_level
from glmtext.plots import observations
from glmtext.plots.canvas import (
    axes,
    date_ticks,
    name_ticks,
    plain,
    quantiles,
    room,
    scatter,
)
from glmtext.plots.observations import Points, residual_kind, residual_points
from glmtext.plots.style import BAND, BLUE, RULE


def residuals(
    fit: Any,
    against: str | None = None,
    kind: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot residuals against the fitted means or a column, with their trend.

    The mean of an ordinal response is that of its categories' numbers, 1, 2, ...
    With random terms they are the population's means, unless those are all equal:
    a group's estimated effect rises with its residuals, even if the model is right.

    Parameters
    ----------
    against
        A column of the data, which need not be in the model.
    kind
        As for ``fit.residuals``. By default ``"quantile"``, or ``"deviance"``
        for a quasi-likelihood fit, which has no quantiles. An ordinal fit has
        only quantile residuals.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("y ~ x", gt.datasets.load("cloth"), "poisson")
    >>> residuals(fit, against="x").get_ylabel()
    'Quantile residual'
    """
    kind = residual_kind(fit, kind)
    x = column(fit.data, against) if against else _means(fit, bool(fit.terms))
    ax = axes(ax, x.name, f"{kind.capitalize()} residual")
    ax.axhline(0, **RULE)
    _draw(ax, x, residual_points(fit, kind))
    return ax


def spread(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the size of the Pearson residuals against the fitted means.

    The trend is their root mean square. If it rises, the variance function grows too
    slowly. An ordinal fit shows the size of its quantile residuals.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("Volume ~ Girth", gt.datasets.load("trees"))
    >>> spread(fit).get_ylabel()
    '|Pearson residual|'
    """
    kind = residual_kind(fit, None, "pearson")
    row, values, count = residual_points(fit, kind)
    ax = axes(ax, "Fitted mean", f"|{kind.capitalize()} residual|")
    _draw(ax, _means(fit), (row, np.abs(values), count), power=2)
    ax.set_ylim(0, None)
    return ax


def qq(fit: Any, kind: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the sorted residuals against normal quantiles.

    The line is where they should lie: its slope is 1 for quantile residuals and
    the root of the dispersion for deviance and Pearson residuals. A row counts by
    its frequency. Of many thousands of residuals some 2,000 are drawn, the extremes
    among them.

    Examples
    --------
    >>> import glmtext as gt
    >>> qq(gt.glm("y ~ 1", gt.datasets.load("newcomb"))).get_xlabel()
    'Normal quantile'
    """
    kind = residual_kind(fit, kind)
    ax = _normal_plot(ax, fit, kind)
    if kind != "response":
        ax.axline((0, 0), slope=1 if kind == "quantile" else fit.scale**0.5, **RULE)
    return ax


def envelope(
    fit: Any,
    refit: Callable[[pd.DataFrame], Any],
    kind: str | None = None,
    *,
    n: int = 99,
    level: float = 0.95,
    seed: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the sorted residuals in a band simulated from the fitted model.

    The band is pointwise: if the model is right, each point lies inside with
    probability about `level`.

    Parameters
    ----------
    refit
        A function that fits the same model to a data frame. It is called on `n`
        copies of the data, each with a simulated response.
    kind
        By default ``"deviance"``, or ``"quantile"`` for an ordinal fit.

    Examples
    --------
    >>> import glmtext as gt
    >>> def model(data):
    ...     return gt.glm("y ~ 1", data, "poisson", exposure="x")
    >>> envelope(model(gt.datasets.load("cloth")), model, n=39).get_ylabel()
    'Deviance residual'
    """
    check_level(level)
    kind = residual_kind(fit, kind, "deviance")
    if (n + 1) * (1 - level) < 2 - 1e-9:
        raise ValueError(f"n={n} simulations are too few for a band at level {level}.")
    response, frequency = fit.rows.response, fit.rows.roles.get("frequency")
    data = fit.data
    if response not in data:
        raise ValueError(f"To be simulated, {response!r} must be made a column.")
    rng = np.random.default_rng(seed)
    simulated = []
    for _ in range(n):
        row, y, count = observations.simulated_points(fit, rng)
        changed = {response: y, frequency: count} if frequency else {response: y}
        new = data.iloc[row].assign(**changed)
        simulated.append(observations.sorted_residuals(refit(new), kind, rng))
    shares = [(1 - level) / 2, 0.5, (1 + level) / 2]
    lower, middle, upper = np.quantile(simulated, shares, axis=0, method="weibull")
    ax = _normal_plot(ax, fit, kind)
    ax.fill_between(quantiles(fit.nobs), lower, upper, color=BLUE, **BAND)
    ax.plot(quantiles(fit.nobs), middle, color=BLUE, linewidth=1, zorder=1)
    return ax


def influence(fit: Any, named: int = 3, *, ax: Axes | None = None) -> Axes:
    """Plot Cook's distance against leverage, naming the most influential rows.

    Examples
    --------
    >>> import glmtext as gt
    >>> mice = gt.datasets.load("mice")
    >>> fit = gt.glm("stillborn ~ dose", mice, "binomial", trials="fetuses")
    >>> influence(fit, named=1).texts[0].get_text()
    '4'
    """
    residual_kind(fit, None)
    table = fit.influence().round({"leverage": 13})
    ax = axes(ax, "Leverage", "Cook's distance")
    scatter(ax, table["leverage"], table["cooks_distance"])
    ax.margins(0.15, 0.12)
    ax.locator_params("x", nbins=4)
    largest = table.dropna().nlargest(named, "cooks_distance")
    # Each name is level with its point, or else a line below the name before it.
    lines = np.arange(len(largest)) * 1.2 / room(ax)[1]
    heights = np.interp(largest["cooks_distance"], ax.get_ylim(), [0, 1]) + lines
    heights = np.minimum.accumulate(heights).clip(lines.max(initial=0) + 0.05) - lines
    style: Any = {"size": "small", "va": "center", "textcoords": ("data", ax.transAxes)}
    style["arrowprops"] = RULE | {"arrowstyle": "-", "relpos": (0, 0.5)}
    for (label, x, y), up in zip(largest.itertuples(), heights, strict=True):
        ax.annotate(plain(label), (x, y), (x + np.ptp(ax.get_xlim()) / 25, up), **style)
    return ax


def diagnostics(fit: Any, *, ax: Any = None) -> Any:
    """Draw `residuals`, `qq`, `spread` and `influence` on an array of four axes.

    Examples
    --------
    >>> import glmtext as gt
    >>> diagnostics(gt.glm("y ~ x", gt.datasets.load("cloth"), "poisson")).shape
    (2, 2)
    """
    if ax is None:
        ax = plt.subplots(2, 2, figsize=(6, 5), layout="constrained")[1]
    if np.size(ax) != 4:
        raise ValueError(f"ax must hold four axes, not {np.size(ax)}.")
    for k, plot in enumerate(cast(Any, [residuals, qq, spread, influence])):
        plot(fit, ax=np.ravel(ax)[k])
    return ax


def _normal_plot(ax: Axes | None, fit: Any, kind: str) -> Axes:
    ax = axes(ax, "Normal quantile", f"{kind.capitalize()} residual")
    scatter(ax, quantiles(fit.nobs), observations.sorted_residuals(fit, kind))
    return ax


@quiet
def _means(fit: Any, population: bool = False) -> pd.Series:
    """The fitted ones; if they would all be equal, never the population's."""
    target = Target.of(fit, None, population=population)
    x = sum(k * case.expected()[0] for k, case in enumerate(target.cases(), 1))
    named = pd.Series(x, name="Population mean" if population else "Fitted mean")
    return _means(fit) if population and not np.ptp(x) else named


def _draw(ax: Axes, x: Any, points: Points, power: int = 1) -> None:
    """The points and, if x is a number and they are enough, their means in slices."""
    row, y, count = points
    if (kind := pd.api.types.infer_dtype(x)) in TEXT:
        codes, levels = pd.factorize(x, sort=True)
        scatter(ax, np.where(codes < 0, np.nan, codes)[row], y)
        name_ticks(ax, levels)
        ax.set_xlim(-0.5, len(levels) - 0.5)
        return
    x = numbers(x)[row]
    if kind in DATES:
        date_ticks(ax)
    scatter(ax, x, y)
    if (n := count @ np.isfinite(x + y)) >= 24 and np.ptp(x[np.isfinite(x)]) > 0:
        slices = min(int(n**0.5 / 1.5), 20)
        across, up, _ = observations.slice_means(x, y**power, count, slices)
        ax.plot(across, up ** (1 / power), color=BLUE)
