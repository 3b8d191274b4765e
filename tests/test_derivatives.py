"""Scores and informations against differences of the log-likelihood."""

import numpy as np
import pytest
from direct import CONTINUOUS, MIXTURES, NORMAL, POISSON, Response, study
from pytest import approx

POSITIVE = ["log", "identity", "inverse", "inverse_squared", "sqrt"]
CHANCES = ["logit", "probit", "cloglog"]
LINKS = {
    **dict.fromkeys([*CONTINUOUS, "poisson", "negative_binomial"], POSITIVE),
    **dict.fromkeys(["binomial", "beta_binomial"], [*CHANCES, "log", "identity"]),
    "ordinal": CHANCES,
    "multinomial": ["logit"],
}
ROWS = [Response(family, link) for family in LINKS for link in LINKS[family]] + [
    Response(family, "log", zeros=zeros)
    for family in ("poisson", "negative_binomial")
    for zeros in ("inflated", "hurdle", "truncated")
]


def differences(objective, at, steps):
    """The score and the information that the deviance and the score imply."""
    pairs = [(objective(at + h), objective(at - h)) for h in np.diag(steps)]
    score = np.array([down.deviance - up.deviance for up, down in pairs]) / 4 / steps
    return score, np.array([down.score - up.score for up, down in pairs]).T / 2 / steps


def moved_estimates(fit, objective):
    """A point near the maximum, and the standard error of each of its parameters."""
    errors = np.abs(objective(fit.theta).information.toarray().diagonal()) ** -0.5
    errors = np.minimum(errors, 0.1 + np.abs(fit.theta))
    return fit.theta + 0.3 * errors * np.cos(np.arange(len(errors))), errors


@pytest.mark.parametrize("response", ROWS, ids=str)
@np.errstate(all="ignore")
def test_every_row_likelihood(response):
    usual = LINKS[response.family][0]
    data = study(response._replace(link=usual), (30, 3), sd=[0.2])
    data["x"] = np.sign(data.x)
    choices = [{}]
    if response.family in CONTINUOUS + MIXTURES:
        choices.append({"dispersion": "~ z"})
    if response.zeros in ("inflated", "hurdle"):
        choices[-1]["zero_formula"] = "~ z"
    if response.family in ("poisson", "negative_binomial", "gamma"):
        choices[0]["exposure"] = "n"
    for options in choices:
        fit = response.fit("y ~ x", data, **options)
        model = fit.objective
        at, errors = moved_estimates(fit, model)
        point, unit = model(at), np.outer(errors, errors)
        score, information = differences(model, at, 1e-4 * errors)
        assert point.score * errors == approx(score * errors, abs=1e-6)
        assert point.information.toarray() * unit == approx(
            information * unit, abs=1e-6
        )


CONJUGATE = POISSON._replace(random="conjugate")
INTEGRALS = [
    (NORMAL, "(x|a) + (1|h)", {}),
    (NORMAL, "(1|a/b)", {"dispersion": "~ z"}),
    (CONJUGATE, "(1|a)", {}),
    (CONJUGATE, "(1|a/b)", {}),
    (CONJUGATE, "(1|a) + (1|h)", {}),
    (POISSON, "(x|a) + (1|b)", {}),
    (POISSON._replace(zeros="inflated"), "(1|a)", {"zero_formula": "~ z"}),
    (Response("binomial", "logit", "conjugate"), "(1|a/b)", {}),
    (Response("binomial", "probit"), "(x|a) + (1|h)", {}),
    (Response("gamma", "log", "conjugate"), "(1|a)", {"dispersion": "~ z"}),
    (Response("gamma", "log", "conjugate"), "(1|a) + (1|h)", {}),
    (Response("negative_binomial", "log"), "(x|a)", {}),
    (Response("beta_binomial", "logit"), "(1|a) + (1|h)", {}),
    (Response("ordinal", "logit"), "(1|a/b)", {}),
]


@pytest.mark.parametrize(("response", "terms", "options"), INTEGRALS, ids=str)
@np.errstate(all="ignore")
def test_every_integral(response, terms, options):
    """In units of standard errors, which need the information only to 3%."""
    data = study(response, (10, 2, 4), crossed=0.6, slope=0.4 * ("x" in terms))
    fit = response.fit(f"y ~ x + {terms}", data, **options)
    objective = fit.objective
    at, errors = moved_estimates(fit, objective)
    point, unit = objective(at), np.outer(errors, errors)
    score, information = differences(objective, at, 1e-2 * errors)
    within = 0.02 if "propagation" in fit.integration else 1e-3
    assert point.score * errors == approx(score * errors, abs=within)
    observed = objective.observed(point).toarray()
    assert observed * unit == approx(information * unit, abs=0.03)
