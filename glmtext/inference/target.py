"""Rows to predict, and their expected responses: chapters 6 and 26."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from glmtext.algebra.design import Design
from glmtext.algebra.matrix import ModelMatrix
from glmtext.arrays import Array
from glmtext.data.columns import as_frame, headers
from glmtext.data.diagnoses import misplaced
from glmtext.data.rows import Rows, read_new_rows
from glmtext.distributions import links
from glmtext.fitting.model import Model
from glmtext.hierarchical.effects import Membership
from glmtext.hierarchical.population import log_mean, nodes
from glmtext.hierarchical.terms import Term
from glmtext.likelihoods.base import row_fields
from glmtext.likelihoods.zeros import Zeros
from glmtext.messages import listed, warn

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

NIL = 1e-6  # a chance so small that, in a fit on the boundary, it stands for 0


@dataclass(frozen=True, eq=False)
class Target:
    """Rows on the fit's own designs. A term is `absent` if its groups are not named."""

    fit: "Fit"
    rows: Rows
    model: Model
    matrix: ModelMatrix  # of the mean
    members: list[Membership]
    absent: list[bool]

    @classmethod
    def of(
        cls, fit: "Fit", new: Any, observation: bool = False, population: bool = False
    ) -> "Target":
        """The rows of `new` that the fit can speak for; None means its own."""
        rows, model, matrix = fit.rows, fit.model, fit.basis.matrix
        named = [] if population else list(fit.terms)
        if new is not None:
            named = [] if population else _named(fit, new)
            rows, model, matrix = _coded(fit, new, named, observation)
        members = []
        for term in fit.terms:
            z = term.covariates(rows)
            unseen = np.full(len(rows), -1)
            codes = term.codes(rows, fit.rows) if term in named else unseen
            factor = replace(term.factor, codes=np.maximum(codes, 0))
            members.append(Membership(factor, z * (codes >= 0), z * (codes < 0)))
        # An observation belongs to some group, even if that is not named.
        absent = [term not in named and not observation for term in fit.terms]
        return cls(fit, rows, model, matrix, members, absent)

    def cases(self) -> Iterator["Target"]:
        """The same rows as if all were in each category in turn, or else just these."""
        rows, x = self.model.likelihood, self.model.designs[0]
        if not rows.categories:
            yield self
        for k in range(rows.categories):
            likelihood = replace(rows, y=np.full(len(x), k), precision=1.0)
            yield replace(self, model=Model.of(likelihood, mean=x))

    def only(self, absent: bool) -> "Target":
        """With the unseen effects of the absent terms alone, or of new groups alone."""
        pairs = zip(self.members, self.absent, strict=True)
        members = [m._replace(new=m.new * (own == absent)) for m, own in pairs]
        return replace(self, members=members)

    @cached_property
    def drift(self) -> Any:
        """+-inf where the mean's predictor has no estimate, and otherwise 0."""
        separation = self.fit.estimate.separations.get("mean")
        plain = not self.fit.likelihood.categories
        return separation.drift(self.matrix) if separation and plain else 0.0

    @cached_property
    def predictors(self) -> list[Any]:
        """With the estimated effects of the groups that were seen."""
        eta, *others = self.model.predictors(self.fit.theta)
        if self.members and not all(self.absent):
            prior, v = self.fit.mode
            for member, effects in zip(self.members, prior.effects(v), strict=True):
                eta = eta + np.sum(
                    member.seen * effects[:, member.factor.codes], axis=0
                )
        return [eta + self.drift, *others]

    @property
    def unbounded(self) -> Any:
        """The rows whose mean an infinite coefficient takes to the end of its range."""
        separations = self.fit.estimate.separations
        if separations and self.fit.likelihood.categories:
            chance = self.expected()[0]
            return np.minimum(chance, 1 - chance) < NIL
        all_zero = "zero" in separations and expit(-self.predictors[1]) < NIL
        return np.isinf(self.drift) | all_zero

    @cached_property
    def averaged(self) -> bool:
        """Whether some effect is unseen, and changes the mean on average."""
        unseen = any(member.new.any() for member in self.members)
        return unseen and self.fit.link is not links.identity

    def expected(self, eta: Any = None, change: Any = 0) -> tuple[Array, list[Any]]:
        """E Y over the unseen effects, and its derivative in each predictor.

        It can be asked for at another `eta`, or after a `change` in the dispersions.
        """
        rows, (own, *others) = self.model.likelihood, self.predictors
        eta = own if eta is None else eta
        if not self.averaged:
            return rows.expectation(eta, *others)
        prior = self.fit.objective.prior(self.fit.theta + change)
        columns = prior.loaded([member.new for member in self.members])
        unseen = list(zip(prior.laws, prior.phi, columns, strict=True))
        if rows.link is links.log and not rows.positive:
            return rows.expectation(eta + log_mean(unseen), *others)
        total = np.zeros((2 + len(others), len(eta)))
        for shift, chance in nodes(unseen):
            mean, slopes = rows.expectation(eta + shift, *others)
            total += chance * np.array(np.broadcast_arrays(mean, *slopes))
        return total[0], list(total[1:])

    def by_dispersions(self) -> Array:
        """The derivative of that mean in each s, by differences."""
        steps = 1e-4 * np.eye(len(self.fit.theta))[self.model.width :]
        if not self.averaged:
            return np.zeros((len(steps), len(self.rows)))
        changes = [
            self.expected(None, h)[0] - self.expected(None, -h)[0] for h in steps
        ]
        return np.array(changes) / 2e-4

    def labelled(self, values: Array) -> tuple[Array, pd.Index]:
        """Values for these rows, spread over all those given, with NaN in gaps."""
        if self.rows is self.fit.rows:
            return values.copy(), self.rows.index
        spread = np.full((len(self.rows.frame), *values.shape[1:]), np.nan)
        spread[self.rows.kept] = values
        return spread, self.rows.frame.index


