"""Two commits or environments are measured in turns. A suspect is measured again before it counts."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.profiling.matching import TOLERANCE
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.timing.output_check import CHECKED_SHARE
from gradnoise.estimators.timing.ratios import Ratio, paired_ratio
from gradnoise.estimators.timing.sampler import TIE

from ..measurement.tasks import TASKS
from ..measurement.turn import Turn
from ..options.config import Config
from ..options.user_code import has_users_model
from ..progress import note, progress
from ..results.bound_checks import exceeded_bounds
from ..results.cells import Cell
from ..results.table import make_table
from ..running.contest import BUSY_ROUNDS, hold, in_order, is_busy_now, was_busy
from ..running.jobs import Job, make_jobs
from ..running.preflight import inspect_inputs
from ..running.process import CellProcess
from ..running.runner import work_of
from ..running.timing import checked_share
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
from .judging import TIME_RATIO, Confirmed, judge
from .sides import GradnoiseSide, ProjectSide, Side
from .verdict import CONTROL, Comparison

MORE_DRAWS = 16  # times as many, for a suspect variance or mean
SUSPECT, BEYOND_DOUBT = 1.0, 12.0  # standard errors
SUSPECT_OUTPUT = 3.0  # the same for a timed function's mean, whose score is the largest of four
FEWEST_ROUNDS, ROUNDS = 4, 12  # A time fails only after the fewest quiet rounds.
LOOKS, SAMPLES = 5, 2  # A round has up to so many looks at each time, and a look so many samples.


class Pair(NamedTuple):
    old: CellResult
    new: CellResult


@dataclass(frozen=True)
class SidePair:
    """The old side and the new one are the entrants of the gate's contests."""

    sides: tuple[Side, Side]
    time_limit: float

    def measure(self, jobs: Sequence[Job], round: int, turn: Turn | None = None) -> dict[Job, Pair]:
        """Run jobs that differ only in their backend, on one side straight after the other."""
        replies = {
            side: side.ask(jobs, self.time_limit, turn or Turn()) for side in in_order(self.sides, round)
        }
        return {
            job: Pair(*(CellResult(job.rows(replies[side][place])) for side in self.sides))
            for place, job in enumerate(jobs)
        }

    def check_imports(self, job: Job) -> None:
        for side in self.sides:
            side.check_imports(job, self.time_limit)

    @property
    def processes(self) -> list[CellProcess]:
        return [side.process for side in self.sides]


@dataclass
class TimeContest:
    """One setting's backends are timed on both sides, for as long as any of their times may have risen.

    A round in which the machine was busy for either side is discarded and repeated.
    """

    sides: SidePair
    jobs: list[Job]
    folder: Path  # Both sides find compiled code here, and the backend that `auto` chose.
    check: float = CHECKED_SHARE
    surveys: int = 0  # So many quiet rounds look at every time, even one that is not in doubt.
    surveyed: list[dict[Job, Pair]] = field(default_factory=list)
    first: dict[Job, Pair] = field(default_factory=dict)  # the round that also checked the output
    doubtful: dict[tuple[Job, str], PairedTimes] = field(default_factory=dict)  # by job and name of the time
    suspects: int = 0  # the times that were still in doubt after two quiet rounds
    busy: list[bool] = field(default_factory=list)  # for each round so far

    def wants_turn(self, round: int) -> bool:
        """A busy spell ends the contest only if no quiet round has shown a rise."""
        seen = any(times.ratios for times in self.doubtful.values())
        unfinished = bool(self.doubtful) or len(self.surveyed) < self.surveys
        return not round or seen or (unfinished and self.busy[-BUSY_ROUNDS:] != [True] * BUSY_ROUNDS)

    def take_turn(self, round: int) -> None:
        if round and self.busy[-1] and is_busy_now():  # Timing is slow on a busy machine, and in vain.
            self.busy.append(True)
            return
        (cache := self.folder / "compiled").mkdir(parents=True, exist_ok=True)
        turn = Turn(SAMPLES, 0 if round else self.check, notes=str(self.folder), compiled=str(cache))
        looks = self._alternate(round, turn)
        self.busy.append(looks is None)
        if looks is not None:
            self.doubtful = {key: self.doubtful[key].with_round(own) for key, own in looks.items()}
            self.suspects += len(self.doubtful) * (self.busy.count(False) == 2)

    def _alternate(self, round: int, turn: Turn) -> dict[tuple[Job, str], PairedTimes] | None:
        """Let the sides alternate in short looks, so that a slow spell of the machine hits both.

        Return the looks at the times that are still in doubt, or None if the machine was busy from the start.
        """
        due, looks = [*self.doubtful], defaultdict[tuple[Job, str], PairedTimes](PairedTimes)
        for look in range(LOOKS):
            survey = not look and len(self.surveyed) < self.surveys
            jobs = [*dict.fromkeys(job for job, _ in due)] if due and not survey else self.jobs
            pairs = self.sides.measure(
                jobs, round + look, turn._replace(check=0, again=True) if look else turn
            )
            if not self.first:
                self.first = pairs
                self.sides.check_imports(jobs[0])
                due = [(job, change.name) for job in pairs for change in time_changes(*pairs[job])]
                self.doubtful = dict.fromkeys(due, PairedTimes())
            if was_busy(row for pair in pairs.values() for side in pair for row in side.rows):
                if not look:
                    return None
                break
            self.surveyed += [pairs] * survey
            looks |= {(job, name): looks[job, name].after(*pairs[job], name) for job, name in due}
            if not (due := [key for key in due if _may_be_slower(self.doubtful[key].with_round(looks[key]))]):
                break
        return {key: looks[key] for key in due}

    @property
    def confirmed(self) -> Confirmed:
        return {
            (job.cell.key, name): own
            for (job, name), own in self.doubtful.items()
            if len(own.ratios) >= FEWEST_ROUNDS and min(own.fastest, own.typical) > TIME_RATIO
        }

    @property
    def unjudged(self) -> int:
        """Count the times that are in doubt for want of quiet rounds."""
        return sum(len(own.ratios) < FEWEST_ROUNDS for own in self.doubtful.values())


