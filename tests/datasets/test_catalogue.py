"""The named sets hold what their entries state."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import PAPER_SETS

from gradnoise.datasets import load
from gradnoise.datasets.catalogue import CATALOGUE


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_set_matches_its_entry(name):
    entry = CATALOGUE[name]
    folder = os.environ.get("GRADNOISE_DATA")
    if entry.url and not (folder and (Path(folder) / entry.url.rsplit("/", 1)[1]).is_file()):
        pytest.skip("not in GRADNOISE_DATA")
    data = load(name)
    assert (data.name, data.X.shape, data.model) == (name, (entry.rows, entry.features), entry.model)
    if "standardised" in entry.preparation:
        assert_allclose([data.X.mean(axis=0) + 1, data.X.std(axis=0)], 1, rtol=1e-12)
    else:
        assert np.abs(data.X).max() == 1
    if name == "fires":
        assert (data.features[2:4], data.y.max()) == (("month", "day"), np.log1p(1090.84))


def test_bundled_targets():
    y = load("diabetes").y
    assert_allclose([y.mean() + 1, y.std()], 1, rtol=1e-12)
    data = load("breast-cancer")
    assert (data.y.sum(), data.positive) == (357, "benign")
    assert " ".join(PAPER_SETS) == "boston fires cpusmall a1a ionosphere australian sonar mushrooms"
