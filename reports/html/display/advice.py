"""The advice is shown in the same sentences in a terminal, in a notebook and on a page."""

from __future__ import annotations

import sys
import textwrap
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

from gradnoise.datasets.errors import option
from gradnoise.estimators.fitting.adam import BETA2, DECAY
from gradnoise.estimators.fitting.solution import Status
from gradnoise.estimators.sampling import row_share
from gradnoise.estimators.timing.sampler import TIE

from ...results.backend_verdict import BackendVerdict
from ...wording import counted, duration, estimate, listed, number, rough_duration
from .. import backend_wording as say
from ..content import Answer, Statement
from ..page import render_for_notebook, write_answer_page
from .advice_figures import advice_figures
from .advice_tables import entry_label, shortfall, tables
from .fit import quality_statements, scaling_statements

if TYPE_CHECKING:
    from ...advice.answer import Advice
    from ...advice.race import Entry

RUNNERS_UP = 3


def one_line(advice: Advice) -> str:
    leader = advice.race[0].candidate if advice.race else None
    choice = f"{leader.label}, on {advice.options['backend']}" if leader and advice.options else "none"
    return f"<Advice{' (partial)' if advice.partial else ''}: {choice}>"


def as_text(advice: Advice, columns: int = sys.maxsize) -> str:
    """Write the findings, the problem and the snippet, in lines of at most `columns`."""
    fill = partial(textwrap.fill, width=columns, break_on_hyphens=False)
    parts = []
    for each in (_recommendation(advice), *_findings(advice)):
        details = [fill(line, initial_indent="  - ", subsequent_indent="    ") for line in each.details]
        parts.append("\n".join([fill(each.in_full), *details]))
    return "\n\n".join([*parts, fill(advice.description), _snippets(advice)])


def for_notebook(advice: Advice) -> str:
    return render_for_notebook(advice.description, _findings(advice), [_answer(advice)], _snippets(advice))


def write(advice: Advice, path: str | PathLike[str]) -> None:
    write_answer_page(
        path,
        "Which estimator, particles, batch and backend",
        advice.description,
        answers=[_answer(advice)],
        notices=_findings(advice),
        figures=advice_figures(advice),
        tables=tables(advice),
        code=_snippets(advice),
    )


def _answer(advice: Advice) -> Answer:
    first = _recommendation(advice)
    return Answer("evidence", "What should I use?", first.headline, first.text)


def _snippets(advice: Advice) -> str:
    """Return the call of `fit`, and then any script for the model's own library."""
    if not (advice.library and advice.library.snippet):
        return advice.snippet or ""
    return f"{advice.snippet}\n# ---- Or in {advice.library.name}'s own SVI ----\n\n{advice.library.snippet}"


def _findings(advice: Advice) -> list[Statement]:
    """Return what follows the recommendation: any alarms, and then the rest."""
    found = []
    contest = advice.verdict if advice.verdict and len(advice.verdict.times) > 1 else None
    if advice.partial:
        text = f"The budget was {number(advice.budget)} s; raise {option('budget')} for more."
        found.append(Statement("This answer is partial.", text, advice.partial, alarm=True))
    if advice.own in advice.left_out:
        found.append(Statement(f"{advice.own} was not raced.", advice.left_out[advice.own], alarm=True))
    if contest and (warning := say.busy_warning(contest.load)):
        found.append(Statement("The machine was busy.", warning, alarm=True))
    if advice.options is not None and len(advice.race) > 1:
        found.append(_runners_up(advice))
    found += [*_library(advice), *quality_statements(advice.quality)]
    found += [*scaling_statements(advice.scaling), *_rescaling(advice)]
    if contest:
        found.append(_backends(contest))
    return [*found, *_noise(advice)]


def _rescaling(advice: Advice) -> list[Statement]:
    if (trial := advice.rescaling) is None:
        return []
    headline = "Rescaling pays for itself." if trial.wins else "Rescaling was not shown to pay."
    if trial.wins and trial.rescaled and trial.rescaled.seconds is None:
        headline = "Rescaling brings a fit much nearer."
    text = f"Finding the curvature took {duration(trial.seconds)}."
    if trial.plain is None or trial.rescaled is None:
        return [Statement(headline, f"{text} Without it, the best ELBO was not found.")]
    text += f" A trial of {trial.plain.candidate.label} then {_how_it_went(trial.rescaled)}."
    text += f" Without rescaling it {_how_it_went(trial.plain)}."
    return [Statement(headline, text)]


def _how_it_went(entry: Entry) -> str:
    if entry.seconds:
        return f"took {duration(*entry.seconds)}"
    return f"was {shortfall(entry)}" if entry.runs else "was not run"


def _library(advice: Advice) -> list[Statement]:
    if (library := advice.library) is None:
        return []
    if (entry := library.entry) is None:
        return [Statement(f"There is no snippet for {library.name}'s own SVI.", library.note)]
    headline = f"In {library.name}, use {entry.candidate.label}, with step size {entry.step_size:g}."
    text = f"The second snippet runs it for {library.steps:,} steps, with the schedule and the averaging."
    if entry is not advice.race[0]:
        text = (
            f"This is the best that {library.name} can run, and not the winner: "
            "its SVI has only reparam with "
            f"independent particles, on the model's own batches and in its own coordinates. {text}"
        )
    return [Statement(headline, f"{text} {library.note}".strip())]


