"""A JAX model that has failed is run one operation at a time, to find the one at fault."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from ...arrays import Array
from ..faults.records import DATA, Operation, Site
from ..user_errors import users_place_below

CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint")  # followed inside
Traced = tuple[Array, Operation | None]  # a value, and the origin of whatever in it is not finite


class JaxExaminer:
    """`log_probs` gives the sites' densities as a function of `point`, with None for a site that has none."""

    def __init__(self, sites: list[Site], log_probs: Callable[[Any], list[Array]], point: Any) -> None:
        self.sites, self.log_probs, self.point = sites, log_probs, point

    def _gradient(self, first: int, end: int) -> Callable[[Any], list[Array]]:
        def total(point: Any) -> Array:
            return sum((jnp.sum(x) for x in self.log_probs(point)[first:end] if x is not None), 0.0)

        return lambda point: jax.tree.leaves(jax.grad(total)(point))

    def gradient_is_finite(self, count: int) -> bool:
        return all(np.isfinite(part).all() for part in jax.jit(self._gradient(0, count))(self.point))

    def operation(self, site: int, in_gradient: bool) -> Operation | None:
        function = self._gradient(site, site + 1) if in_gradient else lambda x: self.log_probs(x)[site]
        program = jax.make_jaxpr(function)(self.point)
        results = _follow(program, [(leaf, None) for leaf in jax.tree.leaves(self.point)], "")
        return next((origin for _, origin in results if origin), None)


def _not_finite(value: Array) -> np.ndarray:
    is_float = jnp.issubdtype(jnp.result_type(value), jnp.floating)
    return ~np.isfinite(value) if is_float else np.zeros(jnp.shape(value), bool)


def _constant(value: Array) -> Traced:
    """A single number is the program's own, such as the bound of a support."""
    is_data = jnp.ndim(value) > 0 and _not_finite(value).any()
    return value, Operation(DATA, given=np.asarray(value)) if is_data else None


def _follow(program: Any, arguments: list[Traced], place: str) -> list[Traced]:
    """Evaluate a traced program. `place` is in the user's code, if the program was called from there."""
    jaxpr = getattr(program, "jaxpr", program)
    known = dict(zip(jaxpr.invars, arguments, strict=True))
    known |= dict(zip(jaxpr.constvars, map(_constant, getattr(program, "consts", ())), strict=True))

    def read(variable: Any) -> Traced:
        return _constant(variable.val) if isinstance(variable, Literal) else known[variable]

    for equation in jaxpr.eqns:
        inputs, name = [*map(read, equation.invars)], equation.primitive.name
        frames = getattr(equation.source_info.traceback, "frames", ())
        own = place or users_place_below(
            __file__, [(frame.file_name, frame.line_num) for frame in reversed(frames)]
        )
        if name in CALLS:
            results = _follow(equation.params.get("jaxpr") or equation.params["call_jaxpr"], inputs, own)
        else:
            outputs = equation.primitive.bind(*(value for value, _ in inputs), **equation.params)
            outputs = outputs if equation.primitive.multiple_results else [outputs]
            results = [(x, _origin(name, own, inputs, _not_finite(x))) for x in outputs]
        known |= dict(zip(equation.outvars, results, strict=True))
    return [*map(read, jaxpr.outvars)]


def _origin(name: str, place: str, inputs: list[Traced], wrong: np.ndarray) -> Operation | None:
    if not wrong.any():
        return None
    if name == "select_n":  # only the branch that was taken can be at fault
        taken = np.broadcast_to(inputs[0][0], wrong.shape)[wrong][0]
        return inputs[1 + int(taken)][1]
    spoiled = [origin for value, origin in inputs if _not_finite(value).any()]
    if spoiled:
        return next(filter(None, spoiled), None)
    is_elementwise = len(inputs) == 1 and jnp.shape(inputs[0][0]) == wrong.shape
    return Operation(name, place, float(np.asarray(inputs[0][0])[wrong][0]) if is_elementwise else None)
