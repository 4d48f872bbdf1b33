"""Splitting lines into fields, and finding the separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from .cells import is_number, normalize
from .text import Line

WHITESPACE = " "
SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)  # A tie goes to the one less likely to occur inside a field.
COMMENT_PREFIXES = ("# ", "## ")

_WORD = re.compile(r'"((?:[^"\\]|\\.|"")*)"(?=\s|$)|(\S+)')
_ARFF = r"@(?:relation|attribute|data)\b.*"
_NOT_A_ROW = re.compile(rf'(?:{_ARFF}|```\w*|"?sep=.?"?[,;]*|\x1a|[+|:\s]*[-=]{{3}}[-=+|:\s]*)\s*', re.I)


class Record(NamedTuple):
    """A row that is not empty, split into cells. `comment` is true if a leading # was removed."""

    line: int
    cells: list[str]
    comment: bool = False
    text: str = ""  # the line as it was written


def is_blank(line: str, separator: str) -> bool:
    """Whether the line has no cells: separators only, a rule, a code fence, or an Excel or ARFF directive."""
    return not line.strip(f' \t\n"\xa0{separator}') or _NOT_A_ROW.fullmatch(line) is not None


def is_comment(line: str, separator: str) -> bool:
    """Whether a leading # starts a comment, and not a cell such as #DIV/0! in a row of numbers."""
    if not line.startswith("#"):
        return False
    cells = line.split(None if separator == WHITESPACE else separator)
    return line.startswith(COMMENT_PREFIXES) or not any(is_number(cell.strip()) for cell in cells)


def split(line: str, separator: str, following: Iterator[Line]) -> list[str]:
    """The fields of a row. A quoted field with line breaks takes lines from `following`.

    Raises:
        csv.Error: A quote is never closed.
    """
    if '"' not in line:
        return line.split() if separator == WHITESPACE else line.rstrip("\n").split(separator)
    if separator == WHITESPACE:
        return [bare or inside.replace('""', '"') for inside, bare in _WORD.findall(line)]
    balanced = line.count('"') % 2 == 0
    text = [line] if balanced else chain([line], (more for _, more in following))
    fields = next(csv.reader(text, delimiter=separator, skipinitialspace=True, strict=not balanced))
    return [field.replace("\n", " ") for field in fields]


def sample_records(head: list[Line], separator: str) -> list[Record]:
    """The rows at the start of a file, with their cells normalised."""
    rows = []
    remaining = iter(head)
    for number, line in remaining:
        if is_blank(line, separator):
            continue
        comment = is_comment(line, separator)
        try:
            cells = split(
                line.lstrip("#") if comment else line, separator, iter(()) if comment else remaining
            )
        except csv.Error:
            cells = line.split(separator)  # The full reading reports the quote, with its line.
        if any(cells := [normalize(cell) for cell in cells]):
            rows.append(Record(number, cells, comment, line))
    return rows


def usual_width(rows: list[Record]) -> tuple[int, float]:
    """The most common number of cells, and its share of the rows. Early rows, often titles, count less."""
    rows = [row for row in rows if not row.comment] or rows
    weights: Counter[int] = Counter()
    for k, row in enumerate(rows):
        weights[len(row.cells)] += 3 if k >= len(rows) // 2 else 2
    width, weight = max(weights.items(), key=lambda item: (item[0] > 1, item[1]), default=(0, 0))
    return width, weight / max(weights.total(), 1)


def find_separator(head: list[Line]) -> str:
    """The separator that gives rows of one width, with numbers that stand alone in their cells."""

    def score(separator: str) -> tuple[float, bool, bool]:
        rows = sample_records(head, separator)
        width, share = usual_width(rows)
        if width < 2:
            return 0.0, False, False
        body = [row.cells[:50] for row in rows if len(row.cells) == width][-20:]
        unsplit = sum(any(map(_is_several_numbers, cells)) for cells in body)
        return min(share, 0.4), any(map(is_number, chain(*body))), unsplit < len(body) / 2

    return max(SEPARATORS, key=score)


def _is_several_numbers(cell: str) -> bool:
    pieces = re.split(r"[\s;|,]+", cell)
    return len(pieces) > 1 and not is_number(cell) and all(map(is_number, pieces))
