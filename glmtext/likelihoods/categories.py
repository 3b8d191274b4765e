"""Ordinal and multinomial responses: chapter 12, "Categories".

`y` holds the codes 0, 1, ... of the categories. The probability of category k is
the likelihood of rows whose y is k.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmtext.algebra.design import Design
from glmtext.arrays import Array, spans
from glmtext.data.rows import Rows
from glmtext.distributions import links
from glmtext.likelihoods.base import Derivatives, RowLikelihood

FADED = 1e-5  # a probability that may be on its way to 0


@dataclass(frozen=True, eq=False)
class Categories(RowLikelihood):
    """What the two models share. Their kernels take the predictors as they are."""

    def __call__(self, eta: Array, *others: Any, full: bool = True) -> Derivatives:
        """The kernel."""
        return self.kernel(self.shifted(eta), *others, full=full)

    @cached_property
    def constant(self) -> Array:
        """The saturated model gives each response probability 1."""
        return np.zeros(len(self.y))

    def law(self, mu: Array, *others: Any) -> Any:
        """There is no mean to define one."""
        raise ValueError("A category has no interval: predict its probability.")

    def expectation(self, eta: Array, *others: Any) -> tuple[Array, list[Any]]:
        """The probability of each row's category."""
        d = self(eta, *others)
        chance = np.exp(d.loglik / self.precision)
        return chance, [chance * score / self.precision for score in d.score]

    def deviances(self, eta: Array, *others: Any) -> Array:
        """Minus twice the log-likelihood."""
        return -2 * self(eta, *others, full=False).loglik


@dataclass(frozen=True, eq=False)
class Ordinal(Categories):
    """The cumulative link model, P(Y <= k) = F(theta_k - x'beta).

    The design keeps its intercept, which stands for -theta_1. The other predictors
    are the thresholds above and below each row, as distances from the first.
    """

    name = "ordinal"

    def layout(self, designs: dict[str, Design]) -> list[tuple[Design, slice]]:
        """The two thresholds pick from one set of coefficients."""
        mean, free = designs["mean"], np.arange(1, self.categories - 1)[:, None]
        own, gaps = spans([mean.width, len(free)])
        ends = (Design(1.0 * (self.y == free + below)) for below in (0, 1))
        return [(mean, own), *((end, gaps) for end in ends)]

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """Which rows have a threshold above them, and which have one below."""
        return self.y < self.categories - 1, self.y > 0

    def kernel(self, x: Array, *others: Any, full: bool) -> Derivatives:
        """With a and b the logits of F at the two ends, and G the logistic function,

        F(upper) - F(lower) = G(a) G(-b) (1 - exp(b - a)).
        """
        w = self.precision
        has_a, has_b = self._ends
        logistic = self.link is links.logit
        (a, da, dda), (b, db, ddb) = (
            (end - x, 1, 0) if logistic else self.link.on(links.logit, end - x)
            for end in others
        )
        (log_a, above), (log_b, below) = _logistic(a, has_a), _logistic(-b, has_b)
        odds = np.where(has_a & has_b, 1 / np.expm1(a - b), 0)
        bend, sa, sb = odds * (1 + odds), above + odds, -below - odds
        aa = w * ((above * (1 - above) + bend) * da * da - sa * dda)
        bb = w * ((below * (1 - below) + bend) * db * db - sb * ddb)
        ab, sa, sb = -w * bend * da * db, w * sa * da, w * sb * db
        loglik = w * (log_a + log_b - np.log1p(odds))
        weight = {(0, 0): aa + bb + 2 * ab}
        if full:
            weight |= {(0, 1): -aa - ab, (0, 2): -bb - ab}
            weight |= {(1, 1): aa, (1, 2): ab, (2, 2): bb}
        return Derivatives(loglik, [-sa - sb, sa, sb][: 3 if full else 1], weight)

    def reported(self, names: pd.Index, rows: Rows) -> tuple[pd.Index, Array]:
        """The names of the slopes and thresholds, and the matrix that gives them."""
        cuts, p = [f"{a}|{b}" for a, b in pairwise(rows.levels)], len(names) - 1
        report = np.insert(np.eye(p + len(cuts))[1:], p, 0, axis=0)
        report[p:, 0] = -1  # a threshold is its gap less the intercept
        return pd.Index([*names[1:], *cuts]), report

    def comparisons(self, x: Array) -> Array:
        """The distances to each row's thresholds, as functions of the coefficients."""
        has_a, has_b = self._ends
        _, (upper, _), (lower, _) = self.layout({"mean": Design(x.T)})
        above, below = np.hstack([-x, upper.dense.T]), np.hstack([x, -lower.dense.T])
        return np.vstack([above[has_a], below[has_b]])

    def faded(self, eta: Array, upper: Array, lower: Array) -> Array:
        """Which of those may be running away."""
        (has_a, has_b), eta = self._ends, self.shifted(eta)
        above = self.link.probabilities((upper - eta)[has_a])[1]
        return np.append(above, self.link.inverse((lower - eta)[has_b])) < FADED


