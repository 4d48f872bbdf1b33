"""The loss written out and given to jax.grad, with all of gradnoise's means of saving passes over C."""

import jax
import jax.numpy as jnp

from ...arrays import Array, times_transpose
from ...backends.jax import add_to_diagonal, computed_once
from ...gradients import Gradient
from ..peer import peer_estimator
from ._in_jax import JaxPeer


class PlainJax(JaxPeer):
    def on_rows(self, key: Array, m: Array, scale: Array, X: Array, y: Array, weight: float) -> Gradient:
        u = computed_once(jax.random.normal(key, (self.particles, self.d), m.dtype))

        def loss(m: Array, C: Array, diagonal: Array) -> Array:
            return (
                self.energy(m + times_transpose(u, C), X, weight) / self.particles - jnp.log(diagonal).sum()
            )

        g, G, on_diagonal = jax.grad(loss, (0, 1, 2))(m, scale, scale.diagonal())
        return g, add_to_diagonal(jnp.tril(G), on_diagonal)


PEER = peer_estimator("jax", PlainJax)
