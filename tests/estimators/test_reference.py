"""Values found independently by brute force."""

import pytest
from support import NUMPY, REFERENCE, enumerate_moments, reference_setup

from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.profiling.profiler import Profiler

AXES = ("problem", "base", "family", "sampling", "batch_size")
cases = pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda c: "-".join(str(c[a]) for a in AXES))


def setup_of(case):
    options = {axis: case[axis] for axis in AXES[1:] if case[axis]}
    return reference_setup(case["problem"], **options)


@cases
def test_theory_matches(case):
    result = theory(setup_of(case))
    values = {(bound.name, bound.of): bound.value for bound in result.bounds}
    for name, expected in case.get("bounds", {}).items():
        of = "variance" if name == "convexity-floor" else "esn"
        assert values[name, of] == pytest.approx(expected, rel=1e-8), name
    if case["problem"] == "linear" or case["batch_size"] == 1:
        assert result.exact == pytest.approx((case["esn"], case["variance"]), rel=1e-8)
    else:
        assert result.exact is None


@cases
def test_enumerating_our_gradient_matches(case):
    esn, variance, _ = enumerate_moments(setup_of(case), 3 if case["problem"] == "linear" else 90)
    assert (esn, variance) == pytest.approx((case["esn"], case["variance"]), rel=1e-7)


@cases
def test_profile_matches_within_its_standard_error(case):
    profile = Profiler.of(setup_of(case), NUMPY).run(50_000, seed=1)
    for name in ("esn", "variance"):
        value, se = getattr(profile, name)
        assert abs(value - case[name]) < 4.5 * se < 0.25 * case[name]


def test_published_matrix_bound_fails_on_the_counterexample_and_says_so():
    case = REFERENCE["cases"][0]
    bounds = {bound.name: bound for bound in theory(setup_of(case)).bounds if bound.of == "esn"}
    assert bounds["matrix-published"].value < case["esn"] / 20
    assert bounds["matrix-published"].status == "unproved"
    assert bounds["matrix"].value > case["esn"]
    assert bounds["matrix"].status == "proved"
