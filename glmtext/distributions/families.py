"""Exponential dispersion families: chapters 3 and 4.

Y has mean mu = kappa'(theta), variance V(mu) / lam and density

    c(y, lam) exp{lam (theta y - kappa(theta))} = a(y, lam) exp{-lam d(y; mu) / 2}.

In the three discrete families Y is an average: lam Y is the count.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # which loads the slow scipy.stats only when it is first used
from scipy.special import logit, xlog1py

from glmtext.arrays import Array, Function
from glmtext.distributions import special
from glmtext.distributions.links import Link
from glmtext.messages import check_choice

#: Each kind of response, and the ends of its mean value space.
SUPPORTS = {
    "real": (-np.inf, np.inf),
    "positive": (0.0, np.inf),
    "non_negative": (0.0, np.inf),
    "count": (0.0, np.inf),
    "proportion": (0.0, 1.0),
}


@dataclass(frozen=True, repr=False)
class Family:
    """An exponential dispersion family, as a record of functions.

    The first three fields are enough to fit by quasi-likelihood.

    Parameters
    ----------
    name
        What summaries call it.
    variance
        The variance function V(mu).
    unit_deviance
        d(y, mu).
    support
        The values that Y can take: ``"real"``, ``"positive"``,
        ``"non_negative"``, ``"count"`` or ``"proportion"``. For the last two
        the precision is known; for the others it is estimated.
    link
        The default link.
    kappa, theta
        The cumulant generator, and the canonical parameter as a function of mu.
    log_density
        Of (y, mu, lam). Without it, ``llf`` and ``aic`` are NaN.
    distribution
        Of (mu, lam): a frozen scipy distribution, of the count lam Y if the
        family is discrete and of Y otherwise. Simulation, quantile residuals
        and intervals for a new observation need it.
    quadratic
        (v0, v1, v2), if V(mu) = v0 + v1 mu + v2 mu^2.

    Examples
    --------
    >>> import glmtext as gt
    >>> quartic = gt.Family(
    ...     "quartic",
    ...     variance=lambda mu: mu**4,
    ...     unit_deviance=lambda y, mu: (1 / y**2 + 2 * y / mu**3) / 3 - 1 / mu**2,
    ... )
    >>> fit = gt.glm("time ~ treat", gt.datasets.load("poisons"), family=quartic)
    >>> fit.df_resid
    44
    """

    name: str
    variance: Function
    unit_deviance: Callable[[Array, Array], Array]
    support: str = "positive"
    link: str | Link = "log"
    kappa: Function | None = None
    theta: Function | None = None
    log_density: Callable[[Any, Any, Any], Array] | None = None
    distribution: Callable[[Any, Any], Any] | None = None
    quadratic: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        check_choice("support", self.support, SUPPORTS)

    def __repr__(self) -> str:
        return f"Family({self.name!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Copy or pickle one of our own families by its name."""
        if FAMILIES.get(self.name) is self:
            return get_family, (self.name,)
        if self.name == negative_binomial.name and self.quadratic:
            return with_overdispersion, (self.quadratic[2],)
        return super().__reduce_ex__(protocol)

    @property
    def title(self) -> str:
        """The name as it is written in a sentence."""
        words = self.name.replace("_", " ")
        return words.replace("poisson", "Poisson").replace("gaussian", "Gaussian")

    @property
    def discrete(self) -> bool:
        """Whether lam Y is a count, so that lam is known."""
        return self.support in ("count", "proportion")

    @property
    def mean_space(self) -> tuple[float, float]:
        """The ends of the open interval in which mu lies."""
        return SUPPORTS[self.support]


def _log_ratio(y: Array, change: Array) -> Array:
    """y ln(1 + change). The sum rounds to 0 only if y is too small to matter."""
    return xlog1py(y, np.maximum(change, 1e-16 - 1))


def binomial_deviance(y: Array, p: Array, q: Array) -> Array:
    """The binomial unit deviance, given q = 1 - p to full accuracy."""
    residual = y * q - (1 - y) * p
    return 2 * (_log_ratio(y, residual / p) + _log_ratio(1 - y, -residual / q))


def _gamma_deviance(y: Array, mu: Array) -> Array:
    ratio = y / mu
    return 2 * (ratio - 1 - np.log(ratio))


def _gamma_density(y: Array, mu: Array, lam: Array) -> Array:
    saddle_point = (np.log(lam / (2 * np.pi)) - lam * _gamma_deviance(y, mu)) / 2
    return saddle_point - np.log(y) - special.stirling_error(lam)


def _normal_density(y: Array, mu: Any, lam: Array) -> Array:
    return (np.log(lam / (2 * np.pi)) - lam * (y - mu) ** 2) / 2


