"""Search in k-means cells: prune by planes and balls, filter by integer products, rank exactly.

A block of queries visits the cells nearest to its home first. A tile gives an interval around each
squared distance. The k-th least upper end is the query's limit; only points whose lower end is
within the final limit get direct differences.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Cells, Neighbors
from gpuclust.backends.cpu import products, pruning, selection, simd
from gpuclust.backends.cpu.panels import PANEL
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.products import ROWS
from gpuclust.backends.cpu.selection import Labels, squared_distance
from gpuclust.backends.cpu.simd import load16, offset, pointer
from gpuclust.jit import helper, inline, kernel


class _Lists(NamedTuple):
    """The candidates of a block's queries."""

    labels: np.ndarray  # int32 (b,)
    bounds: np.ndarray  # float64 (b, k + 8): see `selection.tighten`
    limits: np.ndarray  # float64 (b,): no neighbour is farther than this, squared
    counts: np.ndarray  # int64 (b,): candidates waiting
    lowers: np.ndarray  # float64 (b, capacity): their lower ends
    waiting: np.ndarray  # int32 (b, capacity): their positions
    heaps: np.ndarray  # float64 (b, k)
    tags: np.ndarray  # int64 (b, k)
    indices: np.ndarray  # int32 (b, k)


def _new_lists(labels: np.ndarray, k: int) -> _Lists:
    n, capacity = len(labels), 2 * k + 4 * PANEL
    return _Lists(
        labels=labels,
        bounds=np.empty((n, k + 8)),
        limits=np.full(n, np.inf),
        counts=np.zeros(n, np.int64),
        lowers=np.empty((n, capacity)),
        waiting=np.empty((n, capacity), np.int32),
        heaps=np.empty((n, k)),
        tags=np.empty((n, k), np.int64),
        indices=np.empty((n, k), np.int32),
    )


@helper
def _rank_waiting(lists: Any, q: int, queries: Any, points: Any, order: Any, spare: Any) -> None:
    """Drop a query's candidates that are past its limit; rank the rest unless at most ``spare``."""
    k, capacity, d = lists.heaps.shape[1], lists.waiting.shape[1], points.shape[1]
    lowers = offset(pointer(lists.lowers), q * capacity)
    waiting = offset(pointer(lists.waiting), q * capacity)
    limit, count = lists.limits[q], 0
    for i in range(lists.counts[q]):
        lower = lowers[i]
        lowers[count], waiting[count] = lower, waiting[i]
        count += lower <= limit
    if count > spare:
        heap, tags = offset(pointer(lists.heaps), q * k), offset(pointer(lists.tags), q * k)
        query = offset(pointer(queries), q * queries.shape[1])
        for i in range(count):  # apart from the offers, so that the reads overlap
            lowers[i] = squared_distance(query, offset(pointer(points), waiting[i] * d), d)
        for i in range(count):
            tag = selection.tag_of(pointer(order), np.int64(waiting[i]))
            selection.offer(heap, tags, k, lowers[i], tag)
        lists.limits[q], count = min(limit, heap[0]), 0
    lists.counts[q] = count


