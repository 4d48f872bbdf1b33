"""Is an estimator's mean the true gradient?"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .bounds.exact import true_gradient
from .moments import Estimate
from .profiling import Profile, Profiler
from .rules import ENERGY, REPARAM

LIMIT = 5.0  # standard errors


@dataclass(frozen=True)
class Bias:
    """The largest of several departures from the true gradient, in standard errors."""

    z: float
    reference: str  # "exact", or the estimator whose independent mean stood in for the true gradient

    @property
    def detected(self) -> bool:
        return self.z > LIMIT


def profile_with_bias(
    profiler: Profiler,
    draws: int,
    seed: int = 0,
    precision: float | None = None,
    progress: Callable[[int], None] | None = None,
) -> tuple[Profile, Bias | None]:
    """A profile, and its bias. That is None for the reference estimators where no exact gradient is known.

    For each of m and C the error's length is set against √(variance / draws). Whatever the covariance,
    that ratio has a lighter tail than |N(0, 1)| (Székely and Bakirov 2003). The error along the
    gradient's own direction is tested too, which finds a wrong factor far sooner.
    """
    setup = profiler.setup
    stand_in = REPARAM if setup.has_entropy else ENERGY
    if truth := true_gradient(setup):
        profile = profiler.run(draws, seed, precision, truth, progress)
        targets = [_Target(part, 0.0, part, Estimate(float(np.vdot(part, part)), 0.0)) for part in truth]
    elif setup.estimator is stand_in:
        return profiler.run(draws, seed, precision, progress=progress), None
    else:
        plain = Profiler(setup.but(estimator=stand_in, sampling="full", noise="iid"), profiler.backend)
        directions = plain.run(min(max(draws // 8, 8), 4096), seed + 2).mean  # independent of both runs
        profile = profiler.run(draws, seed, precision, directions, progress)
        other = plain.run(profile.draws, seed + 1, probes=directions)
        targets = list(map(_Target, other.mean, _errors(other), directions, other.projections))

    # An estimator with no variance is still off by rounding, on the scale of the terms that cancel in it.
    scale = sum(float(np.linalg.norm(x)) for x in (targets[0].mean, targets[1].mean, setup.entropy_gradient))
    rounding = scale * float(np.finfo(profiler.backend.dtype).eps) ** 0.5 + 1e-150
    scores = []
    for mean, error, along, target in zip(
        profile.mean, _errors(profile), profile.projections, targets, strict=True
    ):
        scores.append(float(np.linalg.norm(mean - target.mean)) / math.hypot(error, target.error, rounding))
        if profile.draws >= 1000 and (length := float(np.linalg.norm(target.direction))):
            spread = math.hypot(along.se, target.along.se, rounding * length)
            scores.append(abs(along.value - target.along.value) / spread)
    return profile, Bias(max(scores), "exact" if truth else stand_in.name)


class _Target(NamedTuple):
    """One part of the true gradient, and its projection on a direction, each with its error."""

    mean: np.ndarray
    error: float
    direction: np.ndarray
    along: Estimate


def _errors(profile: Profile) -> list[float]:
    return [math.sqrt(part.value / profile.draws) for part in (profile.variance_m, profile.variance_C)]
