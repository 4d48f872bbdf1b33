"""gradnoise advise"""

import sys
import textwrap
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradnoise.datasets.errors import InputError

from ..advice.budget import Budget
from ..advice.options import DEFAULT_BUDGET, HELP, NAMES, positive
from .shared import Data, Json, given, note, print_json, print_table, progress, with_options

if TYPE_CHECKING:
    from ..advice.records import Advice

# Seconds of the budget kept for starting and ending the process, and for drawing the page.
FOR_PROCESS, FOR_PAGE = 1.5, 3.5


@with_options(NAMES, HELP)
def command(
    data: Data,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="The most time to take.")] = DEFAULT_BUDGET,
    within: Annotated[
        float | None,
        typer.Option(
            metavar="NATS",
            help="Race to this distance from the best ELBO. "
            "Default: 1 for each 2,000 parameters, at least 0.1.",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML page.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Say which estimator, particles, batch and backend fit soonest."""
    clock = Budget(positive("--budget", budget), FOR_PROCESS + FOR_PAGE * bool(out))
    if out and out.is_dir():
        raise InputError(f"{out} is a folder. --out takes the name of an HTML file.")
    from ..advice.advising import STAGES, advise_within

    # A user's model may print, and standard output is the result's alone.
    with redirect_stdout(sys.stderr), progress("Advising", len(STAGES)) as update:
        advice = advise_within(clock, data, None, within, given(options), enforce=True, progress=update)
    if as_json:
        note(advice.description)
        print_json(advice.to_dict())
    else:
        _show(advice)
    if out:
        advice.write(out)
        note(f"Wrote {out}")


def _show(advice: "Advice") -> None:
    """The evidence first, so that the answer is what stays on the screen."""
    from ..advice.explain import statements, tables

    print(advice.description, end="\n\n")
    for table in reversed(tables(advice)):
        print(textwrap.fill(f"{table.title}. {table.note}", 110))
        print_table(table.header, table.rows)
    for statement in statements(advice):
        print(textwrap.fill(f"{statement.headline} {statement.text}", 110))
        for line in statement.details:
            print(textwrap.fill(line, 110, initial_indent="  - ", subsequent_indent="    "))
        print()
    print(advice.snippet or "", end="")
