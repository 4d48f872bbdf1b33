"""Measuring two commits side by side. What looks changed is measured again before it counts."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.profiling.matching import TOLERANCE
from gradnoise.estimators.timing.sampler import TIE

from ..measurement.turn import Turn
from ..options.config import Config
from ..progress import note, progress
from ..results.bound_checks import exceeded_bounds
from ..results.table import make_table
from ..running.contest import hold, in_order
from ..running.jobs import Job, make_jobs
from ..running.preflight import inspect_inputs
from ..running.process import CellProcess
from ..studies.study import Study
from ..wording import counted
from .changes import (
    CellResult,
    PairedTimes,
    bias_excess,
    mean_change,
    mean_shift,
    time_changes,
    variance_changes,
)
from .judging import TIME_RATIO, judge
from .sides import ProjectSide, Side
from .verdict import Comparison

MORE_DRAWS = 16  # times as many, for a suspect variance or mean
SUSPECT = 1.0  # standard errors
SUSPECT_OUTPUT = 3.0  # the same for a timed function's mean, whose score is the largest of four
FEWEST_ROUNDS, ROUNDS = 4, 10  # for a suspect time; every time has two


class Pair(NamedTuple):
    old: CellResult
    new: CellResult


@dataclass(frozen=True)
class CommitPair:
    """The old commit and the new one are the entrants of the gate's contests."""

    sides: tuple[Side, Side]
    time_limit: float

    def measure(self, job: Job, round: int, turn: Turn | None = None) -> Pair:
        """Run the job on one side straight after the other."""
        replies = {
            side: side.ask(job, self.time_limit, turn or Turn()) for side in in_order(self.sides, round)
        }
        return Pair(*(CellResult(job.rows(replies[side])) for side in self.sides))

    @property
    def processes(self) -> list[CellProcess]:
        return [side.process for side in self.sides]


@dataclass
class TimeContest:
    """One cell is timed on both commits, for as long as any of its times may have risen."""

    commits: CommitPair
    job: Job
    times: dict[str, PairedTimes]  # those that are still in doubt, by name
    suspects: int = 0  # the times that were in doubt after two rounds

    def wants_turn(self, round: int) -> bool:
        return bool(self.times)

    def take_turn(self, round: int) -> None:
        pair = self.commits.measure(self.job, round, Turn(check=0))  # the first round checked the output
        times = {name: own.after(*pair, name) for name, own in self.times.items()}
        if round == 1:
            times = {name: own for name, own in times.items() if max(own.fastest, *own.ratios) > TIME_RATIO}
            self.suspects = len(times)
        elif round + 1 >= FEWEST_ROUNDS:
            times = {
                name: own for name, own in times.items() if own.fastest > TIE or own.typical > TIME_RATIO
            }
        self.times = times


def compare_commits(old: str, new: str, study: Study, time_limit: float, of_gradnoise: bool) -> Comparison:
    """Both commits' code runs the same cells, with this environment's dependencies."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        jobs, kind = make_jobs(study.cells(), scratch), Side if of_gradnoise else ProjectSide
        first, second = kind(old, scratch / "old", jobs), kind(new, scratch / "new", jobs)
        if of_gradnoise:
            with CellProcess() as own:
                inspect_inputs(jobs, own, time_limit, note)
        commits = CommitPair((first, second), time_limit)
        for process in commits.processes:
            stack.callback(process.stop)
        if reason := first.process.start():
            raise InputError(f"{old} cannot be measured. {reason}")
        pairs = {}
        with progress("Cells", len(jobs)) as update:
            for turn, job in enumerate(jobs):
                pairs[job] = commits.measure(job, turn)
                update(turn + 1, job.cell.sweep)
        for side in commits.sides:
            side.check_imports(jobs[-1], time_limit)
        if not of_gradnoise and all(pair.old.outcome != "ok" for pair in pairs.values()):
            raise InputError(f"No cell could be measured at {first.label}. {pairs[jobs[0]].old.reason}")
        suspects, confirmed = _retime(commits, pairs)
        redrawn = _redraw(commits, pairs)
    old_rows, new_rows = ([row for pair in pairs.values() for row in pair[side].rows] for side in (0, 1))
    result = judge(old_rows, new_rows, (first.label, second.label), confirmed=confirmed)
    notes = {
        f"Measured again with {MORE_DRAWS} times the draws: {counted(redrawn, 'cell')}.": redrawn,
        f"Timed again: {counted(suspects, 'suspect')}, of which {len(confirmed):,} held up.": suspects,
    }
    return replace(
        result, notes=(*first.notes, *second.notes, *result.notes, *(text for text in notes if notes[text]))
    )


def _with(job: Job, **options: Any) -> Job:
    return replace(job, cell=replace(job.cell, config=job.cell.config.but(**options)))


def _usable(pair: Pair) -> bool:
    return all(side.outcome == "ok" for side in pair)


def _suspect(old: CellResult, new: CellResult) -> bool:
    """Both sides have the same seed, so a change that leaves the mathematics alone makes no suspect."""
    return (
        any(c.z > SUSPECT and c.ratio > TOLERANCE for c in variance_changes(old, new))
        or new.is_another_estimator
        or bias_excess(old, new) > SUSPECT
        or new.estimate("output_bias_z").value > SUSPECT_OUTPUT
        or mean_shift(mean_change(old, new)) > SUSPECT
        or len(exceeded_bounds(make_table(new.rows))) > 0
    )


def _redraw(commits: CommitPair, pairs: dict[Job, Pair]) -> int:
    """Replace each suspect by a larger sample from another seed, which owes nothing to the suspicion."""
    suspects = [job for job, pair in pairs.items() if _usable(pair) and _suspect(*pair)]
    with progress("Suspect variances", len(suspects)) as update:
        for turn, job in enumerate(suspects):
            config = job.cell.config
            draws = (
                max(config.draw_count, Config(None).draw_count) if job.rivals else int(pairs[job].old.draws)
            )
            larger = _with(job, draws=MORE_DRAWS * draws, precision=None, seed=(config.seed + 1009) % 2**31)
            pair = commits.measure(larger, turn)
            # With more draws, a timed function may fail its own check, and that counts.
            if _usable(pair) or (job.rivals and pair.old.outcome == "ok"):
                pairs[job] = Pair(
                    *(CellResult([row | {"cell": job.cell.key} for row in x.rows]) for x in pair)
                )
            update(turn + 1, job.cell.sweep)
    return len(suspects)


def _retime(commits: CommitPair, pairs: dict[Job, Pair]) -> tuple[int, dict[tuple[str, str], PairedTimes]]:
    """Return the number of suspect times, and those that held up, by cell and name."""
    contests = [
        TimeContest(commits, job, {x.name: PairedTimes().after(*pair, x.name) for x in time_changes(*pair)})
        for job, pair in pairs.items()
    ]
    with progress("Rounds of timing", ROUNDS) as update:
        hold(contests, commits.processes, range(1, ROUNDS), update)
    held = {
        (contest.job.cell.key, name): times
        for contest in contests
        for name, times in contest.times.items()
        if min(times.fastest, times.typical) > TIME_RATIO
    }
    return sum(contest.suspects for contest in contests), held
