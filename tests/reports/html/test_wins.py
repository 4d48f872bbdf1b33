"""Where each choice wins and loses, and how objectives are kept apart, on problems with known answers."""

import math

import numpy as np
import pytest
from pages import measured
from scipy import special

from gradnoise.reports import Results
from gradnoise.reports.html.rankings import ranking, signal_to_noise
from gradnoise.reports.html.sweeps import grouped, sweep_views
from gradnoise.reports.html.wins import wins_table
from gradnoise.reports.results.table import make_table

WIDE = {"name": "wide", "m": [0.5], "C": [[1.5]]}  # the posterior is N(1, 1)


def views_of(*sweeps):
    return [*sweep_views(make_table(measured(*sweeps)))]


def entries(views):
    return {(who, by): (wins, loses) for who, by, wins, loses in wins_table(views).rows}


@pytest.fixture(scope="module")
def weighted():
    sweep = {"particles": [2, 32], "estimator": ["reparam", "iwae", "dreg"], "measure": ["variance", "elbo"]}
    return measured(sweep | {"name": "K", "data": "quadratic", "dim": 1, "at": WIDE, "draws": 16_384})


def test_objectives_are_ranked_apart_and_compared_by_signal_and_tightness(weighted, tmp_path):
    (view,) = sweep_views(make_table(weighted))
    assert {tuple(rows.estimator) for _, rows in grouped(*ranking(view))} == {("reparam",), ("iwae", "dreg")}
    found = entries([view])
    assert ("iwae", "variance, against reparam") not in found
    assert "32 particles" in found["dreg", "variance, against iwae"][0]
    assert found["iwae", "signal ÷ noise, against reparam"][0] == "Nowhere here."
    assert found["iwae", "tightness, against the ELBO"][0].startswith("In 2 of 2")
    results = Results("K", "", make_table(weighted))
    assert "K: signal ÷ noise" in results.figures() and "K" not in results.figures()
    results.write(tmp_path / "page.html")
    assert "Where each wins, and where it loses" in (tmp_path / "page.html").read_text()


def test_signal_to_noise_and_the_gain_over_the_elbo_are_the_exact_ones(weighted):
    (view,) = sweep_views(make_table(weighted))
    mean_square, variance = 0.5**2 + (1.5 - 1 / 1.5) ** 2, 0.5**2 + 3 * 1.5**2
    for row in signal_to_noise(view).query("estimator == 'reparam'").itertuples():
        assert row.value == pytest.approx(math.sqrt(row.particles * mean_square / variance), abs=3 * row.se)
    u, w = np.polynomial.hermite_e.hermegauss(80)
    h, w = ((1.5 * u - 0.5) ** 2 - u**2) / 2, w / w.sum()
    exact = w @ h + w @ special.logsumexp(np.broadcast_arrays(-h[:, None], -h), 0, b=0.5) @ w
    gain = view.metric("gain_over_elbo").query("particles == 2").iloc[0]
    assert gain.value == pytest.approx(exact, abs=3 * gain.se)


def test_an_estimator_is_also_set_against_the_one_whose_place_it_takes():
    sweep = {"estimator": ["reparam", "score", "measure-valued", "stl"], "at": ["start", "fit"]}
    found = entries(views_of(sweep | {"data": "quadratic", "dim": 4, "family": "diagonal", "particles": 64}))
    assert found["measure-valued", "variance, against score"][0].startswith("In 2 of 2")
    wins, loses = found["stl", "variance, against reparam"]
    assert "at the fit" in wins and "at the start" in loses


def test_low_rank_lies_between_the_other_families():
    sweep = {
        "family": ["low-rank:1", "diagonal", "triangular"],
        "dim": [4, 8],
        "measure": "elbo",
        "at": "fit",
    }
    found = entries(views_of(sweep | {"data": "quadratic", "condition": 100}))
    assert found["low-rank:1 family", "the best ELBO, against diagonal"][1] == "Nowhere here."
    assert found["low-rank:1 family", "the best ELBO, against triangular"][1].startswith("In 2 of 2")


def test_reshuffling_gains_along_a_fit_and_not_at_a_point(monkeypatch):
    monkeypatch.setattr("gradnoise.estimators.fitting.fixed_steps.STEPS", 400)
    monkeypatch.setattr("gradnoise.estimators.fitting.fixed_steps.STEP_SIZES", (0.03, 0.1))
    problem = {"data": "synthetic", "model": "linear", "rows": 64, "dim": 3, "family": "diagonal"}
    sweep = {"sampling": ["without-replacement", "reshuffle"], "measure": ["training", "variance"]}
    (view,) = views_of(sweep | problem | {"batch_size": 8, "particles": 64, "coordinates": "log"})
    gaps, variances = (view.metric(name).value.tolist() for name in ("training_gap", "variance"))
    assert variances[0] == variances[1] and gaps[1] < gaps[0] / 5


def answer_and_picture(*sweeps):
    results = Results("", "", make_table(measured(*sweeps)))
    (ax,) = results.figures()["Which estimator should I use?"].axes
    rows = [label.get_text() for label in ax.get_yticklabels()]
    return " ".join(str(results).split()), rows, [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("order", [1, -1])
def test_a_rankings_picture_has_the_winner_of_its_sentence_even_with_no_variance(order):
    """`taylor` has no variance on a Gaussian posterior, and nor has `stl` at its fit."""
    sweep = {"data": "quadratic", "dim": 3, "at": ["start", "fit"], "measure": "variance", "draws": 512}
    said, rows, texts = answer_and_picture(sweep | {"estimator": ["reparam", "stl", "taylor"][::order]})
    assert "taylor had the least variance most often: in 2 of 2 settings" in said and "stl in 1" in said
    assert (rows, texts) == (["taylor", "stl", "reparam"], ["led 2 of 2", "led 1 of 2", "led 0 of 2", "≈ 0"])


def test_estimators_are_ranked_on_the_settings_that_they_all_have():
    sweep = {"data": "quadratic", "measure": "variance", "draws": 512}
    said, rows, _ = answer_and_picture(
        sweep | {"name": "A", "estimator": ["score", "reparam"], "dim": [2, 3, 4]},
        sweep | {"name": "B", "estimator": ["score", "taylor"], "dim": 2},
    )
    assert "reparam had the least variance most often: in 3 of 3 settings" in said
    assert "That leaves out taylor." in said and rows == ["reparam", "score"]


def test_two_files_with_one_name_keep_their_own_rows():
    sweep = {"data": "quadratic", "dim": [2, 3], "measure": "variance", "draws": 512}
    rows = measured(sweep | {"estimator": ["score", "reparam"]})
    names = {"score": "/mine/a/est.py:f", "reparam": "/mine/b/est.py:f"}
    results = Results("", "", make_table(row | {"estimator": names[row["estimator"]]} for row in rows))
    (ax,) = results.figures()["Which estimator should I use?"].axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b/est.py:f", "a/est.py:f"]
    assert "b/est.py:f had the least" in " ".join(str(results).split())
