import tracemalloc
from itertools import combinations, pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import glmtext as gt
from glmtext import plots

pytestmark = pytest.mark.filterwarnings("error")
load = gt.datasets.load
NOT_TEX = r"$\nonsense$ <b>"


@pytest.fixture
def ax():
    yield Figure().subplots()
    plt.close("all")


def dots(ax):
    return np.vstack(
        [line.get_xydata() for line in ax.lines if line.get_marker() == "o"]
    )


def band(ax):
    """The lower and upper edges of the first filled band."""
    corners = pd.DataFrame(ax.collections[0].get_paths()[0].vertices)
    return corners.groupby(0)[1].agg(["min", "max"]).to_numpy().T


def bars(ax):
    return np.vstack([lines.get_segments() for lines in ax.collections])


def housing(data):
    return gt.glm("Sat ~ Infl + Type", data, "ordinal", frequency="Freq")


def tabulated(data):
    return gt.glm("y ~ 1", data, "poisson", frequency="k")


def sleep():
    return gt.hglm("Reaction ~ Days + (Days|Subject)", load("sleepstudy"))


def mice():
    return gt.glm("stillborn ~ dose", load("mice"), "binomial", trials="fetuses")


def test_curve_band_and_points_are_those_of_the_fit(ax):
    fit = mice()
    assert plots.fitted_curve(fit, "dose", scale="link", level=0.8, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    wanted = fit.predict_interval({"dose": x}, scale="link", level=0.8)
    np.testing.assert_allclose(y, wanted["estimate"])
    np.testing.assert_allclose(band(ax), wanted[["lower", "upper"]].T)
    np.testing.assert_allclose(dots(ax)[0], [0, np.log(15 / 282)])


def test_curve_with_exposure_shows_rates_for_the_chosen_level(ax):
    ships = load("ships").query("service > 0")
    fit = gt.glm("incidents ~ type + year", ships, "poisson", exposure="service")
    plots.fitted_curve(fit, "year", {"type": "B"}, ax=ax)
    chosen = ships[ships["type"] == "B"]
    np.testing.assert_allclose(dots(ax)[:, 1], chosen["incidents"] / chosen["service"])
    first = fit.predict({"type": ["B"], "year": [60], "service": [1]})
    assert ax.lines[0].get_ydata()[0] == pytest.approx(first[0])


def test_curve_of_a_hierarchy_is_the_population_mean(ax):
    fit = gt.hglm("y ~ lbase + (1|subject)", load("epil"), "poisson")
    x, y = plots.fitted_curve(fit, "lbase", ax=ax).lines[0].get_data()
    population = fit.predict_interval({"lbase": x})
    np.testing.assert_allclose(band(ax), population[["lower", "upper"]].T)
    np.testing.assert_allclose(np.log(y), fit.params.iloc[0] + fit.params.iloc[1] * x)


def test_category_curves_sum_to_one(ax):
    data = load("medpar")
    plots.fitted_curve(gt.glm("type ~ los", data, "ordinal"), "los", ax=ax)
    assert len(ax.lines) == 3
    np.testing.assert_allclose(sum(line.get_ydata() for line in ax.lines), 1)


@pytest.mark.parametrize("family", ["poisson", "normal"])
def test_profile_crosses_its_line_at_the_limits(family, ax):
    fit = gt.glm("y ~ x", load("cloth"), family)
    limits = fit.conf_int(0.9, "profile").loc["x"].tolist()
    curve, line = plots.profile(fit, "x", limits, level=0.9, ax=ax).lines
    np.testing.assert_allclose(curve.get_ydata(), line.get_ydata(), rtol=1e-5)


def test_profile_of_a_one_way_fit(ax):
    fit = gt.oneway("y", load("cloth"), family="poisson", exposure="x")
    limits = fit.conf_int().loc["gamma"].tolist()
    curve, line = plots.profile(fit, "gamma", limits, ax=ax).lines
    np.testing.assert_allclose(curve.get_ydata(), line.get_ydata(), rtol=1e-4)


def test_diagnostics_draw_the_fits_own_values(ax):
    fit = mice()
    panels = plots.diagnostics(fit).ravel()
    quantile = fit.residuals("quantile")
    np.testing.assert_allclose(dots(panels[0]).T, [fit.fittedvalues, quantile])
    np.testing.assert_allclose(dots(panels[1])[:, 1], np.sort(quantile))
    np.testing.assert_allclose(dots(panels[2])[:, 1], fit.residuals("pearson").abs())
    np.testing.assert_allclose(dots(panels[3]), fit.influence())


def test_quasi_likelihood_falls_back_on_deviance_residuals(ax):
    fit = gt.glm("Days ~ Eth", load("quine"), "poisson", dispersion="pearson")
    assert plots.qq(fit, ax=ax).get_ylabel() == "Deviance residual"
    assert ax.lines[-1].get_slope() == pytest.approx(np.sqrt(fit.scale))


@pytest.mark.parametrize(
    ("family", "fits"), [("poisson", False), ("negative_binomial", True)]
)
def test_envelope_exposes_the_wrong_family(family, fits, ax):
    def model(data):
        return gt.glm("Days ~ Eth + Age", data, family)

    quine = load("quine")
    plots.envelope(model(quine), model, n=39, ax=ax)
    (lower, upper), y = band(ax), dots(ax)[:, 1]
    inside = np.mean((lower <= y) & (y <= upper))
    assert inside > 0.8 if fits else inside < 0.2
    pd.testing.assert_frame_equal(quine, load("quine"))


def test_frequencies_count_as_repeated_rows(ax):
    def model(data):
        return gt.glm("episodes ~ 1", data, "poisson", frequency="days")

    fit = model(load("thunderstorms"))
    assert len(dots(plots.envelope(fit, model, n=39, ax=ax))) == 920
    tally = plots.simulated_counts(fit)
    assert [bar.get_height() for bar in tally.patches] == [803, 100, 17]
    law = stats.poisson(137 / 920)
    expected = 920 * np.append(law.pmf([0, 1]), law.sf(1))
    np.testing.assert_allclose(tally.lines[0].get_ydata(), expected, rtol=0.07)


def test_a_crowd_is_thinned_but_keeps_its_outlier(ax):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200_000, 2)), columns=["x", "y"])
    data.loc[12345, "y"] = 30
    fit = gt.glm("y ~ x", data)
    for plot in (plots.residuals, plots.qq):
        drawn = dots(plot(fit, kind="deviance"))
        assert len(drawn) < 20_000
        assert drawn[:, 1].max() == fit.residuals()[12345]


