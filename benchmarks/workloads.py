"""The models that are timed, and simulated data for each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import glmtext as gt


@dataclass(frozen=True)
class Workload:
    """y on the covariates x0, x1, ..., and on the factors f, g and h if it has them."""

    title: str
    family: str
    rows: int
    covariates: int
    peers: tuple[str, ...]
    fixed: int = 0  # levels of the fixed factor f
    slopes: bool = False  # whether each level of f has its own slope on z
    groups: tuple[int, ...] = ()  # levels of g and h as random intercepts
    nested: bool = False  # whether g lies within h
    options: dict[str, Any] = field(default_factory=dict)
    tolerance: float = 0.02  # in standard errors

    @property
    def names(self) -> list[str]:
        """The covariates."""
        return [f"x{j}" for j in range(self.covariates)]

    @property
    def factors(self) -> list[str]:
        """The grouping columns."""
        return ["g", "h"][: len(self.groups)]

    @property
    def formula(self) -> str:
        """As glmtext writes it."""
        random = [f"(1|{name})" for name in self.factors]
        fixed = ["C(f) * z" if self.slopes else "C(f)"] * bool(self.fixed)
        return "y ~ " + " + ".join(self.names + fixed + random)

    def fit(self, data: pd.DataFrame) -> Any:
        """glmtext's fit."""
        model: Callable[..., Any] = gt.hglm if self.groups else gt.glm
        return model(self.formula, data, self.family, **self.options)

    def data(self, seed: int, times: int = 1) -> pd.DataFrame:
        """Rows from the model. Group sizes are lognormal, so very unequal."""
        if self.rows == 5:
            mice = gt.datasets.load("mice")
            return mice.rename(columns={"stillborn": "y", "dose": "x0", "fetuses": "n"})
        rng, n = np.random.default_rng(seed), self.rows * times
        data = pd.DataFrame({name: rng.normal(size=n) for name in self.names})
        eta = np.full(n, 0.5)
        for name in self.names:
            eta += rng.normal(0, 0.6 / self.covariates**0.5) * data[name].to_numpy()
        sizes = {"f": self.fixed} if self.fixed else {}
        sizes |= dict(zip(self.factors, self.groups, strict=True))
        for name, levels in sizes.items():
            levels *= times if self.nested or levels == max(sizes.values()) else 1
            share = rng.lognormal(0, 0.7, levels)
            codes = rng.choice(levels, n, p=share / share.sum())
            if self.nested and name == "h":
                codes = codes[data["g"].to_numpy()]
            data[name], eta = codes, eta + rng.normal(0, 0.5, levels)[codes]
        if self.slopes:
            data["z"] = rng.normal(size=n)
        if "trials" in self.options:
            data["n"] = rng.integers(5, 40, n)
        return data.assign(y=self._response(rng, eta, data))

    def _response(self, rng: np.random.Generator, eta: Any, data: pd.DataFrame) -> Any:
        n = len(eta)
        draws: dict[str, Callable[[], Any]] = {
            "normal": lambda: rng.normal(eta),
            "poisson": lambda: rng.poisson(np.exp(eta)),
            "binomial": lambda: rng.binomial(1, expit(eta)),
            "gamma": lambda: rng.gamma(3, np.exp(eta) / 3),
            "negative_binomial": lambda: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
            "beta_binomial": lambda: rng.binomial(
                data["n"], rng.beta(8 * expit(eta), 8 * expit(-eta))
            ),
            "student_t": lambda: eta + rng.standard_t(4, n),
        }
        if self.family in draws:
            return draws[self.family]()
        return np.digitize(eta + rng.logistic(size=n), [-0.7, 0.5, 1.7])


GLMS = ("glum", "statsmodels", "fixest", "R glm")
MIXED = ("gpboost", "glmmTMB", "lme4")
NORMAL, TRIALS = {"random": "normal"}, {"trials": "n"}

