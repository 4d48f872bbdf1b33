"""The harness that times the peers must notice one that computes something else."""

from dataclasses import replace

import pytest

from gradnoise.reports.html.answers import answers
from gradnoise.reports.html.peer_findings import peer_findings
from gradnoise.reports.html.sweeps import sweep_views
from gradnoise.reports.measurement.peers import comparisons, in_jax, in_torch
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table

SMALL = Config("synthetic", rows=40, dim=4, family="triangular", draws=4096, backend="numpy")
RIVALS = {"NumPyro", "BlackJAX", "plain JAX", "Pyro", "plain PyTorch"}


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    """One block size and one timed call for each side."""

    def once(works, **_):
        return {
            key: [comparisons.seconds_each(work)] * 2
            for key, work in works.items()
            if key[0] != "step_seconds"
        }

    monkeypatch.setattr(comparisons, "interleave", once)
    monkeypatch.setattr(comparisons, "PRODUCT", 64)
    monkeypatch.setattr(comparisons, "_tuned", lambda *side: (256, comparisons._blocks(*side, 256)))


@pytest.mark.parametrize(
    ("task", "config", "ours"),
    [
        ("peers-profile", SMALL.but(sampling="uniform"), {"gradnoise"}),
        ("peers-gradient", SMALL.but(particles=8), {"numpy", "jax", "torch"}),
    ],
)
def test_all_sides_agree_and_are_timed(task, config, ours):
    rows = execute(Cell(task, config, "Peers", "data"))
    assert {row.get("name") or row["note"] for row in rows} == RIVALS | ours
    assert "against the peers" in next(peer_findings(make_table(rows))).headline
    (answer,) = answers([*sweep_views(make_table(rows))])
    assert {tick.get_text() for tick in answer.draw().axes[0].get_yticklabels()} == RIVALS


@pytest.mark.parametrize("task", ["peers-profile", "peers-gradient"])
def test_a_side_with_another_answer_fails_the_cell(task, monkeypatch):
    monkeypatch.setattr(in_jax, "PEERS", ())
    monkeypatch.setattr(in_torch, "PEERS", (lambda task: in_torch.plain(replace(task, prior_scale=0.1)),))
    (row,) = execute(Cell(task, SMALL))
    assert row["outcome"] == "failed"
    assert "plain PyTorch's" in row["note"]
