"""Advice on a badly scaled model, and in NumPyro's and Pyro's own SVI. The snippets are really run."""

import json
import subprocess
import sys

import numpy as np
import pytest
from simulated_time import simulated_clock
from support import dense_point, skipped_without_data

from gradnoise.estimators.fitting.elbo import Elbo
from gradnoise.estimators.fitting.target import JUDGING_DRAWS
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.variational.bases import GAUSSIAN
from gradnoise.estimators.variational.families import DENSE
from gradnoise.reports import advise
from gradnoise.reports.advice import evaluator
from gradnoise.reports.advice.race import Race
from gradnoise.reports.options import problems
from gradnoise.reports.options.posteriors import POSTERIORS
from gradnoise.reports.options.user_code import find_model

pytestmark = pytest.mark.slow

NUMPYRO = """
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from gradnoise.estimators import from_numpyro

rng = np.random.default_rng(0)
x = rng.normal(size=60)
y = 1 + x + rng.normal(size=60)

def model(x, y, unit, batch=None):
    sigma = numpyro.sample("sigma", dist.LogNormal(0, 1))
    beta = numpyro.sample("beta", dist.Normal(0, 10 * unit).expand([2]).to_event(1)) / unit
    with numpyro.plate("rows", len(y), subsample_size=batch) as rows:
        mean = beta[0] + beta[1] * jnp.asarray(x)[rows]
        numpyro.sample("y", dist.Normal(mean, sigma), obs=jnp.asarray(y)[rows])

plain = from_numpyro(model, (x, y, 1.0))
batched = from_numpyro(model, (x, y, 1.0), {"batch": 20})
dollars = from_numpyro(model, (x, y, 1e5))
"""
PYRO = """
import pyro
import pyro.distributions as dist
import torch
from gradnoise.estimators import from_pyro

generator = torch.Generator().manual_seed(0)
X = torch.randn(30, 2, generator=generator)
y = X.sum(1) + torch.randn(30, generator=generator)

def model(unit, product):
    sigma = pyro.sample("sigma", dist.LogNormal(0.0, 1.0))
    beta = pyro.sample("beta", dist.Normal(0.0, 10 * unit).expand([2]).to_event(1)) / unit
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(product(X, beta), sigma), obs=y)

def plain():
    model(1.0, torch.mv)

dollars = from_pyro(model, (1e4, lambda X, beta: (X * beta).sum(-1)))
pooled = from_pyro(model, (1.0, lambda X, beta: X[:, 0] * beta.mean()))
"""
# After a snippet: its Gaussian, as JSON.
REPORT = """
import json
if "numpyro" in dir():
    q = numpyro.handlers.substitute(guide._get_posterior, params)()
else:
    q = guide.get_posterior()
print(json.dumps([q.mean.tolist(), getattr(q, "covariance_matrix", q.variance).tolist()]))
"""
FEW = {"particles": 4, "noise": "iid", "sampling": "full"}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The variance's parts take most of the compiling, and the seeds much of the rest. Neither is tested."""
    monkeypatch.setattr(evaluator, "variance_within", lambda *_: Estimate(1.0, 0.1))
    monkeypatch.setattr(Race, "_contends", lambda *_: False)
    with simulated_clock():
        yield


def gap_after_the_snippet(advice, reference, folder):
    script = folder / "snippet.py"
    script.write_text(advice.library.snippet + REPORT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    m, covariance = map(np.array, json.loads(done.stdout.splitlines()[-1]))
    covariance = covariance if covariance.ndim == 2 else np.diag(covariance)
    return (
        advice.best.elbo.value
        - Elbo(find_model(reference), GAUSSIAN, DENSE, JUDGING_DRAWS, seed=1)
        .at(dense_point(m, np.linalg.cholesky(covariance)))
        .value
    )


@pytest.mark.parametrize(
    ("source", "name", "options", "rescaled", "is_winner"),
    [
        (NUMPYRO, "plain", {"estimator": "reparam", "rescale": False}, False, True),
        (
            NUMPYRO,
            "batched",
            {"estimator": "stl", "family": "diagonal", "rescale": False},
            False,
            False,
        ),
        (NUMPYRO, "dollars", {"estimator": "reparam"}, True, True),
        (PYRO, "plain", {"estimator": "reparam", "rescale": False}, False, True),
        (PYRO, "dollars", {"estimator": "reparam", "family": "diagonal", "rescale": True}, True, True),
    ],
    ids=["numpyro", "numpyro-batches-of-stl", "numpyro-dollars", "pyro", "pyro-dollars"],
)
def test_the_librarys_own_svi_arrives(source, name, options, rescaled, is_winner, tmp_path):
    (tmp_path / "model.v2.py").write_text(source)
    reference = f"{tmp_path / 'model.v2.py'}:{name}"
    advice = advise(reference, budget=20, **FEW | options)
    document = advice.to_dict()
    assert (advice.options.get("rescale", False), document["library"]["is_winner"]) == (rescaled, is_winner)
    assert ("and not the winner" in str(advice)) != is_winner
    assert document["library"]["snippet"] in str(advice)
    assert gap_after_the_snippet(advice, reference, tmp_path) < advice.within


def test_pyro_takes_particles_together_only_where_that_is_right(tmp_path):
    (tmp_path / "mine.py").write_text(PYRO)
    found = [find_model(f"{tmp_path / 'mine.py'}:{name}") for name in ("dollars", "plain", "pooled")]
    assert [model.takes_particles_together(4) for model in found] == [True, False, False]


def test_a_base_that_the_library_lacks_gets_no_snippet_and_a_reason(tmp_path):
    (tmp_path / "mine.py").write_text(NUMPYRO)
    advice = advise(
        f"{tmp_path / 'mine.py'}:plain", budget=10, estimator="reparam", rescale=False, base="laplace", **FEW
    )
    assert advice.snippet
    assert advice.library.snippet is None
    assert "NumPyro has no guide for the laplace base" in str(advice)


def test_on_earnings_rescaling_wins_and_the_snippet_finds_the_means():
    with skipped_without_data():
        truth = POSTERIORS["earnings"].reference().moments
    advice = advise("earnings", budget=20, backend="numpy", estimator="reparam", **FEW)
    assert (advice.options["rescale"], advice.partial) == (True, ())
    assert "badly scaled" in str(advice)
    assert "holds only with" in str(advice)
    exec(advice.snippet, namespace := {})
    for site, (mean, sd) in truth.items():
        assert (np.abs(namespace["q"].draws[site].mean(0) - mean) < sd / 2).all()


def test_rescaling_is_not_recommended_if_its_cost_outweighs_its_gain(monkeypatch):
    options = {
        "budget": 20,
        "backend": "numpy",
        "estimator": "reparam",
        "sampling": "full",
        "rows": 200,
        "groups": 2,
        **FEW,
    }
    cheap = advise("hierarchical", **options)
    assert cheap.options["rescale"]
    monkeypatch.setattr(problems, "_problems", {})
    monkeypatch.setattr(problems.Problem, "__init__", _costing(problems.Problem.__init__, 5.0))
    costly = advise("hierarchical", **options)
    assert (costly.rescaling.seconds, "rescale" in costly.options) == (5.0, False)


def _costing(start, seconds):
    return lambda problem, *fields: start(problem, *fields[:4], *[seconds] * (len(fields) > 4))
