"""Is a fit any good? Its Pareto k̂, its scaling, and its draws by name, with the words for each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from gradnoise.estimators.fitting.coverage import POOR, Coverage, coverage, named_draws
from gradnoise.estimators.fitting.curvature import Scaling, diagnose_scaling
from gradnoise.estimators.models.regression import Regression
from gradnoise.estimators.variational.bases import GAUSSIAN, Base
from gradnoise.estimators.variational.families import TRIANGULAR
from gradnoise.estimators.variational.point import Point

from ..html.content import Statement, Table
from ..options.problems import Problem
from ..wording import number
from .tables import MOST_LISTED, Columns, as_rows, data_frame, listed_in_full

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 4000
MOST_NUMBERS = 2**22  # in the draws that are kept by default
FEWEST_DRAWS = 16
TRY_CONVERGING = (
    "Pareto k̂ can mislead before the optimum is reached. Try a fit that converges. "
    "Only a fit of the ELBO can be shown to do so."
)
DIVERGED = "The fit diverged, so its draws say nothing about the posterior."
QUANTILES = {"q05": 0.05, "median": 0.5, "q95": 0.95}


@dataclass(frozen=True, eq=False)
class Quality:
    coverage: Coverage
    scaling: Scaling | None  # None away from the optimum
    draws: dict[str, np.ndarray] = field(repr=False)
    dimensions: int
    remedies: tuple[str, ...] = ()  # for a high k̂
    params: dict[str, Any] = field(default_factory=dict, repr=False)  # the values of any `param` sites

    @classmethod
    def of(
        cls,
        problem: Problem,
        base: Base,
        point: Point,
        *,
        converged: bool,
        diverged: bool = False,
        optimum: Point | None = None,
        seed: int = 0,
        draws: int | None = None,
        deadline: float = math.inf,
    ) -> "Quality":
        """Both points are in the problem's own coordinates, which may be rescaled ones."""
        model, rescaled = problem.model, problem.rescaled
        original, own = problem.original, rescaled.restore(point) if rescaled else point
        slow_growth = isinstance(original, Regression) and not (
            original.quadratic or original.grows_exponentially
        )
        wider = "low-rank:R of a higher rank" if TRIANGULAR.dimension_refusal(model.d) else TRIANGULAR.name
        remedies = {
            f"--family {wider}, since a {point.family.name} q cannot follow every correlation": (
                not point.family.complete
            ),
            "the non-centred form of any hierarchy": original.may_have_a_funnel,
            "--base student-t:10, for heavier tails": base is GAUSSIAN and slow_growth,
            "MCMC, as a check": True,
        }
        draws = draws or min(DRAWS, max(MOST_NUMBERS // model.d, FEWEST_DRAWS))
        with np.errstate(all="ignore"):
            return cls(
                Coverage(None, note=DIVERGED, converged=False)
                if diverged
                else coverage(model, base, point, seed, deadline)._replace(converged=converged),
                diagnose_scaling(model, optimum) if optimum else None,
                named_draws(original, base, own, draws, seed),
                model.d,
                tuple(text for text in remedies if remedies[text]),
                original.params,
            )

    def statements(self) -> list[Statement]:
        scaling = [scaling_statement(self.scaling)] if self.scaling and self.scaling.is_bad else []
        return [self._coverage(), *scaling]

    def _coverage(self) -> Statement:
        k, se, note, converged = self.coverage
        if not converged:
            reason = TRY_CONVERGING if k is not None else note
            return Statement("There is no verdict on whether q is a good fit.", reason)
        if k is None or note:
            return Statement(
                "q could not be checked against the posterior." if k is None else "The fit is exact.", note
            )
        found, remedy = f"Pareto k̂ is {k:.2f} ± {se:.2f}", f"Try {'; or '.join(self.remedies)}."
        if self.coverage.verdict == "adequate":
            text = f"{found}, under the limit of {POOR}. That cannot show a mode that q has missed."
            return Statement("q covers the posterior near it.", text)
        if self.coverage.verdict == "unclear":
            text = f"{found}, too near the limit of {POOR} to tell. {remedy}"
            return Statement("q may be a poor fit to the posterior.", text)
        text = f"{found}, over the limit of {POOR}, so its spreads are probably too small. {remedy}"
        return Statement("q is a poor fit to the posterior.", text, alarm=True)

    @property
    def entries(self) -> int:
        return sum(values[0].size for values in self.draws.values())

    def summary(self, most: int | None = None) -> Columns:
        """Of the first entries, or all. The errors are those of the draws, and not of q itself."""
        names: list[str] = []
        pieces = []
        for site, values in self.draws.items():
            if most is not None and len(names) >= most:
                break
            indices = [*islice(np.ndindex(values.shape[1:]), most and most - len(names))]
            names += (f"{site}{list(index) or ''}" for index in indices)
            pieces.append(values.reshape(len(values), -1).T[: len(indices)])
        x = np.concatenate(pieces)
        with np.errstate(all="ignore"):
            mean, sd, root = x.mean(1), x.std(1, ddof=1), math.sqrt(x.shape[1])
            sd_se = np.where(sd == 0, 0.0, ((x - mean[:, None]) ** 2).std(1) / (2 * sd * root))
        quantiles = np.quantile(x, [*QUANTILES.values()], axis=1, method="nearest")
        moments = {"mean": mean, "mean_se": sd / root, "sd": sd, "sd_se": sd_se}
        return {"name": names, **moments, **dict(zip(QUANTILES, quantiles, strict=True))}

    def table(self, most: int) -> Table:
        rows, columns = as_rows(self.summary(most)), ("mean", "sd", *QUANTILES)
        shown = [
            [row["name"], *(number(math.nan if row[c] is None else row[c]) for c in columns)] for row in rows
        ]
        count = len(next(iter(self.draws.values())))
        note = f"From {count:,} draws of q, so a mean is good to {100 / math.sqrt(count):.1f}% of its sd."
        if self.entries > len(shown):
            note += f" These are the first {len(shown)} of {self.entries:,}."
        return Table(
            "The fit, on each parameter's own scale", ["name", "mean", "sd", "5%", "50%", "95%"], shown, note
        )

    def to_dict(self) -> dict[str, Any]:
        most = None if listed_in_full(self.dimensions) else MOST_LISTED
        note = f"These are the first {MOST_LISTED:,} of {self.entries:,}. In Python, `summary` has them all."
        return {
            "pareto_k": self.coverage.pareto_k,
            "pareto_k_se": self.coverage.se,
            "coverage": self.coverage.verdict,
            "scaling": self.scaling and scaling_fields(self.scaling),
            "params": _in_lists(self.params),
            "summary": as_rows(self.summary(most)),
            **({"summary_note": note} if most else {}),
        }


class WithQuality:
    """What every kind of fit offers."""

    quality: Quality | None

    @property
    def pareto_k(self) -> float | None:
        """Above 0.7, q does not cover the posterior."""
        return self.quality.coverage.pareto_k if self.quality else None

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """Draws from q by site, on the constrained scale, along the first axis."""
        return self.quality.draws if self.quality else {}

    @property
    def params(self) -> dict[str, Any]:
        """The values of the model's `param` sites at this fit, as the adapters' `params` takes them."""
        return self.quality.params if self.quality else {}

    @property
    def summary(self) -> "pd.DataFrame":
        """The mean, standard deviation and quantiles of those draws, by name."""
        return data_frame(self.quality.summary() if self.quality else {"name": []})


def _in_lists(value: Any) -> Any:
    """Return arrays, in any containers, for JSON. One that is large or not finite becomes null."""
    if isinstance(value, Mapping):
        return {str(name): _in_lists(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_in_lists, value)]
    listable = isinstance(value, np.ndarray) and value.size <= MOST_LISTED and np.isfinite(value).all()
    return value.tolist() if listable else None


def by_entry(sites: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Arrays with one leading axis, as a column for each entry: `tau`, `beta[2]`."""
    return {
        f"{site}{list(index) or ''}": values[(slice(None), *index)]
        for site, values in sites.items()
        for index in np.ndindex(values.shape[1:])
    }


def scaling_fields(scaling: Scaling) -> dict[str, Any]:
    """For JSON."""
    ends = {
        name: dict(zip(("name", "sd"), getattr(scaling, name), strict=True))
        for name in ("widest", "narrowest")
    }
    pair = scaling.correlated and {"names": [*scaling.correlated[:2]], "correlation": scaling.correlated[2]}
    return {"badly_scaled": scaling.is_bad, "condition": scaling.condition, **ends, "correlated": pair}


def scaling_statement(scaling: Scaling) -> Statement:
    (wide, most), (narrow, least), causes = scaling.widest, scaling.narrowest, []
    if most > 10 * least:
        causes.append(
            f"Unconstrained, the standard deviation of {wide} is {number(most, 2)}, "
            f"and that of {narrow} {number(least, 2)}."
        )
    if scaling.correlated and abs(scaling.correlated[2]) > 0.9:
        causes.append("The correlation of {} and {} is {:.4g}.".format(*scaling.correlated))
    text = (
        f"Its curvature at the optimum has a condition number of {number(scaling.condition, 2)}, "
        "so no one step "
        f"size suits every direction. {' '.join(causes) or 'Many of its parameters are nearly collinear.'} "
        "--rescale undoes this."
    )
    return Statement("The model is badly scaled.", text)
