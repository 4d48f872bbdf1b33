"""NumPy's own normal variates, to within rounding, with the generator's state kept in registers.

NumPy runs the ziggurat of Marsaglia and Tsang (2000), with 256 layers, on the bits of SFC64.
"""

import math
from functools import cached_property

import numpy as np
from numba import njit, uint64

from ....arrays import Shape
from ....backends.numpy import NumpyRandom

EDGE = 3.6541528853610088  # where the tail begins


def _layers() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each layer: the width of a step in 52 bits, the steps that lie under the curve, and its height."""
    height = math.exp(-EDGE * EDGE / 2)
    area = EDGE * height + math.sqrt(math.pi / 2) * math.erfc(EDGE / math.sqrt(2))
    edges = [EDGE]
    while len(edges) < 255:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    widths = np.array([area / height, *edges[::-1]])
    inside = np.array([EDGE, 0, *widths[1:-1]]) / widths * 2.0**52
    return widths / 2.0**52, inside.astype(np.int64), np.array([1, *np.exp(-(widths[1:] ** 2) / 2)])


STEPS, INSIDE, HEIGHTS = _layers()
SIGNED_STEPS = np.concatenate([STEPS, -STEPS])  # the ninth bit is the sign
State = tuple[int, int, int, int]


@njit(inline="always")
def _bits(state: State) -> tuple[int, State]:
    a, b, c, counter = state
    bits = a + b + counter
    rotated = (c << uint64(24)) | (c >> uint64(40))
    return bits, (b ^ (b >> uint64(11)), c + (c << uint64(3)), rotated + bits, counter + uint64(1))


@njit(inline="always")
def _uniform(state: State) -> tuple[float, State]:
    bits, state = _bits(state)
    return np.int64(bits >> uint64(11)) / 2.0**53, state


@njit(cache=True)
def _beyond_the_core(layer: int, steps: int, x: float, state: State) -> tuple[float, State]:
    """The variate, or NaN if this try is rejected."""
    if layer:
        share, state = _uniform(state)
        height = (HEIGHTS[layer - 1] - HEIGHTS[layer]) * share + HEIGHTS[layer]
        return x if height < math.exp(-x * x / 2) else math.nan, state
    while True:
        first, state = _uniform(state)
        second, state = _uniform(state)
        excess = -math.log1p(-first) / EDGE
        if -2 * math.log1p(-second) > excess * excess:
            return -(EDGE + excess) if steps & 256 else EDGE + excess, state


@njit(cache=True, nogil=True)
def _fill(saved: np.ndarray, out: np.ndarray) -> None:
    state = saved[0], saved[1], saved[2], saved[3]
    for place in range(len(out)):
        while True:
            bits, state = _bits(state)
            layer, steps = bits & uint64(255), np.int64((bits >> uint64(9)) & uint64(2**52 - 1))
            x = steps * SIGNED_STEPS[bits & uint64(511)]
            if steps < INSIDE[layer]:
                break
            x, state = _beyond_the_core(np.int64(layer), steps, x, state)
            if not math.isnan(x):
                break
        out[place] = x
    saved[0], saved[1], saved[2], saved[3] = state


class FusedRandom(NumpyRandom):
    """In float64 alone."""

    @cached_property
    def _state(self) -> np.ndarray:
        return self._stream(0).bit_generator.state["state"]["state"].copy()

    def normal(self, shape: Shape) -> np.ndarray:
        out = np.empty(shape)
        _fill(self._state, out.reshape(-1))
        return out
