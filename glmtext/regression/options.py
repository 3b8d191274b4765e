"""What `glm` and `hglm` share: from their options and data to a `Regression`."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from glmtext.algebra.basis import Basis
from glmtext.data.formula import Formula, parse
from glmtext.distributions import families, links
from glmtext.distributions.families import FAMILIES, Family
from glmtext.distributions.links import Link, get_link
from glmtext.fitting.regression import Regression
from glmtext.inference.fit import Fit
from glmtext.likelihoods.base import row_fields
from glmtext.likelihoods.beta_binomial import BetaBinomial
from glmtext.likelihoods.categories import Multinomial, Ordinal
from glmtext.likelihoods.exponential import Exponential
from glmtext.likelihoods.negative_binomial import NegativeBinomial
from glmtext.likelihoods.student_t import StudentT
from glmtext.likelihoods.zeros import Zeros
from glmtext.messages import DataError, check_choice, listed, warn
from glmtext.regression.identified import check_response

#: Each response: its likelihood, the family behind it, and its further predictors.
RESPONSES: dict[str, tuple[Any, Family, tuple[str, ...]]] = {
    **{name: (Exponential, family, ()) for name, family in FAMILIES.items()},
    "negative_binomial": (NegativeBinomial, families.poisson, ("overdispersion",)),
    "beta_binomial": (BetaBinomial, families.binomial, ("overdispersion",)),
    "student_t": (StudentT, families.normal, ("dispersion", "overdispersion")),
    "ordinal": (Ordinal, families.binomial, ("upper", "lower")),
    "multinomial": (Multinomial, families.binomial, ()),
}
SUPPORTS = {Ordinal: "ordered", Multinomial: "categories"}


def response_of(family: str | Family) -> tuple[Any, Family, tuple[str, ...]]:
    """The entry of `RESPONSES`, or one for the reader's own family."""
    if isinstance(family, Family) and family is not families.negative_binomial:
        return Exponential, family, ()
    name = family.name if isinstance(family, Family) else family
    check_choice("family", name, RESPONSES)
    return RESPONSES[name]


def side_formula(argument: str, text: Any, formula: str) -> str:
    """A formula with no response of its own, completed by that of `formula`."""
    if not isinstance(text, str) or not text.strip().startswith("~") or "|" in text:
        raise DataError(
            f'{argument} takes a formula such as "~ x", with no random term, '
            f"not {text!r}."
        )
    return formula.partition("~")[0] + text


class Options(NamedTuple):
    """The arguments of `glm` and `hglm` that say how the response is distributed."""

    family: str | Family
    link: str | Link | None
    dispersion: Any
    zeros: str | None
    zero_formula: str


def read_regression(
    formula: str,
    data: Any,
    options: Options,
    roles: dict[str, Any],
    groups: Sequence[str],
    random: Sequence[Formula] = (),
) -> Regression:
    """Check the options, read every column that is used, and code each formula."""
    kind, family, _ = response_of(options.family)
    link = get_link(options.link or family.link)
    taken = roles | {f"({name})": name for name in groups}
    formulas = {"mean": parse(formula, data, **taken)}
    if kind is Ordinal and not formulas["mean"].intercept:  # thresholds are intercepts
        formulas["mean"] = parse(f"{formula} + 1", data, **taken)
    _check_link(options, link, roles)
    sides, others = _further_predictors(options, formula, bool(random))
    formulas |= {name: parse(text, data, **taken) for name, text in sides.items()}
    dispersion = None if "dispersion" in sides else options.dispersion
    rest = [*(formulas[name] for name in sides), *random]
    rows = formulas["mean"].read(
        data,
        SUPPORTS.get(kind, family.support),
        covariates=tuple(name for f in rest for name in f.covariates),
        groups=(*(name for f in rest for name in f.labels), *groups),
        whole=dispersion in (None, 1),
        **roles,
    )
    fields: Any = row_fields(rows, link, dispersion) | {"predictors": ("mean", *others)}
    if options.zeros:
        likelihood = Zeros(family, link, counts=kind, kind=options.zeros, **fields)
    else:
        categories = len(rows.levels) if kind in SUPPORTS else 0
        likelihood = kind(family, link, categories=categories, **fields)
    bases = {  # the restricted likelihood bends each dispersion's axis on its own
        name: Basis.of(own.matrix(rows), orthogonal=name == "dispersion")
        for name, own in formulas.items()
    }
    regression = Regression(rows, likelihood, formulas, bases, dispersion)
    check_response(regression)
    if aliased := [name for basis in bases.values() for name in basis.aliased]:
        warn(
            f"Aliased: {listed(aliased)}. Each is a linear combination of other "
            "columns of the model, so its coefficient is NaN."
        )
    return regression


