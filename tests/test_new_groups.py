"""The population, a new group and a group that was seen."""

import time

import numpy as np
import pandas as pd
import pytest
from direct import (
    BINOMIAL,
    INVERSES,
    NORMAL,
    POISSON,
    RESPONSES,
    Response,
    masses,
    study,
)
from pytest import approx
from scipy import special, stats

import glmtext as gt


def mean_given(response, eta, own):
    """E Y, or for categories the chance of the first."""
    if response.family == "ordinal":
        return special.expit(own[2] - eta)
    mean = INVERSES[response.link](eta)
    if response.zeros in ("hurdle", "truncated"):
        law, *arguments = response.law(np.maximum(eta, -15), 1, own[2:])
        mean = np.maximum(mean, np.exp(-15)) / law.sf(0, *arguments)
    return mean * (
        special.expit(-own[-1]) if response.zeros in ("hurdle", "inflated") else 1
    )


@pytest.mark.parametrize("response", RESPONSES, ids=str)
def test_the_population_mean_is_an_integral_over_the_effects(response):
    data = study(response, (12, 6), sd=[0.7], seed=2)
    fit = response.fit("y ~ x + (1|a)", data)
    own, v = response.estimates(fit), np.linspace(-30, 30, 301)
    mass = masses(response.effects, v, fit.group_dispersion["a"])
    mean = mass @ mean_given(response, own[0] + own[1] * 0.5 + v, own)
    population, new = (
        fit.predict_interval(rows).iloc[0]
        for rows in ({"x": [0.5]}, {"x": [0.5], "a": -1})
    )
    assert population.estimate == new.estimate == approx(mean, rel=1e-4)
    assert population.lower < mean < population.upper
    if response.effects != "inverse gamma":  # whose mean can lie beyond any quantile
        assert new.lower < population.lower and population.upper < new.upper
    assert population.se < new.se / 2
    variance = mass @ (v - mass @ v) ** 2
    assert fit.group_covariance["a"].iloc[0, 0] == approx(variance, rel=1e-4)


def test_slopes_make_the_population_mean_depend_on_their_variance():
    fit = POISSON.fit("y ~ x + (x|a)", study(POISSON, slope=0.5))
    x = np.array([[1, -2.0], [1, 0], [1, 3]])
    spread = np.diag(x @ fit.group_covariance["a"].to_numpy() @ x.T)
    eta = x @ fit.params.to_numpy()
    assert fit.predict({"x": x[:, 1]}).to_numpy() == approx(np.exp(eta + spread / 2))
    assert fit.predict({"x": x[:, 1]}, "link").to_numpy() == approx(eta)


@pytest.mark.parametrize("response", [NORMAL, POISSON, BINOMIAL], ids=str)
def test_with_many_groups_a_new_ones_limits_are_quantiles_of_their_law(response):
    data = study(response, (300, 5), slope=0.5)
    fit, x = response.fit("y ~ x + (x|a)", data), np.array([1, 1.5])
    sd = np.sqrt(x @ fit.group_covariance["a"].to_numpy() @ x)
    limits = fit.predict_interval({"x": [1.5], "a": [-1]})[["lower", "upper"]]
    quantiles = stats.norm.interval(0.95, x @ fit.params, sd)
    assert fit.link.link(limits.to_numpy()[0]) == approx(quantiles, abs=0.07 * sd)


def test_a_new_batch_of_a_balanced_design_has_about_the_textbook_interval():
    data = study(NORMAL, (20, 5), sd=[2])
    fit, means = gt.hglm("y ~ (1|a)", data), data.groupby("a").y.mean()
    exact = stats.t.interval(0.95, 19, means.mean(), means.std() * np.sqrt(1 + 1 / 20))
    for rows, kind in [({"a": [-1]}, "mean"), ({"x": [0]}, "observation")]:
        limits = fit.predict_interval(rows, kind=kind).iloc[0]
        assert [limits.lower, limits.upper] == approx(exact, abs=0.03 * np.ptp(exact))


def test_one_row_for_four_new_groups_is_quick():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({c: rng.integers(0, 12, 300) for c in "abcd"})
    eta = sum(rng.normal(0, 0.9, 12)[data[c]] for c in "abcd")
    data["y"] = rng.random(300) < special.expit(1 + eta)
    terms = " + ".join(f"(1|{c})" for c in "abcd")
    fit = gt.hglm(f"y ~ {terms}", data, "binomial", method="eql")
    start = time.thread_time()
    mean = fit.predict(dict.fromkeys("abcd", [99]))[0]
    assert time.thread_time() - start < 1
    shapes = 0.5 / fit.group_dispersion.to_numpy()
    effects = special.logit(rng.beta(shapes, shapes, (100_000, 4))).sum(axis=1)
    assert mean == approx(special.expit(fit.params.iloc[0] + effects).mean(), abs=0.005)


