"""Timing inside one process: the backends take turns, once their output has been checked."""

import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.backends.backend import Backend
from gradnoise.estimators.finished import Host, host_for
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.timing.backend_choice import backends_for, fastest_backend
from gradnoise.estimators.timing.output_check import (
    GROUP,
    CheckedOutput,
    Draw,
    Reference,
    WrongOutput,
    affordable_draws,
)
from gradnoise.estimators.timing.sampler import (
    TimedGradient,
    calibrate,
    interleave,
    sample_times,
    wait_until_idle,
)

from ..options.config import Config
from ..options.preparing import prepare
from ..results.schema import Row
from .outcomes import outcome_of
from .rows import output_rows, timed_row

STEP, CALL = "step_seconds", "gradient_seconds"
ROUNDS = 3  # more would not help: processes differ far more than the rounds in one
SAMPLE_SECONDS = {STEP: 0.02, CALL: 0.01}
CHECKED_SHARE = 0.1  # each timed function is checked on this share of a configuration's draws
FEWEST_CHECKED = 256


class TimedCode:
    """What a task times on one backend: a training step and a call for `time`, a bare step for `loop`."""

    def __init__(self, task: str, setup: Setup, backend: Backend, seed: int, calls: bool = True) -> None:
        backend = host_for(setup, backend)
        self.backend, self.seed = backend, seed
        self.trainer = Trainer(setup, backend) if task == "time" else None
        self.gradient = TimedGradient.of(setup, backend)
        self.single_calls = self.gradient.single_calls(seed)
        self.workloads = {STEP: self.trainer.work if self.trainer else self.gradient.loop_steps(seed)}
        if self.trainer and calls:
            self.workloads[CALL] = self.single_calls

    def check(self, reference: Reference) -> CheckedOutput:
        """It draws from the very functions that are timed, and raises `WrongOutput` if one is wrong."""
        functions: dict[str, Draw] = {}
        on, trainer = f"on {self.backend.name}", self.trainer
        with self.gradient.context():
            if trainer:
                seeds = itertools.count(self.seed * 2**20 % 2**30 + 2**20)
                functions[f"a training step {on}"] = lambda: trainer.gradients_used(next(seeds))
            if CALL in self.workloads or not trainer:
                functions[f"a single call {on}"] = lambda: self.gradient.on_host(self.single_calls(1))
            checked = reference.check(functions)
            if trainer:
                reference.check_new_noise(f"a training step {on}", trainer.gradients_used)
        return checked

    def check_finite(self) -> None:
        """After timing, this covers every step that was timed: one NaN would have stayed in the state."""
        state: Any = self.trainer.idle_state[1:3] if self.trainer else self.workloads[STEP](GROUP)
        if not all(np.isfinite(self.backend.get(part)).all() for part in state):
            raise WrongOutput(f"The output of a training step on {self.backend.name} is NaN or infinite.")


def timed_code(
    task: str, config: Config, setup: Setup, calls: bool = True, cache: str | None = None
) -> TimedCode:
    """On the backend that is asked for or, for `auto`, the one whose step is fastest in a short trial."""

    def prepare_on(name: str) -> TimedCode:
        backend = find_backend(name, config.dtype, config.device)
        if cache:
            backend.cache_compilations(cache)
        return TimedCode(task, setup, backend, config.seed, calls)

    names = backends_for(setup, config.device, config.backend)
    return fastest_backend(names, prepare_on, lambda code: min(sample_times(code.workloads[STEP], 3)), True)


def reference_for(config: Config, setup: Setup, share: float = CHECKED_SHARE) -> Reference:
    draws = affordable_draws(setup, max(int(share * config.draw_count), FEWEST_CHECKED))
    return Reference(setup, config.dtype, draws, config.seed)


def time_alone(task: str, config: Config, setup: Setup) -> list[Row]:
    """One cell in this process, as the gate needs it: there the rivals that take turns are two commits."""
    code = timed_code(task, config, setup)
    checked, name = code.check(reference_for(config, setup)), code.backend.name
    rows = [timed_row(metric, sample_times(work, 11), name) for metric, work in code.workloads.items()]
    code.check_finite()
    return rows + [row | {"backend": name} for row in output_rows(checked)]


def take_turns(
    task: str,
    config: Config,
    setup: Setup,
    backends: Sequence[str],
    check: float,
    calls: bool,
    cache: str,
) -> dict[str, dict[str, Any]]:
    """For each of `backends`, this process's times or the reason that it has none.

    `check` is the share of the draws on which the output is checked, or 0 if another process has done that.
    """
    found: dict[str, dict[str, Any]] = {name: {} for name in backends}
    running: dict[str, TimedCode] = {}

    @contextmanager
    def on_its_own(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            found[name] = dict([outcome_of(error)])
            running.pop(name, None)

    reference = None
    for name in backends:
        with on_its_own(name):
            if not setup.estimator.is_rule and len(backends) > 1:
                _keep_one_backend(config, setup, name, backends)
            code = running[name] = timed_code(task, config.but(backend=name), setup, calls, cache)
            found[name] = {
                "backend": code.backend.name,
                "first_step": code.trainer and code.trainer.first_step,
            }
            if check:
                reference = reference or reference_for(config, setup, check)
                found[name]["output"] = output_rows(code.check(reference))
    load = _OtherLoad()
    for metric in (STEP, CALL):
        works = {name: code.workloads[metric] for name, code in running.items() if metric in code.workloads}
        for name, samples in interleave(works, ROUNDS, SAMPLE_SECONDS[metric]).items():
            found[name][metric] = statistics.median(samples)
    share = load.share()
    for name, code in list(running.items()):
        with on_its_own(name):
            found[name]["load"] = share
            code.check_finite()
    return found


def _keep_one_backend(config: Config, setup: Setup, name: str, backends: Sequence[str]) -> None:
    """A finished function is the same whichever is asked for, so it is timed under one of their names."""
    own = Host(setup, config.dtype, config.device).name
    if name != (own if own in backends else backends[0]):
        raise InputError(f"{setup.estimator.name} is a finished function, and was timed on {own} only.")


class _OtherLoad:
    """The share of this process's cores that other programs have used since it was made."""

    def __init__(self) -> None:
        self.before = self._seconds()

    def share(self) -> float:
        busy, own, whole = self._seconds() - self.before
        return max(float((busy - own) / whole), 0.0) if whole > 0 else 0.0

    @staticmethod
    def _seconds() -> np.ndarray:
        cores = psutil.cpu_times(percpu=True)
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(cores))
        cores = [core for number, core in enumerate(cores) if number in allowed]
        busy = sum(
            core.user + core.system + getattr(core, "nice", 0) + getattr(core, "steal", 0) for core in cores
        )
        return np.array([busy, time.process_time(), len(cores) * time.monotonic()])


@contextmanager
def gradient_call(options: dict[str, Any]) -> Iterator[tuple[Callable[[], Any], int]]:
    """A function that computes one gradient, compiled and warm, and the number of calls that take 10 ms.

    Raises:
        NotImplementedError: This commit cannot run these options, which is how asv is told to skip them.
    """
    try:
        config = Config.of(**options)
        setup = prepare(config).setup
        gradient = TimedGradient.of(setup, find_backend(config.backend, config.dtype, config.device))
    except InputError as reason:
        raise NotImplementedError(str(reason)) from None
    with gradient.context():
        call = gradient.call()
        wait_until_idle()  # NumPy's threads still spin after preparing the problem
        yield call, calibrate(lambda count: [call() for _ in range(count)], 0.01)
