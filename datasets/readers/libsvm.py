"""LIBSVM files, parsed by scikit-learn a block at a time so that limits and line numbers hold."""

import io
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..dataset import default_names
from ..errors import InputError
from ..limits import MAX_MATRIX_FEATURES, check_sparse_size
from ..messages import quoted
from .raw_table import Block, ColumnBuilder, RawTable
from .text import Line, TextFile, lines

_BLOCK_CHARACTERS = 1 << 23
_BLOCK_ROWS = 1 << 16
_START = re.compile(r"\s*(?:[-+]?[\d.,]+(?:[eE][-+]?\d+)?|[^\W\d]\w*)(?:\s+(?:qid|-?\d+):[^\s:;]+)+\s*")
_Entry = tuple[int, str, str]  # The line's number, its label and its index:value pairs.


def looks_like_libsvm(head: list[Line]) -> bool:
    """Whether most lines with more than a label are a label and index:value pairs."""
    rows = [words for _, line in head if len(words := line.partition("#")[0].split(None, 4)[:4]) > 1]
    return sum(bool(_START.fullmatch(" ".join(words))) for words in rows) > len(rows) / 2


def read_libsvm(file: TextFile) -> RawTable:
    """The features, numbered from x0, then the label. Indices start at 1 unless the file uses 0."""
    values, indices, row_ends = array("d"), array("i"), array("i", [0])  # These grow without being copied.
    labels: list[str] = []
    numbers = array("q")
    width, first_index = 1, 1
    for entries in _blocks(file):
        sparse = _parse_or_explain(file.name, entries)
        numbers.extend(number for number, _, _ in entries)
        labels.extend(label for _, label, _ in entries)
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
    for number, line in lines(file):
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
        block.append((number, parts[0], parts[1].rstrip() if len(parts) > 1 else ""))
        size += len(line)
        if size > _BLOCK_CHARACTERS or len(block) == _BLOCK_ROWS:
            yield block
            block, size = [], 0
    if block:
        yield block


def _parse_or_explain(name: str, entries: list[_Entry]) -> Any:
    """The pairs as a sparse matrix. scikit-learn needs rising indices, and its errors name no line."""
    from sklearn.datasets import load_svmlight_file  # Deferred, because other files need no scikit-learn.

    def parse(rows: Iterable[str]) -> Any:
        text = "".join(f"0 {pairs}\n" for pairs in rows)
        return load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0]

    with suppress(ValueError, OverflowError):
        if (sparse := parse(pairs for _, _, pairs in entries)).shape[1] <= MAX_MATRIX_FEATURES + 1:
            return sparse
    rising = [_sorted_pairs(pairs, f"{name}, line {number}") for number, _, pairs in entries]
    try:
        return parse(rising)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{name}, lines {entries[0][0]} to {entries[-1][0]}: {error}. Write pairs as index:value."
        ) from None


def _sorted_pairs(pairs: str, where: str) -> str:
    by_index: dict[int, str] = {}
    for pair in pairs.split():
        index, _, value = pair.partition(":")
        if index == "qid" and not by_index:
            continue
        try:
            position, _ = int(index.encode()), float(value.encode())
        except ValueError:
            raise InputError(
                f"{where}: {quoted(pair)} is not a whole index, a colon and a number. Correct it."
            ) from None
        if position > MAX_MATRIX_FEATURES:
            raise InputError(
                f"{where}: index {position:,} is past the limit of {MAX_MATRIX_FEATURES:,} features. "
                "Keep fewer."
            )
        if position < 0 or position in by_index:
            raise InputError(f"{where}: the index in {quoted(pair)} is negative or repeated. Correct it.")
        by_index[position] = pair
    return " ".join(by_index[position] for position in sorted(by_index))
