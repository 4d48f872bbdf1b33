"""A new source of gradients is one file, and is then profiled, timed, checked, gated and tracked.

This shows it with a peer. tests/examples/test_tinyvi.py shows the same for a function from `from_gradient`.
"""

import json
import os
import subprocess
import sys

import pytest
from planting import git, scratch_repository

PEER = """
import numpy as np
from scipy.special import expit

from ..peer import LogisticPeer, peer_estimator

class ByHand(LogisticPeer):
    def native_block(self, size, random, m, C, data):
        u = SPREAD * random.normal((size, self.d))
        z = m + u @ C.T
        g = z / self.prior_scale**2 + expit(z @ data["X"].T) @ data["X"]
        return g, np.tril(g[:, :, None] * u[:, None]) - np.diag(1 / np.diag(C))

    def native_gradient(self, *arguments):
        return tuple(part[0] for part in self.native_block(1, *arguments))

PEER, SPREAD = peer_estimator("numpy", ByHand), 1
"""
STUDY = """
data = "synthetic"
rows = 40
dim = 3
family = "triangular"
estimator = "peer:by-hand"
at = "start"
draws = 2048
"""
SCRIPT = """
import json, sys
from gradnoise.reports import asv_benchmarks, compare, measure
from gradnoise.reports.asv.tracked import TRACKED
from gradnoise.reports.measurement.peers import comparisons
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell

options = {"rows": 40, "dim": 3, "family": "triangular", "draws": 2048}
profiled = measure("synthetic", estimator="peer:by-hand", **options)
suite = asv_benchmarks("study.toml")(type("Suite", (), {}))()
cache, tracked = suite.setup_cache(), {}
for name in dir(suite):
    if name.startswith(("track_variance__", "track_step_seconds__")):
        method = getattr(suite, name)
        tracked[name.split("__")[0]] = method(cache, *(values[0] for values in method.params))
comparisons.peer_titles = lambda names=comparisons.peer_titles(): [x for x in names if "hand" in x]
beside = execute(Cell("peers-profile", Config("synthetic", backend="numpy", **options)))
gate = compare("right", "HEAD", measure=True, study="variance.toml")
print(json.dumps({
    "variance": profiled.variance.value,
    "implements": profiled.implements.verdict,
    "tracked": tracked,
    "checked": max(x["value"] for rows in cache.values() for x in rows if x["metric"] == "output_bias_z"),
    "beside": [row.get("name") for row in beside if row.get("metric") == "draw_seconds"],
    "tracked beside": TRACKED["peers-profile"][0].names,
    "regressions": [finding.kind for finding in gate.regressions],
}))
"""


@pytest.mark.slow
def test_a_new_peer_is_one_file(tmp_path):
    (repository := tmp_path / "gradnoise").mkdir()
    file = scratch_repository(repository) / "estimators/sources/peers/by_hand.py"
    for tag, spread in (("right", "1"), ("wrong", "1.5")):
        file.write_text(PEER.replace("ByHand), 1", f"ByHand), {spread}"))
        git(repository, "add", ".")
        git(repository, "commit", "-qm", tag)
        git(repository, "tag", tag)
    file.write_text(PEER)
    (repository / "study.toml").write_text(STUDY)
    (repository / "variance.toml").write_text(STUDY + 'measure = "variance"')
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-P", "-c", SCRIPT], cwd=repository, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["implements"] == "same"
    assert found["tracked"]["track_variance"] == found["variance"]
    assert len(found["tracked"]["track_step_seconds"]["samples"]) >= 3  # one from each fresh process
    assert 0 <= found["checked"] < 5
    assert found["beside"] == ["gradnoise", "peer:by-hand"]
    assert found["tracked beside"][-1] == "peer:by-hand"
    assert "variance" in found["regressions"]
