"""A reader's own data: the right answer or a clear message."""

import datetime
import decimal
import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from pytest import approx

import glmtext as gt

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def data():
    return pd.DataFrame(
        {
            "dose": [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4],
            "site": ["north", "south"] * 4,
            "y": [2, 4, 3, 5, 6, 5, 9, 8],
            "n": [10, 12, 9, 11, 10, 8, 12, 10],
        },
        index=list("abcdefgh"),
    )


def changed(data, column, value, row="c"):
    data = data.astype({column: object if isinstance(value, str) else float})
    data.loc[row, column] = value
    return data


def arrow(data):
    return pd.read_parquet(io.BytesIO(data.to_parquet()), dtype_backend="pyarrow")


def counts(data, formula="y ~ dose + site", **options):
    return gt.glm(formula, data, "poisson", **options)


@pytest.mark.parametrize(
    ("column", "value", "family", "options"),
    [
        ("y", -1, "poisson", {}),
        ("y", 2.5, "negative_binomial", {}),
        ("y", 14, "binomial", {"trials": "n"}),
        ("y", 0, "gamma", {}),
        ("y", np.inf, "normal", {}),
        ("y", "n.d.", "poisson", {}),
        ("dose", -np.inf, "ordinal", {}),
        ("dose", "n.d.", "poisson", {}),
        ("dose", "1,5", "poisson", {}),
        ("n", np.nan, "binomial", {"trials": "n"}),
        ("n", 9.5, "beta_binomial", {"trials": "n"}),
        ("n", -2, "normal", {"weights": "n"}),
        ("n", -2, "poisson", {"exposure": "n"}),
        ("n", 0.5, "poisson", {"frequency": "n"}),
    ],
)
def test_an_impossible_value_is_named(data, column, value, family, options):
    with pytest.raises(gt.DataError, match=f"'{column}' has '?{value}'? in row 'c'"):
        gt.glm("y ~ dose", changed(data, column, value), family, **options)


def test_an_impossible_transformation_names_its_input(data):
    with pytest.raises(gt.DataError, match=r"log\(dose\).*row 'c'.*dose is 0"):
        counts(changed(data, "dose", 0), "y ~ np.log(dose)")
    with pytest.raises(gt.DataError, match=r"log\(y\).*row 'c'.*y is -1"):
        gt.glm("np.log(y) ~ dose", changed(data, "y", -1))


def test_events_without_exposure_are_a_contradiction(data):
    with pytest.raises(gt.DataError, match="'y' has 3 in row 'c'.*'n', is 0"):
        counts(changed(data, "n", 0), exposure="n")


@pytest.mark.parametrize("role", ["weights", "frequency", "exposure", "trials"])
def test_rows_without_information_change_nothing(data, role):
    family = "binomial" if role == "trials" else "poisson"
    padded = data.reindex([*data.index, "idle", "empty"])
    padded.loc["idle"] = [9.0, "east", 0, 0]
    fit, clean = (
        gt.glm("y ~ dose + site", d, family, **{role: "n"}) for d in (padded, data)
    )
    pd.testing.assert_series_equal(fit.params, clean.params)
    assert (fit.df_resid, fit.llf) == (clean.df_resid, clean.llf)


def test_missing_values_are_counted_and_the_index_is_kept(data):
    holed = changed(changed(data, "dose", np.nan), "site", " ", row="f")
    before = holed.copy()
    with pytest.warns(gt.DataWarning, match="2 of 8 rows.*'dose', 'site'.*'c', 'f'"):
        fit = counts(holed)
    assert "".join(fit.residuals().index) == "abdegh"
    assert fit.predict(holed).isna().tolist() == [k in "cf" for k in "abcdefgh"]
    pd.testing.assert_frame_equal(holed, before)


