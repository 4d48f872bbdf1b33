"""How far one cell's variance, mean and time have moved, in standard errors."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradnoise.estimators.profiling.bias import BIAS_LIMIT
from gradnoise.estimators.profiling.groups import FEWER_GROUPS, GROUPS
from gradnoise.estimators.profiling.importance.proposal import LARGEST_WEIGHT
from gradnoise.estimators.profiling.matching import MATCH_LIMIT
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.profiling.profiler import FEWEST_TO_JUDGE
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.timing.sampler import summarize

from ..results.schema import SVI, Row

VARIANCES = ("variance", "variance_m", "variance_C", "output_variance")
# These metrics are notes, or theory.
NOT_MEASURED = ("", "warning", "estimator_name", "no_bounds", "params", "svi", "bound", "exact")


@dataclass(frozen=True)
class CellResult:
    """One cell's rows."""

    rows: list[Row]

    @property
    def outcome(self) -> str:
        outcomes = {row["outcome"] for row in self.rows}
        return next(outcome for outcome in ("failed", "ok", "skipped") if outcome in outcomes)

    @property
    def reason(self) -> str:
        return next(row.get("note") or "" for row in self.rows if row["outcome"] == self.outcome)

    @property
    def machine(self) -> tuple[str, str]:
        return self.rows[0].get("machine") or "", self.rows[0].get("hardware") or ""

    @cached_property
    def numbers(self) -> dict[str, Row]:
        """What was measured, by metric. A time that belongs to one of several rivals adds its name."""
        found = {}
        for row in self.rows:
            metric = row.get("metric") or ""
            if row["outcome"] == "ok" and metric not in NOT_MEASURED:
                rival = row.get("name") if metric != "bias_z" else None
                found[f"{metric} of {rival}" if rival else metric] = row
        return found

    @property
    def times(self) -> list[str]:
        """The first step is left out, because a study times it only once. `first-gradient` is its task."""
        timed = [name for name, row in self.numbers.items() if row["metric"].endswith("_seconds")]
        return [name for name in timed if name != "first_step_seconds"]

    @property
    def not_finite(self) -> list[str]:
        values = [name for name, row in self.numbers.items() if not math.isfinite(_number(row.get("value")))]
        return values + [
            f"the standard error of {name}"
            for name in VARIANCES
            if name in self.numbers and name not in values and not math.isfinite(self.estimate(name).se)
        ]

    @property
    def heavy_tails(self) -> bool:
        return self.estimate("heavy_tails").value > 0

    @property
    def weighted(self) -> bool:
        return "weighted" in self.numbers

    @property
    def is_users(self) -> bool:
        """Whether its estimator is not a built-in one, and could be measured at our fit."""
        return (
            self.rows[0].get("estimator") not in (None, *ESTIMATORS) and self.rows[0].get("objective") != SVI
        )

    @property
    def is_another_estimator(self) -> bool:
        """Whether it is a finished function without the variance of the estimator that it implements."""
        return abs(self.estimate("implements_z").value) > MATCH_LIMIT

    @property
    def explains_no_bias_test(self) -> bool:
        return "no_bias_test" in self.numbers or self.draws < FEWEST_TO_JUDGE

    @property
    def draws(self) -> float:
        return _number((self.numbers.get("variance") or self.numbers.get("output_variance", {})).get("draws"))

    @property
    def epsilon(self) -> float:
        return float(np.finfo("float64" if self.rows[0].get("dtype") in ("float64", None) else "float32").eps)

    def estimate(self, name: str) -> Estimate:
        """NaN stands for what is absent."""
        row = self.numbers.get(name, {})
        if row.get("se") is None and len(row.get("samples") or ()) > 1:
            return summarize(row["samples"])
        return Estimate(_number(row.get("value")), _number(row.get("se")))


def _number(value: float | None) -> float:
    return math.nan if value is None else float(value)


@dataclass(frozen=True)
class Change:
    name: str
    old: Estimate
    new: Estimate
    floor: float = 1e-300  # values below it are rounding error

    @property
    def ratio(self) -> float:
        return min((self.new.value + self.floor) / (self.old.value + self.floor), 1e300)

    @property
    def error(self) -> float:
        """Of the ratio's logarithm, which is closer to normal than the difference is."""
        return math.hypot(*(x.se / (x.value + self.floor) for x in (self.old, self.new)), 1e-12)

    @property
    def z(self) -> float:
        return math.log(self.ratio) / self.error


