"""Spreadsheets are read by openpyxl if they are .xlsx files, and by calamine otherwise.

calamine could read all of them, but it turns an error such as #DIV/0! into an empty cell, and it allocates
every cell up to a stray distant one. openpyxl does neither.
"""

import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import openpyxl
import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from ..errors import InputError
from ..limits import check_size
from ..messages import listed, quoted, warn
from .cells import format_number, normalize
from .layout import check_header_line, find_layout
from .raw_table import RawTable, table_from_blocks
from .rows import Row

_SAMPLE_ROWS = 200
_BLOCK_ROWS = 1024
Sheets = dict[str, Iterable[Iterable[Any]]]  # the rows of each visible sheet, by its title


class _SheetRow(NamedTuple):
    number: int
    values: list[float | str | None]  # up to the last cell that is not empty

    def padded(self, width: int) -> list[float | str | None]:
        return self.values + [None] * (width - len(self.values))


def read_spreadsheet(path: Path, header: int | None, *, xlsx: bool) -> RawTable:
    """Read the table on the first visible sheet that has one."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # Its warnings are about styles, not values.
        try:
            return _first_table(path.name, _openpyxl_sheets(file) if xlsx else _calamine_sheets(file), header)
        except (InputError, MemoryError, Warning):
            raise
        except Exception as error:  # openpyxl lets through whatever its XML parser raises.
            raise InputError(
                f"{path.name} is a damaged or password-protected workbook, or another kind of document "
                f"({error}). Save it again as a plain spreadsheet."
            ) from error


def _openpyxl_sheets(file: IO[bytes]) -> Sheets:
    book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()
    return {sheet.title: sheet.values for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _calamine_sheets(file: IO[bytes]) -> Sheets:
    book = CalamineWorkbook.from_filelike(file)
    titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    return {title: book.get_sheet_by_name(title).to_python(skip_empty_area=False) for title in titles}


def _first_table(name: str, sheets: Sheets, header: int | None) -> RawTable:
    rows = {title: _filled_rows(name, sheet) for title, sheet in sheets.items()}
    heads = {title: head for title in rows if (head := list(islice(rows[title], _SAMPLE_ROWS)))}
    for title, head in heads.items():
        if sum(len(row.values) - row.values.count(None) > 1 for row in head) > 1:
            if others := [other for other in heads if other != title]:
                warn(
                    f"{name}: sheet {quoted(title)} is read, and {listed(others)} not. "
                    "To read another, move it to the front."
                )
            return _table(
                name, (row for row in chain(head, rows[title]) if row.number >= (header or 0)), header
            )
    raise InputError(f"{name} has no sheet with rows of two or more cells. Check that it is complete.")


def _table(name: str, rows: Iterator[_SheetRow], header: int | None) -> RawTable:
    head = list(islice(rows, _SAMPLE_ROWS))
    width = max([2, *(len(row.values) for row in head)])
    sample = [Row(row.number, list(map(_text, row.padded(width)))) for row in head]
    check_header_line(name, sample, header)
    layout = find_layout(name, sample, header)
    data, blocks = (row for row in chain(head, rows) if row.number >= layout.start), []
    while block := list(islice(data, _BLOCK_ROWS)):
        width = max(width, *(len(row.values) for row in block))
        blocks.append(pd.DataFrame([row.padded(width) for row in block], [row.number for row in block]))
    names = layout.names + [""] * (width - len(layout.names))
    widened = (block.reindex(columns=range(width)) for block in blocks)
    return table_from_blocks(name, names, widened, sum(map(len, blocks)), "row")


def _filled_rows(name: str, sheet: Iterable[Iterable[Any]]) -> Iterator[_SheetRow]:
    count = width = 0
    for number, cells in enumerate(sheet, start=1):
        values = [cell if type(cell) in (int, float) else _text(cell) or None for cell in cells]
        while values and values[-1] is None:
            values.pop()
        if values:
            width = max(width, len(values))
            check_size(count, width - 1, f"{name}, at row {number},")
            count += 1
            yield _SheetRow(number, values)


def _text(cell: Any) -> str:
    if type(cell) is float:
        return format_number(cell)
    return "" if cell is None else normalize(" ".join(str(cell).splitlines()))
