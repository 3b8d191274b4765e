"""Averages over the effects of groups that have not been seen: chapter 26."""

from collections.abc import Iterator

import numpy as np

from glmtext.arrays import Array
from glmtext.distributions import laws
from glmtext.distributions.laws import Law
from glmtext.hierarchical.quadrature import normal_rule, rule

#: A law, its dispersion, and what multiplies its effect in each row.
Unseen = tuple[Law, float, Array]


def discretised(law: Law, phi: float) -> tuple[Array, Array]:
    """Nodes and probabilities that stand for a law, however long its tails."""
    mode = law.tilt * np.log1p([phi])
    z, log_weight = rule(601, 400)
    v = mode + z * np.sqrt(phi / law.curvature(mode))
    mass = np.exp(log_weight + law.log_density(v, phi))
    return v[mass > 1e-22 * mass.max()], mass[mass > 1e-22 * mass.max()] / mass.sum()


def log_mean(unseen: list[Unseen]) -> Array:
    """log E exp(effects). E u is 1, except under the augmented GLM's inverse gamma."""
    total = sum(phi * z**2 / 2 for law, phi, z in unseen if law is laws.normal)
    for law, phi, z in unseen:
        if law is laws.augmented_inverse_gamma:
            total = total - np.where(z == 0, 0, np.log1p(-min(phi, 1)))
    return np.asarray(total)


def nodes(unseen: list[Unseen]) -> Iterator[tuple[Array, Array]]:
    """Each row's sum of effects at one node after another, with its probability.

    The normal effects add up to one. The others are added a term at a time, and
    their sum is condensed again after each, so that the nodes do not multiply.
    """
    sd = np.sqrt(sum(phi * z**2 for law, phi, z in unseen if law is laws.normal))
    others = [(law, phi, z != 0) for law, phi, z in unseen if law is not laws.normal]
    others = [other for other in others if other[2].any()]
    pattern = sum(2**k * absent for k, (_, _, absent) in enumerate(others))
    spread = np.sum([law.variance(1 / np.array(phi)) for law, phi, _ in others]) ** 0.5
    v, mass = np.zeros((2, 2 ** len(others), _enough(spread)))
    mass[:, 0] = 1
    for code in np.unique(pattern):
        for k, (law, phi, _) in enumerate(others):
            if code >> k & 1:
                own, chance = discretised(law, phi)
                sums, chances = np.add.outer(v[code], own), np.outer(mass[code], chance)
                v[code], mass[code] = _condensed(sums, chances, v.shape[1])
    for shift, share in zip(*normal_rule(_enough(np.max(sd, initial=0))), strict=True):
        for own, weight in zip(v.T, mass.T, strict=True):
            if share * weight.max() > 1e-16:
                yield sd * shift + own[pattern], share * weight[pattern]


def _enough(sd: float) -> int:
    """Wider effects need more nodes."""
    return int(min(8 + 16 * sd + 2 * sd**2, 150)) if sd else 1


def _condensed(x: Array, mass: Array, size: int) -> tuple[Array, Array]:
    """Gauss's rule for a discrete law, by Lanczos's method.

    It is taken on a scale that shortens the tails, or most nodes would lie in them.
    """
    x, basis = np.arcsinh(x[mass > 0] / 2), np.sqrt(mass[mass > 0])[None]
    for _ in range(size - 1):
        rest = x * basis[-1]
        for _ in range(2):
            rest -= basis @ rest @ basis
        basis = np.vstack([basis, rest / np.linalg.norm(rest)])
    values, vectors = np.linalg.eigh(basis * x @ basis.T)
    return 2 * np.sinh(values), vectors[0] ** 2
