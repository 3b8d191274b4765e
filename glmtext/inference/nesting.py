"""Whether one fit is a special case of another, and the test if so: chapters 6, 18."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri

from glmtext.algebra.basis import Basis
from glmtext.algebra.design import Factor
from glmtext.arrays import Array, quiet
from glmtext.data.rows import Rows, product
from glmtext.hierarchical.equations import is_linear
from glmtext.inference.anova import Submodel, f_test, submodel
from glmtext.inference.bartlett import factor_for_formula, noted
from glmtext.inference.reference import Amended, Test, f_tail
from glmtext.inference.report import number
from glmtext.likelihoods.student_t import StudentT
from glmtext.messages import DataError


class Variation(NamedTuple):
    """One source of variation. An overdispersion has a group for each row."""

    law: str
    groups: Factor
    columns: Array | None = None  # orthonormal covariates, unless it is an intercept

    def within(self, other: "Variation") -> bool:
        """Whether it is the other, with some variances and covariances at zero."""
        same = self.law == other.law and self.groups.size == other.groups.size
        ones = np.ones((1, len(self.groups.codes)))
        ours, theirs = (ones if x.columns is None else x.columns for x in (self, other))
        spanned = np.allclose(ours @ theirs.T / ones.size @ theirs, ours, atol=1e-7)
        return same and spanned and self.groups.parents(other.groups) is not None

    def splits(self, other: "Variation") -> bool:
        """Whether it is (1|g:f), where the other is (f|g) for a factor f."""
        finer = self.law == other.law and self.groups.size > other.groups.size
        if self.columns is not None or other.columns is None or not finer:
            return False
        levels, f = np.unique(other.columns.round(9), return_inverse=True, axis=1)
        k, f = levels.shape[1], f.ravel()
        outer = other.groups, Factor(f, k)
        inside = all(self.groups.parents(factor) is not None for factor in outer)
        cells = len(np.unique(other.groups.codes * k + f))
        return inside and cells == self.groups.size and k == len(other.columns)


class Structure(NamedTuple):
    """What a fit assumes, in terms that `glm`, `oneway` and `hglm` share."""

    family: str  # that remains when every variance is set to zero
    link: str
    bases: dict[str, Basis]  # of the mean, and of any other formula
    variations: list[Variation]
    dispersion: float | None  # if it is known
    method: str
    criterion: float  # the log-likelihood, or a restricted one that has no units

    @property
    def n_variances(self) -> int:
        """The number of parameters that are 0 on a boundary."""
        return sum(1 if v.columns is None else len(v.columns) for v in self.variations)

    @property
    def ranks(self) -> dict[str, int]:
        """The number of coefficients of each formula besides the mean's."""
        return {name: x.rank for name, x in self.bases.items() if name != "mean"}


def _enclosed(own: list[Variation], others: list[Variation]) -> list[Variation]:
    """Compound symmetry lies inside a free covariance, and has no variance at 0."""
    for other in others:
        if any(v.splits(other) for v in own):
            own = [other, *(v for v in own if not (v.splits(other) or v.within(other)))]
    return own


def _spans(larger: Basis, smaller: Basis, shift: Any = 0.0) -> bool:
    """Whether a typical predictor of the smaller basis is one of the larger's."""
    spread = np.sqrt(smaller.gram.diag() / smaller.matrix.n)
    typical = smaller.design.predictor(np.cos(np.arange(smaller.rank)) / spread)
    return larger.spans(typical + shift)


def _offset(rows: Rows, link: str) -> Array:
    """With the log of any exposure, which under another link matches only itself."""
    offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
    return offset + np.log(product(rows.exposure)) * (1 if link == "log" else 1j)


def _obstacle(small: Structure, large: Structure, shift: Array) -> str | None:
    """Why the first is not nested in the second."""
    mean, ones = small.bases["mean"], np.ones(len(shift))
    if small.family != large.family:
        return "their families differ, or the ways in which they treat zeros"
    grouped = any(v.groups.size < len(ones) for v in small.variations)
    varies = mean.matrix.terms or shift.any() or small.variations[1:] or grouped
    if small.link != large.link and varies:
        return "their links differ"
    if shift.imag.any() or not _spans(large.bases["mean"], mean, shift.real):
        return "the second cannot reproduce the terms and offset of the first"
    if not all(any(map(own.within, large.variations)) for own in small.variations):
        return "the second must have each variance of the first, with the same law"
    if large.dispersion is not None and small.dispersion != large.dispersion:
        return "the second has its dispersion fixed, and the first has another"
    for name in small.ranks:
        own, other = small.bases[name], large.bases.get(name)
        if not (_spans(other, own) if other else own.rank == 1 and own.spans(ones)):
            return f"the second cannot reproduce the {name} formula of the first"
    return None


