"""Weighted draws have the right law, and the profiler reduces them exactly."""

import numpy as np
import pytest
from scipy import special, stats

from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.backends.numpy import OPS
from gradnoise.estimators.profiling.groups import FEWER_GROUPS, group_sizes
from gradnoise.estimators.profiling.importance.proposal import ANY_ROW, Proposal
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.profiling.reducers.plain import RunningReducer
from gradnoise.estimators.sources.source import Group
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.variational.bases import BASES, find_base
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare


def setup_of(data="synthetic", **options):
    return prepare(Config(data, **({"dim": 3, "rows": 12} | options))).setup


def some_proposal(setup):
    """It has every kind of component, and is fitted to nothing."""
    random = np.random.default_rng(0)
    shifts, chances = random.normal(size=(3, setup.width)), random.dirichlet(np.full(12, 0.5))
    rows = np.array([ANY_ROW, 2, 5] if setup.sampler else [ANY_ROW] * 3)
    return Proposal.of(setup, shifts, rows, np.array([1.0, 2, 3]), chances if setup.sampler else None)


@pytest.mark.parametrize("name", [*BASES, "student-t:4.5"])
def test_a_base_takes_the_quantile_of_a_normal_number(name):
    base, v = find_base(name), np.linspace(-5, 5, 400)
    assert base.from_normal(v) == pytest.approx(base.from_uniform(OPS, special.ndtr(v)), rel=1e-5, abs=1e-6)


def test_students_t_does_so_far_beyond_the_last_probability_below_one():
    v = np.array([9.0, 15.0, 30.0])
    u = find_base("student-t:4.5").from_normal(v)
    assert stats.t(4.5).logsf(u / np.sqrt(2.5 / 4.5)) == pytest.approx(special.log_ndtr(-v), abs=1e-4)


@pytest.mark.parametrize("noise", ["iid", "antithetic", "sobol"])
@pytest.mark.parametrize("sampling", ["full", "uniform", "without-replacement", "optimal-matrix"])
def test_weighted_inputs_have_the_law_of_ordinary_ones(noise, sampling):
    """The statistics are joint in the particles and the rows, so they show a broken dependence too."""
    setup = setup_of(noise=noise, sampling=sampling, batch_size=3, particles=4, base="student-t:10")
    source, count = Profiler.of(setup, find_backend("numpy")).source, 60_001

    def statistics(inputs):
        u = np.tanh(inputs.values)
        found = [
            np.ones(count),
            u[:, 0, 0],
            u[:, 1, 1] ** 2,
            (u.mean(1) ** 2).sum(1),
            u[:, 0, 2] * u[:, 2, 2],
        ]
        if inputs.batch:
            has = [(inputs.batch.rows == row).sum(1) for row in (2, 5, 7)]
            found += [*has, has[0] ** 2, has[0] * has[1], has[1] * u[:, 3, 0], inputs.batch.weights.sum(1)]
        return np.array(found) * (1 if inputs.weights is None else inputs.weights)

    weighted = some_proposal(setup).inputs(Group(1, 0, 0, count), source.dtype)(count)
    assert 0 < weighted.weights.min() < 0.2 and weighted.weights.max() <= 2
    own, usual = statistics(weighted), statistics(source.inputs(Group(2, 0, 0, count))(count))
    errors = np.sqrt((own.var(1) + usual.var(1)) / count)
    assert (np.abs(own.mean(1) - usual.mean(1)) <= 4 * errors + 1e-12).all()


@pytest.mark.parametrize(
    ("options", "backend"),
    [
        ({}, "numpy"),
        ({"dim": 9}, "jax"),
        ({"dim": 9, "estimator": "score", "family": "triangular", "particles": 2}, "torch"),
        ({"estimator": "taylor", "sampling": "uniform", "batch_size": 2}, "numpy"),
        ({"estimator": "taylor", "dim": 9}, "numpy"),
        ({"estimator": "price", "model": "linear"}, "numpy"),
        ({"estimator": "stl", "family": "low-rank:2"}, "numpy"),
        ({"estimator": "measure-valued", "family": "diagonal"}, "numpy"),
        ({"estimator": "dreg", "particles": 3, "family": "triangular", "coordinates": "log"}, "numpy"),
        ({"family": "diagonal"}, "running"),
    ],
)
def test_a_weighted_profile_equals_the_weighted_moments_of_single_gradients(options, backend):
    setup = setup_of(**options)
    profiler, proposal = Profiler.of(setup, find_backend("numpy")), some_proposal(setup)
    source, gradients, weights = profiler.source, [], []
    for number, size in enumerate(group_sizes(131, fewest=FEWER_GROUPS)):
        inputs = proposal.inputs(Group(3, number, 0, size), source.dtype)(size)
        in_m, in_C, entropy = source.gradients(inputs)
        in_C = np.broadcast_to(in_C, (size, *setup.packed.shape))
        in_C = in_C - setup.in_coordinates(entropy * setup.entropy_gradient)
        gradients.append(np.hstack([in_m, in_C.reshape(size, -1)]))
        weights.append(inputs.weights)
    gradients, weights = np.vstack(gradients), np.concatenate(weights)
    mean = np.average(gradients, 0, weights)
    spreads = np.average((gradients - mean) ** 2, 0, weights) * 131 / 130

    profiler = (
        Profiler(RunningReducer(source))
        if backend == "running"
        else Profiler.of(setup, find_backend(backend))
    )
    profile = profiler.run(131, 3, proposal=proposal)
    assert profile.variance.value == pytest.approx(spreads.sum(), rel=1e-9)
    assert profile.esn.value == pytest.approx(np.average((gradients**2).sum(1), 0, weights), rel=1e-9)
    assert np.concatenate([part.ravel() for part in profile.mean]) == pytest.approx(mean, abs=1e-9)
    assert profile.by_coordinate[0] == pytest.approx(spreads[: setup.model.d], rel=1e-9)


def test_a_weighted_profile_depends_on_neither_block_size_nor_threads_nor_backend():
    setup = setup_of(base="student-t:5", sampling="without-replacement", batch_size=2, particles=2)
    usual = Profiler.of(setup, find_backend("numpy")).run(1000)
    small = Profiler.of(setup, find_backend("numpy"))
    small.block = 2
    with limit_threads(1):
        others = [small.run(1000), Profiler.of(setup, find_backend("jax")).run(1000)]
    assert usual.proposal and all(
        other.variance == pytest.approx(usual.variance, rel=1e-8) for other in others
    )


@pytest.mark.parametrize(
    "options", [{}, {"estimator": "stl"}, {"sampling": "uniform", "rows": 5000, "batch_size": 4}]
)
def test_light_tails_get_ordinary_draws(options):
    profiler = Profiler.of(setup_of(**options), find_backend("numpy"))
    for seed in range(3):
        profile = profiler.run(4000, seed)
        assert not profile.needs_weights and profile.variance == profiler.run_ordinary(4000, seed).variance
