"""A study of a user's own SVIs ranks the losses on one guide, and the gate and asv take them too."""

import subprocess

import pytest
from planting import git

from gradnoise.reports import Results, asv_benchmarks, compare, run
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table

FILE = """
import numpyro, numpyro.distributions as dist
from numpyro.infer import SVI, Trace_ELBO, TraceMeanField_ELBO
from gradnoise.estimators import from_svi

def model():
    numpyro.sample("y", dist.Normal(numpyro.sample("z", dist.Normal(0, 0.1)), 1), obs=1.0)

def guide():
    numpyro.sample("z", dist.Normal(numpyro.param("loc", 0.0), 1))

def wrap(loss, **params):
    return from_svi(SVI(model, guide, numpyro.optim.Adam(0.1), loss), params=params or None)

plain, mean_field, moved = wrap(Trace_ELBO(2)), wrap(TraceMeanField_ELBO()), wrap(Trace_ELBO(), loc=1.0)
"""


def rows(name, variance, seconds, group="a", heavy=0.0, mean=1.0):
    shared = {
        "objective": "svi",
        "model": "Trace_ELBO",
        "family": "guide",
        "d": 2,
        "draws": 10_000,
        "threads": 2,
    }
    measured = [
        {"metric": "variance", "value": variance, "se": variance / 100},
        {"metric": "esn", "value": variance + mean**2, "se": variance / 100},
        {"metric": "heavy_tails", "value": heavy},
        {"metric": "svi", "name": group, "note": "loc"},
    ]
    timed = [{"metric": "step_seconds", "value": seconds, "se": seconds / 20}]
    return [
        row
        for task, own in (("variance", measured), ("time", timed))
        for row in Cell(task, Config(f"mine.py:{name}"), "Losses", "data").rows(
            [shared | each for each in own]
        )
    ]


def said(*cells):
    return " ".join(str(Results("Study", "", make_table([row for cell in cells for row in cell]))).split())


def test_only_a_clear_lead_in_variance_times_time_on_one_gradient_is_a_verdict():
    assert "b (Trace_ELBO) has the least variance × time: 0.5 of that of a" in said(
        rows("a", 1, 4), rows("b", 2, 1)
    )
    assert "cannot be told apart" in said(rows("a", 1, 1), rows("b", 1, 1.1))
    apart = said(rows("a", 1, 1), rows("b", 9, 1, group="b"))
    assert "side by side and not ranked" in apart and "least" not in apart
    assert "cannot be ranked" in said(rows("a", 1, 1), rows("b", 0.01, 1, mean=0.1))
    heavy = said(rows("a", 1, 1, heavy=1.0), rows("b", 9, 1))
    assert "Heavy tails leave no interval" in heavy and "a is at least 1" in heavy and "has the" not in heavy


@pytest.mark.slow
def test_a_study_ranks_two_losses_and_sets_another_point_beside_them(tmp_path):
    (tmp_path / "mine.py").write_text(FILE)
    data = [f"{tmp_path}/mine.py:{name}" for name in ("plain", "mean_field", "moved")]
    sweeps = [{"name": "Losses", "data": data[:2]}, {"name": "Moved", "data": data[2], "measure": "variance"}]
    results = run({"sweep": sweeps, "draws": 2048})
    assert (results.table.outcome == "ok").all()
    variances = results.table.query("metric == 'variance'")
    assert variances.value.tolist() == pytest.approx([101**2 / 2, 1, 101**2], rel=0.15)
    text = " ".join(str(results).split())
    assert "mean_field (TraceMeanField_ELBO) has the least variance × time" in text and "not ranked" in text
    results.write(tmp_path / "page.html")
    assert "<td>TraceMeanField_ELBO</td>" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_the_gate_and_asv_take_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q"], check=True)
    (tmp_path / "study.toml").write_text('data = "mine.py:plain"\nmeasure = "variance"\ndraws = 2048')
    for particles in (2, 1):
        (tmp_path / "mine.py").write_text("from mylibrary import plain")
        (tmp_path / "mylibrary.py").write_text(FILE.replace("Trace_ELBO(2)", f"Trace_ELBO({particles})"))
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "-qm", f"Use {particles}")
    gate = compare("HEAD~1", "HEAD", measure=True, study="study.toml")
    assert [(x.kind, round(x.ratio)) for x in gate.regressions] == [("variance", 2)]
    suite = asv_benchmarks("study.toml")(type("Suite", (), {}))()
    track = suite.track_variance__study_variance
    assert track(suite.setup_cache(), *(values[0] for values in track.params)) == pytest.approx(
        101**2, rel=0.15
    )
