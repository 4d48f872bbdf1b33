"""Recognising numbers, missing values and dates in the text of a cell."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset(
    ["", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null", "\\N"]
)
# These are ordinary levels in a column of text.
MISSING_AMONG_NUMBERS = frozenset(["none", "missing", "n.a.", "n/a", "na", "null", "-", "--", "–", "—", "."])

# The names that people give to a column that only labels the rows.
ROW_LABEL = re.compile(r"(?i:id|index|idx|row|rownames?|obs|no\.?|nr\.?|#|.*[ _.]id)|.*[a-z](?:Id|ID)")

OTHER_MARK = {".": ",", ",": "."}
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "－": "-", "．": ".", "’": "'", "\u2009": " "})
_INVISIBLE = str.maketrans({"\ufeff": None, "\u200b": None, "\xa0": " ", "\u202f": " "})
_FORTRAN_EXPONENT = re.compile(r"[dD](?=[-+])")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} '])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d+)?")
    for mark, other in OTHER_MARK.items()
}

_DAMAGED_NUMBER = re.compile(r"\W*\d[\d\W]*[^\W\d]?[\d\W]*|#[A-Z/0]+[!?]")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°µ€$£].*|[kMGcmn]?(?:[gmlsAVWJNKL]|Pa|Hz|Wh|mol|cal|bar)|mmHg|dB|deg|rad|ppm|lbs?"
    r"|ft|in|min|sec|h|hrs?|yrs?|USD|EUR|(?i:year|month|day|hour|minute|second)s"
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = "|".join(
    [
        r"\d{4}([-/.])\d\d?\1\d\d?",
        r"\d\d?([-/.]) ?\d\d?\2 ?(?:\d{4}|\d\d)",
        r"(?:19|20)\d\d[-/](?:0\d|1[012])",
        r"\d\d?/(?:19|20)\d\d",
        r"\d{4}年\d\d?月\d\d?日",
        rf"\d\d?(?:st|nd|rd|th|\.)?[- ]?{_MONTH}(?:,?[- ]?\d{{2,4}})?",
        rf"{_MONTH}[- ]\d\d?(?:st|nd|rd|th)?(?:,? \d{{4}})?",
        rf"{_MONTH}[- ]\d{{4}}",
    ]
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[-+]\d\d:?\d\d)?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{_DAY})(?:,?[ t]{_TIME})?|{_TIME}", re.I
)


def normalize(text: str) -> str:
    """The text in Unicode's NFC form, without invisible characters or surrounding spaces."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


def plain_number(text: str, decimal: str) -> float | None:
    """The value of a number without thousands separators, or None."""
    text = text.translate(_TYPOGRAPHY)
    if OTHER_MARK[decimal] in text or "_" in text:
        return None
    try:
        value = float(_FORTRAN_EXPONENT.sub("e", text.replace(decimal, ".")))
    except ValueError:
        return None
    return None if math.isnan(value) else value


def read_number(text: str, decimal: str) -> float | None:
    """The value of a number that may have thousands separators, or None."""
    text = text.translate(_TYPOGRAPHY)
    if grouped := _GROUPED[decimal].fullmatch(text):
        text = text.replace(grouped[1], "")
    return plain_number(text, decimal)


def any_number(text: str) -> float | None:
    """The value with a decimal point, or else with a decimal comma, for use before the mark is known."""
    value = read_number(text, ".")
    return read_number(text, ",") if value is None else value


def is_number(text: str) -> bool:
    return any_number(text) is not None


def is_nearly_number(text: str) -> bool:
    """Say whether the text is a number, one with a typing error, or a spreadsheet's error such as #NUM!."""
    return is_number(text) or _DAMAGED_NUMBER.fullmatch(text) is not None


def is_unit(text: str) -> bool:
    return _UNIT.fullmatch(text) is not None


def is_missing(text: str) -> bool:
    """Whether the text would be a missing value in a column of numbers."""
    return text in MISSING or text.lower() in MISSING_AMONG_NUMBERS


def is_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def required_decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most cells require. 1,234 and 12 require neither; 1,5 and 0,234 need a comma."""
    votes = 0
    for cell in cells:
        if "," in cell or "." in cell:
            votes += (read_number(cell, ",") is not None) - (read_number(cell, ".") is not None)
    return None if votes == 0 else "," if votes > 0 else "."


def format_number(value: float) -> str:
    """A number as a label: 2, not 2.0."""
    return repr(float(value)).removesuffix(".0")
