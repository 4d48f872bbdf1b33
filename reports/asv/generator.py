"""This module makes the methods that asv looks for in a benchmark class.

asv calls `setup_cache` once, which measures the sweeps. It then starts a process for each combination of
each `track_` method's parameters, and that process only reads its number from the cache.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from os.path import relpath
from pathlib import Path
from typing import Any, NamedTuple

from ..options.config import OBJECT_FIELDS, named_file, split_reference
from ..results.asv_results import Version
from ..results.schema import Row
from ..results.table import to_rows
from ..running.runner import run
from ..studies.study import Study, Sweep
from .tracked import Tracked

Cache = dict[str, list[Row]]  # It has the rows of each cell, by the cell's key.
# Every process loads the whole cache, so it has only the columns that a tracked number may read.
CACHED_COLUMNS = (
    *("outcome", "note", "metric", "name", "of", "status", "value", "se", "high", "samples"),
    *("n", "d", "draws", "objective"),
)
MOST_PROCESSES = 8  # A cell may be timed in this many processes, each under the time limit.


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
        version = Version(self.task, self.sweep.name, list(self.sweep.axes), self.place)
        return {"params": list(parameters.values()), "param_names": list(parameters), "version": str(version)}

    def cell_key(self, chosen: Sequence[Any]) -> str:
        """Return the key of the cell for which asv has chosen these parameters."""
        values = [
            self.sweep.axes[option][labels.index(label)]
            for (option, labels), label in zip(self._parameters().items(), chosen, strict=False)
        ]
        return self.sweep.cell(self.task, tuple(values)).key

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


def measure_grids(grids: Sequence[Grid], time_limit: float, quick: bool = False) -> Cache:
    """Measure every cell of the grids in one run."""
    study = Study("asv", "", tuple(grid.sweep for grid in grids))
    cache = defaultdict(list)
    for row in to_rows(run(study, quick=quick, time_limit=time_limit).table):
        cache[row["cell"]].append({column: row[column] for column in CACHED_COLUMNS})
    return dict(cache)


def cache_method(
    module: str, grids: Sequence[Grid], time_limit: float, measure: Callable[[], Cache]
) -> Callable[[Any], Cache]:
    """Return a `setup_cache` that calls `measure`, and that asv allows enough time for the grids."""

    def setup_cache(self: Any) -> Cache:
        return measure()

    # asv shares one cache among the benchmarks whose `setup_cache` has the same module and line.
    setup_cache.__module__ = module
    cells = sum(grid.sweep.size for grid in grids)
    vars(setup_cache)["timeout"] = (cells + 1) * time_limit * MOST_PROCESSES
    return setup_cache


def track_method(method_name: str, grid: Grid, number: Tracked) -> Callable[..., Any]:
    """Return a `track_` method that reads one number from the cache."""

    def track(self: Any, cache: Cache, *chosen: Any) -> Any:
        rows = cache[grid.cell_key(chosen)]
        if rows[0]["outcome"] == "failed":  # asv would take a NaN for a skip, and pass it.
            raise RuntimeError(rows[0]["note"])
        name = chosen[-1] if number.names else None
        found = number.read(rows, name) if rows[0]["outcome"] == "ok" else None
        return math.nan if found is None else found

    track.__name__ = method_name
    vars(track).update(grid.attributes(number.names), unit=number.unit)
    return track
