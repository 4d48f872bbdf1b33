"""The advice as a user gets it: as text, as a page and as JSON."""

import math
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from gradnoise.estimators.fitting.time_to_target import TimedFit
from gradnoise.estimators.profiling.moments import Estimate

from ..html.content import Answer, Section, Statement
from ..html.page import render_for_notebook, render_page, this_machine, write_page
from ..measurement.quality import WithQuality, scaling_fields
from ..results.backend_verdict import BackendVerdict
from .explain import as_text, snippets, statements, tables
from .figures import advice_figures
from .race import Entry
from .records import Evidence
from .snippet import printable

VERSION = 1


class Advice(Evidence, WithQuality):
    """`options`, `steps` and `step_size` are the recommendation, as arguments for `fit`.

    They and `snippet` are None if no fit reached a trusted target. `print(advice)` gives the findings.
    """

    def __repr__(self) -> str:
        leader = self.race[0].candidate if self.race else None
        choice = f"{leader.label}, on {self.options['backend']}" if leader and self.options else "none"
        return f"<Advice{' (partial)' if self.partial else ''}: {choice}>"

    def __str__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return render_for_notebook(self.description, *self._first_screen(), code=snippets(self))

    def write(self, path: str | PathLike[str]) -> None:
        """Save the advice as one self-contained HTML page."""
        page = render_page(
            "Which estimator, particles, batch and backend",
            self.description,
            *self._first_screen(),
            [Section("evidence", "The evidence", figures=advice_figures(self), tables=tables(self))],
            code=snippets(self),
            appendices=[this_machine()],
        )
        write_page(Path(path), page)

    def _first_screen(self) -> tuple[list[Statement], list[Answer]]:
        first, *rest = statements(self)
        return rest, [Answer("evidence", "What should I use?", first.headline, first.text)]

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
