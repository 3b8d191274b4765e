"""means, compare and contrast, against averages of predictions and the delta method."""

import numpy as np
import pandas as pd
import pytest
from direct import BINOMIAL, NORMAL, POISSON, RESPONSES, Response, gradient, study
from pytest import approx
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

import glmtext as gt
from glmtext.datasets import load
from glmtext.inference.multiplicity import tukey_tail


def same_tables(first, second, rtol=1e-6):
    np.testing.assert_allclose(first.to_numpy(float), second.to_numpy(float), rtol)


@pytest.mark.parametrize(
    ("response", "terms"),
    [
        *((r, "") for r in RESPONSES if r.random == "normal"),
        *((r, " + (1|a)") for r in RESPONSES[2::3]),
        (Response("multinomial", "logit"), ""),
        (BINOMIAL, " + (x|a)"),
    ],
    ids=str,
)
def test_means_are_averages_of_the_populations_predictions(response, terms):
    data = study(response)
    fit = response.fit(f"y ~ x + f{terms}", data)
    weights = data.n if response.family in ("binomial", "beta_binomial") else None
    rows = data.drop(columns="a")
    averages = [np.average(fit.predict(rows.assign(f=f)), 0, weights) for f in "pqr"]
    averages = np.reshape(averages, (3, -1)).T
    assert fit.means("f").estimate.to_numpy() == approx(averages.ravel())
    later, earlier = averages[:, [1, 2, 2]].ravel(), averages[:, [0, 0, 1]].ravel()
    assert fit.compare("f").estimate.to_numpy() == approx(later - earlier)
    assert fit.compare("f", ratio=True).estimate.to_numpy() == approx(later / earlier)
    one, at = fit.means("x", "f", [0.5]).loc["q"], {"x": [0.5], "f": ["q"]}
    columns = ["estimate", "se", "lower", "upper"][
        : 2 + 2 * (response.link not in ("probit", "cloglog"))
    ]
    same_tables(one[columns], fit.predict_interval(at)[columns], 1e-5)


def delta_errors(function, fit):
    slopes = gradient(function, fit.params.to_numpy(), 1e-5)
    return np.sqrt(np.diag(slopes.T @ fit.cov_params().to_numpy() @ slopes))


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_errors_for_categories(family):
    data = study(Response(family, "logit")).assign(t=lambda d: 1 * (d.z > 0))
    fit = gt.glm("y ~ x + t", data, family, frequency="n")

    def chances(b, t):
        x = np.c_[np.ones(len(data)), data.x, t + 0 * data.x]
        if family == "multinomial":
            p = special.softmax(x @ np.r_[0, 0, 0, b].reshape(4, 3).T, axis=1)
        else:
            cuts = np.r_[-np.inf, b[2:], np.inf]
            p = np.diff(special.expit(cuts - np.c_[x[:, 1:] @ b[:2]]))
        return np.average(p, 0, data.n)

    errors = delta_errors(lambda b: np.c_[chances(b, 0), chances(b, 1)].ravel(), fit)
    assert fit.means("t").se.to_numpy() == approx(errors)
    errors = delta_errors(lambda b: chances(b, 1) / chances(b, 0), fit)
    assert fit.compare("t", ratio=True).se.to_numpy() == approx(errors)


def test_rows_keep_their_exposures():
    data = study(POISSON)
    fit = POISSON.fit("y ~ x + f", data, exposure="n")

    def averages(b):
        return np.mean(data.n * np.exp(b[0] + b[1] * data.x)) * np.exp([0, *b[2:]])

    means, ratios = fit.means("f"), fit.compare("f", ratio=True)
    assert means.estimate.to_numpy() == approx(averages(fit.params.to_numpy()))
    assert means.se.to_numpy() == approx(delta_errors(averages, fit))
    same_tables(ratios[:2], fit.coefficients(exponentiate=True)[2:])


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "ordinal"])
def test_frequencies_equal_repeated_rows(family):
    data = study(Response(family, "log"))
    fit = gt.glm("y ~ x + f", data, family, frequency="n")
    same = gt.glm("y ~ x + f", data.loc[data.index.repeat(data.n)], family)
    same_tables(fit.means("f", by="h"), same.means("f", by="h"), 1e-4)
    same_tables(fit.compare("f"), same.compare("f"), 1e-3)


