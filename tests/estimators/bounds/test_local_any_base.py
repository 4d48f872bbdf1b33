"""The local bracket, the exact mean and the one-row ESN under the bases that are not Gaussian."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FAMILIES, NUMPY, base_nodes, enumerate_moments, make_model, make_setup, random_setup

from gradnoise.estimators import Estimator, Terms
from gradnoise.estimators.bounds.exact import true_gradient, true_gradient_error
from gradnoise.estimators.bounds.local import local_integrals
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.profiling.bias import profile_with_bias
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.variational.bases import BASES, GAUSSIAN, find_base
from gradnoise.estimators.variational.characteristic import UNIFORM, Characteristic
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare

OTHERS = [name for name in BASES if name != "gaussian"]
# The Gaussian again, but made to take the other bases' path. Its own path is then the truth.
DISGUISED = replace(
    GAUSSIAN,
    characteristic=Characteristic(
        lambda x: (np.exp(-x * x / 2), -x, x * x - 1, 3 * x - x**3),
        lambda x: np.exp(-x * x / 2),
        UNIFORM.norms,
    ),
)


def values(setup, of="variance"):
    return {bound.name: bound.value for bound in theory(setup).bounds if bound.of == of}


@pytest.mark.parametrize("name", [*OTHERS, "student-t:9", "student-t:12.7", "student-t:200"])
def test_a_characteristic_function_is_the_mean_that_it_stands_for(name):
    base = find_base(name)
    u, w = base_nodes(base, 1400 if name.startswith("student") else 300)
    x = np.array([0, 1e-9, 0.02, 0.03, -0.4, np.pi / np.sqrt(3), np.pi / 2, -2.5, 4])
    value, *ratios = base.characteristic.ratios(x)
    for order, found in enumerate([value, *(value * ratio for ratio in ratios)]):
        assert found == pytest.approx(np.exp(1j * x[:, None] * u) @ (w * (1j * u) ** order), abs=2e-8)
    grid = np.linspace(0, 50, 2001)
    envelope = base.characteristic.envelope(grid)
    assert (np.abs(base.characteristic.ratios(grid)[0]) <= envelope + 1e-12).all()
    assert (np.diff(envelope) <= 1e-15).all()


@pytest.mark.parametrize("name", OTHERS)
def test_no_sum_has_a_larger_moment_than_its_base_claims(name):
    base = BASES[name]
    u, w = base_nodes(base, 400)
    for p, norm in list(base.characteristic.norms.items())[:4]:
        for angle in (0, 0.3, np.pi / 4, -np.pi / 4):
            sums = np.cos(angle) * u[:, None] + np.sin(angle) * u
            assert (w @ np.abs(sums) ** p @ w) ** (1 / p) <= norm * (1 + 1e-6)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    d=st.integers(1, 9),
    scale=st.sampled_from([0, 1e-4, 1, 8, 40]),
    family=st.sampled_from(list(FAMILIES)),
    sampling=st.sampled_from(["full", "optimal-matrix"]),
)
def test_rademacher_against_all_of_its_signs(seed, d, scale, **options):
    setup = random_setup("logistic", 4, d, seed, base="rademacher", batch_size=2, **options)
    setup = setup.but(packed=scale * setup.packed)
    esn, variance, mean = enumerate_moments(setup)
    for of, truth in (("esn", esn), ("variance", variance)):
        found = values(setup, of)
        assert found["local-floor"] <= truth <= found["tuned-ceiling"] <= found["local-ceiling"]
    a, G = true_gradient(setup)
    error = np.concatenate([a, setup.family.unpack(np, G).ravel()]) - mean
    assert np.linalg.norm(error) <= true_gradient_error(setup) < 1e-5


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("base", OTHERS)
def test_the_floor_is_the_best_affine_fit_and_the_residuals_are_what_it_leaves(base, family):
    setup = random_setup("logistic", 4, 3, seed=2, base=base, family=family)
    x, w = base_nodes(setup.base, 72 if base != "uniform" else 20)
    u = np.stack(np.meshgrid(x, x, x, indexing="ij"), -1).reshape(-1, 3)
    chance, model = np.einsum("i,j,k->ijk", w, w, w).ravel(), setup.model
    z, design = setup.m + u @ setup.C.T, np.column_stack([np.ones(len(u)), u])

    def explained(target, weight):
        moments = design.T @ (chance * weight * target)
        return moments @ np.linalg.solve(design.T @ (design * (chance * weight)[:, None]), moments)

    g, weights = model.gradient(model.arrays, z, None), 1 + (u * u) @ setup.family.pattern(3).T
    integrals, dense = local_integrals(setup), 1 + (u * u).sum(1)
    assert integrals.projected_esn == pytest.approx(sum(map(explained, g.T, weights.T)), rel=1e-6)
    left = [chance @ (dense * slope**2) - explained(slope, dense) for slope in model.slope(z @ model.X.T).T]
    assert (integrals.residuals**2 >= left).all()
    assert integrals.residuals**2 == pytest.approx(left, abs=3e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("scale", [1, 1e2, 1e6])
def test_the_integrals_keep_their_error_with_unscaled_features_and_a_zero_row(scale, family):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(40, 12)) * np.geomspace(scale**0.7, scale, 12), np.zeros(12)])
    model = make_model("logistic", X, rng.integers(2, size=41))
    C = 0.3 * np.eye(12) + 0.05 * rng.normal(size=(12, 12))
    setup = make_setup(model, rng.normal(size=12), C, family=family, sampling="uniform", batch_size=5)
    truth, disguised = local_integrals(setup), setup.but(base=DISGUISED)
    found = local_integrals(disguised)
    assert type(found) is not type(truth)
    assert np.hypot(*map(np.linalg.norm, map(np.subtract, found.mean, truth.mean))) < found.mean_error
    assert found.one_row == pytest.approx(truth.one_row, rel=1e-7)
    tight, wide = values(setup), values(disguised)
    assert 0.999 * tight["local-floor"] < wide["local-floor"] <= tight["local-floor"]
    assert tight["local-ceiling"] <= wide["local-ceiling"] < 1.01 * tight["local-ceiling"]


@pytest.mark.parametrize("base", OTHERS)
def test_on_real_data_the_bracket_is_narrow_and_holds_the_measurement(base):
    setup = prepare(Config.of("breast-cancer", at="fit", estimator="energy")).setup.but(base=BASES[base])
    found, (value, se) = values(setup), Profiler.of(setup, NUMPY).run(8192).variance
    assert found["local-floor"] < value + 3 * se
    assert value < found["tuned-ceiling"] < 3 * found["local-floor"]


@pytest.mark.parametrize("base", OTHERS)
def test_the_bias_test_has_an_exact_reference(base):
    def terms(draws):
        g = 1.05 * draws.gradient(draws.z)
        return Terms(g, g)

    setup = random_setup("logistic", 30, 3, base=base)
    for each, biased in ((setup, False), (setup.but(estimator=Estimator("wrong", terms, ())), True)):
        bias = profile_with_bias(Profiler.of(each, NUMPY), 40_000).bias
        assert (bias.reference, bias.detected) == ("exact", biased)


@pytest.mark.filterwarnings("ignore:Base .* has no eighth moment")
@pytest.mark.parametrize(
    ("base", "rows", "scale", "cause"),
    [
        ("rademacher", 50, 1e7, "standardize=True"),
        ("student-t:4.5", 50, 1, "degrees of freedom"),
        ("student-t:1000", 5, 1, "up to 200 degrees of freedom"),
        ("laplace", 20_001, 1, "up to 20,000 rows, and there are 20,001"),
    ],
)
def test_where_the_error_cannot_be_held_the_bracket_is_left_out_with_the_reason(base, rows, scale, cause):
    setup = random_setup("logistic", rows, 20, base=base)
    setup = setup.but(packed=scale * setup.packed)
    result = theory(setup)
    assert {"scalar", "local-floor"} & {bound.name for bound in result.bounds} == {"scalar"}
    assert cause in result.note
    assert true_gradient(setup) is None


def test_the_smoothness_bounds_do_not_depend_on_whether_the_mean_is_known():
    setup = random_setup("logistic", 9, 3, base="laplace", particles=2)
    without = setup.but(base=replace(setup.base, characteristic=None))
    assert set(theory(without).bounds) < set(theory(setup).bounds)
