"""Sticking the landing (Roeder et al. 2017): differentiate log q through z only."""

from ..arrays import Array
from .rule import Draws, Estimator, SurrogateInputs, Terms


def terms(draws: Draws) -> Terms:
    g = draws.gradient(draws.z) - draws.score
    return Terms(g, g)


def surrogate(q: SurrogateInputs) -> Array:
    z = q.sample()
    return q.mean_energy(z) + q.log_q(z, q.xp.stop(q.m), q.xp.stop(q.C)).mean()


STL = Estimator("stl", terms, ("entropy", "score"), surrogate, pathwise="energy + log q")
