"""`backends` finds the backend that runs a training step of the user's own problem fastest."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import missing
from gradnoise.estimators.refusals import backend_refusal, refuse
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.timing.backend_choice import usable_backends
from gradnoise.estimators.timing.ratios import Ratio

from ..html import display
from ..html.report import Results
from ..options.config import Config
from ..options.preparing import configure, prepare
from ..progress import progress
from ..results.backend_verdict import OUTCOMES, BackendTimes, BackendVerdict
from ..results.cells import Cell
from ..results.schema import Row
from ..results.table import make_table
from ..running import TIME_LIMIT
from ..running.contest import Report
from ..running.timing import Effort, time_cells
from ..wording import counted, precision

VERSION = 1
EFFORT = Effort(fewest=5, seconds=60.0, timing_calls=3, compiling=2)
SWEEP = "Training step"


@dataclass(frozen=True, eq=False, repr=False)
class BackendComparison:
    """`fastest` lists the backends not shown to be slower than the best. `print` gives the answer."""

    description: str
    verdict: BackendVerdict
    failed: dict[str, str]  # backends that crashed or computed something else, with the reason
    left_out: dict[str, str]  # those that cannot run this problem here
    results: Results

    @property
    def fastest(self) -> list[str]:
        return [each.name for each in self.verdict.fastest]

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as a JSON document."""
        verdict, table = self.verdict, self.results.table
        references = table.name[table.metric == "step_ratio"]
        return {
            "version": VERSION,
            "description": self.description,
            "fastest": self.fastest,
            "verdict": OUTCOMES[verdict.outcome],
            "reference": references.iloc[0] if len(references) else verdict.best.name,
            "backends": [self._backend(each) for each in verdict.times],
            "processes": self.processes,
            "other_load": verdict.load,
            "failed": self.failed,
            "left_out": self.left_out,
        }

    def write(self, path: str | PathLike[str]) -> None:
        """Save the comparison as one self-contained HTML page."""
        self.results.write(path)

    def __repr__(self) -> str:
        return display.backends.one_line(self)

    def __str__(self) -> str:
        return display.backends.as_text(self)

    def _repr_html_(self) -> str:
        return self.results._repr_html_()

    @property
    def processes(self) -> int:
        """Each backend was timed in this many fresh processes."""
        return len(self.results.table.query("metric == 'step_seconds'").samples.iloc[0])

    def _backend(self, times: BackendTimes) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": times.name}
        for name, time in (("step", times.step), ("call", times.call), ("first", times.first_step)):
            entry[f"{name}_seconds"], entry[f"{name}_seconds_se"] = time or (None, None)
        steps = self.verdict.pays_after(times)
        ratio = times.ratio or Ratio(1.0, 1.0, 1.0)  # with no rival, it is its own reference
        return entry | {"ratio": ratio._asdict(), "pays_after": steps and steps._asdict()}


def backends(data: Any, y: Any = None, **options: Any) -> BackendComparison:
    """Find the backend with the fastest training step, by how much, and when compiling is worth it.

    `data` and `options` are those of `measure`. A `backend` that is given is compared with the reference
    alone, except that "torch-compile" joins all the others, as it does by default wherever it can run.
    """
    config = configure(data, y, options)
    problem, setup, _ = prepare(config)
    if setup.estimator.framework:
        raise InputError(
            f"{setup.estimator.name} runs in its own framework only, so there are no backends to compare."
        )
    names = usable_backends(setup.model, config.device)
    left_out = {name: missing(name) or "" for name in setup.model.backends if missing(name)}
    if config.backend == "auto" and "torch" in names:
        if reason := backend_refusal(setup.model, "torch-compile") or missing("torch-compile"):
            left_out["torch-compile"] = reason
        else:
            names.append("torch-compile")
    elif config.backend != "auto":
        refuse(backend_refusal(setup.model, config.backend) or missing(config.backend))
        names = [
            *dict.fromkeys([*(names if config.backend == "torch-compile" else names[:1]), config.backend])
        ]
    with progress("Processes", EFFORT.fewest) as update:
        rows = time_backends(
            config, setup, names, EFFORT, TIME_LIMIT, lambda done, *_: update(min(done, EFFORT.fewest))
        )
    reasons = {
        outcome: {row["backend"]: row["note"] for row in rows if row["outcome"] == outcome}
        for outcome in ("failed", "skipped")
    }
    if config.backend == "auto" and "torch-compile" in reasons["failed"]:  # Nobody asked for it by name.
        left_out["torch-compile"] = f"torch.compile was left out. {reasons['failed'].pop('torch-compile')}"
        rows = [row for row in rows if row["backend"] != "torch-compile"]
    if not any(row["outcome"] == "ok" for row in rows):
        raise InputError(f"No backend could be timed. {rows[0]['note']}")
    batch = "full batch" if config.sampling == "full" else f"{config.sampling} batches of {config.batch_size}"
    description = (
        f"{problem.description}. {setup.estimator.name} with d = {setup.model.d}, {config.family} family, "
        f"{batch}, {counted(config.particles, 'particle')}"
        f"{precision(config.dtype, setup.model.rounded_data)}."
    )
    results = Results("Which backend is fastest", description, make_table(rows))
    return BackendComparison(
        description, BackendVerdict.of(rows), reasons["failed"], left_out | reasons["skipped"], results
    )


def time_backends(
    config: Config,
    setup: Setup,
    names: list[str],
    effort: Effort,
    time_limit: float,
    report: Report = lambda *_: None,
) -> list[Row]:
    """The rows of a `time` cell on each of these backends. `setup` is what `config` describes."""
    cells = [Cell("time", config.but(backend=name), SWEEP, "backend", ("backend",)) for name in names]
    # Each new process is handed the point and any built-in model, and need not read the data or fit again.
    prepared: dict[str, Any] = {"at": setup.point.arrays}
    if setup.model.built_in:
        prepared |= {"data": setup.model, "rescale": False}
    sent = [replace(cell, config=cell.config.but(**prepared)) for cell in cells]
    labels = [
        {name: cell.rows([{}])[0][name] for name in ("cell", "data", "at", "rescale")} for cell in cells
    ]
    found = time_cells(sent, time_limit, effort, report)
    return [row | label for rows, label in zip(found, labels, strict=True) for row in rows]
