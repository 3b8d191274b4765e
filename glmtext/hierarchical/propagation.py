"""Crossed terms, by expectation propagation: chapter 26.

As in IRLS, each row and each pseudo-observation is stood in for by a quadratic, with
a score and a weight. Laplace's method takes them from the derivatives at the mode.
Expectation propagation chooses them so that the predictor keeps its posterior mean
and variance when that one quadratic is replaced by the truth.

What it misses is the skewness that the rows of one group share. That is put back
for each set of nested terms: quadrature less propagation, for those terms alone,
with the other effects held at their posterior means.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmtext.algebra.design import Chain
from glmtext.algebra.gram import Gram, dense_array
from glmtext.arrays import Array, runs
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Point
from glmtext.hierarchical.equations import ROUGHLY, Effects, find_mode
from glmtext.hierarchical.information import add_spreads, average_information, products
from glmtext.hierarchical.prior import Prior
from glmtext.hierarchical.quadrature import CACHE, rule
from glmtext.likelihoods.base import Derivatives
from glmtext.messages import ConvergenceError


@dataclass
class Sites:
    """Quadratics for some predictors, and the normal posterior that they imply."""

    mean: Array
    score: Array  # at that mean
    weight: Array
    variance: Any = None

    def nodes(self, at: slice, size: int) -> Array:
        """Gauss-Hermite nodes for some of the predictors."""
        return self.mean[at] + rule(size)[0][:, None] * np.sqrt(self.variance[at])

    def tilt(self, at: slice, loglik: Array, damping: float) -> tuple[float, Array]:
        """Match moments. Returns the log of E truth / quadratic, and nodes' chances."""
        z, log_weight = rule(len(loglik))
        variance, sd = self.variance[at], np.sqrt(self.variance[at])
        basis = np.array([z, z * z])
        terms = [self.score[at] * sd, (1 - self.weight[at] * variance) / 2]
        logs = loglik - basis.T @ terms
        peak = logs[len(z) // 2]
        mass = np.exp(np.fmin(logs + log_weight[:, None] - peak, 300))
        total = mass.sum(axis=0)
        first, second = basis @ (mass := mass / total)
        spread = np.maximum(second - first**2, 0.05)
        self.score[at] += damping * first / (spread * sd)
        self.weight[at] += damping * (1 / spread - 1) / variance
        return float(np.sum(peak + np.log(total / np.sqrt(2 * np.pi)))), mass

    def move(self, change: Array, variance: Array) -> float:
        """Follow a new posterior, and say how far that was."""
        ratio = 2 if self.variance is None else variance / self.variance
        self.mean, self.variance = self.mean + change, np.maximum(variance, 1e-300)
        self.score -= self.weight * change
        return float(np.sqrt(np.mean(change**2 / self.variance + (ratio - 1) ** 2)))

    def at(self, point: Array) -> Array:
        """The quadratics' scores and weights at these values of the predictors."""
        return np.array([self.score + self.weight * (self.mean - point), self.weight])


def propagate(model: Model, prior: Prior, theta: Array, last: Any) -> Point:
    """At its fixed point, the score is the posterior mean of the score of h."""
    v = find_mode(model, prior, theta, last, ROUGHLY).theta
    z, n = prior.design, len(model)
    eta, *others = model.predictors(theta)
    eta = eta + z.predictor(v)
    # Start from Laplace's quadratics, altered as much as they were last time.
    d = model.likelihood(eta, *others, full=False)
    of_rows = np.array([d.score[0], model.counted(d.weight[0, 0])])
    of_effects = np.array(prior.pseudo(v)[1:])
    changes, size = last.extra[:2] if last else ((0, 0), 5)
    rows, effects = (
        Sites(eta, *of_rows + changes[0]),
        Sites(v, *of_effects + changes[1]),
    )
    blocks = [(at, model.likelihood.take(at)) for at in runs(n, CACHE // 12)]
    damping, moved, further = 1.0, np.inf, []
    for sweep in range(200):
        # Solve the HGLM equations for the posterior that the quadratics imply.
        if not (gram := z.gram(rows.weight).plus(effects.weight)).is_positive():
            rows.weight, effects.weight = np.abs(rows.weight), np.abs(effects.weight)
            gram, damping = z.gram(rows.weight).plus(effects.weight), damping * 0.7
        step = gram.solve(z.transpose(rows.score) + effects.score)
        before, moved = moved, effects.move(step, gram.inverse.diag())
        rows.move(z.predictor(step), z.leverage(gram))
        if moved > 0.8 * before and damping > 0.2:
            damping *= 0.7
        enough = min(max(3e-8 * n, 1e-5) * 1.2 ** max(sweep - 20, 0), 3e-3)
        done = moved < enough * damping
        # Match the moments of each row, and of each effect.
        widest = np.sqrt(np.quantile(rows.variance[:: 1 + n // 999], 0.99))
        size, value = int(np.clip(4 + 8 * widest, size, 40)), prior.constant
        for at, likelihood in blocks:
            known = [x[at] if np.ndim(x) else x for x in others]
            d = likelihood(rows.nodes(at, size), *known, full=done and bool(others))
            part, chance = rows.tilt(at, d.loglik, 0 if done else damping)
            value += part
            if done and others:
                further.append(_row_derivatives(d, chance))
        nodes = effects.nodes(slice(None), 30)
        loss = prior.each("loss", nodes)
        loglik = prior.tilts * nodes - loss
        part, chance = effects.tilt(slice(None), loglik, 0 if done else damping)
        if done:
            break
    else:
        raise ConvergenceError("The integral over crossed effects did not converge.")
    value += part + (len(v) * np.log(2 * np.pi) - gram.logdet) / 2
    keys = further[0] if further else ()
    found: Any = {key: np.concatenate([x[key] for x in further]) for key in keys}
    found |= {0: rows.score, (0, 0): rows.weight}
    mean, penalty = effects.mean, np.abs(effects.weight)
    information, edge = average_information(model, prior, gram, found, mean, penalty)
    pull = gram.solve(dense_array(edge))
    score = model.score([found[j] for j in range(len(model.designs))])
    point = Point(theta, -2 * value, np.append(score, 0 * prior.s), Gram(information))
    squares = 2 * np.sum(chance * loss, axis=0)
    add_spreads(point, prior, gram, products(prior, mean), squares)
    changes = np.float32(rows.at(eta) - of_rows), effects.at(v) - of_effects
    extra = changes, size, mean, pull
    state = Effects(v, prior, theta, pull[:, : model.width], extra)
    return point._replace(exact=False, state=state, row_scores=rows.score)


def _row_derivatives(d: Derivatives, chance: Array) -> dict[Any, Array]:
    """Each predictor's mean score, by its number, and a weight for each pair."""
    found: Any = {j: np.sum(chance * u, axis=0) for j, u in enumerate(d.score)}
    gaps = [score - found[j] for j, score in enumerate(d.score)]
    slopes = [rule(len(chance))[0] @ (chance * gap) for gap in gaps]
    for (j, k), weight in d.weight.items():
        given = np.sum(chance * (weight - gaps[j] * gaps[k]), axis=0)
        found[j, k] = given + slopes[j] * slopes[k]
    return found


@dataclass(frozen=True, eq=False)
class Crossed:
    """Propagation, corrected for each set of nested terms."""

    sets: list[tuple[list[int], Chain, Any]]  # the terms, their chain, quadrature
    name = "expectation propagation"

    def __call__(self, model: Model, prior: Prior, theta: Array, last: Any) -> Point:
        """The score allows for the other effects moving with the parameters."""
        last = last or [None] * (1 + 2 * len(self.sets))
        point, z = propagate(model, prior, theta, last[0]), prior.design
        states, (*_, mean, pull) = [point.state], point.state.extra
        deviance, pushed = point.deviance, np.zeros(z.width)
        for chosen, nesting, exact in self.sets:
            own, places = np.zeros(z.width, bool), np.arange(pull.shape[1]) < len(theta)
            for _, _, effects, s in (prior.parts[k] for k in chosen):
                own[effects] = places[s] = True
            alone = Prior.of([prior.spreads[k] for k in chosen], nesting)
            given = replace(model, known=(sum(model.known) + z.predictor(mean * ~own),))
            for sign, integral in ((1, exact), (-1, propagate)):
                part = integral(given, alone, theta, last[len(states)])
                states.append(part.state)
                deviance += sign * part.deviance
                point.score[places] += sign * part.score
                pushed += sign * z.transpose(part.row_scores) * ~own
        score = point.score - pushed @ pull
        return point._replace(deviance=deviance, score=score, state=states)
