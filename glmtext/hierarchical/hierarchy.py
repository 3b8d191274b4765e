"""A regression with random effects, and the maximum of its likelihood: chapter 25."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmtext.algebra.gram import Gram, check_size
from glmtext.arrays import Array
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Hold, Point
from glmtext.fitting.regression import Estimate, Regression
from glmtext.fitting.restricted import Restricted
from glmtext.fitting.search import highest
from glmtext.fitting.starts import maximum, plain
from glmtext.hierarchical.compression import compressed
from glmtext.hierarchical.equations import is_linear
from glmtext.hierarchical.guess import first_guess
from glmtext.hierarchical.integrated import Integrated, choose_integral, random_design
from glmtext.hierarchical.prior import Prior
from glmtext.hierarchical.terms import Term
from glmtext.messages import ConvergenceError

FEW_ROWS = 100  # with fewer, several dispersions can have distant maxima
FEW_GROUPS = 15  # and so can correlated effects
ENDLESS = (
    "The fit did not converge. The likelihood may keep rising as a group dispersion "
    "grows or the residual dispersion vanishes, as it does when the groups and "
    "covariates together fit every row exactly: try fewer terms."
)


@dataclass(frozen=True, eq=False)
class Hierarchy(Regression):
    """Its `terms` are not empty, and its `method` may be REML or EQL."""

    def estimate(self) -> Estimate:
        """Fit the GLM without effects, guess the dispersions from it, and climb.

        EQL and linear REML have criteria that are climbed `direct`ly. Otherwise we
        climb the marginal likelihood, and REML starts from its peak.
        """
        point, separations, still, _ = self.without_effects
        objective, start = self.objective, self._guess[0]
        extra = (0, len(start) - len(still))
        still = np.pad(still, extra)
        if not self.informative:  # so every group dispersion is put at 0
            theta, unit = np.pad(point.theta, extra), Gram(np.eye(len(start)))
            point = point._replace(theta=theta, information=unit)
            return Estimate(point, separations, still)
        direct = self.method != "ml" and self._has_own_score
        objective = objective.with_free(~still) if direct else objective
        point = best_peak(objective, start, Hold(still))
        estimate = Estimate(point, separations, still, point if direct else None)
        if others := self.bases.keys() - {"mean"}:  # the effects may explain every zero
            estimate = self.with_infinite(estimate, others)
        if self.method == "reml" and not direct:
            with suppress(ConvergenceError):  # with very few events it has no maximum
                return self._by_reml(estimate)
        return estimate

    @cached_property
    def objective(self) -> Integrated:
        """The marginal likelihood."""
        model, terms = self._reduced[0], self._guess[1]
        integral = choose_integral(model, terms, len(self.rows))
        return Integrated(model, terms, integral, len(self.rows))

    @cached_property
    def without_effects(self) -> Estimate:
        """The fit with every group dispersion at zero, which decides separation."""
        model = self._reduced[0]
        if not is_linear(model):
            return super().estimate()
        point = maximum(plain(model))
        theta = np.append(point.theta, np.zeros(model.width - len(point.theta)))
        return Estimate(point._replace(theta=theta), {}, np.zeros(model.width, bool))

    @property
    def informative(self) -> bool:  # type: ignore[override]
        """Whether any row is left to say how the groups vary."""
        return not self.without_effects.separated.all()

    @cached_property
    def _reduced(self) -> tuple[Model, Sequence[Term]]:
        """The fewest rows that have the same likelihood."""
        model, z = self.model, random_design(self.terms)
        check_size(model.width + z.without(z.chain).width)
        cells, nested = z.factors[next(iter(z.chain))], len(z.chain) == len(z.factors)
        simple = len(self.bases) == 1 and not self.basis.design.factors
        worthwhile = len(model) > 1000 + 2 * cells.size * len(z.chain)
        if is_linear(model) and nested and simple and worthwhile:
            return compressed(model, self.terms, cells)
        return model, self.terms

    @cached_property
    def _guess(self) -> tuple[Array, list[Term]]:
        theta = self.without_effects.point.theta
        return first_guess(*self._reduced, theta, len(self.rows))

    def prior(self, theta: Array) -> Prior:
        """The law of the effects, with a design for all the rows."""
        pairs = zip(self.terms, self.objective.terms, strict=True)
        terms = [replace(term, pivot=t.pivot, axes=t.axes) for term, t in pairs]
        return self.objective.prior(theta, terms)

    @property
    def _has_own_score(self) -> bool:
        """Whether the restricted likelihood can be climbed without differences."""
        return self.method == "eql" or is_linear(self.model)

    def _by_reml(self, estimate: Estimate) -> Estimate:
        """The dispersions from Cox and Reid's criterion, and beta by ML given them."""
        objective, p = self.objective, self.model.location
        best = self.restricted(estimate).maximise(1e-8 + 10 * estimate.point.tolerance)
        theta, roots = (
            np.append(best.state.centre.theta[:p], best.theta),
            objective.roots,
        )
        theta[roots] *= np.abs(theta / objective.strides)[roots] > 3e-3
        hold = Hold(estimate.still | (np.arange(len(theta)) >= p))
        point = objective.maximise(theta, hold, best.state.centre)
        return estimate._replace(point=point, restricted=best)

    def restricted(self, estimate: Estimate) -> Restricted:
        """The likelihood of the dispersions alone."""
        if not self._has_own_score:
            return super().restricted(estimate)
        objective, point = self.objective.with_free(~estimate.still), estimate.point
        if estimate.restricted is None:
            start = objective.floored(point.theta, 0.3)
            point = best_peak(objective, start, Hold(estimate.still))
        return Restricted(objective, point, estimate.still, adjusted=True)

    def information(self, estimate: Estimate) -> Gram:
        """Expected in the linear model, the augmented GLM's for EQL, else observed."""
        if is_linear(self.model) or estimate.restricted:
            return self.objective.precision(estimate.point)
        ridge = 1e-6 * (np.arange(len(estimate.still)) >= self.model.width)
        return self.objective.observed(estimate.point).plus(ridge)


