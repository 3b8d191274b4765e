"""Draw a hierarchical model as its stages, from the population down to the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def diagram(
    stages: Mapping[str, Sequence[str]],
    arrows: Mapping[str, Sequence[str]],
    *,
    laws: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    r"""Draw the stages of a hierarchy. The last is the observed one, and is shaded.

    Nested terms take a stage each, so that a node has one parent. Crossed terms
    share a stage, and every row has a parent in each.

    Parameters
    ----------
    stages
        From the top down, each stage's name and the labels of its nodes, which are
        evenly spaced. A label may hold mathematics between dollars. ``"…"`` stands
        for nodes left out, and ``""`` leaves a gap. About seven fit in a stage.
    arrows
        For each parent's label, the labels of its children.
    laws
        For any of the stages, a law to write beside it, under its name.
    ax
        Where to draw; by default on a new figure, as tall as the stages need.

    Examples
    --------
    >>> groups = ["$u_1$", "…", "$u_k$"]
    >>> rows = ["$y_{11}$", "$y_{12}$", "…", "$y_{k1}$", "$y_{k2}$"]
    >>> ax = diagram(
    ...     {"Population": [r"$\mu, \lambda$"], "Groups": groups, "Rows": rows},
    ...     {r"$\mu, \lambda$": groups, "$u_1$": rows[:2], "$u_k$": rows[3:]},
    ...     laws={"Rows": r"$y_{ij} \mid u_i \sim \mathrm{Poisson}(u_i)$"},
    ... )

    Plates crossed with samples:

    >>> y = ["$y_{11}$", "$y_{12}$", "$y_{21}$", "$y_{22}$"]
    >>> ax = diagram(
    ...     {"Plates, samples": ["$a_1$", "$a_2$", "$b_1$", "$b_2$"], "Rows": y},
    ...     {"$a_1$": y[:2], "$a_2$": y[2:], "$b_1$": y[::2], "$b_2$": y[1::2]},
    ... )
    """
    import matplotlib.pyplot as plt

    from glmtext.plots.style import BLUE, GREY

    ax = ax or plt.subplots(figsize=(6, 0.95 * len(stages)))[1]
    laws = laws or {}
    nodes = {}
    for depth, labels in enumerate(stages.values()):
        fill = "#CFE3F0" if depth == len(stages) - 1 else "white"
        box = {"boxstyle": "round,pad=0.4,rounding_size=0.6", "fc": fill, "ec": BLUE}
        for place, label in enumerate(labels):
            x = (place + 0.5) / len(labels)
            node = ax.text(x, depth, label, ha="center", va="center")
            if label in nodes:
                raise ValueError(f"Two nodes have the label {label!r}.")
            if label not in ("…", ""):
                node.set_bbox(box)
                nodes[label] = node
    named = set(arrows).union(*arrows.values()) - {"…", ""}
    if unknown := (named - nodes.keys()) | (laws.keys() - stages.keys()):
        raise ValueError(f"The stages hold nothing called {sorted(unknown)}.")
    style = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 1, "shrinkB": 1}
    for parent, children in arrows.items():
        for child in filter(nodes.__contains__, children):
            tail, head = nodes[parent], nodes[child]
            # From the foot of one label to the top of the other, outside their boxes.
            ends = {"patchA": tail.get_bbox_patch(), "patchB": head.get_bbox_patch()}
            ax.annotate("", (0.5, 1), (0.5, 0), head, tail, style | ends, zorder=4)
    names = [f"{name}\n{laws.get(name, '')}".strip() for name in stages]
    ax.set_yticks(range(len(stages)), names, linespacing=1.5)
    ax.set(xticks=[], xlim=(0, 1), ylim=(len(stages) - 0.6, -0.4), frame_on=False)
    ax.tick_params(length=0, pad=10)
    return ax
