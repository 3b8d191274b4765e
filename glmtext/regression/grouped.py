"""`hglm`: regression with random effects. Chapters 23 to 29."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmtext.arrays import quiet
from glmtext.data.formula import parse
from glmtext.data.random_terms import split_formula
from glmtext.distributions import families, laws
from glmtext.distributions.families import Family
from glmtext.distributions.laws import Law
from glmtext.distributions.links import Link, get_link
from glmtext.hierarchical.hierarchy import Hierarchy
from glmtext.hierarchical.integrated import heavy
from glmtext.hierarchical.terms import Term, make_terms
from glmtext.inference.summary import METHODS
from glmtext.likelihoods.categories import Multinomial, Ordinal
from glmtext.likelihoods.exponential import Exponential
from glmtext.likelihoods.student_t import StudentT
from glmtext.messages import DataError, check_choice
from glmtext.regression.identified import check_terms
from glmtext.regression.options import (
    Options,
    announced,
    read_regression,
    response_of,
    side_formula,
)
from glmtext.regression.results import HGLMFit

#: For each family, the link and the law that make a conjugate pair with it.
CONJUGATE = {
    families.normal: ("identity", laws.normal),
    families.poisson: ("log", laws.gamma),
    families.binomial: ("logit", laws.beta),
    families.gamma: ("log", laws.inverse_gamma),
}


@quiet
def hglm(
    formula: str,
    data: Any,
    family: str | Family = "normal",
    link: str | Link | None = None,
    *,
    random: str = "conjugate",
    method: str = "ml",
    trials: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    weights: str | None = None,
    dispersion: str | float | None = None,
    zeros: str | None = None,
    zero_formula: str = "~ 1",
) -> HGLMFit:
    """Fit a generalized linear model with random effects.

    Parameters
    ----------
    formula
        As for `glm`, plus any number of random terms in lme4's notation: ``(1|g)``,
        ``(1|a/b)``, ``(1|a:b)``, correlated effects such as ``(x|g)`` and
        ``(0 + f|g)``, and independent ones, ``(x||g)``.
    data
        A pandas or polars frame, or a dict of columns. It is never changed.
    family
        ``"normal"``, ``"poisson"``, ``"binomial"``, ``"gamma"``,
        ``"negative_binomial"``, ``"beta_binomial"`` or ``"ordinal"``; with normal
        effects, also ``"inverse_gaussian"`` or a `Family`.
    link
        The default is as for `glm`. With normal effects, any link will do under
        which every predictor gives a valid mean.
    random
        The law of the random intercepts. ``"conjugate"`` is gamma for counts, beta
        for proportions, inverse gamma for the gamma family and otherwise normal; or
        ``"normal"``. Slopes, and intercepts correlated with them, are always normal.
    method
        ``"ml"`` maximises the marginal likelihood: in closed form if there is one, by
        adaptive quadrature for nested terms, and by expectation propagation for
        crossed ones. ``"reml"`` takes the dispersions from that likelihood with the
        coefficients integrated out. ``"eql"`` is Lee and Nelder's extended
        quasi-likelihood, for the exponential dispersion families. If groups have few
        events its estimates are biased, and its limits do not cover.
    trials, exposure, offset, weights, zeros, zero_formula
        As for `glm`.
    dispersion
        A formula, as for `glm`; or a number, if the dispersion is known. With
        ``weights`` for the studies' precisions, ``dispersion=1`` is a meta-analysis.

    Examples
    --------
    >>> import glmtext as gt
    >>> epil = gt.datasets.load("epil")
    >>> fit = gt.hglm("y ~ trt + lbase + V4 + (1|subject)", epil, "poisson")
    >>> fit.group_dispersion.round(3).to_dict(), fit.integration
    ({'subject': 0.277}, 'closed form')
    """
    law = _check_method(family, link, random, method, zeros)
    text, requests = split_formula(formula)
    groups = [name for request in requests for name in request.groups]
    roles = dict(trials=trials, exposure=exposure, offset=offset, weights=weights)
    effects = [side_formula("A random term", f"~ {r.effects}", text) for r in requests]
    sides = [parse(side, data, **roles) for side in effects]
    options = Options(family, link, dispersion, zeros, zero_formula)
    fixed = read_regression(text, data, options, roles, groups, sides)
    terms: list[Term] = []
    for request, side in zip(requests, sides, strict=True):
        terms += make_terms(request, side, fixed.rows, law)
    formulas = fixed.formulas | {"mean": replace(fixed.formulas["mean"], text=formula)}
    parts = fixed.rows, fixed.likelihood, formulas, fixed.bases, fixed.dispersion
    hierarchy = Hierarchy(*parts, tuple(terms), method)
    check_terms(hierarchy)
    estimate = hierarchy.estimate()
    for term in heavy(hierarchy.objective, estimate.point.theta, 100):
        raise DataError(
            f"The groups of {term.grouping!r} differ as much as any inverse gamma law "
            'with a finite mean allows, or more. Use random="normal".'
        )
    return announced(HGLMFit(hierarchy, estimate))


def _check_method(name: Any, link: Any, random: str, method: str, zeros: Any) -> Law:
    """Refuse a response that this method cannot fit, and choose the effects' law."""
    check_choice("method", method, METHODS)
    kind, family, _ = response_of(name)
    if kind in (StudentT, Multinomial):
        raise DataError(f"The {kind.name} family cannot have random terms. Use gt.glm.")
    if method == "eql" and (kind is not Exponential or zeros):
        raise DataError(
            'method="eql" is for the exponential dispersion families, without zeros=.'
        )
    if family.log_density is None and method != "eql":
        raise DataError(f'{family.name!r} has no likelihood: use method="eql".')
    random = "normal" if kind is Ordinal and random == "conjugate" else random
    return choose_law(family, get_link(link or family.link), random, method == "eql")


def choose_law(family: Family, link: Link, random: str, augmented: bool) -> Law:
    """The law of a random intercept; if `augmented`, as the augmented GLM has it.

    Effects can take any value, so every predictor must give a valid mean.
    """
    check_choice("random", random, ("conjugate", "normal"))
    (lower, upper), mu = family.mean_space, link.inverse(np.array([-3.0, 0.0, 3.0]))
    capped = link.inverse(np.array(50.0)) <= 1 < upper
    if capped or not np.all((lower < mu) & (mu < upper)):
        raise DataError(
            f"With random effects the {link.name} link does not suit the {family.name} "
            "family: every predictor must give a valid mean. Use the default link."
        )
    if random == "normal":
        return laws.normal
    usual, law = CONJUGATE.get(family, (None, laws.normal))
    if link.name != usual:
        raise DataError(
            f"No law of random effects is conjugate to the {family.name} family with "
            f'the {link.name} link. Use random="normal".'
        )
    return laws.augmented_inverse_gamma if augmented and law.tilt else law
