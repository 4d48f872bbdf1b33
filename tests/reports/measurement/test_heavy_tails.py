"""Under heavy tails the variance is right, its cause is named, and the verdicts are given."""

import json

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import torch

from gradnoise.datasets import InputWarning
from gradnoise.estimators import Estimator, Rows, Terms, from_jax, from_numpy, from_numpyro, from_torch
from gradnoise.reports import measure
from gradnoise.reports.gate.judging import judge
from gradnoise.reports.measurement.measuring import measure_config
from gradnoise.reports.measurement.rows import variance_rows
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import configure
from gradnoise.reports.results.cells import Cell

SD = np.array([2.0, 1.0, 0.3])
WIDE = {"at": (np.zeros(3), np.diag(SD)), "family": "diagonal"}
# For g = e^(su), the variance of g and that of gu are moments of a log-normal law.
IN_M, IN_C = np.exp(2 * SD**2) - np.exp(SD**2), np.exp(2 * SD**2) * (1 + 4 * SD**2) - SD**2 * np.exp(SD**2)


def profile(data, y=None, **options):
    return measure_config(configure(data, y, options), in_full=False)


def near(estimate, truth, precision=0.05):
    return abs(estimate.value - truth) < 3.5 * estimate.se and estimate.se < precision * truth


@pytest.fixture(scope="module")
def exponential():
    return from_numpy(lambda z: -np.exp(z).sum(), lambda z: -np.exp(z), 3)


def test_the_interval_covers_the_truth_as_often_as_it_says():
    results = [profile("quadratic", dim=4, base="student-t:4.5", draws=2000, seed=seed) for seed in range(60)]
    misses = np.array([(each.variance.value - each.exact.variance) / each.variance.se for each in results])
    assert (np.abs(misses) < 2).sum() >= 53 and 0.7 < misses.std() < 1.3 and abs(misses.mean()) < 0.5
    assert sum(each.heavy_tails for each in results) <= 3
    assert not any(each.bias and each.bias.detected for each in results)


@pytest.mark.parametrize("particles", [1, 3])
def test_a_log_scale_is_measured_split_and_named(exponential, particles):
    result = measure(exponential, particles=particles, **WIDE)
    assert near(result.variance, (IN_M + IN_C).sum() / particles) and not result.heavy_tails
    parts = result.parameters
    assert (np.abs(parts.variance_m - IN_M / particles) < 4 * parts.variance_m_se).all()
    assert result.seconds_per_gradient and result.draws == 10_000
    assert "A few draws with a large z[0] carry" in " ".join(str(result).split())
    found = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert found["weighted"] and found["rare_draws"]["large"] == ["z[0]"]
    assert 0.93 < found["rare_draws"]["share"]["value"] <= 1  # of which u > 2.33 has 99%


def test_the_share_that_is_named_is_the_share_of_the_variance():
    """The mean is far from zero here, so a share of the squared norms would be too small."""
    u = np.linspace(-12, 12, 200_001)
    density, g = np.exp(-(u**2) / 2), np.exp(1.1 * u) + 5
    squares = sum((part - np.average(part, weights=density)) ** 2 for part in (g, g * u)) * density
    model = from_numpy(lambda z: -(np.exp(z) + 5 * z).sum(), lambda z: -np.exp(z) - 5, 1)
    cause = profile(model, at=(np.zeros(1), 1.1 * np.eye(1)), draws=24_000).cause
    assert cause.large == ("z[0]",) and near(cause.share, squares[u > 2.3263].sum() / squares.sum())


def test_poisson_regression_meets_its_proved_bracket():
    random = np.random.default_rng(1)
    X = random.normal(size=(200, 5))
    result = profile(X, random.poisson(1.5, 200), model="poisson", at=(np.zeros(6), 0.5 * np.eye(6)))
    floor, ceiling = (b.value for b in result.bounds if b.of == "variance")
    assert ceiling < 1.01 * floor and near(result.variance, floor)
    assert result.weighted and not result.bias.detected


def own_regression(library, X, y):
    if library == "numpy":
        rows = Rows((X, y), lambda z, X, y: -((y - X @ z) ** 2) / 2, lambda z, X, y: (y - X @ z)[:, None] * X)
        return from_numpy(lambda z: -z @ z / 2, lambda z: -z, 2, rows=rows)
    if library == "numpyro":

        def model():
            z = numpyro.sample("z", dist.Normal(jnp.zeros(2), 1).to_event())
            with numpyro.plate("rows", len(y), subsample_size=4) as i:
                numpyro.sample("y", dist.Normal(jnp.asarray(X)[i] @ z, 1), obs=jnp.asarray(y)[i])

        return from_numpyro(model)
    wrap, total = (from_jax, jnp.sum) if library == "jax" else (from_torch, torch.sum)
    return wrap(lambda z: -total(z * z) / 2, 2, rows=Rows((X, y), lambda z, X, y: -((y - X @ z) ** 2) / 2))


