"""A timed fit runs until it comes within a given distance of the best ELBO."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..variational.point import Point
from .solution import Status
from .training import Stage, Trainer, is_divergence, stride


class Checkpoint(NamedTuple):
    """After so many seconds of steps, a fit was this many nats below the best ELBO."""

    seconds: float
    gap: float


@dataclass(frozen=True)
class TimedFit:
    """This records how long one fit took. A race runs hundreds of fits, so their q is not kept."""

    step_size: float
    seed: int
    status: Status
    steps: float  # to the target, if the fit converged
    seconds: float
    trace: tuple[Checkpoint, ...]

    @property
    def gap(self) -> float:
        return self.trace[-1].gap


def run_to_target(
    trainer: Trainer,
    step_size: float,
    seed: int,
    gap_of: Callable[[Point], float],
    first_gap: float,
    within: float,
    limit: float,
    deadline: float = math.inf,
) -> TimedFit:
    """Fit until the gap is at most `within`, for `limit` seconds of steps at most.

    The clock is stopped while the gap is evaluated, which is done more often as the target nears. The moment
    of arrival is interpolated. A fit has diverged if it is not finite, or ends further off than it began.
    """
    trace, before, due = [Checkpoint(0.0, first_gap)], Stage(0, 0.0, None), 32.0
    status, judging = Status.DIVERGED, 0.0
    for stage in trainer.stages(step_size, seed):
        coming = stage.seconds / stage.steps * stride(stage.steps)
        late = time.perf_counter() + coming + 2 * judging > deadline
        last = late or stage.seconds >= limit
        if stage.point is not None and stage.steps < due and not last:
            continue
        begin = time.perf_counter()
        gap = _gap(gap_of, stage)
        judging, previous = time.perf_counter() - begin, trace[-1].gap
        trace.append(Checkpoint(stage.seconds, gap))
        if gap <= within:
            share = math.log(previous / within) / math.log(previous / max(gap, 1e-3 * within))
            steps = before.steps + share * (stage.steps - before.steps)
            seconds = before.seconds + share * (stage.seconds - before.seconds)
            return TimedFit(step_size, seed, Status.CONVERGED, steps, seconds, tuple(trace))
        if gap == math.inf:
            break
        if last:
            if stage.seconds < limit:
                status = Status.OUT_OF_TIME
            elif gap <= first_gap:
                status = Status.STOPPED_SHORT
            break
        before, due = stage, stage.steps * min((gap / within) ** 0.3, 2.0)
    return TimedFit(step_size, seed, status, stage.steps, stage.seconds, tuple(trace))


def _gap(gap_of: Callable[[Point], float], stage: Stage) -> float:
    try:
        return math.inf if stage.point is None else gap_of(stage.point)
    except Exception as error:
        if not is_divergence(error):
            raise
        return math.inf
