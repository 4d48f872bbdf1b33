"""gradnoise run"""

from pathlib import Path
from typing import Annotated, Any

import typer

from gradnoise import reports
from gradnoise.datasets.errors import unknown_name

from .. import results
from ..options.config import FIGURE_FORMATS
from ..progress import note
from ..results.store import REPORT
from ..running import TIME_LIMIT
from ..wording import counted
from .interrupts import INTERRUPTED
from .options import Json, Quick, TimeLimit, check_page, given, with_options
from .output import print_json, stray_output_to_stderr

OVERRIDES = (
    *("seed", "draws", "precision", "backend", "dtype", "device", "threads"),
    *("target", "model", "drop", "standardize", "intercept", "prior_variance", "noise_variance"),
)


@with_options(OVERRIDES)
def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the cells and report.html.")],
    study: Annotated[
        str, typer.Argument(metavar="STUDY", help="A built-in study, a TOML file, a data file or a model.")
    ] = "default",
    quick: Quick = False,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Run N cells at once, on a local Dask cluster.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this Dask scheduler's workers.")
    ] = None,
    time_limit: TimeLimit = TIME_LIMIT,
    figures: Annotated[
        str | None, typer.Option(metavar="pdf|svg|png", help="Also save each figure in DIR/figures.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Measure a study's grid and write DIR/report.html. The same command resumes an interrupted run.

    The options from --seed on replace the study's own in every sweep. If a cell fails, the rest are still
    measured and the page is written, and the exit status is 2.
    """
    if figures is not None and figures not in FIGURE_FORMATS:
        raise unknown_name("figure format", figures, FIGURE_FORMATS)
    check_page(out / REPORT)
    with stray_output_to_stderr():
        try:
            measured = reports.run(
                study,
                out,
                quick=quick,
                workers=workers,
                scheduler=scheduler,
                time_limit=time_limit,
                **given(options),
            )
        except KeyboardInterrupt:
            note("Interrupted. The finished cells are kept, and the same command resumes.")
            raise typer.Exit(INTERRUPTED) from None
        if figures:
            measured.save_figures(out / "figures", figures)
    _show(measured, out / REPORT, as_json)
    if (measured.table["outcome"] == "failed").any():
        raise typer.Exit(2)


def _show(measured: "reports.Results", report: Path, as_json: bool) -> None:
    cells = measured.table.drop_duplicates("cell")
    counts = {outcome: int((cells["outcome"] == outcome).sum()) for outcome in ("ok", "skipped", "failed")}
    for (outcome, reason), group in cells[cells["outcome"] != "ok"].groupby(["outcome", "note"], sort=False):
        which = f"“{group['cell'].iloc[0]}”" if len(group) == 1 else counted(len(group), "cell")
        note(f"{str(outcome).capitalize()} {which}: {reason}")
    if as_json:
        rows = results.to_rows(measured.table)
        print_json(
            {"version": 1, "title": measured.title, "report": str(report), "cells": counts}
            | {"reused": measured.reused, "rows": rows}
        )
        return
    others = {"reused": measured.reused, "skipped": counts["skipped"], "failed": counts["failed"]}
    rest = "".join(f", {count:,} {name}" for name, count in others.items() if count)
    print(f"{counted(counts['ok'] - measured.reused, 'cell')} measured{rest}. The report is {report}")
