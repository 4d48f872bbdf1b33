"""The entrants that time a source of gradients: its calls, its steps, and a profile of it."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError, InputWarning
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.models.user_errors import UserCodeFailed
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.profiling.profiler import NonFiniteGradient, Profile, Profiler
from gradnoise.estimators.profiling.reducers.fused import NUMBA
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.sources import source_for
from gradnoise.estimators.sources.source import Source
from gradnoise.estimators.sources.svi import SviSource
from gradnoise.estimators.timing.backend_choice import backends_for, fastest_backend
from gradnoise.estimators.timing.output_check import Draw, Reference, WrongOutput, affordable_draws
from gradnoise.estimators.timing.sampler import (
    Workload,
    calibrate,
    sample_times,
    seconds_each,
    summarize,
    wait_until_idle,
)
from gradnoise.estimators.timing.workloads import loop_steps, single_calls, stepping_context

from ..options.config import Config
from ..options.preparing import prepare
from ..results.schema import FUSED, Row
from .profilers import make_profiler, named_profiler
from .rows import output_rows
from .turn import CALL, DRAW, SAMPLE_SECONDS, STEP, Entrant, Turn


def bare_entrant(source: Source, seed: int, metrics: tuple[str, ...] = (STEP,)) -> Entrant:
    """Time single calls, steps in a loop with no optimiser, or both. The check draws from the calls."""
    calls = single_calls(source, seed)
    workloads = {metric: calls if metric == CALL else loop_steps(source, seed) for metric in metrics}

    def check(reference: Reference) -> list[Row]:
        with stepping_context(source):
            return output_rows(reference.check(_calls_to_check(source, calls)))

    def check_afterwards() -> None:
        if STEP in workloads:
            _check_finite(source, workloads[STEP](1))

    return Entrant(source.name, workloads, check, check_afterwards)


def training_entrant(source: Source, seed: int, turn: Turn) -> Entrant:
    """Time a training step and, if the turn asks for them, single calls."""
    source.setup.model.load_compiler()
    if isinstance(source, SviSource):
        return _svi_entrant(source, turn)
    steps, label = Trainer(source).timed, f"a training step {_where(source)}"
    workloads: dict[str, Workload] = {STEP: steps.work}
    if turn.calls:
        workloads[CALL] = single_calls(source, seed)

    def check(reference: Reference) -> list[Row]:
        seeds = itertools.count(seed * 2**20 % 2**30 + 2**20)
        functions: dict[str, Draw] = {label: lambda: steps.gradients_used(next(seeds))}
        with stepping_context(source):
            checked = reference.check(
                functions | (_calls_to_check(source, workloads[CALL]) if turn.calls else {})
            )
            reference.check_new_noise(label, steps.gradients_used)
        return output_rows(checked)

    counts_compiling = turn.compiles and not source.setup.model.compiled_in_advance
    once = {"first_step_seconds": steps.first_step} if counts_compiling else {}

    def check_afterwards() -> None:
        _check_finite(source, map(steps.trainer.adam.to_numpy, steps.state.arrays))

    return Entrant(source.name, workloads, check, check_afterwards, timed_once=once)


def _svi_entrant(source: SviSource, turn: Turn) -> Entrant:
    """The step is the library's own, and so is the profile's gradient. So only its first loss is checked."""
    steps = source.own_steps()
    first = seconds_each(steps)
    if not np.isfinite(steps(1)).all():
        with source.context():
            raise NonFiniteGradient(source.svi.explain_failure())
    return Entrant(
        source.name, {STEP: steps}, timed_once={"first_step_seconds": first} if turn.compiles else {}
    )


def seconds_per_own_step(source: Source) -> Estimate | None:
    """Time the step of a user's own SVI. One that fails within a few steps gets no time."""
    try:
        return summarize(sample_times(training_entrant(source, 0, Turn()).workloads[STEP], rounds=7))
    except (NonFiniteGradient, UserCodeFailed) as fault:
        warnings.warn(f"{fault} So no time is given for it.", InputWarning, stacklevel=4)
        return None


def _where(source: Source) -> str:
    return f"on {source.name}" if source.takes_noise else f"of {source.setup.estimator.name}"


