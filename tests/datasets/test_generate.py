import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gradnoise.datasets import InputError, generate, synthetic


def test_the_seed_alone_decides(monkeypatch):
    first = synthetic(50, 4, uneven=True)
    monkeypatch.setattr(generate, "_BLOCK_VALUES", 28)
    again = synthetic(50, 4, uneven=True)
    assert_allclose(first.X, again.X, rtol=1e-13)
    assert_array_equal(first.y, again.y)
    assert not np.allclose(first.X, synthetic(50, 4, uneven=True, seed=1).X)


@pytest.mark.parametrize("condition", [1, 10, 1e6])
@pytest.mark.parametrize("dim", [2, 5])
def test_the_spectrum(dim, condition):
    rows = 50_000
    spectrum = np.geomspace(1, condition, dim)
    measured = np.linalg.eigvalsh(np.cov(synthetic(rows, dim, condition=condition).X.T))
    assert_allclose(measured, spectrum / spectrum.sum(), rtol=5 * (2 / rows) ** 0.5)


@pytest.mark.parametrize("dim", [1, 64, 2048])
def test_row_norms_do_not_grow(dim):
    data = synthetic(200, dim)
    squares = (data.X**2).sum(axis=1)
    assert abs(squares.mean() - 1) < 4 * squares.std() / 200**0.5
    assert (data.X.shape, set(data.y)) == ((200, dim), {0, 1})


def test_uneven_rows_span_three_decades():
    factors = synthetic(2000, 3, uneven=True).X[:, 0] / synthetic(2000, 3).X[:, 0]
    assert_allclose(np.log10([factors.min(), factors.max()]), [-1.5, 1.5], atol=0.01)


def test_linear_noise_has_variance_four():
    data = synthetic(20_000, 3, model="linear")
    assert np.linalg.lstsq(data.X, data.y)[1][0] / 20_000 == pytest.approx(4, rel=0.04)


def test_no_large_temporary():
    tracemalloc.start()
    size = synthetic(200_000, 50, uneven=True).X.nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * size


@pytest.mark.parametrize(
    "options",
    [{"rows": 0}, {"dim": 2.5}, {"seed": -1}, {"condition": 0.5}, {"condition": np.nan}, {"model": "x"}],
)
def test_bad_arguments(options):
    with pytest.raises(InputError, match=next(iter(options))):
        synthetic(**{"rows": 5, "dim": 2, **options})
