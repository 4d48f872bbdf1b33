"""A posterior, stated once for gradnoise and once for the library, and the library's gradient on it."""

import numpy as np
import tinyvi

from gradnoise.estimators import Quadratic, from_gradient

model = Quadratic(np.geomspace(1, 10, 8), center=np.ones(8))
precision = model.M


def gradient(m, C, seed):
    """gradnoise wants the gradient of −ELBO. In the diagonal family, C is the vector of scales."""
    rng = np.random.default_rng(seed)
    in_mean, in_scale = tinyvi.elbo_gradient(lambda z: (1 - z) @ precision, m, C, rng)
    return -in_mean, -in_scale


ours = from_gradient(gradient, name="tinyvi", implements="reparam")
