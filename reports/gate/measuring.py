"""Measuring two commits side by side. What looks changed is measured again before it counts."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.timing import TIE

from ..checks import exceeded_bounds
from ..commands.shared import note, progress
from ..running.jobs import Job, make_jobs
from ..running.preflight import inspect_inputs
from ..running.process import CellProcess
from ..studies import Study
from ..table import make_table
from ..wording import counted
from .changes import Measured, Race, bias_excess, mean_change, mean_shift, time_changes, variance_changes
from .commits import export, label
from .comparison import Comparison
from .judging import TIME_RATIO, VARIANCE_RATIO, judge

MORE_DRAWS = 16  # times as many, for a suspect variance or mean
SUSPECT = 1.0  # standard errors
FEWEST_ROUNDS, ROUNDS = 4, 10  # for a suspect time; every time has two
Pair = tuple[Measured, Measured]


@dataclass(frozen=True)
class Rivals:
    processes: tuple[CellProcess, CellProcess]
    time_limit: float

    def measure(self, job: Job, turn: int) -> Pair:
        """One straight after the other. They take turns to go first."""
        order = (1, 0) if turn % 2 else (0, 1)
        replies = {side: self.processes[side].ask(job.request(), self.time_limit) for side in order}
        return Measured(job.rows(replies[0])), Measured(job.rows(replies[1]))

    def restart(self) -> None:
        for process in self.processes:
            process.stop()


def compare_commits(old: str, new: str, study: Study, time_limit: float) -> Comparison:
    """Both commits' libraries run the same cells, with this environment's dependencies."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        names = label(old, export(old, scratch / "old")), label(new, export(new, scratch / "new"))
        jobs = make_jobs(study.cells(), scratch)
        with CellProcess() as own:
            inspect_inputs(jobs, own, time_limit, note)
        first, second = (stack.enter_context(CellProcess(scratch / side)) for side in ("old", "new"))
        if reason := first.start():
            raise InputError(f"{old} cannot be measured. {reason}")
        rivals = Rivals((first, second), time_limit)
        pairs = {}
        with progress("Cells", len(jobs)) as update:
            for turn, job in enumerate(jobs):
                pairs[job] = rivals.measure(job, turn)
                update(turn + 1, job.cell.sweep)
        redrawn = _redraw(rivals, pairs)
        suspects, confirmed = _retime(rivals, pairs)
    old_rows, new_rows = ([row for pair in pairs.values() for row in pair[side].rows] for side in (0, 1))
    result = judge(old_rows, new_rows, names, confirmed=confirmed)
    notes = {
        f"Measured again with {MORE_DRAWS} times the draws: {counted(redrawn, 'cell')}.": redrawn,
        f"Timed again: {counted(suspects, 'suspect')}, of which {len(confirmed):,} held up.": suspects,
    }
    return replace(result, notes=(*result.notes, *(text for text in notes if notes[text])))


def _usable(pair: Pair) -> bool:
    return all(side.outcome == "ok" for side in pair)


def _suspect(old: Measured, new: Measured) -> bool:
    """Both sides have the same seed, so a change that leaves the mathematics alone makes no suspect."""
    return (
        any(c.z > SUSPECT and c.ratio > VARIANCE_RATIO for c in variance_changes(old, new))
        or bias_excess(old, new) > SUSPECT
        or mean_shift(mean_change(old, new)) > SUSPECT
        or len(exceeded_bounds(make_table(new.rows))) > 0
    )


def _redraw(rivals: Rivals, pairs: dict[Job, Pair]) -> int:
    """Replace each suspect by a larger sample from another seed, which owes nothing to the suspicion."""
    suspects = [
        job
        for job, pair in pairs.items()
        if job.cell.task == "variance" and _usable(pair) and _suspect(*pair)
    ]
    with progress("Suspect variances", len(suspects)) as update:
        for turn, job in enumerate(suspects):
            config = job.cell.config
            larger = config.but(
                draws=MORE_DRAWS * int(pairs[job][0].draws), precision=None, seed=(config.seed + 1009) % 2**31
            )
            pair = rivals.measure(replace(job, cell=replace(job.cell, config=larger)), turn)
            if _usable(pair):
                old, new = (Measured([row | {"cell": job.cell.key} for row in side.rows]) for side in pair)
                pairs[job] = old, new
            update(turn + 1, job.cell.sweep)
    return len(suspects)


def _retime(rivals: Rivals, pairs: dict[Job, Pair]) -> tuple[int, dict[tuple[str, str], Race]]:
    """The number of suspect times, and those that held up.

    Each round of suspects has new processes: one can be slower than another for as long as it lives.
    """
    races = {
        (job, change.name): Race().after(*pair, change.name)
        for job, pair in pairs.items()
        for change in time_changes(*pair)
    }
    suspects = 0
    with progress("Rounds of timing", ROUNDS) as update:
        for turn in range(1, ROUNDS):
            if turn > 1:
                rivals.restart()
            for job in dict.fromkeys(job for job, _ in races):
                pair = rivals.measure(job, turn)
                if _usable(pair):
                    pairs[job] = pair
                for name in pair[0].times:
                    if (job, name) in races:
                        races[job, name] = races[job, name].after(*pair, name)
                update(turn, job.cell.sweep)
            if turn == 1:
                races = {
                    key: race for key, race in races.items() if max(race.fastest, *race.ratios) > TIME_RATIO
                }
                suspects = len(races)
            elif turn + 1 >= FEWEST_ROUNDS:
                races = {
                    key: race
                    for key, race in races.items()
                    if race.fastest > TIE or race.typical > TIME_RATIO
                }
    held = {key: race for key, race in races.items() if min(race.fastest, race.typical) > TIME_RATIO}
    return suspects, {(job.cell.key, name): race for (job, name), race in held.items()}
