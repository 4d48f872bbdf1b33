"""On the same noise, our gradients equal those of NumPyro, Pyro and BlackJAX.

Each peer has its own statement of one logistic regression and draws its own z, from which u is recovered.
Where a peer has an autoguide or a state, the comparison is in the coordinates that its optimiser sees.
"""

import numpy as np
import pytest
from support import NUMPY, gradient_at, make_model, make_setup

from gradnoise.estimators.batches import Batch

pytestmark = pytest.mark.slow

N, D = 12, 4
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(N, D)), RNG.integers(2, size=N).astype(float)
M = 0.5 * RNG.normal(size=D)
TRIANGLE = np.tril(0.3 * RNG.normal(size=(D, D)), -1) + np.diag(RNG.uniform(0.3, 1.2, size=D))
SCALES = {"triangular": TRIANGLE, "diagonal": np.diag(np.diag(TRIANGLE))}
MODEL = make_model("logistic", X, Y, prior_variance=1.0)
BELOW = np.tril_indices(D, -1)

families = pytest.mark.parametrize("family", list(SCALES))


def assert_ours_equals(g, G, z, estimator, family, coordinates="plain", rows=None):
    C, z = SCALES[family], np.reshape(z, (-1, D))
    options, batch = {"particles": len(z), "coordinates": coordinates}, None
    if rows is not None:
        options |= {"sampling": "without-replacement", "batch_size": len(rows)}
        batch = Batch(np.asarray(rows), np.full(len(rows), N / len(rows)))
    setup = make_setup(MODEL, M, C, estimator, family=family, **options)
    ours = gradient_at(setup, NUMPY, np.linalg.solve(C, (z - M).T).T, batch)
    assert np.abs(ours[1]).max() > 0.01
    np.testing.assert_allclose(ours[0], g, rtol=0, atol=1e-11)
    np.testing.assert_allclose(ours[1], G, rtol=0, atol=1e-11)


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(True):
        yield jax


@pytest.fixture
def numpyro(jax):
    return pytest.importorskip("numpyro")


def numpyro_gradient(jax, numpyro, guide, loss, point, batch_size=None):
    """SVI's gradient at the unconstrained image of `point`, with the z and the rows that it drew."""
    dist, seen = numpyro.distributions, {"z": []}

    def model():
        z = numpyro.sample("z", dist.Normal(0.0, 1.0).expand([D]).to_event(1))
        with numpyro.plate("rows", N, subsample_size=batch_size) as rows:
            numpyro.sample(
                "y", dist.Bernoulli(logits=jax.numpy.asarray(X)[rows] @ z), obs=jax.numpy.asarray(Y)[rows]
            )
        jax.debug.callback(lambda z, rows: (seen["z"].append(np.array(z)), seen.update(rows=rows)), z, rows)

    guide = guide(model)

    @jax.jit
    def step(key):
        svi = numpyro.infer.SVI(model, guide, numpyro.optim.SGD(1.0), loss)
        state = svi.init(key, init_params=point)
        before, after = (svi.optim.get_params(s.optim_state) for s in (state, svi.update(state)[0]))
        return jax.tree.map(lambda a, b: a - b, before, after)

    gradient = jax.tree.map(np.asarray, step(jax.random.PRNGKey(1)))
    jax.effects_barrier()
    return gradient, seen["z"][-loss.num_particles :], seen["rows"] if batch_size else None


@pytest.mark.parametrize("family, particles, batch_size", [("triangular", 3, None), ("diagonal", 1, 5)])
def test_numpyro_autoguides_optimise_reparam_in_softplus_coordinates(
    jax, numpyro, family, particles, batch_size
):
    guides, full = numpyro.infer.autoguide, family == "triangular"
    guide = guides.AutoMultivariateNormal if full else guides.AutoDiagonalNormal
    name, scale = ("auto_scale_tril", TRIANGLE) if full else ("auto_scale", np.diag(TRIANGLE))
    loss = numpyro.infer.Trace_ELBO(particles)
    gradient, z, rows = numpyro_gradient(jax, numpyro, guide, loss, {"auto_loc": M, name: scale}, batch_size)
    G = np.diag(gradient[name][-D:])
    if full:
        G[BELOW] = gradient[name][:-D]
    assert_ours_equals(gradient["auto_loc"], G, z, "reparam", family, "softplus", rows)


