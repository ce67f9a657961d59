"""Passes over the rows of the data."""

from functools import partial

import cupy

from gpuclust.backends.base import Array
from gpuclust.backends.cuda.grids import FILLING_BLOCKS, THREADS, ceil_div, per_lane, per_thread
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.vectors import widen

# As in dense_rows.cu
TILE = 64
UNIT_LANES = 8


def sort_rows(rows: Array) -> tuple[Array, Array]:
    n, width = rows.shape
    if n == 0 or width == 0:
        return cupy.arange(n, dtype=cupy.int32), cupy.arange(n) == 0
    if isinstance(rows, cupy.ndarray):
        matrix = (rows, None, None, width, n)
    else:
        indices = rows.indices.astype(cupy.int32, copy=False)
        matrix = (rows.data, rows.indptr.astype(cupy.int64, copy=False), indices, width, n)

    def run(kernel: str, *args: object) -> None:
        launch("sort_rows", kernel, *per_thread(n), *args, defines={"REAL": rows.dtype})

    prefixes = cupy.empty(n, cupy.int64)
    run("row_prefixes", *matrix, prefixes)
    order = cupy.argsort(prefixes).astype(cupy.int32)
    starts, lengths = cupy.empty(n, cupy.int32), cupy.empty(n, cupy.int32)
    run("find_runs", take_rows(prefixes[:, None], order), starts, lengths, n)
    del prefixes

    if matrix[1] is not None or width * rows.dtype.itemsize > 8:  # else the prefix is the row
        merged = cupy.empty_like(order)
        for level in range((int(lengths.max()) - 1).bit_length()):
            run("merge_pieces", *matrix, starts, lengths, order, merged, 1 << level)
            order, merged = merged, order
    differs = cupy.empty(n, bool)
    run("mark_changes", *matrix, starts, order, differs)
    return order, differs


def take_rows(array: Array, indices: Array) -> Array:
    n = len(indices)
    out = cupy.empty((n, array.shape[1]), array.dtype)
    if out.size:
        source, target = array.ravel().view(cupy.uint32), out.ravel().view(cupy.uint32)
        words = len(target) // n
        unit = next(u for u in (4, 2, 1) if words % u == 0 and source.data.ptr % (4 * u) == 0)
        shape = per_lane(n, words // unit)
        launch(
            "take_rows", "take_rows", *shape, source, indices, target, len(array), n, words, unit
        )
    return out


def column_ranges(rows: Array) -> tuple[Array, Array]:
    n, width = rows.shape
    (blocks, across), block = per_lane(max(1, n // 64), width)
    blocks = min(blocks, ceil_div(FILLING_BLOCKS, max(1, across)))
    lows, highs = (cupy.empty((blocks * block[1], width)) for _ in range(2))
    run = partial(launch, "dense_rows", defines={"REAL": rows.dtype})
    run("column_ranges", (blocks, across), block, rows, lows, highs, n, width)
    low, high = cupy.empty(width), cupy.empty(width)
    run("merge_ranges", width, THREADS, lows, highs, len(lows), low, high)
    return low, high


def _per_tile(n_rows: int, n_columns: int) -> tuple[int, int]:
    return ceil_div(n_rows, TILE) * ceil_div(n_columns, TILE), THREADS


def map_rows(rows: Array, shift: Array, scale: Array, matrix: Array | None, unit: bool) -> Array:
    n, width = rows.shape
    out_width = width if matrix is None else matrix.shape[1]
    out = cupy.empty((n, out_width), rows.dtype)
    run = partial(launch, "dense_rows", defines={"REAL": rows.dtype})
    if matrix is not None:
        shape = _per_tile(n, out_width)
        run("multiply_rows", *shape, rows, shift, scale, matrix, out, n, width, out_width)
    elif unit:
        run("unit_rows", *per_thread(n * UNIT_LANES), rows, shift, scale, out, n, width)
    else:
        run("scale_rows", *per_lane(n, width), rows, shift, scale, out, n, width)
    return out


def distance_tile(queries: Array, points: Array) -> Array:
    if queries.dtype != points.dtype:
        queries, points = widen(queries), widen(points)
    out = cupy.empty((len(queries), len(points)))
    run = partial(launch, "dense_rows", defines={"REAL": points.dtype})
    run("distance_tile", *_per_tile(*out.shape), queries, points, out, *out.shape, points.shape[1])
    return out
