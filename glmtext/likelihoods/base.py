"""What a response must say about itself: chapters 2 and 5.

A response writes its log-likelihood once, as a `kernel` in the mean on its natural
`scale`: the mean itself, its log or its logit. The chain rule then serves any link.
On the last two scales every log-likelihood ends in straight lines, so continuing it
beyond `REACH` is exact, and no probability ever underflows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from glmtext.algebra.design import Constant, Design
from glmtext.arrays import Array, spans
from glmtext.data.rows import Rows
from glmtext.distributions import links
from glmtext.distributions.families import Family
from glmtext.distributions.links import Curve, Link

REACH = 230.0  # exp of this, cubed, is still a float
SCALES = {"real": links.identity, "proportion": links.logit}  # otherwise the log


#: Minus the second derivatives in predictors j and k, for j <= k.
Weights = dict[tuple[int, int], Any]


class Derivatives(NamedTuple):
    """Each row's log-likelihood, and its derivatives in the predictors."""

    loglik: Array  # less the likelihood's `constant`
    score: list[Any]
    weight: Weights
    expected: Any = None  # the mean's expected weight, where that is known

    @property
    def fisher(self) -> Any:
        """That weight if it is known, or else the size of the observed one."""
        return np.abs(self.weight[0, 0]) if self.expected is None else self.expected

    def products(self) -> Weights:
        """Of each pair of scores."""
        pairs = combinations_with_replacement(range(len(self.score)), 2)
        return {(j, k): self.score[j] * self.score[k] for j, k in pairs}


def chain(d: Derivatives, j: int, slope: Any, bend: Any) -> Derivatives:
    """The chain rule, when parameter j has these derivatives in its predictor."""
    if j >= len(d.score):
        return d
    own = {at: w * slope ** at.count(j) for at, w in d.weight.items() if j in at}
    weight = d.weight | own
    weight[j, j] = weight[j, j] - d.score[j] * bend
    score = [s * slope if k == j else s for k, s in enumerate(d.score)]
    expected = d.expected if j or d.expected is None else d.expected * slope**2
    return Derivatives(d.loglik, score, weight, expected)


def _continued(d: Derivatives, excess: Array) -> Derivatives:
    """Along the tangent, for rows that lie this far beyond where `d` was taken."""
    inside = excess == 0
    slope = np.where(inside | (np.abs(d.score[0]) > 1e-50), d.score[0], 0)
    others = [s - d.weight[0, k] * excess for k, s in enumerate(d.score) if k]
    weight = d.weight | {(0, 0): d.weight[0, 0] * inside}
    expected = d.expected
    if expected is not None:
        expected = expected * (inside | (expected > 1e-50))
    return Derivatives(d.loglik + slope * excess, [slope, *others], weight, expected)


def known_value(dispersion: object) -> float:
    """A dispersion that was given as a number, or else 1."""
    return float(dispersion) if isinstance(dispersion, Real) else 1.0


def row_fields(rows: Rows, link: Link, dispersion: Any = None) -> dict[str, Any]:
    """What a likelihood holds of its rows. A log link makes exposure an offset."""
    offset, exposure = rows.offset, rows.exposure
    if link is links.log and exposure is not None:
        offset, exposure = np.log(exposure) + (0 if offset is None else offset), None
    precision = rows.precision / known_value(dispersion)
    return dict(y=rows.y, precision=precision, offset=offset, exposure=exposure)


