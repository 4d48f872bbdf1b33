"""The target of a wrapped model is the one that its library's SVI would fit."""

from contextlib import ExitStack

import numpy as np
import pytest

from gradnoise.datasets import InputError, InputWarning
from gradnoise.estimators import from_jax, from_numpy, from_numpyro, from_pyro
from gradnoise.estimators.models.evaluation import Evaluator
from gradnoise.reports import measure

numpyro, pyro = pytest.importorskip("numpyro"), pytest.importorskip("pyro")
jax, jnp, torch = (pytest.importorskip(name) for name in ("jax", "jax.numpy", "torch"))
from numpyro.contrib.control_flow import cond, scan  # noqa: E402

pytestmark = pytest.mark.slow

LIBRARIES = {
    "numpyro": (numpyro, numpyro.distributions, numpyro.handlers, jnp.asarray, from_numpyro),
    "pyro": (pyro, pyro.distributions, pyro.poutine, torch.as_tensor, from_pyro),
}
either_library = pytest.mark.parametrize("library", LIBRARIES)


def generated_model(library, seed):
    """Latent sites with random supports, each under a random mix of plates, scales and masks."""
    ppl, dist, handlers, array, _ = LIBRARIES[library]

    def model():
        random = np.random.default_rng(seed)
        data = array(random.normal(size=3).astype(random.choice(["float32", "float64"])))
        priors = [
            lambda: dist.Normal(0.5, 2.0),
            lambda: dist.Gamma(2.0, 3.0),
            lambda: dist.Beta(2.0, 3.0),
            lambda: dist.Uniform(-1.0, 3.0),
            lambda: dist.Dirichlet(array(np.array([2.0, 3.0, 4.0]))),
            lambda: dist.LogNormal(0.0, 1.0).expand([2]).to_event(1),
        ]
        total = ppl.param("offset", array(np.array(0.3))) if random.random() < 0.5 else 0.0
        for i in range(3):
            with ExitStack() as stack:
                if random.random() < 0.5:
                    stack.enter_context(handlers.scale(scale=random.uniform(0.2, 3)))
                if random.random() < 0.6:
                    stack.enter_context(ppl.plate(f"plate{i}", 3, dim=-1))
                    if random.random() < 0.5:
                        stack.enter_context(handlers.mask(mask=array(np.array([True, False, True]))))
                value = ppl.sample(f"x{i}", priors[random.integers(len(priors))]())
            total = total + (value**2).sum() / 10
        if random.random() < 0.5:
            ppl.factor("tilt", -(total**2) / 10)
        if library == "numpyro" and random.random() < 0.6:

            def step(previous, y):
                level = ppl.sample("level", dist.Gamma(2.0, 1 + previous**2))
                ppl.sample("seen", dist.Normal(level, 1.0), obs=y)
                return level * total / 10, None

            with handlers.scale(scale=0.7):
                scan(step, 1.0, data)
        with ppl.plate("rows", 3), handlers.scale(scale=random.uniform(0.5, 2)):
            ppl.sample("y", dist.Normal(total, 1.5), obs=data)

    return model


def svi_loss_in_numpyro(model, values):
    """With a point mass at `values`, mapped to each support as the automatic guides map theirs."""
    trace = numpyro.handlers.trace(numpyro.handlers.seed(model, 0)).get_trace()

    def guide():
        for name, free in values.items():
            transform = numpyro.distributions.biject_to(trace[name]["fn"].support)
            value = transform(jnp.asarray(free))
            events = trace[name]["fn"].event_dim
            density = -transform.log_abs_det_jacobian(jnp.asarray(free), value)
            numpyro.sample(name, numpyro.distributions.Delta(value, density, events))

    return float(numpyro.infer.Trace_ELBO().loss(jax.random.PRNGKey(0), {}, model, guide))


def svi_loss_in_pyro(model, values):
    trace = pyro.poutine.trace(model).get_trace()

    def guide():
        for name, free in values.items():
            transform = torch.distributions.biject_to(trace.nodes[name]["fn"].support)
            value = transform(torch.as_tensor(free))
            density = -transform.log_abs_det_jacobian(torch.as_tensor(free), value).sum()
            pyro.sample(name, pyro.distributions.Delta(value, density, value.dim()))

    with pyro.validation_enabled(False):
        return pyro.infer.Trace_ELBO().loss(model, guide)


