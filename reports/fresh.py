"""Measurements that need a process of their own: nothing imported or compiled yet, and a clean heap."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import fields

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.profiling import Profiler
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.timing import Stochastic

from .config import Config
from .problems import prepare


def in_fresh_process(task: str, config: Config) -> dict[str, float]:
    try:
        request = json.dumps({option.name: getattr(config, option.name) for option in fields(config)})
    except TypeError:
        raise InputError(
            f"{task} runs in a new process, so it takes names and files, not Python objects."
        ) from None
    command = [sys.executable, "-P", "-m", __name__, task]
    done = subprocess.run(command, input=request, capture_output=True, text=True, check=False)
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(f"The measuring process ended with status {done.returncode}. {last}")
    return json.loads(done.stdout.splitlines()[-1])


def first_gradient(config: Config) -> dict[str, float]:
    """The clock starts with the data loaded and NumPy imported, which every backend needs alike."""
    _, setup, _ = prepare(config)
    _ = setup.sampler
    begin = time.perf_counter()
    backend = find_backend(config.backend, config.dtype, config.device)
    imported = time.perf_counter()
    with limit_threads(config.threads), backend.context():
        Stochastic.of(setup, backend).call()()
    return {"import_seconds": imported - begin, "compile_seconds": time.perf_counter() - imported}


def memory(config: Config) -> dict[str, float]:
    """What a profile adds to a process that holds the data and has started its framework."""
    _, setup, _ = prepare(config)
    backend = find_backend(config.backend, config.dtype, config.device)
    Profiler(prepare(Config("quadratic", dim=2))[1], backend).run(16)
    with limit_threads(config.threads):
        return {
            "memory_bytes": peak_growth(lambda: Profiler(setup, backend).run(config.draw_count, config.seed))
        }


def peak_growth(work: Callable[[], object]) -> float:
    """Bytes by which resident memory rose during `work`, sampled every millisecond."""
    import psutil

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


if __name__ == "__main__":
    result = {"first-gradient": first_gradient, "memory": memory}[sys.argv[1]](Config(**json.load(sys.stdin)))
    print("\n" + json.dumps(result))
