"""The one tidy table that every measurement becomes. Reports and the gate read nothing else.

Each row is one number. docs/results.md describes the columns.
"""

import os
import platform
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .config import OPTIONS

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]  # JSON values only
LIBRARIES = ("gradnoise", "numpy", "scipy", "jax", "jaxlib", "torch", "numpyro", "pyro-ppl", "blackjax")
SETTINGS = ("data", *OPTIONS)
TEXT = ("cell", "sweep", "axis", "task", "outcome", "metric", "name", "side", "of", "status", "note")
PROVENANCE = ("machine", "hardware", "versions", "commit", "date")
COLUMNS = (*TEXT, "value", "se", "samples", "n", "d", *SETTINGS, *PROVENANCE)


def make_table(rows: Iterable[Row]) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(list(rows), columns=list(COLUMNS))
    for name in (*TEXT, *PROVENANCE):
        table[name] = table[name].astype(object).fillna("").astype(str)
    return table.astype({"value": float, "se": float, "n": "Int64", "d": "Int64"})


def to_rows(table: "pd.DataFrame") -> list[Row]:
    """The inverse of `make_table`, with None for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def provenance() -> Row:
    """Where and when rows are being measured."""
    return {**_machine(), "commit": "", "date": datetime.now(UTC).isoformat(timespec="seconds")}


@cache
def _machine() -> Row:
    versions = [f"python {platform.python_version()}"]
    for library in LIBRARIES:
        try:
            versions.append(f"{library} {metadata.version(library)}")
        except metadata.PackageNotFoundError:
            continue
    hardware = f"{_processor()}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}"
    return {"machine": platform.node(), "hardware": hardware, "versions": ", ".join(versions)}


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or "unknown processor"


def to_csv(table: "pd.DataFrame") -> str:
    """CSV in which no text can run as a spreadsheet's formula."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and value.lstrip(" ").startswith(
            ("=", "+", "-", "@", "\t", "\r", "\n")
        )
        return f"'{value}" if risky else value

    return table.astype(object).map(inert).to_csv(index=False, lineterminator="\n")
