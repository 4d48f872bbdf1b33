"""The gradient's variance, by coordinate and by site, shows which parameter is noisy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gradnoise.estimators.models.layout import Layout
from gradnoise.estimators.profiling.profiler import Profile
from gradnoise.estimators.setup import Setup

from .tables import MOST_LISTED, Columns, Row, as_rows, finite_or, listed_in_full


class SiteTotals(NamedTuple):
    """The `columns` have an entry for each site, in the layout's order."""

    ranking: np.ndarray  # the sites, with the noisiest first
    columns: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class ParameterNoise:
    """This holds the noise in each coordinate's gradient.

    `scaled_variance` is the variance in m × sd², which is what it would be if q's sd were the unit.
    """

    layout: Layout
    columns: dict[str, np.ndarray]  # each with an entry for every coordinate
    at_optimum: bool
    draws: int
    has_errors: bool  # whether its standard errors can be trusted
    key: ClassVar[str] = "scaled_variance"  # the column by which coordinates are ranked

    @classmethod
    def of(cls, setup: Setup, profile: Profile, at_optimum: bool) -> "ParameterNoise":
        in_m, in_m_se, in_C, in_C_se = profile.by_coordinate
        with np.errstate(all="ignore"):
            sd, mean = setup.point.spreads, profile.mean[0]
            scaled, scaled_se = sd * sd * in_m, sd * sd * in_m_se
            snr = np.abs(mean) / np.sqrt(in_m)
            snr_se = np.hypot(profile.effective_draws**-0.5, snr * in_m_se / (2 * in_m))
        columns = {
            **{"m": setup.m.astype(float), "sd": sd, "variance_m": in_m, "variance_m_se": in_m_se},
            **{"variance_C": in_C, "variance_C_se": in_C_se, "snr": snr, "snr_se": snr_se},
            **{"scaled_variance": scaled, "scaled_variance_se": scaled_se},
        }
        return cls(setup.model.layout, columns, at_optimum, profile.draws, not profile.heavy_tails)

    def _known(self, key: str) -> np.ndarray:
        return finite_or(0.0, self.columns[key])

    @cached_property
    def ranking(self) -> np.ndarray:
        """This lists the coordinates, with the noisiest first."""
        return np.argsort(-self._known(self.key), kind="stable")

    def coordinates(self, chosen: np.ndarray | None = None) -> Columns:
        """Return the columns for the `chosen` coordinates, or by default for all."""
        layout, index = self.layout, slice(None) if chosen is None else chosen
        return {
            "name": layout.names() if chosen is None else [*map(layout.name, chosen.tolist())],
            "site": [layout.sites[place] for place in layout.site_numbers[index].tolist()],
            **{key: column[index] for key, column in self.columns.items()},
        }

    @cached_property
    def by_site(self) -> SiteTotals:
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
        return SiteTotals(ranking, {"size": sizes, **totals, "snr": snr, "noisiest": noisiest})

    def sites(self, most: int | None = None) -> Columns:
        """Return the columns for the sites, with the noisiest site first.

        Variances add up, and a scaled variance is the mean over the site's coordinates.
        Coordinates err together, so a site's standard error is the sum of theirs, which is never too small.
        """
        ranking, columns = self.by_site
        chosen = ranking[:most]
        return {
            "site": [self.layout.sites[place] for place in chosen],
            **{key: column[chosen] for key, column in columns.items()},
            "noisiest": [*map(self.layout.name, columns["noisiest"][chosen].tolist())],
        }

    def to_dict(self) -> dict[str, Any]:
        """Return these fields of a measurement's JSON document."""
        if self.is_listed_in_full:
            return {"parameters": as_rows(self.coordinates()), "sites": as_rows(self.sites())}
        note = f"These are the noisiest {MOST_LISTED:,} of {len(self.ranking):,} parameters"
        if len(self.layout.sites) > MOST_LISTED:
            note += f", and of {len(self.layout.sites):,} sites"
        return {
            "parameters": self.noisiest(MOST_LISTED),
            "sites": self.noisiest_sites(MOST_LISTED),
            "parameters_note": f"{note}. In Python, the result's `parameters` and `sites` have them all.",
        }

    def noisiest(self, most: int) -> list[Row]:
        """Return a row for each of the noisiest coordinates."""
        return self.rows(self.ranking[:most])

    def rows(self, chosen: np.ndarray) -> list[Row]:
        return as_rows(self.coordinates(chosen))

    def noisiest_sites(self, most: int) -> list[Row]:
        return as_rows(self.sites(most))

    def level_with_noisiest(self) -> np.ndarray:
        """Return the other coordinates whose noise is within two standard errors of the greatest."""
        first, scaled, se = self.ranking[0], self._known("scaled_variance"), self._known("scaled_variance_se")
        is_level = scaled[first] - scaled < 2 * np.hypot(se[first], se)
        is_level[first] = False
        return np.flatnonzero(is_level)

    @property
    def is_listed_in_full(self) -> bool:
        return listed_in_full(len(self.ranking))

    @property
    def has_spread(self) -> bool:
        return bool(self._known("sd").any())
