"""Shortlists from 8-bit products within overlapping cells, and their exact ranking.

A piece of work is a slab of one cell's members, packed into panels, and a run of its visitors.
A shortlist is the least keys of a set, so the order in which threads offer them does not matter.
Where the visitors are the members, a pair's product is made once and serves both of its lists.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import NO_CANDIDATE, Array, Cells, Codes, Members, Neighbors
from gpuclust.backends.cpu import selection, simd
from gpuclust.backends.cpu.byte_products import PANEL, ROWS, multiply_panels, panel_bias
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.simd import load8, load16, offset, pointer
from gpuclust.jit import inline, kernel

_SLAB = 1024  # members
_SLAB_BYTES = 3 << 17  # their panels stay in the second-level cache
_RUN = 340 * ROWS  # visitors, enough to repay the packing
_AHEAD = 2 * ROWS  # entries from the row that is read to the one that is prefetched
_RANKED_AHEAD = 4096  # bytes of candidates that are prefetched
_MOST_BOUNDED = 2 * PANEL - 4  # the deepest list for which two scores from each lane give a bound
_CHUNK_TERMS = 1 << 30


class _Slab(NamedTuple):
    """One thread's room for some members of a cell."""

    panels: np.ndarray  # int32 (size / PANEL, words, PANEL)
    steps: np.ndarray  # float32 (size,)
    squares: np.ndarray  # float32 (size,): NaN in the unused lanes of the last panel
    limits: np.ndarray  # float32 (size,): no greater score can enter a member's own list
    products: np.ndarray  # int32 (ROWS, size)
    scores: np.ndarray  # float32 (size + 2 PANEL,): one visitor's squared distances, and room
    bits: np.ndarray  # the same memory as int32
    keys: np.ndarray  # int64: that visitor's shortlist, padded to whole vectors


def _new_slab(size: int, words: int, depth: int) -> _Slab:
    ends = list(accumulate([0, words * size, size, size, size, ROWS * size, size + 2 * PANEL]))
    memory = simd.aligned(ends[-1], np.int32)
    panels, *singles, products, bits = (memory[low:high] for low, high in pairwise(ends))
    steps, squares, limits, scores = (part.view(np.float32) for part in (*singles, bits))
    keys = simd.aligned(depth + 8, np.int64)
    return _Slab(panels, steps, squares, limits, products, scores, bits, keys)


@kernel
def _list_members(homes: Array, starts: Array, points: Array) -> None:
    n, width = homes.shape
    cells, cursors = pointer(homes), offset(pointer(starts), 2)
    last = n * width - 1
    for entry in range(n * width):
        simd.prefetch(cursors, cells[min(entry + 4 * _AHEAD, last)])
        cursors[cells[entry]] += cells[entry] >= 0
    for cell in range(len(starts) - 2):
        cursors[cell] += cursors[cell - 1]
    for i in range(n):
        for entry in range(i * width, (i + 1) * width):
            simd.prefetch(cursors, cells[min(entry + 4 * _AHEAD, last)] - 1)
            simd.prefetch(pointer(points), cursors[cells[min(entry + 2 * _AHEAD, last)] - 1])
            if cells[entry] >= 0:
                pointer(points)[cursors[cells[entry] - 1]] = i
                cursors[cells[entry] - 1] += 1


def list_members(homes: Array, n_cells: int) -> Members:
    starts, points = np.zeros(n_cells + 2, np.int64), np.empty(homes.size, np.int32)
    _list_members(homes, starts, points)
    return Members(starts[:-1], points[: starts[-1]])


@inline
def _prefetch_code(codes: Any, row: Any) -> None:
    words = codes.words.shape[1]
    simd.prefetch(pointer(codes.terms), 3 * np.int64(row))
    for j in range(0, words, PANEL):
        simd.prefetch(pointer(codes.words), row * words + j)


