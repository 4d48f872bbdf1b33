"""`compare --with`, on a small library whose wheels are made here."""

import json
import os
import zipfile
from pathlib import Path

import pytest

from gradnoise.datasets import InputError
from gradnoise.reports import compare
from gradnoise.reports.cli import main
from gradnoise.reports.gate import measuring, requirements

pytestmark = pytest.mark.slow

STUDY = {"data": "model.py:model", "measure": "loop", "backend": "numpy", "family": "diagonal", "draws": 640}
MODEL = """
import slopes
from gradnoise.estimators import from_numpy

model = from_numpy(lambda z: -z @ z / 2, slopes.gradient, d=2)
"""
BODIES = {"1": "pass", "2": "__import__('time').sleep(0.001)"}


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """Version 1 is installed, and pip can find version 2, which is tens of times as slow."""
    for version, body in BODIES.items():
        info = f"slopes-{version}.dist-info"
        files = {
            "slopes.py": f"def gradient(z):\n    {body}\n    return -z\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: slopes\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in (*files, f"{info}/RECORD"))
        with zipfile.ZipFile(tmp_path / f"slopes-{version}-py3-none-any.whl", "w") as wheel:
            for name, text in files.items():
                wheel.writestr(name, text)
    folder = tmp_path / "site-packages"
    zipfile.ZipFile(tmp_path / "slopes-1-py3-none-any.whl").extractall(folder)
    (tmp_path / "model.py").write_text(MODEL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(folder)
    for name, value in {"PYTHONPATH": folder, "PIP_FIND_LINKS": tmp_path, "PIP_NO_INDEX": 1}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("PIP_PYTHON", str(tmp_path / "the user's own Python"))
    return folder


def test_a_slower_version_fails_by_name_and_the_installed_one_is_left_alone(installed, monkeypatch, tmp_path):
    monkeypatch.setattr(measuring, "ROUNDS", 4)
    # Other tests are running, so neither the load nor the control's times can be relied on.
    monkeypatch.setattr("gradnoise.reports.running.contest.BUSY", 2)
    monkeypatch.setattr(measuring, "_control_has_moved", lambda *_: False)
    before = {path: path.read_bytes() for path in installed.rglob("*") if path.is_file()}
    result = compare(requirements="slopes==2", study=STUDY)
    assert result.summary.startswith("FAILED") and "from slopes 1 to slopes 2" in result.summary
    assert ("time", True) in {(each.kind, "model.py" in each.cell) for each in result.regressions}
    document = json.loads(json.dumps(result.to_dict()))
    assert document["control"] == "numpy" and {*document["time_ratios"]} == {
        "numpy",
        "numpy (model.py:model)",
    }
    assert before == {path: path.read_bytes() for path in installed.rglob("*") if path.is_file()}
    result.write("page.html")
    assert "on NumPy, the control" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--with", "slopes==3"], "No matching distribution found for slopes==3"),
        (["--with", "slopes==2", "--with", "slopes==1"], "The user requested slopes==1"),
        (["--with=--target=."], "Invalid requirement"),
        (["--with", "slopes==1"], "nothing to compare"),
        (["--with", "slopes"], "The default study does not time slopes. Add --study"),
        (["--with", "slopes==2", "HEAD"], "Leave out the commits"),
    ],
)
def test_what_cannot_be_compared_gets_its_reason_and_status_2(arguments, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["compare", *arguments])
    assert cause in capsys.readouterr().err


def test_a_study_that_would_run_the_same_code_twice_is_refused(installed, monkeypatch):
    monkeypatch.setattr(requirements, "CONTROL", None)  # The control would only take time.
    study = STUDY | {"measure": "variance"}
    with pytest.raises(InputError, match="never imported slopes"):
        compare(requirements=["slopes==2"], study=study | {"data": "quadratic"})
    Path("model.py").write_text(f"import sys; sys.path.insert(0, {os.fspath(installed)!r})\n{MODEL}")
    with pytest.raises(InputError, match=r"imported slopes from .* and not from slopes 2"):
        compare(requirements=["slopes==2"], study=study)


def test_with_no_verdict_on_any_time_it_does_not_pass(monkeypatch):
    monkeypatch.setattr("gradnoise.reports.running.contest.BUSY", -1)
    with pytest.raises(InputError, match="No time could be judged, because other programs"):
        compare(requirements="slopes==2", study=STUDY)


def test_the_default_study_has_the_backends_that_a_library_can_reach():
    def backends(*changed):
        return {cell.config.backend for cell in requirements._default_study(changed, False).cells()}

    assert backends("jax", "jaxlib") == {"numpy", "jax"} and backends("torch") == {"numpy", "torch"}
    assert backends("numpy") == {"numpy", "jax", "torch"}
