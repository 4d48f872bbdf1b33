"""Does the theory hold, and how tight is it?"""

import numpy as np
import pandas as pd

from gradnoise.estimators.models.likelihoods import QUADRATIC_MODELS

from ...results.bound_checks import bound_ratios, brackets
from ...wording import counted, listed, number
from .. import figures
from ..content import Answer
from ..sweeps import SweepView

QUESTION = "Does the theory hold, and how tight is it?"
COLUMNS = ["floor", "ceiling", "paper_lower", "paper_upper"]


def does_theory_hold(views: list[SweepView]) -> Answer | None:
    if not views:
        return None
    table = pd.concat([view.rows for view in views], ignore_index=True)
    proved = bound_ratios(table).query("status == 'proved'")
    if not len(proved):
        return None
    judged = proved[proved.judged]
    headline = f"Yes. No proved bound is exceeded, in {counted(len(judged), 'comparison')}."
    if judged.exceeded.any():
        headline = (
            f"No. A proved bound is exceeded in {judged.exceeded.sum()} of {len(judged):,} comparisons."
        )
    elif not len(judged):
        headline = "There are too few draws to tell."
    cells = brackets(table).query("value > 0 and ceiling > 0")
    if not len(cells):
        return Answer("noise", QUESTION, headline, "")
    cells = cells.assign(**{name: cells[name] / cells.value for name in COLUMNS}, kind=_kinds(cells))
    medians = cells.groupby("kind")[COLUMNS].median()
    medians = medians.join(cells.groupby("kind")[[f"{name}_proved" for name in COLUMNS[2:]]].max())
    medians = medians.assign(width=medians.ceiling / medians.floor.fillna(0)).sort_values(
        "width", kind="stable"
    )
    return Answer(
        "noise", QUESTION, headline, _tightness(cells, medians), lambda: figures.bracket_chart(medians)
    )


def _kinds(cells: pd.DataFrame) -> np.ndarray:
    """The cases between which the bounds' tightness differs most."""
    point = np.where(cells["at"] == "fit", "Gaussian base, at the fit", "Gaussian base, before the fit")
    return np.where(
        cells.floor == cells.ceiling,
        "known exactly",
        np.where(cells.base == "gaussian", point, "other bases"),
    )


def _tightness(cells: pd.DataFrame, medians: pd.DataFrame) -> str:
    sentences = []
    if (exact := cells[cells.kind == "known exactly"]).size:
        models = [
            name
            for name in exact.model.unique()
            if (cells.kind[cells.model == name] == "known exactly").all()
        ]
        where = (
            f"for the {listed(models)} model{'s' if len(models) > 1 else ''}"
            if models
            else f"in {counted(len(exact), 'cell')}"
        )
        sentences.append(f"The variance is known exactly {where}.")
    words = {
        "Gaussian base, before the fit": "before the fit",
        "Gaussian base, at the fit": "at the fit",
        "other bases": "for other bases than the Gaussian",
    }
    widths = [
        f"{number(width, 2)}× {words[kind]}"
        for kind, width in medians.width.items()
        if kind in words and np.isfinite(width)
    ]
    if widths:
        sentences.append(
            f"{'Elsewhere the' if sentences else 'The'} proved range typically spans {listed(widths)}."
        )
    loose = cells[(cells["at"] == "fit") & ~cells.model.isin(QUADRATIC_MODELS)].paper_upper.dropna()
    if len(loose):
        sentences.append(
            f"At the fit, the paper's upper bound is typically {number(loose.median(), 2)}× too high on "
            f"{listed([*cells.model[loose.index].unique()])} regression."
        )
    return " ".join(sentences)
