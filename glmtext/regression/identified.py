"""Refusals of data that cannot tell a model's parameters apart."""

from itertools import combinations

import numpy as np

from glmtext.algebra.basis import Basis
from glmtext.algebra.gram import check_cells
from glmtext.arrays import Array
from glmtext.data.columns import refuse
from glmtext.distributions import laws
from glmtext.fitting.regression import Regression
from glmtext.hierarchical.hierarchy import Hierarchy
from glmtext.likelihoods.base import RowLikelihood
from glmtext.likelihoods.beta_binomial import BetaBinomial
from glmtext.likelihoods.zeros import Zeros
from glmtext.messages import DataError, listed

MOST_CATEGORIES = 200


def check_response(regression: Regression) -> None:
    """Refuse rows that cannot identify the parameters of this kind of response."""
    rows, own, basis = regression.rows, regression.likelihood, regression.basis
    y, name, count = rows.y, rows.response, len(rows.levels)
    if isinstance(own, Zeros):
        if own.truncated:
            refuse(rows.series(y, name), y == 0, "a truncated count cannot be 0")
        if y.max() <= (0 if own.kind == "inflated" else 1):
            raise DataError(
                f"Column {name!r} has no count above {y.max():g}, so the mean of the "
                "counts has no estimate."
            )
    if isinstance(own, BetaBinomial) and rows.weights is not None:
        raise DataError("The beta-binomial takes trials= or frequency=, not weights=.")
    if isinstance(own, BetaBinomial) and np.all((y == 0) | (y == 1)):
        raise DataError(
            f"The overdispersion is not identified: in every row of {name!r} "
            "there is a single trial, or all trials succeed or all fail (rho = 1). "
            "Give trials=, or fit the binomial family to whether the row succeeded."
        )
    if own.categories and not 2 <= count <= MOST_CATEGORIES:
        raise DataError(
            f"The response needs from 2 to {MOST_CATEGORIES} categories, but {name!r} "
            f"has {count}: {listed(rows.levels)}."
        )
    if basis.design.factors:
        cells = 2 * basis.rank * own.categories * max(len(y), 3 * basis.rank)
        check_cells(cells, "its rows, coefficients and categories")
    if has_noise(own) and basis.spans(own.predictor(own.y)):
        raise DataError("The model fits every row exactly: no variation is left.")
    spread = regression.bases.get("dispersion")
    if spread and has_noise(own) and (alone := _alone(spread)).any():
        cause = "it is fitted exactly and has its own dispersion, as in a level of one "
        cause += "row or at a wild value of a covariate"
        refuse(rows.series(y, name), alone & _alone(basis), cause)


def _alone(basis: Basis) -> Array:
    """The rows with a coefficient of their own, as in a level of one row."""
    return basis.design.leverage(basis.gram) > 1 - 1e-9


def has_noise(rows: RowLikelihood) -> bool:
    """Whether the likelihood has a dispersion of its own to estimate."""
    return not rows.family.discrete and len(rows.predictors) > 1


def check_terms(hierarchy: Hierarchy) -> None:
    """Refuse a term whose dispersion the data cannot tell from something else."""
    rows, terms, basis = hierarchy.likelihood, hierarchy.terms, hierarchy.basis
    proportions = rows.family.support == "proportion"
    single = proportions and np.max(rows.precision) <= 1
    gamma_twice = rows.mixture and all(term.law is laws.gamma for term in terms)
    noisy = gamma_twice or (has_noise(rows) and np.ptp(rows.precision) == 0)
    for term in terms:
        factor, name, k = term.factors[0], term.grouping, len(term.picks)
        if factor.size == 1:
            raise DataError(
                f"{name!r} has only one group, so the variation between groups "
                "cannot be estimated. Leave the term out."
            )
        full = factor.size * k >= len(rows.y) and (term.columns is None or k > 1)
        if full and (single or noisy) and np.bincount(factor.codes).max() <= k:
            raise DataError(
                f"Every group of {name!r} has one {'trial' if single else 'row'} for "
                "each effect, so variation between groups cannot be told from the "
                "noise: the model is not identified."
            )
        few = factor.size <= basis.rank
        if few and basis.spans(factor.times(np.cos(factor.codes + 1.0))):
            raise DataError(
                f"The fixed terms already fit each group of {term.names[0]!r}, so "
                "its dispersion is not identified. Leave one of the two out."
            )
        if proportions and term.columns is None and hierarchy.informative:
            yes, no = rows.y, max(rows.categories - 1, 1) - rows.y
            used = ~hierarchy.without_effects.separated
            if not np.any(factor.sums(yes * used) * factor.sums(no * used)):
                raise DataError(
                    f"Every group of {name!r} has only successes or only failures, so "
                    "its dispersion has no finite estimate. Fit gt.glm to one row for "
                    "each group."
                )
    for a, b in combinations(terms, 2):
        shared = {*a.effects} & {*b.effects} and a.factor.size == b.factor.size
        if shared and a.factor.parents(b.factor) is not None:
            raise DataError(
                f"{a.names[0]!r} and {b.names[0]!r} form the same groups, so their "
                "dispersions are not identified. Leave one of them out."
            )
