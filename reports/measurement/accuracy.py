"""The `accuracy` task measures how near q is to the posterior, by Pareto k̂ and against any reference."""

import math
from collections.abc import Iterator

from gradnoise.estimators.fitting.solution import Status
from gradnoise.estimators.threads import limit_threads

from ..options.config import Config
from ..options.posteriors import POSTERIORS, Reference
from ..options.preparing import prepare
from ..options.problems import built_in_problem
from ..results.schema import NOT_CONVERGED, Row
from .quality import Quality, by_entry
from .rows import size_columns
from .tables import as_rows

DRAWS = 20_000


def accuracy(config: Config) -> list[Row]:
    problem, setup, fit = prepare(config)
    entry = POSTERIORS.get(config.data) if built_in_problem(config.data) else None
    status, draws = fit.status if fit else Status.UNVERIFIED, DRAWS if entry else 2
    with limit_threads(config.threads):
        quality = Quality.of(problem, setup.base, setup.point, status, seed=config.seed, draws=draws)
    rows = [_coverage(quality), *(_errors(quality, entry.reference()) if entry else ())]
    return [size_columns(config, setup) | row | {"backend": setup.model.home} for row in rows]


def _coverage(quality: Quality) -> Row:
    found = quality.coverage
    if found.pareto_k is None:
        return {"metric": "warning", "note": found.note}
    status = "" if quality.converged else NOT_CONVERGED
    return {"metric": "pareto_k", "value": found.pareto_k, "se": found.se, "status": status}


def _errors(quality: Quality, reference: Reference) -> Iterator[Row]:
    """Compare q's means and standard deviations with the reference's, in units of its standard deviation.

    Each standard error allows for both sets of draws.
    """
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
