"""The value of one variable of a formula, such as x, np.log(x) or C(g, contr.sum).

An expression may use only what is listed here: operations that take one row at a
time, and the `transforms`, which remember the fitted rows.
"""

import ast
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmtext.arrays import Array
from glmtext.data import columns
from glmtext.data.names import CONTRASTS, mentioned, restored, title, wrapped
from glmtext.data.rows import Rows
from glmtext.data.transforms import SUMMARIES, TRANSFORMS
from glmtext.messages import DataError, shown

LOGIC: Any = {ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.Invert: np.invert}
OPERATORS: Any = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv},
    **{ast.Mod: operator.mod, ast.Pow: operator.pow, ast.USub: operator.neg},
    **{ast.Eq: operator.eq, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.NotEq: operator.ne, ast.Gt: operator.gt, ast.GtE: operator.ge},
}
#: Besides numpy's universal functions. The first few need no "np.".
BARE = ("log", "log2", "log10", "exp", "exp2", "abs", "round")
NUMPY = ("where", "clip", "round", "isin", "digitize", "linspace", "pi", "e", "inf")
METHODS = ("abs", "clip", "round", "isin", "between", "astype", "str")
PYTHON = {"I": lambda x: x, "int": int, "float": float, "bool": bool, "str": str}
#: What to write in place of a function from another language.
INSTEAD = {
    "offset": "Name an offset with offset= or exposure=, not as a term.",
    "cbind": "Give the successes as the response, and name a column with trials=.",
    "relevel": "Write C(column, contr.treatment('level')).",
    **dict.fromkeys(["factor", "as.factor"], "Write C(column)."),
    **dict.fromkeys(["s", "cr", "cs", "cc"], "For a spline, write ns(x, df=4)."),
}
ADVICE = (
    "A formula may use C, I, center, scale, poly, bs, ns, summaries such as x.mean(), "
    "and numpy's functions of one row, such as np.sqrt(x). For others, add a column."
)
JOIN = "Truths are joined by &, | and ~, as in (x > 1) & ~g.isin(['a', 'b'])."
POWER = "A power is written x**2, not x^2."
parsed = cache(partial(ast.parse, mode="eval"))


class Labelled(NamedTuple):
    """A factor, and the contrasts that were asked for."""

    values: pd.Categorical
    contrasts: Any = None


