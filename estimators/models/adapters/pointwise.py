"""Stan and PyMC compute their own gradients, at one point at a time. The loop around them is in NumPy."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ...arrays import Arrays, Ops, Shape
from ...batches import Batch
from .density import Density


class Pointwise(Density):
    """A library may raise an error where its density is undefined. Here that gives NaN, as in any model."""

    backends = ("numpy",)
    has_named_sites = compiled_in_advance = True
    undefined: type[Exception]  # what the library raises there
    handicap = ""  # a sentence on why its engine is slower here than it could be

    def __init__(self, d: int, name: str | None, own_name: str) -> None:
        super().__init__(_no_function, d, None, name)
        self.name = name or own_name

    @property
    def engines(self) -> list[str]:
        """These name the ways in which its library can compute it."""
        raise NotImplementedError

    def on_engine(self, engine: str) -> Self:
        return self

    def log_density(self, point: np.ndarray) -> Any:
        return self.log_density_and_gradient(point)[0]

    def log_density_and_gradient(self, point: np.ndarray) -> tuple[Any, Any]:
        raise NotImplementedError

    @property
    def width(self) -> int:
        return self.d

    def energy(self, xp: Ops, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return -self.for_each(self.log_density, z, ())

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        def gradient(point: np.ndarray) -> Any:
            log_density, slope = self.log_density_and_gradient(point)
            return slope if -np.inf < float(log_density) < np.inf else np.nan

        return -self.for_each(gradient, z, (self.d,))

    def for_each(self, function: Callable[[np.ndarray], Any], z: np.ndarray, shape: Shape) -> np.ndarray:
        """Call a function, whose result has this shape, on each point along the last axis of z."""
        points = np.ascontiguousarray(z, float).reshape(-1, z.shape[-1])
        results = np.empty((len(points), *shape))
        for i, point in enumerate(points):
            try:
                results[i] = function(point)
            except self.undefined:
                results[i] = np.nan
        return results.reshape((*z.shape[:-1], *shape))


def _no_function() -> None:
    """There is no Python function, and so none of the user's variables to look through."""
