"""Limits and tests from leaving out each cluster in turn: chapter 13."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glmtext.algebra.design import Factor
from glmtext.algebra.gram import Gram
from glmtext.arrays import Array, quiet
from glmtext.fitting.model import Model
from glmtext.inference.calibration import Calibration, Covariance, squares
from glmtext.inference.sandwich import Sandwich, clusters, hotelling
from glmtext.likelihoods.base import Weights
from glmtext.messages import warn

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit

MOST_UNSEEN = 0.1  # of the model's variance for an estimate that is given limits
MOST_LEVERAGE = 0.205  # of a cluster, as when each level has about five or more
ONE_CLUSTER = (
    "Some estimates rest on a single cluster, as when that cluster has its own "
    "coefficient or is the only one treated. Clustering cannot measure their errors, "
    "so their limits and p-values are NaN. A random term for the clusters can."
)


@dataclass(frozen=True, eq=False)
class Jackknife(Calibration):
    """The covariance is the sum of the squares of `steps`, a row for each cluster."""

    covariance: Sandwich
    steps: Array
    blind_spots: Array  # errors that it cannot see, a row for each
    others: "Omissions"

    @classmethod
    def of(cls, fit: "Fit", df: float) -> "Jackknife":
        """For a fit with clusters."""
        d = fit.model.derivatives(fit.theta)
        alone = len(fit.covariance.information) == fit.model.location
        if alone and d.expected is not None:
            d.weight[0, 0] = d.expected
        model, information = fit.covariance.reduced
        others = Omissions(model, information, clusters(fit), d.weight)
        steps = others.steps(d.score)
        covariance = replace(fit.covariance, square=steps.T @ steps)
        return cls(covariance, df, fit.theta, steps, others.blind_spots(), others)

    def errors(self, rows: Any) -> tuple[Array, Any]:
        """NaN for a combination that rests on a single cluster."""
        usual = Covariance(self.covariance.information).variances(rows)
        own, unseen = self.covariance.along(rows), 0.0
        if self.covariance.axes is not None:
            unseen = usual - np.sum(own.dense**2, axis=0)
        blind = unseen + squares(own, self.blind_spots) > MOST_UNSEEN * usual
        if blind.any():
            warn(ONE_CLUSTER)
        variances = np.abs(own.quadratic(self.covariance.square))
        return np.where(blind, np.nan, np.sqrt(variances)), self.df

    def joint(self, rows: Array) -> tuple[Array, float]:
        """Hotelling's test, if every part of it rests on several clusters.

        Otherwise the matrix is drawn towards a multiple of the model's own covariance,
        by the share of their distance that is noise, and the df are that multiple's.
        It is 0 if some part of the test rests on a single cluster.
        """
        model, q = Covariance(self.covariance.information).matrix(rows), len(rows)
        own = self.covariance.along(rows).toarray()
        steps, spots = self.steps @ own.T, self.blind_spots @ own.T
        unseen = 0 if self.covariance.axes is None else model - own @ own.T
        if not Gram(MOST_UNSEEN * model - unseen - spots.T @ spots).is_positive():
            warn(ONE_CLUSTER)
            return 0 * model, self.df
        if q == 1:
            return super().joint(rows)
        root, matrix = np.linalg.cholesky(model), steps.T @ steps
        if self.others.leverage(np.linalg.solve(root, own)).max() < MOST_LEVERAGE:
            sizes = np.vecdot(steps, steps @ np.linalg.pinv(matrix, hermitian=True))
            return hotelling(matrix, sizes @ sizes, self.df)
        standard = np.linalg.solve(root, steps.T)
        sizes = np.sum(standard**2, axis=0)
        multiple, noise = sizes.sum() / q, sizes @ sizes
        distance = np.sum((standard @ standard.T - multiple * np.eye(q)) ** 2)
        share = noise / max(distance, noise)
        matrix = (1 - share) * matrix + share * multiple * model
        return matrix, min(2 * sizes.sum() ** 2 / noise, self.df)


@quiet
def raised_by_leverage(fit: "Fit", rows: Array) -> Array:
    """The jackknife's error over the sandwich's, for a dispersion formula's `rows`.

    It is that of a linear regression of the formula's scores on its design. With the
    observed weights of a log variance, a step can overshoot a hundredfold.
    """
    design, groups = fit.regression.bases["dispersion"].design, clusters(fit)
    gram = design.gram(fit.rows.repeats)
    score = fit.model.derivatives(fit.theta).score[-1:]
    others = Omissions(fit.model.given(design), gram, groups, {(0, 0): 1.0})
    steps, plain = others.steps(score), gram.solve(others.totals(score)).T
    covariance = Sandwich(gram, square=steps.T @ steps)
    jackknife = Jackknife(covariance, 0, fit.theta, steps, others.blind_spots(), others)
    variance = np.sum((plain @ rows.T) ** 2, 0) * groups.size / (groups.size - 1)
    return np.maximum(jackknife.errors(rows)[0] / np.sqrt(variance + 1e-300), 1)


@dataclass(frozen=True, eq=False)
class Omissions:
    """The information I - I_g that is left without each cluster g.

    An array has a column for each cluster, and no I_g is ever written out.
    """

    model: Model
    information: Gram
    groups: Factor
    weight: Weights

    @property
    def p(self) -> int:
        """The number of coefficients that may move."""
        return len(self.information)

    def totals(self, terms: list[Any]) -> Array:
        """X_g' times the rows' terms, which are given for each predictor."""
        return self.model.scores(terms, self.groups)[: self.p]

    def own(self, columns: Array) -> Array:
        """I_g times column g."""
        model, codes, weight = self.model, self.groups.codes, self.weight
        table = np.pad(columns, [(0, model.width - self.p), (0, 0)]).T
        parts = zip(model.designs, model.places, strict=True)
        moves = [x.against(table[:, at], codes) for x, at in parts if at.start < self.p]
        pulls = [
            sum(weight[min(j, k), max(j, k)] * move for k, move in enumerate(moves))
            for j in range(len(moves))
        ]
        return self.totals(pulls)

    def leverage(self, rows: Array) -> Array:
        """Each cluster's share of the information about orthonormal combinations."""
        axes, ones = self.information.solve(rows.T).T, np.ones(self.groups.size)
        return np.sum([axis @ self.own(np.outer(axis, ones)) for axis in axes], axis=0)

    @quiet
    def solve(self, left: Array) -> Array:
        """(I - I_g)^-1 times column g, by conjugate gradients."""
        steps, path, pull, size, enough = 0 * left, 0 * left, 0 * left, np.inf, 0.0
        for _ in range(min(self.p, 50)):  # `pull` is I times `path`
            guess = self.information.solve(left)
            before, size = size, np.einsum("ig,ig->g", left, guess) + 1e-300
            enough = enough or 1e-9 * size.mean()
            if np.all(size <= enough):
                break
            path, pull = guess + size / before * path, left + size / before * pull
            others = pull - self.own(path)
            curvature = np.einsum("ig,ig->g", path, others)
            moving = (size > enough) & (curvature > 1e-6 * size)  # not if g alone tells
            length = np.where(moving, size / curvature, 0)
            steps, left = steps + length * path, (left - length * others) * moving
        return steps

    def steps(self, score: list[Any]) -> Array:
        """A row for each cluster: minus the move in theta when it is left out.

        A fit is drawn towards its clusters, so their scores s understate the errors.
        The jackknife's step (I - I_g)^-1 s_g does not.
        """
        return self.solve(self.totals(score)).T

    @quiet
    def blind_spots(self) -> Array:
        """Independent errors in theta, a row for each, on which some I - I_g is 0.

        The fit absorbs such an error, so no residual shows it. It is the part of a
        made-up error that the other clusters cannot recover. If a cluster has more than
        three, one mixture stands for the rest, magnified so that it is not overlooked.
        """
        rng, count = np.random.default_rng(0), self.groups.values
        sizes = [self.weight[j, j] / count for j in range(len(self.model.designs))]
        found: list[tuple[Array, Array]] = []  # each error, and I_g times it
        spots = [np.empty((0, self.p))]
        for power in (1, 1, 1, 1e3):
            noise = self.totals([rng.normal(0, abs(w) ** 0.5) for w in sizes])
            error = self.information.solve(noise)
            error -= self.solve(noise - self.own(error))
            for earlier, its_pull in found:
                error -= earlier * np.sum(its_pull * error, 0)
            pull = self.own(error)  # if I - I_g is not positive, the solve may fail
            size, miss = np.sum(error * pull, 0), self.information.solve(pull) - error
            real = (size > 1e-6) & (np.sum(miss**2, 0) < 1e-6 * np.sum(error**2, 0))
            if not real.any():
                break
            unit = np.where(real, size**-0.5, 0)
            found.append((error * unit, pull * unit))
            spots.append(power * (error * unit).T[real])
        return np.vstack(spots)