@inline
def _pack(slab: Any, points: Any, members: Any, count: int, left: int) -> None:
    """``left`` counts the entries of ``members``, those of later cells included."""
    words, terms = points.words.shape[1], pointer(points.terms)
    flip = np.int32(panel_bias() * 0x01010101)
    for i in range(count):
        _prefetch_code(points, members[min(i + _AHEAD, left - 1)])
        point = np.int64(members[i])
        row = offset(pointer(points.words), point * words)
        lane = offset(pointer(slab.panels), (i & -PANEL) * words + (i & PANEL - 1))
        for j in range(0, words, 4):
            for c in range(4):
                lane[(j + c) * PANEL] = row[j + c] ^ flip
        pointer(slab.steps)[i], pointer(slab.squares)[i] = terms[3 * point], terms[3 * point + 1]
        pointer(slab.limits)[i] = np.inf
    for i in range(count, count + -count % PANEL):
        pointer(slab.squares)[i] = np.nan


@inline
def _insert(keys: Any, depth: int, key: int) -> None:
    """Put a key into a rising list, unless it is there. No branch depends on the keys."""
    unequal = 0xFF
    for i in range(0, depth, 8):
        unequal &= simd.lanes_unequal(load8(keys, i), key)
    key = key if unequal == 0xFF else NO_CANDIDATE
    before = simd.full_like(load8(keys, 0), 0)
    for i in range(0, depth, 8):
        own = load8(keys, i)
        simd.store(keys, i, simd.least(own, simd.greatest(simd.shift_up(before, own), key)))
        before = own


@inline
def _dots(products: Any, first: int, terms: Any) -> Any:
    """A panel's products with the visitor that has ``terms``, without the panels' bias."""
    excess = np.int32(panel_bias() * np.int64(terms[2]))
    return simd.to_single(simd.subtract(load16(products, first), excess))


@inline
def _squared(dots: Any, query_steps: Any, point_steps: Any, squares: Any) -> Any:
    """Its bits depend on which side is the query, and a list must meet a point with one key."""
    scaled = simd.multiply(dots, point_steps)
    return simd.greatest(0, simd.multiply_add(scaled, simd.multiply(query_steps, -2), squares))


@inline
def _score(slab: Any, products: Any, terms: Any, count: int) -> tuple[Any, Any]:
    """Fill ``slab.scores`` for the visitor with ``terms``; gives the least two of each lane."""
    scores, own = pointer(slab.scores), (terms[0], terms[1], terms[2])
    least = second = simd.full_like(load16(scores, 0), np.inf)
    step = simd.full_like(least, own[0])
    for j in range(0, count, PANEL):
        squares = simd.add(load16(pointer(slab.squares), j), own[1])
        score = _squared(_dots(products, j, own), step, load16(pointer(slab.steps), j), squares)
        simd.store(scores, j, score)
        second = simd.least(simd.greatest(least, score), second)  # in this order NaN is passed over
        least = simd.least(score, least)
    return least, second


@inline
def _bound(room: Any, least: Any, second: Any, depth: int) -> float:
    """The ``depth``-th least of two vectors of scores. No greater one can enter a list."""
    simd.store(room, 0, least)
    simd.store(room, PANEL, second)
    greater = greater_second = simd.full_like(least, 0)
    for j in range(2 * PANEL):
        greater = simd.add(greater, simd.if_less(least, room[j], 1, 0))
        greater_second = simd.add(greater_second, simd.if_less(second, room[j], 1, 0))
    least = simd.if_less(2 * PANEL - depth, greater, np.inf, least)
    second = simd.if_less(2 * PANEL - depth, greater_second, np.inf, second)
    return simd.lowest(simd.least(least, second))


@inline
def _limit(key: int) -> Any:
    """The squared distance in a key, or infinity for an empty place."""
    return np.int32(min(key >> 32, 0x7F800000)).view(np.float32)


@inline
def _select(slab: Any, members: Any, count: int, limit: float, own: Any, depth: int) -> None:
    """Offer the members whose scores are within ``limit`` to the list ``own``."""
    keys, scores = pointer(slab.keys), pointer(slab.scores)
    simd.store(keys, depth - 1 & -8, simd.full_like(load8(keys, 0), NO_CANDIDATE))
    for j in range(depth):
        keys[j] = own[j]
    for first in range(0, count, 4 * PANEL):
        hits, limit = 0, min(limit, _limit(keys[depth - 1]))
        for j in range(first, min(first + 4 * PANEL, count), PANEL):
            hits |= simd.lanes_at_most(load16(scores, j), limit) << (j - first)
        while hits:
            j = first + simd.first_lane(hits)
            hits &= hits - 1
            _insert(keys, depth, np.int64(pointer(slab.bits)[j]) << 32 | members[j])
    for j in range(depth):
        own[j] = keys[j]


