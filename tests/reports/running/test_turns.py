"""Backends taking turns: how many processes they get, what is concluded, and the threads that they run on."""

import math

import numpy as np
import pytest
from sweeps import ESTIMATORS, without_pages  # noqa: F401
from timings import scripted_times, timed_rows

from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.threads import available_threads
from gradnoise.reports import run
from gradnoise.reports.html.backend_wording import choice, compiling, headline
from gradnoise.reports.results.backend_verdict import BackendTimes, BackendVerdict
from gradnoise.reports.running.process import CellProcess
from gradnoise.reports.running.timing import QUICK_EFFORT, Effort


def processes(rows):
    return {len(row["samples"]) for row in rows if row.get("metric") == "step_seconds"}


def test_a_clear_lead_needs_the_fewest_processes_however_much_they_differ():
    base = {"numpy": 4e-4, "jax": 1e-4, "torch": 8e-4}
    rows = timed_rows(lambda name, _, process: base[name] * (1 + process))
    verdict = BackendVerdict.of(rows)
    assert processes(rows) == {Effort().fewest}
    assert (verdict.outcome, headline(verdict)) == ("faster", "Use JAX.")
    assert {each.name: each.ratio.value for each in verdict.times} == pytest.approx(
        {"jax": 0.25, "numpy": 1, "torch": 2}
    )


def test_an_open_verdict_gets_more_processes_and_then_says_that_it_is_open():
    rows = timed_rows(lambda name, _, process: {"numpy": 1, "jax": (0.5, 2)[process % 2], "torch": 50}[name])
    assert processes(rows) == {Effort().most, Effort().fewest}  # PyTorch's loss was soon clear.
    assert sorted(each.name for each in BackendVerdict.of(rows).fastest) == ["jax", "numpy"]
    assert "too noisy to tell" in headline(BackendVerdict.of(rows))


@pytest.mark.parametrize("effort", [Effort(), QUICK_EFFORT])
@pytest.mark.parametrize("busy", [(0, 2), (0, 1)])
def test_a_process_on_a_busy_machine_is_discarded_and_repeated(busy, effort):
    def seconds(name, _, process):
        stalled = {"numpy": 50, "jax": 5, "torch": 50}[name] if process in busy else 1
        return {"numpy": 3, "jax": 1, "torch": 6}[name] * stalled

    rows = timed_rows(seconds, effort=effort, load=lambda process: 0.5 * (process in busy))
    verdict = BackendVerdict.of(rows)
    assert (processes(rows), verdict.outcome, verdict.load) == ({3}, "faster", 0)
    assert verdict.lead == pytest.approx(3) and verdict.best.compile_seconds == pytest.approx(1)


@pytest.mark.parametrize("quiet", [(), (0,), (1, 2)])
def test_too_few_quiet_processes_give_no_verdict(quiet):
    rows = timed_rows(lambda name, *_: len(name) ** 3, load=lambda process: 0.5 * (process not in quiet))
    assert BackendVerdict.of(rows).outcome == "noisy" and max(processes(rows)) <= 6


def test_the_same_is_said_only_when_it_is_shown():
    verdict = BackendVerdict.of(timed_rows(lambda name, *_: {"numpy": 1, "jax": 1.1, "torch": 3}[name]))
    assert headline(verdict) == "Use NumPy or JAX: they are the same within 15%."


@pytest.mark.parametrize(("truth", "wrong", "most"), [(1.0, "faster", 0.06), (1.3, "same", 0.01)])
def test_taking_more_samples_keeps_wrong_verdicts_rare(truth, wrong, most):
    """Each process is off by 10% on each side, which is more than was seen on a noisy machine."""
    rng = np.random.default_rng(0)

    def seconds(name, *_):
        return {"numpy": 1, "jax": truth, "torch": 100}[name] * math.exp(0.1 * rng.normal())

    outcomes = [BackendVerdict.of(timed_rows(seconds)).outcome for _ in range(300)]
    assert outcomes.count(wrong) <= most * len(outcomes)


