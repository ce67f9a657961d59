"""Neighbours and distances of a user's rows, in the user's order and units."""

import math
from typing import Any

import numpy as np

from gpuclust import limits
from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Neighbors
from gpuclust.backends.by_row import in_row_order, renumber
from gpuclust.neighbors.cells import build_cells
from gpuclust.neighbors.distinct import keep_rows, select_rows
from gpuclust.neighbors.metric import (
    MetricMap,
    apply_metric,
    fit_metric,
    require_directions,
    user_distances,
)
from gpuclust.neighbors.sampling import spread_sample
from gpuclust.neighbors.search import (
    SEARCHES,
    cells_for,
    find_neighbors,
    may_approximate,
    require_list_memory,
)
from gpuclust.parameters import check_choice, check_integer
from gpuclust.table import Table
from gpuclust.validation import as_rows, open_input

_SPARSE_BLOCK = 256  # columns of a sparse distance matrix that one search fills
_MANY_COPIES = 128  # up to here, ranking the ties costs less than sorting the rows
_MAX_SINGLE = 2.0**50  # mapped values whose squares sum safely in float32
_MAX_DOUBLE = 2.0**480


def _like(backend: Backend, rows: Array, others: Any, name: str) -> Array:
    """``others`` checked, and stored as ``rows`` are: dense or CSR."""
    others = as_rows(backend, others, name, "mixed" if isinstance(rows, Table) else None)
    n, d = others.shape
    if d != rows.shape[1]:
        raise ValueError(f"{name} has {d} columns, but X has {rows.shape[1]}.")
    if isinstance(rows, Table) and rows.names and others.names not in (None, rows.names):
        raise ValueError(f"{name} has the columns {others.names}, but X has {rows.names}.")
    if backend.sparse.issparse(rows):
        return backend.sparse.csr_matrix(others)
    if backend.sparse.issparse(others):
        what, advice = f"Making {name} dense, as X is,", "Pass both as sparse matrices."
        limits.require_memory(16 * n * d, backend.free_memory(), what, advice)
        return others.toarray(order="C")
    return others


def _mapped(
    backend: Backend, rows: Array, others: Array | None, metric: str, name: str
) -> tuple[Array, Array | None, MetricMap]:
    """Both sets of rows, in one dtype, under the metric fitted on the first; and that metric."""
    fitted = fit_metric(backend, rows, metric)
    if metric == "cosine":
        require_directions(backend, rows, "X")
        if others is not None:
            require_directions(backend, others, name)
    if others is None:
        return apply_metric(backend, fitted, rows), None, fitted
    if metric == "mixed":
        return apply_metric(backend, fitted, rows), apply_metric(backend, fitted, others), fitted
    for dtype in dict.fromkeys([np.promote_types(rows.dtype, others.dtype), np.dtype(np.float64)]):
        with np.errstate(over="ignore"):
            queries = apply_metric(backend, fitted, others.astype(dtype, copy=False))
        values = queries.data if backend.sparse.issparse(queries) else queries
        largest = max(map(abs, masks.extremes(values)))
        if largest <= (_MAX_SINGLE if queries.dtype == np.float32 else _MAX_DOUBLE):
            points = apply_metric(backend, fitted, rows.astype(dtype, copy=False))
            return points, queries, fitted
    raise ValueError(
        f"{name} holds values so far beyond those of X that their squared distances overflow. "
        "If they mark missing data, drop those rows."
    )


def _usual_copies(backend: Backend, points: Array) -> float:
    """The mean number of other rows equal to a row, from the equal pairs in a sample."""
    n = points.shape[0]
    sample = select_rows(backend, points, spread_sample(backend, n, 8 * math.isqrt(n)))
    size = sample.shape[0]
    copies = backend.to_host(backend.number_runs(*backend.sort_rows(sample))[2])
    return float((copies * (copies - 1)).sum()) * n / size**2


def spare_copies(backend: Backend, points: Array, keep: int) -> tuple[Array, Array] | None:
    """The rows left when each is repeated at most ``keep`` times, and each row's stand-in there.

    Ties go by row number, so later copies are in no list, and share that of the last one kept.
    None if copies are too few to repay the sort.
    """
    xp, n = backend.xp, points.shape[0]
    if _usual_copies(backend, points) < _MANY_COPIES + keep:
        return None
    order, differs = backend.sort_rows(points)
    last_kept = xp.flatnonzero(differs)[xp.cumsum(differs) - 1] + (keep - 1)
    stand_in = xp.empty(n, np.int32)
    stand_in[order] = order[xp.minimum(xp.arange(n), last_kept)]
    is_kept = stand_in == xp.arange(n)
    place = xp.cumsum(is_kept, dtype=np.int32) - 1
    return xp.flatnonzero(is_kept).astype(np.int32), place[stand_in]


def search_rows(
    backend: Backend, points: Array, k: int, search: str, queries: Array | None = None
) -> tuple[Neighbors, float]:
    """`find_neighbors` by row number, for the mapped ``points``, whose memory it takes over.

    There must be k points for each query to find.
    """
    kept, stand_in = spare_copies(backend, points, k + 1) or (None, None)
    points = points if kept is None else keep_rows(backend, points, kept)
    n_queries = None if queries is None else queries.shape[0]
    if may_approximate(backend, points, search, n_queries):
        rising = backend.sort_rows(points)[0]
        cells = cells_for(backend, keep_rows(backend, points, rising), search, n_queries)
        cells = cells._replace(order=rising[cells.order])
    else:
        cells = build_cells(backend, points, consume=True)
    del points
    if queries is None and cells.tree is None and k:
        found, recall = backend.search_by_row(cells, k), 1.0
    else:
        found, recall = find_neighbors(backend, cells, k, search=search, queries=queries)
        order = cells.order
        del cells
        if queries is None:
            found = in_row_order(backend.xp, backend.take_rows, order, found)
        else:
            renumber(backend.take_rows, order, found.indices)
    if kept is not None:
        renumber(backend.take_rows, kept, found.indices)
        if queries is None:
            found = Neighbors(*(backend.take_rows(part, stand_in) for part in found))
    return found, recall


