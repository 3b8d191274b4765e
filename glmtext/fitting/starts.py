"""From no starting values to the highest maximum of a model: chapters 5 and 13."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from glmtext.arrays import Array, runs
from glmtext.fitting.model import Model
from glmtext.fitting.newton import FREE, Hold, Point, made_positive
from glmtext.fitting.search import highest
from glmtext.likelihoods.categories import Ordinal
from glmtext.likelihoods.exponential import Exponential
from glmtext.likelihoods.student_t import StudentT
from glmtext.messages import ConvergenceError

SAMPLE = 20_000  # rows enough for starting values


def maximum(model: Model, hold: Hold = FREE) -> Point:
    """The best of the maxima reached from each start that is worth trying.

    `Model.maximise` runs `irls`. `highest` matters only if there is a variance.
    """
    rows, found, failure = model.likelihood, [], None
    for start in _starts(model, hold):
        try:
            found.append(highest(model, model.maximise(start, hold), hold))
        except ConvergenceError as error:
            failure = error
            continue
        if settled := _one_peak(model, found[-1]):
            break
    if not found:
        raise failure or ConvergenceError(
            f"No coefficients were found for which the {rows.link.name} link "
            "gives every row a valid mean. Add an intercept, or try another link."
        )
    best = min(found, key=lambda point: point.deviance)
    if hold.contrast is not None:
        return best
    if not settled or isinstance(rows, StudentT):
        for start in _shaken(model, best.theta):
            best = _better(model, best, start, 1e-7 * best.unit)
    for j, x in enumerate(model.designs):
        if j and x.width > 1 and rows.family.discrete and not rows.categories:
            chance = 2 * x.width  # what a corner that holds only zeros may gain by luck
            for start in _tilted(model, best.theta, j, chance):
                best = _better(model, best, start, chance + 2)
    return best


def _better(model: Model, best: Point, start: Array, margin: float) -> Point:
    """The maximum from another start, if its deviance is lower by this much."""
    with suppress(ConvergenceError):
        other = highest(model, model.maximise(start))
        best = other if other.deviance < best.deviance - margin else best
    return best


def student_maximum(model: Model, response: str) -> Point:
    """Student's likelihood grows without limit as df and the scale shrink together.

    If there is no maximum on the way there, we stop at one degree of freedom. The
    normal fit must beat that too, since a wild row can leave it a poor local maximum.
    """
    last = np.append(np.zeros(model.width - 1), 1)
    found: list[Point] = []
    for hold in (FREE, Hold(contrast=last, value=np.arcsinh(1))):
        if not found or found[0].theta[-1] == 0:
            with suppress(ConvergenceError):
                found.append(maximum(model, hold))
    if found:
        return min(found, key=lambda point: point.deviance)
    raise ConvergenceError(
        "The t likelihood has no maximum: it grows without limit as the scale "
        f"shrinks around rows of {response!r} that are fitted exactly. "
        "There are too many tied responses, or too few rows for the terms."
    )


def plain(model: Model) -> Model:
    """The GLM that is left without any further predictor."""
    x = model.likelihood
    rows = Exponential(x.family, x.link, x.y, x.precision, x.offset, x.exposure)
    return replace(model, likelihood=rows).given(model.designs[0], *model.known[:1])


def _starts(model: Model, hold: Hold = FREE) -> Iterator[Array]:
    """Valid parameters, the most promising first."""
    rows = model.likelihood
    if len(model) > 2 * SAMPLE and model.width < 100:
        with suppress(ConvergenceError, np.linalg.LinAlgError, StopIteration):
            yield from _from_a_sample(model)
    if rows.categories:
        start = np.zeros(model.width)
        if isinstance(rows, Ordinal):  # the thresholds that fit the totals
            counts = model.counted(rows.precision)
            totals = np.cumsum(np.bincount(rows.y.astype(int), counts))
            cuts = rows.link.link(totals[:-1] / totals[-1])
            start[model.places[1]] = cuts[1:] - cuts[0]
            start[0] = -np.mean(rows.shifted(cuts[0])) / model.designs[0].dense[0, 0]
        yield start
    elif len(model.designs) > 1 or not isinstance(rows, Exponential):
        own = None if hold.contrast is None else hold.contrast[model.places[0]]
        hold = hold._replace(contrast=own) if np.any(own) else FREE
        yield from _extended(model, maximum(plain(model), hold).theta)
    else:
        yield from _of_the_mean(model)


def _from_a_sample(model: Model) -> Iterator[Array]:
    """The fit to some of the rows, and a few steps on all with its information."""
    few = model.take(slice(None, None, min(max(len(model) // SAMPLE, 9), 21) | 1))
    rough = few.maximise(next(_starts(few)))
    if np.any(rough.unit / rough.information.pivots > (few.strides / 5) ** 2):
        return  # some level is barely in the sample
    best = theta = rough.theta
    gain = np.inf
    for _ in range(6 * (model.width > 8 and not model.likelihood.mixture)):
        score = np.sum([x.score(x.derivatives(theta).score) for x in model.blocks], 0)
        step = rough.information.solve(score) * len(few) / len(model)
        if not step @ score < gain / 20:
            yield best
            return
        best, theta, gain = theta, theta + step, step @ score
        if gain < 1e-4 * rough.unit:
            break
    yield theta


def _regress(model: Model, j: int, eta: Any) -> Array:
    """The coefficients of predictor j that come nearest to eta."""
    design, weight = model.designs[j], model.counted(1.0)
    return made_positive(design.gram(weight)).solve(design.transpose(weight * eta))


def _of_the_mean(model: Model) -> Iterator[Array]:
    """One step of Fisher's from the data themselves; then a flat fit."""
    rows, known = model.likelihood, sum(model.known[:1])
    share = 0.5 if rows.family.support == "proportion" else 0.1
    etas = rows.predictor(rows.pulled_in(share).y)
    loglik, right = 0.0, np.zeros(model.width)
    gram: Any = None
    places = runs(len(model), len(model.blocks[0]))
    for block, at in zip(model.blocks, places, strict=True):
        d = block.likelihood(etas[at], full=False)
        loglik += d.loglik.sum()
        working = d.expected * (etas[at] - sum(block.known[:1])) + d.score[0]
        right += block.score([working])
        gram = block.information({(0, 0): d.expected}) + gram
    if np.isfinite(loglik):
        yield made_positive(gram).solve(right)
    flat = rows.predictor(rows.typical()) - known
    yield _regress(model, 0, flat)
    if np.ptp(flat) > 0:  # an offset can push that out of range
        yield from (_regress(model, 0, end) for end in (flat.max(), flat.min()))


