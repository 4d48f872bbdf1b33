"""A block of estimates reduced to its mean and spread, with no matrix for each draw where none is needed."""

from collections.abc import Callable

import numpy as np

from ...arrays import Array, Arrays, Ops, dot_each, flatten
from ...backends.backend import Backend
from ...batches import Batch
from ...drawing import checked_terms, make_draws
from ...finished import Host
from ...gradients import is_number, scale_gradients
from ...rules.rule import Terms
from ...setup import Setup
from ...state import prepared_state
from ...variational.coordinates import convert
from ...variational.families import Family


def uses_factors(setup: Setup) -> bool:
    return setup.coordinates == "plain" and setup.family.prefers_factors(setup.particles, setup.model.d)


def block_size(setup: Setup, backend: Backend) -> int:
    """Estimates in a block: a power of two that keeps its temporaries within the backend's budget."""
    d, particles = setup.model.d, setup.particles
    if isinstance(backend, Host):
        return 1 << max(backend.block // (3 * setup.packed.size), 1).bit_length() - 1
    rows = setup.model.width if setup.sampler is None else max(setup.batch_size, setup.model.least_batch)
    in_scipy = setup.model.sparse and not backend.autodiff and setup.sampler is None
    rows = setup.model.n if in_scipy else rows
    numbers = setup.points * (8 * d + rows) + (0 if setup.sampler is None else rows * setup.model.row_size)
    if "hessian" in setup.estimator.needs:
        shared = setup.sampler is None and setup.estimator.hessian_at_location
        numbers = numbers if shared else numbers + d * (d + particles * rows * backend.autodiff)
    if not uses_factors(setup):
        numbers += 3 * setup.packed.size
    size = backend.block // numbers
    if uses_factors(setup) and "hessian" not in setup.estimator.needs:
        # A block makes several passes over d × d numbers, and thin matrix products run slowly.
        size = max(size, min(max(2 * d, 256) // particles, 16 * backend.block // numbers))
    if in_scipy:  # its products are slow with fewer points than fill a cache line
        size = max(size, min(8, 4 * backend.block // numbers))
    return 1 << max(size, 1).bit_length() - 1


def is_summed_on_host(setup: Setup, backend: Backend) -> bool:
    """Whether a block has so few and such long estimates that reducing it would only add passes over them."""
    is_long = not (setup.family.affords_matrices(setup.model.d) or uses_factors(setup))
    return is_long and backend.device == "cpu" and block_size(setup, backend) <= 4


def block_function(setup: Setup, backend: Backend) -> Callable[..., tuple[Array, ...]]:
    """(fixed, u, batch) -> the mean and summed squared deviations of the m part, then of the C part.

    There is a sum for each coordinate of m, and for each row of C.
    Then come the multiple of −P∘C⁻ᵀ that is in every estimate and was left out, and each estimate's
    squared norm without it, from which the tail is judged.
    Where it `is_summed_on_host`, there are only the estimates' two parts and that multiple.
    """
    xp, family, unreduced = backend.xp, setup.family, is_summed_on_host(setup, backend)

    def of_seeds(fixed: Arrays, seeds: np.ndarray, batch: None) -> tuple[Array, ...]:
        assert isinstance(backend, Host)
        g, G = map(np.stack, zip(*map(backend.at_point, seeds.tolist()), strict=True))
        if unreduced:
            return g, G, 0.0
        return *_centred(xp, g), *_centred(xp, G), 0.0, dot_each(xp, g, g) + dot_each(xp, G, G)

    def reduce(fixed: Arrays, u: Array, batch: Batch | None) -> tuple[Array, ...]:
        C, entropy = fixed["C"], fixed["entropy"]
        point, state = (fixed["m"], C), fixed["state"]
        draws = make_draws(setup, backend, fixed["arrays"], point, u, batch, state, fixed["inverse"])
        terms, u = checked_terms(setup, draws), draws.u
        g = terms.m[:, 0] if setup.particles == 1 else terms.m.mean(1)
        left_out = terms.entropy if is_number(terms.entropy) else 0.0
        if (
            uses_factors(setup)
            and terms.outer is not None
            and (terms.matrix is None or len(terms.matrix) == 1)
        ):
            *in_C, norms = _factored(xp, family, terms, u, entropy)
        else:
            G = convert(xp, family, setup.coordinates, C, scale_gradients(xp, family, terms, u, C, entropy))
            if unreduced:
                return g, G, left_out
            in_C, norms = [*_centred(xp, G)], dot_each(xp, G, G)
        return *_centred(xp, g), *in_C, left_out, norms + dot_each(xp, g, g)

    return of_seeds if isinstance(backend, Host) else reduce


def fixed_arrays(setup: Setup, backend: Backend) -> Arrays:
    """What every block reads. Inverting C once is cheaper than solving with it in each block."""
    if isinstance(backend, Host):
        return {}
    invert = "score" in setup.estimator.needs and setup.family.complete
    bulk = setup.model.bulk_arrays if setup.sampler is None and backend.device == "cpu" else {}
    return {
        "arrays": setup.model.arrays | bulk,
        "m": setup.m,
        "C": setup.packed,
        "entropy": setup.entropy_gradient,
        "inverse": setup.family.inverse(setup.packed) if invert else None,
        "state": prepared_state(setup, backend),
    }


def _centred(xp: Ops, x: Array) -> tuple[Array, Array]:
    mean = x.mean(0)
    deviations = (x - mean).reshape(len(x), -1)
    return mean, xp.column_dots(deviations, deviations).reshape(len(mean), -1).sum(1)


def _factored(xp: Ops, family: Family, terms: Terms, u: Array, entropy: Array) -> tuple[Array, ...]:
    """The sum of squares less the mean's share. v uᵀ varies with u, so the two are never close."""
    count, particles, _ = u.shape
    v = terms.outer if particles == 1 else terms.outer / particles
    total = family.outer(xp, flatten(v), flatten(u))
    norms, by_row = family.outer_norm(xp, v, u)
    if not is_number(terms.entropy):
        weights = terms.entropy.mean(1)
        overlaps, sizes = (v * family.apply(xp, entropy, u)).sum(1), xp.row_dots(entropy, entropy)
        norms = norms + weights * (weights * sizes.sum() - 2 * overlaps.sum(1))
        by_row = by_row + (weights @ weights) * sizes - 2 * (weights @ overlaps)
        total = total - weights.sum() * entropy
    total /= count
    mean = total if terms.matrix is None else total + terms.matrix[0]
    return mean, by_row - count * xp.row_dots(total, total), norms
