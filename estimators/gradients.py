"""One gradient, as a training loop would call it. This is the path that is timed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError

from .arrays import Array, Arrays, Ops, Random, Shape
from .backends.backend import Backend
from .backends.numpy import OPS, NumpyRandom
from .batches import Batch
from .refusals import backend_refusal, refuse
from .rules.rule import Draws, SurrogateInputs, Terms
from .setup import Setup
from .variational.coordinates import convert
from .variational.families import Family
from .variational.noise import NOISES

Gradient = tuple[Array, Array]  # in m, and in C packed


def draw(
    setup: Setup, xp: Ops, tables: Arrays | None, count: Shape, for_noise: Random, for_rows: Random
) -> tuple[Array, Batch | None]:
    """Noise and batches for an array of `count` estimates."""
    u = NOISES[setup.noise](xp, for_noise, setup.base, (*count, setup.particles, setup.width))
    if setup.sampler is None or tables is None:
        return u, None
    return u, setup.sampler.draw(xp, for_rows, tables, count)


def build_shared_tables(setup: Setup) -> None:
    """Draw once on the host, which builds the tables of Sobol digits and of row probabilities.

    Every backend uses the same ones, so the first to be timed must not be charged for them.
    """
    random = NumpyRandom(0)
    draw(setup, OPS, setup.sampler.tables if setup.sampler else None, (), random, random)


def evaluate_terms(
    setup: Setup,
    backend: Backend,
    arrays: Arrays,
    point: Gradient,
    u: Array,
    batch: Batch | None,
    inverse: Array | None = None,
) -> Terms:
    """The estimator's factored gradients for u of shape (S, K, d), from the backend's derivatives of f."""
    model, xp = setup.model, backend.xp
    draws = Draws(
        xp,
        setup.base,
        setup.family,
        *point,
        u,
        energy=lambda z: model.energy(xp, arrays, z, batch),
        gradient=lambda z: model.gradient_on(backend, arrays, z, batch),
        hessian=lambda z: model.hessian_on(backend, arrays, z, batch),
        subsampled=batch is not None,
        inverse=inverse,
    )
    terms = setup.estimator.terms(draws)
    if not isinstance(terms, Terms):
        raise InputError(f"{setup.estimator.name} must return Terms, not {type(terms).__name__}.")
    shape = (*u.shape[:2], model.d)
    for name, part in (("m", terms.m), ("outer", terms.outer)):
        if part is not None and tuple(part.shape) != shape:
            raise InputError(
                f"{setup.estimator.name} returned `{name}` with shape {tuple(part.shape)}. "
                f"It must have the shape of z, (estimates, particles, d) = {shape}."
            )
    return terms


def scale_gradients(xp: Ops, family: Family, terms: Terms, u: Array, C: Array, entropy: Array) -> Array:
    """Each estimate's gradient in C, packed, less the entropy's part if that is the same for all.

    The leading axis has length 1 where all the estimates are equal.
    """
    parts = [] if terms.matrix is None else [terms.matrix]
    if terms.outer is not None:
        parts.append(family.outer(xp, terms.outer if u.shape[1] == 1 else terms.outer / u.shape[1], u))
    if not is_number(terms.entropy):
        parts.append(-terms.entropy.mean(1).reshape(-1, *[1] * C.ndim) * entropy)
    return sum(parts[1:], parts[0]) if parts else xp.zeros_like(C)[None]


def is_number(x: Array) -> bool:
    return isinstance(x, int | float)


def gradient_function(setup: Setup, backend: Backend) -> Callable[..., Gradient]:
    """The pure function (arrays, m, C, u, batch) -> gradient, for u of shape (K, d)."""
    refuse(backend_refusal(setup.model, backend.name))
    model, family, xp, surrogate = setup.model, setup.family, backend.xp, setup.estimator.surrogate

    def by_hand(arrays: Arrays, m: Array, C: Array, u: Array, batch: Batch | None) -> Gradient:
        terms = evaluate_terms(setup, backend, arrays, (m, C), u[None], _stacked(batch))
        constant = is_number(terms.entropy)
        entropy = None if constant and not terms.entropy else family.entropy_gradient(xp, C)
        G = scale_gradients(xp, family, terms, u[None], C, entropy)[0]
        if constant and terms.entropy:
            G = G - (entropy if terms.entropy == 1 else terms.entropy * entropy)
        return terms.m[0].sum(0) / len(u), convert(xp, family, setup.coordinates, C, G)

    def by_autodiff(arrays: Arrays, m: Array, C: Array, u: Array, batch: Batch | None) -> Gradient:
        def energy(z: Array) -> Array:
            return model.energy(xp, arrays, z, batch)

        def mean_energy(z: Array) -> Array:
            total = model.total_energy(xp, arrays, z, batch)
            return total if setup.particles == 1 else total / setup.particles

        def derivatives(z: Array) -> tuple[Array, Array]:
            g = model.gradient_on(backend, arrays, z, batch).mean(0)
            return g, model.hessian_on(backend, arrays, z[None], _stacked(batch))[0]

        def loss(m: Array, C: Array) -> Array:
            assert surrogate is not None
            return surrogate(
                SurrogateInputs(xp, setup.base, family, m, C, u, energy, mean_energy, derivatives)
            )

        g, G = backend.grad(loss, m, C)
        return g, convert(xp, family, setup.coordinates, C, family.restrict(xp, G))

    return by_autodiff if backend.autodiff and surrogate else by_hand


def _stacked(batch: Batch | None) -> Batch | None:
    return None if batch is None else Batch(batch.rows[None], batch.weights[None])


def gradient_at(
    setup: Setup, backend: Backend, u: np.ndarray, batch: Batch | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient on given noise u (K, d) and batch, as a vector and a full matrix."""
    with backend.context():
        function = backend.compile(gradient_function(setup, backend))
        g, G = function(*map(backend.put, (setup.model.arrays, setup.m, setup.packed, u, batch)))
        return backend.get(g), setup.family.unpack(OPS, backend.get(G))


def stochastic_gradient(setup: Setup, backend: Backend) -> tuple[Callable[..., Gradient], Any]:
    """The function (random, m, C, data) -> gradient that draws its own noise, and the `data` to pass it."""
    function = backend.compile(gradient_function(setup, backend))

    def gradient(random: Random, m: Array, C: Array, data: Arrays) -> Gradient:
        u, batch = draw(setup, backend.xp, data["tables"], (), random, random)
        return function(data["arrays"], m, C, u, batch)

    tables = setup.sampler.tables if setup.sampler else None
    return gradient, backend.put({"arrays": setup.model.arrays, "tables": tables})
