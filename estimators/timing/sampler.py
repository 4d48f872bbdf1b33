"""The one sampler of times. Results are awaited, compiling is kept apart, and rivals take turns."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..profiling.moments import Estimate

Workload = Callable[[int], Any]  # does its job that many times, and returns once the results exist
Key = TypeVar("Key")
TIE = 1.15  # times within this ratio are called a tie, whatever their standard errors
LONGEST_PERIOD = 2.0  # seconds. A longer epoch is timed in part, which may miss the cost of beginning it.


@dataclass(frozen=True)
class Periodic:
    """This workload has a further cost once in each `period` repetitions, as an epoch does."""

    work: Workload
    period: int

    def __call__(self, count: int) -> Any:
        return self.work(count)


def seconds_each(work: Workload, count: int = 1) -> float:
    """Return the seconds that each of `count` repetitions takes."""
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
    """Sample each work's seconds per repetition. They take turns, so a slow spell hits them all.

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
    """Sample one work's seconds per repetition."""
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
    """Return the median, with the standard error that the interquartile range implies."""
    low, median, high = np.percentile(samples, [25, 50, 75])
    return Estimate(float(median), quartile_error(low, high, len(samples)) if len(samples) > 1 else math.nan)


def quartile_error(low: float, high: float, count: int) -> float:
    return float(1.253 * (high - low) / 1.349 / math.sqrt(count))


def tied(a: Estimate, b: Estimate) -> bool:
    """Say whether two times are too close to rank: within `TIE`, or within two standard errors."""
    low, high = sorted((a.value, b.value))
    error = math.hypot(a.se, b.se)
    return high <= TIE * low or high - low <= 2 * error
