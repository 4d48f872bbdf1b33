"""The variance's parts, and what they predict for particle counts and batch sizes that were not tried."""

import math

import numpy as np
import pytest
from support import NUMPY, enumerate_moments, random_setup

from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.profiling.variance_components import (
    VarianceComponents,
    measure_components,
    variance_within,
)
from gradnoise.estimators.sampling import row_share


def drawn(seed, draws=6000):
    return lambda setup, i: Profiler.of(setup, NUMPY).run(draws, 10 * seed + i).variance


@pytest.mark.parametrize(
    ("estimator", "noise", "sampling", "coordinates"),
    [
        ("reparam", "iid", "uniform", "plain"),
        ("reparam", "antithetic", "uniform", "log"),
        ("stl", "iid", "without-replacement", "log"),
        ("score", "iid", "uniform", "plain"),
        ("taylor", "iid", "proportional", "softplus"),
        ("price", "iid", "uniform", "plain"),
    ],
)
def test_predictions_match_direct_measurement(estimator, noise, sampling, coordinates):
    options = {"estimator": estimator, "noise": noise, "sampling": sampling, "coordinates": coordinates}
    setup = random_setup("logistic", 40, 3, family="triangular", particles=2, **options)
    split = measure_components(setup, drawn(0, 20_000))
    assert split.exact
    for particles, scheme, size in [(6, "full", 1), (4, sampling, 3), (20, sampling, 30)]:
        predicted = split.predict(particles, row_share(40, scheme, size))
        direct = drawn(1)(setup.but(particles=particles, sampling=scheme, batch_size=size), particles)
        assert abs(predicted.value - direct.value) < 4 * math.hypot(predicted.se, direct.se)
        assert predicted.se < 0.15 * predicted.value


def test_parts_are_recovered_from_their_law():
    def law(setup, _):
        r = row_share(setup.model.n, setup.sampling, setup.batch_size)
        return Estimate(5 / setup.particles + r * (70 + 300 / setup.particles), 0.0)

    split = measure_components(random_setup("linear", 200, 2, sampling="without-replacement"), law)
    parts = [split.noise.value, split.data.value, split.interaction.value]
    assert parts == pytest.approx([5, 70, 300])
    assert split.predict(3, row_share(200, "without-replacement", 200)).value == pytest.approx(5 / 3)


def test_a_prediction_agrees_with_enumeration():
    setup = random_setup("linear", 4, 2, estimator="reparam", sampling="without-replacement")
    predicted = measure_components(setup, drawn(0, 40_000)).predict(2, row_share(4, "without-replacement", 3))
    exact = enumerate_moments(setup.but(particles=2, batch_size=3), size=3)[1]
    assert abs(predicted.value - exact) < 4 * predicted.se < 0.2 * exact


def test_standard_errors_match_the_spread_of_repeats():
    truth = np.array([[10.0, 0.3], [90.0, 2.0], [30.0, 1.0]])
    values = np.random.default_rng(0).normal(*truth.T, size=(600, 3))
    splits = [VarianceComponents(*map(Estimate, row, truth[:, 1]), share=0.25) for row in values]
    for part in (lambda s: s.data, lambda s: s.interaction, lambda s: s.predict(4, 0.1)):
        assert np.std([part(s).value for s in splits]) == pytest.approx(part(splits[0]).se, rel=0.12)


@pytest.mark.parametrize("options", [{"estimator": "vargrad"}, {"estimator": "reparam", "noise": "sobol"}])
def test_dependent_particles_are_marked_and_anchored_where_they_were_measured(options):
    split = measure_components(
        random_setup("linear", 5, 2, particles=16, **options), lambda *_: Estimate(3.0, 0.1)
    )
    assert not split.exact
    assert split.predict(16) == pytest.approx((3.0, 0.1))
    assert split.data is None
    with pytest.raises(ValueError, match="no data part"):
        split.predict(16, 0.5)


def test_a_timed_variance_stops_at_its_precision():
    setup = random_setup("linear", 4, 2)
    variance = variance_within(setup, NUMPY, math.inf, 0)
    assert variance.se <= 0.02 * variance.value
    assert abs(variance.value - enumerate_moments(setup, size=3)[1]) < 4 * variance.se
