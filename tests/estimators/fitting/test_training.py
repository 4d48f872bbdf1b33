"""The fit that the race runs, and the target that judges it."""

import math
from collections import deque

import numpy as np
import pytest
from support import NUMPY, dense_point, gradient_at, random_setup

from gradnoise.estimators import from_numpy
from gradnoise.estimators.backends import BACKENDS, find_backend, missing
from gradnoise.estimators.backends.numpy import OPS
from gradnoise.estimators.bounds.quadrature import loss_moments
from gradnoise.estimators.fitting import adam
from gradnoise.estimators.fitting.optimum import optimum
from gradnoise.estimators.fitting.target import find_target, mixture_moments
from gradnoise.estimators.fitting.time_to_target import run_to_target
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.variational.bases import GAUSSIAN
from gradnoise.estimators.variational.coordinates import from_scale, to_scale
from gradnoise.estimators.variational.families import TRIANGULAR


def problem(kind="linear", **options):
    defaults = {"estimator": "reparam", "family": "triangular", "coordinates": "log", "particles": 8}
    return random_setup(kind, 30, 3, **defaults | options)


def end(trainer, step_size, seed, steps):
    return deque(trainer.stages(step_size, seed, steps), maxlen=1)[0]


def judged(setup):
    target = find_target(setup.model, setup.base, setup.family, math.inf, 1e-4)
    return target.gap, target.gap(setup.point)


@pytest.mark.parametrize(
    ("backend", "dtype", "options"),
    [
        ("numpy", "float64", {}),
        ("numpy", "float64", {"family": "dense", "coordinates": "plain"}),
        ("numpy", "float32", {"family": "diagonal", "coordinates": "softplus"}),
        ("jax", "float32", {"coordinates": "softplus", "sampling": "uniform", "batch_size": 20}),
        ("torch", "float64", {"estimator": "stl"}),
    ],
)
def test_a_fit_finds_the_exact_posterior(backend, dtype, options):
    if reason := missing(backend):
        pytest.skip(reason)
    setup = problem(**options)
    point = end(Trainer.of(setup, find_backend(backend, dtype)), 0.1, 0, 700).point
    m, C = point.m, point.C
    best = optimum(setup.model, setup.base, setup.family)
    assert m == pytest.approx(best.m, abs=0.03)
    assert pytest.approx(best.C @ best.C.T, abs=0.01) == C @ C.T


@pytest.mark.parametrize("coordinates", ["plain", "log", "softplus"])
def test_parameters_are_those_that_the_gradient_is_taken_in(coordinates):
    setup = problem(coordinates=coordinates, particles=1)
    u, eye, R = np.array([[0.3, -1.2, 0.7]]), np.eye(3), from_scale(setup.family, coordinates, setup.C)

    def loss(R):
        C = to_scale(OPS, setup.family, coordinates, R, eye, 1 - eye)
        return (
            setup.model.energy(OPS, setup.model.arrays, setup.m + u @ C.T, None)[0] - np.log(np.diag(C)).sum()
        )

    direction = np.tril(np.random.default_rng(0).normal(size=(3, 3)))
    slope = (loss(R + 1e-6 * direction) - loss(R - 1e-6 * direction)) / 2e-6
    assert to_scale(OPS, setup.family, coordinates, R, eye, 1 - eye) == pytest.approx(setup.C)
    assert np.vdot(gradient_at(setup, NUMPY, u)[1], direction) == pytest.approx(slope, rel=1e-6)


def test_a_shorter_fit_is_the_beginning_of_a_longer_one():
    trainer = Trainer.of(problem(), NUMPY)
    stage = list(trainer.stages(0.05, 3, 100))[-3]
    assert np.array_equal(end(trainer, 0.05, 3, stage.steps).point.C, stage.point.C)
    assert not np.array_equal(end(trainer, 0.05, 4, stage.steps).point.C, stage.point.C)


def test_jax_traces_once_for_every_step_size_seed_and_length(monkeypatch):
    pytest.importorskip("jax")
    traces = []
    monkeypatch.setattr(adam, "to_scale", lambda xp, *rest: traces.append(xp) or to_scale(xp, *rest))
    trainer = Trainer.of(problem(), find_backend("jax"))
    for step_size, seed, steps in [(0.1, 0, 5), (1, 2**31 - 1, 40)]:
        end(trainer, step_size, seed, steps)
    assert sum(xp is not OPS for xp in traces) == 1


