"""Opening a file whose first bytes may show that it is compressed."""

import bz2
import gzip
import lzma
import re
import zipfile
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..limits import check_bytes

ZIP_MAGIC = b"PK\x03\x04"
_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(?:1AY&SY|\x17)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


def open_decompressed(path: Path) -> Any:
    """A binary stream of the file's content, which is decompressed as it is read."""
    with path.open("rb") as file:
        magic = file.read(10)
    if magic.startswith(ZIP_MAGIC):
        return _open_only_member(path)
    opener = next((opener for pattern, opener in _OPENERS.items() if re.match(pattern, magic)), open)
    return opener(path, "rb")


def _open_only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:  # The file stays open until the member is closed too.
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX/")]
        if len(members) != 1:
            raise InputError(
                f"{path.name} is an archive of {len(members)} files. Unpack it and name one of them."
            )
        check_bytes(members[0].file_size, path.name)
        try:
            return archive.open(members[0])
        except (RuntimeError, NotImplementedError) as error:
            raise InputError(
                f"{path.name} is encrypted or packed in an unknown way. Unpack it first."
            ) from error
