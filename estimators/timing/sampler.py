"""Fair timing: results are awaited, compilation is kept apart, and rivals take turns."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..arrays import Array, unbuffered
from ..backends.backend import Backend
from ..finished import SEEDS, Host, host_for
from ..gradients import stochastic_gradient
from ..profiling.moments import Estimate
from ..setup import Setup
from ..threads import single_threaded_blas
from ..variational.families import Family

Workload = Callable[[int], Any]  # does its job that many times, and returns once the results exist
Key = TypeVar("Key")
TIE = 1.15  # times within this ratio are called a tie, whatever their standard errors
LONGEST_PERIOD = 2.0  # seconds. A longer epoch is timed in part, which may miss the cost of beginning it.


@dataclass(frozen=True)
class Periodic:
    """A workload that has a further cost once in each `period` repetitions, as an epoch does."""

    work: Workload
    period: int

    def __call__(self, count: int) -> Any:
        return self.work(count)


@contextmanager
def stepping_context(backend: Backend, small_matrices_only: bool) -> Iterator[None]:
    """The backend's settings for one gradient after another.

    JAX solves with SciPy's OpenBLAS, whose idle threads then spin on the cores that XLA needs.
    They are held to one, unless a matrix is large enough to gain from them.
    """
    limited = backend.solves_with_scipy and small_matrices_only
    with backend.context(), single_threaded_blas() if limited else nullcontext():
        yield


@dataclass(frozen=True)
class TimedGradient:
    """A gradient that draws its own noise, with its arguments on the device: ours, or a peer's."""

    backend: Backend
    gradient: Callable[..., tuple[Array, Array]]  # (random, *point, data)
    point: tuple[Array, Array]
    data: Any
    small_matrices_only: bool
    family: Family

    @classmethod
    def of(cls, setup: Setup, backend: Backend) -> "TimedGradient":
        backend = host_for(setup, backend)
        with backend.context():
            gradient, data = stochastic_gradient(setup, backend)
            point = backend.put(setup.m), backend.put(setup.packed)
        return cls(backend, gradient, point, data, setup.small_matrices_only, setup.family)

    def context(self) -> AbstractContextManager[Any]:
        return stepping_context(self.backend, self.small_matrices_only)

    def call(self, seed: int = 0) -> Callable[[], Any]:
        """One gradient, awaited. Make and call it inside `context()`."""
        if isinstance(host := self.backend, Host):  # the function as it is, with nothing converted
            point, seeds = host.point, itertools.count(seed * 2**20)
            return lambda: host.wait(host.call(*point, next(seeds) % SEEDS))
        call, wait = self.backend.seeded(self.gradient, seed), self.backend.wait
        (m, C), data = self.point, self.data
        return lambda: wait(call(m, C, data))

    def on_host(self, result: Any) -> tuple[np.ndarray, np.ndarray]:
        """What a call returned, as NumPy arrays."""
        if isinstance(host := self.backend, Host):
            return host.as_gradient(result, host.setup.packed)
        return self.backend.get(result[0]), self.backend.get(result[1])

    def single_calls(self, seed: int = 0) -> Workload:
        with self.context():
            call = self.call(seed)

        def work(count: int) -> Any:
            with self.context():
                for _ in range(count):
                    result = call()
            return result

        return work

    def loop_steps(self, seed: int = 0) -> Workload:
        """Gradient steps inside one loop, compiled where the backend can. They are too small to move q."""

        def step(random: Any, point: tuple[Array, Array], data: Any) -> tuple[Array, Array]:
            g, G = self.gradient(random, *point, data)
            if len(bands) == 1:
                return add_scaled(point[0], -1e-12, g), add_scaled(point[1], -1e-12, G)
            with unbuffered():
                for band in bands:
                    add_scaled(point[1][band], -1e-12, G[band])
            return add_scaled(point[0], -1e-12, g), point[1]

        bands = self.family.bands(tuple(self.point[1].shape), self.backend.band)
        add_scaled, loop = self.backend.xp.add_scaled, self.backend.repeated(step, in_place=True)
        with self.context():
            point = tuple(part * 1 for part in self.point)  # the loop's own, which it overwrites

        def work(count: int) -> Any:
            nonlocal point
            with self.context():
                point = self.backend.wait(loop(seed, count, point, self.data))
            return point

        return work


def seconds_each(work: Workload, count: int = 1) -> float:
    """Seconds for each of `count` repetitions."""
    begin = time.perf_counter()
    work(count)
    return (time.perf_counter() - begin) / count


def calibrate(work: Workload, seconds: float) -> int:
    """Warm `work` up, and return the count that takes about `seconds`, in whole periods if it has them."""
    work(1)
    count = 1
    while (each := seconds_each(work, count)) * count < seconds / 4:
        count *= 4
    period = work.period if isinstance(work, Periodic) and work.period * each < LONGEST_PERIOD else 1
    return max(round(seconds / each / period), 1) * period


def interleave(
    works: Mapping[Key, Workload], rounds: int = 9, seconds: float = 0.02
) -> dict[Key, list[float]]:
    """Samples of each work's seconds per repetition. They take turns, so a slow spell hits them all.

    Each turn follows a pause in which the idle threads of whatever ran last stop spinning.
    """
    counts = {}
    for key, work in works.items():
        wait_until_idle()
        counts[key] = calibrate(work, seconds)
    samples: dict[Key, list[float]] = {key: [] for key in works}
    for _ in range(rounds):
        for key, work in works.items():
            if len(works) > 1:
                wait_until_idle()
                if counts[key] >= 4:
                    work(counts[key] // 4)  # refill the caches and wake its own threads
            samples[key].append(seconds_each(work, counts[key]))
    return samples


def sample_times(work: Workload, rounds: int) -> list[float]:
    """Samples of one work's seconds per repetition."""
    return interleave({"only": work}, rounds)["only"]


def wait_until_idle(limit: float = 0.2) -> None:
    """Wait until this process has stopped using the CPU."""
    deadline = time.perf_counter() + limit
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return


def summarize(samples: Sequence[float]) -> Estimate:
    """The median, with the standard error that the interquartile range implies."""
    low, median, high = np.percentile(samples, [25, 50, 75])
    return Estimate(float(median), quartile_error(low, high, len(samples)) if len(samples) > 1 else math.nan)


def quartile_error(low: float, high: float, count: int) -> float:
    return float(1.253 * (high - low) / 1.349 / math.sqrt(count))


def tied(a: Estimate, b: Estimate) -> bool:
    """Whether two times are too close to rank: within `TIE`, or within two standard errors."""
    low, high = sorted((a.value, b.value))
    error = math.hypot(a.se, b.se)
    return high <= TIE * low or high - low <= 2 * error
