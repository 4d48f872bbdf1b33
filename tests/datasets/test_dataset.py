"""The Dataset record."""

import numpy as np
import pytest

from gradnoise.datasets import Dataset, InputError

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")


def test_describe(read):
    expected = "data.csv: 3 rows, 1 feature, target 'ok', logistic model, positive class 'yes'"
    assert read("x,ok\n1,yes\n2,no\n4,no\n").describe() == expected


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [([[1], [2]], [0], "shape"), ([[np.nan]], [0], "NaN"), ([[1]], [2], "0 or 1")],
)
def test_a_dataset_checks_itself(X, y, message):
    with pytest.raises(InputError, match=message):
        Dataset("mine", X, y, "logistic", ("x",), "y")
