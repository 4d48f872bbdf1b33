"""Every bound's name, its side, and the models on which it is proved."""

from typing import NamedTuple


class Bound(NamedTuple):
    name: str
    side: str  # "lower" or "upper"
    of: str  # "esn" or "variance"
    value: float
    status: str  # "proved", "unproved" or "worst-case"
    note: str = ""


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
    "local-floor": BoundKind("lower"),
    "convexity-floor": BoundKind("lower"),
    "worst-case": BoundKind(
        "lower",
        Status("worst-case", "Some model as smooth as this one is this noisy. This model may be quieter."),
    ),
}
