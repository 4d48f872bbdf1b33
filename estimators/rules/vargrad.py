"""VarGrad (Richter et al. 2020): the score function with a leave-one-out baseline."""

from ..arrays import Array
from .rule import Draws, Estimator, SurrogateInputs, Terms


def terms(draws: Draws) -> Terms:
    h = draws.log_q + draws.energy(draws.z)
    particles = h.shape[1]
    centred = (h - h.mean(1)[:, None]) * (particles / (particles - 1))
    g = centred[..., None] * draws.score
    # The centred weights sum to 0, so the C⁻ᵀ term drops out.
    return Terms(g, g, matrix=draws.without_unseen_noise(g))


def surrogate(q: SurrogateInputs) -> Array:
    z = q.xp.stop(q.sample())
    return 0.5 * q.xp.var(q.log_q(z, q.m, q.C) + q.energy(z), correction=1)


VARGRAD = Estimator("vargrad", terms, ("entropy", "score", "independent-particles"), surrogate, rival="score")
