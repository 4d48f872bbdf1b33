"""Has an estimator the variance of another, or no more than that?"""

import math
from dataclasses import dataclass

import numpy as np

from ..backends import find_backend
from ..bounds.theory import theory
from ..rules.rule import Estimator
from ..setup import Setup
from .moments import Estimate
from .profiler import FEWEST_TO_JUDGE, Profile, Profiler

TOLERANCE = 1.02  # a smaller ratio of variances never counts, however sure it is
MATCH_LIMIT = 4.0  # standard errors
SURELY_SEEN = 1.5  # two variances are not said to agree unless this ratio would probably have shown
NEGLIGIBLE = 1e-4  # a standard deviation of this share of the entropy's gradient counts as none
SMALL_GROUP, MOST_IN_SMALL_GROUPS = 4, 40_000  # draws


@dataclass(frozen=True)
class Standard:
    """The estimator that another is held against, profiled in the same setup."""

    profiler: Profiler
    profile: Profile
    seed: int
    exact: float | None  # its variance, if theory gives that to within the tolerance

    @classmethod
    def of(cls, estimator: Estimator, setup: Setup, draws: int, seed: int) -> "Standard":
        own = setup.but(estimator=estimator)
        known, profiler = theory(own), Profiler.of(own, find_backend(own.model.home))
        profile = profiler.run(draws, seed := (seed + 1009) % 2**31, floor=known.floor)
        return cls(
            profiler, profile, seed, known.ceiling if known.ceiling <= TOLERANCE * known.floor else None
        )


@dataclass(frozen=True)
class VarianceMatch:
    """A variance beside the one that it should have.

    `basis` says what `expected` is: "exact", "measured", or a "limit" that the user gave. With heavy tails
    neither estimate of a variance can be trusted, so the basis is "typical", and both sides are the variance
    in a typical small group of draws. That is the same for two estimators that are the same.
    """

    standard: str
    found: Estimate
    expected: Estimate
    basis: str
    rounding: float = 0.0  # how far rounding alone may move the root of a variance

    @classmethod
    def of(
        cls,
        profiler: Profiler,
        variance: Estimate,
        heavy_tails: bool,
        standard: Standard,
        rounding: float,
        from_above: bool = False,
    ) -> "VarianceMatch":
        """Hold the `variance` that a profiler has found against the standard's.

        With `from_above` only a larger variance matters, so an exact one serves whatever its tails.
        """
        name, other, exact = standard.profiler.setup.estimator.name, standard.profile, standard.exact
        # Where it should vanish, a library's own small constants, as in s² + 1e-8, may leave a trace.
        negligible = NEGLIGIBLE * float(np.linalg.norm(standard.profiler.setup.entropy_gradient))
        rounding = max(rounding, negligible) if other.variance.value < negligible**2 else rounding
        # Code that draws its own noise misses whatever the standard needed weights to see.
        doubtful = other.heavy_tails if profiler.source.takes_noise else other.needs_weights
        if heavy_tails or (doubtful and not (from_above and exact is not None)):
            found, expected = (
                each.run_ordinary(
                    min(other.draws, MOST_IN_SMALL_GROUPS), standard.seed + i, group_size=SMALL_GROUP
                ).typical_variance
                for i, each in enumerate((profiler, standard.profiler), start=1)
            )
            return cls(name, found, expected, "typical", rounding)
        if exact is None:
            return cls(name, variance, other.variance, "measured", rounding)
        return cls(name, variance, Estimate(exact, 0.0), "exact", rounding)

    @property
    def z(self) -> float:
        """The standard errors by which it is too large, or if negative too small, beyond the tolerance."""
        low, high = sorted((self.found, self.expected))
        if (allowed := self._allowed(low.value)) >= high.value:
            return 0.0
        # An estimate that is too small has too small an error, so the errors are taken as relative ones.
        errors = high.se / high.value, low.se / allowed
        distance = min(math.log(high.value / allowed) / math.hypot(*errors, 1e-12), 1e6)
        return distance if high is self.found else -distance

    @property
    def expects_zero(self) -> bool:
        return self.expected.value <= self.rounding**2

    def _allowed(self, variance: float) -> float:
        return TOLERANCE * (math.sqrt(max(variance, 0.0)) + self.rounding) ** 2 + 1e-150

    def could_hide(self, side: int) -> bool:
        """Say whether a ratio of SURELY_SEEN could have been missed: upwards for 1, and downwards for −1."""
        smaller, larger = (self.expected, self.found)[::side]
        reach = larger.value + MATCH_LIMIT * math.hypot(self.found.se, self.expected.se)
        return reach > SURELY_SEEN * self._allowed(smaller.value)

    @property
    def verdict(self) -> str:
        """One of "noisier", "quieter", "same" and "unclear"."""
        if abs(self.z) > MATCH_LIMIT:
            return "noisier" if self.z > 0 else "quieter"
        return "unclear" if self.could_hide(1) or self.could_hide(-1) else "same"


def implemented_standard(setup: Setup, draws: int, seed: int) -> Standard | None:
    """Profile the built-in estimator that a finished function claims to be, if that can be judged here."""
    implemented = setup.estimator.implements
    if implemented is None or draws < FEWEST_TO_JUDGE:
        return None
    if any(need.startswith("hessian") for need in implemented.needs) and not setup.model.has_hessian:
        return None
    return Standard.of(implemented, setup, draws, seed)
