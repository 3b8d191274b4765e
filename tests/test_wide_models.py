"""Models that keep factors as codes, against the same models written out in full."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import glmtext as gt
from glmtext.algebra import design
from glmtext.data import coding
from glmtext.hierarchical import linear

close = np.testing.assert_allclose


@pytest.fixture
def data():
    rng, n = np.random.default_rng(3), 600
    b = rng.integers(60, size=n)
    frame = pd.DataFrame({"b": b, "a": b // 4, "x": rng.normal(size=n)})
    frame["h"] = rng.choice(list("abcdefghijkl"), n)
    frame["k"] = rng.choice(list("pqrs"), n)
    frame["j"] = np.arange(n) % 3
    frame["year"] = rng.integers(2000, 2020, n)
    eta = 0.3 * frame.x + rng.normal(0, 0.6, 60)[b] + rng.normal(0, 0.6, 15)[b // 4]
    return frame.assign(
        normal=rng.normal(eta),
        poisson=rng.poisson(3 * np.exp(eta)),
        binomial=rng.binomial(1, expit(eta)),
    )


def results(fit, new):
    tables = [fit.params, fit.bse, fit.llf, fit.predict_interval(new), fit.influence()]
    return [*tables, *getattr(fit, "random_effects", {}).values()]


def assert_same(first, second, rtol=1e-5):
    for ours, theirs in zip(first, second, strict=True):
        close(ours, theirs, rtol=rtol, atol=rtol / 10)


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("terms", ["(1|a/b)", "(x||b) + (1|a)", "(1|a/b) + (1|k)"])
def test_nested_terms_against_the_whole_covariance_matrix(data, terms, method):
    data = data[:240]
    fit = gt.hglm(f"normal ~ x + h + {terms}", data, method=method)
    x = np.c_[np.ones(240), data.x, pd.get_dummies(data.h, drop_first=True)]
    between = 0
    for name, phi in fit.group_dispersion.items():
        z, codes = data.x if "|" in name else np.ones(240), data[name[-1]].to_numpy()
        between = between + phi * np.outer(z, z) * np.equal.outer(codes, codes)
    inverse = np.linalg.inv(between + fit.scale * np.eye(240))
    covariance = np.linalg.inv(x.T @ inverse @ x)
    projection = inverse - inverse @ x @ covariance @ x.T @ inverse
    y = data.normal.to_numpy()
    volume = 240 * np.log(2 * np.pi) - np.linalg.slogdet(inverse)[1]
    volume -= (method == "reml") * np.linalg.slogdet(2 * np.pi * covariance)[1]
    close(fit.llf, -(volume + y @ projection @ y) / 2)
    close(fit.bse**2, covariance.diagonal(), rtol=1e-6)
    close(fit.residuals("response"), fit.scale * projection @ y, atol=1e-6)
    close(fit.influence().leverage, 1 - fit.scale * projection.diagonal(), atol=1e-6)


def test_nested_terms_may_both_have_very_many_levels():
    rng, b = np.random.default_rng(0), np.arange(120_000) // 2
    y = rng.normal(size=60_000)[b] + rng.normal(size=20_000)[b // 3]
    y = (y + rng.normal(size=len(b))).reshape(-1, 3, 2)
    fit = gt.hglm("y ~ (1|a/b)", {"y": y.ravel(), "a": b // 3, "b": b}, method="reml")
    squares = [  # of the balanced analysis of variance, which REML reproduces
        6 * y.mean(axis=(1, 2)).var(ddof=1),
        2 * y.mean(axis=2).var(axis=1, ddof=1).mean(),
        y.var(axis=2, ddof=1).mean(),
    ]
    close(fit.group_dispersion, -np.diff(squares) / [6, 2], rtol=1e-5)
    close(fit.scale, squares[2], rtol=1e-5)


@pytest.mark.parametrize(
    ("terms", "family", "options"),
    [
        ("(1|b)", "normal", {"method": "reml"}),
        ("(0 + x|b)", "normal", {}),
        ("(1|b)", "poisson", {}),
        ("(1|b)", "poisson", {"random": "normal", "method": "reml"}),
        ("(1|b)", "binomial", {}),
        ("(0 + x|a)", "poisson", {}),
        ("(x|a)", "poisson", {}),
        ("(1|a)", "poisson", {"zeros": "hurdle", "zero_formula": "~ x"}),
        ("(1|b) + (1|k)", "poisson", {}),
    ],
)
def test_a_fixed_factor_beside_random_terms(data, terms, family, options, monkeypatch):
    data = data[:200]

    def run():
        fit = gt.hglm(f"{family} ~ x + h + {terms}", data, family, **options)
        return len(fit.basis.design.factors), results(fit, data[:5])

    factors, coded = run()
    monkeypatch.setattr(coding, "FEW_LEVELS", 99)
    none, dense = run()
    assert (factors, none) == (1, 0)
    assert_same(coded, dense)


@pytest.mark.parametrize("terms", ["", "+ (1|a)"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("normal ~ x", {"dispersion": "~ h"}),
        (
            "poisson ~ h",
            {"family": "poisson", "zeros": "hurdle", "zero_formula": "~ h"},
        ),
        ("poisson ~ x", {"family": "negative_binomial", "dispersion": "~ x + h"}),
    ],
)
def test_a_factor_in_another_formula(data, formula, terms, options, monkeypatch):
    def run():
        fit = (gt.hglm if terms else gt.glm)(formula + terms, data, **options)
        part = fit.coefficients("zero" if "zeros" in options else "dispersion")
        tables = [fit.params, fit.bse, fit.llf, part[["estimate", "se"]]]
        return len(fit.model.designs[1].factors), tables, fit.conf_int()

    factors, coded, limits = run()
    monkeypatch.setattr(coding, "FEW_LEVELS", 99)
    none, dense, theirs = run()
    assert (factors, none) == (1, 0)
    assert_same(coded, dense, 1e-3)
    close(limits, theirs, atol=1e-3)


CODED = [
    "h * x",
    "h * year",
    "0 + h / year",
    "h / year",
    "x + h:year",
    "h * k",
    "h * k * year",
    "h * I(x > 0)",
    "h * np.exp(x) + poly(year, 2)",
    "C(h, contr.treatment('e')) * x",
]
WRITTEN_OUT = [
    "h * x * year",
    "h * poly(x, 2)",
    "h:k",
    "x * year",
    "C(h, contr.sum) * x",
    "h / I(year + 1e8 * (h == 'c'))",
]


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("terms", CODED + WRITTEN_OUT)
def test_interactions(data, terms, gaps, monkeypatch):
    new = data[:40].assign(year=2021)
    if gaps:  # a level with one row, and empty cells in and out of the reference
        empty = (data.h + data.k).isin(["aq", "cp", "dr"])
        data = data[~empty & ~((data.h == "f") & data.h.duplicated())]

    def run(columns):
        monkeypatch.setattr(coding, "WIDE", columns)
        with warnings.catch_warnings(action="ignore", category=gt.DataWarning):
            fit = gt.glm(
                f"poisson ~ {terms}", data.eval("poisson = poisson + 1"), "poisson"
            )
            return fit, [*results(fit, new), fit.anova()]

    (fit, coded), (other, dense) = run(0), run(10**9)
    assert fit.params.index.equals(other.params.index)
    assert bool(fit.basis.design.factors) == (terms in CODED)
    assert not other.basis.design.factors
    assert_same(coded, dense)


def test_a_slope_for_each_of_many_levels_is_each_levels_own_line():
    rng, h = np.random.default_rng(0), np.arange(30_000) % 600
    data = pd.DataFrame({"h": h, "x": rng.normal(2e4, 30, len(h))})
    data["y"] = rng.normal(data.x * (h % 7) / 100)
    fit = gt.glm("y ~ C(h) * x", data)
    assert len(fit.basis.design.dense) == 2
    for level in (1, 599):
        line = [
            np.polyfit(*data.loc[h == k, ["x", "y"]].T.values, 1) for k in (0, level)
        ]
        names = [f"C(h)[T.{level}]:x", f"C(h)[T.{level}]"]
        close(fit.params[names], line[1] - line[0], rtol=1e-7)


NEARLY_DEPENDENT = {
    "a wild value": lambda d: d.x.where(d.index < len(d) - 1, 1e7),
    "a narrow reference level": lambda d: d.x.where(d.h != "a", d.x / 1e6),
    "short sessions": lambda d: 1.7e9 + 1e7 * d.h.map(ord) + 60 * d.x,
}


@pytest.mark.parametrize("case", NEARLY_DEPENDENT)
def test_nearly_dependent_slopes_are_not_aliased(data, case, monkeypatch):
    monkeypatch.setattr(coding, "WIDE", 0)
    data["t"] = NEARLY_DEPENDENT[case](data)
    fit = gt.glm("normal ~ h * t", data)
    apart = pd.concat(
        gt.glm("normal ~ t", d).fittedvalues for _, d in data.groupby("h")
    )
    close(fit.predict(data), apart.sort_index(), atol=1e-6)


def test_a_covariate_that_varies_little_within_levels_keeps_its_slope(data):
    data["t"] = NEARLY_DEPENDENT["short sessions"](data)
    slope = gt.glm("normal ~ h + x", data).params["x"] / 60
    close(gt.glm("normal ~ h + t", data).params["t"], slope, rtol=1e-6)
    h = np.arange(60_000) // 3
    many = {"h": h, "t": 1e4 * h + np.cos(np.arange(len(h))), "y": h % 2}
    with pytest.raises(gt.DataError, match="'t' can hardly be told"):
        gt.glm("y ~ C(h) + t", many)


@pytest.mark.parametrize(
    ("family", "precision"),
    [("binomial", n) for n in (1e2, 1e4, 1e9)]
    + [("normal", n) for n in (1e2, 1e4, 1e6)],
)
def test_a_fixed_factor_beside_very_precise_groups(family, precision, monkeypatch):
    rng, g = np.random.default_rng(0), np.arange(360) // 3
    eta, data = rng.normal(size=120)[g], {"g": g, "h": g % 12, "n": precision + 0 * g}
    data["binomial"] = rng.binomial(int(precision), expit(eta))
    data["normal"] = rng.normal(eta, 1e-2 / precision**0.5)
    trials = "n" if family == "binomial" else None

    def errors():
        return gt.hglm(f"{family} ~ C(h) + (1|g)", data, family, trials=trials).bse

    coded = errors()
    monkeypatch.setattr(coding, "FEW_LEVELS", 99)
    close(coded, errors(), rtol=1e-5)


def test_separated_rows_tell_nothing_about_the_groups(data):
    data.loc[data.h == "c", "binomial"] = 0
    with pytest.warns(gt.DataWarning, match="No finite estimate"):
        fit = gt.hglm("binomial ~ x + h + (1|a)", data, "binomial")
    without = gt.hglm("binomial ~ x + h + (1|a)", data[data.h != "c"], "binomial")
    columns = ["estimate", "se", "lower", "upper"]
    close(fit.effects()["a"][columns], without.effects()["a"][columns], atol=1e-3)


@pytest.fixture
def sessions():
    rng, g = np.random.default_rng(2), np.arange(2000) % 60
    data = pd.DataFrame({"g": g, "s": g // 5, "x": rng.normal(size=2000)})
    data["year"], data["z"] = rng.integers(2000, 2021, 2000), rng.normal(size=60)[g]
    data["t"] = 1.6e9 + rng.uniform(0, 1e8, 60)[g] + rng.uniform(0, 3600, 2000)
    return data.assign(y=rng.poisson(3, 2000), big=rng.poisson(np.exp(7 + data.z)))


@pytest.mark.parametrize("empty", [0, 7])
@pytest.mark.parametrize(
    "terms", ["C(g) + t", "C(g) * t", "C(g) + year + I(year**2) + I(year**3)"]
)
def test_a_level_of_zeros_leaves_the_other_rows_alone(sessions, terms, empty):
    others = sessions[sessions.g != empty]
    sessions.loc[sessions.g == empty, "y"] = 0
    with pytest.warns(gt.DataWarning, match="No finite estimate"):
        fit = gt.glm(f"y ~ x + {terms}", sessions, "poisson")
    without = gt.glm(f"y ~ x + {terms}", others, "poisson")
    close(fit.predict_interval(others), without.predict_interval(), rtol=1e-4)
    close(fit.influence().leverage[others.index], without.influence().leverage, 1e-4)
    close(fit.bse["x"], without.bse["x"])


def test_a_level_of_zeros_leaves_a_mixed_models_predictions_alone(sessions):
    others = sessions[sessions.s > 2]
    sessions["r"] = sessions.s // 3
    sessions.loc[sessions.r == 0, "big"] = 0
    with pytest.warns(gt.DataWarning, match="No finite estimate"):
        fit = gt.hglm("big ~ x + C(r) + (1|g)", sessions, "poisson")
    others = sessions.loc[others.index]
    without = gt.hglm("big ~ x + C(r) + (1|g)", others, "poisson")
    close(fit.predict_interval(others).se, without.predict_interval().se, rtol=1e-4)


def test_aliasing_beside_a_raw_cubic_spoils_no_prediction(sessions):
    cubic = "y ~ C(g) + year + I(year**2) + I(year**3)"
    with pytest.warns(gt.DataWarning, match="Aliased: 'z'"):
        fit = gt.glm(f"{cubic} + z", sessions)
    close(fit.predict(sessions), gt.glm(cubic, sessions).fittedvalues, rtol=1e-7)


def test_rounding_error_is_given_no_slope(sessions):
    sessions["rate"] = sessions.z * sessions.year / sessions.year
    with pytest.warns(gt.DataWarning, match="Aliased"):
        assert gt.glm("x ~ C(g) * rate", sessions).df_resid == 2000 - 60


def short_sessions(origin, apart):
    """Four sessions of a minute. The first, which is the reference, has no events."""
    rng, g = np.random.default_rng(0), np.arange(400) % 4
    t = origin + rng.uniform(0, apart, 4)[g] + rng.uniform(0, 60, 400)
    y = rng.poisson(rng.gamma(4, 1, 400)) * (g > 0)
    return pd.DataFrame({"g": g, "t": t, "y": y})


def test_slopes_beside_infinite_ones_keep_their_values():
    data = short_sessions(3e4, 1e4)
    without = gt.glm("y ~ C(g) * t", data[data.g > 0], "negative_binomial")
    with pytest.warns(gt.DataWarning, match="No finite estimate"):
        fit = gt.glm("y ~ C(g) * t", data, "negative_binomial")
    close(fit.fittedvalues[data.g > 0], without.fittedvalues, rtol=1e-3)


def test_slopes_lost_in_rounding_beside_infinite_ones_are_refused():
    with pytest.raises(ValueError, match="far from 0 for its spread"):
        gt.glm("y ~ C(g) * t", short_sessions(1.6e9, 1e8), "negative_binomial")


@pytest.mark.parametrize("terms", ["(1|b) + (1|a)", "(1|a) + (1|b)", "(x|b)"])
def test_a_hierarchy_starts_near_its_maximum(terms):
    rng, b = np.random.default_rng(1), np.arange(40_000) // 10
    x, u = rng.normal(size=len(b)), rng.normal(size=4000)[b]
    other = (u + rng.normal(size=4000)[b]) * x if "x" in terms else np.cos(b // 20)
    data = {"y": rng.normal(u + other), "x": x, "a": b // 20, "b": b}
    fit = gt.hglm(f"y ~ x + {terms}", data)
    first, last = (
        np.ravel([r @ r.T for r in fit.objective.roots_of(theta)])
        for theta in (fit.regression._guess[0], fit.theta)
    )
    close(first, last, rtol=0.3)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("normal ~ x + h + (x|b)", {"method": "reml"}),
        ("normal ~ x + h + (1|b) + (1|a)", {}),
        ("normal ~ h + (1|b) + (1|k)", {"method": "reml", "dispersion": "~ x"}),
        ("poisson ~ h + (1|b)", {"family": "poisson", "method": "eql"}),
        ("binomial ~ h + (1|b) + (1|k)", {"family": "binomial", "random": "normal"}),
    ],
)
def test_a_sparse_table_of_levels_by_groups(data, formula, options, monkeypatch):
    data = data.assign(h=pd.Categorical(np.arange(len(data)) % 40))
    dense = gt.hglm(formula, data, **options)
    wanted = [*results(dense, data[:3]), dense.conf_int()]
    monkeypatch.setattr(design, "CELLS", 0)
    monkeypatch.setattr(linear, "ROWS", 40)  # so that beta's errors come in blocks
    fit = gt.hglm(formula, data, **options)
    assert sparse.issparse(fit.basis.design.by_level(fit.terms[0].factor, data.x))
    assert_same([*results(fit, data[:3]), fit.conf_int()], wanted)
