"""Giving every backend the same cores."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

_limits: list[int] = []


def available_threads() -> int:
    if _limits:
        return _limits[-1]
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """Finding the thread pools takes milliseconds, so it is done again only after new imports."""
    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """For code that has other threads to keep the cores busy."""
    return _controller(len(sys.modules)).limit(limits=1, user_api="blas")


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use at most `count` cores, or all if None.

    JAX's pool cannot be resized, so on Linux the process is also confined to that many cores.
    """
    if count is None or count >= available_threads():
        yield
        return
    with ExitStack() as stack:
        if hasattr(os, "sched_setaffinity"):
            cores = os.sched_getaffinity(0)
            stack.callback(_confine, cores)
            _confine(set(sorted(cores)[:count]))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        stack.enter_context(_controller(len(sys.modules)).limit(limits=count))
        _limits.append(count)
        stack.callback(_limits.pop)
        yield


def _confine(cores: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):  # noqa: PTH208
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)
