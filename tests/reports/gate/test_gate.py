"""The gate's rules on stored results, and its own measuring of two commits."""

import json
import math
from unittest import mock

import numpy as np
import pytest
from gate import STUDY, plant
from planting import commit_on_base, git, scratch_repository

from gradnoise.datasets import InputError
from gradnoise.reports import Results, compare
from gradnoise.reports.cli import main
from gradnoise.reports.gate import measuring
from gradnoise.reports.gate.changes import CellResult
from gradnoise.reports.gate.judging import judge
from gradnoise.reports.gate.sources import matching_settings
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results import store
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table
from gradnoise.reports.running.contest import hold
from gradnoise.reports.running.jobs import Job

JITTER = np.linspace(0.95, 1.05, 11)


def cell(task="variance", **options):
    return Cell(task, Config("quadratic", **{"draws": 10_000, "backend": "numpy"} | options), "Sweep")


def variance(value=100.0, se=1.0, bias=1.0, mean=10.0, **options):
    rows = [
        {"metric": "esn", "value": value + mean**2, "se": se},
        {"metric": "variance", "value": value, "se": se},
    ]
    return cell(**options).rows(rows + [{"metric": "bias_z", "value": bias}] * (bias is not None))


def timing(seconds=1e-3, spread=JITTER, **columns):
    row = {"metric": "gradient_seconds", "value": seconds, "samples": (seconds * spread).tolist()}
    return cell("time").rows([row | columns])


def verdicts(old, new, **options):
    return [(f.kind, f.verdict) for f in judge(old, new, ("old", "new"), **options).findings]


def save(folder, rows):
    with store.locked(folder):
        store.write_index(folder, "Title", "", {"0": rows[0]})
        store.write_cell(folder, "0", rows)
    return str(folder)


def test_a_variance_is_judged_by_its_standard_errors():
    assert verdicts(variance(), variance(110)) == [("variance", "regression")]
    assert verdicts(variance(), variance(90)) == [("variance", "better")]
    assert verdicts(variance(se=20), variance(130, se=20)) == []
    assert verdicts(variance(se=0.01), variance(101, se=0.01)) == []


def test_heavy_tails_excuse_only_what_too_small_a_variance_can_explain():
    heavy = cell().rows([{"metric": "heavy_tails", "value": 1.0}, {"metric": "no_bias_test", "value": 1.0}])
    assert verdicts(variance(bias=None) + heavy, variance(200)) == []
    assert verdicts(variance(), variance(50, bias=None) + heavy) == []
    assert verdicts(variance(), variance(200, bias=None) + heavy) == [("variance", "regression")]


def test_more_cells_need_more_evidence():
    others = [row for dim in range(20, 320) for row in variance(dim=dim)]
    assert verdicts(variance(), variance(105)) == [("variance", "regression")]
    assert verdicts(variance() + others, variance(105) + others) == []


def test_a_variance_of_zero_may_move_by_rounding_only():
    assert verdicts(variance(0, 0), variance(1e-29, 1e-31)) == []
    assert verdicts(variance(0, 0), variance(1e-6, 1e-8)) == [("variance", "regression")]


def test_a_rise_in_the_small_part_is_found():
    old, new = (
        variance() + cell().rows([{"metric": "variance_m", "value": x, "se": 0.01}]) for x in (1, 1.3)
    )
    assert verdicts(old, new) == [("variance", "regression")]


def test_reseeding_real_cells_raises_no_alarm():
    runs = [
        [
            row
            for base in ("gaussian", "laplace")
            for row in execute(cell(base=base, dim=4, seed=seed, draws=2048))
        ]
        for seed in range(11)
    ]
    assert {row["outcome"] for rows in runs for row in rows} == {"ok"}
    assert all(judge(runs[0], rows, ("old", "new")).passed for rows in runs[1:])


@pytest.mark.parametrize(
    ("old", "new", "fails"),
    [
        ({"bias": 1}, {"bias": 8}, True),
        ({"bias": 4.6}, {"bias": 5.4}, False),
        ({"bias": 20}, {"bias": 22}, False),
        ({"bias": 20}, {"bias": 40}, True),
        ({"bias": 20}, {"bias": 40, "draws": 40_000}, False),
        ({"bias": 20}, {"bias": 1, "mean": 12}, False),
        ({"bias": None}, {"bias": None, "mean": 11}, True),
        ({"bias": None}, {"bias": None, "mean": 10.3}, False),
    ],
)
def test_only_a_new_or_grown_bias_fails(old, new, fails):
    assert verdicts(variance(**old), variance(**new)) == [("bias", "regression")] * fails