@pytest.mark.parametrize("library", ["numpy", "jax", "torch", "numpyro"])
def test_rows_that_ordinary_batches_never_hold_are_found_and_named(library):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60_000, 2)), random.normal(size=60_000)
    y[[17, 4022]], X[[17, 4022]] = 500, [[1, 1], [1, -1]]
    options = {"sampling": "without-replacement", "batch_size": 4, "draws": 1024}
    exact = profile(X, y, model="linear", intercept=False, noise_variance=1, **options).exact.variance
    result = profile(own_regression(library, X, y), **options)
    assert near(result.variance, exact) and not result.heavy_tails
    assert result.cause.rows == (17, 4022) and "Rows 17 and 4,022" in str(result)


def test_precision_is_reached_long_before_the_cap(exponential):
    result = profile(exponential, precision=0.03, draws=10**6, **WIDE)
    assert result.draws < 20_000 and near(result.variance, (IN_M + IN_C).sum(), 0.035)


def clipped(limit):
    def terms(draws):
        g = draws.xp.clip(draws.gradient(draws.z), -limit, limit)
        return Terms(g, g, entropy=1.0)

    return Estimator("clipped", terms)


@pytest.mark.parametrize(("limit", "biased"), [(3.0, True), (300.0, True), (np.inf, False)])
def test_clipping_the_tail_is_found_to_be_a_bias(exponential, limit, biased):
    bias = profile(exponential, estimator=clipped(limit), **WIDE).bias
    assert bias.detected == biased and not bias.second_point


def test_the_gate_sees_a_small_rise_in_the_variance(exponential):
    def rows(seed, factor):
        config = configure(exponential, None, WIDE | {"seed": seed})
        found = variance_rows(measure_config(config, in_full=False))
        rise = [
            row | {"value": factor * row["value"]} if row["metric"] == "variance" else row for row in found
        ]
        return Cell("variance", Config("quadratic"), "Sweep").rows(rise)

    old = rows(0, 1)
    assert judge(old, rows(1, 1), ("old", "new")).passed
    assert "variance" in [finding.kind for finding in judge(old, rows(1, 1.2), ("old", "new")).findings]


def test_a_rare_row_is_found_under_a_slope_that_all_rows_share():
    y = 1000 + 0.3 * np.random.default_rng(0).normal(size=100_000)
    y[17] = 4000
    model = from_jax(lambda z: -z @ z / 2, 1, rows=Rows((y,), lambda z, y: -((y - z[0]) ** 2) / 2))
    result = profile(model, sampling="uniform", estimator="taylor", family="diagonal", draws=2000)
    assert near(result.variance, len(y) ** 2 * y.var()) and result.cause.rows == (17,)
    assert not (result.bias and result.bias.detected)


def test_rows_that_are_all_alike_are_not_named():
    def spiky(z, y):
        return -np.exp(z[0]) * y

    model = from_numpy(
        *(lambda z: -z @ z / 2, lambda z: -z, 1),
        rows=Rows(
            (np.random.default_rng(0).exponential(size=1000),), spiky, lambda z, y: spiky(z, y)[:, None]
        ),
    )
    results = [
        profile(model, at=([0], [[1.0]]), sampling="uniform", draws=1000, seed=seed) for seed in range(6)
    ]
    assert all(each.weighted and not (each.cause and each.cause.rows) for each in results)


def test_a_large_mean_does_not_hide_the_tail():
    model = from_numpy(lambda z: -np.exp(z[0]) - 1e4 * z[1], lambda z: -np.array([np.exp(z[0]), 1e4]), 2)
    options = {
        "at": (np.zeros(2), np.diag([1.5, 1])),
        "family": "diagonal",
        "noise": "antithetic",
        "particles": 2,
    }
    u = np.linspace(-12, 12, 20_001)
    density = np.exp(-(u**2) / 2)
    parts = np.cosh(1.5 * u), u * np.sinh(1.5 * u)
    exact = sum(np.cov(part, aweights=density, ddof=0) for part in parts)
    assert all(
        near(profile(model, draws=2000, seed=seed, **options).variance, exact, 0.1) for seed in range(6)
    )


@pytest.mark.filterwarnings("ignore:.*heavy tails")
@pytest.mark.parametrize(("degrees", "infinite"), [(5.8, True), (6, True), (7, False)])
def test_a_variance_is_flagged_if_the_estimator_needs_a_moment_that_the_base_lacks(degrees, infinite):
    options = {"dim": 3, "estimator": "score", "base": f"student-t:{degrees}", "draws": 2000}
    assert [profile("quadratic", seed=seed, **options).heavy_tails for seed in range(4)] == [infinite] * 4


def test_a_large_row_that_is_seldom_left_out_is_flagged():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 2)), random.normal(size=3000)
    y[17] = 200
    with pytest.warns(InputWarning, match="heavy tails"):
        profile(own_regression("numpy", X, y), sampling="without-replacement", batch_size=2990, draws=200)
