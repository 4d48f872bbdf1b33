"""The sections stand below a report's first screen, with their details folded away."""

from collections.abc import Iterator

import pandas as pd

from gradnoise.estimators.rules import ESTIMATORS

from ..results.backend_verdict import TRAINING_STEP
from ..results.schema import SVI
from ..wording import EPOCHS, STATE
from .backend_wording import has_engines, whose_steps
from .content import Answer, CaptionedFigure, Section
from .findings import findings
from .svi_rankings import svi_table
from .sweeps import SweepView
from .tables import sweep_tables
from .wins import wins_table

SHOWN = 3  # figures in a section
MOST_PANELS = 6  # a larger figure is shown only if the section has no other
TITLES = {
    "backends": "Backends",
    "noise": "Variance and its bounds",
    "estimators": "Estimators",
    "accuracy": "How good the fits are",
    "history": "History",
    "peers": "Beside other libraries",
    "profiler": "The profiler's own cost",
}
MARKS = (
    "How to read the figures: less variance and less time are better, and most axes are logarithmic. Error "
    "bars are two standard errors, and may be hidden by their mark. A ± is one standard error."
)
BOUND_MARKS = (
    " ▼ is an upper bound and ▲ a lower one. A hollow one is not proved for that model. × is the worst case "
    "over all targets, and this target may be far quieter."
)
STEPS = (
    "A training step draws the noise, takes the gradient and makes an update of Adam, inside a loop. JAX "
    "compiles the loop, while NumPy and PyTorch run it in Python."
)
IN_TURNS = (
    "The backends took turns in each of several fresh processes, and every comparison is a ratio with a 95% "
    "interval across them."
)
BOUNDS = (
    "The variance is the sum over all of the gradient's coordinates. Bounds say how noisy the gradient has "
    "to be, and how noisy it can be, with no draws: a measurement outside the proved range would be a "
    "fault. A range that is too narrow to see is drawn as a pale, thick line. The paper is Domke (2019). "
    "Its bounds give every row of the data its largest curvature, so they are attained by a quadratic, "
    "and are far too high where most rows lie in a flat part of their loss. What the paper calls its lower "
    "bound is the worst case over all targets that are as smooth, so it may lie far above the measurement."
)
SVI_STEPS = (
    "Each gradient is the library's own, in the unconstrained parameters that its optimiser sees. A step is "
    "the library's own too, with your optimiser, and NumPyro's are in a compiled loop. No bound covers them."
)
FINISHED = (
    "A finished function is timed as it is, so where one takes part, every rival is ranked by the time of a "
    "single call."
)
OBJECTIVES = "Gradients of different objectives are different vectors, so their variances are ranked apart."


def how_to_read(table: pd.DataFrame) -> str:
    return MARKS + BOUND_MARKS if (table.metric == "bound").any() else MARKS


def sections(
    table: pd.DataFrame,
    views: list[SweepView],
    first: list[Answer],
    later: list[Answer],
    drawn: list[CaptionedFigure],
) -> Iterator[Section]:
    """Order the sections as the `first` answers are. Each `later` answer opens its own section."""
    for view in views:
        if view.is_svi and len(view.metric("variance")):
            yield Section("svi", view.name, [SVI_STEPS], summary=svi_table(view))
    table, views = table[table.objective != SVI], [view for view in views if not view.is_svi]
    steps = {verdict.kind for view in views for _, verdict in view.contests}
    timed = [each.name for view in views for _, verdict in view.contests for each in verdict.times]
    loops = (
        [] if TRAINING_STEP not in steps else [IN_TURNS] if has_engines(timed) else [f"{STEPS} {IN_TURNS}"]
    )
    paragraphs = {
        "backends": [*loops, " ".join(whose_steps(timed))] if steps else [],
        "noise": [BOUNDS] if (table.metric == "bound").any() else [],
        "estimators": [text for text, there in _caveats(table).items() if there],
    }
    for view in views:
        if (view.rows.sampling == "reshuffle").any():
            own_topic = "estimators" if view.is_ranking or len(view.metric("training_gap")) else "noise"
            paragraphs[own_topic] = [*dict.fromkeys([*paragraphs[own_topic], EPOCHS])]
    found, tables = findings(table, views), [each for view in views for each in sweep_tables(view)]
    leading = [answer.topic for answer in first]
    for topic in dict.fromkeys([*leading, *TITLES]):
        own = [figure for figure in drawn if figure.topic == topic]
        aside = topic in ("peers", "profiler", "estimators") and topic not in leading and bool(leading)
        shown = [] if aside else _shown(own, 1 if topic == "backends" else SHOWN)
        own_tables = [each for each in tables if each.topic == topic]
        if own or own_tables:
            yield Section(
                topic,
                TITLES[topic],
                paragraphs.get(topic, []),
                [answer for answer in later if answer.topic == topic and topic != "peers"],
                shown,
                [figure for figure in own if not any(figure is other for other in shown)],
                found.get(topic, []),
                own_tables,
                wins_table(views) if topic == "estimators" and not aside else None,
            )


def _caveats(table: pd.DataFrame) -> dict[str, bool]:
    measured = table[table.outcome == "ok"]
    stateful = [name for name, rule in ESTIMATORS.items() if rule.has_state]
    return {
        STATE: bool(measured.estimator.isin(stateful).any() or (measured.metric == "state_updates").any()),
        FINISHED: bool((measured.metric == "own_noise").any()),
        OBJECTIVES: measured.objective.nunique() > 1,
    }


def _shown(drawn: list[CaptionedFigure], most: int) -> list[CaptionedFigure]:
    main = [figure for figure in drawn if not figure.detail]
    small = [figure for figure in main if len(figure.figure.axes) <= MOST_PANELS]
    return [figure for place, figure in enumerate(small) if place < most or figure.essential] or main[:1]
