"""Stored results are opened here, so that a report on asv's history can lead with any regression in it."""

import statistics
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from os import PathLike

import pandas as pd

from gradnoise.datasets.errors import InputError

from ..html.content import Statement
from ..html.report import LATEST_COMMITS, Results, open_results
from ..results.asv_environments import UNRECORDED
from ..results.schema import Row
from ..results.table import to_rows
from ..wording import counted
from .changes import time_changes
from .commits import oldest_first
from .judging import TIME_RATIO, by_cell, judge
from .verdict import Finding

MOST_DETAILS = 10


def load_results(source: str | PathLike[str]) -> Results:
    """Open the folder of a `gradnoise run`, or asv's results folder."""
    results = open_results(source)
    results = replace(results, table=_dated_in_order(results.table))
    return replace(results, regressions=tuple(_regressions(results.table, results.current)))


def _dated_in_order(table: pd.DataFrame) -> pd.DataFrame:
    """asv has the date at which a commit was written, which after a rebase may be before its parent's."""
    dates = dict(zip(table.commit, table.date, strict=True))
    if "" in dates:
        return table
    for earlier, later in pairwise(oldest_first(dates)):
        dates[later] = max(dates[later], (pd.Timestamp(dates[earlier]) + pd.Timedelta("1s")).isoformat())
    return table.assign(date=table.commit.map(dates))


def _regressions(table: pd.DataFrame, current: pd.DataFrame) -> Iterator[Statement]:
    """Name each commit that made a cell worse, if that is still worse at the latest commit."""
    now = current.iloc[0]
    earlier = table[(table.machine == now.machine) & (table.commit != now.commit) & (table.date <= now.date)]
    commits = []
    for _, rows in [*earlier.sort_values("date", kind="stable").groupby("commit", sort=False)][
        -LATEST_COMMITS:
    ]:
        versions = now.versions if (rows.versions == now.versions).any() else rows.versions.iloc[-1]
        commits.append(to_rows(rows[rows.versions == versions]))
    commits.append(latest := to_rows(current))
    for old, new in reversed([*pairwise(commits)]):
        if found := _worsened(old, new):
            lasting = {
                (each.cell, each.kind) for each in (found if new is latest else _worsened(old, latest))
            }
            if found := [each for each in found if (each.cell, each.kind) in lasting]:
                yield _statement(old[0], new[0], found)


def _worsened(old: list[Row], new: list[Row]) -> list[Finding]:
    """Judge the cells that both commits measured. A run may have chosen to leave any other out.

    A machine's speed drifts between runs, so a time counts only if it also rose against the typical one.
    """
    before, after = by_cell(old), by_cell(new)
    shared = [key for key in after if key in before and before[key].outcome == "ok"]
    drifts = [change.ratio for key in shared for change in time_changes(before[key], after[key])]
    slower = TIME_RATIO * max(statistics.median(drifts or [1]), 1)
    sides = ([row for key in shared for row in side[key].rows] for side in (before, after))
    with suppress(InputError):  # They have nothing in common that can be judged.
        return [
            each
            for each in judge(next(sides), next(sides), ("", ""), fail_on_time=True).regressions
            if each.kind not in ("vanished", "bound") and (each.kind != "time" or (each.ratio or 0) > slower)
        ]
    return []


def _statement(old: Row, new: Row, found: list[Finding]) -> Statement:
    before, after, cells = old["commit"][:8], new["commit"][:8], counted(len({x.cell for x in found}), "cell")
    if all(each.kind == "time" for each in found):
        headline = f"Commit {after} looks slower than {before}, in {cells}."
        text = f"Stored times can mislead, so confirm it with “gradnoise compare --measure {before} {after}”."
    else:
        headline = f"There is a regression at commit {after}."
        text = f"It is worse than {before} in {cells}. “gradnoise compare {before} {after}” lists them all."
    if old["versions"] != new["versions"] and UNRECORDED not in old["versions"] + new["versions"]:
        text += " The environment changed too, and may be the cause."
    found = sorted(found, key=lambda each: each.kind == "time")[:MOST_DETAILS]
    return Statement(headline, text, [f"“{each.cell}”: {each.detail}" for each in found], alarm=True)
