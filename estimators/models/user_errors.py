"""A failure in a user's code, as one message that says where."""

import sysconfig
import traceback
from collections.abc import Callable
from itertools import dropwhile
from pathlib import Path
from typing import Any

from gradnoise.datasets.errors import InputError

_LIBRARIES = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")),
    *(str(Path(__file__).parents[2] / package) for package in ("estimators", "reports", "datasets")),
    "<frozen",
)


class UserCodeFailed(InputError):
    """A user's model or estimator raised. That is a crash, and not a combination to be skipped."""


def users_place(frames: list[tuple[str, int]]) -> str:
    """Name the last of these files and lines that is the user's own, as the end of a phrase."""
    own = [(file, line) for file, line in frames if not file.startswith(_LIBRARIES)]
    return f" at {Path(own[-1][0]).name}, line {own[-1][1]}" if own else ""


def users_place_below(caller: str, frames: list[tuple[str, int]]) -> str:
    """Do the same for a whole stack, but leave out the code that called the file `caller`."""
    return users_place([*dropwhile(lambda frame: frame[0] != caller, frames)])


def describe_failure(subject: str, error: BaseException, remedy: str = "") -> UserCodeFailed:
    """The error's first line, and the innermost place in its traceback that is the user's own."""
    where = users_place([(f.filename, f.lineno or 0) for f in traceback.extract_tb(error.__traceback__)])
    text = str(error).strip().partition("\n")[0].rstrip(".:")[:300]
    cause = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return UserCodeFailed(f"{subject} failed{where}. {cause}. {remedy}".rstrip())


def guarded(subject: str, function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, with any failure as an `InputError` whose cause is the original."""
    try:
        return function(*args)
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise describe_failure(subject, error) from error
