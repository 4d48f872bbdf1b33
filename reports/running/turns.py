"""Timing backends against each other: they take turns in each of several fresh processes.

Each process times every configuration once, so a configuration's samples are spread over the whole job
and one slow spell of the machine cannot hit them all.
"""

import json
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from gradnoise.estimators.timing.ratios import Ratio, across_processes, paired_ratio

from ..measurement.turns import CALL, CHECKED_SHARE, STEP
from ..results.cells import Cell
from ..results.schema import Row
from .jobs import make_jobs
from .process import CellProcess, Message

FEWEST_FOR_A_VERDICT = 3  # processes
FULLY_CHECKED = 10  # configurations; more of them share as many checked draws between them


class Effort(NamedTuple):
    """How many processes time a configuration. Those after the fewest are for open verdicts only."""

    fewest: int = 4
    most: int = 8
    seconds: float = math.inf  # no process after the fewest is begun if it would end later than this
    timing_calls: int = 3  # so many of them also time single calls
    compiling: int = 1  # so many compile for themselves, and so time the first step; the rest reuse that code


QUICK_EFFORT = Effort(fewest=3, most=3)


class Process(Protocol):
    def ask(self, request: Message, time_limit: float) -> Message: ...

    def stop(self) -> None: ...


@dataclass
class _Contest:
    """One configuration on its rival backends, which are known by the names that the cells give them."""

    request: Message
    times: dict[str, list[Message]]  # each process's, for the backends that are still running
    ended: dict[str, Message] = field(default_factory=dict)  # why the others are not
    columns: Row = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def run(
        self, process: Process, number: int, time_limit: float, check: float, calls: bool, cache: Path
    ) -> None:
        # `auto` is settled in the first process. Each process lets another backend go first.
        names = {asked: times[0]["backend"] if times else asked for asked, times in self.times.items()}
        order = list(dict.fromkeys(names.values()))
        order = order[number % len(order) :] + order[: number % len(order)]
        turns = {"backends": order, "check": 0 if number else check, "calls": calls, "cache": str(cache)}
        reply = process.ask(self.request | {"turns": turns}, time_limit)
        self.columns, self.warnings = reply.get("columns", {}), self.warnings + reply.get("warnings", [])
        for asked, name in names.items():
            found = reply["backends"][name] if "backends" in reply else reply
            if STEP in found:
                self.times[asked].append(found)
            else:
                self.ended[asked] = found
                del self.times[asked]

    def samples(self, asked: str, metric: str) -> list[float]:
        return [each[metric] for each in self.times[asked] if each.get(metric) is not None]

    def ratio(self, above: str, below: str) -> Ratio:
        return paired_ratio(self.samples(above, STEP), self.samples(below, STEP))

    @property
    def fastest(self) -> str:
        return min(self.times, key=lambda asked: across_processes(self.samples(asked, STEP)).value)

    @property
    def can_judge(self) -> bool:
        return len(self.times) > 1 and len(self.times[self.fastest]) >= FEWEST_FOR_A_VERDICT

    @property
    def is_open(self) -> bool:
        if not self.can_judge:
            return len(self.times) > 1
        return any(self.ratio(asked, self.fastest).is_open for asked in self.times)

    def reply(self, asked: str, compiling: int) -> Message:
        if asked in self.ended:
            return self.ended[asked]
        measured = {
            STEP: self.samples(asked, STEP),
            CALL: self.samples(asked, CALL),
            "first_step_seconds": self.samples(asked, "first_step")[:compiling],
        }
        rows = [_time_row(metric, samples) for metric, samples in measured.items() if samples]
        if self.can_judge:
            reference = "numpy" if "numpy" in self.times else next(iter(self.times))
            for metric, other in (("step_ratio", reference), ("step_ratio_to_fastest", self.fastest)):
                name = self.times[other][0]["backend"]
                rows.append({"metric": metric, "name": name, **self.ratio(asked, other)._asdict()})
        first = self.times[asked][0]
        rows += [
            *first["output"],
            {"metric": "other_load", "value": statistics.median(self.samples(asked, "load"))},
        ]
        rows += [{"metric": "warning", "note": note} for note in dict.fromkeys(self.warnings)]
        return {"results": [self.columns | {"backend": first["backend"]} | row for row in rows]}


def _time_row(metric: str, samples: list[float]) -> Row:
    value, se = across_processes(samples)
    return {"metric": metric, "value": value, "se": se if len(samples) > 1 else None, "samples": samples}


def time_in_turns(
    requests: list[Message],
    process: Process,
    time_limit: float,
    effort: Effort,
    report: Callable[[int, str], None] = lambda processes, detail: None,
) -> list[Message]:
    """A reply for each request. Those that differ only in their backend take turns."""
    contests: dict[str, _Contest] = {}
    places = []
    for request in requests:
        options = dict(request["options"])
        backend, shared = options.pop("backend", "auto"), request | {"options": options}
        contest = contests.setdefault(json.dumps(shared, sort_keys=True), _Contest(shared, {}))
        contest.times[backend] = []
        places.append((contest, backend))
    check = CHECKED_SHARE * min(FULLY_CHECKED / max(len(contests), 1), 1)
    begin, last = time.monotonic(), 0.0
    with tempfile.TemporaryDirectory(prefix="gradnoise-") as scratch:
        for number in range(effort.most):
            required, started = number < effort.fewest, time.monotonic()
            due = [(i, c) for i, c in enumerate(contests.values()) if c.times and (required or c.is_open)]
            if not due or (not required and started + last - begin > effort.seconds):
                break
            process.stop()
            # A process has one thread count, so configurations with the same one go together.
            due.sort(key=lambda item: item[1].request["options"].get("threads") or 0)
            for done, (i, contest) in enumerate(due, start=1):
                report(number, f"timing {done} of {len(due)} in process {number + 1}")
                # Each has its own folder, or it could find another's code there and not count compiling it.
                cache = Path(scratch, f"{i}-{min(number, effort.compiling - 1)}")
                cache.mkdir(exist_ok=True)
                contest.run(process, number, time_limit, check, number < effort.timing_calls, cache)
            last = time.monotonic() - started
        process.stop()
    return [contest.reply(backend, effort.compiling) for contest, backend in places]


def time_cells(
    cells: list[Cell],
    time_limit: float,
    effort: Effort,
    report: Callable[[int, str], None] = lambda processes, detail: None,
) -> list[list[Row]]:
    """The rows of each of these timing cells, outside a study."""
    with tempfile.TemporaryDirectory() as scratch, CellProcess() as process:
        jobs = make_jobs(cells, Path(scratch))
        replies = time_in_turns([job.request() for job in jobs], process, time_limit, effort, report)
    return [job.rows(reply) for job, reply in zip(jobs, replies, strict=True)]
