"""Natural neighbours: lists that grow until they stop reaching points that were in none."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend, Neighbors
from gpuclust.neighbors.metric import METRICS
from gpuclust.neighbors.search import require_list_memory
from gpuclust.neighbors.vertices import Vertices, make_vertices
from gpuclust.parameters import check_choice
from gpuclust.validation import open_input


class Natural(NamedTuple):
    """The natural neighbours of the vertices, in mapped units."""

    sup: int
    neighbors: Neighbors  # at least ``sup`` columns; the first ``sup`` are the natural neighbours
    reverse_density: Array  # float64 (n,): the mean distance to the ``sup`` nearest
    recall: float


class NaturalNeighbors(NamedTuple):
    """The result of `natural_neighbors`.

    Attributes
    ----------
    sup : int
        The first list length at which every point is in some list, or no further one is.
    indices : int32 array of shape (n_rows, sup)
        Each row's natural neighbours, nearest first.
    reverse_counts : int32 array of shape (n_rows,)
        How many points have each row as a natural neighbour.
    reverse_density : float64 array of shape (n_rows,)
        The mean distance to the natural neighbours; it is large where the data is sparse.
    """

    sup: int
    indices: Any
    reverse_counts: Any
    reverse_density: Any


def _first_stall(backend: Backend, indices: Array) -> int | None:
    """Sup, if it is within the width of these lists."""
    n, k = indices.shape
    first_column = backend.reverse_counts(indices, k)[1]
    newly_listed = backend.to_host(backend.count_labels(first_column, k + 1))[:k]
    stalls = np.flatnonzero((newly_listed == 0) | (np.cumsum(newly_listed) == n))
    return int(stalls[0]) + 1 if len(stalls) else None


def grow_lists(
    backend: Backend, lists_of: Callable[[int], Neighbors], k: int, largest: int
) -> tuple[Neighbors, int]:
    """Widen lists from k columns until they show Sup or have ``largest``; and that Sup."""
    while True:
        neighbors = lists_of(k)
        stall = _first_stall(backend, neighbors.indices) if k else None
        if stall is not None or k >= largest:
            return neighbors, min(stall or k, largest)
        del neighbors
        k = min(2 * k, largest)


def _largest_sup(vertices: Vertices, max_sup: int | None) -> int:
    return min(max_sup or len(vertices), len(vertices) - 1)


def natural_width(
    vertices: Vertices, neighbors: Neighbors | None, max_sup: int | None, at_least: int
) -> int | None:
    """The length of the lists to search for after ``neighbors``; None once those show Sup."""
    assert vertices.points is not None
    largest = _largest_sup(vertices, max_sup)
    if neighbors is None:
        generous = 16 if vertices.points.shape[1] <= 3 else 48  # Sup grows with the dimension
        return max(min(generous, largest), at_least)
    k = neighbors.indices.shape[1]
    if k >= largest or _first_stall(vertices.backend, neighbors.indices) is not None:
        return None
    return min(2 * k, largest)


def read_natural(
    vertices: Vertices, neighbors: Neighbors, recall: float, max_sup: int | None
) -> Natural:
    """Sup, up to ``max_sup``, from lists that `natural_width` accepts."""
    backend, n, k = vertices.backend, len(vertices), neighbors.indices.shape[1]
    if k == 0:
        return Natural(0, neighbors, backend.xp.zeros(n), 1.0)
    sup = min(_first_stall(backend, neighbors.indices) or k, _largest_sup(vertices, max_sup))
    return Natural(sup, neighbors, _mean_distances(backend, neighbors.squared, sup), recall)


def find_natural(vertices: Vertices, *, max_sup: int | None = None, at_least: int = 0) -> Natural:
    """Find Sup, up to ``max_sup``, with lists of ``at_least`` columns if the vertices suffice."""
    neighbors = None
    while (k := natural_width(vertices, neighbors, max_sup, at_least)) is not None:
        neighbors = None  # freed before the wider ones are made
        neighbors = vertices.neighbors(k)[0]
    assert neighbors is not None
    return read_natural(vertices, neighbors, 1.0, max_sup)


def _mean_distances(backend: Backend, squared: Array, k: int) -> Array:
    height = max(1 << 14, len(squared) // 16)  # the roots of all lists at once would double memory
    xp, sums = backend.xp, []
    for start in range(0, len(squared), height):
        roots = xp.sqrt(squared[start : start + height, :k]).ravel()
        sums.append(backend.row_sums(xp.arange(0, len(roots) + 1, k, dtype=np.int64), roots))
    return xp.concatenate(sums) / k


def natural_neighbors(
    X: Any, *, metric: str = "euclidean", device: str = "auto", n_jobs: int | None = None
) -> NaturalNeighbors:
    """Find each row's natural neighbours, with no neighbour count to choose.

    For r = 1, 2, ... count the points that are among nobody's r nearest. Sup is the first r at
    which that count is 0 or unchanged, and a point's natural neighbours are its Sup nearest.
    Equal rows are one point: they share their results, and lists name the first of them.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_columns)
        The rows.
    metric : str, default="euclidean"
        As in `nearest_neighbors`.
    device : {"auto", "cuda", "cpu"}
        Where to search.
    n_jobs : int, optional
        CPU threads; all cores by default.

    Returns
    -------
    NaturalNeighbors
        A named tuple of ``sup``, ``indices``, ``reverse_counts`` and ``reverse_density``.

    Examples
    --------
    >>> from gpuclust import natural_neighbors
    >>> found = natural_neighbors([[0], [1], [3], [7], [20]])
    >>> found.sup, found.reverse_counts.tolist(), found.reverse_density.tolist()
    (2, [2, 3, 4, 1, 0], [2.0, 1.5, 2.5, 5.0, 15.0])
    """
    check_choice("metric", metric, METRICS)
    with open_input(X, device, n_jobs, metric=metric) as given:
        backend, xp = given.backend, given.backend.xp
        vertices = make_vertices(backend, given.rows, metric, None)
        found, of_row = find_natural(vertices), vertices.of_row
        require_list_memory(backend, len(of_row), found.sup)
        first_row = xp.unique(of_row, return_index=True)[1].astype(np.int32)
        counts = backend.reverse_counts(found.neighbors.indices, found.sup)[0]
        return NaturalNeighbors(
            found.sup,
            given.export(first_row[found.neighbors.indices[:, : found.sup]][of_row]),
            given.export(counts[of_row]),
            given.export(found.reverse_density[of_row] * vertices.unit),
        )
