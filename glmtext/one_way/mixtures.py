"""Quantiles of a mixture of conjugate laws: chapter 19."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from glmtext.arrays import Array
from glmtext.distributions.pairs import Pair
from glmtext.messages import ConvergenceError

#: For each link, the range in which floats can tell a mean from the end of its space.
REACH = {"identity": (-np.inf, np.inf), "logit": (-700.0, 36.0), "log": (-700.0, 700.0)}


def mixture_quantiles(
    pair: Pair, q: Array, w: Array, m: Array, g: Array, times: Any = 1.0
) -> Array:
    """Quantiles q of the conjugate laws in each row of m and g, mixed with weights w.

    Each column's variable is first multiplied by its own `times`, which is near 1.
    The search starts at the quantile of one law with about the mixture's moments.
    Newton's method, on the scale of the link, then takes strides that may grow, and is
    kept in a bracket.
    """
    link, variance = pair.link, pair.family.variance
    shape = len(q), len(m)
    q, m, g = np.repeat(q, len(m)), np.vstack([m] * len(q)), np.vstack([g] * len(q))
    centre = m @ (w * times)
    total = g @ (w * times) + (m * times - centre[:, None]) ** 2 @ w / variance(centre)
    unit = np.sqrt(total * variance(centre)) / link.derivative(link.link(centre))
    stride = unit if link.name == "identity" else np.minimum(unit, 1)
    x = np.clip(link.link(pair.ppf(q, centre, total)), *REACH[link.name])
    low, high = (np.full(len(x), end) for end in REACH[link.name])
    rows = np.arange(len(x))  # those that have not converged
    for count in range(1, 200):
        now = x[rows]
        at = link.inverse(now)[:, None] / times, m[rows], g[rows]
        score = ndtri(np.minimum(pair.cdf(*at) @ w, 1))  # nearly linear in x
        density = np.exp(pair.log_density(*at)) @ (w / times) * link.derivative(now)
        gap = ndtri(q[rows]) - score
        low[rows[gap > 0]], high[rows[gap < 0]] = now[gap > 0], now[gap < 0]
        step = gap * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi) / density
        new = now + np.sign(gap) * np.fmin(abs(step), stride[rows] * 4.0**count)
        inside = (new >= low[rows]) & (new <= high[rows])
        x[rows] = np.where(inside, new, (low[rows] + high[rows]) / 2)
        close = (x[rows] == now + step) & (abs(gap) < 3e-3)  # the step squares the gap
        rows = rows[~(close | (abs(x[rows] - now) <= 1e-6 * unit[rows]))]
        if not len(rows):
            return link.inverse(x).reshape(shape)
    raise ConvergenceError("The limits of a group's interval could not be found.")
