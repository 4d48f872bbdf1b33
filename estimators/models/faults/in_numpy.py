"""The examiner of a model that is not differentiated by a framework whose operations can be followed."""

import traceback
import warnings
from collections.abc import Callable

import numpy as np

from ..user_errors import users_place
from .finding import Variables, first_array_with_nan
from .records import Operation, Site


class NumpyExaminer:
    """NumPy itself warns of the first operation that fails, and says where it is."""

    def __init__(self, sites: list[Site], gradient: Callable[[], np.ndarray], variables: Variables) -> None:
        self.sites, self.gradient, self.variables = sites, gradient, variables

    def gradient_is_finite(self, count: int) -> bool:
        """Its gradient is not split by site, so the last site is taken to stand for the whole."""
        return count < len(self.sites) or bool(np.isfinite(self.gradient()).all())

    def operation(self, site: int, in_gradient: bool) -> Operation | None:
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            np.errstate(all="warn", under="ignore"),
        ):
            self.gradient()
        for warning in caught:
            if name := str(warning.message).partition(" encountered in ")[2]:
                return Operation(name, users_place([(warning.filename, warning.lineno)]))
        return first_array_with_nan(self.variables)


def warn_as_numpy_does(error: Exception) -> None:
    """Report an operation that raised where others would give NaN, so that an examiner hears of it too."""
    if np.geterr()["invalid"] == "warn":
        name = "cholesky" if "definite" in str(error) else f"{type(error).__name__}: {error}"
        frames = traceback.extract_tb(error.__traceback__)
        own = next((f for f in reversed(frames) if users_place([(f.filename, 0)])), frames[-1])
        warnings.warn_explicit(
            f"a failure encountered in {name}", RuntimeWarning, own.filename, own.lineno or 0
        )
