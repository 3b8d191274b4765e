"""From a data frame to a one-way fit: chapter 18."""

from numbers import Real
from typing import Any

import numpy as np

from glmtext.arrays import quiet
from glmtext.data.rows import read_rows
from glmtext.distributions import pairs
from glmtext.distributions.families import Family
from glmtext.distributions.pairs import Pair, get_pair
from glmtext.messages import DataError, check_choice, shown, warn
from glmtext.one_way.fit import OneWayFit, no_variation
from glmtext.one_way.groups import Groups, reduce_rows
from glmtext.one_way.likelihood import Parameters
from glmtext.one_way.maximum import ENDLESS, POISSON_LIKE, Maxima
from glmtext.one_way.moments import moment_estimates


@quiet
def oneway(
    response: str,
    data: Any,
    family: str | Family,
    *,
    group: str | None = None,
    trials: str | None = None,
    exposure: str | None = None,
    frequency: str | None = None,
    precision: float | str | None = None,
    method: str = "ml",
) -> OneWayFit:
    """Fit groups whose means vary by the family's conjugate law.

    Parameters
    ----------
    response, data
        The name of a column, and the data frame that holds it.
    family
        ``"normal"``, ``"poisson"``, ``"binomial"``, ``"gamma"`` or
        ``"negative_binomial"``. A negative binomial count has mean lam mu.
    group
        The column of group labels. Without it, each row is a group.
    trials, exposure
        The column of binomial trials, or of the exposure behind each count.
    frequency
        The column that says how many times each row occurred.
    precision
        lam, if it is known: 1 / sigma^2, the gamma shape or the negative binomial
        size. It is otherwise estimated from the variation within groups. For normal
        and gamma data it may name a column, as when each row is a group's mean.
    method
        ``"ml"`` for the maximum of the marginal likelihood, or ``"moments"``.
        With normal data and a column of precisions, the latter is DerSimonian and
        Laird's method: m is the mean reweighted by the estimate of gamma.

    Examples
    --------
    >>> import glmtext as gt
    >>> storms = gt.datasets.load("thunderstorms")
    >>> fit = gt.oneway("episodes", storms, family="poisson", frequency="days")
    >>> print(f"{fit.m:.4f} {fit.gamma:.4f} {fit.test().pvalue:.5f}")
    0.1489 0.1940 0.00044
    >>> fit.groups["estimate"].round(3).tolist()
    [0.125, 0.287, 0.45, 0.612]
    """
    pair = get_pair(family)
    check_choice("method", method, ("ml", "moments"))
    lam = _known_precision(pair, precision, exposure)
    rows = read_rows(
        data,
        response,
        pair.family.support,
        groups=[] if group is None else [group],
        trials=trials,
        exposure=exposure,
        frequency=frequency,
        weights=precision if isinstance(precision, str) else None,
    )
    groups = reduce_rows(rows, pair)
    _check_identified(groups, lam)
    raw = moment_estimates(groups, lam)
    model = Maxima(groups, lam or _guess(groups, raw.lam), known=lam is not None)
    cells = groups.cells
    if pair.family.variance(cells.pooled) == 0 and pair.family.discrete:
        warn(no_variation(rows.response))
        estimates, llf = Parameters(cells.pooled, np.nan, lam), 0.0
    elif method == "ml":
        estimates, llf = model.parameters(model.best.point), model.best.value
    elif 0 < raw.lam < np.inf:
        m, gamma = raw.m, np.clip(raw.gamma, 0, ENDLESS if pair.v2 else np.inf)
        if pair is pairs.normal and rows.weights is not None:
            m = np.average(cells.mean, weights=cells.count / (gamma + 1 / cells.size))
        estimates = Parameters(m, gamma, raw.lam)
        possible = raw.gamma < np.inf or model.endless is not None
        llf = float(model(estimates)) if possible else -np.inf
    elif pair.family.discrete:
        raise DataError(POISSON_LIKE)
    else:
        raise DataError(
            "The moment equations give no positive precision: use method='ml'."
        )
    return OneWayFit(rows, method, float(raw.gamma), float(llf), model, estimates)


def _guess(groups: Groups, moment: float) -> float:
    """Where the search for lam starts, given its `moment` estimate."""
    if groups.pair.family.discrete:
        return min(moment if moment > 0 else np.inf, 10 * groups.cells.pooled)
    return groups.df_within / groups.deviance


def _known_precision(pair: Pair, precision: Any, exposure: Any) -> float | None:
    """lam, or None if it must be estimated. A column of precisions gives sizes."""
    name, discrete = pair.family.name, pair.family.discrete
    if exposure is not None and not discrete:
        raise DataError(
            f"exposure= applies to counts, not to a {name} response. If each row is "
            "a mean of known precision, name that column with precision=."
        )
    if pair in (pairs.poisson, pairs.binomial):
        if precision not in (None, 1):
            raise DataError(f"A {name} response has precision 1: leave precision= out.")
        return 1.0
    if isinstance(precision, str) and not discrete:
        return 1.0
    if precision is None:
        return None
    if not isinstance(precision, Real) or not 0 < float(precision) < np.inf:
        raise DataError(f"precision must be a positive number, not {shown(precision)}.")
    return float(precision)


def _check_identified(groups: Groups, lam: float | None) -> None:
    """Refuse data that cannot tell the parameters apart."""
    if groups.k < 2:
        raise DataError(
            "There is only one group, and the variation between groups cannot be "
            "estimated from a single one."
        )
    if groups.pair is pairs.binomial and groups.cells.size.max() == 1:
        raise DataError(
            "Every group has a single trial, so gamma is not identified: one trial "
            "looks the same whatever gamma is. Give trials= or group=."
        )
    if lam is not None:
        return
    if not groups.df_within:
        raise DataError(
            "Every group has a single row, so variation within and between groups "
            "cannot be told apart. Give group=, or precision= if it is known."
        )
    if np.all(abs(groups.rows.mean - groups.fitted) <= 1e-14 * abs(groups.fitted)):
        raise DataError(
            "The response does not vary within any group, so its precision would be "
            "infinite. Give precision= if it is known."
        )
