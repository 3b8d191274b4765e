"""A fitted one-way model: chapters 17 to 19."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmtext.algebra.basis import Basis
from glmtext.algebra.design import Factor
from glmtext.algebra.matrix import Block, ModelMatrix
from glmtext.arrays import Array, quiet
from glmtext.data.rows import Rows
from glmtext.distributions.conjugates import Conjugate, conjugate
from glmtext.distributions.families import Family
from glmtext.distributions.pairs import update
from glmtext.fitting.profile import spanning
from glmtext.inference.nesting import Structure, Variation
from glmtext.inference.reference import Test, chi2_test
from glmtext.inference.report import Summary, p_value
from glmtext.messages import DataError, check_choice, check_level, listed
from glmtext.one_way.groups import Cells
from glmtext.one_way.intervals import Hyperposterior, hyperposterior
from glmtext.one_way.likelihood import Parameters
from glmtext.one_way.limits import Held
from glmtext.one_way.maximum import ENDLESS, Maxima

PARAMETERS = ["m", "gamma", "icc"]


@dataclass(frozen=True, eq=False, repr=False)
class OneWayFit:
    """The result of `oneway`, which has an example.

    Attributes
    ----------
    method
        ``"ml"`` or ``"moments"``. Tests and intervals come from the likelihood
        whichever it is, so the summary of a moment fit shows no limits.
    raw_gamma
        The moment estimate of gamma, before a negative value is replaced by 0.
    llf
        The log-likelihood of the rows at the estimates, constants included.
    """

    rows: Rows
    method: str
    raw_gamma: float
    llf: float
    _model: Maxima
    _estimates: Parameters  # about the groups' origin, and all finite

    # The estimates.

    @property
    def family(self) -> Family:
        """The family of the observations, given their group's mean."""
        return self._model.pair.family

    @property
    def m(self) -> float:
        """The mean of the population of groups."""
        if self._model.pair.v2 > 0 and self.gamma == np.inf:
            return np.inf
        return float(self._estimates.m + self._model.groups.origin)

    @property
    def mean(self) -> float:
        """The same in the response's units: m, or for a negative binomial lam m."""
        return self.m * self._model.unit(self.precision)

    @property
    def gamma(self) -> float:
        """The variation between groups, Var mu / E V(mu)."""
        gamma = float(self._estimates.gamma)
        return np.inf if self._model.pair.v2 and gamma > ENDLESS**0.5 else gamma

    @property
    def precision(self) -> float:
        """lam, as it was given or estimated: Var[Y | mu] = V(mu) / lam."""
        return float(self._estimates.lam)

    @property
    def icc(self) -> float:
        """The correlation within a group; NaN if the variances are infinite."""
        if self._model.pair.v2 * self.gamma >= 1:
            return np.nan
        return float(_share(self.precision * self.gamma))

    @property
    def on_boundary(self) -> bool:
        """Whether the estimate of gamma is at an end of its range."""
        return not 0 < self.gamma < np.inf

    @property
    def law(self) -> Conjugate:
        """The estimated law of the group means."""
        return conjugate(self.family, self.m, self.gamma)

    @property
    def nobs(self) -> int:
        """The number of rows, counting repeats."""
        return self.rows.nobs

    @property
    def n_groups(self) -> int:
        """The number of groups, counting repeats."""
        return self._model.groups.k

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return 2 * (self.n_parameters - self.llf)

    # What `lr_test` asks of a fit.

    @property
    def n_parameters(self) -> int:
        """m and gamma, and lam unless it is known."""
        return 1 + len(self._model.nuisance)

    @property
    def structure(self) -> Structure:
        """A negative binomial response is Poisson, with a gamma effect on each row."""
        n, model = len(self.rows), self._model
        each = groups = Factor(np.arange(n), n)
        for labels in self.rows.groups.values():
            groups = Factor(labels.codes.astype(np.intp), len(labels.categories))
        name = self.family.name
        law = "beta mean" if name == "binomial" else model.pair.law
        variations = [Variation(law, groups)]
        known = 1 / model.lam if model.known else None
        if name == "negative_binomial":  # `known` becomes the variance at a mean of 1
            law = "gamma" if self.rows.exposure is None else "gamma over exposure"
            name, known = "poisson", known and 1 + known
            variations.append(Variation(law, each))
        bases = {"mean": Basis.of(ModelMatrix(n, (Block("1", ["1"], np.ones(n)),)))}
        link = model.pair.link.name
        return Structure(name, link, bases, variations, known, self.method, self.llf)

    # Inference about the parameters.

    def _profiled(self, name: str) -> Held:
        if np.isnan(self.gamma):
            raise DataError(no_variation(self.rows.response))
        return Held(self._model, name)

    @cached_property
    def _held(self) -> dict[str, Held]:
        held = map(self._profiled, ("m", "gamma", "signal"))
        return dict(zip(PARAMETERS, held, strict=True))

    @quiet
    def test(self) -> Test:
        """The likelihood-ratio test of gamma = 0, with the boundary mixture."""
        model = self._model
        gain = 0 if np.isnan(self.gamma) else model.best.value - model.null.value
        return chi2_test(2 * gain, 1, on_edge=1)

    @quiet
    def cutoff(self, name: str, level: float = 0.95) -> float:
        """The height at which `conf_int` cuts the `profile` of m, gamma or icc.

        It allows for having few groups. In a balanced normal design that gives
        Student's interval for m, unless the groups are so alike that the height is at
        its least, which is chi-squared's quantile. For gamma and icc it is raised only
        below 12 groups, and their lower limits always use that quantile.
        """
        check_choice("name", name, PARAMETERS)
        return float(self._held[name].cutoff(level))

    @quiet
    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Profile-likelihood intervals for m, gamma and the intraclass correlation.

        They surround the maximum likelihood estimates, whatever the `method`.
        """
        held, model = self._held, self._model
        m, gamma = held["m"].limits(level), held["gamma"].limits(level)
        signal = gamma * model.lam if model.known else held["icc"].limits(level)
        limits = [m + model.groups.origin, gamma, _share(signal) + 0 * self.icc]
        title = None if self.method == "ml" else "by likelihood"
        columns = pd.Index(["lower", "upper"], name=title)
        return pd.DataFrame(limits, PARAMETERS, columns)

    @quiet
    def mean_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Profile limits for `mean`."""
        lower, upper = self._profiled("mean").limits(level) + self._model.groups.origin
        return float(lower), float(upper)

    @quiet
    def profile(self, name: str, values: Any = None) -> pd.Series:
        """Twice the fall in log-likelihood with m, gamma or icc held at `values`.

        By default, at 41 values that span its 99.5% profile interval if that is finite.
        """
        check_choice("name", name, PARAMETERS)
        if values is None:
            values = spanning(
                name, getattr(self, name), lambda x: self.conf_int(x).loc[name]
            )
        values, held = np.array(values, float, ndmin=1), self._held[name]
        own, (low, high) = {
            "m": (values - self._model.groups.origin, self.family.mean_space),
            "gamma": (values, (0, np.inf)),
            "icc": (np.minimum(1 / (1 / values - 1), ENDLESS), (0, 1)),
        }[name]
        if not np.all((values >= low) & (values <= high) & np.isfinite(values)):
            raise ValueError(f"Values of {name} must lie between {low} and {high}.")
        falls = [held.drop(x) if np.isfinite(x) else np.inf for x in held.scaled(own)]
        return pd.Series(np.maximum(falls, 0), pd.Index(values, name=name), name="drop")

    # The groups.

    @cached_property
    def _hyperposterior(self) -> Hyperposterior:
        return hyperposterior(self._model)

    @quiet
    def group_table(self, level: float | None = 0.95) -> pd.DataFrame:
        """`groups`, with intervals at another level, or with none if it is None."""
        groups = self._model.groups
        m, gamma, lam = self._estimates
        size, mean, m = groups.cells.size, groups.cells.mean, m * self._model.unit(lam)
        estimate = mean if np.isnan(gamma) else update(m, gamma, mean, size * lam)[0]
        columns = {
            "size": size,
            "mean": mean + groups.origin,
            "weight": _share(size * lam * self.gamma),
            "estimate": estimate + groups.origin,
        }
        if level is not None:
            check_level(level)
            limits = self._hyperposterior.interval(groups.cells, level) + groups.origin
            columns["lower"], columns["upper"] = limits
        table = np.array(list(columns.values()))[:, groups.cell_of_group]
        return pd.DataFrame(table.T, groups.labels, list(columns), copy=False)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self.group_table()

    @property
    def groups(self) -> pd.DataFrame:
        """Each group's size, mean, weight on that mean, estimate and 95% interval.

        The size is in observations, trials or exposure. The estimate is the
        empirical Bayes mean, which for a negative binomial is that of the count, lam
        mu. The interval allows for the parameters having been estimated; its coverage
        is an average over groups.
        """
        return self._table.copy()

    @quiet
    def new_group(self, level: float = 0.95) -> pd.Series:
        """The estimate and interval for the mean of a group not yet observed."""
        check_level(level)
        unseen = Cells(np.zeros(1), np.zeros(1), np.ones(1))
        limits = self._hyperposterior.for_new_group().interval(unseen, level)[:, 0]
        values = [self.mean, *limits + self._model.groups.origin]
        return pd.Series(values, ["estimate", "lower", "upper"], name="new group")

    # The summary.

    def summary(self) -> Summary:
        """The estimates with their profile intervals, and the test of gamma = 0."""
        how = "maximum likelihood" if self.method == "ml" else "the method of moments"
        title = (
            f"One-way {self.family.title} model for {self.rows.response}, with "
            f"{self._model.pair.law} group means, by {how}"
        )
        table = pd.DataFrame({"estimate": [self.m, self.gamma, self.icc]}, PARAMETERS)
        if limited := self.method == "ml" and not np.isnan(self.gamma):
            table[["lower 95%", "upper 95%"]] = self.conf_int()
        if self.family.name == "negative_binomial":
            table.loc["mean"] = [self.mean, *(self.mean_interval() if limited else ())]
        facts: dict[str, object] = {"groups": self.n_groups, "observations": self.nobs}
        if self.family.name not in ("binomial", "poisson"):
            source = "given" if self._model.known else "estimated"
            column = self.rows.roles.get("weights")
            facts[f"precision ({source})"] = column or self.precision
        test = self.test()
        facts |= {
            "log-likelihood": f"{self.llf:.2f}",
            "AIC": f"{self.aic:.2f}",
            "test of gamma = 0": f"LR {test.statistic:.2f}, p {p_value(test.pvalue)}",
        }
        return Summary(title, [table], facts, self._notes())

    def _notes(self) -> list[str]:
        rows, by_moments = self.rows, self.method == "moments"
        unused = len(rows.frame) - len(rows)
        name, levels = self.family.name, rows.levels
        edge = "The estimate of gamma is on the boundary: the groups differ"
        notes = {
            f"{edge} no more than chance would make them.": self.gamma == 0,
            "Moment estimates have no limits here: method='ml' gives them.": by_moments,
            f"The moment equation gave gamma = {self.raw_gamma:.4g}.": (
                by_moments and self.raw_gamma < 0
            ),
            f"{edge} as much as this model allows.": self.gamma == np.inf,
            "With gamma of 1 or more the variance of mu is infinite, so there is no "
            "intraclass correlation.": np.isnan(self.icc) and self.gamma > 0,
            no_variation(rows.response): np.isnan(self.gamma),
            "The intraclass correlation is that of observations with an exposure or "
            "precision of 1.": rows.roles.keys() & {"exposure", "weights"},
            "The mean count is the precision times m.": name == "negative_binomial",
            f"The probability modelled is that of {listed(levels[1:])}.": levels,
            f"Rows left out as incomplete or empty: {unused}.": unused > 0,
        }
        return [note for note, applies in notes.items() if applies]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@quiet
def _share(signal: Any) -> Array:
    """signal / (1 + signal), which is 1 at infinity."""
    return 1 / (1 + 1 / np.asarray(signal))


def no_variation(response: str) -> str:
    """What to say when every count is 0, or every trial ends alike."""
    return (
        f"Column {response!r} is at the same end of its range in every row, so m is "
        "at that end too and the data say nothing of gamma."
    )
