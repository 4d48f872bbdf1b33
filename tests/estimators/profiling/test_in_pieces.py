"""A user's JAX model gives the same profile a few draws at a time, and on several threads."""

import threading
import time

import jax.numpy as jnp
import numpy as np
import pytest
from support import make_setup

from gradnoise.estimators import from_gradient, from_jax
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.profiling.reducers.in_pieces import PiecewiseReducer, suits_pieces

Y = np.linspace(-1, 1, 1500)


def setup_of(log_density, **options):
    return make_setup(from_jax(log_density, 2), [0.1, 0.2], 0.3 * np.eye(2), "reparam", "gaussian", **options)


def test_the_profile_is_the_same_and_the_users_python_runs_on_one_thread_at_a_time():
    running = threading.Lock()

    def log_density(z):
        assert running.acquire(blocking=False)
        time.sleep(0.02)
        running.release()
        return -jnp.log1p((Y - z[0]) ** 2 * jnp.exp(z[1])).sum()

    setup = setup_of(log_density, family="triangular")
    pieces = PiecewiseReducer(setup, "float64")
    assert (pieces.thread_safe, pieces.jax.piece) == (True, 5)
    assert find_backend("jax").piece is None
    found, expected = Profiler(pieces).run(768), Profiler.of(setup, find_backend("jax")).run(768)
    assert found.variance == pytest.approx(expected.variance, rel=1e-10)
    assert suits_pieces(setup, "cpu", 10**6)
    assert not suits_pieces(setup, "cpu", 10**4)
    external = from_gradient(lambda m, C, seed: (m, C), backend="jax", implements="reparam")
    assert not suits_pieces(setup.but(estimator=external), "cpu", 10**6)


def test_a_model_that_calls_lapack_stays_on_one_thread():
    setup = setup_of(lambda z: -jnp.linalg.cholesky(jnp.eye(2) + jnp.outer(z, z)).trace())
    assert not PiecewiseReducer(setup, "float64").thread_safe
