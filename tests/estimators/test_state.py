"""Estimators with state, and epochs: in a profile, in a fit, and on every backend."""

from collections import deque

import numpy as np
import pytest
from support import NUMPY, all_batches, gradient_at, make_setup, one_draw, random_setup

from gradnoise.datasets import InputError, InputWarning
from gradnoise.estimators import Estimator, Quadratic, Terms
from gradnoise.estimators.backends import BACKENDS, find_backend
from gradnoise.estimators.bounds.exact import true_gradient
from gradnoise.estimators.fitting.optimum import optimum
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.state import initial_state, prepared_state, state_function
from gradnoise.estimators.timing.output_check import Reference
from gradnoise.estimators.timing.sampler import Periodic, calibrate
from gradnoise.reports import measure
from gradnoise.reports.measurement.entrants import training_entrant
from gradnoise.reports.measurement.turn import Turn

backends = pytest.mark.parametrize("backend", BACKENDS)


def variance(setup, estimator):
    return Profiler.of(setup.but(estimator=ESTIMATORS[estimator]), NUMPY).run(4096).variance.value


@pytest.mark.parametrize("family", ["dense", "triangular", "diagonal", "low-rank:2"])
def test_learned_finds_a_quadratics_hessian_and_so_removes_its_noise(family):
    setup = random_setup("linear", 30, 5, estimator="learned", family=family, particles=4)
    state, M = prepared_state(setup, NUMPY), setup.model.quadratic.M
    assert np.diag(state["D"]) + state["U"] @ state["V"].T == pytest.approx(M, abs=1e-4 * M.max())
    assert variance(setup, "learned") < 1e-8 * variance(setup, "reparam")


def test_learned_does_not_depend_on_the_models_units():
    def ratio(unit):
        model = Quadratic(np.geomspace(1, 100, 30) / unit**2)
        setup = make_setup(model, np.full(30, unit), 0.1 * unit * np.eye(30), "reparam", particles=2)
        return variance(setup, "learned") / variance(setup, "reparam")

    assert ratio(1e-6) == pytest.approx(ratio(1e6), rel=1e-3)
    assert ratio(1.0) < 0.1


def test_on_linear_regression_joint_leaves_no_noise_in_m_and_is_reparam_in_C():
    setup = random_setup("linear", 5, 3, estimator="joint", sampling="uniform", batch_size=2, particles=2)
    u, _ = one_draw(setup)
    for batch, _ in all_batches(setup.sampler):
        g, G = gradient_at(setup, NUMPY, u, batch)
        assert g == pytest.approx(true_gradient(setup)[0])
        assert pytest.approx(gradient_at(setup.but(estimator=ESTIMATORS["reparam"]), NUMPY, u, batch)[1]) == G


@backends
@pytest.mark.parametrize(
    ("estimator", "sampling"), [("learned", "full"), ("joint", "uniform"), ("joint", "reshuffle")]
)
@pytest.mark.slow
def test_a_fit_arrives_and_the_timed_step_is_the_profiled_estimator(backend, estimator, sampling):
    options = {"family": "triangular", "coordinates": "log", "particles": 4, "batch_size": 10}
    setup = random_setup("linear", 30, 3, estimator=estimator, sampling=sampling, **options)
    trainer = Trainer.of(setup, find_backend(backend))
    _, bias = training_entrant(trainer.source, 0, Turn()).check(Reference.of(setup, "float64", 64, 0))
    assert bias["value"] < 5
    point = deque(trainer.stages(0.1, 0, 500), maxlen=1)[0].point
    best = optimum(setup.model, setup.base, setup.family)
    assert point.m == pytest.approx(best.m, abs=0.01)
    assert pytest.approx(best.C, abs=0.06) == point.C


@pytest.mark.parametrize("backend", ["jax", "torch"])
@pytest.mark.parametrize(
    ("estimator", "family"), [("learned", "low-rank:2"), ("learned", "dense"), ("joint", "dense")]
)
def test_the_same_noise_gives_the_same_state(backend, estimator, family):
    options = {"family": family, "particles": 2, "sampling": "uniform", "batch_size": 4}
    setup = random_setup("logistic", 9, 12, estimator=estimator, **options)
    ours, theirs = (
        initial_state(setup, each, each.compile(state_function(setup, each)), 20)
        for each in (NUMPY, find_backend(backend))
    )
    for name, value in ours.items():
        assert np.abs(value).max() > 0
        assert theirs[name] == pytest.approx(value, rel=1e-9, abs=1e-11)


