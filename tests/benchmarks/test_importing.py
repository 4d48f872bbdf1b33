"""Importing the suite is light, and says why if the installed commit cannot be measured."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import FIRST_RELEASE, ROOT, require_first_release

from gradnoise.reports.gate.commits import export


def python(*arguments, **environment):
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.slow
def test_the_suite_imports_no_framework():
    """asv forks its processes from one that has imported the suite."""
    script = (
        "import sys; from asv_runner.discovery import disc_benchmarks\n"
        "print(len(list(disc_benchmarks('benchmarks'))), *sys.modules)"
    )
    count, *modules = python("-c", script, PYTHONPATH=str(ROOT)).stdout.split()
    assert int(count) > 0 and not {"jax", "torch", "numba"} & set(modules)


def test_a_commit_from_before_the_generator_is_refused_in_one_line(tmp_path, monkeypatch):
    require_first_release()
    monkeypatch.chdir(ROOT)
    export(FIRST_RELEASE, tmp_path / "gradnoise")
    done = python(ROOT / "benchmarks/__init__.py", PYTHONPATH=str(tmp_path))
    assert done.returncode == 1
    assert done.stderr.startswith("This commit of gradnoise is too old") and done.stderr.count("\n") == 1
    # asv shows the output of an install that fails, but not that of a benchmark.
    assert "benchmarks/__init__.py" in json.loads((ROOT / "asv.conf.json").read_text())["install_command"][-1]


@pytest.mark.slow
def test_a_commit_that_does_not_know_a_name_in_the_checkouts_study_says_which(tmp_path):
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    study = shutil.copytree(ROOT / "reports/studies", tmp_path / "reports/studies") / "default.toml"
    study.write_text(study.read_text().replace('"laplace"', '"a-later-base"'))
    done = python(tmp_path / "benchmarks/__init__.py")
    assert done.returncode == 1
    assert "cannot use the checkout's study" in done.stderr and "a-later-base" in done.stderr