def _why_no_recommendation(advice: Advice) -> str:
    budget, standardize = option("budget"), option("standardize", True)
    if not advice.best.converged:
        return (
            f"The best ELBO is not known: its search did not converge ({advice.best.method}). "
            f"Raise {budget}, or use {option('family', 'diagonal')}. If that does not help, check that the "
            "posterior is proper, and put its parameters on similar scales."
        )
    if not advice.race:
        return f"No fit was run. Raise {budget}."
    entry = advice.race[0]
    if entry.count(Status.DIVERGED) == len(entry.runs):
        return f"Every fit diverged. Try {standardize}, or more particles."
    return (
        f"No fit came within {number(advice.within)} nats of the best ELBO. The nearest was "
        f"{entry.candidate.label}, {shortfall(entry)}. Raise {budget} or {option('within')}, or put the "
        f"parameters on similar scales, as {standardize} does for data."
    )


def _recommendation(advice: Advice) -> Statement:
    if advice.options is None or (seconds := advice.race[0].seconds) is None:
        return Statement("There is no recommendation.", _why_no_recommendation(advice), alarm=True)
    entry, target = advice.race[0], f"{number(advice.within)} nats of the best ELBO"
    rescale = f"{option('rescale', True)} and " if advice.rescaling and advice.rescaling.wins else ""
    headline = (
        f"Use {rescale}{entry.candidate.label}, on {advice.options['backend']}, "
        f"with step size {entry.step_size:g}."
    )
    text = (
        f"It came within {target}, {estimate(advice.best.elbo)}, in {duration(*seconds)} and "
        f"{estimate(entry.steps)} steps. Of {counted(len(entry.runs), 'fit')}, "
        f"{entry.count(Status.CONVERGED)} arrived and {entry.count(Status.DIVERGED)} diverged."
    )
    if (raced := entry.candidate.backend) in advice.left_out:
        text += f" That was on {raced}, which then failed. {advice.left_out[raced]}"
    elif raced != advice.options["backend"]:
        text += f" That was on {raced}, and leaves out compiling."
    if advice.verdict and advice.steps:
        fits = sorted((each.seconds_for(advice.steps), each.name) for each in advice.verdict.times)
        times = listed([f"{rough_duration(seconds)} on {name}" for seconds, name in fits])
        text += f" With compiling, one fit of {advice.steps:,} steps takes about {times}."
    text += (
        f" The step size holds only with Adam's β₂ = {BETA2}, "
        f"a decay by 1/√(1 + t/{DECAY}) at step t, and the "
        "average of the iterates, as `fit` has them."
    )
    return Statement(headline, text)


def _runners_up(advice: Advice) -> Statement:
    others = advice.race[1:]
    own = next((entry for entry in advice.race if entry.candidate.estimator == advice.own), None)
    shown = [e for i, e in enumerate(others) if i < RUNNERS_UP or e is own or e in advice.ties]
    details = [f"{entry_label(advice, e)}: {_against(advice, e)}" for e in shown]
    if advice.ties:
        headline = f"It ties with {counted(len(advice.ties), 'other')}."
        text = (
            f"Times within {TIE - 1:.0%} or two standard errors cannot be ranked: take whichever suits you."
        )
        return Statement(headline, text, details)
    return Statement(f"It beat {counted(len(others), 'other')}.", "The runners-up:", details)


def _against(advice: Advice, entry: Entry) -> str:
    leader, diverged = advice.race[0].seconds, entry.count(Status.DIVERGED)
    warning = f", and diverged in {diverged} of {counted(len(entry.runs), 'fit')}" if diverged else ""
    if entry.seconds is None or leader is None:
        return shortfall(entry) + warning
    tie = ", a tie" if entry in advice.ties else ""
    return f"{duration(*entry.seconds)}, {entry.seconds.value / leader.value:.2f} times as long{tie}{warning}"


def _backends(verdict: BackendVerdict) -> Statement:
    """Give the evidence on the backends. Only the recommendation says which to use."""
    return Statement(say.margins(verdict), say.compiling(verdict))


def _noise(advice: Advice) -> list[Statement]:
    """Say what a change to the recommendation would do to its variance."""
    if advice.options is None or advice.race[0].predicted is None:
        return []
    c = advice.race[0].candidate
    split, share = advice.splits[c.estimator, "optimum"], row_share(advice.n, c.sampling, c.batch_size)
    changes = {"Four times the particles": (4 * c.particles, share)}
    if share:
        changes["the full batch"] = (c.particles, 0.0)
    elif split.data is not None:
        size = max(advice.n // 4, 1)
        changes[f"batches of {size:,}"] = (c.particles, 1 / size)
    text = listed(
        [f"{change} would make it {estimate(split.predict(*at))}" for change, at in changes.items()]
    )
    return [
        Statement(
            f"The winner's predicted variance at the optimum is {estimate(advice.race[0].predicted)}.",
            f"{text}.",
        )
    ]
