"""The command line, one command to a file.

A command reaches its work through a package's lazy names, such as `reports.run`, so that --help is instant.
"""

import gc
import os
import sys
import traceback
import warnings
from importlib import metadata
from typing import Annotated, Any

import typer

from gradnoise.datasets.errors import InputError, InputWarning, Spelling, options_spelled

from . import advise, backends, compare, listing, measure, report, run
from .interrupts import INTERRUPTED, ended_by_ctrl_c
from .output import print_in_any_encoding

CRASH = 3
FLAGS = Spelling(alone="--{dashed}", with_value="--{dashed} {value}", switched_on="--{dashed}")

app = typer.Typer(
    help="How noisy a variational gradient is, how noisy it must be, and which framework is fastest.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("measure")(measure.command)
app.command("run")(run.command)
app.command("report")(report.command)
app.command("backends")(backends.command)
app.command("advise")(advise.command)
app.command("compare")(compare.command)
app.command("list")(listing.command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gradnoise {metadata.version('gradnoise')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """It only declares the options that stand before a command's name."""


def main(arguments: list[str] | None = None) -> None:
    """Exit status: 0 done, 1 a regression found, 2 bad input or nothing to judge, 3 a crash."""
    print_in_any_encoding()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # our other processes need the GPU too
    gc.set_threshold(50_000)  # With the default of 700, collecting takes a sixth of the time to draw a page.
    said: set[str] = set()
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *rest: Any) -> None:
        if not issubclass(category, InputWarning):
            usual(message, category, *rest)
        elif str(message) not in said:
            said.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings(), ended_by_ctrl_c(), options_spelled(FLAGS):
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            app(arguments, prog_name="gradnoise")
        except (InputError, OSError, MemoryError) as error:
            remedy = " Use a smaller dimension, batch or number of particles."
            print(f"Error: {error}{remedy if isinstance(error, MemoryError) else ''}", file=sys.stderr)
            sys.exit(2)
        except SystemExit as stop:
            # Typer exits with 1 on a closed pipe, and so may a user's code. Only `compare` may mean it.
            if stop.code in (0, 2, INTERRUPTED) or isinstance(stop.__context__, typer.Exit):
                raise
            sys.exit(CRASH)
        except Exception:
            traceback.print_exc()
            print("Error: gradnoise crashed, which is a bug. Please report the lines above.", file=sys.stderr)
            sys.exit(CRASH)
