"""hglm against R, statsmodels and oneway, and what its fits offer."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import integrate, optimize, sparse, special, stats

import glmtext as gt
from glmtext.distributions import laws

load = gt.datasets.load
SEIZURES = "y ~ trt + lbase + V4 + (1|subject)"
TICKS = "TICKS ~ C(YEAR) + cHEIGHT + (1|BROOD) + (1|LOCATION)"
HERDS = {"family": "binomial", "trials": "size"}


# The numbers written out are from lme4 2.0.6, glmmTMB 1.1.14 and hglm 2.2-1.


@pytest.mark.parametrize(
    ("formula", "name", "bse", "dispersions", "llf"),
    [
        (
            "Reaction ~ Days + (Days||Subject)",
            "sleepstudy",
            [6.88538151, 1.559566],
            [627.569117, 35.8582018, 653.583805],
            -871.834647,
        ),
        (
            "diameter ~ (1|plate) + (1|sample)",
            "penicillin",
            [0.808573361],
            [0.716908177, 3.73091759, 0.302415463],
            -165.430294,
        ),
        (
            "strength ~ (1|batch/cask)",
            "pastes",
            [0.676870097],
            [1.65730907, 8.43366661, 0.677999985],
            -123.495373,
        ),
    ],
)
def test_reml_agrees_with_lme4(formula, name, bse, dispersions, llf):
    fit = gt.hglm(formula, load(name), method="reml")
    assert fit.bse.tolist() == approx(bse, rel=1e-5)
    assert [*fit.group_dispersion, fit.scale] == approx(dispersions, rel=1e-5)
    assert fit.llf == approx(llf, abs=1e-6)
    eql = gt.hglm(formula, load(name), method="eql")
    assert [*eql.group_dispersion, eql.scale] == approx(dispersions, rel=1e-5)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_profiles_of_a_balanced_design_follow_from_its_mean_squares(method):
    data = load("dyestuff")
    fit, batches = (
        gt.hglm("Yield ~ (1|Batch)", data, method=method),
        data.groupby("Batch").Yield,
    )
    squares = np.array([5 * batches.mean().var(), batches.var().mean()])

    def rise(phi, scale):
        ratios = squares / [scale + 5 * phi, scale]
        return [5, 24] @ (ratios - 1 - np.log(ratios))

    limits = fit.dispersion_interval()[["lower", "upper"]]
    profiles = [
        *(lambda s, phi=phi: rise(phi, s) for phi in limits.loc["Batch"]),
        *(lambda phi, s=s: rise(phi, s) for s in limits.loc["scale"]),
    ]
    rises = [optimize.minimize_scalar(f, bounds=(1, 1e4)).fun for f in profiles]
    assert rises == approx([stats.chi2.ppf(0.95, 1)] * 4, abs=1e-3)
    exact = stats.t.interval(0.95, 5, data.Yield.mean(), np.sqrt(squares[0] / 30))
    assert fit.conf_int(method="profile").iloc[0].tolist() == approx(exact, rel=1e-5)


def test_quadrature_agrees_with_lme4():
    fit = gt.hglm(
        "incidence ~ C(period) + (1|herd)", load("cbpp"), **HERDS, random="normal"
    )
    assert fit.params.tolist() == approx(
        [-1.39922, -0.99141, -1.12781, -1.57948], rel=1e-4
    )
    assert fit.bse.tolist() == approx(
        [0.233511, 0.306768, 0.326767, 0.427596], rel=1e-4
    )
    assert fit.group_dispersion["herd"] == approx(0.419282, rel=1e-4)
    assert "adaptive quadrature" in " ".join(fit.summary().notes)


def test_reml_for_counts_is_near_that_of_glmmtmb():
    """glmmTMB uses Laplace's method, so it differs by a few per cent."""
    fit = gt.hglm(TICKS, load("grouseticks"), "poisson", random="normal", method="reml")
    assert fit.group_dispersion.tolist() == approx([0.599373, 0.380205], rel=0.03)