def test_compiling_pays_against_the_best_backend_that_does_not_compile():
    verdict = BackendVerdict.of(
        timed_rows(lambda name, *_: {"numpy": 3e-4, "jax": 1e-4, "torch": 9e-4}[name], compiling=2)
    )
    assert [steps and steps.value for steps in map(verdict.pays_after, verdict.times)] == [
        pytest.approx(10_000),
        None,
        None,
    ]
    assert "overtakes NumPy after about 10,000 steps" in compiling(verdict)
    assert choice(verdict) == "Use JAX for a long fit, and NumPy for a fit of under about 10,000 steps."


def test_one_process_shows_only_a_large_lead():
    def verdict(jax):
        return BackendVerdict.from_one_process(
            BackendTimes(name, Estimate(step, step / 100), first_step=Estimate(step + compiling, math.nan))
            for name, step, compiling in (("numpy", 3e-4, 0), ("jax", jax, 1))
        )

    assert (verdict(2e-4).outcome, headline(verdict(1e-4))) == ("noisy", "Use JAX.")
    assert verdict(1e-4).pays_after(verdict(1e-4).best).value == pytest.approx(5000)


def test_a_backend_that_fails_in_a_later_process_has_no_time_and_the_others_go_on():
    rows = timed_rows(
        lambda name, _, process: {"failed": "NaN"} if (name, process) == ("jax", 2) else len(name)
    )
    assert [(row["backend"], row["note"]) for row in rows if row["outcome"] != "ok"] == [("jax", "NaN")]
    assert [each.name for each in BackendVerdict.of(rows).times] == ["numpy", "torch"]


@pytest.mark.usefixtures("without_pages")
def test_stored_rivals_are_timed_again_only_with_one_that_can_now_run(tmp_path, monkeypatch):
    seen, has_torch = [], False

    def seconds(name, *_):
        seen.append(name)
        return {"skipped": "No torch."} if name == "torch" and not has_torch else len(name)

    monkeypatch.setattr(CellProcess, "ask", scripted_times(seconds))
    study = {"data": "quadratic", "measure": "time", "backend": ["numpy", "jax", "torch"]}
    run(study, tmp_path)
    seen.clear()
    run(study, tmp_path)
    assert seen == ["torch"]
    has_torch = True
    ratios = run(study, tmp_path).table.query("metric == 'step_ratio'")
    assert dict(zip(ratios.backend, ratios.value, strict=True)) == pytest.approx(
        {"numpy": 1, "jax": 0.6, "torch": 1}
    )


COUNTING = """
import os
from threadpoolctl import threadpool_info
from gradnoise.estimators.rules.reparam import terms

def counting(draws):
    raise RuntimeError(f"{os.getpid()} {threadpool_info()[0]['num_threads']} {os.environ.get('PJRT_NPROC')}")
"""


@pytest.mark.skipif(available_threads() < 2, reason="It needs two cores.")
@pytest.mark.slow
def test_a_cell_gets_the_threads_that_it_claims_whatever_its_parent_was_given(tmp_path, monkeypatch):
    """This is the environment that `dask worker` hands down."""
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
    (tmp_path / "rules.py").write_text(COUNTING)
    study = {"data": "quadratic", "backend": "numpy", "threads": [1, 4096]}
    study["sweep"] = [{"measure": "time", "estimator": f"{tmp_path}/rules.py:counting"}, {"measure": "elbo"}]
    table = run(study).table
    one, every = (
        note.partition("RuntimeError: ")[2].rstrip(".").split() for note in table.note[table.task == "time"]
    )
    assert (one[1:], every[2]) == (["1", "1"], "None")
    assert int(every[1]) > 1
    assert one[0] != every[0]  # a pool that was sized for one thread is not used again
    assert [*table.threads[table.task == "elbo"]] == [1, available_threads()]
