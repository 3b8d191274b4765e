"""Every kind of fit gives a finite and coherent answer to every question."""

import pickle
from itertools import product

import numpy as np
import pytest
from direct import CATEGORIES, CONTINUOUS, MIXTURES, RESPONSES, Response, study
from pytest import approx

import glmtext as gt

pytestmark = pytest.mark.filterwarnings("error")

TERMS = ["(1|a)", "(1|a/b)", "(x|a)", "(1|a) + (1|h)"]
ALONE = [
    *(r for r in RESPONSES if r.random == "normal"),
    Response("student_t", "identity"),
    Response("multinomial", "logit"),
    Response("poisson", "log", zeros="hurdle"),
    Response("negative_binomial", "log", zeros="inflated"),
    Response("negative_binomial", "log", zeros="truncated"),
]


def formulas(response):
    """The further formulas that this response can take."""
    options = {}
    if response.family in CONTINUOUS + MIXTURES:
        options["dispersion"] = "~ z"
    if response.zeros in ("inflated", "hurdle"):
        options["zero_formula"] = "~ z"
    return [{}, options] if options else [{}]


def methods(response):
    plain = response.family not in MIXTURES + CATEGORIES and not response.zeros
    return ["ml", "reml", "eql"][: 2 + plain]


def hierarchies():
    """Every combination: `python tests/test_every_fit.py` tries them all."""
    return [
        (response, terms, options | {"method": method})
        for response in RESPONSES
        for terms, options, method in product(
            TERMS, formulas(response), methods(response)
        )
    ]


# One of each kind of term, method and further formula; crossed fits are the slowest.
SAMPLE = [hierarchies()[k] for k in (11, 22, 36, 55, 88, 132, 176, 187, 209, 260, 297)]


def finite(*tables):
    return all(np.isfinite(np.asarray(table, float)).all() for table in tables)


def brackets(table, estimate=None):
    estimate = table.estimate if estimate is None else estimate
    inside = (table.lower <= estimate) & (estimate <= table.upper)
    return inside.all() and (table.lower < table.upper).all()


def check_coefficients(fit, options):
    parts = [name.partition("_")[0] for name in options if name != "method"]
    inflated = "inflated" in fit.likelihood.name
    for part in ["mean", *parts]:
        table = fit.coefficients(part)
        unbounded = ["df", "lower", "upper"] if part == "zero" and inflated else ["df"]
        assert finite(table.drop(columns=unbounded)) and brackets(table), part
        assert ((table.pvalue < 0.05) == (table.lower * table.upper > 0)).all()
        assert (table.df >= 1).all()
    assert np.diag(fit.cov_params()) == approx(fit.bse.to_numpy() ** 2)
    assert finite(fit.llf, fit.aic, fit.bic, fit.deviance, fit.null_deviance)
    assert "nan" not in str(fit.summary()).lower().replace("determinant", "")


def check_tests(fit):
    dropped, added = fit.drop1(), fit.anova()
    assert finite(dropped.pvalue, added.pvalue, added.deviance)
    assert dropped.pvalue["x"] == approx(added.pvalue["x"], rel=1e-3)
    name = fit.params.index[int(fit.params.index[0] != "x")]
    wald = fit.conf_int(names=[name])
    profile = fit.conf_int(method="profile", names=[name])
    assert finite(profile) and brackets(profile, fit.params[name])
    width = (wald.upper - wald.lower).item()
    assert np.abs(profile - wald).to_numpy().max() < 0.3 * width
    if dropped.df["x"] == 1:
        assert (dropped.pvalue["x"] < 0.05) == (profile.prod(axis=1).item() > 0)


