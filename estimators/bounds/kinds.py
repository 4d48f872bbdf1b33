"""Every bound's name, its side, and the models on which it is proved."""

import math
from typing import NamedTuple


class Bound(NamedTuple):
    name: str
    side: str  # "lower" or "upper"
    of: str  # "esn" or "variance"
    value: float
    status: str  # "proved", "unproved" or "worst-case"
    note: str = ""


class Range(NamedTuple):
    """A floor and a ceiling on a mean square."""

    low: float
    high: float

    @classmethod
    def at(cls, value: float) -> "Range":
        return cls(value, value)

    def widened(self, error: float) -> "Range":
        """Allowing for an error of this size in the root."""
        low, high = (math.sqrt(max(end, 0.0)) for end in self)
        return Range(max(low - error, 0.0) ** 2, (high + error) ** 2)


class Status(NamedTuple):
    """Whether a bound is proved for a model, and what the reader should know if it is not."""

    status: str
    note: str = ""


PROVED = Status("proved")
ASSUMED = Status("unproved", "It rests on the smoothness constants that you gave.")


class BoundKind(NamedTuple):
    side: str
    unless_quadratic: Status = PROVED  # its status on any model whose energy is not a quadratic

    def status(self, quadratic: bool) -> Status:
        return PROVED if quadratic else self.unless_quadratic


BOUNDS = {
    "scalar": BoundKind("upper"),
    "matrix": BoundKind("upper"),
    "matrix-published": BoundKind(
        "upper",
        Status("unproved", "Its proof in Domke (2019) is wrong for logistic regression, and it can fail."),
    ),
    "mean-field": BoundKind("upper"),
    "local-ceiling": BoundKind("upper"),
    "tuned-ceiling": BoundKind("upper"),
    "series-ceiling": BoundKind("upper"),
    "series-floor": BoundKind("lower"),
    "local-floor": BoundKind("lower"),
    "convexity-floor": BoundKind("lower"),
    "worst-case": BoundKind(
        "lower",
        Status("worst-case", "Some model as smooth as this one is this noisy. This model may be quieter."),
    ),
}
