"""Which parameter is noisy?"""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import FAMILIES, NUMPY, colliding_ticks, gradient_at, make_setup, random_setup

from gradnoise.estimators import Quadratic
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.batches import Batch
from gradnoise.estimators.profiling.groups import group_sizes
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.sources.source import Group
from gradnoise.reports import measure
from gradnoise.reports.cli import main

HOSTILE = "<script>$x_1^$ [kg]"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("estimator", "particles", "backend"),
    [
        ("reparam", 1, "numpy"),
        ("stl", 2, "torch"),
        ("score", 2, "numpy"),
        ("taylor", 1, "jax"),
        ("price", 5, "numpy"),
    ],
)
def test_each_row_has_the_variance_of_single_gradients(family, estimator, particles, backend):
    sampling = "uniform" if estimator == "stl" else "full"
    setup = random_setup(
        "logistic", 9, 8, estimator=estimator, family=family, particles=particles, sampling=sampling
    )
    profiler, gradients = Profiler.of(setup, find_backend(backend)), []
    for group, size in enumerate(group_sizes(32)):
        u, batch, _ = profiler.source.inputs(Group(0, group, 0, size))(size)
        gradients += [
            gradient_at(setup, NUMPY, u[i], batch and Batch(*(x[i] for x in batch))) for i in range(size)
        ]
    in_m, in_C = (np.var(part, axis=0, ddof=1) for part in zip(*gradients, strict=True))
    assert profiler.run(32).by_coordinate[[0, 2]] == pytest.approx(np.array([in_m, in_C.sum(1)]))


def test_the_errors_cover_the_exact_variances():
    precisions = np.geomspace(1, 1e4, 300)
    setup = make_setup(Quadratic(np.diag(precisions)), np.zeros(300), np.eye(300), family="diagonal")
    in_m, in_m_se, in_C, in_C_se = Profiler.of(setup, NUMPY).run(8192).by_coordinate
    for found, se, exact in ((in_m, in_m_se, precisions**2), (in_C, in_C_se, 2 * precisions**2)):
        assert 0.9 < np.mean(np.abs(found - exact) < 2 * se) < 0.99


def test_no_matrix_is_formed_for_each_draw():
    profiler = Profiler.of(make_setup(Quadratic(np.ones(200)), np.zeros(200), np.eye(200)), NUMPY)
    tracemalloc.start()
    profiler.run(8192)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 200 * 200 * 8  # half of what one group of 128 matrices would take


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "dollars": 1e4 * rng.normal(size=90),
        HOSTILE: rng.normal(size=90),
        "intercept": rng.normal(size=90),
    }
    return pd.DataFrame(columns | {"colour": ["red", "green", "blue"] * 30, "y": rng.normal(size=90)})


@pytest.mark.filterwarnings("ignore:.*standardize")
def test_columns_keep_their_names_and_dollars_do_not_drown_the_rest(frame, tmp_path):
    result = measure(frame, at="fit", family="diagonal")
    table = result.parameters
    assert [*table.index] == ["dollars", HOSTILE, "intercept", "colour=green", "colour=red", "intercept (5)"]
    assert result.sites.loc["colour", "size"] == 2
    assert (table.variance_m.sum(), table.variance_C.sum()) == pytest.approx(
        (result.variance_m.value, result.variance_C.value)
    )
    assert table.variance_m["dollars"] > 0.999 * result.variance_m.value
    assert table.scaled_variance["dollars"] == pytest.approx(1, abs=0.1)
    assert table.scaled_variance.idxmax() == "intercept (5)"
    result.write(tmp_path / "page.html")
    assert "<script>" not in (tmp_path / "page.html").read_text() + result._repr_html_()
    assert colliding_ticks(result.figure()) == []


def test_the_signal_to_noise_ratio_of_a_quadratic():
    result = measure(Quadratic(np.diag([1.0, 4.0]), [3, -0.05]), family="diagonal")
    assert result.parameters.snr.tolist() == pytest.approx([30, 0.5], rel=0.05)
    assert "The noisiest parameter is z[1]" in str(result)
    assert "gradients to show which way it should go" in " ".join(str(result).split())


def test_a_gradient_with_no_noise_is_still_strict_json(capsys, tmp_path):
    np.savez(tmp_path / "q.npz", m=np.zeros(2), C=np.zeros((2, 2)))
    with pytest.raises(SystemExit, match="0"):
        options = [
            "--estimator",
            "energy",
            "--at",
            str(tmp_path / "q.npz"),
            "--out",
            str(tmp_path / "a.html"),
        ]
        main(["measure", "quadratic", "--dim", "2", "--draws", "8", "--json", *options])
    first = json.loads(capsys.readouterr().out)["parameters"][0]
    assert (first["name"], first["variance_m"], first["snr"]) == ("z[0]", 0, None)


@pytest.mark.filterwarnings("ignore:.*heavy tails")
def test_one_command_shows_what_is_noisy_and_that_the_fit_is_poor(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["measure", "eight-schools-centred", "--at", "fit"])
    said = " ".join(capsys.readouterr().out.split())
    assert "tau has 9" in said
    assert "theta (8)" in said
    assert "q is a poor fit to the posterior" in said
    assert "Try the non-centred form" in said
