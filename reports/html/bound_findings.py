"""What a page says about the bounds: how tight they are, what the paper's lose, and which are exceeded."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gradnoise.estimators.models.likelihoods import LIKELIHOODS, QUADRATIC_MODELS

from ..results.bound_checks import SIGMAS, tightest
from ..wording import counted, listed, number, span, with_error
from .content import Statement
from .sweeps import short

# Each pair is a bracket's floor and ceiling.
BRACKETS = (("series-floor", "series-ceiling"), ("local-floor", "local-ceiling"))


def bound_findings(checked: pd.DataFrame) -> Iterator[Statement]:
    """From the rows of `bound_ratios`."""
    checked = checked[checked.ratio.notna()]
    # Only on these can a bound be loose, or differ between the bases.
    curved = checked.model.isin(LIKELIHOODS) & ~checked.model.isin(QUADRATIC_MODELS)
    variances = checked[curved & (checked.of == "variance")]
    fitted = variances.query(
        "at == 'fit' and sampling == 'full' and family == 'dense' and base == 'gaussian'"
    ).pivot_table("value", ["data", "cell"], "name", sort=False)
    if details := [*_best_bounds(checked, curved), *_smoothness_bounds(variances), *_brackets(fitted)]:
        text = "A ratio of 1, give or take sampling error, is a bound attained."
        yield Statement("How tight the bounds are.", text, details)
    yield from _losses(fitted)


def _best_bounds(checked: pd.DataFrame, curved: pd.Series) -> Iterator[str]:
    bases = np.where(curved, np.where(checked.base == "gaussian", ", Gaussian base", ", other bases"), "")
    for (model, base), rows in checked.groupby(["model", bases]):
        sides = [
            f"best {word} ÷ measured is {span(best.ratio)} (median {number(best.ratio.median(), 2)})"
            for side, word in (("lower", "floor"), ("upper", "ceiling"))
            if len(best := tightest(rows, side))
        ]
        if sides:
            yield f"{model}{base} ({counted(rows.cell.nunique(), 'cell')}): {'; '.join(sides)}."


def _smoothness_bounds(variances: pd.DataFrame) -> Iterator[str]:
    for model, rows in variances.groupby("model"):
        for name in ("matrix-published", "matrix", "scalar"):
            own = rows[rows.name == name]
            if len(ratios := own.ratio[~own.exceeded]):
                where = ", where it holds" if own.exceeded.any() else ""
                yield f"{model}: {name} ÷ measured is {span(ratios)}{where}."


def _brackets(fitted: pd.DataFrame) -> Iterator[str]:
    for floor, ceiling in BRACKETS:
        if floor in fitted and len(widths := (fitted[ceiling] / fitted[floor])[fitted[floor] > 0]):
            digits = 6 if widths.max() < 1.1 else 3
            each = [
                f"{span(own, digits)} on {short('data', data)}"
                for data, own in widths.groupby("data", sort=False)
            ]
            yield f"At the optimum, {ceiling} ÷ {floor} is {listed(each)}."


def _losses(fitted: pd.DataFrame) -> Iterator[Statement]:
    """The series bracket stands for the true variance, where it is narrow."""
    needed = ["scalar", "matrix-published", "local-floor", "series-floor", "series-ceiling"]
    known = fitted.reindex(columns=needed).dropna()
    known = known[known["series-ceiling"] < 1.05 * known["series-floor"]]
    details = [
        f"{short('data', data)}: the matrix bound is {span(own['matrix-published'] / own['series-floor'])} "
        f"times the true variance, and the scalar bound {span(own.scalar / own['matrix-published'])} times "
        f"that again. The linear part makes up {span(100 * own['local-floor'] / own['series-floor'])}%."
        for data, own in known.groupby("data", sort=False)
    ]
    if details:
        text = (
            "The matrix bound gives every row the logistic loss's largest curvature, which a row has only on "
            "the decision boundary, so it loses most where a fit classifies well. The scalar bound also "
            "gives every direction the curvature of the steepest. Neither loses much by treating the "
            "gradient as linear in the noise, so long as its linear part has most of the variance. "
            "At the optimum:"
        )
        yield Statement("What the paper's bounds lose.", text, details)


def violations(checked: pd.DataFrame) -> Iterator[Statement]:
    def describe(rows: pd.DataFrame) -> list[str]:
        return [
            f"{row['name']} on the {row.of.replace('esn', 'squared norm')} is {number(row.value, 4)}, "
            f"against a measured {with_error(row.measured, row.measured_se)}, in “{row.cell}”."
            for _, row in rows.head(10).iterrows()
        ]

    proved = checked[(checked.status == "proved") & checked.judged]
    rule = f"by more than {SIGMAS:g} standard errors"
    if len(broken := proved[proved.exceeded]):
        text = f"{len(broken)} of {len(proved):,} comparisons fail {rule}."
        yield Statement("A proved bound is exceeded.", text, describe(broken), alarm=True)
    if len(broken := checked[checked.exceeded & (checked.status == "unproved")]):
        yield Statement(
            "An unproved bound fails.",
            " ".join(broken.note.unique()),
            describe(broken.drop_duplicates(["cell", "name"])),
        )
