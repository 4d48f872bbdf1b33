"""What load() makes of names, paths and Datasets."""

from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from gradnoise.datasets import InputError, InputWarning, load


def test_options_apply_to_a_named_set():
    whole = load("breast-cancer")
    assert load(whole) is whole
    part = load("breast-cancer", drop=["mean radius"])
    assert_array_equal(part.X, whole.X[:, 1:])
    assert part.positive == "benign"
    other = load(whole, target=0)
    assert (other.target, other.model, other.features[-1]) == ("mean radius", "linear", "diagnosis")
    assert load(whole, model="linear").model == "linear"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("mushroom", "Did you mean 'mushrooms'"),
        ("trail.csv", r"no file 'trail\.csv'\. Did you mean 'trial\.csv'"),
        (".", "is a folder"),
        ("", "Unknown data set"),
    ],
)
def test_unknown_sources(source, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trial.csv").touch()
    with pytest.raises(InputError, match=message):
        load(source)


def test_a_file_named_like_a_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("diabetes").write_text("x,y\n1,0\n3,1\n")
    with pytest.warns(InputWarning, match=r"write \./diabetes"):
        assert len(load("diabetes").y) == 442
    assert len(load("./diabetes").y) == 2
