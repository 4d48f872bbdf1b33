"""Pyro's own SVI is measured as it is, and is left as it was."""

import random

import cloudpickle
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.distributions import constraints
from pyro.infer import SVI, Trace_ELBO, TraceEnum_ELBO, TraceGraph_ELBO, TraceMeanField_ELBO, autoguide
from pyro.nn import PyroModule, PyroSample
from svi_profiles import close, profile_with
from torch import nn

from gradnoise.datasets import InputError, InputWarning
from gradnoise.estimators import from_pyro, from_svi
from gradnoise.reports import measure

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*heavy tails")]
profile = profile_with(1024)
RANDOM = np.random.default_rng(0)
X, Y = (torch.tensor(RANDOM.normal(size=shape), dtype=torch.float32) for shape in ((24, 3), 24))


@pytest.fixture(autouse=True)
def own_store():
    with pyro.get_param_store().scope():
        yield


def make_svi(model, guide, loss=None):
    return SVI(model, guide, pyro.optim.Adam({"lr": 0.02}), loss or Trace_ELBO())


def normal_model(y):
    pyro.sample("y", dist.Normal(pyro.sample("z", dist.Normal(0.0, 1.0)), 1.0), obs=y)


def normal_guide(y):
    scale = pyro.param("scale", torch.tensor(1.0), constraint=constraints.positive)
    pyro.sample("z", dist.Normal(pyro.param("loc", torch.tensor(0.0)), scale))


@pytest.mark.parametrize(
    ("loss", "curvature", "slope"), [(Trace_ELBO(), 2, -1), (TraceMeanField_ELBO(), 1, -2)]
)
def test_the_variance_is_exact_in_the_unconstrained_parameters(loss, curvature, slope):
    svi = make_svi(normal_model, normal_guide, loss)
    sites = profile(from_svi(svi, (torch.tensor(3.0),), params={"loc": 1, "scale": 0.5})).sites
    exact = {"loc": (curvature / 2) ** 2, "scale": (slope**2 + 2 * (curvature / 2) ** 2) / 4}
    assert all(close((row.variance, row.variance_se), exact[name]) for name, row in sites.iterrows())
    assert not [*pyro.get_param_store()]


@pytest.mark.parametrize("baseline", [False, True])
def test_a_discrete_site_has_the_variance_of_its_two_outcomes_with_any_baseline_held_fixed(baseline):
    def guide():
        coin = dist.Bernoulli(logits=pyro.param("logit", torch.tensor(0.0)))
        pyro.sample("coin", coin, infer={"baseline": {"use_decaying_avg_baseline": True}} if baseline else {})

    def model():
        pyro.factor("reward", 5 + 2 * pyro.sample("coin", dist.Bernoulli(0.5)))

    # The score is ±½ and the reward is 5 or 7. An untrained baseline is 0, and would soon become 6.
    assert close(profile(from_svi(make_svi(model, guide, TraceGraph_ELBO())), 512).variance, 9.0)


def regression(X, y):
    weights = pyro.sample("weights", dist.Normal(torch.zeros(3), 1).to_event())
    with pyro.plate("rows", len(X), subsample_size=6) as rows:
        pyro.sample("y", dist.Normal((X[rows] * weights).sum(-1), 1), obs=y[rows])


def test_an_autoguide_has_the_variance_of_its_family():
    guide = autoguide.AutoNormal(regression, init_loc_fn=autoguide.init_to_feasible)
    theirs = profile(from_svi(make_svi(regression, guide), (X, Y))).variance
    options = {"family": "diagonal", "coordinates": "softplus", "sampling": "without-replacement"}
    ours = profile(from_pyro(regression, (X, Y)), 10_000, batch_size=6, **options).variance
    assert close((theirs.value, np.hypot(theirs.se, ours.se)), ours.value) and guide.prototype_trace is None


def test_particles_that_share_a_batch_get_no_number():
    loss = Trace_ELBO(3, max_plate_nesting=1, vectorize_particles=True)
    result = profile(from_svi(make_svi(regression, autoguide.AutoNormal(regression), loss), (X, Y)), 512)
    assert result.to_dict()["svi"]["particles_needed"] is None and "share one batch" in " ".join(
        str(result).split()
    )


