"""The diagonal and low-rank families, in so many dimensions that a d × d array could not be made."""

import json
import tracemalloc

import numpy as np
import pytest
from support import NUMPY

from gradnoise.datasets import InputError
from gradnoise.estimators import Constants, from_gradient, from_jax, from_numpy, from_torch
from gradnoise.estimators.fitting.elbo import Elbo
from gradnoise.estimators.memory_budget import largest_dimension
from gradnoise.estimators.models.layout import ArrayLayout
from gradnoise.estimators.profiling.groups import group_sizes
from gradnoise.estimators.profiling.moments import Estimate, PooledErrors
from gradnoise.estimators.profiling.profiler import NonFiniteGradient, Profiler
from gradnoise.estimators.profiling.reducers.plain import RunningReducer
from gradnoise.estimators.sources.source import Group
from gradnoise.estimators.variational.bases import GAUSSIAN
from gradnoise.estimators.variational.families import find_family
from gradnoise.estimators.variational.point import Point
from gradnoise.reports import Fitted, measure
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare

D = 100_000
WIDE = largest_dimension() + 1


def gaussian(d, **options):
    """Independent coordinates with mean 1, and their precisions."""
    h = np.linspace(1, 4, d)
    return from_numpy(lambda z: -(h * (z - 1) ** 2).sum() / 2, lambda z: h * (1 - z), d, **options), h


@pytest.fixture(scope="module")
def large():
    return gaussian(D)


def test_the_variance_is_exact_and_every_output_is_small(large, tmp_path):
    (model, h), s = large, np.full(D, 0.5)
    s[77] = 20
    np.savez(tmp_path / "q.npz", m=np.ones(D), s=s)
    result = measure(model, family="diagonal", at=tmp_path / "q.npz", draws=64)
    for found, exact in ((result.variance_m, (h * s) @ (h * s)), (result.variance_C, 2 * (h * s) @ (h * s))):
        assert abs(found.value - exact) < 4 * found.se < 0.02 * exact
    assert "The noisiest parameter is z[77]." in str(result)
    assert result.parameters.shape == (D, 11) and result.sites.loc["z", "noisiest"] == "z[77]"
    printed = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert len(printed["parameters"]) == 1000 and printed["parameters"][0]["name"] == "z[77]"
    assert "noisiest 1,000 of 100,000" in printed["parameters_note"]


@pytest.mark.parametrize("family", ["diagonal", "low-rank:2"])
def test_long_gradients_have_the_moments_of_their_own_noise(large, family):
    model, h = large
    setup = prepare(Config(model, family=family)).setup
    profiler = Profiler.of(setup, NUMPY)
    sizes = group_sizes(9)
    u = np.concatenate(
        [profiler.source.inputs(Group(0, i, 0, size))(size).values for i, size in enumerate(sizes)]
    )[:, 0]
    g = h * (0.1 * u[:, :D] - 1)
    in_C = (g * u[:, :D]).var(0, ddof=1) + sum((g * f[:, None]).var(0, ddof=1) for f in u[:, D:].T)
    profile = profiler.run(9)
    assert isinstance(profiler.reducer, RunningReducer)
    np.testing.assert_allclose(profile.by_coordinate[[0, 2]], [g.var(0, ddof=1), in_C], rtol=1e-9)
    np.testing.assert_allclose(profile.mean[0], g.mean(0), rtol=1e-12)


def test_memory_does_not_grow_with_the_draws():
    profiler = Profiler.of(prepare(Config(gaussian(WIDE)[0], family="diagonal")).setup, NUMPY)
    profiler.block = 2
    tracemalloc.start()
    profiler.run(512)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * WIDE * 8  # a vector from each of the 64 groups would take twice this


@pytest.mark.parametrize(("length", "groups", "scale"), [(3, 600, 1.0), (5000, 7, 1.0), (5000, 7, 1e200)])
def test_pooled_errors_are_those_of_all_the_groups(length, groups, scale):
    random, pooled = np.random.default_rng(0), PooledErrors()
    counts, values = random.integers(2, 9, groups), 100 + random.random((groups, length))
    for count, row in zip(counts.tolist(), values, strict=True):
        pooled.add(count, scale * row)
    squares = counts @ (values - np.average(values, axis=0, weights=counts)) ** 2
    np.testing.assert_allclose(pooled.errors() / scale, np.sqrt(squares / (groups - 1) / counts.sum()))


@pytest.mark.parametrize(("library", "wrap"), [("jax", from_jax), ("torch", from_torch)])
def test_a_framework_makes_no_hessian_to_try_a_model(library, wrap):
    pytest.importorskip(library)
    model = wrap(lambda z: -(z * z).sum() / 2, D)
    assert model.has_hessian and model.width < 4 * D
    value, se = measure(model, family="diagonal", draws=16).variance
    assert abs(value - 0.03 * D) < 5 * se


