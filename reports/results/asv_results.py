"""asv's result files, read into the tidy table.

A benchmark's `version` is the JSON list ["gradnoise", format, task, sweep, parameter names, number],
where the number orders the sweeps on the page. A result file is therefore readable alone, whatever has
happened to the suite since.
"""

import ast
import itertools
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.bounds.kinds import ASSUMED, BOUNDS, PROVED, Bound, Status
from gradnoise.estimators.models.likelihoods import QUADRATIC_MODELS
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.timing.sampler import quartile_error

from ..options.config import Config
from ..options.names import resolve_names
from ..options.problems import built_in_problem
from .asv_environments import describe_environments
from .cells import Cell
from .schema import Row

FORMAT = 1
# These mean nothing beside the variance of another run, which a filtered rerun may have put in the file.
REST_ON_THE_VARIANCE = ("bound_ratio", "implements_z")


def read_asv(path: str | PathLike[str]) -> list[Row]:
    """Every commit, machine and environment in a results folder, or one result file."""
    path = Path(path)
    files = [path] if path.is_file() else [*sorted(path.glob("*.json")), *sorted(path.glob("*/*.json"))]
    contents = {}
    for file in files:
        if file.name not in ("benchmarks.json", "machine.json"):
            with _naming(file):
                contents[file] = json.loads(file.read_text(encoding="utf-8"))
                describe_environments([contents[file]])  # alone first, so that an error names its file
    rows = []
    for file, versions in zip(contents, describe_environments([*contents.values()]), strict=True):
        with _naming(file):
            rows += _read_file(contents[file], versions)
    if not rows:
        raise InputError(f"{path} holds no gradnoise results. Make some with `asv run` or `gradnoise run`.")
    return rows


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    """asv's own reader passes over a damaged file, which could hide a regression."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, SyntaxError) as error:
        raise InputError(f"{file} is damaged, or is not one of asv's result files ({error!r}).") from None


def _read_file(content: dict[str, Any], versions: str) -> list[Row]:
    by_version: dict[str, dict[str, dict[str, Any]]] = {}
    columns = content["result_columns"]
    records = {name: dict(zip(columns, values, strict=False)) for name, values in content["results"].items()}
    for name, record in records.items():
        variance = name.replace(f".track_{_metric_of(name)}", ".track_variance")
        if _metric_of(name) in REST_ON_THE_VARIANCE and not _from_one_run(name, variance, records):
            continue
        if str(record.get("version")).startswith('["gradnoise"'):
            by_version.setdefault(record["version"], {})[_metric_of(name)] = record
    for version in by_version:
        if json.loads(version)[1] > FORMAT:
            raise InputError("These results come from a newer gradnoise. Upgrade it to read them.")
    machine = content["params"]
    origin = {
        "machine": machine.get("machine", ""),
        "hardware": f"{machine.get('cpu')}, {machine.get('num_cpu')} cores, {machine.get('os')}",
        "versions": versions,
        "commit": content["commit_hash"],
        "date": datetime.fromtimestamp(content["date"] / 1000, UTC).isoformat(timespec="seconds"),
    }
    ordered = sorted(by_version, key=lambda version: json.loads(version)[5])
    return [row | origin for version in ordered for row in _read_sweep(version, by_version[version])]


def _read_sweep(version: str, records: dict[str, dict[str, Any]]) -> Iterator[Row]:
    _, _, task, name, axes, _ = json.loads(version)
    found: dict[str, tuple[Cell, dict[tuple[str, str], Row]]] = {}
    if "bound" in records:
        records = {metric: record for metric, record in records.items() if metric != "bound_ratio"}
    for metric, record in records.items():
        params = [[ast.literal_eval(text) for text in choices] for choices in record["params"]]
        swept = tuple(axis for axis, choices in zip(axes, params, strict=False) if len(choices) > 1)
        for index, values in enumerate(itertools.product(*params)):
            cell = Cell(task, Config(**dict(zip(axes, values, strict=False))), name, axes[0], swept)
            label = values[-1] if len(values) > len(axes) else ""
            found.setdefault(cell.key, (cell, {}))[1][metric, label] = _entry(record, index)
    for cell, entries in found.values():
        present = {key: entry for key, entry in entries.items() if not _is_nan(entry["value"])}
        if any(entry["value"] is None or math.isinf(entry["value"]) for entry in present.values()):
            yield from cell.failed("The benchmark failed. `asv run --show-stderr` gives the cause.")
        elif present:
            columns = _size(cell) | _tracked_columns(present)
            yield from cell.rows([columns | row for row in _metrics(cell, present)])
        else:
            yield from cell.skipped(_why_skipped(cell.config))


def _metric_of(benchmark: str) -> str:
    return benchmark.rpartition(".")[2].partition("_")[2].partition("__")[0]


def _from_one_run(first: str, second: str, records: dict[str, dict[str, Any]]) -> bool:
    """Say whether one `asv run` made both records, which is so if only benchmarks came between them.

    Those are sought by their times, and also by their names, in whose order asv runs them. The names still
    show any that a later run has replaced.
    """
    starts = {
        name: record["started_at"] / 1000 for name, record in records.items() if record.get("started_at")
    }
    if first not in starts or second not in starts:
        return True
    by_time = [name for name in starts if starts[first] <= starts[name] < starts[second]]
    by_name = [name for name in starts if first <= name < second]
    totals = (sum(records[name].get("duration") or 0.0 for name in names) for names in (by_time, by_name))
    return any(abs(starts[second] - starts[first] - total) < 1 + total / 50 for total in totals)


def _why_skipped(config: Config) -> str:
    """Reading results runs none of the user's files."""
    reason = None
    if config.estimator in ESTIMATORS:
        with suppress(InputError):  # a name of another version
            reason = resolve_names(config.but(data="quadratic", at="start")).refusal(config)
    return reason or "asv skipped it: not selected, not possible, or a library is missing."


