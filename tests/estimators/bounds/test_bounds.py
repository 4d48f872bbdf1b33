"""Every proved bound and exact value against enumeration."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special
from scipy.special import expit as sigma
from support import FAMILIES, NUMPY, enumerate_moments, make_model, make_setup, random_setup

from gradnoise.estimators import Quadratic
from gradnoise.estimators.bounds.exact import true_gradient
from gradnoise.estimators.bounds.quadrature import ERROR, loss_moments, slope_moments
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.models.rescaling import rescale
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.sampling import SCHEMES
from gradnoise.estimators.variational.bases import BASES

AXES = {
    "seed": st.integers(0, 10**6),
    "family": st.sampled_from(list(FAMILIES)),
    "sampling": st.sampled_from(["full", *SCHEMES]),
    "batch_size": st.integers(1, 3),
    "rescaled": st.booleans(),
    "entropy": st.booleans(),
}


def check(kind, d, nodes, rescaled, entropy, **options):
    estimator = "reparam" if entropy and options["base"] != "rademacher" else "energy"
    setup = random_setup(kind, 3, d, estimator=estimator, **options)
    if rescaled:
        setup = setup.but(model=rescale(setup.model).model)
    esn, variance, mean = enumerate_moments(setup, nodes)
    truth, result = {"esn": esn, "variance": variance}, theory(setup)
    if result.exact:
        assert result.exact == pytest.approx((esn, variance), rel=1e-7, abs=1e-9)
    if exact := true_gradient(setup):
        assert np.concatenate([exact[0], setup.family.unpack(np, exact[1]).ravel()]) == pytest.approx(
            mean, abs=1e-7
        )
    proved = [bound for bound in result.bounds if bound.status == "proved"]
    assert {bound.side for bound in proved} == {"lower", "upper"}
    for bound in proved:
        slack = (bound.value - truth[bound.of]) * (1 if bound.side == "upper" else -1)
        assert slack > -1e-7 * esn, bound
    return result


@settings(max_examples=150)
@given(d=st.integers(1, 3), base=st.sampled_from([*BASES]), particles=st.integers(1, 2), **AXES)
def test_linear_regression(d, **options):
    result = check("linear", d, 3, **options)
    local = [b.value for b in result.bounds if b.name.startswith("local") and b.of == "variance"]
    assert local == pytest.approx([result.exact.variance] * 2)


@settings(max_examples=150)
@given(
    shape=st.sampled_from([(1, 1), (2, 1), (1, 2)]),
    base=st.sampled_from([*BASES]),
    **AXES,
)
def test_logistic_regression(shape, **options):
    names = {bound.name for bound in check("logistic", shape[0], 90, particles=shape[1], **options).bounds}
    assert "local-floor" in names
    assert ("series-floor" in names) == (options["base"] == "gaussian")


@pytest.mark.parametrize("base", BASES)
def test_matrix_bound_and_theorem_7_are_attained_on_a_quadratic(base):
    rng = np.random.default_rng(0)
    setup = make_setup(
        Quadratic([1.0, 3.0, 10.0], [1, 0, -1]), rng.normal(size=3), rng.normal(size=(3, 3)), base=base
    )
    esn, variance, _ = enumerate_moments(setup, 3)
    values = {(bound.name, bound.of): bound.value for bound in theory(setup).bounds}
    assert values["matrix", "esn"] == pytest.approx(esn)
    assert values.get(("worst-case", "variance")) == (
        None if base == "exponential" else pytest.approx(variance)
    )


def test_scalar_bound_is_attained_on_a_round_quadratic():
    setup = make_setup(Quadratic([2.0, 2.0]), [1, -1], [[1, 0.5], [0.2, 1]], base="laplace")
    assert theory(setup).bounds[0][:4] == (
        "scalar",
        "upper",
        "esn",
        pytest.approx(enumerate_moments(setup)[0]),
    )


def test_optimal_matrix_sampling_minimises_the_matrix_bound():
    setup = random_setup("logistic", 30, 3)
    values = {
        scheme: next(b.value for b in theory(setup.but(sampling=scheme)).bounds if b.name == "matrix")
        for scheme in [*SCHEMES][1:]
    }
    assert min(values, key=values.get) == "optimal-matrix"


def test_each_row_is_as_smooth_as_its_matrix_says():
    rng = np.random.default_rng(0)
    model = make_model("logistic", 5 * rng.normal(size=(1, 3)), [1])
    y, z = rng.normal(size=(2, 1000, 3))
    change = model.gradient(model.arrays, y, None) - model.gradient(model.arrays, z, None)
    assert (
        np.linalg.norm(change, axis=1) <= np.linalg.norm((y - z) @ model.largest_hessian, axis=1) + 1e-12
    ).all()


@pytest.mark.parametrize(
    ("estimator", "base"), [("stl", "gaussian"), ("price", "gaussian"), ("taylor", "laplace")]
)
def test_the_rivals_are_exact_on_linear_regression(estimator, base):
    options = {"family": "triangular", "particles": 2, "sampling": "uniform", "batch_size": 3}
    setup = random_setup("linear", 8, 3, estimator=estimator, base=base, **options)
    result, profile = theory(setup), Profiler.of(setup, NUMPY).run(50_000)
    assert abs(profile.variance.value - result.exact.variance) < 4 * profile.variance.se
    assert abs(profile.esn.value - result.exact.esn) < 4 * profile.esn.se
    assert {bound.value for bound in result.bounds} == set(result.exact)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"estimator": "score"}, "score"),
        ({"estimator": "stl", "base": "laplace"}, "Gaussian base"),
        ({"noise": "sobol", "particles": 4}, "sobol"),
        ({"coordinates": "softplus", "family": "triangular"}, "softplus"),
    ],
)
def test_a_bound_is_shown_only_where_it_applies(options, cause):
    result = theory(random_setup("linear", 8, 3, **options))
    assert (result.bounds, result.exact) == ((), None)
    assert cause in result.note


@pytest.mark.parametrize("s", [0, 1e-8, 0.3, 0.5, 0.51, 1, 2.5, 7, 40, 1e3, 1e7])
def test_quadrature_error_is_below_what_the_bounds_allow_for(s):
    mu = np.array([0, 0.7, -4, 30, -1.3 * s, 3.1 * s, -8 * s])
    moments, losses = slope_moments(mu, np.full_like(mu, s), 3), loss_moments(mu, np.full_like(mu, s))
    for i, centre in enumerate(mu):

        def mean(h, centre=centre):
            steep = [(x - centre) / s for x in (-40, -10, -2, 0, 2, 10, 40)] if s else []
            edges = np.unique(np.clip([*range(-12, 13, 2), *steep], -12, 12))

            def integrand(t):
                return h(t, centre + s * t) * np.exp(-t * t / 2) / np.sqrt(2 * np.pi)

            return sum(integrate.fixed_quad(integrand, a, b, n=120)[0] for a, b in pairwise(edges))

        h = [mean(lambda t, eta, k=k: sigma(eta) * special.eval_hermitenorm(k, t)) for k in range(4)]
        k = [mean(lambda t, eta, k=k: sigma(eta) ** 2 * special.eval_hermitenorm(k, t)) for k in (0, 2)]
        line = h[0] + h[2] / 4, h[1] + h[3] / 6
        rho = mean(lambda t, eta, line=line: (t * t + 3) * (sigma(eta) - line[0] - line[1] * t) ** 2) ** 0.5
        assert [column[i] for column in moments] == pytest.approx([*h, *k, rho], abs=ERROR, rel=0)
        assert losses[0, i] == pytest.approx(mean(lambda t, eta: np.logaddexp(0, eta)), abs=ERROR * max(s, 1))
        assert losses[2, i] == pytest.approx(mean(lambda t, eta: sigma(eta) * sigma(-eta)), abs=ERROR)


@pytest.mark.parametrize("family", FAMILIES)
def test_local_bracket_holds_with_unscaled_features_and_a_zero_row(family):
    rng = np.random.default_rng(1)
    X = np.vstack([rng.normal(size=(20, 3)) * [1, 300, 1e5], np.zeros(3)])
    setup = make_setup(
        make_model("logistic", X, rng.integers(2, size=21)), [0.1, 0, 0], 0.1 * np.eye(3), family=family
    )
    esn = Profiler.of(setup, NUMPY).run(100_000).esn
    values = {bound.name: bound.value for bound in theory(setup).bounds if bound.of == "esn"}
    assert values["local-floor"] - 4 * esn.se < esn.value < values["tuned-ceiling"] + 4 * esn.se
    assert values["tuned-ceiling"] <= values["local-ceiling"] < 2 * esn.value
