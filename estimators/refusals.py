"""The one place that says which combinations are impossible, and why."""

import numpy as np

from gradnoise.datasets.errors import InputError

from .bases import Base
from .families import Family
from .models.model import Model
from .rules.rule import Estimator


def combination_refusal(
    estimator: Estimator, base: Base, family: Family, noise: str, particles: int, coordinates: str
) -> str | None:
    """Why these choices would be biased or undefined on any model, or None."""
    name, needs = estimator.name, estimator.needs
    if "entropy" in needs and base.entropy is None:
        return f"The {base.name} base has no density, so {name} is undefined. Use the energy estimator."
    if "gaussian" in needs and base.name != "gaussian":
        return f"{name} rests on a Gaussian identity and is biased on the {base.name} base. Use reparam."
    if "score" in needs and base.slope is None:
        return f"The {base.name} base's support moves with m and C, so {name} would be biased. Use reparam."
    if "independent-particles" in needs and particles < 2:
        return f"{name} takes each particle's baseline from the others. Use --particles 2 or more."
    if "independent-particles" in needs and noise != "iid":
        return f"{name} is biased with {noise} noise, whose particles depend on each other. Use --noise iid."
    if noise == "antithetic" and particles % 2:
        return f"Antithetic particles come in pairs. Use an even number of particles, not {particles}."
    if coordinates != "plain" and family.name == "dense":
        return f"{coordinates} coordinates describe a Cholesky factor. Use --family triangular or diagonal."
    return None


def model_refusal(model: Model, estimator: Estimator, sampling: str, batch_size: int) -> str | None:
    """Why this model cannot be used with these choices, or None."""
    if "hessian" in estimator.needs and not model.has_hessian:
        return f"{estimator.name} needs second derivatives, which the model {model.name} does not give."
    if sampling != "full" and not model.n:
        return f"The model {model.name} has no per-row terms to subsample. Use --sampling full."
    if sampling == "without-replacement" and batch_size > model.n:
        return (
            f"A batch of {batch_size} distinct rows is larger than the {model.n} rows of the data. "
            "Use a smaller --batch-size, or --sampling uniform."
        )
    return None


def check_point(
    d: int, m: np.ndarray, C: np.ndarray, family: Family, entropy: bool, coordinates: str
) -> None:
    if m.shape != (d,) or C.shape != (d, d):
        raise InputError(
            f"The model has {d} dimensions, counting any intercept, so m must have shape ({d},) "
            f"and C ({d}, {d}). They have {m.shape} and {C.shape}."
        )
    for name, values in (("m", m), ("C", C)):
        if not np.isfinite(values).all():
            where = np.argwhere(~np.isfinite(values))[0].tolist()
            raise InputError(f"{name}{where} is NaN or infinite. Every entry of m and C must be finite.")
    outside = np.argwhere((C != 0) & (family.pattern(d) == 0))
    if len(outside):
        raise InputError(
            f"C{outside[0].tolist()} is not zero, so C is outside the {family.name} family. "
            "Zero such entries, or use --family dense."
        )
    if entropy and _singular(C):
        raise InputError(
            "C is singular, so q has no entropy. Give an invertible C, or use the energy estimator."
        )
    if coordinates != "plain" and not (np.diag(C) > 0).all():
        raise InputError(f"{coordinates} coordinates need every diagonal entry of C to be positive.")


def _singular(C: np.ndarray) -> bool:
    if not np.triu(C, 1).any():
        return not np.diag(C).all()
    lengths = np.abs(C).max(1, keepdims=True)  # a row's scale is a choice of units, not a defect
    return not lengths.all() or np.linalg.matrix_rank(C / lengths) < len(C)
