"""The advice in words and rows, for the terminal and the page alike."""

import math
import sys
import textwrap
from functools import partial

from gradnoise.estimators.fitting.training import BETA2, DECAY
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.sampling import row_share
from gradnoise.estimators.timing.sampler import TIE

from ..html.content import Statement, Table
from ..measurement.quality import scaling_statement
from ..results.backend_verdict import BY_HAND, BackendVerdict
from ..wording import counted, duration, listed, number, with_error
from .race import Entry
from .records import Evidence

RUNNERS_UP = 3


def statements(advice: Evidence) -> list[Statement]:
    """The recommendation first, then any alarms, then the rest."""
    found = [_recommendation(advice)]
    if advice.partial:
        text = f"The budget was {number(advice.budget)} s; raise --budget for more."
        found.append(Statement("This answer is partial.", text, advice.partial, alarm=True))
    if advice.own in advice.left_out:
        found.append(Statement(f"{advice.own} was not raced.", advice.left_out[advice.own], alarm=True))
    if advice.verdict and len(advice.verdict.times) > 1 and advice.verdict.warning():
        found.append(Statement("The machine was busy.", advice.verdict.warning(), alarm=True))
    if advice.options is not None and len(advice.race) > 1:
        found.append(_runners_up(advice))
    found += [*_library(advice), *(advice.quality.statements() if advice.quality else []), *_scaling(advice)]
    if advice.verdict and len(advice.verdict.times) > 1:
        found.append(_backends(advice.verdict, advice.steps))
    return [*found, *_noise(advice)]


def as_text(advice: Evidence, columns: int = sys.maxsize) -> str:
    """The statements, the problem and the snippet, in lines of at most `columns`."""
    fill = partial(textwrap.fill, width=columns, break_on_hyphens=False)
    parts = []
    for each in statements(advice):
        details = [fill(line, initial_indent="  - ", subsequent_indent="    ") for line in each.details]
        parts.append("\n".join([fill(f"{each.headline} {each.text}"), *details]))
    return "\n\n".join([*parts, fill(advice.description), snippets(advice)])


def snippets(advice: Evidence) -> str:
    """Ours, and then any for the model's own library."""
    if not (advice.library and advice.library.snippet):
        return advice.snippet or ""
    return f"{advice.snippet}\n# ---- Or in {advice.library.name}'s own SVI ----\n\n{advice.library.snippet}"


def _scaling(advice: Evidence) -> list[Statement]:
    found, trial = (
        [scaling_statement(advice.scaling)] if advice.scaling and advice.scaling.is_bad else [],
        advice.rescaling,
    )
    if trial is None:
        return found
    headline = "Rescaling pays for itself." if trial.wins else "Rescaling was not shown to pay."
    if trial.wins and trial.rescaled and trial.rescaled.seconds is None:
        headline = "Rescaling brings a fit much nearer."
    text = f"Finding the curvature took {duration(trial.seconds)}."
    if trial.plain is None or trial.rescaled is None:
        return [*found, Statement(headline, f"{text} Without it, the best ELBO was not found.")]
    with_it, without = (
        f"took {duration(*each.seconds)}"
        if each.seconds
        else f"was {_shortfall(each)}"
        if each.runs
        else "was not run"
        for each in (trial.rescaled, trial.plain)
    )
    text += f" A trial of {trial.plain.candidate.label} then {with_it}."
    text += f" Without rescaling it {without}."
    return [*found, Statement(headline, text)]


def _library(advice: Evidence) -> list[Statement]:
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


def entry_label(advice: Evidence, entry: Entry) -> str:
    """With its backend, where the race had more than one."""
    mixed = len({e.candidate.backend for e in advice.race}) > 1
    return f"{entry.candidate.label}, on {entry.candidate.backend}" if mixed else entry.candidate.label


def _why_no_recommendation(advice: Evidence) -> str:
    if not advice.best.converged:
        return (
            f"The best ELBO is not known: its search did not converge ({advice.best.method}). "
            "Raise --budget, or use --family diagonal. If that does not help, check that the posterior is "
            "proper, and put its parameters on similar scales."
        )
    if not advice.race:
        return "No fit was run. Raise --budget."
    entry = advice.race[0]
    if entry.count("diverged") == len(entry.runs):
        return "Every fit diverged. Try --standardize, or more particles."
    return (
        f"No fit came within {number(advice.within)} nats of the best ELBO. The nearest was "
        f"{entry.candidate.label}, {_shortfall(entry)}. Raise --budget or --within, or put the parameters "
        "on similar scales, as --standardize does for data."
    )


def _recommendation(advice: Evidence) -> Statement:
    if advice.options is None or (seconds := advice.race[0].seconds) is None:
        return Statement("There is no recommendation.", _why_no_recommendation(advice), alarm=True)
    entry, target = advice.race[0], f"{number(advice.within)} nats of the best ELBO"
    rescales = bool(advice.rescaling and advice.rescaling.wins)
    headline = (
        f"Use {'--rescale and ' * rescales}{entry.candidate.label}, on {advice.options['backend']}, "
        f"with step size {entry.step_size:g}."
    )
    text = (
        f"It came within {target}, {_estimate(advice.best.elbo)}, in {duration(*seconds)} and "
        f"{_estimate(entry.steps)} steps. Of {counted(len(entry.runs), 'fit')}, {entry.count('reached')} "
        f"arrived and {entry.count('diverged')} diverged."
    )
    if (raced := entry.candidate.backend) in advice.left_out:
        text += f" That was on {raced}, which then failed. {advice.left_out[raced]}"
    elif raced != advice.options["backend"]:
        text += f" That was on {raced}, whose step was then shown to be slower."
    text += (
        f" The step size holds only with Adam's β₂ = {BETA2}, "
        f"a decay by 1/√(1 + t/{DECAY}) at step t, and the "
        "average of the iterates, as `fit` has them."
    )
    return Statement(headline, text)


