"""This is the command `gradnoise compare`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from gradnoise import reports
from gradnoise.datasets.errors import InputError, unknown_name

from ..running import TIME_LIMIT
from .options import Json, Quick, TimeLimit
from .output import print_json, print_table, stray_output_to_stderr

FORMATS = ("table", "markdown", "json")
HEADER = ("verdict", "kind", "cell", "what changed")
MARKDOWN_ROWS = 100  # a comment on a pull request has a limited length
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
        print(_markdown(result), end="")
    else:
        if result.findings:
            print_table(HEADER, [(f.verdict, f.kind, f.cell, f.detail) for f in result.findings])
        print(*result.notes, result.summary, sep="\n")
    if not result.passed:
        raise typer.Exit(1)


def _markdown(result: "reports.Comparison") -> str:
    """Write a comment for a pull request. Names and messages cannot add markup, links or mentions."""
    verdict = "passed" if result.passed else "failed"
    lines = [f"### The gradnoise gate {verdict}", "", _literal(result.summary), ""]
    if result.findings:
        lines += ["| " + " | ".join(HEADER) + " |", "|---" * len(HEADER) + "|"]
        for f in result.findings[:MARKDOWN_ROWS]:
            cells = f.verdict, f.kind, *(_literal(text).replace("|", "¦") for text in (f.cell, f.detail))
            lines.append("| " + " | ".join(cells) + " |")
        lines.append("")
    if (left := len(result.findings) - MARKDOWN_ROWS) > 0:
        lines += [f"And {left:,} more, which `--format json` lists.", ""]
    return "\n".join([*lines, *(f"- {text}" for text in result.notes)]).rstrip() + "\n"


def _literal(text: str) -> str:
    """Put the text in a code span, the one place where GitHub also leaves addresses and @names alone."""
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
