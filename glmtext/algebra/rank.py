"""Which columns of a model matrix the others already span.

Dense columns are judged by QR. A factor's are judged from the pivots of the normal
equations, which are quick but blunt, so `Basis` confirms the verdict on the rows.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from glmtext.algebra.design import BLOCK, Chain, Design
from glmtext.algebra.gram import MAX_CELLS, MAX_COLUMNS, Gram
from glmtext.algebra.matrix import ModelMatrix
from glmtext.arrays import Array, runs
from glmtext.messages import DataError, listed


def unexplained(gram: Gram, ridge: float = 0.0) -> Array:
    """The share of each column's square that earlier columns leave unexplained."""
    size = gram.diag()
    gram = gram.plus(ridge * size) if ridge else gram
    return gram.pivots / size if gram.is_positive() else np.zeros(len(size))


def well_conditioned(design: Design, centre: Array) -> bool:
    """If a few thousand of the rows are, then so are all of them."""
    if len(design) > 10 * BLOCK and not design.factors:
        sample = design.take(slice(None, None, len(design) // BLOCK))
        if well_conditioned(sample, centre):
            return True
    gram = design.gram(np.ones(len(design)))
    varies = np.diagonal(gram.square)[: len(centre)] > 1e-20 * len(design) * centre**2
    return bool(varies.all() and np.all(unexplained(gram) > 1e-5))


def orthogonalise(matrix: ModelMatrix, kept: Array, centre: Array) -> Array:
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


def design_places(matrix: ModelMatrix, kept: Array) -> Array:
    """For each column of the design, its position in the formula's matrix."""
    dense = np.array([j for j in matrix.vectors if kept[j]], int)
    return np.concatenate([dense, *(at[kept[at]] for at, _ in matrix.factors)])


def dependent_columns(
    matrix: ModelMatrix, kept: Array, design: Design
) -> tuple[Array, Array]:
    """The places of columns that seem dependent, and a blend of those columns.

    A dependent column's pivot is all ridge, and so grows with the ridge.
    The largest factor keeps all its columns, unless it is an interaction.
    """
    places, first = design_places(matrix, kept), list(design.chain)[:1]
    names = {k: matrix.names[places[design.slices[k].start]] for k in first}
    nesting: Chain = {k: [] for k, name in names.items() if ":" not in name}
    gram = replace(design, nesting=nesting).gram(np.ones(len(design)))
    dependent = unexplained(gram, 4e-11) > 2 * unexplained(gram, 1e-11)
    shares = dependent * (2 + np.cos(np.arange(design.width))) / np.sqrt(gram.diag())
    return places[dependent], design.predictor(shares)


def for_qr(matrix: ModelMatrix, suspects: Array) -> ModelMatrix:
    """The matrix written out, since a column is only nearly dependent on a factor."""
    width = len(matrix.names)
    if width > MAX_COLUMNS / 2 or width * matrix.n > MAX_CELLS:
        raise DataError(
            f"{listed(matrix.names[j] for j in suspects)} can hardly be told from the "
            "other columns. A covariate may have a wild value, or vary far less within "
            "the levels of a factor than between them: then subtract each level's mean."
        )
    return matrix.written_out()
