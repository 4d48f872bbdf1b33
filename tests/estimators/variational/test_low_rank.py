import tracemalloc

import numpy as np
import pytest
from scipy import optimize, stats
from support import NUMPY, enumerate_moments, gradient_at, one_draw, random_setup

from gradnoise.datasets import load
from gradnoise.datasets.errors import InputError
from gradnoise.estimators import Quadratic, from_numpy
from gradnoise.estimators.backends.numpy import OPS
from gradnoise.estimators.bounds.exact import true_gradient
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.fitting.elbo import Elbo
from gradnoise.estimators.fitting.optimum import optimum
from gradnoise.estimators.models.likelihoods import regression
from gradnoise.estimators.profiling.bias import profile_with_bias
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.variational.bases import GAUSSIAN
from gradnoise.estimators.variational.coordinates import from_scale, to_scale
from gradnoise.estimators.variational.families import DENSE, DIAGONAL, TRIANGULAR, find_family
from gradnoise.estimators.variational.point import Point
from gradnoise.reports import fit, measure

TWO = find_family("low-rank:2")


def factor_model(d=6):
    rng = np.random.default_rng(1)
    s, F = rng.uniform(0.5, 2, d), rng.normal(size=(d, 2))
    covariance = np.diag(s * s) + F @ F.T
    return Quadratic(np.linalg.inv(covariance), np.arange(d, dtype=float)), covariance


def test_woodbury_gives_what_the_full_covariance_does():
    point = random_setup("linear", 5, 4, family="low-rank:2").point
    C, u = point.C, np.random.default_rng(0).normal(size=(3, 6))
    log_q = TWO.log_density(OPS, GAUSSIAN, point.packed, TWO.seen(OPS, point.packed, u))
    assert log_q == pytest.approx(stats.multivariate_normal(point.m, C @ C.T).logpdf(point.sample(u)))
    assert TWO.inverse(point.packed) == pytest.approx(np.linalg.pinv(C))
    assert TWO.entropy_gradient(OPS, point.packed) == pytest.approx(TWO.pack(OPS, np.linalg.pinv(C).T))
    assert point.square_root @ point.square_root.T == pytest.approx(C @ C.T)


@pytest.mark.parametrize("estimator", ["energy", "reparam", "stl", "taylor", "price"])
@pytest.mark.parametrize("kind", ["linear", "logistic"])
@pytest.mark.parametrize("sampling", ["full", "optimal-matrix"])
def test_exact_values_and_bounds_hold_against_enumeration(estimator, kind, sampling):
    setup = random_setup(kind, 4, 2, estimator=estimator, family="low-rank:1", sampling=sampling)
    esn, variance, mean = enumerate_moments(setup, size=24)
    known, (g, G) = theory(setup), true_gradient(setup)
    assert np.concatenate([g, setup.family.unpack(OPS, G).ravel()]) == pytest.approx(mean, abs=1e-7)
    for bound in known.bounds:
        ratio = bound.value / {"esn": esn, "variance": variance}[bound.of]
        if bound.status == "proved" and variance > 1e-12:
            assert ratio >= 1 - 1e-6 if bound.side == "upper" else ratio <= 1 + 1e-6, bound.name
    assert known.floor == pytest.approx(variance, rel=0.01, abs=1e-12)


@pytest.mark.parametrize("estimator", ["score", "vargrad"])
def test_score_function_estimators_are_unbiased(estimator):
    setup = random_setup("linear", 6, 3, estimator=estimator, family="low-rank:2", particles=4)
    bias = profile_with_bias(Profiler.of(setup, NUMPY), 200_000).bias
    assert bias.reference == "exact" and not bias.detected and bias.detectable < 1


@pytest.mark.parametrize("coordinates", ["log", "softplus"])
def test_gradients_are_in_the_coordinates_that_a_fit_moves(coordinates):
    setup = random_setup("logistic", 6, 3, estimator="reparam", family="low-rank:2", coordinates=coordinates)
    u, eye, R = (
        one_draw(setup)[0],
        TWO.from_diagonal(OPS, np.ones(3)),
        from_scale(TWO, coordinates, setup.packed),
    )

    def loss(x):
        point = Point(TWO, setup.m, to_scale(OPS, TWO, coordinates, x.reshape(3, 3), eye, 1 - eye))
        return setup.model.energy(OPS, setup.model.arrays, point.sample(u), None)[0] - point.log_det

    assert to_scale(OPS, TWO, coordinates, R, eye, 1 - eye) == pytest.approx(setup.packed)
    G = TWO.pack(OPS, gradient_at(setup, NUMPY, u)[1])
    assert G.ravel() == pytest.approx(optimize.approx_fprime(R.ravel(), loss), abs=1e-5)


