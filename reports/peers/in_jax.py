"""NumPyro, BlackJAX and plain JAX, each in its fastest form that we know.

A batch is drawn with randint, which is cheaper than a plate's own subsampling. The two that take
a log density get gradnoise's own softplus, whose derivative is cheaper than JAX's, and its order of
the matrix product.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradnoise.estimators.arrays import Array
from gradnoise.estimators.backends.jax_softplus import softplus

from .peer import Peer, Task


def _peer(name: str, task: Task, gradient: Callable[..., tuple[Array, Array]], **layout: Any) -> Peer:
    """From gradient(key, m, scale, X, y, weight)."""

    def keyed(key: Array, m: Array, scale: Array, data: dict[str, Array]) -> tuple[Array, Array]:
        if task.batch_size is None:
            return gradient(key, m, scale, data["X"], data["y"], 1.0)
        key, other = jax.random.split(key)
        rows = jax.random.randint(other, (task.batch_size,), 0, task.n)
        return gradient(key, m, scale, data["X"][rows], data["y"][rows], task.n / task.batch_size)

    def block(size: int, random: Any, *args: Any) -> Any:
        return jax.vmap(lambda key: keyed(key, *args))(jax.random.split(random.fresh_key(), size))

    return Peer(name, lambda random, *args: keyed(random.fresh_key(), *args), block, **layout)


def _energy(task: Task, z: Array, X: Array, weight: float) -> Array:
    """Summed over the points z."""
    return 0.5 * (z * z).sum() / task.prior_scale**2 + weight * softplus(X @ z.T).sum()


def plain(task: Task) -> Peer:
    def gradient(key: Array, m: Array, C: Array, X: Array, y: Array, weight: float) -> tuple[Array, Array]:
        u = jax.random.normal(key, (task.particles, task.d), m.dtype)

        def loss(m: Array, C: Array) -> Array:
            return _energy(task, m + u @ C.T, X, weight) / task.particles - jnp.log(jnp.diag(C)).sum()

        g, G = jax.grad(loss, (0, 1))(m, C)
        return g, jnp.tril(G)

    return _peer("plain JAX", task, gradient)


def numpyro_peer(task: Task) -> Peer:
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import Trace_ELBO

    elbo = Trace_ELBO(num_particles=task.particles, vectorize_particles=True)

    def model(m: Array, C: Array, X: Array, y: Array, weight: float) -> None:
        prior = dist.Normal(jnp.zeros_like(m), task.prior_scale, validate_args=False)
        z = numpyro.sample("z", prior.to_event(1))
        with numpyro.handlers.scale(scale=weight):
            numpyro.sample("y", dist.Bernoulli(logits=X @ z, validate_args=False).to_event(1), obs=y)

    def guide(m: Array, C: Array, *data: Any) -> None:
        numpyro.sample("z", dist.MultivariateNormal(m, scale_tril=C, validate_args=False))

    def gradient(key: Array, m: Array, C: Array, *data: Any) -> tuple[Array, Array]:
        g, G = jax.grad(lambda m, C: elbo.loss(key, {}, model, guide, m, C, *data), (0, 1))(m, C)
        return g, jnp.tril(G)

    return _peer("NumPyro", task, gradient)


def blackjax_peer(task: Task) -> Peer:
    import optax
    from blackjax.vi import fullrank_vi

    # Only an optimiser sees BlackJAX's gradient, so this one keeps it as its state.
    keeper = optax.GradientTransformation(lambda _: (), lambda gradient, *_: (gradient, gradient))

    def gradient(
        key: Array, m: Array, scale: Array, X: Array, y: Array, weight: float
    ) -> tuple[Array, Array]:
        state, _ = fullrank_vi.step(
            key,
            fullrank_vi.FRVIState(m, scale, ()),
            lambda z: -_energy(task, z, X, weight),
            keeper,
            num_samples=task.particles,
            stl_estimator=False,
        )
        return state.opt_state

    def laid_out(diagonal: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return np.concatenate([diagonal, matrix[np.tril_indices(task.d, -1)]])

    return _peer(
        "BlackJAX",
        task,
        gradient,
        pack=lambda C: laid_out(np.log(np.diag(C)), C),
        to_plain=lambda C: laid_out(1 / np.diag(C), np.ones_like(C)),
        entries=lambda G: laid_out(np.diag(G), G),
    )


PEERS = (numpyro_peer, blackjax_peer, plain)
