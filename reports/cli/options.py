"""The arguments and options that several commands take."""

import inspect
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from gradnoise.datasets.errors import InputError

from ..options.config import OPTIONS

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A catalogue name, a data file, or file.py:name for a model.")
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON document; all else goes to standard error.")
]
Quick = Annotated[bool, typer.Option("--quick", help="Use the study's smaller grid and few draws.")]
TimeLimit = Annotated[float, typer.Option(metavar="S", help="Seconds that one cell may take.")]
Page = Annotated[Path | None, typer.Option("--out", metavar="FILE", help="Also write an HTML page.")]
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


def check_page(out: Path | None) -> None:
    """Before the work, and not after it."""
    if out is None:
        return
    if out.is_dir():
        raise InputError(f"{out} is a folder. --out takes the name of an HTML file.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