def test_the_optimum_recovers_a_factor_model():
    model, covariance = factor_model()
    as_density = from_numpy(
        lambda z: -(z - model.center) @ model.M @ (z - model.center) / 2,
        lambda z: model.M @ (model.center - z),
        6,
    )
    for target, slack in ((model, 1e-3), (as_density, 0.03)):
        found = optimum(target, GAUSSIAN, find_family("low-rank:2"))
        assert found.converged
        assert pytest.approx(covariance, abs=slack) == found.C @ found.C.T


def test_the_elbo_rises_with_the_rank_from_mean_field_to_full():
    model = random_setup("logistic", 12, 5).model
    families = [DIAGONAL, *(find_family(f"low-rank:{rank}") for rank in (1, 2, 4)), TRIANGULAR]
    fits = [optimum(model, GAUSSIAN, family) for family in families]
    elbos = [found.elbo.value for found in fits]
    assert all(found.converged for found in fits)
    assert elbos[:4] == sorted(elbos[:4]) and elbos[3] == pytest.approx(elbos[4], abs=1e-5)
    assert Elbo(model, GAUSSIAN, TWO).at(fits[2].point).value == pytest.approx(elbos[2])


def test_a_fit_gives_arrays_that_can_be_measured_at(tmp_path):
    model, covariance = factor_model()
    q = fit(
        model, family="low-rank:2", estimator="stl", particles=4, steps=3000, step_size=0.3, backend="numpy"
    )
    s, F = q.arrays["s"], q.arrays["F"]
    assert q.converged and np.diag(s * s) + F @ F.T == pytest.approx(covariance, abs=0.05)
    np.savez(tmp_path / "q.npz", **q.arrays)
    found = [
        measure(model, family="low-rank:2", at=at, draws=256, backend="numpy").variance
        for at in (q.arrays, tmp_path / "q.npz", (q.m, q.C))
    ]
    assert found[0] == found[1] == found[2]


@pytest.mark.filterwarnings("ignore::gradnoise.datasets.InputWarning")
def test_nothing_of_size_d_by_d_is_made():
    d, rng = 8000, np.random.default_rng(0)
    X, y = rng.normal(size=(20, d)) / 60, np.arange(20) % 2
    options = {"family": "low-rank:3", "backend": "numpy", "intercept": False, "estimator": "stl"}
    tracemalloc.start()
    result = measure(X, y, at="fit", draws=128, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.fit.converged and "d × d" in result.bounds_note
    assert peak < 8 * d * d / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "low-rank"}, "whole number for its rank"),
        ({"family": "low-rank:0"}, "whole number for its rank"),
        ({"family": "low-rank:4"}, "more than the model's 3 dimensions"),
        ({"family": "low-rank:1", "base": "laplace"}, "Use base='gaussian'"),
        ({"family": "low-rank:1", "at": "step:3"}, "Use at='adam:N'"),
        ({"family": "low-rank:1", "at": (np.zeros(3), np.eye(3))}, r"F of shape \(3, 1\)"),
        ({"family": "low-rank:1", "at": {"m": [0] * 3, "s": [1, 0, 1], "F": [[1]] * 3}}, "s is zero"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        measure("quadratic", dim=3, **options)


@pytest.mark.parametrize(("data", "rank"), [("diabetes", 4), ("diabetes", 8), ("breast-cancer", 4)])
def test_the_search_converges_where_some_of_s_vanishes(data, rank):
    model, family = regression(load(data)), find_family(f"low-rank:{rank}")
    found = optimum(model, GAUSSIAN, family)
    s, spreads = found.point.packed[:, 0], found.point.spreads
    assert found.converged and (s < 0.01 * spreads).any()
    # The conditions for an optimum, from the covariance as a whole and the mean curvature under q.
    root = found.point.square_root
    curvature = Elbo(model, GAUSSIAN, DENSE).expected(Point(DENSE, found.m, root)).C @ np.linalg.inv(root)
    excess = (curvature - np.linalg.inv(root @ root.T)) / np.sqrt(np.outer(*[np.diag(curvature)] * 2))
    assert np.abs(excess @ (np.sqrt(np.diag(curvature))[:, None] * found.point.packed[:, 1:])).max() < 1e-3
    assert np.abs(np.diag(excess)[s > 0.01 * spreads]).max() < 1e-2
    assert (np.diag(excess) > -1e-2).all()
