"""Columns of numbers become rows for JSON, or a DataFrame. pandas is imported only for a DataFrame."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gradnoise.estimators.memory_budget import matrix_fits

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
Columns = Mapping[str, np.ndarray | list[str]]
MOST_LISTED = 1000  # rows of a list in JSON, for a model with too many dimensions to list them all


def listed_in_full(d: int) -> bool:
    return matrix_fits(d)


def as_rows(columns: Columns) -> list[Row]:
    """Turn the columns into rows, with None for a number that is not finite."""
    lists = [
        values if isinstance(values, list) else [x if math.isfinite(x) else None for x in values.tolist()]
        for values in columns.values()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def finite_or(fill: float, values: np.ndarray) -> np.ndarray:
    return values if (finite := np.isfinite(values)).all() else np.where(finite, values, fill)


def data_frame(columns: Columns) -> "pd.DataFrame":
    """Make a DataFrame whose index is the first column."""
    import pandas as pd

    values = {key: x if isinstance(x, list) else finite_or(math.nan, x) for key, x in columns.items()}
    return pd.DataFrame(values).set_index(next(iter(columns)))
