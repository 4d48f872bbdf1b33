"""Delimited text and whitespace tables.

Rows are checked here, because pandas pads a short row in silence and does not know line numbers.
pandas then converts them, a block at a time.
"""

import csv
import io
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice

import pandas as pd

from ..errors import InputError
from ..limits import check_size
from ..messages import counted, quoted, warn
from .cells import MISSING, is_number, read_number, required_decimal_mark
from .fields import (
    COMMENT_PREFIXES,
    WHITESPACE,
    Record,
    find_separator,
    is_blank,
    is_comment,
    sample_records,
    split,
    usual_width,
)
from .layout import Layout, filled_width, find_layout
from .raw_table import ColumnBuilder, RawTable
from .text import UNIT_SEPARATOR, Line, TextFile, count_rows, lines

_BLOCK_CELLS = 1 << 20
_BLOCK_ROWS = 1 << 15


def read_delimited(file: TextFile, head: list[Line]) -> RawTable:
    """The table in a text file that starts with the lines `head`."""
    separator = find_separator(head)
    rows = sample_records(head, separator)
    width = usual_width(rows)[0]
    if width < 2:
        raise InputError(
            f"{file.name} has no rows of two or more fields, and a target and a feature are needed. Separate "
            "fields by commas, semicolons, tabs, bars or spaces, do not put quotes around whole lines, "
            "and save the file as UTF-8."
        )
    check_size(0, min(width, max(filled_width(row.cells) for row in rows)) - 1, file.name)
    layout = find_layout(file.name, rows, spaced=separator == WHITESPACE)
    capacity = count_rows(file, layout.start - 1, layout.width - 1)
    decimal = _decimal_mark(file.name, [row for row in rows if row.line >= layout.start], separator)
    return parse_rows(file.name, _checked_rows(file, separator, layout), layout, capacity, decimal, "line")


def parse_rows(
    name: str, rows: Iterable[Line], layout: Layout, capacity: int, decimal: str | None, unit: str
) -> RawTable:
    """A table from at most `capacity` rows, whose fields are joined by `UNIT_SEPARATOR`.

    `unit` is what messages call a row's number: "line" or "row". A short row is padded with missing cells.
    """
    builders = [
        ColumnBuilder(title, capacity, decimal or ".") for title in layout.names or [""] * layout.width
    ]
    numbers = array("q")
    remaining = iter(rows)
    while block := list(islice(remaining, min(_BLOCK_ROWS, max(1024, _BLOCK_CELLS // layout.width)))):
        numbers.extend(number for number, _ in block)
        if len(numbers) > capacity:
            raise InputError(f"{name} grew while it was being read. Try again once it is complete.")
        frame = pd.read_csv(
            io.BytesIO(("\n" + "\n".join(text for _, text in block) + "\n").encode()),
            skiprows=1,  # The blank first line keeps pandas from taking a cell's start for a byte-order mark.
            sep=UNIT_SEPARATOR,
            names=range(layout.width),
            header=None,
            index_col=False,
            quoting=csv.QUOTE_NONE,
            decimal=decimal or ".",
            na_values=list(MISSING),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
        for builder, (_, piece) in zip(builders, frame.items(), strict=True):
            builder.extend(piece)
    columns = [builder.finish() for builder in builders]
    return RawTable(
        name,
        columns,
        lambda row: f"{unit} {numbers[row]}",
        "named" if layout.names else "headerless",
        decimal,
    )


def _checked_rows(file: TextFile, separator: str, layout: Layout) -> Iterator[Line]:
    remaining, commented = iter(lines(file)), []
    for number, line in remaining:
        if line.startswith(COMMENT_PREFIXES):
            if _could_be_a_row(line, separator, layout.width):
                commented.append(number)
            continue
        if number < layout.start or is_blank(line, separator):
            continue
        if separator != WHITESPACE and '"' not in line and line.count(separator) == layout.width - 1:
            yield number, line.rstrip("\n").replace(separator, UNIT_SEPARATOR)
            continue
        try:
            fields = split(line, separator, remaining)
        except csv.Error as error:
            raise InputError(
                f"{file.name}, line {number}: a quote is not closed where its field ends ({error}). "
                "Close it or remove it."
            ) from error
        if len(fields) >= layout.width >= filled_width(fields):
            yield number, UNIT_SEPARATOR.join(fields[: layout.width])
        elif not is_comment(line, separator):
            raise _wrong_width_error(file.name, number, fields, layout)
    if commented:
        warn(
            f"{file.name}: lines that start with # are comments. That leaves out "
            f"{counted(len(commented), 'line')} that could be data, from line {commented[0]}. "
            "To keep one, put its first cell in quotes."
        )


def _could_be_a_row(comment: str, separator: str, width: int) -> bool:
    cells = comment.lstrip("#").split(None if separator == WHITESPACE else separator)
    return len(cells) == width and 2 * sum(is_number(cell.strip()) for cell in cells) >= width - 1


def _wrong_width_error(name: str, number: int, fields: list[str], layout: Layout) -> InputError:
    if len(fields) < layout.width:
        column = quoted(layout.names[len(fields)] if layout.names else f"x{len(fields)}")
        cause = (
            f"it ends before column {column}. Complete the line, with NA for a missing value, or delete it."
        )
    else:
        extra = next(field for field in fields[layout.width :] if field.strip())
        cause = (
            f"{quoted(extra)} is past the last column. Put quotes around values that contain the separator."
        )
    return InputError(
        f"{name}, line {number}: the line has {counted(len(fields), 'field')}, not {layout.width}; {cause}"
    )


def _decimal_mark(name: str, rows: list[Record], separator: str) -> str | None:
    cells = [cell for row in rows for cell in row.cells]
    if (required := required_decimal_mark(cells)) or separator != ";":
        return required
    # Semicolons come from locales in which 1,234 is a fraction and 1.234 may be a thousand.
    if example := next((cell for cell in cells if "," in cell and is_number(cell)), None):
        warn(f"{name}: ',' in numbers such as {example} is read as the decimal mark.")
        return ","
    if example := next((cell for cell in cells if "." in cell and read_number(cell, ",") is not None), None):
        raise InputError(
            f"{name}: with semicolons between the fields, the point in numbers such as {example} could be a "
            "decimal mark or a thousands separator. Save the file without thousands separators, and with "
            "commas or tabs between the fields."
        )
    return None
