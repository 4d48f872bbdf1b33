"""Many gradients reduced to their moments. This is the path that is profiled.

The spread between independent groups of draws gives the standard errors. On the CPU every backend is handed
the same NumPy noise, so a variance depends on neither the backend, the block size nor the number of threads.
On a GPU, ordinary noise is drawn on the device.

A run that turns out to have heavy tails starts again, with rare inputs drawn on purpose and weighted down.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError

from ..backends.backend import Backend
from ..bounds.rare_draws import unseen_spread
from ..models.user_errors import UserCodeFailed
from ..setup import Setup
from ..sources import source_for
from ..sources.source import Group
from ..threads import available_threads
from .groups import FEWER_GROUPS, GROUPS, GroupRunner, group_sizes, make_groups
from .importance.cause import Cause, find_cause
from .importance.pilot import Pilots
from .importance.proposal import LARGEST_WEIGHT, Proposal
from .importance.rows import RowPass
from .moments import Estimate, Moments, esn_and_variance, typical_variance
from .reducers import usual_reducer
from .reducers.reducer import NonFiniteGradient, Reducer
from .tails import LargestValues, Tail

FEWEST_DRAWS = 4
FEWEST_TO_JUDGE = 128  # below this, too few groups stand behind a standard error for a verdict to rest on it
FEWEST_TO_NAME = 256  # draws in the pilot that names the cause of a heavy tail
FIRST_DRAWS = 4096  # of a run to a given precision
EARLY_LOOKS = (1 / 8, 1 / 4, 3 / 8, 1 / 2)  # the shares of a run after which it may be given up as heavy
FAILS_FAR_OUT = (NonFiniteGradient, UserCodeFailed)  # what a model may raise where ordinary draws never go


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
    proposal: Proposal | None = None  # from which half of the draws came, if they were weighted

    @property
    def effective_draws(self) -> float:
        """The mean's squared error is at most the variance over this."""
        return self.draws / LARGEST_WEIGHT if self.proposal else self.draws

    @property
    def needs_weights(self) -> bool:
        """Ordinary draws of these gradients would miss much of their variance."""
        return self.heavy_tails or self.proposal is not None


class _Request(NamedTuple):
    """These are the arguments of `Profiler.run`, and any fixed size of its groups."""

    draws: int
    seed: int
    precision: float | None = None
    probes: tuple[Any, Any] = (None, None)
    progress: Callable[[int], None] | None = None
    floor: float = 0.0
    group_size: int | None = None


