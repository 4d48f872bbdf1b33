"""The errors and the warning that every layer raises for a user's input, and how they name an option."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import NamedTuple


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


class Spelling(NamedTuple):
    """These templates write an option as its user would type it. The defaults are for Python and studies."""

    alone: str = "`{name}`"
    with_value: str = "{name}={value!r}"
    switched_on: str = "{name}=True"


_spellings = [Spelling()]


def current_spelling() -> Spelling:
    return _spellings[-1]


@contextmanager
def options_spelled(spelling: Spelling) -> Iterator[None]:
    """Inside this block, every message writes its options in this way."""
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.pop()


def option(name: str, value: object = None) -> str:
    """Write an option, with a value if one is given, for a message that is being made now."""
    alone, with_value, switched_on = current_spelling()
    template = alone if value is None else switched_on if value is True else with_value
    return template.format(name=name, dashed=name.replace("_", "-"), value=value)
