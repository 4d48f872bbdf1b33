"""Limits, crashes and stray output: each ends in one message and the right exit status."""

import json
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from gradnoise.datasets import InputError
from gradnoise.reports import fit, measure, progress, run
from gradnoise.reports.cli import main
from gradnoise.reports.measurement import measuring

MODELS = """
import ctypes, os, sys
from gradnoise.estimators import from_numpy

def model(misbehave):
    return from_numpy(lambda z: -z @ z / 2, lambda z: (abs(z[0]) > 5 and misbehave(), -z)[1], 1)

def shout():
    os.write(1, b"from the descriptor")
    ctypes.CDLL(None).printf(b"from C")

noisy, leaving, raising = model(shout), model(lambda: sys.exit(0)), model(lambda: 1 / 0)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models.py").write_text(MODELS)
    np.savez("far.npz", m=[9.0], C=[[1.0]])
    return tmp_path


def in_a_process(*arguments, **environment):
    command = [sys.executable, "-c", "from gradnoise.reports.cli import main; main()", *arguments]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, encoding="ascii")


def status_of(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([*arguments])
    return stop.value.code


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"--particles {10**23}", "limit on particles"),
        ("--sampling uniform --batch-size 10000000", "limit on batch_size"),
        ("--sampling uniform --batch-size 5000 --particles 500000", "One estimate"),
        ("--at step:10000000", "limit on step:N"),
        (f"--draws {10**12}", "limit on draws"),
        ("--noise-variance 1e-300", "noise variance must be from"),
        ("--prior-variance 1e300", "prior variance must be from"),
    ],
)
def test_past_a_limit_is_refused(capsys, arguments, message):
    assert status_of("measure", "diabetes", *arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_too_many_cells_or_steps_are_refused_before_any_is_made():
    many = [*range(1, 1001)]
    with pytest.raises(InputError, match="limit on cells is 100,000, and 2,000,000,000 is past"):
        run({"data": "quadratic", "seed": many, "dim": many, "particles": many})
    with pytest.raises(InputError, match="limit on steps"):
        fit("diabetes", steps=10**12, step_size=0.1)


def test_a_large_repeated_column_gets_a_message_or_an_answer():
    for seed in range(8):
        X = 1e8 * np.random.default_rng(seed).normal(size=(40, 5))
        X[:, -1] = X[:, 0]
        try:
            assert measure(X, X[:, 1] / 1e8, draws=16).variance.value > 0
        except InputError as error:
            assert "collinear" in str(error)


def test_one_long_step_still_shows_progress(monkeypatch):
    lines, written = [], threading.Event()
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(
        progress, "note", lambda line: (lines.append(line), "Steps" in line and written.set())
    )
    with progress.progress("Draws", 10), progress.progress("Steps", 2000) as update:
        update(1500)
        assert written.wait(30)
    assert any(line.startswith("Draws 0/10 Steps 1,500/2,000") for line in lines)


@pytest.mark.skipif(os.name != "posix", reason="It calls the C library.")
@pytest.mark.slow
def test_json_stays_pure_whatever_a_model_writes(folder):
    done = in_a_process("measure", "models.py:noisy", "--at", "far.npz", "--draws", "8", "--json")
    assert json.loads(done.stdout)["d"] == 1 and "from C" in done.stderr


def test_a_model_that_exits_or_raises_has_failed(folder, capsys):
    assert status_of("measure", "models.py:leaving", "--at", "far.npz") == 2
    assert "SystemExit" in capsys.readouterr().err
    data = ["models.py:leaving", "models.py:raising", "models.py:noisy"]
    table = run({"data": data, "at": "far.npz", "measure": "variance", "draws": 8}).table
    assert table.drop_duplicates("cell").outcome.tolist() == ["failed", "failed", "ok"]


@pytest.mark.parametrize("error", [KeyError("bug"), SystemExit(1), BrokenPipeError(32, "Broken pipe")])
def test_no_crash_has_the_exit_status_of_a_regression(monkeypatch, error):
    def crash(*_):
        raise error

    monkeypatch.setattr(measuring, "prepare", crash)
    for stream in ("stdout", "stderr"):  # Typer replaces both after a broken pipe
        monkeypatch.setattr(sys, stream, getattr(sys, stream))
    assert status_of("measure", "quadratic") == 3


@pytest.mark.slow
def test_any_terminal_can_print_the_answer(folder):
    rows = "".join(f"{i % 7},{i * i % 5 / 2}\n" for i in range(20))
    (folder / "data.csv").write_text("身長,点\n" + rows, encoding="utf-8")
    done = in_a_process("measure", "data.csv", "--draws", "256", PYTHONIOENCODING="ascii")
    assert done.returncode == 0 and "+/-" in done.stdout and "\\u70b9" in done.stdout


@pytest.mark.parametrize("option", ["data", "estimator"])
@pytest.mark.slow
def test_a_file_that_hangs_on_import_is_ended(folder, option):
    (folder / "hangs.py").write_text("import time\ntime.sleep(600)\n")
    with pytest.raises(InputError, match=r"Cannot load .*hangs\.py:it.*time limit of 1 s"):
        run({"data": "quadratic", option: "hangs.py:it"}, time_limit=1)


@pytest.mark.parametrize("command", ["advise", "backends", "run"])
def test_a_page_that_cannot_be_written_is_refused_first(folder, capsys, command):
    assert status_of(command, "absent", "--out", "models.py/page.html") == 2
    assert "Cannot write models.py/page.html" in capsys.readouterr().err


@pytest.mark.slow
def test_a_study_in_capitals_is_run_and_a_second_run_says_what_it_reused(folder, capsys):
    for dims, said in (("[2, 3]", "2 cells measured. "), ("[2, 3, 4]", "1 cell measured, 2 reused. ")):
        (folder / "A.TOML").write_text(f'data = "quadratic"\nmeasure = "variance"\ndraws = 16\ndim = {dims}')
        assert status_of("run", "A.TOML", "--out", "run") == 0
        assert capsys.readouterr().out.startswith(said)


@pytest.mark.slow
def test_ctrl_c_ends_a_command_that_is_stuck_in_compiled_code(folder):
    (folder / "stuck.py").write_text(
        "import ctypes, sys\n"
        "libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)\n"
        "libc.pthread_mutex_lock(mutex)\n"
        "import threading; threading.Timer(0.5, lambda: print('stuck', file=sys.stderr)).start()\n"
        "libc.pthread_mutex_lock(mutex)\n"
    )
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program += "from gradnoise.reports.cli import main; main()"
    command = [sys.executable, "-c", program, "measure", "stuck.py:model"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "stuck\n" in process.stderr
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()


@pytest.mark.slow
def test_a_run_in_which_some_cells_fail_writes_its_page_and_exits_with_2(folder, capsys):
    (folder / "broken.py").write_text("def terms(draws):\n    return 1 / 0\n")
    (folder / "study.toml").write_text(
        'data = "quadratic"\nestimator = ["reparam", "broken.py:terms"]\nmeasure = "variance"\ndraws = 200'
    )
    assert status_of("run", "study.toml", "--out", "out") == 2
    assert "1 cell measured, 1 failed" in capsys.readouterr().out
    assert "ZeroDivisionError" in (folder / "out/report.html").read_text()
