"""A failure in a user's code, as one message that says where."""

import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gradnoise.datasets.errors import InputError

_LIBRARIES = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")),
    *(str(Path(__file__).parents[3] / package) for package in ("estimators", "reports", "datasets")),
    "<frozen",
)


class UserCodeFailed(InputError):
    """A user's model or estimator raised. That is a crash, and not a combination to be skipped."""


def describe_failure(subject: str, error: BaseException, remedy: str = "") -> UserCodeFailed:
    """The error's first line, and the innermost place in its traceback that is the user's own."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_LIBRARIES)]
    where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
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
