"""Poisson counts with random intercepts, through their totals: chapter 25.

Given its total, a group's counts are multinomial, whatever its effect. So only the
totals need integrating, and they are Poisson with the sum of their rows' means. If
the innermost effect is gamma, they are negative binomial in closed form.
"""

from typing import Any

import numpy as np

from glmtext.algebra.design import Design
from glmtext.algebra.gram import Gram
from glmtext.arrays import Array
from glmtext.distributions import families, laws, links
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Point
from glmtext.hierarchical.nested import Nested
from glmtext.hierarchical.prior import Prior, Spread
from glmtext.hierarchical.terms import Term
from glmtext.likelihoods.exponential import Exponential
from glmtext.likelihoods.negative_binomial import NegativeBinomial


def has_totals(model: Model, terms: list[Term]) -> bool:
    """Whether the rows and the terms are of this kind."""
    rows, intercepts = model.likelihood, all(term.columns is None for term in terms)
    log_linear = rows.family is families.poisson and rows.link is links.log
    return log_linear and intercepts and type(rows) is Exponential


class Totals:
    """Integrates a model with one row for each innermost group."""

    def __init__(self, terms: list[Term], slack: float) -> None:
        self.inner = int(np.argmax([term.factor.size for term in terms]))
        self.cells = terms[self.inner].factor
        self.closed = terms[self.inner].law is laws.gamma
        self.outer = {k: term.take(self.cells.example) for k, term in enumerate(terms)}
        if self.closed:
            del self.outer[self.inner]
        self.name = Nested.name if self.outer else "closed form"
        if self.outer:
            self.z = Design.of(*(term.factor for term in self.outer.values()))
            self.nested = Nested(self.z, len(self.cells.codes), slack)

    def __call__(self, model: Model, prior: Prior, theta: Array, last: Any) -> Point:
        """The likelihood of the totals, times that of the rows given them.

        The derivatives of a total's log mean are its `centres`: the group's
        covariates, averaged with weights mu.
        """
        rows, cells, x, p = model.likelihood, self.cells, model.designs[0], model.width
        eta = model.predictors(theta)[0]
        mu = np.maximum(rows.inverse(eta), 1e-200) * rows.precision
        mean, total = cells.sums(mu), cells.sums(rows.y * rows.precision)
        centres = x.cross(Design.of(cells), mu) / mean
        offset = np.log(mean) - theta @ centres
        counts = Exponential(rows.family, rows.link, total, offset=offset)
        point = self._of_totals(counts, Design(centres), prior, theta, last)
        # The multinomial part is Poisson's, with means that add up to the totals.
        some = np.where(total == 0, 1, total)
        within = rows(eta + np.log(some / mean).take(cells.codes), full=False)
        expected = total - point.row_scores  # the posterior mean of each total
        u, w = within.score[0], within.expected * (expected / some).take(cells.codes)
        point.score[:p] += x.transpose(u) - centres @ cells.sums(u)
        between = centres * cells.sums(w) @ centres.T
        point.information.square[:p, :p] += x.square(w) - between
        deviance = point.deviance - 2 * (within.loglik.sum() + np.sum(total == 0))
        scores = rows.y * rows.precision - w
        return point._replace(theta=theta, deviance=deviance, row_scores=scores)

    def _of_totals(
        self, counts: Any, x: Design, prior: Prior, theta: Array, last: Any
    ) -> Point:
        """The likelihood of the totals, with derivatives in theta and each term's s.

        With one gamma effect it is a negative binomial GLM's, with alpha = phi.
        """
        inner, p = prior.spreads[self.inner], len(theta)
        if self.closed:  # the innermost phi is an overdispersion
            fields = vars(counts) | {"predictors": ("mean", "overdispersion")}
            counts, root = NegativeBinomial(**fields), np.arcsinh(inner.sd[0])
            theta = np.append(theta, root)
        model = Model.of(counts, mean=x)
        if self.outer:
            spreads = [Spread(t, prior.spreads[k].s) for k, t in self.outer.items()]
            point = self.nested(model, Prior.of(spreads, self.z.chain), theta, last)
        else:
            scores = counts(*model.predictors(theta), full=False).score[0]
            point = model(theta)._replace(row_scores=scores)
        if not self.closed:
            return point
        # The chain rule, from the s of alpha to that of the term.
        order = [*range(p), p + self.inner, *(p + k for k in self.outer)]
        jacobian = np.eye(len(order))[order]
        jacobian[p] *= (slope := inner.turns[0, 0, 0] * np.tanh(root))
        matrix = jacobian.T @ point.information.square @ jacobian
        matrix[order[p], order[p]] -= point.score[p] * np.tanh(root) * (1 - slope**2)
        return point._replace(score=point.score @ jacobian, information=Gram(matrix))
