"""This module reads asv's result files into the tidy table.

A benchmark's version says what the benchmark measured. A result file is therefore readable alone, whatever
has happened to the suite since. Each cell's rows come from the table that was stored beside it. Results from
before there were tables have every error, flag and bound as a tracked number of its own.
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
from typing import Any, NamedTuple

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.bounds.kinds import ASSUMED, BOUNDS, PROVED, Bound, Status
from gradnoise.estimators.models.likelihoods import QUADRATIC_MODELS
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.timing.sampler import quartile_error

from ..options.config import Config
from ..options.names import resolve_names
from ..options.problems import built_in_problem
from .asv_environments import UNRECORDED, ResultFile, describe_environments
from .asv_tables import MISSING, cell_key, gave, read_tables
from .cells import Cell
from .schema import Row

FORMAT = 1
# These mean nothing beside the variance of another run, which a filtered rerun may have put in the file.
REST_ON_THE_VARIANCE = ("bound_ratio", "implements_z")
Record = dict[str, Any]  # A result file has one for each benchmark, with a result for each combination.


class Version(NamedTuple):
    """A benchmark's version names its sweep, its task and its options, and places the sweep on the page.

    asv stores `str(version)`, and drops from its site any result whose version is not the benchmark's.
    """

    task: str
    sweep: str
    options: list[str]
    place: float

    def __str__(self) -> str:
        return json.dumps(["gradnoise", FORMAT, *self])

    @classmethod
    def parse(cls, text: str) -> "Version":
        _, stored_format, *fields = json.loads(text)
        if stored_format > FORMAT:
            raise InputError("These results come from a newer gradnoise. Upgrade it to read them.")
        return cls(*fields)


class Quantity(NamedTuple):
    """A quantity is one of a cell's tracked numbers. `name` says which bound or peer, if it has several."""

    metric: str
    name: str = ""


Entries = dict[Quantity, Row]  # Each quantity of one cell has its `value`, `se` and `samples` here.


def read_asv(path: str | PathLike[str]) -> list[Row]:
    """Return the rows of one result file, or of every commit, machine and environment in a folder."""
    path = Path(path)
    files = [path] if path.is_file() else [*sorted(path.glob("*.json")), *sorted(path.glob("*/*.json"))]
    contents = {}
    for file in files:
        if file.name not in ("benchmarks.json", "machine.json"):
            with _naming(file):
                contents[file] = json.loads(file.read_text(encoding="utf-8"))
                describe_environments([contents[file]])  # It is tried alone, so that an error names it.
    rows = []
    for file, versions in zip(contents, describe_environments([*contents.values()]), strict=True):
        with _naming(file):
            rows += _read_file(contents[file], versions, file.resolve().parents[1])
    if not rows:
        raise InputError(f"{path} holds no gradnoise results. Make some with `asv run` or `gradnoise run`.")
    return rows


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    """Name the file in any error. asv's own reader passes over a damaged one, which could hide a fault."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, SyntaxError) as error:
        raise InputError(f"{file} is damaged, or is not one of asv's result files ({error!r}).") from None


def _read_file(content: ResultFile, versions: str, results: Path) -> list[Row]:
    by_version: dict[str, dict[str, Record]] = {}
    columns = content["result_columns"]
    records = {name: dict(zip(columns, values, strict=False)) for name, values in content["results"].items()}
    for name, record in records.items():
        variance = name.replace(f".track_{_metric_of(name)}", ".track_variance")
        if _metric_of(name) in REST_ON_THE_VARIANCE and not _from_one_run(name, variance, records):
            continue
        if str(record.get("version")).startswith('["gradnoise"'):
            by_version.setdefault(record["version"], {})[_metric_of(name)] = record
    machine = content["params"]
    origin = {
        "machine": machine.get("machine", ""),
        "hardware": f"{machine.get('cpu')}, {machine.get('num_cpu')} cores, {machine.get('os')}",
        "versions": versions,
        "commit": content["commit_hash"],
        "date": datetime.fromtimestamp(content["date"] / 1000, UTC).isoformat(timespec="seconds"),
    }
    tables = read_tables(results, content["commit_hash"], (content.get("env_name", ""), content["python"]))
    ordered = sorted(by_version, key=lambda text: Version.parse(text).place)
    rows = [row for text in ordered for row in _read_sweep(Version.parse(text), by_version[text], tables)]
    if UNRECORDED in versions and tables:  # asv knows nothing of an environment that it did not build.
        latest = next(iter(tables.values()))[0][0]["versions"]
        origin["versions"] = versions.replace(UNRECORDED, latest.partition(", ")[2])
    return [row | origin for row in rows]


def _read_sweep(
    version: Version, records: dict[str, Record], tables: dict[str, list[list[Row]]]
) -> Iterator[Row]:
    """Yield the rows of each cell of one sweep and task. `records` has its benchmarks, by metric."""
    options = version.options
    cells: dict[str, Cell] = {}
    entries: dict[str, Entries] = {}
    if "bound" in records:
        records = {metric: record for metric, record in records.items() if metric != "bound_ratio"}
    for metric, record in records.items():
        params = [[ast.literal_eval(text) for text in choices] for choices in record["params"]]
        swept = tuple(option for option, choices in zip(options, params, strict=False) if len(choices) > 1)
        for index, values in enumerate(itertools.product(*params)):
            config = Config(**dict(zip(options, values, strict=False)))
            cell = Cell(version.task, config, version.sweep, options[0], swept)
            key, name = cell_key(str(version), values[: len(options)]), "".join(values[len(options) :])
            cells.setdefault(key, cell)
            entries.setdefault(key, {})[Quantity(metric, name)] = _entry(record, index)
    for key, cell in cells.items():
        own_timer = {x: entry for x, entry in entries[key].items() if x.metric == "gradient"}
        tracked = [entry["value"] for x, entry in entries[key].items() if x not in own_timer]
        stored = next((rows for rows in tables.get(key, ()) if tracked and gave(rows, tracked)), None)
        # asv's own timer gives way to the call that was timed in turns, but its failure still counts.
        if stored and (
            stored[0]["outcome"] != "ok" or all(x["value"] is not None for x in own_timer.values())
        ):
            yield from cell.rows(stored)
        else:
            yield from _cell_rows(cell, entries[key])


def _cell_rows(cell: Cell, entries: Entries) -> list[Row]:
    """asv stores NaN for a number that was skipped, and null for one that failed."""
    present = {quantity: entry for quantity, entry in entries.items() if not _is_nan(entry["value"])}
    if not present:
        return cell.skipped(_why_skipped(cell.config))
    if any(entry["value"] is None or math.isinf(entry["value"]) for entry in present.values()):
        return cell.failed("The benchmark failed. `asv run --show-stderr` gives the cause.")
    columns = _size(cell) | _tracked_columns(present)
    rows = [*_metrics(cell, present)]
    if [*entries] == [Quantity("variance")]:
        rows.append({"metric": "warning", "note": MISSING})
    return cell.rows([columns | row for row in rows])


def _metric_of(benchmark: str) -> str:
    """The metric is `esn` in both `variance.ByBase.track_esn` and `noise.Gradient.track_esn__study`."""
    return benchmark.rpartition(".")[2].partition("_")[2].partition("__")[0]


def _from_one_run(first: str, second: str, records: dict[str, Record]) -> bool:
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
    """Return the likely reason, which asv does not store. Finding it runs none of the user's files."""
    reason = None
    if config.estimator in ESTIMATORS:
        with suppress(InputError):  # Another version of gradnoise may have had other names.
            reason = resolve_names(config.but(data="quadratic", at="start")).refusal(config)
    return reason or "asv skipped it: not selected, not possible, or a library is missing."


