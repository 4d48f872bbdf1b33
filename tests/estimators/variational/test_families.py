import numpy as np
from support import FAMILIES


def test_skipping_the_triangles_zeros_changes_nothing():
    v, u, C = np.random.default_rng(0).normal(size=(3, 301, 301))
    family = FAMILIES["triangular"]
    assert np.allclose(family.apply(np, np.tril(C), u[:, None])[:, 0], u @ np.tril(C).T)
    assert np.allclose(family.outer(np, v, u), np.tril(v.T @ u))
