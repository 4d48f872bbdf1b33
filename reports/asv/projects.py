"""Another project gets its asv benchmarks here. `report` and `compare` read their results."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from gradnoise.datasets.errors import InputError

from ..running import TIME_LIMIT
from ..studies.reading import read_study_safely
from .generator import Grid, cache_method, measure_grids, stop_unless_storable, track_method
from .tracked import tracked_numbers


def asv_benchmarks(study: str | PathLike[str], time_limit: float = TIME_LIMIT) -> Callable[[type], type]:
    """Return a decorator that fills an empty class with an asv benchmark for each sweep and task of `study`.

    asv measures the study once for each commit, with that commit installed. A sweep of variances that names
    no point is measured at the fit too. Importing the class runs none of the study's files. `time_limit` is
    the seconds that one cell may take.
    """
    stop_unless_storable()
    path = Path(study).resolve()
    sweeps = read_study_safely(path, False, {}, lambda reference: None).also_at_the_fit().sweeps
    # All have the same place on the page, so that adding a sweep does not change the others' versions.
    grids = [Grid(sweep.only(task), path.parent) for sweep in sweeps for task in sweep.tasks]
    methods = {}
    for grid in grids:
        suffix = re.sub(r"\W+", "_", f"{grid.sweep.name} {grid.task}".lower())
        for number in tracked_numbers(grid.task):
            name = f"track_{number.metric}__{suffix}"
            if name in methods:
                raise InputError(f"Two sweeps would both have the benchmark {name}. Rename one.")
            methods[name] = track_method(name, grid, number)

    def decorate(owner: type) -> type:
        setup_cache = cache_method(
            owner.__module__, grids, time_limit, lambda: measure_grids(grids, time_limit)
        )
        # asv then takes the line of the class, and so tells apart the caches of two classes in one module.
        vars(setup_cache)["__wrapped__"] = owner
        for name, method in (methods | {"setup_cache": setup_cache}).items():
            setattr(owner, name, method)
        return owner

    return decorate
