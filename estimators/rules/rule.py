"""What an estimator is, and what it is given to work with.

Each built-in one is written twice. `terms` is derived by hand and is what NumPy runs. `surrogate`
is a loss that JAX and PyTorch differentiate. The two share no algebra, so their agreement is a test.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from gradnoise.datasets.errors import InputError, unknown_name

from ..arrays import Array, Arrays, Ops, times
from ..variational.bases import Base
from ..variational.families import Family

NEEDS = ("entropy", "score", "hessian", "hessian-vector", "gaussian", "diagonal", "independent-particles")
INTERVALS = ("step", "epoch")
Pathwise = Literal["energy", "energy + log q", "energy - expansion", "energy and its Hessian"]


class Terms(NamedTuple):
    """The gradients of S estimates from K particles each, in factored form.

    An estimate is the mean over its particles of `m` for the location, and of
    P∘(outer uᵀ − entropy·C⁻ᵀ) + matrix for the scale, where P marks the family's free entries.
    """

    m: Array  # (S, K, d)
    outer: Array | None = None  # (S, K, d)
    entropy: Array = 0.0  # a number, or (S, K)
    matrix: Array | None = None  # from `Draws.times_scale`: one for each estimate, or one for all


@dataclass(frozen=True)
class Draws:
    """S independent estimates' worth of noise, K particles each, and the model on their batches."""

    xp: Ops
    base: Base
    family: Family
    m: Array  # (d,)
    C: Array  # (d, d), or (d,) in the diagonal family, or the (d, 1 + R) matrix [s F] in the low-rank one
    u: Array  # (S, K, d), or (S, K, d + R) in the low-rank family
    energy: Callable[[Array], Array]  # (S, K, d) -> (S, K)
    gradient: Callable[[Array], Array]  # (S, K, d) -> (S, K, d)
    hessian: Callable[[Array], Array]  # (S, K, d) -> (S, d, d), the mean over the particles
    subsampled: bool
    inverse: Array | None = None  # C⁻¹, where it has been worked out in advance
    state: Any = None  # what the estimator's `init` or `update` last returned: a dictionary of arrays
    spare: Array | None = None  # (S, K, spare_noise): further noise, for an estimator that asks for it
    # (z, v) -> ∇f(z) + ∇²f(z)v, all of shape (S, 1, d), with no matrix where the model allows
    linearised_gradient: Any = None

    @cached_property
    def step(self) -> Array:
        """Cu."""
        return self.family.apply(self.xp, self.C, self.u)

    @cached_property
    def z(self) -> Array:
        return self.m + self.step

    @cached_property
    def gradient_at_z(self) -> Array:
        """`gradient(z)`, computed once for both `terms` and `update`."""
        return self.gradient(self.z)

    @property
    def location(self) -> Array:
        """m as one particle: (S, 1, d), or (1, 1, d) where every estimate has the same energy."""
        return self.xp.broadcast_to(self.m, (len(self.u) if self.subsampled else 1, 1, len(self.m)))

    @cached_property
    def score(self) -> Array:
        """−∇_z log q(z), which is C⁻ᵀu for a Gaussian base."""
        if self.base.slope is None:
            raise _no_score(self.base)
        slope = self.base.slope(self.xp, self.u)
        if self.inverse is None:
            return self.family.solve(self.xp, self.C, slope, transpose=True)
        return times(slope, self.inverse)

    @cached_property
    def log_q(self) -> Array:
        """log q(z), of shape (S, K)."""
        if self.base.log_density is None:
            raise _no_score(self.base)
        return self.family.log_density(self.xp, self.base, self.C, self._seen)

    @cached_property
    def _seen(self) -> Array:
        return self.family.seen(self.xp, self.C, self.u)

    def without_unseen_noise(self, v: Array) -> Array | None:
        """The `matrix` that turns v uᵀ into v (C⁻¹Cu)ᵀ, or None where the two are the same.

        In the low-rank family z does not determine u, and the gradient of log q(z) has only what z shows.
        """
        if self._seen is self.u:
            return None
        return self.family.outer(self.xp, v / v.shape[1], self._seen - self.u)

    def times_scale(self, H: Array) -> Array:
        """The free entries of HC, for H of shape (S, d, d) or (1, d, d)."""
        return self.family.left_multiply(self.xp, H, self.C)


def _no_score(base: Base) -> InputError:
    return InputError(f"The {base.name} base has no usable score. Add 'score' to the estimator's needs.")


