"""Past a limit there is a message, and no allocation to speak of."""

import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse
import sklearn.datasets  # noqa: F401  (so that the import is not counted)

import gradnoise.datasets.readers.files  # noqa: F401  (so that its imports are not counted)
from gradnoise.datasets import InputError, limits, load, synthetic


def refused(message, call, *arguments):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            call(*arguments)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_the_limits_leave_room():
    limits.check_size(1_000_000, 250, "data")
    limits.check_size(10_000, 8192, "data")


@pytest.mark.parametrize("index", [10_000_001, 2_000_000_000, 10**30])
def test_libsvm_index(read, index):
    refused(f"line 2: '{index}:1' .* past the limit.* 10,000,000", read, f"1 1:1\n-1 {index}:1\n")


def test_stored_values(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 5)
    refused("stores at least 6 values; the limit is 5", read, "1 1:1 9:1\n" * 3)
    refused("stores at least 6 values; the limit is 5", load, scipy.sparse.eye_array(6))


def test_memory_and_synthetic():
    refused("250,000,000 values", load, np.broadcast_to(0.0, (1_000_000, 1000)))
    refused("limit is 10,000,000", load, np.broadcast_to(0.0, (2, 10_000_002)))
    refused("9,000 features; the limit is 8,192", load, np.broadcast_to("a", (2, 9001)))
    refused("10,000,001 features; the limit is 10,000,000", load, scipy.sparse.coo_array((2, 10_000_002)))
    refused("1,000,000,000 rows", load, scipy.sparse.coo_array((10**9, 2)))
    refused("1,000,000,000,000 rows", synthetic, 10**12, 2)
    refused("10,000 features", synthetic, 2, 10_000)


def test_one_hot_coding_counts():
    levels = np.arange(40_000) % 7000
    refused("one-hot coded.*'c'", load, pd.DataFrame({"c": pd.Categorical(levels), "y": levels % 2}))


def test_wide_text(read):
    refused("9,000 features", read, ("1," * 9000 + "1\n") * 2)


def test_compressed_text(read, monkeypatch):
    refused("line 1: the line reaches the limit", read, gzip.compress(b"1" * 5_000_000))
    refused("rows; the limit", read, gzip.compress(b"1,0\n2,1\n" * 500_000, 1) * 21)
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    refused("uncompressed", read, gzip.compress(b"1,0\n2,1\n" * 20_000))


def test_npz_header(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**7, 1000)}
    )
    with zipfile.ZipFile(tmp_path / "t.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    refused("250,000,000 values", load, tmp_path / "t.npz")


def test_parquet_footer(tmp_path, monkeypatch):
    pd.DataFrame(np.ones((20, 2)), columns=["x", "y"]).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    monkeypatch.delattr(pd, "read_parquet")
    refused("20 rows", load, tmp_path / "t.parquet")


def test_excel_far_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    book.active["XFD5000"] = 1
    book.save(tmp_path / "t.xlsx")
    refused("row 5000, has 16,383 features", load, tmp_path / "t.xlsx")
