"""Log densities in NumPy, JAX and PyTorch, against the built-in model that they restate."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy.special import expit
from support import NUMPY, gradient_at, make_model, make_setup, one_draw, usable

from gradnoise.datasets import InputError, InputWarning
from gradnoise.estimators import Constants, Quadratic, Rows, from_jax, from_numpy, from_torch
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.backends.torch import CompiledTorchBackend
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.fitting.optimum import optimum
from gradnoise.estimators.profiling.profiler import NonFiniteGradient, Profiler
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.variational.bases import GAUSSIAN
from gradnoise.estimators.variational.families import DENSE

jax, torch = pytest.importorskip("jax"), pytest.importorskip("torch")
jnp = jax.numpy

RNG = np.random.default_rng(0)
X = RNG.normal(size=(7, 3)).astype(np.float32).astype(float)
Y = np.array([0.0, 1, 1, 0, 1, 0, 0])
M, C = 0.5 * RNG.normal(size=3), 0.6 * np.eye(3) + 0.1 * RNG.normal(size=(3, 3))
BUILT_IN = make_model("logistic", X, Y, prior_variance=1.0)
BATCHES = {"sampling": "uniform", "batch_size": 4}


def log_prior(z):
    return -(z @ z + 3 * np.log(2 * np.pi)) / 2


def likelihood(xp):
    return lambda z, X, y: y * (X @ z) - xp.log1p(xp.exp(X @ z))


def branching_prior(z):
    return log_prior(z) if z[0] > 0 else log_prior(-z)


@cache
def restated(kind):
    if kind == "numpy":
        rows = Rows(
            (X, Y),
            likelihood(np),
            lambda z, X, y: (y - expit(X @ z))[:, None] * X,
            lambda z, X, y: -np.einsum("n,ni,nj->nij", expit(X @ z) * expit(-X @ z), X, X),
        )
        return from_numpy(log_prior, lambda z: -z, 3, hessian=lambda z: -np.eye(3), rows=rows)
    if kind == "jax":
        return from_jax(log_prior, 3, rows=Rows((X, Y), likelihood(jnp)))
    rows = Rows((torch.tensor(X), Y), likelihood(torch))
    if kind == "torch":
        return from_torch(log_prior, 3, rows=rows)
    with pytest.warns(InputWarning, match="one point at a time"):
        return from_torch(branching_prior, 3, rows=rows)


def assert_same_gradient(model, estimator, dtype="float64", tolerance=1e-11, **options):
    ours = make_setup(BUILT_IN, M, C, estimator, particles=2, **options)
    u, batch = one_draw(ours)
    found = gradient_at(ours.but(model=model), find_backend(model.backends[0], dtype), u, batch)
    for part, expected in zip(found, gradient_at(ours, NUMPY, u, batch), strict=True):
        np.testing.assert_allclose(part, expected, rtol=0, atol=tolerance)


KINDS = ["numpy", "jax", "torch", "torch-loop"]


@pytest.mark.parametrize("estimator", list(ESTIMATORS))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_every_estimator_gives_the_built_in_gradient_on_a_batch(kind, estimator):
    family, sampling = usable(estimator, "dense", BATCHES["sampling"])
    assert_same_gradient(restated(kind), estimator, **BATCHES | {"family": family, "sampling": sampling})


@pytest.mark.parametrize("estimator, options", [("price", {}), ("taylor", BATCHES)])
@pytest.mark.parametrize("kind", KINDS)
def test_profiles_equal_the_built_in_model_s(kind, estimator, options):
    setup, model = make_setup(BUILT_IN, M, C, estimator, particles=2, **options), restated(kind)
    found = Profiler.of(setup.but(model=model), find_backend(model.backends[0])).run(16)
    assert found.variance.value == pytest.approx(Profiler.of(setup, NUMPY).run(16).variance.value, rel=1e-10)


@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-11), ("float32", 1e-4)])
def test_float32_constants_work_in_either_precision_and_settings_are_left_alone(dtype, tolerance):
    def in_torch(z, X=torch.tensor(X).float(), y=torch.tensor(Y).float()):  # noqa: B008
        logits = z[0] * X[:, 0] + X[:, 1:] @ z[1:]
        return log_prior(z) + torch.distributions.Bernoulli(logits=logits).log_prob(y).sum()

    constants = jnp.asarray(X, "float32"), Y
    in_jax = from_jax(lambda z: log_prior(z) + likelihood(jnp)(z, *constants).sum(), 3)
    for model in (from_torch(in_torch, 3), in_jax):
        assert_same_gradient(model, "reparam", dtype, tolerance)
    assert torch.get_default_dtype() == torch.float32 and torch.distributions.Distribution._validate_args
    assert jnp.zeros(1).dtype == np.float32


def test_a_torch_density_that_writes_into_a_float32_buffer_keeps_the_write():
    def log_density(z):
        terms = torch.zeros(2, dtype=torch.float32)
        terms[0] = log_prior(z)
        terms[1:] += likelihood(torch)(z, torch.tensor(X), torch.tensor(Y)).sum()
        return terms.sum()

    with pytest.warns(InputWarning, match="vmap"):
        assert_same_gradient(from_torch(log_density, 3), "reparam")


@pytest.mark.parametrize("make", [from_jax, from_torch])
def test_width_follows_the_largest_array(make):
    xp = jnp if make is from_jax else torch
    assert make(lambda z: -((z[0] - xp.linspace(0, 1, 5000)) ** 2).sum(), 2).width == 5002


def gaussian(**options):
    return from_numpy(log_prior, lambda z: -z, 3, **options)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: from_jax(lambda z: -z * z, 3), r"shape \(3,\).*Sum its terms"),
        (lambda: from_torch(lambda z: -z * z, 3), r"shape \(3,\).*Sum its terms"),
        (lambda: from_jax(branching_prior, 3), r"test_densities.py, line \d+.*jnp.where"),
        (lambda: from_jax(lambda z: np.asarray(z).sum(), 3), "use jax.numpy"),
        (lambda: from_jax(lambda z: None, 3), "not NoneType"),
        (lambda: from_jax(log_prior, 3, rows=Rows(Y, lambda z, y: y.sum())), "a term for each row"),
        (lambda: from_torch(lambda z: log_prior(z).item(), 3), "tensor computed from z, not float"),
        (lambda: from_torch(lambda z: z[5], 3), r"line \d+\. IndexError"),
        (lambda: from_torch(lambda z: -z @ z.detach(), 3), "hidden from autodiff"),
        (lambda: from_torch(lambda z: z @ torch.randn(3), 3), "must not draw random numbers"),
        (lambda: from_torch(log_prior, 0), "whole number"),
        (lambda: from_torch(3, log_prior), "made from a function"),
        (lambda: from_numpy(log_prior, lambda z: z, 3), "Check its sign"),
        (lambda: from_numpy(log_prior, lambda z: -z[:2], 3), r"must have shape \(3,\)"),
        (lambda: from_numpy(log_prior, None, 3), "needs its gradient"),
        (lambda: gaussian(hessian=lambda z: np.eye(3)), "Hessian of log_prior does not match"),
        (lambda: gaussian(rows=Rows((X, Y[:5]), likelihood(np))), r"not \[7, 5\]"),
        (lambda: gaussian(rows=Rows((X, Y), likelihood(np))), "so do its rows"),
        (lambda: make_setup(gaussian(), M, C, "taylor"), "needs second derivatives"),
        (lambda: make_setup(gaussian(), M, C, **BATCHES), "no per-row terms"),
        (lambda: Profiler.of(make_setup(gaussian(), M, C), find_backend("torch")), "backend='numpy'"),
        (
            lambda: Profiler.of(make_setup(restated("torch"), M, C), CompiledTorchBackend("float64", "cpu")),
            "built-in",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_cause(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize("kind", ["numpy", "jax", "torch"])
def test_a_nan_density_with_a_finite_slope_is_reported_with_its_draw(kind):
    if kind == "numpy":
        model = from_numpy(lambda z: np.log(z).sum(), lambda z: 1 / z, 1)
    else:
        make, xp = (from_jax, jnp) if kind == "jax" else (from_torch, torch)
        model = make(lambda z: xp.log(z).sum(), 1)
    with pytest.raises(NonFiniteGradient, match=r"density of the model is NaN .* z\[0\] = -"):
        Profiler.of(make_setup(model, [1.0], [[1.0]]), find_backend(kind)).run(64)
    with pytest.raises(NonFiniteGradient, match=r"fit cannot start\. .* z\[0\] = -"):
        optimum(model, GAUSSIAN, DENSE)


QUADRATIC = Quadratic([1.0, 3.0, 20.0], [1.0, -2.0, 0.5])


def quadratic(*constants):
    H, center = QUADRATIC.M, QUADRATIC.center
    functions = lambda z: -(z - center) @ H @ (z - center) / 2, lambda z: H @ (center - z)
    return from_numpy(*functions, 3, constants=Constants(*constants) if constants else None)


@pytest.mark.parametrize("mode", [None, QUADRATIC.center + 1e-3])
def test_true_constants_give_the_built_in_bounds_marked_as_assumed(mode):
    model = quadratic(QUADRATIC.M, 1.0, mode)
    np.testing.assert_allclose(model.smoothness.center, QUADRATIC.center, atol=1e-9)
    found, proved = (
        {b.name: b for b in theory(make_setup(target, M, C)).bounds if b.of == "esn" or b.side == "lower"}
        for target in (model, QUADRATIC)
    )
    assert set(found) == {"scalar", "matrix", "convexity-floor"}
    for name, bound in found.items():
        assert bound.value == pytest.approx(proved[name].value)
        assert bound.status == "unproved" and "that you gave" in bound.note
    assert "no smoothness constants" in theory(make_setup(quadratic(), M, C)).note


@pytest.mark.parametrize(
    "constants, message",
    [
        ((19.9,), "smoothness given .* is false"),
        ((QUADRATIC.M - 0.01 * np.eye(3),), "smoothness given .* is false"),
        ((20.0, 1.01), "convexity given .* is false"),
        ((20.0, None, [0, 0, 0]), "mode is not a stationary point"),
        ((20.0, None, [0, 0]), r"shape \(3,\)"),
        ((20.0, 21.0), "at most the smoothness"),
        ((-1.0,), "positive number"),
        ((np.triu(np.ones((3, 3))),), "symmetric"),
        ((np.nan,), "finite"),
        (("large",), "must be a number"),
    ],
)
def test_invalid_or_false_constants_are_refused(constants, message):
    with pytest.raises(InputError, match=message):
        quadratic(*constants)


def test_constants_need_a_stationary_point():
    with pytest.raises(InputError, match="found none"):
        from_numpy(np.sum, np.ones_like, 2, constants=Constants(1.0))


def test_the_sampled_fit_of_a_gaussian_is_exact():
    fit = optimum(quadratic(), GAUSSIAN, DENSE)
    evidence = -np.linalg.slogdet(QUADRATIC.M / (2 * np.pi))[1] / 2 - QUADRATIC.constant
    assert fit.converged and fit.elbo.value == pytest.approx(evidence, abs=1e-5)
    np.testing.assert_allclose(fit.C @ fit.C.T, np.linalg.inv(QUADRATIC.M), atol=2e-3)


def test_the_fit_of_an_improper_posterior_says_that_it_has_not_converged():
    assert not optimum(from_torch(lambda z: -(z[0] ** 2), 2), GAUSSIAN, DENSE).converged


def test_a_laplace_kink_does_not_stop_the_fit():
    fit = optimum(from_torch(lambda z: -(z - 1).abs().sum(), 2), GAUSSIAN, DENSE)
    assert fit.converged
    np.testing.assert_allclose(fit.C, np.sqrt(np.pi / 2) * np.eye(2), atol=0.03)


def test_the_public_names_import_no_framework():
    code = (
        "import sys, gradnoise.reports.options.user_code; "
        "print({'jax', 'torch', 'numpyro', 'pyro'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "set()"
