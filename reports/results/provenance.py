"""Where and when something was measured."""

import os
import platform
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

from .schema import Row

LIBRARIES = ("gradnoise", "numpy", "scipy", "jax", "jaxlib", "torch", "numpyro", "pyro-ppl", "blackjax")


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