def test_eql_agrees_with_r():
    fit = gt.hglm(SEIZURES, load("epil"), "poisson", method="eql")
    assert fit.params.tolist() == approx(
        [1.952281, -0.282247, 1.024426, -0.161087], rel=1e-4
    )
    assert fit.bse.tolist() == approx(
        [0.112448, 0.155656, 0.097945, 0.054575], rel=1e-3
    )
    options = {"trials": "n", "method": "eql"}
    seeds = gt.hglm("y ~ seed * root + (1|plate)", load("orob2"), "binomial", **options)
    assert seeds.group_dispersion["plate"] == approx(0.02435035, rel=1e-4)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_unbalanced_groups_agree_with_mixedlm(method):
    data = load("sleepstudy").sample(110, random_state=0)
    fit = gt.hglm("Reaction ~ Days + (1|Subject)", data, method=method)
    model = smf.mixedlm("Reaction ~ Days", data, groups="Subject")
    theirs = model.fit(reml=method == "reml", gtol=1e-9)
    assert fit.llf == approx(theirs.llf, abs=1e-7)
    assert fit.params.tolist() == approx(theirs.fe_params.tolist(), rel=1e-6)
    assert fit.scale == approx(theirs.scale, rel=1e-5)
    assert fit.fittedvalues.tolist() == approx(theirs.fittedvalues.tolist(), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "response", "group", "options"),
    [
        ("epil", "y", "subject", {"family": "poisson"}),
        ("dyestuff", "Yield", "Batch", {"family": "normal"}),
        ("cake", "angle", "replicate", {"family": "gamma"}),
    ],
)
def test_agrees_with_oneway(name, response, group, options):
    fit = gt.hglm(f"{response} ~ (1|{group})", load(name), **options)
    other = gt.oneway(response, load(name), group=group, **options)
    groups = other.groups
    means = fit.predict_interval({group: groups.index})
    assert fit.llf == approx(other.llf, abs=1e-8)
    assert fit.predict({group: [-1]})[0] == approx(other.m)
    assert means.estimate.tolist() == approx(groups.estimate.tolist())
    width = (groups.upper - groups.lower).to_numpy()
    for side in ("lower", "upper"):
        assert np.all(np.abs(means[side].to_numpy() - groups[side]) < 0.05 * width)


@pytest.mark.parametrize(
    ("family", "psi"), [("poisson", 1), ("binomial", 0.5), ("gamma", 1)]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array, sparse.coo_matrix])
@pytest.mark.parametrize("overlapping", [False, True])
def test_equations_are_the_augmented_glm(family, psi, form, overlapping):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(60), rng.normal(5, 1, 60)])
    z = np.hstack([np.eye(8)[rng.integers(8, size=60)], np.eye(4)[np.arange(60) % 4]])
    z = z + overlapping * rng.random(z.shape) * (rng.random(z.shape) < 0.4)
    y = rng.integers(2, size=60) if family == "binomial" else rng.integers(1, 9, 60)
    blocks = [form(z[:, :8]), form(z[:, 8:])]
    ours = gt.solve_hglm(y, form(x), blocks, family, phi=[0.3, 0.7], scale=1)
    link = (
        sm.families.links.Logit() if family == "binomial" else sm.families.links.Log()
    )
    theirs = sm.GLM(
        np.r_[y, np.full(12, psi)],
        np.block([[x, z], [np.zeros((12, 2)), np.eye(12)]]),
        getattr(sm.families, family.title())(link),
        var_weights=1 / np.repeat([1, 0.3, 0.7], [60, 8, 4]),
    ).fit(scale=1.0, tol=1e-12, tol_criterion="params")
    assert np.r_[ours.beta, ours.v] == approx(theirs.params, abs=1e-7)
    assert ours.cov == approx(theirs.cov_params()[:2, :2], rel=1e-5)
    assert ours.leverage == approx(theirs.get_hat_matrix_diag(observed=False), rel=1e-5)
    assert np.r_[ours.mu, ours.u] == approx(theirs.fittedvalues, rel=1e-6)


def test_equations_estimate_what_is_not_given():
    data = load("dyestuff")
    arrays = data.Yield, np.ones((30, 1)), pd.get_dummies(data.Batch)
    both = gt.solve_hglm(*arrays)
    assert [*both.phi, both.scale] == approx([1764.05, 2451.25], rel=1e-5)
    assert gt.solve_hglm(*arrays, phi=1764.05).scale == approx(2451.25, rel=1e-5)
    assert gt.solve_hglm(*arrays, scale=2451.25).phi == approx([1764.05], rel=1e-5)
    none = gt.solve_hglm(*arrays, phi=0)
    assert not none.v.any() and none.scale == approx(data.Yield.var(), rel=1e-5)


@pytest.mark.parametrize("terms", ["(1|herd)", "(1|herd) + (1|period)"])
@pytest.mark.parametrize("random", ["normal", "conjugate"])
def test_a_new_group_gets_the_population_mean(terms, random):
    fit = gt.hglm(f"incidence ~ {terms}", load("cbpp"), **HERDS, random=random)
    v, mass = np.zeros(1), np.ones(1)
    for phi in fit.group_dispersion:
        grid = np.linspace(-12, 12, 601)
        u = special.expit(grid)
        beta = stats.beta.pdf(u, 0.5 / phi, 0.5 / phi) * u * (1 - u)
        density = stats.norm.pdf(grid, 0, phi**0.5) if random == "normal" else beta
        v, mass = np.add.outer(v, grid).ravel(), np.outer(mass, density * 0.04).ravel()
    mean = mass @ special.expit(fit.params["Intercept"] + v)
    new = pd.DataFrame({"herd": [99, None], "period": 9}, index=["a", "b"])
    assert fit.predict(new)["a"] == approx(mean, rel=1e-7)
    assert np.isnan(fit.predict(new)["b"])


