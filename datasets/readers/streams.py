"""A file as numbered lines, whatever its compression, encoding and line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from .. import limits
from ..errors import InputError

Line = tuple[int, str]
FIELD_MARK = "\x1f"  # Joins fields once they are split, so a file may not contain it.

_HEAD_LINES = 400
_HEAD_CHARACTERS = 300_000
_HEAD_LEAST = 20


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("gradnoise-cp1252", _as_windows_1252)


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """The file's content, decompressed as it is read."""
    with path.open("rb") as file:
        magic = file.read(10)
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive, _only_member(path, archive) as member:
            yield member
        return
    opener: Any = open
    if magic.startswith(b"\x1f\x8b"):
        opener = gzip.open
    elif re.match(rb"BZh\d(?:1AY&SY|\x17)", magic):
        opener = bz2.open
    elif magic.startswith(b"\xfd7zXZ"):
        opener = lzma.open
    with opener(path, "rb") as stream:
        yield stream


def _only_member(path: Path, archive: zipfile.ZipFile) -> Any:
    members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX/")]
    if len(members) != 1:
        raise InputError(
            f"{path.name} is an archive of {len(members)} files. Unpack it and name one of them."
        )
    limits.check_bytes(members[0].file_size, path.name)
    try:
        return archive.open(members[0])
    except (RuntimeError, NotImplementedError) as error:
        raise InputError(f"{path.name} is encrypted or packed in an unknown way. Unpack it first.") from error


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The content as UTF-16 or UTF-32 where it shows that, else as UTF-8 with other bytes as Windows-1252."""
    with open_bytes(path) as stream:
        encoding = _encoding(stream.read(256))
        stream.seek(0)
        errors = "gradnoise-cp1252" if encoding == "utf-8-sig" else "strict"
        with io.TextIOWrapper(stream, encoding, errors) as text:
            yield text


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) == 0:
        return "utf-16-le" if odd else "utf-16-be"
    return "utf-8-sig"


def lines(path: Path) -> Iterator[Line]:
    """Each line with its number from 1."""
    number = size = 0
    with open_text(path) as text:
        while line := text.readline(limits.MAX_LINE_BYTES):
            number += 1
            size += len(line)
            if "\0" in line or FIELD_MARK in line:
                raise InputError(
                    f"{path.name}, line {number}: this is binary data, not text. "
                    "Save the data as CSV, LIBSVM, Parquet, .xlsx or .npz."
                )
            if len(line) == limits.MAX_LINE_BYTES:
                raise InputError(
                    f"{path.name}, line {number}: the line reaches the limit of {limits.MAX_LINE_BYTES:,} "
                    f"characters. Write one row a line, with at most {limits.MAX_FEATURES:,} features."
                )
            limits.check_bytes(size, path.name)
            limits.check_size(number - _HEAD_LINES, 0, path.name)
            yield number, line


def first_lines(path: Path) -> list[Line]:
    """Enough of the file's start to tell its format and layout."""
    head: list[Line] = []
    size = filled = 0
    for number, line in lines(path):
        if line.strip() or (head and head[-1][1].strip()):
            head.append((number, line))
        size += len(line)
        filled += bool(line.strip())
        if filled >= _HEAD_LINES or (filled >= _HEAD_LEAST and size > _HEAD_CHARACTERS):
            break
    return head


def count_lines(path: Path, skipped: int, features: int) -> int:
    """The number of lines after the first `skipped`. Stops at a limit, having kept nothing."""
    count, size, last = -skipped, 0, "\n"
    with open_text(path) as text:
        while block := text.read(1 << 20):
            count, size, last = count + block.count("\n"), size + len(block), block[-1]
            limits.check_bytes(size, path.name)
            limits.check_size(count, features, path.name)
    return count + (last != "\n")
