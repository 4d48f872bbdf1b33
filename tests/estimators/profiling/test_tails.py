"""Heavy tails are found. Where weights cannot cure them, nothing rests on a standard error."""

import numpy as np
import pytest
from scipy import stats

from gradnoise.datasets import InputWarning
from gradnoise.estimators import from_gradient, from_numpy
from gradnoise.estimators.profiling.tails import LargestValues, Tail, pareto_shape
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
    assert pareto_shape(rows, len(rows)) > 0.5 and not Tail(rows, len(rows), rows.mean()).is_heavy


def exponential_model():
    return from_numpy(lambda z: z.sum() - np.exp(z).sum(), lambda z: 1 - np.exp(z), 3)


def with_own_noise(m, s, seed):
    u = np.random.default_rng(seed).normal(size=3)
    g = np.exp(m + s * u) - 1
    return g, g * u - 1 / s


def test_a_function_that_draws_its_own_noise_gets_a_floor_and_no_interval():
    options = {
        "estimator": from_gradient(with_own_noise),
        "family": "diagonal",
        "precision": 0.9,
        "draws": 6000,
    }
    with pytest.warns(InputWarning, match="heavy tails"):
        wide = measure(exponential_model(), at=(np.zeros(3), 2 * np.eye(3)), **options)
    assert (wide.to_dict()["heavy_tails"], wide.weighted, wide.draws, wide.bias) == (True, False, 6000, None)
    text = " ".join(str(wide).split())
    assert "variance is probably at least" in text and "draws its own noise" in text
    assert "±" not in repr(wide) + wide._repr_html_().replace(
        text.partition("One gradient takes")[2][:24], ""
    )
    narrow = measure(exponential_model(), at=(np.zeros(3), 0.05 * np.eye(3)), **options)
    assert (narrow.heavy_tails, narrow.draws, narrow.bias.detected) == (False, 4096, False)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (from_numpy(lambda z: -(z**4).sum(), lambda z: -4 * z**3, 2), {"base": "student-t:6"}),
        ("quadratic", {"dim": 2, "base": "student-t:4.01"}),
        ("quadratic", {"dim": 2, "base": "student-t:4.2", "dtype": "float32"}),
    ],
)
def test_a_variance_that_is_infinite_or_beyond_the_dtype_is_still_flagged(model, options):
    with pytest.warns(InputWarning, match="heavy tails"):
        result = measure(model, backend="numpy", draws=2000, **options)
    assert result.heavy_tails and result.cause is None and "at least" in repr(result)


@pytest.mark.parametrize("fails", [lambda: np.nan, lambda: 1 / 0])
def test_a_model_that_fails_only_far_out_keeps_its_ordinary_draws(fails):
    model = from_numpy(lambda z: -np.exp(z).sum(), lambda z: -np.exp(z) + (fails() if z[0] > 10 else 0), 1)
    with pytest.warns(InputWarning, match="heavy tails"):
        result = measure(model, at=(np.zeros(1), 2 * np.eye(1)), draws=4000)
    assert (result.heavy_tails, result.weighted, result.draws) == (True, False, 4000)
    assert "cannot be computed far out" in " ".join(str(result).split())


@pytest.mark.filterwarnings("ignore::gradnoise.datasets.InputWarning")
def test_a_run_that_misses_the_tail_passes_the_gate_against_itself(tmp_path):
    sweep = {"name": "Base", "data": "quadratic", "dim": 4, "base": ["student-t:4.01", "student-t:4.5"]}
    results = run({"measure": "variance", "backend": "numpy", "sweep": [sweep]})
    comparison = compare(results, results)
    assert comparison.passed and any("In 1 cell the draws may have missed" in x for x in comparison.notes)
    results.write(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "heavy tails in 1 cell" in page and "A proved bound is exceeded" not in page
    assert "<td>at least " in page and "far in the tails of the student-t:4.5 base" in page
