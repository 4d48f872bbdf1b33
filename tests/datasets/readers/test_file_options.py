"""`separator`, `encoding` and `header` overrule what would be worked out, and settle a doubtful file."""

import numpy as np
import pandas as pd
import pytest

from gradnoise.datasets import InputError, InputWarning, load

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")

X = [[1.5, 20], [-0.25, 31.5], [2, 0], [0.75, 12.25], [-1, 44]]
BODY = "1.5,20,1\n-0.25,31.5,0\n2,0,1\n0.75,12.25,0\n-1,44,0\n"
TABLE = "dose,age,cured\n" + BODY


@pytest.mark.parametrize(
    ("separator", "written"),
    [
        *((name, "\t") for name in ("tab", "TAB", "\t", r"\t")),
        *(("space", "  \t"), (" ", " "), ("semicolon", ";"), (";", ";"), ("comma", ","), (":", ":")),
    ],
)
def test_separator(read, separator, written):
    data = read(TABLE.replace(",", written), separator=separator)
    assert (data.features, data.X.tolist()) == (("dose", "age"), X)


def test_a_separator_overrules_one_that_also_fits(read):
    text = "1;u,0.5,1\n2;v,1.5,0\n1;u,2.5,1\n2;v,3.5,1\n"
    assert read(text, separator="comma").X.tolist() == [[0, 0.5], [1, 1.5], [0, 2.5], [1, 3.5]]


def test_a_separator_says_that_the_file_is_not_libsvm(read):
    with pytest.warns(InputWarning, match="dates or times"):
        data = read("1.5 10:30 11:45 12:15 0\n2.5 10:35 11:50 12:20 1\n", separator="space")
    assert data.X.tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize(("encoding", "shown"), [("koi8-r", "koi8-r"), ("utf-8", None), ("UTF16", "UTF-16")])
def test_encoding(read, encoding, shown):
    data = read(TABLE.replace("age", "возраст").encode(encoding), encoding=encoding)
    assert (data.features, data.encoding) == (("dose", "возраст"), shown)


def test_a_byte_order_mark_is_no_part_of_a_name(read):
    assert read(TABLE.encode("utf-8-sig"), encoding="utf-8").features == ("dose", "age")


@pytest.mark.parametrize(
    ("text", "refusal", "header", "names"),
    [
        ("Trial,spring,north\n" + TABLE, "as in header=2", 2, ("dose", "age")),
        ("400.5,410.5,420.5\n" + BODY, "header=1 if it is the header", 1, ("400.5", "410.5")),
        ("400,410,cured\n" + BODY, "give its line with `header`", 1, ("400", "410")),
        ("Trial,spring\n" * 500 + "\n" + TABLE, "`header`", 502, ("dose", "age")),
    ],
)
def test_header_settles_a_file_that_is_refused(read, text, refusal, header, names):
    with pytest.raises(InputError, match=refusal):
        read(text)
    data = read(text, header=header)
    assert (data.features, data.X.tolist()) == (names, X)


def test_header_0_makes_the_first_row_data(read):
    data = read("0,1,2\n" + BODY, header=0)
    assert (data.features, data.X.tolist()) == (("x0", "x1"), [[0, 1], *X])
    assert len(read("a,w,no\nb,u,yes\na,v,yes\nb,v,no\n", header=0).y) == 4


def test_a_given_header_may_be_a_comment_or_lie_above_units(read):
    assert read("# " + TABLE, header=1).features == ("dose", "age")
    with pytest.warns(InputWarning, match="line 2 .* skipped"):
        assert read("dose,age,cured\ng,s,m\n" + BODY, header=1).X.tolist() == X


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_header_is_the_row_of_a_spreadsheet(tmp_path, suffix):
    rows = [["Trial", "spring", "north"], [2019, 5, "cured"], *([*x, k % 2] for k, x in enumerate(X))]
    pd.DataFrame(rows).to_excel(path := tmp_path / f"t.{suffix}", header=False, index=False, startrow=2)
    data = load(path, header=4)
    assert (data.features, data.X.tolist()) == (("2019", "5"), X)
    with pytest.raises(InputError, match="line 10 is past the last row"):
        load(path, header=10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"separator": bad}, "`separator` must be tab, space") for bad in ("", "tabs", ",,", '"', ".", 9)),
        *(({"encoding": bad}, "Unknown encoding") for bad in ("utf-9", "base64", "", 8)),
        *(({"header": bad}, "counted from 1, or 0 if") for bad in (-1, True, False, "2", 1.5)),
        ({"separator": "tab"}, "no rows of two or more fields.*`separator`"),
        ({"encoding": "utf-8"}, "it is not all in UTF-8.*`encoding`"),
        ({"encoding": "utf-16"}, "it is not all in UTF-16"),
        ({"header": 1}, "line 1: the header has 1 field"),
        ({"header": 2}, "line 2 is empty, and the next row is on line 3"),
        ({"header": 8}, "no rows of data below line 8"),
        ({"header": 9}, "line 9 is past the last row"),
        ({"header": 0}, "line 1: the line has 1 field, not 3"),
    ],
)
def test_bad_values(read, options, message):
    with pytest.raises(InputError, match=message):
        read(f"Größe\n\n{TABLE}".encode("cp1252"), **options)


def test_an_option_that_does_not_apply_is_named(tmp_path, read):
    np.save(tmp_path / "t.npy", X)
    for source in (tmp_path / "t.npy", X, "diabetes"):
        with pytest.warns(InputWarning, match="`separator` has no effect"):
            load(source, separator=";", standardize=True)
    with pytest.warns(InputWarning, match="`header` has no effect"):
        assert len(read("1 1:1\n0 1:2\n1 1:3\n", header=2).y) == 3
