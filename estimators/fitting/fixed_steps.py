"""A fit with a fixed number of steps shows gains that the variance at a single point cannot show."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError

from ..backends.backend import Backend
from ..profiling.moments import Estimate
from ..refusals import refuse, training_refusal
from ..rules.objectives import ELBO
from ..setup import Setup
from .target import find_target
from .training import Trainer

STEPS, SEEDS = 2000, 8
QUICK_STEPS, QUICK_SEEDS = 200, 3
STEP_SIZES = (0.01, 0.03, 0.1, 0.3, 1.0)


class TrainingGap(NamedTuple):
    """This says how near the best ELBO the fits ended, and how they were run."""

    gap: Estimate  # nats below the best ELBO, over fresh seeds
    steps: int
    step_size: float
    backend: str


def gap_after_training(setup: Setup, backend: Backend, seed: int, quick: bool = False) -> TrainingGap:
    """Train on several seeds, and return the mean gap to the best ELBO.

    The step size is the one that did best on two other seeds, so that choosing it does not flatter the gap.
    """
    refuse(training_refusal(setup.estimator))
    if setup.objective is not ELBO:
        raise InputError(
            f"{setup.estimator.name} optimises {setup.objective.title}, and training is judged by the ELBO."
        )
    target = find_target(setup.model, setup.base, setup.family, math.inf, 1e-5)
    if not target.best.converged:
        raise InputError(
            "The search for the best ELBO did not converge, so a fit has nothing to be judged by."
        )
    trainer, (steps, seeds) = (
        Trainer.of(setup, backend),
        (QUICK_STEPS, QUICK_SEEDS) if quick else (STEPS, SEEDS),
    )

    def gap(step_size: float, number: int) -> float:
        point = deque(trainer.stages(step_size, 100 * seed + number, steps), maxlen=1)[0].point
        return target.gap(point) if point else math.inf

    best = min(STEP_SIZES, key=lambda step_size: gap(step_size, 0) + gap(step_size, 1))
    gaps = np.array([gap(best, 2 + number) for number in range(seeds)])
    with np.errstate(invalid="ignore"):
        found = Estimate(float(gaps.mean()), float(gaps.std(ddof=1)) / math.sqrt(seeds))
    return TrainingGap(found, steps, best, trainer.source.name)
