"""Limits and p-values that hold for all pairs of several means: chapters 6 and 27."""

from functools import cache

import numpy as np
from scipy.special import log_ndtr, logsumexp, softmax, stdtr, stdtrit

from glmtext.arrays import Array, Function


def allow_for_all(found: dict[str, Array], how: str, k: int, level: float) -> None:
    """Widen the limits and raise the p-values, for each family of k means."""
    count, df = k * (k - 1) // 2, np.fmin(found["df"], 1e12)
    critical = -stdtrit(df, (1 - level) / 2 / count)  # Bonferroni's
    if how == "tukey":
        pvalue = tukey_tail(np.abs(found["t"]), k, df)
        _, first, which = np.unique(df.round(3), return_index=True, return_inverse=True)
        t, own = critical[first], df[first]
        for _ in range(16):  # scale the level of one test by the miss of them all
            t = -stdtrit(own, stdtr(own, -t) * (1 - level) / tukey_tail(t, k, own))
        critical = t[which]
    else:
        p = found["pvalue"].reshape(-1, count)
        raised = np.maximum.accumulate(np.sort(p) * np.arange(count, 0, -1), axis=1)
        pvalue = np.take_along_axis(raised, np.argsort(np.argsort(p)), 1).ravel()
    found["pvalue"] = np.minimum(pvalue, 1)
    growth = critical / stdtrit(df, (1 + level) / 2)
    lengthen(found, growth, growth)


def lengthen(found: dict[str, Array], below: Array, above: Array) -> None:
    """Multiply the finite margins by these factors, in place."""
    for side, growth in (("lower", below), ("upper", above)):
        more = (found[side] - found["estimate"]) * (growth - 1)
        found[side] = found[side] + np.where(np.isfinite(more), more, 0)


def tukey_tail(t: Array, k: int, df: Array) -> Array:
    """P(some pair of k means differs by more than t standard errors).

    It is the tail of their range, averaged over the log of the estimated sd. scipy's
    `studentized_range` gives the same, but takes seconds for a few dozen means.
    """
    u = np.linspace(-3.3, 2, 200)
    x = 3 * np.sinh(u) / np.sqrt(2 * df[:, None])
    mass = softmax(np.log(np.cosh(u)) + df[:, None] * (x - np.expm1(2 * x) / 2), axis=1)
    ranges = np.minimum(np.sqrt(2) * t[:, None] * np.exp(x), 60)
    return np.vecdot(mass, np.exp(_log_range_tail(k)(ranges)))


@cache
def _log_range_tail(k: int) -> Function:
    """Of k standard normal values: the largest is z, and some other is below z - w."""
    from scipy.interpolate import CubicSpline

    w = np.sinh(np.linspace(0, 4.8, 400))[:, None]
    z, step = w / 2 + np.linspace(-9, 9, 181), 0.1
    below = np.exp(log_ndtr(z - w) - log_ndtr(z)).clip(1e-300, 1 - 1e-16)
    some = np.log(-np.expm1((k - 1) * np.log1p(-below)))
    logs = logsumexp((k - 1) * log_ndtr(z) - z * z / 2 + some, axis=1)
    return CubicSpline(w[:, 0], logs + np.log(k * step / np.sqrt(2 * np.pi)))
