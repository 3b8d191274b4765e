"""Covariances that trust neither the variance function nor independence: chapter 13."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glmtext.algebra.design import Design, Factor
from glmtext.algebra.gram import Gram, check_size
from glmtext.arrays import Array
from glmtext.data.columns import combined as crossed
from glmtext.fitting.model import Model
from glmtext.inference.calibration import Covariance, combined, written_out

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

SANDWICHES = ("HC0", "HC1", "HC3")


@dataclass(frozen=True, eq=False, kw_only=True)
class Sandwich(Covariance):
    """`square` is the covariance of theta, or of its moves along each of the `axes`."""

    square: Array
    axes: Array | None = None
    reduced: Any = None  # with clusters, the model and its information along those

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
        count /= np.maximum(1 - fit.influence()["leverage"].to_numpy(), 1e-8) ** 2
    meat: Any = None
    for block in replace(fit.model, count=count).blocks:
        meat = block.information(block.derivatives(fit.theta).products()) + meat
    square = information.solve(information.solve(meat.toarray()[:p, :p]).T)
    return Sandwich(information, fit.pearson_scale, square=square)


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