def test_a_finished_gradient_and_constants_need_no_matrix():
    model, h = gaussian(2 * D, constants=Constants(4.0, 1.0, np.ones(2 * D)))

    def gradient(m, s, seed):
        u = np.random.default_rng(seed).standard_normal(len(m))
        return h * (m + s * u - 1), h * (m + s * u - 1) * u - 1 / s

    setup = prepare(Config(model, family="diagonal", estimator=from_gradient(gradient))).setup
    assert Profiler.of(setup, NUMPY).run(8).variance_m.value == pytest.approx(0.01 * h @ h, rel=0.01)


def test_a_gradient_that_is_not_finite_is_explained():
    model = from_numpy(lambda z: -(z * z).sum() / 2, lambda z: -z * (np.nan if z[0] > 9 else 1), D)
    at = {"m": np.full(D, 10.0), "s": np.full(D, 1e-3)}
    with pytest.raises(NonFiniteGradient, match=r"gradient of the model is NaN.* all of \d+ draws"):
        measure(model, family="diagonal", at=at, draws=8)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"family": "dense"}, "The dense family holds a d × d matrix.* Use family='diagonal'"),
        ({"family": "triangular", "at": "fit"}, "limit is 8,193 dimensions, and the model has 100,000"),
        ({"family": "low-rank:1000"}, "Use a rank of 671 or less"),
        ({"estimator": "taylor"}, "taylor makes d × d Hessians"),
        ({"estimator": "measure-valued"}, "at 3d points at once"),
        ({"noise": "sobol", "particles": 2}, "at most 21,201 dimensions"),
        ({"rescale": True}, "rescale=True makes a d × d matrix"),
        ({"at": "step:3"}, "Use at='adam:N'"),
        ({"at": (np.zeros(D), np.eye(2))}, r"needs m and s of shape \(100000,\)\. "),
    ],
)
def test_what_needs_a_matrix_is_refused(large, options, said):
    with pytest.raises(InputError, match=said):
        measure(large[0], **{"family": "diagonal"} | options)


def test_a_diagonal_point_makes_its_matrix_only_on_request():
    found = Fitted(Point.start(find_family("diagonal"), 1100), Estimate(0.0, 0.0), 1, 1.0, "numpy")
    assert [*found.arrays] == ["m", "s"] and "C" not in vars(found.point)
    assert found.C.shape == (1100, 1100)
    assert "parameters_note" not in measure("quadratic", dim=2, draws=4).to_dict()
    by_vector, by_matrix = (
        prepare(Config("quadratic", dim=2, family="diagonal", at={"m": [0, 1], **scale})).setup.packed
        for scale in ({"s": [2, 3]}, {"C": np.diag([2, 3])})
    )
    assert by_vector.tolist() == by_matrix.tolist() == [2, 3]


@pytest.mark.parametrize("family", ["dense", "triangular"])
def test_the_arrays_of_a_diagonal_fit_are_a_point_of_the_full_families(family):
    fit = measure("quadratic", dim=3, family="diagonal", at="fit", draws=4).fit
    setup = prepare(Config("quadratic", dim=3, family=family, at=fit.arrays)).setup
    assert np.array_equal(setup.C, fit.C)


def test_the_optimum_is_exact_and_has_no_matrix(monkeypatch):
    monkeypatch.setattr("gradnoise.estimators.fitting.elbo.MOST_NOISE", 0)  # for the fewest draws
    model, h = gaussian(WIDE)
    found = measure(model, family="diagonal", at="fit", draws=8).fit
    assert found.converged and [*found.arrays] == ["m", "s"]
    np.testing.assert_allclose([found.m, found.arrays["s"]], [np.ones(WIDE), h**-0.5], atol=0.01)
    assert found.elbo.value == pytest.approx(np.log(2 * np.pi / h).sum() / 2, abs=0.01)
    assert len(found.summary) == WIDE and len(found.to_dict()["summary"]) == 1000
    with pytest.raises(InputError, match="Use `arrays`, which has m and s"):
        found.C  # noqa: B018


def test_the_sampled_elbo_of_a_low_rank_q_holds_few_draws(large, monkeypatch):
    monkeypatch.setattr("gradnoise.estimators.fitting.elbo.MOST_NOISE", 0)
    (model, h), family = large, find_family("low-rank:2")
    objective = Elbo(model, GAUSSIAN, family)
    expected = objective.expected(Point.start(family, D))
    assert objective.u.shape == (32, D + 2)
    assert expected.energy.value == pytest.approx(1.01 * h.sum() / 2, rel=1e-7)
    np.testing.assert_allclose([expected.m, expected.C[:, 0]], [-h, 0.1 * h], rtol=1e-5)
    np.testing.assert_allclose(expected.C[:, 1:], 0, atol=1e-5)


def test_an_entry_has_one_name_alone_and_among_all():
    masks = {"a": np.ones((), bool), "none": np.zeros(2, bool), "b": np.array([[1, 0], [1, 1]], bool)}
    layout = ArrayLayout(masks)
    assert layout.names() == [*map(layout.name, range(4))] == ["a", "b[0, 0]", "b[1, 0]", "b[1, 1]"]
    assert (layout.sites, layout.site_numbers.tolist()) == (["a", "b"], [0, 1, 1, 1])
