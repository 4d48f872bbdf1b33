"""Delimited text: how a file was saved makes no difference, and what is broken is refused."""

import bz2
import gzip
import io
import itertools
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gradnoise.datasets import InputError, InputWarning, load
from gradnoise.datasets.readers import delimited

pytestmark = pytest.mark.filterwarnings("error::gradnoise.datasets.InputWarning")

INPUTS = Path(__file__).parents[1] / "inputs"
X = [[1.5, 20.0], [-0.25, 31.5], [2.0, 0.0], [0.75, 12.25], [-1.0, 44.0], [0.0, 8.5]]
Y = [1, 0, 1, 0, 0, 1]
CLEAN = (INPUTS / "clean.csv").read_text()
HEADER, BODY = CLEAN.split("\n", 1)


def assert_clean(data):
    assert (data.X.tolist(), data.y.tolist(), data.model) == (X, Y, "logistic")


def each_row(change):
    return "".join(change(k, line) + "\n" for k, line in enumerate(BODY.splitlines()))


@pytest.mark.parametrize(
    ("file", "features", "target", "positive"),
    [
        ("clean.csv", ("dose", "age"), "cured", "1"),
        ("excel-european.csv", ("Dosis", "Größe"), "Geheilt", "ja"),
        ("titled.csv", ("dose", "age"), "cured", "Yes"),
        ("no-header.data", ("x0", "x1"), "x2", "2"),
        ("r-table.txt", ("dose", "age"), "cured", "True"),
        ("pandas-index.csv", ("dose", "age"), "cured", "1"),
        ("sparse.libsvm", ("x0", "x1"), "label", "1"),
    ],
)
def test_samples(file, features, target, positive):
    data = load(INPUTS / file)
    assert_clean(data)
    assert (data.name, data.features, data.target, data.positive) == (file, features, target, positive)


def test_missing_rows_are_counted():
    with pytest.warns(InputWarning, match="dropped 3 rows of 9 .* line 8") as caught:
        assert_clean(load(INPUTS / "missing.csv"))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("typo.csv", r"line 5, column 'age': '12\.2S'"),
        ("three-classes.csv", r"3 classes \('better', 'same', 'worse'\), but only two are supported"),
    ],
)
def test_refused_samples(file, message):
    with pytest.raises(InputError, match=message):
        load(INPUTS / file)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", "   ", ", "])
