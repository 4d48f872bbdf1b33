"""The importance-weighted bound (Burda et al. 2016), and its two estimators.

With h = f + log q at each of K particles, the loss is −E log mean e^(−h). With one particle it is −ELBO.
"""

import numpy as np

from ...arrays import Array, Ops
from ..rule import Draws, Estimator, SurrogateInputs, Terms
from .objective import Objective

NAME = "importance-weighted"


def loss(h: np.ndarray) -> np.ndarray:
    return np.log(h.shape[1]) - np.logaddexp.reduce(-h, axis=1)


def _weights(xp: Ops, h: Array) -> Array:
    """softmax(−h) over the particles."""
    weights = xp.exp(xp.amin(h, -1)[..., None] - h)
    return weights / weights.sum(-1)[..., None]


def _weights_of(draws: Draws) -> Array:
    return _weights(draws.xp, draws.energy(draws.z) + draws.log_q)[..., None]


def iwae_terms(draws: Draws) -> Terms:
    """The reparameterization gradient of the loss."""
    relative = draws.u.shape[1] * _weights_of(draws)
    g, wider = relative * draws.gradient_at_z, draws.u.shape[-1] > len(draws.m)
    matrix = draws.without_unseen_noise(relative * draws.score) if wider else None
    return Terms(g, g, entropy=1.0, matrix=matrix)


def iwae_surrogate(q: SurrogateInputs) -> Array:
    h = q.energy(q.sample()) + q.own_log_q()
    return -q.xp.log(q.xp.exp(q.xp.stop(h).min() - h).sum())


def dreg_terms(draws: Draws) -> Terms:
    """The score's term, reparameterized a second time (Tucker et al. 2019). With one particle it is `stl`."""
    g = draws.u.shape[1] * _weights_of(draws) ** 2 * (draws.gradient_at_z - draws.score)
    return Terms(g, g)


def dreg_surrogate(q: SurrogateInputs) -> Array:
    z = q.sample()
    h = q.energy(z) + q.log_q(z, q.xp.stop(q.m), q.xp.stop(q.C))
    return (_weights(q.xp, q.xp.stop(h)) ** 2 * h).sum()


IWAE = Estimator("iwae", iwae_terms, ("entropy", "score"), iwae_surrogate, objective=NAME)
DREG = Estimator("dreg", dreg_terms, ("entropy", "score"), dreg_surrogate, objective=NAME)
IMPORTANCE_WEIGHTED = Objective(NAME, "the importance-weighted bound", (IWAE, DREG), loss=loss)
