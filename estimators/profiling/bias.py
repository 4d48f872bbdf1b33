"""Is an estimator's mean the true gradient?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradnoise.datasets.errors import option

from ..backends import find_backend
from ..backends.backend import Backend
from ..bounds.exact import true_gradient, true_gradient_error
from ..bounds.rare_draws import unseen_spread
from ..bounds.theory import theory
from ..setup import Setup
from .importance.proposal import Proposal
from .moments import Estimate
from .profiler import FEWEST_TO_JUDGE, NonFiniteGradient, Profile, Profiler, is_below_floor

BIAS_LIMIT = 5.0  # standard errors
SURELY_SEEN = BIAS_LIMIT + 2  # a bias of this many standard errors is found 19 times in 20 or more
SWAMPED = 0.01  # a test is void if rounding alone could hide this share of the terms in the gradient
SECOND_POINT_DRAWS = 4096
TOO_FEW = f"It needs at least {FEWEST_TO_JUDGE} draws."
HEAVY_TAILS = "The gradient has heavy tails, so the standard error of its mean cannot be trusted."


@dataclass(frozen=True)
class Bias:
    """The largest of several departures from the true gradient, in standard errors."""

    z: float
    reference: str  # "exact", or the estimator whose independent mean stood in for the true gradient
    detectable: float  # the length of a bias that would have been found, in any direction
    second_point: bool = False  # whether `z` is from a point near the one that was measured

    @property
    def detected(self) -> bool:
        return self.z > BIAS_LIMIT


class BiasTest(NamedTuple):
    profile: Profile
    bias: Bias | None  # None where there can be no verdict
    note: str = ""  # why there is none, or what it leaves out


def profile_with_bias(
    profiler: Profiler,
    draws: int,
    seed: int = 0,
    precision: float | None = None,
    progress: Callable[[int], None] | None = None,
    floor: float = 0.0,
    proposal: Proposal | None = None,
) -> BiasTest:
    """A profile, and its bias. The arguments are those of `Profiler.run`.

    Where no exact gradient is known, one of the objective's references stands in for it. An objective's
    only reference then has nothing to be tested against.

    For each of m and C the error's length is set against √(variance / draws). Whatever the covariance,
    that ratio has a lighter tail than |N(0, 1)| (Székely and Bakirov 2003). The error along the
    gradient's own direction is tested too, which finds a wrong factor far sooner.
    """
    setup = profiler.setup
    references = setup.objective.references
    stand_in = next((each for each in references if each is not setup.estimator), references[0])
    if truth := true_gradient(setup):
        other = profile = profiler.run(draws, seed, precision, truth, progress, floor, proposal)
        targets = [_Target(part, 0.0, part, Estimate(float(np.vdot(part, part)), 0.0)) for part in truth]
    elif setup.estimator is stand_in:
        return BiasTest(profiler.run(draws, seed, precision, progress=progress, floor=floor), None)
    else:
        plain = Profiler.of(
            setup.but(estimator=stand_in, sampling="full", noise="iid"), _model_backend(profiler)
        )
        directions = plain.run_ordinary(min(max(draws // 8, 8), 4096), seed + 2).mean  # independent of both
        profile = profiler.run(draws, seed, precision, directions, progress, proposal=proposal)
        other = plain.run(profile.draws, seed + 1, probes=directions)
        targets = list(map(_Target, other.mean, _errors(other), directions, other.projections))

    if profile.draws < FEWEST_TO_JUDGE:
        return BiasTest(profile, None, TOO_FEW)
    takes_noise = profiler.source.takes_noise
    doubtful = other.heavy_tails if takes_noise else other.needs_weights
    if profile.heavy_tails or doubtful or is_below_floor(profile.variance, floor):
        return BiasTest(profile, None, HEAVY_TAILS)

    dtype = profiler.source.dtype
    rounding = rounding_error(setup, [target.mean for target in targets], dtype, bool(truth))
    rounding += true_gradient_error(setup)
    errors = [math.hypot(own, target.error) for own, target in zip(_errors(profile), targets, strict=True)]
    detectable = SURELY_SEEN * math.hypot(*errors, rounding, rounding)
    bias = Bias(
        _largest_score(profile, targets, errors, rounding), "exact" if truth else stand_in.name, detectable
    )
    if bias.detected:  # unless events too rare to have been drawn would explain it
        unseen = unseen_spread(setup, profile.draws) / math.sqrt(profile.draws)
        if _largest_score(profile, targets, errors, math.hypot(rounding, unseen)) <= BIAS_LIMIT:
            return BiasTest(profile, None, HEAVY_TAILS)
    if bias.detected and not floor and not profile.proposal:
        # The reference may have a tail that these draws have missed. If so, the estimator must meet it too.
        twin = Profiler.of(
            setup.but(estimator=stand_in, noise="iid", coordinates="plain"), _model_backend(profiler)
        )
        twins_floor = theory(twin.setup).floor
        seen = (
            twin.run(profile.draws, seed, floor=twins_floor)
            if takes_noise
            else twin.run_ordinary(profile.draws, seed)
        )
        if is_below_floor(seen.variance, twins_floor):
            return BiasTest(profile, None, HEAVY_TAILS)
        if seen.proposal and not proposal:
            own = replace(seen.proposal, setup=setup)
            return profile_with_bias(profiler, draws, seed, precision, progress, floor, own)
    terms = max(math.sqrt(profile.esn.value), float(np.linalg.norm(setup.entropy_gradient)))
    if not bias.detected and rounding > max(*errors, SWAMPED * terms / BIAS_LIMIT):
        remedy = option("dtype", "float64") if dtype != np.float64 else option("standardize", True)
        return BiasTest(profile, None, f"Rounding in {dtype.name} could hide a bias. Use {remedy}.")
    return BiasTest(profile, bias)


def with_second_point(first: BiasTest, profiler: Profiler, seed: int) -> BiasTest:
    """The test repeated three of q's standard deviations away in every coordinate, with half the spread.

    At an optimum the true gradient is zero, and so is any wrong multiple of it.
    """
    if first.profile.draws < FEWEST_TO_JUDGE or (first.bias and first.bias.detected):
        return first
    setup = profiler.setup
    away = setup.point.sample(np.random.default_rng(0).choice([-3.0, 3.0], setup.width))
    draws = min(first.profile.draws, SECOND_POINT_DRAWS)
    try:
        moved = Profiler.of(setup.but(m=away, packed=setup.packed / 2), profiler.source.backend)
        second = profile_with_bias(moved, draws, seed)
    except NonFiniteGradient:
        second = BiasTest(first.profile, None, "The gradient is not finite there.")
    if second.bias and second.bias.detected:
        return BiasTest(first.profile, replace(second.bias, second_point=True))
    if first.bias is None:
        return first
    if second.bias is None:
        return first._replace(note=f"A second point gave no verdict. {second.note}")
    return first._replace(note="None was found at a second point either.")


def rounding_error(setup: Setup, mean: Sequence[np.ndarray], dtype: np.dtype, of_model: bool) -> float:
    """How far off a gradient with no variance may still be, on the scale of the terms that cancel in it.

    `of_model` adds the rounding of the model's own gradient, for two sides that compute it differently.
    """
    eps = float(np.finfo(dtype).eps)
    error = sum(float(np.linalg.norm(x)) for x in (*mean, setup.entropy_gradient)) * eps**0.5 + 1e-150
    if of_model and (constants := setup.model.smoothness):
        error += 100 * eps * constants.scalar * (1 + float(np.linalg.norm(setup.m)))
    return error


def cancellation_error(setup: Setup, mean: Sequence[np.ndarray], dtype: np.dtype) -> float:
    """How far rounding may move the root of the variance, if the estimator subtracts most of its noise."""
    if setup.estimator.pathwise == "energy":
        return 0.0
    error, constants = rounding_error(setup, mean, dtype, of_model=False), setup.model.smoothness
    if constants and constants.published is not None:  # z itself is rounded, and the curvature passes that on
        sizes = np.abs(setup.m) + setup.point.spreads
        error += 10 * float(np.finfo(dtype).eps * np.linalg.norm(np.abs(constants.published) @ sizes))
    return error * math.sqrt(setup.model.d + 1)


def _model_backend(profiler: Profiler) -> Backend:
    """Return the backend for a reference. The model may not run in an external estimator's framework."""
    return profiler.source.backend if profiler.source.takes_noise else find_backend(profiler.setup.model.home)


class _Target(NamedTuple):
    """One part of the true gradient, and its projection on a direction, each with its error."""

    mean: np.ndarray
    error: float
    direction: np.ndarray
    along: Estimate


def _largest_score(profile: Profile, targets: list[_Target], errors: list[float], further: float) -> float:
    """`further` is an error in the mean beside that of sampling, which may lie in any direction."""
    scores = []
    for mean, error, along, target in zip(profile.mean, errors, profile.projections, targets, strict=True):
        scores.append(float(np.linalg.norm(mean - target.mean)) / math.hypot(error, further))
        if profile.draws >= 1000 and (length := float(np.linalg.norm(target.direction))):
            spread = math.hypot(along.se, target.along.se, further * length)
            scores.append(abs(along.value - target.along.value) / spread)
    return float(np.max(scores))


def _errors(profile: Profile) -> list[float]:
    return [
        math.sqrt(part.value / profile.effective_draws) for part in (profile.variance_m, profile.variance_C)
    ]
