"""A family says which entries of the scale C are free, and gives the linear algebra that follows.

q is the law of m + Cu. C has a column for each coordinate of u, so it is d × `width`. C and its gradient
are held packed, in whatever shape the family finds cheapest. Vectors are rows, in arrays of shape (..., d).
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from gradnoise.datasets.errors import InputError, option

from ...arrays import Array, Ops, Shape, flatten, times, times_transpose
from ...backends.numpy import OPS
from ...memory_budget import WHOLE, matrix_fits, matrix_refusal
from ..bases import Base

OuterProducts = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Family:
    """A new family needs only a `name`, and a `pattern` that includes the diagonal.

    Everything else here then works, on d × d matrices. A subclass overrides what its structure makes cheaper.
    """

    name: str
    complete = False  # whether it holds every covariance
    closed_form = False  # whether `best_for` is the optimum itself, and not only a place to start
    matrix_share = WHOLE  # of the memory budget, for a d × d matrix that the user has not asked for
    diagonal_entropy = False  # whether C is a matrix whose entropy depends on its diagonal alone
    guide: str | None = None  # its autoguide in NumPyro and Pyro

    def pattern(self, d: int) -> np.ndarray:
        """Return the 0/1 matrix P of free entries."""
        raise NotImplementedError

    def with_parameter(self, text: str) -> "Family":
        """Return the member that `text` names, in a family whose name has a parameter after a colon."""
        raise NotImplementedError

    @property
    def guide_options(self) -> dict[str, int]:
        """These are the further arguments of its `guide`."""
        return {}

    @property
    def factored(self) -> "Family":
        """This family holds the same Gaussians with one C for each, and so is the better one to fit."""
        return self

    def refusal(self, base: Base, coordinates: str) -> str | None:
        """Say why the family cannot be used with this base and these coordinates, or return None."""
        return None

    def dimension_refusal(self, d: int) -> str | None:
        """Say why the family cannot be used in so many dimensions, or return None."""
        remedy = f"Use {option('family', 'diagonal')}, or low-rank:R."
        return matrix_refusal(d, f"The {self.name} family holds a d × d matrix", remedy)

    def affords_matrices(self, d: int) -> bool:
        """Say whether d × d matrices may be made for this family without being asked for."""
        return matrix_fits(d, self.matrix_share)

    def width(self, d: int) -> int:
        """Return the length of the noise u."""
        return d

    def free(self, d: int) -> np.ndarray:
        """Mark the entries of a packed C that are parameters."""
        return self.pattern(d) > 0

    # Packing.

    def pack(self, xp: Ops, matrices: Array) -> Array:
        """Keep the free entries of (..., d, width) matrices."""
        return matrices * xp.constant(self.free(matrices.shape[-1]))

    def unpack(self, xp: Ops, C: Array) -> Array:
        return C

    def restrict(self, xp: Ops, packed: Array) -> Array:
        """Set the entries of a packed array that lie outside the family to zero."""
        return self.pack(xp, packed)

    def bands(self, shape: Shape, numbers: int) -> list[tuple[slice, ...]]:
        """Cover the free entries of a packed C with indices, each for a run of rows of about `numbers`."""
        step = max(numbers // math.prod(shape[1:]), 1)
        return [(slice(start, start + step),) for start in range(0, shape[0], step)]

    def diagonal(self, xp: Ops, C: Array) -> Array:
        return xp.diagonal(C)

    def from_diagonal(self, xp: Ops, s: Array) -> Array:
        """Return diag(s), packed."""
        return xp.diag(s)

    def arrays(self, C: np.ndarray) -> dict[str, np.ndarray]:
        """Return a packed C as the named arrays that users save."""
        return {"C": C}

    def from_arrays(self, d: int, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """Check the arrays that a user has given, and return their C, packed."""
        if arrays.keys() == {"m", "s"} and arrays["m"].shape == arrays["s"].shape == (d,):
            return self.from_diagonal(OPS, arrays["s"])  # every family holds the points of the diagonal one
        if "C" not in arrays:
            raise InputError("A point needs two arrays of real numbers, named m and C.")
        C, m, shape = arrays["C"], arrays["m"], (d, self.width(d))
        if m.shape != (d,) or C.shape != shape:
            raise InputError(
                f"The model has {d} dimensions, counting any intercept, so m must have shape ({d},) "
                f"and C {shape}. They have {m.shape} and {C.shape}."
            )
        if len(outside := np.argwhere((C != 0) & (self.pattern(d) == 0))):
            raise InputError(
                f"C{outside[0].tolist()} is not zero, so C is outside the {self.name} family. "
                f"Zero such entries, or use {option('family', 'dense')}."
            )
        return self.pack(OPS, C)

    # Products.

    def apply(self, xp: Ops, C: Array, u: Array) -> Array:
        """Return Cu."""
        return times_transpose(u, C)

    def project(self, C: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return Cᵀv."""
        return v @ C

    def multiply(
        self, xp: Ops, C: Array, product: Callable[[Array], Array], diagonal: Callable[[], Array]
    ) -> Array:
        """Return P∘HC, packed, where H is known by its `product` with a matrix and by its diagonal."""
        return self.pack(xp, product(C))

    def left_multiply(self, xp: Ops, H: Array, C: Array) -> Array:
        """Return P∘HC, packed, for (..., d, d) matrices H."""
        return self.multiply(xp, C, lambda V: times(H, V), lambda: xp.einsum("...ii->...i", H))

    def spreads_along(self, X: np.ndarray, C: np.ndarray) -> np.ndarray:
        """Return the standard deviation of xᵀz for each row x."""
        return np.linalg.norm(X @ C, axis=1)

    def outer(self, xp: Ops, v: Array, u: Array) -> Array:
        """Return Σ_k P∘v_k u_kᵀ, packed, for v of shape (..., K, d) and u of shape (..., K, width)."""
        return self.pack(xp, v.mT @ u)

    def prefers_factors(self, particles: int, d: int) -> bool:
        """Say whether the family has an `outer_norm` that is cheaper than forming each matrix."""
        return False

    def outer_norm(self, xp: Ops, v: Array, u: Array) -> tuple[Array, Array]:
        """Sum the squares in `outer` by estimate and by row, for (S, K, d) inputs. It forms no matrix."""
        raise NotImplementedError

    def outer_products(self, v: np.ndarray, u: np.ndarray) -> OuterProducts:
        """Return a function that takes other rows, and multiplies each P∘vuᵀ here by each of theirs."""
        i, j = np.nonzero(self.pattern(v.shape[1]))
        free = v[:, i] * u[:, j]
        return lambda other_v, other_u: free @ (other_v.T[i] * other_u.T[j])

    # The density. Where C is wider than it is tall, C⁻¹ stands for its pseudo-inverse.

    def solve(self, xp: Ops, C: Array, v: Array, transpose: bool = False) -> Array:
        """Return C⁻¹v, or with `transpose` C⁻ᵀv."""
        return xp.linalg.solve(C.T if transpose else C, flatten(v).T).T.reshape(v.shape)

    def inverse(self, C: np.ndarray) -> np.ndarray:
        """Return C⁻¹, as a full matrix."""
        return np.linalg.inv(self.unpack(OPS, C))

    def seen(self, xp: Ops, C: Array, u: Array) -> Array:
        """Return C⁻¹Cu, which is the part of u that z shows."""
        return u

    def log_det(self, xp: Ops, C: Array) -> Array:
        """Return ½ log det CCᵀ."""
        return xp.linalg.slogdet(C)[1]

    def log_density(self, xp: Ops, base: Base, C: Array, seen: Array) -> Array:
        """Return log q(z), given C⁻¹(z − m)."""
        assert base.log_density is not None
        return base.log_density(xp, seen).sum(-1) - self.log_det(xp, C)

    def entropy_loss(self, xp: Ops, C: Array) -> Array:
        """Return a loss with `log_det`'s gradient and no absolute value. It is only ever differentiated."""
        return self.log_det(xp, C)

    def entropy_gradient(self, xp: Ops, C: Array) -> Array:
        """Return P∘C⁻ᵀ, packed."""
        return self.pack(xp, xp.linalg.inv(C).T)

    def less_entropy(self, xp: Ops, G: Array, C: Array, weight: Array) -> Array:
        """Return G − weight·P∘C⁻ᵀ. It may overwrite G."""
        gradient = self.entropy_gradient(xp, C)
        return G - (gradient if isinstance(weight, float) and weight == 1 else weight * gradient)

    def singularity(self, C: np.ndarray) -> str | None:
        """Say why q has no entropy at this C, or return None if it has one."""
        if C.ndim == 1 or not np.triu(C, 1).any():
            singular = not self.diagonal(OPS, C).all()
        else:
            lengths = np.abs(C).max(1, keepdims=True)  # a row's scale is a choice of units, not a defect
            singular = not lengths.all() or np.linalg.matrix_rank(C / lengths) < len(C)
        if singular:
            return "C is singular, so q has no entropy. Give an invertible C, or use the energy estimator."
        return None

    # Fitting.

    def best_for(self, precision: np.ndarray) -> np.ndarray:
        """Return the best C for a Gaussian target, or one to start from."""
        return self.from_diagonal(OPS, np.diag(precision) ** -0.5)

    def off_saddle(self, C: np.ndarray) -> np.ndarray:
        """Return C, or a C near it if it is one at which some gradient is zero whatever the model."""
        return C
