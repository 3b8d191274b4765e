"""Columns fit for arithmetic: centred, independent and, if need be, orthogonal.

Normal equations square the condition number, so models are fitted on this
basis and the coefficients are carried back to the columns of the formula.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from glmtext.arrays import Array, runs
from glmtext.design import BLOCK, Design, Factor
from glmtext.least_squares import MAX_CELLS, MAX_COLUMNS, Gram
from glmtext.matrix import Factors, ModelMatrix
from glmtext.messages import DataError, listed


@dataclass(frozen=True, eq=False)
class Basis:
    """`design` spans the columns of `matrix`; those not `kept` are aliased."""

    matrix: ModelMatrix
    kept: Array
    constant: Array  # the columns that absorb the centring
    partners: dict[int, int]  # or for a factor of slopes, the factor that does
    centre: Array  # what was subtracted from each column
    rotation: Array | None  # applied to the kept dense columns
    design: Design

    @classmethod
    def of(cls, matrix: ModelMatrix, centred: bool = True) -> "Basis":
        """Centre the columns, and drop each that earlier ones already span."""
        constant = matrix.constant() & centred
        partners = matrix.partners() if centred else {}
        centre = _centres(matrix, constant, partners)
        factors, kept = _factors(matrix, centre, partners), np.ones(len(centre), bool)
        for place, factor in factors:
            kept[place] = factor.squares(np.ones(matrix.n)) > 0
        design, rotation = _design(matrix, factors, kept, centre), None
        suspects, blend = np.zeros(0, int), np.zeros(0)
        if not _well_conditioned(design, centre[list(matrix.vectors)]):
            rotation = _orthogonalise(matrix, kept, centre)
            if factors:
                design = _design(matrix, factors, kept, centre, rotation)
                suspects, blend = _dependent(matrix, kept, design)
                kept[suspects] = False
                rotation = _orthogonalise(matrix, kept, centre)
            design = _design(matrix, factors, kept, centre, rotation)
        needed = constant.copy()
        for k, j in partners.items():
            needed[factors[j][0]] |= kept[factors[k][0]]
        if (needed & ~kept).any():
            return cls.of(matrix, centred=False)
        basis = cls(matrix, kept, constant, partners, centre, rotation, design)
        if len(suspects) and not basis._reproduces(blend):
            return cls.of(_for_qr(matrix, suspects))
        return basis

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return self.design.width

    @property
    def aliased(self) -> list[str]:
        """The names of the columns that were dropped."""
        return [self.matrix.names[j] for j in np.flatnonzero(~self.kept)]

    def project(self, matrix: ModelMatrix) -> Design:
        """New rows on the same basis."""
        matrix = matrix if self.matrix.factors else matrix.written_out()
        factors = _factors(matrix, self.centre, self.partners)
        return _design(matrix, factors, self.kept, self.centre, self.rotation)

    @cached_property
    def contrasts(self) -> Design:
        """A row for each of the formula's coefficients, which is its "predictor".

        So `contrasts.predictor(coef)` gives the coefficients, and the rule for
        the variance of a prediction gives their variances.
        """
        places = [j for j in self.matrix.vectors if self.kept[j]]
        dense = np.zeros((len(places), len(self.kept)))
        dense[:, places] = (
            np.eye(len(places)) if self.rotation is None else self.rotation
        )
        dense[:, self.constant] -= (dense @ self.centre)[:, None]
        factors = []
        for k, (place, _) in enumerate(self.matrix.factors):
            if len(own := place[self.kept[place]]):
                codes, values = np.zeros(len(self.kept), int), np.zeros(len(self.kept))
                codes[own], values[own] = np.arange(len(own)), 1
                if k in self.partners:
                    theirs = self.matrix.factors[self.partners[k]][0][self.kept[place]]
                    codes[theirs], values[theirs] = codes[own], -self.centre[own]
                factors.append(Factor(codes, len(own), values))
        return Design(dense, tuple(factors))

    @cached_property
    def _gram(self) -> Gram:
        return self.design.gram(np.ones(self.matrix.n))

    def regress(self, vector: Array) -> Array:
        """The least-squares coefficients of `vector` on the design."""
        coef = self._gram.solve(self.design.transpose(vector))
        residual = vector - self.design.predictor(coef)
        return coef + self._gram.solve(self.design.transpose(residual))

    def _reproduces(self, vector: Array) -> bool:
        """Whether the columns span `vector` to within rounding error."""
        residual = vector - self.design.predictor(self.regress(vector))
        return bool(np.linalg.norm(residual) <= 1e-9 * np.linalg.norm(vector))

    def spans(self, vector: Array) -> bool:
        """Whether `vector` is a combination of the columns."""
        residual = vector - self.design.predictor(self.regress(vector))
        spread = np.ptp(vector) + 1e-6 * np.abs(vector).max()
        return bool(np.abs(residual).max() <= 1e-7 * spread)

    @cached_property
    def null_space(self) -> Any:
        """For each aliased column, a change of coefficients that changes no row."""
        from scipy import sparse

        aliased = np.flatnonzero(~self.kept)
        columns = self.matrix.select(~self.kept).sparse()
        null = sparse.eye_array(len(self.kept), format="csc")[:, aliased].tolil()
        if columns.nnz:
            noise = 1e-9 * np.sqrt(self._gram.leverage(self.contrasts))
            for k in np.flatnonzero(np.diff(columns.indptr)):
                x = columns[:, [k]].toarray().ravel()
                coef = self.contrasts.predictor(self.regress(x))
                real = np.flatnonzero(np.abs(coef) > noise * np.linalg.norm(x))
                null[real, k] = -coef[real]
        return null.tocsc()


def _centres(matrix: ModelMatrix, constant: Array, partners: dict[int, int]) -> Array:
    """Each column's mean; for a slope, within its level, and exact if all are tied."""
    centre = np.zeros(len(constant))
    for j, x in matrix.vectors.items():
        if constant.any() and not constant[j] and matrix.n:
            centre[j] = x.sum() / matrix.n
    for k, j in partners.items():
        (place, slopes), (_, levels) = matrix.factors[k], matrix.factors[j]
        ones = np.ones(matrix.n)
        rows = levels.times(ones) == 1
        x, one = slopes.times(ones), np.zeros(levels.size)
        one[levels.codes[rows]] = x[rows]
        shift = levels.sums(x - one[levels.codes]) / np.maximum(levels.sums(ones), 1)
        centre[place] = one + shift
    return centre


