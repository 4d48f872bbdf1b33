"""A fit's Pareto k̂, its scaling and its draws by name show whether it is any good."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradnoise.estimators.fitting.coverage import Coverage, coverage, named_draws
from gradnoise.estimators.fitting.curvature import Scaling, diagnose_scaling
from gradnoise.estimators.fitting.solution import Status
from gradnoise.estimators.models.adapters import require
from gradnoise.estimators.models.regression import Regression
from gradnoise.estimators.variational.bases import GAUSSIAN, Base
from gradnoise.estimators.variational.families import TRIANGULAR
from gradnoise.estimators.variational.point import Point

from ..options.problems import Problem
from .tables import MOST_LISTED, Columns, as_rows, data_frame, listed_in_full

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 4000
MOST_NUMBERS = 2**22  # in the draws that are kept by default
FEWEST_DRAWS = 16
DIVERGED = "The fit diverged, so its draws say nothing about the posterior."
QUANTILES = {"q05": 0.05, "median": 0.5, "q95": 0.95}


class Remedies(NamedTuple):
    """These say which changes could lower a high Pareto k̂ on this problem."""

    narrow_family: str  # the name of q's family if it cannot hold every correlation, and otherwise empty
    triangular_is_possible: bool  # whether there are few enough dimensions for a full covariance
    non_centred_form: bool
    heavier_tails: bool


@dataclass(frozen=True, eq=False)
class Quality:
    """This says how well one q stands in for the posterior."""

    coverage: Coverage
    converged: bool  # whether the fit that gave q did
    scaling: Scaling | None  # None away from the optimum
    draws: dict[str, np.ndarray] = field(repr=False)
    dimensions: int
    remedies: Remedies
    entry_name: Callable[[str, tuple[int, ...]], str] = field(repr=False)
    labels: dict[str, Any] = field(repr=False)  # the `dims` and `coords` of the draws, as ArviZ takes them
    params: dict[str, Any] = field(default_factory=dict, repr=False)  # the values of any `param` sites

    @classmethod
    def of(
        cls,
        problem: Problem,
        base: Base,
        point: Point,
        status: Status,
        *,
        optimum: Point | None = None,
        seed: int = 0,
        draws: int | None = None,
        deadline: float = math.inf,
    ) -> "Quality":
        """Judge the `point` at which a fit stopped with this `status`.

        The scaling is diagnosed only if the `optimum` is given. Both points are in the problem's own
        coordinates, which may be rescaled ones.
        """
        model, rescaled = problem.model, problem.rescaled
        original, own = problem.original, rescaled.restore(point) if rescaled else point
        slow_growth = isinstance(original, Regression) and not (
            original.quadratic or original.grows_exponentially
        )
        remedies = Remedies(
            narrow_family="" if point.family.complete else point.family.name,
            triangular_is_possible=not TRIANGULAR.dimension_refusal(model.d),
            non_centred_form=original.may_have_a_funnel,
            heavier_tails=base is GAUSSIAN and slow_growth,
        )
        draws = draws or min(DRAWS, max(MOST_NUMBERS // model.d, FEWEST_DRAWS))
        with np.errstate(all="ignore"):
            if status is Status.DIVERGED:
                found = Coverage(None, note=DIVERGED)
            else:
                found = coverage(model, base, point, seed, deadline)
            return cls(
                coverage=found,
                converged=status is Status.CONVERGED,
                scaling=diagnose_scaling(model, optimum) if optimum else None,
                draws=named_draws(original, base, own, draws, seed),
                dimensions=model.d,
                remedies=remedies,
                entry_name=original.entry_name,
                labels={"dims": {**original.dims}, "coords": {**original.coords}},
                params=original.params,
            )

    @property
    def verdict(self) -> str:
        """A fit that has not converged is "unclear", since a q that is still far too wide has a low k̂ too."""
        return self.coverage.verdict if self.converged else "unclear"

    @property
    def entries(self) -> int:
        return sum(values[0].size for values in self.draws.values())

    def summary(self, most: int | None = None) -> Columns:
        """Summarise the first `most` entries, or all. The errors are the draws', and not q's own."""
        names: list[str] = []
        pieces = []
        for site, values in self.draws.items():
            if most is not None and len(names) >= most:
                break
            indices = [*islice(np.ndindex(values.shape[1:]), most and most - len(names))]
            names += (self.entry_name(site, index) for index in indices)
            pieces.append(values.reshape(len(values), -1).T[: len(indices)])
        x = np.concatenate(pieces)
        with np.errstate(all="ignore"):
            mean, sd, root = x.mean(1), x.std(1, ddof=1), math.sqrt(x.shape[1])
            sd_se = np.where(sd == 0, 0.0, ((x - mean[:, None]) ** 2).std(1) / (2 * sd * root))
        quantiles = np.quantile(x, [*QUANTILES.values()], axis=1, method="nearest")
        moments = {"mean": mean, "mean_se": sd / root, "sd": sd, "sd_se": sd_se}
        return {"name": names, **moments, **dict(zip(QUANTILES, quantiles, strict=True))}

    def to_dict(self) -> dict[str, Any]:
        most = None if listed_in_full(self.entries) else MOST_LISTED
        note = f"These are the first {MOST_LISTED:,} of {self.entries:,}. In Python, `summary` has them all."
        return {
            "pareto_k": self.coverage.pareto_k,
            "pareto_k_se": self.coverage.se,
            "coverage": self.verdict,
            "scaling": self.scaling and scaling_fields(self.scaling),
            "params": _in_lists(self.params),
            "summary": as_rows(self.summary(most)),
            **({"summary_note": note} if most else {}),
        }


class WithQuality:
    """A result that holds a `quality` offers its main parts under these short names."""

    quality: Quality | None

    @property
    def pareto_k(self) -> float | None:
        """Above 0.7, q does not cover the posterior."""
        return self.quality.coverage.pareto_k if self.quality else None

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """These are draws from q by site, on the constrained scale, along the first axis."""
        return self.quality.draws if self.quality else {}

    @property
    def params(self) -> dict[str, Any]:
        """The model's `param` sites have these values at this fit. The adapters' `params` takes them."""
        return self.quality.params if self.quality else {}

    @property
    def summary(self) -> "pd.DataFrame":
        """This table has the mean, standard deviation and quantiles of the draws, by name."""
        return data_frame(self.quality.summary() if self.quality else {"name": []})

    def to_arviz(self) -> Any:
        """Return the draws as ArviZ holds them: an xarray `DataTree`, with one chain in its `posterior`."""
        require("arviz_base", "arviz")
        import arviz_base

        posterior = {site: x[None] for site, x in self.draws.items()}
        return arviz_base.from_dict({"posterior": posterior}, **self.quality.labels if self.quality else {})


def _in_lists(value: Any) -> Any:
    """Return arrays, in any containers, for JSON. One that is large or not finite becomes null."""
    if isinstance(value, Mapping):
        return {str(name): _in_lists(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_in_lists, value)]
    listable = isinstance(value, np.ndarray) and value.size <= MOST_LISTED and np.isfinite(value).all()
    return value.tolist() if listable else None


def by_entry(sites: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Split arrays with one leading axis into a column for each entry, such as `tau` or `beta[2]`."""
    return {
        f"{site}{list(index) or ''}": values[(slice(None), *index)]
        for site, values in sites.items()
        for index in np.ndindex(values.shape[1:])
    }


def scaling_fields(scaling: Scaling) -> dict[str, Any]:
    """Return the diagnosis as it stands in a JSON document."""
    return {
        "badly_scaled": scaling.is_bad,
        "condition": scaling.condition,
        "widest": scaling.widest._asdict(),
        "narrowest": scaling.narrowest._asdict(),
        "correlated": scaling.correlated and scaling.correlated._asdict(),
    }
