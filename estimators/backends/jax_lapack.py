"""Keeping JAX's matrix factorisations from deadlocking on the CPU.

JAX 0.10 shares a batch of LAPACK calls out to its thread pool, and waits for them on a thread of that same
pool. When as many batches run at once as the pool has threads, no thread is left to do the work. A batch of
one matrix, or of under 200,000 operations, is never shared out. So every larger batch in a traced program is
replaced here by a loop over small ones. A program with no such batch is compiled exactly as it was traced.
"""

import math
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun

from ..arrays import Array

LAPACK_PRIMITIVES = (
    *("cholesky", "eig", "eigh", "geqp3", "geqrf", "hessenberg", "householder_product", "lu", "ormqr", "qr"),
    *("schur", "svd", "triangular_solve", "tridiagonal", "tridiagonal_solve"),
)
# The most that the cubes of a batch's sizes may add up to. It allows a routine 50·n³ operations a matrix.
SMALL_BATCH = 4000


def with_small_lapack_batches(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function` in a form that is safe to compile. It must not be batched any further."""
    inlined = jax.jit(function, inline=True)

    @wraps(function)
    def safe(*args: Any) -> Any:
        traced = inlined.trace(*args)
        if (program := _rewritten(traced.jaxpr)) is traced.jaxpr:
            return inlined(*args)  # JAX reuses the trace above
        results = jaxpr_as_fun(program)(*jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(traced.out_info), results)

    return safe


def has_large_lapack_batch(function: Callable[..., Any], *args: Any) -> bool:
    """Say whether `function` could deadlock if it were compiled as it is."""
    program = jax.make_jaxpr(function)(*args)
    return _rewritten(program) is not program


def _rewritten(part: Any) -> Any:
    """Return a program, or a parameter that may hold programs, with its large batches split.

    The result is the very same object if there were none.
    """
    if isinstance(part, Jaxpr):
        equations = [_rewritten_equation(equation) for equation in part.eqns]
        return part if _same(equations, part.eqns) else part.replace(eqns=equations)
    if isinstance(part, ClosedJaxpr):
        return part if (inner := _rewritten(part.jaxpr)) is part.jaxpr else part.replace(jaxpr=inner)
    if isinstance(part, tuple) and not _same(items := [*map(_rewritten, part)], part):
        return getattr(part, "_make", tuple)(items)  # a linear solve keeps its programs in a named tuple
    return part


def _same(first: Any, second: Any) -> bool:
    return all(a is b for a, b in zip(first, second, strict=True))


def _rewritten_equation(equation: JaxprEqn) -> JaxprEqn:
    if equation.primitive.name not in LAPACK_PRIMITIVES:
        params = {name: _rewritten(value) for name, value in equation.params.items()}
        same = _same(params.values(), equation.params.values())
        return equation if same else equation.replace(params=params)
    operands = [jax.ShapeDtypeStruct(each.aval.shape, each.aval.dtype) for each in equation.invars]
    batch = max((operand.shape for operand in operands), key=len)[:-2]
    size = max(length for operand in operands for length in (1, *operand.shape[len(batch) :]))
    if math.prod(batch) <= (piece := max(SMALL_BATCH // size**3, 1)):
        return equation

    def in_pieces(*arrays: Array) -> Any:
        one = partial(equation.primitive.bind, **equation.params)
        stacks = [array.reshape(math.prod(batch), *array.shape[len(batch) :]) for array in arrays]
        results = jax.lax.map(lambda matrices: one(*matrices), stacks, batch_size=piece)
        return jax.tree.map(lambda result: result.reshape(*batch, *result.shape[1:]), results)

    (call,) = jax.make_jaxpr(jax.jit(in_pieces))(*operands).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)
