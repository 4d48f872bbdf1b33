"""Telling the user how long work is going, on standard error. Python's functions do so too."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 5.0
Show = Callable[[int, str], None]
_detail_of_outer: ContextVar[Callable[[str], None] | None] = ContextVar("detail_of_outer", default=None)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields `update(done, detail="")`: a bar on a terminal, and elsewhere a line every few seconds.

    Inside another's block it shows as that one's detail.
    """
    if outer := _detail_of_outer.get():
        outer(_line(label, 0, total, ""))
        try:
            yield lambda done, detail="": outer(_line(label, done, total, detail))
        finally:
            outer("")
        return
    with (_bar if sys.stderr.isatty() else _lines)(label, total) as show:
        latest = 0

        def update(done: int, detail: str = "") -> None:
            nonlocal latest
            latest = done
            show(done, detail)

        with _nesting(lambda detail: show(latest, detail)):
            yield update


@contextmanager
def no_progress() -> Iterator[None]:
    """For a process whose parent shows the progress."""
    with _nesting(lambda detail: None):
        yield


@contextmanager
def _nesting(show_detail: Callable[[str], None]) -> Iterator[None]:
    token = _detail_of_outer.set(show_detail)
    try:
        yield
    finally:
        _detail_of_outer.reset(token)


def _line(label: str, done: int, total: int, detail: str) -> str:
    count = f" {done:,}/{total:,}" if total > 1 else ""
    return f"{label}{count} {detail}".rstrip()


@contextmanager
def _bar(label: str, total: int) -> Iterator[Show]:
    columns = label, BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=1) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, detail: bar.update(task, completed=done, description=escape(detail[:60]))


@contextmanager
def _lines(label: str, total: int) -> Iterator[Show]:
    """A thread writes them, so that they also come during one long step."""
    line, begin, finished = _line(label, 0, total, ""), time.monotonic(), threading.Event()

    def show(done: int, detail: str) -> None:
        nonlocal line
        line = _line(label, done, total, detail)

    def write() -> None:
        while not finished.wait(SECONDS_BETWEEN_LINES):
            note(f"{line} ({time.monotonic() - begin:.0f} s)")

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        yield show
    finally:
        finished.set()
        writer.join()
