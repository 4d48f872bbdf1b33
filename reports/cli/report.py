"""This is the command `gradnoise report`."""

from pathlib import Path
from typing import Annotated

import typer

from gradnoise import reports
from gradnoise.datasets.errors import InputError

from .options import check_page
from .output import write_if_asked


def command(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="asv's results folder, or the folder of a run.")
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    figures: Annotated[
        str | None, typer.Option(help="Also save the figures, in a folder beside the page: pdf, svg or png.")
    ] = None,
) -> None:
    """Make the HTML report from stored results."""
    check_page(out)
    results = reports.load_results(source)
    if not (results.table.outcome == "ok").any():
        raise InputError(f"Nothing in {source} was measured. The first reason: {results.table.note.iloc[0]}")
    if figures:
        results.save_figures(out.parent / "figures", figures)
    write_if_asked(results, out)