def mixed_poisson_deviance(y: Array, mu: Array, alpha: Any) -> Array:
    """The unit deviance when V(mu) = mu + alpha mu^2, for any alpha > 0."""
    change = alpha * (y - mu) / (1 + alpha * mu)
    logs = np.log1p(np.maximum(change, -0.5))
    if np.any(far := change < -0.5):  # 1 + change has lost its digits
        logs = np.where(far, np.log((1 + alpha * y) / (1 + alpha * mu)), logs)
    return 2 * (_log_ratio(y, (y - mu) / (mu * (1 + alpha * y))) - logs / alpha)


normal = Family(
    "normal",
    support="real",
    link="identity",
    kappa=lambda theta: theta**2 / 2,
    theta=lambda mu: mu,
    variance=lambda mu: mu**0,
    quadratic=(1, 0, 0),
    unit_deviance=lambda y, mu: (y - mu) ** 2,
    log_density=_normal_density,
    distribution=lambda mu, lam: scipy.stats.norm(mu, lam**-0.5),
)
poisson = Family(
    "poisson",
    support="count",
    kappa=np.exp,
    theta=np.log,
    variance=lambda mu: mu,
    quadratic=(0, 1, 0),
    unit_deviance=lambda y, mu: 2 * (_log_ratio(y, (y - mu) / mu) - (y - mu)),
    log_density=lambda y, mu, lam: special.poisson_logpmf(lam * y, lam * mu),
    distribution=lambda mu, lam: scipy.stats.poisson(lam * mu),
)
binomial = Family(
    "binomial",
    support="proportion",
    link="logit",
    kappa=lambda theta: np.logaddexp(0, theta),
    theta=logit,
    variance=lambda mu: mu * (1 - mu),
    quadratic=(0, 1, -1),
    unit_deviance=lambda y, mu: binomial_deviance(y, mu, 1 - mu),
    log_density=lambda y, mu, lam: special.binomial_logpmf(lam * y, lam, mu),
    distribution=lambda mu, lam: scipy.stats.binom(np.rint(lam).astype(int), mu),
)
gamma = Family(
    "gamma",
    kappa=lambda theta: -np.log(-theta),
    theta=lambda mu: -1 / mu,
    variance=lambda mu: mu**2,
    quadratic=(0, 0, 1),
    unit_deviance=_gamma_deviance,
    log_density=_gamma_density,
    distribution=lambda mu, lam: scipy.stats.gamma(lam, scale=mu / lam),
)
inverse_gaussian = Family(
    "inverse_gaussian",
    kappa=lambda theta: -np.sqrt(-2 * theta),
    theta=lambda mu: -1 / (2 * mu**2),
    variance=lambda mu: mu**3,
    unit_deviance=lambda y, mu: (y / mu - 1) ** 2 / y,
    log_density=lambda y, mu, lam: _normal_density(y / mu, 1, lam / y) - np.log(y),
    distribution=lambda mu, lam: scipy.stats.invgauss(mu / lam, scale=lam),
)


def with_overdispersion(alpha: float) -> Family:
    """The negative binomial family with a known alpha: V(mu) = mu + alpha mu^2.

    Examples
    --------
    >>> import glmtext as gt
    >>> geometric = gt.families.with_overdispersion(1)
    >>> float(gt.glm("y ~ 1", {"y": [0, 2, 7]}, geometric).bse.round(3).iloc[0])
    0.667
    """
    if alpha < 0:
        raise ValueError(f"alpha cannot be negative, but it is {alpha}.")
    if alpha == 0:
        return poisson

    def log_density(y: Array, mu: Array, lam: Array) -> Array:
        return special.negative_binomial_logpmf(lam * y, lam * mu, alpha / lam)

    def distribution(mu: Array, lam: Array) -> Any:
        return scipy.stats.nbinom(lam / alpha, 1 / (1 + alpha * mu))

    return Family(
        "negative_binomial",
        support="count",
        kappa=lambda theta: -np.log(-np.expm1(theta)) / alpha,
        theta=lambda mu: -np.log1p(1 / (alpha * mu)),
        variance=lambda mu: mu * (1 + alpha * mu),
        quadratic=(0, 1, alpha),
        unit_deviance=lambda y, mu: mixed_poisson_deviance(y, mu, alpha),
        log_density=log_density,
        distribution=distribution,
    )


negative_binomial = with_overdispersion(1)

_BUILT_IN = (normal, poisson, binomial, gamma, inverse_gaussian, negative_binomial)
FAMILIES = {family.name: family for family in _BUILT_IN}


def get_family(family: str | Family) -> Family:
    """The family with this name, or the reader's own family unchanged."""
    if isinstance(family, Family):
        return family
    check_choice("family", family, FAMILIES)
    return FAMILIES[family]