def test_by_sets_a_column_of_the_model_and_splits_on_any_other():
    data = study(BINOMIAL)
    fit = BINOMIAL.fit("y ~ x + f * C(h)", data)
    inside, outside = fit.means("f", by="h"), fit.means("f", by="a")
    every, some = data.assign(f="q", h=2), data[data.a == 3].assign(f="q")
    for mean, rows in [
        (inside.estimate[2, "q"], every),
        (outside.estimate[3, "q"], some),
    ]:
        assert mean == approx(np.average(fit.predict(rows), weights=rows.n))
    odds = fit.compare("f", by="h", scale="link").loc[(2, "r - q")]
    weights = {"f[T.r]": 1, "f[T.q]": -1, "f[T.r]:C(h)[T.2]": 1, "f[T.q]:C(h)[T.2]": -1}
    same_tables(odds, fit.contrast(weights).iloc[0])


def test_tukeys_limits_agree_with_scipy():
    data = load("poisons")[3:]
    pairs = gt.glm("time ~ treat", data).compare("treat", adjust="tukey", level=0.9)
    theirs = stats.tukey_hsd(*(d.time for _, d in data.groupby("treat")))
    at, limits = np.triu_indices(4, 1)[::-1], theirs.confidence_interval(0.9)
    assert (
        approx(np.array([limits.low[at], limits.high[at], theirs.pvalue[at]]), rel=1e-5)
        == pairs[["lower", "upper", "pvalue"]].to_numpy().T
    )


def test_holms_adjustment_is_within_each_level_of_by():
    fit = gt.glm("breaks ~ wool * tension", load("warpbreaks"), "poisson")
    plain, wide = (
        fit.compare("tension", "wool", ratio=True, level=x)
        for x in (0.95, 1 - 0.05 / 3)
    )
    holm = fit.compare("tension", "wool", ratio=True, adjust="holm")
    for wool in "AB":
        theirs = multipletests(plain.pvalue[wool], method="holm")[1]
        assert holm.pvalue[wool].to_numpy() == approx(theirs)
    same_tables(holm[["lower", "upper"]], wide[["lower", "upper"]])


def test_three_ways_to_give_a_contrast():
    fit = NORMAL.fit("y ~ x + f + (1|a)", study(NORMAL))
    weights = {"f[T.r]": 1, "f[T.q]": -1}
    for form in (weights, pd.DataFrame([weights]), [0, 0, -1, 1]):
        same_tables(fit.contrast(form), fit.compare("f")[2:])
    same_tables(fit.contrast(np.eye(4)), fit.coefficients())


def test_an_empty_cell_spoils_only_what_depends_on_it():
    data = load("warpbreaks").query("not (wool == 'B' and tension == 'M')")
    with pytest.warns(gt.DataWarning, match="liased"):
        fit = gt.glm("breaks ~ wool * tension", data)
        cells, margins = fit.means("wool", by="tension"), fit.means("tension")
        pairs = fit.compare("tension", "wool", adjust="holm")
    observed = data.groupby(["tension", "wool"]).breaks.mean()
    assert cells.dropna().estimate.tolist() == approx(observed.tolist())
    assert cells.se.dropna().tolist() == approx([np.sqrt(fit.scale / 9)] * 5)
    assert margins.isna().all(axis=1).tolist() == [False, False, True]
    assert pairs.pvalue.isna().tolist() == [False] * 4 + [True] * 2
    assert fit.contrast({fit.params.index[-1]: 1}).isna().all(axis=None)


def test_an_estimable_contrast_of_aliased_coefficients():
    data = study(NORMAL).assign(twice=lambda d: 2 * d.x)
    with pytest.warns(gt.DataWarning, match="Aliased"):
        fit = gt.glm("y ~ x + twice", data)
    assert fit.contrast({"twice": 1}).estimate.isna().all()
    same = gt.glm("y ~ x", data)
    same_tables(fit.contrast({"Intercept": 1, "x": 1}), same.contrast([1, 1]))


@pytest.mark.parametrize("empty", ["p", "r"])
@pytest.mark.parametrize("terms", ["", " + (1|a)"])
def test_a_level_of_zeros_leaves_the_other_means_alone(empty, terms):
    data = study(POISSON)
    data.loc[data.f == empty, "y"] = 0
    with pytest.warns(gt.DataWarning, match="separated"):
        fit = POISSON.fit(f"y ~ f{terms}", data)
    rest = POISSON.fit(f"y ~ f{terms}", data[data.f != empty])
    means, ratios = fit.means("f"), fit.compare("f", ratio=True)
    same_tables(means.drop(empty), rest.means("f"), 0.01)
    assert means.estimate[empty] == means.lower[empty] == 0 < means.upper[empty]
    other = rest.compare("f", ratio=True).drop(columns=["df", "pvalue"])
    same_tables(ratios.loc[other.index, other.columns], other, 0.02)
    events = data.groupby("f").y.sum().drop(empty).to_numpy()
    exact = 2 * 0.5**events  # that all fall in one of two levels of like size
    assert ratios.drop(other.index).pvalue.between(exact, 0.01).all()
    if empty == "p":  # the difference of two infinite coefficients is finite
        difference = fit.contrast({"f[T.r]": 1, "f[T.q]": -1}).estimate.iloc[0]
        assert difference == approx(rest.params["f[T.r]"], rel=1e-3)