@inline
def _offer(out: Any, query: int, key: Any) -> Any:
    """Offer one key to the list of ``query``; gives that list's limit.

    It works in place: for one key, the padded copy that `_insert` needs costs more than it saves.
    """
    lists, locks = out
    last = lists.shape[1] - 1
    own = offset(pointer(lists), query * (last + 1))
    while not simd.try_lock(pointer(locks), query):
        pass
    place = 0
    for j in range(last + 1):
        place += own[j] < key
    if place <= last and own[place] != key:
        for j in range(last, place, -1):
            own[j] = own[j - 1]
        own[place] = key
    limit = _limit(own[last])
    simd.unlock(pointer(locks), query)
    return limit


@inline
def _mirror(
    slab: Any, products: Any, terms: Any, visitor: Any, members: Any, count: int, out: Any
) -> None:
    """Offer the visitor with ``terms`` to the members' own lists."""
    limits, own = pointer(slab.limits), (terms[0], terms[1], terms[2])
    for j in range(0, count, PANEL):
        squares = simd.add(load16(pointer(slab.squares), j), own[1])
        score = _squared(_dots(products, j, own), load16(pointer(slab.steps), j), own[0], squares)
        hits = simd.lanes_at_most(score, load16(limits, j))
        if hits:
            simd.store(pointer(slab.scores), j, score)
        while hits:
            i = j + simd.first_lane(hits)
            hits &= hits - 1
            limits[i] = _offer(out, members[i], np.int64(pointer(slab.bits)[i]) << 32 | visitor)


