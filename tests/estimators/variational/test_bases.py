import numpy as np
import pytest
from scipy import stats

from gradnoise.datasets import InputError
from gradnoise.estimators.backends import BACKENDS, find_backend
from gradnoise.estimators.backends.numpy import OPS, NumpyRandom
from gradnoise.estimators.bounds.smooth import expected_maximum
from gradnoise.estimators.variational.bases import BASES, find_base
from gradnoise.estimators.variational.noise import NOISES

LAWS = {
    "gaussian": stats.norm(),
    "uniform": stats.uniform(-(3**0.5), 2 * 3**0.5),
    "laplace": stats.laplace(scale=0.5**0.5),
    "student-t:10": stats.t(10, scale=0.8**0.5),
    "exponential": stats.expon(-1),
}


@pytest.mark.parametrize("name", LAWS)
def test_records_match_scipy(name):
    base, law, p = find_base(name), LAWS[name], np.array([1e-12, 1e-4, 0.2, 0.5, 0.77, 1 - 1e-6])
    assert law.stats("mvsk") == pytest.approx((0, 1, base.skew, base.kurtosis - 3))
    assert base.entropy == pytest.approx(law.entropy())
    assert base.from_uniform(OPS, p) == pytest.approx(law.ppf(p), rel=1e-9, abs=1e-10)
    for t in (0.3, 2.0):
        assert base.square_tail(t) == pytest.approx(law.sf(t**0.5) + law.cdf(-(t**0.5)))
    if base.log_density:
        assert base.log_density(OPS, law.ppf(p)) == pytest.approx(law.logpdf(law.ppf(p)))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_uniform_variates_at_zero_and_one_give_finite_draws(backend, dtype):
    backend = find_backend(backend, dtype)

    class Extreme:
        def uniform(self, shape):
            return backend.put(np.resize([0.0, 0.0, 1.0, 1.0], shape))

    with backend.context():
        for base in map(find_base, BASES):
            ends = backend.get(base.from_uniform(backend.xp, Extreme().uniform((4,))))
            assert np.isfinite(ends).all()
            assert base.name != "rademacher" or ends.tolist() == [-1, -1, 1, 1]
        assert np.isfinite(backend.get(find_base("student-t:10").draw(backend.xp, Extreme(), (4,)))).all()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("noise", NOISES)
def test_each_particle_has_the_base_law_with_uncorrelated_coordinates(backend, noise):
    backend, count = find_backend(backend), 20_000
    for base in map(find_base, BASES):
        with backend.context():
            u = backend.get(NOISES[noise](backend.xp, backend.random(3), base, (count, 4, 2)))[:, -1]
        x, y = u.T
        for sample, expected in ((x, 0), (y * y, 1), (x * y, 0), (x * x * y * y, 1), (y**3, base.skew)):
            assert abs(sample.mean() - expected) <= 5 * sample.std() / count**0.5, base.name
        assert base.name not in LAWS or stats.kstest(x, LAWS[base.name].cdf).pvalue > 1e-5


def test_sobol_particles_stratify_and_antithetic_ones_cancel():
    u = NOISES["sobol"](OPS, NumpyRandom(0), find_base("gaussian"), (50, 16, 7))
    assert (np.sort((stats.norm.cdf(u) * 16).astype(int), axis=1) == np.arange(16)[:, None]).all()
    assert (
        np.abs(NOISES["antithetic"](OPS, NumpyRandom(0), find_base("laplace"), (5, 6, 3)).sum(1)).max()
        < 1e-14
    )


def test_expected_maximum():
    assert expected_maximum(find_base("gaussian"), 2) == pytest.approx(1 + 2 / np.pi)
    assert expected_maximum(find_base("uniform"), 10) == pytest.approx(3 * 10 / 12)
    assert expected_maximum(find_base("rademacher"), 50) == pytest.approx(1)
    assert expected_maximum(find_base("student-t:10"), 1) == pytest.approx(1)


def test_an_infinite_variance_is_refused():
    with pytest.raises(InputError, match="variance is infinite"):
        find_base("student-t:4")
    with pytest.raises(InputError, match="degrees of freedom"):
        find_base("student-t:nan")
