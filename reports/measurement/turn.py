"""One process's share of any timing: the entrants are checked, and then take turns on the same cores."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import psutil

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.backends.backend import Backend
from gradnoise.estimators.models.adapters.pointwise import Pointwise
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.timing.output_check import CHECKED_SHARE, Reference
from gradnoise.estimators.timing.sampler import Periodic, Workload, interleave, wait_until_idle

from ..options.config import Config
from ..options.lineup import Lineup, own_config
from ..options.preparing import prepare
from ..results.schema import Row
from .rows import size_columns, timed_row

T = TypeVar("T")
STEP, CALL, DRAW, LIBRARY = "step_seconds", "gradient_seconds", "draw_seconds", "library_seconds"
SAMPLE_SECONDS = {STEP: 0.02, CALL: 0.01, DRAW: 0.2, LIBRARY: 0.01}  # how long one sample of each lasts
SHORTEST_LOAD = 0.1  # The system's clock ticks too slowly to show a load over fewer seconds of the cores.


@dataclass
class Entrant:
    """An entrant is something that is timed. Its `backend` and `name` label its rows in the table."""

    backend: str
    workloads: dict[str, Workload]  # by metric
    # This draws from the very functions that are timed, and raises `WrongOutput` if one of them is wrong.
    check: Callable[[Reference], list[Row] | None] | None = None
    check_afterwards: Callable[[], None] = lambda: None
    name: str = ""
    note: str = ""
    units: float = 1  # what one repetition of a workload counts as, such as the draws in a block
    timed_once: dict[str, float] = field(default_factory=dict)  # the seconds of what cannot be repeated


class Turn(NamedTuple):
    """This says what one process is to do. The defaults are for a process that times a cell on its own."""

    rounds: int = 11
    check: float = CHECKED_SHARE  # the share of the draws on which output is checked; 0 if that is done
    calls: bool = True  # whether single calls are timed beside a training step
    compiles: bool = True  # whether it compiles for itself, so that its first step counts
    notes: str | None = None  # a folder in which the first process leaves its choices for the later ones
    compiled: str | None = None  # a folder in which compiled code is kept
    again: bool = False  # whether it samples the entrants of this process's last turn, if it still has them

    def backend(self, name: str, config: Config) -> Backend:
        backend = find_backend(name, config.dtype, config.device)
        if self.compiled:
            backend.cache_compilations(self.compiled)
        return backend

    def settled(self, question: str, choose: Callable[[], T]) -> T:
        """Return the choice that the first process made, so that every process times the same thing."""
        if self.notes is None:
            return choose()
        if not (file := Path(self.notes, f"{question}.json")).exists():
            file.write_text(json.dumps(choose()))
        return json.loads(file.read_text())

    def setup(self, config: Config) -> Setup:
        """Only the first process searches for a point such as the fit."""
        if self.notes is None or not isinstance(config.at, str) or config.at == "start":
            return prepare(config, takes_svi=True).setup
        if (file := Path(self.notes, "point.npz")).exists():
            return prepare(config.but(at=file)).setup
        setup = prepare(config, takes_svi=True).setup
        np.savez(file, allow_pickle=False, **setup.point.arrays)
        return setup


MakeEntrants = Callable[[Config, Setup, Turn], list[Entrant]]

_last_turn: dict[str, list[Entrant]] = {}  # These are a contest's latest entrants, by their backend.


def take_turn(make: MakeEntrants, configs: Sequence[Config], turn: Turn) -> list[list[Row] | Exception]:
    """Time cells that differ only in their backend. Return each one's rows, or the error that ended it.

    They share one setup and one reference, unless their data are a lineup.
    """
    first = configs[0]
    is_lineup, owns = isinstance(first.data, Lineup), [*map(own_config, configs)]
    setups = [*map(turn.setup, owns)] if is_lineup else [turn.setup(first)] * len(configs)
    if not turn.again:
        _last_turn.clear()
    entrants: dict[int, list[Entrant]] = {}
    rows: dict[int, list[Row]] = {}
    errors: dict[int, Exception] = {}
    draws = turn.check * first.draw_count
    reference = cache(lambda cell: Reference.of(setups[cell], owns[cell].dtype, draws, first.seed))

    @contextmanager
    def on_its_own(cell: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            errors[cell] = error
            entrants.pop(cell, None)

    with limit_threads(first.threads):
        for cell, (config, setup) in enumerate(zip(configs, setups, strict=True)):
            with on_its_own(cell):
                entrants[cell], rows[cell] = (
                    _last_turn.get(config.backend) or make(owns[cell], setup, turn),
                    [],
                )
                if is_lineup:
                    entrants[cell][0].backend = config.backend
                    entrants[cell][0].workloads |= _library_alone(setup)
                if turn.notes:
                    _last_turn[config.backend] = entrants[cell]
                if setup.estimator.framework and not is_lineup:
                    _refuse_a_repeat(setup, entrants[cell][0].backend, config, configs)
                for entrant in entrants[cell] if turn.check else ():
                    found = entrant.check and entrant.check(reference(cell if is_lineup else 0))
                    rows[cell] += [row | _labels(entrant) for row in found or ()]
        starting, load, times = _load_at_the_start(), OtherLoad(), None
        while times is None:
            try:
                times = _sample([(cell, each) for cell in entrants for each in entrants[cell]], turn.rounds)
            except _WorkloadFailed as failure:  # Its rivals start again without it.
                cell, errors[cell] = failure.args
                del entrants[cell]
        share = max(load.share(), starting)
        wait_until_idle()  # Another process may be next.
        for cell, own in list(entrants.items()):
            with on_its_own(cell):
                for entrant in own:
                    entrant.check_afterwards()
                if any(entrant.workloads or entrant.timed_once for entrant in own):
                    rows[cell].append({"metric": "other_load", "value": share, "backend": own[0].backend})
    return [
        errors.get(cell) or [size_columns(config, setups[cell]) | row for row in times[cell] + rows[cell]]
        for cell, config in enumerate(owns)
    ]


def _library_alone(setup: Setup) -> dict[str, Workload]:
    """Where our loop runs around a library's gradient, time the library's own part of a step too."""
    if not isinstance(model := setup.model, Pointwise):
        return {}

    def work(count: int) -> None:
        for _ in range(count * setup.particles):
            np.asarray(model.log_density_and_gradient(setup.m)[1])

    return {LIBRARY: work}


def _refuse_a_repeat(setup: Setup, own: str, config: Config, rivals: Sequence[Config]) -> None:
    """An external estimator is the same whichever backend is asked for, so only one of the cells times it."""
    names = [rival.backend for rival in rivals]
    if config.backend != (own if own in names else min(names)):
        raise InputError(f"{setup.estimator.name} runs in its own framework, and was timed on {own} only.")


def _sample(entrants: list[tuple[int, Entrant]], rounds: int) -> dict[int, list[Row]]:
    """Return each cell's rows of times. All the entrants that have a metric take turns at it."""
    rows: dict[int, list[Row]] = {cell: [] for cell, _ in entrants}
    for metric, seconds in SAMPLE_SECONDS.items():
        works = {
            i: _blaming(cell, each.workloads[metric])
            for i, (cell, each) in enumerate(entrants)
            if metric in each.workloads
        }
        # A profile's samples are ten times as long, so fewer of them are needed.
        for i, samples in interleave(works, rounds // 2 if metric == DRAW else rounds, seconds).items():
            cell, entrant = entrants[i]
            rows[cell].append(timed_row(metric, [x / entrant.units for x in samples]) | _labels(entrant))
    for cell, entrant in entrants:
        rows[cell] += [timed_row(metric, [x]) | _labels(entrant) for metric, x in entrant.timed_once.items()]
    return rows


class _WorkloadFailed(Exception):
    """Its arguments are the cell whose workload raised an error, and that error."""


def _blaming(cell: int, work: Workload) -> Workload:
    def run(count: int) -> object:
        try:
            return work(count)
        except Exception as error:
            raise _WorkloadFailed(cell, error) from error

    return Periodic(run, work.period) if isinstance(work, Periodic) else run


def _labels(entrant: Entrant) -> Row:
    return {"backend": entrant.backend, "name": entrant.name, "note": entrant.note}


class OtherLoad:
    """This measures the share of this process's cores that other programs have used since it was made."""

    def __init__(self) -> None:
        self.before = self._seconds()

    def share(self) -> float:
        busy, own, whole = self._seconds() - self.before
        return max(float((busy - own) / whole), 0.0) if whole > SHORTEST_LOAD else 0.0

    @staticmethod
    def _seconds() -> np.ndarray:
        cores = psutil.cpu_times(percpu=True)
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(cores))
        cores = [core for number, core in enumerate(cores) if number in allowed]
        busy = sum(
            core.user + core.system + getattr(core, "nice", 0) + getattr(core, "steal", 0) for core in cores
        )
        # A compiler that this process has run is not another program.
        own = time.process_time() + os.times().children_user + os.times().children_system
        return np.array([busy, own, len(cores) * time.monotonic()])


# A process that set up its threads on a busy machine keeps the wrong speeds after the machine is idle again.
_load_at_the_start = cache(OtherLoad().share)
