"""NumPyro's own SVI is measured as it is, and is left as it was."""

import json

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.example_libraries import stax
from numpyro.contrib.control_flow import scan
from numpyro.distributions import constraints
from numpyro.infer import SVI, RenyiELBO, Trace_ELBO, TraceGraph_ELBO, TraceMeanField_ELBO, autoguide
from svi_profiles import close, profile_with

from gradnoise.datasets import InputError
from gradnoise.estimators import from_numpyro, from_svi
from gradnoise.reports import advise, backends, fit, measure

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*heavy tails")]
profile = profile_with(10_000)
ADAM, RANDOM = numpyro.optim.Adam(0.01), np.random.default_rng(0)
X, Y = RANDOM.normal(size=(24, 3)), RANDOM.normal(size=24)


def normal_model(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("z", dist.Normal(0, 1)), 1), obs=y)


def normal_guide(y):
    scale = numpyro.param("scale", 1.0, constraint=constraints.positive)
    numpyro.sample("z", dist.Normal(numpyro.param("loc", 0.0), scale))


def normal_svi(loss, **options):
    return from_svi(
        SVI(normal_model, normal_guide, ADAM, loss), (3.0,), params={"loc": 1, "scale": 0.5}, **options
    )


@pytest.mark.parametrize(
    ("loss", "curvature", "slope", "particles"),
    [(Trace_ELBO(), 2, -1, 1), (Trace_ELBO(4), 2, -1, 4), (TraceMeanField_ELBO(), 1, -2, 1)],
)
def test_the_variance_is_exact_in_the_unconstrained_parameters(loss, curvature, slope, particles):
    """The sampled part of the energy has the gradient slope + curvature·su, and the optimiser sees log s."""
    result = profile(normal_svi(loss))
    exact = {"loc": (curvature / 2) ** 2, "scale": (slope**2 + 2 * (curvature / 2) ** 2) / 4}
    for name, row in result.sites.iterrows():
        assert close((row.variance, row.variance_se), exact[name] / particles)
    total = sum(exact.values())
    assert close(result.variance, total / particles) and not result.heavy_tails
    assert close((result.sites.snr["loc"], result.sites.snr_se["loc"]), (particles / exact["loc"]) ** 0.5)
    needed = result.to_dict()["svi"]
    assert close([*needed["gradients_needed"].values()], total / particles / 1.25)
    assert needed["particles_needed"] == 2


def regression(X, y=None, size=None):
    weights = numpyro.sample("weights", dist.Normal(jnp.zeros(3), 1).to_event())
    noise = numpyro.sample("noise", dist.HalfNormal(1))
    with numpyro.plate("rows", len(X), subsample_size=size) as rows:
        numpyro.sample("y", dist.Normal(jnp.asarray(X)[rows] @ weights, noise), obs=jnp.asarray(y)[rows])


@pytest.mark.parametrize(
    ("guide", "options"),
    [
        (autoguide.AutoNormal, {"family": "diagonal"}),
        (
            autoguide.AutoDiagonalNormal,
            {"family": "diagonal", "sampling": "without-replacement", "batch_size": 6},
        ),
        (autoguide.AutoMultivariateNormal, {"family": "triangular"}),
    ],
)
def test_an_autoguide_has_the_variance_of_its_family(guide, options):
    arguments = (X, Y, options.get("batch_size"))
    svi = SVI(regression, guide(regression, init_loc_fn=numpyro.infer.init_to_feasible), ADAM, Trace_ELBO())
    theirs = profile(from_svi(svi, arguments)).variance
    ours = profile(from_numpyro(regression, arguments), coordinates="softplus", **options).variance
    assert close((theirs.value, np.hypot(theirs.se, ours.se)), ours.value) and theirs.se < 0.05 * ours.value


def test_the_answer_is_whole_and_the_users_objects_are_untouched(tmp_path):
    def train(svi):
        return svi.run(jax.random.key(3), 5, X, y=Y, progress_bar=False).losses

    used, fresh = (SVI(regression, autoguide.AutoNormal(regression), ADAM, Trace_ELBO()) for _ in range(2))
    result = measure(from_svi(used, args=(X,), kwargs={"y": Y}), draws=512)
    assert used.constrain_fn is None and used.optim is ADAM and np.array_equal(train(used), train(fresh))
    text = " ".join(str(result).split())
    assert all(part in text for part in ("no bounds", "NumPyro's own steps", "particle", "signal-to-noise"))
    assert f"noisiest parameter is {result.sites.index[0]}" in text and result.seconds_per_gradient.value > 0
    assert result.sites.variance.sum() == pytest.approx(result.variance.value) and result.d == 8
    options = json.loads(json.dumps(result.to_dict(), allow_nan=False))["options"]
    assert [options[key] for key in ("estimator", "family", "dtype")] == [
        "Trace_ELBO",
        "AutoNormal",
        "float32",
    ]
    result.write(tmp_path / "page.html")
    assert "noise_auto_loc" in (tmp_path / "page.html").read_text()


def test_an_optimum_and_another_loss_get_no_number_of_particles():
    svi = SVI(normal_model, normal_guide, ADAM, Trace_ELBO())
    at_optimum = profile(from_svi(svi, (3.0,), params={"loc": 1.5, "scale": 0.5**0.5}))
    assert at_optimum.to_dict()["svi"]["gradients_needed"] is None and "lost in the noise" in str(at_optimum)
    renyi = profile(normal_svi(RenyiELBO(num_particles=3)), 2000).to_dict()["svi"]
    assert renyi["gradients_needed"] and renyi["particles_needed"] is None


