"""asv benchmarks for another project, made from a study. `report` and `compare` read their results."""

import json
import math
import re
from collections.abc import Callable
from os import PathLike
from os.path import relpath
from pathlib import Path
from typing import Any, NamedTuple

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.bounds.kinds import BOUNDS
from gradnoise.estimators.rules.objectives import OBJECTIVES

from .options.config import OBJECT_FIELDS, named_file, split_reference
from .results.asv_results import FORMAT
from .results.schema import Row
from .results.table import to_rows
from .running import TIME_LIMIT
from .running.runner import run
from .studies.reading import read_study_safely
from .studies.study import Sweep

CellRows = list[Row]


class Tracked(NamedTuple):
    """One number of a cell. With `names` there is one for each, as a further parameter."""

    unit: str
    read: Callable[..., Any]
    names: tuple[str, ...] = ()


def _row(rows: CellRows, metric: str, **columns: str) -> Row:
    return next((row for row in rows if (columns | {"metric": metric}).items() <= row.items()), {})


def _column(unit: str, metric: str, column: str = "value", **columns: str) -> Tracked:
    def read(rows: CellRows) -> Any:
        row = _row(rows, metric, **columns)
        return {"samples": row["samples"], "number": 1} if row.get("samples") else row.get(column)

    return Tracked(unit, read)


def _bound(rows: CellRows, name: str) -> float | None:
    return _row(rows, "bound", of="variance", name=name).get("value")


def _bound_ratio(rows: CellRows, name: str) -> float | None:
    bound, measured = _row(rows, "bound", of="variance", name=name), _row(rows, "variance")["value"]
    return bound["value"] / measured if bound and measured else None


def _is_proved(rows: CellRows, name: str) -> float | None:
    bound = _row(rows, "bound", of="variance", name=name)
    return float(bound["status"] == "proved") if bound else None


def _margin(metric: str) -> Tracked:
    def read(rows: CellRows) -> float | None:
        return row["high"] / row["value"] if (row := _row(rows, metric)) else None

    return Tracked("factor to the ends of the 95% interval", read)


def _with_error(unit: str, metric: str) -> dict[str, Tracked]:
    return {metric: _column(unit, metric), f"{metric}_se": _column("standard error", metric, "se")}


_STEP = {
    "step_seconds": _column("seconds", "step_seconds"),
    **_with_error("variance", "output_variance"),
    "output_bias_z": _column("standard errors", "output_bias_z"),
}
_RATIOS = {
    **{name: _column("ratio of times", name) for name in ("step_ratio", "step_ratio_to_fastest")},
    **{f"{name}_margin": _margin(name) for name in ("step_ratio", "step_ratio_to_fastest")},
}
TRACKED: dict[str, dict[str, Tracked]] = {
    "variance": {
        **_with_error("variance", "variance"),
        **_with_error("expected squared norm", "esn"),
        "exact_variance": _column("variance", "exact", of="variance"),
        "bias_z": _column("standard errors", "bias_z"),
        "no_bias_test": _column("1 if the draws allowed no verdict on bias", "no_bias_test"),
        "heavy_tails": _column("1 if the standard errors cannot be trusted", "heavy_tails"),
        "own_noise": _column("1 for a finished function", "own_noise"),
        "state_updates": _column("updates that prepared the state", "state_updates"),
        "rounding": _column("rounding error of the standard deviation", "rounding"),
        "implements_z": _column("standard errors from the estimator that it implements", "implements_z"),
        "bound": Tracked("variance", _bound, tuple(BOUNDS)),
        "bound_ratio": Tracked("bound ÷ measured", _bound_ratio, tuple(BOUNDS)),
        "bound_is_proved": Tracked("1 if proved", _is_proved, tuple(BOUNDS)),
    },
    "time": _STEP | {"call_seconds": _column("seconds", "gradient_seconds")},
    "loop": _STEP,
    "first-gradient": {name: _column("seconds", name) for name in ("import_seconds", "compile_seconds")},
    "throughput": {"draw_seconds": _column("seconds", "draw_seconds")},
    "memory": {"memory_bytes": _column("bytes", "memory_bytes")},
    "elbo": _with_error("nats", "elbo"),
    "training": _with_error("nats", "training_gap") | {"training_steps": _column("steps", "training_steps")},
}
# What a run stores in columns, and asv can store only as numbers.
_COLUMNS = {
    "column": Tracked("count", lambda rows, name: rows[0][name], ("n", "d", "draws")),
    "objective": Tracked(
        "1", lambda rows, name: 1.0 if rows[0]["objective"] == name else None, (*OBJECTIVES,)
    ),
}