@inline
def _visit(
    block: Any, lists: Any, first: int, used: int, cells: Any, cell: int, labels: Any
) -> None:
    """Pass ``used`` active queries, from ``first`` on, over all panels of a cell."""
    panels, tile, active = cells.bounds, block.tile, offset(pointer(block.active), first)
    k, capacity = lists.heaps.shape[1], lists.waiting.shape[1]
    limits, counts, lengths = pointer(lists.limits), pointer(lists.counts), pointer(panels.lengths)
    radius = panels.radii[cell]
    area = radius * radius
    products.load_queries(tile, block, first, used, panels, cell)
    for row in range(used):
        products.set_limit(tile, row, limits[active[row]], area)

    panel, stop = panels.firsts[cell], panels.firsts[cell + 1]
    origin = cells.starts[cell] - panel * PANEL
    while True:
        panel = products.next_hit(tile, panels, panel, stop)
        if panel == stop:
            return
        start, rows = origin + panel * PANEL, products.rows_hit(tile)
        while rows:
            row = simd.first_lane(rows)
            rows &= rows - 1
            q, span = active[row], pointer(tile.spans)[row]
            hits = products.lanes_hit(tile, row)
            hits &= simd.lanes_unequal(load16(labels, start), pointer(lists.labels)[q])
            bounds = offset(pointer(lists.bounds), q * (k + 8))
            while hits:
                lane = simd.first_lane(hits)
                hits &= hits - 1
                lower = products.lower_end(tile, row, lane, area)
                length = radius * lengths[(2 * panel + 1) * PANEL + lane]
                selection.tighten(bounds, k, lower + span + 2 * panels.error * length * length)
                pointer(lists.lowers)[q * capacity + counts[q]] = lower
                pointer(lists.waiting)[q * capacity + counts[q]] = start + lane
                counts[q] += 1
            limits[q] = min(limits[q], bounds[0])
            if counts[q] + PANEL > capacity:
                _rank_waiting(lists, q, block.queries, cells.points, cells.order, capacity // 2)
            products.set_limit(tile, row, limits[q], area)
        panel += 1


@kernel
def _search_block(
    block: Any, lists: Any, cells: Any, labels: Any, label_ranges: Any, route: Any, max_visits: int
) -> int:
    """Fill the heaps and indices with sorted lists; gives the pairs that tiles covered."""
    (n, k), panels = lists.heaps.shape, cells.bounds
    for q in range(n):
        selection.clear(offset(pointer(lists.heaps), q * k), offset(pointer(lists.tags), q * k), k)
        selection.clear_bounds(offset(pointer(lists.bounds), q * (k + 8)), k)
    farthest, pairs = np.inf, 0
    for cell in route:
        if farthest < np.inf:
            if max_visits == 0:
                break
            max_visits -= 1
        if pruning.out_of_reach(block.gaps[cell], panels.leaks[cell], farthest):
            continue
        # The ends are swapped: that bars a label only if it is the cell's only one.
        low, high = np.int64(label_ranges[1, cell]), np.int64(label_ranges[0, cell])
        count = pruning.choose_active(
            block, panels, np.int64(cell), pointer(lists.labels), low, high
        )
        for first in range(0, count, ROWS):
            _visit(block, lists, first, min(ROWS, count - first), cells, cell, pointer(labels))
        if count:
            pairs += count * (cells.starts[cell + 1] - cells.starts[cell])
            for i in range(count):
                q = pointer(block.active)[i]
                pointer(block.reaches)[q] = pruning.reach_of(pointer(lists.limits)[q])
            farthest = pruning.farthest_reach(block)
    for q in range(n):
        _rank_waiting(lists, q, block.queries, cells.points, cells.order, np.int64(0))
        heap, tags = offset(pointer(lists.heaps), q * k), offset(pointer(lists.tags), q * k)
        selection.drain(heap, tags, k, offset(pointer(lists.indices), q * k))
    return pairs


def search_panels(
    cells: Cells,
    queries: np.ndarray | None,
    labels: Labels,
    max_visits: int | None,
    out: Neighbors,
    report: bool = True,
) -> int:
    """Fill ``out`` with the lists of ``queries`` or of the points; gives the pairs filtered."""
    k, sources = out.squared.shape[1], cells.points if queries is None else queries
    blocks = pruning.split_by_home(cells, queries, k)
    point_labels = labels.points[: len(cells.order)]
    label_ranges = np.stack(
        [f.reduceat(point_labels, cells.starts[:-1]) for f in (np.minimum, np.maximum)]
    )
    visits = len(cells.starts) if max_visits is None else int(max_visits)

    def search_block(number: int, _: int) -> int:
        home, mine = blocks[number]
        block = pruning.new_block(sources[mine], cells.bounds, home)
        lists, route = _new_lists(labels.queries[mine], k), np.argsort(block.gaps, kind="stable")
        pairs = _search_block(block, lists, cells, labels.points, label_ranges, route, visits)
        out.squared[mine], out.indices[mine] = lists.heaps, lists.indices
        return pairs

    return sum(run_chunks(search_block, len(blocks), 1, report=report))
