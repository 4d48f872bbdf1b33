"""Gives each benchmark class its parameters, from one sweep of the default study.

The study is read here, and not by gradnoise: an older commit would refuse a study that names anything
new, and every commit must be given the same parameters. A test holds the two readings equal.
"""

import functools
import itertools
import json
import math
import os
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from . import facade

QUICK = bool(os.environ.get("GRADNOISE_QUICK"))
_STUDY = Path(__file__).resolve().parents[1] / "reports/studies/default.toml"
SWEEPS = {keys["name"]: keys for keys in tomllib.loads(_STUDY.read_text(encoding="utf-8"))["sweep"]}
CACHE_TIMEOUT = 3600  # seconds for a `setup_cache`. Without its own, all its cells share one benchmark's
CellRows = list[dict[str, Any]]
Cache = dict[str, CellRows]  # what `setup_cache` measured, by task and options


def axes_of(sweep: str, task: str) -> dict[str, list[Any]]:
    """Each option's values, with the x axis first. It is empty if the sweep does not have this task now."""
    keys = {key: value for key, value in SWEEPS[sweep].items() if key != "name"}
    smaller = keys.pop("quick", {})
    if QUICK and smaller is not False:
        keys |= smaller if "draws" in smaller else smaller | {"draws": 1024, "precision": None}
    x = keys.pop("x", None)
    axes = {key: value if isinstance(value, list) else [value] for key, value in keys.items()}
    tasks = axes.pop("measure", ["variance", "time"])
    if task not in tasks or (QUICK and smaller is False):
        return {}
    x = x or next((key for key in axes if len(axes[key]) > 1 and key not in ("data", "backend")), "data")
    if task == "variance" and len(tasks) > 1 and x != "backend" and len(axes.get("backend", ())) > 1:
        axes["backend"] = ["auto"]  # beside timings on several backends, a variance is measured once
    return {x: axes[x]} | axes


def sweep(name: str, number: float) -> Callable[[Any], Any]:
    """Decorates a class that measures the sweep `name`. `number` is the sweep's place on the page.

    The number is part of the benchmark's version, and asv drops the results of another version.
    So never change it: give a new sweep the next free number, or a fraction to place it between two.
    """

    def decorate(benchmark: Any) -> Any:
        if not (axes := axes_of(name, benchmark.task)):
            return None  # asv then does not find it
        benchmark.params, benchmark.param_names = list(axes.values()), list(axes)
        benchmark.version = json.dumps(["gradnoise", 1, benchmark.task, name, list(axes), number])
        for attribute in dir(benchmark):
            if names := getattr(method := getattr(benchmark, attribute), "names", None):
                # asv reads a method's parameters from the function, so each class needs its own.
                own, names = _copy(method), [name for name in names if name not in benchmark.never]
                vars(own).update(params=[*axes.values(), names], param_names=[*axes, "name"])
                setattr(benchmark, attribute, own)
        return benchmark

    return decorate


def _copy(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def copy(*arguments: Any) -> Any:
        return method(*arguments)

    return copy


def tracked(unit: str, names: Sequence[str] = ()) -> Callable[[Any], Any]:
    """Decorates a `track_` method. With `names`, it is run for each of them, as one more parameter."""

    def decorate(method: Any) -> Any:
        method.unit, method.names = unit, list(names)
        return method

    return decorate


def cells_of(task: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each cell's sweep and options."""
    for name in SWEEPS:
        if axes := axes_of(name, task):
            for values in itertools.product(*axes.values()):
                yield name, dict(zip(axes, values, strict=True))


def measure(*tasks: str) -> Cache:
    """For `setup_cache`: each cell is measured once, and then read by several benchmarks."""
    return {
        cache_key(task, options): slim(facade.measure_cell(task, options))
        for task in tasks
        for _, options in cells_of(task)
    }


def slim(rows: CellRows) -> CellRows:
    """Without the options and the machine, which asv knows. Every forked process reads the whole cache."""
    kept = ("outcome", "note", "metric", "name", "of", "status", "value", "se", "high", "samples")
    return [{column: row[column] for column in kept if column in row} for row in rows]


def cache_key(task: str, options: dict[str, Any]) -> str:
    return json.dumps([task, options], sort_keys=True)


class CachedCells:
    """A base for benchmarks that read what `setup_cache` measured."""

    task: str
    param_names: list[str]
    never: tuple[str, ...] = ()  # names that none of its cells has. asv would start a process for each

    def row(self, cache: Cache, values: Sequence[Any], metric: str, **columns: str) -> dict[str, Any]:
        """The cell's row with this metric and these columns, or an empty one.

        A value after those of the options is the row's `name`.
        """
        options = dict(zip(self.param_names, values, strict=False))
        rows = cache[cache_key(self.task, options)]
        if rows[0]["outcome"] == "failed":  # asv would take a NaN for a skip, and pass it
            raise RuntimeError(rows[0]["note"])
        wanted = columns | {"metric": metric} | ({"name": values[-1]} if len(values) > len(options) else {})
        return next((row for row in rows if wanted.items() <= row.items()), {})

    def read(self, cache: Cache, values: Sequence[Any], metric: str, **columns: str) -> Any:
        """That row's value, or NaN for asv to skip. A timing is given as samples, for asv's statistics."""
        row = self.row(cache, values, metric, **columns)
        return {"samples": row["samples"], "number": 1} if row.get("samples") else row.get("value", math.nan)
