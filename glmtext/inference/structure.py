"""What `lr_test` needs to know of a regression."""

from typing import TYPE_CHECKING

import numpy as np

from glmtext.algebra.design import Factor
from glmtext.inference.nesting import Structure, Variation
from glmtext.likelihoods.zeros import Zeros

if TYPE_CHECKING:
    from glmtext.inference.fit import Fit


#: The law that each family is mixed over.
MIXING = {"poisson": "gamma", "binomial": "beta mean", "normal": "random variance"}


def structure(fit: "Fit") -> Structure:
    """What the fit assumes."""
    rows, regression, n = fit.likelihood, fit.regression, len(fit.rows)
    family = rows.name if rows.categories else rows.family.name
    variations = [Variation(t.law.name, t.factor, t.columns) for t in fit.terms]
    if rows.mixture:
        variations.append(Variation(MIXING[family], Factor(np.arange(n), n)))
    if isinstance(rows, Zeros) and rows.kind == "inflated":
        variations.append(Variation("zeros", Factor(np.arange(n), n)))
    elif isinstance(rows, Zeros):
        family = f"{rows.kind} {family}"
    searched = "dispersion" in rows.predictors and not rows.family.discrete
    known = None if fit.estimates_scale or searched else fit.scale
    method = "quasi" if fit.quasi else regression.method
    criterion = fit.restricted_llf if method == "reml" else fit.llf
    link, bases = fit.link.name, regression.bases
    return Structure(family, link, bases, variations, known, method, criterion)
