"""The target's labels, and the model that they suggest."""

import pytest

from gradnoise.datasets import InputError, InputWarning, load

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")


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


def test_linear_on_request_keeps_two_values():
    data = load([[1], [2], [4]], [3, 7, 3], model="linear")
    assert (data.y.tolist(), data.positive) == ([3, 7, 3], None)


def test_one_class():
    with pytest.raises(InputError, match="only the class 'yes'"):
        load([[1], [2]], ["yes", "yes"])
    with pytest.warns(InputWarning, match="is 1 in every row"):
        assert load([[1], [2]], [1, 1]).model == "linear"
