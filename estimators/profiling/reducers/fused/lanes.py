"""Vector instructions for Numba, with one draw in each lane.

A *panel* is a C-contiguous (rows, WIDTH) array with a column for each draw. A product with one keeps ROWS
rows of its result in registers, so the sigmoid can be taken there too. Numba's own loops would not do this,
and BLAS loses half its speed on such thin matrices. Nothing here checks an index.
"""

import math
from collections.abc import Iterator
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# A tile must fit the registers: 32 of eight numbers with AVX-512, and otherwise 16 of four or their equal.
_LANES, _VECTORS = (8, 4) if binding.get_host_cpu_features().get("avx512f") else (4, 2)
WIDTH, ROWS = _LANES * _VECTORS, 6
_INDEX, _VECTOR = ir.IntType(64), ir.VectorType(ir.DoubleType(), _LANES)
_LN2_HEAD, _LN2_TAIL = 0.693145751953125, 1.4286068203094173e-6


def _all(value: float) -> Any:
    return _VECTOR([float(value)] * _LANES)


def _spread(code: Any, number: Any) -> Any:
    empty, place = _VECTOR(ir.Undefined), ir.IntType(32)
    return code.shuffle_vector(
        code.insert_element(empty, number, place(0)), empty, ir.VectorType(place, _LANES)(None)
    )


def _multiply_add(code: Any, a: Any, b: Any, c: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    return code.call(
        cgutils.get_or_insert_function(code.module, kind, f"llvm.fmuladd.v{_LANES}f64"), [a, b, c]
    )


def _polynomial(code: Any, x: Any, *coefficients: float) -> Any:
    """The highest power comes first."""
    value = _all(coefficients[0])
    for coefficient in coefficients[1:]:
        value = _multiply_add(code, value, x, _all(coefficient))
    return value


def _sigmoids(code: Any, vectors: list[Any]) -> Iterator[Any]:
    """A division costs as much as all the rest, so each two vectors share one."""
    for pair in zip(vectors[::2], vectors[1::2], strict=True):
        (a, b), (c, d) = (_sigmoid_fraction(code, x) for x in pair)
        shared = code.fdiv(_all(1), code.fmul(b, d))
        yield from (code.fmul(code.fmul(a, d), shared), code.fmul(code.fmul(c, b), shared))


def _sigmoid_fraction(code: Any, x: Any) -> tuple[Any, Any]:
    """The method of `backends.jax_softplus.sigmoid`, with σ(x) at least 10⁻¹⁵². A NaN stays one."""
    for side, limit in (("<", _all(350)), (">", _all(-350))):
        x = code.select(code.fcmp_ordered(side, limit, x), limit, x)
    bias = _all(2.0**52 + 1023)
    biased = _multiply_add(code, x, _all(-1 / math.log(2)), bias)
    k = code.fsub(biased, bias)
    r = _multiply_add(code, k, _all(_LN2_TAIL), _multiply_add(code, k, _all(_LN2_HEAD), x))  # e⁻ˣ = 2ᵏe⁻ʳ
    s = code.fmul(r, r)
    even = _polynomial(code, s, 1 / 665280, 1 / 792, 5 / 44, 1)
    odd = code.fmul(r, _polynomial(code, s, 1 / 15840, 1 / 66, 1 / 2))
    whole = ir.VectorType(_INDEX, _LANES)
    power = code.bitcast(code.shl(code.bitcast(biased, whole), whole([52] * _LANES)), _VECTOR)
    above = code.fadd(even, odd)
    return above, _multiply_add(code, power, code.fsub(even, odd), above)


def _row(code: Any, panel: Any, row: Any) -> list[Any]:
    """The addresses of its vectors."""
    first = code.bitcast(code.gep(panel, [code.mul(row, _INDEX(WIDTH))]), _VECTOR.as_pointer())
    return [code.gep(first, [_INDEX(j)]) for j in range(_VECTORS)]


def _product(through_sigmoid: bool, height: int = ROWS) -> Any:
    """(A, start, down, across, rows, B, first, count, out, place), for panels B and `out`.

    The matrix has the entries A.flat[start + i·down + k·across], for i < `rows` and k < `count`, and
    multiplies the rows of B from `first` on. `height` rows of `out` are written from `place` on, so it needs
    that many: those beyond `rows` repeat the last.
    """

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        A, B, out = (
            context.make_array(signature.args[i])(context, code, arguments[i]).data for i in (0, 5, 8)
        )
        _, start, down, across, rows, _, first, count, _, place = arguments
        last, starts = code.sub(rows, _INDEX(1)), []
        for i in map(_INDEX, range(height)):
            row = code.select(code.icmp_signed("<", i, last), i, last)
            starts.append(code.gep(A, [code.add(start, code.mul(row, down))]))
        targets = [each for i in range(height) for each in _row(code, out, code.add(place, _INDEX(i)))]
        sums = [
            cgutils.alloca_once_value(code, _all(0) if through_sigmoid else code.load(target, align=8))
            for target in targets
        ]
        with cgutils.for_range(code, count) as loop:
            vectors = [code.load(each, align=8) for each in _row(code, B, code.add(first, loop.index))]
            for i, row_start in enumerate(starts):
                entry = _spread(code, code.load(code.gep(row_start, [code.mul(loop.index, across)])))
                for total, vector in zip(sums[i * _VECTORS :], vectors, strict=False):
                    code.store(_multiply_add(code, entry, vector, code.load(total)), total)
        values = [code.load(total) for total in sums]
        for target, value in zip(
            targets, _sigmoids(code, values) if through_sigmoid else values, strict=True
        ):
            code.store(value, target, align=8)

    @intrinsic
    def product(
        typing: Any,
        A: Any,
        start: Any,
        down: Any,
        across: Any,
        rows: Any,
        B: Any,
        first: Any,
        count: Any,
        out: Any,
        place: Any,
    ) -> Any:
        index = types.int64
        return types.void(A, index, index, index, index, B, index, index, out, index), generate

    return product


add_product = _product(through_sigmoid=False)  # out += AB
add_short_product = _product(through_sigmoid=False, height=2)
sigmoid_of_product = _product(through_sigmoid=True)  # out = σ(AB)


@intrinsic
def take_sigmoid(typing: Any, row: Any) -> Any:
    """In place, on WIDTH numbers."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        places = _row(code, context.make_array(row)(context, code, arguments[0]).data, _INDEX(0))
        values = _sigmoids(code, [code.load(place, align=8) for place in places])
        for place, value in zip(places, values, strict=True):
            code.store(value, place, align=8)

    return types.void(row), generate
