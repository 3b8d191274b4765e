"""A fit's scale and its overdispersion: chapters 6, 11 and 13."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from glmtext.arrays import quiet
from glmtext.distributions import families
from glmtext.fitting.newton import Hold
from glmtext.fitting.search import search
from glmtext.inference.bartlett import NOTABLE, factor_for_scale
from glmtext.inference.calibration import Covariance
from glmtext.inference.groups import dispersion_limits
from glmtext.inference.reference import Amended, Test, critical_value, f_tail
from glmtext.inference.residuals import moments
from glmtext.inference.sandwich import clusters
from glmtext.likelihoods.base import known_value
from glmtext.likelihoods.student_t import StudentT

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


def pearson_scale(fit: "Fit") -> float:
    """The part of `scale` that is estimated after the fit: 1, unless in a GLM."""
    if not fit.estimates_scale:
        return 1.0
    if not fit.df_resid:
        return np.nan
    return 0.0 if is_exact(fit) else fit.pearson_chi2 / fit.df_resid


def inner_scale(fit: "Fit") -> float:
    """The part of `scale` that the rows' likelihood already holds."""
    if fit.regression.searches_scale:
        return float(np.exp(fit.theta[fit.model.location]))
    return known_value(fit.regression.dispersion)


def scale(fit: "Fit") -> float:
    """The dispersion 1 / lambda: Pearson's estimate in a GLM, unless it is known.

    With random terms it is by the fit's method, and for Student's t it is sigma^2
    by maximum likelihood. With a formula for the dispersion it is 1.
    """
    return fit.pearson_scale * fit.inner_scale


def is_exact(fit: "Fit") -> bool:
    """Whether the residuals are only rounding error."""
    rows, size = fit.likelihood, np.abs(fit.rows.y)
    if fit.estimate.point.unit >= 1e-6 * np.mean(size**2 / rows.variance(size, 0, 0)):
        return False
    return bool(np.all(np.abs(moments(fit)[0]) <= 1e-14 * (size + size.mean())))


def ml_dispersion(fit: "Fit") -> float:
    """A GLM's dispersion by maximum likelihood."""
    rows: Any = fit.likelihood
    log_phi, count = np.log(fit.deviance / fit.nobs), fit.rows.repeats
    for _ in range(30):  # Newton's method, from the answer for the normal family
        _, rise, turn = rows.saturated(log_phi)
        half = fit.deviance / np.exp(log_phi) / 2
        step = (np.sum(count * rise) + half) / (half - np.sum(count * turn))
        log_phi += step
        if not abs(step) > 1e-7:
            break
    return float(np.exp(log_phi))


def cautious_scale(fit: "Fit") -> float:
    """The scale behind a GLM's limits and tests: Pearson's, unless that is unsafe.

    In a gamma cell of m rows with dispersion phi, Pearson's estimate runs low by the
    factor 1 + phi / m. A comparison within such cells varies by as much again more than
    the information says. For phi we take a quarter of the squared skewness, from the
    likelihood, since a small sample lacks the large values that Pearson's depends on.
    That expansion is not trusted beyond twice the likelihood's estimate on the df.
    For counts and proportions, it is raised if some levels have few events or none.
    """
    pearson, family = fit.pearson_scale, fit.likelihood.family
    if fit.estimates_scale and (family.discrete or fit.scale_df < fit.df_resid):
        pearson *= fit.df_resid / fit.scale_df if fit.scale_df else np.nan
        return pearson * factor_for_scale(fit, pearson)
    if family.discrete:
        return fit.event_size
    power = {families.gamma: 2, families.inverse_gaussian: 3}.get(family)
    if not (power and fit.estimates_scale and pearson > 0) or fit.quasi:
        return pearson
    rows, mu = fit.likelihood, fit.likelihood.inverse(fit.predictors[0])
    relative = np.average(rows.variance(mu) / mu**2, weights=fit.rows.repeats)
    other = fit.ml_dispersion * fit.nobs / fit.df_resid
    factor = (1 + power**2 / 4 * other * relative * fit.basis.rank / fit.nobs) ** 2
    raised = min(pearson * factor, 2 * other)
    return float(max(raised, pearson)) if factor > 1 + NOTABLE else pearson


