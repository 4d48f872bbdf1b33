"""The harness that times the peers must notice one that computes something else."""

from dataclasses import replace

import pytest

from gradnoise.reports.cells import Cell, execute
from gradnoise.reports.config import Config
from gradnoise.reports.findings import findings
from gradnoise.reports.peers import in_jax, in_torch, tasks
from gradnoise.reports.table import make_table

SMALL = Config("synthetic", rows=40, dim=4, family="triangular", draws=4096, backend="numpy")
RIVALS = {"NumPyro", "BlackJAX", "plain JAX", "Pyro", "plain PyTorch"}


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    """One block size and one timed call for each side."""

    def once(works, **_):
        return {key: [tasks.clock(work)] * 2 for key, work in works.items() if key[0] != "step_seconds"}

    monkeypatch.setattr(tasks, "interleave", once)
    monkeypatch.setattr(tasks, "PRODUCT", 64)
    monkeypatch.setattr(tasks, "_tuned", lambda *side: (256, tasks._blocks(*side, 256)))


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
    assert "against the peers" in findings(make_table(rows))[0].headline


@pytest.mark.parametrize("task", tasks.TASKS)
def test_a_side_with_another_answer_fails_the_cell(task, monkeypatch):
    monkeypatch.setattr(in_jax, "PEERS", ())
    monkeypatch.setattr(in_torch, "PEERS", (lambda task: in_torch.plain(replace(task, prior_scale=0.1)),))
    (row,) = execute(Cell(task, SMALL))
    assert row["outcome"] == "failed"
    assert "plain PyTorch's" in row["note"]
