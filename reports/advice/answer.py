"""The advice holds a recommendation, and all that was measured on the way to it."""

import math
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any, NamedTuple

from gradnoise.estimators.fitting.curvature import Scaling
from gradnoise.estimators.fitting.solution import Solution, Status
from gradnoise.estimators.fitting.time_to_target import TimedFit
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.profiling.variance_components import VarianceComponents

from ..html import display
from ..measurement.quality import Quality, WithQuality, scaling_fields
from ..results.backend_verdict import BackendVerdict
from .candidates import Candidate
from .library_snippet import LibraryAdvice
from .race import Entry, expected_time
from .rescaling_trial import RescalingTrial
from .snippet import printable

VERSION = 1


class Prediction(NamedTuple):
    """This is a candidate's variance at the optimum, as predicted from the variance's parts."""

    candidate: Candidate
    variance: Estimate


class StepSizeTrial(NamedTuple):
    """This is how the search's fits did at one step size."""

    step_size: float
    arrived: bool
    seconds: float  # the expected time to the target if any fit arrived, and otherwise the longest fit's


@dataclass(frozen=True, eq=False, repr=False)
class Advice(WithQuality):
    """`options`, `steps` and `step_size` are the recommendation, as arguments for `fit`.

    They and `snippet` are None if no fit reached a trusted target. `print(advice)` gives the findings.
    """

    description: str
    n: int
    d: int
    options: dict[str, Any] | None
    steps: int | None
    step_size: float | None
    snippet: str | None
    partial: tuple[str, ...]  # what the budget left undone; empty if nothing
    own: str | None  # the name of the user's own estimator
    within: float  # nats
    best: Solution
    first_gap: float
    race: tuple[Entry, ...]  # the recommended one first
    ties: tuple[Entry, ...]  # those that cannot be told from the first
    timed: Candidate | None  # the configuration that `verdict` is about
    verdict: BackendVerdict | None
    splits: dict[tuple[str, str], VarianceComponents]  # by estimator and point
    predictions: tuple[Prediction, ...]
    left_out: dict[str, str]  # estimators, backends and configurations, with the reason
    quality: Quality | None  # of the best q; None if its search did not converge
    scaling: Scaling | None  # of the problem as it was given, if its optimum was found
    rescaling: RescalingTrial | None
    library: LibraryAdvice | None  # for a NumPyro or Pyro model
    budget: float
    seconds: float

    def __repr__(self) -> str:
        return display.advice.one_line(self)

    def __str__(self) -> str:
        return display.advice.as_text(self)

    def _repr_html_(self) -> str:
        return display.advice.for_notebook(self)

    def write(self, path: str | PathLike[str]) -> None:
        """Save the advice as one self-contained HTML page."""
        display.advice.write(self, path)

    def step_size_trials(self, entry: Entry) -> list[StepSizeTrial]:
        trials = []
        for size in sorted({run.step_size for run in entry.search}):
            runs = [run for run in entry.search if run.step_size == size]
            expected = expected_time(runs)
            seconds = expected.value if expected else max(run.seconds for run in runs)
            trials.append(StepSizeTrial(size, expected is not None, seconds))
        return trials

    def to_dict(self) -> dict[str, Any]:
        """Return the advice as a JSON document. A number that is not finite is null."""
        options = self.options and printable(self.options)
        recommended = {"options": options, "steps": self.steps, "step_size": self.step_size}
        parts = ("noise", "data", "interaction", "exact")
        document = {
            "version": VERSION,
            **{name: getattr(self, name) for name in ("description", "n", "d", "partial")},
            "recommended": recommended if options else None,
            "snippet": self.snippet,
            "target": {
                "within": self.within,
                "best_elbo": self.best.elbo,
                "converged": self.best.converged,
                "first_gap": self.first_gap,
                **(self.quality.to_dict() if self.quality else {"pareto_k": None}),
                "scaling": self.scaling and scaling_fields(self.scaling),
            },
            "rescaling": self._rescaling(),
            "library": self._library(),
            "race": [self._entry(entry) for entry in self.race],
            "timed": self.timed and asdict(self.timed.but(backend=None)),
            "backends": self._backends(),
            "fastest": [each.name for each in self.verdict.fastest] if self.verdict else [],
            "splits": [
                {"estimator": name, "at": point, **{part: getattr(split, part) for part in parts}}
                for (name, point), split in self.splits.items()
            ],
            "predictions": [
                {**asdict(p.candidate.but(backend=None)), "variance": p.variance} for p in self.predictions
            ],
            **{name: getattr(self, name) for name in ("left_out", "budget", "seconds")},
        }
        return _strict(document)

    def _rescaling(self) -> dict[str, Any] | None:
        if (trial := self.rescaling) is None:
            return None
        sides = {"plain": trial.plain, "rescaled": trial.rescaled}
        return {"wins": trial.wins, "seconds": trial.seconds} | {
            k: e and self._entry(e) for k, e in sides.items()
        }

    def _library(self) -> dict[str, Any] | None:
        if (library := self.library) is None:
            return None
        found = {name: getattr(library, name) for name in ("name", "snippet", "steps", "note")}
        return found | {
            "is_winner": library.entry is self.race[0],
            "race": library.entry and self._entry(library.entry),
        }

    def _backends(self) -> list[dict[str, Any]]:
        verdict = self.verdict or BackendVerdict(())
        return [
            {
                "backend": each.name,
                "seconds_per_step": each.step,
                "compile_seconds": each.compile_seconds,
                "pays_after": verdict.pays_after(each),
                "ratio": each.ratio and each.ratio._asdict(),
            }
            for each in verdict.times
        ]

    def _entry(self, entry: Entry) -> dict[str, Any]:
        return {
            **asdict(entry.candidate),
            "step_size": entry.step_size,
            "seconds": entry.seconds,
            "steps": entry.steps,
            "fits": len(entry.runs),
            "reached": entry.count(Status.CONVERGED),
            "diverged": entry.count(Status.DIVERGED),
            "tied": entry in self.ties,
            "variance": {"predicted": entry.predicted, "measured": entry.measured},
            "search": [_run(run) for run in entry.search],
            "finals": [_run(run) for run in entry.finals],
        }


def _run(run: TimedFit) -> dict[str, Any]:
    how = {"step_size": run.step_size, "seed": run.seed}
    return how | {"outcome": run.status.value, "steps": run.steps, "seconds": run.seconds, "gap": run.gap}


def _strict(value: Any) -> Any:
    """Return the value in types that strict JSON allows."""
    if isinstance(value, Estimate):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
