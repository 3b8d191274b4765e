"""Moment estimators for a quadratic variance function: chapter 18.

With n0 = (N - sum n^2 / N) / (k - 1), the mean squares have the expectations

    E[within] = E V(mu) / lam,      E[between] = E V(mu) (1 / lam + n0 gamma),

and E V(mu) = V(m) + v2 Var mu.
"""

from typing import Any

import numpy as np

from glmtext.one_way.groups import Groups
from glmtext.one_way.likelihood import Parameters


def moment_estimates(groups: Groups, lam: Any) -> Parameters:
    """The solution as it comes: gamma may be negative, and so may an unknown lam."""
    rows, cells, family = groups.rows, groups.cells, groups.pair.family
    m, v2 = cells.pooled, groups.pair.v2
    sizes = cells.count * cells.size
    between = sizes @ (cells.mean - m) ** 2 / (groups.k - 1)
    n0 = (sizes.sum() - sizes @ cells.size / sizes.sum()) / (groups.k - 1)
    if lam is None:
        squares = rows.size * (rows.mean - groups.fitted) ** 2
        within = rows.count @ squares / groups.df_within
        spread = (between - within) / n0  # estimates Var mu
        if family.discrete:  # of counts lam Y: within = m + (m^2 + spread) / lam
            lam = (m**2 + spread) / (within - m)
        else:
            lam = (family.variance(m) + v2 * spread) / within
    if family.discrete:
        m, between = m / lam, between / lam**2
    ratio = between / family.variance(m)
    gamma = (ratio - 1 / lam) / np.maximum(n0 + v2 * ratio, 0)
    return Parameters(m, gamma, lam)
