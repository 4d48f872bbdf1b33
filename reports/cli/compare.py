"""gradnoise compare"""

from pathlib import Path
from typing import Annotated

import typer

from gradnoise import reports
from gradnoise.datasets.errors import InputError, unknown_name

from ..gate.verdict import HEADER
from ..running import TIME_LIMIT
from .options import Json, Quick, TimeLimit
from .output import print_json, print_table, stray_output_to_stderr

FORMATS = ("table", "markdown", "json")
SIDE = "a run's folder, an asv result file, or a commit."


def command(
    old: Annotated[str, typer.Argument(metavar="OLD", help=f"The baseline: {SIDE}")],
    new: Annotated[str | None, typer.Argument(metavar="NEW", help=f"What is judged: {SIDE}")] = None,
    alone: Annotated[
        bool,
        typer.Option("--alone", help="Judge one set of results by its bounds and bias, with no baseline."),
    ] = False,
    output: Annotated[
        str, typer.Option("--format", metavar="|".join(FORMATS), help="How to print.")
    ] = "table",
    fail_on_time: Annotated[
        bool, typer.Option("--fail-on-time", help="Fail on a slower stored timing, too.")
    ] = False,
    asv_results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to look commits up. Default: asv.conf.json's.")
    ] = None,
    measure: Annotated[
        bool, typer.Option("--measure", help="Measure the two commits now, and suspects again, interleaved.")
    ] = False,
    study: Annotated[
        str | None,
        typer.Option(
            "--study", metavar="STUDY", help="What --measure runs. In gradnoise's own checkout, default."
        ),
    ] = None,
    quick: Quick = False,
    time_limit: TimeLimit = TIME_LIMIT,
    as_json: Json = False,
) -> None:
    """The regression gate. Exit status: 0 passed, 1 a regression, 2 nothing to judge."""
    if output not in FORMATS:
        raise unknown_name("format", output, FORMATS)
    if alone != (new is None):
        raise InputError("Give two sets of results, OLD and NEW, or one with --alone.")
    with stray_output_to_stderr():
        result = reports.compare(
            None if alone else old,
            old if new is None else new,
            fail_on_time=fail_on_time,
            asv_results=asv_results,
            measure=measure,
            study=study,
            quick=quick,
            time_limit=time_limit,
        )
    if as_json or output == "json":
        print_json(result.to_dict())
    elif output == "markdown":
        print(result.to_markdown(), end="")
    else:
        if result.findings:
            print_table(HEADER, [(f.verdict, f.kind, f.cell, f.detail) for f in result.findings])
        print(*result.notes, result.summary, sep="\n")
    if not result.passed:
        raise typer.Exit(1)
