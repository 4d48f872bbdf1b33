"""How time and memory grow with the dimension, the draws and the rows. It takes about two minutes.

python benchmarks/scripts/scale.py
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from gradnoise.datasets import Dataset, synthetic
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.measuring.profiler import Profiler
from gradnoise.estimators.models.likelihoods import regression
from gradnoise.estimators.setup import Setup
from gradnoise.reports.measurement.cold_start import in_new_process, memory_growth, peak_growth
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        begin = time.perf_counter()
        work()
        times.append(time.perf_counter() - begin)
    return min(times)


def all_bounds(data: Dataset) -> None:
    """The model, its mode, the optimal sampling weights with their alias table, and every bound."""
    setup = Setup(regression(data), np.zeros(50), 0.1 * np.eye(50), sampling="optimal-matrix", batch_size=8)
    assert setup.sampler and setup.sampler.tables and theory(setup).bounds


def rows() -> None:
    for model in ("logistic", "linear"):
        small, large = (synthetic(count, 49, model=model) for count in (100_000, 1_000_000))
        begin = time.perf_counter()
        growth = peak_growth(partial(all_bounds, large))
        taken = time.perf_counter() - begin
        print(
            f"Bounds and weights, {model}, N = 1,000,000, d = 50: {taken:.1f} s, "
            f"{taken / seconds(partial(all_bounds, small), 3):.1f} times that for a tenth of the rows; "
            f"memory grew by {growth / large.X.nbytes:.2f} times the data's"
        )


def profiles() -> None:
    def run(draws: int, rows: int) -> float:
        profiler = Profiler(prepare(Config("synthetic", rows=rows, dim=50)).setup, find_backend("numpy"))
        return seconds(partial(profiler.run, draws), 3)

    base = run(10_000, 2000)
    print(f"Ten times the draws: {run(100_000, 2000) / base:.1f} times the time")
    print(f"Ten times the rows: {run(10_000, 20_000) / base:.1f} times the time")
    for backend in ("numpy", "jax", "torch"):
        config = Config("synthetic", dim=2048, draws=10_000, backend=backend)
        print(f"Dense d = 2,048 on {backend}: {in_new_process('memory', memory_growth, config) / 1e6:.0f} MB")


if __name__ == "__main__":
    rows()
    profiles()
