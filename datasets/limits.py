"""How large a data set may be. Readers check these before they allocate."""

from .errors import InputError

MAX_ROWS = 20_000_000
MAX_FEATURES = 8_192  # One d × d matrix of float64 is then 512 MiB, and a dense family needs several.
MAX_VALUES = 250_000_000  # Rows × features: 2 GB as float64.
MAX_BYTES = 8_000_000_000  # A file after decompression: room for 32 characters a value.
MAX_LINE_CHARACTERS = 4_000_000


def check_size(rows: int, features: int, what: str, remedy: str = "") -> None:
    """Refuse `rows` × `features` if it is past a limit. `what` is the subject of the message."""
    if features > MAX_FEATURES:
        cause = f"{features:,} features; the limit is {MAX_FEATURES:,}"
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


def check_bytes(size: int, what: str) -> None:
    """Refuse content that is too large once unpacked."""
    if size > MAX_BYTES:
        raise InputError(
            f"{what} holds more than {MAX_BYTES:,} bytes uncompressed, which is the limit. "
            "Use a sample of the rows."
        )
