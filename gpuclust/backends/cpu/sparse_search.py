"""Search among CSR rows: postings of the rarer columns filter, and direct differences rank."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Cells, Neighbors
from gpuclust.backends.cpu import selection
from gpuclust.backends.cpu.graphs import row_sums
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.selection import Labels
from gpuclust.backends.cpu.simd import offset, pointer
from gpuclust.backends.cpu.vectors import count_labels
from gpuclust.backends.postings import LEVELS, SKIPPED_SHARE, index_rows, rounding_error
from gpuclust.jit import helper, inline, kernel

_WINDOW = 4096
_CHUNK_PAIRS = 1 << 24
_UNDERFLOW = 1e-300


class _Room(NamedTuple):
    """What a thread needs for one query."""

    dots: np.ndarray  # float64 (_WINDOW,): twice the products so far; zero between windows
    heads: np.ndarray  # float64 (LEVELS + 1,): twice the query's; the last is its whole length
    spans: np.ndarray  # int64 (entries, 2): each entry's postings in the last window that read any
    waiting: np.ndarray  # int32 (_WINDOW + 1,): slots that the window's bound lets through
    waiting_dots: np.ndarray  # float64 (_WINDOW + 1,)
    tags: np.ndarray  # int64 (k,)


def _parts(matrix: Any) -> tuple[np.ndarray, ...]:
    """Offsets, indices and values in one set of dtypes, so that there is one compilation."""
    kinds = ((matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float64))
    return tuple(np.require(array, dtype, ["C", "W"]) for array, dtype in kinds)


@helper
def _merged_distance(left: Any, row: int, right: Any, other: Any) -> float:
    """Direct differences over the union of two rows' columns, in column order."""
    i, i_stop, j, j_stop = left[0][row], left[0][row + 1], right[0][other], right[0][other + 1]
    result = 0.0
    while i < i_stop and j < j_stop:
        a, b = left[1][i], right[1][j]
        gap = left[2][i] * (a <= b) - right[2][j] * (b <= a)  # a branch would be unpredictable
        result += gap * gap
        i, j = i + (a <= b), j + (b <= a)
    for entry in range(i, i_stop):
        result += left[2][entry] * left[2][entry]
    for entry in range(j, j_stop):
        result += right[2][entry] * right[2][entry]
    return result


@inline
def _begin(room: Any, columns: Any, values: Any, count: int, index: Any) -> float:
    """Set the heads and the spans for a query; gives its squared length."""
    heads, spans, square = pointer(room.heads), pointer(room.spans), 0.0
    for level in range(LEVELS + 1):
        heads[level] = 0.0
    for i in range(count):
        heads[pointer(index.levels)[columns[i]]] += values[i] * values[i]
        spans[2 * i + 1] = pointer(index.starts)[columns[i]]
    for level in range(LEVELS + 1):
        square += heads[level]
        heads[level] = 2 * (np.sqrt(square) + np.sqrt(_UNDERFLOW))
    return square


@inline
def _add_postings(
    room: Any, columns: Any, values: Any, count: int, index: Any, first: int, level: int
) -> None:
    """Sum the window's products in the columns outside the heads of a level."""
    slots, posted, spans = pointer(index.slots), pointer(index.values), pointer(room.spans)
    dots = offset(pointer(room.dots), -first)
    for i in range(count):
        at, end = spans[2 * i + 1], pointer(index.starts)[columns[i] + 1]
        if pointer(index.levels)[columns[i]] <= level:
            spans[2 * i] = at
            continue
        high = end if at < end and slots[at] < first else at
        while at < high:  # past the windows that skipped this column
            middle = (at + high) >> 1
            at, high = (middle + 1, high) if slots[middle] < first else (at, middle)
        spans[2 * i], twice = at, 2 * values[i]
        while at < end and slots[at] < first + _WINDOW:
            dots[slots[at]] += twice * posted[at]
            at += 1
        spans[2 * i + 1] = at


