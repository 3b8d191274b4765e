"""`glm`: regression for independent responses. Chapters 5 to 15, 21, 22 and 28."""

from dataclasses import replace
from typing import Any

from glmtext.arrays import quiet
from glmtext.distributions.families import Family
from glmtext.distributions.links import Link
from glmtext.inference.sandwich import SANDWICHES
from glmtext.messages import DataError, check_choice
from glmtext.regression.options import Options, announced, read_regression
from glmtext.regression.results import class_of


@quiet
def glm(
    formula: str,
    data: Any,
    family: str | Family = "normal",
    link: str | Link | None = None,
    *,
    trials: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    weights: str | None = None,
    frequency: str | None = None,
    dispersion: str | float | None = None,
    zeros: str | None = None,
    zero_formula: str = "~ 1",
    cov_type: str | None = None,
    cluster: str | None = None,
) -> Any:
    """Fit a generalized linear model by maximum likelihood.

    Parameters
    ----------
    formula
        Such as ``"y ~ np.log(x) + C(year)"``, in formulaic's language.
    data
        A pandas or polars frame, or a dict of columns. It is never changed.
    family
        ``"normal"``, ``"poisson"``, ``"binomial"``, ``"gamma"``,
        ``"inverse_gaussian"``, ``"negative_binomial"``, ``"beta_binomial"``,
        ``"student_t"``, ``"ordinal"``, ``"multinomial"`` or a `Family`.
    link
        ``"identity"``, ``"log"``, ``"logit"``, ``"probit"``, ``"cloglog"``,
        ``"inverse"``, ``"inverse_squared"``, ``"sqrt"`` or a `Link`. The
        default is identity for normal and t, logit for proportions and
        categories, and log for the rest.
    trials
        The column of binomial trials; the response then counts successes.
    exposure
        A column that multiplies the mean, such as time at risk.
    offset
        A column that is added to the linear predictor.
    weights
        A column of precision weights, which divide the variance.
    frequency
        A column that says how many times each row occurred.
    dispersion
        ``"pearson"`` for quasi-likelihood, a number to fix the dispersion, or a
        formula such as ``"~ size"`` for its logarithm: log sigma^2 (normal and t),
        log 1/shape (gamma), log alpha (negative binomial) or logit rho.
    zeros, zero_formula
        ``"inflated"``, ``"hurdle"`` or ``"truncated"``, for Poisson and negative
        binomial counts. The formula is for the logit of a structural zero, or of
        any zero in a hurdle model.
    cov_type
        ``"HC0"``, ``"HC1"`` or ``"HC3"``, for sandwich standard errors. Every
        interval and test of the fit then uses them. Where they rest on few rows, as
        for a rare level or a test of many, those are more cautious than R's.
    cluster
        A column that marks G groups of dependent rows. `bse` is then from the
        sandwich summed by group, times G / (G - 1). That runs low, so limits and tests
        use the jackknife of the groups, and t on G - 1 df. With ``cov_type="HC0"``
        they use `bse`, as R does. An estimate that rests on one group gets no limits.

    Returns
    -------
    GLMFit or CategoricalFit

    Examples
    --------
    >>> import glmtext as gt
    >>> ships = gt.datasets.load("ships")
    >>> fit = gt.glm("incidents ~ type", ships, "poisson", exposure="service")
    >>> fit.nobs, fit.df_resid
    (34, 29)
    """
    check_choice("cov_type", cov_type or "HC0", ["HC0"] if cluster else SANDWICHES)
    options = Options(family, link, dispersion, zeros, zero_formula)
    roles = dict(trials=trials, exposure=exposure, offset=offset, weights=weights)
    roles["frequency"] = frequency
    groups = [] if cluster is None else [cluster]
    regression = read_regression(formula, data, options, roles, groups)
    if cluster and len(regression.rows.groups[cluster].categories) < 2:
        raise DataError(f"Column {cluster!r} has only one cluster, and needs two.")
    regression = replace(regression, cov_type=cov_type, cluster=cluster)
    return announced(class_of(regression.likelihood)(regression, regression.estimate()))