@quiet
def lr_test(smaller: Any, larger: Any) -> Test:
    """Compare two nested fits to the same rows by their likelihood ratio.

    The fits may come from `glm`, `oneway` or `hglm`. A test of terms of the mean
    has the p-value that `drop1` gives. Where the smaller model sets a variance, an
    overdispersion or the chance of a structural zero to 0, it comes from the boundary
    mixture. A test of a dispersion formula uses the restricted likelihood, and so does
    that of a linear `glm` against a REML fit. So does one of normal against t errors,
    if that is more cautious. A covariate that makes an inflation nearly all or nothing
    is charged further df, for the choice of where to cut.

    Examples
    --------
    >>> import glmtext as gt
    >>> quine = gt.datasets.load("quine")
    >>> plain = gt.glm("Days ~ Eth", quine, family="negative_binomial")
    >>> by_age = gt.glm("Days ~ Eth + Age", quine, family="negative_binomial")
    >>> gt.lr_test(plain, by_age).df
    3
    """
    if not all(hasattr(type(fit), "structure") for fit in (smaller, larger)):
        raise ValueError("lr_test compares two fits from glm, oneway or hglm.")
    _check_same_rows(smaller.rows, larger.rows)
    small, large = smaller.structure, larger.structure
    small = small._replace(variations=_enclosed(small.variations, large.variations))
    independent = hasattr(smaller, "regression") and not smaller.terms
    methods = small.method, large.method
    if independent and methods == ("ml", "reml") and is_linear(larger.model):
        small = small._replace(method="reml", criterion=smaller.restricted_llf)
    shift = _offset(smaller.rows, small.link) - _offset(larger.rows, large.link)
    df = larger.n_parameters - smaller.n_parameters
    on_edge = large.n_variances - small.n_variances
    counts = f"they have {smaller.n_parameters} and {larger.n_parameters} parameters"
    if reason := _obstacle(small, large, shift) or (None if df > 0 else counts):
        swapped = df < 0 and not _obstacle(large, small, -shift)
        advice = "Give the smaller model first" if swapped else "Compare their aic"
        normal = [v._replace(law="normal") for v in small.variations]
        could = df > 0 and getattr(smaller, "terms", None)
        if could and not _obstacle(small._replace(variations=normal), large, shift):
            advice = 'Refit the first with random="normal"'
        raise DataError(
            f"The first model is not nested in the second: {reason}. {advice}."
        )
    regression = getattr(larger, "regression", None)
    robust = bool(regression and regression.robust)
    cluster = independent and smaller.cluster
    dropped = cluster and cluster != getattr(regression, "cluster", None)
    if dropped or (independent and smaller.regression.robust and not robust):
        raise DataError("Give the second fit the first one's cov_type or cluster too.")
    _check_testable(small, large, robust)
    statistic = max(2 * (large.criterion - small.criterion), 0.0)
    if regression and large.bases["mean"].rank > small.bases["mean"].rank:
        middle = submodel(
            larger, small.bases["mean"], shift.real if shift.any() else None
        )
        return _test_of_terms(smaller, middle, larger, statistic, df, on_edge)
    noise = 0.01 if on_edge and larger.on_boundary else 1e-6
    statistic *= statistic > noise
    return _amended(smaller, larger, statistic, df).test(statistic, df, on_edge)


