"""NumPy's hand derivation against JAX's and PyTorch's autodiff, on the same noise."""

import itertools
import os
import shutil

import jax
import numpy as np
import pytest
import torch
from scipy.special import expit
from support import (
    FAMILIES,
    NUMPY,
    all_batches,
    gradient_at,
    make_model,
    make_setup,
    one_draw,
    random_setup,
    usable,
    usable_bases,
)

from gradnoise.datasets import InputError
from gradnoise.estimators import Quadratic
from gradnoise.estimators.backends import BACKENDS, find_backend
from gradnoise.estimators.backends.jax_softplus import softplus
from gradnoise.estimators.models.rescaling import rescale
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.sampling import SCHEMES
from gradnoise.estimators.sources import source_for

HAS_GPU = {"jax": jax.default_backend() == "gpu", "torch": torch.cuda.is_available()}
TARGETS = [
    *((name, "cpu") for name in HAS_GPU),
    *(
        pytest.param((name, "cuda"), marks=pytest.mark.skipif(not there, reason="no GPU"))
        for name, there in HAS_GPU.items()
    ),
]
targets = pytest.mark.parametrize("target", TARGETS, ids="-".join)


def flat(gradient):
    return np.concatenate([part.ravel() for part in gradient])


def agreement_cases():
    """Each estimator with every base that it can use, and in every family, cycling through the rest."""
    schemes, kinds = itertools.cycle((*SCHEMES, "full")), itertools.cycle(("linear", "logistic"))
    for estimator in ESTIMATORS:
        bases = usable_bases(estimator)
        for i in range(max(len(bases), len(FAMILIES))):
            family, sampling = usable(estimator, [*FAMILIES][i % len(FAMILIES)], next(schemes))
            yield next(kinds), estimator, family, bases[i % len(bases)], sampling
        family, sampling = usable(estimator, "low-rank:2", next(schemes))
        yield next(kinds), estimator, family, "gaussian", sampling


@targets
@pytest.mark.parametrize(("kind", "estimator", "family", "base", "sampling"), list(agreement_cases()))
def test_same_noise_same_gradient(target, kind, estimator, family, base, sampling):
    setup = random_setup(
        kind,
        9,
        4,
        estimator=estimator,
        family=family,
        base=base,
        sampling=sampling,
        batch_size=3,
        particles=3,
    )
    noise = one_draw(setup)
    expected = flat(gradient_at(setup, NUMPY, *noise))
    got = flat(gradient_at(setup, find_backend(target[0], "float64", target[1]), *noise))
    assert np.abs(got - expected).max() < 1e-10 * max(np.abs(expected).max(), 1)


@targets
@pytest.mark.parametrize("family", FAMILIES)
def test_a_negative_diagonal_is_a_scale_like_any_other(target, family):
    setup = random_setup("logistic", 9, 4, estimator="reparam", family=family)
    setup, noise = setup.but(packed=-setup.packed), one_draw(setup)
    got = gradient_at(setup, find_backend(target[0], "float64", target[1]), *noise)
    assert flat(got) == pytest.approx(flat(gradient_at(setup, NUMPY, *noise)), abs=1e-10)


@targets
@pytest.mark.parametrize("estimator", ["reparam", "score", "taylor", "price"])
def test_profiles_agree(target, estimator):
    setup = random_setup(
        "logistic", 9, 6, estimator=estimator, family="triangular", sampling="uniform", batch_size=2
    )
    setup = setup.but(model=rescale(setup.model).model)
    ours, theirs = (
        Profiler.of(setup, b).run(4096) for b in (NUMPY, find_backend(target[0], "float64", target[1]))
    )
    slack = 1e-10 * ours.esn.value if target[1] == "cpu" else 7 * ours.esn.se  # a GPU draws its own noise
    assert theirs.esn.value == pytest.approx(ours.esn.value, abs=slack)
    assert theirs.variance.value == pytest.approx(ours.variance.value, abs=slack)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("estimator", ["reparam", "stl", "price"])
def test_float32_is_really_float32_and_close(name, estimator):
    setup = random_setup(
        "logistic", 9, 4, estimator=estimator, sampling="proportional", particles=2, noise="sobol"
    )
    backend, noise = find_backend(name, "float32"), one_draw(setup)
    assert flat(gradient_at(setup, backend, *noise)) == pytest.approx(
        flat(gradient_at(setup, NUMPY, *noise)), abs=1e-4
    )
    with backend.context():
        assert all(str(part.dtype).endswith("float32") for part in source_for(setup, backend).caller(0)())


@pytest.mark.parametrize("name", BACKENDS)
def test_logits_of_a_thousand_are_finite_in_float32(name):
    model, backend = make_model("logistic", [[1000.0], [1000.0]], [0, 1], 1.0), find_backend(name, "float32")
    g, _ = gradient_at(make_setup(model, [1.0], [[1.0]]), backend, np.zeros((1, 1)))
    with backend.context():
        energy = backend.get(
            model.energy(backend.xp, backend.put(model.arrays), backend.put(np.ones((1, 1))), None)
        )
    assert (g[0], energy[0]) == pytest.approx((1001, 1000.5 + np.log(2 * np.pi) / 2))


