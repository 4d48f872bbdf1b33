"""Running a study: every cell that the folder does not hold yet, stored as it finishes."""

import os
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

from gradnoise.datasets.errors import InputError, InputWarning, option

from ..html.report import Results
from ..measurement.tasks import TASKS
from ..progress import note, progress
from ..results import store
from ..results.cells import Cell, mark_swept
from ..results.provenance import provenance
from ..results.schema import Row
from ..results.table import make_table
from ..studies.reading import StudySource, read_study_safely
from ..studies.study import Study
from ..wording import counted
from . import TIME_LIMIT
from .cluster import connect
from .contest import ask_cell
from .inputs import Input
from .jobs import Job, assignments, environment, make_jobs
from .preflight import imported_code, inspect_inputs, try_estimator
from .process import CellProcess, Message
from .timing import QUICK_EFFORT, Effort, time_in_turns, was_measured

UNFINISHED = "Not measured: the run was interrupted or is still going. The same command resumes it."
TIMED_WORK = 7.0  # A timed cell takes about this many times as long as another.
# A runner reports what it is doing and, while it times many jobs together, how much of that work is done.
Runner = Callable[[list[Job], Callable[..., None]], Iterator[tuple[Job, Message]]]


def run(
    study: StudySource = "default",
    out: str | os.PathLike[str] | None = None,
    *,
    quick: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    time_limit: float = TIME_LIMIT,
    **overrides: Any,
) -> Results:
    """Measure every cell of a study. A cell that crashes or overruns is recorded, and the rest go on.

    Args:
        study: A built-in study's name, a TOML file, the same as a dictionary, or a data or model file.
            A dictionary may hold DataFrames, data sets, models and estimators.
        out: A folder for the cells and report.html. The same call resumes there. With None nothing is kept.
        quick: Use the study's smaller grid and few draws.
        workers: Run this many cells at once, on a Dask cluster on this machine.
        scheduler: The address of a Dask scheduler whose workers are to run the cells.
        time_limit: Seconds that one cell may take.
        overrides: Options of `measure`, which replace the study's in every sweep.

    Raises:
        InputError: The study or one of its files is broken, or no cell could be measured.
    """
    folder = None if out is None else Path(out)
    check_time_limit(time_limit)
    if workers is not None and scheduler is not None:
        raise InputError(
            f"Give {option('workers')} to start a cluster or {option('scheduler')} to use one, not both."
        )
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        raise InputError(f"workers must be a whole number from 1, not {workers!r}.")
    with ExitStack() as stack:
        process = stack.enter_context(CellProcess())
        with progress("Reading the inputs", 1):
            plan = read_study_safely(study, quick, overrides, partial(try_estimator, process, time_limit))
            jobs = make_jobs(plan.cells(), Path(stack.enter_context(tempfile.TemporaryDirectory())))
            notes = inspect_inputs(jobs, process, time_limit, note)
            libraries = imported_code(jobs, process, time_limit)
        effort = QUICK_EFFORT if quick else Effort()
        runner: Runner
        if workers is None and scheduler is None:
            software, runner = environment(), partial(one_by_one, process, time_limit, effort)
        else:
            process.stop()
            cluster = stack.enter_context(connect(workers, scheduler))
            software, runner = cluster.environment, partial(cluster.run, time_limit, effort)
        if folder:
            stack.enter_context(store.locked(folder))
        fingerprints = {job: job.fingerprint(software, libraries[job]) for job in jobs}
        stored = _stored(folder, fingerprints, here=scheduler is None) if folder else {}
        rows, reused = _complete(plan, fingerprints, stored, notes, libraries, folder, runner)
        _check_measured(rows)
        results = Results(plan.title, plan.description, make_table(rows), reused=reused)
        if folder:
            results.write(folder / store.REPORT)
    return results


def check_time_limit(seconds: float) -> None:
    if not (isinstance(seconds, int | float) and seconds > 0):
        raise InputError(f"The time limit must be a positive number of seconds, not {seconds!r}.")


def work_of(cells: Iterable[Cell]) -> float:
    """Weigh these cells, to say how much time is left."""
    return sum(TIMED_WORK if TASKS[cell.task].timed else 1.0 for cell in cells)


def one_by_one(
    process: CellProcess, time_limit: float, effort: Effort, jobs: list[Job], report: Callable[..., None]
) -> Iterator[tuple[Job, Message]]:
    for assignment in assignments(jobs):
        requests = [job.request() for job in assignment.jobs]
        if assignment.task.timed:
            work = work_of(job.cell for job in assignment.jobs)
            show = partial(lambda work, _, detail, share: report(detail, share * work), work)
            replies = time_in_turns(requests, process, time_limit, effort, show)
        else:
            replies = [ask_cell(process, requests[0], time_limit)]
        yield from zip(assignment.jobs, replies, strict=True)


