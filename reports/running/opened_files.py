"""The files that a user's code reads as it is loaded. Its source does not show one whose name it computes."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from ..options.config import split_reference
from .libraries import is_installed

_OURS = tuple(str(Path(__file__).parents[2] / package) for package in ("datasets", "estimators", "reports"))
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/")
_opened: list[set[str]] = []  # what has been opened in the block that is running, if one is
_by_source: dict[str, set[str]] = defaultdict(set)


@cache
def _listen() -> None:
    """A hook cannot be removed, so only the process that inspects a study's inputs has one."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _opened and isinstance(arguments[0], str | os.PathLike):
            is_read = not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            _opened[-1].update([str(Path(arguments[0]).absolute())] if is_read else [])

    sys.addaudithook(note)


@contextmanager
def noting_files(reference: Any) -> Iterator[None]:
    """If `reference` is `file.py:name`, count the files that are read in the block as that file's inputs."""
    if not (isinstance(reference, str) and split_reference(reference)[1]):
        yield
        return
    _listen()
    _opened.append(_by_source[str(Path(split_reference(reference)[0]).resolve())])
    try:
        yield
    finally:
        _opened.pop()


def files_read() -> dict[str, list[str]]:
    """Return the user's own files that each Python file has read, with a module in place of its bytecode."""
    found = {}
    for source, names in _by_source.items():
        files = set(map(_source_of, names))
        own = (file for file in files if file.is_file() and not is_installed(file))
        found[source] = sorted(str(file) for file in own if not str(file).startswith((*_OURS, *_SYSTEM)))
    return found


def _source_of(name: str) -> Path:
    with suppress(ValueError):  # it is not cached bytecode
        name = source_from_cache(name)
    return Path(name).resolve()
