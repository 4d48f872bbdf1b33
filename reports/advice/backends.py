"""One configuration on every backend, and when compiling it pays."""

import math
from collections.abc import Mapping, Sequence

from gradnoise.estimators.measuring.moments import Estimate
from gradnoise.estimators.measuring.timing import interleave, summarize, tied

from .candidates import Candidate
from .evaluator import CandidateEvaluator
from .records import BackendTiming

NEGLIGIBLE = 0.05  # seconds: a first step that is slower by less has only warmed caches


def time_backends(
    evaluator: CandidateEvaluator, candidate: Candidate, names: Sequence[str]
) -> tuple[BackendTiming, ...]:
    """Fastest first."""
    trainers = {name: evaluator.trainer(candidate.but(backend=name)) for name in names}
    one_round = sum(trainer.one_step + 0.1 for trainer in trainers.values())
    rounds = min(max(int(0.03 * evaluator.budget.usable / one_round), 3), 9)
    evaluator.budget.check((rounds + 2) * one_round)
    samples = interleave({name: trainer.work for name, trainer in trainers.items()}, rounds)
    return timings({name: (summarize(samples[name]), trainers[name].compile_seconds) for name in names})


def timings(measured: Mapping[str, tuple[Estimate, float]]) -> tuple[BackendTiming, ...]:
    """From each backend's seconds a step and seconds to compile."""
    eager = [pair for pair in measured.values() if pair[1] < NEGLIGIBLE]
    rival, head_start = min(eager) if eager else min(measured.values(), key=lambda pair: pair[1])
    found = []
    for name, (step, compiling) in measured.items():
        pays_after, gain = None, rival.value - step.value
        if compiling - head_start >= NEGLIGIBLE and gain > 0 and not tied(step, rival):
            steps = (compiling - head_start) / gain
            pays_after = Estimate(steps, steps * math.hypot(step.se, rival.se) / gain)
        found.append(BackendTiming(name, step, compiling, pays_after))
    return tuple(sorted(found, key=lambda timing: timing.seconds_per_step.value))
