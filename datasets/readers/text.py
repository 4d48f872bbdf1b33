"""Reading a text file as numbered lines, in blocks, so that the limits apply before it is in memory."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import chardet

from ..errors import InputError
from ..limits import MAX_LINE_CHARACTERS, check_bytes, check_size
from .compression import open_decompressed

Line = tuple[int, str]  # A line's number, from 1, and its text.
UNIT_SEPARATOR = "\x1f"  # Joins fields once they are split, so a file may not contain it.

# Unicode, and the code pages in which Windows saves text, each with the name that people know it by.
_ENCODINGS = {
    **{"utf-8": "UTF-8", "utf-8-sig": "UTF-8", "utf-32": "UTF-32"},
    **dict.fromkeys(["utf-16", "utf-16-le", "utf-16-be"], "UTF-16"),
    **{f"cp{number}": f"Windows-{number}" for number in (1250, 1251, 1252, 1253, 1254)},
    **{"cp932": "Shift JIS", "gb18030": "GB 18030", "cp949": "Windows-949"},
}
_WESTERN_HEAD_START = 0.02  # of chardet's confidence: a few symbols say too little to rule out the usual one
_NOT_WESTERN = re.compile(rb"[\xaf\xb3\xb9\xbf][a-z][a-z\xe0-\xff]")  # in it, ¯, ³, ¹ or ¿ as a letter
_BLOCK_BYTES = 1 << 20
_HEAD_LINES = 400
_HEAD_CHARACTERS = 300_000
_HEAD_MIN_LINES = 20


@dataclass
class TextFile:
    path: Path
    encoding: str | None = None  # Python's name for it, once text that is not ASCII has been read

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def unusual_encoding(self) -> str | None:
        """The common name of its encoding, unless that is UTF-8."""
        name = _ENCODINGS[self.encoding or "utf-8"]
        return None if name == "UTF-8" else name


def lines(file: TextFile) -> Iterator[Line]:
    """Each line of the file, with its number."""
    number, unfinished = 0, ""
    for block in _text_blocks(file):
        *finished, unfinished = (unfinished + block).split("\n")
        for line in finished:
            number += 1
            _check_line(file.name, number, line)
            yield number, line + "\n"
        _check_line(file.name, number + 1, unfinished)
        check_size(number - _HEAD_LINES, 0, file.name)
    if unfinished:
        yield number + 1, unfinished


def first_lines(file: TextFile) -> list[Line]:
    """Enough of the file's start to tell its format and layout."""
    head: list[Line] = []
    size = filled = 0
    for number, line in lines(file):
        if line.strip() or (head and head[-1][1].strip()):
            head.append((number, line))
        size += len(line)
        filled += bool(line.strip())
        if filled >= _HEAD_LINES or (filled >= _HEAD_MIN_LINES and size > _HEAD_CHARACTERS):
            break
    return head


def count_rows(file: TextFile, skipped: int, features: int) -> int:
    """An upper bound on the rows below the first `skipped` lines. Counting stops at a limit."""
    line_ends = 0
    for block in _text_blocks(file):
        line_ends += block.count("\n")
        check_size(line_ends - skipped, features, file.name)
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


def _text_blocks(file: TextFile) -> Iterator[str]:
    """The file's text, with line feeds as line ends. The first block that is not ASCII sets the encoding."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    blocks = _byte_blocks(file)
    for block in blocks:
        if block.isascii() and b"\0" not in block:
            yield line_ends.decode(block.decode())
        else:
            file.encoding = file.encoding or _encoding(file.name, block)
            rest = codecs.iterdecode(chain([block], blocks), file.encoding)
            yield from map(line_ends.decode, rest)
    yield line_ends.decode("", final=True)


def _encoding(name: str, block: bytes) -> str:
    if (
        b"\0" not in block
    ):  # A table's numbers would drown the few words that tell one code page from another.
        words = dict.fromkeys(word for word in re.split(rb"[\s,;]+", block) if not word.isascii())
        block = b" ".join(words) + b"\n"
    guesses = chardet.detect_all(
        block, ignore_threshold=True, max_bytes=len(block), include_encodings=_ENCODINGS, compat_names=False
    )
    confidences = {guess["encoding"]: guess["confidence"] for guess in guesses}
    if None in confidences:
        raise InputError(f"{name} is binary data, not text. Save the data as CSV in UTF-8.")
    head_start = 0.0 if _NOT_WESTERN.search(block) else _WESTERN_HEAD_START
    confidences["cp1252"] = confidences.get("cp1252", 0.0) + head_start
    return str(max(confidences, key=confidences.__getitem__))


def _byte_blocks(file: TextFile) -> Iterator[bytes]:
    """The file's content in blocks. Each runs on to two ASCII bytes, so as not to end inside a character."""
    longest = _BLOCK_BYTES + 4096
    with open_decompressed(file.path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            while not block[-2:].isascii() and len(block) < longest and (more := stream.read(4)):
                block += more
            check_bytes(stream.tell(), file.name)
            yield block
