"""`advise` and `fit` as people use them. Most axes are pinned, to keep the races short."""

import json
import math
import signal
import subprocess
import sys
import warnings
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated_time import simulated_clock
from timings import scripted_times

from gradnoise.datasets import InputError, InputWarning
from gradnoise.estimators import Terms, from_numpy
from gradnoise.estimators.fitting.training import stride
from gradnoise.reports import advise, fit
from gradnoise.reports.advice import evaluator
from gradnoise.reports.advice.budget import Budget, OutOfTime
from gradnoise.reports.advice.evaluator import CandidateEvaluator
from gradnoise.reports.advice.screening import Screening
from gradnoise.reports.cli import main
from gradnoise.reports.running.process import CellProcess

pytestmark = pytest.mark.slow

SMALL = {"rows": 60, "dim": 3}
PINNED = {"estimator": "reparam", "particles": 8, "sampling": "full", "noise": "iid", "backend": "numpy"}
COLUMN = "<script>'\"\\$x_1^$"


def run_snippet(code, **variables):
    exec(code, variables)
    return variables["q"]


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", str(value))]


@pytest.fixture(scope="module", autouse=True)
def clock():
    with simulated_clock():
        yield


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    frame = pd.DataFrame(
        {COLUMN: X[:, 0] + rng.normal(size=40) > 0, "a": X[:, 0], "b": X[:, 1], "it's": X[:, 2]}
    )
    path = tmp_path_factory.mktemp("advice") / "o'clock \"); 1#.parquet"
    frame.astype(float).to_parquet(path)
    return path


@pytest.fixture(scope="module")
def advice(table):
    return advise(
        table, target=COLUMN, drop=["it's"], budget=40, estimator="reparam", noise="iid", backend="numpy"
    )


def test_the_snippet_fits_the_users_problem_with_the_recommendation(advice):
    q = run_snippet(advice.snippet)
    assert (q.m.shape, q.C.shape, q.steps) == ((3,), (3, 3), advice.steps)
    assert -1e-4 < advice.best.elbo.value - q.elbo.value < 2 * advice.within < advice.first_gap / 10


def test_fit_repeats_a_fit_of_the_race(table, advice):
    run, steps = advice.race[0].finals[0], 0
    while steps < run.steps:
        steps += stride(steps)
    gaps = []
    for _ in range(6):  # the race does not evaluate the ELBO at every pause
        q = fit(table, steps=steps, step_size=advice.step_size, seed=run.seed, **advice.options)
        gaps.append(advice.best.elbo.value - q.elbo.value)
        steps += stride(steps)
    assert min(abs(gap - run.gap) for gap in gaps) < 1e-9


def test_the_evidence(advice):
    document = strict(json.dumps(advice.to_dict()))
    winner, *others = document["race"]
    assert document["version"] == 1 and len(others) >= 2
    assert winner["reached"] >= 3 and winner["diverged"] == 0
    assert len({run["step_size"] for run in winner["search"]}) >= 3
    assert document["recommended"]["options"]["particles"] == winner["particles"]
    assert document["recommended"]["options"]["family"] == "triangular"
    assert {split["at"] for split in document["splits"]} == {"start", "optimum"}
    predicted, measured = winner["variance"]["predicted"], winner["variance"]["measured"]
    assert abs(predicted["value"] - measured["value"]) < 6 * math.hypot(predicted["se"], measured["se"])


