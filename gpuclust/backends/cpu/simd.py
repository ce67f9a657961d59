"""Pointers and short vectors for Numba, in generic LLVM IR that compiles for any processor.

Where an operation takes several vectors, a scalar stands for a vector of equal lanes. Numba's cache
does not see edits to this file: after one, delete the ``.nbi`` files of the modules that use it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LINE = 64
"""Bytes in a cache line."""


def aligned(size: int, dtype: Any) -> np.ndarray:
    """An uninitialised 1-D array that starts on a cache line."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + LINE, np.uint8)
    skip = -raw.ctypes.data % LINE
    return raw[skip : skip + n_bytes].view(dtype)


def aligned_block(n: int, width: int, dtype: Any) -> np.ndarray:
    """An uninitialised (n, width) array that starts on a cache line."""
    return aligned(n * width, dtype).reshape(n, width)


class Vector(types.Type):
    """The Numba type of ``lanes`` numbers held in registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


def _shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(vector, vector, mask)


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, ir.IntType(32)(0)), [0] * lanes)


def _call(builder: Any, name: str, *operands: Any) -> Any:
    kind = operands[0].type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = None) -> tuple[Any, Any]:
    """Signature and code of ``emit(builder, is_real, *vectors)``, with scalars broadcast."""
    vector = next(kind for kind in kinds if isinstance(kind, Vector))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            value
            if isinstance(kind, Vector)
            else _splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, isinstance(vector.dtype, types.Float), *operands)

    return (result or vector)(*kinds), generate


def _binary(emit: Callable[..., Any], result: Any = None) -> Any:
    return intrinsic(lambda typing, left, right: _lanewise(emit, left, right, result=result))


def _compare(builder: Any, real: bool, relation: str, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if real else builder.icmp_unsigned)(relation, left, right)


def _pick(relation: str) -> Any:
    return _binary(lambda b, real, x, y: b.select(_compare(b, real, relation, x, y), x, y))


def _test(relation: str) -> Any:
    def emit(builder: Any, real: bool, left: Any, right: Any) -> Any:
        holds = _compare(builder, real, relation, left, right)
        return builder.zext(builder.bitcast(holds, ir.IntType(left.type.count)), ir.IntType(64))

    return _binary(emit, types.int64)


def _choice(relation: str) -> Any:
    def emit(builder: Any, real: bool, left: Any, right: Any, yes: Any, no: Any) -> Any:
        return builder.select(_compare(builder, real, relation, left, right), yes, no)

    return intrinsic(lambda typing, left, right, yes, no: _lanewise(emit, left, right, yes, no))


# Integer lanes can be subtracted, and compare as unsigned, and NaN passes no test.
add = _binary(lambda builder, real, left, right: builder.fadd(left, right))
subtract = _binary(lambda builder, real, x, y: builder.fsub(x, y) if real else builder.sub(x, y))
multiply = _binary(lambda builder, real, left, right: builder.fmul(left, right))
bit_and = _binary(lambda builder, real, left, right: builder.and_(left, right))
bit_or = _binary(lambda builder, real, left, right: builder.or_(left, right))
least, greatest = _pick("<"), _pick(">")
lanes_at_most, lanes_unequal = _test("<="), _test("!=")  # bit i of the result is lane i
if_less, if_equal = _choice("<"), _choice("==")  # (left, right, yes, no)


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``, fused where the processor can."""
    return _lanewise(lambda b, real, *terms: _call(b, "fmuladd", *terms), left, right, addend)


@intrinsic
def full_like(typing: Any, vector: Any, scalar: Any) -> Any:
    return _lanewise(lambda builder, real, _, filled: filled, vector, scalar)


