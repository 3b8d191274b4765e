"""Intervals for group means that allow for estimating the parameters: chapter 20.

The posterior of a group's mean is averaged over the posterior of the parameters.
The average is taken over a grid of gamma and lam; at each node m is integrated by
Laplace's method, and its variance widens the conjugate law.

The prior is Jeffreys's for m and uniform for ln lam. For gamma it is proportional to

    1 / {(5 + L gamma) (5 + gamma / gamma_0)},

where L is the total precision of the median group. The first factor is flat while
pooling matters and then flat in ln gamma; a prior uniform on the shrinkage weight
falls faster, and pools eight groups too much. The second makes the posterior proper:
gamma_0 is where mu varies by about its own size, which is m for counts (or 1 / L,
if that is more), 1 if v2 is not 0, and infinite for normal data.

A new group has no data of its own, so its interval depends far more on the prior, at
both ends. Its prior for ln gamma is the square root of that above. And m gets nodes
of its own, since the law of mu may be too skewed to be widened.
"""

from functools import partial

import numpy as np
from scipy.special import softmax

from glmtext.arrays import Array
from glmtext.distributions import pairs
from glmtext.hierarchical.quadrature import normal_rule
from glmtext.one_way.groups import Cells
from glmtext.one_way.likelihood import CENTRE, PRECISION, SPREAD
from glmtext.one_way.maximum import RUNG, Maxima, Peaks, climb
from glmtext.one_way.mixtures import mixture_quantiles

KNEE = 5  # the constant in the prior
NODES = 14
DEPTH = 7.0  # how far the log posterior falls before the rest is neglected


class Hyperposterior:
    """The points `at`, their `weights`, and the variance `var` of CENTRE at each."""

    def __init__(self, model: Maxima, at: Array, weights: Array, var: Array) -> None:
        kept = weights > 1e-4 * weights.sum()  # the rest are too light to matter
        self.model = model
        self.points, self.variance = at[kept], var[kept]
        self.weights = weights[kept] / weights[kept].sum()

    def interval(self, cells: Cells, level: float) -> Array:
        """Lower and upper limits for each cell's mean; size 0 stands for a new group.

        A negative binomial's is the mean count lam mu, which is known far better than
        either factor.
        """
        tails = np.array([(1 - level) / 2, (1 + level) / 2])
        pair, weights = self.model.pair, self.weights
        units = self.model.unit(self.model.parameters(self.points).lam)
        unit = np.exp(np.sum(weights * np.log(units)))
        limits = [
            mixture_quantiles(pair, tails, weights, *self._laws(block), units / unit)
            for block in cells.blocks(2 * len(weights))
        ]
        lower, upper = np.concatenate(limits, axis=1) * unit
        if pair.family.discrete:
            # A mean at an end of its range cannot tell a mu near that end from one
            # far nearer. So a limit that almost reaches the end is put there.
            top, near = pair.family.mean_space[1], 0.05 * (upper - lower)
            lower[(cells.mean == 0) & (lower < near)] = 0
            upper[(cells.mean == top) & (top - upper < near)] = top
        return np.array([lower, upper])

    def for_new_group(self) -> "Hyperposterior":
        """With the flatter prior, and with nodes for m unless it is well known."""
        model, points, variance = self.model, self.points, self.variance
        weights = self.weights / np.sqrt(_prior(model, points[:, SPREAD]))
        if variance.max() > 1e-3:
            change = np.outer(np.linspace(-6, 6, 17), np.sqrt(variance))
            points = (points + change[..., None] * np.eye(3)[CENTRE]).reshape(-1, 3)
            height = _log_posterior(model, points[:, None])
            height[~np.isfinite(height)] = -np.inf  # where m is beyond any float
            weights = (softmax(height.reshape(17, -1), axis=0) * weights).ravel()
            variance = np.zeros(len(points))
        return Hyperposterior(model, points, weights, variance)

    def _laws(self, cells: Cells) -> tuple[Array, Array]:
        """The posterior m and gamma, with cells in rows and nodes in columns."""
        model = self.model
        m, gamma, lam = model.parameters(self.points)
        size = lam * cells.size[:, None]
        mean = np.nan_to_num(cells.mean)[:, None] / model.unit(lam)
        m_post, gamma_post = pairs.update(m, gamma, mean, size)
        m_post = np.minimum(m_post, model.pair.family.mean_space[1] * (1 - 1e-15))
        doubt = self.variance * (_slope(model, m) / (1 + size * gamma)) ** 2
        return m_post, gamma_post + doubt / model.pair.family.variance(m_post)