@pytest.mark.parametrize("decimal", ".,")
def test_every_combination_of_form(read, separator, decimal):
    for quote, title, header, index in itertools.product([False, True], repeat=4):
        if index and (not header or (separator.strip(" ") == "" and not quote)):
            continue
        rows = [line.replace(",", "@").replace(".", decimal).split("@") for line in CLEAN.splitlines()]
        rows = [[str(k - 1) if k else "", *row] if index else row for k, row in enumerate(rows)]
        mark = '"' if quote or decimal in separator else ""
        written = rows if header else rows[1:]
        text = "".join(separator.join(mark + c + mark for c in row) + "\n" for row in written)
        data = read(f"Results\n\n{text}" if title else text)
        assert_clean(data)
        assert data.features == (("dose", "age") if header else ("x0", "x1"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(read, encoding, newline):
    data = read(CLEAN.replace("age", "âge €").replace("\n", newline).encode(encoding))
    assert_clean(data)
    assert data.features == ("dose", "âge €")


@pytest.mark.parametrize(
    "text",
    [
        "sep=,\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        "Export,,\nRows,6,\nBy,Ann,\n,,\n" + CLEAN,
        "Inputs,,Outcome\n" + CLEAN,
        "seed trial, spring\ndepth(cm), #sown, #grown\n" + CLEAN.replace(",", " "),
        '"dose" "age" "cured"\n' + each_row(lambda k, line: f'"{k * k}" ' + line.replace(",", " ")),
        "# made today\n# " + CLEAN,
        "#" + CLEAN.replace("2.0,0.0", "# a remark, of sorts\n2.0,0.0"),
        CLEAN.replace("\n", ",\n"),
        HEADER + "\n" + BODY.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("-", "−").replace("20.0", "2E+01").replace("44", "４４"),
        HEADER + "\n" + each_row(lambda k, line: f"r{k},{line}"),
        "Unnamed: 0," + HEADER + "\n" + each_row(lambda k, line: f"{k * 7},{line}"),
        "".join(f"| {line.replace(',', ' | ')} |\n" for line in [HEADER, "---,---,---", *BODY.split()]),
    ],
)
def test_decoration(read, text):
    data = read(text)
    assert_clean(data)
    assert data.features == ("dose", "age")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\nmg,years,\n{BODY}", "line 2 .* skipped"),
        (f"{HEADER}\nmg/kg,years,flag\n{BODY}", "line 2 .* skipped"),
        *(
            (f"{HEADER}\n{units}\n{BODY}", "skipped")
            for units in ("s,N,Pa", "\nyr,mmHg,lb", "float,float,int")
        ),
        ("0,1,2\n" + BODY, "line 1 .* read as the header"),
        ("2019,2020,cured\n" + BODY, "line 1 .* read as the header"),
        ("first dose in mg  age  cured\n" + BODY.replace(",", " "), "does not fit 3 columns"),
        (each_row(lambda k, line: f"{k},{line}"), "'x0' numbers the rows"),
        (f"id,{HEADER}\n" + each_row(lambda k, line: f"{k + 100},{line}"), "'id' numbers the rows"),
        (f",{HEADER}\n" + each_row(lambda k, line: f"p{k},{line}") + "Total,3,116.25,3\n", "summary"),
        (CLEAN.replace("age", ""), "called 'x1'"),
        (CLEAN.replace("age", "dose"), r"called 'dose \(2\)'"),
    ],
)
def test_assumptions_are_announced(read, text, message):
    with pytest.warns(InputWarning, match=message):
        assert_clean(read(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        *(
            (
                header + "\n" + each_row(lambda k, line, label=label: f"{label(k)},{line}"),
                "header has 3 fields but",
            )
            for header, label in [
                (HEADER, lambda k: k * k),
                (HEADER, lambda k: 2001 + k),
                (HEADER, lambda k: "abcdef"[k]),
                ("id,dose,age", lambda k: k + 1),
                ("week,dose,age", lambda k: k + 1),
                ('"name","dose","age"', lambda k: f'"p{k * k}"'),
                ("day,dose,age cured", lambda k: k + 1),
            ]
        ),
        (
            "year\tstaff sales\n2001\t40\t812\n2002\t43\t790\n2003\t47\t955\n",
            "line 1: the header has 2 fields",
        ),
        (
            "Seed trial results\n" + CLEAN.replace(",", " "),
            "either line 1 .* or line 2 .* could be the header",
        ),
        ('"weight","staff"\n"61","58","985"\n"72","52","974"\n"65","45","858"\n', "header has 2 fields"),
        ("Trial,spring,north\n" + CLEAN, "either line 1 .* or line 2 .* could be the header"),
        ("400.5,410.5,420.5\n" + BODY, "line 1 .* could be the header or a row of data"),
        ("a,w,maybe\nb,u,yes\na,v,yes\nb,v,no\n", "line 1 .* could be the header or a row of data"),
        ("a;y\n1.234;0\n987;1\n2.500;1\n", "could be a decimal mark or a thousands separator"),
        ("y\n1\n2\n", "two or more fields"),
        (CLEAN + "1,2\n", "line 8: .* 2 fields, not 3; it ends before column 'cured'"),
        (CLEAN + "1,2,0,4\n", "line 8: .* '4' is past the last column"),
        (CLEAN + '1,2,"0\n1,2,1\n', "line 8: a quote is not closed"),
        (CLEAN + CLEAN, "line 8, column 'cured'"),
        (CLEAN.replace(".", ","), "line 1: the header has 3 fields but the rows have 5"),
        (CLEAN.replace("1.5,20", "#DIV/0!,20"), "line 2, column 'dose': '#DIV/0!'"),
        (CLEAN.replace("44.0", "1e999"), "line 6, column 'age': the value is infinite"),
        (CLEAN.replace("44.0", '"44,5"'), "line 6, column 'age': '44,5'"),
        (BODY.replace("20.0", "2O.0"), "line 1, column 'x1': '2O.0'"),
        (BODY.replace("20.0", "twenty"), "line 1, column 'x1': 'twenty'"),
        ("1.5,20\n" + BODY, "line 1: .* 2 fields"),
        ('a,y\n"1,234",0\n"2,500",1\n12,1\n', "line 2, column 'a': '1,234' could be 1234 or 1.234"),
        ("a,y\n5%,0\n7%,1\n5%,1\n", "line 2, column 'a': '5%' looks like a quantity"),
        ('[{"a": 1, "y": 0}]', "JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "binary data"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "damaged or password-protected workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut short"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        'a,y\n"1,234.5",0\n"2,000",1\n12,1\n',
        "a;y\n1.234,5;0\n2.000;1\n12;1\n",
        "a;y\n1 234,5;0\n2\u202f000;1\n12;1\n",
        "a;y\n1'234.5;0\n2'000;1\n12;1\n",
    ],
)
def test_thousands_separators(read, text):
    assert read(text).X.tolist() == [[1234.5], [2000], [12]]


def test_other_columns_settle_an_ambiguous_mark(read):
    with pytest.warns(InputWarning, match=r"'1\.234' is read as 1234"):
        assert read("a;b;y\n1.234;50,5;0\n987;70,5;1\n").X.tolist() == [[1234, 50.5], [987, 70.5]]


@pytest.mark.parametrize(
    "names", [("# of visits", "age"), ("# Of Visits", "age"), ("#sown", "#grown"), ("# sown", "# grown")]
)
def test_a_hash_may_belong_to_the_first_name(read, names):
    data = read(",".join(names) + ",cured\n" + BODY)
    assert_clean(data)
    assert data.features == names


@pytest.mark.parametrize("title", ["Year,2020,\n\n", "Trial 3, spring 2020\n", "Rows,6\nBy,Ann\n"])
def test_a_number_in_a_title_is_not_data(read, title):
    data = read(f"{title}group,dose,cured\nu,1.5,no\nv,2.5,yes\nu,0.5,yes\n")
    assert (data.features, data.X.tolist()) == (("group=v", "dose"), [[0, 1.5], [1, 2.5], [0, 0.5]])


def test_arff_is_a_table_without_header(read):
    assert_clean(read("% A trial\n@relation t\n@attribute y {0,1}\n@data\n" + BODY))


def test_a_table_of_text_with_and_without_header(read):
    body = "a,u,no\nb,u,yes\na,v,yes\nb,v,no\n"
    for text, features in (("p,q,r\n" + body, ("p=b", "q=v")), (body, ("x0=b", "x1=v"))):
        data = read(text)
        assert (data.features, data.X.tolist()) == (features, [[0, 0], [1, 0], [0, 1], [1, 1]])


def test_text_may_hold_other_separators(read):
    data = read("g\tx\ty\nGroup 1, a\t1.5\t0\nGroup 2, b\t2.5\t1\nGroup 1, a\t3.5\t1\n")
    assert (data.features, data.X.tolist()) == (("g=Group 2, b", "x"), [[0, 1.5], [1, 2.5], [0, 3.5]])


def test_line_numbers_count_blank_lines_and_quoted_breaks(read):
    with pytest.raises(InputError, match="line 8, column 'x'"):
        read('Title\n\ng,x,y\n"two\nlines",1.5,0\n\nb,2.5,1\nb,3.S,1\n')


def test_what_first_appears_in_a_later_block(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_ROWS", 300)
    start = "a;g;y\n" + "4;u;0\n2;u;1\n" * 400
    data = read((start + "2,5;é;1\n").encode("cp1252"))
    assert (data.features, data.X[-2:].tolist()) == (("a", "g=é"), [[2, 0], [2.5, 1]])
    with pytest.raises(InputError, match="line 802, column 'a': 'x'"):
        read(start + "x;u;1\n")


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inner.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zipped])
@pytest.mark.parametrize("file", ["excel-european.csv", "sparse.libsvm"])
def test_compression_is_told_by_content(read, compress, file):
    assert_clean(read(compress((INPUTS / file).read_bytes()), "data"))


def test_savetxt_round_trip(tmp_path):
    table = np.random.default_rng(0).standard_normal((5000, 4))
    np.savetxt(tmp_path / "t.txt", table, header="a b c y")
    data = load(tmp_path / "t.txt")
    assert_allclose(np.column_stack([data.X, data.y]), table, rtol=1e-15)
    assert (data.features, data.model) == (("a", "b", "c"), "linear")


def test_names_stay_text(read):
    data = read("<script>,$x_1^$,=1+1\n" + BODY)
    assert (data.features, data.target) == (("<script>", "$x_1^$"), "=1+1")
    assert_array_equal(data.X, X)


def test_comments_that_could_be_rows_are_counted(read):
    text = "room,x,y\n# 1,0.5,1.5\nEast,1.5,2.5\n# checked, by, hand\n# 2,2.5,0.5\nWest,0.25,4\nEast,3,1\n"
    with pytest.warns(InputWarning, match="leaves out 2 lines that could be data, from line 2"):
        assert len(read(text).y) == 3
    assert len(read(text.replace("# 1", '"# 1"').replace("# 2", '"# 1"')).y) == 5
