"""A study's results are one table, from which its figures and its page are made."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import pandas as pd

from gradnoise.datasets.errors import InputError, unknown_name

from ..options.config import FIGURE_FORMATS
from ..results.asv_environments import configured_folders
from ..results.asv_results import read_asv
from ..results.schema import PROVENANCE
from ..results.store import is_run, read_run
from ..results.table import make_table, to_csv
from ..wording import QUICK_NOTICE, counted, listed, natural_order, paragraphs
from . import figures
from .answers import answers
from .content import Answer, CaptionedFigure, Statement
from .findings import notices
from .page import render_for_notebook, render_page, write_page
from .sections import how_to_read, sections
from .sweeps import SweepView, short, sweep_views
from .tables import machine_table, skipped_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


ANSWERS_FIRST = 3  # on the first screen
LATEST_COMMITS = 30  # The history goes back this far.


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """`table` is a DataFrame with one number to a row."""

    title: str
    description: str
    table: pd.DataFrame = field(repr=False)
    site: Path | None = field(default=None, repr=False)  # the front page of asv's own site
    reused: int = 0  # the cells that `run` found stored, and did not measure again
    regressions: tuple[Statement, ...] = ()  # those in asv's history, or what the gate found
    leading: tuple[Answer, ...] = ()  # These come before the answers that the table gives.

    def figures(self) -> dict[str, "Figure"]:
        """Return the page's Matplotlib figures, by title."""
        return {each.title: each.figure for each in self._every_figure}

    def save_figures(self, folder: str | PathLike[str], format: str = "pdf") -> list[Path]:
        if format not in FIGURE_FORMATS:
            raise unknown_name("figure format", format, FIGURE_FORMATS)
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = []
        for number, each in enumerate(self._every_figure, start=1):
            name = re.sub(r"[^a-z0-9]+", "-", each.title.partition(" (")[0].lower()).strip("-")[:80]
            paths.append(Path(folder, f"{number:02}-{name}.{format}"))
            paths[-1].write_bytes(figures.encode(each.figure, format))
        return paths

    def write(self, path: str | PathLike[str]) -> None:
        """Write the report, as one self-contained HTML page."""
        path, current = Path(path), self.current
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name the page's file, such as {path / 'report.html'}.")
        # The page itself gives what is the same in every row.
        same = [name for name in ("hardware", "versions") if self.table[name].nunique() == 1]
        first, later = self._answers[:ANSWERS_FIRST], self._answers[ANSWERS_FIRST:]
        html = render_page(
            self.title,
            f"{self.description} {self._coverage * (not current.empty)}".strip(),
            self._notices,
            first,
            [*sections(current, self._every_view, first, later, self._figures)],
            marks="" if current.empty else how_to_read(current),
            csv="" if current.empty else to_csv(current.drop(columns=["cell", "swept", "samples", *same])),
            appendices=[skipped_table(current), machine_table(current)],
            site=quote(Path(os.path.relpath(self.site, path.parent)).as_posix()) if self.site else "",
        )
        write_page(path, html)

    def __repr__(self) -> str:
        return f"<Results “{self.title}”: {counted(self.table.cell.nunique(), 'cell')}>"

    def __str__(self) -> str:
        alarms = [each.in_full for each in self._notices if each.alarm]
        said = [f"{each.question} {each.headline} {each.text}" for each in self._answers[:ANSWERS_FIRST]]
        return paragraphs([f"{self._heading} {self._coverage}", *alarms, *said])

    def _repr_html_(self) -> str:
        return render_for_notebook(self._heading, self._notices, self._answers[:ANSWERS_FIRST])

    @property
    def _heading(self) -> str:
        return f"{self.title}. {QUICK_NOTICE}" if QUICK_NOTICE in self.description else f"{self.title}."

    @cached_property
    def _coverage(self) -> str:
        measured = self.current[self.current.outcome == "ok"]
        names = [short("data", name) for name in measured.data.unique()]
        where = listed(names) if len(names) <= 5 else f"{len(names)} problems"
        return f"Measured: {counted(measured.cell.nunique(), 'cell')}{f' on {where}' if names else ''}."

    @cached_property
    def _notices(self) -> list[Statement]:
        """The page shows one environment, and gives the faults of the same commit in every other too."""
        now, found = self.current, notices(self.current)
        others = self.table[self.table.commit.isin(now.commit) & ~self.table.index.isin(now.index)]
        for (machine, versions), rows in others.groupby(["machine", "versions"]):
            where = f"That is in another environment: {machine}, {versions}."
            alarms = [each for each in notices(rows) if each.alarm]
            found = [*(each._replace(text=f"{each.text} {where}".strip()) for each in alarms), *found]
        return [*self.regressions, *found]

    @cached_property
    def _views(self) -> list[SweepView]:
        return [view for view in self._every_view if not view.is_svi]

    @cached_property
    def _every_view(self) -> list[SweepView]:
        return [*sweep_views(self.current)]

    @cached_property
    def _answers(self) -> list[Answer]:
        return [*self.leading, *answers(self._every_view)]

    @cached_property
    def current(self) -> pd.DataFrame:
        """These are the rows that the page shows. Among asv's results, they are the latest commit's.

        If it has several environments, the one with the most rows wins, and then the newest libraries.
        """
        if (self.table.commit == "").all():
            return self.table
        runs = [rows for _, rows in self.table.groupby(list(PROVENANCE))]
        return max(
            runs, key=lambda rows: (rows.date.iloc[0], len(rows), natural_order(rows.versions.iloc[0]))
        )

    @property
    def _every_figure(self) -> list[CaptionedFigure]:
        pictures = [CaptionedFigure(each.question, "", each.draw()) for each in self._answers if each.draw]
        return [*self._figures, *pictures]

    @cached_property
    def _figures(self) -> list[CaptionedFigure]:
        drawn = [each for view in self._views for each in figures.sweep_figures(view)]
        return (
            drawn
            if self.current is self.table
            else [*drawn, *figures.history_figures(self.table, self.current, LATEST_COMMITS)]
        )


def open_results(source: str | PathLike[str]) -> Results:
    """Read the folder of a run or asv's results folder, without judging its history."""
    path = Path(source)
    if not path.exists():
        raise InputError(
            f"There is no {path}. Give the folder of a `gradnoise run`, or asv's results folder."
        )
    if is_run(path):
        title, description, rows = read_run(path)
        return Results(title, description, make_table(rows))
    site = path.resolve().parent / "html/index.html"
    with suppress(InputError):  # the link to asv's site is not worth an error
        if (folders := configured_folders()) and folders.results.resolve() == path.resolve():
            site = folders.site.resolve() / "index.html"
    return Results(
        "Gradient variance, its bounds and its cost",
        "From airspeed velocity's results.",
        make_table(read_asv(path)),
        site if site.exists() else None,
    )
