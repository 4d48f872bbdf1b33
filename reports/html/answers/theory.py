"""Does the theory hold, and how tight is it?"""

from decimal import ROUND_CEILING, Context

import numpy as np
import pandas as pd

from ...results.bound_checks import bound_ratios, brackets
from ...wording import counted, listed, number
from .. import figures
from ..content import Answer
from ..sweeps import SweepView

QUESTION = "Does the theory hold, and how tight is it?"
COLUMNS = ["floor", "ceiling", "paper_lower", "paper_upper"]
EXACT, OTHER_BASES = "known exactly", "other bases"
BEFORE_THE_FIT, AT_THE_FIT = "Gaussian base, before the fit", "Gaussian base, at the fit"


def does_theory_hold(views: list[SweepView]) -> Answer | None:
    if not views:
        return None
    table = pd.concat([view.rows for view in views], ignore_index=True)
    checked = bound_ratios(table)
    proved, refuted = checked.query("status == 'proved'"), checked.query("status == 'unproved' and exceeded")
    if not len(proved):
        return None
    headline = _headline(proved[proved.judged], refuted)
    cells = brackets(table).query("value > 0 and ceiling > 0")
    if not len(cells):
        return Answer("noise", QUESTION, headline, "")
    cells = cells.assign(**{name: cells[name] / cells.value for name in COLUMNS}, kind=_kinds(cells))
    medians = cells.groupby("kind")[COLUMNS].median()
    medians = medians.join(cells.groupby("kind")[[f"{name}_proved" for name in COLUMNS[2:]]].max())
    medians = medians.assign(width=medians.ceiling / medians.floor.fillna(0)).sort_values(
        "width", kind="stable"
    )
    return Answer("noise", QUESTION, headline, _tightness(cells), lambda: figures.bracket_chart(medians))


def _headline(judged: pd.DataFrame, refuted: pd.DataFrame) -> str:
    if not len(judged):
        return "There are too few draws to tell, or their tails are too heavy."
    if judged.exceeded.any():
        return f"No. A proved bound is exceeded in {judged.exceeded.sum()} of {len(judged):,} comparisons."
    holds = f"No proved bound is exceeded, in {counted(len(judged), 'comparison')}."
    if not len(refuted):
        return f"Yes, theory and measurement agree. {holds}"
    names, cells = listed([*refuted.name.unique()]), counted(refuted.cell.nunique(), "cell")
    return f"{holds} The unproved {names} fails in {cells}."


def _kinds(cells: pd.DataFrame) -> np.ndarray:
    """The cases between which the bounds' tightness differs most."""
    gaussian = np.where(cells["at"] == "fit", AT_THE_FIT, BEFORE_THE_FIT)
    return np.where(
        cells.floor == cells.ceiling, EXACT, np.where(cells.base == "gaussian", gaussian, OTHER_BASES)
    )


def _tightness(cells: pd.DataFrame) -> str:
    sentences, exact = [], (cells.kind == EXACT).groupby(cells.model).all()
    if exact.any():
        sentences.append(f"For {listed([*exact.index[exact]])} models the variance is known exactly.")
    widths = (cells.ceiling / cells.floor.where(cells.floor > 0)).dropna()
    if len(gaussian := widths[cells.kind.isin([BEFORE_THE_FIT, AT_THE_FIT])]):
        sentences.append(
            f"{'Otherwise, with' if sentences else 'With'} a Gaussian base, the proved ceiling is at most "
            f"{_above(gaussian.max())} the floor."
        )
    if len(others := widths[cells.kind == OTHER_BASES]):
        sentences.append(f"With other bases, the ceiling is at most {_above(others.max())} the floor.")
    if len(loose := cells.paper_upper[cells.kind == AT_THE_FIT].dropna()):
        sentences.append(
            f"At the fit, the paper's upper bound is typically {number(loose.median(), 2)}× too high."
        )
    if (cells.paper_lower[~cells.paper_lower_proved] > 1).any():
        sentences.append(
            "The paper's “lower bound” is the worst case over all targets, so a model may be far quieter."
        )
    return " ".join(sentences)


def _above(ratio: float) -> str:
    """Say how far one bound is above another, rounding up."""
    amount, words = (ratio, "×") if ratio > 2 else (100 * (ratio - 1), "% above")
    return number(float(Context(2, ROUND_CEILING).create_decimal_from_float(float(amount)))) + words
