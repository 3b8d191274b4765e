"""Random small GLMs, each checked against a direct optimiser.

    python tests/random_models.py FIRST_SEED LAST_SEED

prints each model that crashes, warns through numpy, misses the maximum, or is
wrong about separation. The likelihoods here share no code with the library.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from direct import INVERSES
from scipy import optimize, special

import glmtext as gt

LINKS = {
    "normal": ["identity", "log"],
    "poisson": ["log", "log", "identity", "sqrt"],
    "binomial": ["logit", "logit", "probit", "cloglog", "log", "identity"],
    "gamma": ["log", "log", "inverse", "identity"],
    "inverse_gaussian": ["log", "inverse_squared"],
    "negative_binomial": ["log", "log", "log", "sqrt"],
    "beta_binomial": ["logit", "logit", "cloglog"],
    "student_t": ["identity"],
    "ordinal": ["logit", "probit", "cloglog"],
    "multinomial": ["logit"],
}


def draw(seed):
    """A family, a link, a frame, and its columns in standard units."""
    rng = np.random.default_rng(seed)
    family = rng.choice(list(LINKS)).item()
    n = int(rng.integers(20 if family == "student_t" else 7, 50))
    u, g = rng.normal(size=n), rng.permutation(np.arange(n) % 3)
    x = np.column_stack([np.ones(n), u, g == 1, g == 2])
    eta = x @ rng.normal(0, rng.choice([0.2, 0.7, 1.5]), 4)
    mu, p = np.exp(eta) * rng.choice([0.3, 3, 100]), special.expit(eta)
    shape, unit = rng.choice([0.7, 3, 50]), 10.0 ** rng.integers(-6, 7)
    trials = rng.integers(1, rng.choice([2, 6, 60]), n) + (family == "beta_binomial")
    y = {
        "normal": unit * rng.normal(mu, mu.mean() / 4),
        "poisson": rng.poisson(mu),
        "binomial": rng.binomial(trials, p),
        "gamma": unit * rng.gamma(shape, mu / shape),
        "inverse_gaussian": unit * rng.wald(mu, shape * mu.mean()),
        "negative_binomial": rng.poisson(rng.gamma(shape, mu / shape)),
        "beta_binomial": rng.binomial(trials, rng.beta(shape * p, shape * (1 - p))),
        "student_t": unit * (eta + rng.standard_t(1 + shape, n)),
    }.get(family, np.digitize(2 * eta + rng.logistic(size=n), [-1, 0.3, 1.5]))
    covariate = (u + rng.choice([0, 2000])) * 10.0 ** rng.integers(-6, 7)
    data = pd.DataFrame({"y": y, "n": trials, "x": covariate, "g": g})
    return family, rng.choice(LINKS[family]).item(), data, x


def log_likelihood(family, link, data, x, v):
    """Of the coefficients on x, followed by any other parameters."""
    y, n, k, xlogy = data.y.to_numpy(), data.n.to_numpy(), len(data), special.xlogy
    code = np.unique(y, return_inverse=True)[1]
    if family == "multinomial":
        eta = np.column_stack([np.zeros(k), x @ v.reshape(-1, 4).T])
        return special.log_softmax(eta, axis=1)[np.arange(k), code].sum()
    if family == "ordinal":
        cuts, eta = np.array([-np.inf, *v[3:], np.inf]), x[:, 1:] @ v[:3]
        cdf = INVERSES[link]
        return np.log(cdf(cuts[code + 1] - eta) - cdf(cuts[code] - eta)).sum()
    mu, a = INVERSES[link](x @ v[:4]), np.exp(np.minimum(v[4:], 12))
    if family not in ("normal", "student_t") and not np.all(mu >= 0):
        return np.nan
    if "binomial" in family and family != "negative_binomial" and mu.max() > 1:
        return np.nan
    lg, lb = special.gammaln, special.betaln
    choose = -np.log(n + 1) - lb(y + 1, n - y + 1)
    terms = {
        "normal": lambda: (
            -np.log(2 * np.pi * np.e * np.mean((y - mu) ** 2)) / 2 + 0 * y
        ),
        "poisson": lambda: xlogy(y, mu) - mu - lg(y + 1),
        "binomial": lambda: choose + xlogy(y, mu) + xlogy(n - y, 1 - mu),
        "gamma": lambda: a * np.log(a * y / mu) - a * y / mu - np.log(y) - lg(a),
        "inverse_gaussian": lambda: (
            -np.log(2 * np.pi * np.e * y**3 * np.mean((y / mu - 1) ** 2 / y)) / 2
        ),
        "negative_binomial": lambda: (
            xlogy(y, mu / (a + mu))
            - a * np.log1p(mu / a)
            - lb(a, y + 1)
            - np.log(a + y)
        ),
        "beta_binomial": lambda: (
            choose + lb(a * mu + y, a * (1 - mu) + n - y) - lb(a * mu, a * (1 - mu))
        ),
        "student_t": lambda: (
            -(a[0] + 1.5) / 2 * np.log1p((y - mu) ** 2 / a[1] / (a[0] + 0.5))
            - np.log(a[1] * (a[0] + 0.5)) / 2
            - lb(0.5, (a[0] + 0.5) / 2)
        ),
    }
    return terms[family]().sum()


def direct_maximum(family, link, data, x):
    """A quasi-Newton search from a flat fit."""
    size = data.y.nunique()
    unit = 1.0
    if family in ("normal", "gamma", "inverse_gaussian", "student_t"):
        unit = data.y.abs().mean()
        data = data.assign(y=data.y / unit)
    if family == "multinomial":
        start = np.zeros(4 * (size - 1))
    elif family == "ordinal":
        start = np.append(np.zeros(3), np.linspace(-0.5, 0.5, size - 1))
    else:
        mean = (
            0.4
            if family in ("binomial", "beta_binomial")
            else data.y.abs().mean() + 0.1
        )
        others = {
            "gamma": 1,
            "negative_binomial": 1,
            "beta_binomial": 1,
            "student_t": 2,
        }
        start = np.zeros(4 + others.get(family, 0))
        start[0] = gt.links.LINKS[link].link(mean)

    def loss(v):
        value = log_likelihood(family, link, data, x, v)
        return -value if np.isfinite(value) else 1e10

    best = optimize.minimize(loss, start, method="SLSQP", tol=1e-7)
    return -best.fun - len(data) * np.log(unit)


def is_separated(family, data, x):
    """One linear programme on all the rows."""
    sign = 1.0 * (data.y == data.n) * (family == "binomial") - (data.y == 0)
    rows, fixed = sign.to_numpy()[:, None] * x, x[sign == 0]
    best = optimize.linprog(
        -rows.sum(axis=0), -rows, np.zeros(len(x)), fixed, np.zeros(len(fixed)), (-1, 1)
    )
    return best.fun < -1e-7


def outcome(seed):
    """ "fitted", "separated" or "refused"; anything else describes a fault."""
    family, link, data, x = draw(seed)
    trials = "n" if family in ("binomial", "beta_binomial") else None
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", gt.DataWarning)
        try:
            fit = gt.glm("y ~ x + C(g)", data, family, link, trials=trials)
        except gt.DataError:
            return "refused"
        except gt.ConvergenceError as error:
            return (
                "refused" if "t likelihood has no maximum" in str(error) else str(error)
            )
        str(fit), fit.residuals("quantile"), fit.influence()
        fit.predict_interval(data)
        if seed % 4 == 0:
            fit.anova()
            limits = fit.conf_int(method="profile", names=fit.params.index[:2])
            inside = fit.params[:2].between(limits.lower - 1e-9, limits.upper + 1e-9)
            if not inside.all():
                return "the profile interval leaves out the estimate"
    with np.errstate(all="ignore"):
        if (gap := direct_maximum(family, link, data, x) - fit.llf) > 1e-5:
            return f"missed the maximum by {gap:.2g}"
    separated = bool(np.isinf(fit.params).any())
    unbounded = (family, link) == ("poisson", "log") or (
        family == "binomial" and link not in ("log", "identity")
    )
    if unbounded and separated != is_separated(family, data, x):
        return "wrong about separation"
    return "separated" if separated else "fitted"


if __name__ == "__main__":
    tally = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            result = outcome(seed)
        except Exception as error:
            result = repr(error)[:70]
        if result not in ("fitted", "separated", "refused"):
            print(seed, *draw(seed)[:2], result, flush=True)
            result = "faults"
        tally[result] += 1
    print(dict(tally))
