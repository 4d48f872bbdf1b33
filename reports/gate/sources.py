"""Finding the stored results that OLD and NEW name."""

import os
import re
from collections import defaultdict
from pathlib import Path

from gradnoise.datasets.errors import InputError

from ..html.report import Results
from ..results.asv_environments import configured_folders
from ..results.asv_results import read_asv
from ..results.schema import Row
from ..results.store import is_run, read_run
from ..results.table import to_rows
from .commits import resolve

HASH = re.compile("[0-9a-f]{4,}")
Setting = tuple[str, str]  # a machine, and its environment as the column `versions` describes it


def stored_rows(source: str | os.PathLike[str] | Results, asv_results: Path | None) -> list[Row]:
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
        return read_asv(path)
    commit = resolve(str(source))
    if path.is_dir() and commit is None:
        raise InputError(
            f"{path} is not a folder written by `gradnoise run`. "
            "For asv's results, give two result files, or two commits and --asv-results."
        )
    return _of_commit(str(source), commit, asv_results or _configured_folder())


def _configured_folder() -> Path:
    return folders.results if (folders := configured_folders()) else Path(".asv/results")


def _of_commit(name: str, commit: str | None, folder: Path) -> list[Row]:
    """Outside a checkout, a hash or its beginning is looked up as it is."""
    start = commit or name
    stored = read_asv(folder) if folder.is_dir() and HASH.fullmatch(start) else []
    rows = [
        row for row in stored if row["commit"] and start[: len(row["commit"])] == row["commit"][: len(start)]
    ]
    if len({row["commit"] for row in rows}) > 1:
        raise InputError(f"Several commits in {folder} begin with {name}. Give more of the hash.")
    if rows:
        return rows
    if commit:
        raise InputError(f"{folder} has no results for {name}. Run `asv run {name}^!`, or add --measure.")
    raise InputError(f"{name} is not a run's folder, a result file, or a commit with results in {folder}.")


def matching_settings(old: list[Row], new: list[Row]) -> tuple[list[Row], list[Row]]:
    """Where a cell was measured in several settings, have each compared with itself.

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
            row | {"cell": f"{row['cell']} [{'; '.join(setting)}]"} if len(after) > 1 else row
            for setting in after
            for row in side.get(setting, [])
        ]
        for side in (before, after)
    )
    return first, second


def dropped_settings(old: list[Row], compared: list[Row]) -> tuple[str, ...]:
    """Return a note for each setting of the old side that had nothing to be compared with."""
    dropped = sorted(_by_setting(old).keys() - _by_setting(compared).keys())
    return tuple(
        f"The new results lack this environment, so it was not judged: {'; '.join(x)}." for x in dropped
    )


def _by_setting(rows: list[Row]) -> dict[Setting, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.get("machine") or "", row.get("versions") or ""].append(row)
    return groups


def _repeats(side: dict[Setting, list[Row]]) -> bool:
    cells = [cell for rows in side.values() for cell in {row["cell"] for row in rows}]
    return len(cells) > len(set(cells))


def check_one_commit(rows: list[Row], name: str) -> None:
    if len({row.get("commit") or "" for row in rows}) > 1:
        raise InputError(f"{name} holds several commits. Name one commit, or one result file.")
