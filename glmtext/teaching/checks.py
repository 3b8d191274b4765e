"""Compare two routes to the same numbers, and raise if they disagree.

Every chapter uses `crosscheck` to set a fit beside statsmodels' and a theorem
beside quadrature or simulation.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from glmtext.inference.report import aligned, html_row

Row = tuple[str, str, str]

MOST_ROWS = 6  # a longer quantity is compared in full but shown in part
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True, repr=False)
class Agreement:
    """The table that a successful `crosscheck` displays."""

    header: Row
    rows: tuple[Row, ...]
    verdict: str

    def __repr__(self) -> str:
        return f"{aligned([self.header, *self.rows])}\n{self.verdict}"

    def _repr_html_(self) -> str:
        body = "".join(html_row(row, "td", first="td") for row in self.rows)
        return (
            '<table class="dataframe crosscheck tex2jax_ignore mathjax_ignore">'
            f'<caption style="caption-side: bottom">✓ {escape(self.verdict)}</caption>'
            f"<thead>{html_row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
        )


def crosscheck(
    quantities: Mapping[str, tuple[Any, Any]],
    *,
    ours: str = "glmtext",
    reference: str = "statsmodels",
    rtol: float = 1e-6,
    atol: float = 0.0,
) -> Agreement:
    """Show our values beside a reference, and raise unless they agree.

    Two numbers agree when ``|ours - reference| <= atol + rtol * |reference|``.

    Parameters
    ----------
    quantities : mapping
        For each name, a pair (our value, the reference value): numbers, arrays,
        Series or data frames of one shape. Two Series or frames with the same
        labels are matched by label, and anything else by position.
    ours, reference : str
        The headings of the two columns.
    rtol : float
        Relative tolerance. A looser one also shows fewer digits.
    atol : float
        Absolute tolerance, for values that should be zero. Anything this close
        to zero is shown to three decimal places at most.

    Returns
    -------
    Agreement
        A table, which displays in a notebook and in a terminal.

    Raises
    ------
    AssertionError
        If a pair differs in value or shape, is empty, or holds a NaN.

    Examples
    --------
    >>> crosscheck({"root": (2**0.5, 1.41421356)}, ours="power", reference="tables")
            power   tables
    root  1.41421  1.41421
    Agreement of power with tables (relative tolerance 10⁻⁶).
    """
    if not quantities:
        raise ValueError("There is nothing to compare.")
    if not (0 <= rtol < 1 and 0 <= atol < np.inf):
        raise ValueError(f"Need 0 <= rtol < 1 and 0 <= atol, not {rtol} and {atol}.")
    digits = int(np.clip(1 - np.log10(max(rtol, 1e-16)), 3, 6))
    limits = {"relative": rtol, "absolute": atol}
    stated = [f"{kind} tolerance {_power(x)}" for kind, x in limits.items() if x]
    within = ", ".join(stated) or "exact"

    rows: list[Row] = []
    for name, (value, target) in quantities.items():
        a, b = _as_arrays(name, value, target)
        if differs := np.flatnonzero(~np.isclose(a, b, rtol, atol)).tolist():
            i = differs[0]
            raise AssertionError(
                f"{_label(name, value, i)} fails its check: {ours} gives "
                f"{a.flat[i]:.10g}, but {reference} gives {b.flat[i]:.10g} ({within}). "
                f"Values that disagree: {len(differs)} of {a.size}."
            )
        shown = a.size if a.size <= MOST_ROWS else MOST_ROWS // 2
        for i in range(shown):
            left, right = (_rounded(x.flat[i], digits, atol) for x in (a, b))
            rows.append((_label(name, value, i), left, right))
        if shown < a.size:
            rows.append((f"and {a.size - shown:,} more", "…", "…"))
    verdict = f"Agreement of {ours} with {reference} ({within})."
    return Agreement(("", ours, reference), tuple(rows), verdict)


def _as_arrays(name: str, value: Any, target: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return both sides as arrays of one shape, matched by label if they can be."""
    if isinstance(value, pd.Series | pd.DataFrame) and type(target) is type(value):
        for axis, labels in enumerate(value.axes):
            others = target.axes[axis]
            if labels.is_unique and others.is_unique and set(labels) == set(others):
                target = target.reindex(labels, axis=axis)
    a, b = np.asarray(value, dtype=float), np.asarray(target, dtype=float)
    if a.shape != b.shape or a.size == 0:
        raise AssertionError(f"{name}: cannot compare shapes {a.shape} and {b.shape}.")
    return a, b


def _label(name: str, value: Any, position: int) -> str:
    """Name one element of a quantity, by its pandas labels or else its position."""
    shape = np.shape(value)
    axes = getattr(value, "axes", [range(length) for length in shape])
    index = np.unravel_index(position, shape)
    where = ", ".join(str(axis[i]) for axis, i in zip(axes, index, strict=True))
    return f"{name} [{where}]" if where else name


def _power(tolerance: float) -> str:
    """A tolerance to two figures, with a power of ten if it is small."""
    lead, power = f"{tolerance:.1e}".split("e")
    if int(power) >= -3:
        return f"{float(f'{lead}e{power}'):g}"
    power = str(int(power)).translate(SUPERSCRIPTS)
    return f"{float(lead):g} × 10{power}".removeprefix("1 × ")


def _rounded(number: float, digits: int, atol: float) -> str:
    """Format a number so that every processor prints the same digits."""
    if abs(number) <= atol:
        return f"{round(number, 3) + 0:g}"
    # Without the first rounding, noise would decide which way a tie goes.
    text = f"{float(f'{number:.11g}'):.{digits}g}"
    return f"{float(text):.0f}" if 10**digits <= abs(float(text)) < 1e9 else text
