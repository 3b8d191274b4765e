"""Tests of terms hold their size when each coefficient has few events."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import glmtext as gt
from glmtext.datasets import load

pytestmark = pytest.mark.filterwarnings("ignore::glmtext.DataWarning")


@pytest.mark.parametrize(("trials", "chance"), [(5, 0.5), (7, 0.4), (20, 0.12)])
def test_the_exact_size_for_four_proportions(trials, chance):
    """Every table is listed, up to the order of its groups and a negligible tail."""
    plain = corrected = 0
    for z in combinations_with_replacement(range(min(trials, 8) + 1), 4):
        orders = 24 / special.factorial(np.bincount(z)).prod()
        if (weight := orders * stats.binom.pmf(z, trials, chance).prod()) > 1e-5:
            data = {"g": list("abcd"), "z": z, "n": [trials] * 4}
            test = gt.glm("z ~ g", data, "binomial", trials="n").drop1().loc["g"]
            plain += weight * (stats.chi2.sf(test.deviance, 3) < 0.05)
            corrected += weight * (test.pvalue < 0.05)
    assert plain > 0.075 and 0.035 < corrected < 0.065


def test_the_factor_for_poisson_cells_is_the_classical_one():
    data = {"g": list("abcde"), "y": [1, 4, 2, 6, 2]}
    small, large = (gt.glm(f, data, "poisson") for f in ("y ~ 1", "y ~ g"))
    row, test = large.anova().loc["g"], gt.lr_test(small, large)
    assert row.bartlett == approx(1 + (5 + 1) / (6 * 15))
    assert row.pvalue == approx(stats.chi2.sf(row.deviance / row.bartlett, 4))
    assert (test.statistic, test.pvalue) == approx((row.deviance, row.pvalue))
    assert "Bartlett's factor 1.07" in test.reference


@pytest.mark.parametrize("family", ["binomial", "poisson", "ordinal", "multinomial"])
def test_frequencies_count_as_rows(family):
    data = pd.DataFrame({"g": list("abc") * 4, "n": [1, 2, 3, 1] * 3})
    data["y"] = np.arange(12) // 3 % (2 if family == "binomial" else 3)
    counted = gt.glm("y ~ g", data, family, frequency="n").drop1()
    written = gt.glm("y ~ g", data.loc[data.index.repeat(data.n)], family).drop1()
    assert counted.bartlett["g"] > 1.03
    assert counted.to_numpy() == approx(written.to_numpy())


def test_cells_that_expect_almost_nothing_do_not_inflate_the_factor():
    ships = load("ships").query("service > 0")
    formula = "incidents ~ type * C(year) + C(period)"
    table = gt.glm(formula, ships, "poisson", exposure="service").drop1()
    assert table.pvalue.to_numpy() == approx(stats.chi2.sf(table.deviance, table.df))
