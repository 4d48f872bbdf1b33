"""LIBSVM, spreadsheets, Stata, Parquet, NumPy files and objects in memory."""

import datetime
import pickle
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse
import xlwt

from gradnoise.datasets import InputError, InputWarning, load
from gradnoise.datasets.readers import libsvm

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")

X = [[1.5, 0.0], [-0.25, 3.0], [2.0, 0.0], [0.0, 8.5]]
Y = [1, 0, 0, 1]


def frame():
    return pd.DataFrame(X, columns=["a", "b"]).assign(y=Y)


def assert_clean(data):
    assert (data.X.tolist(), data.y.tolist(), data.model) == (X, Y, "logistic")
    assert data.X.flags.c_contiguous and data.X.dtype == data.y.dtype == np.float64


@pytest.mark.parametrize(
    "text",
    [
        "1 1:1.5\n-1 1:-0.25 2:3\n-1 1:2\n1 2:8.5\n",
        "2 0:1.5\n1 0:-0.25 1:3\n\n1 0:2 # remark\n2\t1:8.5\n",
        "\ufeffyes qid:1 1:1.5\rno qid:1 1:-0.25 2:3\rno qid:2 1:2\ryes qid:2 2:8.5",
    ],
)
def test_libsvm(read, monkeypatch, text):
    monkeypatch.setattr(libsvm, "_BLOCK_ROWS", 3)
    assert_clean(read(text, "data"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 1:2.S", r"'1:2\.S' cannot be read"),
        ("1 -2:1 1:1", "Invalid index -2"),
        ("1 1:1 1:2", "unique"),
        ("1 1:1 2:", "'1:1 2:' cannot be read"),
        ("1:1 2:1", "no label"),
        ("1,2 1:1", "several labels"),
        ("1 1:inf", "infinite"),
    ],
)
def test_broken_libsvm(read, line, message):
    with pytest.raises(InputError, match=f"line 5.*{message}"):
        read(f"# remark\n1 1:1\n-1 2:1\n1 1:2\n{line}\n")


def test_times_of_day_are_not_libsvm(read):
    with pytest.warns(InputWarning, match="dates"):
        assert read("2024-01-01 12:30,5,0\n2024-01-02 13:30,7,1\n2024-01-03 13:30,6,1\n").X.shape == (3, 1)


def test_excel_with_title_offset_index_and_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Notes", index=False, header=False)
        frame().to_excel(book, sheet_name="Data", startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Trial export"
    with pytest.warns(InputWarning, match="sheet 'Data' is read, and 'Notes' not"):
        data = load(tmp_path / "t.xlsx")
    assert_clean(data)
    assert data.features == ("a", "b")


def test_excel_error_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "y"], [1, 0], [], [2, 1], ["#DIV/0!", 1], [4, 0]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="row 5, column 'a': '#DIV/0!'"):
        load(tmp_path / "t.xlsx")


def test_parquet_and_numpy_files(tmp_path):
    frame().set_axis([7, 3, 9, 4]).to_parquet(tmp_path / "t.parquet")
    np.savez_compressed(tmp_path / "t.npz", X=X, y=["yes", "no", "no", "yes"])
    np.save(tmp_path / "t.npy", frame().to_numpy())
    frame().to_excel(tmp_path / "t.xlsx", index=False)
    for path in list(tmp_path.iterdir()):
        assert_clean(load(str(path)))
        path.write_bytes(path.read_bytes()[:-20])
        with pytest.raises(InputError, match="damaged"):
            load(path)


def test_npz_names_what_it_needs(tmp_path):
    np.savez(tmp_path / "t.npz", X, Y)
    with pytest.raises(InputError, match="'arr_0', 'arr_1', not X and y"):
        load(tmp_path / "t.npz")


def test_nothing_is_unpickled(tmp_path, read):
    np.savez(tmp_path / "t.npz", X=np.array(X, dtype=object), y=Y)
    with pytest.raises(InputError, match="pickled objects"):
        load(tmp_path / "t.npz")
    with pytest.raises(InputError, match="a pickle"):
        read(pickle.dumps(frame()))


@pytest.mark.parametrize(
    "arguments",
    [
        (frame(),),
        (frame().convert_dtypes(),),
        (frame().convert_dtypes(dtype_backend="pyarrow"),),
        (frame().astype(str),),
        (frame().astype(object),),
        (frame().astype({"y": "category"}),),
        (frame().astype({"y": "boolean"}),),
        (frame().to_records(index=False),),
        (frame().to_numpy(),),
        (frame()[["a", "b"]], frame()["y"]),
        (frame()[["a", "b"]], frame()[["y"]]),
        (X, Y),
        (np.asfortranarray(X, dtype=np.float32), np.array(Y, dtype=bool)[:, None]),
        (scipy.sparse.csr_matrix(X), Y),
        (scipy.sparse.coo_array(frame().to_numpy()),),
    ],
)
def test_objects(arguments):
    assert_clean(load(*arguments))


