"""Standardised means, and comparisons between them: chapter 9."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmtext.arrays import Array, quiet
from glmtext.distributions import links
from glmtext.inference.averages import Averages, flattened, grid
from glmtext.inference.coefficients import COLUMNS, exponentiated, wald
from glmtext.inference.edges import Table, borrowed, left_open
from glmtext.inference.lopsided import errors_of
from glmtext.inference.multiplicity import allow_for_all, lengthen
from glmtext.messages import DataError, check_choice

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


def _on_the_line(
    fit: "Fit", scale: str, averages: Averages
) -> tuple[links.Link, Array, Array]:
    """A link that maps the averages on to the whole line, and them on its scale."""
    link = fit.likelihood.interval_link
    if link.name not in ("log", "probit", "cloglog"):
        link = fit.likelihood.scale
    link = links.identity if scale == "link" else link
    centre = link.link(averages.estimate)
    return link, centre, averages.rows / link.derivative(centre)[:, None]


def _limits(
    fit: "Fit", scale: str, averages: Averages, level: float
) -> tuple[links.Link, Table]:
    """That link, and the `COLUMNS` for the averages on its scale."""
    link, centre, gradient = _on_the_line(fit, scale, averages)
    found = wald(fit, centre, gradient, level)
    if fit.terms and link is links.log:
        lengthen(found, *fit.calibration.skew(gradient, level))
    return link, left_open(found, averages.vague)


def _differences(
    fit: "Fit", link: links.Link, first: Array, rows: list[Array], gap: Table
) -> Table:
    """Limits for the difference of two means, from the `gap` between their links.

    The two are nearly normal on the link's scale, and lie within an ellipse that just
    reaches the gap's limits. These are the least and greatest differences on it.
    """
    a, b, both = (fit.calibration.errors(x)[0] for x in (*rows, rows[1] - rows[0]))
    margin, angle = gap["upper"] - gap["estimate"], np.radians(np.c_[0:360:2])
    along = (b**2 - a**2 - both**2) / (2 * both)  # how the first moves with the gap
    across = np.sqrt(np.maximum(a**2 - along**2, 0))
    eta = first + margin / both * (along * np.cos(angle) + across * np.sin(angle))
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
        model, the average is over the rows that have that level.
    scale
        ``"link"`` averages the linear predictor, which leaves out any zero part.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("time ~ treat + C(poison)", gt.datasets.load("poisons"))
    >>> fit.means("treat")["estimate"].round(2).to_dict()
    {'A': 0.31, 'B': 0.68, 'C': 0.39, 'D': 0.53}
    """
    index, estimate, rows, _ = averages = grid(fit, variable, by, values, scale)
    link, found = _limits(fit, scale, averages, level)
    if other := fit.with_one_event:
        averages = grid(other, variable, by, values, scale)
        found = borrowed(found, _limits(other, scale, averages, level)[1])
    se = np.sqrt(fit.covariance.variances(rows))
    se = np.where(np.isfinite(found["estimate"]), se, found["se"])
    limits = {side: link.inverse(found[side]) for side in ("lower", "upper")}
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
    index, estimate, *_ = averages = grid(fit, variable, by, values, scale)
    names = index.get_level_values(-1)
    if (k := names.nunique()) < 2 or not index.is_unique:
        raise DataError(f"Two or more different values of {variable!r} are needed.")
    if ratio and scale == "response" and np.any(estimate < 0):
        raise DataError("A ratio needs positive means: compare their differences.")
    places = np.arange(len(index)).reshape(-1, k)  # a row for each family of pairs
    a, b = (places[:, side].ravel() for side in np.triu_indices(k, 1))

    def gaps(fit: "Fit", averages: Averages) -> Table:
        _, estimate, rows, vague = averages
        link, eta, slopes = _on_the_line(fit, scale, averages)
        vague = vague | np.isinf(eta)
        direct = scale == "link" or (fit.link is links.identity and not ratio)
        if direct:
            eta, slopes = estimate, rows
        elif ratio:
            eta, slopes = np.log(estimate), rows / estimate[:, None]
        change = slopes[b] - slopes[a]
        errors = errors_of(fit, change) if direct else None
        found = wald(fit, eta[b] - eta[a], change, level, errors)
        if adjust:
            allow_for_all(found, adjust, k, level)
        if not (direct or ratio or link is links.identity):
            found |= _differences(fit, link, eta[a], [slopes[a], slopes[b]], found)
            found["estimate"] = estimate[b] - estimate[a]
            found["se"] = np.sqrt(fit.covariance.variances(rows[b] - rows[a]))
        return found if direct else left_open(found, vague[a] | vague[b])

    found = gaps(fit, averages)
    if other := fit.with_one_event:
        found = borrowed(found, gaps(other, grid(other, variable, by, values, scale)))
    outer = [index.get_level_values(j)[a] for j in range(index.nlevels - 1)]
    pairs = names[b].map(str) + (" / " if ratio else " - ") + names[a].map(str)
    index = pd.MultiIndex.from_arrays([*outer, pairs], names=index.names)
    chances = scale == "response" and fit.likelihood.family.support == "proportion"
    if chances and not (ratio or np.any(np.abs(found["estimate"]) > 1)):
        found |= {side: np.clip(found[side], -1, 1) for side in ("lower", "upper")}
    table = pd.DataFrame(found, flattened(index), COLUMNS)
    return exponentiated(table) if ratio else table
