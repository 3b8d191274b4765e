"""Bartlett's correction of a likelihood ratio from sparse counts: chapter 6.

A Poisson count with mean mu has an expected deviance of about 1 + 1 / (6 mu), where
1 / mu is the variance of its logarithm. In a regression, a row of leverage h stands
for that share of one such cell, and the variance is that of its fitted log or logit.
So a model's fitted coefficients gain sum(h * variance) / 6 more than their number.

That is the exact first-order term for a Poisson factor. For an even chance it is a
third too large. That, and a term in its square, were found by simulation to make up for
the higher orders. The expected deviance peaks at about one expected event, or one trial
of an even chance, and falls beyond.

The same variances show how far Pearson's scale runs low, under quasi-likelihood.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from glmtext.algebra.design import Constant, Design
from glmtext.arrays import Array
from glmtext.data.support import is_whole
from glmtext.fitting.newton import made_positive
from glmtext.likelihoods.categories import Ordinal

if TYPE_CHECKING:
    from glmtext.inference.anova import Submodel
    from glmtext.inference.fit import Fit

SLIGHT = 0.05  # an excess, times the root of the df, that raises a size of 5% to 5.5%
NOTABLE = 0.1  # a shortfall in the scale that raises it to about 6.3%


def event_size(fit: "Fit") -> float:
    """What one event counts for: 1, or 0 for amounts, whose unit is idle.

    Under a sandwich, the weights of whole responses are sampling weights. Their unit
    is idle too, and an event has a typical weight.
    """
    rows, w = fit.rows, fit.rows.weights
    if fit.regression.robust and w is not None and is_whole(rows.y).all():
        return float(np.average(w, weights=w * rows.repeats))
    counts = rows.y * rows.precision
    return float(
        not fit.estimates_scale or np.allclose(counts, counts.round(), 1e-9, 0)
    )


def events(fit: "Fit", eta: Array) -> tuple[Array, Any]:
    """Each row's weight and V(mu). Categories are taken as binary, by their shares."""
    rows, size = fit.likelihood, fit.rows.repeats * fit.likelihood.precision
    if rows.categories:
        shares = np.bincount(rows.y.astype(int), size) / size.sum()
        ordered = isinstance(rows, Ordinal)
        shares = shares.cumsum() if ordered else shares[shares > 0]
        each = shares * (1 - shares)
        v = each.max() if ordered else 1 / np.mean(1 / each)
    else:
        v = rows.family.variance(rows.inverse(eta))
    scale = np.fmax(fit.pearson_scale * fit.estimates_scale, fit.event_size)
    return size * v / scale, v


def _variances(design: Design, weight: Array) -> Array:
    """Of each row's fitted log or logit."""
    return design.leverage(made_positive(design.gram(weight)))


def _gain(design: Design, weight: Array, peak: Any = np.inf) -> float:
    """What the coefficients gain on average, beyond their number."""
    variance = _variances(design, weight)
    return float(weight * variance @ np.clip(2 * peak - variance, -3, variance) / 6)


def is_sparse(fit: "Fit") -> bool:
    """Whether the whole model gains enough for any of its tests to need a factor."""
    if not fit.likelihood.family.discrete or fit.regression.robust:
        return False
    weight = events(fit, fit.model.predictors(fit.theta)[0])[0]
    gain = _gain(fit.basis.design, weight) * fit.model.copies**0.5
    return gain > SLIGHT / 5  # a smaller model's weights may make it a few times more


def _excess(designs: list[Design], weight: Array, peak: Any, copies: int = 1) -> float:
    """Of the statistic's mean over its df, as a share; 0 if it hardly matters."""
    smaller, larger = (_gain(design, weight, peak) for design in designs)
    extra = designs[1].width - designs[0].width
    excess = (larger - smaller) / extra
    return excess if excess * (extra * copies) ** 0.5 > SLIGHT else 0.0


def _for_events(
    designs: list[Design], weight: Array, v: Any, binary: bool, copies: int = 1
) -> float:
    """The factor for counts or proportions, whose unit variances are v."""
    b = _excess(designs, weight, 1 / (1 - 3 * v) if binary else 1, copies)
    return 1 + b + b**2


def factor_for_mean(fit: "Fit", smaller: "Submodel", larger: "Submodel") -> float:
    """For terms of the mean, from the smaller model's predictor."""
    if not fit.is_sparse:
        return 1.0
    designs = [smaller.basis.design, larger.basis.design]
    eta = designs[0].predictor(smaller.fit.theta)
    weight, v = events(fit, eta if smaller.shift is None else eta + smaller.shift)
    binary = fit.likelihood.family.support != "count"
    return _for_events(designs, weight, v, binary, fit.model.copies)


def factor_for_scale(fit: "Fit", scale: float) -> float:
    """By which Pearson's `scale` runs low, if a level's events come in a few clumps.

    A clump raises its own fitted variance. For a cell of counts, the shortfall is
    scale - 1 over the cell's total, and for chances (1 - 2 mu)^2 times as much.
    """
    if not (scale > fit.event_size and fit.is_sparse):
        return 1.0
    weight, v = events(fit, fit.predictors[0])
    skew = 1 if fit.likelihood.family.support == "count" else 1 - 4 * v
    excess = (scale - fit.event_size) / max(fit.pearson_scale, fit.event_size)
    shortfalls = excess * skew * _variances(fit.basis.design, weight)
    count = fit.rows.repeats * ~fit.at_an_end
    b = count @ np.minimum(shortfalls, 1) / count.sum()
    return float(1 + b) if b > NOTABLE else 1.0


def factor_for_formula(smaller: "Fit", larger: "Fit", part: str) -> float:
    """For terms of the zero or the dispersion formula.

    A residual df is worth half an event, which gives Bartlett's test of variances.
    """
    bases = smaller.regression.bases, larger.regression.bases
    count = larger.rows.repeats
    designs = [x[part].design if part in x else Constant.over(count) for x in bases]
    if part == "dispersion":
        return 1 + _excess(designs, count * larger.df_resid / larger.nobs / 2, np.inf)
    v = expit(smaller.predictors[1]) * expit(-smaller.predictors[1])
    return _for_events(designs, count * v, v, binary=True)


def noted(factor: float) -> str:
    """What a test says of its factor."""
    return f", with Bartlett's factor {factor:.2f}" if factor > 1 else ""
