"""The loops that Numba compiles give NumPy's noise and NumPy's moments."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import NUMPY, make_model, make_setup, random_setup

from gradnoise.datasets import InputWarning
from gradnoise.estimators.backends.numpy import NumpyRandom
from gradnoise.estimators.models.rescaling import rescale
from gradnoise.estimators.profiling.profiler import NonFiniteGradient, Profiler
from gradnoise.estimators.profiling.reducers import fused
from gradnoise.estimators.profiling.reducers.fused import can_fuse, fused_reducer
from gradnoise.estimators.profiling.reducers.fused.normals import EDGE, FusedRandom
from gradnoise.estimators.timing import backend_choice
from gradnoise.reports.measurement.profilers import make_profiler
from gradnoise.reports.options.config import Config


def assert_same(setup, draws, block=None):
    profiler = Profiler(fused_reducer(setup))
    profiler.block = block or profiler.block
    found, expected = profiler.run(draws, 3), Profiler.of(setup, NUMPY).run(draws, 3)
    for name in ("esn", "variance", "variance_m", "variance_C"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-8)
    for part, wanted in zip(
        [*found.mean, found.by_coordinate], [*expected.mean, expected.by_coordinate], strict=True
    ):
        np.testing.assert_allclose(part, wanted, rtol=1e-7, atol=1e-10 * np.abs(wanted).max())
    assert found.heavy_tails == expected.heavy_tails


def test_the_normal_variates_are_numpys_however_they_are_split():
    ours, expected = FusedRandom((5, 1)), NumpyRandom((5, 1)).normal((300_000,))
    found = np.concatenate([ours.normal(shape).ravel() for shape in ((1,), (7, 3), (299_978,))])
    np.testing.assert_allclose(found, expected, rtol=1e-11)
    assert (expected > EDGE).any()
    assert (expected < -EDGE).any()


@pytest.mark.parametrize("family", ["dense", "triangular", "diagonal"])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (5, 6), (49, 31), (203, 33), (7, 71)])
@pytest.mark.parametrize(
    "batch", [{}, {"sampling": "uniform"}, {"sampling": "optimal-matrix", "batch_size": 3}]
)
def test_a_profile_is_numpys_at_sizes_that_fill_no_tile(family, n, d, batch):
    assert_same(random_setup("logistic", n, d, estimator="reparam", family=family, **batch), 77)


@pytest.mark.parametrize("block", [32, 512])
def test_it_is_over_many_panels_and_blocks_and_on_another_base(block):
    assert_same(
        random_setup("logistic", 50, 35, base="exponential", family="triangular"), 48 * 256 + 171, block
    )


def test_it_is_with_huge_logits_and_with_a_tiny_variance():
    model = make_model("logistic", [[1e4, 1], [-3e5, 2], [0.1, 1]], [0, 1, 1])
    assert_same(make_setup(model, [0, 0], np.eye(2)), 200)
    assert_same(make_setup(model, [1, 1], 1e-5 * np.eye(2)), 200)


def test_an_overflow_is_reported():
    setup = make_setup(make_model("logistic", [[1.0, 1]], [0]), [0, 0], 1e200 * np.eye(2))
    with pytest.raises(NonFiniteGradient):
        Profiler(fused_reducer(setup)).run(64)


@pytest.mark.slow
def test_a_processor_without_avx_512_gets_the_same(tmp_path):
    code = f"""
import runpy, support
from llvmlite import binding
features = binding.get_host_cpu_features()
features["avx512f"], binding.get_host_cpu_features = False, lambda: features
from gradnoise.estimators.profiling.reducers.fused import lanes
assert lanes.WIDTH == 8
setup = support.random_setup("logistic", 203, 33, family="triangular")
runpy.run_path({__file__!r})["assert_same"](setup, 12_400)
"""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "NUMBA_OPT": "0",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_it_takes_only_what_it_computes():
    plain = random_setup("logistic", 5, 3, family="triangular")
    assert can_fuse(plain, "float64", "cpu")
    others = [
        random_setup("linear", 5, 3),
        random_setup("logistic", 5, 3, estimator="stl"),
        random_setup("logistic", 5, 3, family="low-rank:1"),
        plain.but(particles=2),
        plain.but(coordinates="log"),
        plain.but(model=rescale(plain.model).model),
    ]
    assert not any(can_fuse(setup, "float64", "cpu") for setup in others)
    assert not can_fuse(plain, "float32", "cpu")


def test_only_a_long_job_on_auto_is_fused_and_a_broken_numba_costs_only_a_warning(monkeypatch):
    setup, config = random_setup("logistic", 5, 3), Config("synthetic")
    assert make_profiler(config, setup).reducer.name == "numpy"
    seconds = {"numpy": backend_choice.WORTH_A_TRIAL, "numba": 0}
    monkeypatch.setattr(Profiler, "seconds_per_draw", lambda self, draws: seconds.get(self.reducer.name, 99))
    assert make_profiler(config, setup).reducer.name == "numba"
    assert make_profiler(config.but(backend="numpy"), setup, long_job=True).reducer.name == "numpy"

    def broken(*names):
        raise ImportError("Numba needs an older NumPy")

    monkeypatch.setattr(fused, "import_module", broken)
    with pytest.warns(InputWarning, match="without it: Numba needs an older NumPy"):
        assert make_profiler(config, setup).reducer.name == "numpy"


@pytest.mark.slow
def test_numbas_cache_does_not_outlive_a_change_to_the_code_that_it_calls(tmp_path):
    (package := tmp_path / "copied").mkdir()
    for name in ("lanes.py", "logistic.py"):
        shutil.copy(Path(fused.__file__).with_name(name), package)

    def rows_of_a_panel():
        code = "from copied.logistic import _panels as f; print(f(1, 1).shape[1], len(f.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()

    assert [rows_of_a_panel(), rows_of_a_panel()] == [["6", "0"], ["6", "1"]]
    lanes = package / "lanes.py"
    lanes.write_text(lanes.read_text().replace("_VECTORS, 6", "_VECTORS, 12"))
    assert rows_of_a_panel() == ["12", "0"]
