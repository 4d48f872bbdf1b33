"""The gate on results that have no earlier ones: theory alone is the judge."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from gradnoise.datasets import InputError, load
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.reports import Results, compare
from gradnoise.reports.cli import main
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results import store
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table


def measured(data="breast-cancer", **options):
    return execute(
        Cell("variance", Config.of(data, **{"backend": "numpy", "draws": 4096} | options), "Sweep")
    )


def results(rows):
    return Results("", "", make_table(rows))


def with_noise(name, size):
    """The estimator, still unbiased, with an even function of the noise added to each coordinate in m."""
    rule = ESTIMATORS[name]

    def terms(draws):
        own = rule.terms(draws)
        return own._replace(m=own.m + size * (draws.u**2 - 1))

    return replace(rule, terms=terms)


@pytest.mark.parametrize(("name", "size"), [("reparam", 7), ("stl", 4.5), ("taylor", 7), ("price", 2)])
def test_a_variance_that_leaves_its_bracket_fails(name, size):
    assert compare(None, results(measured(at="fit", estimator=name))).passed
    (finding,) = compare(None, results(measured(at="fit", estimator=with_noise(name, size)))).findings
    assert (finding.kind, finding.verdict) == ("bound", "regression")
    assert "is proved to be at most" in finding.detail
    assert "local-ceiling" not in finding.detail  # the wider bracket alone would have let it pass


def test_a_new_cell_is_judged_even_if_the_two_sides_share_none():
    old, new = results(measured("quadratic")), results(measured(at="fit", estimator=with_noise("reparam", 9)))
    assert [finding.kind for finding in compare(old, new).regressions] == ["vanished", "bound"]
    with pytest.raises(InputError, match="old=None"):
        compare(old, results(measured()))


def test_a_bias_fails_with_no_earlier_run():
    def terms(draws):
        own = ESTIMATORS["reparam"].terms(draws)
        return own._replace(m=1.05 * own.m)

    rows = measured(estimator=replace(ESTIMATORS["reparam"], terms=terms), base="uniform")
    assert [finding.kind for finding in compare(None, results(rows)).regressions] == ["bias"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["stl", "taylor"])
def test_rounding_error_does_not_exceed_a_variance_of_zero(name, dtype):
    rows = measured("diabetes", at="fit", estimator=name, dtype=dtype, noise_variance=1e-8)
    ceiling = next(row for row in rows if (row.get("name"), row.get("of")) == ("series-ceiling", "variance"))
    assert ceiling["value"] < 1e-6
    assert compare(None, results(rows)).passed


def test_too_few_draws_are_nothing_to_judge():
    with pytest.raises(InputError, match="nothing to judge"):
        compare(None, results(measured(draws=64)))


def test_the_command_needs_the_flag_so_that_a_lost_argument_cannot_pass(tmp_path, capsys):
    rows = measured()
    with store.locked(tmp_path):
        store.write_index(tmp_path, "Title", "", {"0": rows[0]})
        store.write_cell(tmp_path, "0", rows)
    for wrong in ([], [str(tmp_path), "--alone"], ["--alone", "--measure"]):
        with pytest.raises(SystemExit, match="2"):
            main(["compare", str(tmp_path), *wrong])
    capsys.readouterr()
    with pytest.raises(SystemExit, match="0"):
        main(["compare", "--alone", str(tmp_path), "--json"])
    verdict = json.loads(capsys.readouterr().out)
    assert (verdict["passed"], verdict["cells"], verdict["old"]) == (True, 1, "")
    assert "a variance fails above 1.0" in verdict["notes"][0]


@pytest.fixture(scope="module")
def unscaled():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(45, 12, 500), rng.normal(50_000, 15_000, 500)])
    return load(np.column_stack([X, rng.random(500) < special.expit((X[:, 0] - 45) / 10)]))


@pytest.mark.filterwarnings("ignore")
def test_float32_excuses_nothing_in_an_estimator_that_cancels_nothing(unscaled):
    size = math.sqrt(
        next(row["value"] for row in measured(unscaled, at="fit") if row["metric"] == "variance")
    )
    rows = measured(unscaled, at="fit", dtype="float32", estimator=with_noise("reparam", size / 3))
    assert [finding.kind for finding in compare(None, results(rows)).findings] == ["bound"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["reparam", "stl", "taylor", "price"])
def test_draws_that_miss_a_rare_event_get_no_verdict(unscaled, name):
    """Every logit is four standard deviations from its step, which 4,096 draws seldom reach."""
    point = np.array([0, 0.4, 0]), 0.1 * np.eye(3)
    rows = [
        row
        for seed in range(4)
        for row in measured(unscaled, at=point, estimator=name, seed=seed, rows=seed + 1)
    ]
    assert compare(None, results(rows + measured())).passed


def test_a_variance_that_falls_below_its_bracket_fails():
    def terms(draws):
        own = ESTIMATORS["reparam"].terms(draws)
        return own._replace(outer=0.85 * own.outer)

    rows = measured(at="fit", estimator=replace(ESTIMATORS["reparam"], terms=terms), draws=10_000)
    assert "is proved to be at least" in compare(None, results(rows)).regressions[0].detail
