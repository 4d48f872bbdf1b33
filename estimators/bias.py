"""Is an estimator's mean the true gradient?"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .bounds.exact import true_gradient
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
    that ratio has a lighter tail than |N(0, 1)| (Székely and Bakirov 2003). The error along the exact
    gradient is tested too, which finds a wrong factor far sooner.
    """
    setup = profiler.setup
    truth = true_gradient(setup)
    profile = profiler.run(draws, seed, precision, truth or (None, None), progress)
    noise = [part.value / profile.draws for part in (profile.variance_m, profile.variance_C)]
    stand_in = REPARAM if setup.has_entropy else ENERGY
    if truth is not None:
        reference, name = truth, "exact"
    elif setup.estimator is stand_in:
        return profile, None
    else:
        plain = setup.but(estimator=stand_in, sampling="full", noise="iid", particles=1)
        other = Profiler(plain, profiler.backend).run(profile.draws, seed + 1)
        reference, name = other.mean, stand_in.name
        noise = [
            n + v.value / other.draws
            for n, v in zip(noise, (other.variance_m, other.variance_C), strict=True)
        ]

    # An estimator with no variance is still off by rounding, on the scale of the terms that cancel in it.
    scale = sum(float(np.linalg.norm(x)) for x in (*reference, setup.entropy_gradient))
    rounding = scale * float(np.finfo(profiler.backend.dtype).eps) ** 0.5 + 1e-150
    scores = []
    for mean, target, error, along in zip(profile.mean, reference, noise, profile.projections, strict=True):
        scores.append(float(np.linalg.norm(mean - target)) / math.hypot(math.sqrt(error), rounding))
        if truth is not None and profile.draws >= 1000 and (length := float(np.linalg.norm(target))):
            scores.append(abs(along.value - length**2) / math.hypot(along.se, rounding * length))
    return profile, Bias(max(scores), name)
