"""The largest job that gradnoise takes on. docs/command-line.md states each limit."""

import math
import numbers
from typing import Any

from gradnoise.datasets.errors import InputError

LIMITS = {
    "particles": 1_000_000,
    "batch_size": 5_000_000,
    "draws": 10_000_000_000,
    "steps": 100_000_000,  # of `fit`
    "step:N": 1_000_000,  # of proximal SGD, each with 1,000 particles
    "adam:N": 1_000_000,
    "cells": 100_000,
}
NUMBERS_IN_AN_ESTIMATE = 1_000_000_000  # 8 GB in float64


def check_limit(name: str, value: int) -> None:
    if name in LIMITS and value > LIMITS[name]:
        raise InputError(f"The limit on {name} is {LIMITS[name]:,}, and {value:,} is past it.")


def check_estimate_size(d: int, rows: int, particles: int, row_size: int, points: int = 1) -> None:
    """One estimate cannot be split, and it holds so many `points` for each particle, with their rows."""
    numbers = particles * points * (d + rows) + rows * row_size
    if numbers > NUMBERS_IN_AN_ESTIMATE:
        raise InputError(
            f"One estimate, with {particles:,} particles on {rows:,} rows in {d:,} dimensions, would hold "
            f"{numbers:,} numbers, and the limit is {NUMBERS_IN_AN_ESTIMATE:,}. "
            "Use fewer particles or a smaller batch."
        )


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)
