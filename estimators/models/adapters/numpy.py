"""A NumPy log density comes with its derivatives by hand, and is called at one point at a time."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Arrays, Ops
from ...batches import Batch
from ...memory_budget import largest_dimension, matrix_fits
from ..evaluation import Evaluator
from ..faults.in_numpy import warn_as_numpy_does
from ..user_errors import UserCodeFailed, guarded
from .density import Density
from .probing import check_hessian, probe_points
from .records import Constants, Rows

ORDERS = (("log density", "log likelihood"), ("gradient", "gradient"), ("Hessian", "Hessian"))
CHUNK = 2**20  # numbers that one call for the rows may return


class NumpyDensity(Density):
    backends = ("numpy",)

    def __init__(
        self,
        log_density: Callable[..., Any],
        gradient: Callable[..., Any],
        hessian: Callable[..., Any] | None,
        d: int,
        rows: Rows | None,
        name: str | None,
        data: Sequence[Any] = (),
    ) -> None:
        super().__init__(log_density, d, rows, name, data)
        self.of_prior: list[Any] = [log_density, gradient, hessian]
        self.of_rows: list[Any] = [] if rows is None else [rows.log_likelihood, rows.gradient, rows.hessian]
        if not all(map(callable, (gradient, *self.of_rows[1:2]))):
            raise InputError(
                "A NumPy model needs its gradient as a function, and so do its rows: "
                "from_numpy(log_density, gradient, d, rows=Rows(data, log_likelihood, gradient))."
            )
        if rows is not None and (hessian is None) != (rows.hessian is None):
            raise InputError("Give a Hessian for both the prior and the rows, or for neither.")
        if hessian is not None and not matrix_fits(d):
            raise InputError(
                f"A Hessian is a d × d matrix, so its limit is {largest_dimension():,} dimensions, and "
                f"{self.name} has {d:,}. Leave `hessian` out."
            )
        self.has_hessian = hessian is not None
        # A finite gradient can hide a NaN density. Only a model seen to give one pays for testing it.
        with np.errstate(all="ignore"):
            self.has_undefined_points = not np.isfinite(
                self._each(0, self.arrays, probe_points(d)[0], None)
            ).all()

    def checked(self, constants: Constants | None) -> Self:
        super().checked(constants)
        if self.has_hessian:
            check_hessian(Evaluator(self))
        return self

    def energy(self, xp: Ops, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return self._each(0, arrays, z, batch)

    def row_energies(self, xp: Ops, arrays: Arrays, z: np.ndarray) -> np.ndarray:
        what, data = "rows' log likelihood", self.columns(arrays, None)
        return -np.array([self._call(what, self.of_rows[0], (self.n,), point, *data) for point in z])

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        g = self._each(1, arrays, z, batch)
        return g + 0 * self._each(0, arrays, z, batch)[..., None] if self.has_undefined_points else g

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        if not self.has_hessian:
            raise InputError(
                f"The model {self.name} has no Hessian. Give it as from_numpy(..., hessian=...)."
            )
        return sum(self._each(2, arrays, z[:, k, None], batch)[:, 0] for k in range(z.shape[1])) / z.shape[1]

    @property
    def width(self) -> int:
        return self.d

    def _each(self, order: int, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        """Return the energy's derivative of this order at each point of z (..., K, d)."""
        shape, (of_prior, of_rows) = (self.d,) * order, ORDERS[order]
        points, whole = z.reshape(-1, *z.shape[-2:]), self.whole_data(arrays)
        out = np.empty((*points.shape[:2], *shape), z.dtype)
        if batch is None:
            size = max(CHUNK // self.d**order, 1)
            chunks = [self.columns(arrays, slice(start, start + size)) for start in range(0, self.n, size)]
        else:
            rows, weights = (part.reshape(len(points), -1) for part in batch)
        for s, particles in enumerate(points):
            for k, point in enumerate(particles):
                total = self._call(of_prior, self.of_prior[order], shape, point, *whole)
                if batch is not None:
                    total = total * (weights[s].sum() / self.n)
                    chunks = [self.columns(arrays, rows[s])]
                for data in chunks:
                    count = len(data[0])
                    terms = self._call(f"rows' {of_rows}", self.of_rows[order], (count, *shape), point, *data)
                    factors = np.ones(count) if batch is None else weights[s]
                    total = total + (factors @ terms.reshape(count, -1)).reshape(shape)
                out[s, k] = total
        return -out.reshape(*z.shape[:-1], *shape)

    def _call(
        self, what: str, function: Callable[..., Any], shape: tuple[int, ...], z: np.ndarray, *data: Any
    ) -> np.ndarray:
        try:
            result = guarded(f"The {what} of {self.name}", function, z.copy(), *data)
        except UserCodeFailed as error:
            if not isinstance(cause := error.__cause__, np.linalg.LinAlgError | OverflowError):
                raise
            warn_as_numpy_does(cause)
            return np.full(shape, np.nan)
        value = guarded(f"Reading the {what} of {self.name} as an array", np.asarray, result)
        if value.dtype.kind not in "iuf":
            raise InputError(f"The {what} of {self.name} must be real numbers, not {type(result).__name__}.")
        return self.shaped(what, value, shape)
