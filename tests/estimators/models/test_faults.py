"""A NaN is explained: the site, what failed in it, the argument or row, the values, and how often."""

import re
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions
import numpyro.infer.autoguide
import pyro
import pyro.distributions
import pyro.infer.autoguide
import pytest
import torch
from scipy import stats

from gradnoise.datasets import InputError
from gradnoise.estimators import Rows, from_jax, from_numpy, from_numpyro, from_pyro, from_svi, from_torch
from gradnoise.reports import advise, backends, fit, measure

RANDOM = np.random.default_rng(0)
X, Y, COUNTS = RANDOM.normal(size=(40, 2)), RANDOM.normal(size=40), RANDOM.poisson(2, 40).astype(float)
LIBRARIES = {
    "numpyro": SimpleNamespace(ppl=numpyro, dist=numpyro.distributions, xp=jnp, array=jnp.asarray),
    "pyro": SimpleNamespace(
        ppl=pyro, dist=pyro.distributions, xp=torch, array=lambda x: torch.tensor(x, dtype=torch.float32)
    ),
}


def with_entry(array, index, value):
    (changed := array.copy())[index] = value
    return changed


def real_scale(lib, y):
    mu, sigma = (
        lib.ppl.sample(name, lib.dist.Normal(loc, 1.0)) for name, loc in (("mu", 0.0), ("sigma", 1.0))
    )
    lib.ppl.sample("y", lib.dist.Normal(mu, sigma), obs=y)


def regression(lib, X, y, size=None):
    w = lib.ppl.sample("w", lib.dist.Normal(lib.xp.zeros(2), 1.0).to_event(1))
    with lib.ppl.plate("rows", len(y), subsample_size=size) as rows:
        lib.ppl.sample("y", lib.dist.Normal(X[rows] @ w, 1.0), obs=y[rows])


def in_batches(lib, X, y):
    regression(lib, X, y, 8)


def counts(lib, X, y):
    w = lib.ppl.sample("w", lib.dist.Normal(lib.xp.zeros(2), 1.0).to_event(1))
    with lib.ppl.plate("rows", len(y)):
        lib.ppl.sample("y", lib.dist.Poisson(1 + lib.xp.exp(X @ w)), obs=y)


def known_errors(lib, X, y):
    lib.ppl.sample(
        "y", lib.dist.Normal(lib.ppl.sample("mu", lib.dist.Normal(0.0, 1.0)), X).to_event(1), obs=y
    )


def hidden_root(lib, y):
    lib.ppl.sample("other", lib.dist.Normal(0.0, 1.0))
    x = lib.ppl.sample("x", lib.dist.Normal(0.0, 1.0))
    lib.ppl.sample("y", lib.dist.Normal(lib.xp.where(x < 1.2, lib.xp.sqrt(1.2 - x), 0.0), 1.0), obs=y)


def correlation(lib, y):
    rho, identity = lib.ppl.sample("rho", lib.dist.Normal(0.0, 1.0)), lib.xp.eye(2)
    lib.ppl.sample("y", lib.dist.MultivariateNormal(lib.xp.zeros(2), identity + rho * (1 - identity)), obs=y)


STEEP = np.outer(np.arange(40) == 7, [0, 1000.0])
# Each has a model, its data, the mean of a q with unit spread, what must be said, and the chance of failing.
CASES = {
    "scale": (
        *(real_scale, [1.0], [0, 1]),
        r"density of the site `y`.*scale of `y` is `sigma`, which was -\d.*sigma = -.*a positive prior",
        stats.norm.cdf(-1),
    ),
    "feature": (
        regression,
        [with_entry(X, (17, 1), np.nan), Y],
        [0, 0],
        r"site `y`.*`X\[17, 1\]` is NaN",
        None,
    ),
    "batches": (
        in_batches,
        [X, with_entry(Y, 29, np.nan)],
        [0, 0],
        r"row 29 .*observations of `y` hold NaN",
        None,
    ),
    "support": (
        counts,
        [X, with_entry(COUNTS, 5, -1)],
        [0, 0],
        r"row 5 .*was -1, .*support of Poisson",
        None,
    ),
    "errors": (known_errors, [np.arange(3.0), Y[:3]], [0], r"scale of `y` is `X`, which holds 0", None),
    "root": (
        *(hidden_root, [1.0], [0, 0]),
        r"gradient of the site `y`.*density is finite.*`sqrt` at test_faults.py, line \d+.*had x = [\d.]+\. ",
        stats.norm.sf(1.2),
    ),
    "overflow": (
        counts,
        [STEEP, COUNTS],
        [0, 0],
        r"row 7 .*`exp` overflowed.*rate of `y`.*had w\[1\] = ",
        None,
    ),
    "cholesky": (
        correlation,
        [Y[:2]],
        [0],
        r"covariance_matrix of `y`.*Cholesky.*had rho = ",
        2 * stats.norm.sf(1),
    ),
}


def wrapped(library, case):
    lib, (function, data, *_) = LIBRARIES[library], CASES[case]

    def model(X=None, y=None):
        function(lib, *([y] if X is None else [X, y]))

    return model, dict(zip(("X", "y")[-len(data) :], map(lib.array, data), strict=True))


