"""A regression without d × d matrices, dense or sparse, against the same one with them."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from support import NUMPY, gradient_at, make_setup, one_draw

from gradnoise.datasets import Dataset, InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.bounds import series
from gradnoise.estimators.bounds.exact import true_gradient
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.fitting.optimum import optimum
from gradnoise.estimators.models import gram
from gradnoise.estimators.models.gram import Gram, MatrixFreeGram
from gradnoise.estimators.models.likelihoods import LIKELIHOODS, regression
from gradnoise.estimators.models.prior import Prior
from gradnoise.reports import measure
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.problems import find_problem

KINDS = ("linear", "logistic", "poisson")


def three_forms(kind, n=9, d=6, **options):
    """Make a setup with matrices, and a dense and a sparse one without. One row and one column are empty."""
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.5) * 0.7
    X[2], X[:, 3] = 0, 0
    y = rng.normal(size=n) if kind == "linear" else rng.integers(2, size=n).astype(float)
    m, C = 0.4 * rng.normal(size=d), np.diag(rng.uniform(0.2, 0.7, d)) + 0.1 * np.tri(d, k=-1)
    forms = (X.copy(), Gram), (X.copy(), MatrixFreeGram), (sparse.csr_array(X), MatrixFreeGram)
    build, prior = LIKELIHOODS[kind].build, Prior.isotropic(2.0, d)
    return [make_setup(build(each, y, prior, 0.5, form), m, C, **options) for each, form in forms]


def values(known):
    return {(bound.name, bound.of): bound.value for bound in known.bounds}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", ["diagonal", "low-rank:2"])
@pytest.mark.parametrize("estimator", ["reparam", "stl", "taylor", "price"])
@pytest.mark.parametrize("batch", [{}, {"sampling": "uniform", "batch_size": 3, "particles": 2}])
def test_the_series_bracket_is_the_same(kind, family, estimator, batch):
    full, *free = three_forms(kind, estimator=estimator, family=family, **batch)
    expected = {key: value for key, value in values(theory(full)).items() if "series" in key[0]}
    for setup in free:
        known = theory(setup)
        if estimator == "stl" and family != "diagonal":
            assert not known.bounds
            assert "need a d × d matrix" in known.note
        else:
            assert {key: values(known)[key] for key in expected} == pytest.approx(
                expected, rel=1e-7, abs=1e-8
            )


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_it_is_the_same_over_several_tiles_of_rows(kind):
    full, *free = (values(theory(each)) for each in three_forms(kind, n=300, d=12, family="low-rank:2"))
    for found in free:
        for name in ("series-floor", "series-ceiling", "scalar"):
            assert found[name, "esn"] == pytest.approx(full[name, "esn"], rel=1e-7)


@pytest.mark.parametrize("base", ["uniform", "exponential"])
@pytest.mark.parametrize("family", ["diagonal", "low-rank:2"])
@pytest.mark.parametrize("sampling", ["full", "optimal-matrix", "optimal-scalar", "proportional"])
def test_linear_regression_stays_exact_on_any_base_and_scheme(base, family, sampling):
    base = base if family == "diagonal" else "gaussian"
    full, *free = map(theory, three_forms("linear", base=base, family=family, sampling=sampling))
    for known in free:
        assert known.exact == pytest.approx(full.exact, rel=1e-8)
        for key in (("scalar", "esn"), ("convexity-floor", "variance")):
            assert values(known)[key] == pytest.approx(values(full)[key], rel=1e-7)
        assert all((b.value >= getattr(full.exact, b.of)) == (b.side == "upper") for b in known.bounds)
        assert "matrix and local bounds are left out" in known.note


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", ["diagonal", "low-rank:2"])
def test_the_true_gradient_and_the_optimum_are_the_same(kind, family):
    full, *free = three_forms(kind, estimator="reparam", family=family)
    best = optimum(full.model, full.base, full.family)
    for setup in free:
        for found, expected in zip(true_gradient(setup), true_gradient(full), strict=True):
            assert found == pytest.approx(expected, abs=1e-10)
        assert setup.model.mode == pytest.approx(full.model.mode, abs=1e-10)
        if family == "diagonal":  # a low-rank ELBO has several peaks
            fit = optimum(setup.model, setup.base, setup.family)
            assert fit.converged
            assert fit.elbo.value == pytest.approx(best.elbo.value, abs=1e-7)


@pytest.mark.parametrize("backend", ["numpy", "jax", "torch"])
@pytest.mark.parametrize("sampling", ["full", "uniform"])
@pytest.mark.parametrize(
    ("kind", "estimator"),
    [("poisson", "reparam"), ("linear", "score"), ("logistic", "taylor"), ("poisson", "joint")],
)
def test_sparse_gradients_are_the_dense_ones(backend, sampling, kind, estimator):
    options = {"sampling": sampling, "batch_size": 4, "particles": 3}
    full, _, free = three_forms(kind, estimator=estimator, family="diagonal", **options)
    draw = one_draw(full)
    found = gradient_at(free, find_backend(backend), *draw)
    for part, expected in zip(found, gradient_at(full, NUMPY, *draw), strict=True):
        assert part == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("rows", [1, 40, 300])
def test_the_norm_by_iteration_is_the_largest_eigenvalue_rounded_up(rows):
    rng = np.random.default_rng(rows)
    X, weights = rng.normal(size=(rows, 90)), rng.random(rows) * 1e-200
    exact = np.linalg.eigvalsh(X.T @ (weights[:, None] * X))[-1]
    assert 1 - 1e-13 < MatrixFreeGram(X, weights).norm() / exact < 1 + 1e-8
    assert MatrixFreeGram(X, 0 * weights).norm() == 0


@pytest.mark.parametrize(
    ("form", "storage"), [(Gram, np.array), (MatrixFreeGram, np.array), (MatrixFreeGram, sparse.csr_array)]
)
def test_either_form_of_the_operator_acts_as_its_matrix(form, storage):
    rng = np.random.default_rng(0)
    X, weights, V = rng.normal(size=(9, 5)), rng.random(9), rng.normal(size=(5, 2))
    operator, matrix = form(storage(X), weights), X.T @ np.diag(weights) @ X
    solution = operator.solve(Prior.isotropic(0.5, 5), V[:, 0])
    assert (matrix + 2 * np.eye(5)) @ solution == pytest.approx(V[:, 0], abs=1e-5)
    assert operator.times(V) == pytest.approx(matrix @ V)
    assert operator.diagonal() == pytest.approx(np.diag(matrix))
    assert operator.norm() == pytest.approx(np.linalg.norm(matrix, 2))
    assert ("matrix" in vars(operator)) == (form is Gram)
    assert operator.matrix == pytest.approx(matrix)


@pytest.mark.parametrize(("family", "limit"), [("low-rank:2", 512), ("diagonal", 1024), ("dense", 8193)])
def test_the_budget_gives_each_family_its_documented_limit(family, limit):
    below, beyond = (find_problem(Config(wide_data(d - 1), family=family)).model for d in (limit, limit + 1))
    assert (below.gram_form, beyond.gram_form) == (Gram, MatrixFreeGram)


def test_what_is_left_out_has_a_note(monkeypatch):
    monkeypatch.setattr(series, "MOST_SPARSE_PRODUCTS", 10)
    monkeypatch.setattr(gram, "MOST_ITERATIONS", 1)
    setup = three_forms("logistic", family="diagonal")[2]
    known = theory(setup)
    assert not known.bounds
    assert "up to 10 such pairs" in known.note
    assert "the mode was not found" in known.note
    assert optimum(setup.model, setup.base, setup.family).converged


def wide_data(columns, rows=60, kind="logistic"):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=10 / columns, format="csr", rng=rng)
    return Dataset("wide", X, rng.integers(2, size=rows), kind, tuple(f"x{i}" for i in range(columns)), "y")


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_fifty_thousand_columns_are_measured_within_the_bracket(kind):
    data = wide_data(50_000, kind=kind)
    tracemalloc.start()
    result = measure(data, family="diagonal", draws=256, intercept=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    low, high = (values(result)[f"series-{end}", "variance"] for end in ("floor", "ceiling"))
    assert high < 1.01 * low
    assert abs(result.variance.value - low) < 5 * result.variance.se
    assert not result.bias.detected
    assert peak < 200e6
    assert result.options["backend"] == "numpy"


def test_the_form_depends_on_the_values_and_the_family_and_not_on_the_storage(tmp_path):
    data = wide_data(1100)
    np.save(file := tmp_path / "dense.npy", np.column_stack([data.X.toarray(), data.y]))
    free, full, again = (
        find_problem(Config(str(file), family=f)).model for f in ("diagonal", "dense", "diagonal")
    )
    assert (free.sparse, full.sparse, again.sparse) == (True, False, True)
    assert np.array_equal(free.X.toarray(), full.X)
    assert np.array_equal(regression(data).X, full.X)


def test_sparse_data_are_not_made_dense_past_the_limit():
    with pytest.raises(
        InputError, match=r"40,000 rows × 8,000 features, which would be made dense.*diagonal"
    ):
        regression(wide_data(8000, rows=40_000))
