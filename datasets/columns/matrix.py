"""Choosing the rows to keep, and filling the design matrix with their features."""

import re

import numpy as np

from ..dataset import Matrix
from ..errors import InputError, option
from ..limits import check_size
from ..messages import counted, quoted, warn
from ..readers.raw_table import Mask, Positions, RawTable
from .block import GAPS_NAMED, BlockFeatures, SparseRule, join_block
from .features import Feature

_ROWS_AT_ONCE = 4096
_SUMMARY = re.compile(r"(?:grand )?totals?:?|sum|summe|gesamt|mean|average", re.I)


def drop_summary_row(table: RawTable) -> None:
    """Remove a last row that starts with a word such as Total, with a warning."""
    if table.block.names:
        return
    first, last = table.columns[0], table.rows - 1
    if first.codes is None or last == 0 or first.codes[last] < 0:
        return
    label = first.levels[first.codes[last]]
    if _SUMMARY.fullmatch(label) and np.count_nonzero(first.codes == first.codes[last]) == 1:
        warn(
            f"{table.name}: {table.locate(last)} starts with {quoted(label)}, so it is left out as a summary."
        )
        for column in table.columns:
            column.numbers = column.numbers[:last]
            if column.codes is not None:
                # Levels are in order of appearance, so one that only the last row has is the last.
                used = int(column.codes[:last].max()) + 1
                column.codes, column.levels = column.codes[:last] if used else None, column.levels[:used]


def complete_rows(table: RawTable, block: BlockFeatures, features: list[Feature]) -> Mask:
    """Which rows have a value for every feature. A warning counts the others."""
    incomplete, gaps = block.incomplete.copy(), list(block.gaps)
    for feature in features:
        missing = feature.missing()
        if count := int(np.count_nonzero(missing)):
            incomplete |= missing
            gaps.append((count, feature.name))
    if gaps:
        worst = sorted(gaps, key=lambda gap: -gap[0])[:GAPS_NAMED]
        detail = ", ".join(f"{count:,} in {quoted(name)}" for count, name in worst)
        if len(gaps) > len(worst):
            detail += ", …"
        if incomplete.all():
            raise InputError(
                f"{table.name}: every row has a missing value ({detail}). "
                f"Fill them in, or leave those columns out with {option('drop')}."
            )
        warn(
            f"{table.name}: dropped {counted(int(incomplete.sum()), 'row')} of {table.rows:,} with missing "
            f"values ({detail}), the first at {table.locate(int(incomplete.argmax()))}."
        )
    return ~incomplete


def design_matrix(
    table: RawTable, positions: Positions, features: list[Feature], keep: Mask, stays_sparse: SparseRule
) -> tuple[Matrix, tuple[str, ...]]:
    """X for the rows to `keep`, and its columns' names. Text is one-hot coded without its first level.

    The columns at `positions` in the table's block come first, and then the `features`.
    """
    coded = {f: np.unique(f.values[keep])[1:] for f in features if f.levels is not None}
    rows = np.flatnonzero(keep)
    width = len(features) - len(coded) + sum(map(len, coded.values()))
    if coded:
        widest = max(coded, key=lambda feature: len(coded[feature]))
        remedy = f"Column {quoted(widest.name)} has the most levels: leave it out with {option('drop')}."
        check_size(len(rows), width, f"{table.name}, once its text is one-hot coded,", remedy)

    names = [table.block.names[position] for position in positions]
    for feature in features:
        if feature.levels is None:
            names.append(feature.name)
        elif len(coded[feature]):
            names.extend(f"{feature.name}={feature.levels[code]}" for code in coded[feature])
        else:
            warn(f"{table.name}: column {quoted(feature.name)} never varies, so it is left out.")
    if not names:
        raise InputError(
            f"{table.name} has no column that can be a feature. Add one of numbers or categories."
        )

    X = np.empty((len(rows), width))
    if features:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            parts = [
                f.values[some, None] == coded[f] if f in coded else f.values[some, None] for f in features
            ]
            np.concatenate(parts, axis=1, out=X[start : start + _ROWS_AT_ONCE])
    if len(positions):
        X = join_block(table.block.values, keep, positions, X, stays_sparse)
    return X, tuple(names)