@pytest.mark.parametrize("name", BACKENDS)
def test_logistic_slope_at_zero_is_exactly_one_half(name):
    setup = make_setup(make_model("logistic", [[1.0, 0], [0, 1.0]], [0, 1]), [0, 0], np.eye(2))
    assert gradient_at(setup, find_backend(name), np.zeros((1, 2)))[0].tolist() == [0.5, -0.5]


@pytest.mark.parametrize("name", BACKENDS)
def test_stl_vanishes_on_every_draw_when_q_is_the_target(name):
    model = Quadratic([1.0, 4.0, 30.0], [1, 2, 3])
    setup = make_setup(model, model.center, np.linalg.cholesky(np.linalg.inv(model.M)), "stl")
    assert np.abs(flat(gradient_at(setup, find_backend(name), *one_draw(setup)))).max() < 1e-12
    assert Profiler.of(setup, find_backend(name)).run(64).esn.value < 1e-24


@pytest.mark.parametrize(
    "estimator", [name for name, rule in ESTIMATORS.items() if not (rule.objective or rule.has_state)]
)
@pytest.mark.parametrize("sampling", [*SCHEMES][1:])
def test_over_all_batches_of_two_from_four_rows_the_mean_is_the_full_gradient(estimator, sampling):
    options = {"family": usable(estimator, "dense", sampling)[0], "batch_size": 2, "particles": 2}
    setup = random_setup("logistic", 4, 3, estimator=estimator, sampling=sampling, **options)
    u, _ = one_draw(setup)
    mean = sum(
        chance * flat(gradient_at(setup, NUMPY, u, batch)) for batch, chance in all_batches(setup.sampler)
    )
    assert mean == pytest.approx(flat(gradient_at(setup.but(sampling="full"), NUMPY, u)), abs=1e-11)


@pytest.mark.parametrize(
    "estimator", [name for name in ESTIMATORS if name not in ("vargrad", "dreg", "learned")]
)
def test_copies_of_one_draw_give_the_one_particle_result(estimator):
    setup = random_setup("logistic", 6, 3, estimator=estimator, family=usable(estimator, "dense", "full")[0])
    u, _ = one_draw(setup)
    many = gradient_at(setup.but(particles=5), NUMPY, np.repeat(u, 5, axis=0))
    assert flat(many) == pytest.approx(flat(gradient_at(setup, NUMPY, u)))


def test_the_gradient_is_that_of_the_textbook_model():
    """Features stay paired with their labels, through the negation of rows and through a batch."""
    X, y, z = np.array([[1.0, 2], [-3, 1], [0.5, 4]]), np.array([1, 0, 1]), np.array([0.3, -0.2])
    for kind, slopes in (("logistic", 1 / (1 + np.exp(-X @ z)) - y), ("linear", (X @ z - y) / 0.5)):
        setup = make_setup(make_model(kind, X, y), z, np.eye(2), sampling="uniform")
        for (batch, _), slope, x in zip(all_batches(setup.sampler), slopes, X, strict=True):
            assert gradient_at(setup, NUMPY, np.zeros((1, 2)), batch)[0] == pytest.approx(
                z / 2 + 3 * slope * x
            )


def test_the_fused_sigmoid_is_exact_to_rounding_in_both_tails():
    x = np.concatenate([np.linspace(-700, 700, 20_001), np.linspace(-2, 2, 2001)])
    with find_backend("jax").context():
        slope = jax.jit(jax.vmap(jax.grad(softplus)))
        np.testing.assert_allclose(slope(x), expit(x), rtol=2e-15)
        np.testing.assert_allclose(jax.vmap(jax.hessian(softplus))(x), expit(x) * expit(-x), atol=1e-15)
        extremes = np.array([-np.inf, -1e300, 1e300, np.inf, np.nan])
        np.testing.assert_allclose(slope(extremes), [0, 0, 1, 1, np.nan], atol=1e-300)


def test_global_settings_are_left_alone():
    threads = torch.get_num_threads()
    for name in BACKENDS:
        Profiler.of(random_setup("linear", 5, 2), find_backend(name)).run(64)
    assert jax.numpy.zeros(1).dtype == np.float32
    assert (torch.get_default_dtype(), torch.get_num_threads()) == (torch.float32, threads)


@pytest.mark.parametrize("name", BACKENDS)
def test_cuda_without_a_gpu_is_a_clear_error(name):
    if HAS_GPU.get(name):
        pytest.skip("there is a GPU")
    with pytest.raises(InputError, match=r"CPU only|no CUDA GPU"):
        find_backend(name, "float64", "cuda")


@pytest.mark.skipif(
    not (shutil.which("c++") and os.environ.get("GRADNOISE_SLOW")), reason="set GRADNOISE_SLOW=1"
)
def test_torch_compile_agrees():
    setup = random_setup("logistic", 9, 4, estimator="reparam", family="triangular", particles=2)
    noise = one_draw(setup)
    assert flat(gradient_at(setup, find_backend("torch-compile"), *noise)) == pytest.approx(
        flat(gradient_at(setup, NUMPY, *noise)), abs=1e-10
    )