def test_the_sums_are_those_of_single_gradients_in_any_process():
    target = normal_svi(Trace_ELBO())
    seeds = [np.arange(21), np.arange(100, 116)]
    with target.context():
        for group, (mean, squares, norms) in zip(seeds, target.sums(seeds, 8, 4), strict=True):
            g = target.gradients(group)
            assert np.hstack([mean, squares, norms]) == pytest.approx(
                np.hstack([g.mean(0), len(g) * g.var(0), (g * g).sum(1)]), rel=1e-4
            )
    assert (
        profile(cloudpickle.loads(cloudpickle.dumps(target)), 256).variance == profile(target, 256).variance
    )


def autoencoder():
    """An amortised guide, with networks in the model too, on batches that the caller would pass."""
    images = (RANDOM.random((16, 12)) < 0.4).astype(float)
    decoder = stax.serial(stax.Dense(8), stax.Softplus, stax.Dense(12))
    encoder = stax.serial(stax.Dense(8), stax.Softplus, stax.Dense(4))

    def model(images):
        decode = numpyro.module("decoder", decoder, (1, 2))
        with numpyro.plate("batch", len(images)):
            code = numpyro.sample("code", dist.Normal(0, 1).expand([2]).to_event())
            numpyro.sample("image", dist.Bernoulli(logits=decode(code)).to_event(1), obs=images)

    def guide(images):
        out = numpyro.module("encoder", encoder, (1, 12))(images)
        with numpyro.plate("batch", len(images)):
            numpyro.sample("code", dist.Normal(out[:, :2], jnp.exp(out[:, 2:])).to_event(1))

    return SVI(model, guide, ADAM, TraceMeanField_ELBO()), (images,)


def mixture():
    """Discrete latent sites, and a `param` site in the model."""

    def model(y):
        centres = numpyro.param("centres", jnp.array([-1.0, 1.0]))
        with numpyro.plate("rows", len(y)):
            numpyro.sample("y", dist.Normal(centres[numpyro.sample("class", dist.Bernoulli(0.5))], 1), obs=y)

    def guide(y):
        chances = numpyro.param("chances", jnp.full(len(y), 0.5), constraint=constraints.unit_interval)
        with numpyro.plate("rows", len(y)):
            numpyro.sample("class", dist.Bernoulli(chances))

    return SVI(model, guide, ADAM, TraceGraph_ELBO()), (Y,)


def time_series():
    """A scan, under a guide of low rank."""

    def model(y):
        level, pull = numpyro.sample("level", dist.Normal(0, 1)), numpyro.sample("pull", dist.Beta(2, 2))

        def step(last, value):
            return numpyro.sample("y", dist.Normal(level + pull * last, 1), obs=value), None

        scan(step, 0.0, y)

    return SVI(model, autoguide.AutoLowRankMultivariateNormal(model), ADAM, Trace_ELBO()), (jnp.asarray(Y),)


def flow():
    return SVI(regression, autoguide.AutoBNAFNormal(regression), ADAM, Trace_ELBO()), (X, Y)


@pytest.mark.parametrize("make", [autoencoder, mixture, time_series, flow])
def test_other_kinds_of_guide_have_the_variance_of_the_librarys_own_gradient(make):
    svi, arguments = make()
    result = svi.run(jax.random.key(0), 50, *arguments, progress_bar=False)
    sites = profile(from_svi(svi, arguments, params=result.params), 4096).sites

    def loss(free, key):
        return svi.loss.loss(key, svi.constrain_fn(free), svi.model, svi.guide, *arguments)

    keys, free = jax.random.split(jax.random.key(1), 4096), svi.optim.get_params(result.state.optim_state)
    gradients = jax.jit(jax.vmap(jax.grad(loss), (None, 0)))(free, keys)
    assert {*sites.index} == {*result.params}
    for name, row in sites.iterrows():
        by_hand = sum(float(x.var(0).sum()) for x in jax.tree.leaves(gradients[name]))
        assert close((row.variance, 1.5 * row.variance_se), by_hand)


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda svi: from_svi(normal_model), "needs NumPyro's or Pyro's SVI"),
        (lambda svi: from_svi(svi, 3.0), "as a tuple"),
        (lambda svi: from_svi(svi), "missing 1 required"),
        (lambda svi: from_svi(svi, (3.0,), params={"lco": 1.0}), "Did you mean"),
        (lambda svi: from_svi(svi, (3.0,), params={"loc": np.ones(2)}), r"`loc` the shape \(2,\)"),
        (lambda svi: from_svi(svi, (3.0,), params={"scale": -1.0}), "`scale` .* outside its constraint"),
        (lambda svi: measure(svi), "target = from_svi"),
        (lambda svi: measure(from_svi(svi, (3.0,)), at="fit"), "its own parameters"),
        (lambda svi: measure(from_svi(svi, (3.0,)), particles=4), "`particles` does not apply"),
        (lambda svi: fit(from_svi(svi, (3.0,)), steps=5, step_size=0.1), "is an SVI"),
        (lambda svi: advise(from_svi(svi, (3.0,))), "is an SVI"),
        (lambda svi: backends(from_svi(svi, (3.0,))), "is an SVI"),
    ],
)
def test_what_cannot_be_measured_is_refused_by_name(use, cause):
    with pytest.raises(InputError, match=cause):
        use(SVI(normal_model, normal_guide, ADAM, Trace_ELBO()))
