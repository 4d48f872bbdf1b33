"""Telling titles, the header and the data apart, from the first rows of a table."""

import re
from dataclasses import dataclass
from itertools import pairwise

from ..errors import InputError
from ..messages import listed, warn
from .cells import ROW_LABEL, any_number, is_missing, is_number
from .fields import Record, usual_width

_DAMAGED_NUMBER = re.compile(r"\W*\d[\d\W]*[^\W\d]?[\d\W]*|#[A-Z/0]+[!?]")
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_UNIT = re.compile(
    _BRACKETED.pattern
    + r"|.*[/%°µ€$£].*|[kMGcmn]?(?:[gmlsAVWJNKL]|Pa|Hz|Wh|mol|cal|bar)|mmHg|dB|deg|rad|ppm|lbs?"
    r"|ft|in|min|sec|h|hrs?|yrs?|USD|EUR|(?i:year|month|day|hour|minute|second)s"
)
# Names that a column of labels, or one that counts the rows, is likely to have.
_COUNTER = re.compile(
    ROW_LABEL.pattern
    + "|(?i:name|label|sample|subject|patient|trial|step|rank|n|t|time|hour|day|week|month|year)"
)


@dataclass(frozen=True)
class Layout:
    """A table's column names (None without a header), its first line of data, and its number of columns."""

    names: list[str] | None
    start: int
    width: int


def find_layout(name: str, rows: list[Record], *, spaced: bool = False) -> Layout:
    """The layout of a table that starts with `rows`. `spaced` is true if spaces separate the cells."""
    sample = _Sample(rows)
    if len(sample.body) == 1 and not any(map(is_number, rows[-1].cells)):
        raise InputError(f"{name} has no rows of data below line {rows[-1].line}. Check that it is complete.")
    header = (
        _header_above_numbers(name, sample, spaced) if sample.numeric else _header_above_text(name, sample)
    )

    if header is None:
        first = sample.first_data
        if first > 0:
            _check_is_title(name, rows[first - 1], sample.width, spaced)
        names = None
    else:
        first = header + 1
        while first < len(rows) and not rows[first].comment and sample.is_note(rows[first]):
            warn(f"{name}: line {rows[first].line} ({listed(rows[first].cells)}) is skipped as a note.")
            first += 1
        names = _names(rows[header])
        if len(names) == sample.width - 1 and sample.has_row_names():
            _check_row_names(name, rows[header], sample)
            names = ["", *names]
    if first == len(rows):
        raise InputError(f"{name} has no rows of data below line {rows[-1].line}. Check that it is complete.")

    data = [row.cells for row in rows[first:] if len(row.cells) == sample.width]
    width = max(map(filled_width, [names or [], *data])) or sample.width
    return Layout(None if names is None else (names + [""] * width)[:width], rows[first].line, width)


