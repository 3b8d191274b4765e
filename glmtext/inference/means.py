"""Standardised means, and comparisons between them: chapter 9."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmtext.arrays import Array, quiet
from glmtext.distributions import links
from glmtext.inference.averages import flattened, grid
from glmtext.inference.coefficients import COLUMNS, exponentiated, wald
from glmtext.inference.edges import Table, cautious, left_open
from glmtext.inference.lopsided import errors_of
from glmtext.inference.multiplicity import allow_for_all, lengthen
from glmtext.inference.overfitting import for_averages
from glmtext.inference.reference import critical_value
from glmtext.messages import DataError, check_choice

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


def _to_the_line(fit: "Fit", scale: str) -> links.Link:
    """A link that maps averages on this scale on to the whole line."""
    link = fit.likelihood.interval_link
    if link.name not in ("log", "probit", "cloglog"):
        link = fit.likelihood.scale
    return links.identity if scale == "link" else link


def _differences(
    fit: "Fit", first: Array, rows: list[Array], gap: Table, level: float
) -> Table:
    """Limits for the difference of two means, from the `gap` between their links.

    The two are nearly normal on the link's scale, and lie within an ellipse that just
    reaches the gap's limits. These are the least and greatest differences on it.
    If the gap is known, as between two exposures, it reaches the first's own limits.
    """
    three, link = np.vstack([*rows, rows[1] - rows[0]]), _to_the_line(fit, "response")
    if fit.cluster:  # which may leave each mean unknown, and yet not the gap
        errors, df = np.sqrt(fit.covariance.variances(three)), fit.calibration.df
    else:
        errors, df = fit.calibration.errors(three)
    (a, b, both), df = errors.reshape(3, -1), np.resize(df, len(first))
    margin, angle = gap["upper"] - gap["estimate"], np.radians(np.c_[0:360:2])
    known = both < 1e-6 * a
    along = np.where(known, 0, (b**2 - a**2 - both**2) / (2 * both))  # with the gap
    across = np.sqrt(np.maximum(a**2 - along**2, 0))
    radius = np.where(known, critical_value(level, df), margin / both)
    eta = first + radius * (along * np.cos(angle) + across * np.sin(angle))
    second = eta + gap["estimate"] + margin * np.cos(angle)
    differences = link.inverse(second) - link.inverse(eta)
    return {"lower": np.fmin.reduce(differences), "upper": np.fmax.reduce(differences)}


@quiet
def means(
    fit: "Fit",
    variable: str,
    by: str | None = None,
    values: Any = None,
    scale: str = "response",
    level: float = 0.95,
) -> pd.DataFrame:
    """The prediction averaged over the fitted rows, with a variable set to each level.

    For a probability this is the standardised risk. Rows count by their trials and
    frequencies, and keep their own exposures. With random terms, these are
    population means. A level with no events takes its far limit from one event.

    Parameters
    ----------
    variable, values
        A column of the model, and what to set it to: by default, each of its levels.
        A dict from column to values can give those of `by` too.
    by
        A second column, which is set to each of its levels too. If it is not in the
        model, the average is over the rows that have that level. It cannot be the
        groups of a random term.
    scale
        ``"link"`` averages the linear predictor, which leaves out any zero part.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("time ~ treat + C(poison)", gt.datasets.load("poisons"))
    >>> fit.means("treat")["estimate"].round(2).to_dict()
    {'A': 0.31, 'B': 0.68, 'C': 0.39, 'D': 0.53}
    """
    averages = cache(lambda fit: grid(fit, variable, by, values, scale))
    (index, estimate, rows, *_), link = averages(fit), _to_the_line(fit, scale)

    def table(fit: "Fit") -> Table:
        centre, gradient = averages(fit).through(link)
        found = wald(fit, centre, gradient, level)
        if fit.terms and link is links.log:
            lengthen(found, *fit.calibration.skew(gradient, level))
        return left_open(found, averages(fit).vague)

    settled = averages(fit).settled and scale == "response"
    found = cautious(table, fit, for_averages(fit, scale, settled))
    se = np.sqrt(fit.covariance.variances(rows))
    se = np.where(np.isfinite(found["estimate"]), se, found["se"])
    limits = {side: link.inverse(found[side]) for side in ("lower", "upper")}
    if scale == "response":  # the log link can take a limit for a risk beyond 1
        top = np.fmax(estimate, fit.likelihood.family.mean_space[1])
        limits["upper"] = np.minimum(limits["upper"], top)
    return pd.DataFrame({"estimate": estimate, "se": se, **limits}, index)


@quiet
def compare(
    fit: "Fit",
    variable: str,
    by: str | None = None,
    values: Any = None,
    scale: str = "response",
    ratio: bool = False,
    adjust: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Each later level of `means` against each earlier one: 2 - 1, 3 - 1, 3 - 2.

    The columns are those of `coefficients`. A difference of risks or of positive means
    takes its p-value from the scale of the link, and its limits need not be symmetric.
    A level with no events is compared as if it had at most one.

    Parameters
    ----------
    ratio
        Whether to divide the means and not subtract them. On the link scale it gives
        exp of the difference, such as an odds ratio.
    adjust
        ``"tukey"`` or ``"holm"`` makes the p-values and limits hold for all the
        comparisons together, within each level of `by`. Holm's limits are Bonferroni's.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("Days ~ Eth + Age", gt.datasets.load("quine"), "negative_binomial")
    >>> fit.compare("Eth", ratio=True)["estimate"].round(2).to_dict()
    {'N / A': 0.57}
    """
    check_choice("adjust", adjust or "holm", ("tukey", "holm"))
    averages = cache(lambda fit: grid(fit, variable, by, values, scale))
    (index, estimate, *_), link = averages(fit), _to_the_line(fit, scale)
    names = index.get_level_values(-1)
    if (k := names.nunique()) < 2 or not index.is_unique:
        raise DataError(f"Two or more different values of {variable!r} are needed.")
    if ratio and scale == "response" and np.any(estimate < 0):
        raise DataError("A ratio needs positive means: compare their differences.")
    places = np.arange(len(index)).reshape(-1, k)  # a row for each family of pairs
    a, b = (places[:, side].ravel() for side in np.triu_indices(k, 1))

    direct = scale == "link" or (fit.link is links.identity and not ratio)
    tested = links.identity if direct else links.log if ratio else link

    def gaps(fit: "Fit") -> Table:
        _, estimate, rows, vague, *_ = averages(fit)
        vague = vague | np.isinf(link.link(estimate))
        eta, slopes = averages(fit).through(tested)
        change = slopes[b] - slopes[a]
        errors = errors_of(fit, change) if direct else None
        gap = averages(fit).gaps(fit, a, b) if scale == "link" else eta[b] - eta[a]
        found = wald(fit, gap, change, level, errors)
        if adjust:
            allow_for_all(found, adjust, k, level)
        if not (ratio or tested is links.identity):
            found |= _differences(fit, eta[a], [slopes[a], slopes[b]], found, level)
            found["estimate"] = estimate[b] - estimate[a]
            found["se"] = np.sqrt(fit.covariance.variances(rows[b] - rows[a]))
        return found if direct else left_open(found, vague[a] | vague[b])

    found = cautious(gaps, fit, for_averages(fit, scale, averages(fit).settled))
    outer = [index.get_level_values(j)[a] for j in range(index.nlevels - 1)]
    pairs = names[b].map(str) + (" / " if ratio else " - ") + names[a].map(str)
    index = pd.MultiIndex.from_arrays([*outer, pairs], names=index.names)
    chances = scale == "response" and fit.likelihood.family.support == "proportion"
    if chances and not (ratio or np.any(np.abs(found["estimate"]) > 1)):
        found |= {side: np.clip(found[side], -1, 1) for side in ("lower", "upper")}
    table = pd.DataFrame(found, flattened(index), COLUMNS)
    return exponentiated(table) if ratio else table
