"""Operations on tall blocks of vectors."""

from typing import Any

import numpy as np

from gpuclust.backends.base import Array, Graph
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.pool import n_threads, run_chunks
from gpuclust.backends.cpu.simd import aligned_block, load_lanes, multiply_add, pointer, subtract
from gpuclust.jit import kernel

_CHUNK_ITEMS = 1 << 17
_RUN_ROWS = 512  # rows summed in the block's own precision before float64 takes over


@kernel
def _step_rows(
    start: int,
    stop: int,
    lanes: tuple[int, ...],
    indptr: Array,
    indices: Array,
    weights: Array,
    x: Array,
    scale: Array,
    gain: float,
    keep: float,
    rhs: Array,
    out: Array,
) -> None:
    """Three vectors of columns share each pass over a row's edges; past the end they repeat."""
    width, to, by, block = x.shape[1], pointer(indices), pointer(weights), pointer(x)
    for i in range(start, stop):
        first, last, factor = pointer(indptr)[i], pointer(indptr)[i + 1], gain * pointer(scale)[i]
        for c0 in range(0, width, 3 * len(lanes)):
            c1, c2 = (
                min(c0 + len(lanes), width - len(lanes)),
                min(c0 + 2 * len(lanes), width - len(lanes)),
            )
            row = simd.offset(block, i * width)
            own0, own1, own2 = (
                load_lanes(row, c0, lanes),
                load_lanes(row, c1, lanes),
                load_lanes(row, c2, lanes),
            )
            flow0 = flow1 = flow2 = simd.full_like(own0, 0)
            for e in range(first, last):
                row = simd.offset(block, to[e] * width)
                flow0 = multiply_add(subtract(own0, load_lanes(row, c0, lanes)), by[e], flow0)
                flow1 = multiply_add(subtract(own1, load_lanes(row, c1, lanes)), by[e], flow1)
                flow2 = multiply_add(subtract(own2, load_lanes(row, c2, lanes)), by[e], flow2)
            for column, own, flow in ((c0, own0, flow0), (c1, own1, flow1), (c2, own2, flow2)):
                if len(rhs):
                    flow = subtract(flow, load_lanes(pointer(rhs), i * width + column, lanes))
                result = multiply_add(flow, factor, simd.multiply(own, keep))
                simd.store(pointer(out), i * width + column, result)


def _lanes(width: int) -> tuple[int, ...]:
    return (0,) * (1 if width % 8 else 8)


def _chunk_rows(width: int) -> int:
    return max(1, _CHUNK_ITEMS // (max(1, width) * _RUN_ROWS)) * _RUN_ROWS


def laplacian_step(
    graph: Graph,
    x: Array,
    scale: Array,
    gain: float = 1.0,
    keep: float = 0.0,
    rhs: Array | None = None,
) -> Array:
    n, width = x.shape
    out = aligned_block(n, width, x.dtype)
    operands = (x, scale, float(gain), float(keep), x[:0] if rhs is None else rhs, out)
    run_chunks(_step_rows, n, _chunk_rows(width), _lanes(width), *graph, *operands)
    return out


@kernel
def _weigh_rows(lanes: tuple[int, ...], block: Array, weights: Array, out: Array) -> None:
    width = block.shape[1]
    for i in range(len(block)):
        for at in range(i * width, (i + 1) * width, len(lanes)):
            row = simd.multiply(load_lanes(pointer(block), at, lanes), pointer(weights)[i])
            simd.store(pointer(out), at, row)


def gram(left: Array, right: Array, weights: Array | None = None) -> np.ndarray:
    def product(start: int, stop: int) -> np.ndarray:
        a, b = left[start:stop], right[start:stop]
        if weights is not None:
            b = np.empty_like(b)
            _weigh_rows(_lanes(b.shape[1]), right[start:stop], weights[start:stop], b)
        whole = len(a) // _RUN_ROWS * _RUN_ROWS
        a_runs, b_runs = (block[:whole].reshape(-1, _RUN_ROWS, block.shape[1]) for block in (a, b))
        runs = np.matmul(a_runs.transpose(0, 2, 1), b_runs)
        return runs.sum(axis=0, dtype=np.float64) + a[whole:].T @ b[whole:]

    shape = (left.shape[1], right.shape[1])
    chunk = _chunk_rows(max(shape))

    def products(start: int, stop: int) -> Any:  # bounds the number of partial results held
        return sum(product(at, min(at + chunk, stop)) for at in range(start, stop, chunk))

    n = len(left)
    return sum(run_chunks(products, n, chunk * (1 + n // (256 * chunk))), np.zeros(shape))


def combine(blocks: list[Array], matrices: list[np.ndarray], weights: Array | None = None) -> Array:
    factors = [np.ascontiguousarray(matrix, blocks[0].dtype) for matrix in matrices]
    out = aligned_block(len(blocks[0]), factors[0].shape[1], blocks[0].dtype)

    def multiply(start: int, stop: int) -> None:
        np.matmul(blocks[0][start:stop], factors[0], out=out[start:stop])
        for block, factor in zip(blocks[1:], factors[1:], strict=True):
            out[start:stop] += block[start:stop] @ factor
        if weights is not None:
            _weigh_rows(_lanes(out.shape[1]), out[start:stop], weights[start:stop], out[start:stop])

    run_chunks(multiply, len(out), _chunk_rows(blocks[0].shape[1]))
    return out


@kernel
def _add_rows(
    low: int,
    high: int,
    lanes: tuple[int, ...],
    values: Array,
    labels: Array,
    weights: Array,
    out: Array,
) -> None:
    """Add up the rows whose label is in [low, high)."""
    simd.keep_loops_rolled()
    width = values.shape[1]
    for i in range(len(labels)):
        label = pointer(labels)[i]
        if low <= label < high:
            weight = pointer(weights)[i] if len(weights) else 1.0
            row, sums = (
                simd.offset(pointer(values), i * width),
                simd.offset(pointer(out), label * width),
            )
            for c in range(0, width, len(lanes)):
                term = simd.multiply(simd.to_double(load_lanes(row, c, lanes)), weight)
                simd.store(sums, c, simd.add(load_lanes(sums, c, lanes), term))


def segment_sums(
    values: Array, labels: Array, n_groups: int, weights: Array | None = None
) -> Array:
    n, width = values.shape
    factors = np.empty(0) if weights is None else weights
    out, lanes = np.zeros((n_groups, width)), _lanes(width)
    chunk = max(_chunk_rows(width), n // 64)
    if (
        n <= chunk or 16 * n_groups > chunk
    ):  # threads share out the groups, and each reads all labels
        share = n_groups if n <= chunk else -(-n_groups // n_threads())
        run_chunks(_add_rows, n_groups, share, lanes, values, labels, factors, out)
        return out

    def partial(start: int, stop: int) -> Array:
        sums = np.zeros_like(out)
        _add_rows(
            0, n_groups, lanes, values[start:stop], labels[start:stop], factors[start:stop], sums
        )
        return sums

    return sum(run_chunks(partial, n, chunk), out)
