"""What the peers in PyTorch share. They draw from PyTorch's global generator, as their users' code does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ...arrays import Array, Random
from ...gradients import Gradient
from ..peer import LogisticPeer
from ..source import SEEDS


class TorchPeer(LogisticPeer):
    def gradient(self, random: Random, m: Array, C: Array, data: Any) -> Gradient:
        """A profile or a fit must follow from its seed alone, and leave the user's generator as it was."""
        with self._generator_seeded(int(random.integers(SEEDS, ()))):
            return super().gradient(random, m, C, data)

    @contextmanager
    def _generator_seeded(self, seed: int) -> Iterator[None]:
        on_cpu = self.backend.device == "cpu"
        with torch.random.fork_rng([] if on_cpu else None):
            (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
            yield

    def rows(self, data: dict[str, Array], *count: int) -> tuple[Array, Array, float]:
        """Return the features and labels of so many batches, and the weight of their log likelihood."""
        if self.batch_size is None:
            return data["X"], data["y"], 1.0
        rows = torch.randint(self.n, (*count, self.batch_size), device=data["X"].device)
        return data["X"][rows], data["y"][rows], self.n / self.batch_size
