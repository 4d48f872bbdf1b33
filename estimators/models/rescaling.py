"""Rescaling puts a model in coordinates where its curvature is about I."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, Arrays, Ops, times
from ..backends.backend import Backend
from ..batches import Batch
from ..variational.families import DENSE
from ..variational.point import Point
from .faults.finding import Fault
from .model import Model, Smoothness
from .prior import Prior
from .quadratic import Quadratic
from .regression import Regression

_INHERITED = (
    "name",
    "d",
    "n",
    "backends",
    "thread_safe",
    "built_in",
    "portable",
    "least_batch",
    "needs_float64",
    "compiled_in_advance",
    "grows_exponentially",
    "rounded_data",
)


@dataclass(frozen=True, eq=False)
class Rescaled:
    """`model` is `original` in the coordinates y, where z = center + inverse_root·y."""

    model: Model
    original: Model
    center: np.ndarray
    inverse_root: np.ndarray

    def with_parameters(self, values: np.ndarray) -> "Rescaled":
        model, original = (each.with_parameters(values) for each in (self.model, self.original))
        return Rescaled(model, original, self.center, self.inverse_root)

    def restore(self, point: Point) -> Point:
        """Return the q in z that is this q in y. Both have the same KL divergence."""
        return Point(DENSE, self.center + self.inverse_root @ point.m, self.inverse_root @ point.square_root)


def rescale(model: Regression) -> Rescaled:
    """Return the regression in y = M^½ (z − z̄), where M is its `rescaling_curvature` and z̄ its mode."""
    spectrum, basis = np.linalg.eigh(model.rescaling_curvature)
    spectrum = np.maximum(spectrum, model.prior.spectrum[0])
    root, center = np.sqrt(spectrum), model.mode
    A = (basis / root) @ basis.T
    prior = Prior(
        A @ model.prior.matrix @ A,
        (basis * root) @ (basis.T @ (model.prior.center - center)),
        model.prior.constant + float(np.log(root).sum()),
    )
    rescaled = model.with_parts(model.X @ A, model.predictor(center), prior)
    rescaled.names = _renamed(model)
    return Rescaled(rescaled, model, center, A)


def _renamed(model: Model) -> list[str]:
    return [f"rescaled {name}" for name in model.coordinate_names()]


class Transformed(Model):
    """This is any model as a function of y. Every gradient pays for two more products with a d × d matrix."""

    def __init__(self, inner: Model, center: np.ndarray, A: np.ndarray) -> None:
        self.inner, self.center, self.A, self.log_det = inner, center, A, float(np.linalg.slogdet(A)[1])
        self.arrays = {"inner": inner.arrays, "center": center, "A": A}
        if "parameters" in inner.arrays:
            self.arrays["parameters"] = inner.arrays["parameters"]
        for name in _INHERITED:
            setattr(self, name, getattr(inner, name))

    @property
    def has_hessian(self) -> bool:  # type: ignore[override]
        return self.inner.has_hessian

    @property
    def free_parameters(self) -> np.ndarray | None:
        return self.inner.free_parameters

    def with_parameters(self, values: np.ndarray) -> Model:
        return Transformed(self.inner.with_parameters(values), self.center, self.A)

    @property
    def width(self) -> int:
        return self.inner.width

    def coordinate_names(self) -> list[str]:
        return _renamed(self.inner)

    def constrain(self, z: np.ndarray) -> dict[str, np.ndarray]:
        return self.inner.constrain(self.center + z @ self.A.T)

    def entry_name(self, site: str, index: tuple[int, ...]) -> str:
        return self.inner.entry_name(site, index)

    def fault_at(self, z: np.ndarray) -> Fault:
        return self.inner.fault_at(self.center + self.A @ z)

    def _inside(self, arrays: Arrays, y: Array) -> tuple[Arrays, Array]:
        learned = {"parameters": arrays["parameters"]} if "parameters" in arrays else {}
        return arrays["inner"] | learned, arrays["center"] + times(y, arrays["A"].T)

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        return self.inner.energy(xp, *self._inside(arrays, z), batch) - self.log_det

    def row_energies(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        return self.inner.row_energies(xp, *self._inside(arrays, z))

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return times(self.inner.gradient(*self._inside(arrays, z), batch), arrays["A"])

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return arrays["A"].T @ self.inner.hessian(*self._inside(arrays, z), batch) @ arrays["A"]

    def hessian_times(self, arrays: Arrays, z: np.ndarray, v: np.ndarray, batch: Batch | None) -> np.ndarray:
        A = arrays["A"]
        return times(self.inner.hessian_times(*self._inside(arrays, z), times(v, A.T), batch), A)

    def hessian_on(self, backend: Backend, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        return arrays["A"].T @ self.inner.hessian_on(backend, *self._inside(arrays, z), batch) @ arrays["A"]

    @cached_property
    def quadratic(self) -> Quadratic | None:
        if not (inner := self.inner.quadratic):
            return None
        center = np.linalg.solve(self.A, inner.center - self.center)
        return Quadratic(self.A.T @ inner.M @ self.A, center, inner.constant - self.log_det)

    @property
    def smoothness(self) -> Smoothness | None:
        """A user's constants are for their own coordinates, and do not carry over."""
        return self.quadratic.smoothness if self.quadratic else None
