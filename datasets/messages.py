"""Issuing warnings, and wording counts and quotations in messages."""

import sys
import warnings
from collections.abc import Sequence
from types import FrameType

from .errors import InputWarning


def warn(message: str) -> None:
    """Issue an `InputWarning`, attributed to the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, InputWarning, stacklevel=level)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(text: str) -> str:
    """A user's text, shortened, and with control characters made visible."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listed(texts: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(quoted, texts[:most])) + (", …" if len(texts) > most else "")


def first_few(items: list[str], most: int = 6) -> list[str]:
    return items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