def test_contrasts_in_a_frame_whose_index_repeats():
    fit, names = gt.glm("time ~ treat", load("poisons")), ["treat[T.B]", "treat[T.C]"]
    weights = pd.concat(pd.DataFrame([{name: 1}]) for name in names)
    assert fit.contrast(weights).estimate.tolist() == approx(fit.params[names].tolist())


def test_strata_outside_the_model_are_checked_like_other_labels():
    looms = load("warpbreaks").convert_dtypes()
    looms.loc[0, "wool"] = None
    fit = gt.glm("breaks ~ tension", looms, "poisson")
    table = fit.means("tension", by="wool", values={"tension": "L"})
    low = looms["breaks"][looms["tension"] == "L"].mean()
    assert table["estimate"].to_dict() == approx({("A", "L"): low, ("B", "L"): low})
    with pytest.raises(gt.DataError, match="'wool' has no 'a', only 'A', 'B'"):
        fit.means("tension", by="wool", values={"wool": ["a"]})
    with pytest.raises(gt.DataError, match="name of one column"):
        fit.means("tension", by=["wool"])
    first = np.arange(len(looms)) < 27
    typed = looms.assign(dose=np.float32(0.2 - 0.1 * first), first=first)
    own = gt.glm("breaks ~ tension", typed, "poisson")
    for by, value in {"dose": np.float32(0.1), "first": 1}.items():
        table = own.means("tension", by=by, values={by: [value], "tension": "L"})
        assert table["estimate"].tolist() == approx([low])
    looms.loc[0, "wool"] = "A "
    with pytest.warns(gt.DataWarning, match="'wool'.*spaces"):
        gt.glm("breaks ~ tension", looms, "poisson").means("tension", by="wool")


@pytest.mark.parametrize("df", [1, 3.5, 40, 1e12])
@pytest.mark.parametrize("k", [2, 5, 48])
def test_the_studentized_range_agrees_with_scipy(k, df):
    t = np.array([0, 1, 2.5, 4])
    theirs = stats.studentized_range.sf(t * 2**0.5, k, df)
    assert tukey_tail(t, k, np.full(4, df)) == approx(theirs, rel=1e-5)


def test_tukeys_tail_for_two_means_is_students_however_far_out():
    t, df = np.array([8, 20, 300.0]), np.array([1e12, 30, 2])
    assert tukey_tail(t, 2, df) == approx(2 * stats.t.sf(t, df), rel=1e-5, abs=0)


def test_a_variable_of_the_dispersion_alone_has_no_means_to_compare():
    fit = gt.glm("time ~ C(poison)", gt.datasets.load("poisons"), dispersion="~ treat")
    with pytest.raises(gt.DataError, match="not in the formula for the mean"):
        fit.compare("treat")


def test_the_dispersion_moves_a_truncated_mean_but_not_an_inflated_one():
    rng = np.random.default_rng(0)
    y = rng.negative_binomial(2, 0.3, 200) * rng.binomial(1, 0.7, 200)
    data = {"y": y, "a": ["p", "q"] * 100}
    hurdle, inflated = (
        gt.glm("y ~ 1", data, "negative_binomial", dispersion="~ a", zeros=zeros)
        for zeros in ("hurdle", "inflated")
    )
    assert hurdle.compare("a").se.item() > 0
    with pytest.raises(gt.DataError, match="not in the formula for the mean"):
        inflated.compare("a")


def test_an_exposure_in_the_dispersion_formula_still_moves_the_mean():
    e = np.tile([1.0, 2.0], 50)
    data = {"y": np.random.default_rng(0).negative_binomial(2, 1 / (1 + 3 * e)), "e": e}
    fit = gt.glm("y ~ 1", data, "negative_binomial", exposure="e", dispersion="~ e")
    low, high = fit.means("e").estimate
    assert high == approx(2 * low)
    limits = ["lower", "upper"]  # and the difference is the first mean again
    expected = fit.means("e")[limits].iloc[0].tolist()
    assert fit.compare("e")[limits].iloc[0].tolist() == approx(expected, rel=1e-3)


def test_population_means_are_not_labelled_as_a_groups_own():
    fit = gt.hglm("Reaction ~ Days + (Days|Subject)", load("sleepstudy"))
    with pytest.raises(gt.DataError, match="'Subject'.*predict_interval"):
        fit.means("Days", by="Subject")
