"""NumPyro, BlackJAX and plain JAX, each in its fastest form that we know.

A batch is drawn with randint, which is cheaper than a plate's own subsampling. The two that take
a log density get gradnoise's own softplus, whose derivative is cheaper than JAX's, and its order of
the matrix product. Plain JAX also has all of gradnoise's means of saving passes over C.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from blackjax.vi import fullrank_vi
from numpyro.infer import Trace_ELBO

from gradnoise.estimators.arrays import Array, times_transpose
from gradnoise.estimators.backends.jax import add_to_diagonal, computed_once
from gradnoise.estimators.backends.jax_softplus import softplus

from .peer import LogisticProblem, Peer


def _peer(
    name: str, problem: LogisticProblem, gradient: Callable[..., tuple[Array, Array]], **layout: Any
) -> Peer:
    """From gradient(key, m, scale, X, y, weight)."""

    def keyed(key: Array, m: Array, scale: Array, data: dict[str, Array]) -> tuple[Array, Array]:
        if problem.batch_size is None:
            return gradient(key, m, scale, data["X"], data["y"], 1.0)
        key, other = jax.random.split(key)
        rows = jax.random.randint(other, (problem.batch_size,), 0, problem.n)
        return gradient(key, m, scale, data["X"][rows], data["y"][rows], problem.n / problem.batch_size)

    def block(size: int, random: Any, *args: Any) -> Any:
        return jax.vmap(lambda key: keyed(key, *args))(jax.random.split(random.fresh_key(), size))

    return Peer(name, lambda random, *args: keyed(random.fresh_key(), *args), block, **layout)


def _energy(problem: LogisticProblem, z: Array, X: Array, weight: float) -> Array:
    """Summed over the points z."""
    return 0.5 * (z * z).sum() / problem.prior_scale**2 + weight * softplus(X @ z.T).sum()


def plain(problem: LogisticProblem) -> Peer:
    def gradient(key: Array, m: Array, C: Array, X: Array, y: Array, weight: float) -> tuple[Array, Array]:
        u = computed_once(jax.random.normal(key, (problem.particles, problem.d), m.dtype))

        def loss(m: Array, C: Array, diagonal: Array) -> Array:
            return (
                _energy(problem, m + times_transpose(u, C), X, weight) / problem.particles
                - jnp.log(diagonal).sum()
            )

        g, G, on_diagonal = jax.grad(loss, (0, 1, 2))(m, C, C.diagonal())
        return g, add_to_diagonal(jnp.tril(G), on_diagonal)

    return _peer("plain JAX", problem, gradient)


def numpyro_peer(problem: LogisticProblem) -> Peer:
    elbo = Trace_ELBO(num_particles=problem.particles, vectorize_particles=True)

    def model(m: Array, C: Array, X: Array, y: Array, weight: float) -> None:
        prior = dist.Normal(jnp.zeros_like(m), problem.prior_scale, validate_args=False)
        z = numpyro.sample("z", prior.to_event(1))
        with numpyro.handlers.scale(scale=weight):
            numpyro.sample("y", dist.Bernoulli(logits=X @ z, validate_args=False).to_event(1), obs=y)

    def guide(m: Array, C: Array, *data: Any) -> None:
        numpyro.sample("z", dist.MultivariateNormal(m, scale_tril=C, validate_args=False))

    def gradient(key: Array, m: Array, C: Array, *data: Any) -> tuple[Array, Array]:
        g, G = jax.grad(lambda m, C: elbo.loss(key, {}, model, guide, m, C, *data), (0, 1))(m, C)
        return g, jnp.tril(G)

    return _peer("NumPyro", problem, gradient)


def blackjax_peer(problem: LogisticProblem) -> Peer:
    # Only an optimiser sees BlackJAX's gradient, so this one keeps it as its state.
    keeper = optax.GradientTransformation(lambda _: (), lambda gradient, *_: (gradient, gradient))

    def gradient(
        key: Array, m: Array, scale: Array, X: Array, y: Array, weight: float
    ) -> tuple[Array, Array]:
        state, _ = fullrank_vi.step(
            key,
            fullrank_vi.FRVIState(m, scale, ()),
            lambda z: -_energy(problem, z, X, weight),
            keeper,
            num_samples=problem.particles,
            stl_estimator=False,
        )
        return state.opt_state

    def laid_out(diagonal: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return np.concatenate([diagonal, matrix[np.tril_indices(problem.d, -1)]])

    return _peer(
        "BlackJAX",
        problem,
        gradient,
        pack=lambda C: laid_out(np.log(np.diag(C)), C),
        to_plain=lambda C: laid_out(1 / np.diag(C), np.ones_like(C)),
        entries=lambda G: laid_out(np.diag(G), G),
    )


PEERS = (numpyro_peer, blackjax_peer, plain)
