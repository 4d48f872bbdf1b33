"""Deciding whether a column is a numeric feature, a categorical feature, or one to leave out."""

import re
from dataclasses import dataclass

import numpy as np

from ..dataset import Array
from ..errors import option
from ..messages import listed, quoted, warn
from ..readers.cells import ROW_LABEL, is_date
from ..readers.raw_table import Codes, Column, Mask, RawTable
from .numeric import as_numbers, refuse_infinite, refuse_quantities

_DATE_NAME = re.compile(r"(?:.*[ _])?(?:date|datum|datetime|timestamp)", re.I)
_MANY_LEVELS = 20
_MIN_COUNTED_ROWS = 5


@dataclass(frozen=True, eq=False)
class Feature:
    """A column that is kept. `values` holds numbers, or positions in `levels` with -1 for a missing cell."""

    name: str
    values: Array | Codes
    levels: list[str] | None = None

    def missing(self) -> Mask:
        return np.isnan(self.values) if self.levels is None else self.values < 0


def as_feature(table: RawTable, column: Column) -> Feature | None:
    """The column as a feature. If it cannot be one, a warning says why and the result is None."""
    if column.kind == "objects":
        reason = "holds neither real numbers nor text"
    elif column.is_empty():
        reason = "is empty"
    elif _holds_dates(table, column):
        reason = "holds dates or times"
    elif (values := as_numbers(table, column)) is not None:
        refuse_infinite(table, column, values)
        if not _numbers_the_rows(table, column, values):
            return Feature(column.name, values)
        reason = "numbers the rows"
    else:
        refuse_quantities(table, column)
        codes, levels = column.as_text()
        present = np.count_nonzero(codes >= 0)
        too_varied = len(levels) == present > 2 or len(levels) > max(_MANY_LEVELS, present / 2)
        if column.kind == "categories" or not too_varied:
            return _categories(table, column, codes, levels)
        reason = f"names the rows ({len(levels):,} different values in {present:,})"
    warn(f"{table.name}: column {quoted(column.name)} {reason}, so it is left out.")
    return None


def merge_case(codes: Codes, levels: list[str]) -> tuple[Codes, list[str]]:
    """Sort the levels, and merge those that differ only in case under their first spelling."""
    spelling = {level.casefold(): level for level in reversed(levels)}
    rank = {key: k for k, key in enumerate(sorted(spelling))}
    recoded = np.array([*(rank[level.casefold()] for level in levels), -1], dtype=np.int32)
    return recoded[codes], [spelling[key] for key in rank]


def _holds_dates(table: RawTable, column: Column) -> bool:
    if column.kind != "cells":
        return column.kind == "dates"
    if column.codes is None:
        # Serial dates, 20240131 and Unix times are all far above a count of days since some event.
        named = table.origin == "named" and _DATE_NAME.fullmatch(column.name)
        return bool(named and np.nanmin(column.numbers) > 20_000)
    sample = column.levels[:1000]
    mostly_text = np.count_nonzero(column.codes >= 0) > np.count_nonzero(~np.isnan(column.numbers))
    return bool(mostly_text) and sum(map(is_date, sample)) > 0.6 * len(sample)


def _numbers_the_rows(table: RawTable, column: Column, values: Array) -> bool:
    """Whether the column is an identifier or a row count. A count under another name gets only a warning."""
    if table.origin == "named" and ROW_LABEL.fullmatch(column.name):
        return bool((values == np.floor(values)).all()) and len(np.unique(values)) == len(values)
    if table.origin == "matrix" or column is not table.columns[0] or len(values) < _MIN_COUNTED_ROWS:
        return False
    if values[0] in (0, 1) and (np.diff(values) == 1).all():
        if table.origin == "headerless" and len(table.columns) > 2:
            return True
        warn(
            f"{table.name}: column {quoted(column.name)} counts the rows, and is kept as a feature. "
            f"If it is an index, leave it out with {option('drop')}."
        )
    return False


def _categories(table: RawTable, column: Column, codes: Codes, levels: list[str]) -> Feature:
    if column.kind == "categories":
        return Feature(column.name, codes, levels)
    where = f"{table.name}: column {quoted(column.name)}"
    if numbers := levels[len(column.levels) :]:
        warn(f"{where} is mostly text, so its numbers ({listed(numbers)}) are read as categories too.")
    codes, merged = merge_case(codes, levels)
    if len(merged) < len(levels):
        variants = sorted(set(levels) - set(merged))
        warn(
            f"{where} has levels that differ from others only in case ({listed(variants)}); they are merged."
        )
    return Feature(column.name, codes, merged)
