"""Limits when some fitted means lie at an end of their range: chapters 8 and 9.

That happens to a level with no events, in separated data, and where a log-binomial
risk reaches 1. Such a fit takes those means as known, so its errors are too small or
do not exist. But whatever one event in such a level would rule out, none rules out
too. So the limits come from a fit that has one, and are stretched by the distance
between the two estimates.
"""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from glmtext.arrays import Array
from glmtext.inference.residuals import moments
from glmtext.likelihoods.exponential import Exponential
from glmtext.messages import ConvergenceError

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

Table = dict[str, Array]  # from `wald`


def at_wall(fit: "Fit") -> Array:
    """The rows whose mean reaches an end of its range with finite coefficients."""
    if (walls := fit.likelihood.walls) is None:
        return np.zeros(1, bool)
    return walls & (np.abs(moments(fit)[0]) < 1e-7 * fit.likelihood.typical())


def with_one_event(fit: "Fit") -> "Fit | None":
    """One for each constraint or infinite coefficient, shared out by the leverages.

    A sandwich would see no scatter in those rows, and so still take them as known.
    """
    rows, separation, ended = fit.likelihood, fit.mean_part.separation, at_wall(fit)
    plain = isinstance(rows, Exponential) and rows.family.discrete
    if not (plain and (separation or ended.any())) or fit.regression.robust:
        return None
    ended = ended | (separation.drift(fit.basis.matrix) != 0 if separation else False)
    events = np.fmax(fit.calibration.covariance.scale, 1)  # which are worth one
    share = events * fit.influence()["leverage"].to_numpy() / rows.precision
    if rows.family.support == "proportion":
        share = np.minimum(share, 0.5)
    y = rows.y + ended * np.where(rows.y == 0, share, -share)
    regression = replace(fit.regression, likelihood=replace(rows, y=y))
    with suppress(ConvergenceError):
        other = type(fit)(regression, regression.estimate(), scale_df=fit.scale_df)
        return (at_wall(other).any() and other.with_one_event) or other
    return None


def lender(fit: "Fit") -> "Fit | None":
    """That fit, unless this one has infinite coefficients, whose limits stay open."""
    return None if fit.mean_part.separation else fit.with_one_event


def left_open(found: Table, rows: Array) -> Table:
    """With nothing ruled out in these rows."""
    unknown = dict.fromkeys(["df", "t", "pvalue"], np.nan)
    unknown |= {"lower": -np.inf, "upper": np.inf}
    return found | {name: np.where(rows, x, found[name]) for name, x in unknown.items()}


def borrowed(found: Table, other: Table) -> Table:
    """With limits and tests from the same table for the other fit."""
    move = found["estimate"] - other["estimate"]
    agree, known = found["estimate"] * other["estimate"] > 0, ~np.isnan(move)
    own = {name: x + 0 * found["t"] for name, x in found.items()}  # NaN if it is open
    new = {
        "lower": np.fmin(other["lower"] + np.minimum(move, 0), own["lower"]),
        "upper": np.fmax(other["upper"] + np.maximum(move, 0), own["upper"]),
        "pvalue": np.fmax(np.where(agree, other["pvalue"], 1), own["pvalue"]),
        "t": np.where(abs(own["t"]) < abs(other["t"]), own["t"], other["t"]) * agree,
        "df": other["df"],
    }
    return found | {name: np.where(known, x, found[name]) for name, x in new.items()}
