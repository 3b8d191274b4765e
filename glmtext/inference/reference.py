"""The laws to which statistics are referred: chapters 2, 6 and 18."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmtext.inference.report import number, p_value
from glmtext.messages import check_level


@dataclass(frozen=True, repr=False)
class Test:
    """The outcome of a test.

    Attributes
    ----------
    statistic
        Twice the log-likelihood ratio; for quasi-likelihood, F.
    df
        The number of parameters tested.
    pvalue
        The chance of a statistic at least this large under the smaller model.
    reference
        The distribution that gave the p-value, in words.
    """

    __test__ = False  # pytest must not collect it

    statistic: float
    df: int
    pvalue: float
    reference: str

    def __repr__(self) -> str:
        return (
            f"statistic {number(self.statistic)} on {self.df} df, "
            f"p-value {p_value(self.pvalue)} ({self.reference})"
        )


class Amended(NamedTuple):
    """What to refer in place of a likelihood ratio, and a phrase that says why."""

    statistic: float
    how: str = ""

    @classmethod
    def restricted(cls, statistic: float) -> "Amended":
        """That of the restricted likelihood."""
        used = max(float(statistic), 0.0)
        return cls(used, f", restricted statistic {used:.2f}")

    def test(self, ratio: float, df: int, on_edge: int = 0) -> Test:
        """Which reports the likelihood `ratio` itself."""
        test = chi2_test(self.statistic, df, on_edge)
        return replace(test, statistic=ratio, reference=test.reference + self.how)


def chi2_test(statistic: float, df: int, on_edge: int = 0) -> Test:
    """Refer to chi-squared, when `on_edge` of the df are variances set to zero.

    Each such variance is estimated as 0 half of the time, and then adds nothing.
    The mixture is exact in large samples for one variance, and for several if
    their estimates are independent.
    """
    reference = "boundary mixture" if on_edge else "chi-squared"
    if statistic < 1e-10:
        return Test(0.0, df, 1.0, reference)
    zeros = np.arange(min(on_edge + 1, df))  # how many of the estimates are 0
    chances = special.comb(on_edge, zeros) / 2**on_edge
    pvalue = chances @ special.chdtrc(df - zeros, statistic)
    return Test(float(statistic), df, float(pvalue), reference)


def f_tail(ratio: Any, df: Any, error_df: Any) -> Any:
    """P(F > ratio), which is chi-squared's if `error_df` is infinite."""
    tail = special.fdtrc(df, np.minimum(error_df, 1e9), ratio)
    return np.where(error_df > 1e9, special.chdtrc(df, df * ratio), tail)[()]


def critical_value(level: float, df: Any = np.inf) -> Any:
    """The two-sided quantile of Student's law, which is normal if `df` is infinite."""
    check_level(level)
    known = np.size(df) and np.all(df == np.ravel(df)[0])  # the quantile is slow
    return -special.stdtrit(np.ravel(df)[0] if known else df, (1 - level) / 2)
