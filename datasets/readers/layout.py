"""The first rows of a table show its header and where its data begin. A doubtful case is refused."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import InputError, option
from ..messages import listed, warn
from .cells import ROW_LABEL, any_number, is_missing, is_nearly_number, is_number, is_unit
from .rows import Row, filled_width, regular_rows

# A column that labels or counts the rows is likely to have one of these names.
_COUNTER = re.compile(
    ROW_LABEL.pattern
    + "|(?i:name|label|sample|subject|patient|trial|step|rank|n|t|time|hour|day|week|month|year)"
)


class Layout(NamedTuple):
    names: list[str]  # one for each column; they are all empty if there is no header
    start: int  # the line of the first row of data


class _Sample:
    """The later half of a table's first rows shows which columns are used and which hold numbers."""

    def __init__(self, name: str, rows: list[Row]) -> None:
        self.name, self.rows, self.body = name, rows, regular_rows(rows)
        columns = list(zip(*(row.cells for row in self.body[len(self.body) // 2 :]), strict=True))
        self.width = len(columns)
        self.used = [j for j, cells in enumerate(columns) if any(cells)]
        self.numeric = [j for j, cells in enumerate(columns) if _mostly_numbers(cells)]
        labels = {cell for cell in columns[0] if cell.isdigit() or not is_number(cell)}
        self.starts_with_labels = len(labels) == len(columns[0]) and self.width - 1 in self.used

    def numbers_less_words(self, row: Row) -> int:
        """Count the row's numbers, less its words, in the numeric columns. A header's count is negative."""
        cells = [row.cells[j] for j in self.numeric if j < len(row.cells) and not is_missing(row.cells[j])]
        return sum(1 if is_nearly_number(cell) else -1 for cell in cells)

    def is_full(self, row: Row) -> bool:
        return sum(map(bool, row.cells)) >= len(self.used)

    def is_plainly_data(self, row: Row) -> bool:
        """One number in a row with gaps is not enough, since a title such as "Year, 2020" has one."""
        return self.numbers_less_words(row) >= (1 if len(self.numeric) == 1 and self.is_full(row) else 2)

    def could_be_data(self, row: Row) -> bool:
        """Say whether the row might be data, perhaps with a typing error, and so must not be skipped."""
        if not self.numeric:
            return row in self.body and 2 * sum(map(bool, row.cells)) > len(self.used)
        return not row.comment and self.numbers_less_words(row) >= (0 if self.is_full(row) else 1)

    def is_one_name_short(self, row: Row) -> bool:
        return self.starts_with_labels and len(row.cells) == self.width - 1 and not row.comment

    def could_be_header(self, row: Row) -> bool:
        """Say whether the row has words above the numbers, and names for most columns or all but an index."""
        if self.is_one_name_short(row) and self.width > 2:
            row = row._replace(cells=["", *row.cells])
        fits = len(row.cells) > self.used[-1] and filled_width(row.cells) <= self.width
        named = 2 * sum(map(bool, row.cells)) > len(self.used) or all(row.cells[1:])
        return fits and named and self.numbers_less_words(row) < 0

    def fitness(self, row: Row) -> tuple[bool, bool, int]:
        """Rank a possible header. The best is not prose, units or a comment, and names every column."""
        cells = [cell for cell in row.cells if not is_missing(cell)]
        units = list(filter(is_unit, cells))
        letters = all(len(unit) == 1 and unit.isalpha() for unit in units)  # "m g s" could be names too.
        is_units = 2 * len(units) > len(cells) and not letters
        is_prose = any(cell.endswith((",", ";")) for cell in cells)
        has_index = not row.cells[0] or _has_row_names(self, row)
        named = min(len(set(cells)) + has_index, len(self.used))
        return not (is_prose or is_units), not row.comment or _starts_with_hash(row), named


def find_layout(name: str, rows: list[Row], header_line: int | None) -> Layout:
    """Find the layout of a table that starts with `rows`. If `header_line` is given, they start there."""
    sample = _Sample(name, rows)
    if len(sample.body) == 1 and not any(map(is_number, rows[-1].cells)):
        raise _no_data(name, rows)
    if header_line is not None:
        header = rows[0] if header_line else None
        below = rows[1:] if header_line else rows
    else:
        first = next((row for row in rows if sample.could_be_data(row)), rows[0])
        header = _header_above_numbers(sample, first) if sample.numeric else _header_above_text(sample, first)
        below = [row for row in rows if row.line >= (header.line + 1 if header else first.line)]
        if not header and first is not rows[0]:
            _check_is_title(sample, rows[rows.index(first) - 1])
    names = _names(sample, header) if header else []
    while header and below and _is_note(sample, below[0]):
        warn(f"{name}: {_described(below.pop(0))} is skipped as a note.")
    if not below:
        raise _no_data(name, rows)
    data = [row.cells for row in below if len(row.cells) == sample.width]
    width = max(map(filled_width, [names, *data])) or sample.width
    return Layout((names + [""] * width)[:width], below[0].line)


def check_header_line(name: str, rows: list[Row], header_line: int | None) -> None:
    """Refuse a `header_line` with nothing on it. `rows` are those from that line on."""
    if header_line and not (rows and rows[0].line == header_line):
        cause = f"is empty, and the next row is on line {rows[0].line}" if rows else "is past the last row"
        raise InputError(f"{name}: line {header_line} {cause}. {option('header')} counts every line, from 1.")


def _header_above_numbers(sample: _Sample, first: Row) -> Row | None:
    """Find the header of a table with numeric columns. `first` is the first row that could be data."""
    end = next(filter(sample.is_plainly_data, sample.body), first)
    candidates = [row for row in sample.rows if row.line < end.line and sample.could_be_header(row)]
    if not candidates:
        return _header_of_numbers(sample, first)
    header = max(reversed(candidates), key=sample.fitness)
    for rival in candidates:
        if (
            rival.line == header.line - 1
            and sample.fitness(rival) == sample.fitness(header)
            and not rival.comment
        ):
            raise InputError(
                f"{sample.name}: either {_described(rival)} or {_described(header)} could be the header. "
                f"Name its line, as in {option('header', header.line)}."
            )
    if any(map(is_number, header.cells)):
        warn(f"{sample.name}: {_described(header)} is read as the header.")
    return header


def _header_of_numbers(sample: _Sample, row: Row) -> Row | None:
    """Take `row` as the header if it counts through years, or from 0 as pandas does, above other numbers."""
    values = [value for cell in row.cells if (value := any_number(cell)) is not None]
    if len(values) < 2 or len(row.cells) != sample.width:
        return None
    below = {
        j: [abs(any_number(r.cells[j]) or 0.0) for r in sample.body if r is not row] for j in sample.numeric
    }
    counts = all(cell.isdecimal() for cell in row.cells if is_number(cell))
    counts = counts and values == [values[0] + k for k in range(len(values))]
    if not (counts and (values[0] == 0 or 1900 <= values[0] <= 2100)):
        # Names that are numbers, such as wavelengths, show by being far larger than all the values below.
        dwarfs = (abs(any_number(row.cells[j]) or 0.0) > 2 * max(below[j]) for j in below)
        if len(sample.body) > 4 and len(below) > 1 and all(dwarfs):
            raise _header_or_data(sample, row)
        return None
    if not row.cells[0] and 0 in sample.used:
        return row
    fractions = any(value % 1 for column in below.values() for value in column)
    if values == [0, 1] and not fractions:
        return None
    if values == [0, 1] or not fractions:
        raise _header_or_data(sample, row)
    warn(f"{sample.name}: {_described(row)} is read as the header. If it is data, use {option('header', 0)}.")
    return row


def _header_above_text(sample: _Sample, first: Row) -> Row | None:
    """Find the header of a table without numbers, which is a first row whose cells do not recur below it."""
    above = sample.rows[: sample.rows.index(first)]
    if above and sample.width > 2 and _has_row_names(sample, above[-1]):
        return above[-1]
    below = [row.cells for row in sample.body if row.line > first.line]
    named = [(j, cell) for j, cell in enumerate(first.cells[: sample.width]) if cell]
    recurring = sum(any(cells[j] == cell for cells in below) for j, cell in named)
    if 0 < 2 * recurring < len(sample.used):
        raise _header_or_data(sample, first)
    return None if recurring else first


def _check_is_title(sample: _Sample, row: Row) -> None:
    """Warn of, or refuse, the row above data with no header, since it may be a header of the wrong width."""
    if row.comment or sum(map(bool, row.cells)) < 2:
        return
    is_sentence = row.cells == [word for word in row.text.split(" ") if word]
    if len(row.cells) != sample.width and not is_sentence:
        raise _wrong_header_width(sample, row)
    warn(f"{sample.name}: {_described(row)} does not fit {sample.width} columns, so it is skipped.")


def _is_note(sample: _Sample, row: Row) -> bool:
    """Say whether the row has only words where the numbers belong, as a row of units has."""
    return (
        not row.comment and sample.numbers_less_words(row) < 0 and not any(map(is_nearly_number, row.cells))
    )


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_number, cells)) >= max(1, sum(not is_missing(cell) for cell in cells))


def _starts_with_hash(row: Row) -> bool:
    """A leading # usually marks a comment, but in "# of visits" it belongs to the first name."""
    first, *others = row.cells
    return row.comment and bool(first) and (first[:3].lower() == "of " or any(c[:1] == "#" for c in others))


def _names(sample: _Sample, header: Row) -> list[str]:
    first, *others = header.cells
    if _has_row_names(sample, header):
        return ["", first, *others]
    if len(header.cells) <= sample.used[-1]:
        raise _wrong_header_width(sample, header)
    mark = header.text.removesuffix(header.text.lstrip("# ")) if _starts_with_hash(header) else ""
    return [mark + first, *others]


def _has_row_names(sample: _Sample, header: Row) -> bool:
    """Say whether a header is one name short because the first column plainly holds R's row names.

    R puts those in quotes and its numbers not, or else they count the rows. In any other table the missing
    name could be any, and all those before it would move to the wrong columns.
    """
    labels = [row.cells[0] for row in sample.body if row.line > header.line]
    if not (labels and sample.is_one_name_short(header)) or _COUNTER.fullmatch(header.cells[0]):
        return False
    last = sample.body[-1].text.lstrip()
    quoted = last.startswith('"') and (last.count('"') < 2 * sample.width or sample.numeric in ([], [0]))
    prefix = labels[0].rstrip("0123456789")
    counts = any(labels == [f"{prefix}{first + k}" for k in range(len(labels))] for first in (0, 1))
    all_names_there = len(re.split(r"[\s,;|]+", header.text.strip())) == sample.width
    return quoted or (counts and not all_names_there)


def _described(row: Row) -> str:
    return f"line {row.line} ({listed(row.cells)})"


def _no_data(name: str, rows: list[Row]) -> InputError:
    return InputError(f"{name} has no rows of data below line {rows[-1].line}. Check that it is complete.")


def _header_or_data(sample: _Sample, row: Row) -> InputError:
    return InputError(
        f"{sample.name}: {_described(row)} could be the header or a row of data. Use "
        f"{option('header', row.line)} if it is the header, and {option('header', 0)} if it is data."
    )


def _wrong_header_width(sample: _Sample, header: Row) -> InputError:
    return InputError(
        f"{sample.name}, line {header.line}: the header has {len(header.cells)} fields but the rows have "
        f"{sample.width}. Name every column, and put quotes around values that contain the separator. If the "
        f"wrong line or separator was taken, give {option('header')} or {option('separator')}."
    )
