"""A model that does not state what its author meant is refused by name, or the output says what was used."""

import warnings

import numpy as np
import pytest

from gradnoise.datasets import InputError, InputWarning
from gradnoise.estimators import Rows, from_jax, from_numpyro, from_pyro, from_torch
from gradnoise.estimators.models.evaluation import Evaluator
from gradnoise.reports import fit, measure

numpyro, pyro = pytest.importorskip("numpyro"), pytest.importorskip("pyro")
jax, jnp, torch = (pytest.importorskip(name) for name in ("jax", "jax.numpy", "torch"))
from numpyro.contrib.control_flow import scan  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*heavy tails")]

LIBRARIES = {
    "numpyro": (numpyro, numpyro.distributions, jnp.asarray, from_numpyro),
    "pyro": (pyro, pyro.distributions, torch.as_tensor, from_pyro),
}
either_library = pytest.mark.parametrize("library", LIBRARIES)
Normal = numpyro.distributions.Normal


def slope_at_zero(model):
    return Evaluator(model)(np.zeros((1, model.d)))[1].item()


def observing(library, means, values, plates=(), events=0):
    ppl, dist, array, adapt = LIBRARIES[library]

    def observe(b, plates):
        if not plates:
            likelihood = dist.Normal(b * array(np.ones(means)), 1.0).to_event(events)
            return ppl.sample("y", likelihood, obs=array(np.ones(values)))
        with ppl.plate(f"plate{len(plates)}", plates[-1]):
            return observe(b, plates[:-1])

    return adapt(lambda: observe(ppl.sample("b", dist.Normal(0.0, 1.0)), plates))


@either_library
@pytest.mark.parametrize(
    ("means", "values", "plates", "events"),
    [((4,), (4, 1), (4,), 0), ((4, 1), (4,), (4,), 0), ((4, 1), (4,), (), 0), ((4,), (4, 1), (), 1)],
)
def test_a_column_against_a_row_is_refused_with_both_shapes(library, means, values, plates, events):
    with pytest.raises(InputError, match=r"site 'y' .* make 16 terms from 4 values") as refusal:
        observing(library, means, values, plates, events)
    assert f"have shape {values}" in str(refusal.value)


@either_library
@pytest.mark.parametrize(
    ("means", "values", "plates", "terms"), [((), (4,), (), 4), ((4,), (), (), 4), ((), (4,), (3, 4), 12)]
)
def test_broadcasting_that_is_meant_is_kept(library, means, values, plates, terms):
    assert slope_at_zero(observing(library, means, values, plates)) == pytest.approx(-terms)


@pytest.mark.parametrize("in_a_scan", [False, True])
def test_even_rare_dropout_is_refused(in_a_scan):
    def layer(w, _):
        return w * jax.random.bernoulli(numpyro.prng_key(), 0.9999), None

    def model():
        w = numpyro.sample("w", Normal(0, 1))
        numpyro.sample("y", Normal((scan(layer, w, None, 2) if in_a_scan else layer(w, None))[0]), obs=1.0)

    with pytest.raises(InputError, match=r"draws random numbers of its own, through numpyro.prng_key"):
        from_numpyro(model)


@either_library
def test_a_column_of_means_does_not_repeat_one_multivariate_observation(library):
    with pytest.raises(InputError, match="make 16 terms from 4 values"):
        observing(library, (4, 4), (4,), events=1)


@pytest.mark.parametrize("seed", range(3))
def test_light_dropout_is_refused_in_pytorch_and_a_random_initial_value_is_not(seed):
    def model():
        spread = pyro.param("spread", torch.rand(()) + 1)
        pyro.sample("b", pyro.distributions.Normal(0.0, spread))

    with torch.random.fork_rng(), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(seed)
        with pytest.raises(InputError, match="must not draw random numbers"):
            from_torch(lambda z: -(torch.nn.functional.dropout(z, 0.02) ** 2).sum(), 2)
        assert from_pyro(model).d == 1


def test_a_param_site_inside_a_scan_is_refused_by_name():
    def step(b, y):
        return b, numpyro.sample("y", Normal(b, numpyro.param("s", 1.0)), obs=y)

    with pytest.raises(InputError, match="param site 's' is inside a scan"):
        from_numpyro(lambda: scan(step, numpyro.sample("b", Normal(0, 1)), np.ones(3)))


def test_numpys_random_numbers_are_refused_although_jax_would_freeze_them():
    random = np.random.default_rng(0)
    with pytest.raises(InputError, match="must not draw random numbers"):
        from_jax(lambda z: -((z - random.normal(size=2)) ** 2).sum(), 2)


