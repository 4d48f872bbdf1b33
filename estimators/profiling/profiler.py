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

from ..backends import find_backend
from ..backends.backend import Backend
from ..backends.numpy import NumpyRandom
from ..batches import Batch
from ..bounds.rare_draws import unseen_spread
from ..drawing import draw
from ..finished import Host, host_for, seeds_of
from ..refusals import backend_refusal, refuse
from ..setup import Setup
from ..threads import ahead, available_threads, behind, single_threaded_blas
from .moments import Estimate, Moments, RunningScatter, Scatter, dot, esn_and_variance, typical_variance
from .reducers.blocks import block_function, block_size, fixed_arrays, is_summed_on_host
from .tails import LargestValues, is_heavy

GROUPS = 48  # at least this many, given 8 draws for each
FEWEST_DRAWS = 4
FEWEST_TO_JUDGE = 128  # below this, too few groups stand behind a standard error for a verdict to rest on it
Group = tuple[Scatter, Scatter, float, np.ndarray]  # m, C, the entropy's multiple, the largest squared norms
Sums = tuple[Scatter, Scatter, float]
Inputs = tuple[Any, Batch | None]  # a block's noise and batches
WORTH_A_THREAD = 2**15  # numbers in a block's noise


class NonFiniteGradient(InputError):
    """A draw gave a NaN or infinite gradient."""


