"""Intervals and tests for coefficients and their combinations: chapter 6."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmtext.algebra.design import Design
from glmtext.algebra.gram import check_size
from glmtext.algebra.matrix import ModelMatrix
from glmtext.arrays import Array, quiet
from glmtext.fitting.newton import Hold
from glmtext.fitting.profile import Profile, profile_limit, spanning
from glmtext.fitting.starts import maximum
from glmtext.hierarchical.equations import is_linear
from glmtext.inference.calibration import combined, written_out
from glmtext.inference.edges import Table, cautious
from glmtext.inference.lopsided import Errors, errors_of
from glmtext.inference.overfitting import for_coefficients
from glmtext.inference.reference import critical_value, f_tail
from glmtext.messages import DataError, check_choice, listed, near_match

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

COLUMNS = ["estimate", "se", "lower", "upper", "df", "pvalue"]


def params(fit: "Fit") -> pd.Series:
    """The coefficients: NaN if aliased, and +-inf where none is finite."""
    names, rows, nonfinite, _ = fit.mean_part
    return pd.Series(combined(rows, fit.theta) + nonfinite, names, name="estimate")


@quiet
def bse(fit: "Fit") -> pd.Series:
    """Their large-sample standard errors, as R prints them."""
    names, rows, nonfinite, _ = fit.mean_part
    errors = np.sqrt(fit.covariance.variances(rows))
    return pd.Series(
        np.where(nonfinite == 0, errors, np.abs(nonfinite)), names, name="se"
    )


@quiet
def tvalues(fit: "Fit") -> pd.Series:
    """The statistics behind `pvalues`."""
    names, found = _tested(fit, "mean", 0.95)
    name = "t" if fit.calibration.df < np.inf else "z"
    return pd.Series(found["t"], names, name=name)


def wald(
    fit: "Fit", estimate: Array, rows: Any, level: float, errors: Errors | None = None
) -> Table:
    """The `COLUMNS` for estimates with these derivatives in theta, and their t."""
    finite, infinite = np.isfinite(estimate), np.isinf(estimate)
    se = np.where(finite, np.sqrt(fit.covariance.variances(rows)), np.abs(estimate))
    errors = errors or Errors(*fit.calibration.errors(rows))
    centre = estimate + errors.shift
    margin = critical_value(level, errors.df) * errors.size
    t = np.where(finite & (errors.size > 0), errors.t(centre), np.nan)
    lower = np.where(infinite, -np.inf, centre + errors.reach(margin, -1))
    upper = np.where(infinite, np.inf, centre + errors.reach(margin, 1))
    df = errors.df + 0 * t
    values = [estimate, se, lower, upper, df, f_tail(t * t, 1, df), t]
    return dict(zip([*COLUMNS, "t"], values, strict=True))


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """Ratios from their logarithms. The standard error is the delta method's."""
    ratios = {name: np.exp(table[name]) for name in ("estimate", "lower", "upper")}
    return table.assign(**ratios, se=table["se"] * ratios["estimate"])


@quiet
def coefficients(
    fit: "Fit", part: str = "mean", exponentiate: bool = False, level: float = 0.95
) -> pd.DataFrame:
    """The coefficients of one formula, with their limits and p-values.

    `se` is the usual large-sample standard error. The limits and the p-value also
    allow for any dispersion having been estimated, by Student's t on `df`. Those
    of a dispersion formula are centred near its restricted estimates. For an inflation,
    an overdispersion, or a skewed response whose weights vary, a limit is lengthened
    where the likelihood flattens. If a fitted mean is 0 or a risk is 1, they allow for
    an event there. With many coefficients for the events, they allow for the bias.

    Parameters
    ----------
    part
        ``"mean"``, or ``"dispersion"`` or ``"zero"`` if the fit has that formula.
    exponentiate
        Whether to give odds ratios or rate ratios, and not their logarithms.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("y ~ x", {"x": [0, 1], "y": [20, 60]}, "poisson")
    >>> ratios = fit.coefficients(exponentiate=True)
    >>> ratios.loc["x", ["estimate", "lower"]].round(2).tolist()
    [3.0, 1.81]
    """
    check_choice("part", part, fit.regression.bases)
    names, found = _tested(fit, part, level)
    table = pd.DataFrame(found, names, COLUMNS)
    return exponentiated(table) if exponentiate else table


