"""The constants that a user states become a `Smoothness`, unless a few gradients prove them false."""

import itertools
import numbers

import numpy as np
import scipy

from gradnoise.datasets.errors import InputError

from ...memory_budget import OPTIONAL_AND_SLOW, matrix_fits
from ..evaluation import Evaluator, lbfgs_pairs
from ..model import Smoothness
from .records import Constants

SLACK = 1e-4  # relative: constants are often rounded, or worked out in float32
DISTANCES = (1e-2, 1.0, 10.0)


def checked_smoothness(constants: Constants, evaluate: Evaluator) -> Smoothness:
    if not isinstance(constants, Constants):
        raise InputError("constants must be Constants(smoothness, convexity, mode).")
    scalar, matrix = _smoothness(constants, evaluate.model.d)
    convexity = constants.convexity
    if convexity is not None and not (isinstance(convexity, numbers.Real) and 0 < convexity <= scalar):
        raise InputError(
            f"convexity must be positive and at most the smoothness, {scalar:.6g}, not {convexity!r}."
        )
    center = _stationary_point(constants, evaluate)
    stated = Smoothness(center, scalar, convexity and float(convexity), matrix, assumed=True)
    _try_to_refute(stated, evaluate)
    return stated


def _numbers(what: str, value: object, *shapes: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(value, dtype=float)
        if array.shape in shapes and np.isfinite(array).all():
            return array
    except (TypeError, ValueError):
        pass
    wanted = " or ".join(f"an array of shape {shape}" if shape else "a number" for shape in shapes)
    raise InputError(f"{what} must be {wanted}, and finite.")


def _smoothness(constants: Constants, d: int) -> tuple[float, np.ndarray | None]:
    M = _numbers("smoothness", constants.smoothness, (), *([(d, d)] if matrix_fits(d) else []))
    spectrum = np.linalg.eigvalsh(M) if M.ndim else M[None]
    if np.abs(M - M.T).max() > 1e-6 * np.abs(M).max() or spectrum[0] <= 0:
        raise InputError("smoothness must be a positive number or a symmetric positive definite matrix.")
    return float(spectrum[-1]), (M + M.T) / 2 if M.ndim else None


def _hessian(evaluate: Evaluator, z: np.ndarray) -> np.ndarray | None:
    if not matrix_fits(len(z), OPTIONAL_AND_SLOW):
        return None
    h = 1e-6 * (1 + np.abs(z))
    H = (evaluate(z + np.diag(h))[1] - evaluate(z - np.diag(h))[1]) / (2 * h[:, None])
    return (H + H.T) / 2 if np.isfinite(H).all() else None


def _stationary_point(constants: Constants, evaluate: Evaluator) -> np.ndarray:
    """A given mode is polished too, since the bounds take its gradient to be zero."""

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        f, g = evaluate(z[None])
        return float(f[0]), g[0]

    def steepness(z: np.ndarray) -> float:
        return float(np.linalg.norm(loss(z)[1]))

    d, name = evaluate.model.d, evaluate.model.name
    given = None if constants.mode is None else _numbers("mode", constants.mode, (d,))
    with np.errstate(all="ignore"):
        options = {"maxiter": 1000, "maxcor": lbfgs_pairs(d, d), "ftol": 0.0, "gtol": 1e-10}
        z = given if given is not None else np.zeros(d)
        if given is None:
            z = scipy.optimize.minimize(loss, z, jac=True, method="L-BFGS-B", options=options).x
        for _ in range(3):
            if (H := _hessian(evaluate, z)) is None:
                break
            newton = z - np.linalg.lstsq(H, loss(z)[1])[0]
            if not steepness(newton) < steepness(z):
                break
            z = newton
        # Small beside the gradient a short way off, and not merely small: f may have any scale.
        nearby = z + 0.1 * np.random.default_rng(0).standard_normal(d)
        stationary = steepness(z) <= 1e-5 * steepness(nearby)
    if given is not None and not (stationary and np.allclose(z, given, rtol=1e-2, atol=1e-2)):
        raise InputError(
            f"mode is not a stationary point of {name}: the gradient there has norm {steepness(given):.3g}. "
            "Leave it out to have it found."
        )
    if not stationary:
        raise InputError(
            f"The bounds need a stationary point of {name}, and a search from z = 0 found none. "
            "Give it as Constants(..., mode=...), or give no constants."
        )
    return z


def _length(v: np.ndarray) -> float:
    """Return the Euclidean length, with no square that could overflow."""
    largest = float(np.abs(v).max())
    return largest and largest * float(np.linalg.norm(v / largest))


def _try_to_refute(stated: Smoothness, evaluate: Evaluator) -> None:
    """Step from the mode in random directions, and in those where its Hessian is nearest to each constant."""
    d, name = evaluate.model.d, evaluate.model.name
    M = stated.matrix
    directions = list(np.random.default_rng(0).standard_normal((6, d)))
    if (H := _hessian(evaluate, stated.center)) is not None:
        relative = H if M is None else np.linalg.solve(M, H).T
        steepest = np.linalg.svd(relative)[2][0]
        directions += [steepest if M is None else np.linalg.solve(M, steepest), np.linalg.eigh(H)[1][:, 0]]
    units = np.array(directions) / np.linalg.norm(directions, axis=1, keepdims=True)
    at_center = evaluate(stated.center[None])[1]
    steps = (sign * r * units for r in DISTANCES for sign in (1, -1))
    changes = (zip(some, evaluate(stated.center + some)[1] - at_center, strict=True) for some in steps)
    for v, change in itertools.chain.from_iterable(changes):
        if not np.isfinite(change).all():  # an overflow says nothing either way
            continue
        distance = _length(v)
        ratio = _length(change) / _length(stated.scalar * v if M is None else M @ v)
        if ratio > 1 + SLACK:
            raise InputError(
                f"The smoothness given for {name} is false: {distance:.3g} from the mode, the gradient is "
                f"{ratio:.4g} times as large as it allows. Correct it, or give no constants."
            )
        curvature = float(change @ v) / distance**2
        if stated.convexity and curvature < stated.convexity * (1 - SLACK):
            raise InputError(
                f"The convexity given for {name} is false: over {distance:.3g} from the mode, the curvature "
                f"is {curvature:.4g}, below {stated.convexity:.4g}. Correct it, or leave it out."
            )
