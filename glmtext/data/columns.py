"""One column of the caller's frame, read as numbers or as labels, or refused."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_integer, is_scalar

from glmtext.arrays import Array
from glmtext.data import diagnoses
from glmtext.messages import DataError, listed, shown

LARGEST = 1e100  # beyond it, and below its reciprocal, sums of squares overflow
#: Kinds of column, as `infer_dtype` names them.
REAL = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
TEXT = ("categorical", "string", "bytes", "mixed", "mixed-integer", "interval")
DATES = ("date", "datetime", "datetime64", "period")
NO_DATES = "no dates"
ZONED = "times with a zone; convert it with pd.to_datetime and .dt.tz_localize"


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame that later changes to `data` cannot reach."""
    if isinstance(data, pd.DataFrame):  # pandas 3 copies a column when it is changed
        return data.copy(deep=pd.__version__.startswith("2."))
    if hasattr(data, "iter_columns"):
        data = {c.name: _from_polars(c) for c in data.iter_columns()}
    if not isinstance(data, Mapping):
        kinds = "a pandas or polars data frame, or a dict of columns"
        raise DataError(f"data must be {kinds}, not of type {type(data).__name__}.")
    if all(map(is_scalar, data.values())):
        return pd.DataFrame([data])
    return pd.DataFrame({name: _exact(values) for name, values in data.items()})


def _from_polars(values: Any) -> Any:
    kind = values.dtype
    if type(kind).__name__ == "Enum":
        return pd.Categorical(values.to_list(), kind.categories.to_list(), ordered=True)
    lossy = kind.is_integer() and (values.has_nulls() or "128" in str(kind))
    return values.to_list() if lossy or kind.is_nested() else values.to_numpy()


def _exact(values: Any) -> Any:
    """Integers with a gap would become floats, which merges long identifiers."""
    items = values if isinstance(values, list) else ()
    is_long = any(is_integer(x) and abs(x) > 2**53 for x in items)
    return np.array(values, object) if is_long else values


