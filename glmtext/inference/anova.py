"""The analysis of deviance: chapters 6 and 27.

A test of some terms refits without them, with every dispersion held at its restricted
estimate in the full model. The rise in deviance for each degree of freedom is then
referred to F, after Bartlett's correction if the counts are sparse. With sandwich
errors, Wald's statistic takes its place.
"""

from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from glmtext.algebra.basis import Basis
from glmtext.arrays import Array, quiet
from glmtext.fitting.newton import Hold, made_positive
from glmtext.hierarchical.prior import coordinates
from glmtext.inference.bartlett import factor_for_mean
from glmtext.inference.calibration import written_out
from glmtext.inference.overfitting import for_coefficients
from glmtext.inference.reference import f_tail
from glmtext.messages import warn

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


PROBES = 20  # directions enough to judge a test's degrees of freedom


@dataclass(frozen=True)
class Submodel:
    """The fit with other terms for its mean."""

    fit: "Fit"  # by maximum likelihood, with the dispersions estimated afresh
    held: float  # the deviance with them held

    basis = property(attrgetter("fit.basis"))
    shift = property(attrgetter("fit.regression.shift"))  # a further offset
    deviance = property(attrgetter("fit.estimate.point.deviance"))


def submodel(fit: "Fit", basis: Basis, shift: Any = None) -> Submodel:
    """Maximise in both ways."""
    if basis is fit.basis:
        return Submodel(fit.by_ml, fit.held_maximum.deviance)
    regression = fit.regression.with_mean(basis, shift)
    free, _, still, _ = estimate = regression.estimate()
    held, p = free, regression.model.location
    if fit.dispersions.any():
        start = np.append(free.theta[:p], fit.calibration.theta[fit.dispersions])
        if fit.terms:  # whose s are measured afresh in each model
            own: Any = regression.objective
            roots = fit.objective.roots_of(fit.calibration.theta)
            start[own.model.width :] = np.hstack([*map(coordinates, own.terms, roots)])
        hold = Hold(still | (np.arange(len(start)) >= p))
        held = regression.objective.maximise(start, hold, free)
    return Submodel(type(fit)(regression, estimate), held.deviance)


def _with_terms(fit: "Fit", terms: list[str]) -> Submodel:
    matrix = fit.basis.matrix
    basis = fit.basis if terms == matrix.terms else Basis.of(matrix.with_terms(terms))
    return submodel(fit, basis)


def f_test(fit: "Fit", smaller: Submodel, larger: Submodel) -> tuple[Any, ...]:
    """The number of coefficients tested, F, its second df, and Bartlett's factor."""
    model, extra = fit.model, larger.basis.rank - smaller.basis.rank
    df, rise = extra * model.copies, smaller.held - larger.held
    if not df:
        return 0, np.nan, np.nan, 1.0
    divisor, error_df = fit.calibration.covariance.scale, fit.calibration.df
    if fit.cluster and df >= max(error_df, 2):
        warn(f"There are too few clusters to test {df} coefficients together.")
        return df, np.nan, error_df, 1.0
    if fit.regression.robust:
        if larger.fit.estimate.still.sum() > smaller.fit.estimate.still.sum():
            return df, np.nan, error_df, 1.0  # Wald cannot test an infinite estimate
        tests = [_wald(x, smaller, larger) for x in (fit, for_coefficients(fit)) if x]
        return df, *max(tests, key=lambda test: f_tail(test[0], df, test[1])), 1.0
    if fit.dispersions.any():
        weight, count = fit.rows.repeats, min(extra, PROBES)
        own = _probes(fit.basis, smaller.basis, larger.basis, weight, count)
        divisor, error_df = fit.calibration.divisor(own)
    factor = factor_for_mean(fit, smaller, larger)
    return df, float(np.maximum(rise, 0.0) / df / divisor / factor), error_df, factor


