"""The one place that says which combinations are impossible, and why.

Each function gives the reason, or None if the combination is possible. `refuse` raises it.
"""

import numpy as np

from gradnoise.datasets.errors import InputError

from .backends import framework
from .models.model import Model
from .models.regression import Regression
from .rules.rule import Estimator
from .sampling import SCHEMES
from .variational.bases import GAUSSIAN, Base
from .variational.families import DENSE, Family


def refuse(reason: str | None) -> None:
    if reason:
        raise InputError(reason)


def combination_refusal(
    estimator: Estimator, base: Base, family: Family, noise: str, particles: int, coordinates: str
) -> str | None:
    """Why these choices would be biased or undefined on any model, or None."""
    name, needs = estimator.name, estimator.needs
    if "entropy" in needs and base.entropy is None:
        return f"The {base.name} base has no density, so {name} is undefined. Use the energy estimator."
    if "gaussian" in needs and base is not GAUSSIAN:
        return f"{name} rests on a Gaussian identity and is biased on the {base.name} base. Use reparam."
    if "score" in needs and base.slope is None:
        return f"The {base.name} base's support moves with m and C, so {name} would be biased. Use reparam."
    if "independent-particles" in needs and particles < 2:
        return f"{name} takes each particle's baseline from the others. Use --particles 2 or more."
    if "independent-particles" in needs and noise != "iid":
        return f"{name} is biased with {noise} noise, whose particles depend on each other. Use --noise iid."
    if noise == "antithetic" and particles % 2:
        return f"Antithetic particles come in pairs. Use an even number of particles, not {particles}."
    if coordinates != "plain" and family is DENSE:
        return f"{coordinates} coordinates describe a Cholesky factor. Use --family triangular or diagonal."
    return None


def model_refusal(model: Model, estimator: Estimator, sampling: str, batch_size: int) -> str | None:
    """Why this model cannot be used with these choices, or None."""
    if "hessian" in estimator.needs and not model.has_hessian:
        return f"{estimator.name} needs second derivatives, which the model {model.name} does not give."
    if sampling != "full" and not model.n:
        return f"The model {model.name} has no per-row terms to subsample. Use --sampling full."
    if SCHEMES[sampling].scores and not (isinstance(model, Regression) and model.smoothness):
        return (
            f"{sampling} sampling needs each row's smoothness, which is known only for linear and "
            "logistic regression. Use --sampling uniform or without-replacement."
        )
    if not SCHEMES[sampling].replace and batch_size > model.n:
        return (
            f"A batch of {batch_size} distinct rows is larger than the {model.n} rows of the data. "
            "Use a smaller --batch-size, or --sampling uniform."
        )
    return None


def backend_refusal(model: Model, backend: str) -> str | None:
    if framework(backend) not in model.backends and model.built_in:
        return (
            f"The model {model.name} has no gradient by hand, "
            f"so it runs on {' and '.join(model.backends)} only."
        )
    if framework(backend) not in model.backends:
        return (
            f"The model {model.name} runs in its own framework only. "
            f"Use --backend {model.backends[0]}, not {backend}."
        )
    if backend == "torch-compile" and not model.built_in:
        return f"torch-compile runs built-in models only. Use --backend torch for {model.name}."
    return None


def training_refusal(estimator: Estimator) -> str | None:
    if not estimator.has_entropy:
        return (
            f"{estimator.name} leaves out the entropy's gradient, so a fit with it would collapse to a "
            "point. Use reparam, or another estimator of the whole ELBO's gradient."
        )
    return None


def proximal_refusal(model: Model) -> str | None:
    if model.smoothness is None:
        return "Proximal SGD takes its step size from a smoothness constant, and the model has none."
    return None


def numerical_refusal(model: Model, base: Base, dtype: str) -> str | None:
    if model.needs_float64 and dtype != "float64":
        return f"The model {model.name} factorises a matrix that is singular in {dtype}. Use --dtype float64."
    if model.grows_exponentially and base.power_tails:
        return (
            f"The {model.name} model's energy grows exponentially, so under the {base.name} base it has no "
            "mean, and there is no ELBO. Use a base with lighter tails, such as gaussian."
        )
    return None


def point_refusal(
    d: int, m: np.ndarray, C: np.ndarray, family: Family, entropy: bool, coordinates: str
) -> str | None:
    if m.shape != (d,) or C.shape != (d, d):
        return (
            f"The model has {d} dimensions, counting any intercept, so m must have shape ({d},) "
            f"and C ({d}, {d}). They have {m.shape} and {C.shape}."
        )
    for name, values in (("m", m), ("C", C)):
        if not np.isfinite(values).all():
            where = np.argwhere(~np.isfinite(values))[0].tolist()
            return f"{name}{where} is NaN or infinite. Every entry of m and C must be finite."
    outside = np.argwhere((C != 0) & (family.pattern(d) == 0))
    if len(outside):
        return (
            f"C{outside[0].tolist()} is not zero, so C is outside the {family.name} family. "
            "Zero such entries, or use --family dense."
        )
    if entropy and _singular(C):
        return "C is singular, so q has no entropy. Give an invertible C, or use the energy estimator."
    if coordinates != "plain" and not (np.diag(C) > 0).all():
        return f"{coordinates} coordinates need every diagonal entry of C to be positive."
    return None


def _singular(C: np.ndarray) -> bool:
    if not np.triu(C, 1).any():
        return not np.diag(C).all()
    lengths = np.abs(C).max(1, keepdims=True)  # a row's scale is a choice of units, not a defect
    return not lengths.all() or np.linalg.matrix_rank(C / lengths) < len(C)
