import numpy as np
import pytest
from scipy import integrate, stats
from support import FAMILIES, make_model, make_setup, random_setup

from gradnoise.estimators import from_numpy
from gradnoise.estimators.backends.numpy import OPS
from gradnoise.estimators.bounds.exact import true_gradient
from gradnoise.estimators.fitting.elbo import Elbo
from gradnoise.estimators.fitting.optimum import optimum
from gradnoise.estimators.fitting.proximal import Trajectory
from gradnoise.estimators.fitting.solution import Status
from gradnoise.estimators.models.rescaling import rescale
from gradnoise.estimators.variational.bases import GAUSSIAN, find_base
from gradnoise.estimators.variational.families import DENSE, DIAGONAL, TRIANGULAR

kinds = pytest.mark.parametrize("kind", ["linear", "logistic"])


def test_at_the_linear_optimum_the_elbo_is_the_log_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(7, 3)), rng.normal(size=7)
    evidence = stats.multivariate_normal(cov=2.0 * X @ X.T + 0.5 * np.eye(7)).logpdf(y)
    model = make_model("linear", X, y)
    assert optimum(model, GAUSSIAN, DENSE).elbo == pytest.approx((evidence, 0))
    assert optimum(model, GAUSSIAN, FAMILIES["diagonal"]).elbo.value < evidence


def test_the_logistic_elbo_is_just_below_the_log_evidence():
    x, y = np.array([1.0, -2, 0.5]), np.array([1, 0, 0])
    joint = integrate.quad(
        lambda z: stats.norm.pdf(z, scale=2**0.5) / np.prod(1 + np.exp((1 - 2 * y) * x * z)), -20, 20
    )
    assert (
        0
        < np.log(joint[0]) - optimum(make_model("logistic", x[:, None], y), GAUSSIAN, DENSE).elbo.value
        < 0.01
    )


@kinds
@pytest.mark.parametrize("family", FAMILIES)
def test_the_exact_gradient_vanishes_at_the_optimum(kind, family):
    model = random_setup(kind, 40, 5).model
    fit = optimum(model, GAUSSIAN, FAMILIES[family])
    assert fit.converged
    assert (
        max(np.abs(g).max() for g in true_gradient(make_setup(model, fit.m, fit.C, "reparam", family=family)))
        < 1e-3
    )


def test_other_bases_are_fitted_on_fixed_draws_and_say_so():
    model = random_setup("logistic", 40, 3).model
    fit, gaussian = optimum(model, find_base("laplace"), TRIANGULAR), optimum(model, GAUSSIAN, TRIANGULAR)
    assert fit.converged
    assert "fixed draws" in fit.method
    assert fit.elbo.se > 0
    assert fit.m == pytest.approx(gaussian.m, abs=0.02)


def test_a_fit_cut_short_says_that_it_has_not_converged():
    rng = np.random.default_rng(0)
    X = 1000 * rng.normal(size=(60, 8))
    found = optimum(make_model("logistic", X, X[:, 0] > 0), GAUSSIAN, TRIANGULAR, rounds=1)
    assert (found.converged, found.status) == (False, Status.STOPPED_SHORT)


@kinds
def test_proximal_sgd_climbs_to_the_optimum(kind):
    model = random_setup(kind, 40, 3).model
    elbo = Elbo(model, GAUSSIAN, DENSE)
    trace = [elbo.at(point).value for point in map(Trajectory(model, GAUSSIAN, DENSE).at, [1, 3, 150])]
    assert trace == sorted(trace)
    assert 0 < optimum(model, GAUSSIAN, DENSE).elbo.value - trace[-1] < 0.02
    assert elbo.at(Trajectory(model, GAUSSIAN, DENSE).at(3)).value == trace[1]


@kinds
def test_rescaling_leaves_the_kl_divergence_unchanged(kind):
    """The evidence is the same in both coordinates, so equal ELBOs are equal divergences."""
    setup = random_setup(kind, 20, 3)
    rescaled = rescale(setup.model)
    in_y = Elbo(rescaled.model, GAUSSIAN, DENSE).at(setup.point)
    assert Elbo(setup.model, GAUSSIAN, DENSE).at(rescaled.restore(setup.point)) == pytest.approx(in_y)
    y, A = setup.m[None], rescaled.inverse_root
    density = (
        setup.model.energy(OPS, setup.model.arrays, rescaled.center + y @ A, None) - np.linalg.slogdet(A)[1]
    )
    assert rescaled.model.energy(OPS, rescaled.model.arrays, y, None) == pytest.approx(density)


@kinds
def test_the_rescaled_fit_maps_back(kind):
    model = random_setup(kind, 20, 3).model
    rescaled, direct = rescale(model), optimum(model, GAUSSIAN, DENSE)
    fit = optimum(rescaled.model, GAUSSIAN, DENSE)
    m, C = rescaled.restore(fit.point).arrays.values()
    assert m == pytest.approx(direct.m, abs=1e-4)
    assert pytest.approx(direct.C @ direct.C.T, abs=1e-4) == C @ C.T


@kinds
def test_the_rescaled_hessian_is_at_most_the_identity(kind):
    model = rescale(random_setup(kind, 20, 3).model).model
    spectra = np.linalg.eigvalsh(
        model.hessian(model.arrays, np.random.default_rng(0).normal(size=(20, 1, 3)), None)
    )
    assert model.smoothness.scalar == pytest.approx(1)
    assert model.smoothness.convexity - 1e-12 <= spectra.min() <= spectra.max() <= 1 + 1e-12
    assert kind == "logistic" or spectra.min() == pytest.approx(1)


def test_a_hierarchical_model_needs_few_passes_over_all_the_draws(monkeypatch):
    """Group effects and their log spread: the mean-field optimum solves two equations."""
    y = 2 * np.random.default_rng(0).normal(size=60)

    def log_density(z):
        return -(z[1:] ** 2).sum() * np.exp(-2 * z[0]) / 2 - len(y) * z[0] - ((z[1:] - y) ** 2).sum() / 2

    def gradient(z):
        precision = np.exp(-2 * z[0])
        return np.append((z[1:] ** 2).sum() * precision - len(y), y - z[1:] * (1 + precision))

    passes, samples = [], Elbo.samples
    monkeypatch.setattr(Elbo, "samples", lambda self, *q: (passes.append(self.draws), samples(self, *q))[1])
    found = optimum(from_numpy(log_density, gradient, 61), GAUSSIAN, DIAGONAL)
    precision = np.exp(-2 * found.m[0] + 2 * found.C[0, 0] ** 2)
    np.testing.assert_allclose(found.m[1:], y / (1 + precision), atol=0.02)
    assert precision * (found.m[1:] ** 2 + np.diag(found.C)[1:] ** 2).mean() == pytest.approx(1, abs=0.01)
    assert found.converged and passes.count(4096) < 25


def test_a_search_that_runs_out_of_time_has_not_converged():
    model = from_numpy(lambda z: -np.cosh(z - 5).sum(), lambda z: -np.sinh(z - 5), 2)
    found = optimum(model, GAUSSIAN, DIAGONAL, deadline=0.0)
    assert not found.converged and "time ran out" in found.method
    assert found.status is Status.OUT_OF_TIME