@dataclass(frozen=True)
class SurrogateInputs:
    """What a surrogate loss sees: one estimate's noise, with m and C being differentiated."""

    xp: Ops
    base: Base
    family: Family
    m: Array
    C: Array
    u: Array  # (K, d)
    energy: Callable[[Array], Array]  # (K, d) -> (K,)
    mean_energy: Callable[[Array], Array]  # its mean, up to a constant, in fewer operations
    derivatives: Callable[[Array], tuple[Array, Array]]  # (K, d) -> mean gradient and Hessian, as constants
    # C's diagonal as an argument of its own, where the entropy depends on no more. Differentiating through
    # the matrix would make a second d × d array, of zeros.
    diagonal: Array | None = None

    def sample(self) -> Array:
        return self.m + self.family.apply(self.xp, self.C, self.u)

    def log_det(self) -> Array:
        """A term with the gradient of q's entropy."""
        if self.diagonal is not None:
            return self.xp.log(self.diagonal).sum()
        return self.family.entropy_loss(self.xp, self.C)

    def log_q(self, z: Array, m: Array, C: Array) -> Array:
        return self.family.log_density(self.xp, self.base, C, self.family.solve(self.xp, C, z - m))

    def own_log_q(self) -> Array:
        """log q at `sample()`, which needs no solve where C is square."""
        return self.family.log_density(self.xp, self.base, self.C, self.family.seen(self.xp, self.C, self.u))

    def expected_quadratic(self, H: Array) -> Array:
        """E ½ (z − m)ᵀH(z − m)."""
        return 0.5 * (self.C * self.family.left_multiply(self.xp, H, self.C)).sum()


@dataclass(frozen=True)
class Estimator:
    """An estimator of the gradient of −ELBO or, without "entropy" in `needs`, of the expected energy.

    `needs` lets impossible combinations be refused with a reason:
    "entropy": a base with a density, and an invertible C;
    "score": a base whose support does not move;
    "hessian": the model's second derivatives;
    "hessian-vector": only their product with a vector;
    "gaussian": the Gaussian base;
    "diagonal": the diagonal family;
    "independent-particles": at least two particles, drawn independently.

    One of another `objective`, such as "importance-weighted", is judged against that objective's gradient.

    One with state has `init` and `update`. Each takes the `Draws` of one estimate and returns a dictionary
    of arrays, which the next call finds in `draws.state`. `init` sees all the rows. `update` sees what
    `terms` has just seen or, with `update_every="epoch"`, all the rows as each epoch begins.
    """

    name: str
    terms: Callable[[Draws], Terms]
    needs: tuple[str, ...] = ("entropy",)
    surrogate: Callable[[SurrogateInputs], Array] | None = None
    # What it differentiates through z, if that is all of its noise. The exact values and bounds rest on this.
    pathwise: Pathwise | None = None
    hessian_at_location: bool = False  # it takes Hessians at m only, so a full batch has just one
    objective: str | None = None
    init: Callable[[Draws], Arrays] | None = None
    update: Callable[[Draws], Arrays] | None = None
    update_every: str = "step"
    spare_noise: int = 0  # draws from the base that each particle needs beside u
    energies_per_dimension: int = 0  # the further points, for each dimension, at which a particle takes f
    for_batches: bool = False  # whether it is meant for subsampling, and gains little on the full batch
    rival: str | None = None  # the estimator whose place it takes, if that is not its objective's reference
    # Only an external estimator has these two. A rule runs on any backend, and stands for itself.
    framework: str | None = field(default=None, init=False)
    implements: "Estimator | None" = field(default=None, init=False)

    @property
    def objective_name(self) -> str:
        return self.objective or ("elbo" if "entropy" in self.needs else "energy")

    @property
    def has_entropy(self) -> bool:
        """Whether its objective has q's entropy in it, and is not the energy alone."""
        return self.objective_name != "energy"

    @property
    def has_state(self) -> bool:
        return self.init is not None

    def __post_init__(self) -> None:
        for need in self.needs:
            if need not in NEEDS:
                raise unknown_name("need", need, NEEDS)
        if self.update_every not in INTERVALS:
            raise unknown_name("value of update_every", self.update_every, INTERVALS)
        if (self.init is None) != (self.update is None):
            raise InputError(f"The estimator {self.name} has state, so it needs both init and update.")
        if self.has_state and self.surrogate:
            raise InputError(f"The estimator {self.name} has state, which a surrogate loss cannot read.")
