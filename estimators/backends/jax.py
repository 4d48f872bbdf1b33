"""The JAX backend is built on jit, grad and vmap."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from gradnoise.datasets.errors import InputError, option

from ..arrays import Array, Ops, Shape, SparseRows, flatten
from .backend import Backend
from .jax_lapack import with_small_lapack_batches
from .jax_softplus import softplus


def all_products(points: Array, rows: Array) -> Array:
    """XLA is faster with a few points on the right of the product, and with many on the left."""
    points = flatten(points)
    return rows @ points.T if len(points) <= 32 else points @ rows.T


def computed_once(x: Array) -> Array:
    """XLA repeats cheap operations wherever their result is used, such as a normal variate's polynomial for
    each of the d² entries of an outer product. It never repeats a division, and it drops a barrier too early.
    """
    return x / jnp.where(jnp.isnan(x), x, 1)


def add_to_diagonal(matrix: Array, values: Array) -> Array:
    """XLA fuses this with whatever makes the matrix. It would not fuse a scatter."""
    return jnp.where(jnp.eye(len(values), dtype=bool), matrix + values[:, None], matrix)


def sparse_products(points: Array, X: SparseRows) -> Array:
    """On the CPU this is as fast as `jax.experimental.sparse`, or faster."""
    trusted: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
    terms = points.T.at[X.indices].get(**trusted) * X.data[:, None]
    zeros = jnp.zeros((len(X.indptr) - 1, len(points)), points.dtype)
    return zeros.at[X.rows].add(terms, indices_are_sorted=True, **trusted).T


class JaxRandom:
    def __init__(self, key: Array, dtype: Any) -> None:
        self.key, self.dtype, self.used = key, dtype, 0

    def fresh_key(self) -> Array:
        self.used += 1
        return jax.random.fold_in(self.key, self.used)

    def normal(self, shape: Shape) -> Array:
        return jax.random.normal(self.fresh_key(), shape, self.dtype)

    def uniform(self, shape: Shape) -> Array:
        return jax.random.uniform(self.fresh_key(), shape, self.dtype)

    def integers(self, high: int, shape: Shape) -> Array:
        return jax.random.randint(self.fresh_key(), shape, 0, high)

    def distinct(self, high: int, shape: Shape) -> Array:
        size = shape[-1]
        if size * size > 100 * high:
            return jnp.argsort(self.uniform((*shape[:-1], high)))[..., :size]
        return _floyd(self.fresh_key(), high, tuple(shape))

    def permutation(self, size: int) -> Array:
        return jax.random.permutation(self.fresh_key(), size)


@partial(jax.jit, static_argnums=(1, 2))
def _floyd(key: Array, high: int, shape: Shape) -> Array:
    """Draw distinct integers by Floyd's algorithm, because jax.random.choice would sort all the rows.

    Outside jit, its loop would be compiled again at every call.
    """
    size = shape[-1]
    places = jnp.arange(size)

    def replace_repeat(j: Array, picks: Array) -> Array:
        taken = ((picks == picks[..., j, None]) & (places < j)).any(-1, keepdims=True)
        return jnp.where(taken & (places == j), high - size + j, picks)

    picks = jax.random.randint(key, shape, 0, high - size + 1 + places)
    return jax.lax.fori_loop(1, size, replace_repeat, picks)


class JaxBackend(Backend):
    name = "jax"
    solves_with_scipy = True
    piece: int | None = None  # the terms that `grad_of_sum` takes at a time, if not all

    def __init__(self, dtype: str, device: str) -> None:
        super().__init__(dtype, device)
        try:
            self.place = jax.devices(device)[0]
        except RuntimeError:
            raise InputError(
                f"JAX finds no CUDA GPU. Install a CUDA build of JAX, or use {option('device', 'cpu')}."
            ) from None
        self.xp = Ops(
            jnp,
            constant=jnp.asarray,
            stop=jax.lax.stop_gradient,
            softplus=softplus,
            ndtri=jax.scipy.special.ndtri,
            solve_triangular=lambda A, B, lower: jax.scipy.linalg.solve_triangular(A, B, lower=lower),
            dot=lambda a, b: (a * b).sum(),
            bits=int(np.finfo(self.dtype).nmant),
            all_products=all_products,
            computed_once=computed_once,
            sparse_products=sparse_products,
            take_along=lambda x, index: jnp.take_along_axis(x, index, -1),
            cholesky=jnp.linalg.cholesky,
            keep_lower=jnp.tril,
            add_to_diagonal=add_to_diagonal,
            add_scaled=lambda x, factor, y: x + factor * y,
        )

    @contextmanager
    def context(self) -> Iterator[None]:
        with (
            jax.enable_x64(self.dtype == np.float64),
            jax.default_device(self.place),
            jax.default_matmul_precision("tensorfloat32" if self.tf32 else "highest"),
        ):
            yield

    @property
    def gpu_name(self) -> str:
        return str(self.place.device_kind)

    def transfer(self, array: np.ndarray) -> Array:
        return jax.device_put(array)

    def wait(self, result: Any) -> Any:
        for array in jax.tree.leaves(result):
            array.block_until_ready()
        return result

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Every function that evaluates a model is compiled here, before any loop is put around it."""
        return jax.jit(with_small_lapack_batches(function) if self.device == "cpu" else function)

    def cache_compilations(self, folder: str) -> None:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache.reset_cache()
        compilation_cache.set_cache_dir(folder)

    def random(self, seed: int) -> JaxRandom:
        return JaxRandom(jax.random.PRNGKey(seed), self.dtype)

    def seeded(self, function: Callable[..., Any], seed: int) -> Callable[..., Any]:
        key = jax.random.PRNGKey(seed)

        @jax.jit
        def advance(key: Array, *args: Any) -> Any:
            return jax.random.fold_in(key, 0), function(JaxRandom(key, self.dtype), *args)

        def call(*args: Any) -> Any:
            nonlocal key
            key, result = advance(key, *args)
            return result

        return call

    def repeated(self, body: Callable[..., Any], in_place: bool = False) -> Callable[..., Any]:
        @partial(jax.jit, donate_argnums=2 if in_place else ())
        def loop(seed: Array, steps: Array, state: Any, *args: Any) -> Any:
            key = jax.random.PRNGKey(seed)

            def step(i: Array, state: Any) -> Any:
                return body(JaxRandom(jax.random.fold_in(key, i), self.dtype), state, *args)

            return jax.lax.fori_loop(0, steps, step, state)

        return loop

    def in_epochs(
        self, body: Callable[..., Any], turn: Callable[..., Any], length: int
    ) -> Callable[..., Any]:
        """Run one loop inside another. A condition at each step would copy the state at each step."""

        @partial(jax.jit, donate_argnums=2)
        def loop(seed: Array, steps: Array, state: Any, *args: Any) -> Any:
            for_steps, for_turns = jax.random.split(jax.random.PRNGKey(seed))
            begin, end = state.place, state.place + steps

            def step(i: Array, state: Any) -> Any:
                new = body(JaxRandom(jax.random.fold_in(for_steps, i), self.dtype), state, *args)
                return new._replace(place=(state.place + 1) % length)

            def epoch(number: Array, state: Any) -> Any:
                def turned(state: Any) -> Any:
                    return turn(JaxRandom(jax.random.fold_in(for_turns, number), self.dtype), state, *args)

                state = jax.lax.cond(state.place == 0, turned, lambda same: same, state)
                first, last = jnp.maximum(number * length, begin), jnp.minimum((number + 1) * length, end)
                return jax.lax.fori_loop(first, last, step, state)

            return jax.lax.fori_loop(0, -(-end // length), epoch, state)

        return loop

    def choose(self, condition: Any, first: Any, second: Any) -> Any:
        return jax.tree.map(partial(jnp.where, condition), first, second)

    def grad(self, loss: Callable[..., Array], *args: Array) -> tuple[Array, ...]:
        return jax.grad(loss, tuple(range(len(args))))(*args)

    def grad_of_sum(self, loss: Callable[[Array], Array], z: Array) -> Array:
        if self.piece is None:
            return jax.grad(loss)(z)
        return jax.lax.map(jax.grad(loss), z, batch_size=self.piece)

    def is_self_contained(self, compiled: Any, *args: Any) -> bool:
        """Say whether it calls neither Python nor LAPACK, so that several threads may run it at once."""
        return "custom_call" not in compiled.lower(*args).as_text()

    def linearised_gradient(self, loss: Callable[[Array], Array], x: Array, v: Array) -> Array:
        return jnp.add(*jax.jvp(jax.grad(loss), (x,), (v,)))

    def second_derivatives(self, loss: Callable[..., Array], x: Array, *args: Array) -> Array:
        return jax.vmap(lambda *args: jax.hessian(loss)(x, *args))(*args)
