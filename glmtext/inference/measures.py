"""The deviance and the log-likelihood of a fit: chapters 4 and 6."""

from typing import TYPE_CHECKING, Any

import numpy as np

from glmtext.algebra.basis import Basis
from glmtext.arrays import Array
from glmtext.fitting.starts import maximum, plain
from glmtext.inference.residuals import moments

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


def deviances(fit: "Fit") -> Array:
    """Each row's share of the deviance."""
    return fit.likelihood.deviances(*fit.predictors) * fit.inner_scale


def deviance(fit: "Fit") -> float:
    """Twice the log-likelihood ratio against a mean for each row, unscaled."""
    return float(fit.rows.repeats @ fit.deviances)


def null_deviance(fit: "Fit") -> float:
    """The deviance with the intercept, if any, and the offset alone."""
    model = fit.regression.with_mean(Basis.of(fit.basis.matrix.with_terms([]))).model
    if fit.likelihood.categories or len(model.designs) == 1:
        return maximum(model).deviance * fit.inner_scale
    held = model.given(model.designs[0], None, *fit.predictors[1:])
    best = held.maximise(maximum(plain(model)).theta)
    each = fit.likelihood.deviances(*held.predictors(best.theta))
    return float(fit.rows.repeats @ each) * fit.inner_scale


def pearson_chi2(fit: "Fit") -> float:
    """The sum of the squared Pearson residuals."""
    if fit.likelihood.categories:
        return float(fit.rows.repeats @ np.sum(fit.residuals("pearson") ** 2, axis=1))
    residual, variance = moments(fit)
    return float(fit.rows.repeats @ (residual**2 / variance))


def _llf(fit: "Fit", deviance: float) -> float:
    """From minus twice its variable part."""
    return float(fit.rows.repeats @ fit.likelihood.constant - deviance / 2)


def _llf_at(fit: "Fit", phi: float) -> float:
    """Of a GLM that was fitted without its dispersion, at this value of it."""
    rows: Any = fit.likelihood
    saturated = np.sum(fit.rows.repeats * rows.saturated(np.log(phi))[0])
    return _llf(fit, fit.deviance / phi - 2 * saturated)


def marginal_llf(fit: "Fit") -> float:
    """The unrestricted log-likelihood, whatever the method."""
    if fit.quasi:
        return np.nan
    if fit.estimates_scale:
        exact = not (fit.deviance > 0 and fit.pearson_scale > 0)
        return np.inf if exact else _llf_at(fit, fit.ml_dispersion)
    by_ml = fit.regression.method == "ml"
    return _llf(
        fit, (fit.estimate.point if by_ml else fit.objective(fit.theta)).deviance
    )


def restricted_llf(fit: "Fit") -> float:
    """Cox and Reid's, with the units of the coefficients taken out."""
    units = fit.basis.gram.logdet / 2
    if fit.dispersions.any():
        return _llf(fit, fit.restricted_peak.deviance) + units
    phi, value = 1.0, fit.llf
    if fit.estimates_scale:
        phi = fit.ml_dispersion * fit.nobs / fit.df_resid
        value = _llf_at(fit, phi)
    pivots = fit.covariance.information.pivots
    return value - np.log(pivots / (2 * np.pi * phi)).sum() / 2 + units


def llf(fit: "Fit") -> float:
    """The full log-likelihood, maximised over any dispersion; for REML, restricted."""
    if fit.regression.method != "reml" or fit.estimate.restricted is None:
        return fit.marginal_llf
    basis, separation, kept = fit.basis, fit.mean_part.separation, fit.basis.kept
    finite = kept & ~separation.free[: len(kept)] if separation else kept
    jacobian = basis.contrasts.toarray()[np.ix_(finite, basis.on_design(finite))]
    units = np.linalg.slogdet(jacobian).logabsdet  # those of the formula's coefficients
    return _llf(fit, fit.estimate.restricted.deviance) + float(units)


def aic(fit: "Fit") -> float:
    """-2 llf + 2 parameters. For REML, llf is here the unrestricted one."""
    return -2 * fit.marginal_llf + 2 * fit.n_parameters


def bic(fit: "Fit") -> float:
    """As `aic`, with log(nobs) for each parameter."""
    return -2 * fit.marginal_llf + float(np.log(fit.nobs)) * fit.n_parameters