def test_the_clock_stops_while_the_elbo_is_evaluated(monkeypatch):
    setup, now = problem(), [0.0]
    gap, first = judged(setup)
    trainer = Trainer.of(setup, NUMPY)
    loop = trainer.loop

    def steps_of_one_second(seed, count, *rest):
        now[0] += count
        return loop(seed, count, *rest)

    def slow_gap(point):
        now[0] += 1e6
        return gap(point)

    trainer.loop = steps_of_one_second
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    run = run_to_target(trainer, 0.1, 0, slow_gap, first, 0.05, limit=5000)
    assert run.status == "reached"
    assert run.seconds == pytest.approx(run.steps)
    assert run.trace[-2][0] < run.seconds <= run.trace[-1][0]
    assert run.trace[-2][1] > 0.05 >= run.gap
    assert run_to_target(trainer, 1e-5, 0, slow_gap, first, 0.05, limit=50).status == "slow"
    assert run_to_target(trainer, 1e-5, 0, gap, first, 0.05, 5000, deadline=now[0] + 50).status == "cut"
    assert run_to_target(trainer, 30, 0, gap, first, 0.05, limit=50).status == "diverged"


def test_a_singular_scale_is_a_divergence_and_not_a_crash():
    setup = problem(estimator="stl")
    assert (
        run_to_target(Trainer.of(setup, NUMPY), 1e4, 0, *judged(setup), 0.05, limit=60).status == "diverged"
    )


@pytest.mark.parametrize("name", BACKENDS)
def test_timing_the_steps_leaves_a_later_fit_as_it_was(name):
    trainer = Trainer.of(problem(), find_backend(name))
    stages = [stage.point.m for stage in trainer.stages(0.05, 3, 20)]
    trainer.timed.work(10)
    assert np.array_equal(end(trainer, 0.05, 3, 20).point.m, stages[-1])
    assert not np.array_equal(stages[0], stages[-1])  # the updates in place did not reach an earlier pause


def test_the_mixture_agrees_with_quadrature():
    mu, s = (x.ravel() for x in np.meshgrid([-1000, *np.linspace(-30, 30, 61), 1000], [0, 0.3, 1, 5, 100]))
    assert mixture_moments(mu, s) == pytest.approx(loss_moments(mu, s), abs=1e-6)


def test_the_yardstick_finds_the_optimum_or_says_that_it_ran_out_of_time():
    model = problem("logistic").model
    best = optimum(model, GAUSSIAN, TRIANGULAR)
    whole, cut = (find_target(model, GAUSSIAN, TRIANGULAR, end, 1e-4) for end in (math.inf, 0))
    assert whole.best.converged
    assert whole.best.elbo.value == pytest.approx(best.elbo.value, abs=1e-4)
    assert not cut.best.converged
    assert cut.best.elbo.value < best.elbo.value - 1e-3


def test_a_sampled_yardstick_measures_the_kl_divergence():
    model = from_numpy(lambda z: -((z - 1) ** 2).sum() / 2, lambda z: 1 - z, d=2)
    gap, _ = judged(Setup(model, np.zeros(2), np.eye(2), family=TRIANGULAR))
    assert gap(dense_point(np.zeros(2), np.eye(2))) == pytest.approx(1.0, abs=1e-3)
    assert gap(dense_point(np.zeros(2), np.zeros((2, 2)))) == math.inf


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_large_scale_is_kept_apart_from_m_and_the_fit_is_the_same(backend, monkeypatch):
    joined = Trainer.of(problem(), find_backend(backend))
    monkeypatch.setattr(adam, "MOST_JOINED", 8)
    apart = Trainer.of(problem(), find_backend(backend))
    assert [part.shape for part in apart.initial_state().arrays.parameters] == [(3,), (3, 3)]
    first, second = (end(trainer, 0.05, 0, 20).point for trainer in (joined, apart))
    assert not np.allclose(first.m, problem().m)
    assert np.allclose(first.m, second.m, 1e-10, 0) and np.allclose(first.packed, second.packed, 1e-10, 0)
