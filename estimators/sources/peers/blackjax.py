"""BlackJAX's full-rank step. Its scale holds the logarithms of C's diagonal, and then the rest by rows."""

import jax.numpy as jnp
import numpy as np
import optax
from blackjax.vi import fullrank_vi

from ...arrays import Array
from ...gradients import Gradient
from ..peer import peer_estimator
from ._in_jax import JaxPeer

# Only an optimiser sees BlackJAX's gradient, so this one keeps it as its state.
KEEPER = optax.GradientTransformation(lambda _: (), lambda gradient, *_: (gradient, gradient))


class BlackJax(JaxPeer):
    def on_rows(self, key: Array, m: Array, scale: Array, X: Array, y: Array, weight: float) -> Gradient:
        state, _ = fullrank_vi.step(
            key,
            fullrank_vi.FRVIState(m, scale, ()),
            lambda z: -self.energy(z, X, weight),
            KEEPER,
            num_samples=self.particles,
            stl_estimator=False,
        )
        return state.opt_state

    def scale_of(self, C: Array) -> Array:
        return jnp.concatenate([jnp.log(C.diagonal()), C[np.tril_indices(self.d, -1)]])

    def chain_factors(self, C: Array) -> Array:
        return jnp.concatenate([1 / C.diagonal(), jnp.ones(self.d * (self.d - 1) // 2, C.dtype)])

    def laid_out_as_C(self, entries: Array) -> Array:
        return jnp.diag(entries[: self.d]).at[np.tril_indices(self.d, -1)].set(entries[self.d :])


PEER = peer_estimator("jax", BlackJax)
