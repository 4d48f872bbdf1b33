"""The check of a timed function's own output passes what is right and fails what is wrong."""

import numpy as np
import pytest
from support import NUMPY, make_setup, random_setup

from gradnoise.estimators import Quadratic
from gradnoise.estimators.backends import BACKENDS, find_backend
from gradnoise.estimators.backends.numpy import NumpyRandom
from gradnoise.estimators.bounds.exact import true_gradient
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.sources import source_for
from gradnoise.estimators.timing.output_check import Reference, WrongOutput
from gradnoise.estimators.timing.workloads import single_calls, stepping_context


def reference_of(setup, dtype, draws, seed):
    reference = Reference.of(setup, dtype, draws, seed)
    reference.draws = draws
    return reference


def calls(setup, backend=NUMPY, seed=0):
    work = single_calls(source_for(setup, backend), seed)
    return lambda: tuple(map(backend.get, work(1)))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda g, mean: 1.05 * g, "is biased"),
        (lambda g, mean: mean + 1.3**0.5 * (g - mean), "wrong variance"),
        (lambda g, mean: mean + 0.7**0.5 * (g - mean), "wrong variance"),
        (lambda g, mean: np.where(g == g.max(), np.nan, g), "NaN or infinite"),
    ],
)
def test_a_fault_is_named(fault, cause):
    setup = random_setup("logistic", 200, 8, estimator="reparam")
    setup = setup.but(packed=0.2 * setup.packed)
    right, means = calls(setup), true_gradient(setup)
    with pytest.raises(WrongOutput, match=f"output of ours.*{cause}"):
        reference_of(setup, "float64", 4000, 0).check({"ours": lambda: tuple(map(fault, right(), means))})


@pytest.mark.parametrize("draws", [16, 256])
@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "score"},
        {"base": "student-t:10", "sampling": "uniform"},
        {"base": "rademacher", "family": "diagonal"},
    ],
)
def test_heavy_tails_and_a_row_that_is_rarely_drawn_raise_no_false_alarm(options, draws):
    setup = random_setup("linear", 300, 2, **options)
    setup.model.X[7] *= 1000
    for seed in range(10):
        assert (
            reference_of(setup, "float64", draws, seed).check({"ours": calls(setup, seed=seed)}).draws
            == draws
        )


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_gradient_with_no_variance_passes_despite_rounding(name, dtype):
    model, backend = Quadratic([1.0, 4.0, 30.0], [1, 2, 3]), find_backend(name, dtype)
    setup = make_setup(model, model.center, np.linalg.cholesky(np.linalg.inv(model.M)), "stl")
    assert reference_of(setup, dtype, 16, 0).check({"ours": calls(setup, backend)}).variance.value < 1e-8


@pytest.mark.parametrize("name", BACKENDS)
def test_the_gradient_is_read_from_the_timed_loop_itself(name):
    setup, backend = (
        random_setup("logistic", 9, 3, estimator="reparam", family="triangular"),
        find_backend(name),
    )
    trainer = Trainer.of(setup, backend)
    trainer.timed.work(5)
    seeds = iter(range(1000))
    with stepping_context(trainer.source):
        found = reference_of(setup, "float64", 512, 0).check(
            {"ours": lambda: trainer.timed.gradients_used(next(seeds))}
        )
    exact = Profiler.of(setup, NUMPY).run(50_000).variance.value
    assert abs(found.variance.value - exact) < 4 * found.variance.se


def test_a_loop_that_reuses_its_noise_fails(monkeypatch):
    setup = random_setup("logistic", 9, 3, estimator="reparam")
    reference = reference_of(setup, "float64", 16, 0)
    reference.check_new_noise("ours", Trainer.of(setup, NUMPY).timed.gradients_used)
    monkeypatch.setattr(
        NumpyRandom, "normal", lambda self, shape: np.random.default_rng(self.seed).normal(size=shape)
    )
    with pytest.raises(WrongOutput, match="no new noise"):
        reference.check_new_noise("ours", Trainer.of(setup, NUMPY).timed.gradients_used)
