"""Covariances that trust neither the variance function nor independence: chapter 13."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glmtext.algebra.design import Design, Factor
from glmtext.algebra.gram import Gram, check_size
from glmtext.arrays import Array
from glmtext.data.columns import combined as crossed
from glmtext.fitting.model import Model
from glmtext.inference.calibration import (
    SLIGHT,
    Calibration,
    Covariance,
    combined,
    written_out,
)

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

SANDWICHES = ("HC0", "HC1", "HC3")
HIGH = 0.1, 0.3  # a leverage is high at three times the mean, within these bounds
NOTABLE = 0.1  # an inflation, times the root of the df, that raises a size of 5% to 6%


@dataclass(frozen=True, eq=False, kw_only=True)
class Sandwich(Covariance):
    """`square` is the covariance of theta, or of its moves along each of the `axes`."""

    square: Array
    axes: Array | None = None
    reduced: Any = None  # the model and its information along those

    def along(self, rows: Any) -> Any:
        """The combinations, in the coordinates of `square`."""
        if self.axes is not None:
            return Design(np.array([combined(rows, axis) for axis in self.axes]))
        coded = isinstance(rows, Design)  # which may be too wide to write out
        return rows if coded else Design(written_out(rows, len(self.square)).T)

    def matrix(self, rows: Any) -> Array:
        """Between the combinations."""
        rows = written_out(self.along(rows), len(self.square))
        return rows @ self.square @ rows.T

    def variances(self, rows: Any) -> Array:
        """Of each combination, which may be 0 but for rounding."""
        return np.abs(self.along(rows).quadratic(self.square))


def sandwich(fit: "Fit", information: Gram) -> Sandwich:
    """The covariance of the scores, between two inverses of the information."""
    if fit.cluster:
        (model, bread, axes), groups = within(fit, information), clusters(fit)
        totals = model.scores(fit.model.derivatives(fit.theta).score, groups)
        half = bread.solve(totals[: len(bread)])
        square = half @ half.T * groups.size / (groups.size - 1)
        own: Any = {"square": square, "axes": axes, "reduced": (model, bread)}
        return Sandwich(information, fit.pearson_scale, **own)
    check_size(p := len(information))
    count = fit.rows.repeats * (fit.nobs / fit.df_resid if fit.cov_type == "HC1" else 1)
    if fit.cov_type == "HC3":
        spare = 1 - fit.influence()["leverage"].to_numpy() / fit.model.copies
        count /= np.where(spare > 1e-8, spare, 1) ** 2  # or else there is no residual
    meat: Any = None
    for block in (model := replace(fit.model, count=count)).blocks:
        meat = block.information(block.derivatives(fit.theta).products()) + meat
    square = _between(information, meat.toarray()[:p, :p])
    own = {"square": square, "reduced": (model, information)}
    return Sandwich(information, fit.pearson_scale, **own)


def _between(information: Gram, meat: Array) -> Array:
    return information.solve(information.solve(meat).T)


def hotelling(matrix: Array, noise: float, most: float) -> tuple[Array, float]:
    """A sandwich for a joint test, and its df, as if it followed Wishart's law.

    The inverse of a noisy matrix inflates the statistic. Its `noise` is the sum of the
    fourth powers of its terms' lengths, in its own units.
    """
    q = len(matrix)
    df = max(q * (q + 1) / noise - q + 1, 2)
    return matrix * (df + q - 1) / df, min(df, most)


@dataclass(frozen=True, eq=False)
class RowByRow(Calibration):
    """For a sandwich without clusters, in which each row has its own term."""

    covariance: Sandwich
    repeats: Array
    absorbed: Covariance | None  # of the errors that no residual shows

    @classmethod
    def of(cls, fit: "Fit", df: float) -> "RowByRow":
        """A row of leverage h absorbs that share of its error, and all if it is alone.

        Where h is high, that share is given the variance that is typical of the rows.
        """
        own, count, model = fit.covariance, fit.rows.repeats, fit.model
        x, categories = model.designs[0], fit.likelihood.categories
        if categories:
            h = x.leverage(x.gram(count))
        else:
            h = fit.influence()["leverage"].to_numpy()
        if not np.any(high := (h > np.clip(3 * h.mean(), *HIGH)) & ~fit.at_an_end):
            return cls(own, df, fit.theta, count, None)
        weight = (d := model.derivatives(fit.theta)).weight
        if not categories:
            scale = count @ np.nan_to_num(d.score[0] ** 2 / d.fisher) / fit.df_resid
            model, weight = model.given(x), {(0, 0): d.fisher * scale}
        meat = replace(model, count=high * h * count).information(weight).toarray()
        meat = np.pad(meat, (0, len(own.information) - len(meat)))
        absorbed = Sandwich(own.information, square=_between(own.information, meat))
        return cls(own, df, fit.theta, count, absorbed)

    def errors(self, rows: Any) -> tuple[Array, Any]:
        """With what was absorbed, unless that hardly matters."""
        variances = self.covariance.variances(rows)
        more = self.absorbed.variances(rows) if self.absorbed else 0
        return np.sqrt(variances + more * (more > SLIGHT * variances)), self.df

    def joint(self, rows: Array) -> tuple[Array, float]:
        """Unless the noise is slight, it is Hotelling's test, with at least HC1."""
        if (q := len(rows)) == 1:
            return self.errors(rows)[0][None] ** 2, self.df
        model, information = self.covariance.reduced
        matrix: Any = sum(x.matrix(rows) for x in (self.covariance, self.absorbed) if x)
        if not (gram := Gram(matrix)).is_positive():
            return 0 * matrix, self.df
        rows = written_out(rows, len(information))
        axes = information.solve(rows.T @ np.linalg.inv(gram.eliminated.square)).T
        score, sizes = model.derivatives(self.theta).score, 0
        for axis in written_out(axes, model.width):
            parts = zip(score, model.designs, model.places, strict=False)
            sizes += sum(u * x.predictor(axis[at]) for u, x, at in parts) ** 2
        noise, n = np.sum((model.count * sizes) ** 2 / self.repeats), self.repeats.sum()
        if not noise > NOTABLE * q**0.5:
            return matrix, self.df
        growth = max(n / (n - len(information)) * n / model.count.sum(), 1)
        return hotelling(growth * matrix, noise, self.df)


def clusters(fit: "Fit") -> Factor:
    """Each row's cluster, with its frequency."""
    codes = crossed(fit.rows.groups[str(fit.cluster)])
    return Factor(codes, int(codes.max()) + 1, fit.rows.repeats)


def within(fit: "Fit", information: Gram) -> tuple[Model, Gram, Array | None]:
    """The model and its information, along axes that clusters share if those are few.

    A coefficient that belongs to one cluster has no score at the maximum. So it only
    follows the others, and a panel with thousands of them has a small sandwich.
    """
    x, groups, p = fit.basis.design, clusters(fit), len(information)
    shared = np.ones(p, bool)
    for factor, at in zip(x.factors, x.slices, strict=True):
        shared[at] = factor.parents(groups) is None
    count = shared.sum()
    if p > x.width or not 0 < count < min(p, 20 * p * groups.size / len(x)):
        check_size(p)
        return fit.model, information, None
    columns = information.solve(np.c_[:p] == np.flatnonzero(shared))
    axes = np.linalg.solve(np.linalg.cholesky(columns[shared]), columns.T)
    design = Design(np.array([x.predictor(axis) for axis in axes]))
    return fit.model.given(design), Gram(np.eye(count)), axes
