"""What an error or a warning means for a cell."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from gradnoise.datasets.errors import InputError, InputWarning
from gradnoise.estimators.models.user_errors import UserCodeFailed
from gradnoise.estimators.profiling.profiler import NonFiniteGradient
from gradnoise.estimators.timing.output_check import WrongOutput


def outcome_of(error: Exception) -> tuple[str, str]:
    """`skipped` for what is impossible or absent, `failed` for anything else, and the reason."""
    if isinstance(error, NonFiniteGradient | WrongOutput | UserCodeFailed):
        return "failed", str(error)
    if isinstance(error, InputError):
        return "skipped", str(error)
    return "failed", f"{type(error).__name__}: {error}"


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """A list that holds the block's distinct input warnings, once the block has ended."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        yield notes
    notes += dict.fromkeys(str(w.message) for w in caught if issubclass(w.category, InputWarning))