def test_numpyros_low_rank_guide_is_our_family_in_softplus_coordinates(jax, numpyro):
    """It differentiates log q at the draw, as `iwae` does with one particle. Its key gives its u."""
    s, W, keys = np.diag(TRIANGLE), 0.5 * X[:D, :2], []
    kind = numpyro.distributions.LowRankMultivariateNormal

    class Guide(numpyro.infer.autoguide.AutoLowRankMultivariateNormal):
        def _get_posterior(self):
            q = super()._get_posterior()

            class Spied(kind):
                def sample(self, key, sample_shape=()):
                    jax.debug.callback(keys.append, jax.random.key_data(key))
                    return kind.sample(self, key, sample_shape)

            return Spied(q.loc, q.cov_factor, q.cov_diag)

    point = {"auto_loc": M, "auto_scale": s, "auto_cov_factor": W}
    loss = numpyro.infer.Trace_ELBO()
    theirs, z, _ = numpyro_gradient(jax, numpyro, lambda model: Guide(model, rank=2), loss, point)
    for_factor, for_diagonal = jax.random.split(keys[-1])
    u = np.concatenate([jax.random.normal(for_diagonal, (D,)), jax.random.normal(for_factor, (2,))])
    setup = make_setup(MODEL, M, TRIANGLE, "iwae", family="low-rank:2", coordinates="softplus")
    setup = setup.but(packed=np.column_stack([s, s[:, None] * W]))
    np.testing.assert_allclose(setup.point.sample(u), z[0], atol=1e-12)
    g, G = gradient_at(setup, NUMPY, u[None])
    np.testing.assert_allclose(g, theirs["auto_loc"], atol=1e-11)
    np.testing.assert_allclose(np.diag(G), theirs["auto_scale"], atol=1e-11)
    np.testing.assert_allclose(G[:, D:], theirs["auto_cov_factor"], atol=1e-11)


def test_numpyros_renyi_elbo_at_alpha_zero_is_iwae(jax, numpyro):
    def guide():
        m, C = numpyro.param("m", M), numpyro.param("C", TRIANGLE)
        numpyro.sample("z", numpyro.distributions.MultivariateNormal(m, scale_tril=C))

    loss = numpyro.infer.RenyiELBO(alpha=0, num_particles=3)
    gradient, z, _ = numpyro_gradient(jax, numpyro, lambda model: guide, loss, None)
    assert_ours_equals(gradient["m"], np.tril(gradient["C"]), z, "iwae", "triangular")


@families
@pytest.mark.parametrize("estimator", ["reparam", "stl", "score"])
def test_numpyro_with_a_written_guide(jax, numpyro, family, estimator):
    dist = numpyro.distributions

    class Unreparameterized(dist.MultivariateNormal):
        reparametrized_params = ()

    def guide():
        m, C = numpyro.param("m", M), numpyro.param("C", SCALES[family])
        if estimator != "stl":
            kind = Unreparameterized if estimator == "score" else dist.MultivariateNormal
            return numpyro.sample("z", kind(m, scale_tril=C))
        z = dist.MultivariateNormal(m, scale_tril=C).sample(numpyro.prng_key())
        frozen = dist.MultivariateNormal(jax.lax.stop_gradient(m), scale_tril=jax.lax.stop_gradient(C))
        return numpyro.sample("z", dist.Delta(z, frozen.log_prob(z), event_dim=1))

    loss = numpyro.infer.TraceGraph_ELBO(2) if estimator == "score" else numpyro.infer.Trace_ELBO(2)
    gradient, z, _ = numpyro_gradient(jax, numpyro, lambda model: guide, loss, None)
    assert_ours_equals(gradient["m"], gradient["C"] * (SCALES[family] != 0), z, estimator, family)


