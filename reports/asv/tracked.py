"""This is the one table of the numbers that asv tracks, by task.

asv starts a process for each number of each cell, so every entry makes `asv run` slower.
`results/asv_results.py` turns the stored numbers back into rows, and knows them by the names given here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.bounds.kinds import BOUNDS, PROVED
from gradnoise.estimators.rules.objectives import OBJECTIVES
from gradnoise.estimators.sources.peers import peer_titles

from ..results.schema import FLOOR, OURS, Row
from ..studies.study import Sweep

BACKENDS = ("numpy", "jax", "torch")
PEERS = tuple(peer_titles().values())


class Tracked(NamedTuple):
    """A tracked number is read from the rows of one cell.

    Attributes:
        unit: asv's site writes this on the y axis.
        read: This takes the cell's rows and a name, and returns the number, or None if the cell has none.
        names: The number is tracked once for each of these, such as each bound, as a further parameter.
            Where there are none, `read` is given None for the name.
        for_users_code: Only a user's model or estimator needs the number. For a built-in one it is either
            absent or follows from the name.
    """

    unit: str
    read: Callable[[list[Row], str | None], Any]
    names: tuple[str, ...] = ()
    for_users_code: bool = False


def _find(rows: list[Row], metric: str, name: str | None = None, of: str | None = None) -> Row:
    """Return the first row that has these columns, or an empty row."""
    wanted = {column: text for column, text in {"metric": metric, "name": name, "of": of}.items() if text}
    return next((row for row in rows if wanted.items() <= row.items()), {})


def _value(unit: str, metric: str, of: str | None = None, for_users_code: bool = False) -> Tracked:
    return Tracked(unit, lambda rows, name: _find(rows, metric, name, of).get("value"), (), for_users_code)


def _with_error(unit: str, metric: str) -> dict[str, Tracked]:
    error = Tracked("standard error", lambda rows, name: _find(rows, metric).get("se"))
    return {metric: _value(unit, metric), f"{metric}_se": error}


def _timing(metric: str, names: tuple[str, ...] = ()) -> Tracked:
    """A time is given to asv as its samples, from which asv makes its own statistics."""

    def read(rows: list[Row], name: str | None) -> Any:
        row = _find(rows, metric, name)
        return {"samples": row["samples"], "number": 1} if row.get("samples") else row.get("value")

    return Tracked("seconds", read, names)


def _with_margin(unit: str, metric: str) -> dict[str, Tracked]:
    def margin(rows: list[Row], name: str | None) -> float | None:
        return row["high"] / row["value"] if (row := _find(rows, metric)) else None

    return {
        metric: _value(unit, metric),
        f"{metric}_margin": Tracked("factor to the ends of the 95% interval", margin),
    }


def _bound(rows: list[Row], name: str | None) -> float | None:
    return _find(rows, "bound", name, of="variance").get("value")


def _bound_ratio(rows: list[Row], name: str | None) -> float | None:
    bound, measured = _bound(rows, name), _find(rows, "variance")["value"]
    return bound / measured if bound is not None and measured else None


def _is_proved(rows: list[Row], name: str | None) -> float | None:
    bound = _find(rows, "bound", name, of="variance")
    return float(bound["status"] == "proved") if bound else None


_STEP = {
    "step_seconds": _timing("step_seconds"),
    **_with_error("variance", "output_variance"),
    "output_bias_z": _value("standard errors", "output_bias_z"),
    "other_load": _value("share of the cores", "other_load"),
}
TRACKED: dict[str, dict[str, Tracked]] = {
    "variance": {
        **_with_error("variance", "variance"),
        **_with_error("expected squared norm", "esn"),
        "exact_variance": _value("variance", "exact", of="variance"),
        "bias_z": _value("standard errors", "bias_z"),
        "no_bias_test": _value("1 if the draws allowed no verdict on bias", "no_bias_test"),
        "heavy_tails": _value("1 if the standard errors cannot be trusted", "heavy_tails"),
        "rounding": _value("rounding error of the standard deviation", "rounding"),
        "bound": Tracked("variance", _bound, tuple(BOUNDS)),
        "bound_ratio": Tracked("bound ÷ measured", _bound_ratio, tuple(BOUNDS)),
        "bound_is_proved": Tracked("1 if proved", _is_proved, tuple(BOUNDS)),
        "own_noise": _value("1 for a finished function", "own_noise", for_users_code=True),
        "state_updates": _value("updates that prepared the state", "state_updates", for_users_code=True),
        "implements_z": _value(
            "standard errors from the estimator that it implements", "implements_z", for_users_code=True
        ),
    },
    "time": {
        **_STEP,
        "call_seconds": _timing("gradient_seconds"),
        "first_step_seconds": _value("seconds", "first_step_seconds"),
    },
    "loop": _STEP,
    "first-gradient": {metric: _timing(metric) for metric in ("import_seconds", "compile_seconds")},
    "throughput": {"draw_seconds": _timing("draw_seconds")},
    "memory": {"memory_bytes": _value("bytes", "memory_bytes")},
    "elbo": _with_error("nats", "elbo"),
    "training": _with_error("nats", "training_gap") | {"training_steps": _value("steps", "training_steps")},
    "peers-profile": {"draw_seconds": _timing("draw_seconds", (OURS, *PEERS))},
    "peers-gradient": {
        metric: _timing(metric, (*BACKENDS, *PEERS, FLOOR)) for metric in ("gradient_seconds", "step_seconds")
    },
}
# A step is compared between the backends where a sweep has several. The reference is NumPy, if it ran.
_RATIOS = {
    **_with_margin("step ÷ the reference backend's", "step_ratio"),
    **_with_margin("step ÷ the fastest backend's", "step_ratio_to_fastest"),
}
# A run stores these in the columns of every row, and asv can store them only as numbers.
_COLUMNS = {
    "column": Tracked("count", lambda rows, name: rows[0][str(name)], ("n", "d", "draws"), True),
    "objective": Tracked(
        "1", lambda rows, name: 1.0 if rows[0]["objective"] == name else None, tuple(OBJECTIVES), True
    ),
}


def tracked_numbers(sweep: Sweep, users_code: bool) -> dict[str, Tracked]:
    """Return what is tracked in each cell of a sweep that has one task, by the name of the number.

    `users_code` says whether the sweep may name a user's model or estimator.
    """
    (task,) = sweep.tasks
    if task not in TRACKED:
        raise InputError(f"asv cannot track “{task}”. It tracks {', '.join(TRACKED)}.")
    has_ratios = task in ("time", "loop") and len(sweep.axes.get("backend", ())) > 1
    numbers = TRACKED[task] | (_RATIOS if has_ratios else {}) | _COLUMNS
    if users_code:
        return numbers
    if task == "variance":  # The other bounds are proved for every built-in model.
        doubtful = tuple(name for name, kind in BOUNDS.items() if kind.unless_quadratic != PROVED)
        numbers["bound_is_proved"] = numbers["bound_is_proved"]._replace(names=doubtful)
    return {name: number for name, number in numbers.items() if not number.for_users_code}
