"""Times compared across processes.

A process keeps its own speed, so repeats inside one say little about the next. Rivals take turns inside
each of several processes, each process gives one time for each, and the errors come from those alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ..profiling.moments import Estimate
from .sampler import TIE

SETTLED = 1.05  # Timing goes on until a slower rival's whole interval is above this.


class Ratio(NamedTuple):
    """One time ÷ another, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def is_same(self) -> bool:
        """Whether the two are shown to be the same within 15%."""
        return self.low >= 1 / TIE and self.high <= TIE

    @property
    def is_slower(self) -> bool:
        """Whether the first is shown to be slower, and was so by over 15%."""
        return self.low > 1 and self.value > TIE

    @property
    def is_settled(self) -> bool:
        """Whether timing may stop. That takes more than a verdict, since every look is a chance to err."""
        return self.is_same or (self.is_slower and self.low > SETTLED)


def paired_ratio(above: Sequence[float], below: Sequence[float]) -> Ratio:
    """Student's interval on the logarithms of two or more processes' ratios."""
    logs = np.log(above) - np.log(below)
    margin = special.stdtrit(len(logs) - 1, 0.975) * logs.std(ddof=1) / math.sqrt(len(logs))
    return Ratio(*np.exp(logs.mean() + np.array([0, -margin, margin])).tolist())


def across_processes(seconds: Sequence[float]) -> Estimate:
    """The geometric mean, so that the ratio of two is their `paired_ratio`. From one, its error is NaN."""
    logs = np.log(seconds)
    mean = math.exp(logs.mean())
    return Estimate(
        mean, mean * float(logs.std(ddof=1)) / math.sqrt(len(logs)) if len(logs) > 1 else math.nan
    )