def test_groups_are_drawn_in_order_with_their_own_values(ax):
    fit = gt.oneway("Yield", load("dyestuff"), family="normal", group="Batch")
    table = fit.groups.sort_values("estimate")
    limits = bars(plots.ranked_intervals(fit))[:, :, 0]
    np.testing.assert_allclose(limits, table[["lower", "upper"]])
    ends = [line.get_xdata() for line in plots.shrinkage(fit).lines[:6]]
    np.testing.assert_allclose(ends, table[["mean", "estimate"]])


def test_ranked_intervals_of_one_random_term(ax):
    fit = gt.hglm("diameter ~ 1 + (1|plate) + (1|sample)", load("penicillin"))
    assert len(dots(plots.ranked_intervals(fit, "sample", ax=ax))) == 6
    with pytest.raises(ValueError, match="plate"):
        plots.ranked_intervals(fit)


def test_labels_from_the_data_are_not_typeset(ax):
    labels = pd.Index([NOT_TEX, "_b", "c", "d"], name=NOT_TEX)
    data = pd.DataFrame({"y": [1, 5, 2, 9], "$_$": [1.0, 2, 3, 4], "g": labels}, labels)
    fit = gt.glm("y ~ `$_$`", data, "poisson")
    table = pd.DataFrame({"estimate": 1.0, "lower": 0.0, "upper": 2.0}, labels)
    for drawn in [
        plots.fitted_curve(fit, "$_$", label=NOT_TEX),
        plots.residuals(fit, "g"),
        plots.influence(fit, named=4),
        plots.profile(fit, fit.params.index[1]),
        plots.counts(data["y"], {NOT_TEX: data["y"]}),
        plots.ranked_intervals(table),
    ]:
        drawn.figure.canvas.draw()  # raises if a label is read as TeX
        texts = [text.get_text() for text in drawn.findobj(plt.Text)]
        assert any(r"\$" in text for text in texts)


