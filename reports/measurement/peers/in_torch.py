"""Pyro, with vectorised particles and validation off, and plain PyTorch autograd."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.infer import Trace_ELBO

from gradnoise.estimators.arrays import Array, times_transpose

from .peer import LogisticProblem, Peer


def _batch(problem: LogisticProblem, data: dict[str, Array], *count: int) -> tuple[Array, Array, float]:
    if problem.batch_size is None:
        return data["X"], data["y"], 1.0
    rows = torch.randint(problem.n, (*count, problem.batch_size), device=data["X"].device)
    return data["X"][rows], data["y"][rows], problem.n / problem.batch_size


def _differentiate(loss: Callable[..., Array], m: Array, C: Array, *batch: Any) -> tuple[Array, Array]:
    leaves = m.detach().requires_grad_(), C.detach().requires_grad_()
    g, G = torch.autograd.grad(loss(*leaves, *batch), leaves)
    return g, G.tril_()


def _joined(g: Array, G: Array, on_diagonal: Array) -> tuple[Array, Array]:
    """C's diagonal is differentiated apart, as gradnoise does it, which saves a matrix of zeros."""
    G.tril_().diagonal(0, -2, -1).add_(on_diagonal)
    return g, G


def plain(problem: LogisticProblem) -> Peer:
    def loss(m: Array, C: Array, diagonal: Array, X: Array, y: Array, weight: float) -> Array:
        z = m + times_transpose(torch.randn(problem.particles, problem.d, dtype=m.dtype, device=m.device), C)
        fit = torch.nn.functional.softplus(z @ X.T, threshold=40).sum()
        energy = (z * z).sum() * (0.5 / problem.prior_scale**2) + (fit if weight == 1 else weight * fit)
        return energy / problem.particles - diagonal.log().sum()

    def block(size: int, random: Any, m: Array, C: Array, data: dict[str, Array]) -> tuple[Array, Array]:
        one = torch.func.grad(loss, (0, 1, 2))
        each = torch.func.vmap(
            lambda _: one(m, C, C.diagonal(), *_batch(problem, data)), randomness="different"
        )
        return _joined(*each(m.new_empty(size)))

    def gradient(random: Any, m: Array, C: Array, data: dict[str, Array]) -> tuple[Array, Array]:
        m, C, diagonal = leaves = [part.detach().requires_grad_() for part in (m, C, C.diagonal())]
        return _joined(*torch.autograd.grad(loss(m, C, diagonal, *_batch(problem, data)), leaves))

    return Peer("plain PyTorch", gradient, block)


def pyro_peer(problem: LogisticProblem) -> Peer:
    """Pyro's sampling fails under vmap, so a block is a plate with a copy of the parameters for each draw."""

    def plate(m: Array) -> Any:
        return pyro.plate("draws", len(m), dim=-1) if m.ndim == 2 else nullcontext()

    def model(m: Array, C: Array, X: Array, y: Array, weight: float) -> None:
        with plate(m):
            z = pyro.sample("z", dist.Normal(m.new_zeros(problem.d), problem.prior_scale).to_event(1))
            logits = z @ X.T if X.ndim == 2 else (X @ z[..., None])[..., 0]
            with pyro.poutine.scale(scale=weight):
                pyro.sample("y", dist.Bernoulli(logits=logits).to_event(1), obs=y)

    def guide(m: Array, C: Array, *data: Any) -> None:
        with plate(m):
            pyro.sample("z", dist.MultivariateNormal(m, scale_tril=C))

    def loss(m: Array, *args: Any) -> Array:
        elbo = Trace_ELBO(problem.particles, max_plate_nesting=m.ndim - 1, vectorize_particles=True)
        with pyro.validation_enabled(False):
            return elbo.differentiable_loss(model, guide, m, *args)

    def block(size: int, random: Any, m: Array, C: Array, data: dict[str, Array]) -> tuple[Array, Array]:
        return _differentiate(loss, m.expand(size, -1), C.expand(size, -1, -1), *_batch(problem, data, size))

    return Peer("Pyro", lambda _, m, C, data: _differentiate(loss, m, C, *_batch(problem, data)), block)


PEERS = (pyro_peer, plain)