def _may_be_slower(times: PairedTimes) -> bool:
    """One round can clear a time that has not risen. One that has is cleared only by several."""
    if len(times.ratios) < 2:
        return not times.ratios or max(times.fastest, times.typical) > TIE
    if len(times.ratios) < FEWEST_ROUNDS:
        return max(times.fastest, *times.ratios) > TIME_RATIO
    return times.fastest > TIE or times.typical > TIME_RATIO


def compare_sides(
    make_sides: Callable[[list[Job]], tuple[Side, Side]],
    study: Study,
    time_limit: float,
    scratch: Path,
    speeds: bool = False,
    control: bool = False,
) -> Comparison:
    """Both sides run the same cells.

    With `speeds`, every time is measured in several processes, which gives each backend's ratio an interval.
    With `control`, no slowdown counts if NumPy's times have moved too.
    """
    jobs = make_jobs(study.cells(), scratch)
    first, second = make_sides(jobs)
    sides = SidePair((first, second), time_limit)
    with ExitStack() as stack:
        if not isinstance(first, ProjectSide):
            with CellProcess() as own:
                inspect_inputs(jobs, own, time_limit, note)
        for process in sides.processes:
            stack.callback(process.stop)
        if reason := first.process.start():
            raise InputError(f"{first.label} cannot be measured. {reason}")
        pairs, contests = _measure(sides, jobs, scratch, FEWEST_ROUNDS * speeds)
        if not isinstance(first, GradnoiseSide) and all(pair.old.outcome != "ok" for pair in pairs.values()):
            raise InputError(f"No cell could be measured at {first.label}. {pairs[jobs[0]].old.reason}")
        redrawn = _redraw(sides, pairs)
    confirmed = {key: own for contest in contests for key, own in contest.confirmed.items()}
    suspects, busy = sum(x.suspects for x in contests), sum(x.unjudged for x in contests)
    ratios, controls = _time_ratios(contests), {job.cell.key for job in jobs if entrant(job.cell) == CONTROL}
    moved = control and _control_has_moved(ratios.get(CONTROL), controls & {cell for cell, _ in confirmed})
    times = sum(len(pair.old.times) for pair in pairs.values())
    unjudged = times if moved else busy
    old_rows, new_rows = ([row for pair in pairs.values() for row in pair[side].rows] for side in (0, 1))
    result = judge(old_rows, new_rows, (first.label, second.label), confirmed={} if moved else confirmed)
    if speeds and result.passed and unjudged == times > 0:
        cause = "the control's times moved too" if moved else "other programs kept the machine busy"
        raise InputError(f"No time could be judged, because {cause}. Run this again on an idle machine.")
    notes = {
        f"Measured again with another seed: {counted(redrawn, 'cell')}.": redrawn,
        f"Timed again: {counted(suspects, 'suspect')}, of which {len(confirmed):,} held up.": suspects,
        f"No verdict on {counted(busy, 'time')}, because other programs kept the machine busy. Run the "
        "gate on an idle machine to judge them.": busy,
        "No verdict on any time, because the control moved too. Run this again on an idle machine.": moved,
    }
    return replace(
        result,
        notes=(*first.notes, *second.notes, *result.notes, *(text for text in notes if notes[text])),
        unjudged_times=unjudged,
        time_ratios=ratios,
        control=CONTROL if control else None,
        # Times from one process cannot rank the backends, so the page has none.
        rows=[row for job, pair in pairs.items() if not job.rivals for row in pair.new.rows],
    )