@pytest.mark.parametrize(("status", "fails"), [("proved", True), ("unproved", False)])
def test_an_exceeded_bound_fails_if_it_is_proved(status, fails):
    bound = {"metric": "bound", "name": "matrix", "side": "upper", "of": "variance", "status": status}
    rows = variance() + cell().rows([bound | {"value": 50.0}])
    assert verdicts(variance(), rows) == [("bound", "regression")] * fails


@pytest.mark.parametrize(
    ("new", "kind"),
    [
        (cell().failed("It crashed."), "failed"),
        (variance(float("nan")), "failed"),
        (variance(float("inf")), "failed"),
        (variance(200, se=math.nan), "failed"),
        (variance(200, se=None), "failed"),
        (variance(bias=math.nan), "failed"),
        (variance(bias=None), "vanished"),
        (cell().skipped("No torch."), "vanished"),
        (variance()[:1], "vanished"),
        ([], "vanished"),
    ],
)
def test_a_lost_cell_fails(new, kind):
    assert verdicts(variance() + timing(), new + timing()) == [(kind, "regression")]


def test_new_and_always_skipped_cells_are_only_noted():
    skipped = cell(dim=5).skipped("No torch.")
    result = judge(variance() + skipped, variance() + skipped + variance(dim=3), ("old", "new"))
    assert result.passed
    assert sum(note.startswith("1 cell") for note in result.notes) == 2


def test_stored_times_fail_only_on_request_and_on_one_machine():
    assert verdicts(timing(), timing(2e-3)) == [("time", "worse")]
    assert verdicts(timing(), timing(2e-3), fail_on_time=True) == [("time", "regression")]
    assert verdicts(timing(), timing(5e-4), fail_on_time=True) == [("time", "better")]
    for unsure in (
        timing(1.2e-3),
        timing(2e-3, JITTER**30),
        timing(2e-3, samples=None),
        timing(2e-3, machine="b"),
    ):
        assert verdicts(variance() + timing(), variance() + unsure, fail_on_time=True) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (variance(), variance(dim=3)),
        (cell().skipped("No."), variance()),
        (timing(), timing(machine="b")),
        (timing(), timing(samples=None)),
    ],
)
def test_nothing_to_judge_is_not_a_pass(old, new):
    with pytest.raises(InputError, match="nothing to judge"):
        verdicts(old, new)


def test_each_environment_is_compared_with_itself():
    def side(*values):
        return [row | {"versions": f"jax {i}"} for i, value in enumerate(values) for row in variance(value)]

    (finding,) = judge(*matching_settings(side(100, 200, 7), side(100, 300)), ("old", "new")).findings
    assert "jax 1" in finding.cell
    assert finding.ratio == pytest.approx(1.5)


def test_results_in_memory_can_be_compared():
    old, new = (Results("", "", make_table(variance(value) + timing())) for value in (100, 130))
    assert [finding.kind for finding in compare(old, new).regressions] == ["variance"]


def test_the_command_gives_its_verdict_in_every_format(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".asv/results").mkdir(parents=True)
    text = "a|b `c` <img src=x>\n@someone [red]"
    old = save(tmp_path / "old", variance() + timing())
    new = save(tmp_path / "new", cell().failed(text) + timing())

    def output(status, *arguments):
        with pytest.raises(SystemExit, match=str(status)):
            main(["compare", *arguments])
        return "".join(capsys.readouterr())

    assert "Passed: no regression" in output(0, old, old)
    assert "[red]" in output(1, old, new)
    document = json.loads(output(1, old, new, "--json"))
    assert (document["passed"], document["findings"][0]["detail"]) == (False, text)
    shown = "| `` a¦b `c` <img src=x> @someone [red] `` |\n"
    assert shown in output(1, old, new, "--format", "markdown")
    assert "not a folder written by" in output(2, old, str(tmp_path))
    assert "is not a run's folder" in output(2, old, "no-such-thing")
    assert "Add --measure" in output(2, old, new, "--quick")


def test_stored_times_from_a_busy_machine_are_not_judged():
    def judged(load):
        busy = cell("time").rows([{"metric": "other_load", "value": load}])
        return verdicts(timing(1), timing(9) + busy, fail_on_time=True)

    assert judged(0.0) == [("time", "regression")]
    with pytest.raises(InputError, match="busy machines"):
        judged(0.7)


