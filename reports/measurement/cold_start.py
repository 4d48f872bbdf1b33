"""Measurements that are given a process of their own: nothing imported or compiled yet, and a clean heap."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

import psutil

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.drawing import build_shared_tables
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.sources import source_for

from ..options.config import OBJECT_FIELDS, Config
from ..options.preparing import prepare
from ..results.schema import Row
from .entrants import bare_entrant
from .turn import CALL, Entrant, Turn


def first_gradient(config: Config, setup: Setup, turn: Turn) -> list[Entrant]:
    """The clock starts with the data loaded and NumPy imported, which every backend needs alike."""
    _refuse_objects("first-gradient", config)
    build_shared_tables(setup)
    begin = time.perf_counter()
    backend = find_backend(config.backend, config.dtype, config.device)
    imported = time.perf_counter()
    entrant = bare_entrant(source_for(setup, backend), config.seed, (CALL,))
    entrant.workloads[CALL](1)
    once = {"import_seconds": imported - begin, "compile_seconds": time.perf_counter() - imported}
    return [replace(entrant, workloads={}, timed_once=once)]


def memory_growth(config: Config, setup: Setup) -> list[Row]:
    """Measure what a profile adds to a process that holds the data and has started its framework."""
    _refuse_objects("memory", config)
    if config.device != "cpu":
        raise InputError("The memory task measures the process's own memory, and cannot see a GPU's.")
    backend = find_backend(config.backend, config.dtype, config.device)
    Profiler.of(prepare(Config("quadratic", dim=2)).setup, backend).run(16)
    growth = peak_growth(lambda: Profiler.of(setup, backend).run_ordinary(config.draw_count, config.seed))
    return [{"metric": "memory_bytes", "value": growth, "backend": backend.name}]


def _refuse_objects(task: str, config: Config) -> None:
    """Unpickling a model would import its framework before the measuring had begun."""
    if not all(isinstance(getattr(config, name), str | dict | list | tuple) for name in OBJECT_FIELDS):
        raise InputError(f"{task} runs in a new process, so it takes names and files, not Python objects.")


def peak_growth(work: Callable[[], object]) -> float:
    """Return the bytes by which resident memory rose during `work`, sampled every millisecond."""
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
