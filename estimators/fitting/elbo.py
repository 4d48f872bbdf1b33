"""The ELBO and its gradient are computed exactly where that is possible, and otherwise on fixed draws."""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ..backends.numpy import OPS, NumpyRandom
from ..bounds.quadrature import loss_moments
from ..memory_budget import matrix_fits
from ..models.evaluation import Evaluator, block_for
from ..models.likelihoods.linear import Linear
from ..models.likelihoods.poisson import Poisson
from ..models.model import Model
from ..models.regression import Regression
from ..profiling.moments import Estimate
from ..setup import Setup
from ..variational.bases import GAUSSIAN, Base
from ..variational.families import Family
from ..variational.point import Point

MOST_NOISE = 2**25  # numbers in the fixed draws where no d × d matrix fits, unless the fewest have more
FEWEST_DRAWS = 32
PIECE = 2**18  # numbers that are evaluated at a time, where the family makes no matrices


class Expected(NamedTuple):
    """This holds the expected energy E f(m + Cu), and its gradients in m and in the packed C."""

    energy: Estimate
    m: np.ndarray
    C: np.ndarray


class Samples(NamedTuple):
    """This holds some draws of the noise u, with the energy and its gradient at each z = m + Cu."""

    u: np.ndarray
    energies: np.ndarray
    gradients: np.ndarray


class Elbo:
    """This is the ELBO as a deterministic function of (m, C). Unless `exact`, it averages fixed `draws`."""

    loss_moments = staticmethod(loss_moments)  # logistic regression's

    def __init__(
        self, model: Model, base: Base, family: Family, draws: int = 4096, seed: int = 0, rough: bool = False
    ) -> None:
        """A `rough` ELBO may have fewer draws than dimensions, so it suits only a C with few parameters."""
        rough = rough or not family.affords_matrices(model.d)
        self.model, self.base, self.rough, self.width = model, base, rough, family.width(model.d)
        quadratic = bool(model.quadratic) or isinstance(model, Linear)
        self.exact = quadratic or (isinstance(model, Regression) and base is GAUSSIAN)
        self.draws = 0 if self.exact else max(draws, 0 if rough else 1 << (4 * self.width).bit_length())
        if self.exact:
            return
        if not matrix_fits(model.d):
            self.draws = min(self.draws, 1 << max(MOST_NOISE // self.width, FEWEST_DRAWS).bit_length() - 1)
        self.u = self._noise(seed)
        self.evaluate = Evaluator(model, block := block_for(model, self.draws))
        self.in_pieces = not family.affords_matrices(model.d)
        self.piece = block * max(PIECE // (block * self.width), 1) if self.in_pieces else self.draws

    def _noise(self, seed: int) -> np.ndarray:
        """Matching the first two moments makes the average exact on the quadratic part of f."""
        base, d = self.base, self.width
        if not matrix_fits(self.model.d):
            return self._compact_noise(seed)
        u = base.draw(OPS, NumpyRandom(2 * seed), (self.draws // 2, d))
        other = -u if base.skew == 0 else base.draw(OPS, NumpyRandom(2 * seed + 1), u.shape)
        u = np.stack([u, other], axis=1).reshape(-1, d)
        u -= u.mean(0)
        if self.rough:
            return u / u.std(0)
        spectrum, basis = np.linalg.eigh(u.T @ u / len(u))
        return u @ (basis / np.sqrt(spectrum)) @ basis.T

    def _compact_noise(self, seed: int) -> np.ndarray:
        """Make the fixed draws in float32, with no second array of their size."""
        base, random = self.base, NumpyRandom(2 * seed)
        u = np.empty((self.draws, self.width), np.float32)
        for pair in u.reshape(-1, 2, self.width):
            pair[0] = base.draw(OPS, random, (self.width,))
            pair[1] = -pair[0] if base.skew == 0 else base.draw(OPS, random, (self.width,))
        u -= u.mean(0, dtype=float)
        own, shared = u[:, : self.model.d], u[:, self.model.d :]
        if 0 < shared.shape[1] <= self.draws // 8:  # or F would gain from chance correlations in every row
            shared[:] = basis = np.linalg.qr(shared)[0]
            overlaps = basis.T @ own
            for row, weights in zip(own, basis, strict=True):
                row -= weights @ overlaps
        u /= np.sqrt(np.einsum("ij,ij->j", u, u, dtype=float) / len(u))
        return u

    def on_other_draws(self, seed: int) -> Self:
        """Return the same ELBO on another seed's draws. Nothing is compiled again."""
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
            moments = model.loss_moments if isinstance(model, Linear | Poisson) else self.loss_moments
            loss, slope, curvature = moments(model.predictor(point.m), model.spreads(point))
            prior, v = model.prior, point.m - model.prior.center
            pull, PC = prior.pull_within(point)
            value = (v @ pull + np.vdot(C, PC)) / 2 + prior.constant + loss.sum()
            G = PC + model.gram_times_scale(curvature, point)
            return Expected(Estimate(float(value), 0.0), pull + slope @ model.X, G)
        energies, in_m, in_C = [], np.zeros(model.d), np.zeros(C.shape)
        with np.errstate(all="ignore"):
            for u, f, g in self.samples(point):
                energies.append(f)
                in_m += g.sum(0)
                in_C += family.outer(OPS, g, u)
            return Expected(_mean_of_pairs(energies), in_m / self.draws, in_C / self.draws)

    def _pieces(self) -> Iterator[np.ndarray]:
        starts = range(0, self.draws, self.piece)
        return (self.u[start : start + self.piece].astype(float, copy=False) for start in starts)

    def samples(self, point: Point) -> Iterator[Samples]:
        """Evaluate the model at the fixed draws, a piece at a time."""
        for u in self._pieces():
            with np.errstate(all="ignore"):
                f, g = self.evaluate.with_parameters(point.parameters)(point.sample(u))
            yield Samples(u, f, g)

    def parameter_gradient(self, point: Point) -> np.ndarray:
        """Return the expected energy's gradient in the point's `parameters`, or an empty array."""
        if point.parameters is None:
            return np.zeros(0)
        evaluate = self.evaluate.with_parameters(point.parameters)
        with np.errstate(all="ignore"):
            return (
                np.sum([evaluate.parameter_gradient(point.sample(u)) for u in self._pieces()], 0) / self.draws
            )

    def _energy(self, point: Point) -> Estimate:
        """In few dimensions, leaving out the gradient would save less than compiling again costs."""
        if self.exact or not self.in_pieces:
            return self.expected(point).energy
        evaluate = self.evaluate.with_parameters(point.parameters)
        with np.errstate(all="ignore"):
            return _mean_of_pairs([evaluate.energies(point.sample(u)) for u in self._pieces()])

    def at(self, point: Point) -> Estimate:
        """Return the ELBO of this q. For a base with no density, log|det C| stands in for the entropy."""
        energy = self._energy(point)
        with np.errstate(all="ignore"):
            entropy = point.log_det + len(point.m) * (self.base.entropy or 0.0)
        return Estimate(entropy - energy.value, energy.se)


def _mean_of_pairs(energies: list[np.ndarray]) -> Estimate:
    pairs = np.concatenate(energies).reshape(-1, 2).mean(1)
    return Estimate(float(pairs.mean()), float(pairs.std(ddof=1)) / math.sqrt(len(pairs)))


def gain_over_elbo(setup: Setup, draws: int, seed: int) -> Estimate:
    """Estimate the nats by which the setup's objective lies above the ELBO at the same q."""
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
