"""asv tracks only the numbers that a person would watch. Each cell's other rows are in a table beside them.

docs/results.md describes the format.
"""

import gzip
import json
import math
import statistics
import time
import zlib
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any

from gradnoise.datasets.errors import InputError

from .schema import Row

FORMAT, VERSION = "gradnoise-asv-table", 1
FOLDER = "tables"
MISSING = (
    f"gradnoise's table for this result is missing, so it has no standard error and no bounds. Keep the "
    f"folder “{FOLDER}” beside the machine's folder in asv's results."
)
Cells = dict[str, list[Row]]  # It has the rows of each cell, by its `cell_key`.


def cell_key(version: str, parameters: Sequence[Any]) -> str:
    """Name a cell as asv does: by its benchmark's version and the values of its parameters."""
    return json.dumps([version, *parameters])


def write_table(results: Path, commit: str, environment: str, cells: Cells) -> None:
    """Store the cells in a new file. asv may yet keep an earlier result, so no table is ever replaced."""
    document = {"format": FORMAT, "version": VERSION, "environment": environment, "cells": cells}
    path = results / FOLDER / commit / f"{time.time_ns()}.json.gz"  # asv would try to read a .json file.
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(gzip.compress(json.dumps(document, allow_nan=False).encode()))
    partial.replace(path)


def read_tables(results: Path, commit: str, names: Container[str]) -> dict[str, list[list[Row]]]:
    """Return every measurement of each cell at this commit, in the environment that has these names.

    The latest comes first.
    """
    found = defaultdict(list)
    for path in sorted((results / FOLDER / commit).glob("*.json.gz"), reverse=True):
        try:
            document = json.loads(gzip.decompress(path.read_bytes()))
            is_newer, cells = document["version"] > VERSION, document.get("cells")
            for key, rows in cells.items() if not is_newer and document["environment"] in names else ():
                found[key].append(rows)
        except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"Its table {path} is damaged ({error}). Restore it or delete it.") from None
        if is_newer:
            raise InputError(f"Its table {path} comes from a newer gradnoise. Upgrade it to read that.")
    return found


def gave(rows: list[Row], values: Iterable[float | None]) -> bool:
    """Say whether these rows are the measurement from which asv got these values.

    asv stores null for a cell that failed, NaN for one that was skipped, and the median of a time's samples.
    """
    values = list(values)
    if None in values:
        return rows[0]["outcome"] == "failed"
    if not (numbers := [value for value in values if value is not None and not math.isnan(value)]):
        return rows[0]["outcome"] == "skipped"
    own = [statistics.median(row.get("samples") or [row["value"]]) for row in rows if "value" in row]
    return any(math.isclose(number, value, rel_tol=1e-12) for number in numbers for value in own)
