"""Giving every backend the same cores."""

import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

import psutil
from threadpoolctl import ThreadpoolController

from gradnoise.datasets.errors import InputWarning

T = TypeVar("T")
JAX_POOL_SIZE = "PJRT_NPROC"  # without it, JAX sizes its pool once and for all by the cores that it may use
_limits: list[int] = []


def available_threads() -> int:
    if _limits:
        return _limits[-1]
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """The items, none of which is None. Another thread makes them in order, a few before they are needed."""
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, items, None) for _ in range(2))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item


@contextmanager
def behind(work: Callable[[T], None], wanted: bool) -> Iterator[Callable[[T], None]]:
    """`work`, done in order on another thread if that is `wanted`. All of it is done when the block ends."""
    if not wanted or available_threads() == 1:
        yield work
        return
    pending: list[Future[None]] = []
    with ThreadPoolExecutor(1) as pool:

        def later(item: T) -> None:
            pending.append(pool.submit(work, item))
            if len(pending) > 1:
                pending.pop(0).result()

        yield later
        for future in pending:
            future.result()


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """Finding the thread pools takes milliseconds, so it is done again only after new imports."""
    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """For code that has other threads to keep the cores busy."""
    return _controller(len(sys.modules)).limit(limits=1, user_api="blas")


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use at most `count` cores, or all if None. Afterwards every library has its threads back.

    JAX's pool cannot be resized, so on Linux the process is also confined to that many cores.
    """
    if count is None or count >= available_threads():
        yield
        return
    with ExitStack() as stack:
        if hasattr(os, "sched_setaffinity"):
            stack.enter_context(_full_pools_for_new_libraries())
            stack.enter_context(_confined(count))
        elif os.environ.get("VECLIB_MAXIMUM_THREADS") != str(count):  # as it is in a study's own processes
            warnings.warn(
                f"On {sys.platform}, threads={count} cannot hold back JAX, or a NumPy that uses Apple's "
                "Accelerate, in a process that has already started. `run` and `backends` start new ones.",
                InputWarning,
                stacklevel=3,
            )
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        stack.enter_context(_controller(len(sys.modules)).limit(limits=count))
        _limits.append(count)
        stack.callback(_limits.pop)
        yield


@contextmanager
def _full_pools_for_new_libraries() -> Iterator[None]:
    """A library that is first loaded in a confined process would keep its small pool for good."""
    known = {pool["filepath"]: pool["num_threads"] for pool in _controller(len(sys.modules)).info()}
    usual, had_torch = max(known.values(), default=available_threads()), "torch" in sys.modules
    sizes_jax = JAX_POOL_SIZE not in os.environ
    if sizes_jax:
        os.environ[JAX_POOL_SIZE] = str(available_threads())
    try:
        yield
    finally:
        if sizes_jax:
            del os.environ[JAX_POOL_SIZE]
        for pool in _controller(len(sys.modules)).lib_controllers:
            if pool.filepath not in known:
                pool.set_num_threads(usual)
        if not had_torch and (torch := sys.modules.get("torch")):
            torch.set_num_threads(min(usual, psutil.cpu_count(logical=False) or usual))


@contextmanager
def _confined(count: int) -> Iterator[None]:
    """Every thread of the process, to its first `count` cores. A thread that starts meanwhile gets all."""
    cores, before = os.sched_getaffinity(0), {}
    try:
        for thread in _threads():
            with suppress(ProcessLookupError):
                before[thread] = os.sched_getaffinity(thread)
                os.sched_setaffinity(thread, sorted(cores)[:count])
        yield
    finally:
        for thread in _threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, before.get(thread, cores))


def _threads() -> list[int]:
    return [int(name) for name in os.listdir("/proc/self/task")]  # noqa: PTH208
