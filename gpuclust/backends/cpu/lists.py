"""Passes over neighbour lists: reverse counts, weights, and the graph that they span."""

import numpy as np

from gpuclust.backends.base import Array, Graph, Neighbors
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.simd import pointer
from gpuclust.jit import kernel

_CHUNK_ENTRIES = 1 << 17
_ONE_WAY, _ABSENT = -1, -2
_SCAN_WIDTH = 48  # longer lists are sorted, and bisected down to this length


@kernel
def _count_listings(indices: Array, k: int, counts: Array, first: Array) -> None:
    for i in range(len(indices)):
        for c in range(k):
            j = indices[i, c]
            if j >= 0:
                counts[j] += 1
                first[j] = min(first[j], c)


def reverse_counts(indices: Array, k: int) -> tuple[Array, Array]:
    counts, first = np.zeros(len(indices), np.int32), np.full(len(indices), k, np.int32)
    _count_listings(indices, k, counts, first)
    return counts, first


@kernel
def _log_weights(
    start: int, stop: int, squared: Array, indices: Array, terms: Array, least: float, out: Array
) -> None:
    """``terms`` holds each vertex's inverse reach and the log of its factor."""
    for i in range(start, stop):
        for c in range(out.shape[1]):
            j = np.uint32(max(indices[i, c], 0))
            exponent = max(-squared[i, c] * terms[i, 0] * terms[j, 0], least)
            out[i, c] = exponent + (terms[i, 1] + terms[j, 1]) if indices[i, c] >= 0 else -np.inf


def gaussian_weights(
    neighbors: Neighbors, k: int, reach: Array, factor: Array, floor: float
) -> Array:
    out = np.empty((len(reach), k), np.float32)
    terms = np.empty((len(reach), 2))
    np.divide(1, reach, out=terms[:, 0])
    np.log(factor, out=terms[:, 1])

    def weigh(start: int, stop: int) -> None:
        _log_weights(start, stop, *neighbors, terms, np.log(floor), out)
        np.exp(out[start:stop], out=out[start:stop])  # NumPy's is vectorised; Numba's is not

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
) -> int:
    """Fills in `_copy_own`'s ``answers``, and lists the entries whose reverse must be added."""
    k, stride, found = weights.shape[1], indices.shape[1], 0
    lists, given, out = pointer(indices), pointer(weights), pointer(answers)
    entries, rounded = pointer(unanswered), np.empty(1, weights.dtype)
    for i in range(start, stop):
        size = 0
        for c in range(k):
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
            hits = 0  # bit p is set where column low + p of the list of j holds i
            for p in range(0, high - low, 16):
                at = j * stride + low + p
                base = min(at, indices.size - 16)  # the last lists must not read past the end
                equal = ~simd.lanes_unequal(simd.load16(lists, base), i) & 0xFFFF
                hits |= equal >> (at - base) << p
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
        sizes[i] = size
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
    for i in range(start, stop):
        at = np.uint64(cursor[i])
        for c in range(given.shape[1]):
            column = np.int64(answers[i, c])
            if column != _ABSENT:
                j = np.uint32(indices[i, c])
                mutual = column >= 0
                other = given[j, column] if mutual else 0.0
                to[at] = j
                weights[at] = (0.5 if mutual else one_way) * (np.float64(given[i, c]) + other)
                at += np.uint64(1)
        cursor[i] = at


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
    k = np.uint32(given.shape[1])
    for entry in unanswered:
        i, c = start + np.uint32(entry) // k, np.uint32(entry) % k
        j = np.uint32(indices[i, c])
        if len(to):
            to[cursor[j]], weights[cursor[j]] = i, one_way * np.float64(given[i, c])
        cursor[j] += 1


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
        return start, entries[: _pair_up(start, stop, *lists, answers, sizes, entries)].copy()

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
