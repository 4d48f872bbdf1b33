"""One gradient, as a training loop would call it. This is the path that is timed."""

from collections.abc import Callable
from typing import Any

from .arrays import Array, Arrays, Ops
from .backends.backend import Backend
from .batches import Batch
from .drawing import checked_terms, make_draws, stacked
from .refusals import backend_refusal, refuse
from .rules.rule import Draws, SurrogateInputs, Terms
from .setup import Setup
from .state import next_state
from .variational.coordinates import convert
from .variational.families import Family

Gradient = tuple[Array, Array]  # in m, and in C packed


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


def _from_terms(setup: Setup, draws: Draws) -> Gradient:
    """The gradient of one estimate."""
    xp, family, C, terms = draws.xp, setup.family, draws.C, checked_terms(setup, draws)
    G = scale_gradients(xp, family, Terms(terms.m, terms.outer, 0.0, terms.matrix), draws.u, C, None)[0]
    if not is_number(terms.entropy) or terms.entropy:
        own = G * 1 if terms.outer is None else G  # `matrix` may be an array that the estimator keeps
        G = family.less_entropy(
            xp, own, C, terms.entropy if is_number(terms.entropy) else terms.entropy.mean()
        )
    return terms.m[0].sum(0) / setup.particles, convert(xp, family, setup.coordinates, C, G)


def updating_gradient_function(setup: Setup, backend: Backend) -> Callable[..., tuple[Array, Array, Arrays]]:
    """As `gradient_function`, with the state after an update as a third result."""

    def both(arrays: Arrays, m: Array, C: Array, u: Array, batch: Batch | None, state: Arrays) -> Any:
        draws = make_draws(setup, backend, arrays, (m, C), u[None], stacked(batch), state)
        return *_from_terms(setup, draws), next_state(setup, draws)

    return both


def gradient_function(setup: Setup, backend: Backend) -> Callable[..., Gradient]:
    """The pure function (arrays, m, C, u, batch, state) -> gradient, for u of shape (K, d)."""
    refuse(backend_refusal(setup.model, backend.name))
    model, family, xp, surrogate = setup.model, setup.family, backend.xp, setup.estimator.surrogate

    def by_hand(arrays: Arrays, m: Array, C: Array, u: Array, batch: Batch | None, state: Any) -> Gradient:
        return _from_terms(setup, make_draws(setup, backend, arrays, (m, C), u[None], stacked(batch), state))

    def by_autodiff(
        arrays: Arrays, m: Array, C: Array, u: Array, batch: Batch | None, state: Any
    ) -> Gradient:
        def energy(z: Array) -> Array:
            return model.energy(xp, arrays, z, batch)

        def mean_energy(z: Array) -> Array:
            total = model.total_energy(xp, arrays, z, batch)
            return total if setup.particles == 1 else total / setup.particles

        def derivatives(z: Array) -> tuple[Array, Array]:
            g = model.gradient_on(backend, arrays, z, batch).mean(0)
            return g, model.hessian_on(backend, arrays, z[None], stacked(batch))[0]

        def loss(m: Array, C: Array, diagonal: Array | None = None) -> Array:
            assert surrogate is not None
            return surrogate(
                SurrogateInputs(xp, setup.base, family, m, C, u, energy, mean_energy, derivatives, diagonal)
            )

        if family.diagonal_entropy:
            g, G, on_diagonal = backend.grad(loss, m, C, C.diagonal())
            G = xp.add_to_diagonal(xp.keep_lower(G), on_diagonal)
        else:
            g, G = backend.grad(loss, m, C)
            G = family.restrict(xp, G)
        return g, convert(xp, family, setup.coordinates, C, G)

    return by_autodiff if backend.autodiff and surrogate else by_hand