def filled_width(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((k for k in range(len(cells), 0, -1) if cells[k - 1].strip()), 0)


class _Sample:
    """A table's first rows. Their later half, below any titles, shows which columns are used and numeric."""

    def __init__(self, rows: list[Record]) -> None:
        self.rows = rows
        self.width = usual_width(rows)[0]
        regular = [row for row in rows if len(row.cells) == self.width]
        self.body = [row for row in regular if not row.comment] or regular
        self.columns = list(zip(*(row.cells for row in self.body[len(self.body) // 2 :]), strict=True))
        self.used = [j for j, cells in enumerate(self.columns) if any(cells)]
        self.numeric = [
            j
            for j, cells in enumerate(self.columns)
            if 2 * sum(map(is_number, cells)) >= max(1, sum(not is_missing(cell) for cell in cells))
        ]
        self.first_data = next((k for k, row in enumerate(rows) if self.could_be_data(row)), 0)

    def _numeric_cells(self, cells: list[str]) -> list[str]:
        return [cells[j] for j in self.numeric if j < len(cells)]

    def is_filled(self, cells: list[str]) -> bool:
        return 2 * sum(map(bool, cells)) > len(self.used)

    def is_clean_data(self, row: Record) -> bool:
        if row.comment or len(row.cells) != self.width or not all(row.cells[j] for j in self.used):
            return False
        return all(map(is_number, self._numeric_cells(row.cells)))

    def could_be_data(self, row: Record) -> bool:
        """Whether the row might be data, perhaps with a typing error, and so must not be skipped."""
        if row.comment:
            return False
        if not self.numeric:
            return len(row.cells) == self.width and self.is_filled(row.cells)
        cells = self._numeric_cells(row.cells)
        full = len(row.cells) >= self.width and all(row.cells[j] for j in self.used)
        if all(is_number(cell) or is_missing(cell) for cell in cells):
            return full or any(map(is_number, cells))
        numbers = sum(map(_is_nearly_number, row.cells))
        return 2 * numbers >= self.width if full else 2 * numbers > sum(map(bool, row.cells))

    def is_note(self, row: Record) -> bool:
        """Whether the row has only words where the numbers belong, as a row of units has."""
        cells = [cell for cell in self._numeric_cells(row.cells) if not is_missing(cell)]
        return bool(cells) and not any(map(_is_nearly_number, row.cells))

    def dwarfs_other_rows(self, row: Record) -> bool:
        """Whether each of the row's numbers is more than twice any below it, as wavelengths would be."""
        if len(self.body) < 5 or len(self.numeric) < 2 or len(row.cells) != self.width:
            return False
        return all(
            abs(any_number(row.cells[j]) or 0.0)
            > 2 * max(abs(any_number(other.cells[j]) or 0.0) for other in self.body if other is not row)
            for j in self.numeric
        )

    def has_row_names(self) -> bool:
        """Whether the first cell of each row could be the name that R writes without a heading."""
        labels = self.columns[0]
        whole = all(label.isdigit() or not is_number(label) for label in labels)
        return whole and len(set(labels)) == len(labels) and self.width - 1 in self.used

    def could_be_header(self, row: Record) -> bool:
        cells = row.cells
        if len(cells) == self.width - 1 and len(cells) > 1 and not row.comment and self.has_row_names():
            cells = ["", *cells]
        if len(cells) <= self.used[-1] or filled_width(cells) > self.width:
            return False
        # Only an index, in the first column, goes without a name in a table of two columns.
        if not (self.is_filled(cells) or (not cells[0] and all(cells[1:]))):
            return False
        headings = self._numeric_cells(cells)
        words = [cell for cell in headings if not is_missing(cell) and not _is_nearly_number(cell)]
        numbers = [value for cell in headings if (value := any_number(cell)) is not None]
        if not numbers:
            return bool(words)
        # Numbers as names are years, doses or wavelengths: they rise, or else words outnumber them.
        rising = len(numbers) > 1 and numbers == sorted(set(numbers))
        return bool(words) and (rising or len(words) > len(numbers))


def _is_nearly_number(cell: str) -> bool:
    return is_number(cell) or _DAMAGED_NUMBER.fullmatch(cell) is not None


def _header_above_numbers(name: str, sample: _Sample, spaced: bool) -> int | None:
    """The position of the header in a table with numeric columns, or None if it has no header."""
    rows = sample.rows
    end = next((k for k, row in enumerate(rows) if sample.is_clean_data(row)), (len(rows) + 1) // 2)
    candidates = [k for k in range(end) if sample.could_be_header(rows[k])]
    if not candidates:
        return _header_of_numbers(name, sample)
    if spaced:  # Prose may have as many words as the table has columns, but its punctuation gives it away.
        candidates = [k for k in candidates if not re.search(r"[,;:]\s", rows[k].text)] or candidates
    candidates = [k for k in candidates if not _is_units(rows[k])] or candidates
    # Of the last adjacent candidates, the header is the fullest, since rows of groups or units have gaps.
    run = [k for k in candidates if rows[candidates[-1]].line - rows[k].line == candidates[-1] - k]

    def score(k: int) -> tuple[bool, int, int]:
        cells = {
            cell for cell in rows[k].cells if cell and not is_number(cell) and not _BRACKETED.fullmatch(cell)
        }
        comment = rows[k].comment and not _starts_with_hash(rows[k])
        return not comment, len(cells), k if comment else -k

    header = max(run, key=score)
    for row in rows[:header]:
        if sample.could_be_data(row) and sum(map(is_number, row.cells)) > 1:
            return None
    if rivals := [rows[k] for k in run if k > header and _could_replace_header(rows[k], sample)]:
        raise InputError(
            f"{name}: either line {rows[header].line} ({listed(rows[header].cells)}) or line "
            f"{rivals[-1].line} ({listed(rivals[-1].cells)}) could be the header. To name the line, start "
            "every other line above the data with '# ', or delete it."
        )
    if any(map(is_number, rows[header].cells)):
        warn(f"{name}: line {rows[header].line} ({listed(rows[header].cells)}) is read as the header.")
    return header


def _is_units(row: Record) -> bool:
    """Single letters alone, as in "m g s", could as well be names."""
    filled = [cell for cell in row.cells if cell and not is_missing(cell)]
    units = [cell for cell in filled if _UNIT.fullmatch(cell)]
    return 2 * len(units) > len(filled) and not all(len(cell) == 1 and cell.isalpha() for cell in units)


def _could_replace_header(row: Record, sample: _Sample) -> bool:
    """Whether a row below the likeliest header has a name of its own for every column too."""
    names = {cell for cell in row.cells if cell and not is_missing(cell)}
    has_index = not row.cells[0] or len(row.cells) < sample.width
    return not row.comment and len(names) >= len(sample.used) - has_index


def _starts_with_hash(header: Record) -> bool:
    """A leading # usually marks a comment, but in "# of visits" it belongs to the first name."""
    first, *others = header.cells
    belongs = first.lower().startswith("of ") or any(cell.startswith("#") for cell in others)
    return header.comment and bool(first) and belongs


def _names(header: Record) -> list[str]:
    mark = (
        header.text[: len(header.text) - len(header.text.lstrip("# "))] if _starts_with_hash(header) else ""
    )
    return [mark + header.cells[0], *header.cells[1:]]


def _header_of_numbers(name: str, sample: _Sample) -> int | None:
    """The position of a header of consecutive numbers, such as years or the 0, 1, 2, … of pandas."""
    row = sample.rows[sample.first_data]
    counts = [int(cell) for cell in row.cells if re.fullmatch(r"[0-9]{1,4}", cell)]
    where = f"{name}: line {row.line} ({listed(row.cells)})"
    ambiguous = _header_or_data_error(name, row, "that are not numbers")
    counting = len(counts) == sum(map(is_number, row.cells)) > 1 and all(
        b - a == 1 for a, b in pairwise(counts)
    )
    years = counting and 1900 <= counts[0] <= 2100
    if not (years or (counting and counts[0] == 0)):
        if sample.dwarfs_other_rows(row):
            raise ambiguous
        return None
    if not row.cells[0] and 0 in sample.used:
        return sample.first_data
    fractions = any((any_number(cell) or 0.0) % 1 for j in sample.numeric for cell in sample.columns[j])
    if fractions and (years or len(counts) > 2):
        warn(f"{where} is read as the header. If it is data, put a line of names above it.")
        return sample.first_data
    if fractions or years or len(counts) > 2:
        raise ambiguous
    return None


def _header_above_text(name: str, sample: _Sample) -> int | None:
    """The position of the header in a table of text: a first row whose cells do not recur below it."""
    rows, k = sample.rows, sample.first_data
    if k > 0 and len(rows[k - 1].cells) == sample.width - 1 > 1 and sample.has_row_names():
        return k - 1
    below = [row.cells for row in sample.body if row.line > rows[k].line]
    recurring = sum(
        any(cells[j] == cell for cells in below)
        for j, cell in enumerate(rows[k].cells[: sample.width])
        if cell
    )
    if 2 * recurring >= len(sample.used):
        return None
    if recurring:
        raise _header_or_data_error(name, rows[k], "that are not among their values")
    return k


def _header_or_data_error(name: str, row: Record, kind_of_names: str) -> InputError:
    return InputError(
        f"{name}: line {row.line} ({listed(row.cells)}) could be the header or a row of data. If it is the "
        f"header, give the columns names {kind_of_names}. If it is data, put a line of names above it."
    )


def _check_row_names(name: str, header: Record, sample: _Sample) -> None:
    """Refuse a header that is one name short, unless the first column is plainly R's row names.

    R puts them in quotes and its numbers not, or they count the rows. Otherwise any name might be the missing
    one, and all those before it would move to the wrong columns.
    """
    last = sample.body[-1].text
    quoted = last.lstrip().startswith('"') and (
        last.count('"') < 2 * sample.width or sample.numeric in ([], [0])
    )
    labels = [row.cells[0] for row in sample.body if row.line > header.line]
    prefix = labels[0].rstrip("0123456789") if labels else ""
    counts = any(labels == [f"{prefix}{first + k}" for k in range(len(labels))] for first in (0, 1))
    all_names_there = len(re.split(r"[\s,;|]+", header.text.strip())) == sample.width
    plainly_counted = counts and not all_names_there
    if _COUNTER.fullmatch(header.cells[0]) or not (quoted or plainly_counted):
        raise _short_header_error(name, header, sample.width)


def _short_header_error(name: str, header: Record, width: int) -> InputError:
    return InputError(
        f"{name}, line {header.line}: the header has {len(header.cells)} fields but the rows have {width}. "
        "Name every column, with the same separator as in the rows, and put quotes around values that "
        "contain it."
    )


def _check_is_title(name: str, row: Record, width: int, spaced: bool) -> None:
    """Warn of, or refuse, a row above headerless data that may be a header of the wrong width."""
    cells = [cell for cell in row.cells if cell]
    if row.comment or len(cells) < 2:
        return
    if spaced or len(row.cells) == width:
        warn(f"{name}: line {row.line} ({listed(cells)}) does not fit {width} columns, so it is skipped.")
        return
    raise _short_header_error(name, row, width)
