"""The lists of all points in k-means cells, filtering each pair once where `tiles` does it twice.

A short search gives each point a limit that its neighbours are within. A pair that either point
wants is within the greater of their limits. So a point meets only those with a lesser limit, which
new panels put first in each cell, and a close pair is offered to both lists.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Cells, Neighbors
from gpuclust.backends.cpu import products, pruning, selection, simd
from gpuclust.backends.cpu.device import free_memory
from gpuclust.backends.cpu.panels import PANEL, build_panels
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.products import ROWS
from gpuclust.backends.cpu.selection import Labels
from gpuclust.backends.cpu.simd import load16, offset, pointer
from gpuclust.backends.cpu.tiles import search_panels
from gpuclust.jit import helper, inline, kernel

_BATCH = 512  # pairs whose direct differences are taken together, so that the reads overlap
_PROBES = 10
_LEAST_HOMES = 8  # the short search covers a point's own cell, which must be a small part
_LEAST_TERMS = 70_000  # products per neighbour that repay the extra direct differences


class _Shared(NamedTuple):
    """What all threads see. A slot is a place in the new panels."""

    positions: np.ndarray  # int64 (n,): each slot's position
    ranks: np.ndarray  # int32 (n + PANEL,): of each slot's first limit, among all
    first_limits: np.ndarray  # float64 (n,), by slot
    limits: np.ndarray  # float64 (n,), by slot; they only fall, so a stale one is safe
    locks: np.ndarray  # int32 (n,), by slot: held while its list or limit is written
    heaps: np.ndarray  # float64 (n, k), by position
    tags: np.ndarray  # int64 (n, k), by position


@helper
def _offer_pairs(shared: Any, points: Any, order: Any, batch: Any, count: Any) -> None:
    """``batch`` is two slots for each pair, and room for its distance."""
    slots, squared, positions = pointer(batch[0]), pointer(batch[1]), pointer(shared.positions)
    d, k, limits = points.shape[1], shared.heaps.shape[1], pointer(shared.limits)
    for i in range(count):
        left = offset(pointer(points), positions[slots[2 * i]] * d)
        right = offset(pointer(points), positions[slots[2 * i + 1]] * d)
        squared[i] = selection.squared_distance(left, right, d)
    for i in range(2 * count):
        slot, value = slots[i], squared[i >> 1]
        if value <= limits[slot]:
            heap = offset(pointer(shared.heaps), positions[slot] * k)
            tags = offset(pointer(shared.tags), positions[slot] * k)
            tag = selection.tag_of(pointer(order), positions[slots[i ^ 1]])
            while not simd.try_lock(pointer(shared.locks), slot):
                pass
            selection.offer(heap, tags, k, value, tag)
            limits[slot] = min(limits[slot], heap[0])
            simd.unlock(pointer(shared.locks), slot)


@inline
def _visit(
    block: Any, base: int, count: int, cells: Any, cell: int, shared: Any, batch: Any
) -> None:
    """Pass the active queries over the start of a cell. Query q has the slot ``base + q``."""
    panels, tile, slots = cells.bounds, block.tile, pointer(batch[0])
    ranks, limits = pointer(shared.ranks), pointer(shared.limits)
    area, waiting, widest = panels.radii[cell] ** 2, np.int64(0), 0.0
    met, end = np.int64(cells.starts[cell]), cells.starts[cell + 1]
    origin = met - panels.firsts[cell] * PANEL
    for first in range(0, count, ROWS):
        active, used = offset(pointer(block.active), first), min(ROWS, count - first)
        products.load_queries(tile, block, first, used, panels, cell)
        while met < end and ranks[met] < ranks[base + active[used - 1]]:
            met, widest = met + 1, max(widest, limits[met])
        for row in range(used):
            slot = base + active[row]
            limit = min(max(widest, limits[slot]), pointer(shared.first_limits)[slot])
            products.set_limit(tile, row, limit, area)
        stop = (met - origin + PANEL - 1) // PANEL
        panel = panels.firsts[cell]
        while True:
            panel = products.next_hit(tile, panels, panel, stop)
            if panel == stop:
                break
            start, rows = origin + panel * PANEL, products.rows_hit(tile)
            while rows:
                row = simd.first_lane(rows)
                rows &= rows - 1
                slot, hits = base + active[row], products.lanes_hit(tile, row)
                hits &= simd.lanes_at_most(load16(ranks, start), ranks[slot] - 1)
                while hits:
                    lane = simd.first_lane(hits)
                    hits &= hits - 1
                    slots[2 * waiting], slots[2 * waiting + 1] = slot, start + lane
                    limit = max(limits[slot], limits[start + lane])
                    waiting += products.lower_end(tile, row, lane, area) <= limit
            if waiting + ROWS * PANEL > _BATCH:
                _offer_pairs(shared, cells.points, cells.order, batch, waiting)
                waiting = np.int64(0)
            panel += 1
    _offer_pairs(shared, cells.points, cells.order, batch, waiting)


@kernel
def _meet_lesser(block: Any, base: int, cells: Any, route: Any, shared: Any, batch: Any) -> None:
    for q in range(len(block.reaches)):
        block.reaches[q] = pruning.reach_of(shared.first_limits[base + q])
    farthest, panels = pruning.farthest_reach(block), cells.bounds
    ranks = offset(pointer(shared.ranks), base)
    for cell in route:
        if not pruning.out_of_reach(block.gaps[cell], panels.leaks[cell], farthest):
            least = np.int64(shared.ranks[cells.starts[cell]])
            count = pruning.choose_active(block, panels, cell, ranks, np.int64(0), least)
            _visit(block, base, count, cells, cell, shared, batch)


@kernel
def _drain(start: int, stop: int, tags: Any, out: Any) -> None:
    k = tags.shape[1]
    for at in range(start * k, stop * k, k):
        heap, indices = offset(pointer(out.squared), at), offset(pointer(out.indices), at)
        selection.drain(heap, offset(pointer(tags), at), k, indices)


def pays(cells: Cells, labels: Labels, k: int) -> bool:
    """Whether so little is pruned that this search is the quicker, and memory is ample."""
    (n, d), sizes = cells.points.shape, np.diff(cells.starts).astype(np.float64)
    needed = max(_LEAST_HOMES * (sizes @ sizes) / n, _LEAST_TERMS * k / (d + 8))
    extra_bytes = 8 * n * (k + 8) + cells.bounds.directions.nbytes
    if needed > n or 2 * (12 * n * k + extra_bytes) > free_memory():
        return False
    probes = (2 * np.arange(_PROBES) + 1) * n // (2 * _PROBES)
    own = Labels(labels.points, labels.queries[probes])
    out = Neighbors(np.empty((_PROBES, k)), np.empty((_PROBES, k), np.int32))
    pairs = search_panels(cells, cells.points[probes], own, None, out, report=False)
    return bool(pairs >= needed * _PROBES)


def complete_lists(cells: Cells, lists: Neighbors) -> None:
    """Make approximate lists of the points exact, in place."""
    n, k = lists.squared.shape
    by_limit = np.argsort(lists.squared[:, -1])
    homes = np.repeat(np.arange(len(cells.starts) - 1, dtype=np.int16), np.diff(cells.starts))
    ranks = np.argsort(homes[by_limit], kind="stable")
    positions = by_limit[ranks]
    limits = lists.squared[positions, -1]
    lists.squared[:] = np.inf
    shared = _Shared(
        positions=positions,
        ranks=np.pad(ranks.astype(np.int32), (0, PANEL)),
        first_limits=limits,
        limits=limits.copy(),
        locks=np.zeros(n, np.int32),
        heaps=lists.squared,
        tags=np.full((n, k), selection.NO_TAG),
    )
    panels = build_panels(cells.points, cells.starts, np.asarray(cells.centres), positions)
    cells = cells._replace(bounds=panels)
    blocks = pruning.split_by_home(cells, None, k)

    def meet_lesser(number: int, _: int) -> None:
        home, slots = blocks[number]
        block = pruning.new_block(cells.points[positions[slots]], panels, home)
        batch = np.empty(2 * _BATCH, np.int64), np.empty(_BATCH)
        _meet_lesser(block, int(slots[0]), cells, np.argsort(block.gaps), shared, batch)

    run_chunks(meet_lesser, len(blocks), 1, report=True)
    run_chunks(_drain, n, max(1, (1 << 17) // k), shared.tags, lists)
