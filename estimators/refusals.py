"""This is the one place that says which combinations are impossible, and why.

Each function gives the reason, or None if the combination is possible. `refuse` raises it.
"""

import numpy as np

from gradnoise.datasets.errors import InputError, option

from .backends import framework
from .backends.numpy import OPS
from .memory_budget import matrix_refusal
from .models.model import Model
from .models.regression import Regression
from .rules.objectives import objective_of
from .rules.rule import Estimator
from .sampling import SCHEMES
from .variational.bases import GAUSSIAN, Base
from .variational.families import DIAGONAL, Family
from .variational.noise import SOBOL_DIMENSIONS
from .variational.point import Point


def refuse(reason: str | None) -> None:
    if reason:
        raise InputError(reason)


def combination_refusal(
    estimator: Estimator, base: Base, family: Family, noise: str, particles: int, coordinates: str
) -> str | None:
    """Say why these choices would be biased or undefined on any model."""
    name, needs, objective = estimator.name, estimator.needs, objective_of(estimator)
    if estimator.has_entropy and base.entropy is None:
        return f"The {base.name} base has no density, so {name} is undefined. Use the energy estimator."
    if "gaussian" in needs and base is not GAUSSIAN:
        return f"{name} rests on a Gaussian identity and is biased on the {base.name} base. Use reparam."
    if "diagonal" in needs and family is not DIAGONAL:
        return (
            f"{name} is for independent coordinates, not the {family.name} family. "
            f"Use {option('family', 'diagonal')}."
        )
    if not objective.linear and base.log_density is None:
        return (
            f"{name} is for {objective.title}, which gradnoise has only for a base whose support is the "
            f"whole line. Use another base than {base.name}, or reparam."
        )
    if not objective.linear and noise != "iid" and particles > 1:
        return (
            f"{name} is for {objective.title}, which needs independent particles. "
            f"Use {option('noise', 'iid')}."
        )
    if "score" in needs and base.slope is None:
        return f"The {base.name} base's support moves with m and C, so {name} would be biased. Use reparam."
    if "independent-particles" in needs and particles < 2:
        return f"{name} takes each particle's baseline from the others. Use {option('particles', 2)} or more."
    if "independent-particles" in needs and noise != "iid":
        return (
            f"{name} is biased with {noise} noise, whose particles depend on each other. "
            f"Use {option('noise', 'iid')}."
        )
    if noise == "antithetic" and particles % 2:
        return f"Antithetic particles come in pairs. Use an even number of particles, not {particles}."
    return family.refusal(base, coordinates)


def dimension_refusal(d: int, estimator: Estimator, family: Family, noise: str) -> str | None:
    """Say why these choices cannot be used in so many dimensions. Ask before anything is allocated."""
    if reason := family.dimension_refusal(d):
        return reason
    if "hessian" in estimator.needs:
        reason = matrix_refusal(d, f"{estimator.name} makes d × d Hessians", "Use reparam, stl or learned.")
    elif per_dimension := estimator.energies_per_dimension:
        cause = f"{estimator.name} evaluates the model at {per_dimension}d points at once"
        reason = matrix_refusal(d, cause, "Use reparam or score.")
    if reason:
        return reason
    if noise == "sobol" and (width := family.width(d) + estimator.spare_noise) > SOBOL_DIMENSIONS:
        return (
            f"Sobol points have at most {SOBOL_DIMENSIONS:,} dimensions, and the noise here has {width:,}. "
            f"Use {option('noise', 'iid')} or antithetic."
        )
    return None


def rescaling_refusal(d: int) -> str | None:
    remedy = f"Leave it out, and use {option('family', 'diagonal')}."
    return matrix_refusal(d, f"{option('rescale', True)} makes a d × d matrix", remedy)