def entrant(cell: Cell) -> str | None:
    """Name whose code a cell times: an estimator that is not ours, or a backend and any user's model."""
    config, labels = cell.config, cell.config.labels()
    if not TASKS[cell.task].timed:
        return None
    if labels["estimator"] not in ESTIMATORS:
        return labels["estimator"]
    backend = "the fastest backend" if config.backend == "auto" else config.backend
    return f"{backend} ({labels['data']})" if has_users_model(config) else backend


def _time_ratios(contests: list[TimeContest]) -> dict[str, Ratio]:
    """A round gives one sample of an entrant's ratio, which is the geometric mean over its times."""
    logs: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for contest in contests:
        for round, pairs in enumerate(contest.surveyed if len(contest.surveyed) == contest.surveys else ()):
            for job, pair in pairs.items():
                for change in time_changes(*pair):
                    logs[str(entrant(job.cell))][round].append(math.log(change.ratio))
    samples = {name: [math.exp(np.mean(each)) for each in own.values()] for name, own in logs.items()}
    return {name: paired_ratio(own, [1] * len(own)) for name, own in samples.items() if len(own) > 1}


def _control_has_moved(ratio: Ratio | None, slower_cells: set[str]) -> bool:
    is_faster = ratio and ratio.high < 1 and ratio.value < 1 / TIE
    return bool(slower_cells or is_faster or (ratio and ratio.is_slower))


def _measure(
    sides: SidePair, jobs: list[Job], scratch: Path, surveys: int
) -> tuple[dict[Job, Pair], list[TimeContest]]:
    """Return every job's first results on both sides, and the contests that went on to judge its times."""
    untimed, rivals = [job for job in jobs if not job.rivals], defaultdict(list)
    for job in jobs:
        if job.rivals:
            rivals[job.contest].append(job)
    contests = [
        TimeContest(sides, own, scratch / f"timing-{place}", checked_share(len(rivals)), surveys)
        for place, own in enumerate(rivals.values())
    ]
    pairs: dict[Job, Pair] = {}
    whole, before = (work_of(job.cell for job in some) for some in (jobs, untimed))

    def show(round: int, detail: str, share: float) -> None:
        update(len(pairs), detail, (before + share * (whole - before)) / whole)

    with progress("Cells", len(jobs)) as update:
        for place, job in enumerate(untimed):
            pairs |= sides.measure([job], place)
            update(len(pairs), job.cell.sweep, len(pairs) / whole)
        sides.check_imports(jobs[-1])
        for process in sides.processes:
            process.stop()
        hold(contests, sides.processes, range(ROUNDS), show, pace=0.85)
    pairs |= {job: pair for contest in contests for job, pair in contest.first.items()}
    return {job: pairs[job] for job in jobs}, contests


def _with(job: Job, **options: Any) -> Job:
    return replace(job, cell=replace(job.cell, config=job.cell.config.but(**options)))


def _usable(pair: Pair) -> bool:
    return all(side.outcome == "ok" for side in pair)


def _suspect(old: CellResult, new: CellResult) -> bool:
    """Both sides have the same seed, so a change that leaves the mathematics alone makes no suspect."""
    before, output = (side.estimate("output_bias_z").value for side in (old, new))
    return (
        any(c.z > SUSPECT and c.ratio > TOLERANCE for c in variance_changes(old, new))
        or new.is_another_estimator
        or bias_excess(old, new) > SUSPECT
        or (output > SUSPECT_OUTPUT and not math.isclose(output, before, rel_tol=0.01))
        or mean_shift(mean_change(old, new)) > SUSPECT
        or len(exceeded_bounds(make_table(new.rows))) > 0
    )


def _has_clearly_risen(pair: Pair) -> bool:
    """More draws could not change the verdict on a variance that does this on two seeds."""
    return _usable(pair) and any(
        c.z > BEYOND_DOUBT and c.ratio > TOLERANCE**2 for c in variance_changes(*pair)
    )


def _redraw(sides: SidePair, pairs: dict[Job, Pair]) -> int:
    """Replace each suspect by a sample from another seed, which owes nothing to the suspicion."""
    suspects = [job for job, pair in pairs.items() if _usable(pair) and _suspect(*pair)]
    with progress("Suspect variances", len(suspects)) as update:
        for place, job in enumerate(suspects):
            config = job.cell.config
            draws = (
                max(config.draw_count, Config(None).draw_count) if job.rivals else int(pairs[job].old.draws)
            )
            for times in (1, MORE_DRAWS) if _has_clearly_risen(pairs[job]) else (MORE_DRAWS,):
                seed = (config.seed + (1009 if times > 1 else 2003)) % 2**31
                again = _with(job, draws=times * draws, precision=None, seed=seed)
                if _has_clearly_risen(pair := sides.measure([again], place)[again]):
                    break
            # With more draws, a timed function may fail its own check, and that counts.
            if _usable(pair) or (job.rivals and pair.old.outcome == "ok"):
                pairs[job] = Pair(
                    *(CellResult([row | {"cell": job.cell.key} for row in x.rows]) for x in pair)
                )
            update(place + 1, job.cell.sweep)
    return len(suspects)