def test_a_fit_is_out_of_reach_of_later_edits(data):
    data = data.astype({"y": float})
    data["site"], before = data.site.astype("category"), data.n.tolist()
    fit, reference = counts(data), counts(data.copy()).anova()
    data.loc["a", ["dose", "y", "n", "site"]] = [99, 99, 99, "south"]
    assert fit.data.n.tolist() == before
    estimates = fit.params
    estimates[:] = 0
    pd.testing.assert_frame_equal(fit.anova(), reference)
    assert fit.params.all()
    with pytest.raises(AttributeError):
        fit.scale = 2
    with pytest.raises(AttributeError):
        fit.llf = 0


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: arrow(d.astype({"site": "category"})),
        lambda d: arrow(d.assign(dose=d.dose.map(decimal.Decimal))),
        lambda d: d.astype({"y": "uint8", "dose": "float32"}),
        lambda d: d.assign(site=pd.Categorical(d.site, ["east", "north", "south"])),
        lambda d: d.assign(dose=d.dose.map(decimal.Decimal), y=d.y.astype(str)),
        lambda d: d.assign(y=d.y * 0.07 / 0.07),
        lambda d: d.set_axis([1, 1, 2, 2, 1, 1, 2, 2]),
        lambda d: d.set_index(["site", "n"], drop=False),
        lambda d: d.to_dict("list"),
        lambda d: pl.DataFrame(d.to_dict("list")),
        lambda d: pl.DataFrame(d.to_dict("list")).cast({"site": pl.Categorical}),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ dose + site", "y ~ np.log(dose) * C(site)"])
def test_other_types_give_the_same_fit(data, convert, formula):
    fit, clean = counts(convert(data), formula), counts(data, formula)
    pd.testing.assert_series_equal(fit.params, clean.params)
    assert fit.predict(convert(data)).tolist() == approx(clean.fittedvalues.tolist())


@pytest.mark.parametrize("kind", [pd.Timestamp, datetime.date])
def test_dates_count_days(data, kind):
    dates = [kind(2024, 3, int(2 * dose)) for dose in data.dose]
    fit = counts(data.assign(date=dates), "y ~ date")
    assert 2 * fit.params["date"] == approx(counts(data, "y ~ dose").params["dose"])
    with pytest.raises(gt.DataError, match="mostly dates"):
        counts(data.assign(date=list(map(str, dates))), "y ~ date")


def test_two_labels_say_which_is_modelled(data):
    truth = [False, True, False, False, True, False, True, True]
    fit = gt.glm("r ~ dose", data.assign(r=np.where(truth, "Yes", "no")), "binomial")
    same = gt.glm("r ~ dose", data.assign(r=truth), "binomial")
    pd.testing.assert_series_equal(fit.params, same.params)
    assert "r = 'Yes'" in fit.summary()


def test_ordered_labels_need_an_order(data):
    data["grade"] = ["low", "high", "low", "mid", "high", "low", "mid", "high"]
    with pytest.raises(gt.DataError, match="'grade'.*order is not known"):
        gt.glm("grade ~ dose", data, "ordinal")
    data["grade"] = pd.Categorical(data.grade, ["low", "mid", "high"], ordered=True)
    assert gt.glm("grade ~ dose", data, "ordinal").params.index[1] == "low|mid"


def test_typed_numbers_may_be_labels_when_wrapped(data):
    data["dose"] = ["0,5", "1,0"] * 4
    assert counts(data, "y ~ C(dose)").params.index[1] == "C(dose)[T.1,0]"


def test_labels_that_differ_in_case_draw_a_warning(data):
    with pytest.warns(gt.DataWarning, match="'site'.*'North ', 'north'"):
        counts(changed(data, "site", "North "))


@pytest.mark.parametrize(
    ("rewrite", "message"),
    [
        (lambda text: text.replace("dose", "Dose "), "Did you mean 'Dose '"),
        (lambda text: text.replace(",", ";"), "wrong separator"),
        (lambda text: text.replace(",", "\t"), "wrong separator"),
        (lambda text: text.replace(",", ";").replace(".", ","), "wrong separator"),
        (lambda text: "Trial 7,,,\n" + text, "wrong header row"),
        (lambda text: "Trial 7\n" + text, "wrong header row"),
        (lambda text: "Trial 7, spring,,\n" + text, "wrong header row"),
        (lambda text: text.split("\n", 1)[1], "wrong header row"),
        (lambda text: text + text, "'dose' has 'dose' in row 8"),
    ],
)
def test_a_badly_read_file_is_diagnosed(data, rewrite, message):
    frame = pd.read_csv(io.StringIO(rewrite(data.to_csv(index=False))))
    with pytest.raises(gt.DataError, match=message):
        counts(frame)


def test_labels_stay_text_in_html(data):
    html = counts(data.assign(site=["$a$", "<b>"] * 4))._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html and "tex2jax_ignore" in html