def variance_changes(old: CellResult, new: CellResult) -> list[Change]:
    """The parts are judged too: m's is too small a share of the whole to show in it.

    Heavy tails make a variance too small, so they can fake a rise from the old side, and a fall on the new.
    """
    esn = old.estimate("esn").value
    rounding = [side.estimate("rounding").value ** 2 for side in (old, new) if "own_noise" in side.numbers]
    floor = float(np.nanmax([old.epsilon**1.5 * (esn if esn > 1 else 1), *rounding]))
    changes = [Change(name, old.estimate(name), new.estimate(name), floor) for name in VARIANCES]
    changes = [change for change in changes if math.isfinite(change.ratio + change.error)]
    return [change for change in changes if not (old if change.ratio >= 1 else new).heavy_tails]


def time_changes(old: CellResult, new: CellResult) -> list[Change]:
    """Their error is NaN where a time was sampled only once."""
    changes = [Change(name, old.estimate(name), new.estimate(name)) for name in old.times]
    return [change for change in changes if change.old.value > 0 and change.new.value > 0]


@dataclass(frozen=True)
class PairedTimes:
    """One time on both sides, over several interleaved rounds."""

    ratios: tuple[float, ...] = ()  # of each round's medians, new ÷ old
    old_best: float = math.inf
    new_best: float = math.inf

    def after(self, old: CellResult, new: CellResult, name: str) -> "PairedTimes":
        """With one more round, unless a side failed in it."""
        before, now = old.estimate(name).value, new.estimate(name).value
        if not (before > 0 and now > 0):
            return self
        return PairedTimes(
            (*self.ratios, now / before),
            min(self.old_best, *(old.numbers[name].get("samples") or [before])),
            min(self.new_best, *(new.numbers[name].get("samples") or [now])),
        )

    def with_round(self, looks: "PairedTimes") -> "PairedTimes":
        """Add a round in which the sides alternated several times. It counts as one, with their median."""
        if not looks.ratios:
            return self
        best = min(self.old_best, looks.old_best), min(self.new_best, looks.new_best)
        return PairedTimes((*self.ratios, looks.typical), *best)

    @property
    def typical(self) -> float:
        return float(np.median(self.ratios))

    @property
    def fastest(self) -> float:
        """The ratio of the fastest samples. A busy machine only ever adds time, so it moves this least."""
        return self.new_best / self.old_best


def degrees_of_freedom(old: CellResult, new: CellResult) -> float:
    """Of a variance's standard error, which comes from the spread between groups of at least 8 draws."""
    draws = min([count for count in (old.draws, new.draws) if count > 0], default=math.inf)
    groups = (
        FEWER_GROUPS if any(x.weighted or x.rows[0].get("objective") == SVI for x in (old, new)) else GROUPS
    )
    return max(min(groups, draws / 8), 2) - 1


def bias_excess(old: CellResult, new: CellResult) -> float:
    """Standard errors by which the new bias passes what the old one explains. NaN if there is no score."""
    before, after = (side.estimate("bias_z").value for side in (old, new))
    if before > BIAS_LIMIT:  # a known bias, whose score grows with the draws
        growth = math.sqrt(new.draws / old.draws)
        return after - 1.1 * (before + 2) * (growth if growth > 0 else 1)
    return after - (before if before > 0 else 0)


def mean_change(old: CellResult, new: CellResult) -> Change | None:
    """The length of the mean gradient, which shows a bias where the true gradient is unknown.

    Its error is at most that of the mean, √(variance / draws), which weights can raise by a known factor.
    """
    lengths = []
    for side in (old, new):
        esn, variance = side.estimate("esn").value, side.estimate("variance").value
        if side.heavy_tails or not math.isfinite(esn + variance + side.draws):
            return None
        square = max(esn - variance * (1 - 1 / side.draws), 0)
        rounding = side.epsilon * (1e3 * esn + 1)
        error = variance / side.draws * (LARGEST_WEIGHT if side.weighted else 1)
        lengths.append(Estimate(math.sqrt(square), math.sqrt(error + rounding)))
    return Change("mean", lengths[0], lengths[1])


def mean_shift(change: Change | None) -> float:
    """In standard errors."""
    if change is None:
        return 0.0
    return abs(change.new.value - change.old.value) / math.hypot(change.old.se, change.new.se)
