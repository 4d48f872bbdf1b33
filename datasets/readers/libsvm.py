"""scikit-learn parses LIBSVM files. It gets a block at a time, so that limits and line numbers hold."""

import io
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from ..dataset import default_names
from ..errors import InputError
from ..limits import MAX_MATRIX_FEATURES, check_sparse_size
from ..messages import quoted
from .raw_table import Block, ColumnBuilder, RawTable
from .text import Line, TextFile

_BLOCK_CHARACTERS = 1 << 23
_BLOCK_ROWS = 1 << 13
_START = re.compile(r"\s*(?:[-+]?[\d.,]+(?:[eE][-+]?\d+)?|[^\W\d]\w*)(?:\s+(?:qid|-?\d+):[^\s:;]+)+\s*")


class _Entry(NamedTuple):
    line: int
    label: str  # It may be a word, which scikit-learn would refuse, so it is kept apart.
    pairs: str


def looks_like_libsvm(head: list[Line]) -> bool:
    """Say whether most lines with more than a label are a label and index:value pairs."""
    rows = [words for _, line in head if len(words := line.partition("#")[0].split(None, 4)[:4]) > 1]
    return sum(bool(_START.fullmatch(" ".join(words))) for words in rows) > len(rows) / 2


def read_libsvm(file: TextFile) -> RawTable:
    """Read the features, numbered from x0, and the label. Indices start at 1 unless the file uses 0."""
    values, indices, row_ends = array("d"), array("i"), array("i", [0])  # These grow without being copied.
    labels: list[str] = []
    numbers = array("q")
    width, first_index = 1, 1
    for entries in _blocks(file):
        sparse = _parse_block(file.name, entries)
        numbers.extend(entry.line for entry in entries)
        labels.extend(entry.label for entry in entries)
        width = max(width, sparse.shape[1])
        first_index = int(sparse.indices.min(initial=first_index))
        sparse.eliminate_zeros()
        check_sparse_size(len(numbers), width - first_index, len(values) + sparse.nnz, file.name)
        row_ends.frombytes((len(values) + sparse.indptr[1:]).astype(np.intc).tobytes())
        indices.frombytes(sparse.indices.astype(np.intc).tobytes())
        values.frombytes(sparse.data.tobytes())

    names = default_names(width - first_index)
    positions = np.asarray(indices)
    positions -= first_index
    X = scipy.sparse.csr_array(
        (np.asarray(values), positions, np.asarray(row_ends)), (len(numbers), len(names))
    )
    label = ColumnBuilder("label", len(numbers))
    label.extend(pd.Series(labels, dtype=object))
    return RawTable(
        file.name, [label.finish()], lambda row: f"line {numbers[row]}", "matrix", block=Block(X, names)
    )


def _blocks(file: TextFile) -> Iterator[list[_Entry]]:
    block: list[_Entry] = []
    size = 0
    for number, line in file.lines():
        parts = line.partition("#")[0].split(None, 1)
        if not parts or parts[0].startswith(("```", "\x1a")):
            continue
        if ":" in parts[0]:
            raise InputError(
                f"{file.name}, line {number}: there is no label before {quoted(parts[0])}. Add it."
            )
        if "," in parts[0]:
            raise InputError(
                f"{file.name}, line {number}: {quoted(parts[0])} is several labels or has a comma. "
                "Give each row one label, with a decimal point."
            )
        block.append(_Entry(number, parts[0], parts[1].rstrip() if len(parts) > 1 else ""))
        size += len(line)
        if size > _BLOCK_CHARACTERS or len(block) == _BLOCK_ROWS:
            yield block
            block, size = [], 0
    if block:
        yield block


def _parse_block(name: str, entries: list[_Entry]) -> Any:
    """Parse the pairs into a matrix. scikit-learn needs rising indices, and its errors name no line."""
    with suppress(ValueError):
        return _parse(entries)
    entries = [entry._replace(pairs=" ".join(sorted(entry.pairs.split(), key=_index))) for entry in entries]
    try:
        return _parse(entries)
    except ValueError:
        for entry in entries:
            try:
                _parse([entry])
            except ValueError as error:
                raise InputError(
                    f"{name}, line {entry.line}: {quoted(entry.pairs)} cannot be read ({error}). Write pairs "
                    f"as index:value, with no index repeated, negative or above {MAX_MATRIX_FEATURES:,}."
                ) from None
        raise


def _parse(entries: list[_Entry]) -> Any:
    from sklearn.datasets import load_svmlight_file  # Deferred, because other files need no scikit-learn.

    text = "".join(f"0 {entry.pairs}\n" for entry in entries)
    with suppress(OverflowError):
        matrix = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0]
        if matrix.shape[1] <= MAX_MATRIX_FEATURES + 1:
            return matrix
    raise ValueError("an index is past the limit")


def _index(pair: str) -> int:
    index = pair.partition(":")[0]
    return int(index) if index.isdecimal() else -1
