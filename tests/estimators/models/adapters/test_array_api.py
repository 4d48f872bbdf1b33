"""One function is the same model on every backend."""

import os

import numpy as np
import pytest
from array_api_compat import array_namespace, is_torch_array

from gradnoise.datasets import InputError
from gradnoise.estimators import Constants, Rows, from_array_api
from gradnoise.reports import backends, measure

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(30, 3)), RANDOM.normal(size=30)
BUILT_IN = {"model": "linear", "intercept": False, "noise_variance": 1}


def log_density(z, X, y):
    xp = array_namespace(z, X, y)
    return -(xp.sum(z**2) + xp.sum((y - X @ z) ** 2)) / 2


def gradient(z, X, y):
    return (y - X @ z) @ X - z


@pytest.fixture(scope="module")
def target():
    return from_array_api(
        log_density, 3, (X, Y), gradient=gradient, hessian=lambda z, X, y: -X.T @ X - np.eye(3)
    )


@pytest.mark.parametrize("options", [{}, {"estimator": "price"}, {"dtype": "float32"}])
@pytest.mark.parametrize("backend", ["numpy", "jax", "torch"])
def test_every_backend_has_the_built_in_models_variance(target, backend, options):
    own, built_in = (
        measure(*data, backend=backend, draws=256, **options, **more)
        for data, more in (([target], {}), ([X, Y], BUILT_IN))
    )
    assert own.variance.value == pytest.approx(built_in.variance.value, rel=1e-4)
    assert own.options["backend"] == backend


@pytest.mark.parametrize("backend", ["numpy", "jax", "torch"])
def test_rows_are_subsampled_beside_data_for_the_prior(backend):
    rows = Rows((X, Y), lambda z, X, y: -((y - X @ z) ** 2) / 2, lambda z, X, y: (y - X @ z)[:, None] * X)
    model = from_array_api(
        lambda z, precision: -z @ (precision * z) / 2,
        3,
        (np.ones(3),),
        gradient=lambda z, p: -p * z,
        rows=rows,
    )
    options = {"sampling": "uniform", "batch_size": 4, "draws": 100, "backend": backend}
    assert measure(model, **options).variance == pytest.approx(measure(X, Y, **BUILT_IN, **options).variance)


def test_the_fit_and_the_constants_are_those_of_the_posterior():
    precision = X.T @ X + np.eye(3)
    model = from_array_api(log_density, 3, (X, Y), constants=Constants(precision))
    result = measure(model, at="fit", draws=256)
    assert result.fit.m == pytest.approx(np.linalg.solve(precision, X.T @ Y), abs=0.01) and result.bounds
    with pytest.raises(InputError, match="give it a gradient"):
        measure(model, backend="numpy")


def test_the_backends_are_compared(target):
    result = backends(target, draws=1000)
    compiled = {"torch-compile"} if os.environ.get("GRADNOISE_SLOW") else set()
    assert {each["name"] for each in result.to_dict()["backends"]} == {"numpy", "jax", "torch", *compiled}


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (
            lambda z: -z @ z * (2 if is_torch_array(z) else 1),
            {},
            "one log density on jax and another on torch",
        ),
        (lambda z: -z.at[0].add(1) @ z, {}, "That is on torch, although it runs on jax"),
        (lambda z: -z @ z, {"gradient": lambda z: z}, "does not match .* on numpy"),
        (lambda z, X: -z @ z, {"data": X}, "tuple of arrays"),
        (lambda z, X: -z @ z, {"data": (["a", "b"],)}, "tuple of arrays"),
    ],
)
def test_what_is_not_one_model_everywhere_is_refused(function, options, cause):
    with pytest.raises(InputError, match=cause):
        from_array_api(function, 3, **options)
