"""What a GPU needs of us, as far as a CPU can show it."""

import pytest

from gradnoise.estimators.backends import find_backend
from gradnoise.reports.measurement import rows
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.problems import find_problem
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.running.process import _environment


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("users_setting", ["none", "tf32"])
def test_both_of_pytorchs_tf32_settings_can_be_read_and_are_restored(tf32, users_setting):
    torch = pytest.importorskip("torch")
    from gradnoise.estimators.backends.torch import gpu_products

    products = torch.backends.cuda.matmul
    before, products.fp32_precision = products.fp32_precision, users_setting
    try:
        with gpu_products(tf32):
            assert (products.allow_tf32, products.fp32_precision) == (tf32, "tf32" if tf32 else "ieee")
            assert torch.get_float32_matmul_precision() == ("high" if tf32 else "highest")
        assert products.fp32_precision == users_setting
    finally:
        products.fp32_precision = before
    assert torch.get_float32_matmul_precision() == "highest"


def test_drawing_distinct_rows_outside_jit_compiles_once(caplog):
    jax = pytest.importorskip("jax")
    backend = find_backend("jax")
    with backend.context(), jax.log_compiles():
        random = backend.random(0)
        random.distinct(1234, (7, 5))
        assert "Compiling" in caplog.text
        caplog.clear()
        random.distinct(1234, (7, 5))
    assert "Compiling" not in caplog.text


def test_our_processes_do_not_preallocate_unless_the_user_says_so(monkeypatch):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.delenv(name, raising=False)
    assert _environment(None)[name] == "false"
    monkeypatch.setenv(name, "true")
    assert _environment(None)[name] == "true"


def test_the_hardware_names_the_gpu_and_host_memory_is_not_given_as_its(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(rows, "find_backend", lambda *_: type("Backend", (), {"gpu_name": "Some GPU"}))
    config = Config("quadratic", device="cuda", backend="torch")
    assert rows.machine_columns(config, find_problem(config).model)["hardware"].endswith(", Some GPU")
    [row] = execute(Cell("memory", config))
    assert row["outcome"] == "skipped" and "cannot see a GPU's" in row["note"]


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("users_setting", ["tf32", "ieee"])
def test_cudnns_layers_use_tf32_only_when_it_is_asked_for(tf32, users_setting):
    cudnn = pytest.importorskip("torch").backends.cudnn
    from gradnoise.estimators.backends.torch import gpu_products

    before, cudnn.conv.fp32_precision = cudnn.conv.fp32_precision, users_setting
    try:
        with gpu_products(tf32):
            assert cudnn.conv.fp32_precision == cudnn.rnn.fp32_precision == ("tf32" if tf32 else "ieee")
            assert cudnn.allow_tf32 == tf32
        assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == (users_setting, "tf32")
    finally:
        cudnn.conv.fp32_precision = before
    assert cudnn.allow_tf32
