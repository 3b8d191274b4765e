"""Predictions and their intervals: chapters 6 and 26."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmtext.arrays import Array, quiet
from glmtext.inference.bands import SIDES, Band
from glmtext.inference.coefficients import COLUMNS
from glmtext.inference.edges import Table, cautious, closed
from glmtext.inference.overfitting import for_coefficients
from glmtext.inference.residuals import response_law
from glmtext.inference.target import Target
from glmtext.likelihoods.categories import Ordinal
from glmtext.likelihoods.student_t import StudentT
from glmtext.likelihoods.zeros import Zeros
from glmtext.messages import check_choice, listed, warn

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


@quiet
def predict(fit: "Fit", new: Any = None, scale: str = "response") -> Any:
    """The mean of each new row, or with ``scale="link"`` its linear predictor.

    Exposure and offset are read from the same columns as in the fit. A row with a
    missing value gets NaN. A categorical response has a column for each category.

    Rows without the grouping columns of a random term ask about the population, and a
    group that was not seen is a new draw from it. Both get the population mean, which
    is not the median group's; on the link scale they get an effect of 0.
    A group that was seen gets the mean at its estimated effect. Under the log link that
    can lie below its posterior mean, by a tenth or more if groups hold little data.

    Examples
    --------
    >>> import glmtext as gt
    >>> data = {"claims": [3, 9], "years": [100, 200]}
    >>> fit = gt.glm("claims ~ 1", data, "poisson", exposure="years")
    >>> fit.predict({"years": [50, 1000]}).round(6).tolist()
    [2.0, 40.0]
    """
    check_choice("scale", scale, ("response", "link"))
    target, names = Target.of(fit, new), list(fit.rows.levels)
    rows = target.model.likelihood
    if scale == "response":
        values = [_mean(case) for case in target.cases()]
    elif isinstance(rows, Ordinal):  # each threshold less x'beta
        each = [case.predictors for case in target.cases()][:-1]
        values = [upper - rows.shifted(eta) for eta, upper, _ in each]
        names = fit.mean_part.names[-len(values) :].tolist()
    else:
        eta, *others = target.predictors
        values, names = [rows.shifted(eta), *others], names[1:]
    if rows.categories:
        return pd.DataFrame(*target.labelled(np.array(values).T), columns=names)
    return pd.Series(*target.labelled(values[0]), name="estimate")


def _mean(target: Target) -> Array:
    """A link such as the identity can leave the mean space in new rows."""
    family, mu = target.fit.likelihood.family, target.expected()[0]
    (lower, upper), slack = family.mean_space, 1e-9 * family.discrete
    if (outside := ~((mu >= lower - slack) & (mu <= upper + slack))).any():
        warn(
            f"The prediction is NaN in rows {listed(target.rows.index[outside])}: "
            f"there the {target.fit.link.name} link gives a mean that cannot occur."
        )
    return np.where(outside, np.nan, np.clip(mu, lower, upper))


@quiet
def predict_interval(
    fit: "Fit",
    new: Any = None,
    scale: str = "response",
    kind: str = "mean",
    level: float = 0.95,
) -> pd.DataFrame:
    """Predictions with standard errors and limits.

    The interval for the ``"mean"`` is formed on the link scale and mapped back.
    Without the grouping columns of a random term it is that of the population mean.
    For a group, seen or not, it is that of the group's own mean. A categorical
    response has a row for each row and category.

    The interval for a new ``"observation"`` is a pair of quantiles of the response,
    widened for the error in the estimates; it is exact in the normal linear model,
    and reads `trials` and `weights` from the new rows.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("y ~ 1", {"y": [18, 25, 17, 20]}, "poisson")
    >>> fit.predict_interval(kind="observation").iloc[0].round(1).tolist()
    [20.0, 5.0, 11.0, 31.0]
    """
    single, categories = kind == "observation", fit.likelihood.categories
    check_choice("kind", kind, ["mean"] if categories else ["mean", "observation"])
    scales = ["response"] if categories or single else ["response", "link"]
    check_choice("scale", scale, scales)
    target = Target.of(fit, new, single)

    def table(fit: "Fit") -> Table:
        cases = replace(target, fit=fit).cases()
        found = np.stack([_interval(x, scale, single, level) for x in cases], axis=-1)
        return dict(zip(COLUMNS, found, strict=False))

    found = cautious(table, fit, for_coefficients(fit))
    if (separated := np.isinf(target.drift)).any() and fit.with_one_event:
        found = closed(found, table(fit.with_one_event), separated)
    values, index = target.labelled(np.stack([*found.values()], axis=-1))
    if categories:
        pairs = [index.repeat(categories), list(fit.rows.levels) * len(index)]
        index = pd.MultiIndex.from_arrays(pairs, names=[index.name, fit.rows.response])
    return pd.DataFrame(values.reshape(-1, 4), index, COLUMNS[:4])


def _interval(target: Target, scale: str, single: bool, level: float) -> Array:
    """The estimate, its standard error and its limits, for one mean of each row."""
    fit, rows = target.fit, target.model.likelihood
    band = Band(target, scale, level, single)
    se, z = band.reported_se, band.critical
    if scale == "link":
        return np.array([band.eta, se, band.limit(-z), band.limit(z)])
    mu = _mean(target)
    if not single:
        limits = [band.mean_limit(-z), band.mean_limit(z)]
        return np.where(np.isnan(mu), np.nan, [mu, se, *limits])
    others = target.model.predictors(fit.calibration.theta)[1:]
    if isinstance(rows, Zeros):  # whose law takes the mean of the counts, and not mu
        band, others = Band(target, "counts", level, single), target.predictors[1:]
    variances = [rows.variance(mean, *rows.parameters(*others)) for mean in band.means]
    noise = np.sqrt(fit.pearson_scale * band.chance @ variances)
    law = partial(response_law, fit, rows, others=others, unbiased=True)
    limits = [band.observation_limit(side, noise, law) for side in SIDES]
    if isinstance(rows, StudentT):  # whose noise is sigma, and not the sd
        noise = np.fmin(law(mu).std(), np.inf)
    return np.where(np.isnan(mu), np.nan, [mu, np.hypot(se, noise), *limits])
