"""Which queries of a block must enter a k-means cell. ``docs/search.md`` has the tests."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Cells
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.centres import nearest_centre
from gpuclust.backends.cpu.panels import PANEL, Panels, distances_from, widen
from gpuclust.backends.cpu.products import ROWS, Tile, load_queries, new_tile, next_hit
from gpuclust.backends.cpu.selection import squared_distance
from gpuclust.backends.cpu.simd import load16, offset, pointer
from gpuclust.jit import helper, inline

_BLOCK = 768
_BLOCK_TERMS = 1 << 34  # products in a block that prunes nothing, so that Ctrl-C is heard
_SAFE = 1 + 1e-9  # covers float64 rounding in the tests
_LEAST_DOUBTFUL = 3  # tiles that may be spared, to repay the one that measures a clearance


class Block(NamedTuple):
    """Queries with one nearest centre, their home."""

    queries: np.ndarray  # float64 (b + 1, width); the last row is the home
    to_home: np.ndarray  # float64 (b + 1,)
    gaps: np.ndarray  # float64 (cells,): from the home to each centre
    reaches: np.ndarray  # float64 (b,): no wanted point is farther than this
    active: np.ndarray  # int64 (b + 1,): the queries that enter the current cell; the last is b
    to_cell: np.ndarray  # float64 (b + 1,): their squared distances to its centre
    tile: Tile


def new_block(queries: np.ndarray, panels: Panels, home: int) -> Block:
    n, centre = len(queries), panels.centres[home]
    wide = widen(queries, spare=1)
    wide[n] = centre
    to_home, gaps = np.empty(n + 1), np.empty(len(panels.centres))
    distances_from(wide, centre, to_home)
    distances_from(panels.centres, centre, gaps)
    active, tile = np.full(n + 1, n), new_tile(len(centre))
    return Block(wide, to_home, gaps, np.full(n, np.inf), active, np.empty(n + 1), tile)


def split_by_home(cells: Cells, queries: np.ndarray | None, k: int) -> list[tuple[int, np.ndarray]]:
    """Each block's home, and its rows of ``queries`` or of the points."""
    if queries is None:
        rows, starts = np.arange(len(cells.order)), cells.starts
    else:
        centres = np.asarray(cells.centres)
        with np.errstate(over="ignore"):  # any home is right; a near one is quick
            homes = nearest_centre(queries.astype(cells.points.dtype, copy=False), centres)[0]
        rows = np.argsort(homes, kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(homes, minlength=len(centres))))
    largest = max(ROWS, min(_BLOCK, _BLOCK_TERMS // cells.points.size, (1 << 17) // k))
    return [
        (int(home), part)
        for home in np.flatnonzero(np.diff(starts))
        for members in [rows[starts[home] : starts[home + 1]]]
        for part in np.array_split(members, -(-len(members) // largest))
    ]


@inline
def reach_of(limit: float) -> float:
    """At least the distance of any pair whose squared distance rounds to ``limit``."""
    return np.sqrt(limit) + 1e-150


@inline
def farthest_reach(block: Any) -> float:
    farthest = 0.0
    for q in range(len(block.reaches)):
        farthest = max(farthest, block.to_home[q] + block.reaches[q])
    return farthest


@inline
def out_of_reach(gap: float, leak: float, from_home: float) -> bool:
    """Whether a cell lies wholly beyond that distance from the home."""
    return gap * gap - leak > 2 * gap * from_home * _SAFE


@helper
def _clearance(block: Any, panels: Any, cell: int) -> float:
    """A lower bound of |p - home|^2 - |p - centre|^2 over the points p of a cell."""
    home, tile = len(block.reaches), block.tile
    block.to_cell[home] = block.gaps[cell] ** 2
    load_queries(tile, block, home, np.int64(1), panels, cell)
    tile.cuts[0] = np.inf
    least = simd.full_like(load16(pointer(tile.lines), 0), np.inf)
    for panel in range(panels.firsts[cell], panels.firsts[cell + 1]):
        next_hit(tile, panels, panel, panel + 1)
        squares = load16(pointer(panels.lengths), 2 * panel * PANEL)
        # An empty lane is NaN, and so never the less.
        least = simd.least(simd.subtract(load16(pointer(tile.lines), 0), squares), least)
    simd.store(pointer(tile.lines), 0, least)
    lowest = np.inf
    for lane in range(PANEL):
        lowest = min(lowest, np.float64(tile.lines[lane]))
    return tile.floors[0] + (lowest - 2 * panels.error) * panels.radii[cell] ** 2


@inline
def _past_plane(block: Any, i: int, gap: float, clearance: float) -> bool:
    q, squared = pointer(block.active)[i], pointer(block.to_cell)[i] + max(clearance, 0.0)
    allowed = pointer(block.to_home)[q] ** 2 + 2 * gap * pointer(block.reaches)[q]
    return (squared > (allowed + max(-clearance, 0.0)) * _SAFE) & (squared < np.inf)


@inline
def _keep_reaching(block: Any, count: int, gap: float, radius: float, clearance: float) -> int:
    active, to_cell, kept = pointer(block.active), pointer(block.to_cell), 0
    for i in range(count):
        q, squared = active[i], to_cell[i]
        past_ball = squared > (radius + pointer(block.reaches)[q]) ** 2 * _SAFE
        past = (past_ball & (squared < np.inf)) | _past_plane(block, i, gap, clearance)
        active[kept], to_cell[kept] = q, squared
        kept += ~past
    return kept


@helper
def choose_active(block: Any, panels: Any, cell: Any, keys: Any, low: Any, high: Any) -> int:
    """List the queries that reach a cell, but for those whose key is in [low, high].

    The passes are free of branches, which would be hard to predict.
    """
    width, gap, leak = block.queries.shape[1], block.gaps[cell], panels.leaks[cell]
    to_home, reaches, active = pointer(block.to_home), pointer(block.reaches), pointer(block.active)
    count = 0
    for q in range(len(block.reaches)):
        active[count] = q
        barred = (low <= keys[q]) & (keys[q] <= high)
        count += ~(barred | out_of_reach(gap, leak, to_home[q] + reaches[q]))
    centre = offset(pointer(panels.centres), cell * width)
    for i in range(count):
        query = offset(pointer(block.queries), active[i] * width)
        pointer(block.to_cell)[i] = squared_distance(query, centre, width)
    count = _keep_reaching(block, count, gap, panels.radii[cell], -leak)
    doubtful = 0  # a cell's centre has the clearance gap^2, and its nearest point far less
    for i in range(0, count, ROWS):
        doubtful += _past_plane(block, i, gap, gap * gap / 2)
    if doubtful >= _LEAST_DOUBTFUL:
        count = _keep_reaching(block, count, gap, np.inf, _clearance(block, panels, cell))
    return count
