"""The inner loop of the search in k-means cells: six queries against panels of sixteen points.

For a query at offset a from a cell's centre and a point at offset b, it gives the lower end of an
interval around |a - b|^2: the query's floor, plus the squared radius times an entry of its line.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.panels import LENGTH, NEGLIGIBLE, PANEL, RUN, round_direction
from gpuclust.backends.cpu.simd import add_pair_products, load16, offset, pointer
from gpuclust.jit import helper, inline

ROWS = 6
"""Queries in a tile. Their sums fill twelve of AVX2's sixteen registers."""

_FLOOR = 1e-18  # in squared radii: covers negligible offsets and float32 underflow


class Tile(NamedTuple):
    """Up to `ROWS` queries, as seen from one cell."""

    pairs: np.ndarray  # int32 (runs, ROWS, RUN): their directions
    weights: np.ndarray  # float32 (ROWS,)
    floors: np.ndarray  # float64 (ROWS,): the part of a lower end that depends on the query alone
    spans: np.ndarray  # float64 (ROWS,): that part of an interval's width
    cuts: np.ndarray  # float32 (ROWS,): the greatest entry of a line that is a hit
    lines: np.ndarray  # float32 (ROWS, PANEL): square + weight * length * product


def new_tile(width: int) -> Tile:
    pairs = np.zeros((width // (2 * RUN) + 1) * ROWS * RUN, np.int32)
    singles, doubles = simd.aligned((ROWS + 2) * PANEL, np.float32), np.empty((2, ROWS))
    weights, cuts, lines = singles[:ROWS], singles[PANEL : PANEL + ROWS], singles[2 * PANEL :]
    return Tile(pairs, weights, doubles[0], doubles[1], cuts, lines)


@helper
def load_queries(tile: Any, block: Any, first: int, used: Any, panels: Any, cell: int) -> None:
    """Take ``used`` of a block's active queries, from ``first`` on. Nothing is a hit yet."""
    width, radius, error = block.queries.shape[1], panels.radii[cell], panels.error
    centre, area = offset(pointer(panels.centres), cell * width), radius * radius
    for row in range(ROWS):
        pointer(tile.weights)[row], pointer(tile.cuts)[row] = 0, -np.inf
    for row in range(used):
        squared = pointer(block.to_cell)[first + row]
        floor, span = -1e300, np.inf  # too far for float32: the intervals hold everything
        if squared * NEGLIGIBLE**2 < area:
            floor = (1 - error) * squared - _FLOOR * area
            span, length = 2 * (error * squared + _FLOOR * area), np.sqrt(squared)
            if length > NEGLIGIBLE * radius:
                pointer(tile.weights)[row] = -2 / LENGTH**2 * length / radius
                query = offset(pointer(block.queries), pointer(block.active)[first + row] * width)
                pairs = offset(pointer(tile.pairs), row * RUN)
                round_direction(query, centre, width, LENGTH / length, pairs, ROWS)
        pointer(tile.floors)[row], pointer(tile.spans)[row] = floor, span


@inline
def set_limit(tile: Any, row: int, limit: float, area: float) -> None:
    """Make hits of the points whose lower end is within a squared distance."""
    pointer(tile.cuts)[row] = (limit - pointer(tile.floors)[row]) / area


@inline
def lower_end(tile: Any, row: int, lane: int, area: float) -> float:
    return pointer(tile.floors)[row] + area * pointer(tile.lines)[row * PANEL + lane]


@inline
def lanes_hit(tile: Any, row: int) -> int:
    return simd.lanes_at_most(load16(pointer(tile.lines), row * PANEL), pointer(tile.cuts)[row])


@inline
def rows_hit(tile: Any) -> int:
    rows = 0
    for row in range(ROWS):
        rows |= (lanes_hit(tile, row) != 0) << row
    return rows


@inline
def _excess(tile: Any, row: int, sums: Any, lengths: Any) -> Any:
    """Store a line of the tile; gives its excess over the cut."""
    products = simd.multiply(simd.to_single(sums), load16(lengths, PANEL))
    ends = simd.multiply_add(products, pointer(tile.weights)[row], load16(lengths, 0))
    simd.store(pointer(tile.lines), row * PANEL, ends)
    return simd.subtract(ends, pointer(tile.cuts)[row])


@inline
def next_hit(tile: Any, panels: Any, panel: int, stop: int) -> int:
    """The first panel from ``panel`` on with a point within some query's cut, else ``stop``."""
    directions, lengths = pointer(panels.directions), pointer(panels.lengths)
    pairs, half = pointer(tile.pairs), panels.centres.shape[1] // 2
    while panel < stop:
        points, queries = offset(directions, panel * half * PANEL), pairs
        s0 = s1 = s2 = s3 = s4 = s5 = simd.full_like(load16(points, 0), 0)
        for first in range(0, half, RUN):
            for j in range(min(RUN, half - first)):
                column = load16(points, j * PANEL)
                s0 = add_pair_products(s0, column, queries[j])
                s1 = add_pair_products(s1, column, queries[RUN + j])
                s2 = add_pair_products(s2, column, queries[2 * RUN + j])
                s3 = add_pair_products(s3, column, queries[3 * RUN + j])
                s4 = add_pair_products(s4, column, queries[4 * RUN + j])
                s5 = add_pair_products(s5, column, queries[5 * RUN + j])
            points, queries = offset(points, RUN * PANEL), offset(queries, RUN * ROWS)
        own = offset(lengths, 2 * panel * PANEL)
        excess = simd.least(_excess(tile, 0, s0, own), _excess(tile, 1, s1, own))
        excess = simd.least(excess, _excess(tile, 2, s2, own))
        excess = simd.least(excess, _excess(tile, 3, s3, own))
        excess = simd.least(excess, _excess(tile, 4, s4, own))
        excess = simd.least(excess, _excess(tile, 5, s5, own))
        if simd.lanes_at_most(excess, 0):
            break
        panel += 1
    return panel
