"""Bartlett's correction of a likelihood ratio from sparse counts: chapter 6.

A Poisson count with mean mu has an expected deviance of about 1 + 1 / (6 mu), where
1 / mu is the variance of its logarithm. In a regression, a row of leverage h stands
for that share of one such cell, and the variance is that of its fitted log or logit.
So a model's fitted coefficients gain sum(h * variance) / 6 more than their number.

That is the exact first-order term for a Poisson factor. For an even chance it is a
third too large. That, and a term in its square, were found by simulation to make up for
the higher orders. The expected deviance peaks at about one expected event, or one trial
of an even chance, and falls beyond.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from glmtext.algebra.design import Constant, Design
from glmtext.arrays import Array
from glmtext.fitting.newton import made_positive
from glmtext.likelihoods.categories import Ordinal

if TYPE_CHECKING:
    from glmtext.inference.anova import Submodel
    from glmtext.inference.fit import Fit

SLIGHT = 0.05  # an excess, times the root of the df, that raises a size of 5% to 5.5%


def _unit_variances(fit: "Fit", eta: Array) -> Any:
    """V(mu). Categories are taken as binary, by their overall shares."""
    rows = fit.likelihood
    if not rows.categories:
        return rows.family.variance(rows.inverse(eta))
    shares = np.bincount(rows.y.astype(int), fit.rows.repeats * rows.precision)
    shares = shares[shares > 0] / shares.sum()
    if isinstance(rows, Ordinal):
        return np.max(shares.cumsum() * (1 - shares.cumsum()))
    return 1 / np.mean(1 / (shares * (1 - shares)))


def _excess(designs: list[Design], weight: Array, peak: Any, copies: int = 1) -> float:
    """Of the statistic's mean over its df, as a share; 0 if it hardly matters."""
    gains = []
    for design in designs:
        variance = design.leverage(made_positive(design.gram(weight)))
        gains.append(weight * variance @ np.clip(2 * peak - variance, -3, variance) / 6)
    extra = designs[1].width - designs[0].width
    excess = float(gains[1] - gains[0]) / extra
    return excess if excess * (extra * copies) ** 0.5 > SLIGHT else 0.0


def _for_events(
    designs: list[Design], size: Array, v: Any, binary: bool, copies: int = 1
) -> float:
    """The factor for rows of this size, whose unit variances are v."""
    b = _excess(designs, size * v, 1 / (1 - 3 * v) if binary else 1, copies)
    return 1 + b + b**2


def factor_for_mean(fit: "Fit", smaller: "Submodel", larger: "Submodel") -> float:
    """For terms of the mean, from the smaller model's predictor."""
    rows, designs = fit.likelihood, [smaller.basis.design, larger.basis.design]
    if not rows.family.discrete or fit.regression.robust:
        return 1.0
    shift = 0 if smaller.shift is None else smaller.shift
    v = _unit_variances(fit, designs[0].predictor(smaller.theta) + shift)
    size = fit.rows.repeats * rows.precision / np.fmax(fit.pearson_scale, 1)
    binary = rows.family.support != "count"
    return _for_events(designs, size, v, binary, fit.model.copies)


def factor_for_formula(smaller: "Fit", larger: "Fit", part: str) -> float:
    """For terms of the zero or the dispersion formula.

    A residual df is worth half an event, which gives Bartlett's test of variances.
    """
    bases = smaller.regression.bases, larger.regression.bases
    count = larger.rows.repeats
    designs = [x[part].design if part in x else Constant.over(count) for x in bases]
    if part == "dispersion":
        return 1 + _excess(designs, count * larger.df_resid / larger.nobs / 2, np.inf)
    zeta = smaller.predictors[1]
    return _for_events(designs, count, expit(zeta) * expit(-zeta), binary=True)


def noted(factor: float) -> str:
    """What a test says of its factor."""
    return f", with Bartlett's factor {factor:.2f}" if factor > 1 else ""