@either_library
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.filterwarnings("ignore")
def test_the_energy_is_the_librarys_svi_loss(library, seed):
    model = generated_model(library, seed)
    adapted = LIBRARIES[library][-1](model)
    z = np.random.default_rng(seed).normal(size=(3, adapted.d)) / 2
    loss = svi_loss_in_numpyro if library == "numpyro" else svi_loss_in_pyro
    with jax.enable_x64(True), pyro.get_param_store().scope(), torch.random.fork_rng():
        expected = [
            loss(
                model, {name: x[place].reshape(adapted.shapes[name]) for name, place in adapted.sites.items()}
            )
            for x in z
        ]
    np.testing.assert_allclose(np.diff(Evaluator(adapted)(z)[0]), np.diff(expected), atol=2e-5)


@either_library
def test_a_model_whose_objective_we_get_wrong_is_refused(library, monkeypatch):
    _, _, _, _, adapt = LIBRARIES[library]
    module = pytest.importorskip(f"gradnoise.estimators.models.adapters.{library}")
    monkeypatch.setattr(module, "site_log_prob", lambda site: site["fn"].log_prob(site["value"]))
    with pytest.raises(InputError, match=r"cannot reproduce .* own objective"):
        adapt(tempered(library))


def tempered(library):
    ppl, dist, handlers, *_ = LIBRARIES[library]

    def model():
        with handlers.scale(scale=0.5):
            ppl.sample("rate", dist.Exponential(1.0))

    return model


def fitted(model):
    fit = measure(model, at="fit", draws=256).fit
    assert fit.converged
    return fit.m, np.linalg.norm(fit.C, axis=1)


@either_library
def test_a_scale_does_not_apply_to_the_jacobian(library):
    m, sd = fitted(LIBRARIES[library][-1](tempered(library)))
    np.testing.assert_allclose([m[0], sd[0]], [np.log(2) - 0.5, 1], atol=0.02)


@either_library
def test_data_that_ignore_the_plates_indices_give_the_librarys_target_and_no_rows(library):
    ppl, dist, _, array, adapt = LIBRARIES[library]
    batch, x = np.array([2.0, -1.0, 4.0]), np.arange(8.0)

    def model(uses_x=False):
        mean = ppl.sample("mean", dist.Normal(0.0, 1.0))
        with ppl.plate("rows", 8, subsample_size=3) as rows:
            ppl.sample("y", dist.Normal(mean + (array(x)[rows] if uses_x else 0), 1.0), obs=array(batch))

    with pytest.warns(InputWarning, match="ignore the plate's indices"):
        adapted = adapt(model)
    assert adapted.n == 0
    np.testing.assert_allclose(np.ravel(fitted(adapted)), [8 * batch.mean() / 9, 1 / 3], atol=1e-3)
    for arguments in ({"plate": "rows"}, {"args": (True,)}):
        with pytest.raises(InputError, match="do not all follow the plate's indices"):
            adapt(model, **arguments)


@either_library
def test_observed_entries_under_obs_mask_are_not_coordinates(library):
    ppl, dist, _, array, adapt = LIBRARIES[library]

    def model():
        mean = ppl.sample("mean", dist.Normal(0.0, 1.0))
        with ppl.plate("rows", 4):
            seen = array(np.array([True, False, True, True]))
            ppl.sample("y", dist.Normal(mean, 1.0), obs=array(np.array([1.0, 0, 2, 5])), obs_mask=seen)

    adapted = adapt(model)
    assert adapted.coordinate_names() == ["mean", "y_unobserved[1]"]
    np.testing.assert_allclose(fitted(adapted), [[2, 2], [0.5, 1.25**0.5]], atol=2e-3)


@either_library
def test_a_flat_coordinate_is_named(library):
    ppl, dist, handlers, array, adapt = LIBRARIES[library]

    def model():
        ppl.sample("far", dist.Laplace(500.0, 1.0))
        ppl.sample("share", dist.Uniform(0.0, 1.0))
        with ppl.plate("pair", 2), handlers.mask(mask=array(np.array([True, False]))):
            ppl.sample("spread", dist.HalfNormal(1.0))

    with pytest.warns(InputWarning, match=r"is flat in spread\[1\], so"):
        adapt(model)


def test_an_unused_coordinate_of_a_plain_density_is_named():
    with pytest.warns(InputWarning, match=r"is flat in z\[1\], so"):
        from_numpy(lambda z: -(z[0] ** 2), lambda z: np.array([-2 * z[0], 0]), 2)


