"""Loading a catalogue set, and preparing it as its entry states."""

import hashlib
import io

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes, load_svmlight_file

from .catalogue import CATALOGUE, Entry
from .dataset import Array, Dataset, default_names
from .download import fetch
from .scaling import standardize_in_place

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def load_entry(name: str, *, mirror: str | None = None) -> Dataset:
    """A catalogue set, prepared as its entry states.

    Args:
        name: A key of `CATALOGUE`.
        mirror: The address of a folder to download from, in place of the entry's own.

    Raises:
        Unavailable: No valid copy is in GRADNOISE_DATA or the cache, and none can be downloaded.
    """
    entry = CATALOGUE[name]
    if entry.url is None:
        return _bundled(name, entry)
    url = f"{mirror.rstrip('/')}/{entry.url.rsplit('/', 1)[1]}" if mirror else entry.url
    content = fetch(name, url, lambda content: _is_valid(entry, content))
    if name == "fires":
        return _fires(entry, content)
    X, y = _parse_libsvm(content, entry.features)
    if entry.model == "linear":
        return Dataset(name, X, y, entry.model, default_names(entry.features), entry.target)
    return Dataset(
        name, X, y == y.max(), entry.model, default_names(entry.features), entry.target, f"{y.max():g}"
    )


def values_digest(X: Array, y: Array) -> str:
    """A hash of the values in single precision, which does not depend on how they were written."""
    without_negative_zero = np.column_stack([X, y]) + 0.0
    return hashlib.sha256(without_negative_zero.astype("<f4").tobytes()).hexdigest()


def _is_valid(entry: Entry, content: bytes) -> bool:
    if entry.sha256:
        return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest() == entry.sha256
    try:
        return values_digest(*_parse_libsvm(content, entry.features)) == entry.values_sha256
    except (ValueError, OverflowError):
        return False


def _parse_libsvm(content: bytes, width: int) -> tuple[Array, Array]:
    X, y = load_svmlight_file(io.BytesIO(content), n_features=width, zero_based=False)
    return X.toarray(), y


def _bundled(name: str, entry: Entry) -> Dataset:
    if name == "diabetes":
        bunch, positive = load_diabetes(scaled=False), None
        y = standardize_in_place(np.array(bunch.target, dtype=np.float64)[:, None])[:, 0]
    else:
        bunch = load_breast_cancer()
        y, positive = bunch.target, str(bunch.target_names[1])
    X = standardize_in_place(np.array(bunch.data, dtype=np.float64))
    return Dataset(name, X, y, entry.model, tuple(map(str, bunch.feature_names)), entry.target, positive)


def _fires(entry: Entry, content: bytes) -> Dataset:
    frame = pd.read_csv(io.BytesIO(content))
    for column, levels in (("month", _MONTHS), ("day", _DAYS)):
        frame[column] = [levels.index(level) + 1 for level in frame[column]]
    y = np.log1p(frame.pop("area").to_numpy())
    X = standardize_in_place(frame.to_numpy(np.float64, copy=True))
    return Dataset("fires", X, y, entry.model, tuple(frame.columns), entry.target)
