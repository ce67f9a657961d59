"""Dot products of 8-bit rows, in the widest instructions that the processor has for them.

A panel holds sixteen points: for each four columns, one 32-bit word per point. Every processor
gets the same sums. Numba's cache does not see edits to this file, as with `simd`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

PANEL = 16
ROWS = 6
"""Queries that share each read of a panel."""

_BYTE, _SHORT, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)


class _Unit(NamedTuple):
    """A way to add the products of four bytes to each 32-bit lane."""

    lanes: int
    vectors: int  # of points, whose sums with `ROWS` queries stay in registers
    bias: int  # added to the points' bytes, where the instruction takes those as unsigned
    multiply_add: Callable[[Any, Any, Any, Any], Any]


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _as_bytes(builder: Any, words: Any) -> Any:
    return builder.bitcast(words, ir.VectorType(_BYTE, 4 * words.type.count))


def _by_vnni(builder: Any, sums: Any, *factors: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return _call(builder, name, sums.type, sums, *factors)


def _by_sdot(builder: Any, sums: Any, *factors: Any) -> Any:
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    return _call(builder, name, sums.type, sums, *(_as_bytes(builder, f) for f in factors))


def _by_signs(builder: Any, sums: Any, *factors: Any) -> Any:
    """AVX2 multiplies unsigned bytes by signed ones, so the points' signs go to the query."""
    points, query = (_as_bytes(builder, factor) for factor in factors)
    signed = (_call(builder, "llvm.x86.avx2.psign.b", f.type, f, points) for f in (points, query))
    shorts = ir.VectorType(_SHORT, 16)  # twice 127 squared fits
    pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *signed)
    ones = ir.Constant(shorts, [1] * 16)
    return builder.add(sums, _call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, ones))


def _by_shorts(builder: Any, sums: Any, *factors: Any) -> Any:
    """Even bytes, then odd ones, as 16-bit products added in pairs: x86 has an instruction."""
    count = 2 * sums.type.count
    shorts, words = ir.VectorType(_SHORT, count), ir.VectorType(_WORD, count)
    eight = ir.Constant(shorts, [8] * count)
    odd = [builder.bitcast(factor, shorts) for factor in factors]
    for high in ([builder.shl(factor, eight) for factor in odd], odd):
        products = builder.mul(*(builder.sext(builder.ashr(f, eight), words) for f in high))
        picks = (ir.Constant(sums.type, list(range(first, count, 2))) for first in (0, 1))
        pairs = builder.add(*(builder.shuffle_vector(products, products, p) for p in picks))
        sums = builder.add(sums, pairs)
    return sums


def _unit(context: Any) -> _Unit:
    _, processor, listed = context.codegen().magic_tuple()
    features = listed.split(",")
    if "+avx512vnni" in features:
        return _Unit(16, 4, 128, _by_vnni)
    if "+avxvnni" in features:
        return _Unit(8, 2, 128, _by_vnni)
    if "+dotprod" in features or processor.startswith("apple-m"):  # macOS may list no features
        return _Unit(4, 4, 0, _by_sdot)
    if "+avx512bw" in features:
        return _Unit(16, 2, 0, _by_shorts)
    return _Unit(8, 1, 0, _by_signs) if "+avx2" in features else _Unit(4, 1, 0, _by_shorts)


@intrinsic
def panel_bias(typing: Any) -> Any:
    """What must be added to each byte of a panel: 0 or 128."""
    return types.int64(), lambda context, *_: ir.IntType(64)(_unit(context).bias)


def _emit_tile(
    builder: Any, unit: _Unit, rows: list[Any], words: Any, reads: list[Any], writes: list[Any]
) -> None:
    """Sum over ``words`` for each row and each vector of points at ``reads``."""
    vector = ir.VectorType(_WORD, unit.lanes)
    zero = ir.Constant(vector, None)
    sums = [cgutils.alloca_once_value(builder, zero) for _ in writes]

    def address(base: Any, index: Any) -> Any:
        return builder.bitcast(builder.gep(base, [index]), vector.as_pointer())

    with cgutils.for_range(builder, words) as loop:
        at = builder.mul(loop.index, words.type(PANEL))
        points = [builder.load(address(read, at), align=4, typ=vector) for read in reads]
        for r, row in enumerate(rows):
            word = builder.load(builder.gep(row, [loop.index]), typ=_WORD)
            query = builder.shuffle_vector(builder.insert_element(zero, word, _WORD(0)), zero, zero)
            for total, point in zip(sums[r * len(reads) :], points, strict=False):
                builder.store(unit.multiply_add(builder, builder.load(total), point, query), total)
    for total, write in zip(sums, writes, strict=True):
        builder.store(builder.load(total), address(write, words.type(0)), align=4)


@intrinsic
def multiply_panels(
    typing: Any, rows: Any, panels: Any, count: Any, words: Any, out: Any, pitch: Any
) -> Any:
    """``out[r * pitch + j]``: the product of ``rows[r]`` with point j of ``count`` panels.

    ``rows`` is a tuple of `ROWS` pointers. All pointers are to int32, and a row has ``words``.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, panels, count, words, out, pitch = values
        rows, unit, number = cgutils.unpack_tuple(builder, rows), _unit(context), count.type
        per_panel = number(PANEL // unit.lanes)

        def run(first: Any, stop: Any, vectors: int) -> None:
            with cgutils.for_range_slice(builder, first, stop, number(vectors)) as (index, _):
                reads, columns = [], []
                for place in (builder.add(index, number(v)) for v in range(vectors)):
                    panel = builder.mul(builder.udiv(place, per_panel), words)
                    lane = builder.mul(builder.urem(place, per_panel), number(unit.lanes))
                    at = builder.add(builder.mul(panel, number(PANEL)), lane)
                    reads.append(builder.gep(panels, [at]))
                    columns.append(builder.gep(out, [builder.mul(place, number(unit.lanes))]))
                lines = [builder.mul(pitch, number(r)) for r in range(len(rows))]
                writes = [builder.gep(column, [line]) for line in lines for column in columns]
                _emit_tile(builder, unit, rows, words, reads, writes)

        done, total, vectors = number(0), builder.mul(count, per_panel), unit.vectors
        while vectors >= min(unit.vectors, per_panel.constant):  # the widest tiles first
            stop = builder.and_(total, number(-vectors))
            run(done, stop, vectors)
            done, vectors = stop, vectors // 2
        return context.get_dummy_value()

    return types.none(rows, panels, types.intp, types.intp, out, types.intp), generate
