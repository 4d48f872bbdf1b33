"""Which backend should I use, and when?"""

import statistics
import textwrap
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
from ..sweeps import Contest, SweepView, label, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..figures import Tile

QUESTION = "Which backend should I use, and when?"
FAMILIES = ("diagonal", "triangular", "low-rank")  # Libraries offer these, and the first is the most used.
ROW_TITLES = {"dim": "dimension", "sampling": "subsampling", "data": "data set"}
MOST_ROWS, MOST_TILES, LONGEST_LABEL = 16, 7, 6  # of the map


def which_backend(views: list[SweepView]) -> Answer | None:
    every = [contest for view in views for contest in view.contests]
    every = [contest for contest in every if contest.verdict.kind == TRAINING_STEP] or every
    used = [contest for contest in every if contest.options.family != "dense"] or every
    contests = _comparable(used)
    if not contests:
        return _without_a_contest(views)
    if len(contests) == 1:
        verdict = contests[0].verdict
        headline, sentences = say.choice(verdict), [say.margins(verdict), say.compiling(verdict)]
        if say.has_engines(each.name for each in verdict.times):
            sentences = [say.in_one_sentence(verdict)]
    else:
        headline, sentences = _over_many(contests)
    if len(contests) < len(used):
        left_out = counted(len(used) - len(contests), "setting")
        sentences.append(f"That leaves out {left_out} in which other backends took part.")
    sentences += [_with_torch_compile(used), _dense(every) if len(used) < len(every) else ""]
    text = " ".join(filter(None, sentences))
    return Answer("backends", QUESTION, headline, text, partial(_picture, views, contests))


def _comparable(contests: list[Contest]) -> list[Contest]:
    """Keep the contests in which every winner took part, since a backend that was absent has not lost.

    A study may have torch.compile in only a few of them. If it wins one, those few are left out instead.
    """
    fields = [{time.name for time in contest.verdict.times} for contest in contests]
    winners = {verdict.best.name for _, verdict in contests if verdict.outcome == "faster"}
    rare = {x for x in winners & {"torch-compile"} if 2 * sum(x in field for field in fields) < len(fields)}
    pairs = zip(contests, fields, strict=True)
    return [each for each, field in pairs if winners - rare <= field and not rare & field] or contests


def _dense(every: list[Contest]) -> str:
    dense = [verdict for options, verdict in every if options.family == "dense"]
    wins = Counter(backend_title(verdict.best.name) for verdict in dense if verdict.outcome == "faster")
    won = listed([f"{name} won {count}" for name, count in wins.most_common()] or ["none has a winner"])
    return f"Libraries have no dense family, so its {counted(len(dense), 'setting')} are apart: {won}."


def _with_torch_compile(contests: list[Contest]) -> str:
    times = [{each.name: each for each in verdict.times} for _, verdict in contests]
    if not (both := [own for own in times if {"torch", "torch-compile"} <= own.keys()]):
        return ""
    gain = statistics.median(own["torch"].step.value / own["torch-compile"].step.value for own in both)
    wait = statistics.median(own["torch-compile"].compile_seconds for own in both)
    return (
        f"torch.compile made PyTorch {number(gain, 2)} times as fast in {counted(len(both), 'setting')}, "
        f"after about {rough_duration(wait, 1)} of compiling."
    )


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


def _over_many(contests: list[Contest]) -> tuple[str, list[str]]:
    wins: dict[str, list[Contest]] = {}
    for contest in contests:
        if contest.verdict.outcome == "faster":
            wins.setdefault(backend_title(contest.verdict.best.name), []).append(contest)
    if not wins:
        return (
            "No backend is shown to be the fastest.",
            [f"Of {len(contests)} settings, {_undecided(contests)}."],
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
    paying = [(verdict, steps.value) for _, verdict in won if (steps := verdict.pays_after(verdict.best))]
    headline = f"Use {leader} for most problems." if others or lost else f"Use {leader}."
    if paying and (steps_needed := statistics.median(steps for _, steps in paying)) > say.SHORTEST_FIT:
        sooner = statistics.mode(verdict.soonest.name for verdict, _ in paying)
        headline = say.by_length(won[0].verdict.best.name, sooner, steps_needed, 1, most=bool(others or lost))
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
    return headline, [*sentences, _compiling(leader, paying)]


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


def _compiling(leader: str, paying: list[tuple[BackendVerdict, float]]) -> str:
    """`paying` has each verdict in which the leader compiles, with the steps that earn that back."""
    if not paying:
        return ""
    wait = statistics.median(verdict.best.compile_seconds for verdict, _ in paying)
    fewest, most = (number(pick(steps for _, steps in paying), 1) for pick in (min, max))
    after = f"about {most} steps" if fewest == most else f"{fewest} to {most} steps, depending on the setting"
    return f"{leader} first compiles for about {rough_duration(wait, 1)}, which pays after {after}."


def _map_rows(views: list[SweepView], contests: list[Contest]) -> dict[str, list["Tile"]]:
    """Return a row of tiles for each family in each sweep, with the families that are used most first."""
    counted_cells = {contest.options.cell for contest in contests}
    rows = []
    for view in views:
        across, *others = view.besides("backend", "family") or [""]
        across = across if across and view.rows[across].nunique() > 1 else ""
        for options, verdict in (each for each in view.contests if each.options.cell in counted_cells):
            family = options.family.partition(":")[0]
            first = ", ".join([options.family, *(label(name, options[name]) for name in others)])
            second = f"by {ROW_TITLES.get(across, across.replace('_', ' '))}" if across else view.name
            place = FAMILIES.index(family) if family in FAMILIES else len(FAMILIES)
            name = "\n".join(
                textwrap.shorten(x.removeprefix("Time "), 26, placeholder="…") for x in (first, second)
            )
            rows.append(
                (place, name, figures.Tile(short(across, options[across]) if across else "", verdict))
            )
    grouped: dict[str, list[Tile]] = {}
    for _, name, tile in sorted(rows, key=lambda row: row[0]):
        grouped.setdefault(name, []).append(tile)
    for tiles in grouped.values():
        if any(len(tile.setting) > LONGEST_LABEL for tile in tiles):
            tiles[:] = [tile._replace(setting="") for tile in tiles]
    return grouped


def _picture(views: list[SweepView], contests: list[Contest]) -> "Figure":
    """Draw a map of these contests or, if they do not fit, each backend's distance from the fastest."""
    rows = _map_rows(views, contests)
    if len(contests) > 1 and len(rows) <= MOST_ROWS and max(map(len, rows.values())) <= MOST_TILES:
        return figures.backend_map(rows)
    ratios: dict[str, list[float]] = {}
    for _, verdict in contests:
        for each in verdict.times:
            ratios.setdefault(each.name, []).append(each.step.value / verdict.best.step.value)
    x_label, times = "time per step ÷ the fastest backend's", contests[0].verdict.times
    if len(contests) > 1 or not times[0].to_fastest:
        return figures.ratio_chart(ratios, x_label)
    intervals = {each.name: (ratio.low, ratio.high) for each in times[1:] if (ratio := each.to_fastest)}
    return figures.ratio_chart(ratios, "time per step ÷ the fastest (95% interval)", intervals)