def best_peak(objective: Integrated, start: Array, hold: Hold) -> Point:
    """The highest maximum that can be found, with negligible variances set to 0."""
    try:
        point = highest(objective, _climb(objective, start, hold), hold)
    except (ConvergenceError, np.linalg.LinAlgError):
        raise ConvergenceError(ENDLESS) from None
    roots, s = point.theta[objective.roots], point.theta[objective.model.width :]
    # Terms can stand or fall together, and a huge variance can be a false peak.
    joint = objective.nobs < FEW_ROWS and len(roots) > 1 and not roots.all()
    loose = any(t.size > 1 and t.factor.size < FEW_GROUPS for t in objective.terms)
    if joint or (loose if is_linear(objective.model) else np.abs(s).max() > 6):
        start = point.theta.copy()
        start[objective.diagonals] = 2
        with suppress(ConvergenceError):
            other = highest(objective, objective.maximise(start, hold), hold)
            point = other if other.deviance < point.deviance - 1e-3 else point
    s = point.theta[objective.model.width :]
    s[np.abs(s) < 1e-6] = 0
    return point


def _climb(objective: Integrated, start: Array, hold: Hold) -> Point:
    """A maximum, even if two dispersions are so alike that they make a ridge.

    Such a ridge is too flat and winding to follow. It ends where a variance is 0,
    so we take the best of its ends and of the point at which we first reach it.
    """
    try:
        return objective.maximise(start, hold)
    except ConvergenceError:
        if len(objective.diagonals) == 1:
            raise
    found = [objective.maximise(start, hold, None, 1e-3)]
    for this in np.eye(len(start), dtype=bool)[objective.roots]:
        with suppress(ConvergenceError, np.linalg.LinAlgError):
            end = objective.maximise(found[0].theta * ~this, Hold(hold.still | this))
            found.append(end)
    return min(found, key=lambda point: point.deviance)
