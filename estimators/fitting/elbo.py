"""The ELBO and the expected energy's gradient: exact where possible, else on a fixed sample of noise."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from ..backends.numpy import OPS, NumpyRandom
from ..bounds.quadrature import loss_moments
from ..measuring.moments import Estimate
from ..models.evaluation import Evaluator, block_for
from ..models.likelihoods.poisson import Poisson
from ..models.model import Model
from ..models.regression import Regression
from ..setup import Setup
from ..variational.bases import GAUSSIAN, Base
from ..variational.families import Family
from ..variational.point import Point


class Expected(NamedTuple):
    """E f(m + Cu), and its gradients in m and in C, packed."""

    energy: Estimate
    m: np.ndarray
    C: np.ndarray


class Elbo:
    """A deterministic function of (m, C). If it is not `exact`, it averages over `draws` fixed draws."""

    loss_moments = staticmethod(loss_moments)  # logistic regression's

    def __init__(
        self, model: Model, base: Base, family: Family, draws: int = 4096, seed: int = 0, rough: bool = False
    ) -> None:
        """A `rough` one may have fewer draws than dimensions, and so suits only a C with few parameters."""
        rough = rough or model.d > family.largest_matrix
        self.model, self.base, self.rough, self.width = model, base, rough, family.width(model.d)
        self.exact = bool(model.quadratic) or (isinstance(model, Regression) and base is GAUSSIAN)
        self.draws = 0 if self.exact else max(draws, 0 if rough else 1 << (4 * self.width).bit_length())
        if self.exact:
            return
        self.u = self._noise(seed)
        self.evaluate = Evaluator(model, block_for(model, self.draws))

    def _noise(self, seed: int) -> np.ndarray:
        """Matching the first two moments makes the average exact on the quadratic part of f."""
        base, d = self.base, self.width
        u = base.draw(OPS, NumpyRandom(2 * seed), (self.draws // 2, d))
        other = -u if base.skew == 0 else base.draw(OPS, NumpyRandom(2 * seed + 1), u.shape)
        u = np.stack([u, other], axis=1).reshape(-1, d)
        u -= u.mean(0)
        if self.rough:
            return u / u.std(0)
        spectrum, basis = np.linalg.eigh(u.T @ u / len(u))
        return u @ (basis / np.sqrt(spectrum)) @ basis.T

    def on_other_draws(self, seed: int) -> Self:
        """The same function, with nothing compiled again."""
        other = copy.copy(self)
        other.u = self._noise(seed)
        return other

    def expected(self, point: Point) -> Expected:
        model, family, C = self.model, point.family, point.packed
        if quadratic := model.quadratic:
            v, MC = point.m - quadratic.center, family.left_multiply(OPS, quadratic.M, C)
            value = (v @ quadratic.M @ v + np.vdot(C, MC)) / 2 + quadratic.constant
            return Expected(Estimate(float(value), 0.0), quadratic.M @ v, MC)
        if self.exact and isinstance(model, Regression):
            moments = model.loss_moments if isinstance(model, Poisson) else self.loss_moments
            loss, slope, curvature = moments(model.predictor(point.m), model.spreads(point))
            prior, v = model.prior, point.m - model.prior.center
            pull, PC = prior.pull_within(point)
            value = (v @ pull + np.vdot(C, PC)) / 2 + prior.constant + loss.sum()
            G = PC + model.gram_times_scale(curvature, point)
            return Expected(Estimate(float(value), 0.0), pull + slope @ model.X, G)
        energies, g = self.sample(point)
        with np.errstate(all="ignore"):
            pairs = energies.reshape(-1, 2).mean(1)
            energy = Estimate(float(pairs.mean()), float(pairs.std(ddof=1)) / math.sqrt(len(pairs)))
            return Expected(energy, g.mean(0), family.outer(OPS, g, self.u) / self.draws)

    def sample(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The energy and its gradient at each fixed draw."""
        with np.errstate(all="ignore"):
            return self.evaluate(point.sample(self.u))

    def at(self, point: Point) -> Estimate:
        """For a base with no density, log|det C| stands in for the entropy."""
        energy = self.expected(point).energy
        with np.errstate(all="ignore"):
            entropy = point.log_det + len(point.m) * (self.base.entropy or 0.0)
        return Estimate(entropy - energy.value, energy.se)


def gain_over_elbo(setup: Setup, draws: int, seed: int) -> Estimate:
    """The nats by which the setup's objective, with its particles, lies above the ELBO at the same q."""
    assert setup.objective.loss is not None
    family, C, particles = setup.family, setup.packed, setup.particles
    evaluate, random = Evaluator(setup.model, block_for(setup.model, draws * particles)), NumpyRandom(seed)
    gains, block = [], max(2**20 // (particles * setup.width), 1)
    for done in range(0, draws, block):
        u = setup.base.draw(OPS, random, (min(block, draws - done) * particles, setup.width))
        h = evaluate.energies(setup.point.sample(u)) + family.log_density(
            OPS, setup.base, C, family.seen(OPS, C, u)
        )
        h = h.reshape(-1, particles)
        gains.append(h.mean(1) - setup.objective.loss(h))
    gain = np.concatenate(gains)
    return Estimate(float(gain.mean()), float(gain.std(ddof=1)) / math.sqrt(draws))