def _tested(fit: "Fit", part: str, level: float) -> tuple[pd.Index, Table]:
    names, rows, nonfinite, _ = fit.regression.coefficients(part, fit.estimate)

    def table(fit: "Fit") -> Table:
        errors = fit.mean_errors if part == "mean" else errors_of(fit, rows, part)
        return wald(fit, combined(rows, fit.theta) + nonfinite, rows, level, errors)

    found = cautious(table, fit, for_coefficients(fit))
    if part == "dispersion":  # which the expected information of the mean leaves out
        found["se"] = np.sqrt(fit.observed_covariance.variances(rows)) + abs(nonfinite)
    return names, found


@quiet
def contrast(fit: "Fit", weights: Any, level: float = 0.95) -> pd.DataFrame:
    """Linear combinations of the mean's coefficients, tabulated as they are.

    Parameters
    ----------
    weights
        A dict from names of coefficients to numbers; a data frame with such names
        for its columns; or a matrix with a column for each coefficient.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("time ~ treat", gt.datasets.load("poisons"))
    >>> fit.contrast({"treat[T.B]": 1, "treat[T.D]": -1})["estimate"].round(4).tolist()
    [0.1425]
    """
    names, rows, nonfinite, separation = fit.mean_part
    index = weights.index if isinstance(weights, pd.DataFrame) else None
    if isinstance(weights, Mapping | pd.Series | pd.DataFrame):
        given = pd.DataFrame(weights if index is not None else [dict(weights)])
        picks = np.c_[[position(fit, name) for name in given]]
        weights = given.fillna(0).to_numpy(float) @ (picks == np.arange(len(names)))
    weights = np.array([] if isinstance(weights, str) else weights, float, ndmin=2)
    if weights.shape[1:] != names.shape or not np.isfinite(weights).all():
        raise DataError(
            f"A contrast needs a finite weight for each of {listed(names)}; or a dict "
            "from some of those names to their weights."
        )
    coded = isinstance(rows, Design)  # which may be too wide to write out
    rows = np.array([*map(rows.transpose, weights)]) if coded else weights @ rows
    rows = written_out(rows, len(fit.theta))
    drift = separation.drift(ModelMatrix.of(weights)) if separation else 0
    beyond = np.where((weights != 0) @ np.isnan(nonfinite), np.nan, drift)

    def table(fit: "Fit") -> Table:
        return wald(fit, rows @ fit.theta + beyond, rows, level, errors_of(fit, rows))

    return pd.DataFrame(cautious(table, fit, for_coefficients(fit)), index, COLUMNS)


def cov_params(fit: "Fit") -> pd.DataFrame:
    """The large-sample covariance matrix of the coefficients."""
    names, rows, nonfinite, _ = fit.mean_part
    check_size(len(names))
    matrix = fit.covariance.matrix(rows)
    matrix[nonfinite != 0] = matrix[:, nonfinite != 0] = np.nan
    np.fill_diagonal(matrix, fit.bse**2)
    return pd.DataFrame(matrix, names, names)


def position(fit: "Fit", name: Any) -> int:
    """Of the coefficient with this name."""
    if name not in (names := fit.mean_part.names.tolist()):
        hint = near_match(name, names) or f" They are {listed(names)}."
        raise DataError(f"The model has no coefficient {name!r}.{hint}")
    return names.index(name)


@quiet
def conf_int(
    fit: "Fit", level: float = 0.95, method: str = "wald", names: Sequence[Any] = ()
) -> pd.DataFrame:
    """Confidence intervals for the coefficients, or for those in `names`.

    `method` is ``"wald"`` or ``"profile"``. Both use Student's t where a dispersion
    was estimated, which makes them exact for balanced normal designs.

    Examples
    --------
    >>> import glmtext as gt
    >>> ships = gt.datasets.load("ships")
    >>> fit = gt.glm("incidents ~ 1", ships, "poisson", exposure="service")
    >>> fit.conf_int(method="profile").round(2)
               lower  upper
    Intercept  -6.24  -6.03
    """
    check_choice("method", method, ("wald", "profile"))
    wanted = [names] if isinstance(names, str) else names
    table = coefficients(fit, level=level)[["lower", "upper"]]
    which = [position(fit, name) for name in wanted] or [*range(len(table))]
    table = table.iloc[which].copy()
    if method == "profile" and not fit.regression.robust:
        for k, (lower, upper) in enumerate(table.to_numpy()):
            if upper > lower:
                table.iloc[k] = _profile_limits(fit, which[k], level, [lower, upper])
        if not fit.on_boundary and (other := for_coefficients(fit)):
            move = (other.params - fit.params).fillna(0).to_numpy()[which]
            table += np.c_[np.minimum(move, 0), np.maximum(move, 0)]
    return table


