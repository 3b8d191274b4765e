"""The names of the kinds of fit. All that they do is in `Fit`, or in `groups`."""

import pandas as pd

from glmtext.inference import groups
from glmtext.inference.fit import Fit, forwarded, lazy
from glmtext.likelihoods.base import RowLikelihood
from glmtext.likelihoods.student_t import StudentT


class MeanFit(Fit):
    """A fit with one mean for each row."""


class GLMFit(MeanFit):
    """A fit from `glm`, unless its response is a category."""


class MixtureFit(GLMFit):
    """A negative binomial, beta-binomial or Student t fit from `glm`."""


class StudentTFit(MixtureFit):
    """Its `overdispersion` is 1 / df, and its `scale` is sigma^2.

    Pearson residuals and the `se` of a new observation are in terms of sigma,
    since the variance of the errors may be infinite.
    """


class CategoricalFit(Fit):
    """An ordinal or multinomial fit from `glm`."""


class HGLMFit(MeanFit):
    """A fit from `hglm`.

    Fitted values, residuals and the deviance are conditional on the estimated
    effects.
    """

    effects = groups.effects
    dispersion_interval = groups.dispersion_interval
    group_dispersion = property(groups.group_dispersion)
    group_covariance = property(groups.group_covariance)

    method: str = forwarded("regression.method", '``"ml"``, ``"reml"`` or ``"eql"``.')
    integration: str = forwarded("objective.integral.name", "The integral used.")
    _effect_tables = lazy(groups.effects)

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each random effect, its values with 95% intervals: see `effects`."""
        return {name: table.copy() for name, table in self._effect_tables.items()}


def class_of(rows: RowLikelihood) -> type[Fit]:
    """That of a fit from `glm`."""
    if isinstance(rows, StudentT):
        return StudentTFit
    return CategoricalFit if rows.categories else MixtureFit if rows.mixture else GLMFit
