"""How time and memory grow with the dimension, the draws and the rows.

The part `parameters` takes about four minutes, and needs NumPyro. The others take about three together.
"""

import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from trial_sizes import make_parser, size

from gradnoise.datasets import Dataset, synthetic
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.models.likelihoods import regression
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.setup import Setup
from gradnoise.reports import run
from gradnoise.reports.measurement.cold_start import peak_growth
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare

NETWORK = Path(__file__).resolve().parents[1] / "examples" / "neural_network.py"
DRAWS = size(1000, 4)
SHRINK = size(1, 100)  # every count of rows, columns, parameters and draws is divided by this
# Each defines `target`, and `own`, which gives the log density that its user would differentiate, and d.
MODELS = {
    "Neural network": """
import runpy
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer.util import potential_energy

network = runpy.run_path({network!r})["network"]
width = round({size} ** 0.5 - 5.5)

def target():
    network(width)

def own():
    trace = handlers.trace(handlers.seed(target, 0)).get_trace()
    sites = {{name: site["value"] for name, site in trace.items() if name not in ("rows", "y")}}
    flat, unravel = ravel_pytree(sites)
    return lambda z: -potential_energy(network, (width, None), {{}}, unravel(z)), len(flat)
""",
    "Chain, whose gradient costs less than its noise": """
import jax.numpy as jnp

def log_density(z):
    return -((z - 1) ** 2).sum() / 2 - ((z[1:] - z[:-1]) ** 2).sum() / 4 - jnp.sqrt(1 + z * z).sum()

def own():
    return log_density, {size}

if __name__ != "baseline":
    from gradnoise.estimators import from_jax
    target = from_jax(*own())
""",
}


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        begin = time.perf_counter()
        work()
        times.append(time.perf_counter() - begin)
    return min(times)


def all_bounds(data: Dataset) -> None:
    """Compute the model, its mode, the optimal sampling weights with their alias table, and every bound."""
    setup = Setup(regression(data), np.zeros(50), 0.1 * np.eye(50), sampling="optimal-matrix", batch_size=8)
    assert setup.sampler and setup.sampler.tables and theory(setup).bounds


def rows() -> None:
    for model in ("logistic", "linear"):
        small, large = (synthetic(count // SHRINK, 49, model=model) for count in (100_000, 1_000_000))
        begin = time.perf_counter()
        growth = peak_growth(partial(all_bounds, large))
        taken = time.perf_counter() - begin
        print(
            f"Bounds and weights, {model}, N = {len(large.X):,}, d = 50: {taken:.1f} s, "
            f"{taken / seconds(partial(all_bounds, small), 3):.1f} times that for a tenth of the rows; "
            f"memory grew by {growth / large.X.nbytes:.2f} times the data's"
        )


def profiles() -> None:
    def profile(draws: int, rows: int) -> float:
        profiler = Profiler.of(
            prepare(Config("synthetic", rows=rows // SHRINK, dim=50)).setup, find_backend("numpy")
        )
        return seconds(partial(profiler.run, draws // SHRINK), 3)

    base = profile(10_000, 2000)
    print(f"Ten times the draws: {profile(100_000, 2000) / base:.1f} times the time")
    print(f"Ten times the rows: {profile(10_000, 20_000) / base:.1f} times the time")
    study = {"data": "synthetic", "measure": "memory", "dim": 2048 // SHRINK, "draws": 10_000 // SHRINK}
    for row in run(study | {"backend": size(["numpy", "jax", "torch"], "numpy")}).table.itertuples():
        print(f"Dense d = {row.d:,.0f} on {row.backend}: {row.value / 1e6:.0f} MB")


def own_gradients(file: str) -> float:
    """Return the seconds that a model's compiled gradients take, with NumPy's normal draws."""
    import jax

    with jax.enable_x64():
        log_density, d = runpy.run_path(file, run_name="baseline")["own"]()
        gradient = jax.jit(jax.grad(lambda u: log_density(0.1 * u)))
        random = np.random.Generator(np.random.SFC64(0))

        def draw(count: int) -> None:
            for _ in range(count):
                gradient(random.standard_normal(d)).block_until_ready()

        draw(2)
        return seconds(partial(draw, DRAWS))


def whole_command(*arguments: str) -> tuple[float, float]:
    """Return the seconds and the peak bytes of a `gradnoise` process, from its start to its end."""
    command = [sys.executable, "-c", "from gradnoise.reports.cli import main; main()", *arguments]
    begin = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"gradnoise {' '.join(arguments)} failed."
    return time.perf_counter() - begin, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def parameters() -> None:
    for name, source in [*MODELS.items()][size(0, 1) :]:
        found = []
        for count in (100_000 // SHRINK, 1_000_000 // SHRINK):
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "model.py")
                file.write_text(source.format(network=str(NETWORK), size=count))
                # In a process of its own, since a child's peak memory counts that of its parent.
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    own = process.submit(own_gradients, str(file)).result()
                options = "--family", "diagonal", "--draws", str(DRAWS)
                taken, peak = whole_command("measure", f"{file}:target", *options)
            found.append((taken, peak))
            print(
                f"{name}, d = {count:,}: {taken:.1f} s and {peak / 1e6:,.0f} MB, "
                f"{taken / own:.2f} times the {own:.1f} s of its own {DRAWS:,} gradients and their noise"
            )
        in_time, in_memory = np.divide(found[1], found[0])
        print(f"Ten times the dimension: {in_time:.1f} times the time and {in_memory:.1f} times the memory")


def write_sparse_file(file: Path, width: int) -> None:
    """Write a LIBSVM file of 2,000 rows, in which one value in a hundred is not zero."""
    random = np.random.default_rng(0)
    weights = random.standard_normal(width)
    with file.open("w") as lines:
        for _ in range(2000 // SHRINK):
            where = np.sort(random.choice(width, width // 100, replace=False))
            values = random.standard_normal(len(where))
            label = "+1" if values @ weights[where] + random.logistic() > 0 else "-1"
            print(label, *(f"{j + 1}:{x:.4f}" for j, x in zip(where, values, strict=True)), file=lines)


def columns() -> None:
    found = []
    for width in size((5000, 50_000), (1100, 2000)):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "sparse.libsvm")
            write_sparse_file(file, width)
            options = "--family", "diagonal", "--draws", str(10_000 // SHRINK)
            runs = [whole_command("measure", str(file), *options) for _ in range(size(3, 1))]
        taken, peak = np.median(runs, axis=0)
        found.append((taken, peak))
        print(
            f"Sparse file, {2000 // SHRINK:,} × {width:,}: {taken:.1f} s and {peak / 1e6:,.0f} MB, "
            f"the median of {len(runs)}"
        )
    in_time, in_memory = np.divide(found[1], found[0])
    print(f"Ten times the columns: {in_time:.1f} times the time and {in_memory:.1f} times the memory")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (parameters, columns, rows, profiles)}
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    for name in parser.parse_args().parts:
        parts[name]()
