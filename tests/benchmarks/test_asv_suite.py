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
from timings import timed_rows

from gradnoise.datasets import InputError
from gradnoise.estimators.bounds.kinds import BOUNDS, PROVED
from gradnoise.reports import load_results
from gradnoise.reports.html.sweeps import sweep_views
from gradnoise.reports.measurement.tasks import TASKS, execute
from gradnoise.reports.results.table import make_table
from gradnoise.reports.studies.reading import read_study

sys.path.append(str(ROOT))
from benchmarks import grid, step, variance

CELLS = [cell for cell in read_study("default").cells() if cell.sweep == "Variance by base"]
SUITE = {benchmark.name: benchmark for benchmark in disc_benchmarks(str(ROOT / "benchmarks"))}


def key(cell, benchmark=variance.VarianceByBase):
    options = {name: getattr(cell.config, name) for name in benchmark.param_names}
    return grid.cache_key(cell.task, options)


@pytest.fixture(scope="module")
def measured():
    return {key(cell): execute(cell) for cell in CELLS}


def save(folder, measured, commit="a" * 40, date=1e12, jax="0.10.2", slowdown=1.0, steps=None):
    """Write a result file with asv's own code. The times are made up, and the variances real."""
    machine = {"machine": "box", "cpu": "cpu", "num_cpu": "2", "os": "os"}
    results = AsvResults(machine, {"jax": jax}, commit, int(date), "3.11", f"env-{jax}", {})
    for name, benchmark in SUITE.items():
        combinations = list(itertools.product(*benchmark._params))
        samples = [None] * len(combinations)
        if name.startswith("variance.VarianceByBase."):
            values = [benchmark.func(measured, *values) for values in combinations]
        elif steps and name.startswith("step.TimeOnRealData"):
            found = [benchmark.func(steps, *values) for values in combinations]
            samples = [each["samples"] if isinstance(each, dict) else None for each in found]
            values = [True if isinstance(each, dict) else each for each in found]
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


def test_every_sweep_and_task_has_a_benchmark_class():
    covered = {tuple(json.loads(benchmark.version)[2:4]) for benchmark in SUITE.values()}
    assert covered == {(cell.task, cell.sweep) for cell in read_study("default").cells()}
    assert [*variance.BOUNDS] == [*BOUNDS]
    assert {*variance.SOMETIMES_PROVED} == {name for name in BOUNDS if BOUNDS[name].status(False) != PROVED}


@pytest.mark.parametrize("quick", [False, True])
def test_the_suite_reads_the_study_as_gradnoise_does(monkeypatch, quick):
    monkeypatch.setattr(grid, "QUICK", quick)
    expected = {
        (sweep.name, task): [*sweep.only(task).axes.items()]
        for sweep in read_study("default", quick).sweeps
        for task in sweep.tasks
    }
    found = {(name, task): [*grid.axes_of(name, task).items()] for name in grid.SWEEPS for task in TASKS}
    assert {where: axes for where, axes in found.items() if axes} == expected


def test_released_benchmarks_keep_their_names_and_versions_and_so_their_history():
    released = json.loads((ROOT / "tests/benchmarks/released.json").read_text())
    assert released.items() <= {name: benchmark.version for name, benchmark in SUITE.items()}.items()


def test_a_bound_has_the_status_that_was_tracked_whatever_the_model_is_called(tmp_path, measured):
    doubted = {
        where: [row | {"status": "unproved"} if row["metric"] == "bound" else row for row in rows]
        for where, rows in measured.items()
    }
    save(tmp_path, doubted)
    bounds = load_results(tmp_path).table.query("name in @variance.SOMETIMES_PROVED")
    assert (set(bounds.model), set(bounds.status)) == ({"linear", "logistic"}, {"unproved", "worst-case"})


def test_asv_results_read_as_the_same_cells(tmp_path, measured):
    save(tmp_path, measured)
    table = load_results(tmp_path).table
    for cell in CELLS:
        rows = [
            row for row in measured[key(cell)] if row["metric"] == "variance" or row.get("of") == "variance"
        ]
        read = table[
            (table.cell == cell.key) & ~table.metric.isin(["bias_z", "esn", "heavy_tails", "no_bias_test"])
        ].fillna({"se": 0})
        [tails] = [row["value"] for row in measured[key(cell)] if row["metric"] == "heavy_tails"] or [None]
        assert table.value[(table.cell == cell.key) & (table.metric == "heavy_tails")].tolist() == [tails]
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
    broken = measured | {key(CELLS[0]): CELLS[0].failed("Draw 3 gave a NaN.")}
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


def test_asv_tracks_the_ratios_and_its_results_give_the_same_verdicts(tmp_path, measured):
    cells = [cell for cell in read_study("default").cells() if cell.sweep == "Time on real data"]
    rows = timed_rows(
        lambda name, _, process: {"numpy": 3, "jax": 1 + process / 10, "torch": 9}[name] * 1e-4, cells
    )
    steps = {
        key(cell, step.TimeOnRealData): grid.slim([row for row in rows if row["cell"] == cell.key])
        for cell in cells
    }
    save(tmp_path, measured, steps=steps)
    stored, direct = (
        [verdict for view in sweep_views(table) for _, verdict in view.contests]
        for table in (load_results(tmp_path).table, make_table(rows))
    )
    assert len(stored) == len(direct) == 6
    for ours, theirs in zip(stored, direct, strict=True):
        assert (ours.headline(), ours.lead) == ("Use JAX.", pytest.approx(theirs.lead))
        assert ours.best.ratio == pytest.approx(theirs.best.ratio)


def test_every_cache_has_its_own_time_limit():
    cached = [benchmark for benchmark in SUITE.values() if benchmark.setup_cache_key]
    assert cached and {benchmark.setup_cache_timeout for benchmark in cached} == {grid.CACHE_TIMEOUT}


def test_a_fault_in_an_environment_that_the_page_does_not_show_is_still_an_alarm(tmp_path, measured):
    doubled = {
        where: [row | {"value": 2 * row["value"]} if row["metric"] == "variance" else row for row in rows]
        for where, rows in measured.items()
    }
    save(tmp_path, doubled, jax="0.9.1")
    save(tmp_path, measured)
    text = " ".join(str(load_results(tmp_path)).split())
    assert "A proved bound is exceeded" in text and "another environment: box, python 3.11, jax 0.9.1" in text