def autoencoder():
    """An amortised guide on a subsampled plate, with networks that keep their own weights and statistics."""
    decoder = nn.Sequential(nn.Linear(2, 6), nn.Softplus(), nn.Linear(6, 3))
    encoder = nn.Sequential(nn.Linear(3, 6), nn.BatchNorm1d(6), nn.Softplus(), nn.Linear(6, 4))

    def model(X):
        pyro.module("decoder", decoder)
        with pyro.plate("rows", len(X)) as rows:
            code = pyro.sample("code", dist.Normal(0.0, 1.0).expand([2]).to_event(1))
            pyro.sample("x", dist.Normal(decoder(code), 1.0).to_event(1), obs=X[rows])

    def guide(X):
        pyro.module("encoder", encoder)
        with pyro.plate("rows", len(X), subsample_size=8) as rows:
            loc, log_scale = encoder(X[rows]).split(2, -1)
            pyro.sample("code", dist.Normal(loc, log_scale.exp()).to_event(1))

    return make_svi(model, guide), (X,), [encoder]


def mixture():
    """Discrete sites that are summed out, under a list of autoguides."""

    @pyro.infer.config_enumerate
    def model(y):
        chances = pyro.sample("chances", dist.Dirichlet(torch.ones(2)))
        with pyro.plate("classes", 2):
            centres = pyro.sample("centres", dist.Normal(0.0, 2.0))
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Normal(centres[pyro.sample("class", dist.Categorical(chances))], 1), obs=y)

    guide = autoguide.AutoGuideList(pyro.poutine.block(model, hide=["class"]))
    guide.append(autoguide.AutoDelta(pyro.poutine.block(model, expose=["chances"])))
    guide.append(autoguide.AutoNormal(pyro.poutine.block(model, expose=["centres"])))
    return make_svi(model, guide, TraceEnum_ELBO(max_plate_nesting=1)), (Y,), []


class Line(PyroModule):
    def __init__(self):
        super().__init__()
        self.linear = PyroModule[nn.Linear](3, 1)
        self.linear.weight = PyroSample(dist.Normal(0.0, 1.0).expand([1, 3]).to_event(2))

    def forward(self, X, y):
        mean = self.linear(X).squeeze(-1)
        with pyro.plate("rows", len(X)):
            pyro.sample("y", dist.Normal(mean, 1.0), obs=y)


def module_with_a_flow():
    """A `PyroModule` that learns its bias, under a flow."""
    model = Line()
    return make_svi(model, autoguide.AutoIAFNormal(model)), (X, Y), []


def guide_that_runs_the_model():
    return make_svi(regression, autoguide.AutoNormalMessenger(regression)), (X, Y), []


KINDS = [autoencoder, mixture, module_with_a_flow, guide_that_runs_the_model]


@pytest.mark.parametrize("make", KINDS)
@pytest.mark.parametrize("before", [0, 3])
def test_training_goes_on_as_if_nothing_had_been_measured(make, before):
    def train(interrupt):
        pyro.clear_param_store()
        pyro.set_rng_seed(1)
        svi, arguments, networks = make()
        losses = [svi.step(*arguments) for _ in range(before)]
        if interrupt:
            target = from_svi(svi, arguments)
            result = measure(target, draws=16)
            assert result.seconds_per_gradient.value > 0
            assert profile(cloudpickle.loads(cloudpickle.dumps(target)), 16).variance == result.variance
        losses += [svi.step(*arguments) for _ in range(3)]
        statistics = [x.tolist() for network in networks for x in network.buffers()]
        return losses, statistics, random.random(), np.random.random()

    assert train(interrupt=True) == train(interrupt=False)


