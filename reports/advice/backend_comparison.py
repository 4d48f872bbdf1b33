"""`backends` finds the backend that runs a training step of the user's own problem fastest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from gradnoise.datasets.errors import InputError, option
from gradnoise.estimators.fitting import twins
from gradnoise.estimators.fitting.twins import Agreement
from gradnoise.estimators.models.adapters.pointwise import Pointwise
from gradnoise.estimators.models.adapters.svi import Svi
from gradnoise.estimators.models.model import Model
from gradnoise.estimators.refusals import refuse
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.timing.ratios import Ratio

from ..html import display
from ..html.backend_wording import agreed, backend_title, has_engines
from ..html.report import Results
from ..measurement.tasks import execute
from ..options.config import Config
from ..options.lineup import Lineup
from ..options.preparing import ONLY_MEASURED, configure, prepare, warn_of_idle_options
from ..options.problems import find_problem
from ..options.user_code import find_model, is_users_code
from ..progress import progress
from ..results.backend_verdict import OUTCOMES, BackendTimes, BackendVerdict
from ..results.cells import Cell
from ..results.schema import SETTINGS, Row
from ..results.table import make_table
from ..running import TIME_LIMIT
from ..running.contest import Report
from ..running.timing import Effort, time_cells
from ..wording import batches, counted, listed, precision
from .engines import OPTIONAL, Field, Statement, as_twins, find_engines, own_batch

VERSION = 1
EFFORT = Effort(fewest=5, seconds=60.0, timing_calls=3, compiling=2)
SWEEP = "Training step"
CHECKED_IN_A_LINEUP = 2560  # draws, which are few since some engines take milliseconds for a gradient


@dataclass(frozen=True, eq=False, repr=False)
class BackendComparison:
    """`fastest` lists the backends not shown to be slower than the best. `print` gives the answer."""

    description: str
    verdict: BackendVerdict
    failed: dict[str, str]  # backends that crashed or computed something else, with the reason
    left_out: dict[str, str]  # those that cannot run this problem here
    results: Results
    models: dict[str, str]  # the model that each backend ran, as it was given
    agreement: Agreement | None  # how closely twins were found to agree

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
            "agreement": self.agreement and self.agreement._asdict(),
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
        """Each backend was timed in this many fresh processes. One with no rival is timed in this process."""
        if len(self.models) == 1:
            return 1
        return len(self.results.table.query("metric == 'step_seconds'").samples.iloc[0])

    def _backend(self, times: BackendTimes) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": times.name, "model": self.models.get(times.name)}
        found = {"step": times.step, "call": times.call, "first": times.first_step, "library": times.library}
        for name, time in found.items():
            entry[f"{name}_seconds"], entry[f"{name}_seconds_se"] = time or (None, None)
        steps = self.verdict.pays_after(times)
        ratio = times.ratio or Ratio(1.0, 1.0, 1.0)  # with no rival, it is its own reference
        return entry | {"ratio": ratio._asdict(), "pays_after": steps and steps._asdict()}


def backends(data: Any, y: Any = None, **options: Any) -> BackendComparison:
    """Find the backend with the fastest training step, by how much, and when compiling is worth it.

    `data` and `options` are those of `measure`. `data` may also be a list of twins, which are statements of
    one posterior in any libraries. A `backend` that is given is compared with each model's first alone,
    except that "torch-compile" joins all the others, as it does by default wherever it can run.
    """
    chosen = Config.of(None, backend=options.pop("backend", "auto")).backend  # It may name any engine.
    statements, description = _twins(data, y, options) if _is_a_lineup(data) else _single(data, y, options)
    setup = statements[0].setup
    if setup.estimator.framework:
        raise InputError(
            f"{setup.estimator.name} runs in its own framework only, so there are no backends to compare."
        )
    agreement = _agreement({each.label: each.setup.model for each in statements}) if statements[1:] else None
    field = find_engines(statements, chosen)
    rows, left_out = _timed(statements, field), field.left_out
    reasons = {
        outcome: {row["backend"]: row["note"] for row in rows if row["outcome"] == outcome}
        for outcome in ("failed", "skipped")
    }
    for name in [*reasons["failed"]]:
        if field.engines[name].kind in OPTIONAL and chosen == "auto":
            left_out[name] = f"{backend_title(name)} was left out. {reasons['failed'].pop(name)}"
            rows = [row for row in rows if row["backend"] != name]
    if not any(row["outcome"] == "ok" for row in rows):
        raise InputError(f"No backend could be timed. {rows[0]['note']}")
    description = " ".join([description, *field.remarks])
    return BackendComparison(
        description,
        BackendVerdict.of(rows),
        reasons["failed"],
        left_out | reasons["skipped"],
        Results(
            "Which backend is fastest", " ".join([description, agreed(agreement)]).strip(), make_table(rows)
        ),
        {name: engine.label for name, engine in field.engines.items()},
        agreement,
    )


def check_twins(*models: Any) -> Agreement:
    """Check that these models state the same posterior, and time nothing.

    Raises:
        InputError: They do not, and the message names the site and the point. Or it cannot be told.
    """
    if len(models) < 2:
        raise InputError("Give two or more models to compare, as in a.py:model b.py:model.")
    return _agreement({label: find_problem(Config(each)).model for label, each in _labelled(models).items()})


def _agreement(models: dict[str, Model]) -> Agreement:
    for model in models.values():
        refuse(f"{model.name} {ONLY_MEASURED}" if isinstance(model, Svi) else None)
    with progress("Checking that the posteriors are the same", 1):
        return twins.check_twins(models)


def _is_a_lineup(data: Any) -> bool:
    """A list of rows is data."""
    is_list = isinstance(data, list | tuple) and len(data) > 0
    return is_list and all(isinstance(each, str | PathLike) or is_users_code(each) for each in data)


def _labelled(models: Sequence[Any]) -> dict[str, Any]:
    """Models that have the same name are numbered."""
    labels = [Config(each).labels()["data"] for each in models]
    numbered = [x if labels.count(x) == 1 else f"{x} {i}" for i, x in enumerate(labels, start=1)]
    return dict(zip(numbered, models, strict=True))


def _single(data: Any, y: Any, options: dict[str, Any]) -> tuple[list[Statement], str]:
    config = configure(data, y, options)
    if config.rescale and isinstance(find_model(config.data), Pointwise):
        raise InputError(
            f"{option('rescale', True)} adds the same work to every engine of this model, so leave it out."
        )
    problem, setup, _ = prepare(config)
    statement = Statement(config.labels()["data"], config, setup)
    return [statement], f"{problem.description}. {_step(config, setup, setup.model.rounded_data)}"


def _twins(data: Sequence[Any], y: Any, options: dict[str, Any]) -> tuple[list[Statement], str]:
    if len(data) == 1:
        return _single(data[0], y, options)
    if y is not None:
        raise InputError("Each of several models has its own data, so y does not apply.")
    configs = {label: Config.of(each, **options) for label, each in _labelled(data).items()}
    warn_of_idle_options([*configs.values()])
    models = {label: find_problem(config).model for label, config in configs.items()}
    shared = as_twins(next(iter(configs.values())), models)
    statements = []
    for label, model in models.items():
        config = configs[label].but(data=model, **shared)
        statements.append(Statement(label, config, prepare(config).setup))
    rounded = [name for model in models.values() for name in model.rounded_data]
    step = _step(*statements[0][1:], rounded, own_batch(statements[0].setup.model) if shared else "")
    return statements, f"One posterior, as {listed([*models])}. {step}"


def _step(config: Config, setup: Setup, rounded_data: Sequence[str], batch: str = "") -> str:
    return (
        f"{setup.estimator.name} with d = {setup.model.d}, {config.family} family, "
        f"{batch or batches(config.sampling, config.batch_size)}, {counted(config.particles, 'particle')}"
        f"{precision(config.dtype, rounded_data)}."
    )


def _timed(statements: list[Statement], field: Field) -> list[Row]:
    """Return the rows of every engine, each under its name in the column `backend`."""
    (_, config, setup), names = statements[0], [*field.engines]
    if len(names) == 1:  # There is no ratio, so fresh processes would be a long wait for nothing.
        own = config.but(**field.engines[names[0]].options, rescale=False)
        if isinstance(own.data, Pointwise):  # This process's cache is not empty, so compiling is not timed.
            own.data.compiled_in_advance = True
        rows = execute(_cell(own, own.backend))
        return [row | _labels(config, names[0]) | {"backend": names[0]} for row in rows]
    with progress("Processes", EFFORT.fewest) as update:

        def report(done: int, *_: Any) -> None:
            update(min(done, EFFORT.fewest))

        if len(statements) == 1 and not has_engines(names):
            return time_backends(config, setup, names, EFFORT, TIME_LIMIT, report)
        lineup = Lineup(
            listed([each.label for each in statements]), {x: field.engines[x].options for x in names}
        )
        config = config.but(data=lineup, at="start", draws=config.draws or CHECKED_IN_A_LINEUP)
        cells = [_cell(config, name) for name in names]
        effort = EFFORT._replace(seconds=EFFORT.seconds * len(names), timing_calls=2)
        found = time_cells(cells, TIME_LIMIT * len(names), effort, report)
    # The page compares only rows that have the same settings, and an SVI's rows call theirs its own.
    named = [cell.rows([{"data": field.engines[cell.config.backend].label}])[0] for cell in cells]
    shared = [*{*SETTINGS} - {"model", "threads"}]
    return [
        row | {name: own[name] for name in shared} | {"objective": setup.objective.name}
        for rows, own in zip(found, named, strict=True)
        for row in rows
    ]


def _cell(config: Config, backend: str) -> Cell:
    return Cell("time", config.but(backend=backend), SWEEP, "backend", ("backend",))


def _labels(config: Config, backend: str) -> Row:
    """Return the columns that name a problem as the user did, although it was sent ready-made."""
    (row,) = _cell(config, backend).rows([{}])
    return {name: row[name] for name in ("cell", "data", "at", "rescale")}


def time_backends(
    config: Config,
    setup: Setup,
    names: list[str],
    effort: Effort,
    time_limit: float,
    report: Report = lambda *_: None,
) -> list[Row]:
    """The rows of a `time` cell on each of these backends. `setup` is what `config` describes."""
    cells = [_cell(config, name) for name in names]
    # Each new process is handed the point and any built-in model, and need not read the data or fit again.
    prepared: dict[str, Any] = {"at": setup.point.arrays}
    if setup.model.built_in:
        prepared |= {"data": setup.model, "rescale": False}
    sent = [replace(cell, config=cell.config.but(**prepared)) for cell in cells]
    found = time_cells(sent, time_limit, effort, report)
    return [row | _labels(config, name) for rows, name in zip(found, names, strict=True) for row in rows]
