"""This module makes the methods that asv looks for in a benchmark class.

asv calls `setup_cache` once, which measures the sweeps and stores their table. It then starts a process
for each combination of each `track_` method's parameters, which only reads its number from the cache.
"""

import math
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stderr, suppress
from itertools import product
from os.path import relpath
from pathlib import Path
from typing import Any, NamedTuple

from gradnoise.datasets.errors import InputWarning

from ..options.config import OBJECT_FIELDS, named_file, split_reference
from ..progress import note, progress
from ..results.asv_results import Version
from ..results.asv_tables import Cells, cell_key, read_tables, write_table
from ..results.cells import Cell
from ..results.schema import Row
from ..results.table import to_rows
from ..running.runner import run, work_of
from ..running.timing import Effort
from ..studies.study import Study, Sweep
from .invocation import destination
from .tracked import Tracked

# asv's own file says where a cell was measured and names it, in a way that is the same in every checkout.
NOT_STORED = ("cell", "sweep", "axis", "swept", "task", *OBJECT_FIELDS, "machine", "commit", "date")


class Grid(NamedTuple):
    """A grid is a sweep for one task, as asv sees it: each option of the sweep is a parameter.

    Attributes:
        sweep: It has exactly one task.
        folder: The study lies in this folder.
        place: This orders the sweeps on the report's page. It is part of the version, so it must not change.
    """

    sweep: Sweep
    folder: Path
    place: float = 0

    @property
    def task(self) -> str:
        return self.sweep.tasks[0]

    def attributes(self, names: Sequence[str] = ()) -> dict[str, Any]:
        """Return the attributes by which asv files a benchmark's results. `names` are a further parameter."""
        parameters = self._parameters() | ({"name": list(names)} if names else {})
        return {"params": list(parameters.values()), "param_names": list(parameters), "version": self.version}

    @property
    def version(self) -> str:
        return str(Version(self.task, self.sweep.name, list(self.sweep.axes), self.place))

    def cells(self) -> dict[str, Cell]:
        """Return the grid's cells, by their keys in a table."""
        labels, values = product(*self._parameters().values()), product(*self.sweep.axes.values())
        return {
            cell_key(self.version, label): self.sweep.cell(self.task, value)
            for label, value in zip(labels, values, strict=True)
        }

    def _parameters(self) -> dict[str, list[Any]]:
        axes = self.sweep.axes
        return {option: [self._label(option, value) for value in axes[option]] for option in axes}

    def _label(self, option: str, value: Any) -> Any:
        """A file is labelled by its path from the study, which is the same in every checkout."""
        is_path = option in OBJECT_FIELDS and isinstance(value, str) and Path(value).is_absolute()
        if not (is_path and named_file(value)):
            return value
        file, name = split_reference(value)
        return Path(relpath(file, self.folder)).as_posix() + (f":{name}" if name else "")


def stop_unless_storable() -> None:
    """End asv's run while it is still listing the benchmarks, before it can replace any stored result."""
    if sys.argv[1:2] == ["discover"] and (wanted := destination()) and wanted.refusal:
        raise SystemExit(wanted.refusal)


def measure_grids(
    grids: Sequence[Grid], time_limit: float, quick: bool = False, later: Sequence[Grid] = ()
) -> Cells:
    """Measure every cell of the grids in one run, and store the table. The time left counts `later` too."""
    study, wanted = Study("asv", "", tuple(grid.sweep for grid in grids)), destination()
    afterwards = sum(work_of(grid.cells().values()) for grid in later) / work_of(study.cells())
    keyed = {key: cell for grid in grids for key, cell in grid.cells().items()}
    with ExitStack() as stack:
        with suppress(OSError):  # asv hides what a benchmark prints, but there may be no terminal.
            shown = stack.enter_context(Path(os.environ.get("GRADNOISE_PROGRESS", "/dev/tty")).open("a"))
            stack.enter_context(redirect_stderr(shown))
        with progress("Measuring:", 1, afterwards), warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)  # Each is stored with its cell, for the report.
            table = run(study, quick=quick, time_limit=time_limit).table
        if wanted and (wanted.refusal or destination() != wanted):
            # asv stores whatever it is given, even a failure, so it is given what it had before.
            note("Nothing new is stored, because the working tree has changed since asv began.")
            earlier = read_tables(wanted.results, wanted.commit, [wanted.environment])
            return {key: earlier.get(key, [cell.skipped("")])[0] for key, cell in keyed.items()}
    measured = defaultdict(list)
    for row in to_rows(table):
        measured[row["cell"]].append(_stored(row))
    cells = {key: measured[cell.key] for key, cell in keyed.items()}
    if wanted:
        write_table(wanted.results, wanted.commit, wanted.environment, cells)
    return cells


def _stored(row: Row) -> Row:
    return {name: value for name, value in row.items() if name not in NOT_STORED and value not in (None, "")}


def cache_method(
    module: str, grids: Sequence[Grid], time_limit: float, measure: Callable[[], Cells]
) -> Callable[[Any], Cells]:
    """Return a `setup_cache` that calls `measure`, and that asv allows enough time for the grids."""

    def setup_cache(self: Any) -> Cells:
        return measure()

    # asv shares one cache among the benchmarks whose `setup_cache` has the same module and line.
    setup_cache.__module__ = module
    cells = sum(grid.sweep.size for grid in grids)  # Each may be timed in many processes.
    vars(setup_cache)["timeout"] = (cells + 1) * time_limit * 2 * Effort().most
    return setup_cache


def track_method(method_name: str, grid: Grid, number: Tracked) -> Callable[..., Any]:
    """Return a `track_` method that reads one number from the cache."""

    def track(self: Any, cache: Cells, *chosen: Any) -> Any:
        rows = cache[cell_key(grid.version, chosen[: len(grid.sweep.axes)])]
        if rows[0]["outcome"] == "failed":  # asv would take a NaN for a skip, and pass it.
            raise RuntimeError(rows[0]["note"])
        found = number.read(rows, chosen[-1] if number.names else None)
        return math.nan if found is None else found

    track.__name__ = method_name
    vars(track).update(grid.attributes(number.names), unit=number.unit)
    return track
