"""The search for many columns: tiles of queries visit k-means cells through a filter."""

from functools import cache
from typing import NamedTuple

import cupy
import numpy as np

from gpuclust import progress
from gpuclust.backends.base import Array, Cells, Neighbors
from gpuclust.backends.cuda.blocks import nearest_centre
from gpuclust.backends.cuda.cell_bounds import (
    TILE_QUERIES,
    Halves,
    bound_centres,
    cell_margins,
    launch_terms,
    pack_halves,
)
from gpuclust.backends.cuda.device import compute_capability, to_device, to_host
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.rows import take_rows
from gpuclust.backends.cuda.selection import (
    Request,
    batches,
    count_pairs,
    empty_lists,
    pair_counter,
)

_TENSOR_TURN, _PLAIN_TURN, _FINISHED = range(3)  # as in cell_search.cu

NEAREST_FIRST = 32
"""Cells that an exact search visits by distance, before the rest in storage order."""

TENSOR_TERMS = 2**44
"""Products that one launch of the tensor filter sums."""

MAX_TENSOR_COLUMNS = 2**14
"""The allowance for the tensor cores' rounding grows with the width, to 1% here."""

LAUNCH_TILES = 4096


class _Queries(NamedTuple):
    """Queries grouped by the points' cells."""

    rows: Array
    order: Array | None  # the given row of each; None for the points themselves
    starts: Array
    margins: Array
    halves: Halves | None


def _group_queries(cells: Cells, queries: Array | None) -> _Queries:
    bounds, n_cells = cells.bounds, len(cells.starts) - 1
    if queries is None:
        return _Queries(cells.points, None, cells.starts, bounds.margins, bounds.halves)
    labels = nearest_centre(queries, cells.centres)[0]
    order = cupy.argsort(labels, kind="stable").astype(cupy.int32)
    rows = take_rows(queries, order)
    numbers = cupy.arange(n_cells + 1, dtype=cupy.int32)
    starts = cupy.searchsorted(labels[order], numbers).astype(cupy.int32)
    halves = None if bounds.frame is None else pack_halves(rows, bounds.frame)
    return _Queries(rows, order, starts, cell_margins(rows, starts, cells.centres), halves)


def search_cells(cells: Cells, request: Request) -> Neighbors:
    bounds, queries = cells.bounds, _group_queries(cells, request.queries)
    (n_queries, d), dtype, n_cells = queries.rows.shape, queries.rows.dtype, len(cells.starts) - 1
    out = empty_lists(n_queries, request.k)
    tiles = (queries.starts[1:] - queries.starts[:-1] + (TILE_QUERIES - 1)) // TILE_QUERIES
    most_tiles = min(n_queries // TILE_QUERIES + n_cells, n_queries)
    listed, cap = min(n_cells, NEAREST_FIRST), -1
    if request.max_visits is not None:
        listed, cap = n_cells, min(request.max_visits, n_cells)
    args = (
        *(cells.points, cells.order, cells.starts, n_cells, d),
        *(bounds.nearest, listed, bounds.separations, bounds.margins),
        *(queries.rows, queries.order, queries.starts, queries.margins),
        *(cupy.cumsum(tiles, dtype=cupy.int32), *request.sight(), request.k, *out, pair_counter()),
    )
    turn, tensor_args = _PLAIN_TURN, (None, None, None, None, 0, 0.0)
    if queries.halves is not None:
        turn = _TENSOR_TURN
        tensor_args = (*bounds.halves, *queries.halves, bounds.halves.chunks, bounds.frame.scale)

    # Ranking costs about k d a query, whatever is pruned.
    batch = min(LAUNCH_TILES, max(256, LAUNCH_TILES * 2**14 // (request.k * d)))
    for first, end in batches(most_tiles, batch):
        steps, visits, turns = (cupy.full(end - first, x, cupy.int32) for x in (0, cap, turn))
        # A few blocks take as long as enough to fill the card.
        terms_per_point = max(end - first, 512) * TILE_QUERIES * d
        waiting = turn
        while waiting != _FINISHED:
            tensor = waiting == _TENSOR_TURN
            budget = max(1, (TENSOR_TERMS if tensor else launch_terms(dtype)) // terms_per_point)
            launch(
                "cell_search",
                "cell_search",
                *(end - first, TILE_QUERIES),
                *(*args, first, budget, steps, visits, turns, *tensor_args),
                defines={"REAL": dtype, "TENSOR": int(tensor)},
            )
            waiting = int(turns.min())
            progress.advance(first / most_tiles)
    return out


def uses_tensor_cores(d: int) -> bool:
    """Whether the tensor filter serves rows of this width on the current device."""
    if compute_capability() < 75 or d > MAX_TENSOR_COLUMNS:
        return False
    check_tensor_filter(cupy.cuda.runtime.getDevice())
    return True


@cache
def check_tensor_filter(device: int) -> None:
    """Hold the tensor filter against the plain one, once for each device.

    The rows lie along a curve through every column, so that a tile which mixed up its rows or
    columns would lose neighbours, and one that passed everything would rank too many pairs.
    """
    n, d, k = 192, 136, 3
    rng = np.random.default_rng(0)
    angles = rng.random((n, 1)) * rng.normal(0, 8, d) + rng.random(d) * 2 * np.pi
    points = to_device(np.sin(angles).astype(np.float32))
    order, starts = cupy.arange(n, dtype=cupy.int32), to_device(np.array([0, n], np.int32))
    found, ranked = [], []
    for tensor in (False, True):
        bounds = bound_centres(points, starts, points[:1], tensor)
        with count_pairs() as counts:
            cells = Cells(points, order, starts, points[:1], bounds)
            found.append(to_host(search_cells(cells, Request(k, None, None, None, None))[1]))
        ranked.append(counts.ranked)
    if not np.array_equal(*found) or ranked[1] > 1.25 * ranked[0]:
        raise RuntimeError(
            f"The tensor-core search disagrees with the plain one on GPU {device}. Please report "
            'this with the output of `gpuclust check`, and pass device="cpu" meanwhile.'
        )
