"""The search over CSR rows, through postings by column."""

import cupy
import cupyx.scipy.sparse

from gpuclust.backends.base import Array, Cells, Neighbors
from gpuclust.backends.cuda.graphs import row_sums
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.selection import (
    Request,
    batches,
    empty_lists,
    least_warps,
    pair_counter,
)
from gpuclust.backends.cuda.vectors import count_labels, widen
from gpuclust.backends.postings import SKIPPED_SHARE, index_rows, rounding_error

LAUNCH_ENTRIES = 2**36
"""Entries and rows that the queries of one launch meet if they share every column."""

_WINDOW = 2048  # as in sparse_search.cu


def _arrays(rows: Array) -> tuple[Array, Array, Array]:
    columns = rows.indices.astype(cupy.int32, copy=False)
    return rows.indptr.astype(cupy.int64), columns, widen(rows.data)


def _by_column(rows: Array) -> tuple[Array, Array]:
    entries = cupy.argsort(rows.indices, kind="stable")
    holders = cupy.searchsorted(rows.indptr[1:].astype(cupy.int64), entries, side="right")
    return holders.astype(cupy.int32), rows.data[entries]


def search_sparse(cells: Cells, request: Request) -> Neighbors:
    rows, points, are_points = cells.points, _arrays(cells.points), request.queries is None
    rows = cupyx.scipy.sparse.csr_matrix((points[2], rows.indices, rows.indptr), shape=rows.shape)
    index = index_rows(cupy, rows, _WINDOW, count_labels, row_sums, _by_column)
    n, queries = len(cells.order), points if are_points else _arrays(request.queries)
    out = empty_lists(len(queries[0]) - 1, request.k)
    error = rounding_error(rows, rows if are_points else request.queries)
    args = *points, cells.order, n, *index, SKIPPED_SHARE, error, *queries, are_points
    rest = request.groups, request.query_groups, request.k, *out, pair_counter()
    batch = max(least_warps(), LAUNCH_ENTRIES // (rows.nnz + n + 2**16 * request.k))
    for first, end in batches(len(out.indices), batch):
        launch("sparse_search", "sparse_search", end - first, 32, *args, first, *rest)
    return out
