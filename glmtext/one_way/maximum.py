"""The highest maximum of the one-way likelihood: chapter 18.

With unequal groups it can have several, so it is first profiled over a ladder of
spreads. Its values are accurate to nearly all their digits, so that differences give
good derivatives, and all the rungs are climbed in one `search` of their sum.
"""

from copy import copy
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from glmtext.algebra.gram import Gram, positive_power
from glmtext.arrays import Array, Function
from glmtext.distributions import pairs
from glmtext.fitting.newton import Point
from glmtext.fitting.search import search
from glmtext.messages import DataError
from glmtext.one_way.groups import Cells
from glmtext.one_way.likelihood import CENTRE, PRECISION, SPREAD, Likelihood

WIDTH = 2e-4  # of the differences; every coordinate is on a scale like a logarithm's
RUNG = 0.4  # the spacing of the ladder
OFF_ZERO = 0.15  # a spread to start from, since the slope at 0 is always 0
SAMPLE = 500  # the most cells that are used for the ladder
ENDLESS = 1e14  # a value of gamma, or of lam, that stands for infinity
POISSON_LIKE = (
    "Within their groups these counts vary no more than Poisson counts, so the "
    "negative binomial precision is infinite. Use family='poisson', or give "
    "precision= if it is known."
)


class Peaks(NamedTuple):
    """For each start: the maximum, its height, and minus the Hessian."""

    point: Array
    value: Any
    information: Array

    @property
    def covariance(self) -> Array:
        """Of the coordinates that were free."""
        return positive_power(self.information, -1, noise=1e-9)

    def take(self, chosen: Any) -> "Peaks":
        """One or some of them."""
        return Peaks(*(x[chosen] for x in self))

    def along(self, v: Any) -> Array:
        """Points at these spreads, on the path through the maxima."""
        path = self.point[:, SPREAD]
        points = np.column_stack([np.interp(v, path, x) for x in self.point.T])
        points[:, SPREAD] = v
        return points


@cache
def _stencil(p: int) -> tuple[Array, Array]:
    """Offsets, and the weights that turn values there into gradient and Hessian."""
    ahead = np.array([*np.eye(p), *map(sum, combinations(np.eye(p), 2))])
    offsets = WIDTH * np.vstack([np.zeros(p), ahead, -ahead])
    squares = np.einsum("si,sj->sij", offsets, offsets).reshape(-1, p * p)
    on_axis = offsets * (np.count_nonzero(offsets, axis=1) == 1)[:, None]
    return offsets, np.vstack([np.linalg.pinv(on_axis), np.linalg.pinv(squares / 2)]).T


def climb(f: Function, starts: Array, free: list[int], tolerance: float) -> Peaks:
    """The maximum from each start, as the `free` coordinates move.

    `f` is given a cluster of points about each start, and its values are differenced.
    """
    points, p = np.array(starts, ndmin=2), len(free)
    offsets, weights = _stencil(p)
    cluster = offsets @ np.eye(3)[free]

    def evaluate(theta: Array, near: Point | None) -> Point:
        points[:, free] = theta.reshape(-1, p)
        values = f(points[:, None] + cluster)
        slopes = (values - values[:, :1]) @ weights
        score, blocks = slopes[:, :p], -slopes[:, p:].reshape(-1, p, p)
        diagonal = np.einsum("ab,aij->aibj", np.eye(len(points)), blocks)
        information = Gram(diagonal.reshape(len(theta), -1))
        state = Peaks(points.copy(), values[:, 0], blocks), score
        deviance = -2 * values[:, 0].sum()
        return Point(theta, deviance, score.ravel(), information, state=state)

    top = search(evaluate, points[:, free].ravel(), strides=2.0, tolerance=tolerance)
    last, score = top.state
    points[:, free] = top.theta.reshape(-1, p)
    gain = np.sum((points - last.point)[:, free] * score, axis=1) / 2
    return Peaks(points, last.value + gain, last.information)


