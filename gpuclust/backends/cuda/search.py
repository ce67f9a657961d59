"""The CUDA search primitives; ``docs/cuda-search.md`` gives the method and its proofs."""

from typing import Any

import cupy

from gpuclust.backends.base import Array, Cells, Neighbors
from gpuclust.backends.by_row import in_row_order
from gpuclust.backends.cuda.cell_bounds import bound_centres
from gpuclust.backends.cuda.cell_search import search_cells
from gpuclust.backends.cuda.centres import (
    is_worth_filtering,
    nearest_by_differences,
    nearest_by_halves,
)
from gpuclust.backends.cuda.kd_search import MAX_COLUMNS, bound_leaves, search_tree, split_space
from gpuclust.backends.cuda.rows import take_rows
from gpuclust.backends.cuda.selection import (
    Request,
    count_pairs,
    empty_lists,
)
from gpuclust.backends.cuda.sparse_search import search_sparse
from gpuclust.backends.cuda.tensor_check import uses_tensor_cores
from gpuclust.limits import MAX_CUDA_NEIGHBORS, require_at_most

__all__ = [
    "bound_cells",
    "cell_size",
    "count_pairs",
    "few_columns",
    "nearest_centre",
    "search",
    "search_by_row",
    "split_space",
]

few_columns = MAX_COLUMNS
cell_size = 256


def nearest_centre(points: Array, centres: Array) -> tuple[Array, Array]:
    tensor = is_worth_filtering(points, centres) and uses_tensor_cores(points)
    return (nearest_by_halves if tensor else nearest_by_differences)(points, centres)


def bound_cells(points: Array, starts: Array, centres: Array | None) -> Any:
    if centres is None:
        return bound_leaves(points)
    if len(points) == 0:
        return None
    return bound_centres(points, starts, centres, uses_tensor_cores(points))


def search(
    cells: Cells,
    k: int,
    queries: Array | None = None,
    groups: Array | None = None,
    query_groups: Array | None = None,
) -> Neighbors:
    require_at_most(
        k, MAX_CUDA_NEIGHBORS, "neighbours on CUDA", 'Ask for fewer, or pass device="cpu".'
    )
    n = len(cells.order)
    n_queries = n if queries is None else queries.shape[0]
    if 0 in (n, n_queries, k):
        return empty_lists(n_queries, k)
    if queries is not None and queries.shape[1] != cells.points.shape[1]:
        raise ValueError(
            f"The queries have {queries.shape[1]} columns, and the points {cells.points.shape[1]}."
        )
    if (groups is None) != (query_groups is None) or (groups is not None and queries is None):
        raise ValueError("groups, query_groups and queries must be given together.")
    request = Request(k, queries, groups, query_groups)
    if cells.bounds is None:
        return search_sparse(cells, request)
    return (search_tree if cells.centres is None else search_cells)(cells, request)


def search_by_row(cells: Cells, k: int) -> Neighbors:
    return in_row_order(cupy, take_rows, cells.order, search(cells, k))
