"""The reparameterization gradient of the expected energy alone: what Domke (2019) bounds."""

from ..arrays import Array
from .rule import Draws, Estimator, Terms, Trace


def terms(draws: Draws) -> Terms:
    g = draws.gradient(draws.z)
    return Terms(g, g)


def surrogate(q: Trace) -> Array:
    return q.mean_energy(q.sample())


ENERGY = Estimator("energy", terms, (), surrogate)
