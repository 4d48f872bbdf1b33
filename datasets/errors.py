"""The errors and the warning that every layer raises for a user's input."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


class Unavailable(InputError):
    """A catalogue set has no valid copy on this machine and cannot be downloaded."""


class InputWarning(UserWarning):
    """Input that can be used, with a caveat that the user should know."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    choices = list(known)
    nearest = get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(choices[:30]) + (", …" if len(choices) > 30 else "")
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed}.")
