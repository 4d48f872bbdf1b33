"""Which estimator should I use?"""

from collections import Counter
from functools import partial
from typing import Any

from gradnoise.estimators.measuring.bias import BIAS_LIMIT

from ...wording import counted, listed
from .. import figures
from ..content import Answer
from ..rankings import leaders, ranking
from ..sweeps import SweepView, grouped, label, short

QUESTION = "Which estimator should I use?"
MOST_SHOWN = 10


def which_estimator(views: list[SweepView]) -> Answer | None:
    rankings = [ranking(view) for view in views if view.is_ranking and "estimator" in view.rivals]
    settings = [
        rows
        for ranked, facets in rankings
        for _, rows in grouped(ranked[~(ranked.bias_z > BIAS_LIMIT)], facets)
    ]
    contested = [rows for rows in settings if rows.estimator.nunique() > 1]
    settings = contested or [rows for rows in settings if len(rows)]
    # One answer is about one objective: the first that was measured.
    settings = [rows for rows in settings if rows.objective.iloc[0] == settings[0].objective.iloc[0]]
    if not settings:
        return None
    timed = [rows for rows in settings if rows["product"].notna().any()]
    column, words = ("product", "variance × time") if timed else ("value", "variance")
    settings = timed or settings
    wins = Counter(
        short("estimator", name) for rows in settings for name in leaders(rows, column).estimator.unique()
    )
    most = [name for name, count in wins.items() if count == max(wins.values())]
    headline = f"{listed(most)} had the least {words}"
    text = "Variance at one point can mislead: “gradnoise advise” confirms a choice with real fits."
    if len(settings) > 1:
        headline += f" most often: in {wins[most[0]]} of {len(settings)} settings."
        if rest := [f"{name} in {count}" for name, count in wins.most_common() if name not in most]:
            text = f"Others led or tied too: {listed(rest)}. {text}"
    else:
        headline += ", in a tie." if len(most) > 1 else "."
        first = settings[0].iloc[0]
        text = f"That is on {label('data', first.data)} {label('at', first['at'])}. {text}"

    if any(view.mixes_objectives for view in views):
        text += f" This ranks those {label('objective', settings[0].objective.iloc[0])} only."
    if doubtful := sum(leaders(rows, column).heavy_tails.any() for rows in settings):
        text += f" In {counted(doubtful, 'setting')} heavy tails may flatter the leader."

    baseline = settings[0].estimator.iloc[0]
    ratios: dict[str, list[float]] = {}
    for rows in settings:
        least = rows.groupby("estimator", sort=False)[column].min()
        for name, value in least.items():
            if value > 0 and least.get(baseline, 0) > 0:
                ratios.setdefault(short("estimator", name), []).append(value / least[baseline])
    if any((rows.value == 0).any() for rows in settings):
        text += " The picture leaves out variances of zero."
    shown, x_label = dict([*ratios.items()][:MOST_SHOWN]), f"{words} ÷ {short('estimator', baseline)}'s"
    return Answer(
        "estimators", QUESTION, headline, text, partial(_picture, shown, x_label) if shown else None
    )


def _picture(ratios: dict[str, list[float]], x_label: str) -> Any:
    return figures.ratio_chart(ratios, figures.literal_text(x_label))
