"""The primitives of the approximate search: 8-bit rows, their shortlists, and exact ranking."""

import cupy

from gpuclust.backends.base import Array, Cells, Codes, Members, Neighbors
from gpuclust.backends.cuda.grids import FILLING_BLOCKS, ceil_div, per_thread
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.vectors import offsets_of

_TILE, _SLAB, _CHUNK_COLUMNS = 64, 4096, 64  # as in shortlists.cu
_RANKING_THREADS = 256


def _new_codes(n: int, width: int) -> Codes:
    return Codes(cupy.empty((n, width), cupy.int32), cupy.empty((n, 3), cupy.float32))


def encode_rows(rows: Array, indices: Array | None, origin: Array, scale: float) -> Codes:
    n, d = len(rows if indices is None else indices), rows.shape[1]
    width = ceil_div(d, _CHUNK_COLUMNS) * _CHUNK_COLUMNS // 4
    out = _new_codes(n, width)
    args = rows, indices, n, d, origin, scale, width, *out
    launch("codes", "encode_rows", *per_thread(32 * n, 128), *args, defines={"REAL": rows.dtype})
    return out


def sum_codes(codes: Codes, members: Members) -> Codes:
    n, width = len(members.starts) - 1, codes.words.shape[1]
    out, real = _new_codes(n, width), {"REAL": codes.terms.dtype}
    args = *codes, width, *members, n, *out
    launch("codes", "sum_codes", *per_thread(32 * n, 128), *args, defines=real)
    return out


def list_members(homes: Array, n_cells: int) -> Members:
    order = cupy.argsort(homes.ravel().view(cupy.uint32), kind="stable")
    out = Members(cupy.empty(n_cells + 1, cupy.int64), cupy.empty(homes.size, cupy.int32))
    args = homes, order, homes.size, homes.shape[1], n_cells, *out
    launch("vectors", "list_members", *per_thread(max(homes.size, n_cells + 1)), *args)
    return out


def scan_cells(
    queries: Codes, visits: Array, points: Codes, members: Members, shortlists: Array
) -> None:
    (n, depth), n_cells = shortlists.shape, len(members.starts) - 1
    if 0 in (visits.size, n_cells, depth):
        return
    plain = n_cells == 1 and visits.shape[1] == 1  # nothing to sort
    visitors = (None, None) if plain else list_members(visits, n_cells)
    pieces = cupy.empty(n_cells, cupy.int64)
    args = visitors[0], n, members.starts, n_cells, pieces
    launch("shortlists", "count_pieces", *per_thread(n_cells), *args)
    # Only the device knows the count of pieces, and a wait for it would cost more than idle blocks.
    most = (visits.size // _TILE + n_cells) * ceil_div(len(members.points), _SLAB)
    launch(
        "shortlists",
        "scan_cells",
        *(min(most, 16 * FILLING_BLOCKS), 128),
        *(*queries, n, visits, *visitors, *points, *members),
        *(pieces if plain else offsets_of(pieces)[1:], n_cells, points.words.shape[1]),
        *(shortlists, depth, cupy.zeros(n, cupy.int32)),
    )


def rank_candidates(cells: Cells, k: int, queries: Array | None, shortlists: Array) -> Neighbors:
    (n, depth), points = shortlists.shape, cells.points
    out = Neighbors(cupy.empty((n, k), cupy.float64), cupy.empty((n, k), cupy.int32))
    height = max(1, _RANKING_THREADS // depth)
    launch(
        "rank_candidates",
        "rank_candidates",
        *(ceil_div(n, height), _RANKING_THREADS),
        *(points, cells.order, points.shape[1], queries, n, shortlists, depth, height, k, *out),
        defines={"REAL": points.dtype},
        shared=12 * height * depth,
    )
    return out
