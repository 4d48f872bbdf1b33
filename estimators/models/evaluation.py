"""A model's energies and gradients on all its rows, in float64, from and to NumPy arrays."""

import math

import numpy as np

from ..arrays import Array, Arrays
from ..backends import find_backend
from .model import Model


class Evaluator:
    """It runs the model in the model's own framework, `block` points to a call, so that it compiles once."""

    def __init__(self, model: Model, block: int = 4) -> None:
        backend = find_backend(model.backends[0])
        self.model, self.backend, self.block = model, backend, block

        def both(arrays: Arrays, z: Array) -> tuple[Array, Array]:
            return model.energy(backend.xp, arrays, z, None), model.gradient_on(backend, arrays, z, None)

        with backend.context():
            self.arrays, self.both = backend.put(model.arrays), backend.compile(both)

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """f and ∇f at each row of z."""
        backend = self.backend
        padded = np.resize(z, (math.ceil(len(z) / self.block), self.block, self.model.d))
        with backend.context():
            results = [list(map(backend.get, self.both(self.arrays, backend.put(x)))) for x in padded]
        f, g = (np.concatenate(part)[: len(z)] for part in zip(*results, strict=True))
        return f, g
