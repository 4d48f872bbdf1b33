"""Turns the default study's sweeps into asv classes.

Everything heavy is imported here, before asv forks, and nothing is computed until after.
"""

import importlib
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gradnoise.reports.asv_results import benchmark_version
from gradnoise.reports.cells import execute
from gradnoise.reports.studies import Sweep, read_study

for _library in ("sklearn.datasets", "gradnoise.reports.tasks", "jax", "torch"):
    with suppress(ImportError):
        importlib.import_module(_library)

# asv runs this folder against older commits' code, so the grid must come from beside it and not from them.
STUDY = read_study(
    Path(__file__).resolve().parents[1] / "reports/studies/default.toml",
    quick=bool(os.environ.get("GRADNOISE_QUICK")),
)
Measured = dict[str, list[dict[str, Any]]]


class Tracked(NamedTuple):
    unit: str
    read: Callable[..., Any]  # from a cell's rows, and the label if there are any
    labels: Sequence[str] = ()  # the values of one more parameter


def classes(task: str, template: type, **tracked: Tracked) -> Iterator[tuple[str, type]]:
    """A subclass of `template` for each sweep that has this task, with a benchmark for each of `tracked`."""
    for position, whole in enumerate(STUDY.sweeps):
        if task in whole.tasks:
            sweep = whole.only(task)
            members: dict[str, Any] = {
                "sweep": sweep,
                "task": task,
                "params": list(sweep.axes.values()),
                "param_names": list(sweep.axes),
                "version": benchmark_version(task, sweep, position),
            }
            members |= {f"track_{name}": _tracker(sweep, task, *each) for name, each in tracked.items()}
            name = re.sub(r"\W", "", sweep.name.title())
            yield name, type(name, (template,), members)


def measure(*tasks: str) -> Measured:
    """For `setup_cache`: each cell is measured once, and then read by several benchmarks."""
    return {cell.key: execute(cell) for cell in STUDY.cells() if cell.task in tasks}


def _tracker(
    sweep: Sweep, task: str, unit: str, read: Callable[..., Any], labels: Sequence[str]
) -> Callable[..., Any]:
    def track(self: object, measured: Measured, *values: Any) -> Any:
        cell = sweep.cell(task, values[: len(sweep.axes)])
        rows = measured.get(cell.key)
        if rows and rows[0]["outcome"] == "failed":  # asv would take a NaN for a skip, and pass it
            raise RuntimeError(rows[0]["note"])
        found = read(rows, *values[len(sweep.axes) :]) if rows and rows[0]["outcome"] == "ok" else None
        return math.nan if found is None else found

    extra = {"params": [*sweep.axes.values(), labels], "param_names": [*sweep.axes, "name"]} if labels else {}
    vars(track).update(extra, unit=unit)
    return track


def column(metric: str, which: str = "value", **where: str) -> Callable[..., Any]:
    """Reads one number from a cell's rows. Timings are handed to asv as samples, for its statistics."""

    def read(rows: list[dict[str, Any]], name: str | None = None) -> Any:
        wanted = where | {"metric": metric} | ({"name": name} if name else {})
        for row in rows:
            if wanted.items() <= row.items():
                return {"samples": row["samples"], "number": 1} if row.get("samples") else row[which]
        return None

    return read
