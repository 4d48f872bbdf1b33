"""Using gradnoise leaves the user's process as it was."""

import os
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest

from gradnoise.estimators import from_numpyro, from_pyro
from gradnoise.reports import fit, measure

pytestmark = pytest.mark.slow

REPORT_THREADS = """
import os, sys
if sys.argv[2] == "after":
    from gradnoise.reports import measure
    measure("synthetic", at="fit", backend=sys.argv[1], threads=1, draws=256)
import scipy.linalg, threadpoolctl
if sys.argv[1] == "torch":
    import torch
    torch.ones(2) @ torch.ones(2)
    print(torch.get_num_threads())
else:
    import jax.numpy as jnp
    jnp.ones(2).sum()
    print(sum("Eigen" in open(f"/proc/self/task/{t}/comm").read() for t in os.listdir("/proc/self/task")))
print(min(pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"))
print({len(os.sched_getaffinity(int(t))) for t in os.listdir("/proc/self/task")}, "PJRT_NPROC" in os.environ)
"""


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="It needs two cores.")
@pytest.mark.parametrize("framework", ["jax", "torch"])
def test_a_framework_first_used_on_one_thread_has_all_the_cores_afterwards(framework):
    pytest.importorskip(framework)
    fresh, after = (
        subprocess.check_output([sys.executable, "-c", REPORT_THREADS, framework, when], text=True)
        for when in ("fresh", "after")
    )
    assert after == fresh and int(fresh.split()[0]) > 0


def test_seeds_dtypes_and_settings_are_as_they_were():
    numpyro, pyro, torch, jax = map(pytest.importorskip, ("numpyro", "pyro", "torch", "jax"))

    def in_pyro():
        centre = pyro.param("centre", lambda: torch.randn(()))
        mean = pyro.sample("mean", pyro.distributions.Normal(centre, 1.0))
        with pyro.plate("rows", 6, subsample_size=2) as rows:
            pyro.sample("y", pyro.distributions.Normal(mean, 1.0), obs=torch.arange(6.0)[rows])

    def state():
        return [
            random.getstate(),
            np.random.get_state()[1].tolist(),
            np.geterr(),
            torch.get_rng_state().tolist(),
            torch.get_default_dtype(),
            torch.get_num_threads(),
            pyro.distributions.is_validation_enabled(),
            [*pyro.get_param_store()],
            jax.numpy.ones(1).dtype,
            dict(os.environ),
        ]

    before = state()
    with warnings.catch_warnings(action="ignore"):
        in_numpyro = from_numpyro(lambda: numpyro.sample("x", numpyro.distributions.Gamma(3.0, 1.0)))
        for model in (from_pyro(in_pyro), in_numpyro):
            measure(model, at="fit", draws=256, threads=1)
            fit(model, steps=5, step_size=0.1)
    assert state() == before


@pytest.mark.parametrize("style", ["module", "updated module", "PyroModule"])
@pytest.mark.filterwarnings("ignore")
def test_a_wrapped_pyro_network_still_trains(style):
    pyro, torch = map(pytest.importorskip, ("pyro", "torch"))
    network = (pyro.nn.PyroModule[torch.nn.Linear] if style == "PyroModule" else torch.nn.Linear)(1, 1)
    if style == "PyroModule":
        network.bias = pyro.nn.PyroParam(torch.ones(1), torch.distributions.constraints.positive)

    def model():
        if style != "PyroModule":
            pyro.module("network", network, update_module_params=style == "updated module")
        x = pyro.sample("x", pyro.distributions.Normal(0.0, 1.0))
        pyro.sample("y", pyro.distributions.Normal(network(x[None])[0], 1.0), obs=torch.tensor(9.0))

    weights, first_bias = [*network.parameters()], network.bias.item()
    with pyro.get_param_store().scope():
        measure(from_pyro(model), draws=256)
        assert not [*pyro.get_param_store()] and network.bias.item() == first_bias
        assert all(a is b and a.grad is None for a, b in zip(weights, network.parameters(), strict=True))
        guide, optimiser = pyro.infer.autoguide.AutoNormal(model), pyro.optim.Adam({"lr": 0.1})
        svi = pyro.infer.SVI(model, guide, optimiser, pyro.infer.Trace_ELBO())
        for _ in range(5):
            svi.step()
        assert network.bias.item() > first_bias + 0.2
