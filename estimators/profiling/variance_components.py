"""The variance of K particles that share a batch: V_u/K + r·(V_n + V_×/K).

V_u is due to the noise, V_n to the choice of one row, and V_× to their interaction. r is the share of one
row's variance that is left in a batch. The law is exact where an estimate is a mean over independent
particles, or independent pairs of them, and is linear in the rows' weights.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..backends.backend import Backend
from ..memory_budget import matrix_fits
from ..sampling import SCHEMES
from ..setup import Setup
from .moments import Estimate
from .profiler import Profiler

MORE_PARTICLES = 32  # the last measurement has this many times the particles of the others
MORE_IN_MANY_DIMENSIONS = 4
PRECISION = 0.02


@dataclass(frozen=True)
class VarianceComponents:
    """The three parts of a variance, from three independent measurements of it.

    Every part and every prediction is linear in the measurements, which gives its standard error.
    """

    on_all_rows: Estimate  # `unit` particles on all the rows
    on_batch: Estimate | None = None  # the same on a batch; None if the rows are not subsampled
    on_batch_with_more: Estimate | None = None  # `more` times the particles on that batch
    unit: int = 1
    share: float = 1.0  # r for that batch
    exact: bool = True  # whether the 1/K law holds for this estimator and noise
    more: int = MORE_PARTICLES

    @property
    def noise(self) -> Estimate:
        """V_u, the part that is due to the noise."""
        return self._mix(1, 0, 0)

    @property
    def data(self) -> Estimate | None:
        """V_n, the part that is due to the choice of one row."""
        return self.on_batch and self._mix(0, 1, 0)

    @property
    def interaction(self) -> Estimate | None:
        """V_×, the part that is due to both together."""
        return self.on_batch and self._mix(0, 0, 1)

    def predict(self, particles: int, share: float = 0.0) -> Estimate:
        if share and self.on_batch is None:
            raise ValueError("There is no data part: the variance was measured on the full batch alone.")
        value, se = self._mix(1 / particles, share, share / particles)
        return Estimate(max(value, 0.0), se)

    def _mix(self, noise: float, data: float, interaction: float) -> Estimate:
        k, r = self.unit, self.share
        if self.on_batch is None or self.on_batch_with_more is None:
            return Estimate(noise * k * self.on_all_rows.value, noise * k * self.on_all_rows.se)
        design = np.array([[1 / k, 0, 0], [1 / k, r, r / k], [1 / (self.more * k), r, r / (self.more * k)]])
        weights = np.linalg.solve(design.T, [noise, data, interaction])
        values, errors = np.array([self.on_all_rows, self.on_batch, self.on_batch_with_more]).T
        return Estimate(float(weights @ values), math.hypot(*weights * errors))


def measure_components(setup: Setup, variance: Callable[[Setup, int], Estimate]) -> VarianceComponents:
    """For the setup's estimator, noise and scheme. `variance(setup, i)` makes the i-th measurement.

    Where the law is only an approximation, it is anchored at the setup's particles, or at 8 if fewer.
    """
    coupled = "independent-particles" in setup.estimator.needs or not setup.objective.linear
    exact = not (setup.noise == "sobol" or coupled or setup.estimator.has_state)
    unit = max(setup.particles, 8) if not exact else 2 if setup.noise == "antithetic" else 1
    on_all_rows = variance(setup.but(particles=unit, sampling="full"), 0)
    if setup.sampling == "full":
        return VarianceComponents(on_all_rows, unit=unit, exact=exact)
    # Batches average out the rare large rows, but must be small for the data part to stand out.
    size = min(max(setup.model.n // 32, 1), 32)
    sampling = setup.sampling if SCHEMES[setup.sampling].replace else "uniform"
    on_batch = setup.but(particles=unit, sampling=sampling, batch_size=size)
    more = MORE_PARTICLES if matrix_fits(setup.model.d) else MORE_IN_MANY_DIMENSIONS
    return VarianceComponents(
        on_all_rows,
        variance(on_batch, 1),
        variance(on_batch.but(particles=more * unit), 2),
        unit,
        1 / size,
        exact,
        more,
    )


def variance_within(setup: Setup, backend: Backend, seconds: float, seed: int) -> Estimate:
    """From as many draws as fit in about `seconds` after compiling, or as give an error of `PRECISION`."""
    profiler, draws = Profiler.of(setup, backend), 16
    profiler.run(draws, seed)
    deadline = time.perf_counter() + seconds
    while True:
        begin = time.perf_counter()
        variance = profiler.run(draws, seed).variance
        now = time.perf_counter()
        growth = min((deadline - now) / (now - begin), 16)
        if growth < 2 or (draws >= 2048 and variance.se <= PRECISION * variance.value):
            return variance
        draws <<= int(growth).bit_length() - 1