def _wald(fit: "Fit", smaller: Submodel, larger: Submodel) -> tuple[float, float]:
    """F, or NaN if too few clusters bear on the term; and its second df."""
    model, extra = fit.model, larger.basis.rank - smaller.basis.rank
    weight = model.counted(model.likelihood(*fit.predictors, full=False).fisher)
    own = _probes(fit.basis, smaller.basis, larger.basis, weight, extra)
    rows = written_out(block_diag(*[own] * model.copies), len(fit.theta))
    null = 0 if smaller.shift is None else own @ fit.basis.regress(smaller.shift)
    gap, (matrix, df) = rows @ fit.theta - null, fit.calibration.joint(rows)
    singular = np.linalg.matrix_rank(matrix, rtol=1e-10, hermitian=True) < len(rows)
    return np.nan if singular else gap @ np.linalg.solve(matrix, gap) / len(gap), df


def _probes(
    full: Basis, smaller: Basis, larger: Basis, weight: Array, count: int
) -> Array:
    """Combinations of the `full` coefficients that tell the two models apart."""
    x, gram = smaller.design, made_positive(smaller.design.gram(weight))
    draws = np.random.default_rng(0).normal(size=(count, larger.rank))
    rows = []
    for eta in map(larger.design.predictor, draws / np.sqrt(larger.gram.diag())):
        eta -= x.predictor(gram.solve(x.transpose(weight * eta)))
        rows.append(full.design.transpose(weight * eta))
    size = np.sqrt(full.gram.diag())
    return np.linalg.qr((np.array(rows) / size).T).Q.T * size


def _table(fit: "Fit", terms: list[str], pairs: list[Any]) -> pd.DataFrame:
    """A row for each term, from its smaller and its larger submodel."""
    tests = np.reshape([f_test(fit, *pair) for pair in pairs], (-1, 4))
    df, ratio, error_df, factor = tests.T
    drops = np.maximum([a.deviance - b.deviance for a, b in pairs], 0) * (df > 0)
    table = pd.DataFrame({"df": df.astype(int)}, pd.Index(terms, name="term"))
    table["deviance"] = drops if fit.dispersions.any() else drops * fit.inner_scale
    if np.any(factor > 1):
        table["bartlett"] = factor
    if fit.calibration.df < np.inf:
        table["F"] = ratio
    if fit.dispersions.any() or fit.cluster:
        table["df_error"] = error_df
    return table.assign(pvalue=f_tail(ratio, df, error_df))


@quiet
def anova(fit: "Fit") -> pd.DataFrame:
    """The sequential analysis of deviance: terms are added in formula order.

    Column `deviance` is the drop. Any overdispersion or variance is estimated afresh
    at each step, by maximum likelihood, so the drop is a true likelihood ratio. Where
    a dispersion was estimated, the p-value is from `F` on `df` and `df_error`. As in a
    classical table, `F` takes the dispersions of the whole model, so in an early row it
    can be far larger than the drop suggests. Sparse counts inflate a drop, so it is
    then divided by the factor in a further column, `bartlett`, to find the p-value.

    Examples
    --------
    >>> import glmtext as gt
    >>> quine = gt.datasets.load("quine")
    >>> fit = gt.glm("Days ~ Eth + Age", quine, "poisson", dispersion="pearson")
    >>> fit.anova()["df"].to_dict()
    {'Eth': 1, 'Age': 3}
    """
    terms = fit.basis.matrix.terms
    steps = [_with_terms(fit, terms[:k]) for k in range(len(terms) + 1)]
    table = _table(fit, terms, list(pairwise(steps)))
    if not fit.dispersions.any():
        drops = table[["df", "deviance"]]
        to_come = drops[::-1].cumsum() - drops
        table.insert(2, "df_resid", fit.df_resid + to_come["df"])
        table.insert(3, "resid_deviance", fit.deviance + to_come["deviance"])
    return table


@quiet
def drop1(fit: "Fit") -> pd.DataFrame:
    """The test of each term in turn, given all the others, with the columns of `anova`.

    A term that is part of an interaction is never left out alone.

    Examples
    --------
    >>> import glmtext as gt
    >>> fit = gt.glm("Days ~ Eth * Sex + Age", gt.datasets.load("quine"), "poisson")
    >>> fit.drop1().index.tolist()
    ['Age', 'Eth:Sex']
    """
    terms, full = fit.basis.matrix.terms, submodel(fit, fit.basis)
    tested = [term for term in fit.formula.droppable() if term in terms]
    without = [_with_terms(fit, [t for t in terms if t != term]) for term in tested]
    return _table(fit, tested, [(smaller, full) for smaller in without])
