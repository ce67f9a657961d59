"""Passes over the rows of the data."""

import numpy as np
from scipy import sparse

from gpuclust.backends.base import Array
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.pool import n_threads, run_chunks
from gpuclust.backends.cpu.simd import aligned_block, offset, pointer
from gpuclust.jit import fast_kernel, kernel

_CHUNK_ITEMS = 1 << 18
_STRIP = 16  # columns of a product that are summed in registers
_LEAST_MOVED = 256  # bytes; shorter rows are copied faster than they are moved in place
_LEAST_REUSED = 1 << 25  # bytes


def _chunk_rows(work_per_row: int) -> int:
    return max(1, _CHUNK_ITEMS // max(1, work_per_row))


def _byte_keys(rows: Array) -> Array:
    """One opaque item per dense row, whose bytes compare as the row does."""
    bits = (rows + 0.0).view(f"i{rows.itemsize}")  # adding zero turns -0.0 into 0.0
    bits ^= (bits >> (8 * rows.itemsize - 1)) | np.iinfo(bits.dtype).min
    return bits.astype(f">i{rows.itemsize}").view(f"V{rows.itemsize * rows.shape[1]}").ravel()


def _sort_dense(rows: Array) -> tuple[Array, Array]:
    first = np.ascontiguousarray(rows[:, 0])
    order = np.argsort(first).astype(np.int32)
    first = first.take(order)
    differs = np.ones(len(order) + 1, bool)
    np.not_equal(first[1:], first[:-1], out=differs[1:-1])
    width = 0
    while width < rows.shape[1]:  # rows that tie so far are sorted by more of their columns
        tied, width = np.flatnonzero(~(differs[:-1] & differs[1:])), max(8, 8 * width)
        if not len(tied):
            break
        members = np.sort(order[tied])
        keys = _byte_keys(rows[members, :width])
        ranking = np.argsort(keys, kind="stable")
        order[tied] = members[ranking]
        keys = keys[ranking]
        differs[tied[1:]] = keys[1:] != keys[:-1]
    return order, differs[:-1]


def _sort_sparse(rows: Array) -> tuple[Array, Array]:
    # An entry is (side, column, value): against an absent entry a negative one sorts first and
    # a positive one last, the more so the earlier its column. A row's end lies between the sides.
    entries = np.empty(rows.nnz, [("side", "u1"), ("column", ">u4"), ("value", "V8")])
    positive = rows.data > 0
    columns = rows.indices.astype(np.uint32)
    entries["side"] = 2 * positive
    entries["column"] = np.where(positive, ~columns, columns)
    entries["value"] = _byte_keys(rows.data.astype(np.float64)[:, None])
    text, ends = entries.tobytes(), (rows.indptr.astype(np.int64) * entries.itemsize).tolist()
    keys = np.array([text[ends[i] : ends[i + 1]] + b"\1" for i in range(rows.shape[0])], object)
    order = np.argsort(keys, kind="stable").astype(np.int32)
    differs = np.ones(len(order), bool)
    differs[1:] = keys[order[1:]] != keys[order[:-1]]
    return order, differs


def sort_rows(rows: Array) -> tuple[Array, Array]:
    return _sort_sparse(rows) if sparse.issparse(rows) else _sort_dense(rows)


def take_rows(array: Array, indices: Array) -> Array:
    out = aligned_block(len(indices), array.shape[1], array.dtype)

    def take(start: int, stop: int) -> None:  # the default mode would buffer `out`
        np.take(array, indices[start:stop], axis=0, out=out[start:stop], mode="wrap")

    run_chunks(take, len(indices), _chunk_rows(array.shape[1]))
    return out


@kernel
def _follow_cycles(low: int, high: int, rows: Array, sources: Array, held: Array) -> None:
    """Move row ``sources[i]`` to row i, within a range of columns. It spoils ``sources``."""
    width, line, count = rows.shape[1], simd.LINE // rows.itemsize, high - low
    base, first = offset(pointer(rows), low), pointer(held)
    for start in range(len(sources)):
        if sources[start] == start:
            continue
        at = ahead = np.int64(start)
        for j in range(count):
            first[j] = base[start * width + j]
        for _ in range(4):
            ahead = np.int64(sources[ahead])
        while at >= 0:
            for j in range(0, count, line):
                simd.prefetch(base, ahead * width + j)
            source, ahead = np.int64(sources[at]), np.int64(sources[ahead])
            row = first if source == start else offset(base, source * width)
            for j in range(count):
                base[at * width + j] = row[j]
            sources[at], at = at, np.int64(-1) if source == start else source


def keep_rows(array: Array, indices: Array) -> Array:
    n, d = array.shape
    row_bytes = d * array.itemsize
    if row_bytes < _LEAST_MOVED or array.nbytes < _LEAST_REUSED or len(indices) < n - n // 4:
        return take_rows(array, indices)
    dropped = np.ones(n, bool)
    dropped[indices] = False
    sources = np.concatenate([indices, np.flatnonzero(dropped)], dtype=np.int32)

    def move(low: int, high: int) -> None:
        _follow_cycles(low, high, array, sources.copy(), np.empty(high - low, array.dtype))

    strips = min(n_threads(), row_bytes // _LEAST_MOVED)
    run_chunks(move, d, 16 * -(-d // (16 * strips)))
    return array[: len(indices)]


def column_ranges(rows: Array) -> tuple[Array, Array]:
    n, d = rows.shape
    fold = max(1, 4096 // d)  # NumPy reduces narrow columns slowly, so lay rows side by side

    def extremes(start: int, stop: int) -> Array:
        whole = start + (stop - start) // fold * fold
        wide = rows[start:whole].reshape(-1, fold * d)
        parts = [wide.min(axis=0), wide.max(axis=0)] if whole > start else []
        found = np.concatenate([*parts, rows[whole:stop].ravel()]).reshape(-1, d).T.copy()
        return np.stack([found.min(axis=1), found.max(axis=1)])

    found = np.concatenate([np.empty((0, d)), *run_chunks(extremes, n, 2 * _chunk_rows(d))])
    return found.min(axis=0, initial=np.inf), found.max(axis=0, initial=-np.inf)


@kernel
def _scale_rows(start: int, stop: int, rows: Array, shift: Array, scale: Array, out: Array) -> None:
    for i in range(start, stop):
        for c in range(rows.shape[1]):
            out[i, c] = (rows[i, c] - shift[c]) * scale[c]


@kernel
def _unit_rows(rows: Array, shift: Array, scale: Array, room: Array, out: Array) -> None:
    """``room`` is zeros for a row and a vector. Each loop but the sum's vectorises."""
    d, line = rows.shape[1], pointer(room)
    for i in range(len(rows)):
        for c in range(d):
            line[c] = (rows[i, c] - shift[c]) * scale[c]
        reach = simd.full_like(simd.load8(line, 0), 0)
        for c in range(0, d, 8):
            part = simd.load8(line, c)
            reach = simd.least(reach, simd.least(part, simd.subtract(0, part)))
        largest, total = -simd.lowest(reach), 0.0
        for c in range(d):
            line[c] /= largest if largest > 0 else 1.0
        for c in range(d):
            total += line[c] * line[c]
        length = np.sqrt(total) if total > 0 else 1.0
        for c in range(d):
            out[i, c] = line[c] / length


@kernel
def _multiply_rows(
    rows: Array, shift: Array, scale: Array, matrix: Array, room: Array, out: Array
) -> None:
    """``matrix`` is padded to whole `_STRIP`s. ``room`` is for four rows and four strips."""
    (n, d), r, width = rows.shape, out.shape[1], matrix.shape[1]
    values, sums = pointer(room), offset(pointer(room), 4 * d)
    for first in range(0, n, 4):
        height = min(4, n - first)
        for i in range(height):
            row = offset(pointer(rows), (first + i) * d)
            for c in range(d):
                values[i * d + c] = (row[c] - pointer(shift)[c]) * pointer(scale)[c]
        for j in range(0, r, _STRIP):
            s0 = s1 = s2 = s3 = simd.full_like(simd.load16(values, 0), 0)
            for c in range(d):
                strip = simd.load16(pointer(matrix), c * width + j)
                s0 = simd.add(s0, simd.multiply(strip, values[c]))
                s1 = simd.add(s1, simd.multiply(strip, values[d + c]))
                s2 = simd.add(s2, simd.multiply(strip, values[2 * d + c]))
                s3 = simd.add(s3, simd.multiply(strip, values[3 * d + c]))
            for i, found in enumerate((s0, s1, s2, s3)):
                simd.store(sums, i * _STRIP, found)
            for i in range(height):
                target = offset(pointer(out), (first + i) * r + j)
                for c in range(min(_STRIP, r - j)):
                    target[c] = sums[i * _STRIP + c]


def map_rows(rows: Array, shift: Array, scale: Array, matrix: Array | None, unit: bool) -> Array:
    n, d = rows.shape
    if matrix is None:
        out = aligned_block(n, d, rows.dtype)

        def to_unit(start: int, stop: int) -> None:
            _unit_rows(rows[start:stop], shift, scale, np.zeros(d + 8), out[start:stop])

        if unit:
            run_chunks(to_unit, n, _chunk_rows(d))
        else:
            run_chunks(_scale_rows, n, _chunk_rows(d), rows, shift, scale, out)
    else:
        out = np.empty((n, matrix.shape[1]), rows.dtype)
        padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % _STRIP)])

        def multiply(start: int, stop: int) -> None:
            room = np.zeros(4 * (d + _STRIP))
            _multiply_rows(rows[start:stop], shift, scale, padded, room, out[start:stop])

        run_chunks(multiply, n, 16 * _chunk_rows(padded.size))
    return out


@fast_kernel
def _distance_rows(start: int, stop: int, queries: Array, columns: Array, out: Array) -> None:
    d, n = columns.shape
    width = max(64, 16384 // d)  # a strip of points that stays in cache for every query
    for first in range(0, n, width):
        for i in range(start, stop):
            sums = out[i, first : first + width]
            for c in range(d):
                value = np.float64(queries[i, c])
                column = columns[c, first : first + width]
                for j in range(len(sums)):
                    sums[j] += (value - column[j]) * (value - column[j])


def distance_tile(queries: Array, points: Array) -> Array:
    out = np.zeros((len(queries), len(points)))
    columns = np.ascontiguousarray(points.T)
    run_chunks(_distance_rows, len(queries), 16 * _chunk_rows(points.size), queries, columns, out)
    return out
