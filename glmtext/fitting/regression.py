"""A regression as it was asked for, and the maximum of its likelihood: chapter 5."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from glmtext.algebra.basis import Basis
from glmtext.algebra.gram import Gram
from glmtext.algebra.matrix import ModelMatrix
from glmtext.arrays import Array
from glmtext.data.formula import Formula
from glmtext.data.rows import Rows
from glmtext.distributions import families
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Point
from glmtext.fitting.restricted import Restricted
from glmtext.fitting.search import Objective
from glmtext.fitting.separation import (
    Separation,
    separated_categories,
    separated_rows,
    stacked,
)
from glmtext.fitting.starts import maximum, student_maximum
from glmtext.likelihoods.base import RowLikelihood
from glmtext.likelihoods.categories import Multinomial, Ordinal
from glmtext.likelihoods.exponential import Exponential
from glmtext.likelihoods.negative_binomial import NegativeBinomial
from glmtext.likelihoods.student_t import StudentT


class Estimate(NamedTuple):
    """Where the likelihood is greatest."""

    point: Point
    separations: dict[str, Separation]  # by the name of the predictor
    still: Array  # a mask of theta: holding these stops every infinite direction
    restricted: Point | None = None  # if the dispersions came from REML or EQL

    @property
    def separated(self) -> Any:
        """The rows, or False, that the mean's infinite coefficients fit exactly."""
        found = self.separations.get("mean")
        return found.rows if found else np.False_


class Coefficients(NamedTuple):
    """The coefficients of one formula, as combinations of theta."""

    names: pd.Index
    rows: Any  # a Design on the mean's part of theta, or else an array
    nonfinite: Array  # 0 for an ordinary one, NaN if aliased and +-inf if infinite
    separation: Separation | None


@dataclass(frozen=True, eq=False)
class Regression:
    """Checked rows, their likelihood, and the columns of each formula."""

    rows: Rows
    likelihood: RowLikelihood
    formulas: dict[str, Formula]  # by the name of the predictor
    bases: dict[str, Basis]
    dispersion: str | float | None = None  # "pearson", or a known value
    terms: tuple[Any, ...] = ()  # the random ones
    method: str = "ml"
    cov_type: str | None = None
    cluster: str | None = None
    shift: Any = None  # a further offset

    informative = True  # about the dispersions: see `Hierarchy`

    @property
    def basis(self) -> Basis:
        """That of the mean."""
        return self.bases["mean"]

    @cached_property
    def model(self) -> Model:
        """The likelihood given any random effects."""
        designs = {name: basis.design for name, basis in self.bases.items()}
        model = Model.of(self.likelihood, self.rows.frequency, **designs)
        return model if self.shift is None else replace(model, known=(self.shift,))

    @property
    def objective(self) -> Objective:
        """The likelihood of theta."""
        return self.model

    @property
    def robust(self) -> bool:
        """Whether the standard errors are a sandwich's."""
        return bool(self.cov_type or self.cluster)

    @property
    def estimates_scale(self) -> bool:
        """Whether the dispersion is left out of theta, for Pearson's estimate."""
        unknown = self.dispersion is None and self.likelihood.unscaled
        return unknown or self.dispersion == "pearson"

    @property
    def searches_scale(self) -> bool:
        """Whether theta holds the log of a constant dispersion."""
        return "dispersion" in {*self.likelihood.predictors} - {*self.bases}

    def place(self, name: str) -> slice:
        """Where a predictor's coefficients lie in theta."""
        return self.model.places[self.likelihood.predictors.index(name)]

    def with_mean(self, basis: Basis, shift: Any = None) -> Self:
        """The same model with other terms for the mean, by maximum likelihood."""
        bases = self.bases | {"mean": basis}
        return replace(self, bases=bases, shift=shift, method="ml")

    def estimate(self) -> Estimate:
        """Maximise the likelihood, and find any estimates that do not exist."""
        model, heavy = self.model, isinstance(self.likelihood, StudentT)
        point = student_maximum(model, self.rows.response) if heavy else maximum(model)
        found, still = {}, np.zeros(model.width, bool)
        if self.likelihood.categories:
            if separation := separated_categories(model, self.basis, point.theta):
                found["mean"] = separation
                still = separation.free[stacked(model, self.basis)[1]]
            return Estimate(point, found, still)
        return self.with_infinite(Estimate(point, found, still), self.bases)

    def with_infinite(self, estimate: Estimate, names: Iterable[str]) -> Estimate:
        """With any coefficients of these formulas that are on their way to infinity."""
        theta, found, still = estimate.point.theta, {}, estimate.still.copy()
        suspects = self.likelihood.runaway(*self.model.predictors(theta))
        for name in filter(suspects.__contains__, names):
            basis, at = self.bases[name], self.place(name)
            if separation := separated_rows(basis, suspects[name], theta[at]):
                found[name], still[at] = separation, basis.on_design(separation.free)
        return estimate._replace(separations=estimate.separations | found, still=still)

    def restricted(self, estimate: Estimate) -> Restricted:
        """The likelihood of the dispersions alone.

        The chance of a zero is held. It can fade away as the overdispersion grows,
        and the information about it would then take the criterion to infinity.
        """
        objective, still = self.objective, estimate.still.copy()
        if "zero" in self.bases:
            still[self.place("zero")] = True
        if (walls := self.likelihood.walls) is not None:
            objective = self.model.inside(1e-6 * walls)
        return Restricted(objective, estimate.point, still)

    def information(self, estimate: Estimate) -> Gram:
        """What `bse` inverts: expected in the six exponential families, or observed."""
        rows, point = self.likelihood, estimate.point
        if type(rows) not in (Exponential, NegativeBinomial):
            return point.information
        natural = rows.family in (families.normal, families.poisson, families.binomial)
        canonical = natural and rows.link is rows.scale and not rows.predictors[1:]
        if canonical and not estimate.separations:  # the last pass's X'WX serves
            return point.information
        return self.model.precision(point)

    def coefficients(self, name: str, estimate: Estimate) -> Coefficients:
        """The coefficients of one formula."""
        basis, separation = self.bases[name], estimate.separations.get(name)
        names, kept = pd.Index(basis.matrix.names), basis.kept
        rows: Any = basis.contrasts
        if isinstance(self.likelihood, Ordinal | Multinomial):
            names, report = self.likelihood.reported(names, self.rows)
            contrasts, kept = stacked(self.model, basis)
            rows, kept = report @ contrasts, np.abs(report) @ ~kept == 0
            if separation:
                null = ModelMatrix.of(report).along(separation.null)
                separation = replace(separation, null=null)
        elif name != "mean":
            rows = np.pad(rows.toarray(), [(0, 0), (self.place(name).start, 0)])
        nonfinite = np.where(kept, separation.limits if separation else 0.0, np.nan)
        return Coefficients(names, rows, nonfinite, separation)
