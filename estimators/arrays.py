"""The array namespace that lets one formula run on NumPy, JAX and PyTorch."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

Array = Any  # a NumPy array, a JAX array or a PyTorch tensor
Shape = tuple[int, ...]
Arrays = dict[str, Any]  # a model's data, by name
IN_CACHE = 2**14  # numbers of an array that stay in a core's own cache from one pass over them to the next


class SparseRows(NamedTuple):
    """A sparse matrix in JAX or PyTorch, with SciPy's names for the parts of its CSR form."""

    data: Array
    indices: Array
    indptr: Array
    rows: Array  # the row of each value


def _lerp(old: Array, new: Array, weight: Any) -> Array:
    old += weight * (new - old)
    return old


def _add_ratio(x: Array, factor: Any, above: Array, below: Array) -> Array:
    x += factor * above / below
    return x


def _add_scaled(x: Array, factor: float, y: Array) -> Array:
    x += factor * y
    return x


def _add_to_diagonal(matrix: Array, values: Array) -> Array:
    np.einsum("ii->i", matrix)[...] += values
    return matrix


@dataclass(frozen=True)
class Ops:
    """The few functions that the frameworks spell differently. Any other name is the framework's own."""

    module: Any
    constant: Callable[[Any], Array]  # a NumPy array as this framework's, in its dtype and on its device
    stop: Callable[[Array], Array]  # the value, with no gradient through it
    softplus: Callable[[Array], Array]
    ndtri: Callable[[Array], Array]
    solve_triangular: Callable[[Array, Array, bool], Array]  # (A, B, lower) -> A⁻¹B
    dot: Callable[[Array, Array], Array]  # the sum of all products of two arrays of one shape
    bits: int  # the mantissa width of the dtype
    # (points, rows) -> the inner product of every pair, laid out whichever way is fastest
    all_products: Callable[[Array, Array], Array] = lambda points, rows: times(points, rows.T)
    computed_once: Callable[[Array], Array] = lambda x: x  # x, where a compiler might compute it at each use
    # `all_products` for (K, d) points and sparse rows, as `Backend.put` gives them: (K, rows)
    sparse_products: Callable[[Array, Any], Array] = lambda points, rows: (rows @ points.T).T
    # the inner product of each row of one matrix with the same row of another
    row_dots: Callable[[Array, Array], Array] = lambda a, b: (a * b).sum(1)
    column_dots: Callable[[Array, Array], Array] = lambda a, b: (a * b).sum(0)  # the same for columns
    # (x, index) -> x's entries along its last axis, at indices whose other axes broadcast with x's
    take_along: Callable[[Array, Array], Array] = lambda x, index: np.take_along_axis(x, index, -1)
    # for many small matrices. JAX's and PyTorch's give NaN where a factorisation fails
    cholesky: Callable[[Array], Array] = np.linalg.cholesky
    # The rest overwrite their first argument, in a framework that can.
    keep_lower: Callable[[Array], Array] = np.tril
    add_to_diagonal: Callable[[Array, Array], Array] = _add_to_diagonal
    add_scaled: Callable[[Array, float, Array], Array] = _add_scaled  # x + factor·y
    lerp: Callable[[Array, Array, Any], Array] = _lerp  # old + weight·(new − old)
    add_ratio: Callable[[Array, Any, Array, Array], Array] = _add_ratio  # x + factor·above/below

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.module, name)


class Random(Protocol):
    """A framework's random stream. Every method returns an array of that framework."""

    def normal(self, shape: Shape) -> Any: ...

    def uniform(self, shape: Shape) -> Any: ...

    def integers(self, high: int, shape: Shape) -> Any: ...

    def distinct(self, high: int, shape: Shape) -> Any:
        """Integers below `high` that do not repeat along the last axis."""

    def permutation(self, size: int) -> Any: ...


@contextmanager
def unbuffered() -> Iterator[None]:
    """For NumPy's arithmetic on a band of a matrix, whose rows it would otherwise copy into a buffer."""
    with np.errstate():
        np.setbufsize(128)
        yield


def flatten(x: Array) -> Array:
    """(..., d) as (rows, d), so that a product with it is one matrix product and not a stack of them."""
    return x if x.ndim == 2 else x.reshape(-1, x.shape[-1])


def times(x: Array, matrix: Array) -> Array:
    """x @ matrix for x of shape (..., d)."""
    return x @ matrix if x.ndim <= 2 else (flatten(x) @ matrix).reshape(*x.shape[:-1], matrix.shape[-1])


def times_transpose(u: Array, matrix: Array) -> Array:
    """u @ matrix.T. With one vector as a row, XLA would copy the matrix and PyTorch would be slower."""
    if math.prod(u.shape[:-1]) == 1:
        return (matrix @ u.ravel()).reshape(*u.shape[:-1], -1)
    return times(u, matrix.T)


def squared(x: np.ndarray) -> float:
    """The sum of the squares of all the entries."""
    return float(np.vdot(x, x))


def row_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The inner product of each row of `a` with the same row of `b`."""
    return np.einsum("ij,ij->i", a, b)


def dot_each(xp: Ops, a: Array, b: Array) -> Array:
    """The sum of all products of two arrays of one shape, for each entry along their first axis."""
    return xp.row_dots(a.reshape(len(a), -1), b.reshape(len(b), -1))


def dot_both_ways(xp: Ops, a: Array, b: Array) -> tuple[Array, Array]:
    """`dot_each`, and the same products summed for each entry along the last axis."""
    return dot_each(xp, a, b), xp.column_dots(flatten(a), flatten(b))
