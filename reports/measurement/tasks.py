"""What a study can `measure`. Each task gives rows of the table, and for every cost lower is better."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gradnoise.datasets.errors import InputError, unknown_name
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.fitting.elbo import Elbo, gain_over_elbo
from gradnoise.estimators.fitting.fixed_steps import gap_after_training
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.timing.backend_choice import backends_for
from gradnoise.estimators.timing.sampler import sample_times

from ..options.config import QUICK_DRAWS, Config
from ..options.preparing import prepare
from ..options.problems import find_problem
from ..results.cells import Cell
from ..results.schema import Row
from .accuracy import accuracy
from .cold_start import first_gradient, in_new_process, memory_growth
from .measuring import make_profiler, measure_config
from .outcomes import collected_warnings, outcome_of
from .peers import comparisons
from .rows import fused_note, machine_columns, size_columns, threads_used, timed_row, variance_rows
from .turns import reference_for, time_alone, timed_code


def _variance(config: Config) -> list[Row]:
    rows = variance_rows(measure_config(config, in_full=False))
    machine = machine_columns(config, find_problem(config).model) if config.device != "cpu" else {}
    return [row | {"threads": threads_used(config)} | machine for row in rows]


def _throughput(config: Config, setup: Setup) -> list[Row]:
    profiler, draws = make_profiler(config, setup, long_job=True), config.draw_count
    samples = sample_times(lambda count: [profiler.run(draws, config.seed) for _ in range(count)], rounds=5)
    row = timed_row("draw_seconds", [sample / draws for sample in samples], profiler.backend.name)
    return [row | fused_note(profiler)]


def _first_gradient(config: Config, setup: Setup) -> list[Row]:
    code = timed_code("loop", config, setup)
    code.check(reference_for(config, setup))
    name = code.backend.name
    repeats = 3 if config.draw_count > QUICK_DRAWS else 2  # each costs seconds
    runs = [
        in_new_process("first-gradient", first_gradient, config.but(backend=name)) for _ in range(repeats)
    ]
    return [timed_row(metric, [run[metric] for run in runs], name) for metric in runs[0]]


def _memory(config: Config, setup: Setup) -> list[Row]:
    if config.device != "cpu":
        raise InputError("The memory task measures the process's own memory, and cannot see a GPU's.")
    name = make_profiler(config, setup).backend.name
    growth = in_new_process("memory", memory_growth, config.but(backend=name))
    return [{"metric": "memory_bytes", "value": growth, "backend": name}]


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
    """`measure`, given its setup and its threads, with the problem's size added to each row."""

    def rows(config: Config) -> list[Row]:
        setup = prepare(config, for_fitting).setup
        size = size_columns(config, setup)
        with limit_threads(config.threads):
            return [size | row for row in measure(config, setup)]

    return rows


class Task(NamedTuple):
    measure: Callable[[Config], list[Row]]
    timed: bool = True  # whether it must have its machine to itself
    by_backend: bool = True  # whether its result depends on the backend
    in_turns: bool = False  # whether a study times its backends together, in several fresh processes


TASKS = {
    "variance": Task(_variance, timed=False, by_backend=False),
    "elbo": Task(_on_setup(_elbo), timed=False, by_backend=False),
    "training": Task(_on_setup(_training, for_fitting=True), timed=False, by_backend=False),
    "accuracy": Task(accuracy, timed=False, by_backend=False),
    "memory": Task(_on_setup(_memory), timed=False),
    "time": Task(_on_setup(partial(time_alone, "time")), in_turns=True),
    "loop": Task(_on_setup(partial(time_alone, "loop")), in_turns=True),
    "first-gradient": Task(_on_setup(_first_gradient)),
    "throughput": Task(_on_setup(_throughput)),
    "peers-profile": Task(_on_setup(comparisons.profiling)),
    "peers-gradient": Task(_on_setup(comparisons.one_gradient)),
}


def find_task(name: str) -> Task:
    if not isinstance(name, str) or name not in TASKS:
        raise unknown_name("thing to measure", name, TASKS)
    return TASKS[name]


def execute(cell: Cell) -> list[Row]:
    """Run a cell in this process. It returns a reason in place of raising, and warnings as rows."""
    try:
        with collected_warnings() as notes:
            results = find_task(cell.task).measure(cell.config)
    except Exception as error:
        outcome, reason = outcome_of(error)
        return cell.rows([{"note": reason}], outcome)
    for row in results:
        if not all(math.isfinite(row.get(column) or 0) for column in ("value", "se")):
            return cell.failed(f"{row['metric']} is not finite: {row['value']} ± {row.get('se')}.")
    shared = {name: results[0][name] for name in ("n", "d", "model", "backend", "threads", "objective")}
    return cell.rows(results + [shared | {"metric": "warning", "note": note} for note in notes])