def test_the_callers_array_is_left_alone():
    mine = np.array(X)
    assert not np.shares_memory(load(mine, Y).X, mine)
    load(mine, Y, standardize=True)
    assert mine.tolist() == X


def test_masked_values_are_missing():
    with pytest.warns(InputWarning, match="dropped 1 row"):
        assert_clean(load(np.ma.masked_equal([*X, [-999, 1]], -999), [*Y, 0]))


@pytest.mark.parametrize(
    "values",
    [
        pd.date_range("2024-01-01", periods=4, tz="UTC"),
        [datetime.date(2024, 1, 1)] * 4,
        [[1], [2], [3], [4]],
        [1j, 2j, 3j, 4j],
    ],
)
def test_columns_that_are_no_features(values):
    with pytest.warns(InputWarning, match="'extra' holds .* left out"):
        assert_clean(load(frame().assign(extra=values), target="y"))


def test_categories_keep_their_order():
    size = pd.Categorical([10, 2, 30, 10], categories=[30, 10, 5, 2])
    data = load(pd.DataFrame({"size": size, "y": Y}))
    assert (data.features, data.X.tolist()) == (("size=10", "size=2"), [[1, 0], [0, 1], [0, 0], [1, 0]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y[:3]), r"4 rows but y has shape \(3,\)"),
        ((Y, Y), "reshape"),
        (([[1, 2], [3]],), "rectangular"),
        ((None,), "type NoneType"),
        ((np.empty((0, 3)),), "no rows"),
        ((frame(), "y"), "target='y'"),
        ((frame(), frame()["y"]), "also a column"),
        ((frame()[["a"]], frame()["y"][::-1]), "different indexes"),
        (("diabetes", Y), "y goes with features in memory"),
        (([[1, 0], [np.inf, 1]],), r"row 1 \(from 0\), column 'x0'"),
    ],
)
def test_refused_objects(arguments, message):
    with pytest.raises(InputError, match=message):
        load(*arguments)


def test_arrays_need_no_heavy_import():
    code = (
        "import sys, gradnoise.datasets as d; d.load([[1.0], [2.0]], [0, 1]); d.synthetic(5, 2);"
        "assert not {'pandas', 'scipy', 'sklearn', 'pyarrow', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_libsvm_indices_may_come_in_any_order(read):
    assert read("1 3:0.5 1:2 # a note\n0 2:4 1:-1\n1 1:3\n", "data").X.tolist() == [
        [2, 0, 0.5],
        [-1, 4, 0],
        [3, 0, 0],
    ]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata(tmp_path, version):
    labels = {"y": {0: "no", 1: "yes"}}
    frame().to_stata(path := tmp_path / "data", write_index=False, version=version, value_labels=labels)
    data = load(path)
    assert_clean(data)
    assert (data.features, data.positive) == (("a", "b"), "yes")
    for length in (20, 200, path.stat().st_size // 2):
        (tmp_path / "cut").write_bytes(path.read_bytes()[:length])
        with pytest.raises(InputError, match="damaged"):
            load(tmp_path / "cut")


def test_a_stata_measurement_with_one_labelled_code_does_not_become_categories(tmp_path):
    ages = pd.DataFrame({"age": [31, 45, 99, 52], "y": Y})
    ages.to_stata(tmp_path / "t.dta", write_index=False, value_labels={"age": {99: "refused"}})
    with pytest.raises(InputError, match="column 'age': 'refused' is not a number"):
        load(tmp_path / "t.dta")


def save_xls(path, rows):
    book = xlwt.Workbook()
    hidden, sheet = book.add_sheet("Old"), book.add_sheet("Data")
    hidden.visibility = 1
    for i, row in enumerate(rows):
        for j, value in enumerate(row):
            hidden.write(i, j, 7)
            sheet.write(i, j, value)
    book.save(path)


def save_ods(path, rows):
    pd.DataFrame(rows).to_excel(path, engine="odf", header=False, index=False)


@pytest.mark.parametrize("save", [save_xls, save_ods])
def test_xls_and_ods(tmp_path, save):
    rows = [["Trial export", None, None], [None] * 3, ["a", "b", "y"], *frame().to_numpy().tolist()]
    save(path := tmp_path / "data", rows)
    data = load(path)
    assert_clean(data)
    assert data.features == ("a", "b")
    save(path, [*rows, [1, "2.S", 0]])
    with pytest.raises(InputError, match=r"row 8, column 'b': '2\.S'"):
        load(path)
    whole = path.read_bytes()
    for length in (100, 600, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged"):
            load(path)