def _factors(matrix: ModelMatrix, centre: Array, partners: dict[int, int]) -> Factors:
    """The matrix's factors, with slopes centred in each level."""
    factors = list(matrix.factors)
    for k, j in partners.items():
        (place, slopes), (_, levels) = factors[k], factors[j]
        values = slopes.values - levels.times(centre[place][levels.codes])
        factors[k] = place, Factor(levels.codes, levels.size, values)
    return factors


def _design(
    matrix: ModelMatrix,
    factors: Factors,
    kept: Array,
    centre: Array,
    rotation: Array | None = None,
) -> Design:
    places = [j for j in matrix.vectors if kept[j]]
    dense = np.empty((len(places), matrix.n))
    for row, j in zip(dense, places, strict=True):
        np.subtract(matrix.vectors[j], centre[j], out=row)
    if rotation is not None:
        for rows in runs(matrix.n, BLOCK):
            dense[:, rows] = rotation @ dense[:, rows]
    chosen = (factor.select(kept[at]) for at, factor in factors if kept[at].any())
    return Design(dense, tuple(chosen))


def _pivots(gram: Gram, ridge: float = 0.0) -> Array:
    """The share of each column's square that earlier columns leave unexplained."""
    size = np.sqrt(np.diagonal(gram.square))
    scaled = gram.schur / np.outer(size, size)
    root, failed = lapack.dpotrf(scaled + ridge * np.eye(len(size)))
    return np.zeros(len(size)) if failed else np.diagonal(root) ** 2


def _well_conditioned(design: Design, centre: Array) -> bool:
    """If a few thousand of the rows are, then so are all of them."""
    if len(design) > 10 * BLOCK and not design.factors:
        sample = design.take(slice(None, None, len(design) // BLOCK))
        if _well_conditioned(sample, centre):
            return True
    gram = design.gram(np.ones(len(design)))
    varies = np.diagonal(gram.square)[: len(centre)] > 1e-20 * len(design) * centre**2
    return bool(varies.all() and np.all(_pivots(gram) > 1e-5))


def _orthogonalise(matrix: ModelMatrix, kept: Array, centre: Array) -> Array:
    """Unmark the dependent dense columns in `kept`; rotate the others by QR."""
    places = np.array([j for j in matrix.vectors if kept[j]], int)
    triangle = np.zeros((len(places), len(places)))
    for rows in runs(matrix.n if len(places) else 0, BLOCK):
        block = [matrix.vectors[j][rows] - centre[j] for j in places]
        stacked = np.vstack([triangle, np.transpose(block)])
        triangle = np.asarray(np.linalg.qr(stacked, mode="r"))
    frame, blur = np.zeros((len(places), 0)), 0.0
    for j, x in zip(places, triangle.T, strict=True):
        left = x - frame @ (frame.T @ x)
        left -= frame @ (frame.T @ left)
        size = np.linalg.norm(x)
        own = 1e-14 * np.sqrt(matrix.n) * abs(centre[j]) / size  # lost in centring
        kept[j] = np.linalg.norm(left) > (1e-10 + blur + own) * size
        if kept[j]:
            frame = np.column_stack([frame, left / np.linalg.norm(left)])
            blur = max(blur, own)
    triangle = frame.T @ triangle[:, kept[places]]
    return solve_triangular(triangle, np.eye(len(triangle))).T


def _dependent(matrix: ModelMatrix, kept: Array, design: Design) -> tuple[Array, Array]:
    """The places of columns that seem dependent, and a blend of those columns.

    A dependent column's pivot is all ridge, and so grows with the ridge.
    The largest factor keeps all its columns, unless it is an interaction.
    """
    dense = np.array([j for j in matrix.vectors if kept[j]], int)
    places = np.concatenate([dense, *(at[kept[at]] for at, _ in matrix.factors)])
    gram = design.gram(np.ones(len(design)))
    if ":" in "".join(matrix.names[j] for j in places[gram.where][:1]):
        gram = Gram.of(design.square(np.ones(len(design))))
    dependent = np.zeros(design.width, bool)
    others = np.delete(np.arange(design.width), gram.where)
    dependent[others] = _pivots(gram, 4e-11) > 2 * _pivots(gram, 1e-11)
    shares = dependent * (2 + np.cos(np.arange(design.width))) / np.sqrt(gram.diag())
    return places[dependent], design.predictor(shares)


def _for_qr(matrix: ModelMatrix, suspects: Array) -> ModelMatrix:
    """The matrix written out, since a column is only nearly dependent on a factor."""
    width = len(matrix.names)
    if width > MAX_COLUMNS / 2 or width * matrix.n > MAX_CELLS:
        raise DataError(
            f"{listed(matrix.names[j] for j in suspects)} can hardly be told from the "
            "other columns. A covariate may have a wild value, or vary far less within "
            "the levels of a factor than between them: then subtract each level's mean."
        )
    return matrix.written_out()