class Profiler:
    """A profiler draws a source's gradients through a reducer. It can be run any number of times."""

    def __init__(self, reducer: Reducer) -> None:
        self.reducer, self.source, self.setup = reducer, reducer.source, reducer.source.setup
        self.block, self._rows = reducer.block_size, RowPass(self.setup)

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
        proposal: Proposal | None = None,
    ) -> Profile:
        """Make `draws` estimates. With `precision`, stop once the variance's relative error is that small.

        `floor` is a proved lower bound on the variance. An estimate that falls short of it is not precise,
        and nor is one with heavy tails. With a `proposal` the draws are weighted, whatever their tails.
        """
        request, ordinary = _Request(draws, seed, precision, probes, progress, floor), None
        if not self.source.takes_noise or draws < FEWEST_TO_JUDGE:
            return self._sample(request)
        if not (proposal or self.setup.base.heavy_tails or self._rows.has_rare_rows(draws)):
            ordinary = self._sample(request, stop_if_heavy=True)
            if not ordinary.heavy_tails:
                return ordinary
        try:
            return self._sample(request, proposal or self._find_proposal(request))
        except FAILS_FAR_OUT:
            if ordinary is None or ordinary.draws < draws:
                ordinary = self._sample(request)
            return replace(ordinary, heavy_tails=True)

    def run_ordinary(
        self, draws: int, seed: int = 0, probes: tuple[Any, Any] = (None, None), group_size: int | None = None
    ) -> Profile:
        """Make unweighted draws whatever the tails, to be compared with code that draws its own noise."""
        return self._sample(_Request(draws, seed, probes=probes, group_size=group_size))

    def cause(self, profile: Profile, seed: int) -> Cause | None:
        """Say which rare draws carry the variance of a weighted profile."""
        if profile.proposal is None or profile.heavy_tails:
            return None
        try:
            return find_cause(self._pilots(profile.draws, seed, FEWEST_TO_NAME), profile.proposal)
        except FAILS_FAR_OUT:
            return None

    def seconds_per_draw(self, draws: int) -> float:
        """Estimate it from a short trial of the blocks that a run of `draws` would use, once compiled."""
        size, runner = (
            max(min(self.block, group_sizes(draws)[0]), 2),
            GroupRunner(self.reducer, self.block, draws),
        )
        runner.sums(Group(0, 0, 0, size))
        best, count, deadline = math.inf, 2 * available_threads(), time.perf_counter() + 0.25
        while True:
            begin = time.perf_counter()
            deque(runner.all_sums(make_groups(0, 0, 0, [size] * count)), maxlen=0)
            end = time.perf_counter()
            best = min(best, (end - begin) / (size * count))
            if end > deadline or best * draws < 0.1:
                return best
            count *= 2

    def _find_proposal(self, request: _Request) -> Proposal:
        draws = min(request.draws, 4 * FIRST_DRAWS) if request.precision else request.draws
        return self._pilots(draws, request.seed).find_proposal(self._rows.chances(draws))

    def _pilots(self, draws: int, seed: int, fewest: int = 16) -> Pilots:
        size = max(draws // 12, min(fewest, draws // 4))
        return Pilots(self.reducer, self.block, size, group_sizes(draws, fewest=FEWER_GROUPS)[0], seed)

    def _sample(
        self, request: _Request, proposal: Proposal | None = None, stop_if_heavy: bool = False
    ) -> Profile:
        draws, seed, precision, probes, progress, floor, group_size = request
        if draws < FEWEST_DRAWS:
            raise InputError(f"A variance with a standard error needs at least {FEWEST_DRAWS} draws.")
        in_m, in_C, done = Moments(probe=probes[0]), Moments(probe=probes[1]), 0
        wanted = draws if precision is None else min(draws, FIRST_DRAWS)
        runner, largest = GroupRunner(self.reducer, self.block, draws, proposal), LargestValues(draws)
        fewest = FEWER_GROUPS if proposal or self.reducer.groups_at_once else GROUPS
        subsampled = self.setup.sampler is not None

        def tail() -> Tail:
            """Weights spread a large mean gradient out, so a weighted norm is set against the whole ESN."""
            esn, variance = esn_and_variance(in_m, in_C)
            return Tail(largest.values, done, (esn if proposal else variance).value, self.source.dtype)

        while wanted:
            sizes = group_sizes(wanted, group_size, fewest)
            looks = {int(share * len(sizes)) for share in EARLY_LOOKS if stop_if_heavy and not precision}
            with closing(runner.all_sums(make_groups(seed, len(in_m.groups), done, sizes))) as all_sums:
                for sums in all_sums:
                    largest.add(sums.norms)
                    if sums.entropy and not done:
                        in_C.offset = self.setup.in_coordinates(-sums.entropy * self.setup.entropy_gradient)
                    in_m.add(sums.m)
                    in_C.add(sums.C)
                    done += sums.m.count
                    if progress:
                        progress(done)
                    is_a_look = done >= FEWEST_TO_JUDGE and len(in_m.groups) in looks
                    if is_a_look and tail().will_be_heavy(draws, subsampled):
                        break
            esn, variance = esn_and_variance(in_m, in_C)
            if not all(map(math.isfinite, (*esn, *variance))):
                raise NonFiniteGradient("The gradient's squared norm overflows. Rescale the data or q.")
            heavy = done < wanted or self._has_heavy_tails(tail(), variance, floor, proposal)
            if heavy and stop_if_heavy:
                break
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
            proposal=proposal,
        )

    def _has_heavy_tails(
        self, tail: Tail, variance: Estimate, floor: float, proposal: Proposal | None
    ) -> bool:
        """A row or an event that was never drawn leaves no trace in the tail, and shows against a floor."""
        if proposal.misses_the_far_tail(self.source.dtype) if proposal else self.setup.base.heavy_tails:
            return True
        if tail.draws < FEWEST_TO_JUDGE:
            return False
        if self._rows.has_rare_absences(tail.draws):
            return True
        short = variance.value + max(2 * variance.se, floor / 10) < floor
        missed_a_row = short and self.setup.sampler is not None
        one_draw_has_most = variance.se > variance.value / 2
        if missed_a_row or one_draw_has_most or (tail.is_still_heavy if proposal else tail.is_heavy):
            return True
        lacking = math.sqrt(floor) - math.sqrt(variance.value + 4 * variance.se)
        return lacking > 0 and lacking < unseen_spread(self.setup, tail.draws)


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
