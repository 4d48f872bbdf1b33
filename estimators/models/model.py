"""What the estimators, the backends and the bounds need from a target."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Arrays, Ops
from ..backends import missing
from ..backends.backend import Backend
from ..batches import Batch
from .layout import Layout


@dataclass(frozen=True, eq=False)
class Smoothness:
    """Constants with ‖∇f(z)‖ between convexity·‖z − center‖ and scalar·‖z − center‖."""

    center: np.ndarray  # a stationary point of f
    scalar: float
    convexity: float | None = None
    matrix: np.ndarray | None = None  # symmetric, with ‖∇f(z)‖ ≤ ‖matrix (z − center)‖
    published: np.ndarray | None = None  # what Domke (2019) uses as that matrix
    assumed: bool = False  # the user's word, not derived here


class Model:
    """A target in `d` dimensions. With `n` > 0 its energy is a sum over rows and can be subsampled.

    Points z have shape (..., K, d): K particles share each batch, whose arrays have shape (..., B).
    With a batch the energy is Σ_b weight_b · f_row(b), and each row carries 1/n of the prior.
    The methods read data only from `arrays`, which is `self.arrays` as the backend holds it.
    """

    name: str
    d: int
    n: int = 0
    arrays: Arrays
    backends: tuple[str, ...] = ("numpy", "jax", "torch")
    has_hessian: bool = True
    thread_safe: bool = True  # whether several threads may evaluate it at once
    built_in: bool = True  # False for a user's code, about whose operations nothing is known
    least_batch: int = 1  # the rows that it evaluates, however small the batch
    remarks: tuple[str, ...] = ()  # what a user must know of how it was understood, as whole sentences
    rounded_data: tuple[str, ...] = ()  # the names of its arrays that were in float32 when it was made
    needs_float64: bool = False
    grows_exponentially: bool = False  # whether its energy is known to have no mean under a power-law tail
    lean: bool = False  # whether it is a regression that was made for a family too large for d × d matrices
    sparse: bool = False  # whether its features are a sparse matrix
    may_have_a_funnel: bool = False  # whether it may be a hierarchy in its centred form

    @property
    def home(self) -> str:
        """The first of its backends that is installed, where work that is not timed is done."""
        return next((name for name in self.backends if not missing(name)), self.backends[0])

    def coordinate_names(self) -> list[str]:
        return [f"z[{i}]" for i in range(self.d)]

    def coordinate_sites(self) -> list[str]:
        """For each coordinate, the name of the group that it belongs to."""
        return [name.rpartition("[")[0] if name.endswith("]") else name for name in self.coordinate_names()]

    @property
    def layout(self) -> Layout:
        """The names and the sites together. A model that may have millions makes them only on request."""
        return Layout(self.coordinate_names(), self.coordinate_sites())

    def constrain(self, z: np.ndarray) -> dict[str, np.ndarray]:
        """The points z (S, d) by site, each on its own scale and with the points along its first axis."""
        return {"z": z}

    @property
    def free_parameters(self) -> np.ndarray | None:
        """The unconstrained values of the `param` sites that a fit learns, or None if there are none."""
        return None

    def with_parameters(self, values: np.ndarray) -> "Model":
        """Return a copy with other `free_parameters`. Its methods read them from `arrays["parameters"]`."""
        raise NotImplementedError

    @property
    def params(self) -> dict[str, Any]:
        """The value of every `param` site, by name and on its constrained scale."""
        return {}

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        """f at each point, of shape (..., K). JAX and PyTorch differentiate this."""
        raise NotImplementedError

    def total_energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        """The sum of `energy` over all the points, up to a constant. It is only ever differentiated."""
        return self.energy(xp, arrays, z, batch).sum()

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        """∇f at each point, by hand, for the NumPy backend."""
        raise NotImplementedError

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        """∇²f averaged over the particles of z (S, K, d), by hand: (S, d, d), or (1, d, d) if constant."""
        raise NotImplementedError

    def hessian_times(self, arrays: Arrays, z: np.ndarray, v: np.ndarray, batch: Batch | None) -> np.ndarray:
        """∇²f(z)v by hand, for z and v of shape (S, 1, d). A model overrides it if it needs no matrix."""
        return v @ self.hessian(arrays, z, batch)

    def gradient_on(self, backend: Backend, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        """∇f at each point of z (..., K, d), by autodiff if the backend has it and otherwise by hand."""
        if not backend.autodiff:
            return self.gradient(arrays, z, batch)

        def total(z: Array) -> Array:
            return self.total_energy(backend.xp, arrays, z, batch)

        return backend.grad_of_sum(total, z) if batch is None else backend.grad(total, z)[0]

    def hessian_on(self, backend: Backend, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        """∇²f averaged over the particles of z (S, K, d), in the same way."""
        if not backend.autodiff:
            return self.hessian(arrays, z, batch)

        def shifted(shift: Array, z: Array, *rows: Array) -> Array:
            return self.energy(backend.xp, arrays, z + shift, Batch(*rows) if rows else None).mean()

        return backend.second_derivatives(shifted, backend.xp.zeros_like(z[0, 0]), z, *(batch or ()))

    def linearised_gradient_on(
        self, backend: Backend, arrays: Arrays, z: Array, v: Array, batch: Batch | None
    ) -> Array:
        """∇f(z) + ∇²f(z)v, for z and v of shape (S, 1, d), in the same way."""
        if not backend.autodiff:
            return self.gradient(arrays, z, batch) + self.hessian_times(arrays, z, v, batch)
        return backend.linearised_gradient(lambda z: self.total_energy(backend.xp, arrays, z, batch), z, v)

    @property
    def bulk_arrays(self) -> Arrays:
        """Additions to `arrays` that are slow to make, and speed up full-batch gradients at many points."""
        return {}

    @property
    def smoothness(self) -> Smoothness | None:
        """None where no constants are known, and so no bounds."""
        return None

    @property
    def quadratic(self) -> "Any":
        """The `Quadratic` that equals this model on all its rows, or None if it is not one."""
        return None

    @property
    def width(self) -> int:
        """About how many numbers one full-batch gradient holds at once. It sets the size of a block."""
        return self.d + self.n

    @property
    def row_size(self) -> int:
        """About how many numbers each row of a batch takes."""
        return self.d
