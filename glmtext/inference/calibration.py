"""Standard errors that allow for estimating the dispersions: chapter 27.

One rule serves every model. The variance of an estimate is taken at the restricted
estimates of the dispersions, which count the coefficients as fitted, and is referred
to Student's law on Satterthwaite's degrees of freedom: those of the chi-squared law
that varies as much as that variance does. In a GLM the rule gives Pearson's scale
on the residual degrees of freedom, and in a balanced normal design the exact t and F.

`rows` are linear combinations of theta: a Design on the mean's coefficients, or an
array with a row for each combination.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glmtext.algebra.design import Design
from glmtext.algebra.gram import Gram
from glmtext.arrays import Array


def written_out(rows: Any, width: int) -> Array:
    """As an array, cut or padded with zeros to this many columns."""
    rows = (rows.toarray() if isinstance(rows, Design) else rows)[:, :width]
    return np.pad(rows, [(0, 0), (0, width - rows.shape[1])])


def combined(rows: Any, theta: Array) -> Array:
    """The value of each combination."""
    if isinstance(rows, Design):
        return rows.predictor(theta)
    return written_out(rows, len(theta)) @ theta


class Covariance(NamedTuple):
    """`scale` times the inverse of `information`; or a `sandwich` in its place."""

    information: Gram
    scale: float = 1.0
    sandwich: Array | None = None

    def matrix(self, rows: Any) -> Array:
        """Between the combinations."""
        rows = written_out(rows, len(self.information))
        return rows @ self._times(rows.T)

    def variances(self, rows: Any) -> Array:
        """Of each combination."""
        if not isinstance(rows, Design):
            rows = written_out(rows, len(self.information))
            return np.einsum("ij,ji->i", rows, self._times(rows.T))
        if self.sandwich is None:
            return self.scale * rows.leverage(self.information)
        return rows.quadratic(self.sandwich)

    def _times(self, columns: Array) -> Array:
        if self.sandwich is None:
            return self.scale * self.information.solve(columns)
        return self.sandwich @ columns


@dataclass(frozen=True, eq=False)
class Calibration:
    """When every estimate has the same degrees of freedom, and no other allowance."""

    covariance: Covariance
    df: float
    theta: Array  # at which the dispersions are held for tests and profiles

    def errors(self, rows: Any) -> tuple[Array, Any]:
        """The standard error of each combination, and its degrees of freedom."""
        return np.sqrt(self.covariance.variances(rows)), self.df

    def divisor(self, rows: Array) -> tuple[float, float]:
        """For a joint test: what divides the rise in deviance, and its own df."""
        return self.covariance.scale, self.df


@dataclass(frozen=True, eq=False)
class Satterthwaite(Calibration):
    """`theta` holds the restricted estimates, and `df` is the most there can be.

    The error in the covariance is a sum of the differences within `pairs`, times
    multipliers whose own covariance is `spread`. The last four fields hold
    independent errors in theta, a row for each, whose variances are to be added.
    """

    pairs: list[tuple[Covariance, Covariance]]
    spread: Array
    carried: Array  # by the dispersions, as they move
    zeros: Array  # by any zero part, which a rise in deviance allows for already
    borrowed: Array  # a second time, with correlated effects
    distance: Array  # from the reported estimates to the restricted ones

    def errors(self, rows: Any) -> tuple[Array, Any]:
        """df = 2 variance^2 / Var(variance)."""
        variance = self.covariance.variances(rows)
        variance += _squares(rows, self.carried) + _squares(rows, self.zeros)
        changes = np.array(
            [a.variances(rows) - b.variances(rows) for a, b in self.pairs]
        )
        df = 2 * variance**2 / np.sum(changes * (self.spread @ changes), axis=0)
        variance += _squares(rows, self.borrowed) + _squares(rows, self.distance)
        return np.sqrt(variance), np.clip(np.nan_to_num(df, nan=np.inf), 1, self.df)

    def divisor(self, rows: Array) -> tuple[float, float]:
        """Each is an average over the tested directions, once they are standardised."""
        values, vectors = np.linalg.eigh(self.covariance.matrix(rows))
        real = values > 1e-12 * values.max()
        rows = (vectors * real / np.sqrt(np.where(real, values, 1))).T @ rows
        inflation = 1 + np.mean(_squares(rows, self.carried))
        changes = np.array([a.matrix(rows) - b.matrix(rows) for a, b in self.pairs])
        doubt = np.einsum("ab,aij,bij->", self.spread, changes, changes)
        df = 2 * len(rows) * inflation**2 / doubt
        inflation += np.mean(_squares(rows, self.borrowed))
        return float(inflation), float(np.clip(abs(df), 1, self.df))


def _squares(rows: Any, errors: Array) -> Any:
    """The variance that independent errors in theta give each combination."""
    return sum(combined(rows, error) ** 2 for error in errors)
