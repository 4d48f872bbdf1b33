"""The promises that the README and the docs make."""

import importlib
import re

import pytest
from support import ROOT

from gradnoise.reports.options.config import OPTIONS


@pytest.mark.parametrize("layer", ["datasets", "estimators", "reports"])
def test_every_public_name_is_documented(layer):
    names, reference = (
        importlib.import_module(f"gradnoise.{layer}").__all__,
        (ROOT / "docs/python.md").read_text(),
    )
    assert [name for name in names if f"`{name}" not in reference] == []


def test_every_option_is_documented():
    reference = (ROOT / "docs/command-line.md").read_text()
    assert [name for name in OPTIONS if f"`--{name.replace('_', '-')}" not in reference] == []


def test_the_docs_link_to_files_and_tests_that_exist():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
        for name in re.findall(r"`(test_\w+)`", page.read_text()):
            assert f"def {name}(" in tests, (page.name, name)


def test_the_readme_example_runs(capsys):
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], namespace)
    result = namespace["result"]
    values = {bound.name: bound.value for bound in result.bounds if bound.of == "variance"}
    assert values["local-floor"] < result.variance.value < values["local-ceiling"]
    assert "local-floor" in capsys.readouterr().out
