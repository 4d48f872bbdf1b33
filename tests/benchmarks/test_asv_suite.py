"""The classes that asv finds in the suite, and what they measure."""

import itertools
import json
import math
import runpy

import pytest
from asv_files import CELLS, SUITE, as_stored, benchmarks
from asv_runner.discovery import disc_benchmarks
from support import ROOT

from gradnoise.datasets import InputError
from gradnoise.reports.asv import suite
from gradnoise.reports.asv.invocation import Destination
from gradnoise.reports.asv.tracked import PEERS, TRACKED
from gradnoise.reports.options.names import resolve_names
from gradnoise.reports.results.schema import BASELINES, PEER_LIBRARIES
from gradnoise.reports.studies.reading import read_study

WATCHED = {"time_gradient", *(f"track_{number.metric}" for own in TRACKED.values() for number in own)}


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


def test_the_default_study_is_a_part_of_the_full_one_and_has_no_impossible_cell():
    default = read_study("default").cells()
    assert {cell.key for cell in default} < {cell.key for cell in read_study("full").cells()}
    assert not any(resolve_names(cell.config).refusal(cell.config) for cell in default)


def test_a_failed_cell_raises_and_is_never_a_nan(measured):
    broken = measured | {CELLS[0].key: CELLS[0].failed("Draw 3 gave a NaN.")}
    benchmark = SUITE["variance.VarianceByBase.track_variance"]
    with pytest.raises(RuntimeError, match="Draw 3"):
        benchmark.func(as_stored(broken), *next(itertools.product(*benchmark._params)))


def test_every_cache_has_its_own_time_limit():
    cached = [benchmark for benchmark in SUITE.values() if benchmark.setup_cache_key]
    assert min(benchmark.setup_cache_timeout for benchmark in cached) >= 3600
