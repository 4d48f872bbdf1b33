"""pandas parses delimited text, a block of lines at a time.

The lines are checked on their way to it, because it pads a short row in silence and knows no line numbers.
"""

import csv
import io
from collections.abc import Iterator
from itertools import islice

import pandas as pd

from ..errors import InputError, option
from ..file_options import SPACE, FileOptions
from ..limits import check_size
from ..messages import counted, quoted, warn
from .cells import MISSING, is_number, read_number, required_decimal_mark
from .layout import Layout, check_header_line, find_layout
from .raw_table import RawTable, table_from_blocks
from .rows import (
    COMMENT_PREFIXES,
    Row,
    filled_width,
    find_separator,
    is_blank,
    is_comment,
    read_row,
    regular_rows,
    sample_rows,
    with_plain_spaces,
)
from .text import Line, TextFile

_BLOCK_CELLS = 1 << 20
_BLOCK_ROWS = 1 << 15


def read_delimited(file: TextFile, head: list[Line], options: FileOptions) -> RawTable:
    """Read the table in a text file. `head` has its first lines, from the header on if that is given."""
    separator = options.delimiter or find_separator(head)
    rows = sample_rows(head, separator)
    check_header_line(file.name, rows, options.header)
    if not (regular := regular_rows(rows)):
        raise InputError(
            f"{file.name} has no rows of two or more fields, and a target and a feature are needed. Name the "
            f"character between the fields with {option('separator')}, and put no quotes around whole lines."
        )
    check_size(0, filled_width(regular[0].cells) - 1, file.name)
    layout = find_layout(file.name, rows, options.header)
    width, most_rows = len(layout.names), file.most_lines - layout.start + 1
    check_size(most_rows - 1, width - 1, file.name)
    decimal = _decimal_mark(file.name, [row for row in rows if row.line >= layout.start], separator)

    def blocks() -> Iterator[pd.DataFrame]:
        lines = _data_lines(file, separator, layout)
        while block := list(islice(lines, min(_BLOCK_ROWS, max(1024, _BLOCK_CELLS // width)))):
            yield pd.read_csv(
                io.BytesIO("\n".join(text for _, text in block).encode()),
                sep=separator,
                names=range(width),
                usecols=range(width),
                index_col=False,
                decimal=decimal or ".",
                na_values=list(MISSING),
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            ).set_axis([number for number, _ in block])

    return table_from_blocks(file.name, layout.names, blocks(), most_rows, "line", decimal)


def _data_lines(file: TextFile, separator: str, layout: Layout) -> Iterator[Line]:
    """Yield each row of data, once it is known to have a field for every column."""
    width, spaced, commented = len(layout.names), separator == SPACE, []
    lines = with_plain_spaces(file.lines()) if spaced else file.lines()
    for number, text in lines:
        if text.startswith(COMMENT_PREFIXES):
            if _could_be_a_row(text, separator, width):
                commented.append(number)
        elif number < layout.start or is_blank(text, separator):
            continue
        elif '"' not in text and (len(text.split()) if spaced else text.count(separator) + 1) == width:
            yield number, text.rstrip("\n")
        else:
            try:
                row = read_row(number, text, separator, lines)
            except csv.Error as error:
                raise InputError(
                    f"{file.name}, line {number}: a quote is not closed where its field ends ({error}). "
                    "Close it or remove it."
                ) from error
            if len(row.cells) >= width >= filled_width(row.cells):
                yield number, row.text
            elif not is_comment(text, separator):
                raise _wrong_width(file.name, row, layout.names)
    if commented:
        warn(
            f"{file.name}: lines that start with # are comments. That leaves out "
            f"{counted(len(commented), 'line')} that could be data, from line {commented[0]}. "
            "To keep one, put its first cell in quotes."
        )


def _could_be_a_row(comment: str, separator: str, width: int) -> bool:
    cells = comment.lstrip("#").split(None if separator == SPACE else separator)
    return len(cells) == width and 2 * sum(is_number(cell.strip()) for cell in cells) >= width - 1


def _wrong_width(name: str, row: Row, names: list[str]) -> InputError:
    count = len(row.cells)
    if count < len(names):
        column = quoted(names[count] or f"x{count}")
        cause = (
            f"it ends before column {column}. Complete the line, with NA for a missing value, or delete it"
        )
    else:
        extra = next(cell for cell in row.cells[len(names) :] if cell.strip())
        cause = (
            f"{quoted(extra)} is past the last column. Put quotes around values that contain the separator"
        )
    return InputError(
        f"{name}, line {row.line}: the line has {counted(count, 'field')}, not {len(names)}; {cause}. "
        f"If the line is right, give {option('separator')} or {option('header')}."
    )


def _decimal_mark(name: str, rows: list[Row], separator: str) -> str | None:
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