def test_prediction_refuses_what_the_fit_cannot_know(data):
    with pytest.raises(gt.DataError, match="'site' has 'east' in row 'c'"):
        counts(data).predict(changed(data, "site", "east"))
    with pytest.raises(gt.DataError, match="no column 'n'"):
        counts(data, exposure="n").predict(data.drop(columns="n"))
    with pytest.warns(gt.DataWarning, match="NaN in rows 0"):
        fit = gt.glm("y ~ dose", data, "poisson", "identity")
        assert fit.predict({"dose": [-9, 1]}).isna().tolist() == [True, False]


def test_an_empty_cell_is_aliased_and_not_predicted():
    table = {"a": list("uuv") * 2, "b": list("pqp") * 2, "y": [3, 5, 4, 6, 7, 9]}
    with pytest.warns(gt.DataWarning, match=r"a\[T.v\]:b\[T.q\]"):
        fit = counts(table, "y ~ a * b")
    assert fit.params.isna().tolist() == [False, False, False, True]
    assert (fit.df_resid, fit.anova()["df"].tolist()) == (3, [1, 1, 0])
    with pytest.warns(gt.DataWarning, match="NaN in rows 1"):
        predicted = fit.predict({"a": ["v", "v"], "b": ["p", "q"]})
    assert predicted.tolist() == approx([6.5, np.nan], nan_ok=True)


@pytest.mark.parametrize("terms", ["C(a) + C(b)", "C(a):x", "C(a):C(b)"])
def test_a_model_too_large_for_memory_is_refused(terms):
    a = np.arange(100_000)
    with pytest.raises(gt.DataError, match="too large for memory"):
        counts({"a": a, "b": a[::-1], "x": a % 7, "y": a % 3}, f"y ~ {terms}")


def test_lr_test_refuses_what_cannot_be_compared(data):
    with warnings.catch_warnings(action="ignore"):
        fewer = counts(changed(data, "dose", np.nan))
    for smaller, larger, message in [
        (counts(data, "y ~ 1"), fewer, "different rows"),
        (counts(data), counts(data, "y ~ 1"), "nested in the second"),
        (counts(data, "y ~ n"), counts(data), "not nested"),
        (counts(data, "y ~ 1"), counts(data, exposure="n"), "not nested"),
        (counts(data, "y ~ 1"), gt.glm("y ~ dose", data), "not nested"),
    ]:
        with pytest.raises(gt.DataError, match=message):
            gt.lr_test(smaller, larger)


def test_quasi_likelihood_fits_are_compared_by_f(data):
    small, large = (
        counts(data, f, dispersion="pearson") for f in ("y ~ 1", "y ~ dose")
    )
    f = (small.deviance - large.deviance) / large.scale
    assert gt.lr_test(small, large).statistic == approx(f)
    assert large.anova().loc["dose", "F"] == approx(f)
    with pytest.raises(gt.DataError, match="quasi-likelihood"):
        large.simulate()


def test_dates_and_numbers_do_not_stand_for_each_other(data):
    data["date"] = pd.date_range("2024-03-01", periods=8)
    for new in (2024, "2024-03-02"):
        with pytest.raises(gt.DataError, match="'date'.*pd.to_datetime"):
            counts(data, "y ~ date").predict({"date": [new]})
    with pytest.raises(gt.DataError, match="'dose'.*held no dates"):
        counts(data, "y ~ dose").predict({"dose": data.date})
    with pytest.raises(gt.DataError, match="exposure cannot be a date"):
        counts(data, exposure="date")
    periods = data.date.dt.to_period("D")
    for date in (periods, periods.astype(object)):
        by_period = counts(data.assign(date=date), "y ~ date")
        assert by_period.params.tolist() == counts(data, "y ~ date").params.tolist()


@pytest.mark.parametrize(
    ("spell", "kind"),
    [
        ("{}.5 mg".format, "numbers with units"),
        ("EUR {}".format, "numbers with units"),
        ("{} Mar 2024".format, "dates"),
        ("{}A".format, None),
        ("12-{}".format, None),
        ("Site {}".format, None),
    ],
)
def test_measurements_are_refused_as_text_but_identifiers_are_not(spell, kind):
    table = {"a b": [spell(k) for k in range(1, 21)] * 2, "y": np.arange(40) + 1}
    if kind is None:
        assert counts(table, "y ~ `a b`").df_resid == 20
    else:
        with pytest.raises(gt.DataError, match=rf"mostly {kind}.*C\(`a b`\)"):
            counts(table, "y ~ `a b`")


