"""The PyTorch backend uses eager autograd, or on request torch.compile."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import FunctionType
from typing import Any

import numpy as np
import torch

from gradnoise.datasets.errors import InputError, option

from ..arrays import Array, Ops, Shape, SparseRows
from .backend import Backend


class TorchRandom:
    def __init__(self, seed: int, dtype: Any, device: str) -> None:
        self.dtype = dtype
        self.source = {"generator": torch.Generator(device).manual_seed(seed), "device": device}

    def normal(self, shape: Shape) -> Array:
        return torch.randn(shape, dtype=self.dtype, **self.source)

    def uniform(self, shape: Shape) -> Array:
        return torch.rand(shape, dtype=self.dtype, **self.source)

    def integers(self, high: int, shape: Shape) -> Array:
        return torch.randint(high, shape, **self.source)

    def distinct(self, high: int, shape: Shape) -> Array:
        if len(shape) == 1:
            return torch.randperm(high, **self.source)[: shape[0]]
        keys = torch.rand((*shape[:-1], high), dtype=torch.float64, **self.source)
        return keys.topk(shape[-1], sorted=False).indices

    def permutation(self, size: int) -> Array:
        return torch.randperm(size, **self.source)


@contextmanager
def gpu_products(tf32: bool) -> Iterator[None]:
    """Run a GPU's float32 products, convolutions and recurrent layers in TF32, or in full precision.

    PyTorch has old settings for this and new ones. An old one's getter raises if the two disagree,
    and its setter sets both.
    """
    cudnn = torch.backends.cudnn
    products = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul, cudnn.conv, cudnn.rnn
    new, old, old_cudnn = [each.fp32_precision for each in products], "highest", True
    with suppress(RuntimeError):  # the user has set only the new one
        old = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        old_cudnn = cudnn.allow_tf32
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    cudnn.allow_tf32 = tf32
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "tf32" if tf32 else "ieee"
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(old)
        cudnn.allow_tf32 = old_cudnn
        for each, precision in zip(products, new, strict=True):
            each.fp32_precision = precision


def add_to_diagonal(matrix: Array, values: Array) -> Array:
    matrix.diagonal().add_(values)
    return matrix


def sparse_products(points: Array, X: SparseRows) -> Array:
    """PyTorch's own sparse tensors have no second derivatives, and transpose the matrix at each gradient."""
    terms = points.gather(1, X.indices.expand(len(points), -1)) * X.data
    return points.new_zeros(len(points), len(X.indptr) - 1).scatter_add(1, X.rows.expand_as(terms), terms)


def _cholesky(matrices: Array) -> Array:
    factors, failed = torch.linalg.cholesky_ex(matrices)
    return factors * torch.where(failed == 0, 1.0, torch.nan)[..., None, None]


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, dtype: str, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError(
                "PyTorch finds no CUDA GPU. "
                f"Install a CUDA build of PyTorch, or use {option('device', 'cpu')}."
            )
        super().__init__(dtype, device)
        if device == "cpu":
            self.band = 2**16  # it shares fewer numbers than this out to no second thread
        self.xp = Ops(
            torch,
            constant=lambda array: torch.as_tensor(array, device=device),
            stop=lambda x: x.detach(),
            # The default threshold of 20 rounds the slope to 1 while float64 can still tell them apart.
            softplus=lambda x: torch.nn.functional.softplus(x, threshold=40),
            ndtri=torch.special.ndtri,
            solve_triangular=lambda A, B, lower: torch.linalg.solve_triangular(A, B, upper=not lower),
            dot=lambda a, b: a.reshape(-1) @ b.reshape(-1),
            bits=int(np.finfo(self.dtype).nmant),
            take_along=lambda x, index: torch.take_along_dim(x, index, -1),
            sparse_products=sparse_products,
            cholesky=_cholesky,
            keep_lower=torch.Tensor.tril_,
            add_to_diagonal=add_to_diagonal,
            add_scaled=lambda x, factor, y: x.add_(y, alpha=factor),
            lerp=torch.Tensor.lerp_,
            add_ratio=lambda x, factor, above, below: x.addcdiv_(above, below, value=factor),
        )

    @contextmanager
    def context(self) -> Iterator[None]:
        with torch.enable_grad(), nullcontext() if self.device == "cpu" else gpu_products(self.tf32):
            yield

    @property
    def gpu_name(self) -> str:
        return torch.cuda.get_device_name()

    def transfer(self, array: np.ndarray) -> Array:
        return torch.as_tensor(np.require(array, requirements=["C", "W"]), device=self.device)

    def get(self, array: Array) -> np.ndarray:
        return super().get(array.detach().cpu().numpy() if torch.is_tensor(array) else array)

    def wait(self, result: Any) -> Any:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return result

    def random(self, seed: int) -> TorchRandom:
        return TorchRandom(seed, getattr(torch, self.dtype.name), self.device)

    def grad(self, loss: Callable[..., Array], *args: Array) -> tuple[Array, ...]:
        leaves = [arg.detach().requires_grad_() for arg in args]
        return torch.autograd.grad(loss(*leaves), leaves, materialize_grads=True)

    def linearised_gradient(self, loss: Callable[[Array], Array], x: Array, v: Array) -> Array:
        leaf = x.detach().requires_grad_()
        (g,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
        return g.detach() + torch.autograd.grad(g, leaf, v)[0]

    def second_derivatives(self, loss: Callable[..., Array], x: Array, *args: Array) -> Array:
        hessian = torch.func.jacrev(torch.func.grad(loss))
        return torch.func.vmap(lambda *args: hessian(x, *args))(*args)


class CompiledTorchBackend(TorchBackend):
    """`auto` never chooses this backend, because it needs a C++ compiler and takes many seconds to start."""

    name = "torch-compile"

    def cache_compilations(self, folder: str) -> None:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder

    def compile(self, function: Any) -> Callable[..., Any]:
        # Compiled graphs are cached on the code object, eight at most. A copy has a cache of its own.
        own = FunctionType(function.__code__.replace(), function.__globals__, closure=function.__closure__)
        return torch.compile(own, fullgraph=True, dynamic=False)

    def grad(self, loss: Callable[..., Array], *args: Array) -> tuple[Array, ...]:
        return torch.func.grad(loss, tuple(range(len(args))))(*args)

    def linearised_gradient(self, loss: Callable[[Array], Array], x: Array, v: Array) -> Array:
        g, pull_back = torch.func.vjp(torch.func.grad(loss), x)[:2]
        return g + pull_back(v)[0]
