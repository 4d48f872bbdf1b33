"""Every estimator is unbiased, and the test for bias can tell when one is not."""

import numpy as np
import pytest
from support import FAMILIES, NUMPY, random_setup, usable, usable_bases

from gradnoise.estimators import Estimator, Terms
from gradnoise.estimators.profiling.bias import profile_with_bias
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.sampling import SCHEMES
from gradnoise.estimators.variational.noise import NOISES
from gradnoise.reports import measure


def unbiased_cases():
    """Each estimator with each base and noise that it can use, cycling through families and schemes."""
    combinations = (
        {"estimator": estimator, "base": base, "noise": noise}
        for estimator, rule in ESTIMATORS.items()
        if not rule.objective
        for base in usable_bases(estimator)[: 2 if rule.has_state else None]
        for noise in (["iid"] if "independent-particles" in rule.needs else NOISES)
    )
    for i, options in enumerate(combinations):
        family, sampling = [*FAMILIES][(i + i // 3) % len(FAMILIES)], [*SCHEMES][(i + i // 7) % len(SCHEMES)]
        options["family"], options["sampling"] = usable(options["estimator"], family, sampling)
        yield pytest.param(options, id="-".join(options.values()))


@pytest.mark.parametrize("options", [*unbiased_cases()])
def test_every_estimator_is_unbiased(options):
    setup = random_setup("logistic", 6, 3, particles=4, batch_size=2, **options)
    bias = profile_with_bias(Profiler.of(setup, NUMPY), 32_768).bias
    assert bias.reference == "exact"
    assert bias.z < 4.5


@pytest.mark.parametrize(
    "planted",
    [
        lambda draws, g: Terms(1.05 * g, g, entropy=1.0),
        lambda draws, g: Terms(g, 1.05 * g, entropy=1.0),
        lambda draws, g: Terms(g, g),
        lambda draws, g: Terms(g + 0.2 * draws.u**2, g, entropy=1.0),
    ],
    ids=["m-by-5%", "C-by-5%", "no-entropy", "shifted"],
)
@pytest.mark.parametrize(
    ("base", "reference"), [("gaussian", "exact"), ("laplace", "exact"), ("student-t:300", "reparam")]
)
def test_the_bias_test_catches_a_planted_bias(planted, base, reference):
    rule = Estimator("planted", lambda draws: planted(draws, draws.gradient(draws.z)))
    setup = random_setup("logistic", 30, 3, estimator=rule, base=base, particles=4)
    bias = profile_with_bias(Profiler.of(setup, NUMPY), 131_072).bias
    assert (bias.detected, bias.reference) == (True, reference)


def test_vargrad_really_is_biased_under_dependent_noise():
    unguarded = Estimator("vargrad", ESTIMATORS["vargrad"].terms, ("entropy", "score"))
    setup = random_setup("linear", 6, 3, estimator=unguarded, noise="antithetic", particles=4)
    assert profile_with_bias(Profiler.of(setup, NUMPY), 32_768)[1].detected


def test_a_bias_of_the_stated_length_is_found_and_a_far_smaller_one_is_not():
    setup = random_setup("linear", 6, 3, estimator="reparam")
    length = profile_with_bias(Profiler.of(setup, NUMPY), 4096).bias.detectable

    def found(shift, seed):
        def terms(draws):
            g = draws.gradient(draws.z)
            return Terms(g + shift * np.eye(3)[seed % 3], g, entropy=1.0)

        profiler = Profiler.of(setup.but(estimator=Estimator("shifted", terms)), NUMPY)
        return profile_with_bias(profiler, 4096, seed).bias.detected

    assert all(found(length, seed) for seed in range(6))
    assert not any(found(length / 30, seed) for seed in range(6))


@pytest.mark.parametrize("factor", [0.95, 1.0])
def test_a_wrong_factor_that_the_optimum_hides_shows_at_a_second_point(factor):
    def scaled(draws):
        g = draws.gradient(draws.z)
        return Terms(factor * g, g, entropy=1.0)

    result = measure("breast-cancer", at="fit", estimator=scaled, backend="numpy")
    assert (result.bias.detected, result.bias.second_point) == (factor != 1,) * 2
    assert ("BIASED: at a second point" if factor != 1 else "would have shown") in " ".join(
        str(result).split()
    )


@pytest.mark.filterwarnings("ignore::gradnoise.datasets.InputWarning")
def test_rounding_that_swamps_the_test_leaves_no_verdict():
    random = np.random.default_rng(0)
    X = random.normal([2000, 1500], [15, 400], (300, 2))
    y = X @ [100, 300] + 5e4 * random.normal(size=300)
    single, double = (
        measure(X, y, at="fit", dtype=dtype, backend="numpy") for dtype in ("float32", "float64")
    )
    assert single.bias is None and "Rounding in float32" in single.bias_note
    assert not double.bias.detected
