"""The options that choose the target and leave columns out."""

import pytest

from gradnoise.datasets import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")

TABLE = "a,b,0,y\n1,5,0,2.5\n3,7,1,0.5\n2,4,1,1.5\n"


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
        ({"model": "logistic"}, "3 classes .* model='linear'"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(InputError, match=message):
        read("dose,y\n1,5\n2,6\n4,7\n", **options)


def test_a_dropped_column_is_not_examined(read):
    assert read("a,b,y\n1,2,0\n2,x,1\n4,,1\n5,3,0\n", drop=["b"]).X.tolist() == [[1], [2], [4], [5]]
