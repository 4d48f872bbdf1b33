import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradnoise.estimators.backends import BACKENDS, find_backend
from gradnoise.estimators.backends.numpy import OPS, NumpyRandom
from gradnoise.estimators.batches import Sampler, alias_table


@given(st.lists(st.sampled_from([1e-9, 0.5, 1.0, 2.0, 1e3]) | st.floats(1e-6, 1e3), min_size=1, max_size=40))
def test_alias_table_gives_each_row_exactly_its_probability(scores):
    p = np.array(scores) / sum(scores)
    keep, alias = alias_table(p)
    assert (keep + np.bincount(alias, 1 - keep, len(p))) / len(p) == pytest.approx(p, abs=1e-13)


@pytest.mark.parametrize("replace", [True, False])
def test_forty_of_a_hundred_rows_weigh_two_and_a_half(replace):
    sampler = Sampler(100, 40, replace=replace)
    assert (sampler.draw(OPS, NumpyRandom(0), sampler.tables, (3,)).weights == 2.5).all()


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize(
    "sampler",
    [
        Sampler(5, 3),
        Sampler(5, 3, replace=False),
        Sampler(120, 115, replace=False),
        Sampler(3, 2, np.array([0.7, 0.05, 0.25])),
    ],
    ids=["uniform", "distinct", "nearly-all", "weighted"],
)
def test_every_backend_weighs_each_row_one_on_average(name, sampler):
    backend, count = find_backend(name), 4000
    with backend.context():
        batch = sampler.draw(backend.xp, backend.random(0), backend.put(sampler.tables), (count,))
        rows, weights = backend.get(batch.rows).astype(int), backend.get(batch.weights)
    totals = np.array([np.bincount(r, w, sampler.n) for r, w in zip(rows, weights, strict=True)])
    assert (np.abs(totals.mean(0) - 1) < 5 * totals.std(0) / np.sqrt(count)).all()
    assert sampler.replace or all(len(set(r)) == sampler.size for r in rows)
