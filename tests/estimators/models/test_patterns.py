"""Categorical features are profiled through their repeating patterns, which must change no result."""

import numpy as np
import pytest
from support import make_model, make_setup

from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.models.patterns import find_patterns, products
from gradnoise.estimators.profiling.profiler import Profiler


def features(seed, n=1500, levels=(30, 12, 40, 25), continuous=0):
    """One-hot columns and a count, with continuous ones among them, one of which is mostly zero."""
    rng = np.random.default_rng(seed)
    blocks = [np.eye(count)[rng.integers(count, size=n)] for count in levels]
    reals = rng.normal(size=(n, continuous))
    reals[rng.random(n) < 0.95, :1] = 0
    return np.hstack([blocks[0], reals, *blocks[1:], rng.integers(3, size=(n, 1))])


@pytest.mark.parametrize("continuous", [0, 3])
@pytest.mark.parametrize("seed", range(4))
def test_patterns_multiply_as_the_matrix_does(seed, continuous):
    X = features(seed, continuous=continuous)
    patterns, z = find_patterns(X), np.random.default_rng(seed).normal(size=(200, X.shape[1]))
    np.testing.assert_allclose(products(patterns.arrays, z), X @ z.T, atol=1e-12)
    np.testing.assert_allclose(
        patterns.pull_back(patterns.arrays, z, np.sin), np.sin(z @ X.T) @ X, atol=1e-10
    )


def test_data_without_patterns_is_multiplied_as_it_is():
    rng = np.random.default_rng(0)
    for X in (
        rng.normal(size=(1500, 100)),
        rng.integers(8, size=(1500, 100)),
        features(0, n=1),
        features(0, n=30),
    ):
        assert find_patterns(X.astype(float)) is None


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-3)])
@pytest.mark.parametrize("name", ["numpy", "jax", "torch"])
def test_a_profile_is_the_same_with_and_without_them(name, dtype, tolerance, monkeypatch):
    X, rng = features(0, n=4000, continuous=2), np.random.default_rng(1)
    y, m, C = rng.integers(2, size=len(X)), 0.1 * rng.normal(size=X.shape[1]), 0.1 * np.eye(X.shape[1])

    def profiler(backend):
        return Profiler.of(make_setup(make_model("logistic", X, y), m, C, particles=2), backend)

    fast = profiler(find_backend(name, dtype))
    monkeypatch.setattr("gradnoise.estimators.models.likelihoods.logistic.find_patterns", lambda X: None)
    dense = profiler(find_backend("numpy"))
    assert "patterns" in fast.source.fixed["arrays"] and "patterns" not in dense.source.fixed["arrays"]
    found, wanted = fast.run(16), dense.run(16)
    assert found.variance == pytest.approx(wanted.variance, rel=tolerance)
    np.testing.assert_allclose(found.mean[0], wanted.mean[0], atol=100 * tolerance)
