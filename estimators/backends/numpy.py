"""The NumPy backend is the reference, with every derivative taken by hand."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from scipy import special

from gradnoise.datasets.errors import InputError, option

from ..arrays import IN_CACHE, Ops, Shape, row_dots
from .backend import Backend


def _solve_triangular(A: np.ndarray, B: np.ndarray, lower: bool) -> np.ndarray:
    """Solve column by column, which wakes no threads.

    SciPy's wheels carry a second OpenBLAS, whose spinning threads and NumPy's stall each other.
    """
    solve, flip = scipy.linalg.get_blas_funcs("trsv", (A, B)), not A.flags.f_contiguous
    A = np.asfortranarray(A.T if flip else A)
    return np.stack([solve(A, column, lower=lower != flip, trans=flip) for column in B.T]).T


OPS = Ops(
    np,
    constant=np.asarray,
    stop=lambda x: x,
    softplus=lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ndtri=special.ndtri,
    solve_triangular=_solve_triangular,
    dot=np.vdot,
    row_dots=row_dots,
    column_dots=lambda a, b: np.einsum("ij,ij->j", a, b),
    bits=52,
)


class NumpyRandom:
    """Each kind of variate has its own stream, so the draws do not depend on how they are split in blocks.

    Variates are made in float64 and then rounded, so that one seed gives the same noise in both dtypes.
    """

    def __init__(self, seed: int | tuple[int, ...], dtype: Any = np.float64) -> None:
        self.seed, self.dtype = seed, dtype
        self._streams: dict[int, np.random.Generator] = {}

    def _stream(self, kind: int) -> np.random.Generator:
        if kind not in self._streams:
            sequence = np.random.SeedSequence(self.seed, spawn_key=(kind,))
            self._streams[kind] = np.random.Generator(np.random.SFC64(sequence))
        return self._streams[kind]

    def normal(self, shape: Shape) -> np.ndarray:
        return self._stream(0).standard_normal(shape).astype(self.dtype, copy=False)

    def uniform(self, shape: Shape) -> np.ndarray:
        return self._stream(1).random(shape).astype(self.dtype, copy=False)

    def integers(self, high: int, shape: Shape) -> np.ndarray:
        return self._stream(2).integers(high, size=shape)

    def distinct(self, high: int, shape: Shape) -> np.ndarray:
        stream, size = self._stream(3), shape[-1]
        if len(shape) == 1:
            return stream.choice(high, size, replace=False, shuffle=False)
        if size > 64:
            return np.stack([self.distinct(high, shape[1:]) for _ in range(shape[0])])
        # Floyd's algorithm, on all the batches at once.
        tops = np.arange(high - size, high)
        picks = stream.integers(tops + 1, size=shape)
        for j in range(1, size):
            picks[..., j][(picks[..., :j] == picks[..., j, None]).any(-1)] = tops[j]
        return picks

    def permutation(self, size: int) -> np.ndarray:
        return self._stream(3).permutation(size)


class NumpyBackend(Backend):
    name = "numpy"
    autodiff = False
    band = IN_CACHE

    def __init__(self, dtype: str, device: str) -> None:
        if device != "cpu":
            raise InputError(
                f"NumPy runs on the CPU only. "
                f"Use {option('backend', 'jax')} or torch with {option('device', 'cuda')}."
            )
        super().__init__(dtype, device)
        self.xp = replace(OPS, bits=int(np.finfo(self.dtype).nmant))

    def context(self) -> AbstractContextManager[Any]:
        return np.errstate(all="ignore")  # as quiet as the others: results are checked for finiteness

    def transfer(self, array: np.ndarray) -> np.ndarray:
        return array

    def transfer_sparse(self, matrix: Any) -> Any:
        return matrix

    def random(self, seed: int) -> NumpyRandom:
        return NumpyRandom(seed, self.dtype)