@pytest.mark.parametrize("terms", ["(x|a)", "(1|a/b)", "(0 + f|a) + (1|h)"])
def test_simulated_responses_have_the_fitted_covariance(terms):
    data = study(NORMAL, (8, 2, 3), crossed=0.6, slope=0.5)
    fit, covariance = NORMAL.fit(f"y ~ x + {terms}", data), 0
    columns = pd.get_dummies(data.f, dtype=float).rename(columns="f[{}]".format)
    columns = columns.assign(Intercept=1.0, x=data.x)
    for name, table in fit.group_covariance.items():
        z, codes = columns[table.index].to_numpy(), data[name[-1]].to_numpy()
        covariance += np.equal.outer(codes, codes) * (z @ table.to_numpy() @ z.T)
    root = np.linalg.cholesky(covariance + np.diag(fit.scale / data.n))
    errors = fit.simulate(4000, 0).sub(fit.predict(data[["x", "f"]]), axis=0)
    white = np.linalg.solve(root, errors)
    assert np.abs(white @ white.T / 4000 - np.eye(48)).max() < 5.5 * np.sqrt(2 / 4000)


@pytest.mark.parametrize("sd", [2, 5])
def test_the_population_mean_under_long_tailed_effects(sd):
    response = Response("binomial", "logit", "conjugate")
    fit = response.fit("y ~ x + (1|a)", study(response, (150, 5), sd=[sd]))
    x, v = np.array([-4, 0, 3.0]), np.linspace(-300, 300, 6001)
    mass = masses("beta", v, fit.group_dispersion["a"])
    eta = fit.params.iloc[0] + fit.params.x * x
    assert fit.predict({"x": x}).values == approx(
        special.expit(eta[:, None] + v) @ mass
    )


@pytest.mark.parametrize(
    ("response", "sd"),
    [
        (Response("gamma", "log"), 2.5),
        (Response("negative_binomial", "log"), 2.5),
        *((Response("poisson", "log", zeros=k), 1.5) for k in ("inflated", "hurdle")),
    ],
    ids=str,
)
def test_limits_for_an_observation_from_a_new_group_among_very_unlike_ones(
    response, sd
):
    data = study(response, (300, 4), sd=[sd])
    fit = response.fit("y ~ x + (1|a)", data)
    limits = fit.predict_interval(data.drop(columns="a"), kind="observation")
    y = fit.simulate(100, seed=1)
    below, above = y.lt(limits.lower, axis=0), y.gt(limits.upper, axis=0)
    assert below.mean(axis=None) < 0.035 and 0.01 < above.mean(axis=None) < 0.035


def test_a_binary_outcome_is_ruled_out_only_if_it_is_rare():
    data = study(BINOMIAL, (300, 4), sd=[2.5])
    fit, new = BINOMIAL.fit("y ~ x + (1|a)", data), {"x": np.arange(40), "n": 1}
    limits, chance = fit.predict_interval(new, kind="observation"), fit.predict(new)
    assert 0.97 < chance[limits.lower == 1].min() < 0.99
    assert limits.se[:3].values == approx(np.sqrt(chance * (1 - chance))[:3], rel=0.04)


def test_limits_for_a_population_mean_follow_the_skew_of_the_variance():
    """Huge counts reveal each log mean, so this is the mean of a lognormal sample."""
    rng, k = np.random.default_rng(3), 10
    v = 10 + rng.normal(0, 1.5, k)
    data = {"g": np.arange(k).repeat(2), "x": [0, 1] * k}
    data["y"] = np.rint(np.exp(v)).repeat(2)
    fit = gt.hglm("y ~ x + (1|g)", data, "poisson", random="normal")
    variance = np.var(v) * k / rng.chisquare(k - 1, 200_000)
    pivot = rng.normal(v.mean(), np.sqrt(variance / k)) + variance / 2
    lower, upper = np.quantile(pivot, [0.025, 0.975])
    for table in (fit.predict_interval({"x": [0]}), fit.means("x")):
        found = np.log(table[["lower", "upper"]].iloc[0]).tolist()
        assert found == approx([lower, upper], abs=0.15 * (upper - lower))


def test_a_group_has_the_same_limits_if_the_categories_are_reversed():
    rng, g = np.random.default_rng(2), np.arange(400) % 40
    latent = rng.normal(0, 0.3, 40)[g] + rng.logistic(size=400)
    y = np.searchsorted([-3.8, -1, 0, 1], latent)
    up, down = (
        gt.hglm("y ~ (1|g)", {"g": g, "y": x}, "ordinal").predict_interval({"g": 0})
        for x in (y, 4 - y)
    )
    np.testing.assert_allclose(up.iloc[4], down.iloc[0], rtol=0.08)
