"""A library's snippet is offered only if it has run, and has our objective. Those offered are run in full."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from gradnoise.estimators.fitting.solution import Status
from gradnoise.reports.advice.candidates import Candidate
from gradnoise.reports.advice.counterpart import Counterpart
from gradnoise.reports.advice.library_snippet import library_advice
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare

jax, pyro, torch = (pytest.importorskip(name) for name in ("jax", "pyro", "torch"))
pytestmark = pytest.mark.slow

IMPORTS = {
    "numpyro": "import jax, numpy as np, numpyro as ppl, numpyro.distributions as dist\narray = np.array\n",
    "pyro": "import torch, numpy as np, pyro as ppl, pyro.distributions as dist\narray = torch.tensor\n",
}
MOVING_SUPPORT = """
def model():
    a = ppl.sample("a", dist.LogNormal(0.0, 2.0))
    ppl.sample("y", dist.Normal(ppl.sample("b", dist.Uniform(0.0, a)), 0.1), obs=array(4.0))
"""
UNSEEDED = """
y = array(float(np.random.default_rng().normal(0, 100)))
def model():
    ppl.sample("y", dist.Normal(ppl.sample("b", dist.Normal(0.0, 1.0)), 1.0), obs=y)
"""
FLAT_PRIOR = """
def model():
    b = ppl.sample("b", dist.ImproperUniform(dist.constraints.real, (), ()))
    ppl.sample("y", dist.Normal(b, 0.5), obs=array(2.0))
"""
SEQUENTIAL_PLATE = """
def model():
    for i in ppl.plate("rows", 2):
        ppl.sample(f"z_{i}", dist.Normal(0.0, 1.0))
"""
NO_PLATE = """
def model():
    ppl.sample("y", dist.Normal(ppl.sample("b", dist.Normal(0.0, 1.0)), 1.0), obs=array([1.0, 2.0, 3.0]))
"""
SIMULATED = """
y = 3 * jax.random.normal(jax.random.PRNGKey(1)) + jax.random.normal(jax.random.PRNGKey(2), (100,))
def model():
    ppl.sample("y", dist.Normal(ppl.sample("b", dist.Normal(0.0, 10.0)), 1.0), obs=y)
"""
LEARNED = """
def model():
    b, sigma = ppl.sample("b", dist.Normal(0.0, 1.0)), ppl.param("sigma", array(0.1))
    ppl.sample("y", dist.Normal(b, sigma), obs=array(2.0))
"""
DOUBLE_DATA = """
X = array(np.ones((3, 1)))
def model():
    b = ppl.sample("b", dist.Normal(0.0, 1.0).expand([1]).to_event(1))
    with ppl.plate("rows", 3):
        ppl.sample("y", dist.Normal(X @ b, 1.0), obs=2 * X[:, 0])
"""
NETWORK = """
net = torch.nn.Linear(1, 1)
def model():
    mean = ppl.module("net", net)(torch.ones(1))[0] + ppl.sample("b", dist.Normal(0.0, 1.0))
    ppl.sample("y", dist.Normal(mean, 1.0), obs=array(2.0))
"""
FLOAT32_CARRY = """
from numpyro.contrib.control_flow import scan
y = jax.numpy.ones(4)
def model():
    b = ppl.sample("b", dist.Normal(0.0, 1.0))
    scan(lambda last, now: (b + 0 * ppl.sample("y", dist.Normal(last, 1.0), obs=now), None), y[0], y)
"""
FACTORISING = """
def model():
    b = ppl.sample("b", dist.Normal(0.0, 1.0))
    ppl.sample("y", dist.MultivariateNormal(b * np.ones(30), (1 + 0 * b) * np.eye(30)), obs=np.ones(30))
"""


def advice_for(library, source, folder, in_memory=False):
    (folder / "model.py").write_text(IMPORTS[library] + source)
    reference = f"{folder / 'model.py'}:model"
    problem, setup, _ = prepare(Config(reference, family="triangular"), for_fitting=True)
    runs = [SimpleNamespace(steps=300, status=Status.CONVERGED)]
    entry = SimpleNamespace(candidate=Candidate("reparam", 4, "full", 1, "iid", ""), step_size=0.5, runs=runs)
    points = np.random.default_rng(0).normal(size=(4, setup.model.d))
    in_turn = not problem.model.takes_particles_together(4)
    counterpart = Counterpart(problem.model, entry, setup.family, None, in_turn, points)
    return library_advice(counterpart, problem.model if in_memory else reference, "float64")


@pytest.mark.parametrize(
    ("library", "source", "reason"),
    [
        ("numpyro", MOVING_SUPPORT, "would fit another problem"),
        ("pyro", MOVING_SUPPORT, "log_prob at site 'b'"),
        ("pyro", UNSEEDED, "would fit another problem"),
        ("pyro", FLAT_PRIOR, "ImproperUniform does not support sampling"),
        ("pyro", SEQUENTIAL_PLATE, "does not support sequential"),
        ("pyro", NO_PLATE, "invalid log_prob shape"),
        ("pyro", NETWORK, "they are a network"),
    ],
    ids=[
        "numpyro-support",
        "pyro-support",
        "unseeded",
        "flat-prior",
        "sequential-plate",
        "no-plate",
        "network",
    ],
)
def test_a_snippet_that_is_wrong_or_crashes_is_withheld_with_the_reason(library, source, reason, tmp_path):
    advice = advice_for(library, source, tmp_path)
    assert advice.snippet is None and reason in advice.note


def simulated_mean():
    exec(IMPORTS["numpyro"] + SIMULATED, namespace := {})
    return float(namespace["y"].sum()) / 100.01


@pytest.mark.parametrize(
    ("library", "source", "mean"),
    [
        ("numpyro", SIMULATED, simulated_mean),
        ("numpyro", FLOAT32_CARRY, lambda: 0.75),
        ("numpyro", LEARNED, lambda: 0.5),  # the evidence N(2 | 0, 1 + sigma²) is greatest at sigma² = 3
        ("pyro", LEARNED, lambda: 0.5),
        ("pyro", DOUBLE_DATA, lambda: 1.5),
        ("numpyro", FACTORISING, lambda: 30 / 31),
    ],
    ids=["simulated-data", "float32-carry", "numpyro-param", "pyro-param", "float64-data", "factorising"],
)
def test_a_snippet_that_is_offered_finds_the_exact_mean(library, source, mean, tmp_path):
    advice = advice_for(library, source, tmp_path)
    assert ("vectorize_particles=False)" in advice.snippet) == (source in (FACTORISING, DOUBLE_DATA))
    script = advice.snippet + "print(float(draws['b'].mean()))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert json.loads(done.stdout.splitlines()[-1]) == pytest.approx(mean(), abs=0.1), done.stderr


@pytest.mark.parametrize(("library", "source"), [("numpyro", LEARNED), ("pyro", DOUBLE_DATA)], ids=IMPORTS)
@pytest.mark.parametrize("in_memory", [False, True])
def test_trying_a_snippet_leaves_the_process_as_it_was(library, source, in_memory, tmp_path, capsys):
    def state():
        settings = jax.config.jax_enable_x64, torch.get_default_dtype(), [*sys.path]
        return (
            settings,
            [*pyro.get_param_store()],
            torch.get_rng_state().tolist(),
            np.random.get_state()[1][0],
        )

    with pyro.get_param_store().scope():
        pyro.param("mine", torch.ones(1))
        before = state()
        assert advice_for(library, source, tmp_path, in_memory).snippet
        assert state() == before
    assert not capsys.readouterr().out