def test_mistakes_are_explained(ax):
    fit, cloth = mice(), load("cloth")
    categories = gt.glm("Sat ~ Infl", load("housing"), "multinomial", frequency="Freq")
    for message, draw in {
        "dose": lambda: plots.fitted_curve(fit, "does"),
        "key of at": lambda: plots.fitted_curve(fit, "dose", {"sex": "F"}),
        "one mean for each row": lambda: plots.diagnostics(categories),
        "one value of": lambda: plots.fitted_curve(sleep(), "Days", {"Subject": [1]}),
        "plots.means": lambda: plots.fitted_curve(categories, "Infl"),
        "glm or hglm": lambda: plots.fitted_curve(gt.oneway("y", cloth, "poisson"), ""),
        "four axes": lambda: plots.diagnostics(fit, ax=ax),
        "too few": lambda: plots.envelope(fit, print, n=5),
        "made a column": lambda: plots.envelope(gt.glm("np.log(y) ~ x", cloth), print),
        "unweighted counts": lambda: plots.simulated_counts(gt.glm("y ~ x", cloth)),
        "needs 3 frequencies": lambda: plots.counts([1, 2, 3], {"a": [1, 2]}),
        "needs random terms": lambda: plots.group_lines(fit, "dose"),
        "binary or binomial": lambda: plots.calibration(categories),
        "multiply": lambda: plots.ranked_intervals(sleep(), "Subject", exponentiate=1),
        "quantile": lambda: plots.qq(housing(load("housing")), "deviance"),
        "needs a oneway fit": lambda: plots.shrinkage(fit),
    }.items():
        with pytest.raises(ValueError, match=message):
            draw()


def test_curve_of_a_named_group_is_its_own(ax):
    fit = sleep()
    x, y = plots.fitted_curve(fit, "Days", {"Subject": 308}, ax=ax).lines[0].get_data()
    np.testing.assert_allclose(y, fit.predict({"Days": x, "Subject": [308] * len(x)}))
    np.testing.assert_allclose(dots(ax)[:, 1], fit.data["Reaction"][:10])


@pytest.mark.parametrize(
    "options",
    [
        {"dispersion": "~ phd"},
        {"zeros": "inflated", "zero_formula": "~ phd"},
        {"cluster": "kid5"},
    ],
)
def test_curve_holds_the_columns_of_other_formulas(options, ax):
    data = load("biochemists")
    fit = gt.glm("art ~ ment", data, "negative_binomial", **options)
    x, y = plots.fitted_curve(fit, "ment", ax=ax).lines[0].get_data()
    wanted = fit.predict_interval(pd.DataFrame({"ment": x, "phd": data.phd.median()}))
    np.testing.assert_allclose([y, *band(ax)], wanted[["estimate", "lower", "upper"]].T)


def test_profile_of_a_hierarchy_uses_the_coefficients_own_df(ax):
    fit = sleep()
    limits = fit.conf_int(0.9, "profile", ["Days"]).iloc[0].tolist()
    curve, line = plots.profile(fit, "Days", limits, level=0.9, ax=ax).lines
    np.testing.assert_allclose(line.get_ydata(), stats.f.ppf(0.9, 1, 17), rtol=1e-3)
    np.testing.assert_allclose(curve.get_ydata(), line.get_ydata(), rtol=1e-4)


def test_group_lines_have_each_groups_intercept_and_slope(ax):
    fit = sleep()
    *lines, population = plots.group_lines(fit, "Days", ax=ax).lines
    effects = np.transpose([table["estimate"] for table in fit.random_effects.values()])
    drawn = [np.polyfit(*line.get_data(), 1)[::-1] for line in [*lines, population]]
    np.testing.assert_allclose(drawn, np.vstack([effects, [0, 0]]) + [fit.params])


def test_group_lines_keep_a_groups_own_covariates_and_range(ax):
    data = load("radon")
    fit = gt.hglm("log_radon ~ floor + uranium + (1|county)", data)
    lines = plots.group_lines(fit, "floor", ax=ax).lines[:-1]
    highest = data.loc[data.groupby("county")["floor"].idxmax()]
    wanted = np.column_stack([highest["floor"], fit.fittedvalues[highest.index]])
    np.testing.assert_allclose([line.get_xydata()[-1] for line in lines], wanted)


