"""The suite's classes, asv's own result files, and the page made from them."""

import gzip
import itertools
import json
import math
import runpy
import sys

import pytest
from asv.results import Results as AsvResults
from asv.runner import BenchmarkResult
from asv_runner.discovery import disc_benchmarks
from support import ROOT
from timings import timed_rows

from gradnoise.datasets import InputError
from gradnoise.reports import Results, compare, load_results
from gradnoise.reports.asv import generator, suite
from gradnoise.reports.asv.invocation import Destination
from gradnoise.reports.asv.tracked import PEERS, TRACKED
from gradnoise.reports.html.backend_wording import headline
from gradnoise.reports.html.sweeps import sweep_views
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.names import resolve_names
from gradnoise.reports.results.asv_tables import write_table
from gradnoise.reports.results.schema import BASELINES, PEER_LIBRARIES, PROVENANCE
from gradnoise.reports.results.table import make_table, to_rows
from gradnoise.reports.studies.reading import read_study

sys.path.append(str(ROOT))
with pytest.MonkeyPatch.context() as patch:
    patch.setenv("GRADNOISE_STUDY", "full")
    import benchmarks

CELLS = [cell for cell in read_study("default").cells() if cell.sweep == "Variance by base"]
WATCHED = {"time_gradient", *(f"track_{number.metric}" for own in TRACKED.values() for number in own)}
SUITE = {benchmark.name: benchmark for benchmark in disc_benchmarks(str(ROOT / "benchmarks"))}


@pytest.fixture(scope="module")
def measured():
    return {cell.key: execute(cell) for cell in CELLS}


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


def test_every_sweep_and_task_has_a_benchmark_class():
    covered = {tuple(json.loads(benchmark.version)[2:4]) for benchmark in SUITE.values()}
    assert covered == {(cell.task, cell.sweep) for cell in read_study("full").cells()}
    assert {*PEERS} == {*PEER_LIBRARIES, *BASELINES}


def test_a_sweep_with_no_place_is_named():
    with pytest.raises(InputError, match="“Variance by base” has no place"):
        suite.Suite(benchmarks.STUDY, False, {x: 0 for x in benchmarks.PLACES if x != "Variance by base"})


def test_released_benchmarks_keep_their_names_and_versions_and_so_their_history():
    released = json.loads((ROOT / "tests/benchmarks/released.json").read_text())
    kept = {name: version for name, version in released.items() if name.rpartition(".")[2] in WATCHED}
    assert kept.items() <= {name: benchmark.version for name, benchmark in SUITE.items()}.items()
    assert {name.rpartition(".")[0] for name in kept} == {name.rpartition(".")[0] for name in released}


def test_our_benchmarks_and_another_projects_keep_the_parameters_of_the_second_release():
    theirs = runpy.run_path(str(ROOT / "examples/tinyvi/benchmarks/noise.py"))["Gradient"]
    found = {name: (benchmark.version, benchmark.params) for name, benchmark in SUITE.items()}
    for name, method in vars(theirs).items():
        if name.startswith("track_"):
            found[f"noise.Gradient.{name}"] = method.version, [[*map(repr, axis)] for axis in method.params]
    for group in json.loads((ROOT / "tests/benchmarks/released-c10f017.json").read_text()):
        for method, names in group["methods"].items():
            if method.partition("__")[0] not in WATCHED:
                continue
            version, params = found[f"{group['class']}.{method}"]
            assert version == group["version"]
            # A value may be added to a parameter without a loss of history.
            # No time was ever stored for the discrete base, which reparam cannot use.
            never = {"'rademacher'"} if "TimeByBase" in group["class"] else set()
            assert all(
                {*old} - never <= {*new} for old, new in zip(group["params"] + names, params, strict=True)
            )


@pytest.fixture
def asked(monkeypatch):
    """These are the grids that a `setup_cache` asks to have measured."""
    grids = []
    monkeypatch.setattr(suite, "measure_grids", lambda wanted, *_: grids.extend(wanted))
    return grids


@pytest.mark.parametrize(
    ("module", "tasks"),
    [("variance", {"variance"}), ("step", {"time"}), ("costs", {"first-gradient", "throughput", "memory"})],
)
def test_a_module_has_one_cache_and_measures_only_its_own_tasks(asked, module, tasks):
    own = [benchmark for name, benchmark in SUITE.items() if name.startswith(f"{module}.")]
    assert [x for x in SUITE.values() if x.setup_cache_key == own[0].setup_cache_key] == own
    own[0].do_setup_cache()
    assert {grid.task for grid in asked} == tasks


