"""Where each estimator, family and scheme wins, and where it loses. Every sentence is computed."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from gradnoise.estimators.profiling.bias import BIAS_LIMIT
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.rules.objectives import OBJECTIVES
from gradnoise.estimators.timing.sampler import TIE

from ..wording import counted, number, with_error
from .content import Table
from .rankings import cost_metric, ranking, signal_to_noise
from .sweeps import SweepView, grouped, label, short

ERRORS = 3.0  # standard errors that a difference must pass, since the best of many settings is picked out
LEAST_NATS = 0.05
NOTE = (
    "Each entry gives the setting in which the difference was largest. A setting counts as a win or a loss "
    f"only if the difference is more than {ERRORS:g} standard errors, and more than {TIE - 1:.0%} or "
    f"{LEAST_NATS} nats. Settings with heavy tails are left out."
)


class Duel(NamedTuple):
    """One choice against another in one setting, by one measure."""

    who: str
    against: str
    measure: str
    lead: float  # positive if it wins, negative if it loses and 0 if they cannot be told apart
    amount: str
    where: str


def wins_table(views: list[SweepView]) -> Table | None:
    duels: dict[tuple[str, str, str], list[Duel]] = defaultdict(list)
    for view in views:
        for find in (_estimators, _objectives, _families, _fits):
            for duel in find(view):
                duels[duel[:3]].append(duel)
    choices = list(dict.fromkeys(who for who, _, _ in duels))
    rows = [
        [who, f"{measure}, against {against}", _best(found, 1), _best(found, -1)]
        for (who, against, measure), found in sorted(duels.items(), key=lambda x: choices.index(x[0][0]))
    ]
    if all(len(found) == 1 for found in duels.values()):
        return None  # with one setting, the ranking says it all
    return Table("Where each wins, and where it loses", ["choice", "by", "it wins", "it loses"], rows, NOTE)


def _best(duels: list[Duel], sign: int) -> str:
    if not (decided := [duel for duel in duels if sign * duel.lead > 0]):
        return "Nowhere here."
    most = max(decided, key=lambda duel: sign * duel.lead)
    return f"In {len(decided)} of {counted(len(duels), 'setting')}. It has {most.amount} in “{most.where}”."


def _where(view: SweepView, setting: str) -> str:
    return f"{view.name}: {setting}" if setting else view.name


def _ratio(
    own: tuple[float, float], other: tuple[float, float], less_is_better: bool = True
) -> tuple[float, str]:
    """The lead and the amount, from two positive estimates with their errors."""
    if min(own[0], other[0]) <= 0:
        lead = 0.0 if own[0] == other[0] else math.copysign(math.inf, other[0] - own[0])
        return lead, "no variance above rounding error" if lead > 0 else "noise where its rival has none"
    ratio, error = own[0] / other[0], math.hypot(own[1] / own[0], other[1] / other[0])
    clear = abs(math.log(ratio)) > max(ERRORS * error, math.log(TIE))
    as_fraction = 1e-6 < ratio <= 0.1
    amount = f"1/{number(1 / ratio, 2)} as much" if as_fraction else f"{number(ratio, 2)} times as much"
    return clear * math.log(ratio) * (-1 if less_is_better else 1), amount


def _nats(gain: float, se: float, of: str) -> tuple[float, str]:
    clear = abs(gain) > max(ERRORS * se, LEAST_NATS)
    size = with_error(abs(gain), se) if se else number(abs(gain))
    return clear * gain, f"{of} {size} nats {'higher' if gain > 0 else 'lower'}"


def _against_first(rows: pd.DataFrame, option: str) -> Iterator[tuple[pd.Series, pd.Series]]:
    """Each row with the one that the sweep lists first."""
    rows = rows.drop_duplicates(option)
    return ((rows.iloc[i], rows.iloc[0]) for i in range(1, len(rows)))


def _rival_pairs(rows: pd.DataFrame) -> Iterator[tuple[pd.Series, pd.Series]]:
    """The same, and each with the estimator whose place it takes."""
    for own, first in _against_first(rows, "estimator"):
        yield own, first
        rival = getattr(ESTIMATORS.get(own.estimator), "rival", None)
        if rival != first.estimator and len(found := rows[rows.estimator == rival]):
            yield own, found.iloc[0]


def _estimators(view: SweepView) -> Iterator[Duel]:
    if not view.is_ranking or "estimator" not in view.rivals:
        return
    ranked, facets = ranking(view)
    measures = [("variance", "value", "se"), ("variance × time", "product", "product_se")]
    measure, value, se = measures[bool(ranked["product"].notna().any())]
    shown = [name for name in (*facets, "noise") if name in view.swept]
    for _, rows in grouped(ranked, [*facets, "noise"]):
        for own, other in _rival_pairs(rows):
            doubtful = any(x.heavy_tails or x.bias_z > BIAS_LIMIT or pd.isna(x[value]) for x in (own, other))
            if not doubtful:
                names = short("estimator", own.estimator), short("estimator", other.estimator)
                where = _where(view, ", ".join(label(name, own[name]) for name in shown))
                yield Duel(*names, measure, *_ratio((own[value], own[se]), (other[value], other[se])), where)


def _objectives(view: SweepView) -> Iterator[Duel]:
    """Against the ELBO, by what can be compared: how tight the bound is, and signal ÷ noise."""
    for setting, rows in grouped(view.metric("gain_over_elbo"), view.besides("estimator", "backend")):
        for row in rows.itertuples():
            found = _nats(row.value, row.se, "a bound")
            yield Duel(
                short("estimator", row.estimator), "the ELBO", "tightness", *found, _where(view, setting)
            )
    if not view.mixes_objectives or view.is_about_the_elbo:
        return
    heavy = view.heavy_cells
    ratios = signal_to_noise(view)
    for setting, rows in grouped(ratios[~ratios.cell.isin(heavy)], view.besides("estimator", "backend")):
        for own, other in _against_first(rows, "estimator"):
            if other.objective == "elbo" and not getattr(OBJECTIVES.get(own.objective), "linear", False):
                found = _ratio((own.value, own.se), (other.value, other.se), less_is_better=False)
                names = short("estimator", own.estimator), short("estimator", other.estimator)
                yield Duel(*names, "signal ÷ noise", *found, _where(view, setting))


def _families(view: SweepView) -> Iterator[Duel]:
    """The first against each other, where a sweep has their ELBOs at their own optima."""
    if view.axis != "family" or not len(elbos := view.metric("elbo").query("at == 'fit'")):
        return
    times = view.metric(cost_metric(view)).sort_values("value", kind="stable")
    order = list(dict.fromkeys(elbos.family))
    times = times.sort_values("family", key=lambda names: names.map(order.index), kind="stable")
    for rows, measure in ((elbos, "the best ELBO"), (times, "time")):
        for setting, part in grouped(rows, view.others("backend")):
            for other, own in _against_first(part, "family"):
                found = (
                    _ratio((own.value, own.se), (other.value, other.se))
                    if rows is times
                    else _nats(own.value - other.value, math.hypot(own.se, other.se), "an ELBO")
                )
                yield Duel(label("family", own.family), other.family, measure, *found, _where(view, setting))


def _fits(view: SweepView) -> Iterator[Duel]:
    if not len(gaps := view.metric("training_gap").query("value > 0")):
        return
    measure = f"the gap to the best ELBO after {int(view.metric('training_steps').value.iloc[0]):,} steps"
    for option in {"estimator", "sampling"} & {view.axis}:
        for setting, rows in grouped(gaps, view.besides(option, "backend")):
            for own, other in _against_first(rows, option):
                found = _ratio((own.value, own.se), (other.value, other.se))
                names = label(option, own[option]), label(option, other[option])
                yield Duel(*names, measure, *found, _where(view, setting))
