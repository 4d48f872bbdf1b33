"""Choosing the target column and the columns that may become features."""

import re
from collections.abc import Sequence
from numbers import Integral

import numpy as np

from ..errors import InputError, unknown_name
from ..messages import counted, listed, quoted, warn
from ..readers.cells import normalize
from ..readers.raw_table import Column, RawTable

_UNNAMED = re.compile(r"|Unnamed: \d+(?:\.\d+)?|__index_level_\d+__")


def select_columns(
    table: RawTable, target: str | int | None, drop: Sequence[str | int]
) -> tuple[Column, list[Column]]:
    """The target and the other columns. Positions do not count an unnamed index or a blank column."""
    columns = table.columns if table.origin == "matrix" else _without_index_and_blanks(table)
    _name_uniquely(table, columns)
    dropped = {_find(table, columns, key) for key in drop}
    kept = [column for column in columns if column not in dropped]
    chosen = None if target is None else _find(table, columns, target)
    if chosen is not None and chosen in dropped:
        raise InputError(
            f"{table.name}: column {quoted(chosen.name)} is both the target and dropped. Pick one."
        )
    if len(kept) < 2:
        raise InputError(
            f"{table.name} has {counted(len(kept), 'column')} to use, but a target and at least one feature "
            f"are needed. {'Drop fewer columns.' if drop else 'Add the missing column.'}"
        )
    chosen = chosen or kept[-1]
    return chosen, [column for column in kept if column is not chosen]


def _without_index_and_blanks(table: RawTable) -> list[Column]:
    columns = [c for c in table.columns if not (_UNNAMED.fullmatch(c.name) and c.is_empty())]
    while table.origin == "named" and columns and _is_index(columns[0]):
        index = columns.pop(0)
        labels = index.numbers if index.codes is None else index.as_text()[0]
        if len(np.unique(labels)) < table.rows:
            warn(
                f"{table.name}: the first column has no name, so it is left out as an index. "
                "Name it to keep it."
            )
    return columns


def _is_index(column: Column) -> bool:
    return bool(_UNNAMED.fullmatch(column.name)) and not (np.floor(column.numbers) < column.numbers).any()


def _name_uniquely(table: RawTable, columns: list[Column]) -> None:
    given = {column.name for column in columns}
    seen: set[str] = set()
    renamed = []
    for position, column in enumerate(columns):
        if not column.name or column.name in seen:
            stem = name = column.name or f"x{position}"
            copy = 1
            while name in given or name in seen:
                copy += 1
                name = f"{stem} ({copy})"
            if column.name or table.origin == "named":
                renamed.append(name)
            column.name = name
        seen.add(column.name)
    if renamed:
        warn(f"{table.name}: columns with no name or a repeated one are called {listed(renamed)}.")


def _find(table: RawTable, columns: list[Column], key: str | int) -> Column:
    if isinstance(key, bool) or not isinstance(key, str | Integral):
        raise InputError(f"A column is chosen by its name or its position from 0, not by {key!r}.")
    text = normalize(str(key))
    for column in columns:
        if column.name == text:
            return column
    if re.fullmatch(r"-?\d{1,18}", text):
        if -len(columns) <= int(text) < len(columns):
            return columns[int(text)]
        raise InputError(f"{table.name} has no column {text}. Positions run from 0 to {len(columns) - 1}.")
    alike = [column for column in columns if column.name.casefold() == text.casefold()]
    if len(alike) != 1:
        raise unknown_name("column", key, [column.name for column in columns])
    return alike[0]