@inline
def _collect(room: Any, count: int, index: Any, first: int, cut: float) -> int:
    """List the slots whose sums may reach ``cut``, and clear the window."""
    dots, spans = offset(pointer(room.dots), -first), pointer(room.spans)
    waiting, sums, found = pointer(room.waiting), pointer(room.waiting_dots), 0
    if cut > 0:  # only points in the postings can
        for i in range(count):
            for at in range(spans[2 * i], spans[2 * i + 1]):
                slot = pointer(index.slots)[at]
                waiting[found], sums[found] = slot, dots[slot]
                found += not dots[slot] < cut
                dots[slot] = 0.0
        return found
    for slot in range(first, min(first + _WINDOW, len(index.positions))):
        waiting[found], sums[found], dots[slot] = slot, dots[slot], 0.0
        found += 1
    return found


@kernel
def _search_rows(
    span: Any, queries: Any, points: Any, index: Any, error: float, seen: Any, room: Any, out: Any
) -> None:
    (order, labels), k, tags = seen, out.squared.shape[1], pointer(room.tags)
    query = pointer(queries[0]), pointer(queries[1]), pointer(queries[2])
    point = pointer(points[0]), pointer(points[1]), pointer(points[2])
    n, n_windows, own_heads = len(order), len(index.least_squares), pointer(room.heads)
    for row in range(span[0], span[1]):
        columns, values = offset(query[1], query[0][row]), offset(query[2], query[0][row])
        count, heap = query[0][row + 1] - query[0][row], offset(pointer(out.squared), row * k)
        square = _begin(room, columns, values, count, index)
        selection.clear(heap, tags, k)
        for window in range(n_windows):
            # Twice a neighbour's dot product is at least this.
            needed = (1 - error) * (square + index.least_squares[window]) - _UNDERFLOW - heap[0]
            longest, level = offset(pointer(index.longest_heads), window), 0
            for higher in range(1, LEVELS):
                level += own_heads[higher] * longest[higher * n_windows] < SKIPPED_SHARE * needed
            _add_postings(room, columns, values, count, index, window * _WINDOW, level)
            cut = needed - own_heads[level] * longest[level * n_windows]
            for i in range(_collect(room, count, index, window * _WINDOW, cut)):
                slot = pointer(room.waiting)[i]
                lower = (1 - error) * (square + pointer(index.squares)[slot]) - _UNDERFLOW
                lower -= own_heads[level] * pointer(index.heads)[level * n + slot]
                if not lower - pointer(room.waiting_dots)[i] > heap[0]:  # an overflow's NaN passes
                    position = np.int64(pointer(index.positions)[slot])
                    if pointer(labels.points)[position] != pointer(labels.queries)[row]:
                        squared = _merged_distance(query, row, point, position)
                        tag = selection.tag_of(pointer(order), position)
                        selection.offer(heap, tags, k, squared, tag)
        selection.drain(heap, tags, k, offset(pointer(out.indices), row * k))


def search_sparse(cells: Cells, queries: Any, labels: Labels, out: Neighbors) -> None:
    """Fill ``out`` with the lists of CSR ``queries``, or of the points themselves."""
    (n_queries, k), rows = out.squared.shape, cells.points.astype(np.float64, copy=False)
    index = index_rows(
        np, rows, _WINDOW, count_labels, row_sums, lambda matrix: _parts(matrix.tocsc())[1:]
    )
    points = _parts(rows)
    sources = points if queries is None else _parts(queries)
    longest = int(np.diff(sources[0]).max())
    error = rounding_error(rows, rows if queries is None else queries)

    def search_rows(*span: int) -> None:
        room = _Room(
            *(np.zeros(_WINDOW), np.empty(LEVELS + 1), np.empty((longest, 2), np.int64)),
            *(np.empty(_WINDOW + 1, np.int32), np.empty(_WINDOW + 1), np.empty(k, np.int64)),
        )
        _search_rows(span, sources, points, index, error, (cells.order, labels), room, out)

    chunk = max(1, _CHUNK_PAIRS // (rows.shape[0] + rows.nnz // 16))
    run_chunks(search_rows, n_queries, chunk, report=True)
