"""A `Model` gives the estimators, the backends and the bounds all that they need from a target."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from ..arrays import Array, Arrays, Ops
from ..backends import find_backend, missing
from ..backends.backend import Backend
from ..batches import Batch
from .faults.finding import Fault, find_fault
from .faults.in_numpy import NumpyExaminer
from .faults.records import Examiner, Site
from .layout import Layout

MATRICES_KEPT = 20  # about how many arrays as large as its Hessian a model and its fits come to hold


@dataclass(frozen=True, eq=False)
class Smoothness:
    """These constants put ‖∇f(z)‖ between convexity·‖z − center‖ and scalar·‖z − center‖."""

    center: np.ndarray  # a stationary point of f
    scalar: float
    convexity: float | None = None
    matrix: np.ndarray | None = None  # symmetric, with ‖∇f(z)‖ ≤ ‖matrix (z − center)‖
    published: np.ndarray | None = None  # what Domke (2019) uses as that matrix
    assumed: bool = False  # the user's word, not derived here


class Model:
    """A model is a target in `d` dimensions. With `n` > 0 its energy f is a sum over rows, to subsample.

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
    portable: bool = False  # whether it is a user's code that is written for any framework
    least_batch: int = 1  # the rows that it evaluates, however small the batch
    remarks: tuple[str, ...] = ()  # what a user must know of how it was understood, as sentences with no stop
    rounded_data: tuple[str, ...] = ()  # the names of its arrays that were in float32 when it was made
    needs_float64: str = ""  # why it does, if it does, as the end of a sentence that begins with its name
    has_named_sites: bool = False  # whether `constrain` gives its latent variables, and can be undone
    compiled_in_advance: bool = False  # whether its library compiles it before any step can be timed
    dims: Mapping[str, list[str]] = MappingProxyType({})  # the names of each site's axes
    coords: Mapping[str, list[Any]] = MappingProxyType({})  # the labels along each such axis
    grows_exponentially: bool = False  # whether its energy is known to have no mean under a power-law tail
    sparse: bool = False  # whether its features are a sparse matrix
    may_have_a_funnel: bool = False  # whether it may be a hierarchy in its centred form

    @property
    def home(self) -> str:
        """Work that is not timed is done on this backend, the first of the model's that is installed."""
        return next((name for name in self.backends if not missing(name)), self.backends[0])

    def coordinate_names(self) -> list[str]:
        return [f"z[{i}]" for i in range(self.d)]

    def coordinate_sites(self) -> list[str]:
        """Name the group that each coordinate belongs to."""
        return [name.rpartition("[")[0] if name.endswith("]") else name for name in self.coordinate_names()]

    @property
    def layout(self) -> Layout:
        """The layout holds the names and the sites. A model with millions makes them only on request."""
        return Layout(self.coordinate_names(), self.coordinate_sites())

    def constrain(self, z: np.ndarray) -> dict[str, np.ndarray]:
        """Split the points z (S, d) by site, each on its own scale with the points along its first axis."""
        return {"z": z}

    def unconstrain(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """Undo `constrain`. A value outside its support gives NaN, or a z that does not lead to it."""
        raise NotImplementedError

    def load_compiler(self) -> None:
        """Import any compiler of its own, which a timed first step must not pay for."""

    def entry_name(self, site: str, index: tuple[int, ...]) -> str:
        """Name one entry of what `constrain` returns."""
        return f"{site}{[*map(int, index)] or ''}"

    def draws_by_site(self, z: np.ndarray) -> dict[str, np.ndarray]:
        """Return what `constrain` does, and anything else that the model derives from z and names."""
        return self.constrain(z)

    @property
    def free_parameters(self) -> np.ndarray | None:
        """These are the unconstrained values of the `param` sites that a fit learns, if there are any."""
        return None

    def with_parameters(self, values: np.ndarray) -> "Model":
        """Return a copy with other `free_parameters`. Its methods read them from `arrays["parameters"]`."""
        raise NotImplementedError

    @property
    def params(self) -> dict[str, Any]:
        """This gives the value of every `param` site, by name and on its constrained scale."""
        return {}

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        """Return f at each point, in the shape (..., K). JAX and PyTorch differentiate this."""
        raise NotImplementedError

    def total_energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        """Sum `energy` over all the points, up to a constant. It is only ever differentiated."""
        return self.energy(xp, arrays, z, batch).sum()

    def row_energies(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        """Return each row's own term of f at the points z (K, d), in the shape (K, n)."""
        raise NotImplementedError

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        """Return ∇f at each point, derived by hand for the NumPy backend."""
        raise NotImplementedError

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        """Average ∇²f over the particles of z (S, K, d), by hand: (S, d, d), or (1, d, d) if constant."""
        raise NotImplementedError

    def hessian_times(self, arrays: Arrays, z: np.ndarray, v: np.ndarray, batch: Batch | None) -> np.ndarray:
        """Return ∇²f(z)v by hand, for z and v of shape (S, 1, d). A subclass may avoid the matrix."""
        return v @ self.hessian(arrays, z, batch)

    def gradient_on(self, backend: Backend, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        """Return ∇f at each point of z (..., K, d), by autodiff if the backend has it, or else by hand."""
        if not backend.autodiff:
            return self.gradient(arrays, z, batch)

        def total(z: Array) -> Array:
            return self.total_energy(backend.xp, arrays, z, batch)

        return backend.grad_of_sum(total, z) if batch is None else backend.grad(total, z)[0]

    def hessian_on(self, backend: Backend, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        """Average ∇²f over the particles of z (S, K, d), by autodiff or by hand."""
        if not backend.autodiff:
            return self.hessian(arrays, z, batch)

        def shifted(shift: Array, z: Array, *rows: Array) -> Array:
            return self.energy(backend.xp, arrays, z + shift, Batch(*rows) if rows else None).mean()

        return backend.second_derivatives(shifted, backend.xp.zeros_like(z[0, 0]), z, *(batch or ()))

    def linearised_gradient_on(
        self, backend: Backend, arrays: Arrays, z: Array, v: Array, batch: Batch | None
    ) -> Array:
        """Return ∇f(z) + ∇²f(z)v, for z and v of shape (S, 1, d), by autodiff or by hand."""
        if not backend.autodiff:
            return self.gradient(arrays, z, batch) + self.hessian_times(arrays, z, v, batch)
        return backend.linearised_gradient(lambda z: self.total_energy(backend.xp, arrays, z, batch), z, v)

    def fault_at(self, z: np.ndarray) -> Fault:
        """Say why the energy or its gradient is not finite at one point, on all the rows."""
        backend = find_backend(self.home)
        with backend.context():
            fault = find_fault(self.examiner(backend, backend.put(self.arrays), z), self.named_data)
        return fault or Fault("the density or its gradient")

    def examiner(self, backend: Backend, arrays: Arrays, z: np.ndarray) -> Examiner:
        """Run the model at one point, inside the backend's context."""
        point = backend.put(z[None])
        sites = [Site("the likelihood", self.row_energies(backend.xp, arrays, point)[0])] if self.n else []
        sites.append(Site("the model", self.energy(backend.xp, arrays, point, None)[0]))

        def both() -> np.ndarray:
            self.energy(backend.xp, arrays, point, None)
            return backend.get(self.gradient_on(backend, arrays, point, None))

        # An array with NaN may be one that the model never reads, unless the model fails elsewhere too.
        elsewhere = backend.get(self.energy(backend.xp, arrays, backend.put(np.full((1, self.d), 0.1)), None))
        return NumpyExaminer(sites, both, [] if np.isfinite(elsewhere).all() else self.named_data)

    @property
    def named_data(self) -> list[tuple[str, Any]]:
        """These are the user's own names for the data, with the likeliest first."""
        return []

    @property
    def bulk_arrays(self) -> Arrays:
        """These additions to `arrays` are slow to make, and speed up full-batch gradients at many points."""
        return {}

    @property
    def smoothness(self) -> Smoothness | None:
        """The bounds from smoothness rest on these constants. It is None where they are not known."""
        return None

    @property
    def quadratic(self) -> "Any":
        """This is the `Quadratic` that equals this model on all its rows, or None if it is not one."""
        return None

    @property
    def width(self) -> int:
        """One full-batch gradient holds about this many numbers at once, which sets the size of a block."""
        return self.d + self.n

    @property
    def row_size(self) -> int:
        """Each row of a batch takes about this many numbers."""
        return self.d

    @property
    def footprint(self) -> int:
        """The model and its fits hold about this many numbers, which a cache of models must allow for."""
        return (self.n + MATRICES_KEPT * self.d) * self.d
