"""Measurements as rows of the table."""

from collections.abc import Sequence

from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.models.adapters.svi import Svi
from gradnoise.estimators.models.model import Model
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.threads import available_threads
from gradnoise.estimators.timing.backend_choice import usable_backends
from gradnoise.estimators.timing.output_check import CheckedOutput
from gradnoise.estimators.timing.sampler import summarize

from ..html.display.implements import match_sentence
from ..html.plain_words import cause_sentence
from ..options.config import Config
from ..results.provenance import provenance
from ..results.schema import Row
from .record import ESTIMATES, Measurement
from .svi import svi_labels


def variance_rows(result: Measurement) -> list[Row]:
    rows = [{"metric": name, **getattr(result, name)._asdict()} for name in ESTIMATES]
    if result.exact:
        rows += [
            {"metric": "exact", "of": of, "value": value} for of, value in result.exact._asdict().items()
        ]
    rows += [{"metric": "bound", **bound._asdict()} for bound in result.bounds]
    if result.bounds or result.own_noise:
        rows.append({"metric": "rounding", "value": result.rounding})
    if result.bounds_note:
        rows.append({"metric": "no_bounds", "note": result.bounds_note})
    if result.params_note:
        rows.append({"metric": "params", "note": f"{result.params_note}."})
    if result.bias:
        rows.append({"metric": "bias_z", "name": result.bias.reference, "value": result.bias.z})
        rows.append({"metric": "detectable_bias", "value": result.bias.detectable})
    elif result.bias_note:
        rows.append({"metric": "no_bias_test", "value": 1.0, "note": result.bias_note})
    if match := result.implements:
        rows.append({"metric": "implements_z", "value": match.z, "note": match_sentence(match)})
    rows.append({"metric": "heavy_tails", "value": float(result.heavy_tails)})
    if result.weighted:
        rows.append({"metric": "weighted", "value": 1.0})
    if cause := result.cause:
        rows.append({"metric": "rare_share", **cause.share._asdict(), "note": cause_sentence(cause)})
    if result.own_noise:
        rows.append({"metric": "own_noise", "value": 1.0})
    if result.state_updates:
        rows.append({"metric": "state_updates", "value": float(result.state_updates)})
    shared = {name: result.options[name] for name in ("model", "backend")} | {"objective": result.objective}
    if noise := result.svi:
        noisiest = noise.noisiest_sites(1)[0]["site"]
        rows = [row for row in rows if not row["metric"].endswith(("_m", "_C"))]
        rows.append({"metric": "svi", "name": noise.svi.fingerprint, "note": noisiest})
        shared |= svi_labels(noise.svi)
    return [shared | {"n": result.n, "d": result.d, "draws": result.draws} | row for row in rows]


def timed_row(metric: str, samples: Sequence[float]) -> Row:
    estimate = summarize(samples)
    se = estimate.se if len(samples) > 1 else None
    return {"metric": metric, "value": estimate.value, "se": se, "samples": [*samples]}


def output_rows(checked: CheckedOutput) -> list[Row]:
    """Return what the check of a timed function's output found."""
    return [
        {"metric": "output_variance", **checked.variance._asdict(), "draws": checked.draws},
        {"metric": "output_bias_z", "value": checked.bias_z, "draws": checked.draws},
    ]


def size_columns(config: Config, setup: Setup) -> Row:
    return {
        "n": setup.model.n,
        "d": setup.model.d,
        "model": setup.model.name,
        "objective": setup.objective.name,
        **machine_columns(config, setup.model),
        **(svi_labels(setup.model) if isinstance(setup.model, Svi) else {}),
    }


def machine_columns(config: Config, model: Model) -> Row:
    """Return the threads that a cell had, and its GPU. Times from different hardware are never compared."""
    columns: Row = {"threads": threads_used(config)}
    if config.device != "cpu":
        name = usable_backends(model, config.device, config.backend)[0]
        gpu = find_backend(name, config.dtype, config.device).gpu_name
        columns["hardware"] = f"{provenance()['hardware']}, {gpu}"
    return columns


def threads_used(config: Config) -> int:
    return min(config.threads or available_threads(), available_threads())
