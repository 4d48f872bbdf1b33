"""Turning a column into the target, and choosing the model that suits it."""

import re

import numpy as np

from .columns.features import Feature, merge_case
from .columns.numeric import as_numbers, refuse_infinite, refuse_quantities
from .dataset import Array, is_count
from .errors import InputError, option
from .messages import listed, quoted, warn
from .readers.cells import any_number, format_number, is_missing, is_number
from .readers.raw_table import Column, Mask, RawTable

_AFFIRMATIVE = re.compile(
    r"y|yes|t|true|ja|oui|s[iíì]|sim|wahr|vrai|on|pos|positive|success|present|\+", re.I
)
_NEGATIVE = re.compile(r"n|no|f|false|nein|off|neg|negative|failure|absent|-|no[nt]?[-_ ].*|none?", re.I)
_SMALL_COUNT = 100  # whole numbers that are all larger, such as prices or years, get no hint
_FEWEST_FOR_A_HINT = 10  # rows


def as_target(table: RawTable, column: Column) -> Feature:
    """The column as numbers or as labels."""
    where = f"{table.name}: the target {quoted(column.name)}"
    if column.kind in ("dates", "objects"):
        raise InputError(f"{where} holds {column.kind}, not real numbers or labels. {_choose_another()}")
    if column.is_empty():
        raise InputError(f"{where} has no values. {_choose_another()}")
    if column.codes is None:
        refuse_infinite(table, column, column.numbers)
        return Feature(column.name, column.numbers)
    codes, levels = column.as_text()
    if len(levels) > 2:
        codes, levels = merge_case(codes, levels)
    two_labels = len(levels) == 2 and not all(is_number(level) or is_missing(level) for level in levels)
    if not two_labels and (values := as_numbers(table, column)) is not None:
        refuse_infinite(table, column, values)
        return Feature(column.name, values)
    if len(levels) > 2:
        refuse_quantities(table, column)
    return Feature(column.name, codes, levels)


def encode_target(
    table: RawTable, target: Feature, keep: Mask, model: str | None
) -> tuple[Array, str, str | None]:
    """The target on the rows to `keep`, the model, and the label that is coded 1."""
    values = target.values[keep].astype(np.float64)
    distinct, first, counts = np.unique(values, return_index=True, return_counts=True)
    where = f"{table.name}: the target {quoted(target.name)}"
    if model == "poisson":
        if target.levels is not None:
            raise InputError(f"{where} holds labels, and a poisson model needs counts. {_choose_another()}")
        if not (valid := is_count(distinct)).all():
            row = int(first[~valid].min())
            place = table.locate(int(np.flatnonzero(keep)[row]))
            raise InputError(
                f"{where} is {format_number(values[row])} at {place}, "
                "and a poisson model needs counts, which "
                f"are whole and not negative. Use {option('model', 'linear')}, or choose another column with "
                f"{option('target')}."
            )
        return values, model, None
    if target.levels is None and (model == "linear" or (model is None and len(distinct) != 2)):
        if len(distinct) == 1:
            warn(f"{where} is {format_number(distinct[0])} in every row.")
        elif (
            model is None
            and len(values) >= _FEWEST_FOR_A_HINT
            and distinct[0] < _SMALL_COUNT
            and is_count(distinct).all()
        ):
            warn(
                f"{where} looks like counts, and is read as linear. If it is counts, use "
                f"{option('model', 'poisson')}. {option('model', 'linear')} silences this."
            )
        return values, "linear", None

    labels = [format_number(v) if target.levels is None else target.levels[int(v)] for v in distinct[:100]]
    if len(distinct) == 1:
        raise InputError(
            f"{where} has only the class {quoted(labels[0])}, and two are needed. {_choose_another()}"
        )
    if len(distinct) > 2:
        rarest = int(counts[: len(labels)].argmin())
        place = table.locate(int(np.flatnonzero(keep)[first[rarest]]))
        linear = f"Use {option('model', 'linear')}"
        remedy = linear if target.levels is None else "Keep two classes or merge them into two"
        raise InputError(
            f"{where} has {len(distinct):,} classes ({listed(labels)}), but only two are supported; "
            f"{quoted(labels[rarest])} first appears at {place}. "
            f"{remedy}, or choose another column with {option('target')}."
        )
    positive = 1 if target.levels is None else _positive(labels)
    return (values == distinct[positive]).astype(np.float64), model or "logistic", labels[positive]


def _positive(labels: list[str]) -> int:
    """The position of the label that means yes, or else of the larger number or the later word."""

    def rank(k: int) -> tuple[bool, bool, float, str, str]:
        label = labels[k]
        says_yes, says_no = bool(_AFFIRMATIVE.fullmatch(label)), bool(_NEGATIVE.fullmatch(label))
        return says_yes, not says_no, any_number(label) or 0.0, label.casefold(), label

    return max((0, 1), key=rank)


def _choose_another() -> str:
    return f"Choose another column with {option('target')}."
