"""The reparameterization gradient of the energy, plus the exact gradient of the entropy."""

from ..arrays import Array
from .rule import Draws, Estimator, SurrogateInputs, Terms


def terms(draws: Draws) -> Terms:
    g = draws.gradient(draws.z)
    return Terms(g, g, entropy=1.0)


def surrogate(q: SurrogateInputs) -> Array:
    return q.mean_energy(q.sample()) - q.log_det()


REPARAM = Estimator("reparam", terms, ("entropy",), surrogate, pathwise="energy")
