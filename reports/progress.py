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
LEAST_SHARE = 0.02  # Less of the work says little about the rest.
Show = Callable[[int, str], None]
Update = Callable[..., None]
_outer: ContextVar[Callable[[str, float | None], None] | None] = ContextVar("outer", default=None)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int, later: float = 0.0) -> Iterator[Update]:
    """Yield `update(done, detail="", share=None)`, which shows a bar, or off a terminal a line now and then.

    Inside another's block it shows as that one's detail. Given the `share` of the work that is done, it
    says how long is left, counting `later` times as much work that is to follow the block.
    """
    if outer := _outer.get():
        outer(_line(label, 0, total, ""), None)
        try:
            yield lambda done, detail="", share=None: outer(_line(label, done, total, detail), share)
        finally:
            outer("", None)
        return
    with (_bar if sys.stderr.isatty() else _lines)(label, total) as show:
        latest, left, begin = 0, "", time.monotonic()

        def update(done: int, detail: str = "", share: float | None = None) -> None:
            nonlocal latest, left
            if share and share > LEAST_SHARE:
                left = _time_left((time.monotonic() - begin) * (1 + later - share) / share)
            latest = done
            show(done, f"{detail}{left}")

        with _nesting(lambda detail, share: update(latest, detail, share)):
            yield update


@contextmanager
def no_progress() -> Iterator[None]:
    """This is for a process whose parent shows the progress."""
    with _nesting(lambda detail, share: None):
        yield


@contextmanager
def _nesting(show: Callable[[str, float | None], None]) -> Iterator[None]:
    token = _outer.set(show)
    try:
        yield
    finally:
        _outer.reset(token)


def _time_left(seconds: float) -> str:
    amount = f"{seconds / 60:.0f} min" if seconds > 90 else f"{max(round(seconds, -1), 10):.0f} s"
    return f", about {amount} left"


def _line(label: str, done: int, total: int, detail: str) -> str:
    count = f" {done:,}/{total:,}" if total > 1 else ""
    return f"{label}{count} {detail}".rstrip()


@contextmanager
def _bar(label: str, total: int) -> Iterator[Show]:
    columns = label, BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=1) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, detail: bar.update(task, completed=done, description=escape(detail[-70:]))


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
