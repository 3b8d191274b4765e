"""The normal equations of weighted least squares: chapters 5 and 24.

With a factor's columns put first, the matrix is

    H = [ D   C ]      D diagonal,
        [ C'  A ]

and eliminating the factor leaves S = A - C' D^-1 C. If each of its levels meets
one level of a second factor, as classes lie in schools or a group's slope goes
with its intercept, then that factor's block of S is still diagonal, and goes next.
Only what is left after this chain of factors has to be factorised.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from glmtext.arrays import Array
from glmtext.messages import DataError

MAX_COLUMNS = 10_000
MAX_CELLS = 500_000_000


def check_size(columns: int) -> None:
    """Refuse a square matrix that would not fit in memory."""
    if columns > MAX_COLUMNS:
        raise DataError(
            f"The model is too large for memory: it needs a square matrix of "
            f"{columns:,} columns or levels, and the limit is {MAX_COLUMNS:,}. "
            "Is an identifier being used as a factor?"
        )


def check_cells(cells: int, cause: str) -> None:
    """Refuse an array that would not fit in memory."""
    if cells > MAX_CELLS:
        raise DataError(
            f"The model is too large for memory: {cause} need {cells:,} numbers, and "
            f"the limit is {MAX_CELLS:,}. Is an identifier being used as a factor?"
        )


def dense_array(matrix: Any) -> Array:
    """A dense or sparse matrix, written out."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def joined(how: str, blocks: list[Any]) -> Any:
    """The "hstack" or "vstack" of some matrices, which is sparse if any of them is."""
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return getattr(np, how)(blocks)
    from scipy import sparse

    return getattr(sparse, how)([sparse.csr_array(b) for b in blocks], format="csr")


def positive_power(matrix: Array, power: int, noise: float = 0.0) -> Array:
    """Symmetric matrices (1) or their inverses (-1), with eigenvalues made positive.

    A Newton step that uses the result goes uphill. No curvature is below `noise`.
    """
    size = np.sqrt(np.abs(np.diagonal(matrix, 0, -2, -1)) + noise + 1e-150)[..., None]
    values, vectors = np.linalg.eigh(matrix / size / size.mT)
    values = np.maximum(np.abs(values), max(noise, 1e-14))[..., None, :]
    vectors = vectors * size**power
    return vectors * values**power @ vectors.mT


class Layer(NamedTuple):
    """The rows of a matrix that belong to one factor of the chain."""

    place: slice  # of its columns among all columns
    parents: list[Array]  # for each later factor, the level that each level meets
    diagonal: Array
    links: list[Array]  # the entries at those parents
    cross: Any  # with the columns outside the chain, dense or sparse


def _scaled(matrix: Any, scale: Array) -> Any:
    """Each row of a dense or compressed-row matrix, times its scale."""
    if isinstance(matrix, np.ndarray):
        return (matrix.T * scale).T
    entries = matrix.data * np.repeat(scale, np.diff(matrix.indptr))
    return type(matrix)((entries, matrix.indices, matrix.indptr), matrix.shape)


def _to_parents(parent: Array, size: int, values: Any) -> Any:
    """The rows of `values`, added up by parent."""
    if values.ndim == 1:
        return np.bincount(parent, values, size)
    if size == len(parent) and np.array_equal(parent, np.arange(size)):
        return values
    from scipy import sparse

    entries = np.ones(len(parent)), parent, np.arange(len(parent) + 1)
    adder = sparse.csc_array(entries, (size, len(parent)))
    return (adder if isinstance(values, np.ndarray) else adder.tocsr()) @ values


