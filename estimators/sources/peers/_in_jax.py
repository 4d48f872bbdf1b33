"""What the peers in JAX share.

A batch is drawn with randint, which is cheaper than a plate's own subsampling. Those that take a log density
get gradnoise's own softplus, whose derivative is cheaper than JAX's, and its order of the matrix product.
"""

from typing import Any

import jax

from ...arrays import Array
from ...backends.jax_softplus import softplus
from ...gradients import Gradient
from ..peer import LogisticPeer


class JaxPeer(LogisticPeer):
    def on_rows(self, key: Array, m: Array, scale: Array, X: Array, y: Array, weight: float) -> Gradient:
        """Return the library's gradient on these rows, whose log likelihood counts `weight` times."""
        raise NotImplementedError

    def native_gradient(self, random: Any, m: Array, scale: Array, data: Any) -> Gradient:
        return self._from_key(random.fresh_key(), m, scale, data)

    def native_block(self, size: int, random: Any, m: Array, scale: Array, data: Any) -> Gradient:
        keys = jax.random.split(random.fresh_key(), size)
        return jax.vmap(lambda key: self._from_key(key, m, scale, data))(keys)

    def _from_key(self, key: Array, m: Array, scale: Array, data: dict[str, Array]) -> Gradient:
        if self.batch_size is None:
            return self.on_rows(key, m, scale, data["X"], data["y"], 1.0)
        key, other = jax.random.split(key)
        rows = jax.random.randint(other, (self.batch_size,), 0, self.n)
        return self.on_rows(key, m, scale, data["X"][rows], data["y"][rows], self.n / self.batch_size)

    def energy(self, z: Array, X: Array, weight: float) -> Array:
        """Return the negative log density, summed over the points z."""
        return 0.5 * (z * z).sum() / self.prior_scale**2 + weight * softplus(X @ z.T).sum()
