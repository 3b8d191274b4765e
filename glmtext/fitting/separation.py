"""Estimates that do not exist: chapter 8, "Proportions".

The likelihood has no maximum if some direction d of the coefficients carries
rows on the edge of the mean space towards their responses, s_i x_i'd > 0, and
leaves every other row where it is. That is a question about the data alone.
The fit serves only to shorten the list of rows for which it must be asked.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from glmtext.algebra.basis import Basis
from glmtext.algebra.matrix import ModelMatrix
from glmtext.arrays import Array, runs
from glmtext.fitting.model import Model
from glmtext.messages import DataError, listed


@dataclass(frozen=True, eq=False)
class Separation:
    """The directions d = null @ a with cone @ a >= 0 never lower the likelihood."""

    null: Any  # coefficients by directions
    cone: Any  # separated rows by directions
    inside: Array  # an `a` that moves every separated row
    free: Array  # marks a coefficient for each direction: holding them stops all
    rows: Any  # marks the separated ones; False for categories, which have comparisons

    def towards(self, change: Any) -> Array:
        """-inf, inf or 0, for quantities that have this change in each direction."""
        moved = np.asarray(abs(change).sum(axis=1)) > 0
        return np.where(moved, np.copysign(np.inf, change @ self.inside), 0.0)

    @property
    def limits(self) -> Array:
        """For each coefficient, -inf or inf if it has no estimate; otherwise 0."""
        return self.towards(self.null)

    def unbounded(self, j: int, side: int) -> bool:
        """Whether coefficient j can go to side * inf at no cost in likelihood."""
        from scipy.optimize import linprog

        row = side * self.null[[j]].toarray().ravel()
        if row @ self.inside > 0:
            return True
        zeros = np.zeros(self.cone.shape[0])
        best = linprog(-row / abs(row).max(), -self.cone, zeros, bounds=(-1, 1))
        return bool(best.fun < -1e-7)

    def drift(self, matrix: ModelMatrix) -> Array:
        """For new rows: -inf or inf where the predictor has no estimate; else 0."""
        return self.towards(matrix.along(self.null))


def separated_rows(basis: Basis, signs: Array, theta: Array) -> Separation | None:
    """Of one predictor, unless its huge coefficients have blurred the other rows."""
    if not signs.any():
        return None
    matrix, coef = basis.matrix, basis.contrasts.predictor(theta)
    found = find_separation(matrix, basis.kept, signs, coef)
    errors = matrix.times(coef) - basis.design.predictor(theta)
    if found and np.any(np.abs(errors[signs == 0]) > 1e-4):
        infinite = listed(matrix.names[j] for j in np.flatnonzero(found.limits))
        raise DataError(
            f"No finite estimate exists for {infinite}, and the others are "
            "lost in rounding error, because a covariate is far from 0 for its "
            "spread. Subtract its mean: level by level, if each has a slope."
        )
    return found


def find_separation(
    matrix: ModelMatrix, kept: Array, signs: Array, coef: Array
) -> Separation | None:
    """Decide which suspect rows, those with a sign, really are separated.

    `kept` marks the columns that are not aliased, and `coef` is where the fit
    stopped: far along a separating direction, if there is one.
    """
    suspect = signs != 0
    if not suspect.any():
        return None
    others = Basis.of(matrix.select(kept).take(~suspect))
    if others.kept.all():
        return None
    from scipy import sparse

    null = sparse.eye_array(len(kept), format="csc")[:, kept] @ others.null_space
    cone = sparse.diags_array(signs[suspect]) @ matrix.take(suspect).along(null)
    size = abs(cone).max(axis=0).toarray().ravel()
    scaling = sparse.diags_array(1 / np.where(size > 0, size, 1))
    null, cone = (null @ scaling).tocsr(), (cone @ scaling).tocsr()
    movable = np.asarray(abs(cone).sum(axis=1)) > 0
    cone, inside = cone[movable], coef[kept][~others.kept] * size
    if not np.all(cone @ inside > 0):
        inside = _separate_most(cone)
        if not (moved := cone @ inside > 0.5).all():
            signs = signs.copy()
            signs[np.flatnonzero(suspect)[movable][~moved]] = 0
            return find_separation(matrix, kept, signs, coef)
    free, rows = kept.copy(), suspect.copy()
    free[kept], rows[suspect] = ~others.kept, movable
    return Separation(null, cone, inside, free, rows) if movable.any() else None


def _separate_most(cone: Any) -> Array:
    """Maximise the sum of t, where 0 <= t <= 1 and t <= cone @ a."""
    from scipy import sparse
    from scipy.optimize import linprog

    rows, k = cone.shape
    cost, bounds = np.repeat([0, -1], [k, rows]), [(None, None)] * k + [(0, 1)] * rows
    excess = sparse.hstack([-cone, sparse.eye_array(rows)])
    return linprog(cost, excess, np.zeros(rows), bounds=bounds).x[:k]


def stacked(model: Model, basis: Basis) -> tuple[Array, Array]:
    """For categories: every formula coefficient in theta, and which are not aliased."""
    gaps = model.width - model.copies * basis.rank  # between thresholds
    contrasts = block_diag(*[basis.contrasts.toarray()] * model.copies, np.eye(gaps))
    return contrasts, np.append(np.tile(basis.kept, model.copies), np.ones(gaps, bool))


def separated_categories(model: Model, basis: Basis, theta: Array) -> Separation | None:
    """Separation of the comparisons between categories, each like a binary row.

    Those that are not suspect matter only for their span, which a triangle holds.
    """
    contrasts, kept = stacked(model, basis)
    step = 1 + 400_000 // len(kept) // len(model.designs)
    blocks: Any = [(rows, model.take(rows)) for rows in runs(len(model), step)]
    if not any(x.likelihood.faded(*x.predictors(theta)).any() for _, x in blocks):
        return None
    columns, suspects = basis.matrix.sparse().tocsr(), []
    triangle: Any = np.zeros((0, len(kept)))
    for rows, block in blocks:
        faded = block.likelihood.faded(*block.predictors(theta))
        comparisons = block.likelihood.comparisons(columns[rows].toarray())
        triangle = np.linalg.qr(np.vstack([triangle, comparisons[~faded]]), mode="r")
        suspects.append(comparisons[faded])
    both = np.vstack([triangle, *suspects])
    signs = 1.0 * (np.arange(len(both)) >= len(triangle))
    found = find_separation(ModelMatrix.of(both), kept, signs, contrasts @ theta)
    return found and replace(found, rows=np.False_)
