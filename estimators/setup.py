"""A setup: one estimator on one model at one q, checked and ready for any backend."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .backends.numpy import OPS
from .batches import Sampler
from .models.model import Model
from .refusals import combination_refusal, model_refusal, point_refusal, refuse
from .rules.reparam import REPARAM
from .rules.rule import Estimator
from .sampling import make_sampler
from .variational.bases import GAUSSIAN, Base
from .variational.families import DENSE, Family


@dataclass(frozen=True, eq=False)
class Setup:
    model: Model
    m: np.ndarray  # (d,)
    C: np.ndarray  # (d, d), whatever the family
    estimator: Estimator = REPARAM
    base: Base = GAUSSIAN
    family: Family = DENSE
    sampling: str = "full"
    batch_size: int = 1
    particles: int = 1
    noise: str = "iid"
    coordinates: str = "plain"

    def __post_init__(self) -> None:
        refuse(
            combination_refusal(
                self.estimator, self.base, self.family, self.noise, self.particles, self.coordinates
            )
            or model_refusal(self.model, self.estimator, self.sampling, self.batch_size)
            or point_refusal(self.model.d, self.m, self.C, self.family, self.has_entropy, self.coordinates)
        )

    def but(self, **changes: Any) -> "Setup":
        return replace(self, **changes)

    @property
    def has_entropy(self) -> bool:
        return self.estimator.has_entropy

    @property
    def small_matrices_only(self) -> bool:
        """Whether a gradient is known to factorise no matrix large enough to gain from threads."""
        return self.model.built_in and (self.family is not DENSE or self.model.d < 200)

    @cached_property
    def sampler(self) -> Sampler | None:
        return make_sampler(self.sampling, self.batch_size, self.model, self.base, self.m, self.C)

    @property
    def share(self) -> float:
        """The fraction of one row's subsampling variance that is left in a batch: 0 for the full batch."""
        return self.sampler.share if self.sampler else 0.0

    @cached_property
    def packed(self) -> np.ndarray:
        """C as its family holds it."""
        return np.ascontiguousarray(self.family.pack(OPS, self.C))

    @cached_property
    def entropy_gradient(self) -> np.ndarray:
        """P∘C⁻ᵀ, packed, or zeros for an estimator of the energy alone."""
        if not self.has_entropy:
            return np.zeros_like(self.packed)
        return np.ascontiguousarray(self.family.entropy_gradient(OPS, self.packed))


def start(d: int) -> tuple[np.ndarray, np.ndarray]:
    """The default point: m = 0 and C = 0.1·I."""
    return np.zeros(d), 0.1 * np.eye(d)
