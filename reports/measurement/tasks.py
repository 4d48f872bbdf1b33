"""What a study can `measure`. Each task gives rows of the table, and for every cost lower is better."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gradnoise.datasets.errors import unknown_name
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.fitting.elbo import Elbo, gain_over_elbo
from gradnoise.estimators.fitting.fixed_steps import gap_after_training
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.timing.backend_choice import backends_for

from ..options.config import QUICK_DRAWS, Config
from ..options.names import user_files
from ..options.preparing import prepare
from ..options.problems import find_problem
from ..options.user_code import find_estimator
from ..results.cells import Cell
from ..results.schema import Row
from .accuracy import accuracy
from .cold_start import first_gradient, memory_growth
from .entrants import bare_steps, profiles, training_steps
from .measuring import measure_config
from .outcomes import collected_warnings, outcome_of
from .peers import comparisons
from .peers.yardsticks import with_product_share
from .profilers import make_profiler
from .rows import machine_columns, size_columns, threads_used, variance_rows
from .turn import MakeEntrants, Turn, take_turn


def _variance(config: Config) -> list[Row]:
    rows = variance_rows(measure_config(config, in_full=False))
    machine = machine_columns(config, find_problem(config).model) if config.device != "cpu" else {}
    return [row | {"threads": threads_used(config)} | machine for row in rows]


def _elbo(config: Config, setup: Setup) -> list[Row]:
    elbo = Elbo(setup.model, setup.base, setup.family).at(setup.point)
    rows = [{"metric": "elbo", **elbo._asdict()}]
    if setup.objective.loss:
        rows.append(
            {"metric": "gain_over_elbo", **gain_over_elbo(setup, config.draw_count, config.seed)._asdict()}
        )
    return [row | {"backend": setup.model.home} for row in rows]


def _training(config: Config, setup: Setup) -> list[Row]:
    backend = find_backend(backends_for(setup, config.device, config.backend)[0], config.dtype, config.device)
    found = gap_after_training(setup, backend, config.seed, quick=config.draw_count <= QUICK_DRAWS)
    rows = [{"metric": "training_gap", **found.gap._asdict()}]
    rows += [{"metric": f"training_{name}", "value": getattr(found, name)} for name in ("steps", "step_size")]
    return [row | {"backend": found.backend} for row in rows]


def _on_setup(
    measure: Callable[[Config, Setup], list[Row]], for_fitting: bool = False
) -> Callable[[Config], list[Row]]:
    """Give `measure` its setup and its threads, and add the problem's size to each of its rows."""

    def rows(config: Config) -> list[Row]:
        setup = prepare(config, for_fitting).setup
        size = size_columns(config, setup)
        with limit_threads(config.threads):
            return [size | row for row in measure(config, setup)]

    return rows


def _fastest_step(config: Config, setup: Setup) -> str:
    return bare_steps(config, setup, Turn())[0].backend


def _fastest_profile(config: Config, setup: Setup) -> str:
    return make_profiler(config, setup).source.backend.name


class Task(NamedTuple):
    """A task either has `entrants`, which take turns to be timed, or is measured in one go by `measure`."""

    measure: Callable[[Config], list[Row]] | None = None
    entrants: MakeEntrants | None = None
    by_backend: bool = True  # whether its result depends on the backend
    ranks_backends: bool = False  # whether it says which backend has the fastest step
    # A task that measures a cold start has this function, which chooses for `auto` in an earlier process.
    cold_backend: Callable[[Config, Setup], str] | None = None

    @property
    def timed(self) -> bool:
        """A timed task must have its machine to itself."""
        return self.entrants is not None


TASKS = {
    "variance": Task(_variance, by_backend=False),
    "elbo": Task(_on_setup(_elbo), by_backend=False),
    "training": Task(_on_setup(_training, for_fitting=True), by_backend=False),
    "accuracy": Task(accuracy, by_backend=False),
    "memory": Task(_on_setup(memory_growth), cold_backend=_fastest_profile),
    "time": Task(entrants=training_steps, ranks_backends=True),
    "loop": Task(entrants=bare_steps, ranks_backends=True),
    "first-gradient": Task(entrants=first_gradient, cold_backend=_fastest_step),
    "throughput": Task(entrants=profiles),
    "peers-profile": Task(entrants=comparisons.profiling),
    "peers-gradient": Task(entrants=comparisons.one_gradient),
}


def find_task(name: str) -> Task:
    if not isinstance(name, str) or name not in TASKS:
        raise unknown_name("thing to measure", name, TASKS)
    return TASKS[name]


def execute(cell: Cell) -> list[Row]:
    """Run a cell in this process. It returns a reason in place of raising, and warnings as rows."""
    return execute_with_rivals(cell, (), Turn())[0]


def execute_with_rivals(cell: Cell, rivals: Sequence[str], turn: Turn) -> list[list[Row]]:
    """Return the rows of a cell, and then those of the same cell on each rival backend."""
    configs = [cell.config, *(cell.config.but(backend=name) for name in rivals)]
    results: Sequence[list[Row] | Exception]
    try:
        with collected_warnings() as notes:
            task = find_task(cell.task)
            if task.entrants:
                results = take_turn(task.entrants, configs, turn)
            else:
                assert task.measure
                results = [task.measure(cell.config)]
    except Exception as error:
        results = [error] * len(configs)
    return [_rows(replace(cell, config=each), own, notes) for each, own in zip(configs, results, strict=True)]


def _rows(cell: Cell, results: list[Row] | Exception, warnings: list[str]) -> list[Row]:
    if isinstance(results, Exception):
        outcome, reason = outcome_of(results)
        return cell.rows([{"note": reason}], outcome)
    for row in results:
        if not all(math.isfinite(row.get(column) or 0) for column in ("value", "se")):
            return cell.failed(f"{row['metric']} is not finite: {row['value']} ± {row.get('se')}.")
    shared = {name: results[0][name] for name in ("n", "d", "model", "backend", "threads", "objective")}
    notes = [{"metric": "warning", "note": text} for text in warnings]
    if "estimator" in user_files(cell.config):
        notes.append({"metric": "estimator_name", "note": find_estimator(cell.config.estimator).name})
    return cell.rows(with_product_share(results) + [shared | row for row in notes])
