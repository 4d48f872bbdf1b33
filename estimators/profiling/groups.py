"""Draws are made in groups, each from its own seed, so that the groups can be made in any order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ..sources.source import Group, Inputs, power_of_two_below
from ..threads import ahead, available_threads, single_threaded_blas
from .importance.proposal import Proposal
from .reducers.reducer import Reducer, Sums
from .tails import LargestValues

GROUPS = 48  # at least this many, given 8 draws for each
FEWER_GROUPS = 32  # if a group needs more draws: to divide by the sum of their weights, or to fill one call
WORTH_A_THREAD = 2**15  # numbers in a block's noise


def group_sizes(draws: int, size: int | None = None, fewest: int = GROUPS) -> list[int]:
    """The sizes are equal powers of two, with the rest in the last, so a compiler sees few shapes."""
    size = size or power_of_two_below(max(draws // fewest, min(8, draws // 16), 2))
    count, rest = divmod(draws, size)
    return [size] * (count - 1) + [size + rest]


def make_groups(seed: int, first: int, done: int, sizes: list[int]) -> list[Group]:
    """Return groups of these sizes, which follow `first` earlier groups that hold `done` draws."""
    starts = np.cumsum([done, *sizes]).tolist()
    return [Group(seed, first + i, starts[i], size) for i, size in enumerate(sizes)]


@dataclass(frozen=True)
class GroupRunner:
    """It draws each group's inputs a block at a time, and has a reducer sum their gradients."""

    reducer: Reducer
    block: int
    draws: int  # the most that the whole run may make
    proposal: Proposal | None = None

    def all_sums(self, groups: list[Group]) -> Generator[Sums, None, None]:
        """Yield each group's sums in order, with only a few in memory at a time."""
        threads, setup = available_threads(), self.reducer.source.setup
        much_noise = min(self.block, groups[0].size) * setup.particles * setup.width >= WORTH_A_THREAD
        each: Any = partial(_in_threads, threads) if threads > 1 and self.reducer.thread_safe else map
        if count := self.reducer.groups_at_once:
            block = min(self.block, power_of_two_below(groups[0].size))
            batches = [groups[start : start + count] for start in range(0, len(groups), count)]
            for sums in each(lambda batch: self.reducer.whole_groups(batch, block), batches):
                yield from sums
        elif each is not map:
            yield from each(self.sums, groups)
        elif threads > 1 and much_noise and self.reducer.source.backend.device == "cpu":
            # The model stays on this thread, and its next inputs are drawn on another meanwhile.
            with closing(ahead(inputs for group in groups for inputs in self._inputs(group))) as blocks:
                yield from (self.sums(group, blocks) for group in groups)
        else:
            yield from map(self.sums, groups)

    def sums(self, group: Group, drawn: Iterator[Inputs] | None = None) -> Sums:
        """Return one group's sums. Its inputs may have been `drawn` elsewhere."""
        with self.reducer.source.context():
            blocks = islice(drawn or self._inputs(group), len(self._block_sizes(group)))
            return self.reducer.group_sums(blocks, group.start, LargestValues(self.draws))

    def _block_sizes(self, group: Group) -> list[int]:
        block = min(self.block, power_of_two_below(group.size))
        return [min(block, group.size - offset) for offset in range(0, group.size, block)]

    def _inputs(self, group: Group) -> Iterator[Inputs]:
        reducer, proposal = self.reducer, self.proposal
        draw = proposal.inputs(group, reducer.source.dtype) if proposal else reducer.inputs(group)
        return map(draw, self._block_sizes(group))


def _in_threads(threads: int, function: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
    with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Any]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
