"""The series bracket: that it holds, how narrow it gets, and where it is left out."""

import os
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import special
from support import FAMILIES, NUMPY, enumerate_moments, make_model, make_setup, random_setup

from gradnoise.estimators.bounds import pair_sums, series, series_rows
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.models.likelihoods.logistic_series import logistic_series
from gradnoise.estimators.models.rescaling import rescale
from gradnoise.estimators.models.slope_series import ERROR
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.sampling import SCHEMES
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare

COVERED = ["energy", "reparam", "stl", "taylor", "price"]


def ends(setup, of="variance"):
    values = {bound.name: bound.value for bound in theory(setup).bounds if bound.of == of}
    return values["series-floor"], values["series-ceiling"]


def normal_nodes(steps=(), widths=()):
    """A rule for the standard normal, with panels that narrow towards each step."""
    near = [step + width * x for step, width in zip(steps, widths, strict=True) for x in range(-40, 41, 2)]
    edges = np.unique(np.clip([*np.linspace(-14, 14, 113), *near], -14, 14))
    x, w = np.polynomial.legendre.leggauss(24)
    t = np.concatenate([a + (b - a) * (x + 1) / 2 for a, b in pairwise(edges)])
    return t, np.outer(np.diff(edges) / 2, w).ravel() * np.exp(-t * t / 2) / np.sqrt(2 * np.pi)


@settings(max_examples=260)
@given(
    kind=st.sampled_from(["logistic", "logistic", "linear", "poisson"]),
    shape=st.sampled_from([(1, 1), (2, 1), (2, 1), (1, 2)]),
    rescaled=st.booleans(),
    degree=st.sampled_from([2, 3, 16]),
    seed=st.integers(0, 10**6),
    estimator=st.sampled_from(COVERED),
    family=st.sampled_from(list(FAMILIES)),
    sampling=st.sampled_from(["full", "full", *SCHEMES]),
    batch_size=st.integers(1, 2),
)
def test_the_bracket_holds_at_any_degree(kind, shape, rescaled, degree, **options):
    assume(kind != "poisson" or not SCHEMES[options["sampling"]].scores)
    setup = random_setup(kind, 3, shape[0], particles=shape[1], **options)
    if rescaled:
        setup = setup.but(model=rescale(setup.model).model)
    esn, variance, _ = enumerate_moments(setup, {"linear": 3, "poisson": 70, "logistic": 180}[kind])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(series, "DEGREES", (degree,))
        for of, truth in (("esn", esn), ("variance", variance)):
            floor, ceiling = ends(setup, of)
            assert floor - 1e-9 * esn <= truth <= ceiling + 1e-9 * esn
            assert degree < 16 or kind == "poisson" or ceiling - floor <= 1e-3 * esn
        exact = theory(setup).exact
    assert (exact is not None) == (kind == "linear" or setup.share == 1)
    assert exact is None or exact == pytest.approx((esn, variance), abs=1e-8 * esn)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("estimator", COVERED[1:])
def test_three_steep_dimensions_need_a_higher_degree_and_get_it(family, estimator):
    setup = random_setup("logistic", 5, 3, seed=4, family=family, estimator=estimator)
    setup = setup.but(packed=2.5 * setup.packed)
    floor, ceiling = ends(setup)
    assert floor * (1 - 1e-4) <= enumerate_moments(setup, 56)[1] <= ceiling * (1 + 1e-4)
    assert ceiling <= 1.01 * floor


@pytest.mark.parametrize("family", FAMILIES)
def test_the_sums_in_tiles_are_those_of_whole_matrices(family):
    rng = np.random.default_rng(0)
    n, d = 2 * pair_sums.TILE + 5, 19
    X, c, b = rng.normal(size=(n, d)), rng.normal(size=(n, d)), rng.normal(size=(8, n))
    c /= np.linalg.norm(c, axis=1, keepdims=True)
    P, R, expected = FAMILIES[family].pattern(d), c @ c.T, np.zeros(4)
    free = (P * X[:, :, None] * c[:, None, :]).reshape(n, -1)
    for k in range(2, 6):
        expected += (
            b[k] @ (X @ X.T * R**k) @ b[k],
            b[k] @ (X * P.sum(1) @ X.T * R**k) @ b[k],
            np.sqrt((k + 1) * (k + 2)) * b[k + 2] @ (X * (c * c @ P.T) @ X.T * R**k) @ b[k],
            k * b[k] @ (free @ free.T * R ** (k - 1)) @ b[k],
        )
    assert pair_sums.pair_sums(X, c, b, FAMILIES[family]) == pytest.approx(expected, rel=1e-10)
    assert FAMILIES[family].outer_products(X, c)(X[:7], c[:7]) == pytest.approx(free @ free[:7].T)


