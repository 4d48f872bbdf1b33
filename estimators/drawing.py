"""Noise and batches for a setup, and what its estimator makes of them."""

from typing import Any

from .arrays import Array, Arrays, Ops, Random, Shape
from .backends.backend import Backend
from .backends.numpy import OPS, NumpyRandom
from .batches import Batch
from .models.user_errors import UserCodeFailed
from .rules.rule import Draws, Terms
from .setup import Setup
from .variational.noise import NOISES


def draw_noise(setup: Setup, xp: Ops, random: Random, count: Shape) -> Array:
    """u for an array of `count` estimates, with any spare noise as its last columns."""
    shape = (*count, setup.particles, setup.width + setup.estimator.spare_noise)
    return xp.computed_once(NOISES[setup.noise](xp, random, setup.base, shape))


def draw(
    setup: Setup, xp: Ops, tables: Arrays | None, count: Shape, for_noise: Random, for_rows: Random
) -> tuple[Array, Batch | None]:
    """Noise and batches for an array of `count` estimates."""
    u = draw_noise(setup, xp, for_noise, count)
    if setup.sampler is None or tables is None:
        return u, None
    return u, setup.sampler.draw(xp, for_rows, tables, count)


def build_shared_tables(setup: Setup) -> None:
    """Draw once on the host, which builds the tables of Sobol digits and of row probabilities.

    Every backend uses the same ones, so the first to be timed must not be charged for them.
    """
    random = NumpyRandom(0)
    draw(setup, OPS, setup.sampler.tables if setup.sampler else None, (), random, random)


def stacked(batch: Batch | None) -> Batch | None:
    """One batch as an array of one."""
    return None if batch is None else Batch(batch.rows[None], batch.weights[None])


def make_draws(
    setup: Setup,
    backend: Backend,
    arrays: Arrays,
    point: tuple[Array, Array],
    u: Array,
    batch: Batch | None,
    state: Any = None,
    inverse: Array | None = None,
) -> Draws:
    """What the estimator is given, for u of shape (S, K, d), with the backend's derivatives of f."""
    model, xp, spare = setup.model, backend.xp, setup.estimator.spare_noise
    return Draws(
        xp,
        setup.base,
        setup.family,
        *point,
        u[..., :-spare] if spare else u,
        energy=lambda z: model.energy(xp, arrays, z, batch),
        gradient=lambda z: model.gradient_on(backend, arrays, z, batch),
        hessian=lambda z: model.hessian_on(backend, arrays, z, batch),
        subsampled=batch is not None,
        inverse=inverse,
        state=state,
        spare=u[..., -spare:] if spare else None,
        linearised_gradient=lambda z, v: model.linearised_gradient_on(backend, arrays, z, v, batch),
    )


def checked_terms(setup: Setup, draws: Draws) -> Terms:
    terms = setup.estimator.terms(draws)
    if not isinstance(terms, Terms):
        raise UserCodeFailed(f"{setup.estimator.name} must return Terms, not {type(terms).__name__}.")
    shape = (*draws.u.shape[:2], setup.model.d)
    for name, part in (("m", terms.m), ("outer", terms.outer)):
        if part is not None and tuple(part.shape) != shape:
            raise UserCodeFailed(
                f"{setup.estimator.name} returned `{name}` with shape {tuple(part.shape)}. "
                f"It must have the shape of z, (estimates, particles, d) = {shape}."
            )
    return terms
