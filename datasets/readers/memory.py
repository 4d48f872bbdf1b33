"""Reading DataFrames, arrays and sparse matrices."""

import sys
from typing import Any

import numpy as np

from ..dataset import Dataset, default_names
from ..errors import InputError
from ..limits import check_array_size, check_size, check_sparse_size
from ..sparse import canonical, is_sparse
from .cells import normalize
from .raw_table import Block, Column, ColumnBuilder, RawTable

_ACCEPTED = "Give a catalogue name, a path, a DataFrame, a 2-D array or a sparse matrix."


def from_dataset(data: Dataset) -> RawTable:
    block = Block(data.X, data.features)
    return RawTable(data.name, [Column(data.target, data.y)], _position, "matrix", block=block)


def from_memory(source: Any, y: Any, name: str | None = None) -> RawTable:
    """The columns of `source`, then `y` if it is given."""
    target_columns = 1 if y is None else 0
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    elif isinstance(source, np.ndarray) and source.dtype.names and source.ndim == 1:
        source = _to_pandas(source)
    if _is_pandas(source, "DataFrame"):
        name = name or "DataFrame"
        check_size(len(source), source.shape[1] - target_columns, name)
        columns = [_from_series(_title(title), series) for title, series in source.items()]
        table = RawTable(name, columns, _position, "named")
    else:
        table = _from_matrix(source, name or "array", target_columns)
    if y is not None and (table.columns or table.block.names):
        table.columns.append(_target(table, source, y))
    return table


def holds_numbers(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf"


def _position(row: int) -> str:
    return f"row {row} (from 0)"


def _title(label: Any) -> str:
    return normalize(" ".join(map(str, label)) if isinstance(label, tuple) else str(label))


def _is_pandas(value: Any, kind: str) -> bool:
    """Whether `value` is an instance of the pandas class named `kind`, without importing pandas."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def _as_array(value: Any, what: str) -> Any:
    try:
        if isinstance(value, np.ma.MaskedArray):
            return np.ma.filled(value.astype(np.float64 if holds_numbers(value.dtype) else object), np.nan)
        return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} is not a rectangular array ({error}). Give rows of one length.") from error


def _from_matrix(source: Any, name: str, target_columns: int) -> RawTable:
    matrix = source if is_sparse(source) else _as_array(source, name)
    if matrix.ndim == 0:
        raise InputError(f"Cannot read data from an object of type {type(source).__name__}. {_ACCEPTED}")
    if matrix.ndim != 2:
        raise InputError(
            f"{name} has shape {matrix.shape}, but rows × columns is needed. Use X.reshape(len(X), -1)."
        )
    rows, width = matrix.shape
    numeric = holds_numbers(matrix.dtype)
    if not is_sparse(matrix):
        check_array_size(rows, width - target_columns, name, numeric)
    elif numeric:
        check_sparse_size(rows, width - target_columns, matrix.nnz, name)
        matrix = canonical(matrix)
    else:
        raise InputError(f"{name} is a sparse matrix of {matrix.dtype}. Give one of real numbers.")
    if numeric and width:
        return RawTable(name, [], _position, "matrix", block=Block(matrix, default_names(width)))
    return RawTable(name, list(map(_from_vector, default_names(width), matrix.T)), _position, "matrix")


def _target(table: RawTable, source: Any, y: Any) -> Column:
    if isinstance(y, str):
        raise InputError(f"y holds the target's values. To choose a column, write target={y!r}.")
    if _is_pandas(y, "DataFrame") and y.shape[1] == 1:
        y = y.iloc[:, 0]
    values = y if _is_pandas(y, "Series") else _as_array(y, "y")
    if values.shape not in ((table.rows,), (table.rows, 1)):
        raise InputError(
            f"{table.name}: X has {table.rows:,} rows but y has shape {values.shape}. Give one target a row."
        )
    if not _is_pandas(y, "Series"):
        return _from_vector("y", values.reshape(-1))
    if _is_pandas(source, "DataFrame") and not source.index.equals(y.index):
        raise InputError(
            "X and y have different indexes, so their rows may not correspond. "
            "Use y.loc[X.index] to pair them by label, or y.to_numpy() to pair them by position."
        )
    title = "y" if y.name is None else _title(y.name)
    if _is_pandas(source, "DataFrame") and y.name in source and source[y.name].equals(y):
        raise InputError(
            f"The target {title!r} is also a column of X. Leave out y and write target={title!r}."
        )
    return _from_series(title or "y", y)


def _from_vector(name: str, values: Any) -> Column:
    if holds_numbers(values.dtype):
        return Column(name, values.astype(np.float64, copy=False))
    return _from_series(name, _to_pandas(values.astype(object) if values.dtype.kind in "SV" else values))


def _to_pandas(array: Any) -> Any:
    """A record array as a DataFrame, and any other vector as a Series."""
    import pandas as pd  # Deferred, because arrays of numbers do not need it.

    return pd.DataFrame(array) if array.dtype.names else pd.Series(array)


def _from_series(name: str, series: Any) -> Column:
    if series.dtype.kind in "iuf":
        return Column(name, series.to_numpy(np.float64, na_value=np.nan))
    no_numbers = np.broadcast_to(np.nan, len(series))
    if _is_pandas(series.dtype, "CategoricalDtype"):
        used = series.cat.remove_unused_categories().cat
        return Column(
            name, no_numbers, used.codes.to_numpy(np.int32), list(map(str, used.categories)), "categories"
        )
    if series.dtype.kind in "mM" or _is_pandas(series.dtype, "PeriodDtype"):
        return Column(name, no_numbers, kind="dates")
    if series.dtype.kind == "c":
        return Column(name, no_numbers, kind="objects")
    builder = ColumnBuilder(name, len(series))
    try:
        builder.extend(series)
    except (TypeError, NotImplementedError):  # The cells are unhashable, such as lists or dictionaries.
        return Column(name, no_numbers, kind="objects")
    return builder.finish()
