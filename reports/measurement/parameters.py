"""Which parameter is noisy? The gradient's variance by coordinate and by site, with the words for it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradnoise.estimators.models.layout import Layout
from gradnoise.estimators.profiling.profiler import Profile
from gradnoise.estimators.setup import Setup

from ..html.content import Statement, Table
from ..wording import number, with_error
from .tables import MOST_LISTED, Columns, Row, as_rows, finite_or, listed_in_full

MOST_DOTS = 300  # that a site has in the figure, where the coordinates are not listed in full


@dataclass(frozen=True, eq=False)
class ParameterNoise:
    """`scaled_variance` is the variance in m × sd², which is what it would be if q's sd were the unit."""

    layout: Layout
    columns: dict[str, np.ndarray]  # each with an entry for every coordinate
    at_optimum: bool
    draws: int

    @classmethod
    def of(cls, setup: Setup, profile: Profile, at_optimum: bool) -> "ParameterNoise":
        in_m, in_m_se, in_C, in_C_se = profile.by_coordinate
        with np.errstate(all="ignore"):
            sd, mean = setup.point.spreads, profile.mean[0]
            scaled, scaled_se = sd * sd * in_m, sd * sd * in_m_se
            snr = np.abs(mean) / np.sqrt(in_m)
            snr_se = np.hypot(profile.draws**-0.5, snr * in_m_se / (2 * in_m))
        columns = {
            **{"m": setup.m.astype(float), "sd": sd, "variance_m": in_m, "variance_m_se": in_m_se},
            **{"variance_C": in_C, "variance_C_se": in_C_se, "snr": snr, "snr_se": snr_se},
            **{"scaled_variance": scaled, "scaled_variance_se": scaled_se},
        }
        return cls(setup.model.layout, columns, at_optimum, profile.draws)

    def _known(self, key: str) -> np.ndarray:
        return finite_or(0.0, self.columns[key])

    @cached_property
    def ranking(self) -> np.ndarray:
        """The coordinates, noisiest first."""
        return np.argsort(-self._known("scaled_variance"), kind="stable")

    def coordinates(self, chosen: np.ndarray | None = None) -> Columns:
        """Those `chosen`, or all."""
        layout, index = self.layout, slice(None) if chosen is None else chosen
        return {
            "name": layout.names() if chosen is None else [*map(layout.name, chosen.tolist())],
            "site": [layout.sites[place] for place in layout.site_numbers[index].tolist()],
            **{key: column[index] for key, column in self.columns.items()},
        }

    @cached_property
    def _by_site(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The sites' ranking, and their columns in the layout's order."""
        places = self.layout.site_numbers
        sizes = np.bincount(places)
        totals: dict[str, np.ndarray] = {
            key: np.bincount(places, self._known(key)) for key in self.columns if "variance" in key
        }
        totals |= {key: totals[key] / sizes for key in totals if key.startswith("scaled")}
        with np.errstate(all="ignore"):
            signal = np.bincount(places, self._known("snr") ** 2 * self.columns["variance_m"])
            snr = np.sqrt(signal / totals["variance_m"])
        noisiest = self.ranking[np.unique(places[self.ranking], return_index=True)[1]]
        ranking = np.argsort(-totals["scaled_variance"], kind="stable")
        return ranking, {"size": sizes, **totals, "snr": snr, "noisiest": noisiest}

    def sites(self, most: int | None = None) -> Columns:
        """The noisiest first. Variances add up, and a scaled one is the mean over the site's coordinates.

        Coordinates err together, so a site's standard error is the sum of theirs, which is never too small.
        """
        ranking, columns = self._by_site
        chosen = ranking[:most]
        return {
            "site": [self.layout.sites[place] for place in chosen],
            **{key: column[chosen] for key, column in columns.items()},
            "noisiest": [*map(self.layout.name, columns["noisiest"][chosen].tolist())],
        }

    def to_dict(self) -> dict[str, Any]:
        """For JSON."""
        if listed_in_full(d := len(self.ranking)):
            return {"parameters": as_rows(self.coordinates()), "sites": as_rows(self.sites())}
        note = f"These are the noisiest {MOST_LISTED:,} of {d:,} parameters"
        if len(self.layout.sites) > MOST_LISTED:
            note += f", and of {len(self.layout.sites):,} sites"
        return {
            "parameters": as_rows(self.coordinates(self.ranking[:MOST_LISTED])),
            "sites": as_rows(self.sites(MOST_LISTED)),
            "parameters_note": f"{note}. In Python, the result's `parameters` and `sites` have them all.",
        }

    def groups(self, most: int) -> tuple[dict[str, list[Row]], str]:
        """The coordinates of the noisiest sites, and what is left out. With one site, each stands alone."""
        layout, d = self.layout, len(self.ranking)
        if len(layout.sites) == 1:
            groups = {row["name"]: [row] for row in as_rows(self.coordinates(self.ranking[:most]))}
            return groups, f"These are {most} of {d:,}." if d > most else ""
        (ranking, by_site), groups = self._by_site, {}
        notes = {f"These are {most} of {len(ranking):,}.": len(ranking) > most}
        for place in ranking[:most]:
            members = np.flatnonzero(layout.site_numbers == place)
            if not listed_in_full(d) and len(members) > MOST_DOTS:
                some = np.random.default_rng(0).choice(members, MOST_DOTS, replace=False)
                members = np.union1d(some, by_site["noisiest"][place])
                notes[f"A large site shows its noisiest coordinate, and {MOST_DOTS} at random."] = True
            groups[layout.sites[place]] = as_rows(self.coordinates(members))
        return groups, " ".join(note for note in notes if notes[note])

    def statement(self) -> Statement:
        first, *rest = as_rows(self.coordinates(self.ranking[:2]))
        scaled, name = _scaled(first), first["name"]
        if not self._known("sd").any():
            return Statement("q has no spread to compare the parameters' noise by.", self._largest(""))
        if not scaled or (scaled < 1e-12 and self.at_optimum):
            return Statement("No parameter's location has a noisy gradient.")
        errors = np.hypot(first["scaled_variance_se"], self._known("scaled_variance_se"))
        is_level = scaled - self._known("scaled_variance") < 2 * errors
        is_level[self.ranking[0]] = False
        headline = f"The noisiest parameter is {name}."
        if level := int(is_level.sum()):
            others = self.layout.name(int(is_level.argmax())) if level == 1 else f"{level:,} others"
            headline = f"The noisiest parameter is {name}, within sampling error of {others}."
        text = (
            "In units of q's standard deviation, "
            f"its variance is {with_error(scaled, first['scaled_variance_se'])}"
        )
        if rest and not level:
            text += f", against {number(_scaled(rest[0]))} for {rest[0]['name']}, which is next"
        return Statement(headline, f"{text}. {self._meaning(first)} {self._largest(name)}".strip())

    def _largest(self, noisiest: str) -> str:
        totals = self.columns["variance_m"] + self.columns["variance_C"]
        name, share = self.layout.name(int(totals.argmax())), totals.max() / (totals.sum() or 1)
        if len(totals) < 3 or share < 0.5:
            return ""
        who = "it" if name == noisiest else name
        return f"In the model's own units, {who} has {share:.0%} of all the variance."

    def _meaning(self, row: Row) -> str:
        """Near an optimum, moving m by one sd changes its gradient by at least 1, in q's units."""
        if self.at_optimum:
            count = number(math.ceil(100 * _scaled(row)), 2)
            return (
                f"A fit must average up to about {count} such gradients to place it within a tenth of that "
                "standard deviation, with the others held fixed."
            )
        if row["snr"] < 3 * row["snr_se"]:
            return (
                f"Its mean does not stand out of the noise in {self.draws:,} gradients, "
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

    def table(self, most: int) -> Table:
        """By site, unless there is only one."""
        sites, d = len(self.layout.sites), len(self.ranking)
        if by_site := 1 < sites < d:
            labelled = [
                (row["site"] + (f" ({row['size']:,})" if row["size"] > 1 else ""), row)
                for row in as_rows(self.sites(most))
            ]
        else:
            labelled = [(row["name"], row) for row in as_rows(self.coordinates(self.ranking[:most]))]
        rows = [
            [
                label,
                *(
                    with_error(row[key] or 0.0, row[f"{key}_se"])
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