@pytest.mark.parametrize("degree", [16, 256])
@pytest.mark.parametrize("s", [0, 1e-8, 0.3, 1, 2.5, 7, 40, 1e3, 1e7])
def test_the_coefficients_and_tails_are_within_their_stated_errors(s, degree):
    mu = np.array([0, 0.7, -4, 30, 1e9, -1.3 * s, 3.1 * s, -8 * s])
    found = logistic_series(mu, np.full_like(mu, s), degree)
    for row, centre in enumerate(mu):
        t, w = normal_nodes([-centre / s], [1 / s]) if s else normal_nodes()
        psi, hermite = special.expit(centre + s * t), [np.ones_like(t), t]
        for k in range(1, degree + 2):
            hermite.append((t * hermite[k] - np.sqrt(k) * hermite[k - 1]) / np.sqrt(k + 1))
        H = np.array(hermite)
        b = H @ (w * psi)
        assert np.linalg.norm(b - [found.mean[row], *found.coefficients[1:, row]]) < ERROR / 2
        for cut in (1, 9):
            rest = psi - b[: cut + 1] @ H[: cut + 1]
            slope = s * psi * (1 - psi) - (np.sqrt(np.arange(1, cut + 1)) * b[1 : cut + 1]) @ H[:cut]
            errors = found.tail(cut)[:, row] - np.array([rest, t * rest, slope]) ** 2 @ w
            assert (np.abs(errors) < found.tail_error(cut)[:, row]).all()


@pytest.mark.parametrize("estimator", COVERED)
@pytest.mark.parametrize("scale", [30, 1e5])
def test_unscaled_features_leave_a_bracket_that_holds_and_says_that_it_is_wide(scale, estimator):
    model = make_model("logistic", [[scale], [-0.3 * scale], [0], [1]], [1, 1, 0, 0])
    setup = make_setup(model, [0.2], [[0.7]], estimator)
    variance = enumerate_moments(setup, nodes=normal_nodes([-0.2 / 0.7], [1 / (0.7 * scale)]))[1]
    floor, ceiling = ends(setup)
    assert floor <= variance <= ceiling
    assert (ceiling > 1.01 * floor) == ("stopped at degree 256" in theory(setup).note)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_q_with_no_spread_has_the_variance_of_its_outer_product(family):
    setup = random_setup("logistic", 9, 3, family=family).but(packed=np.zeros(FAMILIES[family].free(3).shape))
    g = setup.model.gradient(setup.model.arrays, setup.m[None], None)[0]
    assert ends(setup) == pytest.approx([FAMILIES[family].pattern(3).sum(1) @ g**2] * 2, rel=1e-8)
    assert not theory(setup).note


@pytest.mark.parametrize("estimator", COVERED[1:])
def test_the_profiler_agrees_with_the_bracket_on_batches_and_particles(estimator):
    options = {"sampling": "without-replacement", "batch_size": 32, "particles": 3, "family": "triangular"}
    setup = prepare(Config.of("breast-cancer", at="midway", estimator=estimator, **options)).setup
    profile = Profiler.of(setup, NUMPY).run(8192)
    for of in ("esn", "variance"):
        value, se = getattr(profile, of)
        assert ends(setup, of) == pytest.approx((value, value), abs=4 * se)
        assert se < 0.03 * value


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("data", ["breast-cancer", "australian", "ionosphere", "sonar"])
def test_real_data_are_bracketed_to_one_percent(data, family):
    if data != "breast-cancer" and not os.environ.get("GRADNOISE_DATA"):
        pytest.skip("The paper's data are not here.")
    for at in ("start", "midway", "fit"):
        for estimator in COVERED[1:]:
            floor, ceiling = ends(prepare(Config.of(data, at=at, family=family, estimator=estimator)).setup)
            assert floor < ceiling <= 1.01 * floor


def test_past_the_size_limit_the_local_bracket_stays_and_a_note_says_why():
    setup = random_setup("logistic", series.MOST_ROWS + 1, 2)
    result = theory(setup)
    names = {bound.name for bound in result.bounds}
    assert "local-floor" in names
    assert "series-floor" not in names
    assert "up to 20,000 rows, and there are 20,001" in result.note
    assert "up to 4,472 rows" in series.series_refusal(
        make_model("logistic", np.ones((4473, 1000)), [0] * 4473)
    )


def test_the_sums_are_shared_at_one_point_and_not_between_points(monkeypatch):
    calls = []
    monkeypatch.setattr(
        series_rows, "pair_sums", lambda *given: calls.append(1) or pair_sums.pair_sums(*given)
    )
    setup = random_setup("logistic", 20, 3, estimator="reparam")
    first = ends(setup)
    ends(setup.but(sampling="uniform", batch_size=4, particles=2))
    assert len(calls) == 1
    assert ends(setup.but(m=-setup.m)) != first
    assert ends(setup) == first
    assert len(calls) == 2


def test_a_wide_bracket_is_not_called_an_exact_value():
    model = make_model("logistic", [[1e4], [-2e4]], [1, 0], prior_variance=1.0)
    result = theory(make_setup(model, [10.0], [[1.0]], "price", sampling="uniform"))
    assert result.exact is None
    assert result.floor <= 1  # the prior's gradient alone has a variance of 1


def test_a_variance_below_the_integrals_error_is_not_blamed_on_the_degree():
    setup = random_setup("logistic", 50, 3, estimator="taylor")
    note = theory(setup.but(packed=1e-5 * setup.packed)).note
    assert "too small beside the error" in note
    assert "degree" not in note
