"""Newton's method for a likelihood of a few parameters: chapters 18 and 25.

Unlike `irls`, it expects each evaluation to be costly, and the information to be
approximate or far from positive. A variance is searched by its root, so that there
are no bounds, and 0 is an ordinary point about which the likelihood is symmetric.
"""

from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from glmtext.algebra.gram import Gram, positive_power
from glmtext.arrays import Array
from glmtext.fitting.newton import (
    FREE,
    Evaluate,
    Hold,
    Point,
    begin,
    halve,
    made_positive,
    newton_step,
)
from glmtext.messages import ConvergenceError

MAX_STEPS = 200
ROUGH = 0.1  # a tolerance in deviance that is enough to compare two peaks


class Objective(Protocol):
    """A likelihood of theta, whose first `location` entries are not dispersions."""

    @property
    def location(self) -> int:
        """The number of coefficients."""

    @property
    def roots(self) -> list[int]:
        """The places of the parameters that are roots of variances."""

    @property
    def strides(self) -> Array:
        """For each parameter, a large change: as far as a quadratic can be trusted."""

    def __call__(self, theta: Array, near: Point | None = None) -> Point:
        """Its value and derivatives."""

    def maximise(
        self, start: Array, hold: Hold = FREE, near: Any = None, tolerance: float = 0.0
    ) -> Point:
        """The maximum that is nearest to `start`, given any point `near` that."""

    def precision(self, point: Point) -> Gram:
        """The information about the coefficients, if the dispersions were known."""


def search(
    evaluate: Evaluate,
    start: Array,
    hold: Hold = FREE,
    near: Point | None = None,
    strides: Any = 1.0,
    tolerance: float = 0.0,
) -> Point:
    """Climb from `start`, trusting a quadratic no further than `strides`.

    If the deviance is NaN, the score is a set of estimating equations to be solved.
    """
    point, free = begin(evaluate, evaluate(start, near), hold), ~hold.still
    ridge = np.eye(len(start)) * np.where(free, 1e-9 / strides**2, 1)  # for flat places
    secants: list[tuple[Array, Array]] = []
    halvings, reach = 0.0, 1.0  # on a curved ridge, only a share of a stride is trusted
    for count in range(MAX_STEPS):
        matrix = point.information.square * np.outer(free, free) + ridge
        guide = point._replace(information=_corrected(matrix, secants[-6:]))
        step = newton_step(guide, hold)
        gain = step @ point.score
        limits = strides + np.abs(point.theta) / 2
        step /= np.max(np.abs(step) / limits / reach, initial=1)
        if gain <= max(tolerance, point.tolerance, 1e-6 if count > 30 else 0):
            return point.moved(step)
        if halvings > count / 2 + 20:
            break
        last, point = point, halve(evaluate, point, step, 12)
        if not (move := point.theta - last.theta).any():  # rounding hides what is left
            return point
        cuts = np.log2(np.abs(step).max() / np.abs(move).max())
        halvings += cuts
        reach = np.max(np.abs(move) / limits) * 1.5 if cuts > 0.5 else min(2 * reach, 1)
        if not point.exact and np.max(np.abs(move) / strides) < 0.2:
            secants.append((move, (last.score - point.score) * free))
    raise ConvergenceError("The search for the maximum did not converge.")


def _corrected(matrix: Array, secants: list[tuple[Array, Array]]) -> Gram:
    """An information made positive, and to agree with changes of the score (BFGS)."""
    if not Gram(matrix).is_positive():
        matrix = positive_power(matrix, 1)
    for step, change in secants:
        expected = matrix @ step
        if step @ change > 1e-3 * (step @ expected) > 0:
            matrix = matrix + np.outer(change, change) / (step @ change)
            matrix = matrix - np.outer(expected, expected) / (step @ expected)
    return Gram(matrix)


def highest(objective: Objective, point: Point, hold: Hold = FREE) -> Point:
    """From a maximum, try each weakly determined variance from the other side.

    With unequal groups there can be one maximum at zero and another inside.
    """
    places = np.arange(len(point.theta))
    for k in objective.roots:
        root, far, this = point.theta[k], objective.strides[k], places == k
        variance = made_positive(point.information, hold.still).solve(1.0 * this)[k]
        rise = root**2 / variance  # in the profile at 0, as a quadratic foresees it
        if np.any(hold.still & this) or rise > 24:
            continue
        zeros = np.isin(places, objective.roots) & (point.theta == 0)
        at_zero = hold._replace(still=hold.still | zeros | this)
        with suppress(ConvergenceError, np.linalg.LinAlgError):
            margin = max(ROUGH, rise / 6)
            edge = objective.maximise(point.theta * ~this, at_zero, point, margin)
            if edge.deviance > point.deviance + margin:
                continue
            edge = objective.maximise(edge.theta, at_zero, edge)
            slack = 1e-8 + 1e-13 * abs(edge.deviance) + 10 * point.tolerance
            if edge.deviance <= point.deviance + slack or abs(root) < 1e-3 * far:
                point = edge
                inner = objective.maximise(edge.theta + far * this, hold, edge, ROUGH)
                is_saddle = edge.information.diag()[k] < 0
                if is_saddle or inner.deviance < edge.deviance - ROUGH / 10:
                    inner = objective.maximise(inner.theta, hold, inner)
                    point = inner if inner.deviance < edge.deviance - 1e-5 else edge
    return point
