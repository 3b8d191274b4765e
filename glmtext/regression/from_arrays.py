"""`solve_hglm`: the HGLM equations for any X and Z, dense or sparse. Chapter 24."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmtext.algebra.basis import Basis
from glmtext.algebra.design import Design, Factor
from glmtext.algebra.matrix import ModelMatrix
from glmtext.arrays import Array, quiet
from glmtext.data.rows import read_rows
from glmtext.distributions import links
from glmtext.distributions.families import Family, get_family
from glmtext.distributions.laws import Law
from glmtext.distributions.links import Link, get_link
from glmtext.fitting.newton import Point
from glmtext.fitting.regression import Regression
from glmtext.hierarchical.equations import joint_information, solve_equations
from glmtext.hierarchical.linear import pseudo_weights
from glmtext.hierarchical.prior import Prior
from glmtext.likelihoods.base import row_fields
from glmtext.likelihoods.exponential import Exponential
from glmtext.messages import ConvergenceError, DataError, listed
from glmtext.regression.grouped import choose_law


@dataclass(frozen=True, eq=False)
class HGLMSolution:
    """A solution of the HGLM equations.

    Attributes
    ----------
    beta, cov
        The coefficients, and their covariance in the augmented GLM.
    v, u
        The effects on the scale of the predictor, and on their own scale.
    mu
        The fitted means.
    phi, scale
        The dispersion of each block of effects, and of the response.
    leverage
        Of the n observations and then of the q pseudo-observations.
    """

    beta: Array
    cov: Array
    v: Array
    u: Array
    mu: Array
    phi: Array
    scale: float
    leverage: Array


@quiet
def solve_hglm(
    y: Any,
    X: Any,
    Z: Any,
    family: str | Family = "normal",
    link: str | Link | None = None,
    *,
    random: str = "conjugate",
    phi: Any = None,
    scale: float | None = None,
    trials: Any = None,
    exposure: Any = None,
    offset: Any = None,
    weights: Any = None,
) -> HGLMSolution:
    """Solve the HGLM equations for given dispersions, or with their EQL estimates.

    Parameters
    ----------
    y, trials, exposure, offset, weights
        Arrays with a value for each row. With `trials`, y counts successes.
    X
        The fixed design, dense or sparse, with any intercept as a column.
    Z
        The random design, dense or sparse; or a list of them, each with its own phi.
    family, link, random
        As for `hglm`. The gamma family's conjugate law is the augmented GLM's,
        InvGamma(1 / phi, 1 / phi).
    phi, scale
        The dispersion of each block of effects, and of the response. One that is
        None is estimated, except that a discrete family's scale is then 1.

    Examples
    --------
    With the intercept in an offset, u is the empirical Bayes estimate
    (1 / phi + y) / (1 / phi + m):

    >>> import numpy as np
    >>> import glmtext as gt
    >>> solution = gt.solve_hglm(
    ...     [0, 2, 10], np.empty((3, 0)), np.eye(3), "poisson",
    ...     phi=0.5, exposure=[2, 2, 2],
    ... )
    >>> solution.u.round(6).tolist()
    [0.5, 1.0, 3.0]
    """
    family = get_family(family)
    link = get_link(link or family.link)
    law = choose_law(family, link, random, augmented=True)
    roles = dict(trials=trials, exposure=exposure, offset=offset, weights=weights)
    given = {role: np.asarray(x) for role, x in roles.items() if x is not None}
    frame = pd.DataFrame({"y": np.asarray(y), **given})
    named: Any = {role: role for role in given}
    rows = read_rows(frame, "y", family.support, **named)
    several = isinstance(Z, list | tuple) and all(np.ndim(z) == 2 for z in Z)
    zs = [_matrix("Z", z, len(frame))[rows.kept] for z in (Z if several else [Z])]
    basis = Basis.of(ModelMatrix.of(_matrix("X", X, len(frame)).toarray()[rows.kept]))
    if basis.aliased:
        raise DataError(
            f"There is no one solution: in X, {listed(basis.aliased)} is aliased."
        )
    likelihood = Exponential(family, link, **row_fields(rows, link))
    regression = Regression(rows, likelihood, {}, {"mean": basis})
    plain, separations, *_ = regression.estimate()
    if separations:
        raise DataError("There is no one solution: X separates y, so beta is infinite.")
    if phi is not None and np.size(phi) not in (1, len(zs)):
        raise ValueError(f"phi needs one value for each of the {len(zs)} in Z.")
    scale = 1 if scale is None and family.discrete else scale
    stated = np.hstack([x for x in (scale, phi, 0) if x is not None])
    if scale == 0 or not np.all((stated >= 0) & (stated < np.inf)):
        raise ValueError("phi must be 0 or more, scale more than 0, and both finite.")
    known = np.r_[scale, np.broadcast_to(phi, len(zs))].astype(float)  # None is NaN
    return _solve(regression, plain, [_factors(z) for z in zs], law, known)


def _solve(
    regression: Regression, plain: Point, zs: list[Any], law: Law, known: Array
) -> HGLMSolution:
    """Lee and Nelder's cycle: each dispersion is a deviance over its 1 - leverage.

    `known` holds the scale and then each phi, with NaN for those to be estimated.
    """
    model, rows, p = regression.model, regression.likelihood, regression.basis.rank
    z = Design.of(*(factor for own in zs for factor in own))
    design, layers = Design(model.designs[0].dense, z.factors), [*map(len, zs)]
    starts = np.cumsum([0, len(model), *(sum(f.size for f in x) for x in zs[:-1])])
    additive = rows.link is links.identity
    guess = plain.unit / 2 if additive else [plain.unit, *[0.3] * len(zs)]
    free, coef = np.isnan(known), np.append(plain.theta, np.zeros(z.width))
    dispersions = np.where(free, guess, known)
    none = np.zeros(p, bool)
    for _ in range(5000):
        scale, *phi = np.maximum(dispersions, 1e-100)
        prior = Prior(z, [law] * sum(layers), np.repeat(phi, layers), [])
        scaled = replace(rows, precision=rows.precision / scale)
        data = replace(model, likelihood=scaled).given(design)
        coef = solve_equations(data, prior, coef).theta
        eta, v = design.predictor(coef), coef[p:]
        d, penalty = scaled(eta, full=False), pseudo_weights(prior, v)
        _, gram = joint_information(model, prior, d.expected, penalty, none)
        variances = np.append(design.leverage(gram), gram.inverse.diag()[p:])
        leverage = np.append(model.counted(d.expected), penalty) * variances
        deviance = 2 * np.append(-d.loglik, prior.each("loss", v))
        total, df = np.add.reduceat([deviance, 1 - leverage], starts, axis=1)[:, free]
        if np.all(np.abs(total - df) < 1e-9):
            break
        dispersions[free] *= total / df
    else:
        raise ConvergenceError("The dispersions did not converge.")
    back = regression.basis.contrasts.toarray()
    beta, cov = back @ coef[:p], back @ gram.solve(np.eye(len(coef), p))[:p] @ back.T
    v, mu = v * (prior.repeated(prior.phi) > 1e-100), rows.inverse(eta)
    u, scale, estimates = law.effect(v), dispersions[0], dispersions[1:]
    return HGLMSolution(beta, cov, v, u, mu, estimates, scale, leverage)


def _factors(z: Any) -> list[Factor]:
    """Z as runs of columns that never share a row."""
    z = z.sorted_indices()
    rows = np.repeat(np.arange(z.shape[0]), np.diff(z.indptr))
    together, clash = rows[1:] == rows[:-1], np.full(z.shape[1], -1)
    np.maximum.at(clash, z.indices[1:][together], z.indices[:-1][together])
    starts = [0]
    for column in np.flatnonzero(clash >= 0):
        if clash[column] >= starts[-1]:
            starts.append(int(column))
    return [Factor.of(z[:, a:b]) for a, b in pairwise([*starts, z.shape[1]])]


def _matrix(name: str, values: Any, rows: int) -> Any:
    from scipy import sparse

    values = values if sparse.issparse(values) else np.asarray(values, float)
    if values.ndim != 2 or values.shape[0] != rows:
        raise DataError(
            f"{name} must be a matrix with {rows} rows, not {values.shape}."
        )
    matrix = sparse.coo_array(values, dtype=float)
    for k in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
        place = f"row {matrix.row[k]}, column {matrix.col[k]}"
        raise DataError(f"{name} has {matrix.data[k]} in {place}: it must be finite.")
    if name == "Z" and not matrix.data.any():
        raise DataError("Z is all zeros, so there are no random effects.")
    return matrix.tocsr()
