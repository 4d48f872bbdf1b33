"""An `Evaluator` gives a model's energies and gradients on all its rows, as NumPy arrays in float64."""

import copy
import math
from collections.abc import Callable
from typing import Self

import numpy as np

from ..arrays import Array, Arrays
from ..backends import find_backend
from ..memory_budget import matrix_fits
from .model import Model


class Evaluator:
    """It runs the model in the model's own framework, `block` points to a call, so that it compiles once."""

    def __init__(self, model: Model, block: int = 4) -> None:
        backend = find_backend(model.home)
        self.model, self.backend, self.block = model, backend, block

        def both(arrays: Arrays, z: Array) -> tuple[Array, Array]:
            return model.energy(backend.xp, arrays, z, None), model.gradient_on(backend, arrays, z, None)

        def in_parameters(arrays: Arrays, z: Array) -> tuple[Array]:
            def total(values: Array) -> Array:
                return model.total_energy(backend.xp, arrays | {"parameters": values}, z, None)

            return backend.grad(total, arrays["parameters"])

        with backend.context():
            self.in_parameters = backend.compile(in_parameters)
            self.arrays, self.both = backend.put(model.arrays), backend.compile(both)
            self.alone = backend.compile(lambda arrays, z: (model.energy(backend.xp, arrays, z, None),))

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return f and ∇f at each row of z."""
        f, g = self._in_blocks(self.both, z)
        return f, g

    def energies(self, z: np.ndarray) -> np.ndarray:
        return self._in_blocks(self.alone, z)[0]

    def with_parameters(self, values: np.ndarray | None) -> Self:
        """Return an evaluator for other values of the model's `free_parameters`, without compiling again."""
        other = copy.copy(self)
        with self.backend.context():
            other.arrays = self.arrays | self.backend.put({} if values is None else {"parameters": values})
        return other

    def parameter_gradient(self, z: np.ndarray) -> np.ndarray:
        """Return the gradient in those values of the energy summed over z, which must fill whole blocks."""
        backend, blocks = self.backend, z.reshape(-1, self.block, self.model.d)
        with backend.context():
            parts = (backend.get(self.in_parameters(self.arrays, backend.put(x))[0]) for x in blocks)
            return sum(parts, np.zeros(1))

    def _in_blocks(self, function: Callable[..., tuple[Array, ...]], z: np.ndarray) -> list[np.ndarray]:
        backend = self.backend
        padded = np.resize(z, (math.ceil(len(z) / self.block), self.block, self.model.d))
        with backend.context():
            results = [list(map(backend.get, function(self.arrays, backend.put(x)))) for x in padded]
        return [np.concatenate(part)[: len(z)] for part in zip(*results, strict=True)]


def block_for(model: Model, points: int) -> int:
    """Choose how many points an `Evaluator` should take at once.

    A block that stays in the cache is twice as fast, but thin products on many rows are slow.
    """
    block = min(max(2**18 // model.width, min(2**22 // model.width, 32), 2), points)
    return 1 << block.bit_length() - 1


def lbfgs_pairs(d: int, unknowns: int) -> int:
    """Choose how many steps L-BFGS remembers. Each holds two vectors, so many dimensions allow fewer."""
    return 25 if matrix_fits(d) else min(max(2**22 // unknowns, 5), 25)