def model_refusal(model: Model, estimator: Estimator, sampling: str, batch_size: int) -> str | None:
    """Say why this model cannot be used with these choices."""
    if {"hessian", "hessian-vector"} & {*estimator.needs} and not model.has_hessian:
        return f"{estimator.name} needs second derivatives, which the model {model.name} does not give."
    if sampling != "full" and not model.n:
        return f"The model {model.name} has no per-row terms to subsample. Use {option('sampling', 'full')}."
    if sampling != "full" and not (objective := objective_of(estimator)).linear:
        return (
            f"{estimator.name} is for {objective.title}, which is not linear in the energy, so a batch of "
            f"rows would bias it. Use {option('sampling', 'full')}."
        )
    if SCHEMES[sampling].scores and not (isinstance(model, Regression) and hasattr(model, "theta")):
        return (
            f"{sampling} sampling needs each row's smoothness, which is known only for linear and "
            f"logistic regression. Use {option('sampling', 'uniform')} or without-replacement."
        )
    if not SCHEMES[sampling].replace and batch_size > model.n:
        return (
            f"A batch of {batch_size} distinct rows is larger than the {model.n} rows of the data. "
            f"Use a smaller {option('batch_size')}, or {option('sampling', 'uniform')}."
        )
    return None


def backend_refusal(model: Model, backend: str) -> str | None:
    if framework(backend) not in model.backends and model.built_in:
        return (
            f"The model {model.name} has no gradient by hand, "
            f"so it runs on {' and '.join(model.backends)} only."
        )
    if framework(backend) not in model.backends and model.portable:
        return f"NumPy cannot differentiate {model.name}. To run it there, give it a gradient."
    if framework(backend) not in model.backends:
        return (
            f"The model {model.name} runs in its own framework only. "
            f"Use {option('backend', model.backends[0])}, not {backend}."
        )
    if backend == "torch-compile" and not (model.built_in or model.portable):
        return (
            "torch-compile runs only built-in models, and those from from_array_api. "
            f"Use {option('backend', 'torch')} for {model.name}."
        )
    return None


def training_refusal(estimator: Estimator) -> str | None:
    if not estimator.has_entropy:
        return (
            f"{estimator.name} leaves out the entropy's gradient, so a fit with it would collapse to a "
            "point. Use reparam, or another estimator of the whole ELBO's gradient."
        )
    return None


def proximal_refusal(model: Model, family: Family) -> str | None:
    remedy = f"Use {option('at', 'adam:N')}."
    if not family.closed_form:
        return f"The entropy of the {family.name} family has no known proximal map. {remedy}"
    if reason := matrix_refusal(model.d, "Proximal SGD takes 1,000 particles at once", remedy):
        return reason
    if model.smoothness is None:
        return "Proximal SGD takes its step size from a smoothness constant, and the model has none."
    return None


def numerical_refusal(model: Model, base: Base, dtype: str) -> str | None:
    if model.needs_float64 and dtype != "float64":
        return f"The model {model.name} {model.needs_float64}. Use {option('dtype', 'float64')}."
    if model.grows_exponentially and base.power_tails:
        return (
            f"The {model.name} model's energy grows exponentially, so under the {base.name} base it has no "
            "mean, and there is no ELBO. Use a base with lighter tails, such as gaussian."
        )
    return None


def point_refusal(point: Point, entropy: bool, coordinates: str) -> str | None:
    family = point.family
    if not (np.isfinite(point.m).all() and np.isfinite(point.packed).all()):
        return non_finite_refusal(point.arrays)
    if entropy and (reason := family.singularity(point.packed)):
        return reason
    if coordinates != "plain" and not (family.diagonal(OPS, point.packed) > 0).all():
        return f"{coordinates} coordinates need every diagonal entry of C to be positive."
    return None


def non_finite_refusal(arrays: dict[str, np.ndarray]) -> str | None:
    for name, values in arrays.items():
        if len(wrong := np.argwhere(~np.isfinite(values))):
            every = " and ".join(arrays)
            return f"{name}{wrong[0].tolist()} is NaN or infinite. Every entry of {every} must be finite."
    return None
