"""Finding the data that were rounded to float32 before the model was wrapped.

JAX does that to every array by default, and PyTorch to every list. Running the model in float64 cannot bring
the digits back, so the output must not claim that precision.
"""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputWarning

COARSE = 0.01  # a warning is given once float32's spacing is this share of an array's standard deviation


def name_rounded_data(
    model: str, arrays: Iterable[np.ndarray], variables: Mapping[str, Any]
) -> tuple[str, ...]:
    """Name the arrays that may have lost digits, and warn of any that has lost much of its information."""
    names: dict[str, None] = {}
    for array in filter(_may_be_rounded, arrays):
        name = next((name for name, value in variables.items() if _equal(value, array)), None)
        if name is None and not array.ndim:  # a number in the code, which took the precision of its neighbour
            continue
        names[name := name or f"an array of shape {array.shape}"] = None
        columns = array.reshape(len(array), -1).astype(float) if array.ndim else array.reshape(1, 1)
        sizes, spreads = np.abs(columns).max(0), columns.std(0)
        spacings = np.spacing(sizes.astype(np.float32))
        if (coarse := (spacings > COARSE * spreads) & ((spreads > 0) | (spacings > 1))).any():
            warnings.warn(
                f"In {model}, {name} is in float32, which holds values near {sizes[coarse][0]:.3g} only to "
                f"the nearest {spacings[coarse][0]:.3g}. That is too coarse for these data, and the results "
                "are for the rounded values. Keep the data in NumPy's float64, or subtract their mean "
                "before you convert them.",
                InputWarning,
                stacklevel=5,
            )
    return tuple(names)


def variables_of(function: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> dict[str, Any]:
    """Return what a function can see, by name: its module's variables, then its arguments and its closure."""
    function = inspect.unwrap(getattr(function, "func", function))
    found: dict[str, Any] = {}
    with suppress(TypeError, ValueError):
        found |= getattr(function, "__globals__", None) or vars(function)
        found |= inspect.signature(function).bind_partial(*args, **kwargs or {}).arguments | found
        found |= dict(inspect.getclosurevars(function).nonlocals) | found
    return dict(_with_entries(found))


def arguments_of(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's arguments by the names that the function has for them."""
    with suppress(TypeError, ValueError):
        signature = inspect.signature(getattr(function, "forward", function))
        return dict(_with_entries(signature.bind_partial(*args, **kwargs).arguments))
    return dict(kwargs)


def _with_entries(variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in variables.items():
        yield name, value
        if isinstance(value, dict):
            yield from ((f"{name}[{key!r}]", entry) for key, entry in value.items())


def _may_be_rounded(array: np.ndarray) -> bool:
    """Counts, labels and short fractions such as 0.5 are exact. A single small number is not data.

    Even numbers alone, or zeros, are what centring leaves of large values that were rounded.
    """
    if array.dtype != np.float32 or not array.size or not np.isfinite(array).any():
        return False
    values = np.abs(array[np.isfinite(array)]).astype(float)
    exact = np.where(values < 2**12, values * 16, values) % 1 == 0
    return bool(values.max() >= 2**24 or (array.size > 1 and not (exact.all() and (values % 2).any())))


def _equal(value: Any, array: np.ndarray) -> bool:
    if not str(getattr(value, "dtype", "")).endswith("float32") or tuple(value.shape) != array.shape:
        return False
    return np.array_equal(value.detach().cpu() if hasattr(value, "detach") else value, array, equal_nan=True)
