"""Choosing between the exact and the approximate search, and running either."""

import numpy as np

from gpuclust import limits
from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Cells, Neighbors
from gpuclust.neighbors import approximate
from gpuclust.neighbors.cells import build_cells, build_overlapping_cells
from gpuclust.neighbors.sampling import spread_sample
from gpuclust.parameters import check_choice

SEARCHES = ("auto", "exact", "approximate")

FEW_ROWS = 1000
"""Up to this many points or queries, the search is exact."""

CHEAP_TERMS = 2**35
"""Products that the exact search gets through in a fraction of a second."""

CHEAP_PAIRS = 4096  # for each query; they cost about what the approximate search does
_PAIR_OVERHEAD = 32  # what a pair costs besides its columns, in columns
_PROBES = 32
_THINNING = 32
_MAX_CODED_COLUMNS = 2**16
_BYTES_PER_ENTRY = 12


def require_list_memory(backend: Backend, n_queries: int, k: int, copies: int = 1) -> None:
    """Refuse lists that would not fit ``copies`` times."""
    limits.require_memory(
        copies * _BYTES_PER_ENTRY * int(n_queries) * int(k),
        backend.free_memory(),
        f"Listing {k:,} neighbours for each of {n_queries:,} rows",
        "Lower n_neighbors, or use fewer rows.",
    )


def _unpruned_pairs(backend: Backend, points: Array) -> float:
    """An estimate of the points that the exact search compares with a query.

    A cell cannot be skipped while it is within about its own radius of the query's neighbours. So
    count the points within twice the distance of the 128th nearest, in a thinned sample.
    """
    picks = spread_sample(backend, len(points), _PROBES + len(points) // _THINNING)
    sample = backend.take_rows(points, picks)
    squared = backend.distance_tile(sample[:_PROBES], sample[_PROBES:])
    reach = backend.xp.sort(squared, axis=1)[:, 128 // _THINNING - 1, None]
    return masks.count(squared <= 4 * reach) * _THINNING / _PROBES


def may_approximate(backend: Backend, points: Array, search: str, n_queries: int | None) -> bool:
    """Whether rows of this kind and size can get overlapping cells, whatever their values."""
    check_choice("search", search, SEARCHES)
    (n, d), n_queries = points.shape, n_queries or points.shape[0]
    return not (
        search == "exact"
        or backend.sparse.issparse(points)
        or not backend.few_columns < d <= _MAX_CODED_COLUMNS
        or min(n, n_queries) <= FEW_ROWS
        or (search == "auto" and n * n_queries * (d + _PAIR_OVERHEAD) <= CHEAP_TERMS)
    )


def cells_for(backend: Backend, points: Array, search: str, n_queries: int | None = None) -> Cells:
    """The cells that ``search`` needs. They take over the memory of ``points``.

    The choice and the overlapping cells depend on the order of the points, so sort them first.
    """
    overlapping = may_approximate(backend, points, search, n_queries)
    if overlapping and search == "auto":
        (n, d), pairs = points.shape, _unpruned_pairs(backend, points)
        cheap = CHEAP_TERMS / ((n_queries or n) * (d + _PAIR_OVERHEAD))
        overlapping = pairs > max(CHEAP_PAIRS, cheap)
    if overlapping:
        return build_overlapping_cells(backend, points)
    return build_cells(backend, points, consume=True)


def search_exactly(
    backend: Backend,
    cells: Cells,
    k: int,
    queries: Array | None = None,
    groups: Array | None = None,
    query_groups: Array | None = None,
) -> Neighbors:
    """`Backend.search` in any cells. Overlapping ones have no bounds, so others are built."""
    if cells.tree is None:
        return backend.search(cells, k, queries, groups, query_groups)
    bounded = build_cells(backend, cells.points)
    position = bounded.order
    groups = None if groups is None else groups[position]
    bounded = bounded._replace(order=cells.order[position])
    squared, found = backend.search(bounded, k, queries, groups, query_groups)
    found = backend.xp.where(found < 0, found, position[found])
    if queries is None:
        back = backend.xp.argsort(position).astype(np.int32)
        squared, found = backend.take_rows(squared, back), backend.take_rows(found, back)
    return Neighbors(squared, found)


def find_neighbors(
    backend: Backend,
    cells: Cells,
    k: int,
    *,
    search: str = "exact",
    queries: Array | None = None,
    allowed: Array | None = None,
) -> tuple[Neighbors, float]:
    """The k nearest of every point, or of ``queries``, and their recall: 1.0 if they are exact.

    Only the overlapping cells of `cells_for` are searched approximately. With ``allowed`` (bool per
    position; it needs ``queries``), only those points are found.
    """
    check_choice("search", search, SEARCHES)
    n_queries = (cells.points if queries is None else queries).shape[0]
    rough = search != "exact" and cells.tree is not None and 0 < k <= approximate.MAX_NEIGHBORS
    require_list_memory(backend, n_queries, k, 2 if rough else 1)
    if rough and n_queries:
        found = approximate.Index(backend, cells, allowed).shortlists(k, queries, search)
        if found is not None:
            return backend.rank_candidates(cells, k, queries, found[0]), found[1]
    if allowed is None:
        return search_exactly(backend, cells, k, queries), 1.0
    outside = backend.xp.zeros(n_queries, np.int32)
    return search_exactly(backend, cells, k, queries, allowed.astype(np.int32), outside), 1.0