def _slope(model: Maxima, m: Array) -> Array:
    """The derivative of m in the coordinate CENTRE."""
    return model.scale * model.pair.link.derivative(model.pair.link.link(m))


def _log_posterior(model: Maxima, clusters: Array) -> Array:
    """Given the spread, at clusters of points."""
    lam = model.lam * np.exp(clusters[..., PRECISION])
    centre = model.mean(clusters[..., CENTRE]) / model.unit(lam)
    jeffreys = _slope(model, centre) / np.sqrt(model.pair.family.variance(centre))
    return model.near(clusters) + np.log(jeffreys)


def _prior(model: Maxima, v: Array) -> Array:
    """The prior density of ln gamma, at these spreads."""
    cells, signal = model.cells, model.signal(v)
    typical = np.quantile(cells.size, 0.5, weights=cells.count, method="inverted_cdf")
    wide = model.lam if model.pair.v2 else np.inf  # the signal at gamma_0
    if model.pair is pairs.poisson:
        wide = max(cells.pooled, 1 / typical)
    return signal / (KNEE + typical * signal) / (KNEE + signal / wide)


def _grid(model: Maxima) -> tuple[Peaks, Array]:
    """Modes at evenly spaced spreads that span the posterior, and their weights."""
    posterior = partial(_log_posterior, model)

    def log_prior(v: Array) -> Array:
        return np.log(_prior(model, v) / np.tanh(v))

    if model.groups.k > 500 and model.pair.family.variance(model.cells.pooled):
        top = model.inside
        error = top.covariance[SPREAD, SPREAD] ** 0.5
        if error < 0.04 * np.tanh(top.point[SPREAD]):  # two nodes will do
            starts = top.point + np.outer([-error, error], np.eye(3)[SPREAD])
            return climb(posterior, starts, model.nuisance, 0.1), np.full(2, 0.5)
    peaks, width = model.ladder, RUNG
    v = peaks.point[:, SPREAD]
    height = log_prior(np.maximum(v, RUNG / 2)) - model.behind
    for _ in range(20):
        kept = v[height > height.max() - DEPTH]
        low, high = max(kept[0] - width, 0), kept[-1] + width
        width = (high - low) / NODES
        v = low + width * (np.arange(NODES) + 0.5)
        peaks = climb(posterior, peaks.along(v), model.nuisance, 0.1)
        height = peaks.value + np.linalg.slogdet(peaks.covariance)[1] / 2 + log_prior(v)
        if np.sum(height > height.max() - DEPTH) >= NODES / 3:
            break
    return peaks, softmax(height)


def hyperposterior(model: Maxima) -> Hyperposterior:
    """The posterior of m, gamma and lam.

    If lam is unknown, each mode is split into Gauss-Hermite nodes in ln lam, with the
    centre to match. The mean of ln lam lies below the mode by its variance: half for
    the skewness of a log-gamma law, and half for the degree of freedom that m takes.
    """
    modes, weights = _grid(model)
    points, covariance = modes.point, modes.covariance
    variance = covariance[:, 0, 0]
    if not model.known:
        shared, doubt = covariance[:, 1].T
        nodes, shares = normal_rule(3 if doubt.max() > 1e-3 else 1)
        change = nodes[:, None] * np.sqrt(doubt) - np.minimum(doubt, 0.5)
        moves = np.stack([change * shared / doubt, 0 * change, change], axis=-1)
        points = (points + moves).reshape(-1, 3)
        weights = np.outer(shares, weights).ravel()
        power = 0 if model.pair.family.discrete else 1  # of 1 / lam in the variance
        variance = ((variance - shared**2 / doubt) * np.exp(-power * change)).ravel()
    return Hyperposterior(model, points, weights, variance)