def headers(data: Any) -> list[str]:
    """The names of the columns, as text."""
    if isinstance(data, Mapping | pd.DataFrame):
        return [str(name) for name in data]
    return data.columns if hasattr(data, "iter_columns") else headers(as_frame(data))


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The named column, or the likely reason why it is not there."""
    if not is_scalar(name):
        kind = type(name).__name__
        raise DataError(f"Give the name of one column, not a value of type {kind}.")
    if name not in frame.columns:
        if name not in (names := headers(frame)):
            cause = diagnoses.why_absent(frame, str(name))
            raise DataError(f"The data have no column {shown(name)}.{cause}")
        name = frame.columns[names.index(name)]  # 2020 is a number in a spreadsheet
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise DataError(f"The data have several columns, or headings, named {name!r}.")
    if isinstance(values.dtype, pd.ArrowDtype) and "dictionary" in values.dtype.name:
        categories = values.array.__arrow_array__().to_pandas()
        return categories.set_axis(values.index).rename(name)
    return values


def refuse(values: pd.Series, bad: Any, reason: str) -> None:
    """Raise at the first row where `bad` holds, naming column, row and value."""
    if count := np.count_nonzero(bad):
        first = int(np.argmax(bad))
        row = shown(values.index[first])
        if not values.index.is_unique:
            row += f" (position {first})"
        others = f" In all, {count:,} rows have this fault." if count > 1 else ""
        cell = f"Column {shown(values.name)} has {shown(values.iloc[first])}"
        raise DataError(f"{cell} in row {row}: {reason}.{others}")


def numbers(values: pd.Series) -> Array:
    """The column as floats, NaN where missing. Dates count days from 1970."""
    kind = infer_dtype(values)
    if kind in DATES:
        dates = values.infer_objects().dt.start_time if kind == "period" else values
        values = pd.to_datetime(dates, utc=True) - pd.Timestamp(0, tz="UTC")
    if kind in (*DATES, "timedelta", "timedelta64"):
        values = pd.to_timedelta(values) / pd.Timedelta(days=1)
    elif kind in TEXT:
        text = values.astype(str).str.strip()
        parsed = pd.to_numeric(text, errors="coerce")
        unread = parsed.isna() & values.notna() & (text != "")
        refuse(values, unread, f"that is not a number. {diagnoses.ADVICE}")
        values = parsed
    elif kind not in REAL:
        refuse(values, values.notna(), "that is not a real number")
    plain = isinstance(values.dtype, np.dtype) and values.dtype.kind != "O"
    x = values.to_numpy(float) if plain else values.to_numpy(float, na_value=np.nan)
    if not x @ x < LARGEST**2:  # one quick pass clears most columns
        refuse(values, np.isinf(x), "values must be finite")
        refuse(values, np.abs(x) > LARGEST, "that is too large; use larger units")
    return x


def time_kind(values: pd.Series) -> str:
    """Whether the column holds dates, in words that tell how to make others like it."""
    if infer_dtype(values) not in DATES:
        return NO_DATES
    if getattr(values.iloc[values.notna().argmax()], "tzinfo", None):
        return ZONED
    return "dates with no time zone; convert it with pd.to_datetime"


def dated(value: Any, like: pd.Series) -> Any:
    """Text such as 2020-03-01 stands for a date, in the zone of a column of dates."""
    is_iso = isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value)
    if not is_iso or time_kind(like) == NO_DATES:
        return value
    return pd.Timestamp(value, tz=getattr(like.dropna().iloc[0], "tzinfo", None))


def labels(values: pd.Series) -> pd.Categorical:
    """The column as levels, sorted unless it has an order. Blank is missing."""
    coded = values.array
    if not isinstance(coded, pd.Categorical):
        coded = pd.Categorical.from_codes(*_factorised(values), validate=False)
    text = coded.categories.tolist() if infer_dtype(values) in TEXT else []
    blank = [label for label in text if isinstance(label, str) and not label.strip()]
    return coded.remove_categories(blank) if blank else coded


def _factorised(values: pd.Series) -> tuple[Array, Any]:
    """Codes and sorted levels. Integers in a short range need no hash table."""
    if values.dtype == np.int64 and len(x := values.to_numpy()):
        low = int(x.min())
        if int(x.max()) - low < 4 * len(x):
            x = x - low
            present = np.bincount(x) > 0
            return (present.cumsum() - 1).take(x), np.flatnonzero(present) + low
    try:
        codes, levels = values.factorize(sort=True)
    except TypeError:
        refuse(values, values.notna(), "that cannot be a label")
    levels = levels.infer_objects()
    levels = np.asarray(levels) if levels.dtype.kind in "biuf" else levels
    if levels.dtype.kind == "f":
        vague = np.flatnonzero(~(np.spacing(np.abs(levels)) <= 1))
        reason = "a float so large is not exact; read the column with dtype=str"
        refuse(values, np.isin(codes, vague), reason)
        if np.all(levels % 1 == 0):  # a gap turns 1 into 1.0
            levels = levels.astype(np.int64)
        elif levels.itemsize < 8:  # 0.1, and not 0.10000000149
            levels = levels.astype(str).astype(float)
    return codes, levels


def recoded(values: pd.Series, fitted: Any, is_open: bool = False) -> pd.Categorical:
    """The column in the `fitted` levels. If they are open, others are added last."""
    coded = labels(values)
    known = fitted.categories
    old, new = (x * 1 if x.dtype == bool else x for x in (known, coded.categories))
    places = old.get_indexer(new)  # True matches 1
    unseen = coded.categories[places < 0]
    if len(unseen) and is_open:
        diagnoses.warn_of_near_groups(str(values.name), unseen, known)
        places[places < 0] = len(known) + np.arange(len(unseen))
        fitted = pd.CategoricalDtype(known.append(unseen))
    elif len(unseen):
        reason = f"the fit has no such level, only {listed(known)}"
        refuse(values, coded.isin(unseen), reason)
    return pd.Categorical.from_codes(np.append(places, -1)[coded.codes], dtype=fitted)


def combined(first: pd.Categorical, *others: pd.Categorical) -> Array:
    """A code for each combination of labels that occurs, in their order."""
    codes = first.codes.astype(np.intp)
    for other in others:
        codes = pd.factorize(codes * len(other.categories) + other.codes, True)[0]
    return codes


def covariate(values: pd.Series) -> Array | pd.Categorical:
    """Numbers or labels, as the column's type says; never numbers typed as text."""
    if infer_dtype(values) not in TEXT:
        x = numbers(values)  # its first rows usually show that it is not too small
        if x[:100] @ x[:100] < LARGEST**-2 and not np.any(np.abs(x) > 1 / LARGEST):
            refuse(values, np.abs(x) > 0, "that is too small; use smaller units")
        return x
    coded = labels(values)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        refuse(values, *diagnoses.mistyped(values, coded))
    return coded
