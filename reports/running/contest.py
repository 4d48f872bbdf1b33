"""The one scheduler of entrants that take turns in fresh processes.

A process keeps its own speed, so repeats inside one say little about the next. A contest is therefore held in
rounds, each in new processes. Every contest has one turn in a round, so its samples are spread over the whole
job, and one slow spell of the machine cannot hit them all.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

from ..measurement.tasks import TASKS
from ..measurement.turn import OtherLoad, Turn
from ..results.backend_verdict import BUSY
from ..results.schema import Row
from .process import Message

T = TypeVar("T")
Report = Callable[[int, str, float], None]  # It is told the round, what is being timed, and the share done.
BUSY_ROUNDS = 3  # A contest gives up once the machine has been busy in so many of its turns in a row.


class Process(Protocol):
    def ask(self, request: Message, time_limit: float) -> Message: ...

    def stop(self) -> None: ...


class Contest(Protocol):
    """A contest is one configuration on several entrants, such as backends, peers or two commits."""

    def wants_turn(self, round: int) -> bool: ...

    def take_turn(self, round: int) -> None: ...


def hold(
    contests: Sequence[Contest],
    processes: Sequence[Process],
    rounds: range,
    report: Report,
    seconds: float = math.inf,
    required: int = 0,
    pace: float = 0.5,
) -> None:
    """Hold these rounds, until no contest wants another turn. The first uses the processes as they are.

    After the `required` rounds, none is begun if it would end more than so many `seconds` from now.
    For the report, each round is taken to use the share `pace` of the time that was left before it.
    """
    deadline, last = time.monotonic() + seconds, 0.0
    for round in rounds:
        due, started = [contest for contest in contests if contest.wants_turn(round)], time.monotonic()
        if not due or (round >= required and started + last > deadline):
            return
        for process in processes if round != rounds[0] else ():
            process.stop()
        for done, contest in enumerate(due, start=1):
            # The first round compiles and checks, and later ones have ever fewer contests.
            share = 1 - (1 - pace * (done - 1) / len(due)) * (1 - pace) ** (round - rounds[0])
            report(round, f"timing {done} of {len(due)} in process {round + 1}", share)
            contest.take_turn(round)
        last = time.monotonic() - started


def in_order(entrants: Sequence[T], round: int) -> list[T]:
    """Each round lets another entrant go first."""
    first = round % len(entrants)
    return [*entrants[first:], *entrants[:first]]


def was_busy(rows: Iterable[Row]) -> bool:
    """Say whether other programs used too much of the cores for the times in these rows to be compared."""
    return any(row.get("metric") == "other_load" and row["value"] > BUSY for row in rows)


def is_busy_now() -> bool:
    """Take a short look at the load. Our own processes must be idle."""
    load = OtherLoad()
    time.sleep(0.15)
    return load.share() > BUSY


def ask_rivals(
    process: Process, request: Message, backends: Sequence[str], turn: Turn, time_limit: float
) -> list[Message]:
    """Return a reply for each backend. They take turns in one process, unless each needs a cold start."""
    replies = []
    for first, *rivals in (
        [[name] for name in backends] if TASKS[request["task"]].cold_backend else [backends]
    ):
        own = {"options": request["options"] | {"backend": first}, "rivals": rivals, "turn": turn._asdict()}
        reply = ask_cell(process, request | own, time_limit)
        replies += [reply, *reply.get("rivals", [reply] * len(rivals))]  # A failed process fails them all.
    return replies


def ask_cell(process: Process, request: Message, time_limit: float) -> Message:
    """Have a cell run. One that measures a cold start gets a new process, once its backend is chosen."""
    if TASKS[request["task"]].cold_backend:
        if request["options"].get("backend", "auto") == "auto":
            if "backend" not in (chosen := process.ask(request | {"choose": True}, time_limit)):
                return chosen
            request = request | {"options": request["options"] | chosen}
        process.stop()
    return process.ask(request, time_limit)
