"""The summary of a regression fit: its tables, and whatever needs saying."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from glmtext.arrays import quiet
from glmtext.distributions import families
from glmtext.hierarchical.integrated import FLOOR, heavy
from glmtext.inference.dispersion import is_exact
from glmtext.inference.edges import off_the_wall
from glmtext.inference.groups import dispersion_matrices, group_dispersion
from glmtext.inference.overfitting import for_coefficients
from glmtext.inference.report import Summary, number
from glmtext.likelihoods.student_t import StudentT
from glmtext.messages import listed

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


METHODS = {
    "ml": "maximum likelihood",
    "reml": "REML",
    "eql": "extended quasi-likelihood (EQL)",
}
SYMBOLS = {"poisson": "alpha", "binomial": "rho", "normal": "1/df"}


@quiet
def summary(fit: "Fit") -> Summary:
    """The coefficients with their limits, measures of fit, and how they were found."""
    name = "quasi-" * fit.quasi + (fit.likelihood.name or fit.likelihood.family.title)
    title = f"{fit.formula.text}: {name}, {fit.link.name} link"
    tables = [_table(fit, part) for part in fit.regression.bases]
    notes = [*_limits(fit), *_notes(fit), *_random_notes(fit), *boundaries(fit)]
    if off_the_wall(fit):
        notes.append("The limits and p-values allow for one event more or fewer there.")
    elif for_coefficients(fit):
        notes.append(
            "So many coefficients for these events inflate the estimates. The limits "
            "and p-values allow for that."
        )
    elif any(map(_is_lopsided, tables)):
        notes.insert(1, "Some limits are lopsided, because the likelihood is.")
    if fit.terms:
        tables.append(_random_table(fit))
    return Summary(title, tables, dict(_facts(fit)), notes)


def _table(fit: "Fit", part: str) -> pd.DataFrame:
    table = fit.coefficients(part).rename(columns={"pvalue": "p"})
    if fit.calibration.df == np.inf:
        z = table["estimate"] / table["se"].where(table["se"] > 0)
        table = table.rename(columns={"df": "z"}).assign(z=z)
    proportion = fit.likelihood.family is families.binomial
    dispersion = "logit rho" if proportion else "log dispersion"
    zero = "structural zero" if "inflated" in fit.likelihood.name else "zero"
    labels = {"dispersion": dispersion, "zero": f"logit P({zero})"}
    return table.rename_axis(labels[part]) if part in labels else table


def _is_lopsided(table: pd.DataFrame) -> bool:
    estimate, se, lower, upper = table.to_numpy().T[:4]
    return bool(np.any(np.abs(lower + upper - 2 * estimate) > 0.01 * se))


def _random_table(fit: "Fit") -> pd.DataFrame:
    """`sd` is on the link scale, and `corr` is with the earlier effects of the term."""
    rows = {}
    for term, phi in dispersion_matrices(fit).items():
        sd = np.sqrt(term.covariance(phi).diagonal())
        correlations = np.round(phi / np.outer(sd, sd), 2) + 0.0
        for j, name in enumerate(term.names):
            earlier = " ".join(f"{r:.2f}" for r in correlations[j, :j])
            earlier = earlier.replace("nan", "-")  # with an effect that does not vary
            rows[name] = [term.law.name, term.factor.size, phi[j, j], sd[j], earlier]
    columns = ["law", "groups", "dispersion", "sd", "corr"]
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="random term"), columns)
    return table if any(table["corr"]) else table.drop(columns="corr")


def _facts(fit: "Fit") -> Iterator[tuple[str, object]]:
    rows, regression, df = fit.likelihood, fit.regression, fit.df_resid
    yield "observations", fit.nobs
    if isinstance(rows, StudentT):
        if regression.searches_scale:
            yield "sigma", fit.scale**0.5
        yield "df of the errors", 1 / np.float64(fit.overdispersion)
    elif fit.terms:
        if regression.searches_scale and not rows.family.discrete:
            yield "residual dispersion", fit.scale
    elif rows.categories:
        yield "deviance", fit.deviance
    elif "dispersion" not in regression.bases:
        separated = fit.estimate.separations and fit.deviance < 1e-6
        deviance = 0.0 if is_exact(fit) or separated or not df else fit.deviance
        null_df = df + fit.basis.rank - fit.formula.intercept
        yield "deviance", f"{number(deviance)} on {df} df"
        yield "null deviance", f"{number(fit.null_deviance)} on {null_df} df"
    if regression.dispersion or fit.estimates_scale:
        source = "Pearson" if fit.estimates_scale else "fixed"
        yield "dispersion", f"{number(fit.scale)} ({source})"
    if fit.model.roots:
        yield f"overdispersion ({SYMBOLS[rows.family.name]})", fit.overdispersion
    if not np.isnan(fit.llf):
        yield "log-likelihood", f"{fit.llf:.2f}"
        yield "AIC", f"{fit.aic:.2f}"


def _limits(fit: "Fit") -> Iterator[str]:
    """How the limits were found, and whether Pearson's statistic rejects that."""
    rows, df, regression = fit.likelihood, fit.df_resid, fit.regression
    if regression.robust:
        kind = (
            f"clustered by {fit.cluster}" if fit.cluster else f"of type {fit.cov_type}"
        )
        source = (
            "them" if fit.cov_type else "the jackknife, which leaves out each cluster"
        )
        yield f"Sandwich standard errors {kind}. 95% limits and p-values use {source}."
        return
    law = "t on the residual df" if fit.estimates_scale else "the normal law"
    if fit.scale_df < df:
        law = f"t on {fit.scale_df} df (rows fitted exactly give none)"
    if fit.dispersions.any():
        law = "t on Satterthwaite's df, at the restricted (REML) dispersions"
    elif (scale := fit.cautious_scale) > fit.pearson_scale:
        why = "with so few rows from so skewed a law"
        why = "with so few events" if rows.family.discrete else why
        law += f", and a dispersion of {number(scale)}: Pearson's runs low {why}"
    yield f"95% limits and p-values use {law}."
    counts = rows.family.support == "count"
    testable = (
        rows.family.discrete and df > 0 and (counts or np.max(rows.precision) > 1)
    )
    if testable and not (rows.mixture or rows.categories or fit.quasi):
        ratio = fit.pearson_chi2 / df
        if ratio > 1.3 and chdtrc(df, ratio * df) < 1e-3:
            yield (
                f"Pearson's statistic is {ratio:.1f} times its df, so the data are "
                "overdispersed and these limits are too narrow. Try the "
                f"{'negative_binomial' if counts else 'beta_binomial'} family."
            )