@pytest.mark.parametrize("value", [1e300, 1e-200, 1j, [1], datetime.time(9)])
def test_a_value_that_arithmetic_cannot_use_is_named(data, value):
    with pytest.raises(gt.DataError, match="'dose' has .* in row 'a'"):
        counts(data.assign(dose=[value] * 8))


def test_a_row_of_totals_draws_a_warning_but_a_coincidence_does_not(data):
    data.loc["h", "y"] = data.y[:-1].sum()
    assert counts(data).nobs == 8
    with pytest.warns(gt.DataWarning, match="Row 'Total' looks like a row of totals"):
        counts(data.rename(index={"h": "Total"}))


def test_a_total_must_have_the_exposure_of_the_other_rows():
    y = [1] * 23 + [23]
    gt.glm("y ~ 1", {"y": y, "t": [2] * 23 + [9]}, "poisson", exposure="t")
    with pytest.warns(gt.DataWarning, match="row of totals"):
        gt.glm("y ~ 1", {"y": y, "t": [2] * 23 + [46]}, "poisson", exposure="t")


def test_two_codes_are_labels_if_marked_as_such(data):
    data["r"] = [1, 2, 1, 1, 2, 1, 2, 2]
    fit = gt.glm("C(r) ~ dose", data, "binomial")
    assert fit.llf == approx(gt.glm("I(r - 1) ~ dose", data, "binomial").llf)
    assert "r = 2" in fit.summary()
    with pytest.raises(gt.DataError, match="'site' has 'north'.*not a number"):
        gt.glm("site ~ dose", data, "binomial", trials="n")


def test_a_missing_column_is_not_blamed_on_the_file(data):
    with pytest.raises(gt.DataError, match=r"no column 'north'.*'n'\.$"):
        counts(data, "y ~ north")
    with pytest.raises(gt.DataError, match="Every row has a missing value in 'dose'"):
        counts(data.assign(dose=np.nan))


def test_one_new_row_may_be_a_dict_of_values(data):
    fit = counts(data)
    predicted = fit.predict({"dose": 1, "site": "south"})
    assert predicted.item() == approx(fit.fittedvalues["b"])


def test_a_family_under_another_name_is_recognised(data):
    with pytest.raises(ValueError, match="Did you mean 'normal'"):
        gt.glm("y ~ dose", data, "gaussian")


def test_a_curve_over_dates_has_dates_on_its_axis(data):
    data["date"] = pd.date_range("2024-03-01", periods=8)
    fit = counts(data, "y ~ date + n")
    ax = gt.plots.fitted_curve(fit, "date", at={"n": 10}, ax=Figure().add_subplot())
    assert ax.lines[0].get_ydata()[0] == approx(fit.fittedvalues["a"])
    ax.figure.draw_without_rendering()
    assert ax.xaxis.get_offset_text().get_text().startswith("2024-")
    assert gt.plots.fitted_curve(fit, "n", ax=Figure().add_subplot()).lines


def test_an_argument_of_the_wrong_kind_is_named(data):
    fit = counts(data)
    with pytest.raises(ValueError, match="n must be a positive integer"):
        fit.simulate(2.5)
    with pytest.raises(ValueError, match="level must lie between"):
        fit.conf_int("profile")
    with pytest.raises(ValueError, match="two fits"):
        gt.lr_test(fit.llf, fit)
    for weights in (2, data.n):
        with pytest.raises(gt.DataError, match="weights= takes the name of a column"):
            counts(data, weights=weights)


def test_arrow_categories_keep_their_order_and_their_gaps(data):
    order = ["south", "north"]
    data["site"] = pd.Categorical(
        changed(data, "site", "?").site.replace("?", None), order
    )
    with pytest.warns(gt.DataWarning, match="1 of 8 rows.*'site'"):
        fit = counts(arrow(data), "y ~ site")
    assert np.exp(fit.params["site[T.north]"]) == approx((17 / 3) / (22 / 4))


@pytest.mark.parametrize(
    "bands",
    [
        ["<25", "25-29", "30-35", ">35"],
        ["<1", "1-1.5", "1.5-2", ">2"],
        ["<5", "<10", "<20", ">20"],
        ["15-", "25-", "35-", "45+"],
        ["0", "0", "1-2", "3+"],
        ["15 bis 24", "25 bis 34", "35 bis 44", "45 bis 54"],
        ["0-9%", "10-19%", "20-29%", "≥30%"],
    ],
)
def test_bands_are_labels(data, bands):
    fit = counts(data.assign(band=bands * 2), "y ~ band")
    means = data.y.groupby(bands * 2).transform("mean")
    assert fit.fittedvalues.tolist() == approx(means.tolist())


