"""Pyro, with vectorised particles and validation off, and plain PyTorch autograd."""

from collections.abc import Callable
from typing import Any

import torch

from gradnoise.estimators.arrays import Array

from .peer import Peer, Task


def _peer(name: str, task: Task, loss: Callable[..., Array]) -> Peer:
    """From loss(m, C, X, y, weight), which draws from PyTorch's global generator."""

    def batched(m: Array, C: Array, data: dict[str, Array]) -> Array:
        if task.batch_size is None:
            return loss(m, C, data["X"], data["y"], 1.0)
        rows = torch.randint(task.n, (task.batch_size,), device=m.device)
        return loss(m, C, data["X"][rows], data["y"][rows], task.n / task.batch_size)

    def gradient(random: Any, m: Array, C: Array, data: dict[str, Array]) -> tuple[Array, Array]:
        leaves = m.detach().requires_grad_(), C.detach().requires_grad_()
        g, G = torch.autograd.grad(batched(*leaves, data), leaves)
        return g, G.tril()

    def block(size: int, random: Any, m: Array, C: Array, data: dict[str, Array]) -> tuple[Array, Array]:
        one = torch.func.grad(batched, (0, 1))
        g, G = torch.func.vmap(lambda _: one(m, C, data), randomness="different")(m.new_empty(size))
        return g, G.tril()

    return Peer(name, gradient, block)


def plain(task: Task) -> Peer:
    def loss(m: Array, C: Array, X: Array, y: Array, weight: float) -> Array:
        z = m + torch.randn(task.particles, task.d, dtype=m.dtype, device=m.device) @ C.T
        fit = torch.nn.functional.softplus(z @ X.T, threshold=40).sum()
        energy = (z * z).sum() * (0.5 / task.prior_scale**2) + (fit if weight == 1 else weight * fit)
        return energy / task.particles - C.diagonal().log().sum()

    return _peer("plain PyTorch", task, loss)


def pyro_peer(task: Task) -> Peer:
    import pyro
    import pyro.distributions as dist
    from pyro.infer import Trace_ELBO

    elbo = Trace_ELBO(num_particles=task.particles, vectorize_particles=True, max_plate_nesting=0)

    def model(m: Array, C: Array, X: Array, y: Array, weight: float) -> None:
        z = pyro.sample("z", dist.Normal(m.new_zeros(task.d), task.prior_scale).to_event(1))
        with pyro.poutine.scale(scale=weight):
            pyro.sample("y", dist.Bernoulli(logits=z @ X.T).to_event(1), obs=y)

    def guide(m: Array, C: Array, *data: Any) -> None:
        pyro.sample("z", dist.MultivariateNormal(m, scale_tril=C))

    def loss(*args: Any) -> Array:
        # differentiable_loss also converts the loss to a float, which vmap forbids and no gradient needs.
        with pyro.validation_enabled(False):
            ((model_trace, guide_trace),) = elbo._get_traces(model, guide, args, {})
            return elbo._differentiable_loss_particle(model_trace, guide_trace)[1] / task.particles

    return _peer("Pyro", task, loss)


PEERS = (pyro_peer, plain)
