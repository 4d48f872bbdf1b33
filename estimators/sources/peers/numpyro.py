"""NumPyro, with validation off, on logistic regression or on a user's own NumPyro model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import Trace_ELBO
from numpyro.infer.util import potential_energy

from gradnoise.datasets.errors import InputError

from ...arrays import Array
from ...backends.backend import Backend
from ...backends.jax import add_to_diagonal, computed_once
from ...gradients import Gradient
from ...models.adapters.programs import Program
from ...setup import Setup
from ...variational.bases import GAUSSIAN
from ...variational.families import DIAGONAL, TRIANGULAR
from ..peer import Peer, peer_estimator
from ._in_jax import JaxPeer


class NumPyroLogistic(JaxPeer):
    def on_rows(self, key: Array, m: Array, scale: Array, X: Array, y: Array, weight: float) -> Gradient:
        def model(m: Array, C: Array) -> None:
            prior = dist.Normal(jnp.zeros_like(m), self.prior_scale, validate_args=False)
            z = numpyro.sample("z", prior.to_event(1))
            with numpyro.handlers.scale(scale=weight):
                numpyro.sample("y", dist.Bernoulli(logits=X @ z, validate_args=False).to_event(1), obs=y)

        def guide(m: Array, C: Array) -> None:
            numpyro.sample("z", dist.MultivariateNormal(m, scale_tril=C, validate_args=False))

        elbo = Trace_ELBO(num_particles=self.particles, vectorize_particles=True)
        g, G = jax.grad(lambda m, C: elbo.loss(key, {}, model, guide, m, C), (0, 1))(m, scale)
        return g, jnp.tril(G)


class NumPyroProgram(Peer):
    """This is how a user would profile their own model: by jit(vmap(grad)) of its potential energy."""

    def __init__(self, model: Program, setup: Setup, backend: Backend) -> None:
        usual = (setup.base, setup.sampling, setup.particles, setup.noise) == (GAUSSIAN, "full", 1, "iid")
        if not usual or setup.family not in (TRIANGULAR, DIAGONAL) or model.least_batch < model.n:
            raise InputError(
                "NumPyro runs a user's model with one particle, a Gaussian base, the triangular or diagonal "
                "family, and the full batch, with no subsample_size."
            )
        super().__init__(setup, backend)
        self.model = model

    def native_gradient(self, random: Any, m: Array, scale: Array, data: None) -> Gradient:
        return self._from_noise(random.normal((self.model.d,)), m, scale)

    def native_block(self, size: int, random: Any, m: Array, scale: Array, data: None) -> Gradient:
        noise = computed_once(random.normal((size, self.model.d)))
        return jax.vmap(self._from_noise, (0, None, None))(noise, m, scale)

    def _from_noise(self, u: Array, m: Array, C: Array) -> Gradient:
        def loss(m: Array, C: Array, diagonal: Array) -> Array:
            values = self.model.unpack(self.backend.xp, m + (C * u if C.ndim == 1 else C @ u))
            with numpyro.validation_enabled(False):
                return potential_energy(self.model.run, (), {}, values) - jnp.log(diagonal).sum()

        g, G, on_diagonal = jax.grad(loss, (0, 1, 2))(m, C, C if C.ndim == 1 else C.diagonal())
        return g, G + on_diagonal if C.ndim == 1 else add_to_diagonal(jnp.tril(G), on_diagonal)


def _source(setup: Setup, backend: Backend) -> Peer:
    if isinstance(setup.model, Program) and setup.model.library == "NumPyro":
        return NumPyroProgram(setup.model, setup, backend)
    return NumPyroLogistic(setup, backend)


PEER = peer_estimator("jax", _source)
