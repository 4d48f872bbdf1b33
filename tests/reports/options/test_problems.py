"""The registry of built-in problems."""

import pytest

from gradnoise.datasets.catalogue import PAPER_SETS
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.problems import PROBLEMS, find_problem


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name not in PAPER_SETS])
@pytest.mark.parametrize("options", [{}, {"model": "linear", "intercept": False, "rows": 20, "dim": 3}])
def test_a_problem_has_the_size_that_the_registry_states(name, options):
    config = Config(name, **options)
    model = find_problem(config).model
    assert PROBLEMS[name].size(config) == (model.name, model.n, model.d)
