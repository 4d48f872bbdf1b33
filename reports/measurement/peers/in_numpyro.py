"""A user's NumPyro model as they would profile it themselves: jit(vmap(grad)) of its potential energy."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro.infer.util import potential_energy

from gradnoise.estimators.arrays import Array
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.backends.jax import add_to_diagonal, computed_once
from gradnoise.estimators.models.adapters.programs import Program

from .peer import Peer


def own_model(model: Program) -> Peer:
    """For the triangular family or the diagonal one. A block's noise is drawn in one call."""

    def loss(m: Array, C: Array, diagonal: Array, u: Array) -> Array:
        values = model.unpack(find_backend("jax").xp, m + (C * u if C.ndim == 1 else C @ u))
        with numpyro.validation_enabled(False):
            return potential_energy(model.run, (), {}, values) - jnp.log(diagonal).sum()

    def at(u: Array, m: Array, C: Array) -> tuple[Array, Array]:
        g, G, on_diagonal = jax.grad(loss, (0, 1, 2))(m, C, C if C.ndim == 1 else C.diagonal(), u)
        return g, G + on_diagonal if C.ndim == 1 else add_to_diagonal(jnp.tril(G), on_diagonal)

    def block(size: int, random: Any, m: Array, C: Array, data: Any) -> tuple[Array, Array]:
        return jax.vmap(at, (0, None, None))(computed_once(random.normal((size, model.d))), m, C)

    return Peer("NumPyro", lambda random, m, C, data: at(random.normal((model.d,)), m, C), block)
