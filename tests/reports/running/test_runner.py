"""Long sweeps: what is kept, what is measured again, and what happens when a cell or the run dies."""

import errno
import json
import math
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from sweeps import ESTIMATORS, GRADNOISE, QUADRATICS, gone, variances, wait_for, without_pages  # noqa: F401

from gradnoise.datasets import InputError, InputWarning
from gradnoise.estimators.rules.rule import Estimator, Terms
from gradnoise.reports import measure, run
from gradnoise.reports.cli import main
from gradnoise.reports.results import store
from gradnoise.reports.running import jobs
from gradnoise.reports.running.process import CellProcess
from gradnoise.reports.studies.reading import read_study

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_pages")]
CSV = "x,y\n1,2.5\n2,0.5\n,7\n3,1.5\n"
ONE = {"measure": "variance", "backend": "numpy", "draws": 64}


@pytest.fixture
def asked(monkeypatch):
    """The cells that were really run."""
    requests, ask = [], CellProcess.ask

    def recorded(self, request, time_limit):
        if request["task"] not in ("inspect", "imports"):
            requests.append(request["options"])
        return ask(self, request, time_limit)

    monkeypatch.setattr(CellProcess, "ask", recorded)
    return requests


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fingerprints(study, environment="same"):
    return [job.fingerprint(environment) for job in jobs.make_jobs(read_study(study).cells(), Path())]


def test_a_grown_study_measures_only_its_new_and_damaged_cells(asked, capsys):
    first = run(QUADRATICS | {"dim": [3, 4]}, "out")
    damaged = fingerprints(QUADRATICS | {"dim": [3, 4]}, jobs.environment())[0]
    Path(f"out/cells/{damaged}.json").write_text('{"format": "gradnoise-run", "ver')
    asked.clear()
    second = run(QUADRATICS | {"dim": [5, 4, 3]}, "out")
    assert [options["dim"] for options in asked] == [5, 3]
    assert "damaged" in capsys.readouterr().err
    assert variances(first).items() < variances(second).items()
    assert [row["dim"] for row in store.read_run("out")[2] if row["metric"] == "variance"] == [5, 4, 3]
    direct = measure("quadratic", dim=5, backend="numpy", draws=QUADRATICS["draws"])
    assert next(iter(variances(second).values())) == direct.variance.value


def test_a_fingerprint_covers_options_content_and_software():
    Path("data.csv").write_text(CSV)
    Path("rule.py").write_text(f"import helper\nTABLE = 'table.txt'\n{ESTIMATORS}")
    Path("helper.py").write_text("")
    Path("table.txt").write_text("1")
    np.savez("point.npz", m=np.zeros(2), C=np.eye(2))
    study = ONE | {"data": "data.csv", "estimator": "rule.py:plain", "at": "point.npz"}
    seen = fingerprints(study)
    Path("data.csv").touch()
    assert fingerprints(study) == seen
    for name in ("data.csv", "rule.py", "helper.py", "table.txt", "point.npz"):
        Path(name).write_bytes(Path(name).read_bytes() + b"\n")
        seen += fingerprints(study)
    for change in ({"seed": 1}, {"draws": 65}, {"prior_variance": 2.0}):
        seen += fingerprints(study | change)
    seen += fingerprints(study, "another jax")
    for value in (1.0, 2.0):
        seen += fingerprints(ONE | {"data": pd.DataFrame({"x": [value, 3, 4], "y": [0.5, 1, 2]})})
    assert len(set(seen)) == len(seen) == 12


def test_the_environment_covers_the_librarys_code_and_its_dependencies(monkeypatch):
    import gradnoise.estimators

    before = jobs.environment()
    assert f"numpy {np.__version__}" in before
    shutil.copytree(gradnoise.estimators.__path__[0], "copy")
    monkeypatch.setattr(gradnoise.estimators, "__path__", ["copy"])
    assert jobs.environment() == before
    Path("copy/rules/reparam.py").write_text("")
    assert jobs.environment() != before


