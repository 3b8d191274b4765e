"""The law of all the random effects, at given dispersions: chapters 23 to 25.

A term's effects have covariance Q R R' Q', where R is lower triangular and Q is a fixed
rotation. They are T v, where T is Q R with its columns divided by the diagonal of R,
and the v are independent with dispersions phi = diag(R)^2. So correlated effects are
independent ones with the covariates Z T, and nothing else need know more than that.

The entries of R are searched as sqrt(pivot) sinh(s), which is a root near 0 and a
logarithm far from it.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from glmtext.algebra.design import Chain, Design, Factor
from glmtext.arrays import Array, spans
from glmtext.distributions.laws import Law
from glmtext.hierarchical.terms import Term

lower = cache(np.tril_indices)


def triangle(term: Term, s: Array) -> Array:
    """R."""
    root = np.zeros((len(term.picks), len(term.picks)))
    root[lower(len(root))] = np.sqrt(term.pivot) * np.sinh(s)
    return root


def covariance_root(term: Term, s: Array) -> Array:
    """Q R."""
    return np.dot(term.axes, triangle(term, s))


def coordinates(term: Term, root: Array) -> Array:
    """The s at which the term's covariance is root root'."""
    root = np.linalg.qr(np.dot(root.T, term.axes)).R.T
    root = root * np.where(root.diagonal() < 0, -1, 1) / np.sqrt(term.pivot)
    return np.arcsinh(root[lower(len(root))])


class Spread:
    """One term's log density as a function of s, with the effects T v held still.

    It depends on the effects through `squares`: u u' for u = v / diag(R), with
    2 loss(v) / phi on the diagonal if the law is not normal.
    """

    def __init__(self, term: Term, s: Array) -> None:
        root, (i, j) = triangle(term, s), lower(len(term.picks))
        self.term, self.s, self.sd = term, s, root.diagonal()
        self.loadings = np.dot(term.axes, root / self.sd)
        self.constants = term.law.constant(self.sd**2)
        self.turns = np.zeros((len(s), *root.shape))  # R^-1 dR/ds
        slopes = np.sqrt(term.pivot) * np.cosh(s)
        self.turns[range(len(s)), :, j] = (np.linalg.inv(root)[:, i] * slopes).T
        self.centre = -2 * self.constants[1, 0] * np.eye(len(root))  # E squares

    @property
    def factors(self) -> list[Factor]:
        """The columns of Z T."""
        factor, columns = self.term.factor, self.term.columns
        if columns is None:
            return [factor]
        return [replace(factor, values=z) for z in self.loadings.T @ columns]

    def squares(self, v: list[Array]) -> Array:
        """Of each group, from an array of each of its effects."""
        if len(v) == 1:
            return (self.term.law.loss(v[0]) * (2 / self.sd[0] ** 2))[None, None]
        u = np.array([x / sd for x, sd in zip(v, self.sd, strict=True)])
        return u[:, None] * u

    def score(self, squares: Array, groups: int) -> Array:
        """Of this many groups, given the sum of their squares."""
        constant = groups * np.sum(self.turns * self.centre, axis=(1, 2))
        return (np.einsum("aij,ij...->...a", self.turns, squares) - constant).T

    def bend(self, squares: Array, groups: int) -> Array:
        """The information that comes of the covariance being curved in s."""
        a, excess = self.turns, squares - groups * self.centre
        own = np.diag(np.tanh(self.s) * self.score(squares, groups))
        return -np.einsum("aij,bkj,ki->ab", a, a, excess) - own

    def information(self, squares: Array, groups: int) -> Array:
        """Minus the derivative of `score`."""
        a, twice = self.turns, 2 * squares - groups * self.centre
        products = np.einsum("aij,bjk,ki->ab", a, a, twice)
        total = np.einsum("aij,bik,jk->ab", a, a, squares) + (products + products.T) / 2
        total -= 4 * groups * self.constants[2, 0] * np.outer(a[:, 0, 0], a[:, 0, 0])
        return total - np.diag(np.tanh(self.s) * self.score(squares, groups))

    def cross(self, slopes: Array) -> Array:
        """The derivative of `score` in each v, given loss'(v) with a row for each."""
        both = (self.turns + self.turns.mT) / np.outer(self.sd, self.sd)
        return (both @ slopes).reshape(len(both), -1)


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent effects, in one layer for each factor of `design`."""

    design: Design
    laws: list[Law]
    phi: Array
    spreads: list[Spread]

    @classmethod
    def of(cls, spreads: list[Spread], nesting: Chain | None = None) -> "Prior":
        """From each term at its own s."""
        factors = [f for x in spreads for f in x.factors]
        laws = [x.term.law for x in spreads for _ in x.sd]
        phi = np.concatenate([x.sd for x in spreads]) ** 2
        return cls(Design.of(*factors, nesting=nesting), laws, phi, spreads)

    @cached_property
    def s(self) -> Array:
        """The parameters of all the terms, with which theta ends."""
        return np.concatenate([spread.s for spread in self.spreads])

    @cached_property
    def parts(self) -> list[tuple[Spread, slice, slice, slice]]:
        """Each term, with the places of its layers, its effects and its s in theta."""
        layers = spans(len(x.sd) for x in self.spreads)
        effects = spans(len(x.sd) * x.term.factor.size for x in self.spreads)
        ends = accumulate([len(x.s) for x in self.spreads], initial=-len(self.s))
        places = [slice(start, stop or None) for start, stop in pairwise(ends)]
        return list(zip(self.spreads, layers, effects, places, strict=True))

    def each(self, name: str, v: Array) -> Array:
        """The named function of each effect under its own law, divided by phi."""
        layers = zip(self.laws, self.design.slices, self.phi, strict=True)
        values = [getattr(law, name)(v[..., at]) / phi for law, at, phi in layers]
        return np.concatenate(values, axis=-1)

    def repeated(self, values: Any) -> Array:
        """A value for each layer, as one for each effect."""
        return np.repeat(values, [factor.size for factor in self.design.factors])

    @cached_property
    def tilts(self) -> Array:
        """The tilt of each effect's law."""
        return self.repeated([law.tilt for law in self.laws])

    @cached_property
    def constant(self) -> float:
        """The part of log f(v) that is free of v."""
        return sum(x.term.factor.size * x.constants[0].sum() for x in self.spreads)

    def pseudo(self, v: Array) -> tuple[Array, Array, Array]:
        """The pseudo-observations: their log-likelihoods, scores and weights."""
        loglik = self.tilts * v - self.each("loss", v)
        return loglik, self.tilts - self.each("slope", v), self.each("curvature", v)

    def effects(self, v: Array) -> list[Array]:
        """T v for each term, with a column for each group."""
        return [x.loadings @ v[at].reshape(len(x.sd), -1) for x, _, at, _ in self.parts]

    def loaded(self, covariates: list[Array]) -> list[Array]:
        """What multiplies each layer's effect, given each term's own covariates."""
        pairs = zip(self.spreads, covariates, strict=True)
        return [z for spread, columns in pairs for z in spread.loadings.T @ columns]

    def carried(self, v: Array, before: "Prior") -> Array:
        """The same effects as `v` stood for under another prior."""
        pairs = zip(self.spreads, before.effects(v), strict=True)
        return np.concatenate([np.linalg.inv(x.loadings) @ b for x, b in pairs], None)

    def draw(self, rng: np.random.Generator, n: int) -> Any:
        """Z T v for n new sets of effects, a row for each set."""
        layers = zip(self.laws, self.phi, self.design.factors, strict=True)
        drawn = ((z, law.draw(rng, 1 / phi, (n, z.size))) for law, phi, z in layers)
        return sum(z.times(v[:, z.codes]) for z, v in drawn)
