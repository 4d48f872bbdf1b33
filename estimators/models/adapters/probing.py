"""A user's model is tried at a few points, so that a mistake in it is not reported as a variance."""

import warnings

import numpy as np

from gradnoise.datasets.errors import InputError, InputWarning

from ...arrays import row_dots
from ...memory_budget import matrix_fits
from ..evaluation import Evaluator

STEPS = (1e-2, 1e-4, 1e-6)  # a derivative passes if any one of these finite differences agrees with it
TRIAL_POINTS = 4
MOST_REPEATS = 512


def probe_points(d: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points around the origin, and a unit direction at each."""
    z, v = np.random.default_rng(0).standard_normal((2, TRIAL_POINTS, d))
    return z * np.geomspace(0.1, 1, TRIAL_POINTS)[:, None], v / np.linalg.norm(v, axis=1, keepdims=True)


def check_repeats(evaluate: Evaluator) -> None:
    """Refuse a model whose density changes even rarely between calls, as with light dropout."""
    model = evaluate.model
    count = min(max(2**22 // model.width, 2), MOST_REPEATS)
    f = evaluate.energies(np.broadcast_to(probe_points(model.d)[0][0], (count, model.d)))
    if not np.allclose(f, f[0], 1e-10, 1e-10, equal_nan=True):
        raise _random_model_error(model.name)


def _random_model_error(name: str) -> InputError:
    return InputError(
        f"{name} gave two different log densities at one point. It must not draw random numbers, as dropout "
        "does, or keep state. To subsample, give it rows."
    )


def check_gradient(evaluate: Evaluator, z: np.ndarray, v: np.ndarray, f: np.ndarray, g: np.ndarray) -> None:
    """Refuse a gradient that disagrees with finite differences. f and g are taken at the `probe_points`.

    Points where the model is not finite are passed over: q may never go there.
    """
    name, d = evaluate.model.name, evaluate.model.d
    # JAX freezes NumPy's random numbers as it compiles, so they differ only between two compilations.
    repeats = {1e-10: evaluate(z)[0], 1e-5: evaluate.energies(z)}
    if not all(np.allclose(f, again, slack, slack, equal_nan=True) for slack, again in repeats.items()):
        raise _random_model_error(name)
    # Spread over very many coordinates, the usual steps are lost in the rounding of a float32 model.
    steps = STEPS if matrix_fits(d) else (*STEPS, STEPS[0] * d**0.5)
    found, wrong = [], np.ones(len(z), bool)
    with np.errstate(all="ignore"):
        claimed = row_dots(g, v)
        slack = 3e-3 * (np.abs(claimed) + np.sqrt(row_dots(g, g) / d))  # enough for a float32 model
        for h in steps:
            found.append((evaluate(z + h * v)[0] - evaluate(z - h * v)[0]) / (2 * h))
            wrong &= np.abs(found[-1] - claimed) > slack + 1e-14 * np.abs(f) / h + 1e-8
            if wrong.sum() < 2:
                break
    if wrong.sum() >= 2:  # one point may sit on a kink
        i = int(wrong.argmax())
        hint = (
            "Check its sign, and that it is the gradient of the log density."
            if evaluate.backend.name == "numpy"
            else "Part of it is hidden from autodiff: look for .item(), detach or stop_gradient."
        )
        raise InputError(
            f"The gradient of {name} does not match its log density: along one direction it gives "
            f"{-claimed[i]:.6g}, and finite differences give {-found[1][i]:.6g}. {hint}"
        )


def warn_of_flat_coordinates(evaluate: Evaluator, z: np.ndarray, g: np.ndarray) -> None:
    """Name the coordinates in which the slope never changes, near the origin or very far from it.

    The slope is 0 for an unused coordinate, and 1 for one that has only the Jacobian of exp.
    """
    model, flat = evaluate.model, (g == g[0]).all(0)
    if not flat.any():
        return
    for distance in (30.0, 1e6):  # a Laplace density is linear too, on each side of its peak
        far = z + distance * flat * np.array([1, -1, 1, -1])[:, None]
        with np.errstate(all="ignore"):
            slopes = evaluate(far)[1]
        flat &= (np.isclose(slopes, g[0]) | ~np.isfinite(slopes)).all(0)
    if count := int(flat.sum()):
        names = map(model.layout.name, np.flatnonzero(flat)[:5])
        shown = ", ".join(names) + (f" and {count - 5:,} more" if count > 5 else "")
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