def _runners_up(advice: Evidence) -> Statement:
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


def _against(advice: Evidence, entry: Entry) -> str:
    leader, diverged = advice.race[0].seconds, entry.count("diverged")
    warning = f", and diverged in {diverged} of {counted(len(entry.runs), 'fit')}" if diverged else ""
    if entry.seconds is None or leader is None:
        return _shortfall(entry) + warning
    tie = ", a tie" if entry in advice.ties else ""
    return f"{duration(*entry.seconds)}, {entry.seconds.value / leader.value:.2f} times as long{tie}{warning}"


def _shortfall(entry: Entry) -> str:
    run = min(entry.runs, key=lambda run: run.gap)
    if run.gap == math.inf:
        return "not finite"
    return f"{number(run.gap, 2)} nats off at {duration(float(f'{run.seconds:.2g}'))}"


def _backends(verdict: BackendVerdict, steps: int | None) -> Statement:
    text = f"{verdict.compiling()} The race's times leave out compiling."
    paid = verdict.pays_after(verdict.best)
    if steps and paid and steps < paid.value:
        text += f" So a single fit of the recommended {steps:,} steps ends sooner on {verdict.soonest.title}."
    ranked = "" if verdict.outcome == "faster" else f"{verdict.headline()} "
    return Statement(ranked + verdict.margins(), text.strip())


def _noise(advice: Evidence) -> list[Statement]:
    """What a change to the recommendation would do to its variance."""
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
        [f"{change} would make it {_estimate(split.predict(*at))}" for change, at in changes.items()]
    )
    return [
        Statement(
            f"The winner's predicted variance at the optimum is {_estimate(advice.race[0].predicted)}.",
            f"{text}.",
        )
    ]


def _estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return "–"
    return number(estimate.value, 6) if estimate.se == 0 else with_error(*estimate)


def _race_table(advice: Evidence, narrow: bool) -> Table:
    rows = [
        [
            entry_label(advice, e),
            f"{e.step_size:g}",
            duration(*e.seconds) if e.seconds else _shortfall(e),
            _estimate(e.steps),
            f"{e.count('reached')}/{len(e.runs)}" + ("" if e.finals else "*"),
            f"{e.count('diverged')} ({sum(run.outcome == 'diverged' for run in e.search)}/{len(e.search)})",
            _estimate(e.predicted),
            _estimate(e.measured),
        ]
        for e in advice.race
    ]
    header = ["configuration", "step size", "time", "steps", "arrived", "diverged", "predicted", "measured"]
    note = (
        "Diverged: at this step size (and in the whole search). Predicted, measured: variance at the optimum."
    )
    if narrow:
        kept = [header.index(name) for name in ("configuration", "step size", "time", "arrived")]
        header, *rows = ([row[column] for column in kept] for row in (header, *rows))
        note = ""
    if not all(e.finals for e in advice.race):
        note += " * From the search, without fresh seeds."
    return Table(
        f"The race to within {number(advice.within)} nats of the best ELBO", header, rows, note.strip()
    )


def _backend_table(advice: Evidence) -> Table:
    verdict = advice.verdict or BackendVerdict(())
    rows = [
        [t.name, duration(*t.step), f"{t.compile_seconds:.2f} s", _estimate(verdict.pays_after(t))]
        for t in verdict.times
    ]
    title = f"A training step of {advice.timed.label if advice.timed else ''}"
    return Table(
        title, ["backend", "a step", "compiling", "pays after steps"], rows, BY_HAND if len(rows) > 1 else ""
    )


def _components_table(advice: Evidence) -> Table:
    order = list(dict.fromkeys(estimator for estimator, _ in advice.splits))
    rows = [
        [estimator if s.exact else f"{estimator}†", point, *map(_estimate, (s.noise, s.data, s.interaction))]
        for (estimator, point), s in sorted(advice.splits.items(), key=lambda item: order.index(item[0][0]))
    ]
    note = "K particles on B rows have the variance noise/K + (data + interaction/K)/B."
    if not all(components.exact for components in advice.splits.values()):
        note += " † Only roughly: its particles are not independent terms."
    return Table("The variance's parts", ["estimator", "at", "noise", "data", "interaction"], rows, note)


def _prediction_table(advice: Evidence) -> Table:
    """For the leading estimator."""
    estimator = advice.race[0].candidate.estimator if advice.race else next(iter(advice.splits))[0]
    cells = {(c.batch, c.particles): v for c, v in advice.predictions if c.estimator == estimator}
    batches, particles = dict.fromkeys(batch for batch, _ in cells), sorted({k for _, k in cells})
    rows = [[batch, *(_estimate(cells.get((batch, k))) for k in particles)] for batch in batches]
    header = ["", *(counted(k, "particle") for k in particles)]
    return Table(f"Predicted variance of {estimator} at the optimum", header, rows)


def tables(advice: Evidence, narrow: bool = False) -> list[Table]:
    """With `narrow`, only what fits in a terminal."""
    left_out = Table("Left out", ["name", "reason"], list(advice.left_out.items()))
    found = [_race_table(advice, narrow), _backend_table(advice), _components_table(advice)]
    found += [left_out] if narrow else [_prediction_table(advice), left_out]
    return [table for table in found if table.rows]
