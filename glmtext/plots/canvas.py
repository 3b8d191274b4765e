"""What the plots share: axes, labels, and scatter plots of many rows."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from scipy.special import ndtri

from glmtext.arrays import Array
from glmtext.plots.style import INK

MANY = 2000  # beyond this, points that would hide one another are not drawn
CELLS = 300  # across each axis, about one for each distinguishable position


def axes(ax: Axes | None, xlabel: Any, ylabel: Any) -> Axes:
    """The given axes, or those of a new figure, with these labels."""
    ax = ax or plt.subplots()[1]
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    return ax


def plain(label: Any) -> str:
    """A label from the data, escaped so that matplotlib sees no TeX in it."""
    return str(label).replace("$", r"\$")


def room(ax: Axes) -> Array:
    """The width and height of the axes, in multiples of the font's size."""
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi / plt.rcParams["font.size"]


def name_ticks(ax: Axes, labels: Any, most: int = 40) -> None:
    """Name the places 0, 1, ... or some of them, with the last. Long names stand up."""
    width = room(ax)[0]
    step = int(len(labels) // min(most, width / 1.3)) + 1
    ticks = np.arange(len(labels))[::-step][::-1]
    names = [plain(labels[k]) for k in ticks]
    crowded = 0.6 * max(map(len, names)) * len(names) > width
    ax.set_xticks(ticks, names, rotation=90 if crowded else 0)


def date_ticks(ax: Axes) -> None:
    """Read the horizontal axis as dates, with labels short enough not to collide."""
    ax.xaxis_date()
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))


def scatter(ax: Axes, x: Array, y: Array, colour: Any = INK) -> None:
    """Draw the finite points. Of many in one spot draw one, so outliers all show."""
    points = np.array([x, y], float)[:, np.isfinite(x) & np.isfinite(y)]
    n = points.shape[1]
    if n > MANY:
        i, j = (np.rint((v - v.min()) / (np.ptp(v) or 1) * CELLS) for v in points)
        points = points[:, np.unique(i * (CELLS + 1) + j, return_index=True)[1]]
    size = np.interp(n, [20, 200, MANY], [5.5, 3.5, 2])
    ax.plot(*points, "o", color=colour, ms=size, mew=0, alpha=1 if n <= 30 else 0.6)


def spaced_ranks(n: int) -> Array:
    """Positions among n sorted values: all if they are few, else most in the tails."""
    if n <= MANY:
        return np.arange(n)
    tail = np.geomspace(1, n / 2, MANY // 4).astype(int) - 1
    even = np.linspace(0, n - 1, MANY // 2).astype(int)
    return np.unique(np.concatenate([tail, even, n - 1 - tail]))


def quantiles(n: int) -> Array:
    """Where the `spaced_ranks` of n standard normal values should lie."""
    return ndtri((spaced_ranks(n) + 0.5) / n)