def _further_predictors(
    options: Options, formula: str, random: bool
) -> tuple[dict[str, str], tuple[str, ...]]:
    """The formulas besides the mean's, and the names of all the further predictors."""
    kind, family, others = response_of(options.family)
    given, sides = options.dispersion, {}
    if options.zeros in ("inflated", "hurdle"):
        sides["zero"] = side_formula("zero_formula", options.zero_formula, formula)
    elif options.zero_formula != "~ 1":
        raise DataError('zero_formula= needs zeros="inflated" or zeros="hurdle".')
    if isinstance(given, str) and "~" in given:
        if (family.discrete and not kind.mixture) or not family.log_density:
            raise DataError(
                f"The {kind.name or family.name} family has no dispersion to model. "
                "For counts and proportions, use negative_binomial or beta_binomial."
            )
        sides["dispersion"] = side_formula("dispersion", given, formula)
        others = others if kind is StudentT else ("dispersion",)
    elif given is None:
        others = ("dispersion",) if random and not family.discrete else others
    elif given != "pearson" and not _is_positive(given):
        raise ValueError(
            'dispersion must be "pearson", a positive number or a formula such as '
            f'"~ x", not {given!r}.'
        )
    else:
        stretched = given == "pearson" or (family.discrete and given != 1)
        if kind is not Exponential or options.zeros or (random and stretched):
            raise DataError(
                f"dispersion={given!r} does not apply to this model. It is for the "
                "exponential families, and with random terms only as a number for a "
                "continuous one."
            )
    return sides, ("zero", *others) if "zero" in sides else others


def _check_link(options: Options, link: Link, roles: dict[str, Any]) -> None:
    """Refuse a link that cannot give this response its means."""
    kind, family, _ = response_of(options.family)
    given = {role for role, name in roles.items() if name is not None}
    chances = link in (links.logit, links.probit, links.cloglog)
    if chances and family.support in ("count", "positive"):
        raise DataError(
            f"The {link.name} link is for proportions, not the {family.title} family."
        )
    if kind is Ordinal and np.any(link.inverse(np.array([-np.inf, np.inf])) != [0, 1]):
        raise DataError("The ordinal family needs the logit, probit or cloglog link.")
    if kind is Multinomial and (link is not links.logit or "offset" in given):
        raise DataError("The multinomial family takes the logit link and no offset.")
    if options.zeros is not None:
        check_choice("zeros", options.zeros, ("inflated", "hurdle", "truncated"))
        if (
            family is not families.poisson
            or link is not links.log
            or "weights" in given
        ):
            raise DataError(
                "zeros= is for Poisson and negative binomial counts, with the log link "
                "and no weights=."
            )


def announced(fit: Fit) -> Any:
    """The fit, after a warning that names any infinite coefficient of the mean."""
    if fit.estimate.separations.get("mean"):
        infinite = listed(fit.mean_part.names[np.isinf(fit.mean_part.nonfinite)])
        warn(
            f"No finite estimate exists for {infinite}: the data are separated, so "
            "that some rows are fitted exactly, as when a level has only zeros. The "
            "other coefficients stand. For limits, use compare() or, more roughly, "
            'conf_int(method="profile").'
        )
    return fit


def _is_positive(x: object) -> bool:
    return isinstance(x, Real) and 0 < float(x) < np.inf
