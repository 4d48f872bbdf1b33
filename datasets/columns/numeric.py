"""Deciding whether a column holds numbers, and refusing one that nearly does."""

import re

import numpy as np

from ..dataset import Array
from ..errors import option
from ..messages import counted, quoted, warn
from ..readers.cells import OTHER_MARK, is_missing, read_number
from ..readers.raw_table import Column, RawTable

_STRAY_SHARE = 0.1  # With fewer numbers than this for each word, a column is text.
_FEW_LEVELS = 10
_SYMBOL = "[$€£¥₹%‰]"
_QUANTITY = re.compile(
    rf"[-+(]?(?P<before>{_SYMBOL}|[A-Z]{{3}} |')? ?[-+]?\d[\d.,' ]*(?P<after>[^\d\s.,]{{1,8}})?"
)


def as_numbers(table: RawTable, column: Column) -> Array | None:
    """The column's values, NaN where missing, or None for a column of text."""
    if column.kind != "cells":
        return None
    if column.codes is None:
        return column.numbers
    by_level = _level_values(table, column)
    values = np.where(column.codes < 0, column.numbers, by_level[column.codes])
    numbers = np.count_nonzero(~np.isnan(values))
    if numbers == 0:
        return None
    unread = np.isnan(by_level) & np.array([not is_missing(level) for level in column.levels])
    words = (column.codes >= 0) & unread[column.codes]
    if not words.any():
        return values
    all_differ = unread.sum() == words.sum() > numbers
    if all_differ or numbers < _STRAY_SHARE * words.sum():
        return None
    row = int(words.argmax())
    word = column.levels[column.codes[row]]
    maybe_header = row == 0 and table.origin == "headerless"
    raise table.error(
        row,
        column,
        f"{quoted(word)} is not a number, in a column with {counted(int(numbers), 'number')}. "
        f"Correct it, empty the cell if the value is missing, or leave the column out with {option('drop')}."
        + (f" If this is the header, give its line with {option('header')}." if maybe_header else ""),
    )


def refuse_infinite(table: RawTable, column: Column, values: Array) -> None:
    if (infinite := np.isinf(values)).any():
        problem = "the value is infinite. Correct it, or mark it as missing."
        raise table.error(int(infinite.argmax()), column, problem)


def refuse_quantities(table: RawTable, column: Column) -> None:
    """Refuse text such as $5 or 2.5 kg, which would lose its meaning as categories."""
    if column.kind != "cells" or column.codes is None:
        return
    levels = [level for level in column.levels[:1000] if not is_missing(level)]
    found = [match for level in levels if (match := _QUANTITY.fullmatch(level))]
    if len(found) < 2 or len(found) < 0.8 * len(levels):
        return
    one_unit = len({(match["before"], match["after"]) for match in found}) == 1
    measured = any(re.search(rf"{_SYMBOL}|\d[.,]\d", match[0]) for match in found)
    if measured or (one_unit and len(found) > _FEW_LEVELS):
        example = found[0][0]
        raise table.error(
            int(np.argmax(column.codes == column.levels.index(example))),
            column,
            f"{quoted(example)} looks like a quantity but is not a plain number. "
            f"Remove the units or symbols, or leave the column out with {option('drop')}.",
        )


def _level_values(table: RawTable, column: Column) -> Array:
    """Each piece of text as a number or NaN, under the decimal mark that suits the whole column."""
    mark = table.decimal or "."
    usual = _read_all(column.levels, mark)
    if column.has_decimal_mark:
        return usual
    other = _read_all(column.levels, OTHER_MARK[mark])
    if (surplus := int(np.isnan(usual).sum() - np.isnan(other).sum())) != 0:
        return other if surplus > 0 else usual
    if (differ := np.abs(usual) > np.abs(other)).any():
        level = int(differ.argmax())
        text = quoted(column.levels[level])
        if table.decimal is None:
            raise table.error(
                int(np.argmax(column.codes == level)),
                column,
                f"{text} could be {usual[level]:g} or {other[level]:g}. "
                "Save the numbers with a decimal point and no thousands separator.",
            )
        warn(
            f"{table.name}: in column {quoted(column.name)}, {text} is read as {usual[level]:g}, "
            f"because the other columns use {mark!r} as the decimal mark."
        )
    return usual


def _read_all(levels: list[str], decimal: str) -> Array:
    return np.array([read_number(level, decimal) for level in levels], dtype=np.float64)
