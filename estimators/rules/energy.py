"""The reparameterization gradient of the expected energy alone: what Domke (2019) bounds."""

from ..arrays import Array
from .rule import Draws, Estimator, SurrogateInputs, Terms


def terms(draws: Draws) -> Terms:
    g = draws.gradient(draws.z)
    return Terms(g, g)


def surrogate(q: SurrogateInputs) -> Array:
    return q.mean_energy(q.sample())


ENERGY = Estimator("energy", terms, (), surrogate, pathwise="energy")
