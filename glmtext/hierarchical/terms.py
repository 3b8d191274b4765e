"""A random term of the fitted rows: one or more effects for each group. Chapter 23."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from glmtext.algebra.design import Factor
from glmtext.algebra.matrix import INTERCEPT, ModelMatrix
from glmtext.arrays import Array
from glmtext.data.columns import combined
from glmtext.data.formula import Formula
from glmtext.data.random_terms import Request
from glmtext.data.rows import Rows
from glmtext.distributions import laws
from glmtext.distributions.laws import Law
from glmtext.messages import DataError, listed


@dataclass(frozen=True, eq=False)
class Term:
    """Its covariates are made orthonormal, so that their units and origin are idle.

    The effects of the formula's own covariates are `transform` times those fitted.
    """

    groups: tuple[str, ...]
    law: Law
    factor: Factor  # each row's group
    columns: Array | None  # a row for each effect; None for an intercept alone
    transform: Array
    formula: Formula
    matrix: ModelMatrix
    picks: list[int]  # the columns of that matrix which are this term's
    pivot: float = 0.0  # phi at which the median group is half shrunk: see `guess`
    axes: Any = 1.0  # a rotation of its effects, in which their covariance is searched

    @property
    def grouping(self) -> str:
        """g or a:b."""
        return ":".join(self.groups)

    @property
    def effects(self) -> list[str]:
        """The names of its covariates."""
        return [self.matrix.names[j] for j in self.picks]

    @property
    def names(self) -> list[str]:
        """What results call each effect: g for an intercept, and x|g for a slope."""
        return [f"{x}|" * (x != INTERCEPT) + self.grouping for x in self.effects]

    @property
    def size(self) -> int:
        """The number of its variances and covariances."""
        return len(self.picks) * (len(self.picks) + 1) // 2

    @cached_property
    def factors(self) -> list[Factor]:
        """Its columns of Z, effect by effect."""
        if self.columns is None:
            return [self.factor]
        return [replace(self.factor, values=z) for z in self.columns]

    def take(self, rows: Array) -> Self:
        """Some of the rows."""
        columns = None if self.columns is None else self.columns[:, rows]
        return replace(self, factor=self.factor.take(rows), columns=columns)

    def _cells(self, rows: Rows) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([rows.groups[g] for g in self.groups])

    def codes(self, rows: Rows, fitted: Rows) -> Array:
        """Each row's group, or -1 if it is not among the `fitted` ones."""
        if rows is fitted:
            return self.factor.codes
        return self._cells(fitted)[self.factor.example].get_indexer(self._cells(rows))

    def labels(self, fitted: Rows) -> pd.Index:
        """The groups: a column's own labels, or several joined by colons."""
        if len(self.groups) == 1:
            return fitted.groups[self.grouping].categories.rename(self.grouping)
        levels = self._cells(fitted)[self.factor.example]
        return pd.Index([":".join(map(str, x)) for x in levels], name=self.grouping)

    def covariates(self, rows: Rows) -> Array:
        """`columns` for any rows, written out."""
        matrix = self.formula.matrix(rows, self.matrix)
        return self.transform.T @ _picked(matrix, self.picks)

    def covariance(self, phi: Array) -> Array:
        """Of its effects on the link scale, if their dispersions are phi."""
        plain = self.law is laws.normal or not phi.any()
        return phi if plain else self.law.variance(1 / phi)


def _picked(matrix: ModelMatrix, picks: list[int]) -> Array:
    vectors = matrix.written_out().vectors
    return np.array([vectors[j] for j in picks], float)


def make_terms(request: Request, side: Formula, rows: Rows, law: Law) -> Iterator[Term]:
    """Only an intercept that stands alone has the conjugate `law`."""
    codes = combined(*(rows.groups[name] for name in request.groups))
    factor, matrix = Factor(codes, int(codes.max()) + 1), side.matrix(rows)
    every = list(range(len(matrix.names)))
    for picks in [[j] for j in every] if request.independent else [every]:
        term = Term(request.groups, law, factor, None, np.eye(1), side, matrix, picks)
        yield term if term.effects == [INTERCEPT] else _orthonormal(term)


def _orthonormal(term: Term) -> Term:
    """With normal effects, on covariates that are orthogonal and of mean square 1."""
    z = _picked(term.matrix, term.picks)
    subject = f"The effects {listed(term.effects)} of {term.grouping!r}"
    if len(z) > 10:
        raise DataError(f"{subject} are too many to correlate: the limit is 10.")
    triangle = np.linalg.qr(z.T, mode="r") / np.sqrt(z.shape[1])
    left = triangle.diagonal()
    if not np.all(np.abs(left) > 1e-11 * np.linalg.norm(triangle, axis=0)):
        raise DataError(f"{subject} cannot be told apart: a covariate does not vary.")
    transform = np.linalg.inv(triangle * np.sign(left)[:, None])
    return replace(term, law=laws.normal, columns=transform.T @ z, transform=transform)
