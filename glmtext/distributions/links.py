"""Link functions, eta = g(mu): chapter 5, "Fitting by IRLS"."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from glmtext.arrays import Array, Function
from glmtext.messages import check_choice

#: A function's value and its first two derivatives.
Curve = tuple[Any, Any, Any]


@dataclass(frozen=True, repr=False)
class Link:
    """A monotone map from the mean to the linear predictor.

    Parameters
    ----------
    name
        What summaries call it.
    link
        eta as a function of mu.
    inverse
        mu as a function of eta; NaN where no mean corresponds to eta.
    derivative
        dmu/deta as a function of eta.
    curvature
        Optional: the derivative of log|dmu/deta|, for the observed information.
        Without it, `derivative` is differenced.
    complement
        Optional: 1 - mu as a function of eta, for probabilities close to 1.
    log_odds
        Optional: logit(mu) and its first two derivatives, as a function of eta,
        for tails so far out that probabilities underflow.

    Examples
    --------
    >>> import numpy as np
    >>> import glmtext as gt
    >>> cauchit = gt.Link(
    ...     "cauchit",
    ...     link=lambda p: np.tan(np.pi * (p - 0.5)),
    ...     inverse=lambda eta: 0.5 + np.arctan(eta) / np.pi,
    ...     derivative=lambda eta: 1 / (np.pi * (1 + eta**2)),
    ... )
    >>> float(cauchit.inverse(1.0))
    0.75
    """

    name: str
    link: Function
    inverse: Function
    derivative: Function
    curvature: Function | None = None
    complement: Function | None = None
    log_odds: Callable[[Array], Curve] | None = None

    def __repr__(self) -> str:
        return f"Link({self.name!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Copy or pickle one of our own links by its name."""
        if LINKS.get(self.name) is self:
            return get_link, (self.name,)
        return super().__reduce_ex__(protocol)

    def bend(self, eta: Array) -> Array:
        """The second derivative of mu over its first."""
        if self.curvature:
            return self.curvature(eta)
        h = 1e-5 * (np.abs(eta) + 0.01 * np.abs(eta).mean()) + 1e-300
        above, below = self.derivative(eta + h), self.derivative(eta - h)
        return np.nan_to_num(np.log(above / below) / (2 * h), posinf=0, neginf=0)

    def probabilities(self, eta: Array) -> tuple[Array, Array]:
        """The mean p and its complement 1 - p, each accurate when small."""
        p = self.inverse(eta)
        return p, self.complement(eta) if self.complement else 1 - p

    def on(self, scale: "Link", eta: Array) -> Curve:
        """The mean, its log or its logit, according to `scale`; NaN if invalid."""
        if scale is logit and self.log_odds:
            return self.log_odds(eta)
        p, q = self.probabilities(eta)
        slope = self.derivative(eta)
        bend = self.bend(eta)
        if scale is identity:
            return p, slope, slope * bend
        p = np.where(p == 0, 1e-300, p)
        if scale is log:
            return np.log(p), slope / p, slope / p * (bend - slope / p)
        q = np.where(q == 0, 1e-16, q)
        rate = slope / (p * q)
        return np.log(p) - np.log(q), rate, rate * (bend - rate * (q - p))


def _probit_odds(eta: Array) -> Curve:
    yes, no = (np.sqrt(2 / np.pi) / special.erfcx(t / np.sqrt(2)) for t in (-eta, eta))
    value = special.log_ndtr(eta) - special.log_ndtr(-eta)
    return value, yes + no, no * (no - eta) - yes * (yes + eta)


def _cloglog_odds(eta: Array) -> Curve:
    hazard = np.exp(np.clip(eta, -600, 300))
    p = -np.expm1(-hazard)
    value = hazard + np.log(p) + np.minimum(eta + 600, 0)
    return value, hazard / p, hazard / p * (1 - hazard / np.expm1(hazard))


identity = Link(
    "identity",
    link=lambda mu: mu,
    inverse=lambda eta: eta,
    derivative=np.ones_like,
    curvature=np.zeros_like,
)
log = Link(
    "log",
    link=np.log,
    inverse=np.exp,
    derivative=np.exp,
    curvature=np.ones_like,
    complement=lambda eta: -np.expm1(eta),
)
logit = Link(
    "logit",
    link=special.logit,
    inverse=special.expit,
    derivative=lambda eta: 0.25 / np.cosh(eta / 2) ** 2,
    curvature=lambda eta: -np.tanh(eta / 2),
    complement=lambda eta: special.expit(-eta),
)
probit = Link(
    "probit",
    link=special.ndtri,
    inverse=special.ndtr,
    derivative=lambda eta: np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi),
    curvature=lambda eta: -eta,
    complement=lambda eta: special.ndtr(-eta),
    log_odds=_probit_odds,
)
cloglog = Link(
    "cloglog",
    link=lambda mu: np.log(-np.log1p(-mu)),
    inverse=lambda eta: -np.expm1(-np.exp(eta)),
    derivative=lambda eta: np.exp(eta - np.exp(eta)),
    curvature=lambda eta: -np.expm1(np.minimum(eta, 100)),
    complement=lambda eta: np.exp(-np.exp(eta)),
    log_odds=_cloglog_odds,
)
inverse = Link(
    "inverse",
    link=lambda mu: 1 / mu,
    inverse=lambda eta: 1 / eta,
    derivative=lambda eta: -1 / eta**2,
    curvature=lambda eta: -2 / eta,
)
inverse_squared = Link(
    "inverse_squared",
    link=lambda mu: 1 / mu**2,
    inverse=lambda eta: 1 / np.sqrt(eta),
    derivative=lambda eta: -0.5 / eta**1.5,
    curvature=lambda eta: -1.5 / eta,
)
sqrt = Link(
    "sqrt",
    link=np.sqrt,
    inverse=lambda eta: np.where(eta >= 0, eta, np.nan) ** 2,
    derivative=lambda eta: 2 * eta,
    curvature=lambda eta: 1 / eta,
)

_BUILT_IN = (identity, log, logit, probit, cloglog, inverse, inverse_squared, sqrt)
LINKS = {link.name: link for link in _BUILT_IN}


def get_link(link: str | Link) -> Link:
    """The link with this name, or the reader's own link unchanged."""
    if isinstance(link, Link):
        return link
    check_choice("link", link, LINKS)
    return LINKS[link]
