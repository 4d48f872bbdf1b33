"""Many gradients reduced to their moments. This is the path that is profiled.

Draws are made in groups, each from its own seed, and the spread between groups gives the standard
errors. On the CPU every backend is handed the same NumPy noise, so a variance depends on neither
the backend, the block size nor the number of threads. On a GPU the noise is drawn on the device.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError

from ..backends.backend import Backend
from ..bounds.rare_draws import unseen_spread
from ..setup import Setup
from ..sources import source_for
from ..sources.source import Group, Inputs, power_of_two_below
from ..threads import ahead, available_threads, single_threaded_blas
from .moments import Estimate, Moments, esn_and_variance, typical_variance
from .reducers import usual_reducer
from .reducers.reducer import NonFiniteGradient, Reducer, Sums
from .tails import LargestValues, is_heavy

GROUPS = 48  # at least this many, given 8 draws for each
FEWEST_DRAWS = 4
FEWEST_TO_JUDGE = 128  # below this, too few groups stand behind a standard error for a verdict to rest on it
WORTH_A_THREAD = 2**15  # numbers in a block's noise


@dataclass(frozen=True)
class Profile:
    """These are the moments of a source's gradients. ESN is the expected squared norm."""

    draws: int
    esn: Estimate
    variance: Estimate
    esn_m: Estimate
    variance_m: Estimate
    esn_C: Estimate
    variance_C: Estimate
    mean: tuple[np.ndarray, np.ndarray]  # C's part packed
    projections: tuple[Estimate, Estimate]  # of the mean's parts on the probes
    heavy_tails: bool  # if so, the standard errors cannot be trusted
    by_coordinate: np.ndarray  # (4, d): the variance in m and its error, then those of the row of C
    typical_variance: Estimate  # within one group of draws


