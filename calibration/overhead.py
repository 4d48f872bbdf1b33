"""How much does each adapter add to its library's own gradient call?

The two take turns in one process, on a logistic regression with so many rows that the library's own call
takes about a millisecond. Both are given one point and waited for, and must give the same gradient.
Each library's own call computes the density too, as its SVI and its samplers do.
"""

import numpy as np
from array_api_compat import array_namespace
from trial_sizes import make_parser, size

from gradnoise import estimators
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.timing.ratios import paired_ratio
from gradnoise.estimators.timing.sampler import interleave

D, SECONDS = 10, 1e-3
Z = np.linspace(-0.3, 0.4, D)


def log_density(z, X, y):
    xp, logits = array_namespace(z), X @ z
    return xp.sum(y * logits - xp.log1p(xp.exp(logits))) - xp.sum(z**2) / 2


def jitted(function, *data):
    import jax

    gradient, arguments = jax.jit(jax.value_and_grad(function)), jax.device_put((Z, *data))
    return lambda: gradient(*arguments)[1].block_until_ready()


def eager(function, *data):
    import torch

    z, *data = map(torch.from_numpy, (Z, *data))
    return lambda: torch.autograd.grad(function(z.requires_grad_(), *data), z)[0]


def array_api_on_jax(X, y):
    return estimators.from_array_api(log_density, D, (X, y)), jitted(log_density, X, y)


def array_api_on_torch(X, y):
    return estimators.from_array_api(log_density, D, (X, y)), eager(log_density, X, y)


def in_numpyro(X, y):
    import numpyro
    from numpyro import distributions as dist
    from numpyro.infer.util import potential_energy

    def model(X, y):
        w = numpyro.sample("w", dist.Normal(np.zeros(D), 1).to_event())
        numpyro.sample("y", dist.Bernoulli(logits=X @ w), obs=y)

    own = jitted(lambda z: -potential_energy(model, (X, y), {}, {"w": z}))
    return estimators.from_numpyro(model, (X, y)), own


def in_pyro(X, y):
    import pyro
    import torch
    from pyro import distributions as dist

    def model(X, y):
        w = pyro.sample("w", dist.Normal(X.new_zeros(D), 1).to_event())
        pyro.sample("y", dist.Bernoulli(logits=X @ w).to_event(), obs=y)

    def density(z, X, y):
        with pyro.validation_enabled(False):
            return pyro.poutine.trace(pyro.condition(model, {"w": z})).get_trace(X, y).log_prob_sum()

    return estimators.from_pyro(model, (*map(torch.from_numpy, (X, y)),)), eager(density, X, y)


def in_pymc(X, y):
    import pymc as pm

    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=X @ pm.Normal("w", shape=D), observed=y)
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    return estimators.from_pymc(model), lambda: function(Z)[1]


def in_stan(X, y):
    import stanli

    code = f"""
    data {{ matrix[{len(y)}, {D}] X; array[{len(y)}] int y; }}
    parameters {{ vector[{D}] w; }}
    model {{ w ~ std_normal(); y ~ bernoulli_logit(X * w); }}
    """
    model = stanli.bridgestan_model(stan_code=code, data={"X": X, "y": y.astype(int)})
    return estimators.from_stan(model), lambda: model.log_density_gradient(Z)[1]


def times(make, backend, rows, rounds):
    random = np.random.default_rng(0)
    model, own = make(random.normal(size=(rows, D)), (random.random(rows) < 0.5).astype(float))
    gradient = backend.compile(lambda arrays, z: model.gradient_on(backend, arrays, z, None))
    arguments = backend.put(model.arrays), backend.put(Z[None])
    calls = {"ours": lambda: backend.wait(gradient(*arguments)), "own": own}
    np.testing.assert_allclose(-backend.get(calls["ours"]())[0], own(), 1e-8)
    return interleave({name: lambda n, f=f: [f() for _ in range(n)] for name, f in calls.items()}, rounds)


CASES = {
    in_stan: "numpy",
    in_pymc: "numpy",
    array_api_on_jax: "jax",
    array_api_on_torch: "torch",
    in_numpyro: "jax",
    in_pyro: "torch",
}

if __name__ == "__main__":
    make_parser(__doc__).parse_args()
    for make, name in [*CASES.items()][: size(None, 1)]:
        backend, rows = find_backend(name), size(20_000, 100)
        with backend.context():
            for _ in range(size(2, 0)):
                rows = int(rows * SECONDS / np.median(times(make, backend, rows, 5)["own"]))
            found = times(make, backend, rows, size(41, 3))
        ratio = "{:.2f} ({:.2f} to {:.2f})".format(*paired_ratio(found["ours"], found["own"]))
        print(f"{make.__name__}: {rows:,} rows, {np.median(found['own']) * 1e3:.2f} ms, ratio {ratio}")
