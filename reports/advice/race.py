"""Real fits decide: a search over step sizes for each candidate, then finals on seeds that it never saw."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gradnoise.estimators.fitting.solution import Status
from gradnoise.estimators.fitting.time_to_target import TimedFit
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.timing.sampler import tied

from .candidates import Candidate
from .evaluator import CandidateEvaluator

STEP_SIZES = tuple(float(f"{digit}e{power}") for power in range(-6, 2) for digit in (1, 2, 5))
FIRST_STEP_SIZE = 0.05
MOST_STEP_SIZES = 8
OPENING = 2.5  # seconds of steps that a first fit gets if the budget allows, however small a share that is
PATIENCE, FINAL_PATIENCE = 1.6, 5.0  # times the leader's time, which any fit is given
FEWEST_SEEDS, MOST_SEEDS = 3, 12
CONTENDER = 1.6  # within this ratio of the leader, a candidate gets more than the fewest seeds


@dataclass(eq=False)
class Entry:
    """A candidate and its fits."""

    candidate: Candidate
    search: list[TimedFit] = field(default_factory=list)
    finals: list[TimedFit] = field(default_factory=list)
    step_size: float = FIRST_STEP_SIZE
    predicted: Estimate | None = None  # the variance at the optimum
    measured: Estimate | None = None

    @property
    def runs(self) -> list[TimedFit]:
        """What it is judged by: the finals or, failing those, the search at its chosen step size."""
        return self.finals or [run for run in self.search if run.step_size == self.step_size]

    @property
    def seconds(self) -> Estimate | None:
        return expected_time(self.runs)

    @property
    def steps(self) -> Estimate | None:
        return _ratio([run.steps for run in self.runs], self.runs)

    def count(self, status: Status) -> int:
        return sum(run.status is status for run in self.runs)

    @property
    def always_arrived(self) -> bool:
        return self.count(Status.CONVERGED) == len(self.runs)

    @property
    def rank_key(self) -> tuple[bool, bool, float]:
        return rank_key(self.runs)


def expected_time(runs: Sequence[TimedFit]) -> Estimate | None:
    """All the time spent ÷ the fits that arrived: the mean time, if every one did."""
    return _ratio([run.seconds for run in runs], runs)


def _ratio(amounts: list[float], runs: Sequence[TimedFit]) -> Estimate | None:
    arrived = np.array([run.status is Status.CONVERGED for run in runs])
    if not arrived.any():
        return None
    value = sum(amounts) / arrived.sum()
    spread = np.std(np.array(amounts) - value * arrived, ddof=1) if len(runs) > 1 else math.nan
    return Estimate(float(value), float(spread * math.sqrt(len(runs)) / arrived.sum()))


def rank_key(runs: Sequence[TimedFit]) -> tuple[bool, bool, float]:
    """Lower is better: arriving, then never diverging, then time or else the gap that was left."""
    seconds, diverged = expected_time(runs), any(run.status is Status.DIVERGED for run in runs)
    if seconds is None:
        return True, diverged, min((run.gap for run in runs), default=math.inf)
    return False, diverged, seconds.value


class Race:
    """The candidates that have been entered, each with its fits."""

    def __init__(self, evaluator: CandidateEvaluator) -> None:
        self.evaluator = evaluator
        self.entries: dict[Candidate, Entry] = {}
        self.challenged = False  # whether a fit has been run on, to see if it passes the target
        self.first_seed = evaluator.config.seed * 1000
        self.first_limit = evaluator.budget.left / 25  # for a fit, while none has arrived
        self.least_limit = min(
            evaluator.budget.left / 250, 1.0
        )  # what any fit may take, however quick the leader

    @property
    def ranked(self) -> list[Entry]:
        """Best first. The search's best time is too good by chance, so it must lead the finals' by far."""
        entries = [entry for entry in self.entries.values() if entry.runs]
        entries = [entry for entry in entries if entry.count(Status.OUT_OF_TIME) < len(entry.runs)] or entries
        return sorted(
            entries, key=lambda e: (*e.rank_key[:2], e.rank_key[2] * (1 if e.finals else CONTENDER))
        )

    @property
    def leading_time(self) -> float | None:
        seconds = self.ranked[0].seconds if self.ranked else None
        return seconds and seconds.value

    def limit(self, patience: float = PATIENCE) -> float:
        return (
            self.first_limit
            if self.leading_time is None
            else max(patience * self.leading_time, self.least_limit)
        )

    def affords(self, fits: float, deadline: float) -> bool:
        return time.perf_counter() + fits * (self.leading_time or self.first_limit) < deadline

    def enter(self, candidate: Candidate, deadline: float, step_size: float = FIRST_STEP_SIZE) -> None:
        """Walk along the step sizes from the leader's, until the best has a worse one on either side.

        A candidate that has arrived before goes on from the step sizes that it has tried.
        """
        if not ((entry := self.entries.get(candidate)) and entry.seconds):
            first = self.ranked[0].step_size if self.ranked else step_size
            entry = Entry(candidate, step_size=first)
        elif entry.finals:
            return
        place, limit, tried = STEP_SIZES.index(entry.step_size), self.limit(), {}
        self.entries[candidate] = entry
        for _ in range(MOST_STEP_SIZES):
            earlier = [run for run in entry.search if run.step_size == STEP_SIZES[place]]
            if not (runs := earlier or self._try(entry, STEP_SIZES[place], limit, deadline)):
                return
            tried[place] = rank_key(runs)
            best = min(tried, key=lambda p: (tried[p], p))
            entry.step_size = STEP_SIZES[best]
            missed, diverged, value = tried[best]
            if not missed:
                limit = min(limit, 1.25 * value)
            wanted = [best - 2, best - 1] if missed and diverged else [best - 1, best + 1]
            wanted = [p for p in wanted if p not in tried and 0 <= p < len(STEP_SIZES)]
            if not wanted:
                return
            place = wanted[0]

    def open(self, candidates: Sequence[Candidate], deadline: float) -> None:
        """Give each one patient fit at the usual step size, since a fit that is cut short shows little."""
        for place, candidate in enumerate(candidates):
            if candidate not in self.entries:
                share = (deadline - time.perf_counter()) / (len(candidates) - place)
                entry = self.entries[candidate] = Entry(candidate)
                self._try(entry, FIRST_STEP_SIZE, max(self.first_limit, min(share / 2, OPENING)), deadline)

    def _try(self, entry: Entry, step_size: float, limit: float, deadline: float) -> list[TimedFit]:
        """A second seed guards against a lucky first, where fits are cheap."""
        runs = []
        for seed in (self.first_seed, self.first_seed + 1):
            if time.perf_counter() > deadline:
                break
            run = self.evaluator.run(entry.candidate, step_size, seed, limit, deadline)
            if run.status is Status.OUT_OF_TIME and entry.search:
                break
            entry.search.append(run)
            runs.append(run)
            if run.status is not Status.CONVERGED or run.seconds > self.least_limit:
                break
        return runs

    def explore(self, estimators: Sequence[str], deadline: float) -> None:
        """Try the leader's neighbours, then other estimators in its place, until none takes the lead."""
        while self.ranked and self.affords(4, deadline):
            leader, space = self.ranked[0].candidate, self.evaluator.space
            near = [*space.neighbours(leader), *(leader.but(estimator=name) for name in estimators)]
            waiting = [c for c in near if c not in self.entries and space.allows(c)]
            if not waiting:
                return
            self.enter(waiting[0], deadline)

    def finals(self, deadline: float, most_seeds: int = MOST_SEEDS) -> None:
        """Fit on new seeds, in turns, so that a slow spell hits them all. Those that missed go last."""
        self.extend_nearest_fit(deadline)
        if self.leading_time is None:
            return
        limit = self.limit(FINAL_PATIENCE)
        arrived = [entry for entry in self.ranked if entry.seconds]
        # As many as can all have the fewest seeds.
        costs = np.cumsum([1.3 * FEWEST_SEEDS * entry.rank_key[2] for entry in arrived])
        finalists = arrived[: max(int((costs < deadline - time.perf_counter()).sum()), 1)]
        for seed in range(most_seeds):
            if seed >= FEWEST_SEEDS:
                finalists = [entry for entry in self.ranked if entry.finals and self._contends(entry)]
            self._round(finalists, limit, deadline)
        rest = [entry for entry in self.ranked if not entry.finals]
        if time.perf_counter() + 1.3 * FEWEST_SEEDS * len(rest) * limit < deadline:
            for _ in range(FEWEST_SEEDS):
                self._round(rest, limit, deadline)

    def _contends(self, entry: Entry) -> bool:
        own, best = entry.seconds, self.ranked[0].seconds
        return bool(own and best and (own.value <= CONTENDER * best.value or tied(own, best)))

    def _round(self, entries: list[Entry], limit: float, deadline: float) -> None:
        for entry in entries:
            # A fit that the deadline might cut is not begun, or only the lucky ones would be counted.
            if time.perf_counter() + min(1.5 * (entry.seconds or (limit,))[0], limit) > deadline:
                continue
            seed = self.first_seed + 2 + len(entry.finals)
            run = self.evaluator.run(entry.candidate, entry.step_size, seed, limit, deadline)
            if run.status is not Status.OUT_OF_TIME:
                entry.finals.append(run)

    def challenge_target(self, deadline: float) -> None:
        """Run a fit of the leader's well past its arrival, if any has arrived."""
        for entry in self.ranked[:1]:
            for run in entry.runs:
                if run.status is Status.CONVERGED:
                    self.evaluator.challenge_target(entry.candidate, run, deadline)
                    self.challenged = True
                    return

    def extend_nearest_fit(self, deadline: float) -> None:
        """If no fit has arrived, the nearest is run again for half of the time that is left."""
        if not self.ranked or self.leading_time is not None:
            return
        entry, limit = self.ranked[0], (deadline - time.perf_counter()) / 2
        if limit > max(run.seconds for run in entry.runs):
            run = self.evaluator.run(entry.candidate, entry.step_size, self.first_seed, limit, deadline)
            entry.search = [other for other in entry.search if other.step_size != entry.step_size] + [run]
