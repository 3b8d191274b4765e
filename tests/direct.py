"""Simulated studies, and their likelihoods written directly with scipy.

Nothing here shares code with the library. A `Response` is a family with its link and
zeros. Its extra parameters are log phi, log alpha or logit rho, then logit pi; an
ordinal response has its thresholds there.
"""

from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

import glmtext as gt

INVERSES = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: eta**-0.5,
    "sqrt": lambda eta: np.where(eta >= 0, eta**2, np.nan),
}
CONTINUOUS = ("normal", "gamma", "inverse_gaussian", "student_t")
MIXTURES = ("negative_binomial", "beta_binomial")
CATEGORIES = ("ordinal", "multinomial")
CONJUGATE = {
    "poisson": "gamma",
    "negative_binomial": "gamma",
    "binomial": "beta",
    "beta_binomial": "beta",
    "gamma": "inverse gamma",
}


class Response(NamedTuple):
    family: str
    link: str
    random: str = "normal"
    zeros: str | None = None

    def __str__(self):
        return "-".join(filter(None, self))

    @property
    def effects(self):
        return CONJUGATE[self.family] if self.random == "conjugate" else "normal"

    def fit(self, formula, data, **options):
        """By `hglm` if there are random terms. Column n gives each row's size."""
        if self.family in ("binomial", "beta_binomial"):
            options["trials"] = "n"
        elif self.family in CONTINUOUS:
            options["weights"] = "n"
        if "|" in formula:
            options["random"] = self.random
        function = gt.hglm if "|" in formula else gt.glm
        return function(
            formula, data, self.family, self.link, zeros=self.zeros, **options
        )

    def law(self, eta, n, extra):
        """Of the response, before any change to its zeros."""
        mu, phi = INVERSES[self.link](eta), np.exp(extra[0]) if len(extra) else 1
        inside = np.clip(mu, 1e-15, 1 - 1e-15)
        return {
            "normal": lambda: (stats.norm, mu, np.sqrt(phi / n)),
            "student_t": lambda: (stats.t, 4, mu, np.sqrt(phi / n)),
            "gamma": lambda: (stats.gamma, n / phi, 0, mu * phi / n),
            "inverse_gaussian": lambda: (stats.invgauss, mu * phi / n, 0, n / phi),
            "poisson": lambda: (stats.poisson, mu),
            "negative_binomial": lambda: (stats.nbinom, 1 / phi, 1 / (1 + phi * mu)),
            "binomial": lambda: (stats.binom, n, inside),
            "beta_binomial": lambda: (
                stats.betabinom,
                n,
                inside / phi,
                (1 - inside) / phi,
            ),
        }[self.family]()

    def draw(self, rng, eta, n):
        if self.family in CATEGORIES:
            return np.digitize(eta + rng.logistic(size=len(eta)), [-0.7, 0.6, 1.7])
        law, *arguments = self.law(eta, n, [-1.2])
        if not self.zeros:
            return law.rvs(*arguments, random_state=rng)
        none = law.pmf(0, *arguments) * (self.zeros != "inflated")
        y = law.ppf(rng.uniform(none, 1, len(eta)), *arguments)
        return y * (rng.random(len(eta)) > 0.25 * (self.zeros != "truncated"))

    @np.errstate(all="ignore")
    def log_rows(self, data, eta, extra):
        """The log-likelihood of each row, along the last axis of eta."""
        y, n = data.y.to_numpy(), data.n.to_numpy()
        if self.family == "ordinal":
            cuts, cdf = np.r_[-np.inf, extra, np.inf], INVERSES[self.link]
            logs = np.log(cdf(cuts[y + 1] - eta) - cdf(cuts[y] - eta))
        else:
            law, *arguments = self.law(eta, n, extra)
            density = law.logpdf if self.family in CONTINUOUS else law.logpmf
            logs = density(y, *arguments)
        if self.zeros in ("hurdle", "truncated"):
            kept = -np.expm1(density(0, *arguments))
            logs = np.where((y > 0) & (kept > 1e-11), logs - np.log(kept), -np.inf)
            logs = np.where((y == 1) & (kept <= 1e-11), 0, logs)
        if self.zeros in ("hurdle", "inflated"):
            pi = special.expit(extra[-1])
            logs = np.logaddexp(np.log(pi * (y == 0)), np.log1p(-pi) + logs)
        return np.maximum(np.nan_to_num(logs, nan=-1e4, posinf=-1e4), -1e4)

    def estimates(self, fit):
        """The intercept and the slope of x, then the extra parameters."""
        if self.family == "ordinal":
            return np.r_[0, fit.params]
        extra = []
        if self.family in CONTINUOUS:
            extra.append(np.log(fit.scale))
        if self.family in MIXTURES:
            rho = fit.overdispersion * (self.family == "beta_binomial")
            extra.append(np.log(max(fit.overdispersion, 1e-7) / (1 - rho)))
        if self.zeros in ("hurdle", "inflated"):
            extra.append(fit.coefficients("zero").estimate.iloc[0])
        return np.r_[fit.params, extra]


