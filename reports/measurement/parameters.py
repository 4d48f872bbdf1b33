"""Which parameter is noisy? The gradient's variance by coordinate and by site, with the words for it."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradnoise.estimators.measuring.profiler import Profile
from gradnoise.estimators.setup import Setup

from ..html.content import Statement, Table
from ..wording import number, with_error

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class ParameterNoise:
    """`scaled_variance` is the variance in m × sd², which is what it would be if q's sd were the unit."""

    coordinates: list[Row]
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
            **{"m": setup.m, "sd": sd, "variance_m": in_m, "variance_m_se": in_m_se},
            **{"variance_C": in_C, "variance_C_se": in_C_se, "snr": snr, "snr_se": snr_se},
            **{"scaled_variance": scaled, "scaled_variance_se": scaled_se},
        }
        names = zip(setup.model.coordinate_names(), setup.model.coordinate_sites(), strict=True)
        rows = [
            {"name": name, "site": site} | {key: _finite(column[i]) for key, column in columns.items()}
            for i, (name, site) in enumerate(names)
        ]
        return cls(rows, at_optimum, profile.draws)

    def sites(self) -> list[Row]:
        """The noisiest first. Variances add up, and a scaled one is the mean over the site's coordinates.

        Coordinates err together, so a site's standard error is the sum of theirs, which is never too small.
        """
        members = defaultdict(list)
        for row in self.coordinates:
            members[row["site"]].append(row)
        sites = []
        for site, rows in members.items():
            totals = {key: sum(row[key] or 0.0 for row in rows) for key in rows[0] if "variance" in key}
            totals |= {key: totals[key] / len(rows) for key in totals if key.startswith("scaled")}
            signal = sum((row["snr"] or 0.0) ** 2 * row["variance_m"] for row in rows)
            snr = math.sqrt(signal / totals["variance_m"]) if totals["variance_m"] else None
            noisiest = max(rows, key=_scaled)["name"]
            sites.append({"site": site, "size": len(rows), **totals, "snr": snr, "noisiest": noisiest})
        return sorted(sites, key=_scaled, reverse=True)

    def groups(self) -> dict[str, list[Row]]:
        """The coordinates of each site, noisiest first. Where there is one site, each stands alone."""
        sites: dict[str, list[Row]] = {row["site"]: [] for row in self.sites()}
        if len(sites) == 1:
            return {row["name"]: [row] for row in sorted(self.coordinates, key=_scaled, reverse=True)}
        for row in self.coordinates:
            sites[row["site"]].append(row)
        return sites

    def statement(self) -> Statement:
        first, *rest = sorted(self.coordinates, key=_scaled, reverse=True)
        scaled, name = _scaled(first), first["name"]
        if not any(row["sd"] for row in self.coordinates):
            return Statement("q has no spread to compare the parameters' noise by.", self._largest(""))
        if not scaled or (scaled < 1e-12 and self.at_optimum):
            return Statement("No parameter's location has a noisy gradient.")
        level = [
            row
            for row in rest
            if scaled - _scaled(row)
            < 2 * math.hypot(first["scaled_variance_se"], row["scaled_variance_se"] or 0)
        ]
        headline = f"The noisiest parameter is {name}."
        if level:
            others = level[0]["name"] if len(level) == 1 else f"{len(level):,} others"
            headline = f"The noisiest parameter is {name}, within sampling error of {others}."
        text = (
            "In units of q's standard deviation, "
            f"its variance is {with_error(scaled, first['scaled_variance_se'])}"
        )
        if rest and not level:
            text += f", against {number(_scaled(rest[0]))} for {rest[0]['name']}, which is next"
        return Statement(headline, f"{text}. {self._meaning(first)} {self._largest(name)}".strip())

    def _largest(self, noisiest: str) -> str:
        totals = {row["name"]: row["variance_m"] + row["variance_C"] for row in self.coordinates}
        name = max(totals, key=totals.__getitem__)
        share = totals[name] / (sum(totals.values()) or 1)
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
        sites = self.sites()
        if by_site := 1 < len(sites) < len(self.coordinates):
            labelled = [
                (row["site"] + (f" ({row['size']:,})" if row["size"] > 1 else ""), row) for row in sites
            ]
        else:
            labelled = [(row["name"], row) for row in sorted(self.coordinates, key=_scaled, reverse=True)]
        rows = [
            [
                label,
                *(
                    with_error(row[key] or 0.0, row[f"{key}_se"])
                    for key in ("scaled_variance", "variance_m", "variance_C")
                ),
                number(math.nan if row["snr"] is None else row["snr"], 2),
            ]
            for label, row in labelled[:most]
        ]
        note = "Scaled: the variance in m × q's own variance, which has no units."
        if by_site:
            note += " A site has its size in brackets, and the mean of its scaled variances."
        if len(labelled) > len(rows):
            note += f" These are the noisiest {len(rows)} of {len(labelled):,}."
        header = ["site" if by_site else "parameter", "scaled", "variance in m", "variance in C", "SNR"]
        return Table("The noise in each parameter's gradient", header, rows, note)


def _scaled(row: Row) -> float:
    return row["scaled_variance"] or 0.0


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
