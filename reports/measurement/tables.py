"""Rows as a DataFrame. pandas is imported only when one is asked for."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def data_frame(rows: list[dict[str, Any]], index: str) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=list(rows[0] if rows else [index])).set_index(index)
