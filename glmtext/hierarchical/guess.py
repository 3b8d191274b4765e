"""Starting values for a hierarchy, from the residuals of the fit without effects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmtext.algebra.design import Factor
from glmtext.arrays import Array
from glmtext.distributions import links
from glmtext.fitting.model import Model
from glmtext.hierarchical.equations import is_linear
from glmtext.hierarchical.prior import lower
from glmtext.hierarchical.terms import Term


def first_guess(
    model: Model, terms: Sequence[Term], theta: Array, nobs: int
) -> tuple[Array, list[Term]]:
    """That fit's theta, adjusted and extended by each term's s; and the terms, scaled.

    A term is turned to its principal axes, the longest first. In any other order the
    entries of its R would have to follow a narrow and curved ridge.
    """
    rows, theta = model.likelihood, theta.copy()
    d = rows(*model.predictors(theta), full=False)
    score, weight, scale = d.score[0], model.counted(d.fisher), 1.0
    if not rows.family.discrete and len(model.designs) > 1:
        total = min(-2 * d.loglik.sum(), np.sum(score**2 / weight, where=weight > 0))
        factors = [factor for term in terms for factor in term.factors]
        scale = _within(factors, score, weight, total, nobs)
        x = model.designs[1]
        ones = np.linalg.solve(x.square(np.ones(len(x))), x.transpose(np.ones(len(x))))
        theta[model.places[1]] += np.log(scale) * ones
    scaled, roots, spread = list(terms), [theta] * len(terms), 0.0
    # From the coarsest term down, each explains what it can of what is left.
    for k, term in sorted(enumerate(terms), key=lambda pair: pair[1].factor.size):
        variances, effects = [], []
        for factor in term.factors:
            size = _sizes(factor, weight)
            variance, effect = _moments(factor.sums(score) / scale, size / scale)
            score = score - weight * factor.times(effect[factor.codes])
            variances.append(variance if is_linear(model) else np.log1p(variance))
            effects.append(effect / np.sqrt(effect @ effect + 0.01 * variance))
        spread += sum(variances) * (term.law.name in ("normal", "beta"))
        typical = np.median(size[size >= 1e-6 * size.mean()])
        correlations = np.inner(effects, effects)
        np.fill_diagonal(correlations, 1)
        sd = np.sqrt(np.multiply(variances, typical / scale))  # in units of the pivot
        values, axes = np.linalg.eigh(correlations * np.outer(sd, sd))
        pivot = scale / typical * term.law.weight
        scaled[k] = replace(term, pivot=pivot, axes=axes[:, ::-1])
        roots[k] = np.diag(np.arcsinh(np.sqrt(np.abs(values[::-1]))))[lower(len(sd))]
    dense = model.designs[0].dense
    has_intercept = len(dense) and np.all(dense[0] == 1)
    if rows.link is links.logit:  # the GLM's coefficients are those of the mean
        theta[: model.location] *= np.sqrt(1 + 0.35 * spread)
    elif rows.link is links.log and has_intercept:
        theta[0] -= spread / 2
    for k in model.roots:  # the effects will explain some of the overdispersion
        a = np.sinh(theta[k]) ** 2
        left = min(a, 20) - spread * (1 / 4 if rows.link is links.logit else 1)
        left = max(left, min(a, 20) / 3, model.strides[k] ** 2 / 25)
        theta[k] = np.arcsinh(np.sqrt(left))
        if a > 20 and rows.positive and has_intercept:  # only a mu is well determined
            theta[0] += np.log(a / left)
    return np.concatenate([theta, *roots]), scaled


def _sizes(factor: Factor, weight: Array) -> Array:
    """The information about each level, kept above 0."""
    size = factor.squares(weight)
    return size + 1e-9 * size.mean() + 1e-300


def _within(
    factors: list[Factor], score: Array, weight: Array, left: float, nobs: int
) -> float:
    """The mean square that is `left` once the finest groups have been fitted."""
    finest = [f for f in factors if f.size == max(f.size for f in factors)]
    for factor in finest:
        total, size = factor.sums(score), _sizes(factor, weight)
        left = max(left - np.sum(total**2 / size), 1e-3 * left)
        score = score - weight * factor.times((total / size)[factor.codes])
    return left / max(nobs - sum(f.size for f in finest), nobs / 3)


def _moments(total: Array, size: Array) -> tuple[float, Array]:
    """A variance and its effects by EQL's updates, for groups taken as independent."""
    least = 0.3 / size.mean()
    variance = least + np.sum(total**2 / size) / size.sum()
    for _ in range(4):
        effect = total / (size + 1 / variance)
        variance = max(effect @ effect / np.sum(size / (size + 1 / variance)), least)
    return variance, effect
