"""The functions of a formula that learn from the fitted rows.

Each is written in terms of `learn(statistic, x)`. In a fit that is `statistic(x,
counts)`, where `counts` says how often each row occurred. In a prediction it is
what the same call gave in the fit. So a row's value never depends on other new rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from glmtext.arrays import Array
from glmtext.messages import check_choice, check_count, listed

Learn = Callable[[Callable[[Any, Array], Any], Any], Any]


def total(learn: Learn, x: Array) -> Any:
    """The sum of x."""
    return learn(np.dot, x)


def mean(learn: Learn, x: Array) -> Any:
    """The average of x."""
    return _average(learn, x, 0)


def _average(learn: Learn, x: Array, ddof: float) -> Any:
    return learn(lambda x, counts: x @ counts / (counts.sum() - ddof), x)


def variance(learn: Learn, x: Array, *, ddof: float, power: float = 1) -> Any:
    """A power of the variance of x."""
    return _average(learn, center(learn, x) ** 2, ddof) ** power


def quantile(learn: Learn, x: Array, q: Any = 0.5) -> Any:
    """Quantiles by linear interpolation, the default in numpy, pandas and R."""
    if np.any(np.abs(np.subtract(q, 0.5)) > 0.5):
        raise ValueError("A quantile must lie between 0 and 1.")

    def statistic(x: Array, counts: Array) -> Any:
        order = np.argsort(x)
        ends = np.cumsum(counts[order])
        rank, part = np.divmod(np.multiply(q, ends[-1] - 1), 1)
        low, high = x[order[ends.searchsorted([rank + 1, rank + 1 + (part > 0)])]]
        return low + part * (high - low)

    return learn(statistic, x)


def center(learn: Learn, x: Array) -> Array:
    """x less its mean."""
    return x - mean(learn, x)


def scale(
    learn: Learn, x: Array, center: Any = True, scale: Any = True, ddof: float = 1
) -> Array:
    """x less its mean, over its root mean square. Either may be False or a number."""
    x = x - (mean(learn, x) if center is True else center)
    if scale is True and learn(lambda x, _: np.ptp(x), x) == 0:
        raise ValueError("Its argument is the same in every row, so it has no scale.")
    return x / (_average(learn, x**2, ddof) ** 0.5 if scale is True else scale or 1)


def poly(learn: Learn, x: Array, degree: int = 1, raw: bool = False) -> dict[int, Any]:
    """Polynomials in x, orthonormal in the fitted rows; or, if `raw`, its powers."""
    check_count("The degree", degree)
    if degree >= (distinct := learn(lambda x, _: len(np.unique(x)), x)):
        limit = f"the number of distinct values, {distinct}"
        raise ValueError(f"The degree must be less than {limit}.")
    if raw:
        return {k: x ** (k + 1) for k in range(degree)}
    centred = center(learn, x)
    found: list[Array] = []
    for _ in range(degree + 1):  # Gram and Schmidt's method
        new = centred * found[-1] if found else np.ones(len(x))
        for old in found:
            new -= total(learn, new * old) * old
        found.append(new / np.sqrt(total(learn, new**2)))
    return dict(enumerate(found[1:], 1))


def _splines(
    learn: Learn, x: Array, df: Any, knots: Any, bounds: Any, degree: int, least: int
) -> tuple[Any, float, float]:
    """The B-splines and their bounds. With no inner knot, `df` would be `least`."""
    from scipy.interpolate import BSpline

    ends = zip(bounds, learn(lambda x, _: (x.min(), x.max()), x), strict=True)
    low, high = (end if given is None else given for given, end in ends)
    if df is not None:
        if knots is not None or df < least:
            raise ValueError(f"Give either knots, or a df of at least {least}.")
        knots = quantile(learn, x, np.linspace(0, 1, df - least + 2)[1:-1])
    knots = np.sort(np.ravel([] if knots is None else knots))
    if not (low < high and np.all((low < knots) & (knots < high))):
        raise ValueError(
            f"Its knots, [{listed(knots)}], must lie strictly between {low:g} and "
            f"{high:g}. Give others with knots=, or a smaller df."
        )
    knots = np.pad([low, *knots, high], degree, mode="edge")
    return BSpline(knots, np.eye(len(knots) - degree - 1), degree), low, high


def bs(
    learn: Learn,
    x: Array,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
) -> dict[int, Any]:
    """B-splines with these inner `knots`, or `df` of them with knots at quantiles.

    Beyond the bounds, by default the range of the fitted x, they are refused, held
    constant ("clip") or continued as polynomials ("extend").
    """
    check_choice("extrapolation", extrapolation, ("raise", "clip", "extend"))
    bounds = lower_bound, upper_bound
    least = degree + include_intercept
    splines, low, high = _splines(learn, x, df, knots, bounds, degree, least)
    if extrapolation == "raise" and len(beyond := x[(x < low) | (x > high)]):
        raise ValueError(
            f"The value {beyond[0]:g} is beyond its bounds, {low:g} and {high:g}. "
            "Use ns(), which continues as a line, or extrapolation='extend'."
        )
    basis = splines(x if extrapolation == "extend" else np.clip(x, low, high))
    return {k: b for k, b in enumerate(basis.T.copy()) if k or include_intercept}


def ns(learn: Learn, x: Array, df: Any = None, knots: Any = None) -> dict[int, Any]:
    """Natural cubic splines, which are lines beyond the range of the fitted x."""
    splines, low, high = _splines(learn, x, df, knots, (None, None), 3, 1)
    inside = np.clip(x, low, high)
    basis = splines(inside) + (x - inside)[:, None] * splines(inside, 1)
    rotation = np.linalg.qr(splines([low, high], 2).T[1:], "complete").Q
    return dict(enumerate(rotation.T[2:] @ basis.T[1:], 1))


#: Written as x.mean() or np.mean(x). The two differ only in the divisor of a variance.
SUMMARIES: dict[str, Callable[..., Any]] = {
    "sum": total,
    "mean": mean,
    "quantile": quantile,
    "median": partial(quantile, q=0.5),
    "min": partial(quantile, q=0),
    "max": partial(quantile, q=1),
    "var": partial(variance, ddof=1),
    "std": partial(variance, ddof=1, power=0.5),
}
TRANSFORMS: dict[str, Callable[..., Any]] = {
    **{f"np.{name}": summary for name, summary in SUMMARIES.items()},
    **{f"np.{name}": partial(SUMMARIES[name], ddof=0) for name in ("var", "std")},
    "np.percentile": lambda learn, x, q: quantile(learn, x, np.divide(q, 100)),
    **{function.__name__: function for function in (center, scale, poly, bs, ns)},
}
