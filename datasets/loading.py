"""One entry point for every source of data."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from .catalogue import CATALOGUE
from .columns.block import SparseRule, block_features
from .columns.features import as_feature
from .columns.matrix import complete_rows, design_matrix, drop_summary_row
from .columns.selection import select_columns
from .dataset import Dataset, check_model
from .errors import InputError, option, unknown_name
from .file_options import FileOptions
from .limits import MAX_FEATURES, MAX_VALUES
from .messages import warn
from .readers.memory import from_dataset, from_memory
from .readers.raw_table import RawTable
from .scaling import standardize_in_place, warn_of_uneven_scales
from .sparse import is_sparse
from .target import as_target, encode_target


def load(
    source: Any,
    y: Any = None,
    *,
    target: str | int | None = None,
    model: str | None = None,
    drop: Iterable[str | int] | str | int = (),
    standardize: bool = False,
    separator: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
) -> Dataset:
    """Read data for a regression model. The caller's objects are never changed.

    X is dense, unless the source is sparse and X has more than 8,192 features or 250,000,000 values.

    Args:
        source: A catalogue name, a path, a DataFrame, a 2-D array, a SciPy sparse matrix or a Dataset.
        y: The target, one value a row, when `source` is in memory and holds only features.
        target: A column's name, or its position from 0; a name wins. The default is the last column.
        model: "linear", "logistic" or "poisson". The default is logistic if the target has two values.
        drop: Columns to leave out, by name or position.
        standardize: Give each feature mean 0 and variance 1, which makes X dense.
        separator: The character between a text file's fields, or "tab", "comma", "semicolon" or "space".
            A space stands for any run of spaces and tabs. The default is worked out from the file.
        encoding: A text file's encoding, such as "windows-1250". The default is worked out from the file.
        header: The line of a text file, or the row of a spreadsheet, that names the columns, counted from 1.
            All above it is skipped. 0 says that there is no header. The default is worked out from the file.

    Raises:
        InputError: The data is broken, ambiguous or past a limit.

    Warns:
        InputWarning: Rows or columns were left out, or something was assumed.
    """
    file_options = FileOptions(separator, encoding, header)
    if not isinstance(source, str | os.PathLike) or (isinstance(source, str) and source in CATALOGUE):
        file_options.warn_of_idle("data that are not read from a file of yours")
    return load_with(_wider_than_a_table, source, y, target, model, drop, standardize, file_options)


def load_with(
    prefers_sparse: SparseRule,
    source: Any,
    y: Any,
    target: str | int | None,
    model: str | None,
    drop: Iterable[str | int] | str | int,
    standardize: bool,
    file_options: FileOptions | None = None,
) -> Dataset:
    """Do what `load` does. The rule says when a sparse source stays sparse although a dense X would fit."""

    def stays_sparse(rows: int, features: int, nonzeros: int) -> bool:
        return rows * features > MAX_VALUES or (not standardize and prefers_sparse(rows, features, nonzeros))

    if model is not None:
        check_model(model)
    dropped = list(drop) if isinstance(drop, Iterable) and not isinstance(drop, str) else [drop]
    if y is not None and (target is not None or isinstance(source, str | os.PathLike | Dataset)):
        raise InputError(
            "y goes with features in memory and no target=. To choose a column, give only target=."
        )

    if isinstance(source, str) and source in CATALOGUE:
        if Path(source).is_file():
            warn(f"{source!r} is read from the catalogue. For the file of that name, write ./{source}.")
        from .preparation import load_entry  # Deferred, because it imports scikit-learn.

        source = load_entry(source)
    if isinstance(source, Dataset):
        if target is None and model in (None, source.model) and not dropped and not standardize:
            X = source.X
            if is_sparse(X) and not stays_sparse(X.shape[0], X.shape[1], X.nnz):
                return replace(source, X=X.toarray())
            return source
        data = _interpret(from_dataset(source), target, model, dropped, standardize, stays_sparse)
        data = replace(data, encoding=source.encoding) if source.encoding else data
        if data.target == source.target and model in (None, source.model):
            return replace(data, y=source.y, model=source.model, positive=source.positive)
        return data

    if isinstance(source, str | os.PathLike):
        from .readers.files import read_file  # Deferred, because it imports pandas.

        table = read_file(_existing_file(source), file_options or FileOptions())
    else:
        table = from_memory(source, y)
    data = _interpret(table, target, model, dropped, standardize, stays_sparse)
    if not standardize:
        warn_of_uneven_scales(data)
    return data


def _wider_than_a_table(rows: int, features: int, nonzeros: int) -> bool:
    return features > MAX_FEATURES


def _interpret(
    table: RawTable,
    target: str | int | None,
    model: str | None,
    drop: Sequence[str | int],
    standardize: bool,
    stays_sparse: SparseRule,
) -> Dataset:
    """Make the Dataset that `table` holds. The table is changed on the way, and the options are `load`'s."""
    if table.rows == 0:
        raise InputError(f"{table.name} has no rows of data. Check that it was saved completely.")
    drop_summary_row(table)
    target_column, positions, others = select_columns(table, target, drop)
    response = as_target(table, target_column)
    block = block_features(table, positions)
    features = [feature for column in others if (feature := as_feature(table, column))]
    keep = complete_rows(table, block, [*features, response])
    y, model, positive = encode_target(table, response, keep, model)
    X, names = design_matrix(table, block.positions, features, keep, stays_sparse)
    if standardize:
        if is_sparse(X):
            raise InputError(
                f"{table.name} is too large to standardise: centring makes sparse data dense, and "
                f"{X.shape[0]:,} rows × {X.shape[1]:,} features is past the limit of {MAX_VALUES:,} values. "
                f"Leave out {option('standardize', True)}, and scale the features beforehand without "
                "centring them."
            )
        standardize_in_place(X)
    return Dataset(table.name, X, y, model, names, response.name, positive, table.encoding)


def _existing_file(source: str | os.PathLike[str]) -> Path:
    text = os.fspath(source)
    if "://" in text:
        raise InputError(f"{text} is an address. Download the file and give its path.")
    try:
        path = Path(text).expanduser()
        if path.is_file():
            return path
        if text and path.is_dir():
            raise InputError(f"{text} is a folder. Name a data file in it.")
        if text and path.exists():
            raise InputError(f"{text} is a pipe or a device. Save the data to a file and give its path.")
        neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot open {text[:200]!r}: {getattr(error, 'strerror', error)}. Check the path."
        ) from error
    if path.name == text and not path.suffix:
        raise unknown_name("data set or file", text, CATALOGUE)
    nearest = [
        str(path.with_name(name)) for name in get_close_matches(path.name, neighbours, n=1, cutoff=0.75)
    ]
    nearest += get_close_matches(path.stem, CATALOGUE, n=1, cutoff=0.75)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else "Check the path."
    raise InputError(f"There is no file {text!r}. {hint}")
