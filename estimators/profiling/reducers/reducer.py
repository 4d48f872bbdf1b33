"""What a reducer provides to the profiler."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Ops
from ...sources.source import Group, Inputs, Source
from ..moments import Scatter
from ..tails import LargestValues


class NonFiniteGradient(InputError):
    """A draw gave a NaN or infinite gradient."""


class Sums(NamedTuple):
    """This is all that a profile needs to know about some gradients."""

    m: Scatter
    C: Scatter
    entropy: float  # the multiple of the entropy's gradient that is still to be subtracted from each
    norms: np.ndarray  # their squared norms, or the largest of them, from which the tail is judged


class Reducer:
    """A reducer turns a source's gradients into sums, a block at a time. A subclass defines `block_sums`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        with source.context():
            source.prepare_blocks()

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def block_size(self) -> int:
        return self.source.block_size

    @property
    def thread_safe(self) -> bool:
        return self.source.thread_safe

    def inputs(self, group: Group) -> Callable[[int], Inputs]:
        return self.source.inputs(group)

    def block_sums(self, inputs: Inputs) -> Sums:
        raise NotImplementedError

    def group_sums(self, blocks: Iterator[Inputs], start: int, largest: LargestValues) -> Sums:
        """Return the sums of all these blocks, whose first draw is the profile's draw number `start`."""
        total: Sums | None = None
        for inputs in blocks:
            sums = self.block_sums(inputs)
            if not math.isfinite(sums.m.squares + sums.C.squares):
                raise self.non_finite_error(inputs, start)
            largest.add(sums.norms)
            start += sums.m.count
            if total is None:
                total = sums
            else:
                total.m.absorb(sums.m)
                total.C.absorb(sums.C)
        assert total is not None
        return total._replace(norms=largest.values)

    def non_finite_error(self, inputs: Inputs, start: int) -> NonFiniteGradient:
        """Return an error that names the first draw of a block whose gradient is not finite."""
        for i in range(len(inputs.values)):
            sums = self.block_sums(inputs.only(i))
            if not (np.isfinite(sums.m.mean).all() and np.isfinite(sums.C.mean).all()):
                return NonFiniteGradient(self.source.describe_failure(inputs.only(i), start + i))
        return NonFiniteGradient(
            f"The gradient's squared norm overflows {self.source.dtype.name} near draw {start}. "
            "Rescale the data or q."
        )


def mean_and_squares(xp: Ops, x: Array) -> tuple[Array, Array]:
    """Return the mean of these vectors or matrices, and each row's sum of squared distances from it."""
    mean = x.mean(0)
    deviations = (x - mean).reshape(len(x), -1)
    return mean, xp.column_dots(deviations, deviations).reshape(len(mean), -1).sum(1)
