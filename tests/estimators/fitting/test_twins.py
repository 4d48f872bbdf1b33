"""The check that two models state one posterior. Stan stands for most of them, since it compiles nothing."""

import re

import numpy as np
import pytest
import stanli
from scipy import stats

from gradnoise.datasets import InputError
from gradnoise.estimators import from_numpy, from_numpyro, from_pymc, from_pyro, from_stan
from gradnoise.estimators.models.constrained import Constrained
from gradnoise.reports import check_twins

PARAMETERS = "real mu; real<lower=0> tau; vector[2] x;"
MODEL = "mu ~ normal(0, 5); tau ~ normal(0, 1); x ~ normal(mu, 1); [1, 2]' ~ normal(x, tau + 1);"


def program(parameters=PARAMETERS, model=MODEL, name="second"):
    code = f"parameters {{ {parameters} }} model {{ {model} }}"
    return from_stan(stanli.bridgestan_model(stan_code=code, data={}), name=name)


@pytest.fixture(scope="module")
def first():
    return program(name="first")


def test_the_order_the_transforms_and_a_constant_do_not_matter(first):
    other = "vector<offset=3, multiplier=2>[2] x; real<lower=0> tau; real<multiplier=7> mu;"
    agreement = check_twins(first, program(other, f"{MODEL} target += 100;"))
    assert agreement.points == 32 and agreement.nats < 1e-8


def test_a_changed_prior_is_named_with_two_points_that_show_it(first):
    with pytest.raises(InputError, match=r"the same posterior\. They differ in the site `tau`\.") as e:
        check_twins(first, program(model=MODEL.replace("tau ~ normal(0, 1)", "tau ~ normal(0, 1.1)")))
    pattern = r"From tau = (\S+) to tau = (\S+), .* by (\S+) in the first, and by (\S+) in the second"
    start, end, own, other = map(float, re.search(pattern, str(e.value)).groups())
    assert other - own == pytest.approx((end**2 - start**2) * (1 - 1.1**-2) / 2, rel=0.02)


@pytest.mark.parametrize(
    ("parameters", "model", "cause"),
    [
        (
            PARAMETERS.replace("mu", "m"),
            MODEL.replace("mu", "m"),
            "Only first has the site `mu`. Only second",
        ),
        (
            PARAMETERS.replace("[2]", "[3]"),
            MODEL.replace("2]", "2, 3]"),
            r"`x` has the shape \(2,\) in the first",
        ),
        (
            PARAMETERS.replace("lower=0", "lower=0, upper=5"),
            MODEL,
            "`tau` has other supports.* not in second",
        ),
        (PARAMETERS.replace("<lower=0>", "<lower=-1>"), MODEL, "`tau` has other supports.* not in first"),
        (PARAMETERS.replace("vector", "ordered"), MODEL, "`x` has other supports"),
        (PARAMETERS, MODEL.replace("[1, 2]", "[1, 2.01]"), "They differ in the sites? `(x|tau)`"),
        (PARAMETERS, f"{MODEL} target += log(tau);", "They differ in the site `tau`"),
    ],
)
def test_each_kind_of_difference_is_named(first, parameters, model, cause):
    with pytest.raises(InputError, match=cause):
        check_twins(first, program(parameters, model))


def test_the_density_on_a_simplex_is_dirichlets():
    side = Constrained(
        program("simplex[4] p; real<lower=0> s;", "p ~ dirichlet([1, 2, 3, 4]'); s ~ gamma(3, 1);")
    )
    z = np.random.default_rng(0).normal(size=(5, 4))
    values = side.values(z)
    exact = stats.dirichlet([1, 2, 3, 4]).logpdf(values["p"].T) + stats.gamma(3).logpdf(values["s"])
    assert np.ptp(side.log_densities(z)[0] - exact) < 1e-8


def test_a_bare_density_is_compared_by_its_coordinates():
    def gaussian(scale):
        return from_numpy(lambda z: -z @ z / (2 * scale**2), lambda z: -z / scale**2, d=2)

    stan = program("vector[2] x;", "x ~ normal(0, 2);")
    assert check_twins(stan, gaussian(2)).nats < 1e-9
    with pytest.raises(InputError, match=r"They differ.*compared on the unconstrained scale"):
        check_twins(stan, gaussian(3))


def test_a_density_that_is_lost_in_rounding_gives_no_verdict(first):
    with pytest.raises(InputError, match="cannot be told"):
        check_twins(first, program(model=f"{MODEL} target += 1e15;"))


