"""These sentences and tables say whether a fit converged, and whether it is any good."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gradnoise.datasets.errors import option
from gradnoise.estimators.fitting.coverage import POOR
from gradnoise.estimators.fitting.curvature import Scaling

from ...wording import estimate, number, paragraphs
from ..content import Statement, Table

if TYPE_CHECKING:
    from ...measurement.fitting import Fitted
    from ...measurement.quality import Quality, Remedies

TRY_CONVERGING = (
    "Pareto k̂ can mislead before the optimum is reached. Try a fit that converges. "
    "Only a fit of the ELBO can be shown to do so."
)
HEADINGS = {"mean": "mean", "sd": "sd", "q05": "5%", "median": "50%", "q95": "95%"}  # by the summary's column


def as_text(fit: Fitted) -> str:
    state = "converged" if fit.converged else "DIVERGED" if fit.diverged else "has NOT been shown to converge"
    steps = f" in {fit.steps:,} steps" if fit.steps else ""
    opening = f"The fit {state}{steps}, with an ELBO of {estimate(fit.elbo)}."
    quality = [each.in_full for each in quality_statements(fit.quality)]
    return paragraphs([opening, *quality, fit.description and f"{fit.description}."])


def quality_statements(quality: Quality | None) -> list[Statement]:
    return [_coverage(quality), *scaling_statements(quality.scaling)] if quality else []


def _coverage(quality: Quality) -> Statement:
    k, se, note = quality.coverage
    if not quality.converged:
        reason = TRY_CONVERGING if k is not None else note
        return Statement("There is no verdict on whether q is a good fit.", reason)
    if k is None:
        return Statement("q could not be checked against the posterior.", note)
    if note:
        return Statement("The fit is exact.", note)
    found, remedy = f"Pareto k̂ is {k:.2f} ± {se:.2f}", what_to_try(quality.remedies)
    if quality.verdict == "adequate":
        text = f"{found}, under the limit of {POOR}. That cannot show a mode that q has missed."
        return Statement("q covers the posterior near it.", text)
    if quality.verdict == "unclear":
        text = f"{found}, too near the limit of {POOR} to tell. {remedy}"
        return Statement("q may be a poor fit to the posterior.", text)
    text = f"{found}, over the limit of {POOR}, so its spreads are probably too small. {remedy}"
    return Statement("q is a poor fit to the posterior.", text, alarm=True)


def what_to_try(remedies: Remedies) -> str:
    choices = []
    if remedies.narrow_family:
        wider = option("family", "triangular")
        if not remedies.triangular_is_possible:
            wider = f"{option('family', 'low-rank:R')} of a higher rank"
        choices.append(f"{wider}, since a {remedies.narrow_family} q cannot follow every correlation")
    if remedies.non_centred_form:
        choices.append("the non-centred form of any hierarchy")
    if remedies.heavier_tails:
        choices.append(f"{option('base', 'student-t:10')}, for heavier tails")
    return f"Try {'; or '.join([*choices, 'MCMC, as a check'])}."


def scaling_statements(scaling: Scaling | None) -> list[Statement]:
    """Return one statement if the model is badly scaled, and otherwise none."""
    if not (scaling and scaling.is_bad):
        return []
    widest, narrowest, pair, causes = scaling.widest, scaling.narrowest, scaling.correlated, []
    if widest.sd > 10 * narrowest.sd:
        causes.append(
            f"Unconstrained, the standard deviation of {widest.name} is {number(widest.sd, 2)}, "
            f"and that of {narrowest.name} {number(narrowest.sd, 2)}."
        )
    if pair and abs(pair.correlation) > 0.9:
        causes.append(f"The correlation of {' and '.join(pair.names)} is {pair.correlation:.4g}.")
    cause = " ".join(causes) or "Many of its parameters are nearly collinear."
    text = (
        f"Its curvature at the optimum has a condition number of {number(scaling.condition, 2)}, "
        f"so no one step size suits every direction. {cause} {option('rescale', True)} undoes this."
    )
    return [Statement("The model is badly scaled.", text)]


def summary_table(quality: Quality, most: int) -> Table:
    summary = quality.summary(most)
    columns = [
        [number(x if math.isfinite(x) else math.nan) for x in map(float, summary[key])] for key in HEADINGS
    ]
    rows = [*zip(summary["name"], *columns, strict=True)]
    count = len(next(iter(quality.draws.values())))
    note = f"From {count:,} draws of q, so a mean is good to {100 / math.sqrt(count):.1f}% of its sd."
    if quality.entries > len(rows):
        note += f" These are the first {len(rows)} of {quality.entries:,}."
    return Table("The fit, on each parameter's own scale", ["name", *HEADINGS.values()], rows, note)
