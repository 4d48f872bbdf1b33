"""These functions print a command's result on standard output, and write its page."""

import codecs
import ctypes
import io
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, Protocol

import rich.table
from rich import box
from rich.console import Console

from ..html.content import Table
from ..progress import note
from ..wording import TERMINAL_COLUMNS, paragraphs

IN_ASCII = {
    "±": "+/-",
    "×": "x",
    "÷": "/",
    "µ": "u",
    "→": "->",
    "–": "-",
    "−": "-",
    "“": '"',
    "”": '"',
    "\u0302": "-hat",
}


class HasPage(Protocol):
    """Any result that can be saved as a page has this method."""

    def write(self, path: Path) -> None: ...


def write_if_asked(result: HasPage, out: Path | None) -> None:
    if out:
        result.write(out)
        note(f"Wrote {out}")


def print_in_any_encoding() -> None:
    """A character that the terminal lacks is written in ASCII, or else as an escape."""

    def replace(error: Any) -> tuple[str, int]:
        character = error.object[error.start]
        return IN_ASCII.get(character, ascii(character)[1:-1]), error.start + 1

    codecs.register_error("gradnoise", replace)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="gradnoise")


@contextmanager
def stray_output_to_stderr() -> Iterator[None]:
    """A user's code may print, from Python or from C, and standard output is the result's alone."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], width: int | None = None) -> None:
    """Cells are printed as they are, never read as markup. `width` is the most columns to use."""
    table = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else 140
    console = Console(markup=False, highlight=False, emoji=False, width=min(width or room, room))
    console.print(table)
    console.print()


def print_evidence(table: Table, width: int = TERMINAL_COLUMNS) -> None:
    """Print a table of at most this width, under its title and above its note."""
    print(paragraphs([table.title]), end="\n\n")
    print_table(table.header, table.rows, width)
    if table.note:
        print(paragraphs([table.note]), end="\n\n")