def _tracked_columns(entries: dict[tuple[str, str], Row]) -> Row:
    """Another project's benchmarks track these, since its models and estimators are in no registry."""
    counts: Row = {
        name: int(entry["value"]) for (metric, name), entry in entries.items() if metric == "column"
    }
    return counts | {metric: name for metric, name in entries if metric == "objective"}


def _entry(record: dict[str, Any], index: int) -> Row:
    value, low, high, count, samples = (
        (record.get(column) or [None] * (index + 1))[index]
        for column in ("result", "stats_q_25", "stats_q_75", "stats_repeat", "samples")
    )
    se = quartile_error(low, high, count) if count and count > 1 and None not in (low, high) else None
    return {"value": value, "se": se, "samples": samples}


def _is_nan(value: float | None) -> bool:
    return value is not None and math.isnan(value)


def _metrics(cell: Cell, entries: dict[tuple[str, str], Row]) -> Iterator[Row]:
    for (metric, name), entry in entries.items():
        if metric in ("bound", "bound_ratio"):
            if ("variance", "") in entries:
                value = entry["value"] * (1 if metric == "bound" else entries["variance", ""]["value"])
                status = _status(cell, name, entries.get(("bound_is_proved", name)))
                bound = Bound(name, BOUNDS[name].side, "variance", value, *status)
                yield {"metric": "bound", **bound._asdict()}
        elif metric == "exact_variance":
            yield {"metric": "exact", "of": "variance", "value": entry["value"]}
            if not any(key[0] in ("bound", "bound_ratio") for key in entries):  # it bounds from both sides
                for name in ("series-floor", "series-ceiling"):
                    bound = Bound(name, BOUNDS[name].side, "variance", entry["value"], *PROVED)
                    yield {"metric": "bound", **bound._asdict()}
        elif metric.startswith("step_ratio") and (margin := entries.get((f"{metric}_margin", ""))):
            ends = {"low": entry["value"] / margin["value"], "high": entry["value"] * margin["value"]}
            yield {"metric": metric, "value": entry["value"], **ends}
        elif metric == "gradient" and ("call_seconds", "") in entries:
            continue  # the same call was also timed in turns
        elif metric not in ("bound_is_proved", "column", "objective") and not metric.endswith(
            ("_se", "_margin")
        ):
            error = entries.get((f"{metric}_se", name))
            row = {
                "metric": "gradient_seconds" if metric in ("gradient", "call_seconds") else metric,
                "name": name,
                **entry,
            }
            yield row | ({"se": error["value"]} if error else {})


def _status(cell: Cell, bound: str, is_proved: Row | None) -> Status:
    """Where asv did not track whether it was proved, as in the first release, that follows from the model."""
    kind = BOUNDS[bound]
    if is_proved is None:
        return kind.status(quadratic=_size(cell).get("model") in QUADRATIC_MODELS)
    if is_proved["value"]:
        return PROVED
    return ASSUMED if kind.unless_quadratic is PROVED else kind.unless_quadratic


def _size(cell: Cell) -> Row:
    """asv stores only numbers that change, so the model and its shape come from the registry of problems."""
    built_in = built_in_problem(cell.config.data)
    size = built_in.size(cell.config)._asdict() if built_in else {}
    return size | ({"draws": cell.config.draw_count} if cell.task == "variance" else {})