# The peers fit by Laplace's method where glmtext integrates exactly, and none of
# them fits a gamma effect: hence the wider tolerances on the mixed models.
WORKLOADS = {
    "mice": Workload(
        "Mice, 5 rows", "binomial", 5, 1, ("statsmodels",), options=TRIALS
    ),
    "small": Workload("Poisson, 300 × 5", "poisson", 300, 5, GLMS[:2]),
    "poisson": Workload(
        "Poisson, 1,000,000 × 20", "poisson", 10**6, 20, (*GLMS, "scikit-learn")
    ),
    "logistic": Workload("Logistic, 1,000,000 × 20", "binomial", 10**6, 20, GLMS[:3]),
    "gamma": Workload("Gamma, 200,000 × 10", "gamma", 200_000, 10, GLMS[:2]),
    "factor": Workload(
        "Poisson, 500,000 × 5 and a 500-level factor",
        *("poisson", 500_000, 5, ("fixest", "glum")),
        fixed=500,
    ),
    "slopes": Workload(
        "Poisson, 500,000 × 5 and 500 levels with their own slopes",
        *("poisson", 500_000, 5, ("fixest",)),
        fixed=500,
        slopes=True,
    ),
    "negative_binomial": Workload(
        "Negative binomial, 200,000 × 10",
        *("negative_binomial", 200_000, 10, ("statsmodels", "fixest", "glm.nb")),
    ),
    "beta_binomial": Workload(
        "Beta-binomial, 200,000 × 10",
        *("beta_binomial", 200_000, 10, MIXED[:2]),
        options=TRIALS,
        tolerance=0.2,
    ),
    "t": Workload("Student t, 50,000 × 10", "student_t", 50_000, 10, ("statsmodels",)),
    "ordinal": Workload(
        "Ordinal, 50,000 × 10", "ordinal", 50_000, 10, ("statsmodels",)
    ),
    "multinomial": Workload(
        "Multinomial, 50,000 × 10", "multinomial", 50_000, 10, ("statsmodels",)
    ),
    "small_mixed": Workload(
        "Linear mixed, 300 rows, 30 groups",
        *("normal", 300, 2, ("gpboost", "statsmodels", "lme4")),
        groups=(30,),
    ),
    "linear_mixed": Workload(
        "Linear mixed, 100,000 rows, 5,000 groups",
        *("normal", 100_000, 5, ("gpboost", "lme4")),
        groups=(5000,),
    ),
    "mixed_factor": Workload(
        "Linear mixed, with a fixed factor of 300 levels as well",
        *("normal", 100_000, 5, ("gpboost",)),
        fixed=300,
        groups=(5000,),
    ),
    "nested": Workload(
        "Linear mixed, 100,000 rows, 20,000 groups nested in 2,000",
        *("normal", 100_000, 5, ("gpboost", "lme4")),
        groups=(20_000, 2000),
        nested=True,
    ),
    "binary": Workload(
        "Logistic-normal, 100,000 rows, 5,000 groups",
        *("binomial", 100_000, 5, MIXED[:2]),
        groups=(5000,),
        options=NORMAL,
        tolerance=0.2,
    ),
    "poisson_normal": Workload(
        "Poisson-normal, 100,000 rows, 5,000 groups",
        *("poisson", 100_000, 5, MIXED),
        groups=(5000,),
        options=NORMAL,
        tolerance=0.2,
    ),
    "poisson_gamma": Workload(
        "Poisson-gamma, against Poisson-normal peers",
        *("poisson", 100_000, 5, ("gpboost",)),
        groups=(5000,),
        tolerance=0.5,
    ),
    "crossed": Workload(
        "Crossed binary, 100,000 rows, 5,000 × 200 levels",
        *("binomial", 100_000, 5, MIXED[:2]),
        groups=(5000, 200),
        options=NORMAL,
        tolerance=0.2,
    ),
}
