"""The advice is composed from whatever the stages have found, wherever they were stopped."""

from dataclasses import dataclass
from typing import Any

from gradnoise.datasets.errors import option
from gradnoise.estimators.timing.sampler import TIE, tied

from ..measurement.fitting import converged_within
from ..measurement.quality import Quality
from ..results.backend_verdict import BUSY, ONE_PROCESS, BackendVerdict
from ..wording import listed, number
from .answer import Advice, Prediction
from .candidates import Candidate
from .evaluator import CandidateEvaluator
from .library_snippet import LibraryAdvice
from .race import FEWEST_SEEDS, Entry, Race
from .rescaling_trial import RescalingTrial
from .screening import Screening
from .snippet import enough_steps, fit_options, snippet


@dataclass
class Findings:
    """This is what the stages have found so far."""

    data: Any  # the problem as the user gave it, which the snippets repeat
    plain: CandidateEvaluator  # of the problem as it was given
    evaluator: CandidateEvaluator  # the same, or of the rescaled problem once that has won
    screening: Screening
    race: Race
    stage: str  # the one that was begun last
    library: LibraryAdvice | None
    timed: Candidate | None = None
    verdict: BackendVerdict | None = None
    not_compared: str = "Too little time was left."  # why, if the backends had no fresh processes
    rescaling: RescalingTrial | str = ""  # or why there was no trial
    quality: Quality | None = None
    first_race_only: bool = False

    @property
    def backends(self) -> list[str]:
        return [name for name in self.evaluator.backends if name not in self.screening.left_out]


def compose_advice(found: Findings, has_y: bool, given: dict[str, Any]) -> Advice:
    """`given` has the options that the user gave, which the snippet repeats."""
    evaluator, screening, ranked = found.evaluator, found.screening, found.race.ranked
    for entry in ranked:
        entry.predicted = screening.predict(entry.candidate)
    options = steps = step_size = code = None
    if ranked and ranked[0].seconds:
        steps, step_size = enough_steps(ranked[0]), ranked[0].step_size
        options = fit_options(given, _on_its_backend(found, ranked[0].candidate, steps), evaluator.space.own)
        options |= {"rescale": True} if evaluator is not found.plain else {}
        loose = evaluator.within > converged_within(evaluator.start) / 2
        code = snippet(
            found.data,
            has_y,
            steps,
            step_size,
            options | ({"within": 2 * evaluator.within} if loose else {}),
        )
    cells = [cell for name in evaluator.space.estimators for cell in evaluator.space.grid(name)]
    model = evaluator.space.template.model
    untried = dict.fromkeys(_untried(found, ranked), "It is next to the leader, and was not raced.")
    left_out = screening.left_out | untried
    if found.rescaling and isinstance(found.rescaling, str):
        left_out[option("rescale", True)] = found.rescaling
    return Advice(
        description=evaluator.problem.description,
        n=model.n,
        d=model.d,
        options=options,
        steps=steps,
        step_size=step_size,
        snippet=code,
        partial=tuple(_partial(found, ranked)),
        own=evaluator.space.own,
        within=evaluator.within,
        best=evaluator.target.best,
        first_gap=evaluator.first_gap,
        race=tuple(ranked),
        ties=tuple(entry for entry in ranked[1:] if is_tie(ranked[0], entry)),
        timed=found.timed,
        verdict=found.verdict,
        splits=screening.splits,
        predictions=tuple(Prediction(c, variance) for c in cells if (variance := screening.predict(c))),
        left_out=left_out,
        quality=found.quality,
        scaling=found.plain.scaling,
        rescaling=None if isinstance(found.rescaling, str) else found.rescaling,
        library=found.library if options else None,
        budget=evaluator.budget.seconds,
        seconds=evaluator.budget.spent,
    )


def _on_its_backend(found: Findings, candidate: Candidate, steps: int) -> Candidate:
    """A fit needs as many steps on any backend. Choose the one that ends it soonest, with compiling."""
    if found.verdict is None:
        return candidate
    times = {each.name: each for each in found.verdict.times}
    best = min(times.values(), key=lambda each: each.seconds_for(steps))
    if own := times.get(candidate.backend):  # It gives way only to one that is surely sooner.
        doubt = max([TIE, *(x.high / x.value for each in (own, best) if (x := each.to_fastest))])
        if found.verdict.load > BUSY or own.seconds_for(steps) <= doubt * best.seconds_for(steps):
            return candidate
    return candidate.but(backend=best.name)


def _partial(found: Findings, ranked: list[Entry]) -> list[str]:
    evaluator, reasons = found.evaluator, []
    if not evaluator.target.best.converged:
        reasons.append("The search for the best ELBO did not converge, so no fits were raced.")
    elif not ranked:
        reasons.append(f"Time ran out during {found.stage}, before any fit.")
    elif ranked[0].seconds is None:
        reasons.append(
            f"No fit came within {number(evaluator.within)} nats of the best ELBO in its time, so they "
            "are ranked by how near they came."
        )
    elif len(ranked[0].finals) < FEWEST_SEEDS:
        reasons.append(f"The leader had {len(ranked[0].finals)} of at least {FEWEST_SEEDS} fresh seeds.")
    if ranked and found.verdict is None:
        task = "compare the backends" if len(found.backends) > 1 else "measure what a step costs"
        reasons.append(f"There was no time to {task}.")
    elif found.verdict and len(found.verdict.times) > 1 and not found.verdict.best.ratio:
        reasons.append(
            "The backends could not be compared in enough fresh processes, so each ratio of their times "
            f"is allowed a factor of {ONE_PROCESS:g} either way. {found.not_compared}"
        )
    if found.first_race_only:
        reasons.append("There was no time to race other estimators, particles or batches.")
    elif found.screening.unfinished:
        reasons.append(f"There was too little time to assess {listed(found.screening.unfinished)}.")
    raced = {entry.candidate for entry in ranked}
    if ranked and (unraced := [c.estimator for c in found.screening.shortlist if c not in raced]):
        reasons.append(f"There was no time to race {listed(unraced)} from the shortlist.")
    return reasons


def _untried(found: Findings, ranked: list[Entry]) -> list[str]:
    """Name the leader's neighbours that were not raced."""
    raced = {entry.candidate.label for entry in ranked}
    near = found.evaluator.space.neighbours(ranked[0].candidate) if ranked else []
    return [c.label for c in near if c.label not in raced]


def is_tie(leader: Entry, other: Entry) -> bool:
    """Say whether `other` is as good. A miss rules that out, whatever its error, unless both have missed."""
    if (
        leader.seconds is None
        or other.seconds is None
        or (leader.always_arrived and not other.always_arrived)
    ):
        return False
    return other.seconds.value < leader.seconds.value or tied(leader.seconds, other.seconds)
