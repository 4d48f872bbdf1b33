"""`advise` finds a rough answer first, and refines it in stages that each get a share of the time left."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from gradnoise.datasets.errors import InputError, option
from gradnoise.estimators.models.adapters.programs import Program
from gradnoise.estimators.threads import limit_threads

from ..measurement.quality import Quality
from ..options.fit_options import with_fit_defaults
from ..options.limits import positive
from ..options.preparing import configure
from ..options.user_code import find_model
from ..results.backend_verdict import BackendVerdict
from ..wording import number
from .answer import Advice
from .budget import DEFAULT_BUDGET, Budget, OutOfTime
from .candidates import AXES
from .composing import Findings, compose_advice
from .counterpart import Counterpart, find_counterpart, program_of
from .evaluator import CandidateEvaluator, TargetBeaten
from .library_snippet import LibraryAdvice, library_advice
from .race import Race
from .rescaling_trial import plain_candidate, try_rescaling
from .screening import Screening

FIRST_RIVAL = "stl"  # It races beside the plain estimator before anything else is measured.
LEAST_TO_SEARCH = 10  # The wider search needs the time to compile and to fit about so many candidates.
FOR_BACKENDS = 22.0  # seconds: enough for three fresh processes on a small problem
FOR_LIBRARY = 0.15  # of the time, to race what NumPyro or Pyro can run if the race has not
FOR_SNIPPET = 7.0  # seconds, to try the script for that library
STAGES = (
    "the best ELBO",
    "a first race",
    "rescaling",
    "the variance's parts",
    "the backends",
    "the step sizes",
    "the finals",
    "the checks",
)


def advise(
    data: Any, y: Any = None, *, budget: float = DEFAULT_BUDGET, within: float | None = None, **options: Any
) -> Advice:
    """Find the estimator, particles, batch, backend and step size that fit this problem soonest.

    `data` and `options` are those of `measure`. An option that is given pins its axis, except that an
    estimator of your own joins the built-in ones. Fits race to come `within` so many nats of the best ELBO.
    Work that would overrun `budget` seconds is not begun, and `Advice.partial` says what is then missing.
    """
    return advise_within(Budget(positive("budget", budget)), data, y, within, options)


def advise_within(
    budget: Budget,
    data: Any,
    y: Any,
    within: float | None,
    options: dict[str, Any],
    enforce: bool = False,
    progress: Callable[[int, str], None] = lambda done, detail: None,
) -> Advice:
    within = None if within is None else positive("within", within)
    asked, options = set(options), with_fit_defaults(data, options)
    adviser = None
    try:
        with budget.enforced() if enforce else nullcontext():
            config = configure(data, y, options)
            # Its library's own coordinates, so that the advice holds there too.
            if "coordinates" not in asked and config.coordinates != "plain" and _is_program(config.data):
                options["coordinates"] = "softplus"
                config = config.but(coordinates="softplus")
            with limit_threads(config.threads):
                progress(0, STAGES[0])
                evaluator = CandidateEvaluator(config, options.keys() & AXES, budget, within)
                adviser = Adviser(evaluator, data, progress)
                adviser.run(may_rescale=not asked & {"rescale", "at"})
    except OutOfTime:
        if adviser is None or not (adviser.screening.splits or adviser.race.ranked):
            raise InputError(
                f"The budget of {number(budget.seconds)} s ran out before anything was measured. "
                f"Raise {option('budget')}."
            ) from None
    assert adviser is not None
    return compose_advice(adviser, y is not None, options)


def _is_program(data: Any) -> bool:
    return isinstance(find_model(data), Program)


class Adviser(Findings):
    """The adviser runs the stages in turn, and each adds to its findings."""

    def __init__(
        self, evaluator: CandidateEvaluator, data: Any, progress: Callable[[int, str], None]
    ) -> None:
        program = program_of(evaluator)
        no_time = f"Too little time was left to try one. Raise {option('budget')}."
        library = LibraryAdvice(program.library, note=no_time) if program else None
        super().__init__(
            data, evaluator, evaluator, Screening(evaluator), Race(evaluator), STAGES[0], library
        )
        self.progress = progress

    def _begin(self, stage: str) -> None:
        self.stage = stage
        self.progress(STAGES.index(stage), stage)

    def run(self, may_rescale: bool) -> None:
        """If a fit beats the target, the target moves, and all that was measured against it is void."""
        while True:
            try:
                self._begin("a first race")
                self.screening.test_own_for_bias()
                self._first_race()
                if may_rescale:
                    may_rescale = False
                    self._begin("rescaling")
                    self._try_rescaling()
                return self._run_stages()
            except TargetBeaten as beaten:
                self.evaluator.budget.held_back = 0.0
                self.screening, self.race = Screening(self.evaluator), Race(self.evaluator)
                self._begin("the best ELBO")
                self.evaluator.set_target(beaten.point)

    def _first_race(self) -> None:
        """Race a plain configuration and its usual rival, so that there is an answer if time runs out."""
        evaluator, race = self.evaluator, self.race
        if not evaluator.target.best.converged:
            return
        plain = plain_candidate(evaluator, evaluator.budget.deadline(0.1))
        rival = plain.but(estimator=FIRST_RIVAL)
        has_rival = FIRST_RIVAL in evaluator.space.estimators and evaluator.space.allows(rival)
        pair = [plain, rival] if has_rival else [plain]
        race.open(pair, evaluator.budget.deadline(0.6))
        for entry in race.ranked:
            race.enter(entry.candidate, evaluator.budget.deadline(0.2))

    def _try_rescaling(self) -> None:
        """If rescaling wins, every later stage is on the rescaled problem."""
        if isinstance(found := try_rescaling(self.plain, self.race.leading_time), str):
            self.rescaling = found
            return
        self.rescaling, rescaled = found
        if self.rescaling.wins:
            self.evaluator, self.screening, self.race = rescaled, Screening(rescaled), Race(rescaled)
            if (entry := self.rescaling.rescaled) and entry.seconds:
                self.race.entries[entry.candidate] = replace(entry, search=[*entry.search], finals=[])
            self.screening.test_own_for_bias()
            self._first_race()

    def _run_stages(self) -> None:
        """A wider search that could not finish is left out, so that the first race gets its finals."""
        evaluator, budget, race = self.evaluator, self.evaluator.budget, self.race
        start, best = evaluator.start, evaluator.target.best
        if best.converged:
            self.quality = Quality.of(
                evaluator.problem,
                start.base,
                best.point,
                best.status,
                seed=evaluator.config.seed,
                deadline=budget.deadline(0.03),
            )
        self.first_race_only = bool(race.leading_time) and budget.left < LEAST_TO_SEARCH * (
            evaluator.compile_seconds(race.ranked[0].candidate.backend) + race.limit()
        )
        if not self.first_race_only:
            self._begin("the variance's parts")
            self.screening.measure_variance_components(budget.deadline(0.2))
            if not best.converged:
                return
            self._search()
        self._finish()

    def _hold_back(self) -> None:
        budget = self.evaluator.budget
        if len(self.backends) > 1:
            budget.held_back = min(FOR_BACKENDS, budget.left / 3)
        elif self.library:
            budget.held_back = FOR_LIBRARY * budget.left + min(FOR_SNIPPET, budget.left / 3)

    def _search(self) -> None:
        evaluator, screening, budget = self.evaluator, self.screening, self.evaluator.budget
        self._begin("the backends")
        screening.choose(budget.deadline(0.35))

        self._begin("the step sizes")
        self._hold_back()
        race, deadline = self.race, budget.deadline(0.68)
        first, *rivals = screening.shortlist
        race.enter(first, deadline)
        race.extend_nearest_fit(deadline)
        race.challenge_target(budget.deadline(0.1))
        # The leader's neighbours are likelier to win than the last of the shortlist, so they keep some time.
        halfway = (time.perf_counter() + deadline) / 2
        for candidate in rivals:
            if candidate.estimator == evaluator.space.own or race.affords(4, halfway):
                race.enter(candidate, deadline)
        race.explore([rival.estimator for rival in screening.shortlist], deadline)
        for candidate in (*rivals, evaluator.space.simplest(screening.backend)):
            if candidate not in race.entries and race.affords(5, deadline):
                race.enter(candidate, deadline)

    def _finish(self) -> None:
        evaluator, screening, budget, race = self.evaluator, self.screening, self.evaluator.budget, self.race
        self._begin("the finals")
        if not race.ranked:
            raise OutOfTime
        if self.first_race_only:
            self._hold_back()
        race.finals(budget.deadline(0.85))
        if not race.challenged:
            race.challenge_target(budget.deadline(0.5))

        self._begin("the checks")
        counterpart = None
        if self.library and race.leading_time:
            budget.held_back = min(FOR_SNIPPET, 0.6 * budget.left)
            counterpart = find_counterpart(race, self.plain, budget.deadline(0.8))
        budget.held_back = 0.0
        self._time_leader()
        if self.library and isinstance(counterpart, str):
            self.library = self.library._replace(note=counterpart)
        elif isinstance(counterpart, Counterpart):
            self.library = library_advice(counterpart, self.data, evaluator.config.dtype)
        if self.first_race_only:
            screening.measure_variance_components(budget.deadline(0.3))
        for entry in race.ranked:
            entry.measured = screening.measured(entry.candidate)

    def _time_leader(self) -> None:
        """Time the leader on each backend, as `backends` does.

        It is timed in this process first, in case there is no time for fresh ones.
        """
        candidate = self.race.ranked[0].candidate.but(backend="")
        self.verdict, self.timed = self.evaluator.time_here(candidate, self.backends), candidate
        if len(self.backends) == 1:
            return
        try:
            rows = self.evaluator.time_in_fresh_processes(candidate, self.backends)
        except InputError as error:  # an object that cannot be sent to another process
            self.not_compared = str(error)
            return
        verdict = BackendVerdict.of(rows)
        failed = {row["backend"]: row["note"] for row in rows if row["outcome"] == "failed"}
        if not verdict.times:
            self.not_compared = next(iter(failed.values()), self.not_compared)
            return
        self.screening.left_out |= failed
        self.verdict = verdict if verdict.best.ratio else BackendVerdict.from_one_process(verdict.times)
