"""The harness that times the peers must notice one that computes something else."""

from dataclasses import replace

import pytest
from support import ROOT

from gradnoise.reports.html.answers import answers
from gradnoise.reports.html.figures.costs import cost_figure
from gradnoise.reports.html.peer_findings import peer_findings
from gradnoise.reports.html.sweeps import sweep_views
from gradnoise.reports.measurement.peers import comparisons, in_jax, in_torch
from gradnoise.reports.measurement.rows import timed_row
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table

pytestmark = pytest.mark.slow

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
    monkeypatch.setattr(comparisons, "SAMPLE", 0.01)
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


@pytest.mark.parametrize(("name", "family"), [("small", "triangular"), ("hierarchical", "diagonal")])
def test_a_numpyro_model_is_set_against_its_own_vmap(name, family):
    config = Config(f"{ROOT}/reports/measurement/peers/numpyro_models.py:{name}", family=family, draws=4096)
    rows = execute(Cell("peers-profile", config, "Peers", "data"))
    assert [row.get("name") or row["note"] for row in rows] == ["gradnoise", "NumPyro"]
    (finding,) = peer_findings(make_table(rows))
    assert finding.details[0].startswith(f"numpyro_models.py:{name}, {family} family: ")
    (refused,) = execute(Cell("peers-profile", config.but(estimator="stl")))
    assert "is compared with reparam" in refused["note"]


def test_the_peers_are_ranked_on_the_problems_that_they_share():
    def timed(data, seconds):
        cell = Cell("peers-profile", SMALL.but(data=data), "Peers", "data")
        return cell.rows([timed_row("draw_seconds", [t, t], "jax", name) for name, t in seconds.items()])

    rows = timed("a1a", {"gradnoise": 1, "NumPyro": 20, "Pyro": 10})
    rows += timed("mushrooms", {"gradnoise": 1, "NumPyro": 2}) + timed(
        "ionosphere", {"gradnoise": 1, "NumPyro": 3}
    )
    (answer,) = answers([*sweep_views(make_table(rows))])
    assert answer.headline == "The others take from 10 times as long (Pyro) to 20 times (NumPyro)."


def test_a_large_gradient_is_set_against_its_floor(monkeypatch):
    monkeypatch.setattr(in_jax, "PEERS", (in_jax.plain,))
    monkeypatch.setattr(in_torch, "PEERS", ())
    rows = execute(Cell("peers-gradient", SMALL.but(dim=256), "Peers", "data"))
    seconds = {row["name"]: row["value"] for row in rows}
    said = next(peer_findings(make_table(rows))).details[-1]
    assert f"in 256 dimensions: numpy {seconds['numpy'] / seconds['floor']:.2f} ± " in said
    figure = cost_figure(next(sweep_views(make_table(rows))), "gradient_seconds", "Calls")
    assert "The floor only does the matrix products" in figure.caption
