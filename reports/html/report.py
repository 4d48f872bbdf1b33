"""A study's results: a table, its figures, and the page that shows them."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import pandas as pd

from gradnoise.datasets.errors import InputError, unknown_name

from ..options.config import FIGURE_FORMATS
from ..results.asv_results import read_asv
from ..results.schema import PROVENANCE
from ..results.store import is_run, read_run
from ..results.table import make_table, to_csv
from ..wording import natural_order
from . import figures
from .content import CaptionedFigure
from .findings import findings
from .page import render_page, write_page
from .sweeps import sweep_views
from .tables import machine_table, skipped_table, sweep_tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Results:
    """`table` is a DataFrame with one number to a row."""

    title: str
    description: str
    table: pd.DataFrame = field(repr=False)
    site: Path | None = field(default=None, repr=False)  # the front page of asv's own site

    def figures(self) -> dict[str, "Figure"]:
        """The page's Matplotlib figures, by title."""
        return {each.title: each.figure for each in self._figures}

    def save_figures(self, folder: str | PathLike[str], format: str = "pdf") -> list[Path]:
        if format not in FIGURE_FORMATS:
            raise unknown_name("figure format", format, FIGURE_FORMATS)
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = []
        for number, each in enumerate(self._figures, start=1):
            name = re.sub(r"[^a-z0-9]+", "-", each.title.partition(" (")[0].lower()).strip("-")[:80]
            paths.append(Path(folder, f"{number:02}-{name}.{format}"))
            paths[-1].write_bytes(figures.encode(each.figure, format))
        return paths

    def write(self, path: str | PathLike[str]) -> None:
        """Write the report, as one self-contained HTML page."""
        path, current = Path(path), self._current
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name the page's file, such as {path / 'report.html'}.")
        # The page itself gives what is the same in every row.
        same = [name for name in ("hardware", "versions") if self.table[name].nunique() == 1]
        html = render_page(
            self.title,
            self.description,
            findings(current),
            self._figures,
            [table for view in sweep_views(current) for table in sweep_tables(view)],
            csv=to_csv(current.drop(columns=["cell", "swept", "samples", *same])),
            skipped=skipped_table(current),
            machine=machine_table(current),
            site=quote(Path(os.path.relpath(self.site, path.parent)).as_posix()) if self.site else "",
        )
        write_page(path, html)

    @cached_property
    def _current(self) -> pd.DataFrame:
        """Of asv's many results, those of the latest commit: the fullest, then with the newest libraries."""
        if (self.table.commit == "").all():
            return self.table
        runs = [rows for _, rows in self.table.groupby(list(PROVENANCE))]
        return max(
            runs, key=lambda rows: (rows.date.iloc[0], len(rows), natural_order(rows.versions.iloc[0]))
        )

    @cached_property
    def _figures(self) -> list[CaptionedFigure]:
        drawn = [each for view in sweep_views(self._current) for each in figures.sweep_figures(view)]
        return (
            drawn
            if self._current is self.table
            else [*drawn, *figures.history_figures(self.table, self._current)]
        )


def load_results(source: str | PathLike[str]) -> Results:
    """Open the folder of a `gradnoise run`, or asv's results folder."""
    path = Path(source)
    if not path.exists():
        raise InputError(
            f"There is no {path}. Give the folder of a `gradnoise run`, or asv's results folder."
        )
    if is_run(path):
        title, description, rows = read_run(path)
        return Results(title, description, make_table(rows))
    site = path.resolve().parent / "html/index.html"
    return Results(
        "Gradient variance, its bounds and its cost",
        "Measured by airspeed velocity, at m = 0 and C = 0.1·I in float64.",
        make_table(read_asv(path)),
        site if site.exists() else None,
    )
