"""A JAX log density."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Arrays
from ...backends import find_backend
from ...backends.backend import Backend
from ..faults.records import Examiner
from ..user_errors import describe_failure, guarded
from .density import Differentiated
from .jax_examiner import JaxExaminer
from .records import Constants

UNTRACEABLE = (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError)
MARK = 251  # a number of points that is unlikely to be the length of any other axis


class JaxDensity(Differentiated):
    backends = ("jax",)

    def map(self, function: Callable[..., Array], *args: Array) -> Array:
        return jax.vmap(function)(*args)

    def call(self, function: Callable[..., Any], z: Array, *data: Array) -> Array:
        value = traced(f"The model {self.name}", function, z, *data)
        if not isinstance(value, jax.Array | np.ndarray | np.number | float | int):
            raise InputError(f"The model {self.name} must return a JAX array, not {type(value).__name__}.")
        return jnp.asarray(value, z.dtype)

    def checked(self, constants: Constants | None) -> Self:
        return guarded(f"Differentiating {self.name}", super().checked, constants)

    def examiner(self, backend: Backend, arrays: Arrays, z: np.ndarray) -> Examiner:
        def log_probs(point: Array) -> list[Array]:
            return [site.log_prob for site in self.sites_at(backend.xp, arrays, point)]

        return JaxExaminer(self.sites_at(backend.xp, arrays, backend.put(z)), log_probs, backend.put(z))

    def _traced_energy(self) -> Any:
        backend = find_backend("jax")
        with backend.context():
            trace = jax.make_jaxpr(lambda arrays, z: self.energy(backend.xp, arrays, z, None))
            return trace(self.arrays, jax.ShapeDtypeStruct((MARK, self.d), np.float64))

    @cached_property
    def width(self) -> int:
        """From the largest array that the traced energy makes for each point."""
        return self.d + numbers_for_each(self._traced_energy())

    def arrays_in_use(self) -> list[np.ndarray]:
        return [*super().arrays_in_use(), *_float32_constants(self._traced_energy())]


def traced(subject: str, function: Callable[..., Any], *args: Any) -> Any:
    """As `guarded`, with the remedy for code that `jax.jit` cannot trace."""

    def run() -> Any:
        try:
            return function(*args)
        except UNTRACEABLE as error:
            remedy = (
                "It must run under jax.jit: use jax.numpy for NumPy, jnp.where for `if`, and "
                "jnp.asarray(y)[rows] to index a NumPy array."
            )
            raise describe_failure(subject, error, remedy) from error
        except TypeError as error:
            if "float32" not in str(error) or "float64" not in str(error):
                raise
            remedy = (
                "It is run in float64, so keep its data in NumPy arrays, or cast them with .astype(float)."
            )
            raise describe_failure(subject, error, remedy) from error

    return guarded(subject, run)


def numbers_for_each(program: Any) -> int:
    """Return the size of the largest array that a program, traced on `MARK` points, makes for each."""
    return _largest(program.jaxpr) // MARK


def _largest(jaxpr: Any) -> int:
    sizes = [0]
    for equation in jaxpr.eqns:
        sizes += [v.aval.size for v in equation.outvars if MARK in getattr(v.aval, "shape", ())]
        sizes += map(_largest, _inner_programs(equation))
    return max(sizes)


def _float32_constants(jaxpr: Any) -> Iterator[np.ndarray]:
    literals = [each.val for equation in jaxpr.eqns for each in equation.invars if hasattr(each, "val")]
    for constant in (*getattr(jaxpr, "consts", ()), *literals):
        if str(getattr(constant, "dtype", "")) == "float32":
            yield np.asarray(constant)
    for equation in jaxpr.eqns:
        for inner in _inner_programs(equation):
            yield from _float32_constants(inner)


def _inner_programs(equation: Any) -> list[Any]:
    return [inner for inner in jax.tree.leaves([*equation.params.values()]) if hasattr(inner, "eqns")]
