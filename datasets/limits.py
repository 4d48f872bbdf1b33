"""How large a data set may be. Readers check these before they allocate."""

from .errors import InputError

MAX_ROWS = 20_000_000
MAX_FEATURES = 8_192  # In a table, whose columns are examined one by one.
MAX_MATRIX_FEATURES = 10_000_000  # In a matrix of numbers, dense or sparse.
MAX_VALUES = 250_000_000  # Rows × features, 2 GB as float64; or those that a sparse matrix stores, 3 GB.
MAX_BYTES = 8_000_000_000  # A file after decompression: room for 32 characters a value.
MAX_LINE_CHARACTERS = 4_000_000


def check_size(
    rows: int, features: int, what: str, remedy: str = "", most_features: int = MAX_FEATURES
) -> None:
    """Refuse `rows` × `features` if it is past a limit. `what` is the subject of the message."""
    if features > most_features:
        cause = f"{features:,} features; the limit is {most_features:,}"
        usual = "Keep fewer features."
    elif rows > MAX_ROWS:
        cause = f"at least {rows:,} rows; the limit is {MAX_ROWS:,}"
        usual = "Use a sample of the rows."
    elif rows * features > MAX_VALUES:
        cause = f"at least {rows:,} rows × {features:,} features; the limit is {MAX_VALUES:,} values"
        usual = "Use a sample of the rows, or fewer features."
    else:
        return
    raise InputError(f"{what} has {cause}. {remedy or usual}")


def check_array_size(rows: int, features: int, what: str, numeric: bool) -> None:
    """Refuse a dense array that is past a limit. One that does not hold numbers is read as a table."""
    check_size(rows, features, what, most_features=MAX_MATRIX_FEATURES if numeric else MAX_FEATURES)


def check_sparse_size(rows: int, features: int, stored: int, what: str) -> None:
    """Refuse a sparse matrix that is past a limit. Only the values that it stores count."""
    check_size(0, features, what, most_features=MAX_MATRIX_FEATURES)
    check_size(rows, 0, what)
    if stored > MAX_VALUES:
        raise InputError(
            f"{what} stores at least {stored:,} values; the limit is {MAX_VALUES:,}. "
            "Use a sample of the rows, or fewer features."
        )


def check_bytes(size: int, what: str) -> None:
    """Refuse content that is too large once unpacked."""
    if size > MAX_BYTES:
        raise InputError(
            f"{what} holds more than {MAX_BYTES:,} bytes uncompressed, which is the limit. "
            "Use a sample of the rows."
        )