def test_two_classes_of_another_project_have_two_caches(tmp_path, monkeypatch):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/__init__.py").touch()
    (tmp_path / "study.toml").write_text('data = "quadratic"')
    decorator = f"@asv_benchmarks({str(tmp_path / 'study.toml')!r})"
    (tmp_path / "theirs/both.py").write_text(
        f"from gradnoise.reports import *\n{decorator}\nclass A: pass\n{decorator}\nclass B: pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert len({benchmark.setup_cache_key for benchmark in disc_benchmarks(str(tmp_path / "theirs"))}) == 2


def test_the_peers_are_skipped_where_one_is_not_installed(asked, monkeypatch):
    monkeypatch.setattr(suite, "find_spec", lambda name: name != "pyro")
    benchmark = SUITE["peers.ProfilingBesideThePeers.track_draw_seconds"]
    value = benchmark.func(benchmark.do_setup_cache(), *next(itertools.product(*benchmark._params)))
    assert math.isnan(value) and not asked


def test_a_commit_whose_parameters_are_not_those_that_asv_listed_is_refused(asked, tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "destination", lambda: Destination(tmp_path, "a" * 40, "virtualenv"))
    monkeypatch.setattr(suite, "find_spec", bool)
    monkeypatch.setenv("ASV_ENV_NAME", "virtualenv")
    benchmark = SUITE["peers.ProfilingBesideThePeers.track_draw_seconds"]
    *options, peers = benchmark.params

    def measure_with(listed):
        (tmp_path / "benchmarks.json").write_text(
            json.dumps({benchmark.name: {"params": [*options, listed]}})
        )
        benchmark.do_setup_cache()

    with pytest.raises(InputError, match=r"ThePeers\.track_draw_seconds other parameters"):
        measure_with([*peers, "'a-later-peer'"])
    assert not asked
    measure_with(peers)
    assert asked


def test_a_bound_has_the_status_that_was_tracked_whatever_the_model_is_called(tmp_path, measured):
    doubted = {
        where: [row | {"status": "unproved"} if row["metric"] == "bound" else row for row in rows]
        for where, rows in measured.items()
    }
    save(tmp_path, doubted)
    bounds = load_results(tmp_path).table.query("name in ['matrix-published', 'worst-case']")
    assert (set(bounds.model), set(bounds.status)) == ({"linear", "logistic"}, {"unproved"})


def test_asv_results_read_as_the_very_rows_that_were_measured(tmp_path, measured):
    save(tmp_path, measured)
    table = load_results(tmp_path).table
    direct = make_table(row for rows in measured.values() for row in rows)
    columns = [name for name in table if name not in PROVENANCE]
    stored, direct = (
        x[columns].sort_values("cell", kind="stable") for x in (table[table.task == "variance"], direct)
    )
    assert to_rows(stored) == to_rows(direct)
    assert set(table.value[table.task == "time"]) == {2e-4}


def test_the_default_study_is_a_part_of_the_full_one_and_has_no_impossible_cell():
    default = read_study("default").cells()
    assert {cell.key for cell in default} < {cell.key for cell in read_study("full").cells()}
    assert not any(resolve_names(cell.config).refusal(cell.config) for cell in default)


def scaled(measured, factor):
    return {
        key: [row | {"value": factor * row["value"]} if row["metric"] == "variance" else row for row in rows]
        for key, rows in measured.items()
    }


def test_a_table_from_a_run_that_asv_did_not_keep_is_passed_over(tmp_path, measured):
    save(tmp_path, measured)
    before = load_results(tmp_path).table
    write_table(tmp_path, "a" * 40, "env-0.10.2", as_stored(scaled(measured, 2)))
    assert load_results(tmp_path).table.equals(before)


def test_a_result_without_its_table_opens_but_is_not_judged(tmp_path, measured):
    save(tmp_path, measured)
    (table,) = tmp_path.glob("tables/*/*")
    table.write_bytes(gzip.compress(b'{"version": 2}'))
    with pytest.raises(InputError, match="newer gradnoise"):
        load_results(tmp_path)
    table.write_bytes(b"cut")
    with pytest.raises(InputError, match=f"{table.name} is damaged"):
        load_results(tmp_path)
    table.unlink()
    assert len(load_results(tmp_path).table.query("metric == 'variance'")) == len(CELLS)
    with pytest.raises(InputError, match="table for this result is missing"):
        compare(None, "a" * 40, asv_results=tmp_path)


@pytest.mark.parametrize(
    ("factors", "blamed"), [((1, 1, 1), None), ((1, 0.5, 1), "c"), ((0.5, 1, 1), "b"), ((0.5, 1, 0.5), None)]
)
def test_a_regression_that_still_holds_comes_first(factors, blamed, tmp_path, measured):
    for day, (commit, factor) in enumerate(zip("abc", factors, strict=True), start=1):
        save(tmp_path, scaled(measured, factor), commit * 40, day * 1e12)
    results = load_results(tmp_path)
    expected = [f"There is a regression at commit {blamed * 8}."] if blamed else []
    assert [each.headline for each in results.regressions] == expected
    assert [each.headline for each in results._notices[: len(expected)]] == expected


@pytest.mark.parametrize(
    ("slowed", "alarms"), [({"torch"}, 1), ({"numpy", "jax", "torch", "torch-compile"}, 0)]
)
def test_a_slower_backend_leads_the_page_and_a_slower_machine_does_not(slowed, alarms, tmp_path, measured):
    cells = [cell for cell in read_study("full").cells() if cell.sweep == "Time on real data"]
    for day, factor in ((1, 1), (2, 2)):
        rows = timed_rows(
            lambda name, _, k, x=factor: len(name) * (1 + k / 99) * (x if name in slowed else 1), cells
        )
        steps = {cell.key: [row for row in rows if row["cell"] == cell.key] for cell in cells}
        save(tmp_path, measured, str(day) * 40, day * 1e12, steps=steps)
    assert [x.headline for x in load_results(tmp_path).regressions] == alarms * [
        "Commit 22222222 looks slower than 11111111, in 6 cells."
    ]


def test_the_rest_of_the_full_study_has_not_vanished_from_the_default_one(tmp_path, measured):
    rival = next(cell for cell in read_study("full").cells() if cell.sweep == "Rival estimators")
    rows = [row for own in measured.values() for row in own]
    full, default = (Results("", "", make_table(own)) for own in (rows + execute(rival), rows))
    result = compare(full, default)
    assert result.passed and "only the full study" in result.notes[0]
    assert not compare(default, Results("", "", make_table(measured[CELLS[0].key]))).passed


def test_a_failed_cell_raises_and_is_never_a_nan(measured):
    broken = measured | {CELLS[0].key: CELLS[0].failed("Draw 3 gave a NaN.")}
    benchmark = SUITE["variance.VarianceByBase.track_variance"]
    with pytest.raises(RuntimeError, match="Draw 3"):
        benchmark.func(as_stored(broken), *next(itertools.product(*benchmark._params)))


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
    cells = [cell for cell in read_study("full").cells() if cell.sweep == "Time on real data"]
    rows = timed_rows(
        lambda name, _, process: (
            {
                "numpy": 3,
                "jax": 1 + process / 10,
            }.get(name, 9)
            * 1e-4
        ),
        cells,
    )
    steps = {cell.key: [row for row in rows if row["cell"] == cell.key] for cell in cells}
    save(tmp_path, measured, steps=steps)
    stored, direct = (
        [verdict for view in sweep_views(table) for _, verdict in view.contests]
        for table in (load_results(tmp_path).table, make_table(rows))
    )
    assert len(stored) == len(direct) == 6
    for ours, theirs in zip(stored, direct, strict=True):
        assert (headline(ours), ours.lead) == ("Use JAX.", pytest.approx(theirs.lead))
        assert ours.best.ratio == pytest.approx(theirs.best.ratio)


def test_every_cache_has_its_own_time_limit():
    cached = [benchmark for benchmark in SUITE.values() if benchmark.setup_cache_key]
    assert min(benchmark.setup_cache_timeout for benchmark in cached) >= 3600


def test_a_fault_in_an_environment_that_the_page_does_not_show_is_still_an_alarm(tmp_path, measured):
    doubled = {
        where: [row | {"value": 2 * row["value"]} if row["metric"] == "variance" else row for row in rows]
        for where, rows in measured.items()
    }
    save(tmp_path, doubled, jax="0.9.1")
    save(tmp_path, measured)
    text = " ".join(str(load_results(tmp_path)).split())
    assert "A proved bound is exceeded" in text and "another environment: box, python 3.11, jax 0.9.1" in text
