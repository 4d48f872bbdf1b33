"""Every estimator is unbiased, and the test for bias can tell when one is not."""

import pytest
from support import NUMPY, random_setup, usable_bases

from gradnoise.estimators import Estimator, Terms
from gradnoise.estimators.measuring.bias import profile_with_bias
from gradnoise.estimators.measuring.profiler import Profiler
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.sampling import SCHEMES
from gradnoise.estimators.variational.families import FAMILIES
from gradnoise.estimators.variational.noise import NOISES


def unbiased_cases():
    """Each estimator with each base and noise that it can use, cycling through families and schemes."""
    combinations = (
        {"estimator": estimator, "base": base, "noise": noise}
        for estimator, rule in ESTIMATORS.items()
        for base in usable_bases(estimator)
        for noise in (["iid"] if "independent-particles" in rule.needs else NOISES)
    )
    for i, options in enumerate(combinations):
        options["family"] = [*FAMILIES][(i + i // 3) % len(FAMILIES)]
        options["sampling"] = [*SCHEMES][(i + i // 6) % len(SCHEMES)]
        yield pytest.param(options, id="-".join(options.values()))


@pytest.mark.parametrize("options", [*unbiased_cases()])
def test_every_estimator_is_unbiased(options):
    kind = "logistic" if options["base"] == "gaussian" else "linear"
    setup = random_setup(kind, 6, 3, particles=4, batch_size=2, **options)
    _, bias = profile_with_bias(Profiler(setup, NUMPY), 32_768)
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
@pytest.mark.parametrize(("base", "reference"), [("gaussian", "exact"), ("laplace", "reparam")])
def test_the_bias_test_catches_a_planted_bias(planted, base, reference):
    rule = Estimator("planted", lambda draws: planted(draws, draws.gradient(draws.z)))
    setup = random_setup("logistic", 30, 3, estimator=rule, base=base, particles=4)
    _, bias = profile_with_bias(Profiler(setup, NUMPY), 131_072)
    assert (bias.detected, bias.reference) == (True, reference)


def test_vargrad_really_is_biased_under_dependent_noise():
    unguarded = Estimator("vargrad", ESTIMATORS["vargrad"].terms, ("entropy", "score"))
    setup = random_setup("linear", 6, 3, estimator=unguarded, noise="antithetic", particles=4)
    assert profile_with_bias(Profiler(setup, NUMPY), 32_768)[1].detected
