"""Which backend should I use, and when?"""

import statistics
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from ...results.backend_verdict import TRAINING_STEP, BackendVerdict
from ...results.table import to_rows
from ...wording import counted, listed, number, rough_duration
from .. import backend_wording as say
from .. import figures
from ..backend_wording import backend_title
from ..content import Answer
from ..sweeps import AXIS_TITLES, Contest, SweepView, label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

QUESTION = "Which backend should I use, and when?"
WORK = ("particles", "rows", "batch_size")  # the options that set the work in a step
LARGEST_MAP = 6, 5  # rows and columns


def which_backend(views: list[SweepView]) -> Answer | None:
    every = [contest for view in views for contest in view.contests]
    every = [contest for contest in every if contest.verdict.kind == TRAINING_STEP] or every
    contests = _comparable(every)
    if not contests:
        return _without_a_contest(views)
    if len(contests) == 1:
        verdict = contests[0].verdict
        headline, text = say.headline(verdict), f"{say.margins(verdict)} {say.compiling(verdict)}"
    else:
        headline, text = _over_many(contests)
    if len(contests) < len(every):
        text += (
            f" That leaves out {counted(len(every) - len(contests), 'setting')} where a winner was not timed."
        )
    cells = {contest.options.cell for contest in contests}
    views = [view for view in views if all(contest.options.cell in cells for contest in view.contests)]
    return Answer("backends", QUESTION, headline, text, partial(_picture, views, contests))


def _comparable(contests: list[Contest]) -> list[Contest]:
    """Keep the contests in which every winner took part, since a backend that was absent has not lost."""
    winners = {verdict.best.name for _, verdict in contests if verdict.outcome == "faster"}
    return [each for each in contests if winners <= {time.name for time in each.verdict.times}] or contests


def _without_a_contest(views: list[SweepView]) -> Answer | None:
    for view in views:
        if view.axis == "backend" and len(view.metric("step_seconds")) == 1:
            verdict = BackendVerdict.of(to_rows(view.rows))
            return Answer("backends", QUESTION, say.headline(verdict), say.margins(verdict))
    if not any(
        view.metric("gradient_seconds").backend.nunique() > 1 for view in views if "backend" in view.swept
    ):
        return None
    text = (
        "They have only single calls, timed one backend after another. A training loop can rank the backends "
        "the other way round. Measure again with this release, or use “gradnoise backends”."
    )
    return Answer("backends", QUESTION, "These results cannot say.", text)


def _over_many(contests: list[Contest]) -> tuple[str, str]:
    wins: dict[str, list[Contest]] = {}
    for contest in contests:
        if contest.verdict.outcome == "faster":
            wins.setdefault(backend_title(contest.verdict.best.name), []).append(contest)
    if not wins:
        return (
            "No backend is shown to be the fastest.",
            f"Of {len(contests)} settings, {_undecided(contests)}.",
        )
    (leader, won), *others = sorted(wins.items(), key=lambda item: -len(item[1]))
    lost: list[Contest] = []
    shared: list[Contest] = []
    for contest in contests:
        behind = leader in {
            backend_title(each.name) for each in contest.verdict.times if each not in contest.verdict.fastest
        }
        (lost if behind else shared).append(contest)
    lead = statistics.median(contest.verdict.lead for contest in won)
    headline = f"Use {leader} for most problems." if others or lost else f"Use {leader}."
    if others and len(others[0][1]) == len(won):
        headline = "It depends on the problem."
    elif 2 * len(won) <= len(contests):
        headline = f"It depends on the problem, but {leader} wins most often."
    sentences = [
        f"{leader} had the fastest {won[0].verdict.kind} in {len(won)} of {len(contests)} settings, "
        f"typically by {number(lead, 2)} times{'' if lost else _narrowest(won)}."
    ]
    if lost:
        sentences.append(f"It was beaten in {len(lost)}{_what_they_share(lost, contests)}.")
    if others:
        sentences.append(f"{listed([f'{name} won {len(own)}' for name, own in others])}.")
    if undecided := _undecided(shared):
        sentences.append(f"{undecided.capitalize()}.")
    return headline, " ".join([*sentences, *_compiling([contest.verdict for contest in won])])


