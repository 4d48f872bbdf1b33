"""A run's folder: an index of the latest study, and one file for each finished cell.

docs/results.md describes the format.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gradnoise.datasets.errors import InputError

from .cells import mark_swept
from .schema import Row

FORMAT, VERSION = "gradnoise-run", 1
INDEX, REPORT = "run.json", "report.html"
Folder = str | os.PathLike[str]


class Damaged(InputError):
    """A stored file that is not as it was written."""


def is_run(folder: Folder) -> bool:
    return (Path(folder) / INDEX).is_file()


def read_run(folder: Folder) -> tuple[str, str, list[Row]]:
    """The title, description and rows of the latest study run there. Unfinished cells read as skipped."""
    if not is_run(folder):
        raise InputError(f"{folder} has no {INDEX}. Give a folder written by `gradnoise run --out`.")
    index = _read_index(Path(folder))
    rows = []
    for entry in index["cells"]:
        rows += read_cell(Path(folder), entry["id"]) or [entry["unfinished"]]
    asked = [entry["unfinished"] for entry in index["cells"]]
    return index["title"], index["description"], mark_swept(rows, asked)


def read_cell(folder: Path, fingerprint: str) -> list[Row] | None:
    path = folder / "cells" / f"{fingerprint}.json"
    if not path.exists():
        return None
    rows = _read(path).get("rows")
    if not (isinstance(rows, list) and rows and all(map(_is_row, rows))):
        raise Damaged(f"{path} is damaged. Run the study on this folder again to measure that cell anew.")
    return rows


def write_cell(folder: Path, fingerprint: str, rows: list[Row]) -> None:
    _write(folder / "cells" / f"{fingerprint}.json", {"rows": rows})


def write_index(folder: Path, title: str, description: str, unfinished: dict[str, Row]) -> None:
    """`unfinished` has each cell's fingerprint, in order, with the row that stands for it until it is run."""
    cells = [{"id": fingerprint, "unfinished": row} for fingerprint, row in unfinished.items()]
    if is_run(folder) and [entry["id"] for entry in _read_index(folder)["cells"]] != list(unfinished):
        (folder / REPORT).unlink(missing_ok=True)  # it shows another study
    _write(folder / INDEX, {"title": title, "description": description, "cells": cells})


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system releases the lock however the process ends."""
    if is_run(folder):
        _read_index(folder)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        (folder / "cells").mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is using {folder}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot use {folder} for results: {error.strerror}. Choose another.") from None
    try:
        yield
    finally:
        lock.release()


def _read_index(folder: Path) -> dict[str, Any]:
    index = _read(folder / INDEX)
    cells = index.get("cells")
    if not (
        all(isinstance(index.get(name), str) for name in ("title", "description"))
        and isinstance(cells, list)
        and all(map(_is_entry, cells))
    ):
        raise Damaged(
            f"{folder / INDEX} is damaged, or is not gradnoise's. "
            "Move it away and run the study again: the finished cells are kept."
        )
    return index


def _read(path: Path) -> dict[str, Any]:
    """The document, or an empty one if the file is not of this format."""
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        return {}
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        return {}
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {VERSION}. Upgrade gradnoise."
        )
    return document if version == VERSION else {}


def _is_entry(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and isinstance(entry.get("id"), str)
        and re.fullmatch("[0-9a-f]+", entry["id"]) is not None
        and _is_row(entry.get("unfinished"))
    )


def _is_row(row: Any) -> bool:
    return (
        isinstance(row, dict)
        and all(isinstance(row.get(name), str) for name in ("cell", "task"))
        and row.get("outcome") in ("ok", "skipped", "failed")
        and all(isinstance(row.get(name), int | float | None) for name in ("value", "se", "low", "high"))
        and all(isinstance(row.get(name), int | None) for name in ("n", "d"))
        and isinstance(row.get("samples"), list | None)
    )


def _write(path: Path, content: dict[str, Any]) -> None:
    """The file is whole or absent, whenever the process or the machine stops."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **content}, allow_nan=False)
    partial = path.with_name(".partial")
    try:
        with partial.open("w", encoding="utf-8") as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. "
            "The finished cells are kept: put that right, and the same command resumes."
        ) from None
    finally:
        partial.unlink(missing_ok=True)