def test_numbers_below_a_limit_of_detection_are_not_labels(data):
    data["dose"] = ["<0.1"] * 5 + ["0.2", "0.5", "0.7"]
    with pytest.raises(gt.DataError, match="'<0.1' in row 'a'.*mostly numbers"):
        counts(data)


@pytest.mark.parametrize("kind", ["category", "interval", object])
@pytest.mark.parametrize("formula", ["y ~ band * site", "y ~ C(band):site"])
def test_intervals_are_labels(data, kind, formula):
    data["band"] = pd.Series(list(pd.cut(data.dose, [0, 2, 4])), data.index, kind)
    fit, means = counts(data, formula), [2.5, 4.5, 2.5, 4.5, 7.5, 6.5, 7.5, 6.5]
    assert fit.predict(data).tolist() == approx(means)
    assert fit.predict(data[-1:]).item() == approx(6.5)
    with pytest.raises(gt.DataError, match="no such level"):
        fit.predict(data.assign(band=pd.cut(data.dose, [0, 1, 4])))


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
@pytest.mark.parametrize("offset", [2020, pd.Series(range(6))], ids=["year", "series"])
def test_a_role_is_the_name_of_a_column(family, offset):
    data = pd.DataFrame({"y": [3, 5, 4, 3, 5, 4], "x": range(6), 2020: range(6)})
    with pytest.raises(gt.DataError, match="offset= takes the name|and no offset"):
        gt.glm("y ~ x", data, family, offset=offset)


@pytest.mark.parametrize("kind", ["float32", "Float32"])
@pytest.mark.parametrize(
    "term", ["I(x <= 0.2)", "I(x == -0.1)", "I(x.isin([0.2]))", "C(x)"]
)
def test_single_precision_columns_keep_their_decimals(data, term, kind):
    data["x"], new = [-0.1, 0.2, 0.3, 0.3] * 2, {"x": [-0.1, 0.2]}
    clean, fit = (counts(d, f"y ~ {term}") for d in (data, data.astype({"x": kind})))
    assert fit.params.to_dict() == approx(clean.params.to_dict())
    assert fit.predict(new).tolist() == approx(clean.predict(new).tolist())


def test_new_times_need_a_zone_if_the_fitted_ones_had(data):
    naive = pd.date_range("2024-01-01", periods=8, freq="h")
    zoned = naive.tz_localize("America/New_York")
    for old, new, message in [(zoned, naive, "a zone"), (naive, zoned, "no time zone")]:
        with pytest.raises(gt.DataError, match=f"'t'.*with {message}"):
            counts(data.assign(t=old), "y ~ t").predict({"t": new})
    fit = counts(data.assign(t=zoned), "y ~ t")
    elsewhere = fit.predict({"t": zoned.tz_convert("Asia/Tokyo")})
    assert elsewhere.tolist() == approx(fit.fittedvalues.tolist())
    curve = gt.plots.fitted_curve(fit, "t", ax=Figure().subplots()).lines[0]
    assert curve.get_ydata()[0] == approx(elsewhere[0])


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland"])
def test_a_date_can_be_typed_in_a_formula_or_in_values(zone):
    day = pd.date_range("2024-03-01", periods=8, tz=zone)
    data = pd.DataFrame({"day": day, "y": [1, 2, 1, 2, 5, 6, 5, 6]})
    step = gt.glm("y ~ I(day >= '2024-03-05')", data)
    assert step.params.tolist() == pytest.approx([1.5, 4])
    assert step.predict(data[3:5]).tolist() == pytest.approx([1.5, 5.5])
    if zone:
        moved = data[3:5].assign(day=day[3:5].tz_convert("UTC"))
        assert step.predict(moved).tolist() == pytest.approx([1.5, 5.5])
    levels = gt.glm("y ~ C(day, contr.treatment('2024-03-05'))", data)
    assert levels.params["Intercept"] == pytest.approx(5)
    line = gt.glm("y ~ day", data)
    means = line.means("day", values=["2024-03-02"])
    assert means.estimate.item() == pytest.approx(line.fittedvalues[1])