def _row_products(sparse_or_dense: Any, dense: Array) -> Array:
    if isinstance(sparse_or_dense, np.ndarray):
        return np.einsum("ij,ij->i", sparse_or_dense, dense)
    return sparse_or_dense.multiply(dense).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Gram:
    """A symmetric matrix H, of which only the entries that can be non-zero are held.

    Whatever needs the inverse raises LinAlgError unless H is positive definite.
    """

    square: Array  # of the columns outside the chain
    layers: Sequence[Layer] = ()

    @cached_property
    def rest(self) -> Any:
        """The places of the columns outside the chain."""
        if not self.layers:
            return slice(None)
        outside = np.ones(len(self), bool)
        for layer in self.layers:
            outside[layer.place] = False
        return outside.nonzero()[0]

    def __len__(self) -> int:
        return len(self.square) + sum(len(layer.diagonal) for layer in self.layers)

    def _joined(self, parts: list[Array], rest: Array) -> Array:
        whole = np.empty((len(self), *rest.shape[1:]))
        whole[self.rest] = rest
        for layer, part in zip(self.layers, parts, strict=True):
            whole[layer.place] = part
        return whole

    def diag(self) -> Array:
        """The diagonal of H."""
        return self._joined([x.diagonal for x in self.layers], self.square.diagonal())

    def toarray(self) -> Array:
        """H written out."""
        if not self.layers:
            return self.square
        check_size(len(self))
        full, index = np.zeros((len(self), len(self))), np.arange(len(self))
        for k, layer in enumerate(self.layers):
            full[layer.place, self.rest] = dense_array(layer.cross)
            for j, later in enumerate(self.layers[k + 1 :]):
                above = later.place.start + layer.parents[j]
                full[index[layer.place], above] = layer.links[j]
        full += full.T
        full[np.ix_(self.rest, self.rest)] = self.square
        np.fill_diagonal(full, self.diag())
        return full

    def __add__(self, other: "Gram | None") -> "Gram":
        if other is None:  # the start of a running total
            return self
        layers = []
        for a, b in zip(self.layers, other.layers, strict=True):
            diagonal, links = a.diagonal + b.diagonal, [*map(np.add, a.links, b.links)]
            layers.append(Layer(a.place, a.parents, diagonal, links, a.cross + b.cross))
        return Gram(self.square + other.square, layers)

    def plus(self, penalty: Array) -> "Gram":
        """H + diag(penalty)."""
        own = [x._replace(diagonal=x.diagonal + penalty[x.place]) for x in self.layers]
        return Gram(self.square + np.diag(penalty[self.rest]), own)

    def bordered(self, edge: Array, corner: Array) -> "Gram":
        """[[H, edge], [edge', corner]], for the coefficients of further predictors."""
        side, layers = edge[self.rest], []
        for x in self.layers:
            cross = np.hstack([dense_array(x.cross), edge[x.place]])
            layers.append(x._replace(cross=cross))
        upper, lower = np.hstack([self.square, side]), np.hstack([side.T, corner])
        return Gram(np.vstack([upper, lower]), layers)

    def split(self, count: int) -> tuple["Gram", Array, Array]:
        """The inverse of `bordered`, for a border of `count` columns."""
        k = len(self.square) - count
        last = self._joined([x.cross[:, k:] for x in self.layers], self.square[:, k:])
        layers = tuple(x._replace(cross=x.cross[:, :k]) for x in self.layers)
        inner = len(self) - count
        return Gram(self.square[:k, :k], layers), last[:inner], last[inner:]

    @cached_property
    def eliminated(self) -> "Gram":
        """L and D of H = L D L' for each layer, and the Cholesky root of the rest."""
        layers, schur = list(self.layers), self.square
        for k in range(len(layers)):
            _, parents, diagonal, links, cross = layers[k]
            if not diagonal.min() > 0:
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            ratios, ratio = [x / diagonal for x in links], _scaled(cross, 1 / diagonal)
            for j, later in enumerate(layers[k + 1 :]):
                own, *others, wide = (
                    _to_parents(parents[j], len(later.diagonal), _scaled(x, ratios[j]))
                    for x in (*links[j:], cross)
                )
                layers[k + 1 + j] = later._replace(
                    diagonal=later.diagonal - own,
                    links=list(map(np.subtract, later.links, others)),
                    cross=later.cross - wide,
                )
            layers[k] = layers[k]._replace(links=ratios, cross=ratio)
            schur = schur - dense_array(cross.T @ ratio)
        root = np.linalg.cholesky(schur).T
        if not np.isfinite(root.trace()):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        return Gram(root, layers)

    @property
    def pivots(self) -> Array:
        """D: what is left of each diagonal entry when its turn comes."""
        root, layers = self.eliminated.square, self.eliminated.layers
        return self._joined([x.diagonal for x in layers], root.diagonal() ** 2)

    @property
    def logdet(self) -> float:
        """log det H."""
        return float(np.log(self.pivots).sum())

    @cached_property
    def _rest_inverse(self) -> Array:
        root = self.eliminated.square
        if len(root) > 500:  # a quarter of the work, worth scipy's threads
            upper = lapack.dpotri(root)[0]
            return np.ascontiguousarray(upper + np.triu(upper, 1).T)
        half = np.linalg.inv(root)
        return half @ half.T

    def _forward(self, right: Any) -> tuple[list[Any], Array]:
        """L^-1 right: the rows of each layer, and those of the rest."""
        layers, rest = self.eliminated.layers, dense_array(right[self.rest])
        parts = [right[layer.place] for layer in layers]
        for k, layer in enumerate(layers):
            rest = rest - dense_array(layer.cross.T @ parts[k])
            for j, parent in enumerate(layer.parents, k + 1):
                share = _scaled(parts[k], layer.links[j - k - 1])
                parts[j] = parts[j] - _to_parents(parent, parts[j].shape[0], share)
        return parts, rest

    def quadratic(self, edge: Any) -> Array:
        """edge' H^-1 edge, for a dense or sparse matrix."""
        parts, rest = self._forward(edge)
        total = rest.T @ self._rest_inverse @ rest if len(rest) else 0
        for part, layer in zip(parts, self.eliminated.layers, strict=True):
            total += dense_array(part.T @ _scaled(part, 1 / layer.diagonal))
        return np.asarray(total)

    def solve(self, right: Array) -> Array:
        """H^-1 right, for a vector or a matrix."""
        layers, (parts, rest) = self.eliminated.layers, self._forward(right)
        if len(rest) and right.ndim == 1:
            rest = lapack.dpotrs(self.eliminated.square, rest)[0]
        elif len(rest):  # scipy's threads would fight numpy's
            rest = self._rest_inverse @ rest
        for k, layer in reversed(list(enumerate(layers))):
            parts[k] = _scaled(parts[k], 1 / layer.diagonal)
            parts[k] -= layer.cross @ rest if len(rest) else 0
            for j, parent in enumerate(layer.parents):
                above = parts[k + 1 + j].T.take(parent, -1).T
                parts[k] -= _scaled(above, layer.links[j])
        return self._joined(parts, rest) if layers else rest

    @cached_property
    def inverse(self) -> "Gram":
        """The entries of H^-1 in the places where H has them, by back substitution."""
        later: list[Layer] = []
        for layer in reversed(self.eliminated.layers):
            _, parents, diagonal, ratios, ratio = layer
            table, links = ratio @ -self._rest_inverse, []
            for j, above in enumerate(later):
                shared = above.cross[parents[j]]
                table -= _scaled(shared, ratios[j])
                among = [later[i].links[j - i - 1][parents[i]] for i in range(j)]
                among += [x[parents[j]] for x in (above.diagonal, *above.links)]
                through = sum(map(np.multiply, ratios, among))
                links.append(-_row_products(ratio, shared) - through)
            own = 1 / diagonal - _row_products(ratio, table)
            own -= sum(map(np.multiply, ratios, links))
            later.insert(0, layer._replace(diagonal=own, links=links, cross=table))
        return Gram(self._rest_inverse, later)

    def paired(self, first: slice, second: slice) -> Array:
        """The entries between like levels of two factors with the same codes."""
        places = [layer.place for layer in self.layers]
        if first not in places:
            i, j = self.rest.searchsorted([first.start, second.start])
            return self.square[i:, j:].diagonal()[: first.stop - first.start]
        i, j = sorted(map(places.index, (first, second)))
        return [self.layers[i].diagonal, *self.layers[i].links][j - i]

    def is_positive(self) -> bool:
        """Whether H is positive definite, as far as arithmetic can tell."""
        try:
            return self.eliminated is not None
        except np.linalg.LinAlgError:
            return False
