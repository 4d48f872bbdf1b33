"""Which backend is fastest on one configuration. `backends`, `advise` and the report all ask this."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.timing.ratios import Ratio

from ..wording import duration, listed, number
from .schema import Row

NEGLIGIBLE = 0.05  # seconds: a first step that is slower by less has only warmed caches
BUSY = 0.25  # the share of the cores that other programs may use before there is no verdict
ONE_PROCESS = 2.0  # the factor, either way, that is allowed on a ratio timed in a single process
BACKEND_TITLES = {"numpy": "NumPy", "jax": "JAX", "torch": "PyTorch", "torch-compile": "torch.compile"}
OUTCOMES = {"faster": "faster", "same": "the same within 15%", "noisy": "too noisy to tell", "alone": "alone"}
TRAINING_STEP, BARE_STEP = "training step", "step with no optimiser"
BY_HAND = (
    "NumPy's gradient is derived by hand. JAX and PyTorch get theirs by autodiff, as they would for any "
    "model."
)


class BackendTimes(NamedTuple):
    """One backend's seconds. The ratios are None where too few processes or no rival were timed."""

    name: str
    step: Estimate
    call: Estimate | None = None
    first_step: Estimate | None = None  # compiling included
    ratio: Ratio | None = None  # of its step to the reference's
    to_fastest: Ratio | None = None

    @property
    def title(self) -> str:
        return BACKEND_TITLES.get(self.name, self.name)

    @property
    def compile_seconds(self) -> float:
        """What its first step took beyond a later one."""
        return max(self.first_step.value - self.step.value, 0.0) if self.first_step else 0.0

    @property
    def is_slower(self) -> bool:
        return self.to_fastest is not None and self.to_fastest.is_slower


@dataclass(frozen=True)
class BackendVerdict:
    times: tuple[BackendTimes, ...]  # the shortest step first
    load: float = 0.0  # the share of the cores that other programs were using
    kind: str = TRAINING_STEP

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "BackendVerdict":
        """From the rows of cells that took turns."""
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
        """Those that are not shown to be slower than the best. A busy machine shows none to be."""
        return [each for each in self.times if self.load > BUSY or not each.is_slower]

    @property
    def outcome(self) -> str:
        """`faster` than all the others, the `same` as some within 15%, too `noisy` to tell, or `alone`."""
        rivals = [each.to_fastest for each in self.fastest[1:]]
        if not rivals:
            return "faster" if len(self.times) > 1 else "alone"
        return "same" if self.load <= BUSY and all(ratio and ratio.is_same for ratio in rivals) else "noisy"

    @property
    def lead(self) -> float:
        """How many times as fast the best is as the next."""
        runner_up = self.times[1]
        return (
            runner_up.to_fastest.value
            if runner_up.to_fastest
            else runner_up.step.value / self.best.step.value
        )

    @property
    def soonest(self) -> BackendTimes:
        """Of the backends that take their first step soonest, the one with the shortest step."""
        least = min(each.compile_seconds for each in self.times)
        return next(each for each in self.times if each.compile_seconds < least + NEGLIGIBLE)

    def pays_after(self, compiled: BackendTimes) -> Estimate | None:
        """The steps after which it overtakes the backend that starts soonest. None if that is not shown."""
        rival = self.soonest
        gain, wait = rival.step.value - compiled.step.value, compiled.compile_seconds - rival.compile_seconds
        surely = compiled.to_fastest and rival.to_fastest and compiled.to_fastest.high < rival.to_fastest.low
        if not (surely and rival not in self.fastest and gain > 0 and wait >= NEGLIGIBLE):
            return None
        errors = [rival.step.se / gain, compiled.step.se / gain]
        errors += [each.first_step.se / wait for each in (rival, compiled) if each.first_step]
        return Estimate(wait / gain, wait / gain * math.hypot(*(e for e in errors if not math.isnan(e))))

    def headline(self) -> str:
        names = listed([each.title for each in self.fastest])
        return {
            "faster": f"Use {names}.",
            "same": f"Use {names.replace(' and ', ' or ')}: they are the same within 15%.",
            "noisy": f"{names} are too noisy to tell apart.",
            "alone": f"Only {names} was timed, so there is nothing to compare.",
        }[self.outcome]

    def margins(self) -> str:
        """By how much the best is faster than each that is shown to be slower."""
        leads = [
            f"{interval(each.to_fastest, ' times')} as fast as on {each.title}"
            for each in self.times
            if each.to_fastest and each not in self.fastest
        ]
        text = f"A {self.kind} takes {duration(*self.best.step)} on {self.best.title}"
        return f"{text}, which is {listed(leads)}." if leads else f"{text}."

    def compiling(self) -> str:
        """For how many steps compiling is worth it. It is empty where no backend compiles."""
        compiled = next(
            (each for each in self.times if each.compile_seconds > self.soonest.compile_seconds + NEGLIGIBLE),
            None,
        )
        if compiled is None:
            return ""
        cost = (
            f"{compiled.title} needs {duration(float(f'{compiled.compile_seconds:.2g}'))} before its first "
            "step"
        )
        if steps := self.pays_after(compiled):
            return (
                f"{cost}, which pays after about {number(steps.value, 2)} steps. "
                f"A shorter fit ends sooner on {self.soonest.title}."
            )
        return f"{cost}, and is not shown to earn that back."

    def warning(self) -> str:
        return busy_warning(self.load)


def busy_warning(load: float) -> str:
    if load <= BUSY:
        return ""
    return (
        f"Other programs were using {load:.0%} of the cores. That stalls NumPy's and PyTorch's threads far "
        "more than JAX's, so those times give no verdict. Time it again on an idle machine."
    )


def interval(ratio: Ratio, unit: str = "") -> str:
    """With enough digits to tell the ends from 1."""
    value, low, high = (number(x, 3 if 1 <= x < 2 else 2) for x in ratio)
    return f"{value}{unit} ({low} to {high})"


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
    )
