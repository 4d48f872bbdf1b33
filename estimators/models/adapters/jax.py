"""A JAX log density."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array
from ...backends import find_backend
from .density import Differentiated
from .records import Constants
from .user_errors import describe_failure, guarded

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

    @cached_property
    def width(self) -> int:
        """From the largest array that the traced energy makes for each point."""
        backend = find_backend("jax")
        with backend.context():
            trace = jax.make_jaxpr(lambda arrays, z: self.energy(backend.xp, arrays, z, None))
            points = jax.ShapeDtypeStruct((MARK, self.d), np.float64)
            return self.d + _largest(trace(self.arrays, points).jaxpr) // MARK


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


def _largest(jaxpr: Any) -> int:
    sizes = [0]
    for equation in jaxpr.eqns:
        sizes += [v.aval.size for v in equation.outvars if MARK in getattr(v.aval, "shape", ())]
        sizes += [_largest(inner) for inner in equation.params.values() if hasattr(inner, "eqns")]
    return max(sizes)
