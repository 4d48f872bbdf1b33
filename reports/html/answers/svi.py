"""Which of the user's own losses should they use?"""

import pandas as pd

from ...wording import duration, first_few, listed, number
from .. import figures
from ..content import Answer
from ..svi_rankings import standings, variance_text
from ..sweeps import SweepView

NOT_RANKED = (
    "Another guide, other values of its parameters, other data or another objective all give another "
    "gradient, so those variances are shown side by side and not ranked."
)


def which_loss(view: SweepView) -> Answer | None:
    if not len(view.metric("variance")):
        return None
    rows = standings(view)
    sizes = " ".join(first_few([_size(row) for _, row in rows.iterrows()]))
    caveats = [NOT_RANKED] if rows.group.nunique() > 1 else []
    if len(unranked := rows[rows.duplicated("group", keep=False) & rows["rank"].isna()]):
        reason = "Heavy tails leave no interval" if unranked.heavy_tails.any() else "There is no time"
        caveats.append(f"{reason} by which to rank {listed([*unranked.who])}.")
    contests = [rivals for _, rivals in rows.dropna(subset="rank").groupby("group")]
    if not contests:
        headline = _size(rows.iloc[0]) if len(rows) == 1 else "These cannot be ranked."
        text = (
            f"Its noisiest parameter is {rows.noisiest.iloc[0]}."
            if len(rows) == 1
            else " ".join([*caveats, sizes])
        )
        return Answer("svi", "How noisy is your own SVI?", headline, text)
    headline, *others = map(_verdict, contests)
    ratios = {
        row.who: [row["product"] / (rivals["product"].max() or 1.0)]
        for rivals in contests
        for _, row in rivals.iterrows()
    }
    text = " ".join([*others, "That holds at these values of the parameters.", *caveats])
    return Answer(
        "svi",
        "Which loss should I use?",
        headline,
        text,
        lambda: figures.ratio_chart(ratios, "variance × time ÷ the guide's largest"),
    )


def _size(row: pd.Series) -> str:
    step = "" if pd.isna(row.seconds) else f", and a step takes {duration(row.seconds)}"
    return f"The variance of {row.who} is {variance_text(row)}{step}."


def _titles(rows: pd.DataFrame) -> list[str]:
    return [row.who if row.model in row.who else f"{row.who} ({row.model})" for row in rows.itertuples()]


def _verdict(rivals: pd.DataFrame) -> str:
    """The rivals are in order of variance × time."""
    best, rest = rivals[rivals["rank"] == 1], rivals[rivals["rank"] > 1]
    guide, names = rivals.family.iloc[0], listed(_titles(best))
    if not len(rest):
        return f"With the guide {guide}, {names} cannot be told apart by variance × time."
    ratio = best["product"].iloc[0] / rest["product"].iloc[0]
    least = f"{'has' if len(best) == 1 else 'have'} the least variance × time"
    return f"With the guide {guide}, {names} {least}: {number(ratio, 2)} of that of {_titles(rest)[0]}."
