"""A log density that is written once, against the array API, and so runs on every backend."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Arrays, Ops
from ...backends import framework
from ...backends.backend import Backend
from ...batches import Batch
from ..evaluation import Evaluator
from ..faults.finding import Fault
from .density import Density
from .probing import probe_points
from .records import Constants

TOLERANCE = 1e-5  # relative. A constant that the function makes may be in float32 in one framework only


class PortableDensity(Density):
    """It holds the same function as each framework's own kind of density, and passes each call to one."""

    portable = True

    def __init__(self, versions: Mapping[str, Density], backends: tuple[str, ...]) -> None:
        """There are `versions` for those of the `backends` that are installed, with NumPy's last."""
        self.versions, self.backends = dict(versions), backends
        self.first = next(iter(versions.values()))
        super().__init__(
            self.first.function, self.first.d, None, self.first.name if self.first.named else None
        )
        self.rows, self.n, self.arrays = self.first.rows, self.first.n, self.first.arrays

    def checked(self, constants: Constants | None) -> Self:
        self.first.checked(constants)
        z = probe_points(self.d)[0]
        expected = Evaluator(self.first).energies(z)
        for name, version in [*self.versions.items()][1:]:
            try:
                version.checked(None)
            except InputError as error:
                raise type(error)(
                    f"{error} That is on {name}, although it runs on {self.home}. Pass every array in "
                    "`data`, and give a matrix that multiplies z as floats."
                ) from error
            if not np.allclose(
                Evaluator(version).energies(z), expected, TOLERANCE, TOLERANCE, equal_nan=True
            ):
                raise InputError(
                    f"{self.name} gives one log density on {self.home} and another on {name}, so they "
                    "would not be the same model. Use only functions from array_namespace(z)."
                )
        self._smoothness, self.rounded_data = self.first.smoothness, self.first.rounded_data
        return self

    @property
    def home(self) -> str:
        """NumPy takes one point at a time, so it is the last resort."""
        return next(iter(self.versions))

    @property
    def has_hessian(self) -> bool:  # type: ignore[override]
        return all(version.has_hessian for version in self.versions.values())

    @property
    def width(self) -> int:
        return self.first.width

    def _for(self, xp: Ops) -> Density:
        return self.versions[xp.module.__name__.partition(".")[0]]

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        return self._for(xp).energy(xp, arrays, z, batch)

    def row_energies(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        return self._for(xp).row_energies(xp, arrays, z)

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return self.versions["numpy"].gradient(arrays, z, batch)

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return self.versions["numpy"].hessian(arrays, z, batch)

    def hessian_on(self, backend: Backend, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        return self.versions[framework(backend.name)].hessian_on(backend, arrays, z, batch)

    def fault_at(self, z: np.ndarray) -> Fault:
        return self.first.fault_at(z)
