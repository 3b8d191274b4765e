"""Draw a slider's frames: a few in matplotlib for print, and all as SVG on its axes."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import ArrayLike

SIZE = 1000  # the width and height of the viewBox in slider.html
STYLES = {"line": "-", "dashed": "--", "points": "o"}
SAMPLES = {"bars": "M6 0H18V10H6z", "points": "M12 5h.01"}


class Series(NamedTuple):
    """One named line, or set of points or bars, in one frame."""

    name: str
    kind: str
    colour: str
    x: np.ndarray
    y: np.ndarray
    abreast: list[str]  # the series of bars, which stand side by side

    def bars(self) -> tuple[np.ndarray, float]:
        """The left edges of the bars, and their width."""
        room = 0.8 * min(np.diff(np.unique(self.x)), default=1.0)
        width = room / len(self.abreast)
        return self.x - room / 2 + self.abreast.index(self.name) * width, width

    def draw(self, ax: Axes) -> None:
        """Draw the series for print."""
        look: Any = {"color": self.colour, "label": self.name.replace("$", r"\$")}
        if self.kind == "bars":
            left, width = self.bars()
            ax.bar(left, self.y, width, align="edge", **look)
            ax.locator_params(axis="x", integer=True)
        else:
            ax.plot(self.x, self.y, STYLES[self.kind], markersize=3, **look)

    def svg(self, ax: Axes) -> str:
        """The series as a path."""
        if self.kind == "bars":
            left, width = self.bars()
            ends = np.hstack([_scaled(ax, left, self.y), _scaled(ax, left + width, 0)])
            return self.path("".join(f"M{x} {y}H{r}V{b}H{x}z" for x, y, r, b in ends))
        steps = [f"{x} {y}" for x, y in _scaled(ax, self.x, self.y)]
        if self.kind == "points":
            return self.path("".join(f"M{step}h.01" for step in steps))
        return self.path("M" + " ".join(steps))

    def key(self) -> str:
        """A sample and the name, for the legend."""
        mark = self.path(SAMPLES.get(self.kind, "M0 5H24"))
        return f'<span><svg aria-hidden="true">{mark}</svg> {escape(self.name)}</span>'

    def path(self, steps: str) -> str:
        """An SVG element in the series' style."""
        return f'<path class="{self.kind}" color="{self.colour}" d="{steps}"/>'


def read(
    frame: Mapping[str, Any], caption: str, kinds: dict[str, str]
) -> Iterator[Series]:
    """The series of one frame, refused if they cannot be drawn."""
    if unknown := sorted(kinds.keys() - frame.keys()):
        raise ValueError(f"There is no series {unknown[0]!r} among {list(frame)}.")
    bars = [name for name in frame if kinds.get(name) == "bars"]
    for place, name in enumerate(frame):
        x, y = np.column_stack(np.broadcast_arrays(*frame[name])).astype(float).T
        if (bad := ~np.isfinite(x + y)).any():
            where = f"at x = {x[bad][0]} when {caption}"
            raise ValueError(f"Series {name!r} is {y[bad][0]} {where}.")
        yield Series(name, kinds.get(name, "line"), to_hex(f"C{place}"), x, y, bars)


def panels(frames: list[list[Series]], titles: dict[int, str], logy: bool) -> Figure:
    """The frames that have titles, side by side on axes that would hold them all."""
    figure = Figure(figsize=(6.4, 2.8), layout="constrained")
    axes = figure.subplots(1, len(titles), sharex=True, sharey=True)
    axes[0].set_yscale("log" if logy else "linear")
    for ax, (index, title) in zip(axes, titles.items(), strict=True):
        ax.set_title(title, fontsize="medium", parse_math=False)
        for series in frames[index]:
            series.draw(ax)
    axes[0].update_datalim(np.hstack([(s.x, s.y) for f in frames for s in f]).T)
    axes[0].autoscale_view()
    keys = axes[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside upper center", ncols=3)
    return figure


def number(value: float) -> str:
    """With a true minus sign."""
    return f"{value + 0:g}".replace("-", "\N{MINUS SIGN}")


def _scaled(ax: Axes, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """Data as rows of whole drawing units, measured from the top left corner."""
    xy = np.column_stack(np.broadcast_arrays(x, y))
    share = np.clip((ax.transScale + ax.transLimits).transform(xy), -9, 9)
    # Rounding twice keeps the last bit of a float from deciding a tie.
    return np.rint(np.round(SIZE * ([0, 1] + share * [1, -1]), 5)).astype(int)


def ticks(ax: Axes) -> Iterator[str]:
    """Tick labels and grid lines, placed in per cent so that text keeps its size."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    linear = MaxNLocator(6, steps=[1, 2, 5, 10])
    upward = LogLocator(numticks=7) if ax.get_yscale() == "log" else linear
    for tick in linear.tick_values(left, right):
        if 0 <= (x := _scaled(ax, tick, top)[0, 0] * 100 / SIZE) <= 100:
            place = f'x="{x}%" y="100%" dy="1.3em" text-anchor="middle"'
            yield f"<text {place}>{number(tick)}</text>"
    for tick in upward.tick_values(bottom, top):
        if 0 <= (y := _scaled(ax, left, tick)[0, 1] * 100 / SIZE) <= 100:
            yield f'<line x2="100%" y1="{y}%" y2="{y}%" stroke="#e4e4e4"/>'
            place = f'x="-6" y="{y}%" dy=".35em" text-anchor="end"'
            yield f"<text {place}>{number(tick)}</text>"
