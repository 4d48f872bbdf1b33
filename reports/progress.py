"""Telling the user how long work is going, on standard error. Python's `run` and `compare` do so too."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields `update(done, detail="")`: a bar on a terminal, and elsewhere a line every few seconds."""
    if sys.stderr.isatty():
        columns = label, BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
        with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=1) as bar:
            task = bar.add_task("", total=total)
            yield lambda done, detail="": bar.update(task, completed=done, description=escape(detail[:60]))
        return
    last = time.monotonic()

    def update(done: int, detail: str = "") -> None:
        nonlocal last
        if time.monotonic() - last > 5:
            last = time.monotonic()
            note(f"{label} {done:,}/{total:,} {detail}".rstrip())

    yield update
