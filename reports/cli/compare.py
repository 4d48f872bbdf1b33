"""This is the command `gradnoise compare`."""

from pathlib import Path
from typing import Annotated

import typer

from gradnoise import reports
from gradnoise.datasets.errors import InputError, unknown_name

from ..html import display
from ..running import TIME_LIMIT
from .options import Json, Page, Quick, TimeLimit, check_page
from .output import print_json, print_table, stray_output_to_stderr, write_if_asked

FORMATS = ("table", "markdown", "json")
HEADER = ("verdict", "kind", "cell", "what changed")
SIDE = "a run's folder, an asv result file, or a commit."


def command(
    old: Annotated[str | None, typer.Argument(metavar="OLD", help=f"The baseline: {SIDE}")] = None,
    new: Annotated[str | None, typer.Argument(metavar="NEW", help=f"What is judged: {SIDE}")] = None,
    requirements: Annotated[
        list[str] | None,
        typer.Option(
            "--with",
            metavar="REQUIREMENT",
            help="In place of OLD and NEW, measure the installed libraries against this version, such as "
            "'jax==0.10.1', in a temporary environment. It can be repeated.",
        ),
    ] = None,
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
            "--study",
            metavar="STUDY",
            help="What --measure or --with runs. Another project's commits need one.",
        ),
    ] = None,
    quick: Quick = False,
    time_limit: TimeLimit = TIME_LIMIT,
    out: Page = None,
    as_json: Json = False,
) -> None:
    """The regression gate. Exit status: 0 passed, 1 a regression, 2 nothing to judge."""
    if output not in FORMATS:
        raise unknown_name("format", output, FORMATS)
    if not requirements and (old is None or alone != (new is None)):
        raise InputError(
            "Give two sets of results, OLD and NEW, or one with --alone, or a library's version with --with."
        )
    if requirements and alone:
        raise InputError("--with compares two versions, so leave out --alone.")
    check_page(out)
    output = "json" if as_json else output
    try:
        with stray_output_to_stderr():
            result = reports.compare(
                *((None, old) if alone else (old, new)),
                requirements=requirements or (),
                fail_on_time=fail_on_time,
                asv_results=asv_results,
                measure=measure,
                study=study,
                quick=quick,
                time_limit=time_limit,
            )
    except InputError as error:
        if output == "markdown":  # A reviewer sees only this.
            print(display.review.no_verdict(str(error)))
        raise
    if output == "json":
        print_json(result.to_dict())
    elif output == "markdown":
        print(display.review.as_markdown(result))
    else:
        if result.findings:
            print_table(HEADER, [(f.verdict, f.kind, f.cell, f.detail) for f in result.findings])
        print(*filter(None, [*result.notes, display.comparison.speeds(result), result.summary]), sep="\n")
    write_if_asked(result, out)
    if not result.passed:
        raise typer.Exit(1)
