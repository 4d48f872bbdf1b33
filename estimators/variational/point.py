"""A point is one q of a family, at which a gradient is taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradnoise.datasets.errors import InputError

from ..backends.numpy import OPS
from ..memory_budget import largest_dimension, matrix_fits
from .families import Family


@dataclass(frozen=True, eq=False)
class Point:
    family: Family
    m: np.ndarray  # (d,)
    packed: np.ndarray  # C as its family holds it
    parameters: np.ndarray | None = None  # the model's `free_parameters`, while they are fitted along with q

    @classmethod
    def start(cls, family: Family, d: int, scale: float = 0.1) -> "Point":
        """Return the default point, which has m = 0 and C = 0.1·I."""
        return cls(family, np.zeros(d), family.from_diagonal(OPS, np.full(d, scale)))

    @cached_property
    def C(self) -> np.ndarray:
        """C is the full d × width matrix. It is for a user who asks, or a family that `affords_matrices`."""
        if not matrix_fits(d := len(self.m)):
            *first, last = self.arrays
            raise InputError(
                f"C would be a {d:,} × {self.width:,} matrix, and none is made beyond "
                f"{largest_dimension():,} dimensions. Use `arrays`, which has {', '.join(first)} and {last}."
            )
        return self.family.unpack(OPS, self.packed)

    @property
    def width(self) -> int:
        return self.family.width(len(self.m))

    @property
    def square_root(self) -> np.ndarray:
        """This is a d × d root of the covariance."""
        return self.C if self.width == len(self.m) else np.linalg.qr(self.C.T).R.T

    @property
    def spreads(self) -> np.ndarray:
        """Each coordinate has this standard deviation."""
        return np.abs(self.packed) if self.packed.ndim == 1 else np.linalg.norm(self.packed, axis=1)

    @property
    def log_det(self) -> float:
        return float(self.family.log_det(OPS, self.packed))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """These arrays describe the point as the option `at` takes it."""
        return {"m": self.m} | self.family.arrays(self.packed)

    def sample(self, u: np.ndarray) -> np.ndarray:
        """Return z = m + Cu for the noise u."""
        return self.m + self.family.apply(OPS, self.packed, u)
