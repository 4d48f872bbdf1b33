"""What a user may add to a log density: its rows, and constants for the bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Rows:
    """A log likelihood that is a sum over rows, and so can be subsampled.

    `data` is an array, or a tuple of arrays, with a row for each observation. Each function is called as
    `function(z, *data)` on B of the rows, in the model's framework and dtype, and returns a term for each.
    """

    data: Any
    log_likelihood: Callable[..., Any]  # (B,)
    gradient: Callable[..., Any] | None = None  # (B, d), for NumPy only
    hessian: Callable[..., Any] | None = None  # (B, d, d), for NumPy only


@dataclass(frozen=True, eq=False)
class Constants:
    """What is known about f = −log p on all its rows. The bounds that follow are marked as resting on it.

    `smoothness` is a number L or a symmetric matrix M, with ‖∇f(y) − ∇f(z)‖ ≤ ‖M(y − z)‖ everywhere.
    `convexity` is μ > 0 if f is μ-strongly convex. `mode` is a stationary point of f, found if not given.
    """

    smoothness: ArrayLike
    convexity: float | None = None
    mode: ArrayLike | None = None
