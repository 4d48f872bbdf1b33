"""Which estimator should I use?"""

from dataclasses import dataclass
from functools import cached_property
from os.path import abspath, commonpath, relpath
from typing import Any

import pandas as pd

from gradnoise.estimators.profiling.bias import BIAS_LIMIT

from ...wording import counted, listed
from .. import figures
from ..content import Answer
from ..rankings import leaders, ranking
from ..sweeps import SweepView, grouped, label, short

QUESTION = "Which estimator should I use?"
MOST_SHOWN = 10
WORDS = {"product": "variance × time", "value": "variance"}


@dataclass(frozen=True, eq=False)
class Standings:
    """One ranking of the same estimators on the same settings. The sentence and the picture both read it."""

    settings: list[pd.DataFrame]
    column: str  # what they are ranked by

    @classmethod
    def of(cls, settings: list[pd.DataFrame]) -> "Standings":
        """Where the settings have different estimators, the largest complete table among them is ranked."""
        column = "product" if any(rows["product"].notna().any() for rows in settings) else "value"
        settings = [known for rows in settings if len(known := rows.dropna(subset=column))]
        fields = [frozenset(rows.estimator) for rows in settings]
        field = max(fields, key=lambda own: (len(own) - 1) * sum(own <= other for other in fields))
        complete = [rows for rows, own in zip(settings, fields, strict=True) if field <= own]
        return cls([rows[rows.estimator.isin(field)] for rows in complete], column)

    @cached_property
    def values(self) -> pd.DataFrame:
        """A row for each setting, and a column for each estimator in the order of the study."""
        least = [rows.groupby("estimator", sort=False)[self.column].min() for rows in self.settings]
        return pd.DataFrame(least).reset_index(drop=True)

    @cached_property
    def wins(self) -> pd.Series:
        """The settings in which each estimator led or tied for the lead, with the best estimator first."""
        led = [set(leaders(rows, self.column).estimator) for rows in self.settings]
        by_place = self.values.rank(axis=1).mean().sort_values(kind="stable").index
        wins = pd.Series({name: sum(name in names for names in led) for name in by_place})
        return wins.sort_values(ascending=False, kind="stable")

    def title(self, estimator: str) -> str:
        """Return its short name, with its folder if another estimator has the same one."""
        name = short("estimator", estimator)
        twins = [abspath(other) for other in self.values if short("estimator", other) == name]  # noqa: PTH100
        return name if len(twins) == 1 else relpath(estimator, commonpath(twins))

    def picture(self) -> Any:
        values, count = self.values, len(self.settings)
        baseline = next((name for name in values if (values[name] > 0).all()), None)
        scale = values.max(axis=1).replace(0, 1) if baseline is None else values[baseline]
        shown = {self.title(name): name for name in self.wins.index[:MOST_SHOWN]}
        ratios = {text: (values[name] / scale).tolist() for text, name in shown.items()}
        scores = [f"led {self.wins[name]} of {count}" for name in shown.values()] if count > 1 else None
        unit = "the largest" if baseline is None else f"{self.title(baseline)}'s"
        return figures.ratio_chart(
            ratios, figures.literal_text(f"{WORDS[self.column]} ÷ {unit}"), scores=scores
        )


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
    standings = Standings.of(settings)
    ranked, wins = standings.settings, standings.wins.rename(standings.title)
    most = [*wins.index[wins == wins.max()]]
    headline = f"{listed(most)} had the least {WORDS[standings.column]}"
    text = "Variance at one point can mislead: “gradnoise advise” confirms a choice with real fits."
    if len(ranked) > 1:
        headline += f" most often: in {wins.max()} of {len(ranked)} settings."
        if rest := [f"{name} in {count}" for name, count in wins.items() if 0 < count < wins.max()]:
            text = f"Others led or tied too: {listed(rest)}. {text}"
    else:
        headline += ", in a tie." if len(most) > 1 else "."
        first = ranked[0].iloc[0]
        text = f"That is on {label('data', first.data)} {label('at', first['at'])}. {text}"

    others = dict.fromkeys(
        name for rows in settings for name in rows.estimator if name not in standings.values
    )
    if others or len(ranked) < len(settings):
        text += " A setting counts only if every estimator in the picture was measured in it."
    if others:
        text += f" That leaves out {listed([short('estimator', name) for name in others])}."
    if any(view.mixes_objectives for view in views):
        text += f" This ranks those {label('objective', ranked[0].objective.iloc[0])} only."
    if doubtful := sum(leaders(rows, standings.column).heavy_tails.any() for rows in ranked):
        text += f" In {counted(doubtful, 'setting')} heavy tails may flatter the leader."
    return Answer("estimators", QUESTION, headline, text, standings.picture)
