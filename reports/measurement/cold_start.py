"""Measurements that need a process of their own: nothing imported or compiled yet, and a clean heap."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

import loky
import psutil

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.drawing import build_shared_tables
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.timing.sampler import TimedGradient

from ..options.config import OBJECT_FIELDS, Config
from ..options.preparing import prepare

T = TypeVar("T")


def in_new_process(task: str, measure: Callable[[Config], T], config: Config) -> T:
    """`measure(config)`, in a process that is started for it. loky needs no `__main__` guard in a script."""
    if not all(isinstance(getattr(config, name), str | dict | list | tuple) for name in OBJECT_FIELDS):
        # Unpickling a model would import its framework before the clock had started.
        raise InputError(f"{task} runs in a new process, so it takes names and files, not Python objects.")
    with loky.ProcessPoolExecutor(max_workers=1) as process:
        return process.submit(measure, config).result()


def first_gradient(config: Config) -> dict[str, float]:
    """The clock starts with the data loaded and NumPy imported, which every backend needs alike."""
    setup = prepare(config).setup
    build_shared_tables(setup)
    begin = time.perf_counter()
    backend = find_backend(config.backend, config.dtype, config.device)
    imported = time.perf_counter()
    with limit_threads(config.threads), backend.context():
        TimedGradient.of(setup, backend).call()()
    return {"import_seconds": imported - begin, "compile_seconds": time.perf_counter() - imported}


def memory_growth(config: Config) -> float:
    """The bytes that a profile adds to a process that holds the data and has started its framework."""
    setup = prepare(config).setup
    backend = find_backend(config.backend, config.dtype, config.device)
    Profiler(prepare(Config("quadratic", dim=2)).setup, backend).run(16)
    with limit_threads(config.threads):
        return peak_growth(lambda: Profiler(setup, backend).run(config.draw_count, config.seed))


def peak_growth(work: Callable[[], object]) -> float:
    """Bytes by which resident memory rose during `work`, sampled every millisecond."""
    process, done = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.001):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return float(max(peak, process.memory_info().rss) - before)
