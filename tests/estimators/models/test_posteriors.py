"""The built-in posteriors, against reference draws, an independent density, and each other's derivatives."""

import numpy as np
import pytest
from scipy import special, stats
from support import NUMPY, gradient_at, make_setup, one_draw, skipped_without_data

from gradnoise.datasets import InputError
from gradnoise.datasets.posteriors import EIGHT_SCHOOLS, FILES, grouped_data
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.batches import Batch
from gradnoise.estimators.models.evaluation import Evaluator
from gradnoise.estimators.models.posteriors.eight_schools import exact_moments
from gradnoise.reports import measure
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.posteriors import POSTERIORS
from gradnoise.reports.options.problems import find_problem

pytestmark = pytest.mark.slow

NAMES = [*POSTERIORS, "hierarchical"]


def model_of(name):
    with skipped_without_data():
        return find_problem(Config(name, rows=40, groups=3)).model


def whitened(draws):
    x = FILES["gp_pois_regr"].load_data()["x"]
    rho, alpha = draws["rho"][:, None, None], draws["alpha"][:, None, None]
    K = alpha**2 * np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * rho**2)) + 1e-10 * np.eye(len(x))
    return np.linalg.solve(np.linalg.cholesky(K), draws["f"][..., None])[..., 0]


# For each posterior: its files, and the columns of z from the reference's draws.
UNCONSTRAINED = {
    "eight-schools-centred": ("eight_schools", lambda x: [x["mu"], np.log(x["tau"]), x["theta"]]),
    "eight-schools-non-centred": (
        "eight_schools",
        lambda x: [x["mu"], np.log(x["tau"]), (x["theta"] - x["mu"][:, None]) / x["tau"][:, None]],
    ),
    "ark": ("arK", lambda x: [x["alpha"], x["beta"], np.log(x["sigma"])]),
    "garch": (
        "garch",
        lambda x: [
            x["mu"],
            np.log(x["alpha0"]),
            special.logit(x["alpha1"]),
            special.logit(x["beta1"] / (1 - x["alpha1"])),
        ],
    ),
    "gp-poisson": ("gp_pois_regr", lambda x: [np.log(x["rho"]), np.log(x["alpha"]), whitened(x)]),
    "gaussian-mixture": (
        "low_dim_gauss_mix",
        lambda x: [x["mu"][:, 0], np.log(np.diff(x["mu"])), np.log(x["sigma"]), special.logit(x["theta"])],
    ),
    "earnings": ("earnings", lambda x: [x["beta"], np.log(x["sigma"])]),
}


@pytest.mark.parametrize("name", POSTERIORS)
def test_the_reference_draws_come_from_this_density(name):
    """Under the posterior, E ∇f = 0 and E (z − mean)·∇f = 1 in each coordinate."""
    model, (files, columns) = model_of(name), UNCONSTRAINED[name]
    with skipped_without_data():
        draws = FILES[files].load_draws()
    z = np.column_stack(columns(draws))
    g = Evaluator(model, 512)(z)[1]
    for terms, expected in ((g, 0), ((z - z.mean(0)) * g, 1)):
        assert (np.abs(terms.mean(0) - expected) < 4.5 * terms.std(0) / np.sqrt(len(z))).all()
    for site, values in model.constrain(z[:50]).items():
        assert site not in draws or values == pytest.approx(draws[site][:50], rel=1e-5, abs=1e-6)
    assert set(draws) <= set(model.constrain(z[:2]))


def test_the_exact_moments_of_eight_schools_are_those_of_the_draws():
    with skipped_without_data():
        draws, data = FILES["eight_schools"].load_draws(), FILES["eight_schools"].load_data()
    assert all((data[name] == values).all() for name, values in EIGHT_SCHOOLS.items())
    for site, (mean, sd) in exact_moments(**EIGHT_SCHOOLS).items():
        assert draws[site].mean(0) == pytest.approx(mean, abs=0.04 * np.max(sd))
        assert draws[site].std(0) == pytest.approx(sd, rel=0.05)


