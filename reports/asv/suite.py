"""gradnoise's own benchmarks/ folder gets its classes here, one for each sweep and task of a study.

asv takes benchmarks/ and its study from the checkout, and this module from the commit that it measures.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gradnoise.datasets.errors import InputError

from ..measurement.entrants import gradient_call
from ..results.asv_tables import Cells
from ..running import TIME_LIMIT
from ..studies.reading import read_study
from ..studies.study import Sweep
from .generator import Grid, cache_method, measure_grids, track_method
from .invocation import destination
from .tracked import tracked_numbers


class Suite:
    """A suite makes asv's classes from a study that names only built-in models and estimators.

    Args:
        study: This is the path of the study's file.
        quick: If true, the study's smaller grid is measured, with little effort.
        places: Each sweep has its place on the report's page here, by its name.
    """

    def __init__(self, study: Path, quick: bool, places: Mapping[str, float]) -> None:
        sweeps = read_study(study, quick).sweeps
        if unlisted := [sweep.name for sweep in sweeps if sweep.name not in places]:
            raise InputError(f"The sweep “{unlisted[0]}” has no place in the list of benchmarks.")
        self.quick = quick
        self.grids = [
            Grid(sweep.only(task), study.parent, places[sweep.name])
            for sweep in sweeps
            for task in sweep.tasks
        ]

    def tracked_classes(
        self,
        module: str,
        tasks: Collection[str],
        followed_by: Collection[str] = (),
        libraries: Collection[str] = (),
    ) -> dict[str, type]:
        """Return a module's classes, by name. They are measured together, if asv runs any one of them.

        Args:
            module: This is the module's `__name__`.
            tasks: Each sweep gets a class for whichever of these tasks it has.
            followed_by: asv measures these tasks afterwards, so they count towards the time left.
            libraries: If any of these is not installed, every cell is skipped.
        """
        grids = [grid for grid in self.grids if grid.task in tasks]

        def measure() -> Cells:
            _check_against_asvs_list(module, classes)
            if all(map(find_spec, libraries)):
                later = [grid for grid in self.grids if grid.task in followed_by]
                return measure_grids(grids, TIME_LIMIT, self.quick, later)
            return {key: cell.skipped("") for grid in grids for key, cell in grid.cells().items()}

        shared = {"__module__": module, "setup_cache": cache_method(module, grids, TIME_LIMIT, measure)}
        classes = {}
        for grid in grids:
            name = _class_name(grid.sweep)
            classes[name] = type(name, (), shared | _track_methods(grid))
        return classes

    def timed_classes(self, sweeps: Collection[str]) -> dict[str, type]:
        """Return a class for each of these sweeps, in which asv's own timer times a single gradient."""
        classes = {}
        for grid in self.grids:
            if grid.task == "time" and grid.sweep.name in sweeps:
                # torch.compile is left out, since it would compile anew in each cell's process.
                sweep = grid.sweep.without("torch-compile")
                name, own = _class_name(sweep), grid._replace(sweep=sweep)
                classes[name] = type(name, (GradientTimer,), own.attributes())
        return classes


class GradientTimer:
    """asv times `time_gradient` in a process of its own for each cell."""

    param_names: list[str]
    rounds = 1
    repeat = 5
    warmup_time = 0.02
    prepared_for: tuple[Any, ...] | None = None

    def setup(self, *values: Any) -> None:
        if self.prepared_for == values:  # asv calls this again before every timed call.
            return
        options = dict(zip(self.param_names, values, strict=True))
        self.settings = ExitStack()  # The backend's settings stay in force until the process ends.
        self.call, self.number = self.settings.enter_context(gradient_call(options))
        self.prepared_for = values

    def time_gradient(self, *values: Any) -> None:
        self.call()


def _class_name(sweep: Sweep) -> str:
    """The sweep "The low-rank family" has the class `TheLowRankFamily`."""
    return re.sub(r"\W", "", sweep.name.title())


def _track_methods(grid: Grid) -> dict[str, Callable[..., Any]]:
    numbers = {f"track_{number.metric}": number for number in tracked_numbers(grid.task)}
    return {name: track_method(name, grid, number) for name, number in numbers.items()}


def _check_against_asvs_list(module: str, classes: Mapping[str, type]) -> None:
    """Refuse to measure a commit that gives a benchmark other parameters than asv has listed.

    asv lists the parameters once, with one commit installed, and then asks every commit for a combination
    by its position. A commit that knows fewer peers would have its numbers stored under others.
    """
    if "ASV_ENV_NAME" not in os.environ or not (stored := destination()):
        return  # The same code made the list, or nothing is stored.
    listed = json.loads((stored.results / "benchmarks.json").read_bytes())
    for class_name, members in classes.items():
        for method_name, method in vars(members).items():
            name = f"{module.partition('.')[2]}.{class_name}.{method_name}"
            if name in listed and listed[name]["params"] != [[*map(repr, axis)] for axis in method.params]:
                raise InputError(
                    f"This commit gives {name} other parameters than asv has listed for this run, so its "
                    "numbers would be stored in the wrong places. Run asv on this commit alone."
                )