SERIES = jnp.array([0.5, 1.0, -1.0, 2.0], "float32")


def test_a_scan_may_start_from_float32_data():
    def model():
        slope = numpyro.sample("slope", numpyro.distributions.Normal(0, 1))

        def step(mean, y):
            return slope * numpyro.sample("y", numpyro.distributions.Normal(mean, 1), obs=y), None

        scan(step, SERIES[0], SERIES[1:])

    np.testing.assert_allclose(np.ravel(fitted(from_numpyro(model))), [-1, 3**-0.5], atol=1e-3)
    with pytest.raises(InputError, match="It is run in float64"):
        from_jax(lambda z: jax.lax.scan(lambda x, y: (x * z[0] + y, None), SERIES[0], SERIES)[0], 1)


def test_nan_under_a_pyro_mask_gets_advice():
    def model():
        mean, y = pyro.sample("mean", pyro.distributions.Normal(0.0, 1.0)), torch.tensor([1.0, np.nan])
        with pyro.plate("rows", 2), pyro.poutine.mask(mask=~y.isnan()):
            pyro.sample("y", pyro.distributions.Normal(mean, 1.0), obs=y)

    with pytest.raises(InputError, match=r"'y' .* hold NaN.*Fill the missing entries"):
        from_pyro(model)


@either_library
def test_param_sites_are_named_and_each_model_keeps_its_own(library):
    ppl, dist, _, array, adapt = LIBRARIES[library]

    def model(value):
        ppl.sample("x", dist.Normal(ppl.param("centre", array(value)), 1.0))

    models = [adapt(model, (value,)) for value in (1.0, 5.0)]
    assert [Evaluator(each)(np.zeros((1, 1)))[1].item() for each in models] == [-1, -5]
    assert "centre = 1.00 (held at the initial value)" in measure(models[0], draws=256).description


@pytest.mark.parametrize("size", [None, 2])
@pytest.mark.parametrize("inside", ["scan", "cond"])
def test_a_plate_inside_control_flow_gives_all_its_rows(inside, size):
    dist, table = numpyro.distributions, np.arange(15.0).reshape(3, 5) ** 2

    def model():
        mean = numpyro.sample("mean", dist.Normal(0, 1))

        def observe(y):
            with numpyro.plate("rows", 5, subsample_size=size) as rows:
                numpyro.sample("y", dist.Normal(mean, 1), obs=y[rows])

        if inside == "scan":
            scan(lambda _, y: (None, observe(y)), None, jnp.asarray(table))
        else:
            cond(mean < 100, observe, observe, jnp.asarray(table[0]))

    adapted, seen = from_numpyro(model, plate="rows"), table if inside == "scan" else table[0]
    assert adapted.n == 5
    assert Evaluator(adapted)(np.ones((1, 1)))[1].item() == pytest.approx(1 + (1 - seen).sum())


def test_a_reversed_scan_is_laid_out_in_the_order_of_its_steps():
    dist, seen = numpyro.distributions, np.array([True, False, True, True])

    def step(limit, row, suffix=""):
        level = numpyro.sample(f"level{suffix}", dist.Uniform(0, limit + 1))
        y = numpyro.sample(f"y{suffix}", dist.Normal(level, 1), obs=row[0], obs_mask=row[1])
        return level + y**2, None

    def unrolled():
        limit = 1.0
        for t in reversed(range(4)):
            limit, _ = step(limit, (SERIES[t], jnp.asarray(seen[t])), t)

    scanned = from_numpyro(lambda: scan(step, 1.0, (SERIES, jnp.asarray(seen)), reverse=True))
    assert scanned.coordinate_names()[4:] == ["y_unobserved[2]"]
    z = np.random.default_rng(0).normal(size=(3, 5))
    expected = Evaluator(from_numpyro(unrolled))(z[:, [0, 1, 2, 4, 3]])[0]
    np.testing.assert_allclose(Evaluator(scanned)(z)[0], expected, rtol=1e-6)


def test_an_obs_mask_that_does_not_fit_its_site_is_named():
    def model():
        pyro.sample("y", pyro.distributions.Normal(0.0, 1.0), obs=torch.ones(2), obs_mask=torch.eye(2)[0] > 0)

    with pytest.raises(InputError, match=r"obs_mask of the site 'y' has shape \(2,\)"):
        from_pyro(model)
