"""Observed against expected frequencies: chapters 9 and 15 to 17."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import betaincinv

from glmtext.arrays import Array, quiet
from glmtext.data.columns import headers
from glmtext.inference.target import Target
from glmtext.messages import check_level
from glmtext.plots.canvas import axes, name_ticks, plain, scatter
from glmtext.plots.observations import regression_fit, simulated_points, slice_means
from glmtext.plots.style import BAND, INK, MARKS, RULE


def counts(
    observed: Any, expected: Any, *, log: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot observed frequencies as bars, and each model's as a line.

    Parameters
    ----------
    observed
        The frequency of each class. A Series' index names the classes.
    expected
        One model's frequencies, or a dict or data frame of several by name. A Series
        with the same classes is matched to them; anything else goes in order.
    log
        Whether to use a logarithmic scale, which shows the tail.

    Examples
    --------
    >>> ax = counts([803, 100, 17], {"Poisson": [792.7, 118.0, 9.2]}, log=True)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Observed', 'Poisson']
    """
    observed = pd.Series(observed)
    ax = axes(ax, observed.index.name or "Count", "Frequency")
    places = np.arange(len(observed))
    size = 5.5 if len(observed) <= 25 else 3
    handles: list[Any] = [ax.bar(places, observed.to_numpy(), color="0.85")]
    several = isinstance(expected, Mapping | pd.DataFrame)
    expected = expected if several else {"Expected": expected}
    for k, (name, y) in enumerate(expected.items()):
        if isinstance(y, pd.Series) and {*y.index} == {*observed.index}:
            y = y.reindex(observed.index)
        if len(y) != len(places):
            raise ValueError(f"{name!r} needs {len(places)} frequencies, not {len(y)}.")
        handles += ax.plot(places, y, MARKS[k % 4], markersize=size, linewidth=1.5)
    name_ticks(ax, observed.index, 13)
    if log:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
    ax.legend(handles, ["Observed", *map(plain, expected)])
    return ax


def simulated_counts(
    fit: Any,
    *,
    n: int | None = None,
    level: float = 0.95,
    log: bool = False,
    seed: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often each count occurred, and how often it does in simulations.

    The line is the mean over `n` data sets simulated from a regression fit, and
    the band holds a share `level` of them. By default `n` is 400, or fewer for
    large data. Counts are pooled into at most 31 classes, the last open-ended.
    So is the first, if the counts are far from 0.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("Days ~ Eth", gt.datasets.load("quine"), "poisson")
    >>> simulated_counts(fit).get_xlabel()
    'Days, in classes of 3'
    """
    check_level(level)
    rows = regression_fit(fit).rows
    if not fit.family.discrete or fit.likelihood.categories or rows.weights is not None:
        raise ValueError("This plot needs a regression fit to unweighted counts.")
    y = np.rint(rows.y * rows.precision)
    ends = np.quantile(y, [0.005, 0.995], method="inverted_cdf", weights=rows.repeats)
    low, top = int(ends[0] - 1) * (3 * ends[0] > ends[1] + 30), max(int(ends[1]), 1)
    width = (top - low) // 31 + 1
    starts = np.arange(low, top + 1, width)

    def tally(values: Array, weights: Array) -> Array:
        return np.bincount(np.digitize(values, starts[1:]), weights, len(starts))

    n = int(np.clip(4_000_000 // fit.nobs, 10, 400)) if n is None else n
    rng = np.random.default_rng(seed)
    tallies = [tally(*simulated_points(fit, rng)[1:]) for _ in range(n)]
    name = f"{rows.response}, in classes of {width}" if width > 1 else rows.response
    first = f"<{starts[1]}" if low else "0"
    labels = pd.Index([first, *map(str, starts[1:-1]), f"{starts[-1]}+"], name=name)
    observed = pd.Series(tally(y, rows.repeats), labels)
    ax = counts(observed, {"Simulated": np.mean(tallies, axis=0)}, log=log, ax=ax)
    band = np.quantile(tallies, [(1 - level) / 2, (1 + level) / 2], axis=0)
    ax.fill_between(range(len(starts)), *band, color=ax.lines[-1].get_color(), **BAND)
    return ax


@quiet
def calibration(
    fit: Any, new: Any = None, *, bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Plot the share of successes against the predicted probability.

    The trials are sorted by their predictions into `bins` of about equal size. Equal
    predictions share a bin. Each share has Jeffreys' 95% interval, which takes the
    trials as independent. A calibrated model follows the diagonal.

    Parameters
    ----------
    new
        Rows with their responses. By default the fitted rows, which flatter a model.
        These get the population's risks, since a group's effect is fitted to them.

    Examples
    --------
    >>> import glmtext as gt
    >>> wells = gt.datasets.load("wells")
    >>> fit = gt.glm("switch ~ arsenic + distance", wells[::2], "binomial")
    >>> len(calibration(fit, wells[1::2]).lines[0].get_xdata())
    10
    """
    if regression_fit(fit).family.support != "proportion" or fit.likelihood.categories:
        raise ValueError("This plot needs a fit to a binary or binomial response.")
    if new is None:
        rows, chance = fit.rows, Target.of(fit, None, population=True).expected()[0]
    else:
        roles = {role: k for role, k in fit.rows.roles.items() if k in headers(new)}
        response = replace(fit.formula, covariates=(), labels=())
        rows = response.read(new, "proportion", whole=not fit.quasi, **roles)
        if rows.levels != fit.rows.levels:
            raise ValueError(f"The new response must have levels {fit.rows.levels}.")
        chance = fit.predict(new).to_numpy()[rows.kept]
    x, y, n = slice_means(chance, rows.y, rows.precision * rows.repeats, bins)
    lower, upper = betaincinv(n * y + 0.5, n * (1 - y) + 0.5, [[0.025], [0.975]])
    ax = axes(ax, "Predicted probability", "Observed share")
    scatter(ax, x, y)
    ax.vlines(x, np.minimum(lower, y), np.maximum(upper, y), INK, linewidth=1)
    ax.axline((x[0], x[0]), slope=1, **RULE)
    return ax