@dataclass(frozen=True)
class Profile:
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
    """A setup compiled for one backend, to be run any number of times."""

    random = NumpyRandom  # the source of its noise on the CPU

    def __init__(self, setup: Setup, backend: Backend) -> None:
        backend = host_for(setup, backend)
        self.own_noise = isinstance(backend, Host)
        refuse(None if self.own_noise else backend_refusal(setup.model, backend.name))
        self.setup, self.backend, self.block = setup, backend, block_size(setup, backend)
        self.name, self.on_host = backend.name, backend.device == "cpu"
        self.summed_on_host = is_summed_on_host(setup, backend)
        self.in_threads = self.on_host and setup.model.thread_safe and not self.own_noise
        self.source = find_backend("numpy", backend.dtype.name) if self.on_host else backend
        with backend.context():
            self.fixed = backend.put(fixed_arrays(setup, backend))
            self.tables = self.source.put(setup.sampler.tables if setup.sampler else None)
            self.reduce = backend.compile(block_function(setup, backend))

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
        parts, done = (Moments(probe=probes[0]), Moments(probe=probes[1])), 0
        wanted = draws if precision is None else min(draws, 4096)
        largest = LargestValues(draws)
        while wanted:
            groups = self._groups(seed, len(parts[0].groups), done, _group_sizes(wanted, group_size), draws)
            for in_m, in_C, entropy, norms in groups:
                largest.add(norms)
                if entropy and not done:
                    gradient = -entropy * self.setup.entropy_gradient
                    parts[1].offset = self.setup.in_coordinates(gradient)
                parts[0].add(in_m)
                parts[1].add(in_C)
                done += in_m.count
                if progress:
                    progress(done)
            esn, variance = esn_and_variance(*parts)
            if not all(map(math.isfinite, (*esn, *variance))):
                raise NonFiniteGradient("The gradient's squared norm overflows. Rescale the data or q.")
            heavy = self._has_heavy_tails(largest.values, done, variance, floor)
            wanted = _more_draws(variance, done, draws, precision, floor, heavy)
        means, along = (parts[0].mean, parts[1].mean), (parts[0].projection, parts[1].projection)
        split = (*esn_and_variance(parts[0]), *esn_and_variance(parts[1]))
        by_coordinate = np.concatenate([part.variance_by_row for part in parts])
        return Profile(
            done, esn, variance, *split, means, along, heavy, by_coordinate, typical_variance(*parts)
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
        """A short trial with the blocks that a run of `draws` would use, after compiling them."""
        size = max(min(self.block, _group_sizes(draws)[0]), 2)
        self._group((0, 0), 0, size, draws)
        best, count, deadline = math.inf, 2 * available_threads(), time.perf_counter() + 0.25
        while True:
            begin = time.perf_counter()
            deque(self._groups(0, 0, 0, [size] * count, draws), maxlen=0)
            end = time.perf_counter()
            best = min(best, (end - begin) / (size * count))
            if end > deadline or best * draws < 0.1:
                return best
            count *= 2

    def _groups(self, seed: int, first: int, done: int, sizes: list[int], draws: int) -> Iterator[Group]:
        """The groups in order, made on all threads, with only a few in memory at a time."""
        starts = np.cumsum([done, *sizes]).tolist()
        jobs = [((seed, first + i), starts[i], size, draws) for i, size in enumerate(sizes)]
        workers = available_threads() if self.in_threads else 1
        if workers == 1:
            yield from self._groups_in_turn(jobs)
            return
        with single_threaded_blas(), ThreadPoolExecutor(workers) as pool:
            pending: deque[Future[Group]] = deque()
            for job in jobs:
                pending.append(pool.submit(self._group, *job))
                if len(pending) > workers:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _groups_in_turn(self, jobs: list[tuple[tuple[int, int], int, int, int]]) -> Iterator[Group]:
        """The model stays on this thread. Much noise is drawn on another, while the model works."""
        setup = self.setup
        numbers = min(self.block, jobs[0][2]) * setup.particles * setup.width
        if not self.on_host or self.own_noise or numbers < WORTH_A_THREAD or available_threads() == 1:
            yield from (self._group(*job) for job in jobs)
            return
        with closing(ahead(block for job in jobs for block in self._inputs(*job[:3]))) as blocks:
            yield from (self._group(*job, blocks) for job in jobs)

    def _counts(self, size: int) -> list[int]:
        """Of the blocks in a group."""
        block = min(self.block, 1 << size.bit_length() - 1)
        return [min(block, size - offset) for offset in range(0, size, block)]

    def _inputs(self, seed: tuple[int, int], start: int, size: int) -> Iterator[Inputs]:
        next_block = self._noise(seed)
        for count in self._counts(size):
            yield (seeds_of(seed[0], start, count), None) if self.own_noise else next_block(count)
            start += count

    def _group(
        self, seed: tuple[int, int], start: int, size: int, draws: int, drawn: Iterator[Inputs] | None = None
    ) -> Group:
        """`draws` is the most that the whole run may make. Its noise may have been `drawn` elsewhere."""
        largest = LargestValues(draws)
        with self.backend.context():
            blocks = islice(drawn or self._inputs(seed, start, size), len(self._counts(size)))
            total = (self._sum_estimates if self.summed_on_host else self._sum_blocks)(blocks, start, largest)
        return *total, largest.values

    def _sum_blocks(self, blocks: Iterator[Inputs], start: int, largest: LargestValues) -> Sums:
        total: Group | None = None
        for u, batch in blocks:
            part = self._block(u, batch)
            if not math.isfinite(part[0].squares + part[1].squares):
                raise self._non_finite_error(u, batch, start)
            largest.add(part[3])
            start += len(u)
            if total is None:
                total = part
            else:
                total[0].absorb(part[0])
                total[1].absorb(part[1])
        assert total is not None
        return total[:3]

    def _sum_estimates(self, blocks: Iterator[Inputs], start: int, largest: LargestValues) -> Sums:
        sums = RunningScatter(), RunningScatter()

        def add(estimates: list[list[np.ndarray]]) -> None:
            for estimate in estimates:
                for running, part in zip(sums, estimate, strict=True):
                    running.add(part)

        with behind(add, wanted=not self.in_threads) as add_later:
            for u, batch in blocks:
                *parts, entropy = self._reduced(u, batch)
                # A part that never varies is given once.
                estimates = [[part[i % len(part)] for part in parts] for i in range(len(u))]
                norms = np.array([sum(dot(part, part) for part in estimate) for estimate in estimates])
                if not np.isfinite(norms).all():
                    raise self._non_finite_error(u, batch, start)
                largest.add(norms)
                add_later(estimates)
                start += len(u)
        return sums[0].finish(), sums[1].finish(), float(entropy)

    def _noise(self, seed: tuple[int, int]) -> Callable[[int], Inputs]:
        if self.on_host:
            streams: list[Any] = [self.random((*seed, i), self.source.dtype) for i in range(2)]
        else:
            streams = [self.source.random(int(np.random.SeedSequence(seed).generate_state(1)[0] >> 1))] * 2
        return lambda count: draw(self.setup, self.source.xp, self.tables, (count,), *streams)

    def _reduced(self, u: Any, batch: Batch | None) -> list[np.ndarray]:
        if self.on_host:
            u, batch = self.backend.put(u), self.backend.put(batch)
        return [*map(self.backend.get, self.reduce(self.fixed, u, batch))]

    def _block(self, u: Any, batch: Batch | None) -> Group:
        m, m_squares, C, C_squares, entropy, norms = self._reduced(u, batch)
        return Scatter(len(u), m, m_squares), Scatter(len(u), C, C_squares), float(entropy), norms

    def _non_finite_error(self, u: Any, batch: Batch | None, start: int) -> NonFiniteGradient:
        """Name the first draw of a block whose gradient is not finite."""
        for i in range(len(u)):
            rows = None if batch is None else Batch(batch.rows[i : i + 1], batch.weights[i : i + 1])
            found = self._reduced(u[i : i + 1], rows)
            parts = found[0], found[1 if self.summed_on_host else 2]
            if all(np.isfinite(part).all() for part in parts):
                continue
            if self.own_noise:
                return NonFiniteGradient(
                    f"{self.setup.estimator.name} gave a NaN or infinite gradient with the seed {u[i]}."
                )
            noise = self.source.get(u[i])[..., : self.setup.width]
            shown = [_show(x) for x in (noise, self.setup.point.sample(noise))]
            where = "" if rows is None else f", on rows {_show(self.source.get(rows.rows).astype(int))}"
            return NonFiniteGradient(
                f"Draw {start + i} gave a NaN or infinite gradient: u = {shown[0]}, z = {shown[1]}{where}. "
                "The log density must be finite and differentiable at every z."
            )
        return NonFiniteGradient(
            f"The gradient's squared norm overflows {self.backend.dtype.name} near draw {start}. "
            "Rescale the data or q."
        )


def _show(x: np.ndarray) -> str:
    text = np.array2string(x[0] if len(x) == 1 else x, precision=6, threshold=40, separator=", ")
    return " ".join(text.split())


def _group_sizes(draws: int, size: int | None = None) -> list[int]:
    """Equal powers of two, with the rest in the last: a compiled backend then sees few shapes."""
    size = size or 1 << max(draws // GROUPS, min(8, draws // 16), 2).bit_length() - 1
    count, rest = divmod(draws, size)
    return [size] * (count - 1) + [size + rest]


def is_below_floor(variance: Estimate, floor: float) -> bool:
    """Whether the draws have missed rare large gradients, which leaves a variance and its error too small."""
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