def test_a_substituted_site_is_refused_by_name_and_a_conditioned_one_is_fixed():
    def model():
        th = numpyro.sample("th", Normal(numpyro.sample("mu", Normal(0, 1)), 2.0))
        numpyro.sample("y", Normal(th, 1), obs=3.0)

    with pytest.raises(InputError, match=r"site 'th' .* use handlers.condition"):
        from_numpyro(numpyro.handlers.substitute(model, {"th": 2.0}))
    found = measure(from_numpyro(numpyro.handlers.condition(model, {"th": 2.0})), at="fit", draws=256).fit
    assert (found.m.item(), found.C.item()) == pytest.approx((0.4, 0.8**0.5), abs=1e-3)


@either_library
def test_rows_that_a_fixed_subsample_leaves_out_are_counted(library):
    ppl, dist, array, adapt = LIBRARIES[library]
    chosen = {"subsample": torch.arange(5)} if library == "pyro" else {"subsample_size": 5}

    def model():
        b = ppl.sample("b", dist.Normal(0.0, 1.0))
        with ppl.plate("rows", 20, **chosen) as rows:
            ppl.sample("y", dist.Normal(b, 1.0), obs=array(np.arange(20.0))[rows])

    with pytest.warns(InputWarning, match="15 of its 20 rows are unused"):
        target = adapt(
            model if library == "pyro" else numpyro.handlers.substitute(model, {"rows": jnp.arange(5)})
        )
    assert slope_at_zero(target) == pytest.approx(-4 * (0 + 1 + 2 + 3 + 4))
    assert "15 of its 20 rows are unused" in measure(target, draws=256).description


STAMPS = 1.7e9 + np.arange(60.0)


@pytest.mark.parametrize("kind", ["numpyro", "jax", "torch", "rows"])
def test_data_that_were_rounded_to_float32_are_named(kind):
    stamps = torch.tensor(STAMPS.tolist()) if kind == "torch" else jnp.array(STAMPS)

    def density(z):
        return -((z[0] * (stamps - stamps[0]) - 1) ** 2).sum() - z @ z

    def program(stamps):
        numpyro.sample("y", Normal(numpyro.sample("b", Normal(0, 1)) * (stamps - stamps[0])), obs=np.ones(60))

    make = {
        "numpyro": lambda: from_numpyro(program, (stamps,)),
        "jax": lambda: from_jax(density, 1),
        "torch": lambda: from_torch(density, 1),
        "rows": lambda: from_jax(lambda z: -z @ z, 1, rows=Rows(stamps, lambda z, t: z[0] * (t - 1.7e9))),
    }
    name = r"an array of shape \(60,\)" if kind == "rows" else "stamps"
    with pytest.warns(InputWarning, match=f"{name} is in float32, .* nearest 128"):
        text = " ".join(str(measure(make[kind](), draws=256)).split())
    assert "already rounded to float32 in" in text and "in float64" not in text


def test_float32_that_has_lost_little_is_named_without_a_warning_and_labels_are_exact():
    x, labels = jnp.array([0.1, 0.7, -1.3]), jnp.array([0.0, 1.0, 1.0])
    with warnings.catch_warnings(action="error", category=InputWarning):
        assert from_jax(lambda z: -((z * x - labels) ** 2).sum(), 1).rounded_data == ("x",)
        assert from_jax(lambda z: -((z - labels) ** 2).sum(), 1).rounded_data == ()


def test_rounded_data_are_named_after_centring_and_in_a_sparse_tensor():
    centred, sparse = jnp.array(STAMPS) - 1.7e9, torch.tensor([[0.1, 0.0], [0.0, 0.7]]).to_sparse()
    assert from_jax(lambda z: -((z * centred - 1) ** 2).sum() - z @ z, 1).rounded_data == ("centred",)
    with warnings.catch_warnings(action="ignore"):
        assert from_torch(lambda z: -((sparse @ z[:, None]) ** 2).sum(), 2).rounded_data


def test_a_region_that_only_a_long_fit_reaches_is_named():
    model = from_jax(lambda z: -z @ z / 2 - 0.001 * jnp.where(z[0] < 3.8, jnp.sqrt(3.8 - z[0]), 0.0), 1)
    with pytest.raises(InputError, match=r"NaN or infinite for z\[0\] > 3.8"):
        fit(model, steps=20000, step_size=0.1, particles=8)


def test_a_region_in_which_the_gradient_is_nan_is_named_and_a_large_step_is_still_blamed():
    def model(edge):
        numpyro.sample("other", Normal(0, 1).expand([2]))
        x = numpyro.sample("x", Normal(0, 1))
        numpyro.sample("y", Normal(jnp.where(x < edge, jnp.sqrt(edge - x), 0.0), 1.0), obs=(edge - 1) ** 0.5)

    near = from_numpyro(model, (2.2,))
    for use in (
        lambda: fit(near, steps=2000, step_size=0.1),
        lambda: measure(near, at="fit"),
        lambda: measure(near, at="adam:2000"),
    ):
        with pytest.raises(InputError, match=r"NaN or infinite for x > 2.2, .* no step size can help"):
            use()
    with pytest.raises(InputError, match="Use a step_size below 500"):
        fit(from_numpyro(model, (30.0,)), steps=2000, step_size=500.0)