class Profiler:
    """A profiler draws a source's gradients through a reducer. It can be run any number of times."""

    def __init__(self, reducer: Reducer) -> None:
        self.reducer, self.source, self.setup = reducer, reducer.source, reducer.source.setup
        self.block = reducer.block_size

    @classmethod
    def of(cls, setup: Setup, backend: Backend) -> "Profiler":
        return cls(usual_reducer(source_for(setup, backend)))

    def run(
        self,
        draws: int,
        seed: int = 0,
        precision: float | None = None,
        probes: tuple[Any, Any] = (None, None),
        progress: Callable[[int], None] | None = None,
        floor: float = 0.0,
        group_size: int | None = None,
    ) -> Profile:
        """Make `draws` estimates. With `precision`, stop once the variance's relative error is that small.

        `floor` is a proved lower bound on the variance. An estimate that falls short of it is not precise,
        and nor is one with heavy tails.
        """
        if draws < FEWEST_DRAWS:
            raise InputError(f"A variance with a standard error needs at least {FEWEST_DRAWS} draws.")
        in_m, in_C, done = Moments(probe=probes[0]), Moments(probe=probes[1]), 0
        wanted = draws if precision is None else min(draws, 4096)
        largest = LargestValues(draws)
        while wanted:
            groups = _groups(seed, len(in_m.groups), done, _group_sizes(wanted, group_size))
            for sums in self._all_sums(groups, draws):
                largest.add(sums.norms)
                if sums.entropy and not done:
                    in_C.offset = self.setup.in_coordinates(-sums.entropy * self.setup.entropy_gradient)
                in_m.add(sums.m)
                in_C.add(sums.C)
                done += sums.m.count
                if progress:
                    progress(done)
            esn, variance = esn_and_variance(in_m, in_C)
            if not all(map(math.isfinite, (*esn, *variance))):
                raise NonFiniteGradient("The gradient's squared norm overflows. Rescale the data or q.")
            heavy = self._has_heavy_tails(largest.values, done, variance, floor)
            wanted = _more_draws(variance, done, draws, precision, floor, heavy)
        return Profile(
            done,
            esn,
            variance,
            *esn_and_variance(in_m),
            *esn_and_variance(in_C),
            mean=(in_m.mean, in_C.mean),
            projections=(in_m.projection, in_C.projection),
            heavy_tails=heavy,
            by_coordinate=np.concatenate([in_m.variance_by_row, in_C.variance_by_row]),
            typical_variance=typical_variance(in_m, in_C),
        )

    def _has_heavy_tails(self, largest: np.ndarray, draws: int, variance: Estimate, floor: float) -> bool:
        """A row or an event that was never drawn leaves no trace in the tail, and shows against a floor."""
        if self.setup.base.heavy_tails:
            return True
        short = variance.value + max(2 * variance.se, floor / 10) < floor
        missed_a_row = short and self.setup.sampler is not None
        if draws < FEWEST_TO_JUDGE:
            return False
        one_draw_has_most = variance.se > variance.value / 2
        if missed_a_row or one_draw_has_most or is_heavy(largest, draws):
            return True
        lacking = math.sqrt(floor) - math.sqrt(variance.value + 4 * variance.se)
        return lacking > 0 and lacking < unseen_spread(self.setup, draws)

    def seconds_per_draw(self, draws: int) -> float:
        """Estimate it from a short trial of the blocks that a run of `draws` would use, once compiled."""
        size = max(min(self.block, _group_sizes(draws)[0]), 2)
        self._sums(Group(0, 0, 0, size), draws)
        best, count, deadline = math.inf, 2 * available_threads(), time.perf_counter() + 0.25
        while True:
            begin = time.perf_counter()
            deque(self._all_sums(_groups(0, 0, 0, [size] * count), draws), maxlen=0)
            end = time.perf_counter()
            best = min(best, (end - begin) / (size * count))
            if end > deadline or best * draws < 0.1:
                return best
            count *= 2

    def _all_sums(self, groups: list[Group], draws: int) -> Iterator[Sums]:
        """Yield each group's sums in order, with only a few in memory at a time."""
        threads, setup = available_threads(), self.setup
        much_noise = min(self.block, groups[0].size) * setup.particles * setup.width >= WORTH_A_THREAD
        if threads > 1 and self.reducer.thread_safe:
            yield from self._in_threads(groups, draws, threads)
        elif threads > 1 and much_noise and self.source.backend.device == "cpu":
            # The model stays on this thread, and its next inputs are drawn on another meanwhile.
            with closing(ahead(inputs for group in groups for inputs in self._inputs(group))) as blocks:
                yield from (self._sums(group, draws, blocks) for group in groups)
        else:
            yield from (self._sums(group, draws) for group in groups)

    def _in_threads(self, groups: list[Group], draws: int, threads: int) -> Iterator[Sums]:
        with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[Sums]] = deque()
            for group in groups:
                pending.append(pool.submit(self._sums, group, draws))
                if len(pending) > threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _block_sizes(self, group: Group) -> list[int]:
        block = min(self.block, power_of_two_below(group.size))
        return [min(block, group.size - offset) for offset in range(0, group.size, block)]

    def _inputs(self, group: Group) -> Iterator[Inputs]:
        return map(self.reducer.inputs(group), self._block_sizes(group))

    def _sums(self, group: Group, draws: int, drawn: Iterator[Inputs] | None = None) -> Sums:
        """`draws` is the most that the whole run may make. The inputs may have been `drawn` elsewhere."""
        with self.source.context():
            blocks = islice(drawn or self._inputs(group), len(self._block_sizes(group)))
            return self.reducer.group_sums(blocks, group.start, LargestValues(draws))


def _groups(seed: int, first: int, done: int, sizes: list[int]) -> list[Group]:
    """Return groups of these sizes, which follow `first` earlier groups that hold `done` draws."""
    starts = np.cumsum([done, *sizes]).tolist()
    return [Group(seed, first + i, starts[i], size) for i, size in enumerate(sizes)]


def _group_sizes(draws: int, size: int | None = None) -> list[int]:
    """The sizes are equal powers of two, with the rest in the last, so a compiler sees few shapes."""
    size = size or power_of_two_below(max(draws // GROUPS, min(8, draws // 16), 2))
    count, rest = divmod(draws, size)
    return [size] * (count - 1) + [size + rest]


def is_below_floor(variance: Estimate, floor: float) -> bool:
    """Say whether the draws have missed rare large gradients, so that the variance is too small."""
    return variance.value + 5 * variance.se < 0.9 * floor


def _more_draws(
    variance: Estimate, done: int, cap: int, precision: float | None, floor: float, heavy_tails: bool
) -> int:
    if precision is None or cap - done < FEWEST_DRAWS:
        return 0
    if is_below_floor(variance, floor):
        return min(cap - done, 15 * done)
    if heavy_tails:
        return min(cap - done, 3 * done)
    if variance.se <= precision * variance.value:
        return 0
    excess = min(variance.se / variance.value / precision, 4.0)
    return min(cap - done, max(int(done * (1.1 * excess**2 - 1)), 1024))