def time_contest(old, new, folder, busy=()):
    """Hold a contest in which each round has these times, and the machine is busy in the rounds listed."""

    class Scripted:
        def check_imports(self, job):
            pass

        def measure(self, jobs, first, turn):
            round = len(contest.busy)
            load = cell("time").rows([{"metric": "other_load", "value": 0.5 * (round in busy)}])
            return {jobs[0]: measuring.Pair(*(CellResult(timing(side[round]) + load) for side in (old, new)))}

    contest = measuring.TimeContest(Scripted(), [Job(cell("time"), {})], folder)
    with mock.patch.object(measuring, "is_busy_now", lambda: len(contest.busy) in busy):
        hold([contest], [], range(measuring.ROUNDS), lambda *_: None)
    return contest


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        ([1] * 12, [2] * 12, True),
        ([1.7, 1, 2, 1, 1, 2, 1, 1, 1, 1, 1, 1], [2] * 12, True),  # a slow spell nearly hides it at first
        ([1] * 4, [2, 1, 1, 1], False),
        ([1] * 12, [2] * 11 + [1], False),  # it can be as fast as ever
        ([1] + [2] * 11, [2] * 12, False),  # the old one was lucky once
        ([1] * 2, [1.2] * 2, False),
        ([1], [1.1], False),
    ],
)
def test_a_suspect_time_counts_only_if_it_stays_slow(old, new, holds, tmp_path):
    contest = time_contest(old, new, tmp_path)
    (pair,) = contest.first.values()
    found = verdicts(*(side.rows for side in pair), confirmed=contest.confirmed)
    assert (found, contest.unjudged) == ([("time", "regression")] * holds, 0)


@pytest.mark.parametrize(
    ("old", "new", "busy", "confirmed", "unjudged"),
    [
        ([1] * 3, [9] * 3, (0, 1, 2), 0, 1),
        ([1] * 3, [9, 9, 1], (0, 1), 0, 0),
        ([9] + [1] * 11, [2] * 12, (0,), 1, 0),  # the busy round hid a real slowdown
        ([1] * 12, [3] * 12, (3, 4, 5), 1, 0),
    ],
)
def test_a_round_on_a_busy_machine_counts_for_nothing(old, new, busy, confirmed, unjudged, tmp_path):
    contest = time_contest(old, new, tmp_path, busy)
    assert (len(contest.confirmed), contest.unjudged) == (confirmed, unjudged)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return scratch_repository(tmp_path_factory.mktemp("repository"))


@pytest.mark.slow
def test_each_commit_is_measured_with_its_own_code(repository, monkeypatch):
    monkeypatch.chdir(repository / "reports")
    faults = plant("variance", 8, "full") + plant("nan", 8, "uniform")[1:]
    commit = commit_on_base(repository, faults)
    study = STUDY | {"dim": 8, "sweep": STUDY["sweep"][:1], "rows": 50, "draws": 2048}
    result = compare("base", commit, measure=True, study=study)
    found = {finding.kind: finding for finding in result.regressions}
    assert list(found) == ["failed", "bound", "variance"]
    assert found["variance"].ratio == pytest.approx(1.3, abs=0.08)
    assert "Measured again with another seed: 1 cell." in result.notes


def test_a_module_that_a_commit_lacks_is_not_taken_from_the_installed_library(repository, monkeypatch):
    monkeypatch.chdir(repository)
    git(repository, "switch", "-q", "--detach", "base")
    git(repository, "rm", "-q", "estimators/setup.py")
    git(repository, "commit", "-qm", "Remove a module")
    with pytest.raises(InputError, match=r"HEAD \S+ cannot be measured.*setup"):
        compare("HEAD", "base", measure=True, study=STUDY)
    with pytest.raises(InputError, match="'nowhere' is not a commit"):
        compare("base", "nowhere", measure=True, study=STUDY)


def test_a_commit_that_is_too_old_is_refused_by_name(repository, monkeypatch):
    monkeypatch.chdir(repository)
    git(repository, "switch", "-q", "--detach", "base")
    git(repository, "rm", "-q", "reports/running/contest.py")
    git(repository, "commit", "-qm", "Remove the contests")
    with pytest.raises(InputError, match=r"HEAD \(\w+\) is too old to be measured"):
        compare("HEAD", "base", measure=True, study=STUDY)


@pytest.mark.parametrize(("processes", "expected"), [(2, []), (8, [("time", "worse")])])
def test_a_standard_error_from_few_processes_counts_for_less(processes, expected):
    old, new = (timing(seconds, np.ones(processes), se=0.1 * seconds) for seconds in (1e-3, 2e-3))
    assert verdicts(old, new) == expected


def test_the_timed_codes_own_variance_is_compared():
    old, new = (
        timing()
        + cell("time").rows([{"metric": "output_variance", "value": value, "se": 2.0, "draws": 2000}])
        for value in (100.0, 130.0)
    )
    assert verdicts(old, new) == [("variance", "regression")]
