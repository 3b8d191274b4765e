"""Rows reduced to what the one-way likelihood needs of them: chapter 17.

Given the precision lam, a group's size and total are sufficient. Groups that agree
in both are one cell, which counts several times.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmtext.arrays import ROWS, Array, runs
from glmtext.data.rows import Rows, product
from glmtext.distributions.pairs import Pair


@dataclass(frozen=True, eq=False)
class Cells:
    """Distinct sizes and totals, and how many groups have each."""

    size: Array
    total: Array
    count: Array

    @cached_property
    def mean(self) -> Array:
        """The total for each unit of size."""
        return self.total / self.size

    @property
    def pooled(self) -> Any:
        """The mean of all the data."""
        return self.count @ self.total / (self.count @ self.size)

    def blocks(self, points: int) -> list["Cells"]:
        """In runs whose arithmetic, at so many points, stays in the cache."""
        parts = runs(len(self.size), max(3 * ROWS // points, 500))
        return [Cells(self.size[r], self.total[r], self.count[r]) for r in parts]


def tally(size: Array, total: Array, count: Array) -> tuple[Cells, Array]:
    """The distinct cells, and the cell of each entry."""
    if len(np.unique(size[:5000] + 1j * total[:5000])) == 5000:  # no repeats in sight
        return Cells(size, total, count), np.arange(len(size))
    (i, sizes), (j, totals) = pd.factorize(size), pd.factorize(total)
    codes, distinct = pd.factorize(i * len(totals) + j)
    i, j = np.divmod(distinct, len(totals))
    return Cells(sizes[i], totals[j], np.bincount(codes, count)), codes


class Densities:
    """The sum of the log densities of some cells, as a function of lam.

    Continuous cells are each taken at their own mean, which leaves out the deviance.
    Counts are all taken at one mean, which cancels between rows and their totals.
    """

    def __init__(self, pair: Pair, *parts: Cells) -> None:
        size, total, count = np.hstack([(x.size, x.total, x.count) for x in parts])
        self.family: Any = pair.family
        if self.family.discrete:
            self.terms = tally(size, total, count)[0]
            self.mean, self.constant = parts[0].pooled, 0.0
        else:  # but for a constant, it is as if each mean were 1
            codes, sizes = pd.factorize(size)
            self.terms = Cells(sizes, sizes, np.bincount(codes, count))
            self.mean = 1.0
            self.constant = -count @ np.log(self.family.variance(total / size)) / 2

    def __call__(self, lam: Any) -> Array:
        lam = np.reshape(lam, (-1, 1))
        value = np.full(len(lam), self.constant)
        unit = lam if self.family.discrete else 1
        for x in self.terms.blocks(len(lam)):
            at = x.mean / unit, self.mean / unit, lam * x.size
            value += self.family.log_density(*at) @ x.count
        return value


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows, the groups that they fall in, and the groups' cells."""

    pair: Pair
    origin: float  # taken from normal data, whose leading digits may all agree
    rows: Cells  # one for each row
    cells: Cells
    labels: pd.Index
    cell_of_group: Array
    fitted: Array  # for each row, the mean of its group

    @cached_property
    def k(self) -> int:
        """The number of groups."""
        return round(self.cells.count.sum())

    @cached_property
    def df_within(self) -> int:
        """The number of rows beyond the first of each group."""
        return round(self.rows.count.sum()) - self.k

    @cached_property
    def deviance(self) -> float:
        """Of continuous rows about their groups' means."""
        each = self.pair.family.unit_deviance(self.rows.mean, self.fitted)
        return (self.rows.count * self.rows.size) @ each

    @cached_property
    def _densities(self) -> Densities:
        totals = replace(self.cells, count=-self.cells.count)
        return Densities(self.pair, self.rows, totals)

    def within(self, lam: Any) -> Array:
        """The log density of the rows given the totals: theirs less the totals'."""
        deviance = 0 if self.pair.family.discrete else self.deviance
        return self._densities(lam) - np.ravel(lam) * deviance / 2


def reduce_rows(rows: Rows, pair: Pair) -> Groups:
    """Add up the rows of each group. Without a grouping, each row is a group."""
    size = product(rows.trials, rows.exposure, rows.weights) * np.ones(len(rows))
    origin = float(np.mean(rows.y)) if pair.family.support == "real" else 0.0
    total = (rows.y - origin) * rows.precision
    total = np.rint(total) if pair.family.discrete else total
    each = Cells(size, total, rows.repeats)
    if not rows.groups:
        cells, cell = tally(size, total, rows.repeats)
        return Groups(pair, origin, each, cells, rows.index, cell, each.mean)
    ((name, group),) = rows.groups.items()
    size, total = (np.bincount(group.codes, rows.repeats * x) for x in (size, total))
    cells, cell = tally(size, total, np.ones(len(size)))
    labels = group.categories.rename(name)
    return Groups(pair, origin, each, cells, labels, cell, (total / size)[group.codes])
