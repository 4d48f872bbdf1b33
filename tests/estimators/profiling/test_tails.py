"""Heavy tails are found, and nothing then rests on a standard error."""

import numpy as np
import pytest
from scipy import stats

from gradnoise.datasets import InputWarning
from gradnoise.estimators import from_numpy
from gradnoise.estimators.profiling.tails import LargestValues, is_heavy, pareto_shape
from gradnoise.reports import compare, measure, run


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.4, 1.2])
def test_the_shape_of_a_known_tail_is_recovered(shape):
    values, largest = stats.genpareto(shape).rvs(400_000, random_state=0), LargestValues(400_000)
    for piece in np.split(values, 100):
        largest.add(piece)
    assert sorted(largest.values) == sorted(values)[-len(largest.values) :]
    assert pareto_shape(largest.values, len(values)) == pytest.approx(shape, abs=0.1)


def test_ties_are_no_tail():
    assert pareto_shape(np.repeat([1.0, 2.0], 500), 1000) == 0
    rows = np.repeat([0.0, 1.0, 1.1, 1.2, 50.0], [39_450, 150, 150, 150, 100])
    assert pareto_shape(rows, len(rows)) > 0.5 and not is_heavy(rows, len(rows))


@pytest.mark.parametrize("family", ["dense", "triangular", "diagonal"])
def test_a_model_with_no_floor_is_flagged_and_precision_does_not_stop(family):
    model = from_numpy(lambda z: z.sum() - np.exp(z).sum(), lambda z: 1 - np.exp(z), 3)
    options = {"estimator": "stl", "family": family, "precision": 0.9, "draws": 6000}
    with pytest.warns(InputWarning, match="heavy tails"):
        wide = measure(model, at=(np.zeros(3), 2 * np.eye(3)), **options)
    assert (wide.to_dict()["heavy_tails"], wide.draws, wide.bias) == (True, 6000, None)
    narrow = measure(model, at=(np.zeros(3), 0.05 * np.eye(3)), **options)
    assert (narrow.heavy_tails, narrow.draws, narrow.bias.detected) == (False, 4096, False)


@pytest.mark.filterwarnings("ignore::gradnoise.datasets.InputWarning")
def test_a_run_that_misses_the_tail_passes_the_gate_against_itself(tmp_path):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    X[0] *= 300
    np.save(tmp_path / "outlier.npy", X)
    sweeps = [
        {"name": "Row", "data": str(tmp_path / "outlier.npy"), "sampling": "uniform", "draws": 256},
        {"name": "Base", "data": "quadratic", "dim": 4, "base": "student-t:4.5"},
    ]
    results = run({"measure": "variance", "backend": "numpy", "sweep": sweeps})
    rows = results.table
    measured, exact = (
        rows.value[rows.metric == "variance"],
        rows.query("metric == 'exact' and of == 'variance'"),
    )
    assert measured.iloc[0] < exact.value.iloc[0] / 100
    comparison = compare(results, results)
    assert comparison.passed and any("In 2 cells the draws may have missed" in x for x in comparison.notes)
    results.write(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "heavy tails in 2 cells" in page and "A proved bound is exceeded" not in page
