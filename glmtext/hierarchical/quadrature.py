"""Adaptive quadrature over nested effects: chapter 26.

Given the effects above them, the groups of a layer are independent. So each is
integrated by itself, and the results are multiplied together within its parent. A
group's nodes are centred and spread as the HGLM equations suggest, given the nodes
above. Correlated effects are layers with the same groups, which gives a product rule.

Gauss-Hermite rules are best while an integrand is nearly normal. If it is very
skewed or has a long tail, the trapezium rule takes over, after the substitution
z = 2 sinh(t / 2), which makes even exponential tails die quickly in t.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmtext.algebra.design import Design, Factor
from glmtext.arrays import Array
from glmtext.distributions import laws
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Point
from glmtext.hierarchical.prior import Prior
from glmtext.likelihoods.base import Derivatives
from glmtext.messages import ConvergenceError

#: The rules, in the order that they are tried. The last is never affordable.
SIZES: Any = (5, 7, 9, 12, 16, 22, 30, 40, 61, 101, 171, 301, 601, 1201, 2401, np.inf)
GAUSS = 40  # the largest that is Gauss and Hermite's
FEW = 9  # nodes enough for one layer, while the rule of another is judged
CACHE = 60_000  # nodes times rows that stay in the processor's cache
MOST = 3e7  # and that fit in memory

Sizes = Sequence[int]  # of the rule for each layer


@cache
def normal_rule(size: int) -> tuple[Array, Array]:
    """Nodes and probabilities that stand for the standard normal law."""
    z, weight = np.polynomial.hermite_e.hermegauss(size)
    return z, weight / weight.sum()


@lru_cache(64)
def rule(size: int, reach: float | None = None) -> tuple[Array, Array]:
    """Nodes z and log weights: Gauss's, or else the trapezium rule's out to `reach`."""
    if reach is None:
        z, chance = normal_rule(size)
        return z, np.log(chance * np.sqrt(2 * np.pi)) + z**2 / 2
    end = 2 * np.arcsinh(reach / 2)
    t, step = np.linspace(-end, end, size, retstep=True)
    return 2 * np.sinh(t / 2), np.log(step * np.cosh(t / 2))


class Branch(NamedTuple):
    """A few whole groups of the top layer. Each list has the innermost layer first."""

    rows: Array
    levels: list[Array]
    up: list[Array]  # the place in this layer of each row, or of each level below
    starts: list[Array]  # where the members of each level begin, one layer below

    def total(self, layer: int, values: Array) -> Array:
        """Values for the layer below, added up within each level of this one."""
        if len(self.starts[layer]) == values.shape[-1]:
            return values
        return np.add.reduceat(values, self.starts[layer], axis=-1)

    def products(self, x: Design, values: Array) -> Array:
        """For each column, node and innermost level, the sum of column times value."""
        parts, groups = [self._dense_products(x.dense, values)], len(self.starts[0])
        for f in x.factors:
            cells = Factor(f.codes * groups + self.up[0], f.size * groups, f.values)
            sums = np.array([*map(cells.sums, values)])
            parts.append(sums.reshape(-1, f.size, groups).swapaxes(0, 1))
        return np.concatenate(parts) if x.factors else parts[0]

    def _dense_products(self, columns: Array, values: Array) -> Array:
        if 0 < len(columns) * len(values) < 50:  # too few to repay a sparse product
            return np.array([self.total(0, values * column) for column in columns])
        (p, n), groups = columns.shape, len(self.starts[0])
        places = np.arange(p * n + 1, dtype=np.int32)
        ends = places[np.append(self.starts[0] + n * np.c_[:p], -1)]
        parts = columns.ravel(), np.tile(places[:n], p), ends
        sums = scipy.sparse.csr_array(parts, (p * groups, n)) @ values.T
        return sums.reshape(p, groups, len(values)).mT


def branches(z: Design) -> Iterator[Branch]:
    """Groups of like size together, since they need like numbers of nodes."""
    first = next(iter(z.chain))
    cells = z.factors[first]
    sizes, family = np.bincount(cells.codes), [np.arange(cells.size), *z.chain[first]]
    order = np.lexsort([*family, np.bincount(family[-1], sizes)[family[-1]]])
    rows = np.argsort(np.argsort(order)[cells.codes])
    return pruned(z, rows, max(CACHE // 7 ** len(family), 200))


def pruned(z: Design, rows: Array, length: int) -> Iterator[Branch]:
    """Rows in the order of their groups, cut into branches of about this length."""
    tops = np.flatnonzero(np.diff(z.factors[[*z.chain][-1]].codes[rows])) + 1
    for own in np.split(rows, tops[np.diff(tops // length, prepend=0) > 0]):
        branch = Branch(own, [], [], [])
        for layer in z.chain:
            codes = z.factors[layer].codes[own]
            new = np.diff(codes, prepend=-1) != 0
            branch.levels.append(codes[new] + z.slices[layer].start)
            branch.up.append(np.cumsum(new) - 1)
            branch.starts.append(np.flatnonzero(new))
            own = own[new]
        yield branch


class Posterior(NamedTuple):
    """A discrete law for the effects of a branch, layer by layer.

    Arrays have a row for each combination of a node and the nodes above it.
    """

    logs: Array  # of the integral for each top group, without the prior's constant
    nodes: list[list[Array]]  # a layer's own effect, then those above it
    chances: list[Array]  # given the nodes above, with a first axis for its own
    rows: Derivatives

    def marginal(self, branch: Branch) -> list[Array]:
        """The probability of each combination of nodes."""
        found = [self.chances[-1][:, 0]]
        for chance, up in zip(self.chances[-2::-1], branch.up[:0:-1], strict=True):
            found.insert(0, (chance * found[0].take(up, axis=1)).reshape(-1, len(up)))
        return found


class Integrand:
    """The h-likelihood of one branch, about the mode of the effects."""

    def __init__(
        self, branch: Branch, model: Model, theta: Array, prior: Prior, mode: Point
    ) -> None:
        self.branch, self.model, self.prior = branch, model.take(branch.rows), prior
        self.v, self.layers = mode.theta, mode.information.eliminated.layers
        self.order = list(prior.design.chain)
        self.z = prior.design.take(branch.rows)
        self.predictors = self.model.predictors(theta)
        self.predictors[0] = self.predictors[0] + self.z.predictor(self.v)

    def _rule(self, k: int, size: int, sd: Array) -> tuple[Array, Array]:
        """For layer k. A normal law leaves nothing beyond eight of its deviations.

        The others have tails as long as exp(-|v| / 2 phi). The beta law has two of
        them, and soon gains nothing from Gauss's rule.
        """
        law, phi = self.prior.laws[self.order[k]], self.prior.phi[self.order[k]]
        if size <= (16 if law is laws.beta else GAUSS):
            return rule(size)
        far = 8 * np.sqrt(phi / law.weight) + 30 * phi * (law is not laws.normal)
        modes = self.v[self.branch.levels[k]]
        return rule(size, min(np.max((np.abs(modes) + far) / sd), 400))

    def _lay(self, sizes: Sizes) -> tuple[list[list[Array]], list[Array], Array]:
        """From the top layer down: the nodes, their log weights, and each row's eta."""
        branch = self.branch
        shifts: list[Array] = []  # from the mode: of this layer, then those above
        nodes, weights = [], []
        for k, layer in reversed(list(enumerate(self.layers))):
            at = branch.levels[k] - layer.place.start
            sd = layer.diagonal[at] ** -0.5
            z, log_weight = self._rule(k, sizes[k], sd)
            above = [x.take(branch.up[k + 1], axis=1) for x in shifts]
            centre = -sum(g[at] * x for g, x in zip(layer.links, above, strict=True))
            own = (centre + z[:, None, None] * sd).reshape(-1, len(at))
            shifts = [own, *(np.tile(x, (len(z), 1)) for x in above)]
            parents = zip(self.layers[k + 1 :], layer.parents, strict=True)
            modes = [self.v[x.place][up[at]] for x, up in parents]
            nodes.append(list(map(np.add, [self.v[branch.levels[k]], *modes], shifts)))
            weights.append(log_weight[:, None, None] + np.log(sd))
        eta, intercepts = self.predictors[0], []
        for shift, k in zip(shifts, self.order, strict=True):
            if (slope := self.z.factors[k].values) is None:
                intercepts.append(shift)
            else:
                eta = eta + shift.take(branch.up[0], axis=1) * slope
        if intercepts:  # which are added while they are short
            eta = eta + reduce(np.add, intercepts).take(branch.up[0], axis=1)
        return nodes[::-1], weights[::-1], eta

    def __call__(self, sizes: Sizes, full: bool = False) -> Posterior:
        """Integrate from the rows up, with this many nodes in each layer."""
        branch, (nodes, weights, eta) = self.branch, self._lay(sizes)
        rows = self.model.likelihood(eta, *self.predictors[1:], full=full)
        logs, chances = rows.loglik, []
        for k, index in enumerate(self.order):
            law, v = self.prior.laws[index], nodes[k][0]
            log_prior = law.tilt * v - law.loss(v) / self.prior.phi[index]
            logs = branch.total(k, logs) + log_prior
            logs = np.fmax(logs, -1e300).reshape(sizes[k], -1, v.shape[1]) + weights[k]
            peak = logs.max(axis=0)
            mass = np.exp(logs - peak)
            total = mass.sum(axis=0)
            chances.append(mass / total)
            logs = peak + np.log(total)
        return Posterior(logs[0], nodes, chances, rows)

    def refined(self, sizes: list[int], tolerance: float) -> list[int]:
        """Enlarge each layer's rule until the next one hardly changes the result.

        The other layers' errors are common to both, so those need only a few nodes.
        """
        logs, rows = cache(lambda *own: self(own).logs), self.model.likelihood
        events = np.sum(rows.precision * np.abs(rows.y)) * rows.family.discrete
        for k in range(len(sizes)):
            few = [min(size, FEW) for size in sizes]
            for size in SIZES[SIZES.index(sizes[k]) + 1 :]:
                nodes = np.prod(sizes, dtype=float) * size / sizes[k]
                if nodes * len(rows.y) > MOST:
                    raise ConvergenceError("The integral needs too many nodes.")
                old, new = (logs(*few[:k], x, *few[k + 1 :]) for x in (sizes[k], size))
                blur = 1e-12 * np.abs(old).sum() + 1e-15 * events  # rounding error
                allowed = tolerance * np.clip(nodes / 1000, 1, 10) + blur
                if np.abs(new - old).sum() < allowed:
                    break
                sizes = [*sizes[:k], size, *sizes[k + 1 :]]
        return sizes
