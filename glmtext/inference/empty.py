"""Limits for the mean of a level with no events, or with nothing else: chapter 8.

Its estimate is infinite on the scale of the link, so it has no standard error. But
whatever one event in that level would rule out, none rules out too. So the limits come
from a fit that has one, and are then stretched to reach the true estimate.
"""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from glmtext.arrays import Array
from glmtext.likelihoods.exponential import Exponential
from glmtext.messages import ConvergenceError

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


def with_one_event(fit: "Fit") -> "Fit | None":
    """One for each infinite coefficient, shared among its rows by their leverages.

    A sandwich would see no scatter in those rows, and so take their mean as known.
    """
    rows, separation = fit.likelihood, fit.mean_part.separation
    plain = isinstance(rows, Exponential) and rows.family.discrete
    if not (separation and plain) or fit.regression.robust:
        return None
    events = np.fmax(fit.calibration.covariance.scale, 1)  # which are worth one
    share = events * fit.influence()["leverage"].to_numpy() / rows.precision
    if rows.family.support == "proportion":
        share = np.minimum(share, 0.5)
    y = rows.y - np.sign(separation.drift(fit.basis.matrix)) * share
    regression = replace(fit.regression, likelihood=replace(rows, y=y))
    with suppress(ConvergenceError):
        return type(fit)(regression, regression.estimate(), scale_df=fit.scale_df)
    return None


def left_open(found: dict[str, Array], rows: Array, widest: float) -> dict[str, Array]:
    """A table from `wald`, with nothing ruled out in these rows."""
    unknown = dict.fromkeys(["df", "t", "pvalue"], np.nan)
    unknown |= {"lower": -widest, "upper": widest}
    return found | {name: np.where(rows, x, found[name]) for name, x in unknown.items()}


def _lacking(found: dict[str, Array]) -> Array:
    return np.isnan(found["t"]) & ~np.isnan(found["estimate"])


def lender(fit: "Fit", found: dict[str, Array]) -> "Fit | None":
    """That fit, if some row of such a table is open."""
    return fit.with_one_event if _lacking(found).any() else None


def borrow(found: dict[str, Array], other: dict[str, Array]) -> None:
    """Complete those rows in place, from the same table for the other fit."""
    move, lacking = found["estimate"] - other["estimate"], _lacking(found)
    agree = found["estimate"] * other["estimate"] > 0
    new = {
        "lower": np.maximum(other["lower"] + np.minimum(move, 0), found["lower"]),
        "upper": np.minimum(other["upper"] + np.maximum(move, 0), found["upper"]),
        "pvalue": np.where(agree, other["pvalue"], 1),
        "df": other["df"],
    }
    found |= {name: np.where(lacking, x, found[name]) for name, x in new.items()}
