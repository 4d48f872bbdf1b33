"""A fit learns a model's `param` sites, as SVI does. Each answer is the exact maximum of the evidence."""

import json

import numpy as np
import pytest
from scipy import optimize, stats

from gradnoise.datasets import InputError
from gradnoise.estimators import from_numpyro, from_pyro
from gradnoise.reports import fit, measure, run

numpyro, pyro = pytest.importorskip("numpyro"), pytest.importorskip("pyro")
jnp, torch = pytest.importorskip("jax.numpy"), pytest.importorskip("torch")

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*heavy tails")]

LIBRARIES = {
    "numpyro": (numpyro, numpyro.distributions, jnp.asarray, from_numpyro),
    "pyro": (pyro, pyro.distributions, torch.as_tensor, from_pyro),
}
either_library = pytest.mark.parametrize("library", LIBRARIES)
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=100)
Y = 2 * X + 5 * RANDOM.normal(size=100)
SIGMA = optimize.minimize_scalar(
    lambda s: -stats.multivariate_normal(cov=s * s * np.eye(100) + 100 * np.outer(X, X)).logpdf(Y), (4, 5)
).x


def spread_of_b(sigma):
    return (X @ X / sigma**2 + 1 / 100) ** -0.5


def regression(library, **options):
    ppl, dist, array, adapt = LIBRARIES[library]

    def model():
        b = ppl.sample("b", dist.Normal(0.0, 10.0))
        sigma = ppl.param("sigma", array(1.0), constraint=dist.constraints.positive)
        with ppl.plate("rows", 100):
            ppl.sample("y", dist.Normal(b * array(X), sigma), obs=array(Y))

    return adapt(model, **options)


@either_library
@pytest.mark.parametrize("rescale", [False, True])
def test_the_fit_learns_a_noise_scale_and_prints_it(library, rescale):
    result = measure(regression(library), at="fit", draws=256, rescale=rescale)
    assert result.fit.converged
    assert result.fit.params["sigma"] == pytest.approx(SIGMA, rel=1e-3)
    assert result.fit.summary.sd["b"] == pytest.approx(spread_of_b(SIGMA), rel=0.04)
    assert "sigma = 4.80 (learned)" in result.description
    assert json.loads(json.dumps(result.to_dict()))["fit"]["params"] == {"sigma": pytest.approx(SIGMA, 1e-3)}
    assert not pyro.get_param_store().keys() & {"sigma"}


