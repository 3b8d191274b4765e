"""The HGLM equations when one term's groups lie within the others': chapter 21.

Eliminating the largest factor leaves the Schur complement

    S = A - G' D G,      G = D^-1 C,

which in general is dense. But if each of its levels meets only one level of every
other factor, as classes lie in schools, then G is itself a design with a row for each
level. So S is the X'WX of the remaining columns with the rows of G appended, under
the weights -D, and the next factor can be eliminated in its turn.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmtext.arrays import Array
from glmtext.design import Design, Factor
from glmtext.least_squares import Gram, check_size

FEW_LEVELS = 60  # a dense Schur complement of this size costs nothing


@dataclass(frozen=True, eq=False)
class Nested(Design):
    """A design whose `depth` largest factors each lie within all the smaller ones."""

    depth: int = 0

    def gram(self, weight: Array) -> "Layered | Gram":  # type: ignore[override]
        """X'WX."""
        if not self.depth:
            return super().gram(weight)
        return Layered(self, weight, np.zeros(self.width))


def nested(design: Design) -> Design:
    """The design, marked with its nesting if that saves any work."""
    order, depth = sorted(design.factors, key=lambda factor: -factor.size), 0
    while len(order) > 1 and order[1].size > FEW_LEVELS:
        inner = order[0]
        example = inner.example[inner.codes]
        if not all(np.array_equal(f.codes[example], f.codes) for f in order[1:]):
            break
        order, depth = order[1:], depth + 1
    check_size(sum(factor.size for factor in order[1:]))
    return Nested(design.dense, design.factors, depth) if depth else design


@dataclass(frozen=True, eq=False)
class Layered:
    """H = X'WX + diag(penalty) for a nested design, with the methods of a Gram."""

    design: Nested
    weight: Array
    penalty: Array

    def plus(self, penalty: Array) -> "Layered":
        """H + diag(penalty)."""
        return replace(self, penalty=self.penalty + penalty)

    @cached_property
    def _diagonal(self) -> Array:
        x, w = self.design, self.weight
        sums = [factor.squares(w) for factor in x.factors]
        return np.concatenate([x.dense**2 @ w, *sums]) + self.penalty

    def diag(self) -> Array:
        """The diagonal of H."""
        return self._diagonal

    @cached_property
    def _eliminated(self) -> tuple[slice, Array, Design, "Layered | Gram"]:
        """The place of the largest factor's columns, and D, G and S."""
        inner, where, rest = self.design.split()
        d = self._diagonal[where]
        dense = [inner.sums(self.weight, x) / d for x in rest.dense]
        factors = tuple(
            Factor(
                f.codes[inner.example], f.size, inner.sums(self.weight, f.values) / d
            )
            for f in rest.factors
        )
        ratio = Design(np.reshape(dense, (-1, inner.size)), factors)
        both = Nested(
            np.hstack([rest.dense, ratio.dense]),
            tuple(map(_appended, rest.factors, ratio.factors)),
            self.design.depth - 1,
        )
        schur = both.gram(np.concatenate([self.weight, -d]))
        return where, d, ratio, schur.plus(np.delete(self.penalty, where))

    @property
    def logdet(self) -> float:
        """log det H, which is NaN or raises unless H is positive definite."""
        _, d, _, schur = self._eliminated
        return float(np.log(d).sum() + schur.logdet)

    def solve(self, right: Array) -> Array:
        """H^-1 right, for a vector or a matrix."""
        if right.ndim > 1:
            return np.reshape([self.solve(x) for x in right.T], right.T.shape).T
        where, d, ratio, schur = self._eliminated
        rest = schur.solve(np.delete(right, where) - ratio.transpose(right[where]))
        return np.insert(rest, where.start, right[where] / d - ratio.predictor(rest))

    def variances(self) -> Array:
        """The diagonal of H^-1."""
        where, d, ratio, schur = self._eliminated
        return np.insert(schur.variances(), where.start, 1 / d + schur.leverage(ratio))

    def leverage(self, design: Design) -> Array:
        """x' H^-1 x = z^2 / D + (r - G'z)' S^-1 (r - G'z), for each row x = (z, r)."""
        _, d, ratio, schur = self._eliminated
        inner, _, rest = design.split()
        z, ratio = inner.times(np.ones(len(design))), ratio.take(inner.codes)
        factors, strays = [], np.zeros(len(design), bool)
        for own, parent in zip(rest.factors, ratio.factors, strict=True):
            r, g = own.times(np.ones(len(design))), parent.times(z)
            factors.append(
                Factor(np.where(g, parent.codes, own.codes), own.size, r - g)
            )
            strays |= (own.codes != parent.codes) & (r * g != 0)
        reduced = Design(rest.dense - z * ratio.dense, tuple(factors))
        total = z * z / d[inner.codes] + schur.leverage(reduced)
        for i in np.flatnonzero(strays):  # a new row with a class in another school
            x = design.take(slice(i, i + 1)).transpose(np.ones(1))
            total[i] = x @ self.solve(x)
        return total


def _appended(first: Factor, second: Factor) -> Factor:
    values = [f.times(np.ones(len(f.codes))) for f in (first, second)]
    codes = np.concatenate([first.codes, second.codes])
    return Factor(codes, first.size, np.concatenate(values))
