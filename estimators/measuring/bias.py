"""Is an estimator's mean the true gradient?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..bounds.exact import true_gradient
from ..bounds.theory import theory
from ..rules.energy import ENERGY
from ..rules.reparam import REPARAM
from ..rules.rule import Estimator
from ..setup import Setup
from .moments import Estimate
from .profiler import FEWEST_TO_JUDGE, Profile, Profiler, is_below_floor

BIAS_LIMIT = 5.0  # standard errors


@dataclass(frozen=True)
class Bias:
    """The largest of several departures from the true gradient, in standard errors."""

    z: float
    reference: str  # "exact", or the estimator whose independent mean stood in for the true gradient

    @property
    def detected(self) -> bool:
        return self.z > BIAS_LIMIT


def profile_with_bias(
    profiler: Profiler,
    draws: int,
    seed: int = 0,
    precision: float | None = None,
    progress: Callable[[int], None] | None = None,
    floor: float = 0.0,
) -> tuple[Profile, Bias | None]:
    """A profile, and its bias, or None where there can be no verdict.

    There is none from very few draws, from draws that missed rare large gradients, or for the
    reference estimators where no exact gradient is known. `floor` is a proved floor on the variance.

    For each of m and C the error's length is set against √(variance / draws). Whatever the covariance,
    that ratio has a lighter tail than |N(0, 1)| (Székely and Bakirov 2003). The error along the
    gradient's own direction is tested too, which finds a wrong factor far sooner.
    """
    setup = profiler.setup
    stand_in = REPARAM if setup.has_entropy else ENERGY
    if truth := true_gradient(setup):
        profile = profiler.run(draws, seed, precision, truth, progress, floor)
        targets = [_Target(part, 0.0, part, Estimate(float(np.vdot(part, part)), 0.0)) for part in truth]
    elif setup.estimator is stand_in:
        return profiler.run(draws, seed, precision, progress=progress, floor=floor), None
    else:
        plain = Profiler(setup.but(estimator=stand_in, sampling="full", noise="iid"), profiler.backend)
        directions = plain.run(min(max(draws // 8, 8), 4096), seed + 2).mean  # independent of both runs
        profile = profiler.run(draws, seed, precision, directions, progress)
        other = plain.run(profile.draws, seed + 1, probes=directions)
        targets = list(map(_Target, other.mean, _errors(other), directions, other.projections))

    if profile.draws < FEWEST_TO_JUDGE or is_below_floor(profile.variance, floor):
        return profile, None

    rounding = rounding_error(setup, [target.mean for target in targets], profiler.backend.dtype, bool(truth))
    scores = []
    for mean, error, along, target in zip(
        profile.mean, _errors(profile), profile.projections, targets, strict=True
    ):
        scores.append(float(np.linalg.norm(mean - target.mean)) / math.hypot(error, target.error, rounding))
        if profile.draws >= 1000 and (length := float(np.linalg.norm(target.direction))):
            spread = math.hypot(along.se, target.along.se, rounding * length)
            scores.append(abs(along.value - target.along.value) / spread)
    bias = Bias(max(scores), "exact" if truth else stand_in.name)
    if bias.detected and not floor and _misses_the_tail(stand_in, profiler, profile.draws, seed):
        return profile, None
    return profile, bias


def rounding_error(setup: Setup, mean: Sequence[np.ndarray], dtype: np.dtype, of_model: bool) -> float:
    """How far off a gradient with no variance may still be, on the scale of the terms that cancel in it.

    `of_model` adds the rounding of the model's own gradient, for two sides that compute it differently.
    """
    eps = float(np.finfo(dtype).eps)
    error = sum(float(np.linalg.norm(x)) for x in (*mean, setup.entropy_gradient)) * eps**0.5 + 1e-150
    if of_model and (constants := setup.model.smoothness):
        error += 100 * eps * constants.scalar * (1 + float(np.linalg.norm(setup.m)))
    return error


def _misses_the_tail(reference: Estimator, profiler: Profiler, draws: int, seed: int) -> bool:
    """Whether these draws miss rare large gradients, for an estimator that has no floor to show it.

    The reference estimator has one, so it is profiled on the same draws.
    """
    twin = profiler.setup.but(estimator=reference, noise="iid", coordinates="plain")
    return is_below_floor(Profiler(twin, profiler.backend).run(draws, seed).variance, theory(twin).floor)


class _Target(NamedTuple):
    """One part of the true gradient, and its projection on a direction, each with its error."""

    mean: np.ndarray
    error: float
    direction: np.ndarray
    along: Estimate


def _errors(profile: Profile) -> list[float]:
    return [math.sqrt(part.value / profile.draws) for part in (profile.variance_m, profile.variance_C)]
