"""Intervals for effects and group means that allow for estimation: chapters 20, 26.

Plugging in the estimated dispersions undercovers, and gives no width at all when
one is zero. So the posterior is averaged over them, with the one-way model's prior
for each and a flat prior for beta. Given the dispersions, a predictor has the
variance that the HGLM equations give it; each effect's own posterior then corrects
its mean, its variance and its third cumulant.
"""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri, softmax

from glmtext.algebra.design import Design, Factor
from glmtext.algebra.gram import Gram
from glmtext.arrays import Array, spans
from glmtext.fitting.newton import Hold, made_positive
from glmtext.fitting.regression import Estimate
from glmtext.hierarchical.equations import find_mode, is_linear, joint_information
from glmtext.hierarchical.hierarchy import Hierarchy
from glmtext.hierarchical.population import discretised
from glmtext.hierarchical.prior import Prior
from glmtext.hierarchical.quadrature import Integrand, branches
from glmtext.messages import ConvergenceError


class Membership(NamedTuple):
    """For one term: each row's group, and its covariates if that is seen or is new."""

    factor: Factor
    seen: Array
    new: Array


class Mixture(NamedTuple):
    """For each quantity (column), a mixture of shifted lognormal laws (rows)."""

    weight: Array
    mean: Array
    variance: Array
    third: Array  # cumulant

    def merged(self) -> "Mixture":
        """One law with the same three cumulants."""
        gap = self.mean - self.weight @ self.mean
        third = self.third + gap * (3 * self.variance + gap**2)
        moments = self.mean, self.variance + gap**2, third
        return Mixture(np.ones(1), *(self.weight[None] @ x for x in moments))

    def quantile(self, z: Array | float) -> Array:
        """At probability Phi(z), by Newton's method on the scale of z."""
        sd = np.sqrt(self.variance) + 1e-100
        t = 2 * np.sinh(np.arcsinh(self.third / sd**3 / 2) / 3) + 1e-12
        s = np.sign(t) * np.sqrt(np.log1p(t * t))  # the sd on the log scale
        own = self.mean + sd * np.expm1(s * z - s * s / 2) / t
        if len(own) == 1:
            return own[0]
        x, low, high = self.merged().quantile(z), own.min(axis=0), own.max(axis=0)
        x, ratio = np.clip(x, low, high), t / sd
        for _ in range(5):
            growth = np.maximum((x - self.mean) * ratio, np.nextafter(-1, 0))
            score = np.log1p(growth) / s + s / 2
            reached = ndtri(self.weight @ ndtr(score))
            slopes = np.exp((reached**2 - score**2) / 2) * ratio / (s + s * growth)
            low, high = np.where(reached < z, [x, high], [low, x])
            x = x + (z - reached) / (self.weight @ slopes)
            x = np.where((x >= low) & (x <= high), x, (low + high) / 2)
        return x


class Node(NamedTuple):
    """One value of the dispersions, and the posterior of the effects given it."""

    log_weight: float
    prior: Prior
    mode: Array  # of beta and the effects
    information: Gram
    correction: Array  # to the cumulants of the normal approximation at the mode


