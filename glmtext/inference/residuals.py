"""Residuals, influence and simulation: chapter 7."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from glmtext.algebra.gram import Gram
from glmtext.arrays import Array, quiet
from glmtext.distributions import families
from glmtext.fitting.newton import made_positive
from glmtext.hierarchical.equations import joint_information
from glmtext.inference.target import Target
from glmtext.likelihoods.base import REACH, RowLikelihood
from glmtext.messages import DataError, check_choice, check_count

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


def response_law(
    fit: "Fit", rows: RowLikelihood, mu: Array, others: Any, unbiased: bool = False
) -> Any:
    """The law of each response: of the count, if the family is discrete.

    Pearson's scale suits standard errors, but a few large values dominate it. So a
    skewed law takes its shape from maximum likelihood, made `unbiased` if need be.
    """
    if rows.family.distribution is None or fit.quasi:
        raise DataError(
            "This needs the distribution of the response, but a quasi-likelihood "
            "model gives only its mean and variance."
        )
    dispersion = fit.pearson_scale
    if fit.estimates_scale and rows.family is not families.normal:
        dispersion = fit.ml_dispersion * (fit.nobs / fit.df_resid if unbiased else 1)
    rows = replace(rows, precision=rows.precision / dispersion)
    return rows.law(mu, *rows.parameters(*others))


def moments(fit: "Fit") -> tuple[Array, Array]:
    """y - E Y, and Var Y over the fit's scale, which is positive even far out."""
    rows, (eta, *others) = fit.likelihood, fit.predictors
    mu, (low, high) = rows.inverse(eta), rows.family.mean_space
    if low == 0:
        mu = np.clip(mu, np.exp(-REACH), min(np.nextafter(high, 0), np.exp(REACH)))
    variance = rows.variance(mu, *rows.parameters(*others)) / fit.inner_scale
    return rows.y - rows.expectation(eta, *others)[0], variance


@quiet
def residuals(fit: "Fit", kind: str = "deviance", seed: Any = 0) -> Any:
    """Residuals of one kind, under the caller's index.

    For a categorical response, the first two kinds have a column for each category,
    deviance residuals have no sign, and quantile ones follow the categories' order.

    Parameters
    ----------
    kind
        ``"response"`` is y - mu, in proportions for the binomial.
        ``"pearson"`` and ``"deviance"`` are not divided by a constant scale.
        ``"quantile"`` residuals are standard normal if the model is right. All
        kinds take any random effects at their estimates, so small groups shrink them.
    seed
        For the random part of a discrete response's quantile residual.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("y ~ 1", {"y": [1, 4, 7]}, "poisson")
    >>> fit.residuals("pearson").round(2).abs().tolist()
    [1.5, 0.0, 1.5]
    """
    check_choice("kind", kind, ("response", "pearson", "deviance", "quantile"))
    rows = fit.likelihood
    if kind == "quantile":
        (rng,) = np.random.default_rng(seed).spawn(1)  # the seed may have made the data
        share = rng.random(len(rows.y))
        return fit.rows.series(normal_scores(tails(fit), share), kind)
    if kind == "deviance":
        sign = 1 if rows.categories else np.sign(moments(fit)[0])
        return fit.rows.series(sign * np.sqrt(fit.deviances), kind)
    if rows.categories:
        p, weight = fit.fittedvalues, np.c_[rows.precision + 0 * rows.y]
        gaps = (np.c_[rows.y] == np.arange(rows.categories)) - p
        return gaps * np.sqrt(weight / p) if kind == "pearson" else gaps
    gaps, variance = moments(fit)
    return fit.rows.series(
        gaps / np.sqrt(variance) if kind == "pearson" else gaps, kind
    )


def tails(fit: "Fit") -> Array:
    """P(Y < y), P(Y = y) and P(Y > y) in each row."""
    rows, (eta, *others) = fit.likelihood, fit.predictors
    if rows.categories:
        p = fit.fittedvalues.to_numpy()
        side = np.sign(np.arange(rows.categories) - np.c_[rows.y])
        return np.array([np.sum(p * (side == s), axis=1) for s in (-1, 0, 1)])
    law = response_law(fit, rows, rows.inverse(eta), others)
    if not rows.family.discrete:
        return np.array([law.cdf(rows.y), 0 * rows.y, law.sf(rows.y)])
    count = np.rint(rows.y * rows.precision)
    return np.array([law.cdf(count - 1), law.pmf(count), law.sf(count)])


def normal_scores(tails: Array, share: Array) -> Array:
    """Phi^-1 of the point that lies this share of the way through P(Y = y).

    The smaller tail is used, so that a large residual keeps its accuracy.
    """
    below, above = tails[0] + share * tails[1], tails[2] + (1 - share) * tails[1]
    smaller = np.maximum(np.minimum(below, above), np.finfo(float).tiny)
    return np.where(below < above, 1, -1) * ndtri(smaller)


