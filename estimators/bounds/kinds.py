"""Every bound has a name, a side, and models on which it is proved. The tightest are picked here."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Bound(NamedTuple):
    name: str
    side: str  # "lower" or "upper"
    of: str  # "esn" or "variance"
    value: float
    status: str  # "proved", "unproved" or "worst-case"
    note: str = ""


def tightest_bound(bounds: Iterable[Bound], side: str, of: str = "variance") -> Bound | None:
    """Return the highest proved floor or the lowest proved ceiling, or None if that side has none."""
    proved = [bound for bound in bounds if (bound.side, bound.of, bound.status) == (side, of, "proved")]
    best = max if side == "lower" else min
    return best(proved, key=lambda bound: bound.value, default=None)


def proved_limit(
    bounds: Iterable[Bound], exact: float | None, side: str, default: float, of: str = "variance"
) -> float:
    """Return the exact value if it is known, or else that of the `tightest_bound`, or else the default."""
    if exact is not None:
        return exact
    bound = tightest_bound(bounds, side, of)
    return bound.value if bound else default


class Range(NamedTuple):
    """A range is a floor and a ceiling on a mean square."""

    low: float
    high: float

    @classmethod
    def at(cls, value: float) -> "Range":
        return cls(value, value)

    def widened(self, error: float) -> "Range":
        """Widen the range to allow for an error of this size in the root."""
        low, high = (math.sqrt(max(end, 0.0)) for end in self)
        return Range(max(low - error, 0.0) ** 2, (high + error) ** 2)


class Status(NamedTuple):
    """A status says whether a bound is proved for a model, and what the reader should know if it is not."""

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
        Status(
            "worst-case",
            "This is the worst case over all targets as smooth as this one, which Domke (2019) calls a lower "
            "bound. This target may be far quieter.",
        ),
    ),
}
