"""A target says how far a q is from the best ELBO, cheaply enough to be asked thousands of times."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special

from ..memory_budget import matrix_fits
from ..models.model import Model
from ..threads import single_threaded_blas
from ..variational.bases import Base
from ..variational.families import Family
from ..variational.point import Point
from .elbo import Elbo
from .optimum import optimum
from .solution import Solution

JUDGING_DRAWS = 1024
JUDGING_IN_MANY_DIMENSIONS = 64  # where fits are judged by tens of nats, and a gap errs by one or two
PARAMETERS_A_NAT = 2000


@cache
def _mixture(size: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances and weights of centred Gaussians that add up to the logistic density.

    A logistic variate is 2KZ, for Z standard normal and K of Kolmogorov's law. This is Gauss's rule in log K.
    """
    x, j = np.linspace(math.log(0.2), math.log(5), 400), np.arange(1, 40)[:, None]
    exponents = 2 * (j * np.exp(x)) ** 2
    density = np.abs(((-1.0) ** j * exponents * np.exp(-exponents)).sum(0))
    basis = np.linalg.qr(np.sqrt(density)[:, None] * np.vander(x, size, increasing=True))[0]
    nodes, vectors = np.linalg.eigh(basis.T @ (x[:, None] * basis))
    return 4 * np.exp(2 * nodes), vectors[0] ** 2


def mixture_moments(mu: np.ndarray, s: np.ndarray) -> np.ndarray:
    """Return E φ, E φ′ and E φ″ under N(μ, s²), for φ(η) = log(1 + e^η), to within 1e-6.

    Each component of the mixture has these in closed form.
    """
    out = np.zeros((3, len(mu)))
    for variance, weight in zip(*_mixture(), strict=True):
        scale = np.sqrt(s * s + variance)
        x = mu / scale
        below, density = special.ndtr(x), np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
        out += weight * np.array([mu * below + scale * density, below, density / scale])
    return out


class QuickElbo(Elbo):
    """This ELBO is several times faster on logistic regression, and is exact to 1e-6 a row, not 1e-12."""

    loss_moments = staticmethod(mixture_moments)


@dataclass(frozen=True)
class ElboTarget:
    """A target holds the best q that was found, and the ELBO on which others are compared with it."""

    objective: Elbo
    best: Solution

    def gap(self, point: Point) -> float:
        """Return the best ELBO less that of this q, in nats, or infinity if q's ELBO is not finite.

        It runs on one thread, since a pool that is still spinning would slow the timed steps that follow.
        """
        with np.errstate(all="ignore"), single_threaded_blas():
            gap = self.best.elbo.value - self.objective.at(point).value
        return gap if math.isfinite(gap) else math.inf


def find_target(
    model: Model,
    base: Base,
    family: Family,
    deadline: float,
    slack: float,
    near: Point | None = None,
    learning: Solution | None = None,
) -> ElboTarget:
    """Seek the optimum until the ELBO rises by less than `slack`, or `time.perf_counter` passes `deadline`.

    A sampled ELBO is judged on other draws than it was fitted to, where it has no advantage from overfitting.
    The target is never worse than the point `near`. It has not converged unless any `learning` of the model's
    `param` sites did.
    """
    draws = JUDGING_DRAWS if matrix_fits(model.d) else JUDGING_IN_MANY_DIMENSIONS
    objective = QuickElbo(model, base, family, draws, seed=1)
    found = optimum(model, base, family, kind=QuickElbo, slack=slack, deadline=deadline, near=near)
    found = replace(found, elbo=objective.at(found.point))
    if near and (elbo := objective.at(near)).value > found.elbo.value:
        found = replace(found, point=near, elbo=elbo)
    if learning and not learning.converged:
        found = replace(found, status=learning.status, method=f"{learning.method}, with the param sites")
    return ElboTarget(objective, found)


def default_distance(family: Family, d: int) -> float:
    """Return how near the best ELBO a fit must come, in nats.

    The ELBO that noise costs grows with the number of parameters, so this distance does too.
    """
    parameters = d + family.free(d).sum()
    return max(float(f"{parameters / PARAMETERS_A_NAT:.0e}"), 0.1)