@dataclass(frozen=True, eq=False)
class Averaged:
    """The posterior of beta and the effects, averaged over the dispersions."""

    hierarchy: Hierarchy
    estimate: Estimate

    def mixture(self, x: Design, members: list[Membership]) -> Mixture:
        """Of x'beta + z'v in each row."""
        parts, powers, model = [], np.arange(1, 4)[:, None], self.hierarchy.model
        groups = [member.factor for member in members for _ in member.seen]
        for _, prior, mode, information, correction in self.nodes:
            seen = prior.loaded([member.seen for member in members])
            factors = [replace(g, values=z) for g, z in zip(groups, seen, strict=True)]
            design = Design(x.dense, (*x.factors, *factors))
            found = np.zeros((3, len(x)))  # a copy's large inverse is not kept
            found[:2] = design.predictor(mode), design.leverage(copy(information))
            for k, new in enumerate(prior.loaded([member.new for member in members])):
                if (own := correction[:, prior.design.slices[k]]).any():
                    found += seen[k] ** powers * own[:, groups[k].codes]
                if new.any():
                    v, mass = discretised(prior.laws[k], prior.phi[k])
                    found += new**powers * _cumulants(v[:, None], mass[:, None])
            parts.append(found)
        mean, variance, third = np.stack(parts, axis=1)
        weight = softmax([node.log_weight for node in self.nodes])
        if "dispersion" in model.likelihood.predictors:  # so Student's, not normal
            variance *= 1 + 2.5 / max(len(model) - model.width, 1)
        return Mixture(weight, mean, np.abs(variance), third)

    def of_effects(self) -> Mixture:
        """Of the effects of the formula's covariates: by term, effect and group."""
        x, terms, members = self.hierarchy.basis.design, self.hierarchy.terms, []
        places = spans(len(term.picks) * term.factor.size for term in terms)
        n = places[-1].stop
        for term, at in zip(terms, places, strict=True):
            codes, seen = np.zeros(n, int), np.zeros((len(term.picks), n))
            effect, codes[at] = np.divmod(range(at.stop - at.start), term.factor.size)
            seen[:, at] = term.transform.T[:, effect]
            members.append(Membership(Factor(codes, term.factor.size), seen, 0 * seen))
        blank = tuple(Factor(np.zeros(n, int), f.size, np.zeros(n)) for f in x.factors)
        return self.mixture(Design(np.zeros((len(x.dense), n)), blank), members)

    @cached_property
    def nodes(self) -> list[Node]:
        """Values of rho = log(1 + phi / pivot) from a logistic law, with their weights.

        Only the dispersions that are in doubt are varied. At each value, everything
        else is integrated out by Laplace's method.
        """
        objective, (point, _, still, _) = self.hierarchy.objective, self.estimate
        places, theta = objective.diagonals, point.theta.copy()
        s, errors = theta[places], np.abs(point.information.diag()[places]) ** -0.5
        centre, sd = 2 * np.log(np.cosh(s)), 2 * np.abs(np.tanh(s)) * errors
        sd = np.fmin(np.fmax(sd, np.sqrt(2 / objective.groups)), 1.3)
        if not (varied := sd > 0.1 * np.minimum(centre, 1)).any():
            return [self._node(0.0, theta)]
        places, centre, width = places[varied], centre[varied], 0.7 * sd[varied]
        hold = Hold(still | np.isin(np.arange(len(theta)), places))
        slack = min(0.01 * max(objective.nobs / 200, 1), 0.2)  # in the deviance
        objective = objective.roughly(slack)
        near, nodes = objective(theta), []
        below = expit(-centre / width)  # the share that would be negative
        for share, log_volume in _lattice(len(places)):
            share = below + (1 - below) * share
            rho = centre + width * logit(share)
            theta[places] = np.copysign(np.arccosh(np.exp(rho / 2)), theta[places])
            with suppress(ConvergenceError, np.linalg.LinAlgError):  # no mass there
                best = objective.maximise(theta, hold, near, slack)
                logdet = made_positive(objective.precision(best), still).logdet
                density = np.exp(rho) / (5 + np.expm1(rho))  # 1 / (5 + phi / pivot)
                if not is_linear(objective.model):  # and a factor 1 / (5 + Var v)
                    prior = objective.prior(best.theta)
                    density /= 5 + (prior.phi / [x.weight for x in prior.laws])[varied]
                log_weight = log_volume + np.log(density / (share * (1 - share))).sum()
                log_weight -= (best.deviance + logdet) / 2
                nodes.append(self._node(log_weight, best.theta))
        if not nodes:
            raise ConvergenceError("The posterior of the dispersions was not found.")
        return nodes

    def _node(self, log_weight: float, theta: Array) -> Node:
        model, prior = self.hierarchy.model, self.hierarchy.prior(theta)
        mode, z = find_mode(model, prior, theta[: model.width], None), prior.design
        v, (eta, *others) = mode.theta, model.predictors(theta)
        shift, still = z.predictor(v), self.estimate.still
        weight = np.abs(model.likelihood(eta + shift, *others, full=False).weight[0, 0])
        penalty = prior.each("curvature", v)
        _, gram = joint_information(model, prior, weight, penalty, still)
        correction, precision = np.zeros((3, len(v))), mode.information.diag()
        # Correct each layer by quadrature, with the other effects held.
        for k, at in enumerate(() if is_linear(model) else z.slices):
            one = Design.of(z.factors[k])
            alone = Prior(one, prior.laws[k : k + 1], prior.phi[k : k + 1], [])
            own = one.gram(np.zeros(len(one))).plus(precision[at])
            peak = mode._replace(theta=v[at], information=own)
            rest = sum(model.known) + shift - one.predictor(v[at])
            held = replace(model, known=(rest,))
            for branch in branches(one):
                h = Integrand(branch, held, theta, alone, peak)
                law = h([61 if len(model) < 20_000 else 16])
                found = _cumulants(law.nodes[0][0], law.chances[0][:, 0])
                correction[:, at.start + branch.levels[0]] = found
            correction[:2, at] -= v[at], 1 / precision[at]
        joint = np.append(theta[model.places[0]], v)
        return Node(log_weight, prior, joint, gram, correction)


def _cumulants(v: Array, mass: Array) -> Array:
    """The first three, of the discrete law in each column."""
    mean = np.sum(mass * v, axis=0)
    return np.array([mean, *(np.sum(mass * (v - mean) ** k, axis=0) for k in (2, 3))])


def _lattice(dimensions: int) -> list[tuple[Array, float]]:
    """Points in the unit cube, and the log of the volume that each stands for.

    In one dimension the points crowd towards the ends, where the tails are.
    """
    if dimensions == 1:
        z = np.pi * (np.arange(12) + 0.5) / 12
        return list(zip((1 - np.cos(z))[:, None] / 2, np.log(np.sin(z)), strict=True))
    count, base = {2: (21, 13), 3: (35, 11)}.get(dimensions, (89, 23))  # Korobov's rule
    steps = np.array([pow(base, k, count) for k in range(dimensions)])
    return [((i * steps % count + 0.5) / count, 0.0) for i in range(count)]
