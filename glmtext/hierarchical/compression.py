"""Fewer rows with the same normal likelihood, for nested terms: chapter 23.

That likelihood depends on the rows only through their sums of squares and products
within each innermost group, or cell. Gram and Schmidt's process leaves a row for each
cell and covariate of Z. The variation within cells needs only one more row for each
column of [X, y].
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmtext.algebra.design import Design, Factor
from glmtext.arrays import Array, runs, spans
from glmtext.fitting.model import Model
from glmtext.hierarchical.terms import Term


def compressed(
    model: Model, terms: Sequence[Term], cells: Factor
) -> tuple[Model, list[Term]]:
    """The model and its terms, on the fewer rows."""
    rows, slopes = model.likelihood, [t for t in terms if t.columns is not None]
    ones = [np.broadcast_to(1.0, len(model))] if len(slopes) < len(terms) else []
    z = [*ones, *(factor.values for term in slopes for factor in term.factors)]
    table, k = np.array([*z, *model.designs[0].dense, rows.y]), len(z)
    table[-1] -= rows.shifted(np.asarray(sum(model.known)))
    if np.any(rows.precision != 1):
        table *= np.sqrt(rows.precision)
    sizes = [cells.sums(x * x) for x in table[:k]]
    between = [_sweep(table, j, cells, size) for j, size in enumerate(sizes)]
    within = np.pad(_triangle(table[k:-1], table[-1]), [(k, 0), (0, 0)])
    table = np.hstack([*between, within])
    source = np.append(np.tile(cells.example, k), np.zeros(within.shape[1], np.intp))
    _, *places = spans([len(ones), *(len(term.picks) for term in slopes)])
    columns = {term: table[at] for term, at in zip(slopes, places, strict=True)}
    fewer = [
        replace(t, factor=t.factor.take(source), columns=columns.get(t, table[:1]))
        for t in terms
    ]
    rows = replace(rows, y=table[-1], precision=1.0, offset=None)
    return Model.of(rows, mean=Design(table[k:-1])), fewer


def _sweep(table: Array, j: int, cells: Factor, size: Array) -> Array:
    """Regress variable j out of the later ones in each cell, in place.

    Returns every variable's component in its direction. It is left out of a cell in
    which it is only the rounding error of its first `size`.
    """
    along = replace(cells, values=None if not j and np.all(table[0] == 1) else table[j])
    sums = np.zeros((len(table), cells.size))
    for total, x in zip(sums[j:], table[j:], strict=True):
        total += along.sums(x)
    inverse = np.where(sums[j] > 1e-20 * size, 1 / sums[j], 0)
    slopes = sums[j + 1 :] * inverse
    for at in runs(len(cells.codes)):
        table[j + 1 :, at] -= along.take(at).times(slopes.take(cells.codes[at], axis=1))
    return sums * np.sqrt(inverse)


def _triangle(x: Array, y: Array) -> Array:
    """A few columns with the same products between their rows as [x; y] has."""
    square = x @ x.T
    size = np.sqrt(square.diagonal())[:, None] + 1e-150
    values, vectors = np.linalg.eigh(square / size / size.T)
    root, vectors = np.sqrt(values[values > 1e-13]), vectors[:, values > 1e-13]
    back = vectors / size / root
    effects = back.T @ (x @ y)
    last = [*effects, np.linalg.norm((back @ effects) @ x - y)]
    return np.vstack([np.pad(vectors * size * root, [(0, 0), (0, 1)]), last])
