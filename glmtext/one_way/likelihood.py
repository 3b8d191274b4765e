"""The marginal likelihood of the one-way model: chapter 18.

It is the marginal density of each group's total, times the density of the rows
given those totals. The second factor depends on lam alone.

It is searched in three coordinates that have neither units nor bounds:

    CENTRE      the link function of the centre of the law of mu
    SPREAD      v, where lam gamma = sinh(v)^2 / (the largest group's size)
    PRECISION   ln lam, which stays where it is if lam is known

so that gamma = 0 is an ordinary point, v = 0, about which all is symmetric. Points
hold these coordinates along their last axis.
"""

from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from glmtext.arrays import Array, runs
from glmtext.distributions import families, links, pairs
from glmtext.likelihoods.negative_binomial import NegativeBinomial
from glmtext.one_way.groups import Densities, Groups

CENTRE, SPREAD, PRECISION = range(3)
MANY = 2000  # cells, beyond which exact derivatives are quicker than differences


class Parameters(NamedTuple):
    """One value of each parameter, or an array of them."""

    m: Any
    gamma: Any
    lam: Any


class Likelihood:
    """The log-likelihood. `lam` is the precision if `known`, or else a first guess."""

    def __init__(self, groups: Groups, lam: float, known: bool) -> None:
        self.groups, self.pair, self.cells = groups, groups.pair, groups.cells
        self.lam = lam
        self.known = known
        self.constant = groups.within(lam)[0] if known and groups.df_within else 0.0
        self.nuisance = [CENTRE] if known else [CENTRE, PRECISION]
        self.largest = self.cells.size.max()
        self.scale = 1.0  # the unit of CENTRE
        if self.pair is pairs.normal:
            self.scale = np.sqrt(np.var(self.cells.mean) + 1 / (lam * self.largest))

    # The coordinates.

    def unit(self, lam: Any) -> Any:
        """What turns a mean count into Y: a count is lam Y."""
        return lam if self.pair.family.discrete else 1.0

    def link(self, m: Any) -> Any:
        """The coordinate CENTRE, from a mean."""
        return self.pair.link.link(m) / self.scale

    def mean(self, centre: Any) -> Any:
        """A mean, from the coordinate CENTRE."""
        return self.pair.link.inverse(centre * self.scale)

    def spread(self, signal: Any) -> Any:
        """The coordinate SPREAD, from lam gamma."""
        return np.arcsinh(np.sqrt(signal * self.largest))

    def signal(self, v: Any) -> Any:
        """lam gamma, from the coordinate SPREAD."""
        return np.sinh(v) ** 2 / self.largest

    def parameters(self, points: Array, **held: float) -> Parameters:
        """What points mean, unless a `held` m, mean, gamma or signal overrules them.

        If v2 = 1, then m grows with gamma while the bulk of the law stays put, near
        m / (1 + gamma): so that is the centre.
        """
        lam = self.lam * np.exp(points[..., PRECISION])
        signal = held.get("signal", self.signal(points[..., SPREAD]))
        gamma = held.get("gamma", signal / lam)
        stretch = 1 + gamma if self.pair.v2 > 0 else 1
        mean = held.get("mean", self.mean(points[..., CENTRE]) * stretch)
        m = held.get("m", mean / self.unit(lam))
        return Parameters(*(x * np.ones_like(lam) for x in (m, gamma, lam)))

    # The value.

    def __call__(self, parameters: Parameters) -> Array:
        """At each value of the parameters."""
        m, gamma, lam = (np.reshape(x, (-1, 1)) for x in parameters)
        value = self._within(lam)
        for block in self.cells.blocks(len(m)):
            x = block.total if self.pair.family.discrete else block.mean
            size = block.size * (self.lam if self.known else lam)
            value = value + self.pair.log_marginal(x, size, m, gamma) @ block.count
        return value.reshape(np.shape(parameters.m))

    def _within(self, lam: Array) -> Any:
        """The log density of the rows given their totals."""
        return self.constant if self.known else self.groups.within(lam)

    def near(self, clusters: Array, **held: float) -> Array:
        """At clusters of points, each of which lies very close together."""
        parameters = self.parameters(clusters, **held)
        if len(self.cells.size) > MANY and self.pair in (pairs.poisson, pairs.gamma):
            return np.array(list(map(self._by_series, *parameters)))
        return self(parameters)

    def _by_series(self, m: Array, gamma: Array, lam: Array) -> Array:
        """By Taylor's series about the first m and gamma, in log mean and alpha."""
        x, alpha = np.log(m), gamma / m
        if self.pair is pairs.gamma:
            x, alpha = np.log1p(gamma) - x, lam * gamma / (1 + gamma)
        dx, da = x - x[0], alpha - alpha[0]
        powers = np.array([1 + 0 * x, dx, da, -dx * dx / 2, -dx * da, -da * da / 2])
        value = self._within(lam) + self._left_out(lam)
        for own, (rows, count) in product(set(lam), self._as_counts):
            rows = rows if own == 1 else replace(rows, precision=own)
            d = rows.kernel(x[0] + rows.offset, alpha[0], full=True)
            sums = [term @ count for term in (d.loglik, *d.score, *d.weight.values())]
            value += np.where(lam == own, sums @ powers, 0)
        return value

    @cached_property
    def _saturated(self) -> Densities:
        return Densities(self.pair, self.cells)

    def _left_out(self, lam: Array) -> Any:
        """What the kernel omits: the density of each cell at its own mean."""
        if self.pair is pairs.gamma:
            return self._saturated(lam)
        return sum(rows.constant @ count for rows, count in self._as_counts)

    @cached_property
    def _as_counts(self) -> list[tuple[NegativeBinomial, Array]]:
        """The cells as blocks of negative binomial rows, with their numbers.

        For a gamma mean the size plays the count, and the total plays the exposure.
        """
        y, t, count = self.cells.total, self.cells.size, self.cells.count
        if self.pair is pairs.gamma:
            y, t = t, y
        rows = NegativeBinomial(families.poisson, links.log, y, offset=np.log(t))
        return [(rows.take(run), count[run]) for run in runs(len(y))]
