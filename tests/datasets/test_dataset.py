"""The Dataset record."""

import numpy as np
import pytest
import scipy.sparse

from gradnoise.datasets import Dataset, InputError

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")


def test_describe(read):
    expected = "data.csv: 3 rows, 1 feature, target 'ok', logistic model, positive class 'yes'"
    assert read("x,ok\n1,yes\n2,no\n4,no\n").describe() == expected


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [2]], [0], "shape"),
        ([[np.nan]], [0], "NaN"),
        ([[-np.inf]], [0], "infinite"),
        ([[1]], [2], "0 or 1"),
    ],
)
@pytest.mark.parametrize("form", [list, scipy.sparse.csr_array])
def test_a_dataset_checks_itself(form, X, y, message):
    with pytest.raises(InputError, match=message):
        Dataset("mine", form(X), y, "logistic", ("x",), "y")


@pytest.mark.parametrize("dtype", [int, float])
def test_a_sparse_matrix_is_made_canonical_in_a_copy(dtype):
    values, indices = [5, 1, 2, 0, 4, -4], [2, 0, 0, 1, 2, 2]
    mine = scipy.sparse.csr_matrix((values, indices, [0, 3, 6]), dtype=dtype)
    X = Dataset("mine", mine, [0, 1], "logistic", ("a", "b", "c"), "y").X
    assert (type(X), X.dtype) == (scipy.sparse.csr_array, np.float64)
    assert (X.data.tolist(), X.indices.tolist(), X.indptr.tolist()) == ([3, 5], [0, 2], [0, 2, 2])
    assert (mine.data.tolist(), mine.indices.tolist()) == (values, indices)
