"""A finished gradient function in each framework: profiled, judged, timed, fitted and asserted."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from gradnoise.datasets import InputError, InputWarning
from gradnoise.estimators import Quadratic, from_gradient, from_numpy
from gradnoise.estimators.sources.source import Group, Source
from gradnoise.reports import advise, assert_estimator, backends, fit, measure, run
from gradnoise.reports.options import points
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.problems import find_problem

MODEL = Quadratic([1.0, 3.0, 5.0], center=[1.0, 0.0, -1.0])
M, CENTER = MODEL.M, MODEL.center
OPTIONS = {"family": "triangular", "draws": 2048}


def in_numpy(m, C, seed):
    u = np.random.default_rng(seed).standard_normal(3)
    g = M @ (m + C @ u - CENTER)
    return g, np.outer(g, u) - np.linalg.inv(C).T  # the upper triangle is not the family's


@jax.jit
def in_jax(m, C, seed):
    def loss(m, C):
        v = m + C @ jax.random.normal(jax.random.key(seed), (3,), m.dtype) - CENTER.astype(m.dtype)
        return v @ M.astype(m.dtype) @ v / 2 - jnp.log(jnp.diag(C)).sum()

    return jax.grad(loss, (0, 1))(m, C)


def in_torch(m, C, seed):
    m, C = m.detach().requires_grad_(), C.detach().requires_grad_()
    u = torch.randn(3, dtype=m.dtype, generator=torch.Generator().manual_seed(seed))
    v = m + C @ u - torch.tensor(CENTER)
    return torch.autograd.grad(v @ torch.tensor(M) @ v / 2 - C.diag().log().sum(), (m, C))


@pytest.mark.parametrize(
    ("function", "declared", "ran_on"),
    [(in_numpy, None, "numpy"), (in_jax, None, "jax"), (in_jax, "jax", "jax"), (in_torch, "torch", "torch")],
)
def test_it_has_reparams_exact_variance_and_no_bias(function, declared, ran_on):
    result = measure(
        MODEL, estimator=from_gradient(function, backend=declared, implements="reparam"), **OPTIONS
    )
    assert result.exact == measure(MODEL, **OPTIONS).exact
    assert result.variance.value == pytest.approx(result.exact.variance, abs=4 * result.variance.se)
    assert (result.bias.detected, result.options["backend"]) == (False, ran_on)
    assert result.seconds_per_gradient.value > 0


def test_it_has_no_bounds_unless_it_is_declared_and_is_converted_to_other_coordinates():
    assert measure(MODEL, estimator=from_gradient(in_numpy), **OPTIONS).bounds == ()
    ours, theirs = (
        measure(MODEL, estimator=e, coordinates="log", **OPTIONS)
        for e in ("reparam", from_gradient(in_numpy))
    )
    assert not theirs.bias.detected
    assert theirs.variance_C.value == pytest.approx(ours.variance_C.value, rel=0.2)


def test_no_seed_repeats_within_a_run_and_two_runs_share_few():
    def seeds_of(seed, start, count):
        return Source.inputs(None, Group(seed, 0, start, count))(count).values

    first, second = seeds_of(0, 0, 200_000), seeds_of(1, 0, 200_000)
    assert len(set(first)) == 200_000 and first.max() < 2**31
    assert len(np.intersect1d(first, second)) < 100
    assert (seeds_of(0, 500, 10) == first[500:510]).all()


def test_it_can_fit():
    found = fit(
        MODEL,
        estimator=from_gradient(in_torch, backend="torch"),
        steps=1000,
        step_size=0.3,
        family="triangular",
    )
    assert found.converged and found.m == pytest.approx(CENTER, abs=0.15)


@pytest.mark.slow
def test_a_study_ranks_it_beside_the_built_in_ones_by_single_calls(tmp_path):
    mine = from_gradient(in_numpy, name="mine")
    study = {"data": MODEL, "estimator": ["reparam", mine], "backend": ["numpy", "torch"], **OPTIONS}
    results = run(study, tmp_path, quick=True)
    own = results.table.query("estimator == 'mine' and task == 'time'")
    assert set(own[own.outcome == "ok"].backend) == {"numpy"}
    assert "timed on numpy only" in own[own.outcome == "skipped"].note.item()
    page = (tmp_path / "report.html").read_text()
    assert "ranked by the time of a single call" in page and "least variance × time" in page


def overwrites(m, C, seed):
    m += 1
    return m, C


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: in_numpy, r"from_gradient\(in_numpy\)"),
        (lambda: from_gradient(lambda m, C: None), r"function of \(m, C, seed\)"),
        (lambda: from_gradient(lambda m, C, seed: m), "must return two arrays.*type ndarray"),
        (lambda: from_gradient(lambda m, C, seed: (m, m)), r"\(3,\) and \(3, 3\)\. It returned arrays of"),
        (lambda: from_gradient(in_torch), 'given NumPy arrays.*backend="torch"'),
        (lambda: from_gradient(overwrites), "changed the m or C"),
        (
            lambda: from_gradient(lambda m, C, seed: (m / (seed % 7), C)),
            "NaN or infinite gradient with the seed",
        ),
        (lambda: from_gradient(in_numpy, implements="reparm"), "Did you mean 'reparam'"),
        (lambda: from_gradient(in_numpy, implements="iwae", objective="elbo"), "not for the objective elbo"),
    ],
)
def test_a_mistake_is_named(make, cause):
    with pytest.raises(InputError, match=cause):
        measure(MODEL, estimator=make(), **OPTIONS)


@pytest.mark.parametrize("command", [advise, backends])
def test_what_must_vary_the_estimator_refuses_it(command):
    with pytest.raises(InputError, match="its own"):
        command(MODEL, estimator=from_gradient(in_numpy))


def changed(change):
    return from_gradient(lambda m, C, seed: change(*in_numpy(m, C, seed), np.random.default_rng(seed + 1)))


@pytest.mark.parametrize(
    ("estimator", "options", "fault"),
    [
        (from_gradient(in_numpy), {}, None),
        (from_gradient(in_numpy), {"no_noisier_than": 1e3}, None),
        ("taylor", {}, None),
        (changed(lambda g, G, rng: (1.1 * g, G)), {}, "is biased"),
        (changed(lambda g, G, rng: (g + 4 * rng.standard_normal(3), G)), {}, "is too noisy"),
        (from_gradient(in_numpy), {"particles": 2}, r"is too noisy.*That is (1\.9|2)"),
        (from_gradient(in_numpy), {"no_noisier_than": "taylor"}, "is too noisy"),
        (from_gradient(in_numpy), {"draws": 64}, "could not be tested for bias"),
    ],
)
def test_the_assertion(estimator, options, fault):
    if fault is None:
        assert not assert_estimator(estimator, MODEL, **OPTIONS | options).bias.detected
        return
    with pytest.raises(AssertionError, match=fault):
        assert_estimator(estimator, MODEL, **OPTIONS | options)


def diagonal_function(model, sticks):
    """It is `stl` if it `sticks`, and `reparam` if it has lost its stop-gradient."""

    def gradient(m, s, seed):
        u = np.random.default_rng(seed).standard_normal(len(m))
        g = model.gradient(model.arrays, (m + s * u)[None], None)[0] - sticks * u / s
        return g, g * u - (not sticks) / s

    return gradient


def diagonal_gradient(model, sticks):
    return from_gradient(diagonal_function(model, sticks), name="ours", implements="stl")


DIAGONAL = {"family": "diagonal", "draws": 4096}
WITHOUT_BOUNDS = from_numpy(lambda z: -(z - CENTER) @ M @ (z - CENTER) / 2, lambda z: M @ (CENTER - z), 3)


@pytest.mark.parametrize("model", [MODEL, WITHOUT_BOUNDS], ids=["bounds", "no bounds"])
def test_a_gradient_that_has_lost_its_stop_gradient_fails_and_a_right_one_passes(model):
    assert assert_estimator(diagonal_gradient(MODEL, True), model, **DIAGONAL).options["at"] == "start"
    with pytest.raises(AssertionError, match=r"^ours is not stl: its variance is"):
        assert_estimator(diagonal_gradient(MODEL, False), model, **DIAGONAL)
    with pytest.raises(AssertionError, match=r"^ours is too noisy"):
        assert_estimator(diagonal_gradient(MODEL, False), model, at="fit", **DIAGONAL)


def test_an_estimator_is_judged_at_the_fit_unless_a_point_is_named():
    lost = from_gradient(diagonal_function(MODEL, False), name="ours")
    assert_estimator(lost, MODEL, no_noisier_than="stl", at="start", **DIAGONAL)
    with pytest.raises(AssertionError, match=r"^At the fit, ours is too noisy: .* stl's is exactly"):
        assert_estimator(lost, MODEL, no_noisier_than="stl", **DIAGONAL)


@pytest.mark.slow
def test_heavy_tails_at_the_fit_neither_fail_a_right_gradient_nor_hide_a_wrong_one():
    model = find_problem(Config("eight-schools-non-centred")).model
    with pytest.warns(InputWarning, match="heavy tails"):
        right, lost = (
            measure(model, estimator=diagonal_gradient(model, sticks), at="fit", family="diagonal").implements
            for sticks in (True, False)
        )
    assert (right.basis, right.verdict, lost.verdict) == ("typical", "same", "noisier")
    assert_estimator(diagonal_gradient(model, True), model, family="diagonal")


@pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")
def test_a_variance_below_its_exact_value_is_not_blamed_on_heavy_tails():
    result = measure(MODEL, estimator=diagonal_gradient(MODEL, False), **DIAGONAL)
    exact = measure(MODEL, estimator="stl", **DIAGONAL).exact.variance
    assert " ".join(str(result).split()).startswith("It is NOT stl") and f"exactly {exact:.4g}" in str(result)
    assert "tails" not in str(result) and not result.bias.detected
    assert (result.to_dict()["implements"]["verdict"], result.heavy_tails) == ("quieter", False)


@pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")
def test_nor_is_it_under_subsampling():
    """This function ignores the option, and uses every row."""
    model = find_problem(Config("diabetes")).model
    result = measure(
        model, estimator=diagonal_gradient(model, True), sampling="uniform", batch_size=32, **DIAGONAL
    )
    assert (result.implements.verdict, result.heavy_tails) == ("quieter", False)


def test_what_cannot_be_matched_does_not_pass():
    plain = diagonal_function(MODEL, False)
    with pytest.raises(AssertionError, match="could not be judged, because taylor needs second derivatives"):
        assert_estimator(from_gradient(plain, implements="taylor"), WITHOUT_BOUNDS, **DIAGONAL)


def test_a_fit_that_has_not_converged_is_not_judged(monkeypatch):
    monkeypatch.setattr(points, "optimum", partial(points.optimum, rounds=0))
    with pytest.warns(InputWarning), pytest.raises(AssertionError, match="search for it did not converge"):
        assert_estimator(diagonal_gradient(MODEL, True), WITHOUT_BOUNDS, **DIAGONAL)


def test_a_small_constant_in_a_librarys_arithmetic_is_no_fault_where_the_variance_vanishes():
    def gradient(m, s, seed):
        u = np.random.default_rng(seed).standard_normal(3)
        g = 4 * (m + s * u) - s * u / (s * s + 1e-8)
        return g, g * u

    assert_estimator(
        from_gradient(gradient, implements="stl"), Quadratic(4 * np.eye(3), np.zeros(3)), **DIAGONAL
    )
