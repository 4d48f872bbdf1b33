"""A model that factorises matrices gives the same numbers under JAX, in a program that cannot deadlock."""

import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.backends.jax_lapack import SMALL_BATCH, has_large_lapack_batch

GAUSSIAN_PROCESS = """
import numpy as np, jax.numpy as jnp, numpyro, numpyro.distributions as dist
x = np.linspace(0, 5, 30)
y = np.sin(x) + 0.2 * np.random.default_rng(0).normal(size=30)

def model():
    a, l, s = (numpyro.sample(name, dist.LogNormal(0, 1)) for name in "als")
    K = a**2 * jnp.exp(-(x[:, None] - x) ** 2 / (2 * l**2)) + (s**2 + 1e-6) * jnp.eye(30)
    numpyro.sample("y", dist.MultivariateNormal(jnp.zeros(30), K), obs=y)
"""
USES = {
    "cholesky": lambda K: jnp.linalg.cholesky(K).sum(),
    "solve": lambda K: jnp.linalg.solve(K, K[0] ** 2).sum(),
    "determinant": lambda K: jnp.linalg.slogdet(K)[1],
    "eigenvalues": lambda K: jnp.log(jnp.linalg.eigvalsh(K)).sum(),
    "svd": lambda K: jnp.linalg.svd(K[:, 1:], compute_uv=False)[0],
    "qr": lambda K: jnp.linalg.qr(K)[1].sum(),
    "its own batch": lambda K: jnp.linalg.inv(jnp.stack([K, 2 * K, K @ K])).sum(),
    "in a scan": lambda K: jax.lax.scan(lambda A, _: (jnp.linalg.inv(A) + K, 0), K, length=2)[0].sum(),
    "in a branch": lambda K: jax.lax.cond(K[0, 1] > 0, jax.checkpoint(jnp.linalg.inv), jnp.sin, K).sum(),
}


def lapack_batches(compiled, *args):
    """The number of matrices in each call, read from what is handed to the compiler."""
    calls = re.findall(r"custom_call @lapack.*: \(tensor<((?:\d+x)+)", compiled.lower(*args).as_text())
    return [int(np.prod([int(n) for n in shape.split("x")[:-3]])) for shape in calls]


@pytest.mark.parametrize(("use", "size"), [*((use, 16) for use in USES), ("solve", 5), ("cholesky", 5)])
def test_a_large_batch_of_factorisations_is_split_and_gives_the_same_gradient(use, size):
    roots = np.random.default_rng(0).normal(size=(70, size, size))
    matrices = roots @ roots.mT + size * np.eye(size)
    function, backend = jax.vmap(jax.value_and_grad(USES[use])), find_backend("jax")
    with backend.context():
        compiled = backend.compile(function)
        assert has_large_lapack_batch(function, matrices)
        assert max(lapack_batches(compiled, matrices)) == max(SMALL_BATCH // size**3, 1)
        found = compiled(matrices)
        with jax.disable_jit():  # one operation at a time, which cannot deadlock
            expected = function(matrices[-2:])
    for part, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(part[-2:], wanted, rtol=1e-9, atol=1e-12)


def test_any_other_program_is_traced_once_and_left_as_it_is():
    traces = []

    def function(A, B):
        traces.append(1)
        return jnp.linalg.solve(A, B).sum()

    def operations(compiled):
        return re.findall(r"stablehlo\.\w+", compiled.lower(jnp.eye(40), jnp.ones((40, 900))).as_text())

    ours = operations(find_backend("jax").compile(function))
    assert len(traces) == 1
    assert ours == operations(jax.jit(function))


@pytest.mark.slow
def test_a_gaussian_process_is_fitted_without_hanging(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)  # The deadlock depends on how XLA schedules its work.
    (tmp_path / "process.py").write_text(GAUSSIAN_PROCESS)
    code = (
        "from gradnoise.reports import measure\n"
        "print(measure('process.py:model', at='fit', estimator='price', draws=512).fit.converged)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.stdout == "True\n", done.stderr
