"""Limits when there are many coefficients for the events: chapter 9.

Maximum likelihood then inflates every coefficient. With G coefficients for each unit
of the sum of n mu (1 - mu), it does so by a share of about G / 4. So a second fit is
made, and used as `edges.py` uses its own. Each trial is moved towards one half by the
share of the way that is its leverage. To first order that is Firth's remedy, and it
also undoes the inflation of m / (m - 1) in small groups of m. For categories, the
second fit is the first with smaller coefficients and the same errors.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from glmtext.algebra.matrix import INTERCEPT
from glmtext.inference.bartlett import events
from glmtext.inference.edges import off_the_wall, refitted, shares
from glmtext.likelihoods.categories import Multinomial
from glmtext.likelihoods.exponential import Exponential

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

MANY = 10  # with fewer coefficients, their own errors are large enough to cover it
NOTABLE = 1 / 3  # a bias, in standard errors, that raises a miss of 5% to 6.3%


def _scarcity(fit: "Fit") -> Any:
    """1 over that sum; for a multinomial, that of each coefficient's two categories."""
    rows = fit.likelihood
    if not isinstance(rows, Multinomial):
        return 1 / events(fit, fit.predictors[0])[0].sum()
    totals = np.bincount(rows.y.astype(int), fit.rows.repeats * rows.precision)
    return np.repeat(1 / totals[0] + 1 / totals[1:], fit.basis.rank) * fit.event_size


def shrunk(fit: "Fit") -> "Fit | None":
    """The second fit, if the largest t would be notably biased, or a t of 4."""
    rows, names = fit.likelihood, {*fit.basis.matrix.names} - {INTERCEPT}
    binomial = type(rows) is Exponential and rows.family.support == "proportion"
    if fit.terms or not (rows.categories or (binomial and rows.walls is None)):
        return None
    finite = fit.basis.rank - fit.estimate.still.sum() / fit.model.copies
    inflation = (finite - 2) * _scarcity(fit) / 4  # one slope does little harm
    t = fit.params / fit.bse
    largest = t[t.index.get_level_values(-1).isin(names)].abs().max()
    if not np.max(inflation) * np.fmax(largest, 4) > NOTABLE:
        return None
    if rows.categories:
        point = fit.estimate.point._replace(theta=fit.theta / (1 + inflation))
        known = {"covariance": fit.covariance, "calibration": fit.calibration}
        return type(fit)(fit.regression, fit.estimate._replace(point=point), **known)
    share = np.minimum(shares(fit), 1) * ~fit.estimate.separated
    return refitted(fit, rows.y + share * (0.5 - rows.y))


def for_coefficients(fit: "Fit") -> "Fit | None":
    """Any second fit that their limits and tests must allow for."""
    return off_the_wall(fit) or (fit.shrunk if fit.basis.rank >= MANY else None)


def for_averages(fit: "Fit", scale: str, settled: bool) -> "Fit | None":
    """Fitted risks that are too near 0 and 1 understate the error of their average.

    Separated rows that are `settled` are only some of those in each average. If all
    lie at one end, an event for each empty stratum would swamp the real ones.
    """
    curved = scale == "response"
    spared = settled and not (curved and np.ptp(fit.rows.y[fit.estimate.separated]))
    if not spared and fit.with_one_event:
        return fit.with_one_event
    return fit.shrunk if curved else for_coefficients(fit)
