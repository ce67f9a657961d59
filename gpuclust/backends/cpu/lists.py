"""Passes over neighbour lists: reverse counts, weights, and the graph that they span."""

import numpy as np

from gpuclust.backends.base import LEAST_DAMPING, Array, Graph, Neighbors
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.simd import pointer
from gpuclust.jit import kernel

_CHUNK_ENTRIES = 1 << 17
_ONE_WAY, _ABSENT = -1, -2
_AHEAD = 2  # lists from the one that is read to the one whose neighbours are prefetched
_SCAN_WIDTH = 48  # longer lists are sorted, and bisected down to this length


@kernel
def _count_listings(indices: Array, k: int, counts: Array, first: Array) -> None:
    for i in range(len(indices)):
        row = simd.offset(pointer(indices), i * indices.shape[1])
        for c in range(k):
            j = row[c]
            if j >= 0:
                pointer(counts)[j] += 1
                pointer(first)[j] = min(pointer(first)[j], c)


def reverse_counts(indices: Array, k: int) -> tuple[Array, Array]:
    counts, first = np.zeros(len(indices), np.int32), np.full(len(indices), k, np.int32)
    _count_listings(indices, k, counts, first)
    return counts, first


@kernel
def _copy_numbered(
    start: int, stop: int, given: Neighbors, kept: Array, numbers: Array, out: Neighbors
) -> None:
    width, k = given.indices.shape[1], out.indices.shape[1]
    squared, indices = pointer(out.squared), pointer(out.indices)
    for i in range(start, stop):
        entry, at = pointer(kept)[i] * width, i * k
        last, end = entry + width, at + k
        while entry < last and at < end:
            j = pointer(given.indices)[entry]
            number = pointer(numbers)[j] if j >= 0 else j
            squared[at], indices[at] = pointer(given.squared)[entry], number
            entry, at = entry + 1, at + (number >= 0)
        for rest in range(at, end):
            squared[rest], indices[rest] = np.inf, -1