@quiet
def influence(fit: "Fit") -> pd.DataFrame:
    """Each observation's leverage and one-step Cook's distance.

    With random terms they are those of the augmented GLM. For a categorical response
    the leverage is the row's share of the expected information. The distance is NaN
    for a row that alone fixes a coefficient.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("y ~ x", {"x": [0, 1, 2], "y": [1.0, 3.0, 2.0]})
    >>> fit.influence()["leverage"].round(2).tolist()
    [0.83, 0.33, 0.83]
    """
    rows, model, x = fit.likelihood, fit.model, fit.model.designs[0]
    if rows.categories and not fit.terms:
        return _categorical_influence(fit)
    d = rows(*fit.predictors, full=False)
    weight, still = d.fisher * np.ones(len(x)), fit.estimate.still
    if (gone := fit.estimate.separated).any():
        # The weights of separated rows have vanished, so give them tiny equal ones.
        weight[gone] = 1e-8 * np.median(np.append(weight[~gone], 1))
        still = still & False
    if fit.terms:
        prior, v = fit.mode
        x, gram = joint_information(
            model, prior, weight, prior.each("curvature", v), still
        )
    else:
        gram = made_positive(x.gram(model.counted(weight)), still)
    spread = x.leverage(gram)
    leverage = np.minimum(weight * spread, 1)
    unit = fit.pearson_scale * fit.rows.repeats @ leverage
    cook = d.score[0] ** 2 * spread / (1 - leverage) ** 2 / unit
    cook[leverage > 1 - 1e-10] = np.nan
    return pd.DataFrame({"leverage": leverage, "cooks_distance": cook}, fit.rows.index)


def _categorical_influence(fit: "Fit") -> pd.DataFrame:
    """The distance is u'Cu / p, for a row's score u and the inverse information C."""
    w, cases = fit.rows.precision, list(Target.of(fit, None).cases())

    def scores(case: Target) -> tuple[Array, Array]:
        d = case.model.likelihood(*case.predictors)
        chance = w * np.exp(d.loglik)  # where it is 0, the score may have overflowed
        return chance, np.where(chance > 0, case.model.scores(d.score), 0)

    expected: Any = sum(u * (p * fit.rows.repeats) @ u.T for p, u in map(scores, cases))
    inverse, leverage, cook = made_positive(Gram(expected)).inverse.square, 0, 0
    for k, (p, u) in enumerate(map(scores, cases)):
        spread = np.sum(u * (inverse @ u), axis=0)
        leverage += p * spread
        cook += (fit.rows.y == k) * w**2 * spread / fit.n_parameters
    return pd.DataFrame({"leverage": leverage, "cooks_distance": cook}, fit.rows.index)


@quiet
def simulate(
    fit: "Fit", n: int = 1, seed: Any = None, new_effects: bool = True
) -> pd.DataFrame:
    """`n` columns of new responses, in the units of the response column.

    A row with a frequency appears that many times. Each column has newly drawn
    random effects; with ``new_effects=False``, the groups keep their estimates.

    Examples
    --------
    >>> import glmtext as gt
    >>> gt.glm("y ~ 1", {"y": [1, 4, 7]}, "poisson").simulate(100, seed=1).shape
    (3, 100)
    """
    check_count("n", n)
    rng = np.random.default_rng(seed)
    chosen = np.repeat(np.arange(len(fit.rows)), fit.rows.repeats.astype(int))
    eta, index = fit.predictors[0], fit.rows.index[chosen]
    if fit.terms and new_effects:
        eta = fit.model.predictors(fit.theta)[0] + fit.mode[0].draw(rng, n)
    if fit.likelihood.categories:
        codes = category_codes(fit, eta, chosen, rng.random((n, len(chosen))))
        kind = pd.CategoricalDtype(fit.rows.levels, fit.likelihood.name == "ordinal")
        columns = [pd.Categorical.from_codes(own, dtype=kind) for own in codes]
        return pd.DataFrame(dict(enumerate(columns)), index)
    model = fit.model.take(chosen)
    rows, others = model.likelihood, model.predictors(fit.theta)[1:]
    law = response_law(fit, rows, rows.inverse(eta[..., chosen]), others)
    draws = law.rvs(size=(n, len(chosen)), random_state=rng)
    if rows.family.discrete and fit.rows.weights is not None:
        draws = draws / fit.rows.weights[chosen]
    return pd.DataFrame(draws.T, index)


def category_codes(fit: "Fit", eta: Array, chosen: Array, share: Array) -> Array:
    """The category of each chosen row that holds this share of its distribution."""
    if fit.likelihood.name == "ordinal":
        latent = fit.likelihood.shifted(eta)[..., chosen] + fit.link.link(share)
        return np.searchsorted([0, *fit.theta[fit.model.places[1]]], latent)
    totals = fit.predict().to_numpy().cumsum(axis=1)[chosen, :-1]
    return np.sum(share > totals.T[:, None], axis=0)
