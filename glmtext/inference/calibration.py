"""Standard errors that allow for estimating the dispersions: chapter 27.

One rule serves every model. The variance of an estimate is taken at the restricted
estimates of the dispersions, which count the coefficients as fitted, and is referred
to Student's law on Satterthwaite's degrees of freedom: those of the chi-squared law
that varies as much as that variance does. In a GLM the rule gives Pearson's scale
on the residual degrees of freedom, and in a balanced normal design the exact t and F.
Correlated effects add one thing, which is `Borrowing`.

`rows` are linear combinations of theta: a Design on the mean's coefficients, or an
array with a row for each combination.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, stdtrit

from glmtext.algebra.design import Design
from glmtext.algebra.gram import Gram
from glmtext.arrays import Array

BEND = 0.1  # the step of a second difference, in units of a covariance matrix
SLIGHT = 0.1  # a share of a variance that moves a size of 5% by about one point


def written_out(rows: Any, width: int) -> Array:
    """As an array, cut or padded with zeros to this many columns."""
    rows = (rows.toarray() if isinstance(rows, Design) else rows)[:, :width]
    return np.pad(rows, [(0, 0), (0, width - rows.shape[1])])


def combined(rows: Any, theta: Array) -> Array:
    """The value of each combination."""
    if isinstance(rows, Design):
        return rows.predictor(theta)
    return written_out(rows, len(theta)) @ theta


@dataclass(frozen=True, eq=False)
class Covariance:
    """`scale` times the inverse of `information`."""

    information: Gram
    scale: float = 1.0

    def matrix(self, rows: Any) -> Array:
        """Between the combinations."""
        rows = written_out(rows, len(self.information))
        return self.scale * rows @ self.information.solve(rows.T)

    def variances(self, rows: Any) -> Array:
        """c' C c for each combination c, where C is this covariance."""
        if isinstance(rows, Design):
            return self.scale * rows.leverage(self.information)
        rows = written_out(rows, len(self.information))
        return self.scale * np.einsum("ij,ji->i", rows, self.information.solve(rows.T))


@dataclass(frozen=True, eq=False)
class Calibration:
    """When every estimate has the same degrees of freedom, and no other allowance."""

    covariance: Covariance
    df: float
    theta: Array  # at which the dispersions are held for tests and profiles

    def errors(self, rows: Any) -> tuple[Array, Any]:
        """The standard error of each combination, and its degrees of freedom."""
        return np.sqrt(self.covariance.variances(rows)), self.df

    def skew(self, rows: Any, level: float) -> Array:
        """What multiplies each margin of an estimate that grows with the variances."""
        return np.ones((2, 1))

    def divisor(self, rows: Array) -> tuple[float, float]:
        """For a joint test: what divides the rise in deviance, and its own df."""
        return self.covariance.scale, self.df

    def joint(self, rows: Array) -> tuple[Array, float]:
        """For Wald's joint test: the combinations' covariance, and its df."""
        return self.covariance.matrix(rows), self.df


class Borrowing(NamedTuple):
    """How many of a term's other effects an estimate is adjusted for.

    If a treatment moves the groups' intercepts but not their slopes, its estimate is
    that of an analysis of covariance: of the intercepts, on the treatment and the
    slopes. Each such covariate costs a degree of freedom. Their number shows in the
    curvature of the variance, as a function of the term's covariance matrix.
    """

    centre: Covariance
    sides: list[Covariance]  # a `BEND` each way in every direction of that matrix
    most: int
    df: float  # of a comparison between its groups, for the share that they account for

    def covariates(self, rows: Any) -> Array:
        """For each combination."""
        centre = self.centre.variances(rows)
        fall = sum(1 - side.variances(rows) / centre for side in self.sides)
        return np.clip(np.nan_to_num(fall / BEND**2), 0, self.most)


@dataclass(frozen=True, eq=False)
class Satterthwaite(Calibration):
    """`theta` holds the restricted estimates, and `df` is the most there can be.

    The error in the covariance is a sum of the differences within `pairs`, times
    multipliers whose own covariance is `spread`. The next three arrays hold
    independent errors in theta, a row for each, whose variances are to be added.
    """

    pairs: list[tuple[Covariance, Covariance]]
    spread: Array
    borrowings: list[Borrowing]
    carried: Array  # by the dispersions, as they move
    zeros: Array  # by any zero part, which a rise in deviance allows for already
    distance: Array  # from the reported estimates to the restricted ones
    excess: float  # of an estimate's squared error over its variance, as a share
    classical: bool  # whether the model is linear, with independent effects

    def errors(self, rows: Any) -> tuple[Array, Any]:
        """df = 2 variance^2 / Var(variance)."""
        variance = self.covariance.variances(rows) + squares(rows, self.zeros)
        changes = [a.variances(rows) - b.variances(rows) for a, b in self.pairs]
        doubt = np.sum(changes * (self.spread @ changes), axis=0)
        lost = [borrowing.covariates(rows) for borrowing in self.borrowings]
        growth, df = self._less(2 * variance**2 / doubt, lost)
        variance = growth * (1 + self.excess) * self._plus_carried(rows, variance)
        return np.sqrt(variance + squares(rows, self.distance)), df

    def skew(self, rows: Any, level: float) -> Array:
        """The error that the variances carry follows chi-squared, and not Student."""
        (error, df), tail = self.errors(rows), (1 - level) / 2
        ratio = df / chdtri(df, [[tail], [1 - tail]])  # of a variance to its estimate
        reach = (ratio - 1) ** 2 * df / 2 / stdtrit(df, tail) ** 2
        share = np.nan_to_num(squares(rows, self.carried) / error**2)
        return np.sqrt(1 + share * (reach - 1))

    def divisor(self, rows: Array) -> tuple[float, float]:
        """Each is an average over the tested directions, once they are standardised."""
        values, vectors = np.linalg.eigh(self.covariance.matrix(rows))
        real = values > 1e-12 * values.max()
        rows = (vectors * real / np.sqrt(np.where(real, values, 1))).T @ rows
        changes = np.array([a.matrix(rows) - b.matrix(rows) for a, b in self.pairs])
        doubt = np.einsum("ab,aij,bij->", self.spread, changes, changes)
        lost = [borrowing.covariates(rows).mean() for borrowing in self.borrowings]
        growth, df = self._less(2 * len(rows) / abs(doubt), lost)
        return float(growth * np.mean(self._plus_carried(rows, 1))), float(df)

    def _plus_carried(self, rows: Any, variance: Any) -> Array:
        """The classical model keeps Satterthwaite's variance if that is nearly right.

        With three or four groups its carried error is erratic, so that is capped too.
        """
        more = squares(rows, self.carried)
        if self.classical:
            more = np.minimum(more, variance) * (more > SLIGHT * variance)
        return variance + more

    def _less(self, df: Any, lost: list[Any]) -> tuple[Any, Any]:
        """The growth of a mean square that loses some df, and the df that are left.

        What borrows is a comparison of groups, and has no more df than that, even if
        their effects seem so well correlated that only the rows' noise is left.
        """
        for borrowing, own in zip(self.borrowings, lost, strict=True):
            df = np.fmin(df, borrowing.df / np.clip(own, 1e-9, 1))
        df = np.clip(np.nan_to_num(df, nan=np.inf), 1, self.df)
        left = np.maximum(df - sum(lost), 1)
        return df / left, left


def squares(rows: Any, errors: Array) -> Any:
    """The variance that independent errors in theta give each combination."""
    return sum(combined(rows, error) ** 2 for error in errors)