def _with_rivals(
    runner: Runner, jobs: list[Job], done: Collection[Job], report: Callable[..., None]
) -> Iterator[tuple[Job, Message]]:
    """Run each job that is not done, and run again the stored rivals of any that can now be timed.

    A cell that is skipped at every resume, as for a missing framework, so costs its rivals nothing.
    """
    stored, again = {job.contest for job in done if job.rivals}, set()
    for job, reply in runner([job for job in jobs if job not in done], report):
        if was_measured(reply) and job.contest in stored:
            again.add(job.contest)
        else:
            yield job, reply
    yield from runner([job for job in jobs if job.contest in again], report)


def _complete(
    plan: Study,
    fingerprints: dict[Job, str],
    stored: dict[Job, list[Row]],
    notes: dict[Job, list[str]],
    libraries: dict[Job, list[Input]],
    folder: Path | None,
    runner: Runner,
) -> tuple[list[Row], int]:
    """Return the rows of every cell, in the study's order, and how many of the `stored` cells were kept."""
    unfinished = {name: job.cell.skipped(UNFINISHED)[0] for job, name in fingerprints.items()}
    said: set[str] = set()

    def warn(messages: Iterable[str]) -> None:
        for message in messages:
            if message not in said:
                said.add(message)
                warnings.warn(message, InputWarning, stacklevel=4)

    @cache
    def write_index(folder: Path) -> None:
        """It waits for a first result, so that a run that measures nothing leaves the last one readable."""
        store.write_index(folder, plan.title, plan.description, unfinished)

    warn(message for messages in notes.values() for message in messages)
    done = dict(stored)
    if folder and done:
        write_index(folder)
        note(f"Resuming: {folder} holds {len(done):,} of {counted(len(fingerprints), 'cell')}.")
        warn(message for rows in done.values() for message in _warnings(rows))
    with progress("Cells", len(fingerprints)) as update:
        finished, whole = 0.0, work_of(job.cell for job in fingerprints if job not in done)

        def show(detail: str, under_way: float = 0.0) -> None:
            update(len(done), detail, min((finished + under_way) / whole, 1))

        update(len(done))
        for job, reply in _with_rivals(runner, [*fingerprints], set(done), show):
            for source in (*job.inputs.values(), *libraries[job]):
                source.check_unchanged()
            rows = done[job] = _with_warnings(job.rows(reply), notes.get(job, []))
            if folder:
                store.write_cell(folder, fingerprints[job], rows)
                if rows[0]["outcome"] == "ok":
                    write_index(folder)
            warn(_warnings(rows))
            finished += work_of([job.cell])
            show(job.cell.sweep)
    reused = sum(done[job] is rows for job, rows in stored.items())
    return mark_swept((row for job in fingerprints for row in done[job]), unfinished.values()), reused


def _stored(folder: Path, fingerprints: dict[Job, str], here: bool) -> dict[Job, list[Row]]:
    """Return the cells that need not run again. A run that goes on `here` keeps no other hardware's times."""
    found = {}
    for job, fingerprint in fingerprints.items():
        try:
            rows = store.read_cell(folder, fingerprint)
        except store.Damaged:
            note(f"The stored cell “{job.cell.key}” is damaged, and is measured again.")
            continue
        if not rows or rows[0]["outcome"] != "ok":
            continue
        timed_here = here and TASKS[job.cell.task].timed
        if not timed_here or rows[0]["hardware"].startswith(provenance()["hardware"]):
            found[job] = rows
    return found


def _warnings(rows: list[Row]) -> list[str]:
    return [row["note"] for row in rows if row.get("metric") == "warning"]


def _with_warnings(rows: list[Row], messages: list[str]) -> list[Row]:
    """Add the data's warnings to the rows. Data are cached, so only the first cell to read them saw those."""
    if rows[0]["outcome"] != "ok":
        return rows
    measured = ("name", "side", "of", "status", "value", "se", "low", "high", "samples")
    blank = {name: value for name, value in rows[0].items() if name not in measured}
    fresh = [message for message in dict.fromkeys(messages) if message not in _warnings(rows)]
    return rows + [blank | {"metric": "warning", "note": message} for message in fresh]


def _check_measured(rows: list[Row]) -> None:
    if all(row["outcome"] != "ok" for row in rows):
        reasons = list(dict.fromkeys(row["note"] for row in rows))
        more = f" And {counted(len(reasons) - 3, 'other reason')}." if len(reasons) > 3 else ""
        raise InputError(f"No cell could be measured. {' '.join(reasons[:3])}{more}")
