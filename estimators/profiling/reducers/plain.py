"""Reducers that take whole gradients in NumPy arrays, and so serve any source."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ...backends.numpy import OPS
from ...sources.source import Inputs
from ...threads import behind
from ..moments import RunningScatter, dot
from ..tails import LargestValues
from .reducer import Reducer, Sums, mean_and_squares, squared_norms, sums_of


class PlainReducer(Reducer):
    def block_sums(self, inputs: Inputs) -> Sums:
        in_m, in_C, entropy = self.source.gradients(inputs)

        def reduce(roots: np.ndarray | None) -> tuple[Any, ...]:
            norms = squared_norms(OPS, in_m, roots) + squared_norms(OPS, in_C, roots)
            parts = (*mean_and_squares(OPS, in_m, roots), *mean_and_squares(OPS, in_C, roots))
            return *parts, entropy, norms, in_m

        return sums_of(inputs, reduce)


class RunningReducer(PlainReducer):
    """It adds up long gradients one by one. A block holds so few that reducing it would only add passes."""

    def group_sums(self, blocks: Iterator[Inputs], start: int, largest: LargestValues) -> Sums:
        first = next(blocks)
        blocks, m, C = chain([first], blocks), RunningScatter(), RunningScatter()
        if first.weights is not None:  # its first gradient may be vast, and no origin for the rest
            return super().group_sums(blocks, start, largest)

        def add(gradients: list[list[np.ndarray]]) -> None:
            for in_m, in_C in gradients:
                m.add(in_m)
                C.add(in_C)

        with behind(add, wanted=not self.thread_safe) as add_later:
            for inputs in blocks:
                block = self.source.gradients(inputs)
                gradients = [
                    [part[i % len(part)] for part in (block.m, block.C)] for i in range(len(inputs.values))
                ]
                norms = np.array([sum(dot(part, part) for part in gradient) for gradient in gradients])
                if not np.isfinite(norms).all():
                    raise self.non_finite_error(inputs, start)
                largest.add(norms)
                add_later(gradients)
                start += len(gradients)
        return Sums(m.finish(), C.finish(), block.entropy, largest.values)