def keep_neighbors(neighbors: Neighbors, kept: Array, numbers: Array, k: int) -> Neighbors:
    out = Neighbors(np.empty((len(kept), k)), np.empty((len(kept), k), np.int32))
    chunk = max(1, _CHUNK_ENTRIES // max(k, 1))
    run_chunks(_copy_numbered, len(kept), chunk, neighbors, kept, numbers, out)
    return out


@kernel
def _weight_terms(
    start: int, squared: Array, indices: Array, terms: Array, exponents: Array, products: Array
) -> None:
    """For the rows from ``start``. ``terms`` holds each vertex's inverse reach and its factor."""
    simd.keep_loops_rolled()
    k, stride, pairs = exponents.shape[1], indices.shape[1], pointer(terms)
    for row in range(len(exponents)):
        own, entry = simd.offset(pairs, 2 * (start + row)), (start + row) * stride
        for c in range(k):
            j = pointer(indices)[entry + c]
            other = simd.offset(pairs, 2 * j if j >= 0 else 0)
            exponent = -pointer(squared)[entry + c] * own[0] * other[0]
            # Lower still, the float32 exponential would be subnormal, which is slow.
            pointer(exponents)[row * k + c] = exponent if exponent > -80.0 else -80.0
            pointer(products)[row * k + c] = own[1] * other[1] if j >= 0 else 0.0


def gaussian_weights(
    neighbors: Neighbors, k: int, reach: Array, factor: Array, floor: float, power: float = 0.0
) -> Array:
    out, terms = np.empty((len(reach), k), np.float32), np.empty((len(reach), 2))
    np.divide(1, reach, out=terms[:, 0])
    terms[:, 1] = factor

    def weigh(start: int, stop: int) -> None:  # NumPy's functions are vectorised; Numba's are not
        weights, products = out[start:stop], np.empty((stop - start, k), np.float32)
        _weight_terms(start, *neighbors, terms, weights, products)
        with np.errstate(over="ignore", under="ignore"):
            damping = 3 / (2 + (-weights) ** np.float32(power)) if power else None
            np.exp(weights, out=weights)
            if damping is not None:
                weights *= np.maximum(damping, np.float32(LEAST_DAMPING), out=damping)
        np.maximum(weights, np.float32(floor), out=weights)
        weights *= products

    run_chunks(weigh, len(out), max(1, _CHUNK_ENTRIES // max(k, 1)))
    return out


@kernel
def _pair_up(
    start: int,
    stop: int,
    indices: Array,
    weights: Array,
    one_way: float,
    answers: Array,
    sizes: Array,
    unanswered: Array,
    rounding: Array,
) -> int:
    """Fills in `_copy_own`'s ``answers``, and lists the entries whose reverse must be added."""
    simd.keep_loops_rolled()
    k, stride, found = weights.shape[1], indices.shape[1], 0
    lists, given, out = pointer(indices), pointer(weights), pointer(answers)
    entries, rounded = pointer(unanswered), pointer(rounding)
    for i in range(start, stop):
        size, ahead = 0, simd.offset(lists, min(i + _AHEAD, stop - 1) * stride)
        for c in range(k):
            simd.prefetch(lists, ahead[c] * stride)
            simd.prefetch(lists, ahead[c] * stride + 15)
            simd.prefetch(given, ahead[c] * k + k // 2)
            j = np.int64(lists[i * stride + c])
            if j < 0:
                out[i * k + c] = _ABSENT
                continue
            low, high = 0, k
            while high - low > _SCAN_WIDTH:
                middle = (low + high) // 2
                if lists[j * stride + middle] <= i:
                    low = middle
                else:
                    high = middle
            hits = p = 0  # bit p is set where column low + p of the list of j holds i
            while p < high - low:
                at = j * stride + low + p
                base = min(at, indices.size - 16)  # the last lists must not read past the end
                equal = ~simd.lanes_unequal(simd.load16(lists, base), i) & 0xFFFF
                hits |= equal >> (at - base) << p
                p += 16
            hits &= (1 << (high - low)) - 1
            mutual = hits != 0
            column = low + simd.first_lane(hits) if mutual else 0
            share = 0.5 if mutual else one_way
            rounded[0] = share * (np.float64(given[i * k + c]) + given[j * k + column] * mutual)
            kept = rounded[0] > 0
            out[i * k + c] = (column if mutual else _ONE_WAY) if kept else _ABSENT
            size += kept
            entries[found] = (i - start) * k + c
            found += kept & (not mutual)
        pointer(sizes)[i] = size
    return found


@kernel
def _copy_own(
    start: int,
    stop: int,
    indices: Array,
    given: Array,
    one_way: float,
    answers: Array,
    cursor: Array,
    to: Array,
    weights: Array,
) -> None:
    """``answers``: per entry, the column in which its neighbour lists it back, if it does."""
    simd.keep_loops_rolled()
    k, stride = given.shape[1], indices.shape[1]
    lists, values, columns = pointer(indices), pointer(given), pointer(answers)
    for i in range(start, stop):
        at, ahead = pointer(cursor)[i], min(i + _AHEAD, stop - 1)
        for c in range(k):
            simd.prefetch(values, lists[ahead * stride + c] * k + columns[ahead * k + c])
            j, column = lists[i * stride + c], columns[i * k + c]
            if column != _ABSENT:
                mutual = column >= 0
                other = np.float64(values[j * k + max(column, 0)]) if mutual else 0.0
                pointer(to)[at] = j
                pointer(weights)[at] = (0.5 if mutual else one_way) * (values[i * k + c] + other)
                at += 1
        pointer(cursor)[i] = at


@kernel
def _add_reversed(
    start: int,
    unanswered: Array,
    indices: Array,
    given: Array,
    one_way: float,
    cursor: Array,
    to: Array,
    weights: Array,
) -> None:
    """Advances each vertex's cursor by the edges that it gains; writes them if there is room."""
    simd.keep_loops_rolled()
    k, stride, cursors = given.shape[1], indices.shape[1], pointer(cursor)
    for at in range(unanswered.size):
        entry = pointer(unanswered)[at]
        i = start + np.uint32(entry) // np.uint32(k)
        j = pointer(indices)[start * k + entry + i * (stride - k)]
        if to.size:
            pointer(to)[cursors[j]] = i
            pointer(weights)[cursors[j]] = one_way * np.float64(pointer(given)[start * k + entry])
        cursors[j] += 1


def symmetrize(indices: Array, weights: Array, one_way: float) -> Graph:
    n, k = weights.shape
    if k > _SCAN_WIDTH:
        ranking = np.argsort(indices[:, :k], axis=1)
        indices, weights = (np.take_along_axis(a, ranking, 1) for a in (indices, weights))
    if indices.size < 16:  # one vector
        indices = np.pad(indices, [(0, 0), (0, 16)], constant_values=-1)
    chunk, lists = max(1, _CHUNK_ENTRIES // max(k, 1)), (indices, weights, float(one_way))
    answers, indptr = np.empty((n, k), np.int8 if k < 128 else np.int32), np.zeros(n + 1, np.int64)
    sizes, edges = indptr[1:], (np.empty(0, np.int32), np.empty(0, weights.dtype))

    def pair_up(start: int, stop: int) -> tuple[int, Array]:
        entries = np.empty((stop - start) * k + 1, np.int32)
        found = _pair_up(start, stop, *lists, answers, sizes, entries, np.empty(1, weights.dtype))
        return start, entries[:found].copy()

    unanswered = run_chunks(pair_up, n, chunk)
    for entries in unanswered:
        _add_reversed(*entries, *lists, sizes, *edges)
    np.cumsum(sizes, out=sizes)
    edges = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], weights.dtype)
    cursor = indptr[:-1].copy()
    run_chunks(_copy_own, n, chunk, *lists, answers, cursor, *edges)
    for entries in unanswered:
        _add_reversed(*entries, *lists, cursor, *edges)
    return Graph(indptr, *edges)
