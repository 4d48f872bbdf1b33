import numpy as np
from support import FAMILIES

from gradnoise.estimators.backends.numpy import OPS


def test_skipping_the_triangles_zeros_changes_nothing():
    v, u, C = np.random.default_rng(0).normal(size=(3, 301, 301))
    family = FAMILIES["triangular"]
    assert np.allclose(family.apply(OPS, np.tril(C), u[:, None])[:, 0], u @ np.tril(C).T)
    assert np.allclose(family.outer(OPS, v, u), np.tril(v.T @ u))
