"""The proved floor and ceiling are the same from a `Theory` and from a table of results."""

import math

import pandas as pd
import pytest

from gradnoise.estimators.bounds.kinds import Bound
from gradnoise.estimators.bounds.theory import Exact, Theory
from gradnoise.reports.results.bound_checks import brackets

BOUNDS = (
    Bound("convexity-floor", "lower", "variance", 1.0, "proved"),
    Bound("local-floor", "lower", "variance", 2.0, "proved"),
    Bound("local-floor", "lower", "esn", 2.5, "proved"),
    Bound("worst-case", "lower", "variance", 9.0, "worst-case"),
    Bound("matrix-published", "upper", "variance", 4.0, "unproved"),
    Bound("matrix", "upper", "variance", 5.0, "proved"),
    Bound("scalar", "upper", "variance", 8.0, "proved"),
)


def table_of(known):
    rows = [{"metric": "variance", "value": 3.1}, *({"metric": "bound", **b._asdict()} for b in known.bounds)]
    if known.exact:
        rows.append({"metric": "exact", "of": "variance", "value": known.exact.variance})
    return pd.DataFrame(rows).assign(cell="one")


@pytest.mark.parametrize(("exact", "expected"), [(None, (2, 5)), (Exact(4.0, 3.0), (3, 3))])
def test_only_proved_bounds_on_the_variance_count_and_an_exact_value_comes_first(exact, expected):
    known = Theory(exact, BOUNDS)
    row = brackets(table_of(known)).iloc[0]
    assert (known.floor, known.ceiling) == (row.floor, row.ceiling) == expected


def test_a_side_with_no_proved_bound_is_open():
    known = Theory(bounds=tuple(bound for bound in BOUNDS if bound.status != "proved"))
    assert (known.floor, known.ceiling) == (0, math.inf)
    assert brackets(table_of(known))[["floor", "ceiling"]].isna().all(axis=None)
