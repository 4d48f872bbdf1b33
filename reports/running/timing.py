"""A study's timed cells as contests. Cells that differ only in their backend are rivals in one."""

import json
import math
import statistics
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gradnoise.estimators.timing.output_check import CHECKED_SHARE
from gradnoise.estimators.timing.ratios import Ratio, across_processes, paired_ratio

from ..measurement.tasks import TASKS, Task
from ..measurement.turn import STEP, Turn
from ..results.cells import Cell
from ..results.schema import Row
from .contest import Process, Report, ask_cell, hold, in_order
from .jobs import make_jobs
from .process import CellProcess, Message

FEWEST_FOR_A_VERDICT = 3  # processes
FULLY_CHECKED = 10  # configurations; more of them share as many checked draws between them
ROUNDS_IN_A_PROCESS = 3  # more would not help: processes differ far more than the rounds in one


class Effort(NamedTuple):
    """This says how many processes time a configuration. Those after the fewest are for open verdicts."""

    fewest: int = 4
    most: int = 8
    seconds: float = math.inf  # no process after the fewest is begun if it would end later than this
    timing_calls: int = 3  # so many of them also time single calls
    compiling: int = 1  # so many compile for themselves, and so time the first step; the rest reuse that code


QUICK_EFFORT = Effort(fewest=3, most=3)


def was_measured(reply: Message) -> bool:
    return "rows" in reply and reply["rows"][0]["outcome"] == "ok"


@dataclass
class CellContest:
    """The rivals are known by the backends that their cells ask for, which may be `auto`."""

    request: Message  # it has no backend
    process: Process
    time_limit: float
    effort: Effort
    folder: Path  # its own, or it could find another's code there and not count compiling it
    check: float = CHECKED_SHARE
    turns: dict[str, list[list[Row]]] = field(default_factory=dict)  # each process's rows, by running rival
    ended: dict[str, Message] = field(default_factory=dict)  # why the others are not running

    @property
    def task(self) -> Task:
        return TASKS[self.request["task"]]

    def wants_turn(self, round: int) -> bool:
        if self.task.cold_backend:  # each of its samples costs a process for each rival
            return bool(self.turns) and round < self.effort.fewest - 1
        return bool(self.turns) and (round < self.effort.fewest or self._is_open)

    def take_turn(self, round: int) -> None:
        effort, order = self.effort, in_order([*self.turns], round)
        compiled = self.folder / f"compiled-{min(round, effort.compiling - 1)}"
        compiled.mkdir(parents=True, exist_ok=True)
        turn = Turn(
            rounds=ROUNDS_IN_A_PROCESS,
            check=0 if round else self.check,
            calls=round < effort.timing_calls,
            compiles=round < effort.compiling,
            notes=str(self.folder),
            compiled=str(compiled),
        )
        for first, *rivals in [[name] for name in order] if self.task.cold_backend else [order]:
            options = self.request["options"] | {"backend": first}
            request = self.request | {"options": options, "rivals": rivals, "turn": turn._asdict()}
            reply = ask_cell(self.process, request, self.time_limit)
            # If the process itself failed, its one reply holds for all.
            replies = [reply, *reply.get("rivals", [reply] * len(rivals))]
            for name, own in zip([first, *rivals], replies, strict=True):
                if was_measured(own):
                    self.turns[name].append(own["rows"])
                else:
                    self.ended[name] = own
                    del self.turns[name]

    def _steps(self, name: str) -> list[float]:
        return [row["value"] for rows in self.turns[name] for row in rows if row["metric"] == STEP]

    def _ratio(self, above: str, below: str) -> Ratio:
        return paired_ratio(self._steps(above), self._steps(below))

    @property
    def _fastest(self) -> str:
        return min(self.turns, key=lambda name: across_processes(self._steps(name)).value)

    @property
    def _has_rivals(self) -> bool:
        return self.task.ranks_backends and len(self.turns) > 1

    @property
    def _can_judge(self) -> bool:
        return self._has_rivals and len(self.turns[self._fastest]) >= FEWEST_FOR_A_VERDICT

    @property
    def _is_open(self) -> bool:
        if not self._can_judge:
            return self._has_rivals
        return any(self._ratio(name, self._fastest).is_open for name in self.turns)

    def reply(self, name: str) -> Message:
        if name in self.ended:
            return self.ended[name]
        rows = _across_processes(self.turns[name])
        if self._can_judge:
            reference = "numpy" if "numpy" in self.turns else next(iter(self.turns))
            for metric, other in (("step_ratio", reference), ("step_ratio_to_fastest", self._fastest)):
                labels = {
                    "metric": metric,
                    "name": self.turns[other][0][0]["backend"],
                    "se": None,
                    "samples": None,
                }
                rows.append(rows[0] | labels | self._ratio(name, other)._asdict())
        return {"rows": rows}


def _across_processes(turns: list[list[Row]]) -> list[Row]:
    """Join the rows of several processes. Each process gives one sample of a time, which is its median."""
    repeats = defaultdict(list)
    for row in (row for rows in turns for row in rows):
        repeats[row["metric"], row.get("name"), row.get("note")].append(row)
    joined = []
    for first, *later in repeats.values():
        values = [row.get("value", math.nan) for row in (first, *later)]
        if first.get("samples"):
            value, se = across_processes(values)
            first = first | {"value": value, "se": se if later else None, "samples": values}
        elif first["metric"] == "other_load":
            first = first | {"value": statistics.median(values)}
        joined.append(first)
    return joined


def time_in_turns(
    requests: list[Message],
    process: Process,
    time_limit: float,
    effort: Effort,
    report: Report = lambda round, detail: None,
) -> list[Message]:
    """Return a reply to each request for a timed cell."""
    contests: dict[str, CellContest] = {}
    places = []
    with tempfile.TemporaryDirectory(prefix="gradnoise-") as scratch:
        for request in requests:
            options = dict(request["options"])
            backend, shared = options.pop("backend", "auto"), request | {"options": options}
            new = CellContest(shared, process, time_limit, effort, Path(scratch, str(len(contests))))
            contest = contests.setdefault(json.dumps(shared, sort_keys=True), new)
            contest.turns[backend] = []
            places.append((contest, backend))
        for contest in contests.values():
            contest.check *= min(FULLY_CHECKED / len(contests), 1)
        # A cold start ends the process, and so does a change in the number of threads.
        ordered = sorted(
            contests.values(),
            key=lambda c: (not c.task.cold_backend, c.request["options"].get("threads") or 0),
        )
        process.stop()
        hold(ordered, [process], range(effort.most), report, effort.seconds, effort.fewest)
        process.stop()
    return [contest.reply(backend) for contest, backend in places]


def time_cells(
    cells: list[Cell], time_limit: float, effort: Effort, report: Report = lambda round, detail: None
) -> list[list[Row]]:
    """Return the rows of each of these timed cells, outside a study."""
    with tempfile.TemporaryDirectory() as scratch, CellProcess() as process:
        jobs = make_jobs(cells, Path(scratch))
        replies = time_in_turns([job.request() for job in jobs], process, time_limit, effort, report)
    return [job.rows(reply) for job, reply in zip(jobs, replies, strict=True)]
