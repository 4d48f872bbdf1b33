"""This module finds the stored results of the two sides of a comparison, and pairs their environments."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from gradnoise.datasets.errors import InputError, option

from ..html.report import Results
from ..results.asv_environments import configured_folders
from ..results.asv_results import read_asv
from ..results.asv_tables import MISSING
from ..results.schema import Row
from ..results.store import is_run, read_run
from ..results.table import to_rows
from .commits import resolve

HASH = re.compile("[0-9a-f]{4,}")


class Setting(NamedTuple):
    """A setting is a machine, and an environment on it as the column `versions` describes it."""

    machine: str
    versions: str

    def __str__(self) -> str:
        return f"{self.machine}; {self.versions}"


def stored_rows(source: str | os.PathLike[str] | Results, asv_results: Path | None) -> list[Row]:
    """Return the rows of a run, a run's folder, one of asv's result files, or a commit that asv measured."""
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "table"):
            raise InputError(f"Compare results, folders, files or commits, not a {type(source).__name__}.")
        return to_rows(source.table)
    path = Path(source)
    if is_run(path):
        return read_run(path)[2]
    if path.is_file() and is_run(path.parent):
        raise InputError(f"{path} is part of a run. Give its folder, {path.parent}.")
    if path.is_file():
        return _with_tables(read_asv(path), str(path))
    commit = resolve(str(source))
    if path.is_dir() and commit is None:
        raise InputError(
            f"{path} is not a folder written by `gradnoise run`. "
            f"For asv's results, give two result files, or two commits and {option('asv_results')}."
        )
    return _of_commit(str(source), commit, asv_results or _configured_folder())


def _with_tables(rows: list[Row], name: str) -> list[Row]:
    if any(row.get("note") == MISSING for row in rows):
        raise InputError(f"{name} cannot be judged. {MISSING}")
    return rows


def _configured_folder() -> Path:
    return folders.results if (folders := configured_folders()) else Path(".asv/results")


def _of_commit(name: str, commit: str | None, folder: Path) -> list[Row]:
    """Return asv's rows for a commit. Outside a checkout, `name` is taken as a hash or its beginning."""
    start = commit or name
    stored = read_asv(folder) if folder.is_dir() and HASH.fullmatch(start) else []
    rows = [
        row for row in stored if row["commit"] and start[: len(row["commit"])] == row["commit"][: len(start)]
    ]
    if len({row["commit"] for row in rows}) > 1:
        raise InputError(f"Several commits in {folder} begin with {name}. Give more of the hash.")
    if rows:
        return _with_tables(rows, name)
    if commit:
        raise InputError(
            f"{folder} has no results for {name}. Run `asv run {name}^!`, or add {option('measure', True)}."
        )
    raise InputError(f"{name} is not a run's folder, a result file, or a commit with results in {folder}.")


def matching_settings(old: list[Row], new: list[Row]) -> tuple[list[Row], list[Row]]:
    """Return the old and the new rows, labelled so that each setting is compared with itself.

    If one setting has taken the place of another, as when a library is upgraded, those two are compared.
    Any other that only the new side has is kept, to be judged by theory.
    """
    before, after = _by_setting(old), _by_setting(new)
    if not (_repeats(before) or _repeats(after)):
        return old, new
    gone, added = before.keys() - after.keys(), after.keys() - before.keys()
    if len(gone) == len(added) == 1:
        before[added.pop()] = before.pop(gone.pop())
    elif gone and added:
        raise InputError(
            "The two sides were measured in several environments, and differ in more than one, so it is not "
            "clear which to compare. Give two of asv's result files."
        )
    first, second = (
        [
            row | {"cell": f"{row['cell']} [{setting}]"} if len(after) > 1 else row
            for setting in after
            for row in side.get(setting, [])
        ]
        for side in (before, after)
    )
    return first, second


def dropped_settings(old: list[Row], compared: list[Row]) -> tuple[str, ...]:
    """Return a note for each setting of the old side that had nothing to be compared with."""
    dropped = sorted(_by_setting(old).keys() - _by_setting(compared).keys())
    return tuple(f"The new results lack this environment, so it was not judged: {x}." for x in dropped)


def _by_setting(rows: list[Row]) -> dict[Setting, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[Setting(row.get("machine") or "", row.get("versions") or "")].append(row)
    return groups


def _repeats(side: dict[Setting, list[Row]]) -> bool:
    """Say whether any cell was measured in more than one setting."""
    cells = [cell for rows in side.values() for cell in {row["cell"] for row in rows}]
    return len(cells) > len(set(cells))


def check_one_commit(rows: list[Row], name: str) -> None:
    if len({row.get("commit") or "" for row in rows}) > 1:
        raise InputError(f"{name} holds several commits. Name one commit, or one result file.")
