"""A setup: one estimator on one model at one q, checked and ready for any backend."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .backends.numpy import OPS
from .batches import Sampler
from .models.model import Model
from .refusals import combination_refusal, model_refusal, point_refusal, refuse
from .rules.objectives import Objective, objective_of
from .rules.reparam import REPARAM
from .rules.rule import Estimator
from .sampling import make_sampler
from .variational.bases import GAUSSIAN, Base
from .variational.coordinates import convert
from .variational.families import DENSE, Family
from .variational.point import Point


@dataclass(frozen=True, eq=False)
class Setup:
    model: Model
    m: np.ndarray  # (d,)
    packed: np.ndarray  # C as its family holds it
    estimator: Estimator = REPARAM
    base: Base = GAUSSIAN
    family: Family = DENSE
    sampling: str = "full"
    batch_size: int = 1
    particles: int = 1
    noise: str = "iid"
    coordinates: str = "plain"

    def __post_init__(self) -> None:
        object.__setattr__(self, "packed", np.ascontiguousarray(self.packed))
        refuse(
            combination_refusal(
                self.estimator, self.base, self.family, self.noise, self.particles, self.coordinates
            )
            or model_refusal(self.model, self.estimator, self.sampling, self.batch_size)
            or point_refusal(self.point, self.has_entropy, self.coordinates)
        )

    def but(self, **changes: Any) -> "Setup":
        return replace(self, **changes)

    def at(self, point: Point) -> "Setup":
        return self.but(family=point.family, m=point.m, packed=point.packed)

    @cached_property
    def point(self) -> Point:
        return Point(self.family, self.m, self.packed)

    @property
    def C(self) -> np.ndarray:
        return self.point.C

    @property
    def width(self) -> int:
        """The length of u."""
        return self.point.width

    @property
    def has_entropy(self) -> bool:
        return self.estimator.has_entropy

    @property
    def objective(self) -> Objective:
        return objective_of(self.estimator)

    @property
    def points(self) -> int:
        """At how many points one estimate evaluates the model."""
        return self.particles * (1 + self.estimator.energies_per_dimension * self.model.d)

    @property
    def operations(self) -> float:
        """About what one estimate costs. Work is limited by this, so that no result depends on a clock."""
        d, size = self.model.d, self.packed.size
        rows = self.model.width if self.sampling == "full" else self.batch_size
        products = rows * d * (d if "hessian" in self.estimator.needs else 1) + size
        return self.points * (2 * rows + products / 8) + 30 * size

    @property
    def small_matrices_only(self) -> bool:
        """Whether the model and the family factorise no matrix that is large enough to gain from threads."""
        return self.model.built_in and (self.family is not DENSE or self.model.d < 200)

    @cached_property
    def uses_factors(self) -> bool:
        """Whether gradients in C are best summed from their two factors, without forming each of them."""
        return self.coordinates == "plain" and self.family.prefers_factors(self.particles, self.model.d)

    @cached_property
    def sampler(self) -> Sampler | None:
        return make_sampler(self.sampling, self.batch_size, self.model, self.base, self.point)

    @property
    def share(self) -> float:
        """The fraction of one row's subsampling variance that is left in a batch: 0 for the full batch."""
        return self.sampler.share if self.sampler else 0.0

    @cached_property
    def entropy_gradient(self) -> np.ndarray:
        """P∘C⁻ᵀ, packed, or zeros for an estimator of the energy alone."""
        if not self.has_entropy:
            return np.zeros_like(self.packed)
        return np.ascontiguousarray(self.family.entropy_gradient(OPS, self.packed))

    def in_coordinates(self, G: np.ndarray) -> np.ndarray:
        """A packed gradient in plain C, in the setup's coordinates."""
        return convert(OPS, self.family, self.coordinates, self.packed, G)