NORMAL = Response("normal", "identity")
POISSON = Response("poisson", "log")
BINOMIAL = Response("binomial", "logit")
WITH_NORMAL_EFFECTS = [
    NORMAL,
    POISSON,
    BINOMIAL,
    Response("binomial", "probit"),
    Response("binomial", "cloglog"),
    Response("gamma", "log"),
    Response("inverse_gaussian", "log"),
    Response("negative_binomial", "log"),
    Response("beta_binomial", "logit"),
    Response("ordinal", "logit"),
    Response("poisson", "log", zeros="inflated"),
    Response("poisson", "log", zeros="truncated"),
    Response("negative_binomial", "log", zeros="hurdle"),
]
WITH_CONJUGATE_EFFECTS = [
    Response("poisson", "log", "conjugate"),
    Response("binomial", "logit", "conjugate"),
    Response("gamma", "log", "conjugate"),
    Response("negative_binomial", "log", "conjugate"),
    Response("beta_binomial", "logit", "conjugate"),
    Response("poisson", "log", "conjugate", "inflated"),
    Response("poisson", "log", "conjugate", "hurdle"),
]
RESPONSES = WITH_NORMAL_EFFECTS + WITH_CONJUGATE_EFFECTS


def study(response, shape=(10, 2, 4), sd=(0.7, 0.6), crossed=0.0, slope=0.0, seed=1):
    """Groups a, b, ... nested as in `shape`, with h crossed and a slope of x in a."""
    rng, size = np.random.default_rng(seed), np.prod(shape)
    row, x = np.arange(size), rng.normal(size=size)
    data = pd.DataFrame({"x": x, "z": rng.normal(size=size), "h": row % 3})
    data["f"], data["n"] = rng.choice(list("pqr"), size), rng.integers(3, 9, size)
    eta = 0.5 + 0.4 * x + crossed * np.array([-1.3, 0.2, 1.1])[data.h]
    for k, name in enumerate("abcd"[: len(shape) - 1]):
        data[name] = codes = row // np.prod(shape[k + 1 :])
        eta += rng.normal(0, sd[k], codes.max() + 1)[codes]
    eta += slope * x * rng.normal(size=shape[0])[data.a]
    return data.assign(y=response.draw(rng, eta, data.n.to_numpy()))


def log_prior(law, v, phi):
    """The density of v, from the law of u that the documentation states."""
    a = 1 / phi
    if law == "normal":
        return stats.norm.logpdf(v, 0, np.sqrt(phi))
    if law == "gamma":
        return stats.loggamma.logpdf(v + np.log(a), a)
    if law == "inverse gamma":
        return stats.loggamma.logpdf(np.log(a) - v, a + 1)
    logs = special.log_expit(v) + special.log_expit(-v)
    return a / 2 * logs - special.betaln(a / 2, a / 2)


