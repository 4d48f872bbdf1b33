"""Printing a command's result on standard output."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import rich.table
from rich import box
from rich.console import Console

from ..html.content import Table
from ..wording import TERMINAL_COLUMNS, paragraphs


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


def print_evidence(table: Table) -> None:
    """A table under its title and above its note, all within 80 columns."""
    print(paragraphs([table.title]), end="\n\n")
    print_table(table.header, table.rows, TERMINAL_COLUMNS)
    if table.note:
        print(paragraphs([table.note]), end="\n\n")