def _place(fit: "Fit") -> int:
    """Where the s of the overdispersion lies in theta."""
    if not fit.model.roots:
        formula = "dispersion" in fit.regression.bases
        advice = "coefficients('dispersion')" if formula else "gt.lr_test of two fits"
        raise AttributeError(
            "Only a negative binomial, beta-binomial or t fit has one overdispersion, "
            f"and not if it has a formula: see {advice}."
        )
    return fit.model.roots[0]


def _from_root(fit: "Fit", root: float) -> float:
    """From its s. For the beta-binomial, sinh(s)^2 is rho / (1 - rho)."""
    proportion = fit.likelihood.family is families.binomial
    return float((np.tanh(root) if proportion else np.sinh(root)) ** 2)


def overdispersion(fit: "Fit") -> float:
    """alpha (negative binomial), rho (beta-binomial) or 1/df (t); 0 is the GLM."""
    return _from_root(fit, fit.theta[_place(fit)])


def _design_effect(fit: "Fit") -> float:
    """By which a sandwich raises the variance of the overdispersion, if it does.

    An estimate of 0 has no variance. There it is the factor by which clustering raises
    that of the scores.
    """
    if not fit.regression.robust:
        return 1.0
    row, sandwich = np.eye(len(fit.theta))[[_place(fit)]], fit.observed_covariance
    if fit.cluster and not fit.overdispersion:
        u = fit.model.derivatives(fit.theta + 1e-3 * row[0]).score[-1]
        u = u - np.average(u, weights=fit.rows.repeats)
        totals = clusters(fit).sums(u)
        return float(max(1, totals @ totals / (fit.rows.repeats @ u**2)))
    ratio = sandwich.variances(row) / Covariance(sandwich.information).variances(row)
    return float(max(ratio.item(), 1))


@quiet
def overdispersion_interval(fit: "Fit", level: float = 0.95) -> tuple[float, float]:
    """Limits for `overdispersion`, from the restricted likelihood.

    That understates a t law's heavy tails, so its upper limit is the likelihood's own.
    With sandwich errors they are widened as far as those exceed the model's.
    """
    limits = partial(dispersion_limits, fit, fit.objective)
    df = fit.calibration.df if fit.cluster else np.inf
    k, z = _place(fit), critical_value(level, df) * np.sqrt(_design_effect(fit))
    lower, upper = limits(fit.calibration.theta, k, z)
    if isinstance(fit.likelihood, StudentT):
        upper = max(upper, *limits(fit.theta, k, z, [1], restricted=False))
    return _from_root(fit, lower), _from_root(fit, upper)


@quiet
def test(fit: "Fit") -> Test:
    """The likelihood-ratio test of no overdispersion, with the boundary mixture.

    A t likelihood can gain much by passing through a few rows. So its p-value is from
    the restricted likelihood, if that gains less. With sandwich errors, the statistic
    is divided by the ratio of their variance for the overdispersion to the model's,
    and with G clusters it is referred to F on G - 1 df.
    """
    this = np.arange(len(fit.theta)) == _place(fit)
    point, _, still, _ = fit.by_ml.estimate
    edge = fit.objective.maximise(point.theta * ~this, Hold(still | this))
    rise = edge.deviance - point.deviance if fit.overdispersion else 0
    found = Amended(rise)
    if isinstance(fit.likelihood, StudentT) and rise:
        psi, hold = edge.theta[fit.dispersions], Hold(this[fit.dispersions])
        edge = search(fit.restricted, psi, hold, tolerance=1e-6)
        if (used := edge.deviance - fit.restricted_peak.deviance) < rise:
            found = Amended.restricted(used)
    if (effect := _design_effect(fit)) > 1:
        how = f"{found.how}, over a design effect of {effect:.2f}"
        found = Amended(found.statistic / effect, how)
    if fit.cluster:
        used, df = found.statistic, fit.calibration.df
        found = Amended(chdtri(1, f_tail(used, 1, df)), f"{found.how}, on {df} df")
    return found.test(rise, df=1, on_edge=1)