class Maxima(Likelihood):
    """The likelihood with its maxima, each found when it is first needed."""

    @property
    def step(self) -> int:
        """The ladder uses one cell in so many."""
        return 1 + (len(self.cells.size) - 1) // SAMPLE

    def highest(self, starts: Array, free: list[int], **held: Any) -> Peaks:
        """The highest maximum from these starts, with any parameter `held`."""
        tolerance = 1e-9 * min(self.groups.k, 1e6)
        peaks = climb(partial(self.near, **held), starts, free, tolerance)
        return peaks.take(peaks.value.argmax())

    def _starts(self, cells: Cells, v: Array) -> Array:
        """Starting points at these spreads, which are exact for normal data."""
        groups, family = self.groups, self.pair.family
        weight = cells.count * cells.size / (1 + self.signal(v)[:, None] * cells.size)
        mean = weight @ cells.mean / weight.sum(axis=1)
        lam = np.full(len(v), self.lam)
        if family.discrete:  # keep away from the ends of the mean space
            half = 0.5 / (cells.count @ cells.size)
            mean = np.clip(mean, half, family.mean_space[1] - half)
        elif not self.known:
            between = np.vecdot(weight, family.unit_deviance(cells.mean, mean[:, None]))
            lam = (groups.df_within + groups.k) / (groups.deviance + between)
        return np.column_stack([self.link(mean), v, np.log(lam / self.lam)])

    @cached_property
    def ladder(self) -> Peaks:
        """The profile over spreads from none to more than the data's.

        Of very many cells it uses a sample, and is then only a guide.
        """
        cells, k = self.cells, self.groups.k
        every = slice(None, None, self.step)
        count = cells.count[every] * k / cells.count[every].sum()
        some = Cells(cells.size[every], cells.total[every], count)
        power = 2 if self.pair is pairs.normal else 1
        gamma = 1 if self.pair.v2 else np.ptp(cells.mean) ** power
        top = self.spread(100 * max(self.lam * gamma, 1 / cells.size.min()))
        v = np.arange(0, top + RUNG, RUNG)
        starts = self._starts(some, v)
        if self.pair is pairs.gamma and some.mean.min() < some.pooled / 20:
            starts = np.vstack([starts, starts])  # a tiny mean makes a peak of its own
            starts[len(v) :, CENTRE] = -np.log(np.mean(1 / some.mean))
        sampled = copy(self)
        sampled.cells = some
        loose = 0.1 * k ** (1 / 3)  # the last step is taken on trust
        peaks = climb(sampled.near, starts, self.nuisance, loose)
        winner = peaks.value.reshape(-1, len(v)).argmax(axis=0)
        return peaks.take(winner * len(v) + np.arange(len(v)))

    @cached_property
    def behind(self) -> Array:
        """How far each rung lies below the highest, in the cells that were used."""
        return (self.ladder.value.max() - self.ladder.value) / self.step

    @cached_property
    def null(self) -> Peaks:
        """With gamma = 0."""
        return self.highest(self.ladder.point[0], self.nuisance)

    @cached_property
    def endless(self) -> Peaks | None:
        """As gamma grows without end, if the likelihood survives that."""
        all_or_none = self.pair.v2 < 0 and not np.any(self.cells.mean % 1)
        if self.behind[-1] > 10 or not (self.pair.v2 > 0 or all_or_none):
            return None
        start = self.ladder.along([self.spread(ENDLESS * self.lam)])
        return self.highest(start, self.nuisance)

    @cached_property
    def inside(self) -> Peaks:
        """The highest of the hills that the ladder shows."""
        around = np.r_[np.inf, self.behind, np.inf]
        starts = self.ladder.point[self.behind <= np.minimum(around[:-2], around[2:])]
        starts[:, SPREAD] = np.maximum(starts[:, SPREAD], OFF_ZERO)
        peak = self.highest(starts, sorted([*self.nuisance, SPREAD]))
        peak.point[SPREAD] = abs(peak.point[SPREAD])
        return peak

    @cached_property
    def poisson(self) -> float:
        """The height as a negative binomial lam grows, and m and gamma sink to 0."""
        centre, v, _ = self.inside.point
        variance = 0 if self.known else self.inside.covariance[PRECISION, PRECISION]
        if variance < 0.06 or not self.pair.family.discrete:  # too far to matter
            return -np.inf
        start = np.array([centre, max(v, OFF_ZERO), np.log(ENDLESS / self.lam)])
        return self.highest(start, [CENTRE, SPREAD]).value

    @cached_property
    def best(self) -> Peaks:
        """The highest of all. A tie goes to an end of the range of gamma."""
        best = self.inside
        slack = min(1e-9 * self.groups.k, 1e-6) + 1e-14 * abs(best.value)
        for end in (self.endless, self.null if self.behind[0] < 2 else None):
            if end is not None and end.value >= best.value - slack:
                best = end
        if self.poisson >= best.value - 1e-7:
            raise DataError(POISSON_LIKE)
        return best