def test_means_are_the_cell_means_with_their_limits(ax):
    data = load("warpbreaks")
    fit = gt.glm("breaks ~ wool * tension", data, "poisson")
    plots.means(fit, "tension", "wool", level=0.8, ax=ax)
    cells = data.pivot_table("breaks", "wool", "tension")
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], cells)
    assert [line.get_label() for line in ax.lines] == list(cells.index)
    assert [text.get_text() for text in ax.get_xticklabels()] == list(cells.columns)
    mean = cells.to_numpy().reshape(-1, 1)
    limits = mean * np.exp(stats.norm.ppf([0.1, 0.9]) / np.sqrt(9 * mean))
    np.testing.assert_allclose(bars(ax)[:, :, 1], limits)


@pytest.mark.parametrize("exponentiate", [False, True])
def test_effects_are_named_and_have_a_reference_line(exponentiate, ax):
    fit = gt.hglm("incidence ~ (1|herd)", load("cbpp"), "binomial", trials="size")
    table = fit.random_effects["herd"].sort_values("estimate")
    plots.ranked_intervals(fit, exponentiate=exponentiate, ax=ax)
    limits = ["u_lower", "u_upper"] if exponentiate else ["lower", "upper"]
    np.testing.assert_allclose(bars(ax)[:, :, 0], table[limits])
    assert [int(text.get_text()) for text in ax.get_yticklabels()] == list(table.index)
    assert ax.lines[-1].get_xdata()[0] == exponentiate


def test_normal_plot_of_effects(ax):
    fit = sleep()
    x, y = dots(plots.effects_qq(fit, "Days|Subject", ax=ax)).T
    np.testing.assert_allclose(x, stats.norm.ppf((np.arange(18) + 0.5) / 18))
    np.testing.assert_allclose(y, sorted(fit.random_effects["Days|Subject"].estimate))


def test_calibration_of_new_rows(ax):
    wells = load("wells")
    fit, new = gt.glm("switch ~ distance", wells[:1000], "binomial"), wells[1000:]
    chance = fit.predict(new)
    halves = new.assign(p=chance).groupby(chance > chance.median())
    plots.calibration(fit, new, bins=2, ax=ax)
    np.testing.assert_allclose(dots(ax), halves[["p", "switch"]].mean())
    z, n = halves["switch"].sum(), halves.size()
    limits = stats.beta.interval(0.95, z + 0.5, n - z + 0.5)
    np.testing.assert_allclose(bars(ax)[:, :, 1].T, limits)


def test_calibration_does_not_sort_rows_by_their_own_groups_effects(ax):
    rng, g = np.random.default_rng(0), np.arange(3000) // 3
    x = rng.normal(size=3000)
    y = x + rng.normal(0, 2, 1000)[g] + rng.logistic(size=3000) > 1
    fit = gt.hglm("y ~ x + (1|g)", {"x": x, "y": y, "g": g}, "binomial")
    predicted, observed = dots(plots.calibration(fit, bins=4, ax=ax)).T
    np.testing.assert_allclose(predicted, observed, atol=0.04)


def test_a_correct_mixed_model_has_no_trend_in_its_residuals(ax):
    rng, g = np.random.default_rng(0), np.arange(6000) // 3
    x = rng.normal(0, 0.5, 6000)
    y = rng.normal(x + rng.normal(size=2000)[g])
    plots.residuals(gt.hglm("y ~ x + (1|g)", {"x": x, "y": y, "g": g}), ax=ax)
    assert np.abs(ax.lines[-1].get_ydata()).max() < 0.15


def test_correct_small_counts_have_no_trend_in_their_spread(ax):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    data = {"x": x, "y": rng.poisson(np.exp(0.8 * x - 1.5))}
    plots.spread(gt.glm("y ~ x", data, "poisson"), ax=ax)
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), 1, atol=0.2)


def test_a_band_for_observations_names_its_exposure(ax):
    data = {"x": [1, 2, 3], "t": [1, 10 / 3, 9], "y": [1, 5, 9]}
    fit = gt.glm("y ~ x", data, "poisson", exposure="t")
    plots.fitted_curve(fit, "x", kind="observation", ax=ax)
    assert ax.get_legend().get_texts()[0].get_text() == "t = 3.333"


def test_calibration_counts_trials(ax):
    fit = mice()
    plots.calibration(fit, bins=1, ax=ax)
    share = fit.data["stillborn"].sum() / fit.data["fetuses"].sum()
    np.testing.assert_allclose(dots(ax), [[share, share]])


