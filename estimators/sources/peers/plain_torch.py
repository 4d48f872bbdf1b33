"""The loss written out and given to PyTorch: to autograd for one gradient, and to vmap(grad) for a block."""

from typing import Any

import torch

from ...arrays import Array, times_transpose
from ...gradients import Gradient
from ..peer import peer_estimator
from ._in_torch import TorchPeer


class PlainTorch(TorchPeer):
    def native_gradient(self, random: Any, m: Array, scale: Array, data: Any) -> Gradient:
        m, C, diagonal = leaves = [part.detach().requires_grad_() for part in (m, scale, scale.diagonal())]
        return _joined(*torch.autograd.grad(self._loss(m, C, diagonal, *self.rows(data)), leaves))

    def native_block(self, size: int, random: Any, m: Array, scale: Array, data: Any) -> Gradient:
        one = torch.func.grad(self._loss, (0, 1, 2))
        each = torch.func.vmap(
            lambda _: one(m, scale, scale.diagonal(), *self.rows(data)), randomness="different"
        )
        return _joined(*each(m.new_empty(size)))

    def _loss(self, m: Array, C: Array, diagonal: Array, X: Array, y: Array, weight: float) -> Array:
        z = m + times_transpose(torch.randn(self.particles, self.d, dtype=m.dtype, device=m.device), C)
        fit = torch.nn.functional.softplus(z @ X.T, threshold=40).sum()
        energy = (z * z).sum() * (0.5 / self.prior_scale**2) + (fit if weight == 1 else weight * fit)
        return energy / self.particles - diagonal.log().sum()


def _joined(g: Array, G: Array, on_diagonal: Array) -> Gradient:
    """C's diagonal is differentiated apart, as gradnoise does it, which saves a matrix of zeros."""
    G.tril_().diagonal(0, -2, -1).add_(on_diagonal)
    return g, G


PEER = peer_estimator("torch", PlainTorch)
