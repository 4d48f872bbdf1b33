"""Excel workbooks, read a row at a time. pandas would allocate every cell up to a stray distant one."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from openpyxl import load_workbook

from ..errors import InputError
from ..limits import check_bytes, check_size
from ..messages import listed, quoted, warn
from .cells import normalize
from .delimited import parse_rows
from .fields import Record
from .layout import Layout, filled_width, find_layout
from .raw_table import RawTable
from .text import UNIT_SEPARATOR, Line

_SAMPLE_ROWS = 200
_BREAKS = str.maketrans(dict.fromkeys(f"\r\n\0{UNIT_SEPARATOR}", " "))


def read_excel(path: Path) -> RawTable:
    """The table on the first visible sheet that has one."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()), path.name)
    try:
        rows, title, others = _first_sheet(path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever its XML parser raises.
        raise InputError(f"{path.name} is a damaged workbook ({error}). Save it again.") from error
    if others:
        warn(
            f"{path.name}: sheet {quoted(title)} is read, and {listed(others)} not. "
            "To read another, move it to the front."
        )

    width = max(text.count(UNIT_SEPARATOR) for _, text in rows) + 1
    check_size(len(rows) - 1, width - 1, path.name)
    sample = [(number, text.split(UNIT_SEPARATOR)) for number, text in rows[:_SAMPLE_ROWS]]
    layout = find_layout(path.name, [Record(n, cells + [""] * (width - len(cells))) for n, cells in sample])
    names = layout.names and layout.names + [""] * (width - layout.width)
    data = [row for row in rows if row[0] >= layout.start]
    return parse_rows(path.name, data, Layout(names, layout.start, width), len(data), None, "row")


def _first_sheet(path: Path) -> tuple[list[Line], str, list[str]]:
    """The rows and the title of the first sheet with a table, and the titles of other sheets with content."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions, not values.
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()
        sheets = [sheet for sheet in sheets if any(any(row) for row in sheet.values)]
        for sheet in sheets:
            rows = _rows(path.name, sheet)
            if sum(UNIT_SEPARATOR in text.strip(UNIT_SEPARATOR) for _, text in rows) > 1:
                return rows, sheet.title, [other.title for other in sheets if other is not sheet]
    raise InputError(f"{path.name} has no sheet with rows of two or more cells. Check that it is complete.")


def _rows(name: str, sheet: Any) -> list[Line]:
    rows: list[Line] = []
    for number, values in enumerate(sheet.values, start=1):
        cells = ["" if value is None else normalize(str(value).translate(_BREAKS)) for value in values]
        if width := filled_width(cells):
            check_size(len(rows), width - 1, f"{name}, at row {number},")
            rows.append((number, UNIT_SEPARATOR.join(cells[:width])))
    return rows