@inline
def _visit(slab: Any, queries: Any, run: Any, members: Any, held: int, out: Any) -> None:
    """``run`` is the visitors, their count, that with the visitors of later cells, and a place.

    Unless that is -1, the visitors are the members from there on, and skip those after them.
    """
    (visitors, n, left, place), (lists, locks) = run, out
    words, depth, size = queries.words.shape[1], lists.shape[1], len(slab.steps)
    codes, products = pointer(queries.words), pointer(slab.products)
    for first in range(0, n, ROWS):
        rows = (
            offset(codes, visitors[first] * words),
            offset(codes, visitors[min(first + 1, n - 1)] * words),
            offset(codes, visitors[min(first + 2, n - 1)] * words),
            offset(codes, visitors[min(first + 3, n - 1)] * words),
            offset(codes, visitors[min(first + 4, n - 1)] * words),
            offset(codes, visitors[min(first + 5, n - 1)] * words),
        )
        count = held if place < 0 else min(held, place + first + ROWS + PANEL - 1 & -PANEL)
        multiply_panels(rows, pointer(slab.panels), -(-count // PANEL), words, products, size)
        for row in range(min(ROWS, n - first)):
            ahead = visitors[min(first + row + _AHEAD, left - 1)]
            _prefetch_code(queries, ahead)
            simd.prefetch(pointer(locks), ahead)
            for j in range(0, depth + 7, 8):
                simd.prefetch(pointer(lists), ahead * depth + min(j, depth - 1))
            query = np.int64(visitors[first + row])
            own, dots = offset(pointer(lists), query * depth), offset(products, row * size)
            terms = offset(pointer(queries.terms), 3 * query)
            if place >= 0:
                _mirror(slab, dots, terms, query, members, count, out)
            least, second = _score(slab, dots, terms, count)
            limit = _limit(own[depth - 1])  # it only falls, so it may be read without the lock
            if not simd.lanes_at_most(least, limit):
                continue
            if depth <= _MOST_BOUNDED and simd.lanes_at_most(second, limit) & 0xF == 0xF:
                limit = min(limit, _bound(offset(pointer(slab.scores), size), least, second, depth))
            while not simd.try_lock(pointer(locks), query):
                pass
            _select(slab, members, count, limit, own, depth)
            simd.unlock(pointer(locks), query)


@kernel
def _scan(
    task: Any, mutual: bool, visits: Any, queries: Any, held: Any, points: Any, slab: Any, out: Any
) -> None:
    """Scan a range of cells; of their pieces, every ``part[1]``-th from ``part[0]`` on."""
    (cells, part), size, piece = task, len(slab.steps), 0
    for cell in range(cells[0], cells[1]):
        for low in range(held.starts[cell], held.starts[cell + 1], size):
            members = offset(pointer(held.points), low)
            count, packed = min(size, held.starts[cell + 1] - low), False
            for first in range(
                low if mutual else visits.starts[cell], visits.starts[cell + 1], _RUN
            ):
                piece += 1
                if piece % part[1] == part[0]:
                    if not packed:
                        _pack(slab, points, members, count, len(held.points) - low)
                    n, packed = min(_RUN, visits.starts[cell + 1] - first), True
                    left, place = len(visits.points) - first, first - low if mutual else -1
                    run = offset(pointer(visits.points), first), n, left, place
                    _visit(slab, queries, run, members, count, out)


def _tasks(terms: np.ndarray) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """Ranges of cells with about equal work, and the parts into which heavy ones are split."""
    totals = np.append(0, np.cumsum(terms))
    share = min(_CHUNK_TERMS, max(totals[-1] / 32, _CHUNK_TERMS / 32))
    cuts = np.unique(
        np.searchsorted(totals, np.append(np.arange(0, totals[-1], share), totals[-1]))
    )
    parts = np.maximum(np.diff(totals[cuts]) // share, 1).astype(int).tolist()
    return [
        ((low, high), (part, count))
        for low, high, count in zip(cuts[:-1].tolist(), cuts[1:].tolist(), parts, strict=True)
        for part in range(count)
    ]


def scan_cells(
    queries: Codes, visits: Array, points: Codes, members: Members, shortlists: Array
) -> None:
    (n, depth), words = shortlists.shape, points.words.shape[1]
    visitors = list_members(visits, len(members.starts) - 1)
    size = min(_SLAB, max(1, _SLAB_BYTES // (16 * PANEL * words)) * 4 * PANEL)
    # Selecting and packing cost about as much as 64 more columns and 128 more members.
    tasks = _tasks(np.diff(visitors.starts) * (np.diff(members.starts) + 128.0) * (4 * words + 64))
    out = shortlists, np.zeros(n, np.int32)
    mutual = queries is points and all(map(np.array_equal, visitors, members))

    def scan(number: int, _: int) -> None:
        slab = _new_slab(size, words, depth)
        _scan(tasks[number], mutual, visitors, queries, members, points, slab, out)

    run_chunks(scan, len(tasks), 1)


@kernel
def _rank(
    start: int, stop: int, queries: Any, own: bool, cells: Any, lists: Any, room: Any, out: Any
) -> None:
    d, k, depth = queries.shape[1], out.squared.shape[1], lists.shape[1]
    points, order, tags = pointer(cells[0]), pointer(cells[1]), pointer(room)
    lead = 2 + _RANKED_AHEAD // (d * queries.itemsize + simd.LINE)
    for i in range(start, stop):
        heap, keys = offset(pointer(out.squared), i * k), offset(pointer(lists), i * depth)
        query, last = offset(pointer(queries), i * d), (len(lists) - i) * depth - 1
        selection.clear(heap, tags, k)
        for j in range(depth):
            ahead = np.int64(np.int32(keys[min(j + lead, last)]))
            simd.prefetch(order, ahead)
            for column in range(0, d, simd.LINE // queries.itemsize):
                simd.prefetch(points, ahead * d + column)
            point = np.int64(np.int32(keys[j]))
            if point >= 0 and not (own and point == i):
                squared = selection.squared_distance(query, offset(points, point * d), d)
                selection.offer(heap, tags, k, squared, selection.tag_of(order, point))
        selection.drain(heap, tags, k, offset(pointer(out.indices), i * k))


def rank_candidates(cells: Cells, k: int, queries: Array | None, shortlists: Array) -> Neighbors:
    (n, depth), rows = shortlists.shape, cells.points if queries is None else queries
    out = Neighbors(np.empty((n, k)), np.empty((n, k), np.int32))

    def rank(start: int, stop: int) -> None:
        stored, tags = (cells.points, cells.order), np.empty(k, np.int64)
        _rank(start, stop, rows, queries is None, stored, shortlists, tags, out)

    run_chunks(rank, n, max(1, (1 << 23) // (depth * (rows.shape[1] + 32))))
    return out