def counter(update_every):
    """It counts its updates, and keeps the m and the kind of energy that the last one saw."""

    def init(draws):
        return {"count": draws.xp.zeros_like(draws.m).sum(), "m": draws.m, "batch": draws.m * 0}

    def update(draws):
        return {"count": draws.state["count"] + 1, "m": draws.m, "batch": draws.m * 0 + draws.subsampled}

    return Estimator(
        "counter", ESTIMATORS["reparam"].terms, init=init, update=update, update_every=update_every
    )


def run(trainer, counts):
    """The fit's whole state after each of these runs of steps."""
    state, get = trainer.initial_state(), trainer.source.backend.get
    with trainer.source.context():
        for seed, count in enumerate(counts):
            state = trainer.advance(state, count, 0.1, seed)
            memory = (state.memory["state"] or {}) | {
                "order": state.memory["order"],
                "x": state.arrays.parameters,
            }
            yield {name: np.array(get(value)) for name, value in memory.items() if value is not None}


@backends
@pytest.mark.parametrize(("update_every", "counts"), [("step", [3, 4, 5, 14]), ("epoch", [1, 1, 2, 4])])
def test_a_users_state_is_updated_when_it_asks_and_keeps_its_own_copy_of_m(backend, update_every, counts):
    setup = random_setup("logistic", 9, 3, estimator=counter(update_every), sampling="uniform", batch_size=2)
    seen = [*run(Trainer.of(setup, find_backend(backend)), [3, 1, 1, 9])]
    assert [state["count"] for state in seen] == counts
    assert seen[2]["m"] == pytest.approx(seen[1]["x"][:3])
    assert seen[2]["batch"][0] == (update_every == "step")


@backends
def test_reshuffling_uses_each_row_at_most_once_an_epoch_in_a_new_order(backend):
    """Row i pulls on coordinate i alone, and so shows in the gradient that a step used."""
    setup = random_setup("linear", 7, 7, estimator="reparam", sampling="reshuffle", batch_size=2)
    model = setup.model.with_parts(np.eye(7), np.full(7, 1e6), setup.model.prior)
    trainer = Trainer.of(setup.but(model=model), find_backend(backend))
    with trainer.source.context():
        trainer.timed.work(1)  # with the two steps that it has timed, this ends an epoch of three
        used = [np.flatnonzero(trainer.timed.gradients_used(seed)[0] > 1e5) for seed in range(60)]
    epochs = np.reshape(used, (20, 6))
    assert all(len(set(epoch)) == 6 for epoch in epochs)
    assert len({tuple(epoch) for epoch in epochs}) > 15
    assert set(epochs.ravel()) == set(range(7))


def test_a_step_is_timed_over_whole_epochs(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: now[0])

    def work(count):
        now[0] += 1e-3 * count

    assert [calibrate(Periodic(work, period), 0.02) for period in (1, 7, 50, 10**6)] == [20, 21, 50, 20]


def with_a_running_baseline():
    kept = {"baseline": 0.0}

    def terms(draws):
        h = draws.log_q + draws.energy(draws.z)
        centred, kept["baseline"] = h - kept["baseline"], 0.9 * kept["baseline"] + 0.1 * h.mean()
        return Terms(centred[..., None] * draws.score, centred[..., None] * draws.score, entropy=centred)

    return Estimator("running", terms, ("entropy", "score"))


def test_state_in_a_global_is_refused_where_it_would_be_frozen():
    with pytest.raises(InputError, match=r"jax compiles it once.*init=\.\.\., update="):
        measure("quadratic", estimator=with_a_running_baseline(), backend="jax")
    with pytest.warns(InputWarning, match="keeps state in a global"):
        assert (
            measure("quadratic", estimator=with_a_running_baseline(), draws=64).options["backend"] == "numpy"
        )


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"init": lambda draws: {}}, "both init and update"),
        ({"init": lambda draws: {"a": 0.0}, "update": lambda draws: {}}, "dictionary of arrays"),
        ({"init": lambda draws: {"a": draws.m}, "update": lambda draws: {"a": draws.z}}, "names and shapes"),
        ({"update_every": "day"}, "epoch"),
    ],
)
def test_a_fault_in_a_users_state_is_named(parts, cause):
    with pytest.raises(InputError, match=cause):
        measure("quadratic", estimator=Estimator("mine", ESTIMATORS["reparam"].terms, **parts), draws=16)
