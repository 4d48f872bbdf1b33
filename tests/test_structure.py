"""The rules of the layout."""

import ast
import importlib
import json
import re
import subprocess
import sys
import tomllib

import pytest
from support import ROOT

from gradnoise.reports.cli import main

LAYERS = ["datasets", "estimators", "reports"]
FRAMEWORKS = {"jax", "torch", "numpyro", "pyro", "blackjax", "optax", "pymc", "pytensor"}
PUBLIC = {
    "datasets": "Dataset InputError InputWarning load synthetic",
    "estimators": "Constants Draws Estimator Model Quadratic Rows Terms "
    "from_array_api from_gradient from_jax from_numpy from_numpyro from_pymc from_pyro from_stan from_svi "
    "from_torch",
    "reports": "Advice BackendComparison Comparison Fitted Measurement Results "
    "advise assert_estimator asv_benchmarks backends check_twins compare fit load_results measure run",
}


def sources():
    for layer in LAYERS:
        for path in (ROOT / layer).rglob("*.py"):
            yield path.relative_to(ROOT), ast.parse(path.read_text())


def imported(node):
    """The modules that are imported anywhere inside `node`. A relative one keeps its dots."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.Import):
            yield from (alias.name for alias in inner.names)
        elif isinstance(inner, ast.ImportFrom):
            yield "." * inner.level + (inner.module or "")


def test_frameworks_are_imported_in_three_places_and_our_packages_by_their_full_names():
    """import-linter checks the layers, in `make lint`."""
    found = [(path, module.partition(".")[0]) for path, tree in sources() for module in imported(tree)]
    assert not [(path, top) for path, top in found if top in (*LAYERS, "benchmarks")]
    assert {path.parent.name for path, top in found if top in FRAMEWORKS} == {"backends", "adapters", "peers"}


def test_an_import_inside_a_function_is_for_a_heavy_optional_library():
    functions = [
        node for _, tree in sources() for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)
    ]
    deferred = {module.lstrip(".") for function in functions for module in imported(function)}
    for_some_data = {"pandas", "sklearn.datasets", "readers.files", "preparation"}  # the last two load those
    for_some_data |= {"arviz_stats.base", "asv.config", "asv.util", "pooch"}
    frameworks = {"jax", "torch", "numpyro", "numpyro.infer", "pyro", "pyro.infer", "pymc"}
    assert deferred == {*frameworks, "distributed", "numpyro_svi", "pyro_svi", "arviz_base"} | for_some_data


def test_no_module_hides_a_public_name():
    """Importing a folder `reports/measure/` would put it in the place of the function `reports.measure`."""
    for layer, names in PUBLIC.items():
        assert not {path.stem for path in (ROOT / layer).iterdir()} & set(names.split())


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert capsys.readouterr().out == f"gradnoise {version}\n"


def loaded_by(code):
    script = f"import sys\ntry:\n    {code}\nexcept SystemExit: pass\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.slow
def test_help_and_a_numpy_measurement_load_no_framework():
    command = "from gradnoise.reports.cli import main; main({})"
    assert not loaded_by(command.format(["--help"])) & {*FRAMEWORKS, "pandas", "matplotlib", "scipy"}
    modules = loaded_by(command.format(["measure", "quadratic", "--draws", "100"]))
    assert "gradnoise.estimators.profiling.profiler" in modules
    assert not modules & {*FRAMEWORKS, "matplotlib"}


@pytest.mark.parametrize("layer", LAYERS)
def test_the_public_names_are_these(layer):
    package = importlib.import_module(f"gradnoise.{layer}")
    assert sorted(package.__all__) == PUBLIC[layer].split()
    assert all(getattr(package, name).__doc__ for name in package.__all__)


def test_every_dependency_is_pinned_for_asv_and_nowhere_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = json.loads((ROOT / "asv.conf.json").read_text())["matrix"]["req"]
    constraints = re.findall(r"^([\w-]+)==", (ROOT / "constraints.txt").read_text(), re.M)
    assert {re.split(r"[<>=]", need)[0] for need in project["dependencies"]} <= {*pins, *constraints}
    assert not set(pins) & set(constraints)
    assert "==" not in json.dumps(project)
    order = list(pins)  # asv installs them in turn: a peer listed first would fetch an unpinned framework
    assert max(map(order.index, ("jax", "torch"))) < min(
        map(order.index, ("numpyro", "pyro-ppl", "blackjax"))
    )
