"""Does a timed function compute the right thing? Its own output, with its own noise, meets the profiler's.

The profiler runs the hand derivation on NumPy's noise, and shares neither with JAX's or PyTorch's timed code.
If both are right they draw from one law. So each difference is judged by the larger of the two spreads, and
a rare large gradient that only one side drew widens the error as much as the difference.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..backends import find_backend
from ..profiling.bias import BIAS_LIMIT, rounding_error
from ..profiling.moments import Estimate, Moments, Scatter, esn_and_variance
from ..profiling.profiler import Profile, Profiler
from ..setup import Setup

GROUP = 8  # draws; a standard error comes from the spread between groups
CHECKED_SHARE = 0.1  # each timed function is checked on this share of a configuration's draws
USUAL_DRAWS, FEWEST_DRAWS = 256, 16  # it is checked on at least the first, unless it is costly
CHEAP = 2e5  # operations in a gradient, above which fewer are drawn
Draw = Callable[[], tuple[np.ndarray, np.ndarray]]  # one gradient on the host, with C's part packed


class WrongOutput(Exception):
    """A timed function's output is not finite, is biased, or has another variance."""


class CheckedOutput(NamedTuple):
    variance: Estimate
    bias_z: float  # standard errors between its mean and the reference's
    draws: int


class _Sample(NamedTuple):
    draws: int
    mean: tuple[np.ndarray, ...]  # this and the next two have the parts in m and in C
    variances: tuple[Estimate, ...]
    projections: tuple[Estimate, ...]  # of the mean, on the gradient's own direction
    variance: Estimate

    @classmethod
    def of(cls, profile: Profile) -> "_Sample":
        parts = profile.variance_m, profile.variance_C
        return cls(profile.draws, profile.mean, parts, profile.projections, profile.variance)


def affordable_draws(setup: Setup, wanted: float) -> int:
    """Return fewer draws where a gradient is costly. That follows from the problem's size, not a clock."""
    draws = int(max(int(wanted), USUAL_DRAWS) * min(CHEAP / setup.operations, 1))
    return max(draws // GROUP * GROUP, FEWEST_DRAWS)


class Reference:
    """A reference is a profile of a setup, against which so many `draws` of each timed function are held.

    Its draws are unweighted, as theirs are. `directions` are those on which its mean was projected, if any.
    """

    def __init__(
        self, profiler: Profiler, profile: Profile, dtype: str, draws: int, directions: Any = (None, None)
    ) -> None:
        self.sample, self.draws, self.directions = _Sample.of(profile), draws, directions
        # A GPU's reduced-precision products keep 10 bits of float32's 23.
        precision = np.dtype("float16") if dtype == "tf32" else profiler.source.dtype
        self.rounding = rounding_error(profiler.setup, profile.mean, precision, of_model=True)

    @classmethod
    def of(cls, setup: Setup, dtype: str, wanted: float, seed: int) -> "Reference":
        """Profile the setup, for checks of about so many draws."""
        backend = find_backend(setup.model.backends[0], "float64" if dtype == "float64" else "float32")
        profiler, draws = Profiler.of(setup, backend), affordable_draws(setup, wanted)
        directions = profiler.run_ordinary(max(draws // 8, 8), seed + 1).mean  # independent of both sides
        return cls(
            profiler,
            profiler.run_ordinary(max(4 * draws, 64), seed + 2, probes=directions),
            dtype,
            draws,
            directions,
        )

    def check(self, functions: Mapping[str, Draw]) -> CheckedOutput:
        """Each function is judged alone, and then all together, which shows a smaller shared fault."""
        together = [Moments(probe=direction) for direction in self.directions]
        for name, function in functions.items():
            self.check_groups(name, (_draw_group(function) for _ in range(self.draws // GROUP)), together)
        return self._judge(" and ".join(functions), _sample(together))

    def check_groups(self, name: str, groups: Iterable[list[Scatter]], also: Sequence[Moments] = ()) -> None:
        """Judge groups of gradients, each reduced to its parts in m and in C, and add them to `also`."""
        parts = [Moments(probe=direction) for direction in self.directions]
        for group in groups:
            if not math.isfinite(sum(part.squares for part in group)):
                raise WrongOutput(f"The output of {name} is NaN or infinite.")
            for moments, part in zip([*parts, *also], group * 2, strict=False):
                moments.add(replace(part))
        self._judge(name, _sample(parts))

    def check_profile(self, name: str, profile: Profile) -> None:
        """Judge a profile whose probes were this reference's `directions`."""
        self._judge(name, _Sample.of(profile))

    def _judge(self, name: str, own: _Sample) -> CheckedOutput:
        right, scores = self.sample, []
        both = math.sqrt(1 / own.draws + 1 / right.draws)

        def departure(first: Estimate, second: Estimate, rounding: float) -> float:
            spread = max(first.se * math.sqrt(own.draws), second.se * math.sqrt(right.draws))
            return abs(first.value - second.value) / math.hypot(spread * both, rounding, 1e-300)

        for i, direction in enumerate(self.directions):
            error = math.sqrt(max(own.variances[i].value, right.variances[i].value)) * both
            scores.append(
                float(np.linalg.norm(own.mean[i] - right.mean[i])) / math.hypot(error, self.rounding)
            )
            if direction is not None:
                length = float(np.linalg.norm(direction))
                scores.append(departure(own.projections[i], right.projections[i], self.rounding * length))
        if max(scores) > BIAS_LIMIT:
            raise WrongOutput(
                f"The output of {name} is biased: its mean is {max(scores):.1f} standard errors from the "
                "reference's."
            )
        for first, second in zip(
            (own.variance, *own.variances), (right.variance, *right.variances), strict=True
        ):
            if (z := departure(first, second, (30 * self.rounding) ** 2)) > BIAS_LIMIT:
                raise WrongOutput(
                    f"The output of {name} has the wrong variance: {first.value:.4g} where the reference has "
                    f"{second.value:.4g}, which is {z:.1f} standard errors away."
                )
        return CheckedOutput(own.variance, max(scores), own.draws)

    def check_new_noise(self, name: str, mean_of_steps: Callable[[int, int], tuple[np.ndarray, ...]]) -> None:
        """A loop must not reuse its first step's noise. `mean_of_steps(seed, steps)` runs it."""
        spread = math.sqrt(self.sample.variance.value)
        if spread < 1000 * self.rounding:
            return
        for seed in range(256):  # discrete noise can repeat by chance
            one, two = mean_of_steps(seed, 1), mean_of_steps(seed, 2)
            if sum(np.linalg.norm(a - b) for a, b in zip(one, two, strict=True)) > self.rounding / 10:
                return
        raise WrongOutput(f"The output of {name} is the same at every step: the loop draws no new noise.")


def _sample(parts: list[Moments]) -> _Sample:
    return _Sample(
        sum(group.draws for group in parts[0].groups),
        tuple(part.mean for part in parts),
        tuple(esn_and_variance(part)[1] for part in parts),
        tuple(part.projection for part in parts),
        esn_and_variance(*parts)[1],
    )


def _draw_group(function: Draw) -> list[Scatter]:
    """Draw one gradient at a time, so that memory does not grow with the group."""
    totals = [Scatter(1, np.array(part), np.zeros(len(part))) for part in function()]
    for _ in range(GROUP - 1):
        for total, part in zip(totals, function(), strict=True):
            total.absorb(Scatter(1, part, np.zeros(len(part))))
    return totals