def _test_of_terms(
    smaller: Any, middle: Submodel, fit: Any, statistic: float, df: int, on_edge: int
) -> Test:
    """By F, as far as the fit without those terms; and by chi-squared beyond that."""
    full = submodel(fit, fit.basis)
    tested, ratio, error_df, factor = f_test(fit, middle, full)
    pvalue = float(f_tail(ratio, tested, error_df))
    if tested == df:
        shown = f"{error_df:.3g}" if error_df < 1e3 else f"{error_df:.0f}"
        how = f"F with {shown} residual df" if error_df < np.inf else "chi-squared"
        how = how if fit.quasi else how.replace("F", f"F = {number(ratio)}")
        return Test(ratio if fit.quasi else statistic, df, pvalue, how + noted(factor))
    rest = max(statistic - (middle.deviance - full.deviance) / fit.pearson_scale, 0)
    rest, how = _amended(smaller, middle.fit, rest, df - tested)
    total = rest + min(chdtri(tested, pvalue), statistic)
    how = how and f", for the corrected statistic {total:.2f}"
    return Amended(total, how).test(statistic, df, on_edge)


def _amended(smaller: Any, larger: Any, statistic: float, df: int) -> Amended:
    """For fits whose means have the same terms."""
    found, small, large = Amended(statistic), smaller.structure, larger.structure
    if not (hasattr(smaller, "regression") and hasattr(larger, "regression")):
        return found
    grown = [name for name, k in large.ranks.items() if k > small.ranks.get(name, 1)]
    new_tails = isinstance(larger.likelihood, StudentT) > smaller.likelihood.mixture
    formula = len(grown) == 1 and large.n_variances == small.n_variances
    if new_tails or (formula and grown == ["dispersion"] and large.method == "ml"):
        own = Amended.restricted(2 * (larger.restricted_llf - smaller.restricted_llf))
        found = found if new_tails and own.statistic >= statistic else own
    if not formula:
        return found
    factor = factor_for_formula(smaller, larger, grown[0])
    used, how = found.statistic / factor, found.how + noted(factor)
    if grown == ["zero"] and _cuts_off_zeros(smaller, larger):
        used = chdtri(df, chdtrc(2 * df + 1, used))
        how += f", on {2 * df + 1} df since the inflation is nearly all or nothing"
    return Amended(used, how)


def _cuts_off_zeros(smaller: Any, larger: Any) -> bool:
    """Whether new continuous covariates make an inflation nearly all or nothing.

    The fit has then chosen where to cut, and on which side. With one covariate, that
    gives the statistic about the tail of chi-squared on 3 df.
    """
    old, change = smaller.structure.bases.get("zero"), larger.predictors[1]
    columns = larger.regression.bases["zero"].matrix.vectors.values()
    new = (x for x in columns if not (old and old.spans(1.0 * x)))
    if larger.likelihood.positive or all(len(np.unique(x)) <= 2 for x in new):
        return False
    shared = old.design.predictor(old.regress(change)) if old else 0
    return bool(np.ptp(change - shared) > 12)


def _check_testable(small: Structure, large: Structure, robust: bool) -> None:
    """Refuse nested pairs whose statistic has no law that we know."""
    terms = large.bases["mean"].rank > small.bases["mean"].rank
    methods = ["ml", "quasi" if terms else "reml"]
    if small.method != large.method or large.method not in methods:
        raise DataError(
            'A likelihood-ratio test needs method="ml" for both fits, method="reml" '
            "for both with the same fixed terms, or quasi-likelihood for both with "
            "different ones. For a term of the mean, the larger fit's drop1() works "
            "with any method."
        )
    on_edge = large.n_variances - small.n_variances
    fixed = small.dispersion != large.dispersion
    new = [name for name, k in large.ranks.items() if k > 1 and name not in small.bases]
    by_row = [v for v in large.variations if v.groups.size == len(v.groups.codes)]
    added = any(not any(x.within(v) for x in small.variations) for v in by_row)
    if on_edge and new and added:
        raise DataError(
            f"Under the first model the {new[0]} formula has no effect, so the "
            "statistic has no standard law. Test against a constant first, such as "
            '"~ 1".'
        )
    if robust and (on_edge or small.ranks != large.ranks or fixed):
        raise DataError(
            "With sandwich errors, lr_test can test only terms of the mean. For "
            "others, see coefficients(part)."
        )


def _check_same_rows(first: Rows, second: Rows) -> None:
    a, b = ([r.y, r.repeats, r.precision + 0 * r.y] for r in (first, second))
    if not (first.index.equals(second.index) and np.array_equal(a, b)):
        raise DataError(
            f"The fits use different rows, responses or weights ({first.nobs} and "
            f"{second.nobs} observations). If a column has missing values, drop "
            "those rows first and fit both models to what is left."
        )