def _calls_to_check(source: Source, calls: Workload) -> dict[str, Draw]:
    return {f"a single call {_where(source)}": lambda: source.to_numpy(calls(1))}


def _check_finite(source: Source, state: Iterable[Any]) -> None:
    """This covers every step that was timed, because one NaN would have stayed in the loop's state."""
    if not all(np.isfinite(source.loop_backend.get(part)).all() for part in state):
        raise WrongOutput(f"The output of a step {_where(source)} is NaN or infinite.")


def training_steps(config: Config, setup: Setup, turn: Turn) -> list[Entrant]:
    return [_on_its_backend(config, setup, turn, lambda source: training_entrant(source, config.seed, turn))]


def bare_steps(config: Config, setup: Setup, turn: Turn) -> list[Entrant]:
    return [_on_its_backend(config, setup, turn, lambda source: bare_entrant(source, config.seed))]


def _on_its_backend(config: Config, setup: Setup, turn: Turn, make: Callable[[Source], Entrant]) -> Entrant:
    """Use the backend that is asked for or, for `auto`, the one whose step is fastest in a short trial."""
    entrant_on = cache(lambda name: make(source_for(setup, turn.backend(name, config))))

    def choose() -> str:
        names = backends_for(setup, config.device, config.backend)
        return fastest_backend(
            names, str, lambda name: min(sample_times(entrant_on(name).workloads[STEP], 3)), True
        )

    return entrant_on(turn.settled(f"backend for {config.backend}", choose))


def profiles(config: Config, setup: Setup, turn: Turn) -> list[Entrant]:
    """Time the profiler itself, on so many draws that a sample holds whole profiles."""
    trial = cache(lambda: make_profiler(config, setup, long_job=True))
    if config.backend != "auto":
        turn.backend(config.backend, config)
    name = turn.settled(f"reducer for {config.backend}", lambda: trial().reducer.name)
    profiler: Profiler = trial() if trial.cache_info().currsize else named_profiler(name, config, setup)
    draws, note = config.draw_count, FUSED if profiler.reducer.name == NUMBA else ""

    def work(count: int) -> None:
        for _ in range(count):
            profiler.run_ordinary(draws, config.seed)

    def check(reference: Reference) -> None:
        reference.check_profile(
            f"the profiler on {name}", profiler.run_ordinary(draws, config.seed, reference.directions)
        )

    return [Entrant(profiler.source.name, {DRAW: work}, check, note=note, units=draws)]


@contextmanager
def gradient_call(options: dict[str, Any]) -> Iterator[tuple[Callable[[], Any], int]]:
    """Give asv's own timer a function that computes one gradient, and the number of calls to time at once.

    Raises:
        NotImplementedError: These options are impossible, which is how asv is told to skip them.
    """
    try:
        config = Config.of(**options)
        setup = prepare(config).setup
        source = source_for(setup, Turn().backend(config.backend, config))
    except InputError as reason:
        raise NotImplementedError(str(reason)) from None
    reference = Reference.of(setup, config.dtype, 0, config.seed)
    with stepping_context(source):
        call = source.caller(config.seed)
        reference.check(_calls_to_check(source, lambda count: call()))
        wait_until_idle()  # NumPy's threads still spin after making the reference
        yield call, calibrate(lambda count: [call() for _ in range(count)], SAMPLE_SECONDS[CALL])


def seconds_per_gradient(profiler: Profiler, profile: Profile, config: Config) -> Estimate | None:
    """Time one call of the source that was profiled. A call whose output is wrong gets no time."""
    setup, source = profiler.setup, profiler.source
    draws, entrant = affordable_draws(setup, 0), bare_entrant(source, config.seed, (CALL,))
    if profile.draws >= (needed := max(4 * draws, 64)):
        if profile.proposal:
            profile = profiler.run_ordinary(needed, config.seed)
        reference = Reference(profiler, profile, config.dtype, draws)
    else:
        reference = Reference.of(setup, config.dtype, 0, config.seed)
    try:
        assert entrant.check
        entrant.check(reference)
    except WrongOutput as fault:
        warnings.warn(f"{fault} So no time is given for it.", InputWarning, stacklevel=4)
        return None
    return summarize(sample_times(entrant.workloads[CALL], rounds=7))
