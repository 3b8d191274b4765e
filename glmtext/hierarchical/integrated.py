"""The marginal likelihood as a function of theta: chapters 25 and 26.

theta holds the coefficients of every predictor, and then each term's s. For a random
intercept phi = pivot * sinh(s)^2: see `prior.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from glmtext.algebra.design import Design, find_chain
from glmtext.algebra.gram import Gram
from glmtext.arrays import Array, spans
from glmtext.fitting.model import Model
from glmtext.fitting.newton import FREE, Hold, Point
from glmtext.fitting.search import search
from glmtext.hierarchical.equations import is_linear
from glmtext.hierarchical.linear import Augmented
from glmtext.hierarchical.nested import Nested
from glmtext.hierarchical.prior import Prior, Spread, covariance_root, lower
from glmtext.hierarchical.propagation import Crossed
from glmtext.hierarchical.terms import Term
from glmtext.hierarchical.totals import Totals, has_totals

FLOOR = 1e-4  # nearer to 0 than this, a Taylor series in s is better than the formulas
BUDGET = 3e8  # nodes times rows, for one evaluation by quadrature


def random_design(terms: Sequence[Term]) -> Design:
    """The pattern of Z."""
    return Design.of(*(term.factor for term in terms for _ in term.picks))


def choose_integral(
    model: Model, terms: Sequence[Term], nobs: int, slack: float = 0
) -> Any:
    """The most exact way to integrate these effects out, to within any `slack`."""
    if is_linear(model):
        return Augmented(nobs)
    left, sets = list(range(len(terms))), []
    while left:  # take the longest chain of nested terms that quadrature can afford
        chain = [left[k] for k in find_chain(tuple(terms[k].factor for k in left))]
        depths = np.cumsum([len(terms[k].picks) for k in chain])
        chosen = sorted(chain[: np.sum(6.0**depths * nobs < BUDGET)])
        left = [k for k in left if k not in (chosen or chain[:1])]
        if own := [terms[k] for k in chosen]:
            z = random_design(own)
            by_totals = has_totals(model, own)
            exact = Totals(own, slack) if by_totals else Nested(z, nobs, slack)
            sets.append((chosen, z.chain, exact))
    return sets[0][2] if sets and len(sets[0][0]) == len(terms) else Crossed(sets)


@dataclass(frozen=True, eq=False)
class Integrated:
    """An `Objective`: a model whose random effects have been integrated out."""

    model: Model
    terms: Sequence[Term]
    integral: Any
    nobs: int

    @cached_property
    def location(self) -> int:
        """The number of coefficients."""
        return self.model.location

    @cached_property
    def places(self) -> list[slice]:
        """Where each term's s lies in theta."""
        return spans([self.model.width, *(term.size for term in self.terms)])[1:]

    @cached_property
    def diagonals(self) -> Array:
        """The places of the s that stand on the diagonal of their R."""
        on = np.concatenate([np.equal(*lower(len(term.picks))) for term in self.terms])
        return self.model.width + np.flatnonzero(on)

    @cached_property
    def groups(self) -> Array:
        """The number of groups that each of those describes."""
        return np.array([factor.size for factor in self.pattern.factors])

    @cached_property
    def pattern(self) -> Design:
        """That of Z, which knows how its factors are nested."""
        return random_design(self.terms)

    @cached_property
    def roots(self) -> list[int]:
        """Any overdispersion, and each term's last s: its sign is idle."""
        return [*self.model.roots, *(at.stop - 1 for at in self.places)]

    @cached_property
    def strides(self) -> Array:
        """An s is like the log of a standard deviation."""
        return np.append(self.model.strides, np.ones(sum(t.size for t in self.terms)))

    def floored(self, theta: Array, floor: float = FLOOR) -> Array:
        """With every dispersion large enough to divide by."""
        theta, s = theta.copy(), theta[self.diagonals]
        theta[self.diagonals] = np.copysign(np.maximum(np.abs(s), floor), s)
        return theta

    def roots_of(self, theta: Array) -> list[Array]:
        """For each term, a root of the matrix of its dispersions."""
        pairs = zip(self.terms, self.places, strict=True)
        return [covariance_root(term, theta[at]) for term, at in pairs]

    def prior(self, theta: Array, terms: Any = None) -> Prior:
        """The law of the effects."""
        theta = self.floored(theta)
        pairs = zip(terms or self.terms, self.places, strict=True)
        spreads = [Spread(term, theta[at]) for term, at in pairs]
        return Prior.of(spreads, self.pattern.chain)

    def __call__(self, theta: Array, near: Point | None = None) -> Point:
        """The log-likelihood, less the constant of the rows."""
        own, last = theta[: self.model.width], near.state if near else None
        point = self.integral(self.model, self.prior(theta), own, last)
        back = theta - self.floored(theta)
        score = point.score - point.information.square @ back
        deviance = point.deviance - (point.score + score) @ back
        tolerance = min(1e-15 * self.nobs * (self.nobs + 100), 1e-5)
        if isinstance(self.integral, Crossed):
            tolerance *= 1e3
        point = point._replace(theta=theta, deviance=deviance, score=score)
        return point._replace(tolerance=tolerance, row_scores=None)

    def maximise(
        self, start: Array, hold: Hold = FREE, near: Any = None, tolerance: float = 0.0
    ) -> Point:
        """The maximum that is nearest to `start`."""
        return search(self, start, hold, near, self.strides, tolerance)

    def precision(self, point: Point) -> Gram:
        """The information about the coefficients, if the dispersions were known."""
        return Gram(point.information.square[: self.location, : self.location])

    def observed(self, point: Point) -> Gram:
        """The information, by differences of the score where it is only rough."""
        if point.exact:
            return point.information
        point, p = self(point.theta, point), self.location
        matrix = point.information.square.copy()
        steps = np.minimum(np.abs(matrix.diagonal()) ** -0.5, self.strides)
        steps *= 1e-5 if is_linear(self.model) else 0.01  # other scores are iterated
        for k in range(p, len(matrix)):
            moved = self(point.theta + steps[k] * (np.arange(len(matrix)) == k), point)
            matrix[k] = matrix[:, k] = (point.score - moved.score) / steps[k]
        return Gram(matrix)

    def roughly(self, slack: float) -> "Integrated":
        """With only the nodes that it takes to err by less than this."""
        if isinstance(self.integral, Augmented):
            return self
        integral = choose_integral(self.model, self.terms, self.nobs, slack)
        return replace(self, integral=integral)

    def with_free(self, free: Array) -> "Integrated":
        """The restricted likelihood of a linear model, or the equations of EQL."""
        return replace(self, integral=Augmented(self.nobs, free[: self.location]))


def heavy(objective: Any, theta: Array, phi: float = 1) -> list[Term]:
    """The inverse gamma terms beyond this dispersion. From 1 on, u has no variance."""
    pairs = zip(objective.terms, objective.roots_of(theta), strict=True)
    return [term for term, root in pairs if term.law.tilt and root.item() ** 2 > phi]
