"""From a formula and checked rows to the model matrix.

formulaic parses the formula into terms, `expressions` finds the value of each
variable, and `coding` turns those values into columns.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmtext.algebra.matrix import ModelMatrix
from glmtext.arrays import quiet
from glmtext.data.coding import Codes, blocks
from glmtext.data.columns import as_frame, column, headers
from glmtext.data.expressions import Expression, Labelled
from glmtext.data.names import alias, aliased, mentioned, restored, title, wrapped
from glmtext.data.rows import Rows, read_columns, read_rows
from glmtext.messages import DataError, shown, warn

DOT = re.compile(r"(?<=[~+(*:])\s*\.(?=\s*(?:[-+)*:^]|$))")


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula: its response, its terms and the columns that they use."""

    text: str
    response: str  # as code
    terms: tuple[Codes, ...]  # the intercept, which multiplies nothing, first
    covariates: tuple[str, ...]
    labels: tuple[str, ...]  # columns wrapped in C()

    @property
    def intercept(self) -> bool:
        """Whether the model has one."""
        return () in self.terms

    def droppable(self) -> list[str]:
        """The terms that are not part of an interaction."""
        terms = [term for term in self.terms if term]
        return [title(*t) for t in terms if not any({*t} < {*u} for u in terms)]

    def read(self, data: Any, support: str, **options: Any) -> Rows:
        """`read_rows` for the formula's columns, besides any that `options` name."""
        options["covariates"] = self.covariates + options.get("covariates", ())
        options["groups"] = self.labels + options.get("groups", ())
        rows = read_rows(data, self._response, support, **options)
        for name in self.covariates + self.labels:
            values = rows.groups[name] if name in self.labels else rows.covariates[name]
            if isinstance(values, pd.Categorical) and len(values.categories) == 1:
                level = shown(values.categories[0])
                warn(f"Column {name!r} has only one level, {level}, so no effect.")
        return rows

    def _response(self, rows: Rows) -> pd.Series:
        """The response in every row. Transforms learn from the rows that will stay."""
        code = self.response
        names = mentioned(code)
        if code == alias(names[0]):
            return column(rows.frame, names[0])
        if code == f"C({alias(names[0])})":
            return column(rows.frame, names[0]).astype("category")
        own = read_columns(rows.frame, {}, names, wrapped(code))
        counts = np.where(own.complete & rows.complete & ~rows.idle, rows.repeats, 0)
        y = Expression(code, replace(own, frequency=counts), []).evaluate()
        if isinstance(y, dict):
            raise DataError(f"The response, {title(code)}, must be a single column.")
        y = rows.series(y.values if isinstance(y, Labelled) else y, title(code))
        return y.where(own.complete & ~y.isin([-np.inf, np.inf]))

    @quiet
    def matrix(self, rows: Rows, like: ModelMatrix | None = None) -> ModelMatrix:
        """The model matrix of these rows; for new rows, coded `like` the fit's."""
        lessons = like.spec if like else {code: [] for code in chain(*self.terms)}
        values = {c: Expression(c, rows, lessons[c]).evaluate() for c in lessons}
        columns = tuple(blocks(self.terms, values, len(rows)))
        return ModelMatrix(len(rows), columns, lessons)


def parse(text: str, data: Any, **roles: str | None) -> Formula:
    """Parse `text`. A dot stands for the columns of `data` that have no role."""
    if not isinstance(text, str):
        raise DataError('The formula comes first, as a string such as "y ~ x".')
    names = headers(data)
    code = aliased(text, frozenset(names))
    if DOT.search(code):
        taken = [*mentioned(code.partition("~")[0]), *roles.values()]
        others = " + ".join(alias(name) for name in names if name not in taken)
        code = DOT.sub(f"({others or 1})", code)
    formula = _parse(text, code)
    for name in mentioned(code):  # even one that is only subtracted
        if name not in names:
            column(as_frame(data), name)  # says why it is absent
    return formula


@lru_cache(maxsize=256)
def _parse(text: str, code: str) -> Formula:
    """Besides what formulaic cannot read, refuse what cannot have been meant."""
    from formulaic.parser.algos.tokenize import tokenize

    (response,), *terms = _terms(text, code)
    for base, operator in pairwise(restored(str(token)) for token in tokenize(code)):
        if operator in ("^", "**") and base != ")":
            raise DataError(
                f"In a formula, {operator} crosses terms, and {base} crossed "
                f"with itself is unchanged. For a square, write I({base}**2)."
            )
    variables = list(chain(*terms))
    for variable in (response, *variables):
        if not mentioned(variable):
            raise DataError(f"The data have no column {variable!r}.")
    if response in variables:
        raise DataError(f"{restored(response)} is on both sides of the formula.")
    labels = dict.fromkeys(chain(*map(wrapped, variables)))
    used = {k: None for v in variables for k in mentioned(v) if k not in wrapped(v)}
    return Formula(text, response, tuple(terms), tuple(used), tuple(labels))


def _terms(text: str, code: str) -> list[Codes]:
    """The one term on the left of the tilde, and then those on its right."""
    import formulaic

    try:
        parsed = formulaic.Formula(code)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        cause = restored(str(error).splitlines()[0])
        hint = "A name with spaces or symbols needs back quotes: `dose (mg)`."
        hint = "Random terms such as (1|g) belong in gt.hglm." if "|" in text else hint
        message = f"The formula {text!r} cannot be read. {cause} {hint}"
        raise DataError(message) from None
    sides: Any = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        terms = [tuple(f.expr for f in t.factors if f != "1") for t in chain(*sides)]
        if len(sides[0]) == 1 and len(terms[0]) == 1:
            return terms
    raise DataError(
        f'The formula {text!r} must have the form "response ~ terms", with one '
        "response. Numbers of trials go in trials=, and (1|g) in gt.hglm."
    )
