"""`gradnoise backends`, on scripted times and once for real."""

import json
import sys

import numpy as np
import pytest
from timings import scripted_times

from gradnoise.datasets import InputError
from gradnoise.estimators import from_numpy
from gradnoise.reports import backends
from gradnoise.reports.cli import main
from gradnoise.reports.running.process import CellProcess

SECONDS = {"numpy": 4e-4, "jax": 1e-4, "torch": 8e-4, "torch-compile": 2e-4}


@pytest.fixture
def command(monkeypatch, capsys):
    def call(*arguments, seconds=SECONDS, **script):
        monkeypatch.setattr(CellProcess, "ask", scripted_times(lambda name, *_: seconds[name], **script))
        with pytest.raises(SystemExit) as stop:
            main(["backends", "quadratic", *map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    return call


def test_the_json_document(command):
    status, out, _ = command("--json")
    document = json.loads(out, parse_constant=pytest.fail)
    assert (status, document["fastest"], document["reference"]) == (0, ["jax"], "numpy")
    best = document["backends"][0]
    assert [best[f"{name}_seconds"] for name in ("step", "call", "first")] == pytest.approx(
        [1e-4, 2e-4, 1.0001]
    )
    assert best["ratio"] == pytest.approx({"value": 0.25, "low": 0.25, "high": 0.25})
    assert best["pays_after"]["value"] == pytest.approx(1 / 3e-4)


def test_the_terminal_and_the_page_give_the_same_answer_first(command, tmp_path):
    _, out, _ = command("--out", tmp_path / "page.html")
    page, text = (tmp_path / "page.html").read_text(), " ".join(out.split())
    assert out.startswith("Use JAX for") and max(map(len, out.splitlines())) <= 80
    for said in (
        "Use JAX for a long fit, and NumPy for a fit of under about 3,300 steps.",
        "4 times (4 to 4) as fast as on NumPy",
        "overtakes NumPy after about 3,300 steps",
        "derived by hand",
    ):
        assert said in text and said in page


@pytest.mark.parametrize(("asked", "timed"), [("torch", {"numpy", "torch"}), ("torch-compile", set(SECONDS))])
def test_a_backend_that_is_named(command, asked, timed, monkeypatch):
    monkeypatch.setenv("CXX", sys.executable)  # Any program will do, since the times are scripted.
    assert {
        each["name"] for each in json.loads(command("--backend", asked, "--json")[1])["backends"]
    } == timed


def test_a_backend_with_a_wrong_output_is_not_ranked_and_the_status_says_so(command):
    status, out, _ = command(seconds=SECONDS | {"jax": {"failed": "Its output is biased."}})
    assert (status, out.startswith("jax FAILED. Its output is biased."), "Use NumPy." in out) == (
        2,
        True,
        True,
    )


def test_a_busy_machine_is_named_and_gives_no_verdict(command):
    said = " ".join(command(load=0.5)[1].split())
    assert said.startswith("Other programs were using 50% of the cores")
    assert "too noisy to tell apart" in said and "Use " not in said and "as fast as" not in said


@pytest.mark.slow
def test_a_users_model_is_really_timed_and_has_no_rival():
    model = from_numpy(lambda z: -np.hypot(1, z).sum(), lambda z: -z / np.hypot(1, z), d=2)
    result = backends(model, draws=64)
    assert (result.fastest, result.to_dict()["processes"]) == (["numpy"], 1)
    assert "nothing to compare" in str(result) and "nothing to compare" in result._repr_html_()
    assert "from_array_api" in str(result)
    with pytest.raises(InputError, match="its own framework only"):
        backends(model, backend="jax")
