"""Profile limits for the parameters of the one-way model: chapter 18.

The intraclass correlation is signal / (1 + signal), where the signal is lam gamma.
So it is the signal that is profiled in its place.
"""

from typing import Any

import numpy as np

from glmtext.arrays import Array
from glmtext.fitting.profile import profile_limit
from glmtext.inference.reference import critical_value
from glmtext.one_way.likelihood import CENTRE, SPREAD
from glmtext.one_way.maximum import OFF_ZERO, WIDTH, Maxima


class Held:
    """The profile of m, mean, gamma or signal, on the scale x of its coordinate."""

    def __init__(self, model: Maxima, name: str) -> None:
        self.model, self.name, self.central = model, name, name in ("m", "mean")
        self.free = [SPREAD, *model.nuisance[1:]] if self.central else model.nuisance
        self.unit = model.lam if name == "gamma" else 1
        covariance = model.inside.covariance
        axes = np.eye(len(covariance) + 1, 3, -1) * WIDTH  # no step, then one on each
        m, gamma, lam = model.parameters(model.best.point + axes)
        values = {"m": m, "mean": m * model.unit(lam), "gamma": gamma}
        x = self.scaled(values.get(name, lam * gamma))
        slope = (x[1:] - x[0]) / WIDTH
        self.estimate, self.error = x[0], np.sqrt(slope @ covariance @ slope)
        self.ridge = np.zeros(3)  # how the maximum moves with x, if that is clear
        if self.error < 0.1:
            self.ridge[: len(slope)] = covariance @ slope / self.error**2
        self.found = {self.estimate: model.best}

    def scaled(self, value: Any) -> Any:
        """x, from the parameter."""
        scale = self.model.link if self.central else self.model.spread
        return scale(self.unit * value)

    def unscaled(self, x: Any) -> Any:
        """The parameter, from x."""
        unscale = self.model.mean if self.central else self.model.signal
        return unscale(x) / self.unit

    def drop(self, x: float) -> float:
        """Twice the fall in log-likelihood at x.

        It climbs from the nearest maximum found, and from any rung that is higher.
        """
        model, held = self.model, {self.name: self.unscaled(x)}
        if x not in self.found:
            nearest = min(self.found, key=lambda known: abs(known - x))
            start = self.found[nearest].point + self.ridge * (x - nearest)
            start[SPREAD] = max(abs(start[SPREAD]), OFF_ZERO)
            peak = model.highest(start, self.free, **held)
            if model.step == 1 and self.free != [CENTRE]:
                rungs = model.ladder.point[model.behind < 10]
                rivals = np.fmax(model(model.parameters(rungs, **held)), -np.inf)
                if rivals.max() > peak.value + 1e-6:
                    peak = model.highest(rungs[rivals.argmax()], self.free, **held)
            self.found[x] = peak
        return 2 * (model.best.value - self.found[x].value)

    def cutoff(self, level: float) -> float:
        """The drop at the upper limit: chi-squared's quantile, or with few groups more.

        In a balanced normal design the drop at Student's limits for m is

            k ln(1 + t^2 / (k - 1)) + k ln q + d ln(1 + k (1 - q) / d),

        where d is the df behind lam, and q is 1 unless gamma is estimated as 0: it is
        then Pearson's statistic for the groups, over k. The drop at the true gamma is
        about 1 + 2 / (k - 1) times chi-squared, less k (q - 1 - ln q). That factor is
        let go between 8 groups and 12, from where the usual limits cover 93%.
        """
        model, least = self.model, critical_value(level) ** 2
        m, gamma, lam = model.parameters(model.best.point)
        cells, k, d = model.cells, model.groups.k, model.groups.df_within
        squares = (cells.count * cells.size) @ (cells.mean / model.unit(lam) - m) ** 2
        q = 1 if gamma else min(lam * squares / model.pair.family.variance(m) / k, 1)
        if not self.central:
            factor = 1 + 2 / (k - 1) * np.clip((12 - k) / 4, 0, 1)
            return max(factor * least - k * (q - 1 - np.log(q)), least)
        between = k * np.log(q + q * critical_value(level, k - 1) ** 2 / (k - 1))
        within = k * (1 - q) if model.known else d * np.log1p(k * (1 - q) / d)
        return max(between + within, least)

    def limits(self, level: float) -> Array:
        """Where the drop reaches the cutoff, beyond every hill that is above it.

        A limit is 0 or infinite if the data allow a limiting model in which it is.
        An estimate of gamma runs low, so its lower limit needs no raised cutoff.
        """
        model, above, is_m = self.model, self.cutoff(level), self.central
        below = above if is_m else critical_value(level) ** 2
        rungs: Any = []
        if model.step == 1 and not is_m:
            drops = 2 * (model.best.value - model.ladder.value)
            high = [model.ladder.point[drops < x - 0.4, SPREAD] for x in (below, above)]
            rungs = [*high[0][:1], *high[1][-1:]]
        reach = np.inf if is_m and model.pair.law == "normal" else 50

        def walk(sign: int, cutoff: float) -> float:
            inside = [self.estimate, *(v for v in rungs if self.drop(v) < cutoff)]
            start = max(inside) if sign > 0 else min(inside)
            end = start + sign * reach if is_m or sign > 0 else 0.0
            step = sign * min(1.02 * cutoff**0.5 * self.error, 0.7)
            x = profile_limit(self.drop, start, step, cutoff**0.5, end)
            return self.unscaled(sign * np.inf if x and x == end else x)

        best, endless = model.best.value, model.endless
        infinite = endless is not None and endless.value > best - above / 2
        zero = model.poisson > best - below / 2 and self.name in ("m", "gamma")
        upper = (
            np.inf if infinite and (model.pair.v2 > 0 or not is_m) else walk(1, above)
        )
        return np.array([0.0 if zero else walk(-1, below), upper])
