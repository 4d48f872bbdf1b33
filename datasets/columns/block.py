"""The features in a table's block of numbers. They are handled all at once, since there may be millions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dataset import Array, Matrix
from ..readers.raw_table import Column, Mask, Positions, RawTable
from ..sparse import is_sparse, side_by_side
from .features import as_feature

SparseRule = Callable[[int, int, int], bool]  # Whether rows, features and nonzeros call for a sparse X.
GAPS_NAMED = 5  # The columns that a message about missing values names.
_VALUES_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class BlockFeatures:
    """The columns of a block that are kept.

    Attributes:
        incomplete: The rows in which any of them is missing.
        gaps: The count of missing values and the name, for the worst of them.
    """

    positions: Positions
    incomplete: Mask
    gaps: list[tuple[int, str]]


def block_features(table: RawTable, positions: Positions) -> BlockFeatures:
    """The block's columns at `positions`, less those that `as_feature` leaves out."""
    values, names = table.block.values, table.block.names
    if len(positions) == 0 or np.isfinite([values.min(), values.max()]).all():
        return BlockFeatures(positions, np.zeros(table.rows, dtype=bool), [])
    infinite = _where(values, np.isinf).sum(axis=0)[positions] > 0
    missing = _where(values, np.isnan)
    counts = missing.sum(axis=0)
    empty = counts[positions] == table.rows
    no_numbers = np.broadcast_to(np.nan, table.rows)
    for j in positions[empty | infinite]:  # An empty column gets its warning, and an infinite one its error.
        as_feature(table, Column(names[j], no_numbers) if counts[j] == table.rows else table.block.column(j))
    positions = positions[~empty]
    worst = positions[np.argsort(-counts[positions], kind="stable")[: GAPS_NAMED + 1]]
    gaps = [(int(counts[j]), names[j]) for j in worst if counts[j]]
    return BlockFeatures(positions, missing @ _chosen(values, positions), gaps)


def join_block(
    values: Matrix, keep: Mask, positions: Positions, others: Array, stays_sparse: SparseRule
) -> Matrix:
    """A new matrix: the rows to `keep` of the block's columns at `positions`, followed by `others`."""
    rows, width = np.flatnonzero(keep), len(positions) + others.shape[1]
    if is_sparse(values):
        used = _chosen(values, positions)[values.indices] & np.repeat(keep, np.diff(values.indptr))
        nonzeros = int(np.count_nonzero(used) + np.count_nonzero(others))
        if stays_sparse(len(rows), width, nonzeros):
            X = (values if keep.all() else values[rows])[:, positions]
            return side_by_side(X, others) if others.size else X
    X = np.empty((len(rows), width))
    X[:, len(positions) :] = others
    step = max(1, _VALUES_AT_ONCE // values.shape[1])
    for start in range(0, len(rows), step):
        part = values[rows[start : start + step]]
        X[start : start + step, : len(positions)] = (part.toarray() if is_sparse(part) else part)[
            :, positions
        ]
    return X


def _where(values: Matrix, test: np.ufunc) -> Any:
    """Which values pass a `test` that zero fails. The result is sparse if `values` is."""
    if is_sparse(values):
        return type(values)((test(values.data), values.indices, values.indptr), shape=values.shape)
    return test(values)


def _chosen(values: Matrix, positions: Positions) -> Mask:
    chosen = np.zeros(values.shape[1], dtype=bool)
    chosen[positions] = True
    return chosen
