"""A real fit: Adam on −ELBO, with the iterates averaged, in one loop on one backend."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError

from ..arrays import Array, Ops
from ..backends.backend import Backend
from ..backends.numpy import OPS
from ..gradients import stochastic_gradient
from ..setups import Setup
from ..timing import Work

BETA1, BETA2, EPSILON = 0.9, 0.99, 1e-8  # a short memory: the first gradients dwarf the later ones
DECAY = 10  # the step size at step t is the first one over √(1 + t/DECAY)
AVERAGING = 4  # iterate t has a weight of about t⁴ in the average, so the early ones are forgotten
State = tuple[Array, Array, Array, Array, Array]  # steps done, parameters, Adam's two moments, the average


def to_scale(xp: Ops, coordinates: str, R: Array, eye: Array, off: Array) -> Array:
    """C, packed, from the parameters that are optimised. `eye` and `off` mark the diagonal and the rest."""
    if coordinates == "plain":
        return R
    r = R if R.ndim == 1 else xp.diagonal(R)
    s = xp.exp(r) if coordinates == "log" else xp.softplus(r)
    if R.ndim == 1:
        return s
    return R * off + eye * s if coordinates == "log" else s[:, None] * (R * off + eye)


def from_scale(coordinates: str, C: np.ndarray) -> np.ndarray:
    if coordinates == "plain":
        return C
    s = C if C.ndim == 1 else np.diag(C)
    r = np.log(s) if coordinates == "log" else s + np.log(-np.expm1(-s))
    if C.ndim == 1:
        return r
    return np.tril(C if coordinates == "log" else C / s[:, None], -1) + np.diag(r)


class Stage(NamedTuple):
    """A fit so far. Its seconds count the steps alone. `point` is None once it has diverged."""

    steps: int
    seconds: float
    point: tuple[np.ndarray, np.ndarray] | None


class Trainer:
    """Fits from the setup's (m, C). It is compiled once, for any step size, seed and number of steps."""

    def __init__(self, setup: Setup, backend: Backend) -> None:
        if not setup.has_entropy:
            raise InputError(
                f"{setup.estimator.name} leaves out the entropy's gradient, so a fit with it would collapse "
                "to a point. Use reparam, which has the same variance."
            )
        self.setup, self.backend = setup, backend
        xp, d, shape = backend.xp, setup.model.d, setup.packed.shape
        x = np.concatenate([setup.m, from_scale(setup.coordinates, setup.packed).ravel()])
        self.eye = np.eye(d if len(shape) == 2 else 1)
        with backend.context():
            gradient, data = stochastic_gradient(setup, backend)
            self.fixed = data, backend.put(self.eye), backend.put(1 - self.eye)
            self.start = tuple(map(backend.put, (0.0, x, np.zeros_like(x), np.zeros_like(x), x)))

        def step(random: Any, state: State, size: Array, data: Any, eye: Array, off: Array) -> State:
            t, x, first, second, average = state
            C = to_scale(xp, setup.coordinates, x[d:].reshape(shape), eye, off)
            in_m, in_C = gradient(random, x[:d], C, data)
            g, t = xp.concatenate([in_m, in_C.reshape(-1)]), t + 1
            first = BETA1 * first + (1 - BETA1) * g
            second = BETA2 * second + (1 - BETA2) * (g * g)
            rate = size * ((1 - BETA2**t) / (1 + t / DECAY)) ** 0.5 / (1 - BETA1**t)
            x = x - rate * first / (xp.sqrt(second) + EPSILON)
            return t, x, first, second, average + (AVERAGING + 1) / (t + AVERAGING) * (x - average)

        self.loop = backend.repeated(step)
        self.work = self._idle_steps()
        begin = time.perf_counter()
        self.work(1)
        middle = time.perf_counter()
        self.work(1)
        self.one_step = time.perf_counter() - middle
        self.compile_seconds = max(middle - begin - self.one_step, 0.0)

    def _idle_steps(self) -> Work:
        """Steps of size 0, which cost what any others do."""

        def work(count: int) -> Any:
            with self.backend.stepping(self.setup.light_solves):
                return self.backend.wait(self.loop(0, count, self.start, self.backend.put(0.0), *self.fixed))

        return work

    def stages(self, step_size: float, seed: int, steps: int | None = None) -> Iterator[Stage]:
        """The fit, paused each time that its length has grown by a fifth.

        The pauses are always at the same steps, so a shorter fit is the beginning of a longer one.
        """
        backend, state, done, seconds = self.backend, self.start, 0, 0.0
        seeds = np.random.default_rng(seed)
        with backend.context():
            size = backend.put(float(step_size))
        while done != steps:
            count = stride(done) if steps is None else min(stride(done), steps - done)
            own_seed, done = int(seeds.integers(2**31)), done + count
            with backend.stepping(self.setup.light_solves):
                begin = time.perf_counter()
                try:
                    state = backend.wait(self.loop(own_seed, count, state, size, *self.fixed))
                    seconds += time.perf_counter() - begin
                    point = self._point(backend.get(state[-1]))
                except Exception as error:
                    if not _is_blow_up(error):
                        raise
                    point = None
            yield Stage(done, seconds, point)
            if point is None:
                return

    def _point(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        setup, d = self.setup, self.setup.model.d
        with np.errstate(all="ignore"):
            C = to_scale(OPS, setup.coordinates, x[d:].reshape(setup.packed.shape), self.eye, 1 - self.eye)
        finite = np.isfinite(x).all() and np.isfinite(C).all()
        return (x[:d], setup.family.unpack(OPS, C)) if finite else None


def stride(done: int) -> int:
    return max(min(done, 8), done // 5, 1)


def _is_blow_up(error: Exception) -> bool:
    """An eager framework or a user's model raises on a singular C or an infinite z, where JAX gives NaN."""
    return isinstance(error, ValueError | ArithmeticError) or type(error).__name__.endswith("LinAlgError")


@dataclass(frozen=True)
class Run:
    """One fit. It "reached" the target, "diverged", was too "slow" for its limit, or was "cut" before it."""

    step_size: float
    seed: int
    outcome: str
    steps: float  # to the target, if it was reached
    seconds: float
    trace: tuple[tuple[float, float], ...]  # seconds, and the gap to the best ELBO then

    @property
    def gap(self) -> float:
        return self.trace[-1][1]


def run_to_target(
    trainer: Trainer,
    step_size: float,
    seed: int,
    gap_of: Callable[[np.ndarray, np.ndarray], float],
    first_gap: float,
    within: float,
    limit: float,
    deadline: float = math.inf,
) -> Run:
    """Fit until the gap is at most `within`, for `limit` seconds of steps at most.

    The clock is stopped while the gap is evaluated, which is done more often as the target nears. The moment
    of arrival is interpolated. A fit has diverged if it is not finite, or ends further off than it began.
    """
    trace, before, due = [(0.0, first_gap)], Stage(0, 0.0, None), 32.0
    outcome, judging = "diverged", 0.0
    for stage in trainer.stages(step_size, seed):
        coming = stage.seconds / stage.steps * stride(stage.steps)
        late = time.perf_counter() + coming + 2 * judging > deadline
        last = late or stage.seconds >= limit
        if stage.point is not None and stage.steps < due and not last:
            continue
        begin = time.perf_counter()
        gap = _gap(gap_of, stage)
        judging, previous = time.perf_counter() - begin, trace[-1][1]
        trace.append((stage.seconds, gap))
        if gap <= within:
            share = math.log(previous / within) / math.log(previous / max(gap, 1e-3 * within))
            steps = before.steps + share * (stage.steps - before.steps)
            seconds = before.seconds + share * (stage.seconds - before.seconds)
            return Run(step_size, seed, "reached", steps, seconds, tuple(trace))
        if gap == math.inf:
            break
        if last:
            outcome = "cut" if stage.seconds < limit else "diverged" if gap > first_gap else "slow"
            break
        before, due = stage, stage.steps * min((gap / within) ** 0.3, 2.0)
    return Run(step_size, seed, outcome, stage.steps, stage.seconds, tuple(trace))


def _gap(gap_of: Callable[[np.ndarray, np.ndarray], float], stage: Stage) -> float:
    try:
        return math.inf if stage.point is None else gap_of(*stage.point)
    except Exception as error:
        if not _is_blow_up(error):
            raise
        return math.inf
