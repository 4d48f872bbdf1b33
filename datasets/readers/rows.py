"""The first rows of a table are split into cells, to find the separator and then the layout."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from ..file_options import SPACE
from .cells import is_number, normalize
from .text import Line

COMMENT_PREFIXES = ("# ", "## ")
_SEPARATORS = ("\t", ";", "|", ",", SPACE)  # A tie goes to the one less likely to occur inside a field.
_ARFF = r"@(?:relation|attribute|data)\b.*"
_NOT_A_ROW = re.compile(rf'(?:{_ARFF}|```\w*|"?sep=.?"?[,;]*|\x1a|[+|:\s]*[-=]{{3}}[-=+|:\s]*)\s*', re.I)


class Row(NamedTuple):
    """A row of a table that is not empty."""

    line: int
    cells: list[str]
    comment: bool = False  # whether a leading # was removed from the cells
    text: str = ""  # the row as it was written


def is_blank(text: str, separator: str) -> bool:
    """Say whether a line has only separators, a rule, a code fence, or a directive of Excel or ARFF."""
    return not text.strip(f' \t\n"\xa0{separator}') or _NOT_A_ROW.fullmatch(text) is not None


def is_comment(text: str, separator: str) -> bool:
    """Say whether a leading # starts a comment, and not a cell such as #DIV/0! in a row of numbers."""
    return text.startswith(COMMENT_PREFIXES) or (
        text.startswith("#") and not any(is_number(cell.strip()) for cell in text.split(separator))
    )


def with_plain_spaces(lines: Iterable[Line]) -> Iterator[Line]:
    """Prepare lines for SPACE as the separator. The parsers then take each run of spaces as one."""
    return ((number, text.replace("\t", SPACE).replace("\xa0", SPACE).strip()) for number, text in lines)


def read_row(number: int, text: str, separator: str, following: Iterator[Line]) -> Row:
    """Read the row that starts with `text`. A quoted field with line breaks takes lines from `following`.

    Raises:
        csv.Error: A quote is never closed.
    """
    taken = [text.rstrip("\n")]

    def texts() -> Iterator[str]:
        yield taken[0]
        for _, more in following:
            taken.append(SPACE + more.rstrip("\n"))
            yield taken[-1]
        raise csv.Error("the file ends inside it")

    strict = text.count('"') % 2 == 1  # A stray quote must not swallow the rows up to the next one.
    cells = next(csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=strict))
    return Row(number, cells, False, "".join(taken))


def sample_rows(head: list[Line], separator: str) -> list[Row]:
    """Split the first lines of a file into rows, with their cells normalised."""
    rows = []
    remaining = with_plain_spaces(head) if separator == SPACE else iter(head)
    for number, text in remaining:
        if is_blank(text, separator):
            continue
        comment = is_comment(text, separator)
        try:
            content = text.lstrip("#") if comment else text
            cells = read_row(number, content, separator, iter(()) if comment else remaining).cells
        except csv.Error:
            cells = text.split(separator)  # The full reading reports the quote, with its line.
        if any(cells := [normalize(cell) for cell in cells]):
            rows.append(Row(number, cells, comment, text))
    return rows


def filled_width(cells: list[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return next((k for k in range(len(cells), 0, -1) if cells[k - 1].strip()), 0)


def regular_rows(rows: list[Row]) -> list[Row]:
    """Keep the rows that have the most common number of cells. Early rows, often titles, count less."""
    rows = [row for row in rows if not row.comment] or rows
    widths = Counter(len(row.cells) for row in [*rows, *rows, *rows[len(rows) // 2 :]] if len(row.cells) > 1)
    usual = max(widths, key=widths.__getitem__, default=0)
    return [row for row in rows if len(row.cells) == usual]


def find_separator(head: list[Line]) -> str:
    """Choose the separator that gives rows of one width, with numbers that stand alone in their cells."""

    def score(separator: str) -> tuple[float, bool, bool]:
        rows = sample_rows(head, separator)
        regular = regular_rows(rows)
        share = len(regular) / max(sum(not row.comment for row in rows), 1)
        body = [row.cells[:50] for row in regular[-20:]]
        unsplit = sum(any(map(_is_several_numbers, cells)) for cells in body)
        return min(share, 0.4), any(map(is_number, chain(*body))), unsplit < len(body) / 2

    return max(_SEPARATORS, key=score)


def _is_several_numbers(cell: str) -> bool:
    pieces = re.split(r"[\s;|,]+", cell)
    return len(pieces) > 1 and not is_number(cell) and all(map(is_number, pieces))
