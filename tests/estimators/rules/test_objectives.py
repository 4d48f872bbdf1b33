"""The importance-weighted bound: its estimators against quadrature, and what is judged against it."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from support import NUMPY, base_nodes, gradient_at, make_setup, one_draw, random_setup

from gradnoise.datasets import InputError
from gradnoise.estimators import Estimator, Quadratic, Terms
from gradnoise.estimators.backends.numpy import OPS
from gradnoise.estimators.drawing import checked_terms, make_draws
from gradnoise.estimators.gradients import scale_gradients
from gradnoise.estimators.profiling.bias import profile_with_bias
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.reports import measure


def nodes(setup, size):
    x, w = base_nodes(setup.base, size)
    grid = np.array(list(itertools.product(range(size), repeat=setup.particles * setup.width)))
    return x[grid].reshape(-1, setup.particles, setup.width), w[grid].prod(1)


def loss(setup, u, weights):
    """From SciPy's Gaussian density, which shares nothing with the family's."""
    z = setup.m + u @ setup.C.T
    log_q = stats.multivariate_normal(setup.m, setup.C @ setup.C.T).logpdf(z).reshape(z.shape[:2])
    return -weights @ special.logsumexp(-setup.model.energy(OPS, setup.model.arrays, z, None) - log_q, 1)


@pytest.mark.parametrize("estimator", ["iwae", "dreg"])
@pytest.mark.parametrize(
    ("family", "d", "particles", "size"),
    [("diagonal", 1, 3, 40), ("dense", 2, 2, 20), ("low-rank:1", 1, 2, 20)],
)
def test_the_mean_is_the_derivative_of_the_bound(estimator, family, d, particles, size):
    setup = random_setup("logistic", 3, d, estimator=estimator, family=family, particles=particles)
    u, weights = nodes(setup, size)
    terms = checked_terms(
        setup, make_draws(setup, NUMPY, setup.model.arrays, (setup.m, setup.packed), u, None)
    )
    G = (
        scale_gradients(OPS, setup.family, terms, u, setup.packed, None)
        - terms.entropy * setup.entropy_gradient
    )
    for name, mean in (("m", weights @ terms.m.mean(1)), ("packed", np.tensordot(weights, G, 1))):
        for index in np.ndindex(mean.shape):
            step = np.zeros(mean.shape)
            step[index] = 1e-5
            up, down = (
                loss(setup.but(**{name: getattr(setup, name) + h}), u, weights) for h in (step, -step)
            )
            assert mean[index] == pytest.approx((up - down) / 2e-5, abs=3e-4)


@pytest.mark.parametrize(("weighted", "plain"), [("iwae", "reparam"), ("dreg", "stl")])
def test_with_one_particle_they_are_the_elbos_estimators(weighted, plain):
    setup = random_setup("logistic", 9, 4, estimator=weighted, family="triangular")
    u, _ = one_draw(setup)
    theirs = gradient_at(setup.but(estimator=ESTIMATORS[plain]), NUMPY, u)
    for part, expected in zip(gradient_at(setup, NUMPY, u), theirs, strict=True):
        assert part == pytest.approx(expected)


def own_iwae(draws):
    weights = special.softmax(-draws.energy(draws.z) - draws.log_q, axis=1)
    g = weights.shape[1] * weights[..., None] * draws.gradient(draws.z)
    return Terms(g, g, entropy=1.0)


@pytest.mark.parametrize(
    ("estimator", "biased", "reference"),
    [
        (ESTIMATORS["iwae"], False, "dreg"),
        (ESTIMATORS["dreg"], False, "iwae"),
        (Estimator("declared", own_iwae, objective="importance-weighted"), False, "iwae"),
        (Estimator("undeclared", own_iwae), True, "exact"),
        (replace(ESTIMATORS["reparam"], objective="importance-weighted"), True, "iwae"),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_bias_is_judged_against_the_objectives_own_gradient(estimator, biased, reference):
    setup = random_setup("logistic", 6, 3, estimator=estimator, particles=4)
    bias = profile_with_bias(Profiler.of(setup, NUMPY), 32_768).bias
    assert (bias.detected, bias.reference) == (biased, reference)


def test_more_particles_drown_iwaes_signal_and_not_dregs():
    """Rainforth et al. (2018) and Tucker et al. (2019): the variances fall as 1/K and as 1/K³."""

    def variance(estimator, particles):
        setup = make_setup(Quadratic(np.eye(2)), [0.3, -0.2], 1.2 * np.eye(2), estimator, particles=particles)
        return Profiler.of(setup, NUMPY).run(4096).variance.value

    for estimator, power in (("iwae", 1), ("dreg", 3)):
        assert np.log(variance(estimator, 64) / variance(estimator, 256)) / np.log(4) == pytest.approx(
            power, abs=0.1
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sampling": "uniform"}, "not linear in the energy"),
        ({"noise": "sobol"}, "needs independent particles"),
        ({"base": "uniform"}, "support is the whole line"),
        ({"estimator": Estimator("mine", own_iwae, objective="iw")}, "importance-weighted"),
    ],
)
def test_what_would_bias_it_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        measure("breast-cancer", **{"estimator": "iwae", "particles": 4} | options)
