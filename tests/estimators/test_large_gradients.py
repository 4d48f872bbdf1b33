"""In many dimensions a gradient is written in bands and a step is taken in place, to the same result."""

import tracemalloc

import numpy as np
import pytest
from support import NUMPY, gradient_at, one_draw, random_setup

from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.sources import source_for
from gradnoise.estimators.timing.workloads import loop_steps, single_calls
from gradnoise.estimators.variational.families import find_family


@pytest.mark.parametrize("backend", ["numpy", "jax", "torch"])
@pytest.mark.parametrize("particles", [1, 3, 40])
def test_the_gradient_is_the_textbook_one(backend, particles):
    setup = random_setup("logistic", 9, 201, estimator="reparam", family="triangular", particles=particles)
    u, _ = one_draw(setup)
    g = setup.model.gradient(setup.model.arrays, setup.m + u @ setup.C.T, None)
    in_m, in_C = gradient_at(setup, find_backend(backend), u)
    np.testing.assert_allclose(in_m, g.mean(0), atol=1e-11)
    np.testing.assert_allclose(in_C, np.tril(g.T @ u) / particles - np.diag(1 / np.diag(setup.C)), atol=1e-11)


@pytest.mark.parametrize("estimator", ["reparam", "stl", "score"])
def test_numpy_makes_one_matrix_for_a_gradient_and_no_more_for_a_step(estimator):
    setup = random_setup("logistic", 9, 600, estimator=estimator, family="triangular")
    side = source_for(setup, NUMPY)
    for work in (single_calls(side), loop_steps(side), Trainer.of(setup, NUMPY).timed.work):
        tracemalloc.start()
        work(1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert 1 <= peak / setup.C.nbytes < 1.3


@pytest.mark.parametrize("family", ["dense", "triangular", "diagonal", "low-rank:2"])
def test_bands_cover_each_free_entry_once(family):
    free = find_family(family).free(57)
    covered = np.zeros(free.shape, int)
    for band in find_family(family).bands(free.shape, 20):
        covered[band] += 1
    assert (covered[free] == 1).all()


@pytest.mark.parametrize("backend", ["numpy", "torch"])
@pytest.mark.parametrize("family", ["triangular", "low-rank:2"])
def test_adam_in_bands_is_adam(backend, family, monkeypatch):
    setup, backend = (
        random_setup("logistic", 9, 12, estimator="reparam", family=family),
        find_backend(backend),
    )
    whole = list(Trainer.of(setup, backend).stages(0.05, 1, 20))[-1].point
    monkeypatch.setattr(backend, "band", 10)
    banded = list(Trainer.of(setup, backend).stages(0.05, 1, 20))[-1].point
    assert np.abs(whole.packed - setup.packed).max() > 0.05
    np.testing.assert_allclose(banded.packed, whole.packed, rtol=1e-10)
    np.testing.assert_allclose(banded.m, whole.m, rtol=1e-10)


@pytest.mark.parametrize("backend", ["numpy", "jax", "torch"])
def test_a_timed_loop_moves_its_own_copy_of_q(backend):
    setup, backend = (
        random_setup("logistic", 9, 5, estimator="reparam", family="triangular"),
        find_backend(backend),
    )
    before, side = setup.packed.copy(), source_for(setup, backend)
    work = loop_steps(side)
    work(2)
    assert 0 < np.abs(backend.get(work(2)[1]) - before).max() < 1e-9
    assert np.array_equal(setup.packed, before)
    assert np.array_equal(backend.get(side.native_point[1]), before)