def nearest_neighbors(
    X: Any,
    n_neighbors: int,
    *,
    queries: Any = None,
    metric: str = "euclidean",
    device: str = "auto",
    search: str = "exact",
    n_jobs: int | None = None,
    return_recall: bool = False,
) -> tuple[Any, ...]:
    """Find the nearest rows of ``X`` to each of its rows, or to each of ``queries``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_columns)
        The rows to search. The metric is fitted on them.
    n_neighbors : int
        Neighbours per query. Without ``queries`` a row is not its own neighbour, though its
        copies are.
    queries : array-like or sparse matrix of shape (n_queries, n_columns), optional
        The rows whose neighbours are wanted.
    metric : str, default="euclidean"
        Or "standardized", "cosine", "mahalanobis", "weighted_mahalanobis", "mixed" or "haversine".
        Under ``"cosine"`` the distance is that between rows scaled to length 1, which is
        ``sqrt(2 - 2 cos)``. Under ``"haversine"`` it is the great circle's, in radians.
    device : {"auto", "cuda", "cpu"}
        Where to search.
    search : {"exact", "approximate", "auto"}
        ``"approximate"`` does less work on dense rows of many columns, at a recall of at least
        0.95 on a sample of the queries. ``"auto"`` is exact while that is cheap. Beyond that it
        aims for 0.995, but spends little on neighbours that are hardly nearer than
        the next ones.
    n_jobs : int, optional
        CPU threads; all cores by default.
    return_recall : bool
        Also return the recall.

    Returns
    -------
    distances : float64 array of shape (n_queries, n_neighbors)
        Rising along each row.
    indices : int32 array of shape (n_queries, n_neighbors)
        Rows of ``X``. Among equally distant rows the lower number comes first.
    recall : float
        With ``return_recall``: the measured share of true neighbours found, 1.0 if exact.

    Examples
    --------
    >>> from gpuclust import nearest_neighbors
    >>> distances, indices = nearest_neighbors([[0, 0], [3, 4], [3, 5]], 1)
    >>> distances.tolist(), indices.tolist()
    ([[5.0], [1.0], [1.0]], [[1], [2], [1]])
    """
    check_integer("n_neighbors", n_neighbors)
    check_choice("search", search, SEARCHES)
    with open_input(X, device, n_jobs, metric=metric) as given:
        backend, k, n = given.backend, int(n_neighbors), given.rows.shape[0]
        if k > n - (queries is None):
            itself = ", and a row is not its own neighbour" if queries is None else ""
            raise ValueError(f"n_neighbors is {k:,}, but X has only {n:,} rows{itself}.")
        if queries is not None:
            queries = _like(backend, given.rows, queries, "queries")
        require_list_memory(backend, n if queries is None else queries.shape[0], k, copies=2)
        points, queries, fitted = _mapped(backend, given.rows, queries, metric, "queries")
        (squared, indices), recall = search_rows(backend, points, k, search, queries)
        result = given.export(user_distances(backend.xp, fitted, squared)), given.export(indices)
    return (*result, recall) if return_recall else result


def _sparse_tile(backend: Backend, queries: Array, points: Array) -> Array:
    """`Backend.distance_tile` for CSR rows: a search that asks for every point of a block."""
    xp = backend.xp
    squared = xp.empty((queries.shape[0], points.shape[0]))
    every_query = xp.arange(queries.shape[0])[:, None]
    for start in range(0, points.shape[0], _SPARSE_BLOCK):
        block = points[start : start + _SPARSE_BLOCK]
        found = backend.search(build_cells(backend, block), block.shape[0], queries)
        squared[every_query, start + found.indices] = found.squared
    return squared


def pairwise_distances(
    X: Any,
    Y: Any = None,
    *,
    metric: str = "euclidean",
    device: str = "auto",
    n_jobs: int | None = None,
) -> Any:
    """Compute the distance from each row of ``X`` to each row of ``Y``, by direct differences.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_columns)
        The metric is fitted on these rows.
    Y : array-like or sparse matrix of shape (n_others, n_columns), optional
        ``X`` by default.
    metric : str, default="euclidean"
        As in `nearest_neighbors`.
    device : {"auto", "cuda", "cpu"}
        Where to compute.
    n_jobs : int, optional
        CPU threads; all cores by default.

    Returns
    -------
    distances : float64 array of shape (n_rows, n_others)
        Without ``Y`` it is exactly symmetric, with a zero diagonal.

    Examples
    --------
    >>> from gpuclust import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    with open_input(X, device, n_jobs, metric=metric) as given:
        backend, rows = given.backend, given.rows
        others = None if Y is None else _like(backend, rows, Y, "Y")
        n, m = rows.shape[0], (rows if others is None else others).shape[0]
        is_sparse = backend.sparse.issparse(rows)
        limits.require_memory(
            n * (8 * m + 28 * min(m, _SPARSE_BLOCK) * is_sparse),
            backend.free_memory(),
            f"A {n:,} x {m:,} matrix of distances",
            "Use nearest_neighbors, or pass Y a part at a time.",
        )
        rows, others, fitted = _mapped(backend, rows, others, metric, "Y")
        others = rows if others is None else others
        squared = (
            _sparse_tile(backend, rows, others)
            if is_sparse
            else backend.distance_tile(rows, others)
        )
        return given.export(user_distances(backend.xp, fitted, squared))
