"""One entry point for every source of data."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .catalogue import CATALOGUE, load_entry
from .dataset import Dataset, numbered
from .errors import unknown_name
from .scaling import standardize_in_place


def load(
    source: Any,
    y: Any = None,
    *,
    target: str | int | None = None,
    model: str | None = None,
    drop: Iterable[str | int] = (),
    standardize: bool = False,
) -> Dataset:
    """Read a catalogue name, a clean CSV file or an array."""
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str) and source in CATALOGUE:
        return load_entry(source)
    if isinstance(source, str | Path):
        import pandas as pd

        if not Path(source).is_file():
            raise unknown_name("data set or file", source, CATALOGUE)
        frame = pd.read_csv(source).drop(columns=list(drop))
        target = str(frame.columns[-1] if target is None else target)
        y = frame.pop(target).to_numpy()
        name, X, features = Path(source).name, frame.to_numpy(float, copy=True), tuple(frame.columns)
    else:
        X = np.array(source, dtype=float)
        name, features, target = "array", numbered(X.shape[1]), "y"
    X = standardize_in_place(X) if standardize else X
    labels = np.unique(y)
    if model == "logistic" or (model is None and len(labels) == 2):
        return Dataset(name, X, np.asarray(y) == labels[-1], "logistic", features, target, str(labels[-1]))
    return Dataset(name, X, y, "linear", features, target)