def test_a_crash_or_overrun_is_recorded_and_tried_again(asked, monkeypatch):
    Path("rules.py").write_text(ESTIMATORS)
    Path("hold").touch()
    names = ["crashing", "waiting", "not_finite", "plain"]
    study = QUADRATICS | {"dim": 2, "estimator": [f"rules.py:{name}" for name in names]}
    ask = CellProcess.ask

    def patient_with_the_others(self, request, time_limit):
        """The waiting cell never ends, so no cell's outcome depends on the machine's speed."""
        return ask(self, request, time_limit if "waiting" in request["options"]["estimator"] else math.inf)

    monkeypatch.setattr(CellProcess, "ask", patient_with_the_others)
    cells = run(study, "out", time_limit=0.25).table.drop_duplicates("cell")
    assert list(cells["outcome"]) == ["failed", "failed", "failed", "ok"]
    for note, cause in zip(cells["note"], ["signal 9", "time limit of 0.25 s", "NaN"], strict=False):
        assert cause in note
    Path("hold").unlink()
    asked.clear()
    cells = run(study, "out").table.drop_duplicates("cell")
    assert list(cells["outcome"]) == ["ok", "ok", "failed", "ok"]
    assert len(asked) == 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes(stop, asked):
    Path("rules.py").write_text(ESTIMATORS)
    Path("hold").touch()
    Path("study.toml").write_text(
        'data = "quadratic"\nmeasure = "variance"\nbackend = "numpy"\ndraws = 64\n'
        'estimator = ["reparam", "rules.py:waiting", "stl"]\n'
    )
    # A shell's background job, which the tests may be, inherits an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*GRADNOISE, "run", "study.toml", "--out", "out"], preexec_fn=heed) as command:
        try:
            wait_for(lambda: list(Path().glob("waiting-*")))
            (worker,) = psutil.Process(command.pid).children()
            with pytest.raises(InputError, match="Another run is using"):
                run(QUADRATICS, "out")
        finally:
            command.send_signal(stop)
    assert command.returncode == (130 if stop == signal.SIGINT else -stop)
    wait_for(lambda: gone(worker))
    outcomes = {row["cell"]: row["outcome"] for row in store.read_run("out")[2]}
    assert list(outcomes.values()) == ["ok", "skipped", "skipped"]
    Path("hold").unlink()
    resumed = run("study.toml", "out")
    assert len(asked) == 2
    unbroken = [
        measure("quadratic", estimator=name, backend="numpy", draws=64).variance.value
        for name in ("reparam", "reparam", "stl")
    ]
    assert list(variances(resumed).values()) == unbroken


def test_a_full_disk_loses_no_finished_cell(monkeypatch, asked):
    def until_full(descriptor):
        if len(list(Path("out/cells").glob("*.json"))) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", until_full)
        with pytest.raises(InputError, match=r"No space left.*resumes"):
            run(QUADRATICS, "out")
    assert len(list(Path("out/cells").iterdir())) == 2
    asked.clear()
    assert len(variances(run(QUADRATICS, "out"))) == 3
    assert len(asked) == 1


def test_a_file_that_changes_during_the_run_is_not_stored(monkeypatch):
    Path("data.csv").write_text("x,y\n1,2.5\n2,0.5\n3,1.5\n")
    ask = CellProcess.ask

    def after_an_edit(self, request, time_limit):
        if request["task"] not in ("inspect", "imports"):
            Path("data.csv").write_text("x,y\n1,2.5\n2,0.5\n3,1.5\n4,1\n")
        return ask(self, request, time_limit)

    monkeypatch.setattr(CellProcess, "ask", after_an_edit)
    with pytest.raises(InputError, match=r"data\.csv changed during the run"):
        run(ONE | {"data": "data.csv"}, "out")
    assert not list(Path("out/cells").iterdir())


def doubled(draws):
    g = 2 * draws.gradient(draws.z)
    return Terms(g, g)


def test_objects_reach_the_cells_and_nothing_is_kept(capsys):
    frame = pd.DataFrame({"x": [1, 2, None, 3], "y": [2.5, 0.5, 7, 1.5]})
    study = ONE | {"data": frame, "estimator": ["energy", Estimator("doubled", doubled, ())]}
    with pytest.warns(InputWarning, match="dropped 1 row") as caught:
        results = run(study)
    assert len(caught) == 1
    assert "3 rows, 1 feature" in capsys.readouterr().err
    plain, twice = variances(results).values()
    assert twice == pytest.approx(4 * plain)
    assert (results.table["metric"] == "warning").sum() == 2
    assert not list(Path().iterdir())


def test_a_script_needs_no_main_guard():
    Path("script.py").write_text(
        "from gradnoise.estimators.rules.rule import Terms\n"
        "from gradnoise.reports import run\n"
        "mine = lambda draws: Terms(draws.u, draws.u)\n"
        f"print(set(run({QUADRATICS} | dict(estimator=mine), workers=1).table.outcome))\n"
    )
    pytest.importorskip("distributed")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert done.stdout == "{'ok'}\n"


