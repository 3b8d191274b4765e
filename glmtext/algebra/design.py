"""The matrix X, held as dense columns and integer codes: chapters 5 and 24.

A factor with q levels stands for q indicator columns, which are never built.
Coefficients are ordered with the dense columns first, then factor by factor.
"""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from glmtext.algebra.gram import Gram, Layer, check_size, dense_array, joined
from glmtext.arrays import Array, runs, spans

BLOCK = 4096  # rows of X that stay in the processor's cache
STRIP = 128
CELLS = 2_000_000  # a table of levels by levels with no more than this is written out


def _product(a: Array, b: Array) -> Array:
    """a b', in strips too thin for BLAS to share out: threads only slow it down."""
    if a.shape[1] != BLOCK or not 0 < len(a) <= 64:
        return a @ b.T
    a, b = (x.reshape(len(x), -1, STRIP).swapaxes(0, 1) for x in (a, b))
    return (a @ b.mT).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Factor:
    """`size` columns: row i has `values[i]`, or 1, in column `codes[i]`."""

    codes: Array
    size: int
    values: Array | None = None

    @classmethod
    def of(cls, matrix: Any) -> "Factor":
        """From a sparse matrix with at most one entry in each row."""
        size = matrix.shape[1]
        return cls((matrix != 0) @ np.arange(size), size, matrix.sum(axis=1))

    def times(self, vector: Array) -> Array:
        """Each row's entry, multiplied by that row of `vector`."""
        return vector if self.values is None else vector * self.values

    def columns(self) -> Array:
        """The columns written out, a row for each."""
        return self.times(self.codes == np.arange(self.size)[:, None])

    def sums(self, vector: Array) -> Array:
        """Z'vector, a sum for each level."""
        return np.bincount(self.codes, self.times(vector), self.size)

    def squares(self, weight: Array) -> Array:
        """The diagonal of Z'WZ."""
        return self.sums(self.times(weight))

    def parents(self, outer: "Factor") -> Array | None:
        """The level of `outer` in which each level lies, if there is just one."""
        used: Any = slice(None) if self.values is None else self.values != 0
        parents = np.zeros(self.size, np.intp)
        own = self.codes[used]
        theirs = outer.codes[used]
        parents[own] = theirs
        return parents if np.array_equal(parents[own], theirs) else None

    @cached_property
    def example(self) -> Array:
        """One row of each level; row 0 for a level that has none."""
        rows = np.zeros(self.size, np.intp)
        rows[self.codes] = np.arange(len(self.codes))
        return rows

    def take(self, rows: Array | slice) -> "Factor":
        """Some of the rows."""
        values = None if self.values is None else self.values[rows]
        return Factor(self.codes[rows], self.size, values)

    def select(self, keep: Array) -> "Factor":
        """Some of the columns. Rows of the other levels become zero."""
        if keep.all():
            return self
        codes = np.maximum(np.cumsum(keep) - 1, 0)[self.codes]
        return Factor(codes, int(keep.sum()), self.times(keep[self.codes] * 1.0))


def _table(down: Factor, across: Factor, weight: Array, dense: bool) -> Any:
    """Sums of the second factor's entries times the weights, by pair of levels."""
    entries, shape = across.times(weight), (down.size, across.size)
    if dense:
        cell = down.codes * across.size + across.codes
        return np.bincount(cell, entries, down.size * across.size).reshape(shape)
    from scipy import sparse

    cells = down.codes.astype(np.int32), across.codes.astype(np.int32)
    return sparse.csr_array((entries, cells), shape)


#: The factors to eliminate, innermost first, each with its parents in the later ones.
Chain = dict[int, list[Array]]


def find_chain(factors: tuple[Factor, ...]) -> Chain:
    """The largest factor, and each next largest within which those so far all lie."""
    chain: Chain = {}
    for k in sorted(range(len(factors)), key=lambda k: -factors[k].size):
        found = [factors[j].parents(factors[k]) for j in chain]
        if all(parents is not None for parents in found):
            for earlier, parents in zip(chain.values(), found, strict=True):
                earlier.append(np.asarray(parents))
            chain[k] = []
    return chain