def _logistic(t: Array, present: Array) -> tuple[Array, Array]:
    """log G(t) and G(-t), or zeros where t is not present."""
    small = np.exp(-np.abs(t))
    other = np.where(t > 0, small, 1) / (1 + small)
    return (np.minimum(t, 0) - np.log(1 + small)) * present, other * present


class Covariances(dict[tuple[int, int], Array]):
    """w p_j ([j = k] - p_k), worked out on demand since there may be very many."""

    def __init__(self, chances: Array, precision: Any) -> None:
        self.chances, self.weighted = chances, precision * chances

    def __missing__(self, at: tuple[int, int]) -> Array:
        return self.weighted[at[0]] * ((at[0] == at[1]) - self.chances[at[1]])


@dataclass(frozen=True, eq=False)
class Multinomial(Categories):
    """The multinomial logit, log P(Y = k) / P(Y = first) = x'beta_k."""

    name = "multinomial"

    def layout(self, designs: dict[str, Design]) -> list[tuple[Design, slice]]:
        """Every predictor has the same design, and its own coefficients."""
        mean = designs["mean"]
        return [(mean, at) for at in spans([mean.width] * (self.categories - 1))]

    def _softmax(self, *predictors: Array) -> tuple[Array, Array, Array]:
        """Whether each row is in each category, log P(Y = y), and each P(Y = k)."""
        eta = np.array([0 * predictors[0], *predictors])
        eta -= eta.max(axis=0)
        chosen, odds = self.y == np.arange(self.categories)[:, None], np.exp(eta)
        total = odds.sum(axis=0)
        own = np.take_along_axis(eta, self.y.astype(np.intp)[None], 0)[0]
        return chosen, own - np.log(total), odds / total

    def kernel(self, x: Array, *others: Any, full: bool) -> Derivatives:
        """There is a predictor for each category but the first."""
        w, (chosen, loglik, p) = self.precision, self._softmax(x, *others)
        scores = list(w * (chosen - p)[1:])
        return Derivatives(w * loglik, scores, Covariances(p[1:], w))

    def reported(self, names: pd.Index, rows: Rows) -> tuple[pd.Index, Array]:
        """The names of the coefficients, which are reported as they are."""
        levels, titles = [rows.levels[1:], names], [rows.response, None]
        index = pd.MultiIndex.from_product(levels, names=titles)
        return index, np.eye(len(index))

    def comparisons(self, x: Array) -> Array:
        """The log odds of a row's category against each other, in the coefficients."""
        other, row = np.nonzero(self.y != np.arange(self.categories)[:, None])
        unit = np.eye(self.categories)[:, 1:]
        difference = unit[self.y.astype(np.intp)[row]] - unit[other]
        return (difference[:, :, None] * x[row, None, :]).reshape(len(row), -1)

    def faded(self, *predictors: Array) -> Array:
        """Which of those may be running away."""
        chosen, _, p = self._softmax(*predictors)
        return p[~chosen] < FADED
