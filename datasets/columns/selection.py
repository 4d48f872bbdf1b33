"""Choosing the target column and the columns that may become features."""

import re
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral

import numpy as np

from ..errors import InputError, unknown_name
from ..limits import MAX_FEATURES
from ..messages import counted, listed, quoted, warn
from ..readers.cells import normalize
from ..readers.raw_table import Column, Positions, RawTable

_UNNAMED = re.compile(r"|Unnamed: \d+(?:\.\d+)?|__index_level_\d+__")


def select_columns(
    table: RawTable, target: str | int | None, drop: Sequence[str | int]
) -> tuple[Column, Positions, list[Column]]:
    """The target, the other positions in the table's block, and the other columns.

    Positions do not count an unnamed index or a blank column.
    """
    columns = table.columns if table.origin == "matrix" else _without_index_and_blanks(table)
    in_block = len(table.block.names)
    names = _unique_names(table, [*table.block.names, *(column.name for column in columns)])
    table.block.names = names[:in_block]
    for column, name in zip(columns, names[in_block:], strict=True):
        column.name = name

    finder = _Finder(table.name, names)
    is_kept = np.ones(len(names), dtype=bool)
    is_kept[[finder.position(key) for key in drop]] = False
    chosen = None if target is None else finder.position(target)
    if chosen is not None and not is_kept[chosen]:
        raise InputError(
            f"{table.name}: column {quoted(names[chosen])} is both the target and dropped. Pick one."
        )
    kept = np.flatnonzero(is_kept)
    if len(kept) < 2:
        raise InputError(
            f"{table.name} has {counted(len(kept), 'column')} to use, but a target and at least one feature "
            f"are needed. {'Drop fewer columns.' if drop else 'Add the missing column.'}"
        )
    chosen = int(kept[-1]) if chosen is None else chosen
    others = kept[kept != chosen]
    return (
        table.block.column(chosen) if chosen < in_block else columns[chosen - in_block],
        others[others < in_block],
        [columns[position - in_block] for position in others[others >= in_block]],
    )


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


def _unique_names(table: RawTable, given: list[str]) -> list[str]:
    taken = set(given)
    if len(taken) == len(given) and "" not in taken:
        return given
    names, renamed = [], []
    seen: set[str] = set()
    copies: dict[str, int] = {}
    for position, old in enumerate(given):
        name = old
        if not old or old in seen:
            stem = name = old or f"x{position}"
            while name in taken:
                copies[stem] = copies.get(stem, 1) + 1
                name = f"{stem} ({copies[stem]})"
            taken.add(name)
            if old or table.origin == "named":
                renamed.append(name)
        seen.add(name)
        names.append(name)
    if renamed:
        warn(f"{table.name}: columns with no name or a repeated one are called {listed(renamed)}.")
    return names


class _Finder:
    """Finds columns by name or position. The names are indexed on first use, so each key costs little."""

    def __init__(self, source: str, names: list[str]) -> None:
        self._source, self._names = source, names

    def position(self, key: str | int) -> int:
        if isinstance(key, bool) or not isinstance(key, str | Integral):
            raise InputError(f"A column is chosen by its name or its position from 0, not by {key!r}.")
        text, count = normalize(str(key)), len(self._names)
        if text in self._exact:
            return self._exact[text]
        if re.fullmatch(r"-?\d{1,18}", text):
            if -count <= int(text) < count:
                return int(text) % count
            raise InputError(f"{self._source} has no column {text}. Positions run from 0 to {count - 1}.")
        if (position := self._in_any_case.get(text.casefold())) is None:
            # Seeking the nearest of millions of names would take minutes. The target is often the last.
            raise unknown_name("column", key, self._names[:-1][:MAX_FEATURES] + self._names[-1:])
        return position

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self._names)}

    @cached_property
    def _in_any_case(self) -> dict[str, int | None]:
        """None stands for a name that several columns have."""
        positions: dict[str, int | None] = {}
        for position, name in enumerate(map(str.casefold, self._names)):
            positions[name] = None if name in positions else position
        return positions
