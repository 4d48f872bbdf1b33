"""The noise in a user's own SVI, as sentences, a table and a figure."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ...results.schema import Row
from ...wording import counted, listed, measured_variance, number
from .. import figures
from ..content import CaptionedFigure, Statement, Table
from . import parameters

if TYPE_CHECKING:
    from ...measurement.svi import SviNoise

PANELS = {"variance": ("Noise", "variance"), "snr": ("Signal against noise", "|mean| ÷ √variance")}
CAPTION = (
    "Each dot is one entry of a parameter, with two standard errors. The noisiest parameters come first."
)


def figure(noise: SviNoise) -> CaptionedFigure:
    by_label, note = parameters.dots(parameters.with_sound_errors(noise), parameters.MOST_DRAWN)
    return figures.parameter_figure(by_label, f"{CAPTION} {note}".rstrip(), PANELS)


def how_many(noise: SviNoise) -> str:
    """Say how many particles would be enough for the mean gradient to stand out of the noise."""
    (gradients, more_than, particles), now = noise.enough, noise.svi.particles
    if gradients is None:
        return (
            "Its mean is lost in the noise, as it is near an optimum: it would take over "
            f"{number(max(more_than, 1) * now, 2)} particles to show which way to go. A fit then gets closer "
            "with smaller steps, or by averaging its parameters."
        )
    if not gradients.value:
        return "The gradient is exact, so one particle is enough."
    size = f"The noise is {number(math.sqrt(gradients.value), 2)} times as long as the mean gradient"
    about = "about" if noise.has_errors else "at least"
    if particles is None:
        why = "would share one batch" if noise.svi.is_elbo else "need not act as an average under this loss"
        count = counted(max(math.ceil(gradients.value), 1), "such gradient")
        return f"{size}, so it takes {about} {count} to show the way. More particles {why}."
    needed = counted(particles, "particle")
    enough = f"{size}, so {about} {needed} would be enough to make the two equal. The loss has {now:,}."
    if particles <= now and noise.has_errors:
        enough = f"{size}, so {needed} would be enough here. The loss has {now:,}."
    by_site = np.nan_to_num(noise.by_site.columns["particles"])
    if by_site.max() > 4 * particles:
        enough += f" By itself, {noise.layout.sites[by_site.argmax()]} would need {number(by_site.max(), 2)}."
    return enough


def statement(noise: SviNoise) -> Statement:
    first, *others = sites = noise.noisiest_sites(3)
    if not first["variance"]:
        return Statement("No parameter has a noisy gradient.")
    level = [
        row["site"]
        for row in others
        if first["variance"] - row["variance"] < 2 * math.hypot(first["variance_se"], row["variance_se"])
    ]
    headline = f"The noisiest parameter is {first['site']}, with {first['share']:.0%} of the variance"
    headline += f", within sampling error of {listed(level)}." if level else "."
    ratios = [f"{_snr(row)} for {row['site']}" for row in sites if row["variance"]]
    entry = f" Its noisiest entry is {first['noisiest']}." if first["size"] > 1 else ""
    return Statement(headline, f"{entry} The signal-to-noise ratio is {listed(ratios)}.".strip())


def _snr(row: Row) -> str:
    """A ratio that the draws cannot tell from zero is given by its ceiling."""
    if row["snr"] is None or not row["variance"]:
        return "–"
    is_clear = row["snr"] > 3 * row["snr_se"]
    return number(row["snr"], 2) if is_clear else f"under {number(row['snr'] + 2 * row['snr_se'], 1)}"


def table(noise: SviNoise, most: int) -> Table:
    rows = [
        [
            row["site"] + (f" ({row['size']:,})" if row["size"] > 1 else ""),
            measured_variance(row["variance"], row["variance_se"], not noise.has_errors),
            f"{row['share']:.0%}",
            _snr(row),
            number(math.nan if row["particles"] is None else row["particles"], 2),
        ]
        for row in noise.noisiest_sites(most)
    ]
    note = (
        "A parameter has its size in brackets. The last column has the particles that would make its SNR 1."
    )
    if len(noise.layout.sites) > len(rows):
        note += f" These are the noisiest {len(rows)} of {len(noise.layout.sites):,}."
    header = ["parameter", "variance", "share", "SNR", "particles"]
    return Table("The noise in each parameter's gradient", header, rows, note)
