"""A sentence, a table and a figure each say which parameter is noisy."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...results.schema import Row
from ...wording import measured_variance, number
from .. import figures
from ..content import CaptionedFigure, Statement, Table

if TYPE_CHECKING:
    from ...measurement.parameters import ParameterNoise

CAPTION = "Each dot is a coordinate, with two standard errors. The noisiest in q's own units come first."
MOST_DRAWN = 10  # sites in the figure
MOST_DOTS = 300  # that a site has in the figure, where the coordinates are not listed in full


class Dots(NamedTuple):
    """The figure has a line for each label, and a dot on it for each of that label's coordinates."""

    by_label: dict[str, list[Row]]
    note: str  # what is left out


def figure(noise: ParameterNoise) -> CaptionedFigure:
    by_label, note = dots(with_sound_errors(noise), MOST_DRAWN)
    return figures.parameter_figure(by_label, f"{CAPTION} {note}".rstrip())


def with_sound_errors(noise: ParameterNoise) -> ParameterNoise:
    """Errors that cannot be trusted become zero, so that no bar is drawn for them."""
    errors = {key: 0 * column for key, column in noise.columns.items() if key.endswith("_se")}
    return noise if noise.has_errors else replace(noise, columns=noise.columns | errors)


def dots(noise: ParameterNoise, most: int) -> Dots:
    """Choose the coordinates of the noisiest sites. If there is only one site, each has a line to itself."""
    layout, d = noise.layout, len(noise.ranking)
    if len(layout.sites) == 1:
        by_label = {row["name"]: [row] for row in noise.noisiest(most)}
        return Dots(by_label, f"These are {most} of {d:,}." if d > most else "")
    by_label, notes = {}, {f"These are {most} of {len(layout.sites):,}.": len(layout.sites) > most}
    for place in noise.by_site.ranking[:most]:
        members = np.flatnonzero(layout.site_numbers == place)
        if not noise.is_listed_in_full and len(members) > MOST_DOTS:
            some = np.random.default_rng(0).choice(members, MOST_DOTS, replace=False)
            members = np.union1d(some, noise.by_site.columns["noisiest"][place])
            notes[f"A large site shows its noisiest coordinate, and {MOST_DOTS} at random."] = True
        by_label[layout.sites[place]] = noise.rows(members)
    return Dots(by_label, " ".join(note for note in notes if notes[note]))


def statement(noise: ParameterNoise) -> Statement:
    first, *rest = noise.noisiest(2)
    scaled, name = _scaled(first), first["name"]
    if not noise.has_spread:
        return Statement("q has no spread to compare the parameters' noise by.", _largest(noise, ""))
    if not scaled or (scaled < 1e-12 and noise.at_optimum):
        return Statement("No parameter's location has a noisy gradient.")
    headline = f"The noisiest parameter is {name}."
    if level := noise.level_with_noisiest().tolist():
        others = noise.layout.name(level[0]) if len(level) == 1 else f"{len(level):,} others"
        headline = f"The noisiest parameter is {name}, within sampling error of {others}."
    size = measured_variance(scaled, first["scaled_variance_se"], not noise.has_errors)
    text = f"In units of q's standard deviation, its variance is {size}"
    if rest and not level:
        text += f", against {number(_scaled(rest[0]))} for {rest[0]['name']}, which is next"
    return Statement(headline, f"{text}. {_meaning(noise, first)} {_largest(noise, name)}".strip())


def _largest(noise: ParameterNoise, noisiest: str) -> str:
    """Name any coordinate that has most of the variance in the model's own units."""
    totals = noise.columns["variance_m"] + noise.columns["variance_C"]
    name, share = noise.layout.name(int(totals.argmax())), totals.max() / (totals.sum() or 1)
    if len(totals) < 3 or share < 0.5:
        return ""
    who = "it" if name == noisiest else name
    return f"In the model's own units, {who} has {share:.0%} of all the variance."


def _meaning(noise: ParameterNoise, row: Row) -> str:
    """Say how many gradients it takes to see through this much noise.

    Near an optimum, moving m by one sd changes its gradient by at least 1, in q's units.
    """
    if noise.at_optimum:
        count = number(math.ceil(100 * _scaled(row)), 2)
        return (
            f"A fit must average up to about {count} such gradients to place it within a tenth of that "
            "standard deviation, with the others held fixed."
        )
    if row["snr"] < 3 * row["snr_se"]:
        return (
            f"Its mean does not stand out of the noise in {noise.draws:,} gradients, "
            "so a step in it is mostly chance."
        )
    if row["snr"] >= 2:
        return (
            f"Its signal is {number(row['snr'], 2)} times its noise, "
            "so one gradient shows which way it should go."
        )
    return (
        f"Its signal is {number(row['snr'], 2)} times its noise, so it takes about "
        f"{number(math.ceil(4 / row['snr'] ** 2), 2)} gradients to show which way it should go."
    )


def table(noise: ParameterNoise, most: int) -> Table:
    """The table has a row for each site or, if there is only one site, for each coordinate."""
    sites, d = len(noise.layout.sites), len(noise.ranking)
    if by_site := 1 < sites < d:
        labelled = [
            (row["site"] + (f" ({row['size']:,})" if row["size"] > 1 else ""), row)
            for row in noise.noisiest_sites(most)
        ]
    else:
        labelled = [(row["name"], row) for row in noise.noisiest(most)]
    rows = [
        [
            label,
            *(
                measured_variance(row[key] or 0.0, row[f"{key}_se"], not noise.has_errors)
                for key in ("scaled_variance", "variance_m", "variance_C")
            ),
            number(math.nan if row["snr"] is None else row["snr"], 2),
        ]
        for label, row in labelled
    ]
    note = "Scaled: the variance in m × q's own variance, which has no units."
    if by_site:
        note += " A site has its size in brackets, and the mean of its scaled variances."
    if (count := sites if by_site else d) > len(rows):
        note += f" These are the noisiest {len(rows)} of {count:,}."
    header = ["site" if by_site else "parameter", "scaled", "variance in m", "variance in C", "SNR"]
    return Table("The noise in each parameter's gradient", header, rows, note)


def _scaled(row: Row) -> float:
    return row["scaled_variance"] or 0.0
