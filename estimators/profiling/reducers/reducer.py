"""What a reducer provides to the profiler."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Ops, dot_each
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
    in_m: np.ndarray | None = None  # each gradient's part in m, for a block of weighted draws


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

    @property
    def groups_at_once(self) -> int:
        """If this is not 0, the profiler asks `whole_groups` for so many at a time, and draws no blocks."""
        return 0

    def whole_groups(self, groups: list[Group], block: int) -> list[Sums]:
        raise NotImplementedError

    def inputs(self, group: Group) -> Callable[[int], Inputs]:
        return self.source.inputs(group)

    def block_sums(self, inputs: Inputs) -> Sums:
        raise NotImplementedError

    def group_sums(self, blocks: Iterator[Inputs], start: int, largest: LargestValues) -> Sums:
        """Return the sums of all these blocks, whose first draw is the profile's draw number `start`."""
        total = self._total(blocks, start, lambda sums: largest.add(sums.norms))
        return total._replace(norms=largest.values, in_m=None)

    def sums_with_each(self, inputs: Inputs, block: int) -> Sums:
        """Return the sums of some weighted inputs, with the norm and the part in m of every gradient."""
        each: list[tuple[Any, Any]] = []
        blocks = (inputs.part(start, block) for start in range(0, len(inputs.values), block))
        with self.source.context():
            total = self._total(blocks, 0, lambda sums: each.append((sums.norms, sums.in_m)))
        norms, in_m = map(np.concatenate, zip(*each, strict=True))
        return total._replace(norms=norms, in_m=in_m)

    def _total(self, blocks: Iterator[Inputs], start: int, look_at: Callable[[Sums], None]) -> Sums:
        total: Sums | None = None
        for inputs in blocks:
            sums = self.block_sums(inputs)
            if not math.isfinite(sums.m.squares + sums.C.squares):
                raise self.non_finite_error(inputs, start)
            look_at(sums)
            start += sums.m.count
            if total is None:
                total = sums
            else:
                total.m.absorb(sums.m)
                total.C.absorb(sums.C)
        assert total is not None
        return total

    def non_finite_error(self, inputs: Inputs, start: int) -> NonFiniteGradient:
        """Return an error that names the first draw of a block whose gradient is not finite."""
        if inputs.weights is not None:
            return NonFiniteGradient("A draw from far in the tails gave a NaN or infinite gradient.")
        for i in range(len(inputs.values)):
            sums = self.block_sums(inputs.part(i))
            if not (np.isfinite(sums.m.mean).all() and np.isfinite(sums.C.mean).all()):
                return NonFiniteGradient(self.source.describe_failure(inputs.part(i), start + i))
        return NonFiniteGradient(
            f"The gradient's squared norm overflows {self.source.dtype.name} near draw {start}. "
            "Rescale the data or q."
        )


def mean_and_squares(xp: Ops, x: Array, roots: Array | None = None) -> tuple[Array, Array]:
    """Return the mean of these vectors or matrices, and each row's sum of squared distances from it.

    `roots` are the square roots of any weights, which must sum to 1.
    """
    if len(x) == 1:  # a part that never varies is given only once
        roots = None
    mean = x.mean(0) if roots is None else (roots @ scaled(x, roots).reshape(len(x), -1)).reshape(x.shape[1:])
    deviations = scaled(x - mean, roots).reshape(len(x), -1)
    return mean, xp.column_dots(deviations, deviations).reshape(len(mean), -1).sum(1)


def scaled(x: Array, roots: Array | None) -> Array:
    """Multiply each gradient by the root of its weight. Its square then fits, however vast the gradient."""
    return x if roots is None else x * roots.reshape(-1, *[1] * (x.ndim - 1))


def squared_norms(xp: Ops, x: Array, roots: Array | None) -> Array:
    x = scaled(x, roots)
    return dot_each(xp, x, x)


def sums_of(inputs: Inputs, reduce: Callable[[Any], Sequence[Any]]) -> Sums:
    """Return a block's sums. `reduce` takes the `roots` of its weights, or None, and gives their parts."""
    count = len(inputs.values)
    if inputs.weights is None:
        m, m_squares, C, C_squares, entropy, norms, *_ = reduce(None)
        return Sums(Scatter(count, m, m_squares), Scatter(count, C, C_squares), float(entropy), norms)
    total = float(inputs.weights.sum())
    m, m_squares, C, C_squares, entropy, norms, in_m = reduce(np.sqrt(inputs.weights / total))
    parts = Scatter(count, m, total * m_squares, total), Scatter(count, C, total * C_squares, total)
    return Sums(*parts, float(entropy), total * norms, in_m)
