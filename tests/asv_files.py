"""The full asv suite, and result files as asv would write them for a few of its cells."""

import itertools
import sys

import pytest
from asv.results import Results as AsvResults
from asv.runner import BenchmarkResult
from asv_runner.discovery import disc_benchmarks
from support import ROOT

from gradnoise.reports.asv import generator
from gradnoise.reports.results.asv_tables import write_table
from gradnoise.reports.studies.reading import read_study

sys.path.append(str(ROOT))
with pytest.MonkeyPatch.context() as patch:
    patch.setenv("GRADNOISE_STUDY", "full")
    import benchmarks

CELLS = [cell for cell in read_study("default").cells() if cell.sweep == "Variance by base"]
SUITE = {benchmark.name: benchmark for benchmark in disc_benchmarks(str(ROOT / "benchmarks"))}


def as_stored(rows_by_cell):
    """Return the cache that `setup_cache` would have made of these cells."""
    return {
        key: [*map(generator._stored, rows_by_cell[cell.key])]
        for grid in benchmarks.SUITE.grids
        for key, cell in grid.cells().items()
        if cell.key in rows_by_cell
    }


def save(folder, measured, commit="a" * 40, date=1e12, jax="0.10.2", slowdown=1.0, steps=None):
    """Write a result file with asv's own code. The times are made up, and the variances real."""
    machine = {"machine": "box", "cpu": "cpu", "num_cpu": "2", "os": "os"}
    results = AsvResults(machine, {"jax": jax}, commit, int(date), "3.11", f"env-{jax}", {})
    cache = as_stored(measured | (steps or {}))
    write_table(folder, commit, f"env-{jax}", cache)
    for name, benchmark in SUITE.items():
        combinations = list(itertools.product(*benchmark._params))
        samples = [None] * len(combinations)
        if name.startswith("variance.VarianceByBase."):
            values = [benchmark.func(cache, *values) for values in combinations]
        elif steps and name.startswith("step.TimeOnRealData"):
            found = [benchmark.func(cache, *values) for values in combinations]
            samples = [each["samples"] if isinstance(each, dict) else None for each in found]
            values = [True if isinstance(each, dict) else each for each in found]
        elif name.startswith("gradient.TimeByBase"):
            values = [True] * len(combinations)
            samples = [[slowdown * t for t in (1e-4, 2e-4, 3e-4)] for _ in values]
        else:
            continue
        record = {"name": name, "params": benchmark.params, "version": benchmark.version}
        results.add_result(record, BenchmarkResult(values, samples, [s and 1 for s in samples], 0, "", None))
    results.save(str(folder))


def scaled(measured, factor):
    return {
        key: [row | {"value": factor * row["value"]} if row["metric"] == "variance" else row for row in rows]
        for key, rows in measured.items()
    }
