"""Profile likelihoods, followed step by step from the maximum: chapters 2 and 25."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from glmtext.arrays import Array
from glmtext.fitting.newton import Hold, Infeasible, Point
from glmtext.messages import ConvergenceError, DataError

#: Maximises from a start under a hold, with a point nearby for a warm start.
Maximise = Callable[[Array, Hold, Point], Point]


class Profile:
    """The rise in deviance as `contrast @ theta` is held at a value.

    A marginal likelihood can `level_off` as a dispersion and a coefficient grow
    together. Beyond the last point at which a maximum can be found it is then taken
    as level, which can only make an interval wider.
    """

    def __init__(
        self, maximise: Maximise, best: Point, hold: Hold, level_off: bool = False
    ) -> None:
        self.maximise, self.best, self.hold = maximise, best, hold
        self.found = {float(best.theta @ np.asarray(hold.contrast)): best}
        self.ends, self.level_off = [-np.inf, np.inf], level_off

    def __call__(self, value: float) -> float:
        """Each fit starts from the nearest one; if it fails, it goes half as far."""
        target = goal = min(max(value, self.ends[0]), self.ends[1])
        failures = 0
        while True:
            nearest = min(self.found, key=lambda known: abs(known - target))
            near = self.found[nearest]
            if abs(nearest - target) <= 1e-15 * abs(target):
                return near.deviance - self.best.deviance
            try:
                hold = self.hold._replace(value=goal)
                self.found[goal], goal = self.maximise(near.theta, hold, near), target
            except (ConvergenceError, np.linalg.LinAlgError) as error:
                at_wall = isinstance(error, Infeasible) or not near.exact
                if at_wall and not self.level_off:
                    return np.inf  # no valid means can reach so far
                goal, failures = (nearest + goal) / 2, failures + 1
                if failures == 4 and not self.level_off:
                    raise
                if failures == 4:
                    target = self.ends[int(target > nearest)] = nearest


def profile_limit(
    drop: Callable[[float], float],
    start: float,
    step: float,
    critical: float,
    bound: float | None = None,
    tolerance: float = 1e-7,
) -> float:
    """Walk from `start` to where `drop` crosses `critical` squared.

    `drop` is twice the fall in the profile log-likelihood; its square root is
    nearly linear, so the root is found quickly. The first stride is `step`,
    whose sign gives the direction. If there is no crossing, the limit is
    `bound`, the end of the parameter's range, which is infinite by default.
    """
    from scipy.optimize import brentq

    @cache
    def excess(value: float) -> float:
        miss = float(np.sqrt(np.clip(drop(value), 0, 1e6 * critical**2)) - critical)
        return 0.0 if abs(miss) < tolerance * critical else miss  # 0 ends the search

    end = np.copysign(np.inf, step) if bound is None else bound
    near, inside = start, excess(start) < 0
    for doubling in range(40):
        far = start + step * 2**doubling
        far = min(far, end) if step > 0 else max(far, end)
        if (excess(far) < 0) != inside:
            return float(brentq(excess, near, far, xtol=1e-9 * abs(step), rtol=1e-15))
        if far == end:
            break
        near = far
    return float(end)


def spanning(name: object, best: float, limits: Callable[[float], Any]) -> list[float]:
    """Values at which to show a profile that has these `limits` at each level."""
    for lower, upper in map(limits, (0.995, 0.96, 0.95)):
        if np.isfinite(upper - lower):
            values = np.linspace(lower, upper, 41)
            if lower < best < upper:  # or a lopsided profile would seem to miss 0
                values[1 + np.abs(values[1:-1] - best).argmin()] = best
            return values.tolist()
    raise DataError(f"The profile of {name!r} has no end: give values=.")
