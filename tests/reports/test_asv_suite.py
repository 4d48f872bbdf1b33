"""The suite's classes, asv's own result files, and the page made from them."""

import itertools
import json
import math
import sys

import pytest
from asv.results import Results as AsvResults
from asv.runner import BenchmarkResult
from asv_runner.discovery import disc_benchmarks
from support import ROOT

from gradnoise.datasets import InputError
from gradnoise.reports import load_results
from gradnoise.reports.cells import execute

sys.path.append(str(ROOT))
from benchmarks import grid

CELLS = [cell for cell in grid.STUDY.cells() if cell.sweep == "Variance by base"]
SUITE = {benchmark.name: benchmark for benchmark in disc_benchmarks(str(ROOT / "benchmarks"))}


@pytest.fixture(scope="module")
def measured():
    return {cell.key: execute(cell) for cell in CELLS}


def save(folder, measured, commit="a" * 40, date=1e12, jax="0.10.2", slowdown=1.0):
    """Write a result file with asv's own code. The times are made up, and the variances real."""
    machine = {"machine": "box", "cpu": "cpu", "num_cpu": "2", "os": "os"}
    results = AsvResults(machine, {"jax": jax}, commit, int(date), "3.11", f"env-{jax}", {})
    for name, benchmark in SUITE.items():
        combinations = list(itertools.product(*benchmark._params))
        samples = [None] * len(combinations)
        if name.startswith("variance.VarianceByBase"):
            values = [benchmark.func(measured, *values) for values in combinations]
        elif name.startswith("gradient.TimeByBase"):
            values = [math.nan if "rademacher" in values else True for values in combinations]
            samples = [
                [slowdown * t for t in (1e-4, 2e-4, 3e-4)] if value is True else None for value in values
            ]
        else:
            continue
        record = {"name": name, "params": benchmark.params, "version": benchmark.version}
        results.add_result(record, BenchmarkResult(values, samples, [s and 1 for s in samples], 0, "", None))
    results.save(str(folder))


def test_every_sweep_and_task_has_a_benchmark():
    covered = {tuple(json.loads(benchmark.version)[2:4]) for benchmark in SUITE.values()}
    assert covered == {(cell.task, cell.sweep) for cell in grid.STUDY.cells()}


def test_asv_results_read_as_the_same_cells(tmp_path, measured):
    save(tmp_path, measured)
    table = load_results(tmp_path).table
    for cell in CELLS:
        rows = [
            row for row in measured[cell.key] if row["metric"] == "variance" or row.get("of") == "variance"
        ]
        read = table[(table.cell == cell.key) & (table.metric != "bias_z")].fillna({"se": 0})
        columns = ["metric", "name", "side", "status", "model", "n", "d"]
        got = {tuple(row[c] for c in columns): (row["value"], row["se"]) for row in read.to_dict("records")}
        assert got == {
            tuple(row.get(c, "") for c in columns): pytest.approx((row["value"], row.get("se", 0)))
            for row in rows
        }
    times = table[table.task == "time"]
    assert set(times.value.dropna()) == {2e-4}
    assert all("no density" in note for note in times.note[times.outcome == "skipped"])
    assert (times.outcome == "skipped").sum() == 3


def test_a_failed_cell_raises_and_is_never_a_nan(measured):
    broken = measured | {CELLS[0].key: CELLS[0].failed("Draw 3 gave a NaN.")}
    benchmark = SUITE["variance.VarianceByBase.track_variance"]
    with pytest.raises(RuntimeError, match="Draw 3"):
        benchmark.func(broken, *next(itertools.product(*benchmark._params)))


def test_the_page_shows_commits_and_versions_and_links_to_the_site(tmp_path, measured):
    folder = tmp_path / "results"
    save(folder, measured)
    save(folder, measured, "b" * 40, 2e12, "0.9.1", slowdown=2)
    save(folder, measured, "b" * 40, 2e12, slowdown=3)
    (tmp_path / "html").mkdir()
    (tmp_path / "html/index.html").touch()
    results = load_results(folder)
    for title, labels, ratio in (
        ("Across commits", {"a" * 8, "b" * 8}, 3),
        ("Across library versions", {"jax 0.9.1", "jax 0.10.2"}, 1.5),
    ):
        time, variance = results.figures()[title].axes
        assert {label.get_text() for label in time.get_xticklabels()} == labels
        assert (time.lines[-1].get_ydata()[-1], variance.lines[-1].get_ydata()[-1]) == pytest.approx(
            (ratio, 1)
        )
    results.write(tmp_path / "out/report.html")
    page = (tmp_path / "out/report.html").read_text()
    assert 'href="../html/index.html"' in page
    assert "600 ± " in page  # the tables are those of the latest commit and libraries


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace('gradnoise\\", 1,', 'gradnoise\\", 2,'), "newer gradnoise"),
        (lambda text: text.replace("gradnoise", "other"), "no gradnoise results"),
    ],
)
def test_results_that_cannot_be_read_say_why(tmp_path, measured, damage, cause):
    save(tmp_path, measured)
    (file,) = tmp_path.glob("*/*.json")
    file.write_text(damage(file.read_text()))
    with pytest.raises(InputError, match=cause):
        load_results(tmp_path)