def _undecided(contests: list[Contest]) -> str:
    outcomes = Counter(contest.verdict.outcome for contest in contests)
    phrases = {
        "same": "the best were the same within 15% in {}",
        "noisy": "it was too noisy to tell in {}",
        "alone": "only one was timed in {}",
    }
    return listed(
        [phrase.format(outcomes[outcome]) for outcome, phrase in phrases.items() if outcomes[outcome]]
    )


def _narrowest(won: list[Contest]) -> str:
    """Describe the lead at the largest dimension, if that is much smaller than usual."""
    largest = max(contest.options.d for contest in won)
    there = statistics.median(verdict.lead for options, verdict in won if options.d == largest)
    usual = statistics.median(contest.verdict.lead for contest in won)
    return f", but by only {number(there, 2)} at d = {largest:,}" if there < usual / 2 else ""


def _what_they_share(some: list[Contest], every: list[Contest]) -> str:
    """Say what sets these configurations apart from the rest, as the end of a sentence."""
    own, whole = (pd.DataFrame([contest.options for contest in contests]) for contests in (some, every))
    shared = []
    if own.d.min() > whole.d.median():
        shared.append(f"d {'=' if own.d.nunique() == 1 else '≥'} {own.d.min():,}")
    for option in ("particles", "estimator", "base", "noise", "sampling", "family"):
        if own[option].nunique() == 1 and own[option].iloc[0] != whole[option].mode()[0]:
            shared.append(
                f"{'the ' if option in ('base', 'family') else ''}{label(option, own[option].iloc[0])}"
            )
    return f", {'all with' if len(some) > 1 else 'with'} {listed(shared)}" if shared else ""


def _compiling(verdicts: list[BackendVerdict]) -> list[str]:
    paying = [(verdict, steps.value) for verdict in verdicts if (steps := verdict.pays_after(verdict.best))]
    if not paying:
        return []
    wait = statistics.median(verdict.best.compile_seconds for verdict, _ in paying)
    steps_needed = statistics.median(steps for _, steps in paying)
    compiler = backend_title(paying[0][0].best.name)
    sooner = statistics.mode(backend_title(verdict.soonest.name) for verdict, _ in paying)
    return [
        f"{compiler} first compiles for about {rough_duration(wait, 1)}, so {sooner} "
        f"typically finishes first in a fit of under {number(steps_needed, 1)} steps."
    ]


def _picture(views: list[SweepView], contests: list[Contest]) -> "Figure":
    """Draw a map, if possible by dimension and work, or else each backend's distance from the fastest."""
    by_merit = sorted(
        views,
        key=lambda view: ("dim" in view.swept, any(name in view.swept for name in WORK), len(view.contests)),
    )
    for view in reversed(by_merit):
        across = next((name for name in ("dim", *WORK) if name in view.swept), None)
        if across and len(view.contests) > 1:
            grid: dict[str, dict[str, BackendVerdict]] = {}
            for options, verdict in view.contests:
                row = ", ".join(label(name, options[name]) for name in view.besides(across, "backend"))
                grid.setdefault(f"{options[across]:,}", {})[row] = verdict
            verdicts = pd.DataFrame(grid).iloc[::-1]
            if all(size <= most for size, most in zip(verdicts.shape, LARGEST_MAP, strict=True)):
                title = AXIS_TITLES.get(across, across.replace("_", " "))
                if "family" not in view.swept:
                    title += f" ({label('family', view.rows.family.iloc[0])})"
                return figures.backend_map(verdicts, title)
    ratios: dict[str, list[float]] = {}
    for _, verdict in contests:
        for each in verdict.times:
            ratios.setdefault(each.name, []).append(each.step.value / verdict.best.step.value)
    x_label, times = "time per step ÷ the fastest backend's", contests[0].verdict.times
    if len(contests) > 1 or not times[0].to_fastest:
        return figures.ratio_chart(ratios, x_label)
    intervals = {each.name: (ratio.low, ratio.high) for each in times[1:] if (ratio := each.to_fastest)}
    return figures.ratio_chart(ratios, "time per step ÷ the fastest (95% interval)", intervals)
