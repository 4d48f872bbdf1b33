import json
import os

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import PAPER_SETS, REFERENCE, ROOT

from gradnoise.datasets import InputError, InputWarning
from gradnoise.datasets.catalogue import CATALOGUE
from gradnoise.datasets.errors import Unavailable
from gradnoise.estimators import Quadratic
from gradnoise.reports import measure
from gradnoise.reports.cli import main

INPUTS = ROOT / "tests/datasets/inputs"


@pytest.fixture
def gradnoise(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return call


def test_json_from_a_file_and_a_point_matches_the_reference(gradnoise, tmp_path):
    problem, case = REFERENCE["problems"]["linear"], REFERENCE["cases"][1]
    pd.DataFrame(problem["X"], columns=list("abc")).assign(y=problem["y"]).to_csv(
        tmp_path / "d.csv", index=False
    )
    np.savez(tmp_path / "q.npz", m=problem["m"], C=problem["C"])
    options = "--no-intercept --prior-variance 2 --noise-variance 0.5 --estimator energy --draws 20001 --json"
    status, out, err = gradnoise("measure", tmp_path / "d.csv", "--at", tmp_path / "q.npz", *options.split())
    result = json.loads(out, parse_constant=pytest.fail)
    assert (status, result["n"], result["d"], result["draws"]) == (0, 4, 3, 20001)
    assert "4 rows, 3 features" in err
    assert result["exact"] == pytest.approx({"esn": case["esn"], "variance": case["variance"]})
    assert abs(result["variance"]["value"] - case["variance"]) < 4 * result["variance"]["se"]
    matrix = {
        "name": "matrix",
        "side": "upper",
        "of": "esn",
        "value": pytest.approx(case["esn"]),
        "status": "proved",
    }
    assert matrix | {"note": ""} in result["bounds"]


def test_the_terminal_shows_statuses_and_what_was_understood(gradnoise):
    status, out, _ = gradnoise("measure", "breast-cancer", "--at", "fit", "--draws", "500")
    assert status == 0
    assert out.startswith("The gradient's variance is") and max(map(len, out.splitlines())) <= 80
    out = " ".join(out.split())
    for expected in (
        "569 rows",
        "positive class 'benign'",
        "Fit: converged",
        "local-floor",
        "unproved",
        "One gradient",
    ):
        assert expected in out


def test_list_names_everything(gradnoise):
    listing = json.loads(gradnoise("list", "--json")[1])
    assert {"default", "full", "paper", "estimators", "posteriors", "peers"} == set(listing["studies"])
    assert "mushrooms" in gradnoise("list")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("diabetis", "Did you mean 'diabetes'"),
        ("nothing.csv", "no file nothing.csv"),
        ("diabetes --base gausian", "Did you mean 'gaussian'"),
        ("diabetes --estimator reparm", "Did you mean 'reparam'"),
        ("diabetes --family diag", "Did you mean 'diagonal'"),
        ("diabetes --sampling unifrom", "Did you mean 'uniform'"),
        ("diabetes --backend pytorch", "Did you mean 'torch'"),
        ("diabetes --at fitt", "Did you mean 'fit'"),
        ("diabetes --base student-t:4", "variance is infinite"),
        ("diabetes --base rademacher", "no density"),
        ("diabetes --base uniform --estimator stl", "support moves"),
        ("diabetes --base exponential --estimator score", "support moves"),
        ("diabetes --base laplace --estimator price", "Gaussian identity"),
        ("diabetes --estimator vargrad", "--particles 2"),
        ("diabetes --estimator vargrad --particles 4 --noise sobol", "biased"),
        ("diabetes --noise antithetic --particles 3", "pairs"),
        ("diabetes --coordinates log", "--family triangular"),
        ("diabetes --sampling without-replacement --batch-size 443", "larger than the 442 rows"),
        ("diabetes --draws 1", "at least 4"),
        ("diabetes --prior-variance nan", "positive and finite"),
        ("diabetes --dtype tf32", "--device cuda"),
        ("diabetes --particles 100000000000", "particles"),
        ("quadratic --sampling uniform", "no per-row terms"),
    ],
)
def test_bad_input_gets_one_message_and_status_two(gradnoise, arguments, cause):
    status, out, err = gradnoise("measure", *arguments.split(), "--json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize(
    ("point", "options", "cause"),
    [
        ({"m": np.zeros(3), "C": np.eye(2)}, {}, r"must have shape \(2,\)"),
        ({"m": [0, np.nan], "C": np.eye(2)}, {}, r"m\[1\] is NaN"),
        ({"m": [0, 0], "C": [[1, 0], [np.inf, 1]]}, {}, r"C\[1, 0\] is NaN or infinite"),
        ({"m": [0, 0], "C": [[1, 1], [0, 1]]}, {"family": "triangular"}, "outside the triangular family"),
        ({"m": [0, 0], "C": np.ones((2, 2))}, {}, "singular"),
        ({"m": [0, 0]}, {}, "named m and C"),
        ({"m": np.array([0, None]), "C": np.eye(2)}, {}, "not an .npz file of numbers"),
    ],
)
def test_bad_points_are_refused(tmp_path, point, options, cause):
    np.savez(tmp_path / "q.npz", **point)
    with pytest.raises(InputError, match=cause):
        measure("quadratic", dim=2, at=tmp_path / "q.npz", **options)