def _reduction(combine: Callable[..., Any]) -> Any:
    """Combine the halves of real lanes again and again."""

    def emit(builder: Any, real: bool, lanes: Any) -> Any:
        while (count := lanes.type.count) > 1:
            picks = list(range(count))
            halves = picks[: count // 2], picks[count // 2 :]
            lanes = combine(builder, *(_shuffle(builder, lanes, half) for half in halves))
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return intrinsic(lambda typing, vector: _lanewise(emit, vector, result=vector.dtype))


total = _reduction(lambda builder, left, right: builder.fadd(left, right))
lowest = _reduction(lambda b, left, right: b.select(b.fcmp_ordered("<", left, right), left, right))


@intrinsic
def shift_down(typing: Any, vector: Any, following: Any) -> Any:
    """Lanes from the second on, and then the first lane of ``following``."""

    def emit(builder: Any, real: bool, low: Any, high: Any) -> Any:
        count = low.type.count
        picks = ir.Constant(ir.VectorType(ir.IntType(32), count), list(range(1, count + 1)))
        return builder.shuffle_vector(low, high, picks)

    return _lanewise(emit, vector, following)


@intrinsic
def shift_up(typing: Any, preceding: Any, vector: Any) -> Any:
    """The last lane of ``preceding``, and then all lanes but the last."""

    def emit(builder: Any, real: bool, low: Any, high: Any) -> Any:
        count = low.type.count
        lanes = list(range(count - 1, 2 * count - 1))
        return builder.shuffle_vector(
            low, high, ir.Constant(ir.VectorType(ir.IntType(32), count), lanes)
        )

    return _lanewise(emit, preceding, vector)


def _conversion(dtype: Any, emit: Callable[..., Any]) -> Any:
    def define(typing: Any, vector: Any) -> Any:
        result = Vector(dtype, vector.lanes)
        return result(vector), lambda context, builder, _, values: emit(
            builder, values[0], context.get_value_type(result)
        )

    return intrinsic(define)


def _widen(builder: Any, value: Any, kind: Any) -> Any:
    return value if value.type == kind else builder.fpext(value, kind)


def _single_bits(builder: Any, value: Any, kind: Any) -> Any:
    return builder.bitcast(builder.fptrunc(value, ir.VectorType(ir.FloatType(), kind.count)), kind)


def _nearest_short(builder: Any, value: Any, kind: Any) -> Any:
    whole = builder.fptosi(_call(builder, "rint", value), ir.VectorType(ir.IntType(32), kind.count))
    return builder.trunc(whole, kind)


to_double = _conversion(types.float64, _widen)
to_single = _conversion(types.float32, lambda builder, value, kind: builder.sitofp(value, kind))
single_bits = _conversion(types.uint32, _single_bits)  # float64, as the bits of the nearest float32
nearest_short = _conversion(types.int16, _nearest_short)


@intrinsic
def add_pair_products(typing: Any, sums: Any, pairs: Any, pair: Any) -> Any:
    """``sums + pairs . pair`` in int32, where each 32 bits of the last two hold two int16."""

    def emit(builder: Any, real: bool, sums: Any, *factors: Any) -> Any:
        count = 2 * sums.type.count
        short, wide = (ir.VectorType(ir.IntType(bits), count) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(f, short), wide) for f in factors))
        halves = (_shuffle(builder, products, list(range(odd, count, 2))) for odd in (0, 1))
        return builder.add(sums, builder.add(*halves))

    return _lanewise(emit, sums, pairs, pair)


@intrinsic
def first_lane(typing: Any, lanes: Any) -> Any:
    """The number of the lowest bit that is set."""
    return lanes(lanes), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """The first item of a C-contiguous array, which the kernel's caller must keep alive.

    Indexing a pointer has no wrap-around to test for, and passing it counts no references.
    """
    if array.layout != "C":
        return None
    return (
        types.CPointer(array.dtype)(array),
        lambda context, builder, _, values: (
            context.make_array(array)(context, builder, values[0]).data
        ),
    )


@intrinsic
def offset(typing: Any, base: Any, items: Any) -> Any:
    return base(base, types.intp), lambda _, builder, __, values: builder.gep(values[0], values[1:])


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = context.get_value_type(signature.return_type)
    address = builder.bitcast(builder.gep(values[0], values[1:2]), kind.as_pointer())
    return builder.load(address, align=1, typ=kind)


def _loader(lanes: int | None) -> Any:
    def define(typing: Any, base: Any, index: Any) -> Any:
        vector = Vector(base.dtype, lanes or 8 * LINE // base.dtype.bitwidth)
        return vector(base, types.intp), _load

    return intrinsic(define)


@intrinsic
def load_lanes(typing: Any, base: Any, index: Any, lanes: Any) -> Any:
    """As many lanes as the tuple ``lanes`` is long: a length is part of a tuple's type."""
    return Vector(base.dtype, lanes.count)(base, types.intp, lanes), _load


load8, load16, load_line = _loader(8), _loader(16), _loader(None)  # (pointer, index)


@intrinsic
def store(typing: Any, base: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(values[0], [values[1]])
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(base, types.intp, vector), generate


@intrinsic
def prefetch(typing: Any, base: Any, index: Any) -> Any:
    """Start to read the cache line of an item. The address need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(builder.gep(values[0], values[1:]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])
        return context.get_dummy_value()

    return types.none(base, types.intp), generate


@intrinsic
def keep_loops_rolled(typing: Any) -> Any:
    """Optimise the calling function for size, which also makes it quicker to compile.

    Unrolling a loop over a few edges adds a loop for the remainder, whose end is mispredicted too.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def try_lock(typing: Any, locks: Any, index: Any) -> Any:
    """Take an int32 lock that is 0 when free; gives whether it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, one = builder.gep(values[0], values[1:]), ir.IntType(32)(1)
        return builder.icmp_unsigned("!=", builder.atomic_rmw("xchg", word, one, "acquire"), one)

    return types.boolean(locks, types.intp), generate


@intrinsic
def unlock(typing: Any, locks: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store_atomic(ir.IntType(32)(0), builder.gep(values[0], values[1:]), "release", 4)
        return context.get_dummy_value()

    return types.none(locks, types.intp), generate
