"""From a table to a Dataset: choose the columns, drop incomplete rows, and fill the matrix."""

import re
from collections.abc import Sequence

import numpy as np

from .dataset import Array, Dataset
from .errors import InputError
from .features import Feature, as_feature
from .limits import check_size
from .messages import counted, quoted, warn
from .scaling import standardize_in_place
from .selection import select
from .table import Mask, Table
from .target import as_target, code_target

_BLOCK_ROWS = 4096
_SUMMARY = re.compile(r"(?:grand )?totals?:?|sum|summe|gesamt|mean|average", re.I)


def assemble(
    table: Table, target: str | int | None, model: str | None, drop: Sequence[str | int], standardize: bool
) -> Dataset:
    """Interpret `table`, which is used up. The arguments are those of `load`."""
    if table.rows == 0:
        raise InputError(f"{table.name} has no rows of data. Check that it was saved completely.")
    _drop_summary_row(table)
    target_column, others = select(table, target, drop)
    response = as_target(table, target_column)
    features = [feature for column in others if (feature := as_feature(table, column))]
    keep = _complete_rows(table, [*features, response])
    y, model, positive = code_target(table, response, keep, model)
    X, names = _matrix(table, features, keep)
    if standardize:
        standardize_in_place(X)
    return Dataset(table.name, X, y, model, names, response.name, positive)


def _drop_summary_row(table: Table) -> None:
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


def _complete_rows(table: Table, features: list[Feature]) -> Mask:
    incomplete = np.zeros(table.rows, dtype=bool)
    gaps = []
    for feature in features:
        missing = feature.missing()
        if count := int(np.count_nonzero(missing)):
            incomplete |= missing
            gaps.append((count, feature.name))
    if gaps:
        worst = sorted(gaps, key=lambda gap: -gap[0])[:5]
        detail = ", ".join(f"{count:,} in {quoted(name)}" for count, name in worst)
        detail += ", …" if len(gaps) > len(worst) else ""
        if incomplete.all():
            raise InputError(
                f"{table.name}: every row has a missing value ({detail}). "
                "Fill them in, or leave those columns out with --drop."
            )
        warn(
            f"{table.name}: dropped {counted(int(incomplete.sum()), 'row')} of {table.rows:,} with missing "
            f"values ({detail}), the first at {table.locate(int(incomplete.argmax()))}."
        )
    return ~incomplete


def _matrix(table: Table, features: list[Feature], keep: Mask) -> tuple[Array, tuple[str, ...]]:
    """The features of the rows to `keep`. Text gives one indicator for each level but the first."""
    coded = {f: np.unique(f.values[keep])[1:] for f in features if f.levels is not None}
    rows = int(keep.sum())
    width = len(features) - len(coded) + sum(map(len, coded.values()))
    if coded:
        widest = max(coded, key=lambda feature: len(coded[feature]))
        remedy = f"Column {quoted(widest.name)} has the most levels: leave it out with --drop."
        check_size(rows, width, f"{table.name}, once its text is one-hot coded,", remedy)

    names: list[str] = []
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

    X = np.empty((rows, width))
    filled = 0
    for start in range(0, table.rows, _BLOCK_ROWS):
        source = slice(start, start + _BLOCK_ROWS)
        kept = keep[source]
        block = X[filled : filled + np.count_nonzero(kept)]
        filled += len(block)
        at = 0
        for feature in features:
            values = feature.values[source][kept, None]
            part = values if feature.levels is None else values == coded[feature]
            block[:, at : at + part.shape[1]] = part
            at += part.shape[1]
    return X, tuple(names)
