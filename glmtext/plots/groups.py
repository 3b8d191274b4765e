"""Estimates for groups: chapters 19 and 23 to 26."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from glmtext.inference.groups import MULTIPLYING
from glmtext.messages import check_choice
from glmtext.one_way.fit import OneWayFit
from glmtext.plots.canvas import axes, plain, quantiles, room, scatter, spaced_ranks
from glmtext.plots.style import BLUE, GREY, RULE
from glmtext.regression.results import HGLMFit

NAMED = 40  # more groups than this are shown by rank


def shrinkage(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Join each group's own mean to its empirical Bayes estimate.

    Of many thousands of groups, some 2,000 are drawn, the extremes among them.

    Parameters
    ----------
    fit
        A one-way fit, or a table with columns `mean` and `estimate`.

    Examples
    --------
    >>> import glmtext as gt
    >>> cloth = gt.datasets.load("cloth")
    >>> fit = gt.oneway("y", cloth, family="poisson", exposure="x")
    >>> [label.get_text() for label in shrinkage(fit).get_yticklabels()]
    ['Estimate', 'Observed']
    """
    ends = _ranked(fit, None, ["mean", "estimate"])[0].to_numpy().T
    ax = axes(ax, "Group mean", "")
    faint = np.clip(30 / ends.shape[1], 0.1, 1)
    ax.plot(ends, [1, 0], color=GREY, linewidth=0.8, alpha=faint)
    scatter(ax, ends[0], np.ones(ends.shape[1]))
    scatter(ax, ends[1], np.zeros(ends.shape[1]), BLUE)
    if not isinstance(fit, pd.DataFrame):
        ax.axvline(fit.mean, linestyle="--", **RULE)
    ax.set_yticks([0, 1], ["Estimate", "Observed"])
    ax.set_ylim(-0.12, 1.12)
    return ax


def ranked_intervals(
    fit: Any,
    term: str | None = None,
    *,
    exponentiate: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot the groups' estimates and intervals, from the lowest to the highest.

    A dashed line marks the population mean of a one-way fit, or an effect of 0. Up to
    40 groups are named. Of many thousands some 2,000 are drawn, the extremes
    among them.

    Parameters
    ----------
    fit
        A one-way or hierarchical fit, or a table with columns `estimate`,
        `lower` and `upper`.
    term
        Which of a hierarchical fit's ``random_effects``, if it has several.
    exponentiate
        Whether to show the effects as multipliers or odds ratios, on a log scale.

    Examples
    --------
    >>> import glmtext as gt
    >>> dyestuff = gt.datasets.load("dyestuff")
    >>> fit = gt.oneway("Yield", dyestuff, family="normal", group="Batch")
    >>> [label.get_text() for label in ranked_intervals(fit).get_yticklabels()]
    ['F', 'D', 'A', 'B', 'C', 'E']
    """
    table, ranks = _ranked(fit, term, ["estimate", "lower", "upper"])
    effects = isinstance(fit, HGLMFit)
    if exponentiate and not (effects and fit.link.name in MULTIPLYING):
        raise ValueError("Only effects under a log, logit or cloglog link multiply.")
    x, lower, upper = (np.exp(table) if exponentiate else table).to_numpy().T
    if ax is None and len(x) <= NAMED:
        ax = plt.subplots(figsize=(6, max(3, 1 + 0.19 * len(x))))[1]
    ax = axes(ax, f"{'Effect' if effects else 'Estimate'} and interval", "Rank")
    ax.hlines(ranks + 1, lower, upper, BLUE, linewidth=np.clip(90 / len(x), 0.4, 1.5))
    scatter(ax, x, ranks + 1)
    if not isinstance(fit, pd.DataFrame):
        ax.axvline(float(exponentiate) if effects else fit.mean, linestyle="--", **RULE)
    if exponentiate:
        name = "Odds ratio" if fit.link.name == "logit" else "Multiplier"
        ax.set_xlabel(f"{name} and interval")
        ax.set_xscale("log", subs=[])
        steps = [1, 2, 5] if upper.max() < 200 * lower.min() else [1]
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=steps))
        ax.xaxis.set_major_formatter("{x:g}")
    if len(x) <= NAMED:
        size = min(10.5, 0.75 * plt.rcParams["font.size"] * room(ax)[1] / len(x))
        ax.set_yticks(ranks + 1, map(plain, table.index), size=size)
        ax.set_ylabel(plain(table.index.name or "Group"))
    return ax


def effects_qq(fit: Any, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the estimated effects of a hierarchical fit against normal quantiles.

    The line has the centre and spread of the points. Look for a stray group or for
    two clumps. Shrinkage pulls the estimates towards the assumed law, so a straight
    plot does not confirm it; and conjugate effects are skewed by design.

    Parameters
    ----------
    term
        Which of the fit's ``random_effects``, if it has several.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.hglm("Yield ~ (1|Batch)", gt.datasets.load("dyestuff"))
    >>> effects_qq(fit).get_ylabel()
    'Effect of Batch'
    """
    tallied = isinstance(fit, OneWayFit) and not fit.rows.groups
    table, ranks = _ranked(fit, term, ["estimate"], fit.rows.repeats if tallied else 1)
    ax = axes(ax, "Normal quantile", f"Effect of {term or table.index.name or 'group'}")
    x, y = quantiles(ranks[-1] + 1), table["estimate"].to_numpy()
    scatter(ax, x, y)
    ax.axline((0, y.mean()), slope=y.std() / x.std(), **RULE)
    return ax


def chosen(term: str | None, terms: Any) -> str:
    """The term that was named, or the only one."""
    if term or len(terms) > 1:
        check_choice("term", term, list(terms))
    return term or next(iter(terms))


def _ranked(
    fit: Any, term: str | None, columns: list[str], counts: Any = 1
) -> tuple[pd.DataFrame, Any]:
    """The groups to draw, in order of the first column, and their ranks.

    `counts` says how many groups each row of the table stands for.
    """
    table: Any = fit if isinstance(fit, pd.DataFrame) else []
    if isinstance(fit, OneWayFit):
        table = fit.groups if "lower" in columns else fit.group_table(None)
    elif isinstance(fit, HGLMFit):
        table = fit.random_effects[chosen(term, fit.random_effects)]
    if not len(table) or not set(columns) <= set(table):
        needs = f"a oneway fit, or a table of groups with columns {', '.join(columns)}"
        raise ValueError(f"This plot needs {needs}.")
    order = table[columns[0]].to_numpy().argsort(kind="stable")
    ends = np.broadcast_to(counts, len(table))[order].cumsum()
    ranks = spaced_ranks(int(ends[-1]))
    return table[columns].iloc[order[ends.searchsorted(ranks, "right")]], ranks
