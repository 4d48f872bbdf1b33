"""Models and estimators named as `file.py:name`."""

import json
import sys

import pytest

from gradnoise.datasets import InputError
from gradnoise.estimators import Terms
from gradnoise.estimators.rules.stl import STL
from gradnoise.reports import measure
from gradnoise.reports.cli import main
from gradnoise.reports.options.user_code import find_estimator, find_model

GAUSSIAN = """
from gradnoise.estimators import from_numpy
def log_density(z): return -z @ z / 2
target = from_numpy(log_density, lambda z: -z, {})
"""
HALVED = """
from gradnoise.estimators import Terms
def halved(draws):
    g = draws.gradient(draws.z)
    return Terms(g, g / 2, entropy=1.0)
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="mine.py"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return str(path)

    return write


def test_a_file_is_loaded_once_until_it_changes(write):
    reference = write(GAUSSIAN.format(2)) + ":target"
    first = find_model(reference)
    assert find_model(reference) is first and (first.name, first.d) == ("target", 2)
    write(GAUSSIAN.format(10))
    assert find_model(reference).d == 10


def test_siblings_are_imported_reloaded_and_kept_apart(write):
    text, path = "from sizes import D" + GAUSSIAN.format("D"), list(sys.path)
    one, other = (write(text, f"{folder}/model.py") + ":target" for folder in "ab")
    write("D = 2", "a/sizes.py")
    write("D = 3", "b/sizes.py")
    assert (find_model(one).d, find_model(other).d, find_model(one).d) == (2, 3, 2)
    write("D = 12", "b/sizes.py")
    assert find_model(other).d == 12 and sys.path == path


@pytest.mark.parametrize("library", ["numpyro", "pyro"])
def test_a_bare_program_without_arguments_is_a_model(write, library):
    pytest.importorskip(library)
    file = write(
        f"from {library} import sample, distributions as dist\n"
        "def model(): sample('s', dist.LogNormal(0.0, 1.0))\n"
        "def needs_data(y=None): sample('y', dist.Normal(sample('m', dist.Normal(0.0, 1.0)), 1.0), obs=y)\n"
    )
    model = find_model(f"{file}:model")
    assert model.sites == {"s": slice(0, 1)} and find_model(f"{file}:model") is model
    with pytest.raises(InputError, match=rf"target = from_{library}\(needs_data, args=\(y,\)\)"):
        find_model(f"{file}:needs_data")


def test_a_conditioned_pyro_model_is_a_model():
    pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")

    def chain():
        from pyro import distributions as dist

        pyro.sample("b", dist.Normal(pyro.sample("a", dist.Normal(0.0, 1.0)), 1.0))

    model = find_model(pyro.condition(chain, {"b": torch.tensor(1.0)}))
    assert (model.name, list(model.sites)) == ("chain", ["a"])


@pytest.mark.parametrize(
    "text, name, message",
    [
        ("x = 1\ndef f(:\n", ":f", "mine.py, line 2 is not valid Python"),
        ("x = 1\nx / 0\n", ":f", "mine.py, line 2. ZeroDivisionError"),
        ("import sys; sys.exit(1)", ":f", "__main__"),
        ("import not_installed_anywhere", ":f", "No module named 'not_installed_anywhere'. Install it"),
        ("x = 1", ":f", "defines no model"),
        ("x = 1", ":x", "x is not a model"),
        (GAUSSIAN.format(2), ":traget", "Did you mean 'target'"),
        (GAUSSIAN.format(2), "", "mine.py:target"),
        (GAUSSIAN.format(2), ":log_density", r"target = from_numpy\(log_density, gradient, d="),
        (GAUSSIAN.format(0), ":target", "mine.py: d is the length of z"),
        ("def f(z):\n    import torch\n    return torch.sum(z)", ":f", r"target = from_torch\(f, d="),
    ],
)
def test_a_mistake_in_a_file_is_one_message_and_status_2(write, capsys, text, name, message):
    reference = write(text) + name
    with pytest.raises(InputError, match=message) as error:
        find_model(reference)
    with pytest.raises(SystemExit) as stop:
        main(["measure", reference])
    assert stop.value.code == 2 and capsys.readouterr().err == f"Error: {error.value}\n"


def test_a_missing_framework_names_its_extra(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpyro", None)
    with pytest.raises(InputError, match=r"gradnoise\[peers\]"):
        find_model(write("import numpyro") + ":model")


def test_a_bare_terms_function_is_an_estimator_and_its_bias_is_found(write, capsys):
    reference = write("print('hello')" + HALVED) + ":halved"
    with pytest.raises(SystemExit):
        main(["measure", "quadratic", "--estimator", reference, "--backend", "numpy", "--json"])
    assert json.loads(capsys.readouterr().out)["bias"]["detected"]
    assert find_estimator(reference) is find_estimator(reference)


def test_functions_are_accepted_as_objects():
    def plain(draws):
        g = draws.gradient(draws.z)
        return Terms(g, g, entropy=1.0)

    options = {"backend": "numpy", "draws": 64}
    assert find_estimator(plain) is find_estimator(plain)
    assert measure("quadratic", estimator=plain, **options).esn == measure("quadratic", **options).esn
    with pytest.raises(InputError, match="not yet a model"):
        measure(plain)


@pytest.mark.parametrize(
    "text, message",
    [
        ("def mine(draws):\n    return draws.nothing", "mine failed at mine.py, line 2. AttributeError"),
        ("def mine(draws):\n    return draws.u", "must return Terms"),
        ("def mine(m, C): pass", "not an estimator"),
        ("mine = 3", "not an estimator"),
    ],
)
def test_a_broken_estimator_is_explained(write, text, message):
    with pytest.raises(InputError, match=message):
        measure("quadratic", estimator=write(text) + ":mine", backend="numpy")


def test_a_built_in_estimator_from_a_file_is_itself(write):
    assert find_estimator(write("from gradnoise.estimators.rules import STL") + ":STL") is STL
