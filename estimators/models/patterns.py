"""Products with a matrix whose rows repeat within groups of columns, as categorical features do.

A group's distinct rows are multiplied once, and each row of X looks its share up. On mushrooms two
tables of under 700 rows stand for 8,124, and a row costs two look-ups in place of 113 multiplications.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import scipy

from ..arrays import Array, Arrays

LEVELS = 32  # a column with more distinct values than this is multiplied as it is
REPEATS = 12  # a group's distinct rows are repeated at least this often, on average
LOOKUP = 10  # a look-up costs about as much as this many columns of a dense product
TILE = 2**18  # products held at once by `pull_back`


class Patterns:
    """A group has its `columns`, a `table` of distinct rows and, if any repeat, each row's `place` in it."""

    def __init__(self, n: int, groups: list[Arrays]) -> None:
        self.n, self.arrays = n, {str(number): group for number, group in enumerate(groups)}

    def pull_back(
        self, arrays: Arrays, z: np.ndarray, slope: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """slope(z Xᵀ) X in NumPy, for z of shape (points, d). `arrays` is `self.arrays` in z's dtype."""
        lookup, out, size = self._lookup.astype(z.dtype, copy=False), np.empty_like(z), max(TILE // self.n, 8)
        back, ends = lookup.T, np.cumsum([len(group["table"]) for group in arrays.values()])
        for start in range(0, len(z), size):
            points = slice(start, start + size)
            shares = [group["table"] @ z[points, group["columns"]].T for group in arrays.values()]
            totals = np.split(back @ slope(lookup @ np.concatenate(shares)), ends[:-1])
            for group, total in zip(arrays.values(), totals, strict=True):
                out[points, group["columns"]] = total.T @ group["table"]
        return out

    @cached_property
    def _lookup(self) -> Array:
        """The sparse 0/1 matrix that adds up each row's shares."""
        rows = np.arange(self.n)
        places = [group.get("place", rows) for group in self.arrays.values()]
        return scipy.sparse.hstack(
            [scipy.sparse.csr_array((np.ones(self.n), (rows, place))) for place in places], "csr"
        )


def products(arrays: Arrays, z: Array) -> Array:
    """X zᵀ on any backend, from `Patterns.arrays` and z of shape (points, d)."""
    shares = []
    for group in arrays.values():
        share = group["table"] @ z[:, group["columns"]].T
        shares.append(share[group["place"]] if "place" in group else share)
    return sum(shares[1:], shares[0])


def find_patterns(X: np.ndarray) -> Patterns | None:
    """None unless they halve the cost of a product."""
    n, d = X.shape
    sample = np.sort(X[:: max(n // 256, 1)], axis=0)
    coded = np.flatnonzero((sample[1:] != sample[:-1]).sum(0) < LEVELS)
    if d - len(coded) + LOOKUP > d / 2:
        return None
    groups = []
    for columns, place in _groups(X, coded):
        examples = np.empty(place.max() + 1, int)
        examples[place] = np.arange(n)
        groups.append({"columns": np.array(columns), "table": X[examples[:, None], columns], "place": place})
        if LOOKUP * len(groups) > d / 2:
            return None
    rest = np.setdiff1d(np.arange(d), np.concatenate([[], *(group["columns"] for group in groups)]))
    if sum(group["table"].size / n + LOOKUP for group in groups) + len(rest) > d / 2:
        return None
    if len(rest):
        groups.append({"columns": rest, "table": X[:, rest]})
    return Patterns(n, groups)


def _groups(X: np.ndarray, candidates: np.ndarray) -> Iterator[tuple[list[int], np.ndarray]]:
    """Runs of columns, each as long as its distinct rows stay few, with each row's number among those."""
    columns: list[int] = []
    place = np.zeros(len(X), int)
    for column in candidates:
        values = np.ascontiguousarray(X[:, column])
        if len(levels := np.unique(values)) > LEVELS:
            continue
        own = np.searchsorted(levels, values)
        joint = place * len(levels) + own
        numbers = np.cumsum(np.bincount(joint) > 0)
        if columns and numbers[-1] * REPEATS > len(X):
            yield columns, place
            columns, place = [column], own
        else:
            columns, place = [*columns, column], numbers[joint] - 1
    if columns:
        yield columns, place