def test_the_offline_densities_are_the_sums_of_scipys():
    rng, normal = np.random.default_rng(0), stats.norm.logpdf
    z, (y, sigma) = rng.normal(size=10), EIGHT_SCHOOLS.values()
    top = normal(z[0], 0, 5) + stats.halfcauchy.logpdf(np.exp(z[1]), scale=5) + z[1]
    data, alpha = grouped_data(40, 3), z[6:9]
    expected = {
        "eight-schools-centred": top + (normal(z[2:], z[0], np.exp(z[1])) + normal(y, z[2:], sigma)).sum(),
        "eight-schools-non-centred": top
        + (normal(z[2:]) + normal(y, z[0] + np.exp(z[1]) * z[2:], sigma)).sum(),
        "hierarchical": normal(z[[0, 3, 4, 5]], 0, 5).sum()
        + (stats.halfnorm.logpdf(np.exp(z[1:3]), scale=2) + z[1:3]).sum()
        + normal(alpha, z[0], np.exp(z[1])).sum()
        + normal(data["y"], alpha[data["group"]] + data["X"] @ z[3:6], np.exp(z[2])).sum(),
    }
    for name, log_p in expected.items():
        model = model_of(name)
        assert Evaluator(model).energies(z[None, : model.d]) == pytest.approx([-log_p])


@pytest.mark.parametrize(
    ("estimator", "sampling"), [("reparam", "full"), ("price", "uniform"), ("score", "uniform")]
)
@pytest.mark.parametrize("name", NAMES)
def test_the_backends_agree_on_the_same_noise(name, estimator, sampling):
    model, rng = model_of(name), np.random.default_rng(1)
    options = {"sampling": sampling if model.n else "full", "batch_size": 5, "particles": 3}
    m, C = 0.3 * rng.normal(size=model.d), 0.2 * np.eye(model.d)
    setup = make_setup(model, m, C, estimator, family="triangular", **options)
    noise = one_draw(setup)
    first, *others = (gradient_at(setup, find_backend(backend), *noise) for backend in model.backends)
    assert len(others) == (1 if name == "gp-poisson" else 2)
    for other in others:
        for ours, theirs in zip(first, other, strict=True):
            assert np.abs(ours - theirs).max() < 1e-9 * np.abs(ours).max()


@pytest.mark.parametrize("name", [name for name in NAMES if name != "garch"])
def test_all_the_rows_as_one_batch_are_the_full_batch(name):
    model = model_of(name)
    backend, z = find_backend(model.home), 0.2 * np.random.default_rng(0).normal(size=(2, 3, model.d))
    rows = np.stack([np.arange(model.n), np.arange(model.n)[::-1]])
    with backend.context():
        arrays, batch = backend.put(model.arrays), backend.put(Batch(rows, np.ones(rows.shape)))
        whole, batched = (backend.get(model.energy(backend.xp, arrays, z, each)) for each in (None, batch))
    assert batched == pytest.approx(whole)
    if model.home == "numpy":
        assert model.gradient(model.arrays, z, batch) == pytest.approx(
            model.gradient_on(NUMPY, model.arrays, z, None)
        )


def test_what_a_posterior_cannot_do_is_refused_with_the_reason():
    model_of("gp-poisson")
    for name, options, cause in (
        ("gp-poisson", {"dtype": "float32"}, "singular in float32"),
        ("gp-poisson", {"backend": "numpy"}, "on jax and torch only"),
        ("garch", {"sampling": "uniform"}, "no per-row terms"),
        ("hierarchical", {"groups": 8001}, "limit on groups"),
    ):
        with pytest.raises(InputError, match=cause):
            measure(name, **options)


def test_the_hierarchical_regression_has_the_groups_that_are_asked_for():
    result = measure("hierarchical", groups=7, rows=700, at="fit", draws=256)
    assert (result.d, result.sites.loc["alpha", "size"]) == (13, 7)
    assert result.fit.summary.loc[["beta[0]", "beta[1]", "sigma"], "mean"].tolist() == pytest.approx(
        [1, -0.5, 1], abs=0.12
    )
