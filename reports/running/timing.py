"""A study's timed cells as contests. Cells that differ only in their backend are rivals in one."""

import json
import math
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
from .contest import BUSY_ROUNDS, Process, Report, ask_rivals, hold, in_order, was_busy
from .jobs import make_jobs
from .process import CellProcess, Message

FEWEST_FOR_A_VERDICT = 3  # processes
FULLY_CHECKED = 10  # configurations; more of them share as many checked draws between them
ROUNDS_IN_A_PROCESS = 3  # more would not help: processes differ far more than the rounds in one


class Effort(NamedTuple):
    """So many quiet processes time a configuration. Those after the fewest are for open verdicts."""

    fewest: int = 3
    most: int = 20
    seconds: float = math.inf  # no process after the fewest is begun if it would end later than this
    timing_calls: int = 2  # so many of them also time single calls
    compiling: int = 1  # so many compile for themselves, and so time the first step; the rest reuse that code


QUICK_EFFORT = Effort(most=3)


def checked_share(configurations: int) -> float:
    """Return the share of the draws on which the output of each of so many configurations is checked."""
    return CHECKED_SHARE * min(FULLY_CHECKED / configurations, 1)


def was_measured(reply: Message) -> bool:
    return "rows" in reply and reply["rows"][0]["outcome"] == "ok"


@dataclass
class CellContest:
    """The rivals are known by the backends that their cells ask for, which may be `auto`.

    A round in which the machine was busy is discarded and repeated. If too few others can be had, all are
    reported with their load, and give no verdict.
    """

    request: Message  # it has no backend
    process: Process
    time_limit: float
    effort: Effort
    folder: Path  # its own, or it could find another's code there and not count compiling it
    check: float = CHECKED_SHARE
    results: dict[str, dict[int, list[Row]]] = field(default_factory=dict)  # by running rival, then by round
    ended: dict[str, Message] = field(default_factory=dict)  # why the others are not running
    busy: list[bool] = field(default_factory=list)  # for each round so far
    compiled: int = 0  # the rounds that have compiled for themselves

    @property
    def task(self) -> Task:
        return TASKS[self.request["task"]]

    def wants_turn(self, round: int) -> bool:
        gave_up = self.busy[-BUSY_ROUNDS:] == [True] * BUSY_ROUNDS
        return round == len(self.busy) and not gave_up and bool(self._due)

    def take_turn(self, round: int) -> None:
        effort, order, quiet = self.effort, in_order(self._due, round), self.busy.count(False)
        compiles = quiet < effort.compiling
        self.compiled += compiles
        (cache := self.folder / f"compiled-{self.compiled}").mkdir(parents=True, exist_ok=True)
        turn = Turn(
            rounds=ROUNDS_IN_A_PROCESS,
            check=0 if round else self.check,
            calls=quiet < effort.timing_calls,
            compiles=compiles,
            notes=str(self.folder),
            compiled=str(cache),
        )
        replies = ask_rivals(self.process, self.request, order, turn, self.time_limit)
        for name, reply in zip(order, replies, strict=True):
            if was_measured(reply):
                self.results[name][round] = reply["rows"]
            else:
                self.ended[name] = reply
                del self.results[name]
        self.busy.append(was_busy(row for reply in replies for row in reply.get("rows", ())))

    @property
    def _due(self) -> list[str]:
        """These rivals need another round: all at first, and then the fastest and any that is close to it."""
        quiet, has_rivals = self.busy.count(False), self.task.ranks_backends and len(self.results) > 1
        if quiet < max(self.effort.fewest, FEWEST_FOR_A_VERDICT * has_rivals):
            return [*self.results]
        if not has_rivals or quiet >= self.effort.most:
            return []
        fastest = self._fastest
        close = {name for name in self.results if not self._ratio(name, fastest).is_settled}
        return [name for name in self.results if name in close or name == fastest] if close else []

    def _rounds(self, name: str) -> dict[int, list[Row]]:
        """Return the rounds that count for a rival, which are the quiet ones if there are enough of them."""
        enough = self.busy.count(False) >= FEWEST_FOR_A_VERDICT
        return {
            round: rows for round, rows in self.results[name].items() if not (enough and self.busy[round])
        }

    def _ratio(self, above: str, below: str) -> Ratio:
        first, second = (
            {
                round: row["value"]
                for round, rows in self._rounds(name).items()
                for row in rows
                if row["metric"] == STEP
            }
            for name in (above, below)
        )
        shared = [round for round in first if round in second]
        return paired_ratio([first[round] for round in shared], [second[round] for round in shared])

    @property
    def _fastest(self) -> str:
        """Rivals may have had different rounds, so they are compared two at a time."""
        return min(self.results, key=lambda name: max(self._ratio(name, x).value for x in self.results))

    def reply(self, name: str) -> Message:
        if name in self.ended:
            return self.ended[name]
        counted = [*self._rounds(name).values()]
        # The check of the output holds whatever the load was.
        metrics = {row["metric"] for rows in counted for row in rows}
        others = [
            [row for row in rows if row["metric"] not in metrics] for rows in self.results[name].values()
        ]
        rows = _across_processes(counted + others)
        if self.task.ranks_backends and len(self.results) > 1 and len(counted) >= FEWEST_FOR_A_VERDICT:
            reference = "numpy" if "numpy" in self.results else next(iter(self.results))
            for metric, other in (("step_ratio", reference), ("step_ratio_to_fastest", self._fastest)):
                labels = {"metric": metric, "name": self.results[other][0][0]["backend"]}
                rows.append(
                    rows[0] | labels | {"se": None, "samples": None} | self._ratio(name, other)._asdict()
                )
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
            first = first | {"value": max(values)}
        joined.append(first)
    return joined


def time_in_turns(
    requests: list[Message],
    process: Process,
    time_limit: float,
    effort: Effort,
    report: Report = lambda *_: None,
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
            contest.results[backend] = {}
            places.append((contest, backend))
        for contest in contests.values():
            contest.check = checked_share(len(contests))
        # A cold start ends the process, and so does a change in the number of threads.
        ordered = sorted(
            contests.values(),
            key=lambda c: (not c.task.cold_backend, c.request["options"].get("threads") or 0),
        )
        process.stop()
        hold(ordered, [process], range(2 * effort.most), report, effort.seconds, effort.fewest)
        process.stop()
    return [contest.reply(backend) for contest, backend in places]


def time_cells(
    cells: list[Cell], time_limit: float, effort: Effort, report: Report = lambda *_: None
) -> list[list[Row]]:
    """Return the rows of each of these timed cells, outside a study."""
    with tempfile.TemporaryDirectory() as scratch, CellProcess() as process:
        jobs = make_jobs(cells, Path(scratch))
        replies = time_in_turns([job.request() for job in jobs], process, time_limit, effort, report)
    return [job.rows(reply) for job, reply in zip(jobs, replies, strict=True)]
