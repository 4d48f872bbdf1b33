"""The options with which a user overrules what a reader would work out from a file."""

import io
from dataclasses import dataclass
from numbers import Integral

from .errors import InputError, option
from .messages import warn

SPACE = " "  # As a separator, it stands for any run of spaces and tabs.
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": SPACE, "comma": ",", "semicolon": ";"}
_SEPARATOR_CHARACTERS = frozenset("\t ,;|:~^!@$%&*/\\=")


@dataclass(frozen=True)
class FileOptions:
    """These say how a file is written, as `load` describes. The reader works out any that is None."""

    separator: str | None = None
    encoding: str | None = None
    header: int | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and self.delimiter not in _SEPARATOR_CHARACTERS:
            raise InputError(
                f"{option('separator')} must be tab, space, comma, semicolon or one of the characters "
                f"{''.join(sorted(_SEPARATOR_CHARACTERS)).strip()}, not {self.separator!r}."
            )
        try:
            io.TextIOWrapper(io.BytesIO(), encoding="utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"Unknown encoding {self.encoding!r}. Give {option('encoding')} a name that Python knows, "
                "such as utf-8, utf-16, windows-1252 or shift-jis."
            ) from None
        header = 0 if self.header is None else self.header
        if isinstance(header, bool) or not isinstance(header, Integral) or header < 0:
            raise InputError(
                f"{option('header')} must be the number of the header's line, counted from 1, or 0 if there "
                f"is no header, not {header!r}."
            )

    @property
    def delimiter(self) -> str | None:
        """This is the character that `separator` names."""
        text = str(self.separator)
        return None if self.separator is None else _SEPARATOR_NAMES.get(text.lower(), text)

    @property
    def separator_name(self) -> str | None:
        """This is the one spelling of the separator under which results are stored and compared."""
        return next((name for name, x in _SEPARATOR_NAMES.items() if x == self.delimiter), self.separator)

    def warn_of_idle(self, source: str, *used: str) -> None:
        """Warn of each option that is set, but is not among those `used` for this kind of source."""
        for name, value in vars(self).items():
            if value is not None and name not in used:
                warn(f"{option(name)} has no effect on {source}.")
