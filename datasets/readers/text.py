"""A text file, which may be compressed, is read as numbered lines without being held in memory."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from ..errors import InputError, option
from ..limits import MAX_LINE_CHARACTERS, check_bytes, check_size
from ..messages import warn

ZIP_MAGIC = b"PK\x03\x04"
_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(?:1AY&SY|\x17)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# chardet chooses among Unicode and the code pages in which Windows saves text. Each has its common name.
_ENCODINGS = {
    **{"utf-8": "UTF-8", "utf-8-sig": "UTF-8", "utf-32": "UTF-32"},
    **dict.fromkeys(["utf-16", "utf-16-le", "utf-16-be"], "UTF-16"),
    **{f"cp{number}": f"Windows-{number}" for number in (1250, 1251, 1252, 1253, 1254)},
    **{"cp932": "Shift JIS", "gb18030": "GB 18030", "cp949": "Windows-949"},
}
_DOUBTFUL = 0.01  # chardet's confidence is below this when it has only a symbol or two to go by.
_BLOCK_BYTES = 1 << 20
_LINES_ABOVE_DATA = 400  # So many are not counted against the limit on rows.

Line = tuple[int, str]  # A line's number, from 1, and its text. A named record would slow a long file.


class TextFile(NamedTuple):
    path: Path
    encoding: str
    most_lines: int  # an upper bound on the number of lines

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def unusual_encoding(self) -> str | None:
        """This is the common name of the file's encoding, or None for UTF-8."""
        name = _ENCODINGS.get(codecs.lookup(self.encoding).name, self.encoding)
        return None if name == "UTF-8" else name

    def lines(self) -> Iterator[Line]:
        with io.TextIOWrapper(open_decompressed(self.path), self.encoding) as stream:
            try:
                for number, text in enumerate(iter(partial(stream.readline, MAX_LINE_CHARACTERS), ""), 1):
                    if "\0" in text:
                        raise _not_text(self.name, f"line {number} holds binary data")
                    if len(text) == MAX_LINE_CHARACTERS:
                        raise InputError(
                            f"{self.name}, line {number}: the line reaches the limit of "
                            f"{MAX_LINE_CHARACTERS:,} characters. Write one row a line, or keep "
                            "fewer features."
                        )
                    yield number, text.lstrip("\ufeff")
            except UnicodeError as error:
                raise _not_text(self.name, f"it is not all in {self.unusual_encoding or 'UTF-8'}") from error


def survey_text(path: Path, encoding: str | None) -> TextFile:
    """Pass over the file's bytes once, to apply the limits, count the lines and find the encoding."""
    line_ends = 0
    with open_decompressed(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            if not encoding and b"\0" in block:
                encoding = _detect_encoding(path.name, block)
            elif not encoding and not block.isascii():
                block += stream.readline(_BLOCK_BYTES)  # The sample must not end inside a character.
                # A table's numbers would drown the few words that tell the code pages apart.
                words = dict.fromkeys(word for word in re.split(rb"[\s,;]+", block) if not word.isascii())
                encoding = _detect_encoding(path.name, b" ".join(words) + b"\n")
            line_ends += block.count(b"\n")
            if b"\r" in block:  # It ends a line unless a line feed follows, after a zero byte in UTF-16.
                line_ends += block.count(b"\r") - block.replace(b"\0", b"").count(b"\r\n")
            check_size(line_ends - _LINES_ABOVE_DATA, 0, path.name)
            check_bytes(stream.tell(), path.name)
    return TextFile(path, encoding or "utf-8", line_ends + 1)


def open_decompressed(path: Path) -> Any:
    """Open the file's content as a binary stream. Its first bytes show whether it is compressed."""
    with path.open("rb") as file:
        magic = file.read(10)
    if not magic.startswith(ZIP_MAGIC):
        return next((opener for start, opener in _OPENERS.items() if re.match(start, magic)), open)(
            path, "rb"
        )
    with zipfile.ZipFile(path) as archive:  # The file stays open until the member is closed too.
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX/")]
        if len(members) != 1:
            raise InputError(
                f"{path.name} is an archive of {len(members)} files. Unpack it and name one of them."
            )
        try:
            return archive.open(members[0])
        except (RuntimeError, NotImplementedError) as error:
            raise InputError(
                f"{path.name} is encrypted or packed in an unknown way. Unpack it first."
            ) from error


def _detect_encoding(name: str, sample: bytes) -> str:
    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)
    if (encoding := found["encoding"]) is None:
        raise _not_text(name, "it holds binary data")
    if found["confidence"] < _DOUBTFUL and encoding != "cp1252":
        warn(
            f"{name} has too few words to tell its encoding, and is read as {_ENCODINGS[encoding]}. If a "
            f"name or a label looks wrong, give the encoding, as in {option('encoding', 'windows-1252')}."
        )
    return encoding


def _not_text(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} cannot be read as text: {cause}. Name its encoding with {option('encoding')}, or save the "
        "data as CSV in UTF-8."
    )