def test_the_command_prints_json_alone_and_lists_what_it_skipped(capfd, monkeypatch):
    monkeypatch.setenv("GRADNOISE_CACHE", "empty")
    monkeypatch.delenv("GRADNOISE_DATA", raising=False)
    Path("data.csv").write_text(CSV)
    Path("rules.py").write_text(f"print('loading')\n{ESTIMATORS}")
    Path("study.toml").write_text(
        'data = ["data.csv", "mushrooms"]\nmeasure = "variance"\nestimator = "rules.py:plain"\n'
        'family = ["dense", "diagonal"]\n'
    )
    with pytest.raises(SystemExit, match="0"):
        main(["run", "study.toml", "--out", "out", "--json", "--draws", "32", "--backend", "numpy"])
    out, err = capfd.readouterr()
    document = json.loads(out, parse_constant=pytest.fail)
    assert document["cells"] == {"ok": 2, "skipped": 2, "failed": 0}
    assert {row["draws"] for row in document["rows"]} == {32}
    assert err.count("dropped 1 row") == 1
    assert "data.csv: 3 rows" in err
    assert "Skipped 2 cells: The mushrooms data set is not on this machine" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["broken.csv"], "'2.S' is not a number"),
        (["model.py:target"], "ZeroDivisionError"),
        (["default", "--time-limit", "0"], "positive number"),
        (["default", "--workers", "0"], "whole number from 1"),
        (["default", "--workers", "2", "--scheduler", "tcp://127.0.0.1:1"], "not both"),
        (["default", "--figures", "gif"], "Unknown figure format"),
    ],
)
def test_bad_input_is_one_error_before_any_work(arguments, message, capfd):
    Path("broken.csv").write_text("x,y\n1,2\n2.S,3\n3,4\n4,5\n5,1\n6,2\n")
    Path("model.py").write_text("target = 1 / 0\n")
    with pytest.raises(SystemExit, match="2"):
        main(["run", *arguments, "--out", "out"])
    err = capfd.readouterr().err
    assert message in err
    assert err.startswith("Error: ")
    assert not Path("out").exists()


def test_a_run_that_measured_nothing_names_the_missing_extra_and_keeps_the_last_run(monkeypatch):
    run(QUADRATICS, "out")
    before = store.read_run("out")
    Path("sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    with pytest.raises(InputError, match=r"No cell could be measured.*gradnoise\[torch\]"):
        run(QUADRATICS, "out", backend="torch")
    assert store.read_run("out") == before
    assert Path("out/report.html").exists()


def test_a_file_or_module_whose_name_is_computed_is_an_input_too(monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    Path("centre1.txt").write_text("1 2")
    Path("part1.py").write_text("WIDTH = 1.0")
    Path("mine.py").write_text(
        "import importlib, numpy\nfrom gradnoise.estimators import Quadratic\n"
        "width = importlib.import_module(f'part{1}').WIDTH\n"
        "model = Quadratic([width, 2.0], numpy.loadtxt(f'centre{1}.txt'))"
    )
    study = {"data": "mine.py:model", "measure": "variance", "draws": 64}
    assert [run(study, "out").reused for _ in range(2)] == [0, 1]
    for name, text in (("centre1.txt", "1 3"), ("part1.py", "WIDTH = 3.0")):
        Path(name).write_text(text)
        assert run(study, "out").reused == 0


def test_a_run_that_resumes_on_other_hardware_times_its_cells_again():
    study = QUADRATICS | {"dim": 2, "measure": ["variance", "throughput"]}
    run(study, "out")
    for file in Path("out/cells").iterdir():
        file.write_text(file.read_text().replace('"hardware": "', '"hardware": "Another '))
    table = run(study, "out").table
    assert set(table.task[table.hardware.str.startswith("Another")]) == {"variance"}


def test_an_estimator_that_returns_the_wrong_thing_has_failed_and_is_not_skipped():
    table = run(QUADRATICS | {"dim": 2, "estimator": ["reparam", lambda draws: draws.z]}).table
    assert "must return Terms" in table.note[table.outcome == "failed"].item()


def test_a_model_is_measured_again_when_its_data_change_in_a_way_that_no_file_shows(monkeypatch):
    """The second file finds `shared` loaded already, and so opens nothing."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    Path("shared.py").write_text("import pathlib\nwidth = float(pathlib.Path(f'width{1}.txt').read_text())")
    for name in ("first.py", "second.py"):
        Path(name).write_text(
            "from shared import width\nfrom gradnoise.estimators import Quadratic\nmodel = Quadratic([width])"
        )
    study = {"data": ["first.py:model", "second.py:model"], "measure": "variance", "draws": 64}
    reused = []
    for width in "112":
        Path("width1.txt").write_text(width)
        reused.append(run(study, "out").reused)
    assert reused == [0, 2, 0]


def test_an_environment_variable_that_an_estimator_names_is_an_input(monkeypatch):
    Path("mine.py").write_text(
        "import os\nfrom gradnoise.estimators.rules import ESTIMATORS\nours = ESTIMATORS[os.environ['RULE']]"
    )
    reused = []
    for rule in ("reparam", "reparam", "stl"):
        monkeypatch.setenv("RULE", rule)
        reused.append(run(QUADRATICS | {"dim": 2, "estimator": "mine.py:ours"}, "out").reused)
    assert reused == [0, 1, 0]
