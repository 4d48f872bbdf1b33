"""A new family, objective or estimator with state is one file and its entry in a registry, in a real copy."""

import json
import shutil
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.slow

FAMILY = """
import numpy as np
from .family import Family

class Banded(Family):
    name = "banded"

    def pattern(self, d):
        return np.eye(d) + np.eye(d, k=-1)

NEW = Banded()
"""
OBJECTIVE = """
from ..rule import Estimator, Terms
from .objective import Objective

def terms(draws):
    g = draws.gradient_at_z / 2
    return Terms(g, g, entropy=1.0)

NEW = Objective("tempered", "the tempered ELBO", (Estimator("tempered", terms, objective="tempered"),))
"""
ESTIMATOR = """
from .rule import Estimator, Terms

def terms(draws):
    return Terms(draws.gradient_at_z, draws.gradient_at_z - draws.state["mean"], entropy=1.0)

def update(draws):
    return {"mean": 0.9 * draws.state["mean"] + 0.1 * draws.gradient_at_z[0].mean(0)}

NEW = Estimator("running", terms, init=lambda draws: {"mean": 0 * draws.m}, update=update)
"""
SCRIPT = """
import json, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in getattr(finder, "__module__", "")]
from gradnoise.estimators import Estimator
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.reports import fit, measure

options = {"dim": 4, "family": "banded", "draws": 4096}
found = {name: measure("quadratic", estimator=name, **options).to_dict() for name in ("reparam", "running")}
for backend in ("numpy", "jax"):
    own = Estimator("own", ESTIMATORS["tempered"].terms, objective="tempered")
    found[backend] = measure("quadratic", estimator=own, backend=backend, **options).to_dict()
fitted = fit("quadratic", dim=4, family="banded", estimator="running", steps=1000, step_size=0.3)
found["fit"] = fitted.converged
print(json.dumps(found))
"""


def test_each_takes_one_file_and_its_entry_in_a_registry(tmp_path):
    for package in ("datasets", "estimators", "reports"):
        shutil.copytree(ROOT / package, tmp_path / "gradnoise" / package)
    for folder, source, last in (
        ("variational/families", FAMILY, "LOW_RANK)"),
        ("rules/objectives", OBJECTIVE, "IMPORTANCE_WEIGHTED)"),
        ("rules", ESTIMATOR, "MEASURE_VALUED)"),
    ):
        registry = tmp_path / "gradnoise/estimators" / folder / "__init__.py"
        registry.with_name("new.py").write_text(source)
        registry.write_text(
            "from .new import NEW\n" + registry.read_text().replace(last, f"{last[:-1]}, NEW)")
        )
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    plain = found["reparam"]
    assert abs(plain["variance"]["value"] - plain["exact"]["variance"]) < 4 * plain["variance"]["se"]
    assert found["running"]["variance"]["value"] < plain["variance"]["value"] / 2
    assert not found["running"]["bias"]["detected"] and found["fit"]
    for backend in ("numpy", "jax"):
        assert (found[backend]["bias"]["reference"], found[backend]["bias"]["detected"]) == (
            "tempered",
            False,
        )
