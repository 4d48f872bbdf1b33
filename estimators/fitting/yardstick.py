"""How far a q is from the best ELBO, cheaply enough to be asked thousands of times."""

import math
import time
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from ..bases import Base
from ..families import Family
from ..models.model import Model
from ..threads import single_threaded_blas
from .objective import Expected, Objective
from .optimum import Fit, optimum

JUDGING_DRAWS = 1024
PATIENCE = 40  # evaluations without progress: more than one round of L-BFGS


@cache
def _mixture(size: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Variances and weights of centred Gaussians that add up to the logistic density.

    A logistic variate is 2KZ, for Z standard normal and K of Kolmogorov's law. This is Gauss's rule in log K.
    """
    x, j = np.linspace(math.log(0.2), math.log(5), 400), np.arange(1, 40)[:, None]
    exponents = 2 * (j * np.exp(x)) ** 2
    density = np.abs(((-1.0) ** j * exponents * np.exp(-exponents)).sum(0))
    basis = np.linalg.qr(np.sqrt(density)[:, None] * np.vander(x, size, increasing=True))[0]
    nodes, vectors = np.linalg.eigh(basis.T @ (x[:, None] * basis))
    return 4 * np.exp(2 * nodes), vectors[0] ** 2


def mixture_moments(mu: np.ndarray, s: np.ndarray) -> np.ndarray:
    """E φ, E φ′ and E φ″ at N(μ, s²) for φ(η) = log(1 + e^η), to 1e-6, from one closed form a component."""
    out = np.zeros((3, len(mu)))
    for variance, weight in zip(*_mixture(), strict=True):
        scale = np.sqrt(s * s + variance)
        x = mu / scale
        below, density = special.ndtr(x), np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
        out += weight * np.array([mu * below + scale * density, below, density / scale])
    return out


class QuickObjective(Objective):
    loss_moments = staticmethod(mixture_moments)


@dataclass(frozen=True)
class Yardstick:
    objective: Objective
    best: Fit

    def gap(self, m: np.ndarray, C: np.ndarray) -> float:
        """In nats, and infinite where the ELBO is not finite.

        On one thread, since a pool that is still spinning would slow the timed steps that follow.
        """
        with np.errstate(all="ignore"), single_threaded_blas():
            gap = self.best.elbo.value - self.objective.elbo(m, C).value
        return gap if math.isfinite(gap) else math.inf


class _Stop(Exception):
    pass


def make_yardstick(model: Model, base: Base, family: Family, deadline: float, slack: float) -> Yardstick:
    """The optimum, sought until the ELBO rises by less than `slack` or `time.perf_counter` passes `deadline`.

    A sampled ELBO is judged on other draws than it was fitted to, where it has no advantage from overfitting.
    """
    leader: list[tuple[np.ndarray, np.ndarray]] = []
    stalled = False

    class Watched(QuickObjective):
        record, mark, idle = -math.inf, -math.inf, 0

        def expected(self, m: np.ndarray, C: np.ndarray) -> Expected:
            nonlocal stalled
            begin = time.perf_counter()
            result = super().expected(m, C)
            value = float(np.linalg.slogdet(C)[1]) - result.energy.value
            if math.isfinite(value) and value > self.record:
                self.record, leader[:] = value, [(m, C)]
            self.mark, self.idle = (value, 0) if value > self.mark + slack else (self.mark, self.idle + 1)
            stalled = self.idle > PATIENCE and (self.exact or self.draws >= JUDGING_DRAWS)
            if leader and not model.quadratic and (stalled or 2 * time.perf_counter() - begin > deadline):
                raise _Stop
            return result

    objective = QuickObjective(model, base, JUDGING_DRAWS, seed=1)
    try:
        found = optimum(model, base, family, kind=Watched)
        m, C, converged, method = found.m, found.C, found.converged, found.method
    except _Stop:
        (m, C), converged = leader[0], stalled
        method = "L-BFGS, until it made no progress" if stalled else "L-BFGS, until its time ran out"
    return Yardstick(objective, Fit(m, C, objective.elbo(m, C), converged, method))
