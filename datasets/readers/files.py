"""Choosing the reader for a file. The content decides the format; the name plays no part."""

import lzma
import zipfile
import zlib
from pathlib import Path

from ..errors import InputError
from .binary import read_npy, read_npz, read_parquet
from .compression import ZIP_MAGIC, open_decompressed
from .delimited import read_delimited
from .excel import read_excel
from .libsvm import looks_like_libsvm, read_libsvm
from .raw_table import RawTable
from .text import TextFile, first_lines

_FORMATS = "Save the data as CSV, Parquet, .xlsx or .npz."
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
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


def read_file(path: Path) -> RawTable:
    """The table in a file of any supported format."""
    try:
        return _dispatch(path)
    except PermissionError as error:
        raise InputError(f"{path} may not be read. Check its permissions.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, UnicodeError) as error:
        raise InputError(f"{path.name} is damaged or cut short ({error}). Save or copy it again.") from error


def _dispatch(path: Path) -> RawTable:
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(b"PAR1\x15"):
        return read_parquet(path)
    if magic.startswith(b"\x93NUMPY"):
        return read_npy(path)
    if magic.startswith(ZIP_MAGIC):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        if "xl/workbook.xml" in members:
            return read_excel(path)
        if any(member.endswith(".npy") for member in members):
            return read_npz(path)
        if "mimetype" in members or "[Content_Types].xml" in members:
            raise InputError(f"{path.name} is an office document other than an .xlsx workbook. {_FORMATS}")

    with open_decompressed(path) as stream:
        magic = stream.read(16)
    for start, kind in _UNREAD.items():
        if magic.startswith(start):
            raise InputError(f"{path.name} is {kind}. {_FORMATS}")
    head = first_lines(text := TextFile(path))
    start_of_text = "".join("".join(line[:100] for _, line in head[:5]).split()).lower()
    if not start_of_text:
        raise InputError(f"{path.name} is empty. Check that it was saved completely.")
    if start_of_text.startswith(('{"', "[{", "[[", "<?xml", "<!doctype", "<html", "<table")):
        raise InputError(f"{path.name} holds JSON or markup, not a table. {_FORMATS}")
    table = read_libsvm(text) if looks_like_libsvm(head) else read_delimited(text, head)
    table.encoding = text.unusual_encoding
    return table
