"""The registry of built-in problems."""

import pytest
from support import PAPER_SETS, skipped_without_data

from gradnoise.reports.options.config import Config
from gradnoise.reports.options.problems import PROBLEMS, find_problem


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name not in PAPER_SETS])
@pytest.mark.parametrize("options", [{}, {"model": "linear", "intercept": False, "rows": 20, "dim": 3}])
def test_a_problem_has_the_size_that_the_registry_states(name, options):
    config = Config(name, **options)
    with skipped_without_data():
        model = find_problem(config).model
    assert PROBLEMS[name].size(config) == (model.name, model.n, model.d)


def test_a_file_with_a_posteriors_name_is_still_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "earnings").write_text("1 1:0.5\n-1 1:2\n1 1:0.25\n")
    assert find_problem(Config("earnings")).model.name == "logistic"