def _extended(model: Model, beta: Array) -> Iterator[Array]:
    """The plain GLM's coefficients, with each guess at the other parameters."""
    rows = model.likelihood
    mu = rows.inverse(plain(model).predictors(beta)[0])
    for guess in rows.guesses(mu, model.counted(1.0)):
        if rows.mixture:
            a = guess[-1]
            guess[-1] = np.arcsinh(np.sqrt(a)) if model.roots else np.log(a)
        others = [_regress(model, j, value) for j, value in enumerate(guess, 1)]
        yield np.concatenate([beta, *others])


def _one_peak(model: Model, point: Point) -> bool:
    """Whether there is no reason to look for a higher maximum."""
    rows = model.likelihood
    if isinstance(rows, StudentT):
        return point.theta[-1] != 0
    if rows.family.discrete or len(model) > SAMPLE:
        return True
    return bool(np.min(model.derivatives(point.theta).weight[0, 0]) >= 0)


def _wild(model: Model) -> Array:
    """Rows more than five interquartile ranges from some column's median."""
    x = model.designs[0].dense
    some = x[:, :: 1 + len(model) // 5000 | 1]
    low, middle, high = np.quantile(some, [0.25, 0.5, 0.75], axis=1, keepdims=True)
    return np.any((high > low) & (np.abs(x - middle) > 5 * (high - low)), axis=0)


def _tilted(model: Model, theta: Array, j: int, least: float) -> Iterator[Array]:
    """A start for an inflation or overdispersion at one end of a covariate's range.

    Where it has faded away, rows that need it have no pull on its logarithm. So each
    tail of those rows gets a score test in the parameter itself. The best is tried if
    its chi-squared exceeds `least`.
    """
    etas = model.predictors(theta)
    if not (faded := etas[j] < -3).any():
        return
    etas[j] = np.maximum(etas[j], -15)
    u = model.likelihood(*etas).score[j] * np.exp(-etas[j]) * faded
    best, depth = np.sqrt(least), None
    for column in filter(np.ptp, model.designs[j].toarray().T):
        cuts, place = np.unique(column, return_inverse=True)
        sums = np.array([np.bincount(place, model.counted(v)) for v in (u, u * u)])
        for side in (1, -1):
            total, squares = np.cumsum(sums[:, ::side], axis=1)
            if (z := total / np.sqrt(squares + 1e-300)).max() > best:
                best, cut = z.max(), cuts[::side][z.argmax()]
                depth = side * (cut - column) / column.std()
    if depth is not None:
        start = theta.copy()
        start[model.places[j]] = _regress(model, j, 3 * depth - 3)
        yield start


def _shaken(model: Model, theta: Array) -> Iterator[Array]:
    """Starts for a higher peak if single rows pin the fit, as under a gamma line.

    Reweighting the rows shakes the fit loose.
    """
    glm, beta, shakes = plain(model), theta[model.places[0]], []
    if len(model.designs) > 1:
        shakes = [np.where(wild, 1e-12, 1)] if (wild := _wild(model)).any() else []
    else:
        x, weight = model.designs[0], glm.counted(glm.derivatives(beta).expected)
        if np.max(weight * x.leverage(made_positive(x.gram(weight)))) > 0.9:
            shakes = list(np.random.default_rng(0).exponential(size=(8, len(model))))
    for shake in shakes:
        with suppress(ConvergenceError):
            start = replace(glm, count=glm.counted(shake)).maximise(beta).theta
            yield next(_extended(model, start)) if len(model.designs) > 1 else start