def check_rows(fit, data, categorical):
    new = data[:2].assign(a=[0, 99])
    for rows in (new, new.drop(columns=["a", "b", "h"])):
        limits = fit.predict_interval(rows)
        assert finite(limits) and brackets(limits) and (limits.se > 0).all()
        assert limits.estimate.to_numpy() == approx(np.ravel(fit.predict(rows)))
    if not categorical:
        wider = fit.predict_interval(new, kind="observation")
        assert finite(wider) and (wider.lower < wider.upper).all()
        assert (wider.se > fit.predict_interval(new).se).all()
    kinds = ("response", "pearson", "deviance", "quantile")
    assert finite(*map(fit.residuals, kinds))
    assert 0.6 < fit.residuals("quantile").std() < 1.25
    assert (fit.residuals() ** 2).sum() == approx(fit.deviance)
    influence = fit.influence()
    assert finite(influence) and influence.leverage.between(0, 1).all()
    draws = fit.simulate(20, seed=0).to_numpy(float)
    assert finite(draws) and np.mean(draws) == approx(data.y.mean(), rel=0.7, abs=0.4)
    means = fit.means("x", values=[0, 1])
    assert finite(means) and brackets(means)
    assert brackets(fit.compare("x", values=[0, 1]))


def check_groups(fit):
    for table in fit.random_effects.values():
        assert finite(table) and brackets(table)
    for matrix in fit.group_covariance.values():
        assert np.linalg.eigvalsh(matrix).min() > -1e-9


def check(response, terms, options):
    data = study(
        response, (8, 2, 6), crossed=0.6 * ("h" in terms), slope=0.4 * ("x" in terms)
    )
    if not terms:
        data = study(response, (8, 2, 10), sd=(0, 0))
    fit = response.fit(" + ".join(filter(None, ["y ~ x", terms])), data, **options)
    check_coefficients(fit, options)
    check_tests(fit)
    check_rows(fit, data, response.family in CATEGORIES)
    if terms:
        check_groups(fit)
    if options.get("method") == "ml":
        same = {name: value for name, value in options.items() if name != "method"}
        assert fit.llf > response.fit("y ~ x", data, **same).llf - 1e-4
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


def label(value):
    return "-".join(map(str, value.values())) if isinstance(value, dict) else str(value)


@pytest.mark.parametrize(
    ("response", "options"), [(r, o) for r in ALONE for o in formulas(r)], ids=label
)
def test_independent_rows(response, options):
    check(response, "", options)


@pytest.mark.parametrize(("response", "terms", "options"), SAMPLE, ids=label)
def test_hierarchies(response, terms, options):
    check(response, terms, options)


@pytest.mark.parametrize(
    ("family", "terms", "options", "message"),
    [
        ("student_t", "(1|a)", {}, "Student t.*random terms"),
        ("multinomial", "(1|a)", {}, "multinomial.*random terms"),
        ("negative_binomial", "(1|a)", {"method": "eql"}, "eql"),
        ("ordinal", "(1|a)", {"method": "eql"}, "eql"),
        ("poisson", "(1|a)", {"method": "eql", "zeros": "hurdle"}, "eql.*zeros"),
        ("poisson", "(1|a)", {"dispersion": "pearson"}, "pearson"),
        ("poisson", "(1|a)", {"dispersion": "~ z"}, "poisson.*no dispersion"),
        ("ordinal", "1", {"dispersion": "~ z"}, "ordinal.*no dispersion"),
        ("multinomial", "1", {"dispersion": "~ z"}, "multinomial.*no dispersion"),
        ("negative_binomial", "1", {"dispersion": 2}, "dispersion=2"),
        ("normal", "1", {"dispersion": "~ (1|a)"}, "dispersion.*no random term"),
        ("normal", "1", {"zeros": "hurdle"}, "zeros="),
        ("poisson", "1", {"zeros": "truncated"}, "truncated count cannot be 0"),
        ("poisson", "1", {"zero_formula": "~ z"}, "zero_formula= needs"),
        ("poisson", "1", {"zeros": "hurdle", "link": "sqrt"}, "log link"),
    ],
)
def test_what_cannot_work_is_refused_by_name(family, terms, options, message):
    data = study(Response("poisson", "log"))
    with pytest.raises(ValueError, match=message):
        (gt.hglm if "|" in terms else gt.glm)(f"y ~ {terms}", data, family, **options)


if __name__ == "__main__":
    import warnings

    warnings.simplefilter("error")
    for case in hierarchies():
        print(*map(label, case), flush=True)
        check(*case)
