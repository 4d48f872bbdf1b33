"""Encodings and line ends, in short files and across the blocks of long ones."""

import pytest

from gradnoise.datasets import InputError, InputWarning
from gradnoise.datasets.readers import text

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ASCII_ROWS = "x,town,y\r\n" + "1.5,Bern,0\r\n2.25,Bern,1\r\n" * 200


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1024)


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize("name", ["x", "Größe", "µg/m²", "€"])
def test_a_short_file(read, encoding, name):
    data = read(f"{name};y\r\n1,5;0\r\n3;1\r\n".encode(encoding))
    assert (data.features, data.X.tolist()) == ((name,), [[1.5], [3]])


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("name", ["体重一", "😀"])
def test_characters_beyond_windows_1252(read, encoding, name):
    assert read(f"{name},y\n1,0\n3,1\n".encode(encoding)).features == (name,)


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_the_only_accent_comes_in_the_last_block(read, small_blocks, encoding):
    data = read(f"{ASCII_ROWS}3.5,Zürich,1".encode(encoding))
    assert (data.features, data.X[-1].tolist(), len(data.y)) == (("x", "town=Zürich"), [3.5, 1], 401)


@pytest.mark.parametrize("encoding", UNICODE)
def test_a_block_may_end_anywhere_in_a_row(read, small_blocks, encoding):
    for padding in range(20):
        rows = f"x{'x' * padding},town,y\r\n" + "1.5,東京😀,0\r\n2.5,Bern,1\r\n" * 100
        assert read(rows.encode(encoding)).features[1:] == ("town=東京😀",)
        with pytest.raises(InputError, match="line 202, column"):
            read(f"{rows}oops,Bern,1\r\n".encode(encoding))


@pytest.mark.parametrize(
    ("encoding", "shown", "words"),
    [
        ("cp1250", "Windows-1250", "miejscowość Łódź Poznań"),
        ("cp1250", "Windows-1250", "płeć a b"),
        ("cp1250", "Windows-1250", "stan żywy martwy"),
        ("cp1252", "Windows-1252", "¿cuándo? ¿qué? m³/h"),
        ("cp1250", "Windows-1250", "město Plzeň Třebíč"),
        ("cp1251", "Windows-1251", "город Казань Москва"),
        ("cp1253", "Windows-1253", "πόλη Αθήνα Πάτρα"),
        ("cp1254", "Windows-1254", "şehir Aydın Muğla"),
        ("shift_jis", "Shift JIS", "都市 大阪 東京"),
        ("gbk", "GB 18030", "城市 上海 北京"),
        ("cp1252", "Windows-1252", "año León Málaga"),
        ("cp1252", "Windows-1252", "død Næstved Tromsø"),
        ("utf-16", "UTF-16", "town Bern Zürich"),
        ("utf-8-sig", None, "miejscowość Łódź Poznań"),
    ],
)
def test_a_code_page_gives_its_own_letters_and_is_named(read, encoding, shown, words):
    name, *levels = words.split()
    rows = "".join(f"{k / 700:.4f},{levels[k % 2]},{k % 3 % 2}\n" for k in range(2000))
    data = read(f"x,{name},y\n{rows}".encode(encoding))
    assert data.features[1] in [f"{name}={level}" for level in levels]
    assert data.describe().endswith(f", read as {shown}" if shown else "class '1'")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("label", ["°C", "½", "£", "ÇÃO"])
def test_symbols_that_would_be_odd_in_prose_are_read_as_written(read, encoding, label):
    data = read(f"a;g;y\n1;A;0\n2;{label};1\n3;A;1\n".encode(encoding))
    assert data.features == ("a", f"g={label}")


@pytest.mark.parametrize("name", ["µg/m³", "ÄÖÜ"])
def test_a_doubtful_encoding_is_announced_and_can_be_overruled(read, recwarn, name):
    content = f"{name};y\n1;0\n3;1\n".encode("cp1252")
    data = read(content, encoding="windows-1252")
    assert (data.features, data.encoding, recwarn.list) == ((name,), "Windows-1252", [])
    with pytest.warns(InputWarning, match="too few words .* encoding='windows-1252'"):
        assert read(content).X.tolist() == [[1], [3]]
