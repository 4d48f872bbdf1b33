"""Small studies, and estimators that misbehave on demand, for the tests of running."""

import sys
import time
from pathlib import Path

import psutil
import pytest

GRADNOISE = [sys.executable, "-c", "from gradnoise.reports.cli import main; main()"]
QUADRATICS = {"data": "quadratic", "dim": [2, 3, 4], "measure": "variance", "backend": "numpy", "draws": 64}
# While the file `hold` exists in $SWEEP_SIGNALS, or else the working directory, two of these misbehave.
ESTIMATORS = """
import os, pathlib, time
from gradnoise.estimators.rules.reparam import terms as plain

SIGNALS = pathlib.Path(os.environ.get("SWEEP_SIGNALS", ""))

def held():
    return (SIGNALS / ("ho" + "ld")).exists()  # a whole name would count as one of this file's inputs

def crashing(draws):
    if held():
        os.kill(os.getpid(), 9)
    return plain(draws)

def waiting(draws):
    while held():
        (SIGNALS / f"waiting-{os.getpid()}").touch()
        time.sleep(0.02)
    return plain(draws)

def not_finite(draws):
    return plain(draws)._replace(m=draws.u * float("nan"))
"""


@pytest.fixture
def without_pages(monkeypatch):
    """Drawing the figures takes longer than these studies do."""
    from gradnoise.reports import Results

    monkeypatch.setattr(Results, "write", lambda self, path: Path(path).touch())


def variances(results):
    rows = results.table[results.table["metric"] == "variance"]
    return dict(zip(rows["cell"], rows["value"], strict=True))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