def asv_benchmarks(study: str | PathLike[str], time_limit: float = TIME_LIMIT) -> Callable[[type], type]:
    """A decorator that fills an empty class with asv benchmarks, for every number that `study` measures.

    asv measures the study once for each commit, with that commit installed. A sweep of variances that names
    no point is measured at the fit too. Importing the class runs none of the study's files. `time_limit` is
    the seconds that one cell may take.
    """
    path = Path(study).resolve()
    plan = read_study_safely(path, False, {}, lambda reference: None).also_at_the_fit()
    if unknown := [task for sweep in plan.sweeps for task in sweep.tasks if task not in TRACKED]:
        raise InputError(f"asv cannot track “{unknown[0]}”. It tracks {', '.join(TRACKED)}.")

    def decorate(benchmarks: type) -> type:
        def setup_cache(self: Any) -> dict[str, CellRows]:
            cache: dict[str, CellRows] = {}
            for row in to_rows(run(plan, time_limit=time_limit).table):
                cache.setdefault(row["cell"], []).append(row)
            return cache

        # asv tells one class's `setup_cache` from another's by its module and its line.
        vars(setup_cache).update(__wrapped__=benchmarks, timeout=(len(plan.cells()) + 1) * time_limit * 8)
        setup_cache.__module__ = benchmarks.__module__
        methods: dict[str, Any] = {"setup_cache": setup_cache}
        for sweep in plan.sweeps:
            for task in sweep.tasks:
                own = sweep.only(task)
                rivals = task in ("time", "loop") and len(own.axes.get("backend", ())) > 1
                for metric, tracked in (TRACKED[task] | (_RATIOS if rivals else {}) | _COLUMNS).items():
                    name = f"track_{metric}__" + re.sub(r"\W+", "_", f"{sweep.name} {task}".lower())
                    if name in methods:
                        raise InputError(f"Two sweeps would both have the benchmark {name}. Rename one.")
                    methods[name] = _method(name, own, tracked, path.parent)
        for name, method in methods.items():
            setattr(benchmarks, name, method)
        return benchmarks

    return decorate


def _method(name: str, sweep: Sweep, tracked: Tracked, folder: Path) -> Callable[..., Any]:
    (task,), axes = sweep.tasks, sweep.axes
    labels = [[_relative(option, value, folder) for value in values] for option, values in axes.items()]

    def track(self: Any, cache: dict[str, CellRows], *chosen: Any) -> Any:
        values = [own[shown.index(x)] for own, shown, x in zip(axes.values(), labels, chosen, strict=False)]
        rows = cache[sweep.cell(task, tuple(values)).key]
        if rows[0]["outcome"] == "failed":  # asv would take a NaN for a skip, and pass it
            raise RuntimeError(rows[0]["note"])
        found = tracked.read(rows, *chosen[len(axes) :]) if rows[0]["outcome"] == "ok" else None
        return math.nan if found is None else found

    track.__name__ = name
    vars(track).update(
        unit=tracked.unit,
        params=[*labels, *([list(tracked.names)] if tracked.names else [])],
        param_names=[*axes, *(["name"] if tracked.names else [])],
        # Its place on the page is 0, so that adding a sweep does not make asv drop the others' results.
        version=json.dumps(["gradnoise", FORMAT, task, sweep.name, list(axes), 0]),
    )
    return track


def _relative(option: str, value: Any, folder: Path) -> Any:
    """A file by its path from the study, which is the same in every checkout."""
    if option in OBJECT_FIELDS and isinstance(value, str) and Path(value).is_absolute() and named_file(value):
        file, name = split_reference(value)
        return Path(relpath(file, folder)).as_posix() + (f":{name}" if name else "")
    return value