def masses(law, v, phi):
    """The chances of the points of an even grid that passes through 0."""
    if phi == 0:
        return 1.0 * (np.abs(v) < 1e-9)
    return special.softmax(log_prior(law, v, phi))


def by_group(logs, codes):
    return logs @ np.eye(codes.max() + 1)[codes]


def nested_llf(response, data, names, own, phis, step=0.06, reach=14):
    """On a grid for the sum of the effects, from the innermost groups outwards."""
    v = step * np.arange(-round(reach / step), round(reach / step) + 1)
    eta = own[0] + own[1] * data.x.to_numpy() + v[:, None]
    logs, members = response.log_rows(data, eta, own[2:]), data
    for name, phi in zip(names[::-1], phis[::-1], strict=True):
        logs = by_group(logs, members[name].to_numpy())
        mass = masses(response.effects, step * np.arange(1 - len(v), len(v)), phi)
        moves = linalg.toeplitz(mass[len(v) - 1 :: -1], mass[len(v) - 1 :])
        top, members = logs.max(axis=0), members.drop_duplicates(name)
        logs = np.log(moves @ np.exp(logs - top) + 1e-300) + top
    return logs[len(v) // 2].sum()


def crossed_llf(response, data, own, phis, step=0.15, reach=32):
    """Of (1|a) + (1|h): a grid for h's three effects, and within it one for each a."""
    k = np.arange(-reach, reach + 1)
    sums = step * np.arange(-2 * reach, 2 * reach + 1)
    eta = own[0] + own[1] * data.x.to_numpy() + sums[:, None]
    cells = by_group(
        response.log_rows(data, eta, own[2:]), (3 * data.a + data.h).to_numpy()
    )
    of_a, of_h = (masses(response.effects, step * k, phi) for phi in phis)
    total, top = np.einsum("i,j,k->ijk", of_h, of_h, of_h), cells.max(axis=0)
    tables = np.exp(cells - top).T[:, np.add.outer(k, k) + 2 * reach]
    for p, q, r in tables.reshape(-1, 3, len(k), len(k)):
        total *= (p[:, None] * q) @ (of_a[:, None] * r)
    return np.log(total.sum()) + top.sum()


def slopes_llf(response, data, columns, own, root, points=41):
    """Of correlated effects in a, on a grid for the standard normals behind them."""
    u = np.array(list(product(np.linspace(-5, 5, points), repeat=len(root))))
    u = u[np.sum(u**2, axis=1) <= 25]
    eta = own[0] + own[1] * data.x.to_numpy() + u @ (columns @ root).T
    logs = by_group(response.log_rows(data, eta, own[2:]), data.a.to_numpy())
    mass = special.log_softmax(-np.sum(u**2, axis=1) / 2)
    return special.logsumexp(logs + mass[:, None], axis=0).sum()


def gradient(function, at, step=1e-3):
    moves = step * np.eye(len(at))
    return np.array([function(at + a) - function(at - a) for a in moves]) / (2 * step)


def slope(function, at, step=1e-3):
    """Along one direction that involves every parameter."""
    move = step * np.cos(np.arange(len(at)))
    return (function(at + move) - function(at - move)) / (2 * step)


def gradient_and_hessian(function, at, step=3e-3):
    moves, middle = step * np.eye(len(at)), function(at)
    up, down = (np.array([function(at + s * a) for a in moves]) for s in (1, -1))
    own = up + down - 2 * middle
    hessian = np.diag(own)
    for i, j in combinations_with_replacement(range(len(at)), 2):
        if i != j:
            move = moves[i] + moves[j]
            both = function(at + move) + function(at - move) - 2 * middle
            hessian[i, j] = hessian[j, i] = (both - own[i] - own[j]) / 2
    return (up - down) / (2 * step), hessian / step**2
