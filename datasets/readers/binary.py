"""Parquet, Stata and NumPy files are read here. Their size is checked first, and nothing is unpickled."""

import math
import struct
import zipfile
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy.lib.format as npy
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import InputError
from ..limits import check_array_size, check_bytes, check_size
from ..messages import listed
from .memory import from_memory, holds_numbers
from .raw_table import RawTable


def read_parquet(path: Path) -> RawTable:
    try:
        meta = pq.read_metadata(path)
        check_size(meta.num_rows, meta.num_columns - 1, path.name)
        check_bytes(sum(meta.row_group(k).total_byte_size for k in range(meta.num_row_groups)), path.name)
        frame = pd.read_parquet(path, engine="pyarrow")
    except InputError:
        raise
    except (pa.ArrowException, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path.name} is a damaged Parquet file ({error}). Save it again.") from error
    return from_memory(frame, None, path.name)


def read_stata(path: Path) -> RawTable:
    """Read a Stata file. A variable whose values all have labels becomes categories."""
    check_bytes(path.stat().st_size, path.name)
    try:
        frame = pd.read_stata(path, compression=None)
    except (ValueError, struct.error, KeyError, IndexError) as error:
        raise InputError(f"{path.name} is a damaged Stata file ({error}). Save it again.") from error
    # A measurement with a label for one code, such as 99 for "refused", must not become categories.
    labelled = frame.select_dtypes("category")
    partly = [name for name in labelled if labelled[name].cat.categories.inferred_type != "string"]
    return from_memory(frame.astype(dict.fromkeys(partly, object)), None, path.name)


def read_npz(path: Path) -> RawTable:
    """The arrays X and y of an archive, in either letter case."""
    with zipfile.ZipFile(path) as archive:
        keys = [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]
        chosen = [next((key for key in spellings if key in keys), None) for spellings in ("Xx", "yY")]
        if None in chosen:
            raise InputError(
                f"{path.name} holds {listed(keys)}, not X and y. Save it with np.savez(file, X=X, y=y)."
            )
        X, y = (_read_array(archive.open(f"{key}.npy"), f"{key} in {path.name}") for key in chosen)
    return from_memory(X, y, path.name)


def read_npy(path: Path) -> RawTable:
    with path.open("rb") as file:
        return from_memory(_read_array(file, path.name), None, path.name)


def _read_array(file: IO[bytes], what: str) -> Any:
    """The array in an .npy stream. np.load is not used, because it allocates whatever the header asks."""
    try:
        version = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{what} holds pickled objects, which are never loaded since they can run code. "
                "Save it as a dense array of numbers or strings."
            )
        check_array_size(math.prod(shape[:1]), math.prod(shape[1:]), what, holds_numbers(dtype))
        check_bytes(math.prod(shape) * dtype.itemsize, what)
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    except InputError:
        raise
    except (ValueError, TokenError) as error:
        raise InputError(f"{what} is a damaged array ({error}). Save it again.") from error
