"""Summaries that read well as text in a terminal and as HTML in a notebook."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

MOST_ROWS = 60


def number(value: object) -> str:
    """Four significant digits, without an exponent where that is readable."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if not np.isfinite(value) or value == 0:
        return "NaN" if np.isnan(value) else f"{value + 0.0:g}"
    power = int(np.floor(np.log10(abs(float(f"{value:.4g}")))))
    if -5 < power < 9:
        return f"{value:.{max(3 - power, 0)}f}"
    return f"{value:.3e}"


def p_value(value: float) -> str:
    """Four decimals: smaller values only measure the approximation."""
    return "<0.0001" if value < 1e-4 else "NaN" if np.isnan(value) else f"{value:.4f}"


def _cells(table: pd.DataFrame) -> list[list[str]]:
    """The heading and the rows of a table, as text."""
    rows = [[str(table.index.name or ""), *map(str, table.columns)]]
    for label, *values in table.head(MOST_ROWS).itertuples(name=None):
        name = ": ".join(map(str, label)) if isinstance(label, tuple) else str(label)
        pairs = zip(table.columns, values, strict=True)
        rows.append([name, *(_cell(column, value) for column, value in pairs)])
    if len(table) > MOST_ROWS:
        rows.append([f"and {len(table) - MOST_ROWS:,} more", *[""] * table.shape[1]])
    return rows


def _cell(column: str, value: float) -> str:
    if column in ("z", "t") and abs(value) < 1e6:
        return f"{round(value, 2) + 0.0:.2f}"
    if column == "df":
        return f"{value:.1f}".removesuffix(".0")
    return p_value(value) if column in ("p", "pvalue") else number(value)


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A title, tables, named facts and notes. Labels are always plain text."""

    title: str
    tables: Sequence[pd.DataFrame]
    facts: Mapping[str, object]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        parts = [_wrapped(self.title), *map(aligned, map(_cells, self.tables))]
        width = max(map(len, self.facts), default=0)
        facts = [f"{k:<{width}}  {number(v)}" for k, v in self.facts.items()]
        parts += ["\n".join(facts), "\n".join(map(_wrapped, self.notes))]
        return "\n\n".join(part for part in parts if part)

    __repr__ = __str__

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _repr_html_(self) -> str:
        parts = [f"<p><strong>{escape(self.title)}</strong></p>"]
        for table in self.tables:
            heading, *rows = _cells(table)
            head = f"<thead>{html_row(heading, 'th')}</thead>"
            parts.append(_html_table(head, rows))
        parts.append(_html_table("", [[k, number(v)] for k, v in self.facts.items()]))
        parts += [f"<p>{escape(note)}</p>" for note in self.notes]
        classes = "glmtext-summary tex2jax_ignore mathjax_ignore"
        return f'<div class="{classes}">\n' + "\n".join(parts) + "\n</div>"


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 72, break_on_hyphens=False, break_long_words=False)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table as text: labels to the left, and values to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
        for name, *cells in rows
    )


def html_row(cells: Sequence[str], tag: str, first: str = "th") -> str:
    """A row as HTML: its label in the tag `first`, and each value in `tag`."""
    name, *values = map(escape, cells)
    others = "".join(f"<{tag}>{value}</{tag}>" for value in values)
    return f'<tr><{first} style="text-align: left">{name}</{first}>{others}</tr>'


def _html_table(head: str, rows: list[list[str]]) -> str:
    body = "\n".join(html_row(row, "td") for row in rows)
    return f'<table class="dataframe">{head}<tbody>\n{body}\n</tbody></table>'
