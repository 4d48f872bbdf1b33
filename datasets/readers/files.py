"""A file's content decides which reader it goes to. Its name plays no part."""

import lzma
import re
import zipfile
import zlib
from pathlib import Path

from ..errors import InputError
from ..file_options import FileOptions
from ..limits import check_bytes
from .binary import read_npy, read_npz, read_parquet, read_stata
from .delimited import read_delimited
from .libsvm import looks_like_libsvm, read_libsvm
from .raw_table import RawTable
from .spreadsheets import read_spreadsheet
from .text import ZIP_MAGIC, Line, TextFile, open_decompressed, survey_text

_HEAD_LINES = 400
_HEAD_CHARACTERS = 300_000
_HEAD_MIN_LINES = 20
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_BINARY_READERS = {
    rb"PAR1\x15": read_parquet,
    rb"\x93NUMPY": read_npy,
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": read_stata,
}
_FORMATS = "Save the data as CSV, Parquet, .xlsx or .npz."
_UNREAD = {
    b"%PDF": "a PDF document",
    b"\x89HDF": "an HDF5 file",
    b"ARROW1": "a Feather file",
    b"MATLAB ": "a MATLAB file",
    b"SQLite format": "an SQLite database",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    **{
        bytes([0x80, protocol]): "a pickle, which is never loaded since it can run code"
        for protocol in (2, 3, 4, 5)
    },
}


def read_file(path: Path, options: FileOptions) -> RawTable:
    """Read the table in a file of any supported format."""
    try:
        return _dispatch(path, options)
    except PermissionError as error:
        raise InputError(f"{path} may not be read. Check its permissions.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, UnicodeError) as error:
        raise InputError(f"{path.name} is damaged or cut short ({error}). Save or copy it again.") from error


def _dispatch(path: Path, options: FileOptions) -> RawTable:
    with path.open("rb") as file:
        magic = file.read(16)
    members = []
    if magic.startswith(ZIP_MAGIC):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
            check_bytes(sum(member.file_size for member in archive.infolist()), path.name)
    if magic.startswith(_XLS_MAGIC) or {"xl/workbook.xml", "mimetype", "[Content_Types].xml"} & set(members):
        options.warn_of_idle(path.name, "header")
        return read_spreadsheet(path, options.header, xlsx="xl/workbook.xml" in members)
    reader = next((reader for start, reader in _BINARY_READERS.items() if re.match(start, magic)), None)
    if reader or any(member.endswith(".npy") for member in members):
        options.warn_of_idle(path.name)
        return (reader or read_npz)(path)
    return _read_text(path, options)


def _read_text(path: Path, options: FileOptions) -> RawTable:
    with open_decompressed(path) as stream:
        magic = stream.read(16)
    for start, kind in _UNREAD.items():
        if magic.startswith(start):
            raise InputError(f"{path.name} is {kind}. {_FORMATS}")
    file = survey_text(path, options.encoding)
    head = _first_lines(file, options.header or 1)
    beginning = "".join("".join(text[:100] for _, text in head[:5]).split()).lower()
    if not beginning and not options.header:
        raise InputError(f"{path.name} is empty. Check that it was saved completely.")
    if beginning.startswith(('{"', "[{", "[[", "<?xml", "<!doctype", "<html", "<table")):
        raise InputError(f"{path.name} holds JSON or markup, not a table. {_FORMATS}")
    if options.separator is None and looks_like_libsvm(head):
        options.warn_of_idle(path.name, "encoding")
        table = read_libsvm(file)
    else:
        table = read_delimited(file, head, options)
    table.encoding = file.unusual_encoding
    return table


def _first_lines(file: TextFile, start: int) -> list[Line]:
    """Take enough lines that are not blank, from the line `start` on, to tell the format and the layout."""
    head, size = [], 0
    for number, text in file.lines():
        if number >= start and text.strip():
            head.append((number, text))
            size += len(text)
        if len(head) >= _HEAD_LINES or (len(head) >= _HEAD_MIN_LINES and size > _HEAD_CHARACTERS):
            break
    return head
