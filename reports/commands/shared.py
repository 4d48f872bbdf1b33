"""What the commands share: their options, their output and their progress bar."""

import inspect
import json
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from ..config import OPTIONS

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A catalogue name, a data file, or file.py:name for a model.")
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON document; all else goes to standard error.")
]
Command = Callable[..., None]


def with_options(names: Collection[str], helps: dict[str, str] | None = None) -> Callable[[Command], Command]:
    """Turn a command's `**options` into these options of `Config`. One that is not given arrives as None."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        for name in names:
            option = OPTIONS[name]
            kind: Any = list[str] if option.metadata["kind"] is list else option.metadata["kind"]
            shown = ("on" if option.default else "off") if kind is bool else option.default
            text = option.metadata["help"] + ("" if shown in (None, ()) else f" Default: {shown}.")
            text = (helps or {}).get(name, text)
            annotation: Any = Annotated[kind | None, typer.Option(help=text, show_default=False)]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value != []}


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Cells are printed as they are, never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", title_style="bold", pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 140).print(
        table
    )


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields `update(done, detail="")`: a bar on a terminal, and elsewhere a line every few seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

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
