"""Proximal stochastic gradient descent steps on the energy, and then applies the entropy's proximal map."""

from collections.abc import Callable

import numpy as np

from ..backends import find_backend
from ..models.model import Model
from ..refusals import proximal_refusal, refuse
from ..rules.energy import ENERGY
from ..setup import Setup
from ..sources import source_for
from ..variational.bases import Base
from ..variational.families import Family
from ..variational.point import Point


class Trajectory:
    """The path begins at m = z̄ and C = 0, with step size 1/L. It is computed on request, and kept.

    The proximal map needs a triangular C, so the dense family follows the triangular one's path.
    """

    def __init__(
        self, model: Model, base: Base, family: Family, particles: int = 1000, seed: int = 0
    ) -> None:
        refuse(proximal_refusal(model, family))
        constants = model.smoothness
        assert constants is not None
        self.family, zero = family, Point.start(family, model.d, 0.0).packed
        self.setup = Setup(model, constants.center, zero, ENERGY, base, family.factored, particles=particles)
        self.rate, self.seed = 1 / constants.scalar, seed
        self.backend = find_backend(model.home)
        self.kept = {0: Point(family, self.setup.m, self.setup.packed)}
        with self.backend.context():
            source = source_for(self.setup, self.backend)
            self.gradient, self.data = source.gradient, source.data

    def at(self, step: int, progress: Callable[[int], None] = lambda done: None) -> Point:
        """Each step has its own seed, so a point does not depend on which others were asked for."""
        backend, done = self.backend, max(known for known in self.kept if known <= step)
        m, C = self.kept[done].m, self.kept[done].packed
        with backend.context():
            for t in range(done, step):
                random = backend.random(self.seed * 1_000_003 + t)
                g, G = map(backend.get, self.gradient(random, backend.put(m), backend.put(C), self.data))
                m, C = m - self.rate * g, C - self.rate * G
                diagonal = C if C.ndim == 1 else np.einsum("ii->i", C)
                diagonal[:] = (diagonal + np.sqrt(diagonal * diagonal + 4 * self.rate)) / 2
                progress(t + 1)
        self.kept[step] = Point(self.family, m, C)
        return self.kept[step]
