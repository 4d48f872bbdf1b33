"""How fast is a NumPyro SVI profiled, beside a hand-written jit(vmap(grad)), and in how much memory?

The two take turns in one process, after compiling. The hand-written one gets its best block size, and keeps
its sums on the device. Each figure for memory is the peak of a fresh process.
"""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree
from numpyro.infer import SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoMultivariateNormal, AutoNormal
from trial_sizes import make_parser, size

from gradnoise.estimators import from_svi
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.sources.svi import svi_setup
from gradnoise.estimators.timing.ratios import paired_ratio
from gradnoise.estimators.timing.sampler import interleave, seconds_each
from gradnoise.reports import measure


def logistic(X, y):
    weights = numpyro.sample("weights", dist.Normal(jnp.zeros(X.shape[1]), 1).to_event())
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Bernoulli(logits=X @ weights), obs=y)


def regression(rows, d, guide):
    random = np.random.default_rng(0)
    data = jnp.asarray(random.normal(size=(rows, d)) / d**0.5), jnp.asarray(random.random(rows) < 0.5)
    return SVI(logistic, guide(logistic), numpyro.optim.Adam(0.01), Trace_ELBO()), data


CASES = {
    "20 rows, 5 weights, AutoNormal": (lambda: regression(20, 5, AutoNormal), 10_000),
    "600 rows, 30 weights, AutoNormal": (lambda: regression(600, 30, AutoNormal), 10_000),
    "600 rows, 30 weights, AutoMultivariateNormal": (
        lambda: regression(600, 30, AutoMultivariateNormal),
        10_000,
    ),
    "6,000 rows, 100 weights, AutoNormal": (lambda: regression(6000, 100, AutoNormal), 10_000),
    "20 rows, 50,000 weights, AutoNormal": (lambda: regression(20, 50_000, AutoNormal), 512),
}


def by_hand(svi, data, draws, block):
    """Return a function that gives the variance of so many gradients, and nothing else."""
    start = svi.optim.get_params(svi.init(jax.random.key(0), *data).optim_state)

    def gradient(key, parameters):
        def loss(parameters):
            return svi.loss.loss(key, svi.constrain_fn(parameters), svi.model, svi.guide, *data)

        return ravel_pytree(jax.grad(loss)(parameters))[0]

    @jax.jit
    def add_block(sums, number, parameters):
        g = jax.vmap(gradient, (0, None))(jax.random.split(jax.random.key(number), block), parameters)
        return sums[0] + g.sum(0), sums[1] + (g * g).sum(0)

    def variance():
        sums = (jnp.zeros_like(ravel_pytree(start)[0]),) * 2
        for number in range(draws // block):
            sums = add_block(sums, number, start)
        mean, square = (np.asarray(x, float) / draws for x in sums)
        return (square - mean**2).sum()

    return variance


def repeated(function):
    return lambda count: [function() for _ in range(count)]


def speed(make, draws):
    svi, data = make()
    profiler = Profiler.of(svi_setup(from_svi(svi, data)), find_backend("jax"))
    blocks = [draws // count for count in (1, 16, 80 if draws % 80 == 0 else 128) if draws >= count]
    rivals = [by_hand(svi, data, draws, block) for block in blocks[size(0, -1) :]]
    theirs, ours = np.mean([rival() for rival in rivals]), profiler.run(draws).variance
    assert abs(theirs - ours.value) < 8 * ours.se, "The two do not compute the same variance."
    best = min(map(repeated, rivals), key=lambda work: min(seconds_each(work) for _ in range(3)))
    times = interleave({"ours": repeated(lambda: profiler.run(draws)), "theirs": best}, size(9, 2), 0.2)
    return np.median(times["ours"]), paired_ratio(times["theirs"], times["ours"])


def peak_megabytes(weights, draws):
    command = [sys.executable, __file__, "--memory", str(weights), str(draws)]
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--memory", nargs=2, type=int, help="Measure so many weights with so many draws.")
    if memory := parser.parse_args().memory:
        measure(from_svi(*regression(20, memory[0], AutoNormal)), draws=memory[1])
        print(int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024)
        return
    print("| Logistic regression | Draws | Our time | Times as fast as by hand, with a 95% interval |")
    for name, (make, draws) in [*CASES.items()][: size(None, 1)]:
        seconds, ratio = speed(make, draws := size(draws, 256))
        interval = f"{ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})"
        print(f"| {name} | {draws:,} | {1000 * seconds:.0f} ms | {interval} |", flush=True)
    for draws in size((128, 1024), ()):
        print(f"A million parameters, {draws:,} draws: {peak_megabytes(500_000, draws):,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