@quiet
def profile(fit: "Fit", name: Any, values: Sequence[float] | None = None) -> pd.Series:
    """The rise in scaled deviance with one coefficient held at `values`.

    Any dispersions stay at their restricted estimates. By default there are 41
    values, which span the 99.5% profile interval if that is finite. A fit with sandwich
    errors has no likelihood to trust, so it gives the square of Wald's t.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("y ~ 1", {"y": [0, 2]}, "poisson")
    >>> fit.profile("Intercept", [0, 1]).round(2).tolist()
    [0.0, 2.87]
    """
    if values is None:
        best = fit.params.iloc[position(fit, name)]
        values = spanning(
            name, best, lambda x: conf_int(fit, x, "profile", [name]).iloc[0]
        )
    index = pd.Index(values, name=name)
    drop, _, divisor, _ = _profile(fit, position(fit, name))
    if fit.regression.robust:
        error = fit.calibration.errors(np.array([drop.hold.contrast]))[0]
        rises = ((index - fit.params[name]) / error) ** 2
    else:
        rises = [max(drop(value) / divisor, 0.0) for value in values]
    return pd.Series(rises, index, name="drop")


def _profile(fit: "Fit", j: int) -> tuple[Profile, float, float, float]:
    """The profile of coefficient j, where it is least, its divisor and their df."""
    rows, best = fit.mean_part.rows, fit.held_maximum
    infinite = fit.mean_part.nonfinite[j] != 0
    own = rows[[j]] if isinstance(rows, np.ndarray) else rows.take(np.array([j]))
    row = written_out(own, len(fit.theta))
    hold = Hold(fit.dispersions | (fit.estimate.still & ~infinite), row[0])

    def afresh(start: Array, hold: Hold, near: Any) -> Any:
        """At an end of the means the weights are 0 or infinite: start elsewhere."""
        plain = Hold(contrast=row[0, : fit.model.width], value=hold.value)
        beta = maximum(fit.model, plain).theta[: fit.model.location]
        return fit.objective.maximise(np.append(beta, start[len(beta) :]), hold)

    maximise = afresh if infinite or fit.at_wall.any() else fit.objective.maximise
    divisor, df = fit.calibration.divisor(row)
    drop = Profile(maximise, best, hold, level_off=bool(fit.terms))
    return drop, float(row[0] @ best.theta), divisor, df


def _profile_limits(fit: "Fit", j: int, level: float, wald: Any) -> list[float]:
    drop, estimate, divisor, df = _profile(fit, j)
    if divisor > 10 * fit.calibration.covariance.scale:
        return list(wald)  # the doubt is in the dispersions, which a profile holds
    critical = critical_value(level, df) * np.sqrt(divisor)
    if fit.terms and is_linear(fit.model):  # the profile is exactly a parabola
        variance = fit.calibration.covariance.variances(np.array([drop.hold.contrast]))
        return list(estimate + critical * np.sqrt(variance) * [-1, 1])
    if fit.mean_part.nonfinite[j] == 0:
        margin = np.abs(np.subtract(wald, fit.params.iloc[j])).min()
        step = max(1.1 * margin, 1e-3 * abs(estimate) * fit.on_boundary)
        return [profile_limit(drop, estimate, h, critical) for h in (-step, step)]
    limits = [-np.inf, np.inf]
    for k, side in enumerate((-1, 1)):
        if not fit.mean_part.separation.unbounded(j, side):
            step = side * abs(estimate) / 256
            step = step if drop(0.0) < critical**2 else -step  # 0 may be outside
            limits[k] = profile_limit(drop, 0.0, step, critical)
    return limits
