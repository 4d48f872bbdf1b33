"""Unmodified NumPyro and Pyro models, against densities written out with SciPy."""

import numpy as np
import pytest
from scipy import special, stats
from support import NUMPY, make_model, make_setup

from gradnoise.datasets import InputError
from gradnoise.estimators import from_numpyro, from_pyro
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.models.evaluation import Evaluator
from gradnoise.estimators.profiling.profiler import Profiler

numpyro, pyro = pytest.importorskip("numpyro"), pytest.importorskip("pyro")
jnp, torch = pytest.importorskip("jax.numpy"), pytest.importorskip("torch")

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(7, 3)), np.array([0.0, 1, 1, 0, 1, 0, 0])


@pytest.fixture(params=["numpyro", "pyro"])
def library(request):
    """The library, its distributions, its array constructor and its adapter."""
    if request.param == "numpyro":
        return numpyro, numpyro.distributions, jnp.asarray, from_numpyro
    return pyro, pyro.distributions, torch.as_tensor, from_pyro


def test_constrained_sites_are_transformed_in_order_with_their_jacobian(library):
    ppl, dist, array, adapt = library

    def model(y, *, rate):
        top = ppl.sample("top", dist.Exponential(rate))
        inside = ppl.sample("inside", dist.Uniform(0.0, top))
        shares = ppl.sample("shares", dist.Dirichlet(array([2.0, 3.0])))
        ppl.deterministic("twice", 2 * top)
        ppl.factor("tilt", -inside)
        with ppl.plate("pair", 2):
            offsets = ppl.sample("offsets", dist.Normal(0.0, 0.3))
            ppl.sample("y", dist.Normal(shares + offsets, top), obs=array(y))

    adapted = adapt(model, (np.array([0.1, 0.7]),), {"rate": 0.7})
    assert list(adapted.sites) == ["top", "inside", "shares", "offsets"]
    assert adapted.sites["offsets"] == slice(3, 5)
    z = RNG.normal(size=(3, 5))
    top, fraction, share = np.exp(z[:, 0]), *special.expit(z[:, 1:3].T)
    means = np.column_stack([share, 1 - share]) + z[:, 3:]
    log_p = (
        stats.expon(scale=1 / 0.7).logpdf(top) + np.log(top)
        + np.log(fraction * (1 - fraction)) - top * fraction
        + stats.beta(2, 3).logpdf(share) + np.log(share * (1 - share))
        + stats.norm(0, 0.3).logpdf(z[:, 3:]).sum(1)
        + stats.norm(means, top[:, None]).logpdf([0.1, 0.7]).sum(1)
    )  # fmt: skip
    np.testing.assert_allclose(-Evaluator(adapted)(z)[0], log_p, rtol=1e-12)
    assert getattr(adapted, "vectorised", True) and not adapted.thread_safe and adapted.n == 0


@pytest.mark.parametrize("subsample_size, plate", [(None, "rows"), (3, None)])
@pytest.mark.slow
def test_a_plate_gives_the_rows_of_the_built_in_model(library, subsample_size, plate):
    ppl, dist, array, adapt = library

    def model():
        z = ppl.sample("z", dist.Normal(0.0, 1.0).expand([3]).to_event(1))
        with ppl.plate("rows", len(X), subsample_size=subsample_size) as rows:
            ppl.sample("y", dist.Bernoulli(logits=array(X)[rows] @ z), obs=array(Y)[rows])

    adapted, built_in = adapt(model, plate=plate), make_model("logistic", X, Y, prior_variance=1.0)
    z = RNG.normal(size=(2, 3))
    for found, expected in zip(Evaluator(adapted)(z), Evaluator(built_in)(z), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    setup = make_setup(built_in, z[0], np.eye(3), "price", sampling="uniform", batch_size=4, particles=2)
    found = Profiler.of(setup.but(model=adapted), find_backend(adapted.backends[0])).run(16)
    assert found.variance.value == pytest.approx(Profiler.of(setup, NUMPY).run(16).variance.value, rel=1e-10)


def test_what_cannot_be_inferred_is_refused_with_the_reason(library):
    ppl, dist, array, adapt = library

    def local(size=None):
        with ppl.plate("groups", 6, subsample_size=size):
            ppl.sample("effect", dist.Normal(0.0, 1.0))

    def observed(y):
        ppl.sample("y", dist.Normal(ppl.sample("mean", dist.Normal(0.0, 1.0)), 1.0), obs=array(y))

    def two_plates():
        with ppl.plate("a", 4, subsample_size=2), ppl.plate("b", 4, subsample_size=2):
            observed(0.0)

    for make, message in [
        (lambda: adapt(lambda: ppl.sample("k", dist.Poisson(1.0))), "'k' .* is discrete"),
        (lambda: adapt(lambda: None), "no latent"),
        (lambda: adapt(local, (2,)), "lies in the subsampled plate"),
        (lambda: adapt(local, plate="group"), "Did you mean 'groups'"),
        (lambda: adapt(local, plate="groups"), "no observed site"),
        (lambda: adapt(two_plates), "Only one plate"),
        (lambda: adapt(observed), "missing 1 required positional argument: 'y'"),
        (lambda: adapt(observed, np.ones(3)), "arguments as a tuple"),
        (lambda: adapt(observed, (np.nan,)), "hold NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            make()


def test_a_numpyro_scan_is_one_site():
    from numpyro.contrib.control_flow import scan

    def model():
        def step(previous, _):
            return numpyro.sample("x", numpyro.distributions.LogNormal(jnp.log(previous), 1.0)), None

        scan(step, 1.0, None, length=4)

    z = RNG.normal(size=(2, 4))
    expected = stats.norm.logpdf(np.diff(z, prepend=0)).sum(1)
    np.testing.assert_allclose(-Evaluator(from_numpyro(model))(z)[0], expected, rtol=1e-12)


def test_a_pyro_model_leaves_the_seed_and_validation_as_they_were():
    state = torch.get_rng_state()
    from_pyro(lambda: pyro.sample("x", pyro.distributions.HalfCauchy(1.0)))
    assert torch.equal(state, torch.get_rng_state()) and pyro.distributions.is_validation_enabled()
