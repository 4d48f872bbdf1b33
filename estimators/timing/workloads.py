"""What is timed of a source: single calls, and steps inside a loop."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from ..arrays import Array, unbuffered
from ..sources.source import Source
from ..threads import single_threaded_blas
from .sampler import Workload


@contextmanager
def stepping_context(source: Source) -> Iterator[None]:
    """Apply the source's settings for computing one gradient after another.

    JAX solves with SciPy's OpenBLAS, whose idle threads then spin on the cores that XLA needs.
    They are held to one, unless a matrix is large enough to gain from them.
    """
    limited = source.backend.solves_with_scipy and not source.gains_from_threads
    with source.context(), single_threaded_blas() if limited else nullcontext():
        yield


def single_calls(source: Source, seed: int = 0) -> Workload:
    """Each call draws its own noise and is awaited. The workload returns the last one's result."""
    with stepping_context(source):
        call = source.caller(seed)

    def work(count: int) -> Any:
        with stepping_context(source):
            for _ in range(count):
                result = call()
        return result

    return work


def loop_steps(source: Source, seed: int = 0) -> Workload:
    """These are plain gradient steps in one loop, compiled where it can be. They are too small to move q."""
    backend, gradient, add_scaled = (
        source.loop_backend,
        source.native_gradient,
        source.loop_backend.xp.add_scaled,
    )

    def step(random: Any, point: tuple[Array, Array], data: Any) -> tuple[Array, Array]:
        (m, C), (g, G) = point, gradient(random, *point, data)
        if len(bands) == 1:
            return add_scaled(m, -1e-12, g), add_scaled(C, -1e-12, G)
        with unbuffered():
            for band in bands:
                add_scaled(C[band], -1e-12, G[band])
        return add_scaled(m, -1e-12, g), C

    with stepping_context(source):
        point, data = tuple(part * 1 for part in source.native_point), source.data  # the loop overwrites it
    bands = source.setup.family.bands(tuple(point[1].shape), backend.band)
    loop = backend.repeated(step, in_place=True)

    def work(count: int) -> Any:
        nonlocal point
        with stepping_context(source):
            point = backend.wait(loop(seed, count, point, data))
        return point

    return work