def _notes(fit: "Fit") -> Iterator[str]:
    name, levels = fit.rows.response, fit.rows.levels
    if fit.likelihood.name == "ordinal":
        scale = " < ".join(map(str, levels))
        yield f"A positive coefficient moves {name} up the scale {scale}."
    elif fit.likelihood.name == "multinomial":
        yield f"Each category is compared with {name} = {levels[0]!r}."
    elif levels:
        outcome = f"{name} = {levels[1]!r}, against {levels[0]!r}"
        yield f"The probability modelled is that of {outcome}."
    if fit.basis.aliased:
        yield f"Aliased, and so NaN: {listed(fit.basis.aliased)}."
    if fit.mean_part.separation:
        yield "The data are separated: some estimates are infinite."
    if lost := len(fit.rows.frame) - len(fit.rows):
        yield f"Rows left out as incomplete or empty: {lost}."


def _random_notes(fit: "Fit") -> Iterator[str]:
    if not fit.terms:
        return
    method, integral = fit.regression.method, fit.objective.integral.name
    restricted = method == "reml" and fit.estimate.restricted
    kind = "restricted" if restricted else "marginal"
    how = f"in {integral}" if integral == "closed form" else f"by {integral}"
    yield f"Fitted by {METHODS[method]}. The {kind} likelihood is computed {how}."
    if restricted:
        yield (
            "AIC is from the unrestricted likelihood, so that it compares across "
            "fixed terms."
        )
    elif method != "ml" and not fit.estimate.restricted:
        yield f"There is no estimate by {METHODS[method]}, so this is the ML fit."
    if method == "eql" and fit.likelihood.family.discrete:
        yield "If groups have few events, EQL is biased and these limits do not cover."
    for term in heavy(fit.objective, fit.theta):
        yield (
            f"The groups of {term.grouping!r} vary so much that their inverse gamma "
            'law has no variance. Limits may be too narrow: try random="normal".'
        )


def boundaries(fit: "Fit") -> Iterator[str]:
    """A sentence for each estimate that lies on the edge of its range."""
    rows, s = fit.likelihood, np.abs(fit.theta[fit.model.width :])
    if fit.model.roots and not fit.overdispersion:
        yield (
            "The overdispersion is estimated as 0, on the boundary of its range: this "
            f"is the {rows.family.title} fit, but with limits that allow for some."
        )
    if rows.positive and fit.model.roots and fit.overdispersion > 1e5:
        yield (
            "The overdispersion is in effect infinite: the positive counts follow the "
            "logarithmic series. The intercept has no estimate, but the other "
            "coefficients and the predicted means stand."
        )
    if isinstance(rows, StudentT) and abs(fit.overdispersion - 1) < 1e-11:
        yield (
            "The likelihood has no maximum, since it rises without limit as the df "
            "fall: this is the fit with 1 df."
        )
    if fit.at_wall.any():
        yield (
            "A fitted mean lies on the boundary of its range, so standard errors are "
            "unreliable."
        )
    for part in sorted(fit.estimate.separations.keys() - {"mean"}):
        yield f"A coefficient of the {part} formula is infinite, on the boundary."
    if not fit.terms:
        return
    wide = s.max() >= 3 and not rows.family.discrete
    if wide and fit.nobs - fit.influence()["leverage"].sum() < 1e-3:
        yield "The residual dispersion is on the boundary: in effect, 0."
    dispersion = group_dispersion(fit)
    if len(zero := dispersion.index[dispersion == 0]):
        yield (
            f"The dispersion of {listed(zero)} is on the boundary, at 0: the groups "
            "differ no more than chance allows. For an upper limit, see "
            "dispersion_interval()."
        )
    elif np.abs(fit.theta[fit.objective.diagonals]).min() < 10 * FLOOR:
        yield (
            "A covariance matrix is on the boundary: its effects are perfectly "
            "correlated."
        )
