"""A figure with a slider, for the chapters where moving a parameter teaches.

Every frame is computed in Python and written into the page, so the slider needs
no kernel and no network. Print shows three of the frames side by side.
"""

import base64
import io
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Slider:
    """What `slider` returns. It displays itself in a notebook."""

    html: str = field(repr=False)
    png: bytes = field(repr=False)
    label: str

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        png = base64.b64encode(self.png).decode()
        return {"text/html": self.html, "image/png": png}


def slider(
    frame: Callable[[Any], Mapping[str, tuple[ArrayLike, ArrayLike]]],
    values: Iterable[float],
    *,
    label: str,
    xlabel: str,
    ylabel: str,
    alt: str,
    start: float | None = None,
    bars: Collection[str] = (),
    points: Collection[str] = (),
    dashed: Collection[str] = (),
    ylim: tuple[float, float] | None = None,
    logy: bool = False,
) -> Slider:
    """Draw named series that change as a slider moves.

    Parameters
    ----------
    frame
        From a value of the parameter to ``{name: (x, y)}``.
    values
        The slider's stops. About twenty are enough.
    label, xlabel, ylabel
        Names of the parameter and the axes, as plain text: ``"γ"``, not TeX.
    alt
        What the figure shows, for a reader who cannot see it.
    start
        The slider starts at the stop nearest to this; by default, half way.
        Print shows this stop and the two ends.
    bars, points, dashed
        Names of the series to draw in these ways. The rest are solid lines.
    ylim
        The vertical range, by default one that holds every frame.
    logy
        Whether the vertical axis is logarithmic.

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)
    >>> slider(
    ...     lambda p: {"power": (x, x**p)}, [0.5, 1, 2, 4],
    ...     label="p", xlabel="x", ylabel="y", alt="Powers of x.",
    ... )
    Slider(label='p')
    """
    from glmtext.teaching import frames as drawing  # loads matplotlib

    stops = list(values)
    if len(stops) < 2:
        raise ValueError(f"A slider needs two or more values, not {len(stops)}.")
    captions = [f"{label} = {drawing.number(float(f'{x:.3g}'))}" for x in stops]
    named = {"bars": bars, "points": points, "dashed": dashed}
    kinds = {name: kind for kind, names in named.items() for name in names}
    pairs = zip(stops, captions, strict=True)
    frames = [list(drawing.read(frame(x), text, kinds)) for x, text in pairs]
    names = [series.name for series in frames[0]]
    if any([series.name for series in other] != names for other in frames):
        raise ValueError(f"Every frame must hold the same series: {names}.")
    last = len(stops) - 1
    target = stops[last // 2] if start is None else start
    first = int(np.abs(np.subtract(stops, target)).argmin())

    printed = sorted({0, first if 0 < first < last else last // 2, last})
    figure = drawing.panels(frames, {i: captions[i] for i in printed}, logy)
    figure.supxlabel(xlabel, fontsize="medium", parse_math=False)
    ax = figure.axes[0]
    ax.set_ylabel(ylabel, parse_math=False)
    ax.set_ylim(ylim)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=200, metadata={"Software": None})

    groups = []
    for i, caption in enumerate(captions):
        paths = "".join(series.svg(ax) for series in frames[i])
        style = "gt-frame gt-shown" if i == first else "gt-frame"
        groups.append(f'<g class="{style}" data-value="{escape(caption)}">{paths}</g>')
    words = {"xlabel": xlabel, "ylabel": ylabel, "alt": alt, "caption": captions[first]}
    fields = {name: escape(text) for name, text in words.items()}
    fields["legend"] = "".join(series.key() for series in frames[0])
    fields["ticks"] = "".join(drawing.ticks(ax))
    template = Template(Path(__file__).with_suffix(".html").read_text("utf-8"))
    html = template.substitute(fields, frames="".join(groups), first=first, last=last)
    return Slider(html, png.getvalue(), label)
