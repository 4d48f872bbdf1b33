"""Trying a user's model at a few points, so that a mistake in it is not reported as a variance."""

import warnings

import numpy as np

from gradnoise.datasets.errors import InputError, InputWarning

from ..evaluation import Evaluator

STEPS = (1e-2, 1e-4, 1e-6)  # a derivative passes if any one of these finite differences agrees with it
TRIAL_POINTS = 4


def probe_points(d: int) -> tuple[np.ndarray, np.ndarray]:
    """Points around the origin, and a unit direction at each."""
    z, v = np.random.default_rng(0).standard_normal((2, TRIAL_POINTS, d))
    return z * np.geomspace(0.1, 1, TRIAL_POINTS)[:, None], v / np.linalg.norm(v, axis=1, keepdims=True)


def check_gradient(evaluate: Evaluator) -> None:
    """Points where the model is not finite are passed over: q may never go there."""
    name, (z, v) = evaluate.model.name, probe_points(evaluate.model.d)
    f, g = evaluate(z)
    if not np.allclose(f, evaluate(z)[0], rtol=1e-10, atol=1e-10, equal_nan=True):
        raise InputError(
            f"{name} gave two different log densities at one point. It must not draw random numbers "
            "or keep state. To subsample, give it rows."
        )
    with np.errstate(all="ignore"):
        claimed = (g * v).sum(1)
        found = np.array([(evaluate(z + h * v)[0] - evaluate(z - h * v)[0]) / (2 * h) for h in STEPS])
        rounding = 1e-14 * np.abs(f) / np.array(STEPS)[:, None] + 1e-8
        slack = 3e-3 * (
            np.abs(claimed) + np.sqrt((g * g).mean(1))
        )  # enough for a model that works in float32
        wrong = (np.abs(found - claimed) > slack + rounding).all(0)
    if wrong.sum() >= 2:  # one point may sit on a kink
        i = int(wrong.argmax())
        hint = (
            "Check its sign, and that it is the gradient of the log density."
            if evaluate.backend.name == "numpy"
            else "Part of it is hidden from autodiff: look for .item(), detach or stop_gradient."
        )
        raise InputError(
            f"The gradient of {name} does not match its log density: along one direction it gives "
            f"{-claimed[i]:.6g}, and finite differences give {-found[1, i]:.6g}. {hint}"
        )


def warn_of_flat_coordinates(evaluate: Evaluator) -> None:
    """Name the coordinates in which the slope never changes, near the origin or very far from it.

    The slope is 0 for an unused coordinate, and 1 for one that has only the Jacobian of exp.
    """
    model, (z, _) = evaluate.model, probe_points(evaluate.model.d)
    g = evaluate(z)[1]
    flat = (g == g[0]).all(0)
    if not flat.any():
        return
    for distance in (30.0, 1e6):  # a Laplace density is linear too, on each side of its peak
        far = z + distance * flat * np.array([1, -1, 1, -1])[:, None]
        with np.errstate(all="ignore"):
            slopes = evaluate(far)[1]
        flat &= (np.isclose(slopes, g[0]) | ~np.isfinite(slopes)).all(0)
    if names := np.array(model.coordinate_names())[flat].tolist():
        shown = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
        warnings.warn(
            f"The density of {model.name} is flat in {shown}, so the posterior is improper and no fit can "
            "converge. Give each such coordinate a prior, or remove it.",
            InputWarning,
            stacklevel=4,
        )


def check_hessian(evaluate: Evaluator) -> None:
    model, (z, v) = evaluate.model, probe_points(evaluate.model.d)
    with np.errstate(all="ignore"):
        claimed = np.einsum("sij,sj->si", model.hessian(model.arrays, z[:, None], None), v)
        found = np.array([(evaluate(z + h * v)[1] - evaluate(z - h * v)[1]) / (2 * h) for h in STEPS])
        slack = 1e-3 * np.linalg.norm(claimed, axis=1) + 1e-8
        wrong = (np.linalg.norm(found - claimed, axis=2) > slack).all(0)
    if wrong.sum() >= 2:
        raise InputError(
            f"The Hessian of {model.name} does not match finite differences of its gradient. "
            "Check its sign, and that it is the Hessian of the log density."
        )
