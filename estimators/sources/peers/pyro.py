"""Pyro, with vectorised particles and validation off."""

from contextlib import nullcontext
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.infer import Trace_ELBO

from ...arrays import Array
from ...gradients import Gradient
from ..peer import peer_estimator
from ._in_torch import TorchPeer


class Pyro(TorchPeer):
    def native_gradient(self, random: Any, m: Array, scale: Array, data: Any) -> Gradient:
        return self._on_rows(m, scale, *self.rows(data))

    def native_block(self, size: int, random: Any, m: Array, scale: Array, data: Any) -> Gradient:
        """Pyro's sampling fails under vmap, so a block is a plate with a copy of q for each draw."""
        return self._on_rows(m.expand(size, -1), scale.expand(size, -1, -1), *self.rows(data, size))

    def _on_rows(self, m: Array, C: Array, X: Array, y: Array, weight: float) -> Gradient:
        m, C = leaves = m.detach().requires_grad_(), C.detach().requires_grad_()

        def plate() -> Any:
            return pyro.plate("draws", len(m), dim=-1) if m.ndim == 2 else nullcontext()

        def model() -> None:
            with plate():
                z = pyro.sample("z", dist.Normal(m.new_zeros(self.d), self.prior_scale).to_event(1))
                logits = z @ X.T if X.ndim == 2 else (X @ z[..., None])[..., 0]
                with pyro.poutine.scale(scale=weight):
                    pyro.sample("y", dist.Bernoulli(logits=logits).to_event(1), obs=y)

        def guide() -> None:
            with plate():
                pyro.sample("z", dist.MultivariateNormal(m, scale_tril=C))

        elbo = Trace_ELBO(self.particles, max_plate_nesting=m.ndim - 1, vectorize_particles=True)
        with pyro.validation_enabled(False):
            g, G = torch.autograd.grad(elbo.differentiable_loss(model, guide), leaves)
        return g, G.tril_()


PEER = peer_estimator("torch", Pyro)