@pytest.mark.parametrize("make", KINDS[:3])
def test_other_kinds_of_guide_have_the_variance_of_the_librarys_own_gradient(make):
    pyro.set_rng_seed(0)
    svi, arguments, _ = make()
    svi.step(*arguments)
    target, gradients = from_svi(svi, arguments), []
    for _ in range(256):
        svi.loss_and_grads(svi.model, svi.guide, *arguments)
        tensors = [x for _, x in pyro.get_param_store().named_parameters()]
        gradients.append(torch.cat([x.grad.ravel() for x in tensors]))
        pyro.infer.util.zero_grads(tensors)
    for _ in range(5):  # The target keeps the values that it was made with.
        svi.step(*arguments)
    result = profile(target, 256)
    assert result.d == len(gradients[0]) and len(result.sites) == len(tensors)
    assert close(
        (result.variance.value, 1.5 * result.variance.se), float(torch.stack(gradients).var(0).sum())
    )


def test_a_wrong_shape_is_not_taken_for_a_nan():
    def model():
        with pyro.plate("rows", 3):
            pyro.sample("z", dist.Normal(torch.zeros(2, 3), 1.0))

    def guide():
        with pyro.plate("rows", 3):
            pyro.sample("z", dist.Normal(pyro.param("loc", torch.zeros(2, 3)), 1.0))

    with pytest.raises(InputError, match="invalid log_prob shape"):
        profile(from_svi(make_svi(model, guide, Trace_ELBO(max_plate_nesting=2))), 16)


def test_a_network_that_the_store_does_not_hold_is_refused():
    svi, arguments, _ = autoencoder()
    autoencoder()[0].step(*arguments)
    with pytest.raises(InputError, match=r"another tensor for `encoder\.0\.weight`"):
        from_svi(svi, arguments)


def test_a_store_that_overrides_a_trained_guide_is_pointed_out():
    first, second = (make_svi(regression, autoguide.AutoNormal(regression)) for _ in range(2))
    for svi in (first, second):
        pyro.clear_param_store()
        svi.step(X, Y)
    with pytest.warns(InputWarning, match="before you clear the store"):
        from_svi(first, (X, Y))


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_loss_still_trains_after_it_was_measured():
    svi, y = make_svi(normal_model, normal_guide, pyro.infer.JitTrace_ELBO()), torch.tensor(3.0)
    assert measure(from_svi(svi, (y,)), draws=16).variance.value > 0
    assert np.isfinite(svi.step(y))


def test_parameters_that_few_draws_use_and_those_of_the_loss_are_all_found():
    def model():
        for i in pyro.plate("rows", 12):
            pyro.sample(f"z{i}", dist.Normal(0.0, 1.0))

    def guide():
        for i in pyro.plate("rows", 12, subsample_size=2):
            pyro.sample(f"z{i}", dist.Normal(pyro.param(f"loc{i}", torch.tensor(0.0)), 1.0))

    def loss(model, guide):
        return Trace_ELBO().differentiable_loss(model, guide) + pyro.param("penalty", torch.tensor(1.0)) ** 2

    sites = profile(from_svi(make_svi(model, guide, loss)), 512).sites
    assert len(sites) == 13 and sites.variance["penalty"] == 0
    assert close((sites.variance.sum(), sites.variance_se.sum() / 3), 2 * 6**2)


def test_only_the_same_objective_has_the_same_fingerprint():
    def fingerprint(loss=None, y=3.0, wrap=lambda function: function):
        return from_svi(
            make_svi(wrap(normal_model), wrap(normal_guide), loss), (torch.tensor(y),)
        ).fingerprint

    scaled = [fingerprint(wrap=pyro.poutine.scale(scale=scale)) for scale in (0.5, 0.1)]
    renyi = [fingerprint(pyro.infer.RenyiELBO(alpha)) for alpha in (0, 0.9)]
    assert len({fingerprint(), fingerprint(y=2.0), *scaled, *renyi}) == 6
    assert fingerprint() == fingerprint(TraceMeanField_ELBO(4))


def test_an_infinite_divergence_is_traced_to_its_site():
    def model():
        pyro.sample("chance", dist.Uniform(0.0, 1.0))

    def guide():
        pyro.sample("chance", dist.Normal(pyro.param("loc", torch.tensor(0.5)), 0.01))

    with pytest.raises(InputError, match=r"in all of .* the prior of `chance` have different supports"):
        profile(from_svi(make_svi(model, guide, TraceMeanField_ELBO())))
