"""The published data sets that the book analyses.

Each is a small CSV file with an entry in ``catalogue.toml``, from which the
book's "Data sets" page is generated.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd

FOLDER = Path(__file__).parent


@dataclass(frozen=True, repr=False)
class Description:
    """What a data set holds and where it came from.

    Attributes
    ----------
    name, title, description : str
        The name that `load` takes, a heading, and an account of the study.
    columns : dict
        The meaning and unit of each column.
    source : str
        The original publication.
    cite : tuple of str
        Its keys in the book's bibliography.
    package, licence : str or None
        The R package that our copy came through, as ``package::object``, and
        that package's licence. None for a table copied from print.
    """

    name: str
    title: str
    description: str
    columns: dict[str, str]
    source: str
    cite: tuple[str, ...]
    package: str | None = None
    licence: str | None = None

    def __repr__(self) -> str:
        columns = [f"  {name}: {meaning}" for name, meaning in self.columns.items()]
        columns = [fill(line, subsequent_indent="    ") for line in columns]
        credit = f"Source: {self.source}."
        if self.package:
            credit += f" From R's {self.package}; licence {self.licence}."
        return "\n".join([self.title, fill(self.description), *columns, fill(credit)])


@cache
def _catalogue() -> dict[str, Any]:
    return tomllib.loads((FOLDER / "catalogue.toml").read_text("utf-8"))


def names() -> list[str]:
    """List the data sets.

    Examples
    --------
    >>> names()[:3]
    ['aircondit', 'arthritis', 'auto_noise']
    """
    return sorted(_catalogue()["data"])


def describe(name: str) -> Description:
    """Describe a data set: the study, the columns and the source.

    Examples
    --------
    >>> describe("poisons").columns["time"]
    'survival, in units of ten hours'
    """
    if name not in names():
        choices = ", ".join(names())
        raise ValueError(f"There is no data set {name!r}. Choose from: {choices}.")
    entry = dict(_catalogue()["data"][name])
    entry.update(columns=dict(entry["columns"]), cite=tuple(entry["cite"]))
    if package := entry.get("package"):
        entry["package"] = f"{package}::{entry.pop('original_name', name)}"
        entry["licence"] = _catalogue()["licences"][package]
    return Description(name, **entry)


def load(name: str) -> pd.DataFrame:
    """Read a data set into a new data frame.

    Parameters
    ----------
    name : str
        One of `names`. `describe` explains the columns.

    Examples
    --------
    >>> load("thunderstorms")
       episodes  days
    0         0   803
    1         1   100
    2         2    14
    3         3     3
    """
    return pd.read_csv(FOLDER / "data" / f"{describe(name).name}.csv")
