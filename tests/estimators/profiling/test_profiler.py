"""The profiler against one gradient at a time, and its errors against the truth."""

import tracemalloc

import numpy as np
import pytest
from support import FAMILIES, NUMPY, gradient_at, make_setup, random_setup, usable

from gradnoise.estimators import Estimator, Quadratic, Terms
from gradnoise.estimators.backends import BACKENDS, find_backend
from gradnoise.estimators.batches import Batch
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.profiling.profiler import NonFiniteGradient, Profiler
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.threads import available_threads, limit_threads


def profile_and_gradients(setup, draws):
    """The profile, and the same estimates made one matrix at a time."""
    profiler, seen = Profiler.of(setup, NUMPY), []
    block_sums = profiler.reducer.block_sums
    profiler.reducer.block_sums = lambda inputs: seen.append(inputs) or block_sums(inputs)
    profile = profiler.run(draws)
    gradients = [
        gradient_at(setup, NUMPY, u[i], batch and Batch(batch.rows[i], batch.weights[i]))
        for u, batch, _ in seen
        for i in range(len(u))
    ]
    return profile, [np.array([part.ravel() for part in parts]) for parts in zip(*gradients, strict=True)]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("d", "particles", "sampling"), [(100, 1, "full"), (14, 3, "uniform"), (3, 4, "full")]
)
def test_profile_equals_the_moments_of_single_gradients(estimator, family, d, particles, sampling):
    particles = max(particles, 2 * (estimator == "vargrad"))
    family, sampling = usable(estimator, family, sampling)
    setup = random_setup(
        "logistic",
        12,
        d,
        estimator=estimator,
        family=family,
        particles=particles,
        sampling=sampling,
        batch_size=2,
    )
    profile, (m, C) = profile_and_gradients(setup, 43)
    assert profile.draws == len(m) == 43
    for suffix, x in (("_m", m), ("_C", C), ("", np.hstack([m, C]))):
        assert getattr(profile, "esn" + suffix).value == pytest.approx((x * x).sum(1).mean(), rel=1e-9)
        assert getattr(profile, "variance" + suffix).value == pytest.approx(x.var(0, ddof=1).sum(), rel=1e-9)


@pytest.mark.parametrize("coordinates", ["log", "softplus"])
@pytest.mark.parametrize("family", ["triangular", "diagonal"])
def test_other_coordinates_are_profiled_too(coordinates, family):
    setup = random_setup("logistic", 12, 5, estimator="reparam", family=family, coordinates=coordinates)
    profile, (_, C) = profile_and_gradients(setup, 40)
    assert (profile.esn_C.value, profile.variance_C.value) == pytest.approx(
        ((C * C).sum(1).mean(), C.var(0, ddof=1).sum())
    )


def test_standard_errors_are_calibrated():
    setup = random_setup("linear", 10, 3, estimator="reparam", sampling="optimal-matrix")
    profiler, exact = Profiler.of(setup, NUMPY), theory(setup).exact
    with limit_threads(1):
        profiles = [profiler.run(4000, seed) for seed in range(100)]
    for name in ("esn", "variance"):
        z = np.array(
            [(getattr(p, name).value - getattr(exact, name)) / getattr(p, name).se for p in profiles]
        )
        assert abs(z.mean()) < 0.4
        assert 0.8 < z.std() < 1.25


@pytest.mark.parametrize("family", FAMILIES)
def test_a_variance_tiny_beside_the_mean_stays_accurate(family):
    model = Quadratic(np.eye(4))
    far = Profiler.of(make_setup(model, np.full(4, 1e4), 1e-6 * np.eye(4), family=family), NUMPY).run(20_000)
    assert abs(far.variance_m.value - 4e-12) < 4 * far.variance_m.se < 2e-13
    narrow = make_setup(model, np.zeros(4), 1e-10 * np.eye(4), "reparam", family=family)
    for dtype in ("float64", "float32"):
        profile = Profiler.of(narrow, find_backend("numpy", dtype)).run(20_000)
        assert profile.esn.value == pytest.approx(4e20)
        assert profile.variance.value == pytest.approx(theory(narrow).exact.variance, rel=0.1, abs=0)


def test_result_depends_on_neither_block_size_nor_threads():
    setup = random_setup(
        "logistic",
        30,
        5,
        base="student-t:10",
        sampling="without-replacement",
        batch_size=4,
        particles=2,
        noise="sobol",
    )
    profiler, cores = Profiler.of(setup, NUMPY), available_threads()
    usual = profiler.run(3001)
    profiler.block = 4
    with limit_threads(1):
        assert available_threads() == 1
        assert profiler.run(3001).variance == pytest.approx(usual.variance, rel=1e-11)
    assert available_threads() == cores
    for backend in BACKENDS:
        assert Profiler.of(setup, find_backend(backend)).run(3001).variance == pytest.approx(usual.variance)


def test_memory_does_not_grow_with_the_draws():
    profiler, peaks = Profiler.of(make_setup(Quadratic(np.ones(200)), np.ones(200), np.eye(200)), NUMPY), []
    profiler.block = 64
    for draws in (8192, 131_072):
        tracemalloc.start()
        with limit_threads(1):
            profiler.run(draws)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0] < 64 * 200 * 200 * 8 / 2  # well below one block's matrices


def test_precision_stops_when_reached_or_at_the_cap():
    profiler = Profiler.of(random_setup("linear", 10, 3), NUMPY)
    reached, capped = profiler.run(10**7, precision=0.01), profiler.run(5000, precision=1e-4)
    assert 0.003 < reached.variance.se / reached.variance.value <= 0.01
    assert capped.draws == 5000


def test_a_nan_gradient_names_its_draw():
    rule = Estimator("root", lambda draws: Terms(np.sqrt(draws.u + 3)))
    with pytest.raises(NonFiniteGradient, match=r"Draw \d+ gave a NaN .* u = \[.*-3\."):
        Profiler.of(random_setup("linear", 5, 2, estimator=rule), NUMPY).run(10_000)
