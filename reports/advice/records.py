"""The advice, with its evidence."""

import math
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gradnoise.estimators.fitting.optimum import Fit
from gradnoise.estimators.fitting.training import Run
from gradnoise.estimators.moments import Estimate
from gradnoise.estimators.split import Split

from .candidates import Candidate
from .race import Entry
from .snippet import printable

VERSION = 1


class Timing(NamedTuple):
    """One configuration's training step on one backend."""

    backend: str
    seconds_per_step: Estimate
    compile_seconds: float  # what the first step took beyond a later one, timed once
    pays_after: (
        Estimate | None
    )  # steps, against the backend that starts soonest; None if never, or if that one


class Prediction(NamedTuple):
    """The variance at the optimum, from its parts."""

    candidate: Candidate
    variance: Estimate


@dataclass(frozen=True, eq=False, repr=False)
class Advice:
    """`options`, `steps` and `step_size` are the recommendation, as arguments for `fit`.

    They and `snippet` are None if time ran out before any fit. `print(advice)` gives the findings.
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
    best: Fit
    first_gap: float
    race: tuple[Entry, ...]  # the recommended one first
    ties: tuple[Entry, ...]  # those that cannot be told from the first
    timed: Candidate | None  # the configuration that `backends` timed
    backends: tuple[Timing, ...]
    splits: dict[tuple[str, str], Split]  # by estimator and point
    predictions: tuple[Prediction, ...]
    left_out: dict[str, str]  # estimators, backends and configurations, with the reason
    budget: float
    seconds: float

    def __repr__(self) -> str:
        choice = (
            f"{self.race[0].candidate.label}, on {self.race[0].candidate.backend}" if self.race else "none"
        )
        return f"<Advice{' (partial)' * bool(self.partial)}: {choice}>"

    def __str__(self) -> str:
        from .explain import as_text

        return as_text(self)

    def write(self, path: str | PathLike[str]) -> None:
        """Save the advice as one self-contained HTML page."""
        from ..pages import write_page
        from .page import advice_page

        write_page(Path(path), advice_page(self))

    def to_dict(self) -> dict[str, Any]:
        """What `gradnoise advise --json` prints. A number that is not finite is null."""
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
            },
            "race": [self._entry(entry) for entry in self.race],
            "timed": self.timed and asdict(self.timed.but(backend=None)),
            "backends": [timing._asdict() for timing in self.backends],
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

    def _entry(self, entry: Entry) -> dict[str, Any]:
        return {
            **asdict(entry.candidate),
            "step_size": entry.step_size,
            "seconds": entry.seconds,
            "steps": entry.steps,
            "fits": len(entry.runs),
            "reached": entry.count("reached"),
            "diverged": entry.count("diverged"),
            "tied": entry in self.ties,
            "variance": {"predicted": entry.predicted, "measured": entry.measured},
            "search": [_run(run) for run in entry.search],
            "finals": [_run(run) for run in entry.finals],
        }


def _run(run: Run) -> dict[str, Any]:
    return {name: getattr(run, name) for name in ("step_size", "seed", "outcome", "steps", "seconds", "gap")}


def _strict(value: Any) -> Any:
    if isinstance(value, Estimate):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