def _named(fit: "Fit", new: Any) -> list[Term]:
    """The terms whose grouping columns are in `new`. Warn if others seem meant."""
    given = {*headers(new)}
    named = [term for term in fit.terms if given.issuperset(term.groups)]
    used = {*fit.rows.covariates, *fit.formula.labels}.union(*(t.groups for t in named))
    for term in fit.terms:
        idle = given.intersection(term.groups) - used
        for name in (name for name in term.groups if name not in given):
            spare = as_frame(new).drop(columns=[*used], errors="ignore")
            if (hint := misplaced(spare, name)) or idle:
                cause = hint or f" It is needed beside {listed(idle)}."
                warn(f"With no column {name!r}, this is the population's mean.{cause}")
                return named
    return named


def _coded(
    fit: "Fit", new: Any, named: list[Term], observation: bool
) -> tuple[Rows, Model, ModelMatrix]:
    """New rows, their model, and the matrix of their mean."""
    formulas, bases = dict(fit.regression.formulas), fit.regression.bases
    if not (observation or isinstance(fit.likelihood, Zeros)):
        formulas.pop("dispersion", None)  # the mean does not need its columns
    every = [*formulas.values(), *(term.formula for term in fit.terms)]
    labels = {name for formula in every for name in formula.labels}
    groups = {name for term in named for name in term.groups}
    covariates = {
        name: fit.rows.covariates[name] for f in every for name in f.covariates
    }
    read = labels | groups | covariates.keys()
    known = {name: g for name, g in fit.rows.groups.items() if name in read}
    needed = replace(fit.rows, covariates=covariates, groups=known)
    roles = ["exposure", "offset", *(["trials", "weights"] if observation else [])]
    rows = read_new_rows(new, needed, roles, groups - labels)
    matrices = {
        name: f.matrix(rows, bases[name].matrix) for name, f in formulas.items()
    }
    if fit.basis.aliased:
        unknown = abs(matrices["mean"].along(fit.basis.null_space)).sum(axis=1) > 0
        if unknown.any():
            warn(
                f"The prediction is NaN in rows {listed(rows.index[unknown])}: it "
                f"depends on {listed(fit.basis.aliased)}, which is aliased."
            )
            rows = rows.take(~unknown)
            matrices = {name: x.take(~unknown) for name, x in matrices.items()}
    designs = {name: bases[name].project(x) for name, x in matrices.items()}
    for name in bases.keys() - designs:
        designs[name] = Design(np.zeros((bases[name].rank, len(rows))))
    fields = row_fields(rows, fit.link, fit.regression.dispersion)
    model = Model.of(replace(fit.likelihood, **fields), None, **designs)
    return rows, model, matrices["mean"]