def test_a_known_batch_with_a_new_cask():
    data = load("pastes")
    fit = gt.hglm("strength ~ (1|batch/cask)", data, method="reml")
    new = pd.DataFrame({"batch": ["A", "A", "Z"], "cask": ["a", "z", "a"]})
    batch, cask = fit.random_effects["batch"], fit.random_effects["batch:cask"]
    effects = np.array(
        [batch.estimate["A"] + cask.estimate["A:a"], batch.estimate["A"], 0]
    )
    assert fit.predict(new).tolist() == approx(fit.params["Intercept"] + effects)
    assert fit.predict_interval(new).se.is_monotonic_increasing
    assert fit.predict(data).tolist() == approx(fit.fittedvalues.tolist())


@pytest.mark.parametrize(
    "law",
    [
        laws.normal,
        laws.gamma,
        laws.beta,
        laws.inverse_gamma,
        laws.augmented_inverse_gamma,
    ],
)
def test_each_law_is_a_density_that_its_draws_follow(law):
    v = np.linspace(-40, 40, 8001)
    below = integrate.cumulative_trapezoid(
        np.exp(law.log_density(v, 0.6)), v, initial=0
    )
    draws = law.draw(np.random.default_rng(0), 1 / 0.6, 5000)
    assert below[-1] == approx(1)
    assert stats.kstest(draws, lambda x: np.interp(x, v, below)).pvalue > 0.01


def test_simulation_and_intervals_for_new_observations():
    data = load("epil")
    fit = gt.hglm(SEIZURES, data, "poisson")
    strangers = data.assign(subject=0)
    draws, limits = (
        fit.simulate(400, 0),
        fit.predict_interval(strangers, kind="observation"),
    )
    assert draws.to_numpy().mean() == approx(fit.predict(strangers).mean(), rel=0.02)
    inside = draws.ge(limits.lower, axis=0) & draws.le(limits.upper, axis=0)
    assert 0.95 < inside.to_numpy().mean() < 0.99
    same = fit.simulate(400, 0, new_effects=False).mean(axis=1)
    assert np.corrcoef(same, fit.fittedvalues)[0, 1] > 0.999


@pytest.mark.parametrize("phi", [0.0, 0.2, 2.0])
def test_intervals_for_effects_cover(phi):
    rng, g, covered = np.random.default_rng(1), np.repeat(np.arange(8), 3), []
    for _ in range(40):
        v = laws.gamma.draw(rng, 1 / phi, 8) if phi else np.zeros(8)
        fit = gt.hglm(
            "y ~ (1|g)", {"y": rng.poisson(2 * np.exp(v[g])), "g": g}, "poisson"
        )
        table = fit.random_effects["g"]
        assert (table.upper - table.lower).min() > 0.2
        covered += list((table.lower < v) & (v < table.upper))
    assert np.mean(covered) >= 0.92


def test_tests_and_tables_use_the_marginal_likelihood():
    data = load("epil")
    fit = gt.hglm(SEIZURES, data, "poisson")
    smaller = gt.hglm("y ~ trt + lbase + (1|subject)", data, "poisson")
    test, reml = (
        gt.lr_test(smaller, fit),
        gt.hglm(SEIZURES, data, "poisson", method="reml"),
    )
    for table in (fit.anova(), fit.drop1(), reml.anova(), reml.drop1()):
        assert table.deviance["V4"] == approx(test.statistic)
    assert reml.profile("V4", [0.0]).iloc[0] == approx(test.statistic)
    plain = gt.glm("y ~ trt + lbase + V4", data, "poisson")
    assert gt.lr_test(plain, fit).reference == "boundary mixture"
    assert fit.null_deviance == approx(plain.null_deviance)
    with pytest.raises(ValueError, match='method="ml"'):
        gt.lr_test(plain, reml)
    with pytest.raises(ValueError, match="same law"):
        gt.lr_test(smaller, gt.hglm(SEIZURES, data, "poisson", random="normal"))


def test_leverage_is_the_pull_of_a_row_on_its_own_fit():
    data = load("dyestuff")
    fit = gt.hglm("Yield ~ (1|Batch)", data)
    weight = 1 / (1 + fit.scale / 5 / fit.group_dispersion["Batch"])
    assert fit.influence().leverage.tolist() == approx(
        [weight / 5 + (1 - weight) / 30] * 30
    )


def test_a_fit_can_be_pickled():
    fit = gt.hglm("angle ~ temp + (1|replicate)", load("cake"), "gamma")
    effects = fit.random_effects["replicate"]
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(fit)).effects()["replicate"], effects
    )


def test_a_fit_cannot_be_changed_through_its_tables():
    fit = gt.hglm("Yield ~ (1|Batch)", load("dyestuff"))
    before = fit.random_effects["Batch"]
    table = fit.random_effects["Batch"]
    table.iloc[:, 1] = 0.0
    pd.testing.assert_frame_equal(fit.random_effects["Batch"], before)