@pytest.mark.parametrize(("model", "more"), [(gt.glm, ""), (gt.hglm, "+ (1|judge)")])
def test_diagnostics_of_an_ordinal_fit(model, more, ax):
    fit = model(f"rating ~ temp {more}", load("judged_wine"), "ordinal")
    panels, quantile = plots.diagnostics(fit).ravel(), fit.residuals("quantile")
    mean = fit.predict(fit.data[["temp"]]) @ np.arange(1, 6)
    np.testing.assert_allclose(dots(panels[0]).T, [mean, quantile])
    np.testing.assert_allclose(dots(panels[1])[:, 1], np.sort(quantile))
    np.testing.assert_allclose(dots(panels[2])[:, 1], quantile.abs())


def test_an_ordinal_table_lies_along_the_line_and_in_its_envelope(ax):
    plots.envelope(housing(load("housing")), housing, n=39, ax=ax)
    (lower, upper), (x, y) = band(ax), dots(ax).T
    assert len(np.unique(y)) > 1400  # of 1,681 tenants in 72 rows
    assert np.abs(y - x)[np.abs(x) < 2].max() < 0.15
    assert np.mean((lower <= y) & (y <= upper)) > 0.8


def test_a_huge_table_is_drawn_exactly_in_little_memory(ax):
    k = np.array([6e8, 3e8, 8e7, 1e7])
    fit = tabulated({"y": [0, 1, 2, 3], "k": k})
    tracemalloc.start()
    x, y = dots(plots.diagnostics(fit)[0, 1]).T
    plots.envelope(fit, tabulated, "response", n=3, level=0.5, ax=ax)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    law, inner = stats.poisson(k @ np.arange(4) / k.sum()), np.abs(x) < 4.5
    seen, expected = np.append(0, k.cumsum() / k.sum()), law.cdf(np.arange(-1, 4))
    wanted = stats.norm.ppf(np.interp(stats.norm.cdf(x), seen, expected))
    np.testing.assert_allclose(y[inner], wanted[inner], atol=0.03)
    x, middle = ax.lines[-1].get_data()
    agrees = np.abs(middle + law.mean() - law.ppf(stats.norm.cdf(x))) < 0.01
    assert agrees.mean() > 0.97


def test_no_label_overprints_another(ax):
    looms = gt.glm("breaks ~ wool * tension", load("warpbreaks"), "poisson")
    radon = gt.glm("log_radon ~ county", load("radon"))
    small = Figure((3, 2)).subplots()
    for drawn, texts in [
        (plots.influence(looms, 12, ax=ax), lambda a: a.texts),
        (plots.residuals(radon, "county"), plt.Axes.get_xticklabels),
        (
            plots.ranked_intervals(sleep(), "Subject", ax=small),
            plt.Axes.get_yticklabels,
        ),
    ]:
        drawn.figure.draw_without_rendering()
        boxes = [Text.get_window_extent(text) for text in texts(drawn)]
        assert len(boxes) >= 12
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_style_has_the_named_colours():
    with plt.rc_context():
        plots.use_style()
        assert plt.rcParams["text.color"] == plots.INK
        assert plt.rcParams["axes.edgecolor"] == plots.GREY
        assert to_hex("C0") == plots.style.BLUE.lower()


def test_a_curve_says_which_level_it_is_for():
    teeth = gt.datasets.load("orthodont")
    fit = gt.hglm("distance ~ age * Sex + (1|Subject)", teeth)

    def names(ax):
        return [text.get_text() for text in ax.get_legend().get_texts()]

    assert names(gt.plots.fitted_curve(fit, "age")) == ["Sex = Male"]
    assert names(gt.plots.group_lines(fit, "age"))[1:] == [
        f"Population, Sex = {sex}" for sex in ("Female", "Male")
    ]
    line = gt.plots.means(fit, "age", values=[8, 9, 14]).lines[0]
    assert line.get_xdata().tolist() == [8, 9, 14]


def test_curve_of_a_named_group_keeps_its_own_covariates(ax):
    fit = gt.hglm("distance ~ age + Sex + (1|Subject)", load("orthodont"))
    y = plots.fitted_curve(fit, "age", {"Subject": "F03"}, ax=ax).lines[0].get_ydata()
    own = fit.fittedvalues[fit.data["Subject"] == "F03"]
    np.testing.assert_allclose(y[[0, -1]], [own.min(), own.max()])


