"""A real fit: Adam on −ELBO, with the iterates averaged, in one loop on one backend."""

import itertools
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Arrays, Ops, unbuffered
from ..backends.backend import Backend
from ..backends.numpy import OPS
from ..drawing import build_shared_tables
from ..finished import host_for
from ..profiling.moments import Estimate
from ..setup import Setup
from ..state import prepared_state
from ..timing.sampler import Periodic, sample_times, seconds_each, stepping_context, summarize
from ..variational.coordinates import from_scale, to_scale
from ..variational.point import Point
from .memory import gradients_for

BETA1, BETA2, EPSILON = 0.9, 0.99, 1e-8  # a short memory: the first gradients dwarf the later ones
DECAY = 10  # the step size at step t is the first one over √(1 + t/DECAY)
AVERAGING = 4  # iterate t has a weight of about t⁴ in the average, so the early ones are forgotten
# The steps done, the parameters, Adam's two moments, the average, the memory, and the place in the epoch.
State = tuple[Array, Array, Array, Array, Array, Arrays, Any]


class Stage(NamedTuple):
    """A fit so far. Its seconds count the steps alone. `point` is None once it has diverged."""

    steps: int
    seconds: float
    point: Point | None


class Trainer:
    """Fits from the setup's (m, C). It is compiled once, for any step size, seed and number of steps.

    JAX compiles the whole loop. NumPy and PyTorch run it in Python, and update their arrays in place,
    a band of C at a time so that each stays in the cache and the zeros of a triangle are skipped.
    """

    def __init__(self, setup: Setup, backend: Backend) -> None:
        backend = host_for(setup, backend)
        self.setup, self.backend = setup, backend
        xp, d, shape = backend.xp, setup.model.d, setup.packed.shape
        self.eye = setup.family.from_diagonal(OPS, np.ones(d))
        bands = setup.family.bands(shape, backend.band)
        with backend.context():
            self.gradients = gradients = gradients_for(setup, backend)
            self.fixed = gradients.data, backend.put(self.eye), backend.put(1 - self.eye)

        def step(random: Any, state: State, size: float, data: Any, eye: Array, off: Array) -> State:
            t, x, _, _, _, memory, place = state
            C = to_scale(xp, setup.family, setup.coordinates, x[d:].reshape(shape), eye, off)
            in_m, in_C, memory = gradients.gradient(random, x[:d], C, data, memory, place, size != 0)
            arrays, t = state[1:5], t + 1
            if len(bands) == 1:
                arrays = _adam(xp, t, size, xp.concatenate([in_m, in_C.reshape(-1)]), *arrays)
                return t, *arrays, memory, place
            _adam(xp, t, size, in_m, *(each[:d] for each in arrays))
            scales = [each[d:].reshape(shape) for each in arrays]
            with unbuffered():
                for band in bands:
                    _adam(xp, t, size, in_C[band], *(each[band] for each in scales))
            return t, *arrays, memory, place

        def turn(random: Any, state: State, size: float, data: Any, eye: Array, off: Array) -> State:
            x, memory, place = state[1], *state[5:]
            C = to_scale(xp, setup.family, setup.coordinates, x[d:].reshape(shape), eye, off)
            return *state[:5], gradients.turn(random, x[:d], C, data, memory, size != 0), place

        epoch = gradients.epoch
        self.loop = backend.in_epochs(step, turn, epoch) if epoch else backend.repeated(step, in_place=True)
        self.work, self.idle_is_prepared = Periodic(self._work, epoch or 1), not setup.estimator.has_state
        self.idle_state, self.idle_seeds = self._initial_state(), itertools.count()
        build_shared_tables(setup)
        self.first_step = seconds_each(self.work)
        self.one_step = seconds_each(self.work)
        self.compile_seconds = max(self.first_step - self.one_step, 0.0)

    def _initial_state(self) -> State:
        setup, backend = self.setup, self.backend
        x = np.concatenate([setup.m, from_scale(setup.family, setup.coordinates, setup.packed).ravel()])
        with backend.context():
            first, second = backend.put(np.zeros_like(x)), backend.put(np.zeros_like(x))
            return 0.0, backend.put(x), first, second, backend.put(x.copy()), self.gradients.initial(), 0

    def context(self) -> AbstractContextManager[Any]:
        return stepping_context(self.backend, self.setup.small_matrices_only)

    def _work(self, count: int) -> None:
        """What is timed: steps of size 0, which cost what others do and change neither q nor any state."""
        with self.context():
            self._idle(next(self.idle_seeds), count)

    def _idle(self, seed: int, count: int) -> None:
        self.idle_state = self.backend.wait(self.loop(seed, count, self.idle_state, 0.0, *self.fixed))

    def seconds_per_step(self) -> Estimate:
        return summarize(sample_times(self.work, rounds=5 if self.one_step < 0.05 else 2))

    def gradients_used(self, seed: int, steps: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the gradients that the timed loop computes in `steps` steps. Call it in `context()`.

        It is read from Adam's first moment, so later steps have a little more weight. Any state is the one
        that a profile holds fixed.
        """
        if not self.idle_is_prepared:
            state = {name: x.copy() for name, x in (prepared_state(self.setup, self.backend) or {}).items()}
            self.idle_state[5]["state"], self.idle_is_prepared = self.backend.put(state), True
        before, kept = np.array(self.backend.get(self.idle_state[2])), BETA1**steps
        self._idle(seed, steps)
        g, d = (self.backend.get(self.idle_state[2]) - kept * before) / (1 - kept), self.setup.model.d
        return g[:d], g[d:].reshape(self.setup.packed.shape)

    def stages(
        self, step_size: float, seed: int, steps: int | None = None, averaged: bool = True
    ) -> Iterator[Stage]:
        """The fit, paused each time that its length has grown by a fifth.

        The pauses are always at the same steps, so a shorter fit is the beginning of a longer one.
        """
        begin = time.perf_counter()
        backend, state, done = self.backend, self._initial_state(), 0
        seconds = time.perf_counter() - begin if self.setup.estimator.has_state else 0.0
        seeds = np.random.default_rng(seed)
        while done != steps:
            count = stride(done) if steps is None else min(stride(done), steps - done)
            own_seed, done = int(seeds.integers(2**31)), done + count
            with self.context():
                begin = time.perf_counter()
                try:
                    state = backend.wait(self.loop(own_seed, count, state, float(step_size), *self.fixed))
                    seconds += time.perf_counter() - begin
                    point = self._point(np.array(backend.get(state[4 if averaged else 1])))
                except Exception as error:
                    if not is_divergence(error):
                        raise
                    point = None
            yield Stage(done, seconds, point)
            if point is None:
                return

    def _point(self, x: np.ndarray) -> Point | None:
        setup, d = self.setup, self.setup.model.d
        with np.errstate(all="ignore"):
            R = x[d:].reshape(setup.packed.shape)
            C = to_scale(OPS, setup.family, setup.coordinates, R, self.eye, 1 - self.eye)
        finite = np.isfinite(x).all() and np.isfinite(C).all()
        return Point(setup.family, x[:d], C) if finite else None


def _adam(
    xp: Ops, t: Array, size: float, g: Array, x: Array, first: Array, second: Array, average: Array
) -> tuple[Array, Array, Array, Array]:
    """The last four after step t. NumPy and PyTorch overwrite them."""
    first, second = xp.lerp(first, g, 1 - BETA1), xp.lerp(second, g * g, 1 - BETA2)
    root = xp.sqrt(second)
    root += EPSILON
    rate = size * ((1 - BETA2**t) / (1 + t / DECAY)) ** 0.5 / (1 - BETA1**t)
    x = xp.add_ratio(x, -rate, first, root)
    return x, first, second, xp.lerp(average, x, (AVERAGING + 1) / (t + AVERAGING))


def stride(done: int) -> int:
    """The steps between the pause after `done` steps and the next."""
    return max(min(done, 8), done // 5, 1)


def is_divergence(error: Exception) -> bool:
    """An eager framework or a user's model raises on a singular C or an infinite z, where JAX gives NaN."""
    return isinstance(error, ValueError | ArithmeticError) or type(error).__name__.endswith("LinAlgError")