@dataclass(frozen=True, eq=False)
class RowLikelihood(ABC):
    """Some rows of a response. Predictors may have leading axes, as for nodes.

    The `predictors` begin with the mean and end with any dispersions. A mixture has
    a last parameter a >= 0 that gives the plain `family` at 0. Its predictor is log a
    if it has a formula. Otherwise it is called "overdispersion", and is the s for which
    a = sinh(s)^2: a root near 0, which is then an ordinary point, and a log far away.
    """

    family: Family
    link: Link
    y: Array
    precision: Any = 1.0
    offset: Any = None
    exposure: Any = None
    predictors: tuple[str, ...] = ("mean",)
    categories: int = 0

    name = ""  # if it is not the family's
    mixture = False
    orthogonal = True  # the mean and the dispersion, in the expected information

    # What each response supplies.

    @abstractmethod
    def kernel(self, x: Array, *others: Any, full: bool) -> Derivatives:
        """In the mean on its natural scale and, if `full`, in the other parameters.

        Unless `full`, terms that are free of the mean may be left out.
        """

    def variance(self, mu: Array, *others: Any) -> Array:
        """Var Y."""
        return self.family.variance(mu) / self.precision

    @abstractmethod
    def law(self, mu: Array, *others: Any) -> Any:
        """A frozen scipy distribution: of the count, if the family is discrete."""

    def guesses(self, mu: Array, count: Array) -> list[list[float]]:
        """Starting values for the other parameters, given the plain GLM's means."""
        return [[]]

    @cached_property
    def constant(self) -> Array:
        """The part of each row's log-likelihood that is free of every parameter."""
        density = self.family.log_density
        return density(self.y, self.y, self.precision) if density else np.nan * self.y

    # What follows.

    @property
    def scale(self) -> Link:
        """The scale on which the kernel takes the mean."""
        return SCALES.get(self.family.support, links.log)

    @property
    def positive(self) -> bool:
        """Whether the mean's predictor describes only the counts above 0."""
        return False

    @property
    def interval_link(self) -> Link:
        """The scale on which to form an interval for E Y."""
        return links.logit if self.categories else self.link

    @property
    def unscaled(self) -> bool:
        """Whether it leaves out a dispersion, which does not move the estimates."""
        return not (self.family.discrete or self.predictors[1:])

    @property
    def rooted(self) -> bool:
        """Whether the last predictor is a mixture's s."""
        return self.predictors[-1] == "overdispersion"

    def take(self, rows: Array | slice) -> Self:
        """Some of the rows."""
        names = "y", "precision", "offset", "exposure"
        own = {name: x[rows] for name in names if np.ndim(x := getattr(self, name))}
        return replace(self, **own)

    def layout(self, designs: dict[str, Design]) -> list[tuple[Design, slice]]:
        """Each predictor's design, constant by default, and its place in theta."""
        ones = Constant.over(self.y)
        chosen = [designs.get(name, ones) for name in self.predictors]
        return list(zip(chosen, spans(design.width for design in chosen), strict=True))

    def shifted(self, eta: Array) -> Array:
        """The mean's predictor with its offset."""
        return eta if self.offset is None else eta + self.offset

    def natural(self, eta: Array) -> Curve:
        """The mean on the kernel's scale. Its derivatives are None if it is eta."""
        eta = self.shifted(eta)
        if self.link is self.scale and self.exposure is None:
            return eta, None, None
        x, slope, bend = self.link.on(self.scale, eta)
        if self.exposure is None:
            return x, slope, bend
        if self.scale is links.log:
            return x + np.log(self.exposure), slope, bend
        return x * self.exposure, slope * self.exposure, bend * self.exposure

    def parameters(self, *others: Any) -> list[Any]:
        """The other predictors as the kernel takes them: a mixture's last is a."""
        if not self.mixture:
            return list(others)
        *rest, last = others
        a = np.sinh(last) ** 2 if self.rooted else np.exp(last)
        return [*rest, np.minimum(a, 1e22)]

    def __call__(self, eta: Array, *others: Any, full: bool = True) -> Derivatives:
        """The log-likelihood, with derivatives in the predictors."""
        (x, slope, bend), values = self.natural(eta), self.parameters(*others)
        if self.scale is links.identity or -REACH < x.min() <= x.max() < REACH:
            d = self.kernel(x, *values, full=full)
        else:
            inside = np.clip(x, -REACH, REACH)
            d = _continued(self.kernel(inside, *values, full=full), x - inside)
        if self.mixture:
            a = values[-1]
            rise = 2 * np.tanh(others[-1]) * (1 + a) if self.rooted else a
            d = chain(d, len(others), rise, 2 + 4 * a if self.rooted else a)
        return d if slope is None else chain(d, 0, slope, bend)

    def steady_weight(self, d: Derivatives, eta: Array) -> Array:
        """A positive weight for the mean, where the observed one may be negative."""
        return d.score[0] ** 2 if d.expected is None else d.expected

    def inverse(self, eta: Array) -> Array:
        """mu = exposure * h(eta + offset), where h inverts the link."""
        mu = self.link.inverse(self.shifted(eta))
        return mu if self.exposure is None else mu * self.exposure

    def predictor(self, mu: Array) -> Array:
        """The eta that gives this mu."""
        eta = self.link.link(mu if self.exposure is None else mu / self.exposure)
        return eta if self.offset is None else eta - self.offset

    def expectation(self, eta: Array, *others: Any) -> tuple[Array, list[Any]]:
        """E Y, and its derivative in each predictor."""
        slope = self.link.derivative(self.shifted(eta))
        slope = slope if self.exposure is None else slope * self.exposure
        return self.inverse(eta), [slope, *(0.0 for _ in others)]

    def deviances(self, eta: Array, *others: Any) -> Array:
        """Twice what each row would gain from a mean of its own, by Newton's method."""
        own = replace(self, link=self.scale, offset=None, exposure=None)
        x = np.nan_to_num(self.scale.link(self.y), posinf=REACH, neginf=-REACH)
        for _ in range(40):
            peak = own(x, *others, full=False)
            step = np.nan_to_num(peak.score[0] / np.abs(peak.weight[0, 0]))
            if not np.any(step * peak.score[0] > 1e-13):
                break
            x = x + np.clip(step, -2, 2)
        return np.maximum(2 * (peak.loglik - self(eta, *others, full=False).loglik), 0)

    # The ends of the mean space.

    def typical(self) -> Array:
        """For each row, a mean that is valid for the family and the link."""
        y, size = self.y, np.ones(len(self.y))
        if self.family.support == "proportion":
            return size * np.clip(y.mean(), 1e-3, 1 - 1e-3)
        if self.link is links.log and self.offset is not None:
            size = np.exp(self.offset - self.offset.max())
        size = size if self.exposure is None else size * self.exposure
        total = np.sum(self.precision * y)
        if total <= 0 and not np.isfinite(self.link.link(total)):
            total = np.sum(self.precision * np.abs(y))
        if total == 0 and self.family.support != "real":
            total = 1.0
        return size * (total / np.sum(self.precision * size))

    def pulled_in(self, share: Any) -> Self:
        """The same rows with y moved this share of the way to a typical mean."""
        return replace(self, y=self.y + share * (self.typical() - self.y))

    @cached_property
    def walls(self) -> Array | None:
        """The rows, if any, at an end of the mean space that a finite eta reaches."""
        ends = np.array(self.family.mean_space)
        walls = ends[np.isfinite(ends) & np.isfinite(self.link.link(ends))]
        at_wall = np.isin(self.y, walls) if len(walls) else np.zeros(0, bool)
        return at_wall if at_wall.any() else None

    def runaway(self, eta: Array, *others: Any) -> dict[str, Array]:
        """By predictor: -1 or 1 for rows that may be on their way to infinity."""
        support, y, signs = self.family.support, self.y, np.zeros(len(self.y))
        if support == "real" and self.link is links.log:  # mu cannot follow y below 0
            mu = self.inverse(eta)
            faded = mu < 1e-6 * self.typical()
            signs -= faded * (y[faded] @ mu[faded] <= 0)
        elif support not in ("real", "positive"):
            unit = 1 / self.precision if self.family.discrete else 1e-2 * self.typical()
            faded = np.abs(y - self.inverse(eta)) < 1e-4 * unit
            edges = self.link.link(y[faded])
            signs[faded] = np.where(np.isinf(edges), np.sign(edges), 0)
        if self.mixture and not self.rooted:
            a, at_end = np.exp(others[-1]), np.isin(y, self.family.mean_space)
            faded = a * (1 + self.precision * self.inverse(eta)) < 1e-6
            return {"mean": signs, "dispersion": 1.0 * (at_end & (a > 1e6)) - faded}
        return {"mean": signs}
