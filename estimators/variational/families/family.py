"""What a family is: the entries of the scale C that are free, and the linear algebra that follows.

q is the law of m + Cu. C has a column for each coordinate of u, so it is d × `width`. C and its gradient
are held packed, in whatever shape the family finds cheapest. Vectors are rows, in arrays of shape (..., d).
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Ops, Shape, flatten, times, times_transpose
from ...backends.numpy import OPS
from ..bases import Base

OuterProducts = Callable[[np.ndarray, np.ndarray], np.ndarray]
LARGEST_SQUARE = 8193  # the dimension beyond which no d × d array is made, even on request. One is 537 MB.


class Family:
    """A new family needs only a `name`, and a `pattern` that includes the diagonal.

    Everything else here then works, on d × d matrices. A subclass overrides what its structure makes cheaper.
    """

    name: str
    complete = False  # whether it holds every covariance
    closed_form = False  # whether `best_for` is the optimum itself, and not only a place to start
    largest_matrix = math.inf  # the dimension beyond which nothing of size d × d is made for it unasked
    diagonal_entropy = False  # whether C is a matrix whose entropy depends on its diagonal alone
    guide: str | None = None  # its autoguide in NumPyro and Pyro
    guide_options = ""  # that guide's further arguments, as source code

    def pattern(self, d: int) -> np.ndarray:
        """The 0/1 matrix P of free entries."""
        raise NotImplementedError

    def with_parameter(self, text: str) -> "Family":
        """For a family whose name has a colon: the member that the text after the colon names."""
        raise NotImplementedError

    @property
    def factored(self) -> "Family":
        """The family that holds the same Gaussians with one C for each, which is the better one to fit."""
        return self

    def refusal(self, base: Base, coordinates: str) -> str | None:
        """Why it cannot be used with these, or None."""
        return None

    def dimension_refusal(self, d: int) -> str | None:
        """Why it cannot be used in so many dimensions, or None."""
        if d <= LARGEST_SQUARE:
            return None
        return (
            f"The {self.name} family holds a d × d matrix, so its limit is {LARGEST_SQUARE:,} dimensions, "
            f"and the model has {d:,}. Use --family diagonal, or low-rank:R."
        )

    def width(self, d: int) -> int:
        """The length of u."""
        return d

    def free(self, d: int) -> np.ndarray:
        """Which entries of a packed C are parameters."""
        return self.pattern(d) > 0

    # Packing.

    def pack(self, xp: Ops, matrices: Array) -> Array:
        """The free entries of (..., d, width) matrices."""
        return matrices * xp.constant(self.free(matrices.shape[-1]))

    def unpack(self, xp: Ops, C: Array) -> Array:
        return C

    def restrict(self, xp: Ops, packed: Array) -> Array:
        """A packed array with zeros outside the family."""
        return self.pack(xp, packed)

    def bands(self, shape: Shape, numbers: int) -> list[tuple[slice, ...]]:
        """Indices of a packed C that cover its free entries, in runs of rows of about so many `numbers`."""
        step = max(numbers // math.prod(shape[1:]), 1)
        return [(slice(start, start + step),) for start in range(0, shape[0], step)]

    def diagonal(self, xp: Ops, C: Array) -> Array:
        return xp.diagonal(C)

    def from_diagonal(self, xp: Ops, s: Array) -> Array:
        """diag(s), packed."""
        return xp.diag(s)

    def arrays(self, C: np.ndarray) -> dict[str, np.ndarray]:
        """A packed C as users save it, by name."""
        return {"C": C}

    def compact_arrays(self, C: np.ndarray) -> dict[str, np.ndarray]:
        """The same, with no matrix beyond `largest_matrix`."""
        return self.arrays(C)

    def from_arrays(self, d: int, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """The packed C that a user has given, checked."""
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
                "Zero such entries, or use --family dense."
            )
        return self.pack(OPS, C)

    # Products.

    def apply(self, xp: Ops, C: Array, u: Array) -> Array:
        """Cu."""
        return times_transpose(u, C)

    def project(self, C: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Cᵀv, for one vector."""
        return v @ C

    def multiply(
        self, xp: Ops, C: Array, product: Callable[[Array], Array], diagonal: Callable[[], Array]
    ) -> Array:
        """P∘HC, packed, for matrices H that are known by their `product` with a matrix and their diagonal."""
        return self.pack(xp, product(C))

    def left_multiply(self, xp: Ops, H: Array, C: Array) -> Array:
        """P∘HC, packed, for (..., d, d) matrices H."""
        return self.multiply(xp, C, lambda V: times(H, V), lambda: xp.einsum("...ii->...i", H))

    def spreads_along(self, X: np.ndarray, C: np.ndarray) -> np.ndarray:
        """The standard deviation of xᵀz for each row x."""
        return np.linalg.norm(X @ C, axis=1)

    def outer(self, xp: Ops, v: Array, u: Array) -> Array:
        """Σ_k P∘v_k u_kᵀ, packed, for v of shape (..., K, d) and u of shape (..., K, width)."""
        return self.pack(xp, v.mT @ u)

    def prefers_factors(self, particles: int, d: int) -> bool:
        """Whether it has an `outer_norm` that is cheaper than forming each matrix."""
        return False

    def outer_norm(self, xp: Ops, v: Array, u: Array) -> tuple[Array, Array]:
        """The squares in `outer` for (S, K, d) inputs, summed by estimate and by row. It forms no matrix."""
        raise NotImplementedError

    def outer_products(self, v: np.ndarray, u: np.ndarray) -> OuterProducts:
        """A function of other rows: the inner product of each P∘vuᵀ here with each of theirs."""
        i, j = np.nonzero(self.pattern(v.shape[1]))
        free = v[:, i] * u[:, j]
        return lambda other_v, other_u: free @ (other_v.T[i] * other_u.T[j])

    # The density. Where C is wider than it is tall, C⁻¹ stands for its pseudo-inverse.

    def solve(self, xp: Ops, C: Array, v: Array, transpose: bool = False) -> Array:
        """C⁻¹v, or C⁻ᵀv."""
        return xp.linalg.solve(C.T if transpose else C, flatten(v).T).T.reshape(v.shape)

    def inverse(self, C: np.ndarray) -> np.ndarray:
        """C⁻¹, as a full matrix."""
        return np.linalg.inv(self.unpack(OPS, C))

    def seen(self, xp: Ops, C: Array, u: Array) -> Array:
        """C⁻¹Cu: the part of u that z shows."""
        return u

    def log_det(self, xp: Ops, C: Array) -> Array:
        """½ log det CCᵀ."""
        return xp.linalg.slogdet(C)[1]

    def log_density(self, xp: Ops, base: Base, C: Array, seen: Array) -> Array:
        """log q(z), given C⁻¹(z − m)."""
        assert base.log_density is not None
        return base.log_density(xp, seen).sum(-1) - self.log_det(xp, C)

    def entropy_loss(self, xp: Ops, C: Array) -> Array:
        """For differentiating only: `log_det`'s gradient at any sign, without its absolute value."""
        return self.log_det(xp, C)

    def entropy_gradient(self, xp: Ops, C: Array) -> Array:
        """P∘C⁻ᵀ, packed."""
        return self.pack(xp, xp.linalg.inv(C).T)

    def less_entropy(self, xp: Ops, G: Array, C: Array, weight: Array) -> Array:
        """G − weight·P∘C⁻ᵀ. It may overwrite G."""
        gradient = self.entropy_gradient(xp, C)
        return G - (gradient if isinstance(weight, float) and weight == 1 else weight * gradient)

    def singularity(self, C: np.ndarray) -> str | None:
        """Why q has no entropy at this C, or None."""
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
        """The best C for a Gaussian target, or one to start from."""
        return self.from_diagonal(OPS, np.diag(precision) ** -0.5)

    def off_saddle(self, C: np.ndarray) -> np.ndarray:
        """C, or a C near it if it is one at which some gradient is zero whatever the model."""
        return C