def as_model(library, case):
    model, data = wrapped(library, case)
    mean = np.array(CASES[case][2], float)
    target = (from_numpyro if library == "numpyro" else from_pyro)(model, kwargs=data)
    return measure(target, at=(mean, np.eye(len(mean))), draws=512)


def as_svi(library, case):
    model, data = wrapped(library, case)
    if library == "numpyro":
        start = numpyro.infer.init_to_value(values={"sigma": 1.0, "x": 0.0, "rho": 0.0, "w": jnp.zeros(2)})
        guide = numpyro.infer.autoguide.AutoNormal(model, init_loc_fn=start, init_scale=1.0)
        svi = numpyro.infer.SVI(model, guide, numpyro.optim.Adam(0.1), numpyro.infer.Trace_ELBO())
        return measure(from_svi(svi, kwargs=data), draws=512)
    guide = pyro.infer.autoguide.AutoNormal(
        model, init_loc_fn=pyro.infer.autoguide.init_to_mean, init_scale=1.0
    )
    with pyro.get_param_store().scope():
        svi = pyro.infer.SVI(model, guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
        return measure(from_svi(svi, kwargs=data), draws=512)


def says(use, words, chance=None):
    with pytest.raises(InputError, match=words) as error:
        use()
    if chance:
        share, se = map(float, re.search(r"in ([\d.]+)% \(± ([\d.]+)%\) of draws", str(error.value)).groups())
        assert abs(share - 100 * chance) < 4 * se + 0.5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*float32")
@pytest.mark.parametrize("use", [as_model, as_svi])
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("case", CASES)
def test_a_program_is_told_what_failed(case, library, use):
    says(lambda: use(library, case), *CASES[case][3:])


@pytest.mark.slow
@pytest.mark.parametrize(
    "use", [lambda x: fit(x, steps=50, step_size=0.1), lambda x: measure(x, at="fit"), advise, backends]
)
def test_every_command_explains_it(use):
    model, data = wrapped("pyro", "scale")
    says(lambda: use(from_pyro(model, kwargs=data)), CASES["scale"][3], 0.5)


@pytest.mark.slow
def test_a_guide_that_leaves_the_support_of_the_prior_is_blamed():
    def model():
        numpyro.sample("sigma", numpyro.distributions.HalfNormal(1))

    def guide():
        numpyro.sample("sigma", numpyro.distributions.Normal(numpyro.param("loc", 1.0), 1))

    svi = numpyro.infer.SVI(model, guide, numpyro.optim.Adam(0.1), numpyro.infer.Trace_ELBO())
    says(lambda: measure(from_svi(svi)), "draw of `sigma` was -.* HalfNormal.* a guide", stats.norm.cdf(-1))


@pytest.mark.slow
def test_nan_that_centring_has_spread_is_traced_to_its_own_row():
    def model(X):
        regression(LIBRARIES["numpyro"], jnp.asarray(X - X.mean(0)), jnp.asarray(Y))

    says(lambda: from_numpyro(model, (with_entry(X, (13, 0), np.nan),)), r"row 13: `X\[13, 0\]` is NaN\.")


def density(kind, log_density, gradient):
    if kind == "numpy":
        return from_numpy(lambda z: log_density(np, z), gradient, 2)
    return (
        from_jax(lambda z: log_density(jnp, z), 2)
        if kind == "jax"
        else from_torch(lambda z: log_density(torch, z), 2)
    )


UNIT = {"at": (np.zeros(2), np.eye(2)), "draws": 512}


@pytest.mark.parametrize("kind", ["numpy", "jax", "torch"])
def test_a_plain_density_is_told_the_operation_even_if_its_gradient_is_finite(kind):
    model = density(
        kind, lambda xp, z: xp.log(z[1] + 2) - z @ z, lambda z: np.array([0, 1 / (z[1] + 2)]) - 2 * z
    )
    says(
        lambda: measure(model, **UNIT),
        r"density .* for z\[1\] < -2, .*`log` at test_faults",
        stats.norm.cdf(-2),
    )


@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_a_factorisation_that_raises_is_explained_like_one_that_gives_nan(kind):
    def log_density(xp, z):
        return xp.linalg.cholesky((2 - z[0]).reshape(1, 1))[0, 0] ** 2 - z @ z

    model = density(kind, log_density, lambda z: 0 * log_density(np, z) - np.array([1, 0]) - 2 * z)
    says(
        lambda: measure(model, **UNIT),
        r"for z\[0\] > 2, .*Cholesky factorisation failed at",
        stats.norm.sf(2),
    )


@pytest.mark.parametrize("wrap", [from_jax, from_torch])
def test_nan_in_a_row_is_refused_before_any_batch_could_miss_it(wrap):
    rows = Rows((with_entry(X, (17, 1), np.nan), Y), lambda z, X, y: -((y - X @ z) ** 2))
    says(lambda: wrap(lambda z: -z @ z, 2, rows=rows), r"row 17: `rows.data\[0\]\[17, 1\]` is NaN")


def test_a_built_in_model_names_its_row_and_a_narrow_dtype_is_blamed_for_its_own_overflow():
    options = {"model": "poisson", "intercept": False} | UNIT
    says(lambda: measure(STEEP + X, COUNTS, **options), r"row 7 .* for x1 > 0\.7.*`exp` overflowed")
    says(lambda: measure(STEEP / 20 + X, COUNTS, dtype="float32", **options), "float32")
