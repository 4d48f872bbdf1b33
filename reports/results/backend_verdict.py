"""A verdict says which backend is fastest on one configuration, for `backends`, `advise` and reports."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.timing.ratios import Ratio

from .schema import Row

NEGLIGIBLE = 0.05  # seconds: a first step that is slower by less has only warmed caches
BUSY = 0.25  # the share of the cores that other programs may use before there is no verdict
ONE_PROCESS = 2.0  # the factor, either way, that is allowed on a ratio timed in a single process
OUTCOMES = {"faster": "faster", "same": "the same within 15%", "noisy": "too noisy to tell", "alone": "alone"}
TRAINING_STEP, BARE_STEP = "training step", "step with no optimiser"


class BackendTimes(NamedTuple):
    """These are one backend's seconds. The ratios are None where too few processes or no rival were timed."""

    name: str
    step: Estimate
    call: Estimate | None = None
    first_step: Estimate | None = None  # compiling included
    ratio: Ratio | None = None  # of its step to the reference's
    to_fastest: Ratio | None = None
    library: Estimate | None = None  # the part of a step that is PyMC's or Stan's own gradient

    @property
    def compile_seconds(self) -> float:
        """This is how much longer the first step took than a later one."""
        return max(self.first_step.value - self.step.value, 0.0) if self.first_step else 0.0

    def seconds_for(self, steps: float) -> float:
        """Return the time of a whole fit, compiling included."""
        return self.compile_seconds + steps * self.step.value

    @property
    def is_slower(self) -> bool:
        return self.to_fastest is not None and self.to_fastest.is_slower


@dataclass(frozen=True)
class BackendVerdict:
    """This ranks the backends by their steps, and says which differences are shown to be real."""

    times: tuple[BackendTimes, ...]  # the shortest step first
    load: float = 0.0  # the share of the cores that other programs were using
    kind: str = TRAINING_STEP

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "BackendVerdict":
        """Make the verdict from the rows of cells that took turns."""
        found: dict[str, dict[str, Row]] = {}
        for row in rows:
            if row["outcome"] == "ok":
                found.setdefault(row["backend"], {})[row["metric"]] = row
        times = [_times(name, own) for name, own in found.items() if "step_seconds" in own]
        tasks = {row["task"] for own in found.values() for row in own.values()}
        loads = [own["other_load"]["value"] for own in found.values() if "other_load" in own]
        return cls(
            tuple(sorted(times, key=lambda each: (each.to_fastest or each.step).value)),
            max(loads, default=0.0),
            BARE_STEP if "loop" in tasks else TRAINING_STEP,
        )

    @classmethod
    def from_one_process(cls, times: Iterable[BackendTimes]) -> "BackendVerdict":
        """No interval can be had from one process, so a wide allowance stands in for it."""
        best, *others = sorted(times, key=lambda each: each.step.value)
        ranked = [best._replace(to_fastest=Ratio(1.0, 1.0, 1.0))]
        for each in others:
            ratio = each.step.value / best.step.value
            ranked.append(each._replace(to_fastest=Ratio(ratio, ratio / ONE_PROCESS, ratio * ONE_PROCESS)))
        return cls(tuple(ranked))

    @property
    def best(self) -> BackendTimes:
        return self.times[0]

    @property
    def fastest(self) -> list[BackendTimes]:
        """These backends are not shown to be slower than the best. A busy machine shows none to be."""
        return [each for each in self.times if self.load > BUSY or not each.is_slower]

    @property
    def outcome(self) -> str:
        """The best is `faster` than the rest, the `same` as some within 15%, too `noisy`, or `alone`."""
        rivals = [each.to_fastest for each in self.fastest[1:]]
        if not rivals:
            return "faster" if len(self.times) > 1 else "alone"
        return "same" if self.load <= BUSY and all(ratio and ratio.is_same for ratio in rivals) else "noisy"

    @property
    def lead(self) -> float:
        """The best backend is this many times as fast as the next."""
        runner_up = self.times[1]
        return (
            runner_up.to_fastest.value
            if runner_up.to_fastest
            else runner_up.step.value / self.best.step.value
        )

    @property
    def soonest(self) -> BackendTimes:
        """This backend has the shortest step among those that take their first step soonest."""
        least = min(each.compile_seconds for each in self.times)
        return next(each for each in self.times if each.compile_seconds < least + NEGLIGIBLE)

    def pays_after(self, compiled: BackendTimes) -> Estimate | None:
        """Return the steps after which `compiled` overtakes the `soonest`, or None if that is not shown."""
        rival = self.soonest
        gain, wait = rival.step.value - compiled.step.value, compiled.compile_seconds - rival.compile_seconds
        surely = compiled.to_fastest and rival.to_fastest and compiled.to_fastest.high < rival.to_fastest.low
        if not (surely and rival not in self.fastest and gain > 0 and wait >= NEGLIGIBLE):
            return None
        errors = [rival.step.se / gain, compiled.step.se / gain]
        errors += [each.first_step.se / wait for each in (rival, compiled) if each.first_step]
        return Estimate(wait / gain, wait / gain * math.hypot(*(e for e in errors if not math.isnan(e))))


def _times(name: str, by_metric: dict[str, Row]) -> BackendTimes:
    seconds = {
        metric: Estimate(row["value"], math.nan if row.get("se") is None else row["se"])
        for metric, row in by_metric.items()
        if metric.endswith("_seconds")
    }
    ratios = {
        metric: Ratio(row["value"], row["low"], row["high"])
        for metric, row in by_metric.items()
        if metric.startswith("step_ratio")
    }
    return BackendTimes(
        name,
        seconds["step_seconds"],
        seconds.get("gradient_seconds"),
        seconds.get("first_step_seconds"),
        ratios.get("step_ratio"),
        ratios.get("step_ratio_to_fastest"),
        seconds.get("library_seconds"),
    )
