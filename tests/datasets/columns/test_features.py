"""Which columns become features, and how they are coded and scaled."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gradnoise.datasets import InputError, InputWarning, load

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")


def with_column(values):
    return pd.DataFrame({"x": np.linspace(0.5, 2, len(values)), "c": values, "y": np.arange(len(values)) % 2})


def test_text_is_one_hot_without_its_first_level():
    data = load(with_column(["red", "None", "blue", "red"]))
    assert data.features == ("x", "c=None", "c=red")
    assert data.X[:, 1:].tolist() == [[0, 1], [1, 0], [0, 0], [0, 1]]


def test_levels_come_from_the_rows_that_stay(read):
    with pytest.warns(InputWarning, match="dropped 1 row"):
        data = read("c,y\na,\nb,0\nc,1\nb,1\n")
    assert (data.features, data.X.tolist()) == (("c=c",), [[0], [1], [0]])


def test_levels_that_differ_in_case():
    with pytest.warns(InputWarning, match="only in case"):
        assert load(with_column(["F", "M", "m", "F"])).X[:, 1].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (["Ann", "Bob", "Cy", None], "names the rows"),
        (["A7", "B8", "C9", "10"], "names the rows"),
        (["2024-01-05", "2024-01-05", "", "2024-02-01T10:00:00Z"], "dates"),
        (["5.1.2024", "5.1.2024", "31.12.23", "01/02/2024"], "dates"),
        (["5 Jan 2024", "5 Jan 2024", "March 3, 2021", "03-Feb-24"], "dates"),
        ([None] * 4, "is empty"),
        (["same"] * 4, "never varies"),
    ],
)
def test_columns_left_out_cost_no_rows(values, reason):
    with pytest.warns(InputWarning, match=f"'c' .*{reason}"):
        assert load(with_column(values)).X.shape == (4, 1)


def test_no_complete_row(read):
    with pytest.raises(InputError, match="every row has a missing value"):
        read("a,b,y\n1,,0\n,2,1\n")


def test_uneven_scales_name_the_remedy():
    with pytest.warns(InputWarning, match="'c' is typically .* standardize=True"):
        load(with_column([1e4, 3e4, 2e4, 5e4]))
    rare = np.zeros(100_000)
    rare[0] = 1
    load(with_column(rare))


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_standardize(scale):
    data = load(np.array([[1, 0.1], [3, 0.1], [5, 0.1]]) * scale, [3, 1, 2], standardize=True)
    assert_allclose(data.X[:, 0], [-(1.5**0.5), 0, 1.5**0.5], atol=1e-15)
    assert (data.X[:, 1].tolist(), data.y.tolist()) == ([0, 0, 0], [3, 1, 2])
