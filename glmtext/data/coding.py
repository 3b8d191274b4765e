"""From the values of a formula's variables to the columns of its terms.

A factor has a column for each level, or is reduced to one fewer by contrasts. It is
reduced where the term without it is in the model already, so that no column repeats
what others span. The columns and their names are those that formulaic would give.

In treatment coding, a row has at most one entry in the columns of a, a:b or a:x. Such
a term can be held as a Factor, whatever its number of levels.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

import numpy as np

from glmtext.algebra.design import Factor
from glmtext.algebra.gram import check_cells, check_size
from glmtext.algebra.matrix import INTERCEPT, Block
from glmtext.arrays import Array
from glmtext.data.expressions import Labelled
from glmtext.data.names import title
from glmtext.messages import DataError

FEW_LEVELS = 8  # up to here, indicator columns are quicker than codes
WIDE = 40  # interactions with no more columns than this are simply written out

Codes = tuple[str, ...]  # a term: the variables that it multiplies


class Part(NamedTuple):
    """The columns of one variable. A factor's are not built until they are read."""

    names: list[str]
    columns: Iterable[Array]
    factor: Callable[[], Factor] | None = None  # all at once, if they are indicators


Pieces = list[list[Part]]  # a term's columns: the products of each list of parts


def blocks(terms: Iterable[Codes], values: dict[str, Any], n: int) -> Iterator[Block]:
    """The columns of the terms, given the value of each variable in n rows."""
    pieces = _expanded(terms, values)
    coded = _held_as_codes(pieces, n)
    for term in pieces:
        for parts in pieces[term]:
            parts = parts or [Part([INTERCEPT], [np.broadcast_to(1.0, n)])]
            names = _products("{}:{}".format, [part.names for part in parts])
            if term in coded:
                yield Block(title(*term), names, reduce(_crossed, map(_factor, parts)))
            else:
                columns = _products(np.multiply, [part.columns for part in parts])
                for name, column in zip(names, columns, strict=True):
                    yield Block(title(*term), [name], column)


def _expanded(terms: Iterable[Codes], values: dict[str, Any]) -> dict[Codes, Pieces]:
    """Each term, with a piece for each set of its factors that is not yet spanned."""
    spanned: set[frozenset[str]] = set()
    expanded = {}
    for term in terms:
        factors = [code for code in term if _is_factor(values[code])]
        numbers = frozenset(term).difference(factors)
        subsets = (c for k in range(len(factors) + 1) for c in combinations(factors, k))
        pieces: list[dict[str, bool]] = []
        for variables in map(numbers.union, subsets):
            if variables not in spanned:
                spanned.add(variables)
                _merge(pieces, dict.fromkeys(variables, True))
        parts = ([_part(c, values[c], p[c]) for c in term if c in p] for p in pieces)
        expanded[term] = list(parts)
    return expanded


def _is_factor(x: Any) -> bool:
    return isinstance(x, Labelled) or getattr(x, "dtype", None) == np.bool_


def _merge(pieces: list[dict[str, bool]], new: dict[str, bool]) -> None:
    """Add a piece, which says whether each variable is reduced.

    With g reduced, a + a:g spans the same as a:g with g in full, and gives way to it.
    """
    for old in pieces:
        for code in new.keys() - old.keys():
            if old | {code: True} == new:
                pieces.remove(old)
                return _merge(pieces, new | {code: False})
    pieces.append(new)


def _part(code: str, x: Any, reduced: bool) -> Part:
    name = title(code)
    if isinstance(x, dict):
        return Part([f"{name}[{k}]" for k in x], x.values())
    if not isinstance(x, Labelled):  # a reduced truth is its own indicator
        return Part([name], [x]) if reduced else _indicators(name, x, [False, True])
    codes, levels = x.values.codes, x.values.categories.tolist()
    if not reduced or x.contrasts is None:
        return _indicators(name, codes, levels, 0 if reduced else None)
    try:
        return _contrasts(name, codes, levels, x.contrasts)
    except (AttributeError, TypeError, ValueError) as error:
        cause = f"The contrasts of {name} must be like contr.sum, and suit its levels."
        raise DataError(f"{cause} {error}") from None


def _indicators(name: str, codes: Array, levels: list[Any], base: Any = None) -> Part:
    """A column for each level, but for the one in position `base`."""
    size = len(levels)
    keep = np.arange(size) != base
    kept = np.flatnonzero(keep).tolist()
    names = [f"{name}[{'' if base is None else 'T.'}{levels[k]}]" for k in kept]
    columns = (codes == k for k in kept)
    return Part(names, columns, lambda: Factor(codes.astype(int), size).select(keep))


def _contrasts(name: str, codes: Array, levels: list[Any], contrasts: Any) -> Part:
    from formulaic.transforms.contrasts import TreatmentContrasts

    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    labels = contrasts.get_coding_column_names(levels)
    if isinstance(contrasts, TreatmentContrasts):
        (base,) = set(levels).difference(labels)
        return _indicators(name, codes, levels, levels.index(base))
    check_size(len(levels))
    table = contrasts.get_coding_matrix(levels).to_numpy(float)
    names = [contrasts.FACTOR_FORMAT_REDUCED.format(name=name, field=k) for k in labels]
    return Part(names, (contrast[codes] for contrast in table.T))


def _products(times: Callable[[Any, Any], Any], lists: list[Any]) -> list[Any]:
    """Every product of one item from each list. The first list's change fastest."""
    products = list(lists[0])
    for items in lists[1:]:
        products = [times(a, b) for b in items for a in products]
    return products


def _factor(part: Part) -> Factor:
    if part.factor:
        return part.factor()
    (column,) = part.columns
    return Factor(np.zeros(len(column), int), 1, column)


def _crossed(a: Factor, b: Factor) -> Factor:
    values = a.times(b.times(np.ones(len(a.codes))))
    return Factor(a.codes + a.size * b.codes, a.size * b.size, values)


def _held_as_codes(terms: dict[Codes, Pieces], n: int) -> set[Codes]:
    """The terms to hold as codes, unless the model is too large even so.

    A factor that is in no other term is held so unless it has `FEW_LEVELS`. The other
    terms with factors are all held so or none is, since if one must be written out,
    aliasing can follow the order of the formula only if the others are too.
    """
    widths = {term: size for term in terms if (size := _width(terms[term])) > 1}
    able = {term for term in widths if _has_codes(terms[term])}
    main = {term for term in able if len(term) == 1}
    check_size(sum(widths.values()) - max((widths[term] for term in main), default=0))
    alone = {term for term in main if sum(term[0] in other for other in terms) == 1}
    coded: set[Codes] = {term for term in alone if widths[term] >= FEW_LEVELS}
    rest = {t for t in widths.keys() - alone if any(p.factor for p in terms[t][-1])}
    if rest <= able and sum(widths[term] for term in rest) > WIDE:
        coded |= rest
    size = sum(widths[term] for term in widths.keys() - coded)
    check_cells(n * size, f"the {size:,} columns of its interactions and contrasts")
    return coded


def _width(pieces: Pieces) -> int:
    return sum(prod(len(part.names) for part in parts) for parts in pieces)


def _has_codes(pieces: Pieces) -> bool:
    """Whether the term is indicators, times at most one other column."""
    others = [name for part in pieces[0] if not part.factor for name in part.names]
    return len(pieces) == 1 and len(others) <= 1
