"""Different ways to state one model give one fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import glmtext as gt

FAMILIES = [
    *gt.families.FAMILIES,
    "beta_binomial",
    "student_t",
    "ordinal",
    "multinomial",
]
each_family = pytest.mark.parametrize("family", FAMILIES)


def sample(family):
    rng, n = np.random.default_rng(5), 90
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(list("abc"), n)})
    y = rng.gamma(2, np.exp(1 + data.x / 3))
    if family not in ("normal", "gamma", "inverse_gaussian", "student_t"):
        y = np.minimum(y // 3, 2) if family in FAMILIES[-2:] else np.minimum(y // 1, 15)
    return data.assign(y=y, n=15, f=rng.integers(1, 4, n))


def fitted(family, data, **options):
    trials = "n" if family in ("binomial", "beta_binomial") else None
    return gt.glm("y ~ x + g", data, family, trials=trials, **options)


@each_family
def test_order_units_and_labels_change_nothing(family):
    data = sample(family)
    other = data.sample(frac=1, random_state=0).assign(
        x=lambda d: 1e-7 * d.x + 1e-4,
        g=lambda d: d.g.map({"a": "z", "b": "y", "c": "x"}),
    )
    fit, same = fitted(family, data), fitted(family, other)
    assert same.llf == approx(fit.llf, rel=1e-10)
    means = same.fittedvalues.sort_index().to_numpy()
    assert means == approx(fit.fittedvalues.to_numpy(), rel=1e-7)
    assert same.anova()["pvalue"].tolist() == approx(fit.anova()["pvalue"].tolist())


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("family", ["normal", "gamma", "inverse_gaussian", "student_t"])
def test_the_responses_unit_changes_no_test(family, unit):
    data = sample(family)
    fit, same = fitted(family, data), fitted(family, data.assign(y=unit * data.y))
    assert same.tvalues[1:].tolist() == approx(fit.tvalues[1:].tolist())
    assert same.llf + len(data) * np.log(unit) == approx(fit.llf)
    ours, theirs = (
        f.conf_int(method="profile").loc["x"] / f.bse.x for f in (fit, same)
    )
    assert theirs.tolist() == approx(ours.tolist(), rel=1e-4)


@each_family
def test_frequencies_equal_repeated_rows(family):
    data = sample(family)
    fit = fitted(family, data, frequency="f")
    same = fitted(family, data.loc[data.index.repeat(data.f)])
    for name in (
        "params",
        "bse",
        "llf",
        "bic",
        "deviance",
        "null_deviance",
        "df_resid",
    ):
        assert np.asarray(getattr(fit, name)) == approx(np.asarray(getattr(same, name)))
    once = same.influence().groupby(level=0).first()
    assert fit.influence().to_numpy() == approx(once.to_numpy())


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_grouped_equals_ungrouped(link):
    data = sample("binomial")
    single = data.loc[data.index.repeat(15)]
    single = single.assign(y=single.groupby(level=0).cumcount() < single.y)
    grouped = gt.glm("y ~ x", data, "binomial", link, trials="n")
    shares = gt.glm("y ~ x", data.assign(y=data.y / 15), "binomial", link, weights="n")
    for same in (gt.glm("y ~ x", single, "binomial", link), shares):
        assert (*same.params, *same.bse) == approx((*grouped.params, *grouped.bse))
    assert shares.llf == approx(grouped.llf)


@each_family
def test_a_fit_can_be_sent_to_another_process(family):
    fit = fitted(family, sample(family))
    text = str(fit)
    assert str(pickle.loads(pickle.dumps(fit))) == text


@each_family
def test_blocks_of_rows_add_up(family, monkeypatch):
    data = sample(family)
    data = pd.concat([data] * 4, ignore_index=True)
    whole = fitted(family, data, frequency="f")
    expected = [whole.llf, whole.null_deviance, *whole.params, *whole.bse]
    monkeypatch.setattr("glmtext.fitting.model.ROWS", 7)
    fit = fitted(family, data, frequency="f")
    assert len(fit.regression.model.blocks) > 1
    assert [fit.llf, fit.null_deviance, *fit.params, *fit.bse] == approx(expected)