class Expression:
    """`code` in these rows. A fit adds to `lessons`, and new rows go by the fit's."""

    def __init__(self, code: str, rows: Rows, lessons: list[Any]) -> None:
        self.code = code
        self.rows = rows
        self.lessons = lessons
        self.recalled = iter(lessons) if lessons else None

    def evaluate(self) -> Any:
        """An array of numbers or truths, a dict of such columns, or a factor."""
        try:
            x = self._value(parsed(self.code).body)
            if isinstance(x, Labelled | dict):
                return x
            if np.shape(x) != (len(self.rows),):
                raise ValueError("It must give one value for each row.")
            if x.dtype.kind not in "biuf":  # text, say
                return self._labelled(x)
        except DataError:
            raise
        except Exception as error:  # numpy and pandas refuse in many ways
            cause = f"{title(self.code)} cannot be evaluated. {restored(str(error))}"
            raise DataError(cause) from error
        self._refuse(x, ~np.isfinite(x))
        return x if x.dtype == bool else _number(x)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                if isinstance(value, str):  # a date keeps the zone of the fitted rows
                    return self._learn(lambda *_: self._text(value), self.rows.repeats)
                return value
            case ast.Name(code) if mentioned(code):
                return self._column(*mentioned(code))
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item) for item in items]
            case ast.UnaryOp(op, x):
                return self._operate(type(op), self._value(x))
            case ast.BinOp(x, op, y) | ast.Compare(x, [op], [y]):
                return self._operate(type(op), self._value(x), self._value(y))
            case ast.Call(ast.Attribute(_, "isin"), [*_, ast.Name()]):
                raise ValueError("isin takes a list of values, not a column.")
            case ast.Call(function, arguments, keywords):
                options = {str(k.arg): self._value(k.value) for k in keywords}
                values = map(self._value, arguments)
                return _plain(self._value(function)(*values, **options))
            case ast.Attribute(ast.Name(code), "dt") if mentioned(code):
                dates = columns.column(self.rows.frame, *mentioned(code))
                return dates.iloc[self.rows.kept].dt
            case ast.Attribute(ast.Attribute(_, "dt" | "str") as accessor, name):
                return _plain(getattr(self._value(accessor), name))
            case ast.Attribute(x, name) if name in METHODS and _has_column(x):
                return getattr(pd.Series(self._value(x)), name)
            case ast.Attribute(x, name) if name in SUMMARIES and _has_column(x):
                return partial(self._transform, SUMMARIES[name], self._value(x))
            case ast.Name() | ast.Attribute():
                return self._function(ast.unparse(node))
        raise ValueError(f"{JOIN} {ADVICE}")

    def _text(self, text: str) -> Any:
        """Beside a column of dates, a date is a level or counts days, as that does."""
        for name in mentioned(self.code):
            date = columns.dated(text, columns.column(self.rows.frame, name))
            if date is not text:
                is_level = name in wrapped(self.code)
                return date if is_level else columns.numbers(pd.Series([date]))[0]
        return text

    def _column(self, name: str) -> Any:
        if name in wrapped(self.code):
            return self.rows.groups[name]
        x = self.rows.covariates[name]
        for c in _decimals(self.code) if isinstance(x, np.ndarray) else ():
            x = np.where(np.abs(x) == np.float32(c), np.copysign(c, x), x)
        labels = self.rows.groups.get(name)
        is_truth = labels is not None and labels.categories.dtype == bool
        return x == 1 if is_truth and isinstance(x, np.ndarray) else x

    def _function(self, name: str) -> Any:
        from formulaic.transforms import TRANSFORMS as THEIRS

        root, _, rest = (f"np.{name}" if name in BARE else name).partition(".")
        found = vars(np).get(rest) if root == "np" else None
        if name in TRANSFORMS:
            return partial(self._transform, TRANSFORMS[name])
        if isinstance(found, np.ufunc) and not found.signature:
            return partial(self._apply, found)
        if root == "np" and rest in NUMPY:
            return found
        if root in ("contr", *CONTRASTS):
            return getattr(THEIRS[root], rest) if rest else THEIRS[root]
        if name in (own := PYTHON | {"C": self._labelled}):
            return own[name]
        advice = INSTEAD.get(name, ADVICE)
        raise DataError(f"A formula has no function {restored(name)!r}. {advice}")

    def _operate(self, op: Any, *operands: Any) -> Any:
        if op in OPERATORS:
            return self._apply(OPERATORS[op], *operands)
        if op in LOGIC and all(np.asarray(x).dtype == bool for x in operands):
            return LOGIC[op](*operands)
        raise ValueError(POWER if op is ast.BitXor else JOIN)

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Arithmetic, in which a truth is 0 or 1, or a comparison."""
        if len(operands) != getattr(function, "nin", len(operands)):
            raise ValueError(f"{function.__name__} has the wrong number of arguments.")
        result = function(*map(_number, operands))
        if np.asarray(result).dtype == bool:
            for x in filter(np.ndim, operands):  # NaN > 0 would pass for False
                self._refuse(x, pd.isna(x))
        return result

    def _transform(self, function: Any, x: Any, *arguments: Any, **options: Any) -> Any:
        if not (isinstance(x, np.ndarray) and x.dtype.kind in "biuf"):
            raise ValueError("It needs one column of numbers.")
        self._refuse(x, ~np.isfinite(x))
        return function(self._learn, _number(x), *arguments, **options)

    def _learn(self, statistic: Callable[[Any, Array], Any], x: Any) -> Any:
        if self.recalled is not None:
            return next(self.recalled)
        counts = self.rows.repeats  # 0 in a row that is going to be dropped
        used = slice(None) if self.rows.frequency is None else counts > 0
        self.lessons.append(statistic(x[used], counts[used]))
        return self.lessons[-1]

    def _labelled(self, x: Any, contrasts: Any = None, *, levels: Any = None) -> Any:
        if not isinstance(x, pd.Categorical):
            x = columns.labels(self.rows.series(x, title(self.code)))
        self._refuse(x, x.codes < 0)
        known = self._learn(lambda x, _: x.dtype, x)
        known = known if levels is None else pd.CategoricalDtype(levels)
        if not known.categories.equals(x.categories):
            x = columns.recoded(self.rows.series(x, title(self.code)), known)
        return Labelled(x, contrasts)

    def _refuse(self, x: Any, bad: Array) -> None:
        """Refuse log(0) and the like, naming the values that went in."""
        if bad.any() and (bad := bad & (self.rows.repeats > 0)).any():
            cells = {name: self._column(name)[bad][0] for name in mentioned(self.code)}
            cause = " and ".join(f"{name} is {shown(cells[name])}" for name in cells)
            values = self.rows.series(x, title(self.code))
            columns.refuse(values, bad, f"it must be finite, but there {cause}")


@cache
def _decimals(code: str) -> list[float]:
    """Those in the code. A column that was stored as float32 must still equal 0.2."""
    values = (getattr(node, "value", None) for node in ast.walk(parsed(code)))
    return [value for value in values if isinstance(value, float)]


def _has_column(node: ast.expr) -> bool:
    return bool(mentioned(ast.unparse(node)))


def _plain(x: Any) -> Any:
    if isinstance(x, pd.Series):
        return x.array if x.dtype == "category" else x.to_numpy()
    return x


def _number(x: Any) -> Any:
    is_whole = isinstance(x, np.ndarray) and x.dtype.kind in "biu"
    return x.astype(float) if is_whole else x
