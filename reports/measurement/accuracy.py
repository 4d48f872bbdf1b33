"""The `accuracy` task: how near q is to the posterior, by Pareto k̂ and against any reference."""

import math
from collections.abc import Iterator

from gradnoise.estimators.fitting.coverage import Coverage
from gradnoise.estimators.setup import Setup

from ..options.config import Config
from ..options.posteriors import POSTERIORS, Reference
from ..options.problems import built_in_problem, find_problem
from ..results.schema import Row
from .quality import Quality, by_entry
from .tables import as_rows

DRAWS = 20_000


def accuracy(config: Config, setup: Setup) -> list[Row]:
    entry = POSTERIORS.get(config.data) if built_in_problem(config.data) else None
    draws = DRAWS if entry else 2
    quality = Quality.of(
        find_problem(config), setup.base, setup.point, converged=True, seed=config.seed, draws=draws
    )
    rows = [_coverage(quality.coverage), *(_errors(quality, entry.reference()) if entry else ())]
    return [row | {"backend": setup.model.home} for row in rows]


def _coverage(found: Coverage) -> Row:
    if found.pareto_k is None:
        return {"metric": "warning", "note": found.note}
    return {"metric": "pareto_k", "value": found.pareto_k, "se": found.se}


def _errors(quality: Quality, reference: Reference) -> Iterator[Row]:
    """Both in units of the reference's standard deviation, with the errors of both sets of draws."""
    summary = {row["name"]: row for row in as_rows(quality.summary())}
    for name, (mean, sd) in by_entry(reference.moments).items():
        own, noise = summary[name], reference.draws**-0.5
        if None in own.values():
            yield {"metric": "warning", "note": f"q's draws of {name} are not finite."}
            continue
        ratio = own["sd"] / sd
        error = {"value": float((own["mean"] - mean) / sd), "se": math.hypot(own["mean_se"] / sd, noise)}
        yield {"metric": "mean_error", "name": name, **error}
        se = math.hypot(own["sd_se"] / sd, ratio * noise / math.sqrt(2))
        yield {"metric": "sd_ratio", "name": name, "value": float(ratio), "se": se}
