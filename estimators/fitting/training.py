"""A real fit: Adam's steps in one loop on one backend, either to move q or to be timed."""

import itertools
import time
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..backends.backend import Backend
from ..drawing import build_shared_tables
from ..gradients import Gradient
from ..profiling.moments import Estimate
from ..setup import Setup
from ..sources import source_for
from ..sources.source import Source
from ..state import prepared_state
from ..timing.sampler import Periodic, sample_times, seconds_each, summarize
from ..timing.workloads import stepping_context
from ..variational.point import Point
from .adam import BETA1, Adam, AdamState


class Stage(NamedTuple):
    """This is a fit so far. Its seconds count the steps alone, and `point` is None once it has diverged."""

    steps: int
    seconds: float
    point: Point | None


class Trainer:
    """A trainer fits from its setup's point. It is compiled once, for any step size, seed and length."""

    def __init__(self, source: Source) -> None:
        self.source, self.setup, self.adam = source, source.setup, Adam(source)
        backend, adam = source.loop_backend, self.adam
        if epoch := adam.gradients.epoch:
            self.loop = backend.in_epochs(adam.step, adam.begin_epoch, epoch)
        else:
            self.loop = backend.repeated(adam.step, in_place=True)

    @classmethod
    def of(cls, setup: Setup, backend: Backend) -> "Trainer":
        return cls(source_for(setup, backend))

    def initial_state(self) -> AdamState:
        with self.source.context():
            return self.adam.init()

    def advance(self, state: AdamState, steps: int, step_size: float, seed: int) -> AdamState:
        """Take so many steps and wait for them. Call it in a `stepping_context`. It may overwrite `state`."""
        return self.source.loop_backend.wait(self.loop(seed, steps, state, step_size, self.adam.constants))

    @cached_property
    def timed(self) -> "TimedSteps":
        """Asking for this compiles the loop, and times that."""
        return TimedSteps(self)

    def stages(
        self, step_size: float, seed: int, steps: int | None = None, averaged: bool = True
    ) -> Iterator[Stage]:
        """Fit, and pause each time that the fit's length has grown by a fifth.

        The pauses are always at the same steps, so a shorter fit is the beginning of a longer one.
        """
        _ = self.timed  # no fit is charged for compiling
        begin = time.perf_counter()
        state, done, seeds = self.initial_state(), 0, np.random.default_rng(seed)
        seconds = time.perf_counter() - begin if self.setup.estimator.has_state else 0.0
        while done != steps:
            count = stride(done) if steps is None else min(stride(done), steps - done)
            own_seed, done = int(seeds.integers(2**31)), done + count
            with stepping_context(self.source):
                begin = time.perf_counter()
                try:
                    state = self.advance(state, count, float(step_size), own_seed)
                    seconds += time.perf_counter() - begin
                    point = self.adam.point(state.arrays.average if averaged else state.arrays.parameters)
                except Exception as error:
                    if not is_divergence(error):
                        raise
                    point = None
            yield Stage(done, seconds, point)
            if point is None:
                return


class TimedSteps:
    """These are a trainer's steps with a step size of 0, which cost what others do and leave q in place."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.backend = trainer, trainer.source.loop_backend
        self.state, self.seeds = trainer.initial_state(), itertools.count()
        self.is_prepared = not trainer.setup.estimator.has_state
        self.work = Periodic(self._work, trainer.adam.gradients.epoch or 1)
        build_shared_tables(trainer.setup)
        self.first_step = seconds_each(self.work)
        self.second_step = seconds_each(self.work)
        self.compile_seconds = max(self.first_step - self.second_step, 0.0)

    def _work(self, count: int) -> tuple[np.ndarray, ...]:
        with stepping_context(self.trainer.source):
            self.state = self.trainer.advance(self.state, count, 0.0, next(self.seeds))
        return self.state.arrays

    def seconds_per_step(self) -> Estimate:
        return summarize(sample_times(self.work, rounds=5 if self.second_step < 0.05 else 2))

    def gradients_used(self, seed: int, steps: int = 1) -> Gradient:
        """Return the mean of the gradients that so many timed steps compute. Call it in a `stepping_context`.

        It is read from Adam's first moment, so later steps have a little more weight. Any state of the
        estimator is the one that a profile holds fixed.
        """
        if not self.is_prepared:
            prepared = prepared_state(self.trainer.setup, self.backend) or {}
            self.state.memory["state"] = self.backend.put({name: x.copy() for name, x in prepared.items()})
            self.is_prepared = True
        adam = self.trainer.adam
        before, kept = adam.to_numpy(self.state.arrays.first_moment), BETA1**steps
        self.state = self.trainer.advance(self.state, steps, 0.0, seed)
        after = adam.to_numpy(self.state.arrays.first_moment)
        return adam.split((after - kept * before) / (1 - kept))


def stride(done: int) -> int:
    """Return the steps between the pause after `done` steps and the next."""
    return max(min(done, 8), done // 5, 1)


def is_divergence(error: Exception) -> bool:
    """An eager framework or a user's model raises on a singular C or an infinite z, where JAX gives NaN."""
    return isinstance(error, ValueError | ArithmeticError) or type(error).__name__.endswith("LinAlgError")