def test_the_page_escapes_the_users_text(advice, tmp_path):
    advice.write(tmp_path / "advice.html")
    page = (tmp_path / "advice.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert f"{advice.race[0].candidate.label}, on numpy, with step size" in page
    assert page.count("<figure>") == 2
    assert "<script" not in advice._repr_html_() and "&lt;script&gt;" in advice._repr_html_()


@pytest.fixture
def no_alarm(monkeypatch):
    """The command's alarm follows the wall clock, and not the simulated one."""
    monkeypatch.setattr(Budget, "enforced", lambda budget: nullcontext())


@pytest.mark.usefixtures("no_alarm")
def test_the_command_recommends_a_backend_that_the_fresh_processes_found_fastest(capsys, monkeypatch):
    """The simulated race cannot tell the backends apart, and runs on the first."""
    seconds = {"numpy": 3e-4, "jax": 2e-4, "torch": 1e-4}
    monkeypatch.setattr(CellProcess, "ask", scripted_times(lambda name, *_: seconds[name]))
    options = SMALL | {name: value for name, value in PINNED.items() if name != "backend"}
    with pytest.raises(SystemExit) as stop:
        main(["advise", "synthetic", *flags(options), "--budget", "40", "--json"])
    document = strict(capsys.readouterr().out)
    assert stop.value.code == 0
    assert {
        each["backend"]: each["seconds_per_step"]["value"] for each in document["backends"]
    } == pytest.approx(seconds)
    assert (document["fastest"], document["recommended"]["options"]["backend"]) == (["torch"], "torch")
    assert run_snippet(document["snippet"]).backend == "torch"


def advice_on_any_backend(monkeypatch, seconds):
    monkeypatch.setattr(CellProcess, "ask", scripted_times(lambda name, *_: seconds[name]))
    options = SMALL | {name: value for name, value in PINNED.items() if name != "backend"}
    return advise("synthetic", budget=40, **options)


def test_a_backend_whose_output_is_wrong_is_not_recommended(monkeypatch):
    wrong = {"failed": "The output is biased."}
    advice = advice_on_any_backend(monkeypatch, {"numpy": wrong, "jax": wrong, "torch": 1e-4})
    assert (advice.race[0].candidate.backend, advice.options["backend"]) == ("numpy", "torch")
    assert "That was on numpy, which then failed. The output is biased." in " ".join(str(advice).split())


@pytest.mark.usefixtures("no_alarm")
def test_the_terminal_leads_with_the_answer_and_fits_80_columns(capsys):
    with pytest.raises(SystemExit):
        main(["advise", "synthetic", *flags(SMALL | PINNED), "--budget", "30"])
    text = capsys.readouterr().out
    assert text.startswith("Use --rescale and reparam, 8 particles, full batch, on numpy")
    assert max(map(len, text.splitlines())) <= 80
    assert run_snippet(text[text.index("from gradnoise") : text.index("The race to")]).m.shape == (3,)


def test_a_users_model_with_no_rows_or_hessian():
    model = from_numpy(lambda z: -np.hypot(1, z - 2).sum(), lambda z: (2 - z) / np.hypot(1, z - 2), d=1)
    advice = advise(model, budget=30, particles=2, noise="antithetic", within=0.2)
    assert "second derivatives" in advice.left_out["taylor"]
    assert {entry.candidate.sampling for entry in advice.race} == {"full"}
    assert run_snippet(advice.snippet, data=model).m == pytest.approx([2], abs=1)


@pytest.mark.parametrize("entropy", [1.0, 2.0])
def test_an_own_estimator_is_raced_unless_it_is_biased(entropy):
    def mine(draws):
        g = draws.gradient(draws.z)
        return Terms(g, g, entropy=entropy)

    X = np.random.default_rng(0).normal(size=(20, 2))
    advice = advise(X, X @ [1.0, 2.0], budget=30, **PINNED | {"estimator": mine, "base": "uniform"})
    raced = {entry.candidate.estimator for entry in advice.race}
    assert "reparam" in raced
    assert ("mine" in raced) == (entropy == 1) == ("mine was not raced. It is biased" not in str(advice))
    assert run_snippet(advice.snippet, data=X, y=X @ [1.0, 2.0], estimator=mine).m.shape == (3,)


def test_running_out_early_gives_a_rough_answer_or_a_labelled_partial_answer(monkeypatch, tmp_path):
    def out_of_time(*_):
        raise OutOfTime

    monkeypatch.setattr(Screening, "choose", out_of_time)
    rough = advise("synthetic", budget=30, **SMALL, **{k: x for k, x in PINNED.items() if k != "estimator"})
    assert {entry.candidate.estimator for entry in rough.race} == {"reparam", "stl"} and rough.partial
    assert run_snippet(rough.snippet).converged
    monkeypatch.setattr("gradnoise.reports.advice.advising.Adviser._first_race", lambda *_: None)
    advice = advise("synthetic", budget=30, rescale=False, **SMALL, **PINNED)
    document = strict(json.dumps(advice.to_dict()))
    assert document["recommended"] is None and document["snippet"] is None and document["splits"]
    assert "partial" in str(advice) and "before any fit" in advice.partial[0]
    advice.write(tmp_path / "partial.html")
    assert "no recommendation" in (tmp_path / "partial.html").read_text()


def test_a_target_that_no_fit_reaches_is_admitted(monkeypatch):
    run = CandidateEvaluator.run
    monkeypatch.setattr(
        CandidateEvaluator,
        "run",
        lambda self, c, size, seed, _, end: run(self, c, size, seed, 0.01, end),
    )
    advice = advise("synthetic", budget=30, within=1e-4, **SMALL, **PINNED)
    assert "No fit came within" in advice.partial[0] and "Raise `budget` or `within`" in str(advice)
    assert advice.options is None and advice.to_dict()["recommended"] is None


def test_a_target_that_a_fit_beats_moves(monkeypatch):
    find = evaluator.find_target

    def too_low_at_first(*arguments, **options):
        target = find(*arguments, **options)
        if arguments[-1] is not None:
            return target
        point = replace(target.best.point, m=target.best.m + 0.5)
        return replace(target, best=replace(target.best, point=point, elbo=target.objective.at(point)))

    right = advise("synthetic", budget=30, **SMALL, **PINNED)
    monkeypatch.setattr(evaluator, "find_target", too_low_at_first)
    moved = advise("synthetic", budget=30, **SMALL, **PINNED)
    assert moved.best.elbo.value == pytest.approx(right.best.elbo.value, abs=1e-3)
    assert right.best.elbo.value - run_snippet(moved.snippet).elbo.value < 2 * moved.within


@pytest.mark.filterwarnings("ignore")
def test_an_improper_posterior_gets_no_recommendation_and_no_converged_fit():
    model = from_numpy(lambda z: -(z[0] ** 2), lambda z: np.array([-2 * z[0], 0]), 2)
    advice = advise(model, budget=30, family="diagonal", **PINNED)
    assert advice.options is None and "posterior is proper" in str(advice)
    assert not fit(model, steps=50, step_size=0.1, family="diagonal").converged


def test_a_fit_says_whether_it_converged():
    with pytest.warns(InputWarning, match="has not converged: its ELBO is at least"):
        short = fit("diabetes", steps=3, step_size=0.001, backend="numpy")
    with warnings.catch_warnings(action="error"):
        long = fit("diabetes", steps=1000, step_size=0.1, particles=8, backend="numpy")
    assert (short.converged, long.converged) == (False, True)
    assert short.elbo.value + short.gap == pytest.approx(long.elbo.value + long.gap)


@pytest.mark.skipif(sys.platform == "win32", reason="It has no interval timer.")
def test_the_budget_interrupts_work_that_never_looks_at_it():
    with pytest.raises(OutOfTime), Budget(0.02).enforced():
        signal.pause()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 1e-6}, "Raise `budget`"),
        ({"budget": math.nan}, "budget must be a positive"),
        ({"within": 0}, "within must be a positive"),
        ({"within": 1e6}, "already within"),
        ({"estimator": "energy"}, "entropy"),
        ({"estimator": "stl", "base": "uniform"}, "biased"),
        ({"base": "rademacher"}, "no density"),
        ({"sampling": "without-replacement", "batch_size": 61}, "larger than the 60 rows"),
        ({"at": "fit"}, "where a fit begins"),
        ({"draws": 10}, "`measure` only"),
        ({"particle": 2}, "Did you mean 'particles'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        advise("synthetic", **SMALL, **options)


@pytest.mark.parametrize(
    ("steps", "step_size", "message"),
    [(0, 0.1, "steps must"), (5, -1, "step_size must"), (50, 1e4, "diverged")],
)
def test_bad_fits(steps, step_size, message):
    with pytest.raises(InputError, match=message):
        fit("synthetic", steps=steps, step_size=step_size, estimator="stl", **SMALL)


def test_help_imports_no_framework():
    code = (
        "import atexit, sys; from gradnoise.reports.cli import main;"
        "atexit.register(lambda: print({'jax', 'torch', 'scipy'} & set(sys.modules)));"
        "main(['advise', '--help'])"
    )
    text = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "Default: triangular" in " ".join(text.split()) and text.endswith("set()\n")


def test_a_fit_of_the_energy_alone_is_refused():
    with pytest.raises(InputError, match="collapse"):
        fit("synthetic", steps=5, step_size=0.1, estimator="energy", **SMALL)
