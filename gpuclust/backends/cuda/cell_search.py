"""The search for many columns: tiles of queries visit k-means cells through a filter."""

from typing import NamedTuple

import cupy
import numpy as np

from gpuclust import progress
from gpuclust.backends.base import Array, Cells, Neighbors
from gpuclust.backends.cuda.cell_bounds import TILE_QUERIES, cell_margins, launch_terms
from gpuclust.backends.cuda.centres import (
    is_worth_filtering,
    nearest_by_differences,
    nearest_by_halves,
)
from gpuclust.backends.cuda.device import to_device, to_host
from gpuclust.backends.cuda.halves import (
    STAGE_BYTES,
    TENSOR_TERMS,
    Halves,
    pack_halves,
    pipeline_stages,
)
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.rows import take_rows
from gpuclust.backends.cuda.selection import Request, batches, empty_lists, pair_counter
from gpuclust.backends.cuda.vectors import count_labels, offsets_of

_TENSOR_TURN, _PLAIN_TURN, _FINISHED = range(3)  # as in cell_search.cu

NEAREST_FIRST = 32
"""Cells that an exact search visits by distance, before the rest in storage order."""

RESIDENT_COLUMNS = 128
"""Up to this width, the tensor filter keeps its queries in registers."""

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
    tensor = bounds.frame is not None
    filters = tensor and is_worth_filtering(queries, cells.centres)
    labels = (nearest_by_halves if filters else nearest_by_differences)(queries, cells.centres)[0]
    order = cupy.argsort(labels, kind="stable").astype(cupy.int32)
    rows, starts = take_rows(queries, order), offsets_of(count_labels(labels, n_cells), cupy.int32)
    margins = cell_margins(rows, starts, cells.centres, bounds.separations, tensor)
    return _Queries(
        rows, order, starts, margins, pack_halves(rows, bounds.frame) if tensor else None
    )


def search_cells(cells: Cells, request: Request) -> Neighbors:
    bounds, queries = cells.bounds, _group_queries(cells, request.queries)
    (n_queries, d), dtype, n_cells = queries.rows.shape, queries.rows.dtype, len(cells.starts) - 1
    out = empty_lists(n_queries, request.k)
    tile_ends = np.cumsum(-(-np.diff(to_host(queries.starts)) // TILE_QUERIES), dtype=np.int32)
    n_tiles = int(tile_ends[-1])
    args = (
        *(cells.points, cells.order, cells.starts, n_cells, d),
        *(bounds.nearest, min(n_cells, NEAREST_FIRST), bounds.separations, bounds.margins),
        *(queries.rows, queries.order, queries.starts, queries.margins),
        *(to_device(tile_ends), *request.sight(), request.k, *out, pair_counter()),
    )
    turn, tensor_args = _PLAIN_TURN, (None, None, None, None, 0, 0.0)
    if queries.halves is not None:
        turn = _TENSOR_TURN
        tensor_args = (*bounds.halves, *queries.halves, bounds.halves.chunks, bounds.frame.scale)

    # Ranking costs about k d a query, whatever is pruned.
    batch = min(LAUNCH_TILES, max(256, LAUNCH_TILES * 2**14 // (request.k * d)))
    for first, end in batches(n_tiles, batch):
        steps, turns = (to_device(np.full(end - first, x, np.int32)) for x in (0, turn))
        # A few blocks take as long as enough to fill the card.
        terms_per_point = max(end - first, 512) * TILE_QUERIES * d
        waiting = turn
        while waiting != _FINISHED:
            tensor = waiting == _TENSOR_TURN
            budget = max(1, (TENSOR_TERMS if tensor else launch_terms(dtype)) // terms_per_point)
            stages = pipeline_stages() if tensor and d > RESIDENT_COLUMNS else 0
            launch(
                "cell_search",
                "cell_search",
                *(end - first, TILE_QUERIES),
                *(*args, first, budget, steps, turns, *tensor_args),
                defines={"REAL": dtype, "TENSOR": int(tensor), "STAGES": stages},
                shared=stages * STAGE_BYTES,
            )
            waiting = int(turns.min())
            progress.advance(first / n_tiles)
    return out
