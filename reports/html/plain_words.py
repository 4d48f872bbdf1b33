"""These sentences tell a newcomer whether a variance is much, and whether it agrees with theory."""

import math

from gradnoise.estimators.profiling.importance.cause import Cause
from gradnoise.estimators.profiling.moments import Estimate

from ..results.bound_checks import SIGMAS
from ..wording import listed, number

CLEAR_SIGNAL = 20  # The mean's squared length must be this many times its own sampling error.


def how_much(variance: float, squared_norm: float, draws: float) -> str:
    """Set the noise against the length of the mean gradient, which is what a fit follows."""
    signal = squared_norm - variance
    if not variance > 0 or math.isnan(signal):
        return ""
    if signal < CLEAR_SIGNAL * variance / draws:
        return (
            "That is nearly all of the gradient: its mean is lost in the noise, as it is near an optimum. "
            "A fit then gets closer only by averaging, or with smaller steps."
        )
    ratio = math.sqrt(variance / signal)
    size = f"the noise is {number(ratio, 2)} times as long as the mean gradient"
    if ratio < 1:
        return f"That is little: {size}, so a single draw points roughly the right way."
    needed = number(math.ceil(ratio**2), 2)
    return f"That is a lot: {size}, so it takes the average of {needed} draws to show the way."


def proved_range(floor: float, ceiling: float) -> str:
    low, high = number(floor, 4), number(ceiling, 4)
    if floor == ceiling:
        return f"Its exact value is {low}."
    return (
        f"It is proved to be {low}, to four digits."
        if low == high
        else f"It is proved to lie between {low} and {high}."
    )


def agreement(variance: Estimate, floor: float, ceiling: float, rounding: float) -> str:
    """Say whether a measurement agrees with its proved range. `rounding` is an error of the variance."""
    distance = max(floor - variance.value, variance.value - ceiling) - rounding
    if distance <= 0:
        return "The measurement agrees with that."
    # An estimate that is too small has too small an error, so a floor is judged by the error at the floor.
    error = variance.se * max(floor / variance.value, 1) if variance.value > 0 else 0.0
    errors = distance / error if error else math.inf
    apart = f"they are {number(errors, 2)} standard errors apart"
    if errors <= 3:
        return f"The measurement agrees with that: {apart}, which chance explains."
    if errors <= SIGMAS:
        return f"It is not clear that the measurement agrees: {apart}. More draws would settle it."
    return f"The measurement DISAGREES with that, by more than {SIGMAS:g} standard errors."


def cause_sentence(cause: Cause) -> str:
    """Say by name which rare draws carry the variance."""
    share = f"{cause.share.value:.0%} (± {max(cause.share.se, 0.01):.0%}) of the variance"
    if cause.rows:
        rows = f"{'Rows' if len(cause.rows) > 1 else 'Row'} {listed([f'{row:,}' for row in cause.rows])}"
        those = "them" if len(cause.rows) > 1 else "it"
        return f"{rows}, counting from 0, can make the gradient large: batches with {those} carry {share}."
    extremes = [f"a large {name}" for name in cause.large] + [f"a small {name}" for name in cause.small]
    if extremes:
        return f"A few draws with {' or '.join(extremes)} carry {share}."
    if cause.base:
        return f"A few draws from far in the tails of the {cause.base} base carry {share}."
    return f"The largest 1% of the gradients carry {share}, and no few rows or parameters explain them."
