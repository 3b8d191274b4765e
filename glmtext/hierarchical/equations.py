"""The HGLM equations: chapter 24.

    [ X' W0 X    X' W0 Z      ] [ beta ]   [ X' W0 z0          ]
    [ Z' W0 X    Z' W0 Z + W1 ] [  v   ] = [ Z' W0 z0 + W1 z1  ]

with W0 and W1 the inverses of Sigma_0 and Sigma_1. They are the IRLS equations
of a GLM with one pseudo-observation for each effect. Their second row gives the mode
of the effects, about which every integral but the closed form of `Totals` is taken.
`hglm` takes beta from that marginal likelihood; `solve_hglm` solves both rows.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from glmtext.algebra.design import Design
from glmtext.algebra.gram import Gram
from glmtext.arrays import Array
from glmtext.distributions import families, links
from glmtext.fitting.irls import irls
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Point, made_positive
from glmtext.hierarchical.prior import Prior
from glmtext.messages import ConvergenceError

ROUGHLY = 1e-4  # a slack for a mode that only says where to put the nodes
LEAP = 5  # a longer step could strand an effect in the flat tail of its law


class Effects(NamedTuple):
    """What one evaluation of an integral leaves for the next."""

    v: Array  # their mode
    prior: Prior
    theta: Array  # without the group dispersions
    pull: Array  # minus the derivative of the mode in theta
    extra: Any = None  # the integral's own


def is_linear(model: Model) -> bool:
    """Whether the h-likelihood is quadratic in normal effects."""
    rows = model.likelihood
    additive = rows.link is links.identity and rows.exposure is None
    return additive and rows.family is families.normal


def solve_equations(rows: Model, prior: Prior, start: Array, slack: float = 0) -> Point:
    """Solve the HGLM equations by the GLM's own loop.

    The design of `rows` is [X, Z], or Z alone if X beta is among what is known.
    The last step may promise a fall in deviance of `slack` for each effect.
    """
    fixed = len(start) - prior.design.width  # beta has no pseudo-observations

    def augmented(coef: Array, near: Point | None = None) -> Point:
        data, (loglik, *pseudo) = rows(coef), prior.pseudo(coef[fixed:])
        score, weight = (np.append(np.zeros(fixed), x) for x in pseudo)
        if rows.likelihood.link is not links.identity:  # no effect may move beyond LEAP
            least = np.abs(data.score + score) / LEAP - data.information.diag()
            weight[fixed:] = np.maximum(weight, least)[fixed:]
        return data._replace(
            deviance=data.deviance - 2 * loglik.sum(),
            score=data.score + score,
            information=data.information.plus(weight),
            tolerance=data.tolerance + slack * len(loglik),
            unit=1.0,
            safe=lambda: rows.safe(coef).plus(weight),
        )

    if is_linear(rows):  # one step is exact
        point = augmented(start)._replace(safe=None)
        return point.moved(point.information.solve(point.score))
    point = irls(augmented, start)
    if point.safe and not point.information.is_positive():  # a shoulder, and no peak
        point = point._replace(information=point.safe())
    return point._replace(safe=None)  # which holds on to the rows


def find_mode(
    model: Model, prior: Prior, theta: Array, last: Any, slack: float = 0
) -> Point:
    """The effects given theta, starting from where the last mode would have moved."""
    rows = model.given(prior.design, *model.predictors(theta))
    if last is not None:
        moved = last.v - last.pull @ (theta - last.theta)[: last.pull.shape[1]]
        with suppress(ConvergenceError):  # that suited very different parameters
            return solve_equations(rows, prior, prior.carried(moved, last.prior), slack)
    return solve_equations(rows, prior, np.zeros(prior.design.width), slack)


def joint_information(
    model: Model, prior: Prior, weight: Array, penalty: Array, still: Array
) -> tuple[Design, Gram]:
    """[X, Z] and the whole matrix of the equations, given W0 and W1."""
    x = model.designs[0]
    design = replace(x, factors=x.factors + prior.design.factors, nesting=None)
    penalties = np.append(np.zeros(x.width), penalty)
    gram = design.gram(model.counted(weight)).plus(penalties)
    return design, made_positive(gram, np.pad(still[: x.width], (0, len(penalty))))