def test_a_singular_scale_is_fine_without_the_entropy():
    result = measure(Quadratic(np.eye(2)), at=([1, 0], np.zeros((2, 2))), estimator="energy", draws=100)
    assert result.exact == pytest.approx((3, 2))


def test_caveats_are_warnings_on_standard_error(gradnoise):
    status, out, err = gradnoise("measure", "quadratic", "--base", "student-t:6", "--draws", "100", "--json")
    assert (status, err.count("has heavy tails"), json.loads(out)["d"]) == (0, 1, 16)
    with pytest.warns(InputWarning, match="Raise `draws`"):
        measure("quadratic", precision=1e-4, draws=100)


def test_a_missing_framework_names_its_extra(gradnoise, monkeypatch):
    monkeypatch.setattr("gradnoise.estimators.backends.find_spec", lambda name: name == "numpy" or None)
    status, _, err = gradnoise("measure", "quadratic", "--backend", "torch-compile", "--dtype", "float32")
    assert (status, "gradnoise[torch]" in err) == (2, True)


@pytest.mark.filterwarnings("ignore::gradnoise.datasets.InputWarning")
def test_every_form_of_one_table_gives_one_result():
    frame = pd.read_csv(INPUTS / "clean.csv")
    X, y = frame.iloc[:, :2].to_numpy(), frame.cured.to_numpy()
    names = (
        "excel-european.csv titled.csv no-header.data r-table.txt pandas-index.csv missing.csv sparse.libsvm"
    )
    sources = [(INPUTS / name,) for name in names.split()] + [(frame,), (sparse.csr_array(X), y)]
    sources += [(X, labels) for labels in (2 * y - 1, y + 1, np.where(y, "yes", "no"))]
    expected = measure(INPUTS / "clean.csv", sampling="uniform", draws=8).exact
    for source in sources:
        assert measure(*source, sampling="uniform", draws=8).exact == pytest.approx(expected), source


def test_a_changed_file_is_read_again(tmp_path):
    path = tmp_path / "d.csv"
    for rows in (3, 4):
        path.write_text("x,y\n" + "".join(f"{i / 2},{i * i}.5\n" for i in range(rows)))
        assert measure(path, draws=8).n == rows


@pytest.mark.skipif(not os.environ.get("GRADNOISE_DATA"), reason="needs the paper's data sets")
@pytest.mark.parametrize("name", [name for name in PAPER_SETS if CATALOGUE[name].model == "logistic"])
@pytest.mark.slow
def test_the_local_bracket_is_tight_at_the_fit_on_real_data(name):
    try:
        result = measure(name, at="fit", draws=2000, backend="numpy")
    except Unavailable as reason:
        pytest.skip(str(reason))
    values = {bound.name: bound.value for bound in result.bounds if bound.of == "variance"}
    assert result.fit.converged
    assert values["local-floor"] - 4 * result.variance.se < result.variance.value < values["local-ceiling"]
    assert values["local-ceiling"] < 15 * values["local-floor"]


@pytest.mark.parametrize("estimator", ["reparam", "taylor", "score"])
def test_a_row_that_ordinary_draws_would_miss_gives_no_bias_and_no_warning(estimator, recwarn):
    X, y = np.random.default_rng(0).normal(size=(2, 50_000))
    X[7] = 9999
    result = measure(X[:, None], y, sampling="uniform", estimator=estimator, draws=1000, backend="numpy")
    assert (result.bias.detected, result.cause.rows, len(recwarn)) == (False, (7,), 0)
    if estimator != "score":
        assert abs(result.variance.value - result.exact.variance) < 4 * result.variance.se


@pytest.mark.parametrize("sampling", ["full", "uniform"])
def test_precision_does_not_stop_below_a_proved_floor(sampling):
    """One row's gradient is large in one draw of a million, and has nearly all of the variance."""
    X, at = np.outer([1, -1, 1e8], np.eye(40)[0]), (4.75 * np.eye(40)[0], np.eye(40))
    options = {"at": at, "sampling": sampling, "intercept": False, "backend": "numpy"}
    result = measure(X, np.array([1, 0, 1]), precision=0.03, **options)
    floor, ceiling = (b.value for b in result.bounds if b.of == "variance" and b.name.startswith("series"))
    assert 0.9 * floor < result.variance.value < 1.1 * ceiling and not result.heavy_tails


def test_rounding_and_a_handful_of_draws_raise_no_alarm():
    assert measure("breast-cancer", estimator="energy", at="step:0", draws=1000).bias is None
    assert measure("diabetes", draws=16).bias is None


@pytest.mark.parametrize(
    ("data", "option"), [("diabetes", "batch_size"), ("diabetes", "dim"), ("quadratic", "prior_variance")]
)
def test_an_option_with_no_effect_is_named(data, option):
    with pytest.warns(InputWarning, match=f"{option} has no effect"):
        measure(data, draws=8, **{option: 3})


def test_a_measurement_prints_briefly_and_keeps_the_users_text_as_text():
    frame = pd.DataFrame({"x": [1.0, 2, 4], "<b>y": [0.5, 0.1, 2]})
    result = measure(frame, draws=8)
    assert len(repr(result)) < 80 and len(str(result).splitlines()) < 15
    assert "&lt;b&gt;y" in result._repr_html_() and "<b>" not in result._repr_html_()