@pytest.mark.parametrize("scale", ["response", "link"])
def test_a_curve_over_the_exposure_shows_rates(scale, ax):
    fit = gt.glm("y ~ x", load("cloth"), "poisson", exposure="x")
    x, y = plots.fitted_curve(fit, "x", scale=scale, ax=ax).lines[0].get_data()
    rate = y if scale == "link" else np.log(y)
    np.testing.assert_allclose(rate, fit.params["Intercept"] + fit.params["x"] * x)


def test_the_band_for_a_new_rate_is_at_a_typical_exposure(ax):
    rng = np.random.default_rng(0)
    data = {"x": np.linspace(0, 1, 400), "t": 5000, "y": rng.poisson(50, 400)}
    fit = gt.glm("y ~ x", data, "poisson", exposure="t")
    lower, upper = band(plots.fitted_curve(fit, "x", kind="observation", ax=ax))
    inside = (dots(ax)[:, 1] >= lower.mean()) & (dots(ax)[:, 1] <= upper.mean())
    assert 0.9 < inside.mean() < 0.99


def test_each_arm_coded_by_a_number_draws_its_own_points(ax):
    data = load("cloth").assign(arm=lambda d: np.arange(len(d)) % 2)
    plots.fitted_curve(gt.glm("y ~ x + arm", data), "x", {"arm": 1}, ax=ax)
    np.testing.assert_allclose(dots(ax), data[["x", "y"]][1::2])


def test_residuals_against_dates_keep_their_spacing(ax):
    days = np.arange(32) ** 2
    fit = gt.glm("y ~ x", load("cloth").assign(t=pd.to_datetime(days, unit="D")))
    plots.residuals(fit, "t", ax=ax).figure.draw_without_rendering()
    np.testing.assert_allclose(dots(ax)[:, 0], days)
    assert "1971" in [label.get_text() for label in ax.get_xticklabels()]


def test_expected_counts_follow_their_labels(ax):
    observed, expected = pd.Series({1: 9, 0: 4}), pd.Series({0: 5.0, 1: 8.0})
    assert plots.counts(observed, expected, ax=ax).lines[0].get_ydata().tolist() == [
        8,
        5,
    ]


def test_the_normal_plot_of_effects_counts_frequencies():
    storms = gt.datasets.load("thunderstorms")
    each = storms.loc[storms.index.repeat(storms.days)]
    fits = [
        gt.oneway("episodes", storms, "poisson", frequency="days"),
        gt.oneway("episodes", each, "poisson"),
    ]
    ours, theirs = (gt.plots.effects_qq(x).lines[0].get_xydata() for x in fits)
    assert len(ours) == 920 and np.allclose(ours, theirs)


def test_a_profile_is_drawn_when_only_a_wider_interval_is_endless(ax):
    y = [5, 9, 6, 15, 12, 17, 6, 6, 4, 13, 8, 14, 7, 9, 11]
    fit = gt.oneway("y", {"y": y, "g": np.arange(15) // 3}, "gamma", group="g")
    assert fit.conf_int(0.995).upper["m"] == np.inf
    curve, line = plots.profile(fit, "m", ax=ax).lines
    assert min(curve.get_ydata()[[0, -1]]) > line.get_ydata()[0]


def test_dates_under_a_curve_do_not_collide(ax):
    days = pd.date_range("2020-01-01", periods=365)
    fit = gt.glm("y ~ day", {"day": days, "y": np.cos(np.arange(365))})
    plots.fitted_curve(fit, "day", ax=ax).figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 3 and all(a.x1 < b.x0 for a, b in pairwise(boxes))
    assert "Mar" in [label.get_text() for label in ax.get_xticklabels()]


def test_a_group_with_one_value_of_the_covariate_is_a_dot(ax):
    data = load("radon")
    fit = gt.hglm("log_radon ~ floor + (1|county)", data)
    lines = plots.group_lines(fit, "floor", ax=ax).lines[:-1]
    single = data.groupby("county")["floor"].nunique() == 1
    assert [line.get_marker() == "o" for line in lines] == single.tolist()


def test_large_counts_are_pooled_about_their_own_range(ax):
    y = np.random.default_rng(0).poisson(9000, 300)
    plots.simulated_counts(gt.glm("y ~ 1", {"y": y}, "poisson"), n=10, ax=ax)
    heights = np.array([bar.get_height() for bar in ax.patches])
    assert heights.sum() == 300 and np.mean(heights > 0) > 0.7
