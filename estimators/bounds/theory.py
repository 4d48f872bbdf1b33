"""All that theory says about a setup: exact values and bounds, carried over to its batch and particles."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import squared
from ..setup import Setup
from ..variational.bases import GAUSSIAN
from .affine import affine_esn
from .exact import OneRow, mean_gradient, one_row, true_gradient
from .kinds import Bound
from .local import local_integrals
from .smooth import smoothness_bounds


class Exact(NamedTuple):
    esn: float
    variance: float


@dataclass(frozen=True)
class Theory:
    exact: Exact | None = None
    bounds: tuple[Bound, ...] = ()
    note: str = ""  # why there are no bounds

    @property
    def floor(self) -> float:
        """The variance is proved to be at least this."""
        lower = [b.value for b in self.bounds if (b.side, b.of, b.status) == ("lower", "variance", "proved")]
        return max([self.exact.variance if self.exact else 0.0, *lower])


def theory(setup: Setup) -> Theory:
    if setup.coordinates != "plain":
        return Theory(note=f"No bound covers {setup.coordinates} coordinates.")
    if setup.noise != "iid" and setup.particles > 1:
        return Theory(note=f"No bound covers {setup.noise} noise, whose particles depend on each other.")
    if setup.estimator.pathwise != "energy":
        return Theory(_exact_with_log_q(setup), note=f"No bound covers the {setup.estimator.name} estimator.")
    if (constants := setup.model.smoothness) is None:
        return Theory(note="There are no bounds, because the model gives no smoothness constants.")

    convert = _Conversion(setup)
    bounds = []
    for bound in (*smoothness_bounds(setup, constants), *_local_bounds(setup, convert)):
        bounds += [bound._replace(of=of, value=max(float(x), 0.0)) for of, x in convert.bound(bound).items()]
    note = "" if bounds else "There are no bounds, because the model gives no constants for its rows."
    return Theory(convert.exact(), tuple(bounds), note)


class _Conversion:
    """From the one-particle energy estimator's ESN to the setup's own variance and ESN.

    K particles on one batch have variance V/K + (1 − 1/K)·D, where D is the part due to the batch alone.
    The entropy's gradient is a constant: it moves the ESN and leaves the variance.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup, self.share = setup, setup.sampler.share if setup.sampler else 0.0
        self.mean, self.P = mean_gradient(setup), setup.family.pattern(setup.model.d)
        self.row = one_row(setup) if self.share else OneRow(0.0, 0.0)
        if self.mean and self.row:
            self.energy_mean = squared(self.mean[0]) + squared(self.P * self.mean[1])
            self.own_mean = sum(map(squared, true_gradient(setup) or ()))
            self.data_part = self.share * (self.row.mean_square - self.energy_mean)

    def in_batch(self, full_batch_esn: float) -> float:
        assert self.row is not None
        return (1 - self.share) * full_batch_esn + self.share * self.row.esn

    def from_esn(self, esn: float) -> Exact:
        K = self.setup.particles
        variance = (esn - self.energy_mean) / K + (1 - 1 / K) * self.data_part
        return Exact(variance + self.own_mean, max(variance, 0.0))

    def exact(self) -> Exact | None:
        if self.mean and self.setup.model.quadratic:
            return self.from_esn(self.in_batch(affine_esn(*self.mean, self.setup.base, self.P)))
        return self.from_esn(self.row.esn) if self.share == 1 and self.row else None

    def bound(self, bound: Bound) -> dict[str, float]:
        K = self.setup.particles
        if bound.of == "variance":
            return {"variance": bound.value / K}
        if self.mean:
            return self.from_esn(bound.value)._asdict()
        variance = {"variance": bound.value if self.share else bound.value / K}
        return variance if self.setup.has_entropy else {"esn": bound.value} | variance


def _local_bounds(setup: Setup, convert: _Conversion) -> Iterator[Bound]:
    if integrals := local_integrals(setup):
        full = convert.share < 1
        floor = integrals.projected_esn if full else 0.0
        rests = (integrals.residual_bound, integrals.tuned_residual_bound) if full else (0.0, 0.0)
        yield Bound("local-floor", "lower", "esn", integrals.widened(convert.in_batch(floor), -1), "proved")
        for name, rest in zip(("local-ceiling", "tuned-ceiling"), rests, strict=True):
            yield Bound(name, "upper", "esn", integrals.widened(convert.in_batch(floor + rest), 1), "proved")
    elif convert.mean and setup.model.n and setup.base is GAUSSIAN:
        esn = convert.in_batch(
            affine_esn(*convert.mean, GAUSSIAN, convert.P)
        )  # linear: g is its own projection
        yield Bound("local-floor", "lower", "esn", esn, "proved")
        yield Bound("local-ceiling", "upper", "esn", esn, "proved")


def _exact_with_log_q(setup: Setup) -> Exact | None:
    """On a quadratic with a Gaussian base, the pathwise gradient of f + log q is affine in u too."""
    covered = (
        setup.estimator.pathwise == "energy + log q" and setup.base is GAUSSIAN and setup.sampler is None
    )
    if not (covered and setup.model.quadratic and (energy_mean := mean_gradient(setup))):
        return None
    a, B = energy_mean
    B, P = B - np.linalg.inv(setup.C).T, setup.family.pattern(setup.model.d)
    mean = squared(a) + squared(P * B)
    variance = (affine_esn(a, B, GAUSSIAN, P) - mean) / setup.particles
    return Exact(variance + mean, variance)
