"""Poisson regression."""

import numpy as np
import pytest
from scipy import stats
from support import enumerate_moments, gradient_at, make_model, one_draw, random_setup

from gradnoise.datasets import InputError, InputWarning, load
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.bounds.exact import true_gradient
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.fitting.elbo import Elbo
from gradnoise.estimators.models.evaluation import Evaluator
from gradnoise.estimators.models.rescaling import rescale
from gradnoise.estimators.variational.bases import GAUSSIAN
from gradnoise.estimators.variational.families import DENSE
from gradnoise.reports import measure


def test_the_energy_is_that_of_scipys_densities():
    rng = np.random.default_rng(0)
    X, y, z = rng.normal(size=(9, 2)), rng.integers(7, size=9), rng.normal(size=2)
    expected = stats.poisson.logpmf(y, np.exp(X @ z)).sum() + stats.norm.logpdf(z, 0, np.sqrt(2)).sum()
    assert Evaluator(make_model("poisson", X, y)).energies(z[None]) == pytest.approx([-expected])


@pytest.mark.parametrize("sampling", ["full", "uniform"])
@pytest.mark.parametrize("estimator", ["reparam", "score", "price"])
@pytest.mark.slow
def test_the_backends_agree_after_rescaling_too(estimator, sampling):
    plain = random_setup("poisson", 9, 3, estimator=estimator, sampling=sampling, batch_size=4, particles=2)
    for setup in (plain, plain.but(model=rescale(plain.model).model)):
        noise = one_draw(setup)
        first, *others = (
            gradient_at(setup, find_backend(name), *noise) for name in ("numpy", "jax", "torch")
        )
        for other in others:
            assert np.concatenate(other, None) == pytest.approx(np.concatenate(first, None), rel=1e-9)


def test_the_mean_gradient_and_the_elbo_are_exact_and_rescaling_keeps_the_elbo():
    setup = random_setup("poisson", 5, 2, estimator="reparam")
    assert np.concatenate(true_gradient(setup), None) == pytest.approx(enumerate_moments(setup, 60)[2])
    x, w = np.polynomial.hermite_e.hermegauss(50)
    u, chance = np.stack(np.meshgrid(x, x), -1).reshape(-1, 2), np.outer(w, w).ravel() / (2 * np.pi)
    expected = Elbo(setup.model, GAUSSIAN, DENSE).expected(setup.point).energy
    assert expected == pytest.approx(
        (chance @ Evaluator(setup.model, 512).energies(setup.m + u @ setup.C.T), 0)
    )
    rescaled = rescale(setup.model)
    inside = Elbo(rescaled.model, GAUSSIAN, DENSE).at(setup.point)
    assert inside == pytest.approx(Elbo(setup.model, GAUSSIAN, DENSE).at(rescaled.restore(setup.point)))


def test_it_has_the_series_bracket_and_no_bound_from_smoothness():
    result = measure("synthetic", model="poisson", at="fit", backend="numpy")
    values = {bound.name: bound.value for bound in result.bounds if bound.of == "variance"}
    assert set(values) == {"series-floor", "series-ceiling"}
    assert [*values.values()] == pytest.approx([result.variance.value] * 2, abs=4 * result.variance.se)
    assert values["series-ceiling"] < 1.001 * values["series-floor"]
    assert (result.bias.reference, result.bias.detected, result.fit.converged) == ("exact", False, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sampling": "proportional"}, "smoothness"),
        ({"at": "step:3"}, "smoothness"),
        ({"base": "student-t:10"}, "has no mean"),
    ],
)
def test_what_needs_smoothness_or_light_tails_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        measure("synthetic", model="poisson", rows=20, dim=2, **options)


def test_a_rate_that_overflows_has_no_bracket():
    setup = random_setup("poisson", 5, 2)
    result = theory(setup.but(packed=1e3 * setup.packed))
    assert (result.bounds, "overflows" in result.note) == ((), True)


def test_counts_are_read_as_linear_with_a_hint(recwarn):
    X, counts = np.arange(10.0)[:, None], np.array([0, 2, 5, 1, 3] * 2)
    with pytest.warns(InputWarning, match="model='poisson'"):
        assert load(X, counts).model == "linear"
    for y, model in ((counts, "linear"), (counts, "poisson"), (counts + 0.5, None), (counts + 1990, None)):
        assert load(X, y, model=model).y.tolist() == y.tolist()
    assert not recwarn


@pytest.mark.parametrize(
    ("y", "cause"), [([1, -2, 3], "is -2 at"), ([1, 2, 2.5], "is 2.5 at"), (["a", "b", "a"], "labels")]
)
def test_a_poisson_target_must_be_counts(y, cause):
    with pytest.raises(InputError, match=cause):
        load(np.arange(3.0)[:, None], y, model="poisson")