def _tracked_columns(entries: Entries) -> Row:
    """Return the columns that another project tracks, since its models and estimators are in no registry."""
    counts: Row = {
        name: int(entry["value"]) for (metric, name), entry in entries.items() if metric == "column"
    }
    return counts | {metric: name for metric, name in entries if metric == "objective"}


def _entry(record: Record, index: int) -> Row:
    """Return what a benchmark gave for the combination of parameters at `index`."""
    value, low, high, count, samples = (
        (record.get(column) or [None] * (index + 1))[index]
        for column in ("result", "stats_q_25", "stats_q_75", "stats_repeat", "samples")
    )
    se = quartile_error(low, high, count) if count and count > 1 and None not in (low, high) else None
    return {"value": value, "se": se, "samples": samples}


def _is_nan(value: float | None) -> bool:
    return value is not None and math.isnan(value)


def _metrics(cell: Cell, entries: Entries) -> Iterator[Row]:
    """Yield a row for each quantity. An error, a margin or a status goes in the row that it describes."""
    for (metric, name), entry in entries.items():
        value = entry["value"]
        if metric in ("bound_is_proved", "column", "objective") or metric.endswith(("_se", "_margin")):
            continue
        if metric == "gradient" and Quantity("call_seconds") in entries:
            continue  # asv's own timer gives way where the same call was also timed in turns.
        if metric in ("bound", "bound_ratio"):
            if variance := entries.get(Quantity("variance")):
                status = _status(cell, name, entries.get(Quantity("bound_is_proved", name)))
                yield _bound_row(name, value if metric == "bound" else value * variance["value"], status)
        elif metric == "exact_variance":
            yield {"metric": "exact", "of": "variance", "value": value}
            if not any(quantity.metric in ("bound", "bound_ratio") for quantity in entries):
                # The exact value bounds the variance from both sides.
                yield from (_bound_row(side, value, PROVED) for side in ("series-floor", "series-ceiling"))
        elif margin := entries.get(Quantity(f"{metric}_margin")):
            yield {
                "metric": metric,
                "value": value,
                "low": value / margin["value"],
                "high": value * margin["value"],
            }
        else:
            error = entries.get(Quantity(f"{metric}_se", name))
            own_metric = "gradient_seconds" if metric in ("gradient", "call_seconds") else metric
            yield {"metric": own_metric, "name": name, **entry} | ({"se": error["value"]} if error else {})


def _bound_row(name: str, value: float, status: Status) -> Row:
    return {"metric": "bound", **Bound(name, BOUNDS[name].side, "variance", value, *status)._asdict()}


def _status(cell: Cell, bound: str, is_proved: Row | None) -> Status:
    """Say whether a bound is proved. Where asv did not track that, it follows from the built-in model."""
    kind = BOUNDS[bound]
    if is_proved is None:
        return kind.status(quadratic=_size(cell).get("model") in QUADRATIC_MODELS)
    if is_proved["value"]:
        return PROVED
    return ASSUMED if kind.unless_quadratic is PROVED else kind.unless_quadratic


def _size(cell: Cell) -> Row:
    """Return a built-in problem's model and shape from the registry of problems, since asv stores neither."""
    built_in = built_in_problem(cell.config.data)
    size = built_in.size(cell.config)._asdict() if built_in else {}
    return size | ({"draws": cell.config.draw_count} if cell.task == "variance" else {})
