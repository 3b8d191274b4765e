"""The model matrix as the formula states it: named columns, in the data's units."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, permutations
from typing import Any, NamedTuple

import numpy as np

from glmtext.algebra.design import Factor
from glmtext.arrays import Array

INTERCEPT = "Intercept"
#: Coded factors, each with the positions of its columns.
Factors = list[tuple[Array, Factor]]


class Block(NamedTuple):
    """One column, or all the columns of a factor with many levels."""

    term: str
    names: list[str]
    source: Array | Factor


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """Blocks in formula order. A numeric column is the caller's own, not a copy."""

    n: int
    blocks: tuple[Block, ...]
    spec: Any = None  # what formulaic needs to code new rows the same way

    @classmethod
    def of(cls, columns: Array) -> "ModelMatrix":
        """From an array with a column for each column."""
        names = (f"column {j}" for j in range(columns.shape[1]))
        pairs = zip(names, columns.T, strict=True)
        return cls(len(columns), tuple(Block(name, [name], x) for name, x in pairs))

    @cached_property
    def names(self) -> list[str]:
        """The name of each column."""
        return [name for block in self.blocks for name in block.names]

    @cached_property
    def terms(self) -> list[str]:
        """The terms, apart from the intercept."""
        terms = dict.fromkeys(block.term for block in self.blocks)
        return [term for term in terms if term != "1"]

    @cached_property
    def places(self) -> list[Array]:
        """The positions of each block's columns."""
        ends = accumulate((len(block.names) for block in self.blocks), initial=0)
        return [np.arange(a, b) for a, b in pairwise(ends)]

    @cached_property
    def vectors(self) -> dict[int, Array]:
        """The columns that are written out, by position."""
        pairs = zip(self.places, (block.source for block in self.blocks), strict=True)
        return {int(at[0]): x for at, x in pairs if not isinstance(x, Factor)}

    @cached_property
    def factors(self) -> Factors:
        """The blocks that are held as codes."""
        pairs = zip(self.places, self.blocks, strict=True)
        return [(at, b.source) for at, b in pairs if isinstance(b.source, Factor)]

    def partners(self) -> dict[int, int]:
        """For each of `factors` that holds slopes, the one with their intercepts."""
        if len(self.factors) < 2:
            return {}
        values = [factor.times(np.ones(self.n)) for _, factor in self.factors]
        plain = [np.all((x == 0) | (x == 1)) for x in values]
        found = {}
        for k, j in permutations(range(len(values)), 2):
            (_, slopes), (_, levels) = self.factors[k], self.factors[j]
            if plain[j] and not plain[k] and slopes.size == levels.size:
                same = (slopes.codes == levels.codes) & (values[j] == 1)
                if np.all(same | (values[k] == 0)):
                    found[k] = j
        return found

    def times(self, coef: Array) -> Array:
        """X coef."""
        total = np.zeros(self.n)
        for place, (_, _, x) in zip(self.places, self.blocks, strict=True):
            own = coef[place]
            total += x.times(own[x.codes]) if isinstance(x, Factor) else own * x
        return total

    def written_out(self) -> "ModelMatrix":
        """The same columns, with none held as codes."""
        blocks = []
        for term, names, x in self.blocks:
            columns = x.columns() if isinstance(x, Factor) else [x]
            blocks += [Block(term, [n], c) for n, c in zip(names, columns, strict=True)]
        return replace(self, blocks=tuple(blocks))

    def with_terms(self, terms: Collection[str]) -> "ModelMatrix":
        """The intercept, if there is one, and these terms."""
        blocks = (b for b in self.blocks if b.term == "1" or b.term in terms)
        return replace(self, blocks=tuple(blocks))

    def select(self, keep: Array) -> "ModelMatrix":
        """Some of the columns."""
        blocks = []
        for place, (term, names, source) in zip(self.places, self.blocks, strict=True):
            if (chosen := keep[place]).any():
                names = [name for name, k in zip(names, chosen, strict=True) if k]
                part = source.select(chosen) if isinstance(source, Factor) else source
                blocks.append(Block(term, names, part))
        return replace(self, blocks=tuple(blocks))

    def take(self, rows: Array) -> "ModelMatrix":
        """The rows where a mask holds."""
        blocks = tuple(
            Block(term, names, x.take(rows) if isinstance(x, Factor) else x[rows])
            for term, names, x in self.blocks
        )
        return replace(self, n=int(rows.sum()), blocks=blocks)

    def constant(self) -> Array:
        """A mask of columns that add up to 1: the intercept, or a whole factor."""
        mask = np.zeros(len(self.names), bool)
        if self.blocks and self.blocks[0].term == "1":
            mask[0] = True
            return mask
        for term in self.terms:
            for place, block in zip(self.places, self.blocks, strict=True):
                mask[place] = block.term == term
            if np.all(self.select(mask).times(np.ones(mask.sum())) == 1):
                return mask
        return mask & False

    def sparse(self) -> Any:
        """The matrix in scipy's compressed-column form."""
        from scipy import sparse

        parts = [sparse.csc_array((self.n, 0))]
        for _, _, x in self.blocks:
            if isinstance(x, Factor):
                entries = x.times(np.ones(self.n)), (np.arange(self.n), x.codes)
                parts.append(sparse.csc_array(entries, shape=(self.n, x.size)))
            else:
                parts.append(sparse.csc_array(x[:, None], dtype=float))
        matrix = sparse.hstack(parts, format="csc")
        matrix.eliminate_zeros()
        return matrix

    def along(self, directions: Any) -> Any:
        """X directions, both sparse, with what is only rounding error set to 0."""
        used = np.asarray(abs(directions).sum(axis=1)) > 0
        x, directions = self.select(used).sparse(), directions.tocsr()[used]
        change = x @ directions
        real = (abs(change) - 1e-10 * (abs(x) @ abs(directions))) > 0
        return change.multiply(real).tocsr()