@dataclass(frozen=True, eq=False)
class Design:
    """X = [dense' | factors]. `dense` has one *row* for each column of X."""

    dense: Array
    factors: tuple[Factor, ...] = ()
    nesting: Chain | None = None  # if it is known already

    @classmethod
    def of(cls, *factors: Factor, nesting: Chain | None = None) -> "Design":
        """A design of factors alone."""
        return cls(np.zeros((0, len(factors[0].codes))), factors, nesting)

    def __len__(self) -> int:
        return self.dense.shape[1]

    @cached_property
    def chain(self) -> Chain:
        """The factors that `gram` keeps apart."""
        return find_chain(self.factors) if self.nesting is None else self.nesting

    @cached_property
    def slices(self) -> list[slice]:
        """Where each factor's coefficients lie."""
        return spans([len(self.dense), *(factor.size for factor in self.factors)])[1:]

    @cached_property
    def width(self) -> int:
        """The number of columns."""
        return len(self.dense) + sum(factor.size for factor in self.factors)

    def take(self, rows: Array | slice) -> "Design":
        """The rows at some positions."""
        if isinstance(rows, slice):  # a plain run of rows is not copied
            dense = self.dense[:, rows].copy() if rows.step else self.dense[:, rows]
        else:
            dense = self.dense.take(rows, axis=1)
        factors = tuple(factor.take(rows) for factor in self.factors)
        return replace(self, dense=dense, factors=factors)

    def reach(self) -> Array:
        """The size of the largest entry of each column, or of each factor."""
        dense = np.maximum(self.dense.max(axis=1), -self.dense.min(axis=1))
        coded = [
            np.full(f.size, np.abs(f.times(np.ones(1))).max()) for f in self.factors
        ]
        return np.concatenate([dense, *coded])

    def predictor(self, coef: Array) -> Array:
        """X coef. Entries of `coef` beyond the last column are ignored."""
        p = len(self.dense)
        eta = coef[:p] @ self.dense if p else np.zeros(len(self))
        for factor, where in zip(self.factors, self.slices, strict=True):
            eta += factor.times(coef[where].take(factor.codes))
        return eta

    def transpose(self, vector: Array) -> Array:
        """X' vector."""
        sums = [factor.sums(vector) for factor in self.factors]
        return np.concatenate([self.dense @ vector, *sums])

    def toarray(self) -> Array:
        """X written out, a row for each row. Only for narrow designs."""
        if not self.factors:
            return self.dense.T
        return np.vstack([self.dense, *(f.columns() for f in self.factors)]).T

    def without(self, chain: Container[int]) -> "Design":
        """All but some of the factors."""
        others = (f for k, f in enumerate(self.factors) if k not in chain)
        return Design(self.dense, tuple(others))

    def gram(self, weight: Array) -> Gram:
        """X'WX, with the chain of factors kept apart."""
        rest, order, layers = self.without(self.chain), list(self.chain), []
        square = rest.square(weight)
        for k, index in enumerate(order):
            factor = self.factors[index]
            own = factor.times(weight)
            later = [self.factors[j].times(own) for j in order[k:]]
            diagonal, *links = (
                np.bincount(factor.codes, w, factor.size) for w in later
            )
            place, cross = self.slices[index], rest.by_level(factor, weight)
            layers.append(Layer(place, self.chain[index], diagonal, links, cross))
        return Gram(square, tuple(layers))

    def square(self, weight: Array) -> Array:
        """X'WX in full."""
        check_size(self.width)
        p = len(self.dense)
        square = np.zeros((self.width, self.width))
        symmetric = len(self) > BLOCK and p > 8 and weight.min() >= 0  # half the work
        for rows in runs(len(self) if p else 0, BLOCK):
            block = self.dense[:, rows]
            scaled = block * (np.sqrt(weight[rows]) if symmetric else weight[rows])
            square[:p, :p] += _product(scaled, scaled if symmetric else block)
        for k, (factor, own) in enumerate(zip(self.factors, self.slices, strict=True)):
            before = Design(self.dense, self.factors[:k])
            cross = dense_array(before.by_level(factor, weight))
            square[: own.start, own], square[own, : own.start] = cross.T, cross
            np.fill_diagonal(square[own, own], factor.squares(weight))
        return square

    def cross(self, other: "Design", weight: Array) -> Array:
        """X'WZ for another design Z."""
        if other is self:
            return self.square(weight)
        total = np.zeros((self.width, other.width))
        for j, z in enumerate(other.dense):
            total[:, j] += self.transpose(weight * z)
        for factor, at in zip(other.factors, other.slices, strict=True):
            total[:, at] = dense_array(self.by_level(factor, weight)).T
        return total

    def by_level(self, factor: Factor, weight: Array) -> Any:
        """Z'WX for one more factor Z: sparse, if most of it must be zero."""
        weight, size = factor.times(weight), factor.size
        sums = [np.bincount(factor.codes, weight * x, size) for x in self.dense]
        narrow = size * (self.width - len(self.dense)) <= max(2 * len(self), CELLS)
        tables = [_table(factor, other, weight, narrow) for other in self.factors]
        return joined("hstack", [np.array(sums).reshape(-1, size).T, *tables])

    def against(self, table: Array, codes: Array) -> Array:
        """For each row i, x_i . table[codes[i]]."""
        total = np.zeros(len(self))
        for j, x in enumerate(self.dense):
            total += x * table[:, j][codes]
        for factor, where in zip(self.factors, self.slices, strict=True):
            total += factor.times(table[codes, where.start + factor.codes])
        return total

    def quadratic(self, matrix: Array) -> Array:
        """For each row i, x_i' matrix x_i, where the matrix is symmetric."""
        p = len(self.dense)
        total = np.zeros(len(self))
        for rows in runs(len(self)):
            block = self.dense[:, rows]
            total[rows] = np.einsum("ji,ji->i", matrix[:p, :p] @ block, block)
        for k, (factor, own) in enumerate(zip(self.factors, self.slices, strict=True)):
            before = Design(self.dense, self.factors[:k])
            diagonal = factor.times(np.diagonal(matrix)[own][factor.codes])
            cross = before.against(matrix[own], factor.codes)
            total += factor.times(2 * cross + diagonal)
        return total

    def leverage(self, gram: Gram) -> Array:
        """x' H^-1 x for each row x, where H begins with the same columns."""
        inverse = gram.inverse
        order = [self.slices.index(layer.place) for layer in inverse.layers]
        rest, strays = self.without(order), np.zeros(len(self), bool)
        total = rest.quadratic(inverse.square)
        for k, layer in enumerate(inverse.layers):
            factor, *later = (self.factors[j] for j in order[k:])
            shared = rest.against(layer.cross, factor.codes)
            for j, outer in enumerate(later):
                shared += outer.times(layer.links[j][factor.codes])
                if (moved := layer.parents[j][factor.codes] != outer.codes).any():
                    strays |= factor.times(outer.times(moved)) != 0
            own = factor.times(layer.diagonal[factor.codes])
            total += factor.times(2 * shared + own)
        for row in np.flatnonzero(strays):  # a known class in another school
            x = self.take(slice(row, row + 1)).transpose(np.ones(1))
            x = np.pad(x, (0, len(gram) - self.width))
            total[row] = x @ gram.solve(x)
        return total


class Constant(Design):
    """A column of ones, whose predictor stays a single number."""

    @classmethod
    def over(cls, rows: Array) -> "Constant":
        """With as many rows as this vector has. It takes no memory."""
        return cls(np.broadcast_to(1.0, (1, len(rows))))

    def take(self, rows: Array | slice) -> Design:
        """Some of the rows."""
        return self.over(self.dense[0, rows])

    def transpose(self, vector: Array) -> Array:
        """The sum."""
        return vector.sum(keepdims=True)

    def predictor(self, coef: Array) -> Array:
        """The coefficient."""
        return coef[0]
