"""Adam on −ELBO with averaged iterates, as pure functions from one state to the next."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Arrays, Ops, Random, unbuffered
from ..backends.numpy import OPS
from ..sources.source import Source
from ..variational.coordinates import from_scale, to_scale
from ..variational.point import Point

BETA1, BETA2, EPSILON = 0.9, 0.99, 1e-8  # a short memory: the first gradients dwarf the later ones
DECAY = 10  # the step size at step t is the first one over √(1 + t/DECAY)
AVERAGING = 4  # iterate t has a weight of about t⁴ in the average, so the early ones are forgotten
# Joining m and C saves calls. For a larger C, XLA joins them on several threads, at up to 40 times the cost.
MOST_JOINED = 2**14


class AdamArrays(NamedTuple):
    """Each is one array with m's entries and then C's or, if C is large, a pair of arrays."""

    parameters: Array
    first_moment: Array
    second_moment: Array
    average: Array


class AdamState(NamedTuple):
    steps: Array
    arrays: AdamArrays
    memory: Arrays  # what the source's steps carry from one to the next
    place: Any  # that of the next step in its epoch


class Constants(NamedTuple):
    """Every step reads these arrays. They are arguments, so that they are not compiled into the loop."""

    data: Any
    diagonal: Array  # this is 1 on C's diagonal, and 0 elsewhere
    off_diagonal: Array


class Adam:
    """JAX compiles these steps. NumPy and PyTorch update their arrays in place, a band of C at a time, so
    that each band stays in the cache and the zeros of a triangle are skipped.
    """

    def __init__(self, source: Source) -> None:
        self.setup, self.backend = setup, backend = source.setup, source.loop_backend
        self.diagonal = setup.family.from_diagonal(OPS, np.ones(setup.model.d))
        self.bands = setup.family.bands(setup.packed.shape, backend.band)
        self.joined = len(self.bands) == 1 and setup.packed.size <= MOST_JOINED
        with source.context():
            self.gradients = source.training_steps()
            self.constants = Constants(
                self.gradients.data, *map(backend.put, (self.diagonal, 1 - self.diagonal))
            )

    def init(self) -> AdamState:
        setup = self.setup
        x = np.concatenate([setup.m, from_scale(setup.family, setup.coordinates, setup.packed).ravel()])
        put, values = self.backend.put, (x, np.zeros_like(x), np.zeros_like(x), x.copy())
        arrays = AdamArrays(*(put(x) if self.joined else tuple(map(put, self.split(x))) for x in values))
        return AdamState(0.0, arrays, self.gradients.initial_memory(), 0)

    def step(self, random: Random, state: AdamState, size: float, constants: Constants) -> AdamState:
        """A step of size 0 costs as much as any other, and changes neither q nor the memory."""
        xp, t, (m, C) = self.backend.xp, state.steps + 1, self._m_and_C(state, constants)
        in_m, in_C, memory = self.gradients.gradient(
            random, m, C, constants.data, state.memory, state.place, size != 0
        )
        if self.joined:
            arrays = _update(xp, t, size, xp.concatenate([in_m, in_C.reshape(-1)]), *state.arrays)
            return AdamState(t, arrays, memory, state.place)
        of_m, of_C = zip(*state.arrays, strict=True)
        new_m = _update(xp, t, size, in_m, *of_m)
        if len(self.bands) == 1:
            pairs = zip(new_m, _update(xp, t, size, in_C, *of_C), strict=True)
            return AdamState(t, AdamArrays(*pairs), memory, state.place)
        with unbuffered():
            for band in self.bands:
                _update(xp, t, size, in_C[band], *(each[band] for each in of_C))
        return AdamState(t, state.arrays, memory, state.place)

    def begin_epoch(self, random: Random, state: AdamState, size: float, constants: Constants) -> AdamState:
        m, C = self._m_and_C(state, constants)
        memory = self.gradients.begin_epoch(random, m, C, constants.data, state.memory, size != 0)
        return state._replace(memory=memory)

    def split(self, array: Array) -> tuple[Array, Array]:
        """Return views of the entries that belong to m and to C."""
        if isinstance(array, tuple):
            return array
        d = self.setup.model.d
        return array[:d], array[d:].reshape(self.setup.packed.shape)

    def to_numpy(self, array: Array) -> np.ndarray:
        """Return a copy of one of the `AdamArrays`, as one vector."""
        return np.concatenate([self.backend.get(part).ravel() for part in self.split(array)])

    def _m_and_C(self, state: AdamState, constants: Constants) -> tuple[Array, Array]:
        setup, (m, raw), (_, diagonal, off) = self.setup, self.split(state.arrays.parameters), constants
        return m, to_scale(self.backend.xp, setup.family, setup.coordinates, raw, diagonal, off)

    def point(self, parameters: Array) -> Point | None:
        """Return the q that has these parameters, or None if it is not finite."""
        setup, x = self.setup, self.to_numpy(parameters)
        m, raw = self.split(x)
        with np.errstate(all="ignore"):
            C = to_scale(OPS, setup.family, setup.coordinates, raw, self.diagonal, 1 - self.diagonal)
        return Point(setup.family, m, C) if np.isfinite(x).all() and np.isfinite(C).all() else None


def _update(
    xp: Ops, t: Array, size: float, g: Array, x: Array, first: Array, second: Array, average: Array
) -> AdamArrays:
    """Return the arrays after step t, whose gradient is g. NumPy and PyTorch overwrite the old ones."""
    first, second = xp.lerp(first, g, 1 - BETA1), xp.lerp(second, g * g, 1 - BETA2)
    root = xp.sqrt(second)
    root += EPSILON
    rate = size * ((1 - BETA2**t) / (1 + t / DECAY)) ** 0.5 / (1 - BETA1**t)
    x = xp.add_ratio(x, -rate, first, root)
    return AdamArrays(x, first, second, xp.lerp(average, x, (AVERAGING + 1) / (t + AVERAGING)))
