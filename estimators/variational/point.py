"""One q of a family: the point at which a gradient is taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradnoise.datasets.errors import InputError

from ..backends.numpy import OPS
from .families import LARGEST_SQUARE, Family


@dataclass(frozen=True, eq=False)
class Point:
    family: Family
    m: np.ndarray  # (d,)
    packed: np.ndarray  # C as its family holds it
    parameters: np.ndarray | None = None  # the model's `free_parameters`, while they are fitted along with q

    @classmethod
    def start(cls, family: Family, d: int, scale: float = 0.1) -> "Point":
        """The default point: m = 0 and C = 0.1·I."""
        return cls(family, np.zeros(d), family.from_diagonal(OPS, np.full(d, scale)))

    @cached_property
    def C(self) -> np.ndarray:
        """The full d × width matrix. Ask for it only where `has_matrices`, or for a user who has."""
        if (d := len(self.m)) > LARGEST_SQUARE:
            *first, last = self.compact_arrays
            raise InputError(
                f"C would be a {d:,} × {self.width:,} matrix, and none is made beyond {LARGEST_SQUARE:,} "
                f"dimensions. Use `arrays`, which has {', '.join(first)} and {last}."
            )
        return self.family.unpack(OPS, self.packed)

    @property
    def has_matrices(self) -> bool:
        """Whether d × d matrices may be made for it."""
        return len(self.m) <= self.family.largest_matrix

    @property
    def width(self) -> int:
        return self.family.width(len(self.m))

    @property
    def square_root(self) -> np.ndarray:
        """A d × d root of the covariance."""
        return self.C if self.width == len(self.m) else np.linalg.qr(self.C.T).R.T

    @property
    def spreads(self) -> np.ndarray:
        """The standard deviation of each coordinate."""
        return np.abs(self.packed) if self.packed.ndim == 1 else np.linalg.norm(self.packed, axis=1)

    @property
    def log_det(self) -> float:
        return float(self.family.log_det(OPS, self.packed))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """What `--at` reads."""
        return {"m": self.m} | self.family.arrays(self.packed)

    @property
    def compact_arrays(self) -> dict[str, np.ndarray]:
        """The same, with no d × d matrix unless it `has_matrices`."""
        return {"m": self.m} | self.family.compact_arrays(self.packed)

    def sample(self, u: np.ndarray) -> np.ndarray:
        """m + Cu."""
        return self.m + self.family.apply(OPS, self.packed, u)
