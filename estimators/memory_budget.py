"""Every limit on d × d matrices follows from the one memory budget here.

A matrix that the user asks for, by choosing a dense family or reading `C`, may fill the whole budget.
One that is made only for speed or for a tighter bound gets a share of it.
"""

import math

BUDGET = 8193**2  # the numbers in one matrix, 537 MB: the Hessian of the widest table, with an intercept

WHOLE = 1.0
OPTIONAL = 1 / 64  # the share of a matrix that could be done without, which allows 1,024 dimensions
OPTIONAL_AND_SLOW = 1 / 256  # the same where it takes d gradients or a decomposition: 512 dimensions


def largest_dimension(share: float = WHOLE) -> int:
    """Return the largest d for which a d × d matrix fits in this share of the budget."""
    return math.isqrt(int(share * BUDGET))


def matrix_fits(d: int, share: float = WHOLE) -> bool:
    """Say whether a d × d matrix fits in this share of the budget."""
    return d <= largest_dimension(share)


def matrix_refusal(d: int, cause: str, remedy: str) -> str | None:
    """Explain why something that needs a d × d matrix is refused, or return None if the matrix fits."""
    if matrix_fits(d):
        return None
    return f"{cause}, so its limit is {largest_dimension():,} dimensions, and the model has {d:,}. {remedy}"
