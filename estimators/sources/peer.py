"""A peer is another library's own code for the reparameterization gradient, as a source."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError

from ..arrays import Array, Random
from ..backends.backend import Backend
from ..gradients import Gradient
from ..models.likelihoods.logistic import Logistic
from ..rules.reparam import REPARAM
from ..setup import Setup
from ..variational.bases import GAUSSIAN
from ..variational.coordinates import convert
from ..variational.families import TRIANGULAR
from .source import ExternalEstimator, Source


def peer_estimator(framework: str, source: Callable[[Setup, Backend], "Peer"]) -> ExternalEstimator:
    """Return the `PEER` of a file in peers/. It is named after that file when it is found."""
    return ExternalEstimator(
        "", pathwise=REPARAM.pathwise, source=source, framework=framework, implements=REPARAM
    )


class Peer(Source):
    """A subclass defines `native_gradient` and `native_block`, in its library's own parameters.

    Those are m and a `scale`, which is C itself unless the subclass also overrides the three conversions.
    """

    def __init__(self, setup: Setup, backend: Backend) -> None:
        super().__init__(setup, backend)
        self.gains_from_threads = not setup.small_matrices_only

    def native_block(self, size: int, random: Random, m: Array, scale: Array, data: Any) -> Gradient:
        """Return so many independent gradients at once, in the fastest way that the library has."""
        raise NotImplementedError

    def scale_of(self, C: Array) -> Array:
        return C

    def chain_factors(self, C: Array) -> Array | None:
        """Return what multiplies each entry of the gradient in `scale` to give the one in C, if anything."""
        return None

    def laid_out_as_C(self, entries: Array) -> Array:
        return entries

    @cached_property
    def native_point(self) -> tuple[Array, Array]:
        return self.backend.put(self.setup.m), self.scale_of(self.backend.put(self.setup.packed))

    def gradient(self, random: Random, m: Array, C: Array, data: Any) -> Gradient:
        in_m, in_scale = self.native_gradient(random, m, self.scale_of(C), data)
        return in_m, self._in_C(C, in_scale)

    def to_numpy(self, result: Any) -> Gradient:
        return super().to_numpy((result[0], self._in_C(self.backend.put(self.setup.packed), result[1])))

    def _in_C(self, C: Array, in_scale: Array) -> Array:
        factors = self.chain_factors(C)
        plain = self.laid_out_as_C(in_scale if factors is None else in_scale * factors)
        return convert(self.backend.xp, self.setup.family, self.setup.coordinates, C, plain)


class LogisticPeer(Peer):
    """This kind of peer states logistic regression in its own library's terms.

    Rows with label 1 are stored negated, so every label is 0. The peers still get the labels as data.
    """

    def __init__(self, setup: Setup, backend: Backend) -> None:
        model, usual_q = setup.model, (setup.base, setup.family, setup.noise) == (GAUSSIAN, TRIANGULAR, "iid")
        is_logistic = isinstance(model, Logistic) and model.prior.is_isotropic
        if not (usual_q and is_logistic and setup.sampling in ("full", "uniform")):
            raise InputError(
                "The peers run logistic regression with a Gaussian base, the triangular family, independent "
                "particles, and the full batch or uniform sampling."
            )
        super().__init__(setup, backend)
        assert isinstance(model, Logistic)
        self.X, self.n, self.d, self.particles = model.X, model.n, model.d, setup.particles
        self.prior_scale = 1 / math.sqrt(float(model.prior.precision))
        self.batch_size = setup.batch_size if setup.sampler else None

    @cached_property
    def data(self) -> dict[str, Array]:
        return self.backend.put({"X": self.X, "y": np.zeros(self.n)})
