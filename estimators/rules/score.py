"""The score-function estimator (Ranganath et al. 2014), with no baseline."""

from ..arrays import Array
from .rule import Draws, Estimator, SurrogateInputs, Terms


def terms(draws: Draws) -> Terms:
    h = draws.log_q + draws.energy(draws.z)
    g = h[..., None] * draws.score
    return Terms(g, g, entropy=h, matrix=draws.without_unseen_noise(g))


def surrogate(q: SurrogateInputs) -> Array:
    z = q.xp.stop(q.sample())
    log_q = q.log_q(z, q.m, q.C)
    return (q.xp.stop(log_q + q.energy(z)) * log_q).mean()


SCORE = Estimator("score", terms, ("entropy", "score"), surrogate)
