"""Targets, features and the options that choose them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gradnoise.datasets import Dataset, InputError, InputWarning, load

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")

TABLE = "a,b,0,y\n1,5,0,2.5\n3,7,1,0.5\n2,4,1,1.5\n"


def with_column(values):
    return pd.DataFrame({"x": np.linspace(0.5, 2, len(values)), "c": values, "y": np.arange(len(values)) % 2})


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        ("0", "1"),
        ("-1", "1"),
        ("1", "2"),
        ("2", "10"),
        ("no", "yes"),
        ("nein", "ja"),
        ("B", "M"),
        ("-", "+"),
        ("<=50K", ">50K"),
        ("not fraud", "fraud"),
        ("None", "Some"),
        ("A", "a"),
        ("0", "1+"),
    ],
)
def test_any_two_labels_in_any_order(read, no, yes):
    for y in ([0, 1, 1, 0], [1, 0, 0, 1]):
        data = read("x,y\n" + "".join(f"{k}.5,{(no, yes)[v]}\n" for k, v in enumerate(y)))
        assert (data.y.tolist(), data.model, data.positive) == (y, "logistic", yes)


@pytest.mark.parametrize(
    ("options", "target", "features", "y"),
    [
        ({}, "y", ("a", "b", "0"), [2.5, 0.5, 1.5]),
        ({"target": "B"}, "b", ("a", "0", "y"), [5, 7, 4]),
        ({"target": 1}, "b", ("a", "0", "y"), [5, 7, 4]),
        ({"target": "1"}, "b", ("a", "0", "y"), [5, 7, 4]),
        ({"target": "0"}, "0", ("a", "b", "y"), [0, 1, 1]),
        ({"drop": ["a", 1]}, "y", ("0",), [2.5, 0.5, 1.5]),
        ({"drop": "y"}, "0", ("a", "b"), [0, 1, 1]),
    ],
)
def test_choosing_columns(read, options, target, features, y):
    with pytest.warns(InputWarning, match="read as the header"):
        data = read(TABLE, **options)
    assert (data.target, data.features, data.y.tolist()) == (target, features, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "doze"}, "Did you mean 'dose'"),
        ({"drop": ["doze"]}, "Did you mean 'dose'"),
        ({"target": 2}, "from 0 to 1"),
        ({"target": "y", "drop": ["y"]}, "both the target and dropped"),
        ({"drop": ["dose"]}, "Drop fewer"),
        ({"model": "logistc"}, "Did you mean 'logistic'"),
        ({"model": "logistic"}, "3 classes .* --model linear"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(InputError, match=message):
        read("dose,y\n1,5\n2,6\n4,7\n", **options)


def test_linear_on_request_keeps_two_values():
    data = load([[1], [2], [4]], [3, 7, 3], model="linear")
    assert (data.y.tolist(), data.positive) == ([3, 7, 3], None)


def test_one_class():
    with pytest.raises(InputError, match="only the class 'yes'"):
        load([[1], [2]], ["yes", "yes"])
    with pytest.warns(InputWarning, match="is 1 in every row"):
        assert load([[1], [2]], [1, 1]).model == "linear"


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


def test_a_dropped_column_is_not_examined(read):
    assert read("a,b,y\n1,2,0\n2,x,1\n4,,1\n5,3,0\n", drop=["b"]).X.tolist() == [[1], [2], [4], [5]]


def test_no_complete_row(read):
    with pytest.raises(InputError, match="every row has a missing value"):
        read("a,b,y\n1,,0\n,2,1\n")


def test_uneven_scales_name_the_remedy():
    with pytest.warns(InputWarning, match="'c' is typically .* --standardize"):
        load(with_column([1e4, 3e4, 2e4, 5e4]))
    rare = np.zeros(100_000)
    rare[0] = 1
    load(with_column(rare))


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_standardize(scale):
    data = load(np.array([[1, 0.1], [3, 0.1], [5, 0.1]]) * scale, [3, 1, 2], standardize=True)
    assert_allclose(data.X[:, 0], [-(1.5**0.5), 0, 1.5**0.5], atol=1e-15)
    assert (data.X[:, 1].tolist(), data.y.tolist()) == ([0, 0, 0], [3, 1, 2])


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
