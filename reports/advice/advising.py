"""The stages of advice, each with its share of the time that is left."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.timing import tied

from ..measurement import configure
from ..wording import listed, number
from .backends import time_backends
from .budget import Budget, OutOfTime
from .candidates import Candidate
from .lab import Lab
from .options import AXES, DEFAULT_BUDGET, positive, with_defaults
from .race import FEWEST_SEEDS, Entry, Race
from .records import Advice, Prediction, Timing
from .snippet import enough_steps, fit_options, snippet
from .survey import Survey

STAGES = (
    "the best ELBO",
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
    options = with_defaults(data, options)
    inquiry = None
    try:
        with budget.enforced() if enforce else nullcontext():
            config = configure(data, y, options)
            with limit_threads(config.threads):
                progress(0, STAGES[0])
                inquiry = Inquiry(Lab(config, options.keys() & AXES, budget, within), progress)
                inquiry.run()
    except OutOfTime:
        if inquiry is None or not inquiry.survey.splits:
            raise InputError(
                f"The budget of {number(budget.seconds)} s ran out before anything was measured. "
                "Raise --budget."
            ) from None
    assert inquiry is not None
    return inquiry.advice(data, y is not None, options)


class Inquiry:
    """What has been found so far. It makes advice wherever it was stopped."""

    def __init__(self, lab: Lab, progress: Callable[[int, str], None]) -> None:
        self.lab, self.progress, self.stage = lab, progress, 0
        self.survey = Survey(lab)
        self.race = Race(lab)
        self.timed: Candidate | None = None
        self.timings: tuple[Timing, ...] = ()

    def _begin(self, stage: int) -> None:
        self.stage = stage
        self.progress(stage, STAGES[stage])

    def run(self) -> None:
        lab, survey, budget = self.lab, self.survey, self.lab.budget
        self._begin(1)
        survey.check_own()
        survey.split_variances(budget.deadline(0.2))
        self._begin(2)
        survey.choose(budget.deadline(0.35))

        self._begin(3)
        race = self.race = Race(lab)
        first, *rivals = survey.shortlist
        deadline = budget.deadline(0.68)
        race.enter(first, deadline)
        race.persevere(deadline)
        # The leader's neighbours are likelier to win than the last of the shortlist, so they keep some time.
        halfway = (time.perf_counter() + deadline) / 2
        for candidate in rivals:
            if candidate.estimator == lab.space.own or race.affords(4, halfway):
                race.enter(candidate, deadline)
        race.explore([rival.estimator for rival in survey.shortlist], deadline)
        for candidate in (*rivals, lab.space.plainest(survey.backend)):
            if candidate not in race.entries and race.affords(5, deadline):
                race.enter(candidate, deadline)

        self._begin(4)
        if not race.ranked:
            raise OutOfTime
        with suppress(OutOfTime):  # the finals may still fit where the timings do not
            self._time_leader()
            self._enter_twin()
        race.finals(budget.deadline(0.85))

        self._begin(5)
        for entry in race.ranked:
            entry.measured = survey.measured(entry.candidate)
            if race.ranked[0].candidate.but(backend="") != self.timed:
                self._time_leader()

    def _enter_twin(self) -> None:
        """If the leader's step is quicker on another backend, it runs in the finals there too."""
        race, fastest = self.race, self.timings[0]
        leader = race.ranked[0]
        own = next(timing for timing in self.timings if timing.backend == leader.candidate.backend)
        if not tied(own.seconds_per_step, fastest.seconds_per_step):
            candidate, size = leader.candidate.but(backend=fastest.backend), leader.step_size
            run = self.lab.run(candidate, size, race.first_seed, race.limit(), self.lab.budget.end)
            race.entries[candidate] = Entry(candidate, [run], step_size=size)

    def _time_leader(self) -> None:
        candidate = self.race.ranked[0].candidate.but(backend="")
        names = [name for name in self.lab.backends if name not in self.survey.left_out]
        self.timings, self.timed = time_backends(self.lab, candidate, names), candidate

    def _partial(self, ranked: list[Entry]) -> list[str]:
        lab, reasons = self.lab, []
        if not ranked:
            reasons.append(f"Time ran out during {STAGES[self.stage]}, before any fit.")
        elif ranked[0].seconds is None:
            reasons.append(
                f"No fit came within {number(lab.within)} nats of the best ELBO in its time, so they are "
                "ranked by how near they came. A larger --within would make a race of it."
            )
        elif len(ranked[0].finals) < FEWEST_SEEDS:
            reasons.append(f"The leader had {len(ranked[0].finals)} of at least {FEWEST_SEEDS} fresh seeds.")
        if ranked and not self.timings:
            reasons.append("There was no time to compare the backends on the leader.")
        if not lab.yardstick.best.converged:
            reasons.append("The search for the best ELBO did not converge, so the target may be too easy.")
        if self.survey.unfinished:
            reasons.append(f"There was too little time to assess {listed(self.survey.unfinished)}.")
        raced = {entry.candidate for entry in ranked}
        if ranked and (unraced := [c.estimator for c in self.survey.shortlist if c not in raced]):
            reasons.append(f"There was no time to race {listed(unraced)} from the shortlist.")
        return reasons

    def _untried(self, ranked: list[Entry]) -> list[str]:
        """The leader's neighbours that were not raced."""
        raced = {entry.candidate.label for entry in ranked}
        near = self.lab.space.neighbours(ranked[0].candidate) if ranked else []
        return [c.label for c in near if c.label not in raced]

    def advice(self, data: Any, has_y: bool, given: dict[str, Any]) -> Advice:
        lab, survey, ranked = self.lab, self.survey, self.race.ranked
        for entry in ranked:
            entry.predicted = survey.predict(entry.candidate)
        options = steps = step_size = code = None
        if ranked and ranked[0].standing[:2] != (True, True):  # not if all that it did was diverge
            options = fit_options(given, ranked[0].candidate, lab.space.own)
            steps, step_size = enough_steps(ranked[0]), ranked[0].step_size
            code = snippet(data, has_y, steps, step_size, options)
        cells = [cell for name in lab.space.estimators for cell in lab.space.grid(name)]
        model = lab.space.template.model
        return Advice(
            description=lab.problem.description,
            n=model.n,
            d=model.d,
            options=options,
            steps=steps,
            step_size=step_size,
            snippet=code,
            partial=tuple(self._partial(ranked)),
            own=lab.space.own,
            within=lab.within,
            best=lab.yardstick.best,
            first_gap=lab.first_gap,
            race=tuple(ranked),
            ties=tuple(entry for entry in ranked[1:] if is_tie(ranked[0], entry)),
            timed=self.timed,
            backends=self.timings,
            splits=survey.splits,
            predictions=tuple(Prediction(c, variance) for c in cells if (variance := survey.predict(c))),
            left_out=survey.left_out
            | dict.fromkeys(self._untried(ranked), "It is next to the leader, and was not raced."),
            budget=lab.budget.seconds,
            seconds=lab.budget.spent,
        )


def is_tie(leader: Entry, other: Entry) -> bool:
    """An entry that missed the target on some seed ties with none: its wide error is no excuse."""
    if leader.seconds is None or other.seconds is None or other.count("reached") < len(other.runs):
        return False
    return other.seconds.value < leader.seconds.value or tied(leader.seconds, other.seconds)
