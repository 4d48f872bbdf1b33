"""The table as a DataFrame, and as CSV."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from gradnoise.estimators.rules import ESTIMATORS

from ..options.config import FILE_OPTIONS
from .schema import COLUMNS, PROVENANCE, TEXT, Row


def make_table(rows: Iterable[Row]) -> pd.DataFrame:
    unset = dict.fromkeys(
        FILE_OPTIONS
    )  # A stored row may lack these, and must equal one that leaves them unset.
    table = pd.DataFrame([unset | row for row in rows], columns=list(COLUMNS))
    for name in (*TEXT, *PROVENANCE):
        table[name] = table[name].astype(object).fillna("").astype(str)
    # Stored rows may not name their objective. A user's estimator was then one of the ELBO or the energy.
    usual = table.estimator.map({name: rule.objective_name for name, rule in ESTIMATORS.items()})
    table["objective"] = table.objective.astype(object).fillna(usual).fillna("elbo").astype(str)
    return table.astype(
        {"value": float, "se": float, "low": float, "high": float, "n": "Int64", "d": "Int64"}
    )


def to_rows(table: pd.DataFrame) -> list[Row]:
    """The inverse of `make_table`, with None for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def to_csv(table: pd.DataFrame) -> str:
    """CSV in which no text can run as a spreadsheet's formula."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and value.lstrip(" ").startswith(
            ("=", "+", "-", "@", "\t", "\r", "\n")
        )
        return f"'{value}" if risky else value

    return table.astype(object).map(inert).to_csv(index=False, lineterminator="\n")
