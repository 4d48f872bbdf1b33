"""What every reader returns: named columns of numbers and text, not yet interpreted."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..dataset import Array, Matrix
from ..errors import InputError
from ..messages import quoted
from ..sparse import is_sparse
from .cells import MISSING, format_number, normalize, plain_number

Mask = NDArray[np.bool_]
Codes = NDArray[np.int32]
Positions = NDArray[np.intp]


@dataclass(eq=False)
class Column:
    """One column. Each cell is a number, a piece of text, or missing.

    Attributes:
        name: Empty when the source gives none.
        numbers: NaN where the cell is text or missing.
        codes: Positions in `levels`, and -1 where the cell is not text. None when no cell is.
        levels: The distinct pieces of text.
        kind: The type that the source declares, or "cells" if it must be inferred from the values.
        has_decimal_mark: Whether any of `numbers` was written with a decimal mark.
    """

    name: str
    numbers: Array
    codes: Codes | None = None
    levels: list[str] = field(default_factory=list)
    kind: Literal["cells", "categories", "dates", "objects"] = "cells"
    has_decimal_mark: bool = False

    def is_empty(self) -> bool:
        return self.kind == "cells" and self.codes is None and bool(np.isnan(self.numbers).all())

    def as_text(self) -> tuple[Codes, list[str]]:
        """The column's codes and levels when each distinct number counts as a level too."""
        codes = np.full(len(self.numbers), -1, np.int32) if self.codes is None else self.codes.copy()
        numeric = ~np.isnan(self.numbers)
        values, positions = np.unique(self.numbers[numeric], return_inverse=True)
        codes[numeric] = len(self.levels) + positions
        return codes, self.levels + [format_number(value) for value in values]


@dataclass(eq=False)
class Block:
    """Columns of numbers that stay together as one matrix, so that each costs no more than its name.

    Attributes:
        values: A dense array or a canonical sparse one, with NaN where a cell is missing. It is only read.
    """

    values: Matrix = field(default_factory=lambda: np.empty((0, 0)))
    names: Sequence[str] = ()

    def column(self, position: int) -> Column:
        part = self.values[:, position : position + 1]
        numbers = part.toarray() if is_sparse(part) else part.astype(np.float64)
        return Column(self.names[position], numbers[:, 0])


@dataclass(eq=False)
class RawTable:
    """Columns of equal length, and where they came from, so that a message can name a cell.

    Attributes:
        locate: Turns a row's position into the place where a user finds it, such as "line 7".
        origin: "named" and "headerless" tables may hold row labels; a "matrix" holds only data.
        decimal: The decimal mark that the source was read with, or None for a point assumed by default.
        block: The numbers of a "matrix". Its columns come before `columns`.
        encoding: The name of a text file's encoding, unless it is UTF-8.
    """

    name: str
    columns: list[Column]
    locate: Callable[[int], str]
    origin: Literal["named", "headerless", "matrix"]
    decimal: str | None = None
    block: Block = field(default_factory=Block)
    encoding: str | None = None

    @property
    def rows(self) -> int:
        return len(self.columns[0].numbers) if self.columns else self.block.values.shape[0]

    def error(self, row: int, column: Column, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.locate(int(row))}, column {quoted(column.name)}: {problem}")


class ColumnBuilder:
    """Collects a column from consecutive pieces, each typed on its own by pandas."""

    def __init__(self, name: str, capacity: int, decimal: str = ".") -> None:
        self._column = Column(name, np.empty(capacity))
        self._decimal = decimal
        self._codes: dict[str, int] = {}
        self._size = 0

    def extend(self, piece: Any) -> None:
        """Append a pandas Series."""
        rows = slice(self._size, self._size + len(piece))
        self._size = rows.stop
        column = self._column
        if piece.dtype.kind in "iuf":
            column.numbers[rows] = values = piece.to_numpy(np.float64, na_value=np.nan)
            if piece.dtype.kind == "f" and not column.has_decimal_mark:
                # A missing cell makes pandas read whole numbers as floats too.
                fractional = bool((np.floor(values) < values).any())
                column.has_decimal_mark = fractional or not np.isnan(values).any()
            return
        positions, distinct = piece.factorize()
        # The extra last entry is what a missing cell, at position -1, looks up.
        numbers = np.full(len(distinct) + 1, np.nan)
        codes = np.full(len(distinct) + 1, -1, np.int32)
        for k, cell in enumerate(distinct.tolist()):
            text = normalize(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell))
            if (value := plain_number(text, self._decimal)) is not None:
                numbers[k] = value
                column.has_decimal_mark |= self._decimal in text
            elif text not in MISSING:
                codes[k] = self._codes.setdefault(text, len(self._codes))
        column.numbers[rows] = numbers[positions]
        if self._codes:
            if column.codes is None:
                column.codes = np.full(len(column.numbers), -1, np.int32)
            column.codes[rows] = codes[positions]

    def finish(self) -> Column:
        column = self._column
        column.numbers = column.numbers[: self._size]
        if column.codes is not None:
            column.codes, column.levels = column.codes[: self._size], list(self._codes)
        return column


def table_from_blocks(
    name: str, names: list[str], blocks: Iterable[Any], most_rows: int, unit: str, decimal: str | None = None
) -> RawTable:
    """Join consecutive DataFrames into a table. Their index numbers each row's `unit` in the file."""
    builders = [ColumnBuilder(title, most_rows, decimal or ".") for title in names]
    numbers = array("q")
    for block in blocks:
        numbers.extend(block.index.tolist())
        if len(numbers) > most_rows:
            raise InputError(f"{name} grew while it was being read. Try again once it is complete.")
        for builder, (_, piece) in zip(builders, block.items(), strict=True):
            builder.extend(piece)
    columns = [builder.finish() for builder in builders]
    origin: Literal["named", "headerless"] = "named" if any(names) else "headerless"
    return RawTable(name, columns, lambda row: f"{unit} {numbers[row]}", origin, decimal)