@pytest.fixture
def pyro():
    pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    with pyro.get_param_store().scope(), torch.random.fork_rng():
        torch.manual_seed(0)
        yield pyro
    torch.set_default_dtype(before)


def pyro_model(pyro, seen, batch_size=None):
    import torch

    def model():
        z = pyro.sample("z", pyro.distributions.Normal(0.0, 1.0).expand([D]).to_event(1))
        with pyro.plate("rows", N, subsample_size=batch_size) as rows:
            logits = (torch.tensor(X)[rows] * z).sum(-1)
            pyro.sample("y", pyro.distributions.Bernoulli(logits=logits), obs=torch.tensor(Y)[rows])
        seen.update(z=z.detach().numpy(), rows=rows.numpy() if batch_size else None)

    return model


@families
@pytest.mark.parametrize("batch_size", [None, 5])
def test_pyro_autoguides_optimise_reparam_in_softplus_coordinates(pyro, family, batch_size):
    import torch

    seen, guides, full = {}, pyro.infer.autoguide, family == "triangular"
    model = pyro_model(pyro, seen, batch_size)
    guide = (guides.AutoMultivariateNormal if full else guides.AutoDiagonalNormal)(model)
    guide()
    s = np.diag(TRIANGLE)
    guide.loc.data, guide.scale = torch.tensor(M), torch.tensor(s)
    if full:
        guide.scale_tril = torch.tensor(TRIANGLE / s[:, None])
    pyro.infer.Trace_ELBO(3, max_plate_nesting=1, vectorize_particles=True).loss_and_grads(model, guide)
    G = np.diag(guide.scale_unconstrained.grad.numpy())
    if full:
        G = G + guide.scale_tril_unconstrained.grad.numpy()
    assert_ours_equals(guide.loc.grad, G, seen["z"], "reparam", family, "softplus", seen["rows"])


@families
@pytest.mark.parametrize("estimator", ["reparam", "stl", "score"])
def test_pyro_with_a_written_guide(pyro, family, estimator):
    import torch

    dist, seen = pyro.distributions, {}
    m, C = (torch.tensor(x, requires_grad=True) for x in (M, SCALES[family]))

    def guide():
        q = dist.MultivariateNormal(m, scale_tril=C)
        if estimator != "stl":
            return pyro.sample("z", q.has_rsample_(estimator == "reparam"))
        z = q.rsample((3, 1))
        frozen = dist.MultivariateNormal(m.detach(), scale_tril=C.detach())
        return pyro.sample("z", dist.Delta(z, frozen.log_prob(z), event_dim=1))

    elbo = pyro.infer.Trace_ELBO(3, max_plate_nesting=1, vectorize_particles=True)
    g, G = torch.autograd.grad(elbo.differentiable_loss(pyro_model(pyro, seen), guide), (m, C))
    assert_ours_equals(g, G.numpy() * (SCALES[family] != 0), seen["z"], estimator, family)


@families
@pytest.mark.parametrize("estimator", ["reparam", "stl"])
def test_blackjax_states_optimise_log_coordinates(jax, family, estimator):
    blackjax, optax = pytest.importorskip("blackjax"), pytest.importorskip("optax")

    def log_density(z):
        logits = X @ z
        return (Y * logits - jax.nn.softplus(logits)).sum() - z @ z / 2

    full, key, log_diagonal = family == "triangular", jax.random.PRNGKey(2), np.log(np.diag(TRIANGLE))
    method = blackjax.fullrank_vi if full else blackjax.meanfield_vi
    algorithm = method(log_density, optax.sgd(1.0), 3, stl_estimator=estimator == "stl")
    scale = np.concatenate([log_diagonal, TRIANGLE[BELOW]]) if full else log_diagonal
    start = algorithm.init(M)
    state = type(start)(M, scale, start.opt_state)
    after, z = jax.jit(lambda state: (algorithm.step(key, state)[0], algorithm.sample(key, state, 3)))(state)
    change = scale - np.asarray(after[1])
    G = np.diag(change[:D])
    if full:
        G[BELOW] = change[D:]
    assert_ours_equals(M - after.mu, G, np.asarray(z), estimator, family, "log")
