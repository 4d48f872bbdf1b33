"""Reading a text file as numbered lines, in blocks, so that the limits apply before it is in memory."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from ..errors import InputError
from ..limits import MAX_LINE_CHARACTERS, check_bytes, check_size
from .compression import open_decompressed

Line = tuple[int, str]  # A line's number, from 1, and its text.
UNIT_SEPARATOR = "\x1f"  # Joins fields once they are split, so a file may not contain it.

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_BLOCK_BYTES = 1 << 20
_HEAD_LINES = 400
_HEAD_CHARACTERS = 300_000
_HEAD_MIN_LINES = 20


def lines(path: Path) -> Iterator[Line]:
    """Each line of the file, with its number."""
    number, unfinished = 0, ""
    for block in _text_blocks(path):
        *finished, unfinished = (unfinished + block).split("\n")
        for line in finished:
            number += 1
            _check_line(path.name, number, line)
            yield number, line + "\n"
        _check_line(path.name, number + 1, unfinished)
        check_size(number - _HEAD_LINES, 0, path.name)
    if unfinished:
        yield number + 1, unfinished


def first_lines(path: Path) -> list[Line]:
    """Enough of the file's start to tell its format and layout."""
    head: list[Line] = []
    size = filled = 0
    for number, line in lines(path):
        if line.strip() or (head and head[-1][1].strip()):
            head.append((number, line))
        size += len(line)
        filled += bool(line.strip())
        if filled >= _HEAD_LINES or (filled >= _HEAD_MIN_LINES and size > _HEAD_CHARACTERS):
            break
    return head


def count_rows(path: Path, skipped: int, features: int) -> int:
    """An upper bound on the rows below the first `skipped` lines. Counting stops at a limit."""
    line_ends = 0
    for block in _text_blocks(path):
        line_ends += block.count("\n")
        check_size(line_ends - skipped, features, path.name)
    return line_ends - skipped + 1


def _check_line(name: str, number: int, line: str) -> None:
    if "\0" in line or UNIT_SEPARATOR in line:
        raise InputError(
            f"{name}, line {number}: this is binary data, not text. "
            "Save the data as CSV, LIBSVM, Parquet, .xlsx or .npz."
        )
    if len(line) >= MAX_LINE_CHARACTERS:
        raise InputError(
            f"{name}, line {number}: the line reaches the limit of {MAX_LINE_CHARACTERS:,} "
            "characters. Write one row a line, or keep fewer features."
        )


def _text_blocks(path: Path) -> Iterator[str]:
    """The file's text, with line feeds as line ends. The first block that is not ASCII sets the encoding."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    blocks = _byte_blocks(path)
    for block in blocks:
        if block.isascii() and b"\0" not in block:
            yield line_ends.decode(block.decode())
        else:
            rest = codecs.iterdecode(chain([block], blocks), _encoding(path.name, block))
            yield from map(line_ends.decode, rest)
    yield line_ends.decode("", final=True)


def _encoding(name: str, block: bytes) -> str:
    # The default threshold expects prose, and would reject tables for their punctuation and symbols.
    matches = from_bytes(block, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    match = max(matches, key=_suits_a_table, default=None)
    if match is None:
        raise InputError(
            f"{name} is binary data, or text that is not UTF-8, UTF-16, UTF-32 or Windows-1252. "
            "Save the data as CSV in UTF-8."
        )
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def _suits_a_table(match: CharsetMatch) -> tuple[bool, bool]:
    """A table has lines, and is UTF-8 if it can be. Judged as prose, "Â°C" would rank above "°C"."""
    text = str(match)
    return "\0" not in text and ("\n" in text or "\r" in text), match.encoding == "utf_8"


def _byte_blocks(path: Path) -> Iterator[bytes]:
    """The file's content in blocks. Each runs on to two ASCII bytes, so as not to end inside a character."""
    longest = _BLOCK_BYTES + 4096
    with open_decompressed(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            while not block[-2:].isascii() and len(block) < longest and (more := stream.read(4)):
                block += more
            check_bytes(stream.tell(), path.name)
            yield block
