"""The promises that the README and the docs make. MkDocs checks the links between the docs' pages."""

import importlib
import re

import pytest
from support import ROOT

from gradnoise.reports.options.config import OPTIONS

README = (ROOT / "README.md").read_text("utf-8")
PAGES = {page.name: page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md")}


@pytest.mark.parametrize("layer", ["datasets", "estimators", "reports"])
def test_every_public_name_is_documented(layer):
    names = importlib.import_module(f"gradnoise.{layer}").__all__
    assert [name for name in names if f"`{name}" not in PAGES["python.md"]] == []


def test_every_option_is_documented():
    assert [name for name in OPTIONS if f"`--{name.replace('_', '-')}" not in PAGES["command-line.md"]] == []


def test_the_readme_links_to_every_page_and_to_nothing_that_is_missing():
    """The README is outside the site, so MkDocs does not check it."""
    links = re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", README)
    assert {f"docs/{name}" for name in PAGES} - {path for path, _ in links} == {"docs/index.md"}
    for path, anchor in links:
        assert (ROOT / path).exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / path).read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def test_the_files_and_tests_that_the_pages_name_exist():
    """A page cannot link outside the site, so it gives a file's path from the top of the repository."""
    text = "".join(PAGES.values())
    paths = re.findall(r"`((?:examples|reports|estimators|tests|\.github)/[\w./-]*)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


def test_the_tutorials_python_prints_what_the_page_shows(capsys):
    examples = re.findall(r"```python\n(.*?)```\s*```text\n(.*?)```", PAGES["tutorial.md"], re.S)
    assert len(examples) == PAGES["tutorial.md"].count("```python") > 0
    for source, shown in examples:
        exec(source, {})
        assert capsys.readouterr().out == shown


def test_the_readme_example_runs(capsys):
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", README, re.S)[1], namespace)
    result = namespace["result"]
    values = {bound.name: bound.value for bound in result.bounds if bound.of == "variance"}
    assert values["local-floor"] < result.variance.value < values["local-ceiling"]
    assert "local-floor" in capsys.readouterr().out
