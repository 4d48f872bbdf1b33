"""The advice as a user gets it: as text, as a page and as JSON."""

import math
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from gradnoise.estimators.fitting.time_to_target import TimedFit
from gradnoise.estimators.measuring.moments import Estimate

from ..html.content import Table
from ..html.page import render_page, write_page
from ..results.provenance import provenance
from .explain import as_text, statements, tables
from .figures import advice_figures
from .race import Entry
from .records import Evidence
from .snippet import printable

VERSION = 1


class Advice(Evidence):
    """`options`, `steps` and `step_size` are the recommendation, as arguments for `fit`.

    They and `snippet` are None if time ran out before any fit. `print(advice)` gives the findings.
    """

    def __repr__(self) -> str:
        leader = self.race[0].candidate if self.race else None
        choice = f"{leader.label}, on {leader.backend}" if leader else "none"
        return f"<Advice{' (partial)' if self.partial else ''}: {choice}>"

    def __str__(self) -> str:
        return as_text(self)

    def write(self, path: str | PathLike[str]) -> None:
        """Save the advice as one self-contained HTML page."""
        facts = provenance()
        page = render_page(
            "Which estimator, particles, batch and backend",
            self.description,
            statements(self),
            advice_figures(self),
            tables(self),
            code=self.snippet or "",
            machine=Table(
                "Machine", ["", ""], [[key, facts[key]] for key in ("hardware", "versions", "date")]
            ),
        )
        write_page(Path(path), page)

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


def _run(run: TimedFit) -> dict[str, Any]:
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
