"""A study is a list of sweeps, and a sweep is a grid of cells."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

from gradnoise.datasets.errors import InputError

from ..measurement.tasks import TASKS
from ..options.config import Config
from ..results.cells import Cell
from ..results.schema import SETTINGS


@dataclass(frozen=True)
class Sweep:
    """A sweep has a cell for each task and each combination of the values in `axes`.

    `axes` has the values of each option that the sweep sets. The first option is a figure's x axis.
    """

    name: str
    tasks: tuple[str, ...]
    axes: dict[str, list[Any]]

    def cell(self, task: str, values: tuple[Any, ...]) -> Cell:
        """Return the cell that has these values, which are in the order of `axes`."""
        swept = tuple(name for name, choices in self.axes.items() if len(choices) > 1)
        config = Config(**dict(zip(self.axes, values, strict=True)))
        return Cell(task, config, self.name, next(iter(self.axes)), swept)

    def only(self, task: str) -> "Sweep":
        """Return this sweep for one of its tasks.

        A variance is the same on every backend, so beside timings on several it is measured once.
        """
        once = not TASKS[task].by_backend and len(self.tasks) > 1 and len(self.axes.get("backend", ())) > 1
        shared = {"backend": ["auto"]} if once and next(iter(self.axes)) != "backend" else {}
        return Sweep(self.name, (task,), self.axes | shared)

    @property
    def size(self) -> int:
        """Count the sweep's cells, without making them."""
        return sum(math.prod(map(len, self.only(task).axes.values())) for task in self.tasks)

    def without(self, *backends: str) -> "Sweep":
        """Leave these backends out, unless the sweep has no other."""
        kept = [name for name in self.axes.get("backend", ()) if name not in backends]
        return replace(self, axes=self.axes | {"backend": kept}) if kept else self

    def cells(self) -> list[Cell]:
        """Return the sweep's cells, in the order in which they are measured."""
        cells = []
        for task in self.tasks:
            # The data vary slowest, to be loaded and fitted once. Times at several points are repeats,
            # which are kept apart so that one slow spell cannot hit them all.
            slowest = ("data", "at") if task == "time" else ("data",)
            order = sorted(self.axes, key=[*slowest, *SETTINGS].index)
            own = self.only(task)
            for values in itertools.product(*(own.axes[name] for name in order)):
                chosen = dict(zip(order, values, strict=True))
                cells.append(own.cell(task, tuple(chosen[name] for name in own.axes)))
        return cells


@dataclass(frozen=True)
class Study:
    """A study has the sweeps to measure, and the title and description of their report."""

    title: str
    description: str
    sweeps: tuple[Sweep, ...]

    def without(self, *backends: str) -> "Study":
        return replace(self, sweeps=tuple(sweep.without(*backends) for sweep in self.sweeps))

    def also_at_the_fit(self) -> "Study":
        """Return the study with a twin at the fit for each sweep of variances that names no point.

        A gradient that has become quieter at the start may have become far noisier at the optimum.
        """
        names = {sweep.name for sweep in self.sweeps}
        twins = [
            Sweep(name, ("variance",), sweep.only("variance").axes | {"at": ["fit"]})
            for sweep in self.sweeps
            if "variance" in sweep.tasks and "at" not in sweep.axes
            if (name := f"{sweep.name} at the fit") not in names
        ]
        return replace(self, sweeps=(*self.sweeps, *twins))

    def cells(self) -> list[Cell]:
        """Return the cells of every sweep. Two that could not be told apart are an error."""
        cells = [cell for sweep in self.sweeps for cell in sweep.cells()]
        seen = set()
        for cell in cells:
            if cell.key in seen:
                raise InputError(
                    f"The study has the cell “{cell.key}” twice. Give each sweep its own name, and so each "
                    'point (its key "name") or DataFrame (frame.attrs["name"]) that you list.'
                )
            seen.add(cell.key)
        return cells