def test_a_fit_by_adam_and_a_study_have_the_learned_value_and_the_start_has_not(tmp_path):
    model = regression("numpyro")
    q = fit(model, steps=500, step_size=0.5, particles=8)
    assert q.converged and q.C.item() == pytest.approx(spread_of_b(SIGMA), rel=0.05)
    assert "sigma = 4.80" in " ".join(str(q).split())
    run({"data": model, "at": ["start", "fit"], "measure": "variance", "draws": 256}, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "sigma = 1.00 (held at the initial value)" in page and "sigma = 4.80 (learned)" in page


@either_library
def test_params_pins_a_site(library):
    result = measure(regression(library, params={"sigma": 2.0, "auto_loc": [0.0]}), at="fit", draws=256)
    assert result.fit.C.item() == pytest.approx(spread_of_b(2.0), rel=1e-3)
    assert "sigma = 2.00 (pinned)" in result.description
    for params, message in [
        ({"sigm": 2.0}, "Did you mean 'sigma'"),
        ({"sigma": -2.0}, "'sigma' is NaN, or breaks its constraint"),
        ({"sigma": [1.0, 2.0]}, r"the shape \(2,\)"),
        ([2.0], "a dictionary"),
    ]:
        with pytest.raises(InputError, match=message):
            regression(library, params=params)


def test_a_param_site_that_the_model_substitutes_is_pinned():
    model = numpyro.handlers.substitute(regression("numpyro").function, {"sigma": 3.0})
    found = measure(from_numpyro(model), at="fit", draws=256).fit
    assert (found.params, found.C.item()) == ({"sigma": 3.0}, pytest.approx(spread_of_b(3.0), rel=1e-3))


@either_library
def test_a_priors_parameters_are_learned_whatever_their_scale(library):
    """y ~ N(centre, spread² + 1), in units in which the centre is 100,000."""
    ppl, dist, array, adapt = LIBRARIES[library]
    y = np.array([-3.0, 1.0, 2.0, 6.0, 4.0, -1.0])

    def model():
        centre = ppl.param("centre", array(0.0)) / 1e5
        spread = ppl.param("spread", array(1.0), constraint=dist.constraints.positive)
        with ppl.plate("groups", 6):
            ppl.sample("y", dist.Normal(ppl.sample("effect", dist.Normal(centre, spread)), 1.0), obs=array(y))

    found = measure(adapt(model), at="fit", family="diagonal", draws=256).fit
    assert found.converged
    assert found.params == pytest.approx({"centre": 1e5 * y.mean(), "spread": (y.var() - 1) ** 0.5}, rel=5e-3)


FEATURES = RANDOM.normal(size=(40, 5))
FEATURES -= FEATURES.mean(0)
TARGET = FEATURES @ np.arange(5.0) + RANDOM.normal(size=40)
LEAST_SQUARES = np.linalg.lstsq(FEATURES, TARGET)[0]


def test_a_tree_of_weights_from_a_random_initialiser_is_learned():
    dist = numpyro.distributions

    def model():
        net = numpyro.param("net", lambda key: {"w": dist.Normal().sample(key, (5,)), "unused": jnp.ones(2)})
        mean = numpyro.sample("b", dist.Normal(0, 1)) + FEATURES @ net["w"]
        numpyro.sample("y", dist.Normal(mean, 1), obs=TARGET)

    found = measure(from_numpyro(model), at="fit", draws=256).fit
    np.testing.assert_allclose(found.params["net"]["w"], LEAST_SQUARES, atol=2e-3)


@pytest.mark.parametrize("local", [False, True])
def test_a_pyro_networks_weights_are_learned_and_the_network_is_left_alone(local):
    class Model(pyro.nn.PyroModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(5, 1, bias=False)
            self.sigma = pyro.nn.PyroParam(torch.tensor(3.0), torch.distributions.constraints.positive)

        def forward(self):
            mean = pyro.sample("b", pyro.distributions.Normal(0.0, 1.0))
            mean = mean + self.layer(torch.tensor(FEATURES))[:, 0]
            with pyro.plate("rows", 40):
                pyro.sample("y", pyro.distributions.Normal(mean, self.sigma), obs=torch.tensor(TARGET))

    with pyro.settings.context(module_local_params=local):
        model = Model()
        before = [x.detach().clone() for x in model.parameters()]
        found = measure(from_pyro(model), at="fit", draws=256).fit
        again = measure(from_pyro(model, params=found.params), at="fit", draws=256).fit
    np.testing.assert_allclose(found.params["layer.weight"][0], LEAST_SQUARES, atol=2e-3)
    assert found.params["sigma"] == pytest.approx((TARGET - FEATURES @ LEAST_SQUARES).std(), rel=0.02)
    assert again.elbo.value == pytest.approx(found.elbo.value, abs=1e-3)
    assert all(map(torch.equal, before, model.parameters()))


def test_a_cholesky_factor_is_learned():
    """The evidence is N(y | 0, 1 + s²) for each y, so s² is the mean of y² less 1."""
    dist, y = numpyro.distributions, np.array([3.0, -3.0])

    def model():
        factor = numpyro.param("factor", jnp.eye(1), constraint=dist.constraints.lower_cholesky)
        b = numpyro.sample("b", dist.Normal(np.zeros(2), 1.0))
        numpyro.sample("y", dist.Normal(b, factor[0, 0]), obs=y)

    found = measure(from_numpyro(model), at="fit", draws=64).fit.params
    assert found["factor"].item() == pytest.approx(8**0.5, rel=0.01)


def test_a_stored_value_that_takes_no_gradient_is_not_learned():
    with pyro.get_param_store().scope():
        pyro.param("sigma", torch.tensor(2.0)).unconstrained().requires_grad_(False)
        assert measure(regression("pyro"), at="fit", draws=64).fit.params == {"sigma": 2.0}


def test_a_weight_that_two_networks_share_is_one_site():
    """The two observations pull it to 1 and to 3."""
    dist, nets = pyro.distributions, [torch.nn.Linear(1, 1, bias=False) for _ in range(2)]
    nets[1].weight = nets[0].weight

    def model():
        pyro.sample("b", dist.Normal(0.0, 1.0))
        for name, net, y in zip("fg", nets, (1.0, 3.0), strict=True):
            mean = pyro.module(name, net)(torch.ones(1))[0]
            pyro.sample(f"y_{name}", dist.Normal(mean, 1.0), obs=torch.tensor(y))

    (weight,) = measure(from_pyro(model), at="fit", draws=64).fit.params.values()
    assert weight.item() == pytest.approx(2.0, abs=0.01)


@either_library
@pytest.mark.parametrize("value", [None, "a", []])
def test_a_pin_that_is_no_number_is_refused(library, value):
    with pytest.raises(InputError, match="params must give 'sigma' a number or an array"):
        regression(library, params={"sigma": value})