@pytest.mark.slow
def test_four_libraries_agree_on_a_simplex_and_on_correlations():
    """Each has its own transforms for these."""
    import numpyro
    import pymc as pm
    import pyro
    import torch

    def in_numpyro():
        numpyro.sample("L", numpyro.distributions.LKJCholesky(3, 2.0))
        numpyro.sample("p", numpyro.distributions.Dirichlet(np.array([1.0, 2, 3])))

    def in_pyro():
        pyro.sample("p", pyro.distributions.Dirichlet(torch.tensor([1.0, 2, 3], dtype=torch.float64)))
        pyro.sample("L", pyro.distributions.LKJCholesky(3, torch.tensor(2.0, dtype=torch.float64)))

    simplex = "simplex[3] p;", "p ~ dirichlet([1, 2, 3]');"
    stan = program(f"{simplex[0]} cholesky_factor_corr[3] L;", f"{simplex[1]} L ~ lkj_corr_cholesky(2);")
    assert check_twins(stan, from_numpyro(in_numpyro), from_pyro(in_pyro)).nats < 1e-6
    with pm.Model() as in_pymc:
        pm.Dirichlet("p", [1, 2, 3])
    assert check_twins(program(*simplex), in_pymc).nats < 1e-6


@pytest.mark.parametrize("order", [1, -1])
def test_a_bound_that_only_the_data_reach_is_found_in_either_order(order):
    pair = [
        program(f"real<{bounds}> m;", "1000 ~ normal(m, 1);", bounds)
        for bounds in ("lower=0, upper=1000", "lower=0")
    ]
    with pytest.raises(InputError, match="is possible in lower=0, and not in lower=0, upper=1000"):
        check_twins(*pair[::order])


@pytest.mark.slow
def test_rounding_in_a_transform_is_not_a_difference():
    import numpyro

    uniform = from_numpyro(
        lambda: numpyro.sample("s", numpyro.distributions.Uniform(np.full(20, 1000.0), 1001))
    )
    assert check_twins(uniform, program("vector<lower=1000, upper=1001>[20] s;", "")).nats < 0.01


def test_a_site_is_not_blamed_for_those_that_it_scales():
    parameters = "real mu; real<lower=0> tau; vector<offset=mu, multiplier=tau>[2] x;"
    model = "mu ~ normal(0, 5); tau ~ normal(0, 1); x ~ normal(mu, tau); x ~ normal(0, {});"
    with pytest.raises(InputError, match=r"They differ in the site `x`\."):
        check_twins(*(program(parameters, model.format(scale)) for scale in (1, 2)))


def test_a_gap_that_float32_could_make_says_so():
    pair = [program("real a;", f"a ~ normal({mean:.17g}, 0.03);") for mean in (10.1, np.float32(10.1))]
    with pytest.raises(InputError, match="holds in float32"):
        check_twins(*pair)


@pytest.mark.slow
def test_param_sites_must_be_the_same_ones_and_float32_data_are_allowed_for():
    import numpyro
    from numpyro import distributions as dist

    years = np.arange(1950.0, 2020)
    y = 0.03 * (years - 1950) + np.random.default_rng(0).normal(0, 0.3, 70)

    def model(y, start):
        a, b = numpyro.sample("a", dist.Normal(0, 100)), numpyro.sample("b", dist.Normal(0, 10))
        numpyro.sample("y", dist.Normal(a + b * years, numpyro.param("s", start)), obs=y)

    learned, pinned = (from_numpyro(model, (y, 0.3), params=params) for params in (None, {"s": 0.3}))
    with pytest.raises(InputError, match="Only the first learns the param site `s`"):
        check_twins(pinned, learned)
    with pytest.raises(InputError, match=r"cannot be told.*`s` starts at other values"):
        check_twins(learned, from_numpyro(model, (y, 0.6)))
    assert check_twins(learned, from_numpyro(model, (y.astype("float32"), 0.3))).nats < 1e-3


@pytest.mark.slow
def test_there_is_no_density_by_differences_across_an_angles_jump():
    import pymc as pm

    with pm.Model() as model:
        pm.VonMises("u", 0, 2)
    found = Constrained(from_pymc(model)).log_densities(np.array([[1.0], [np.pi - 5e-4]]))[0]
    assert found[0] == pytest.approx(stats.vonmises(2).logpdf(1)) and np.isnan(found[1])
