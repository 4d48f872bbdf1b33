"""The harness that times the peers must notice one that computes something else."""

import pytest
from support import ROOT

from gradnoise.estimators.sources.peers import peer_titles
from gradnoise.estimators.sources.peers.plain_torch import PlainTorch
from gradnoise.estimators.timing.sampler import seconds_each
from gradnoise.reports.html.answers import answers
from gradnoise.reports.html.figures.costs import cost_figure
from gradnoise.reports.html.peer_findings import peer_findings
from gradnoise.reports.html.sweeps import sweep_views
from gradnoise.reports.measurement import turn
from gradnoise.reports.measurement.measuring import measure_config
from gradnoise.reports.measurement.peers import comparisons, yardsticks
from gradnoise.reports.measurement.rows import timed_row
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.measurement.turn import STEP
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table

pytestmark = pytest.mark.slow

SMALL = Config("synthetic", rows=40, dim=4, family="triangular", draws=4096, backend="numpy")
RIVALS = {"NumPyro", "BlackJAX", "plain JAX", "Pyro", "plain PyTorch"}


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    """One block size and one timed call for each side."""

    def once(works, rounds, seconds):
        return {
            key: [seconds_each(work)] * 2
            for key, work in works.items()
            if seconds != turn.SAMPLE_SECONDS[STEP]
        }

    monkeypatch.setattr(turn, "interleave", once)
    monkeypatch.setattr(yardsticks, "SIDE", 64)
    monkeypatch.setattr(comparisons, "_fastest_size", lambda *_: 256)


def names(rows):
    return [
        row.get("name") or row["note"] for row in rows if row.get("metric", "_seconds").endswith("_seconds")
    ]


@pytest.mark.parametrize(
    ("task", "config", "ours"),
    [
        ("peers-profile", SMALL.but(sampling="uniform"), {"gradnoise"}),
        ("peers-gradient", SMALL.but(particles=8), {"numpy", "jax", "torch"}),
    ],
)
def test_all_sides_agree_and_are_timed(task, config, ours):
    rows = execute(Cell(task, config, "Peers", "data"))
    assert {*names(rows)} == RIVALS | ours
    assert "against the peers" in next(peer_findings(make_table(rows))).headline
    (answer,) = answers([*sweep_views(make_table(rows))])
    assert {tick.get_text() for tick in answer.draw().axes[0].get_yticklabels()} == RIVALS


@pytest.mark.parametrize("task", ["peers-profile", "peers-gradient"])
def test_a_side_with_another_answer_fails_the_cell(task, monkeypatch):
    monkeypatch.setattr(comparisons, "peer_titles", lambda: ["peer:plain-torch"])
    monkeypatch.setattr(PlainTorch, "prior_scale", property(lambda _: 0.1, lambda *_: None), raising=False)
    (row,) = execute(Cell(task, SMALL))
    assert row["outcome"] == "failed"
    assert "of plain PyTorch" in row["note"]


@pytest.mark.parametrize(("name", "family"), [("small", "triangular"), ("hierarchical", "diagonal")])
def test_a_numpyro_model_is_set_against_its_own_vmap(name, family):
    config = Config(f"{ROOT}/reports/measurement/peers/numpyro_models.py:{name}", family=family, draws=4096)
    rows = execute(Cell("peers-profile", config, "Peers", "data"))
    assert names(rows) == ["gradnoise", "NumPyro"]
    (finding,) = peer_findings(make_table(rows))
    assert finding.details[0].startswith(f"numpyro_models.py:{name}, {family} family: ")
    (refused,) = execute(Cell("peers-profile", config.but(estimator="stl")))
    assert "are compared with reparam" in refused["note"]


def test_the_peers_are_ranked_on_the_problems_that_they_share():
    def timed(data, seconds):
        cell = Cell("peers-profile", SMALL.but(data=data), "Peers", "data")
        return cell.rows([timed_row("draw_seconds", [t, t]) | {"name": name} for name, t in seconds.items()])

    rows = timed("a1a", {"gradnoise": 1, "NumPyro": 20, "Pyro": 10})
    rows += timed("mushrooms", {"gradnoise": 1, "NumPyro": 2}) + timed(
        "ionosphere", {"gradnoise": 1, "NumPyro": 3}
    )
    (answer,) = answers([*sweep_views(make_table(rows))])
    assert answer.headline == "The others take from 10 times as long (Pyro) to 20 times (NumPyro)."


def test_a_large_gradient_is_set_against_its_floor(monkeypatch):
    monkeypatch.setattr(comparisons, "peer_titles", lambda: ["peer:plain-jax"])
    rows = execute(Cell("peers-gradient", SMALL.but(dim=256), "Peers", "data"))
    seconds = {row.get("name"): row["value"] for row in rows if row["metric"] == "gradient_seconds"}
    said = next(peer_findings(make_table(rows))).details[-1]
    assert f"in 256 dimensions: numpy {seconds['numpy'] / seconds['floor']:.2f} ± " in said
    figure = cost_figure(next(sweep_views(make_table(rows))), "gradient_seconds", "Calls")
    assert "The floor only does the matrix products" in figure.caption


@pytest.mark.parametrize("name", peer_titles())
def test_a_peer_is_an_estimator_with_the_variance_of_reparam(name):
    config = SMALL.but(estimator=name, coordinates="log", draws=256)
    result = measure_config(config)
    assert (
        result.implements.verdict != "noisier" and abs(result.implements.z) < 4 and not result.bias.detected
    )
    assert result.seconds_per_gradient.value > 0
    assert measure_config(config, in_full=False).variance == result.variance
