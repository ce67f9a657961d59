"""Graphs and neighbour lists that users bring."""

from typing import Any

import numpy as np

from gpuclust import limits
from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Graph, Neighbors
from gpuclust.graph.edges import LEAST_WEIGHT, edge_sources, graph_of_dense, unit_scale

_TRIANGLES = 2000
_PROFILES = 32
_ROUNDING = 1e-5  # of the greatest entry: how far below 0 float32 arithmetic may leave a 0
_MOST_ZEROS = 1 / 3  # of the listed distances; with more, copies crowd out the true neighbours


def _finite(backend: Backend, values: Array) -> Array:
    """``values`` with 0 for infinity, which stands for an unknown distance."""
    return backend.xp.where(values < np.inf, values, 0)


def _checked_matrix(backend: Backend, matrix: Array, affinity: str) -> Array:
    """The matrix, with 0 where rounding left an entry just below it."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"affinity={affinity!r} needs a square matrix; got shape {matrix.shape}. "
            'For rows of features, use affinity="adaptive".'
        )
    values = matrix.data if backend.sparse.issparse(matrix) else matrix
    what = f"A precomputed matrix of {values.size:,} entries"
    limits.require_memory(64 * values.size, backend.free_memory(), what, "Pass a sparser graph.")
    least = float(values.min()) if values.size else 0.0
    if least >= 0:
        return matrix
    if least < -_ROUNDING * float(_finite(backend, values).max()):
        raise ValueError(
            f"Negative values in data: affinity={affinity!r} needs entries of at least 0, and "
            f"the least is {least:.3g}."
        )
    values = backend.xp.maximum(values, 0)
    if backend.sparse.issparse(matrix):
        return backend.sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)
    return values


def _holds_distances(backend: Backend, matrix: Array) -> bool:
    """Zero on the diagonal, positive elsewhere, and a metric or the square of one on a sample."""
    xp, n = backend.xp, len(matrix)
    if n < 4 or float(xp.diagonal(matrix).max()) > 1e-6 * float(matrix.max()):
        return False
    i, j, k = (
        backend.to_device(a) for a in np.random.default_rng(0).integers(0, n, (3, _TRIANGLES))
    )
    sides = matrix[i, j][i != j]
    if float((sides > 0).mean()) < 0.9 or float(sides.min()) == float(sides.max()):
        return False
    if not bool((matrix[i, j] ** 0.5 <= (matrix[i, k] ** 0.5 + matrix[k, j] ** 0.5) * 1.001).all()):
        return False
    # Even similarities pass that too. But of two rows, a small distance makes them alike.
    rows = matrix[i[:_PROFILES]]
    least, greatest = xp.argmin(xp.where(rows > 0, rows, np.inf), axis=1), xp.argmax(rows, axis=1)
    unlike = [xp.abs(matrix[others] - rows).sum(axis=1) for others in (least, greatest)]
    return float((unlike[0] < unlike[1]).mean()) > 0.5


def _scaled(xp: Any, values: Array, factor: float) -> Array:
    return (values * factor).astype(np.float32)


def given_graph(backend: Backend, matrix: Array) -> tuple[Graph, float]:
    """(A + A') / 2 without its diagonal, and the user's weight per stored weight."""
    xp, n = backend.xp, matrix.shape[0]
    matrix = _checked_matrix(backend, matrix, "precomputed")
    if not backend.sparse.issparse(matrix):
        if _holds_distances(backend, matrix):
            raise ValueError(
                'affinity="precomputed" needs similarities, and this matrix holds distances: its '
                "diagonal is zero and it obeys the triangle inequality. Use "
                'affinity="precomputed_nearest_neighbors". If these really are similarities, '
                "pass them as a sparse matrix."
            )
        both = matrix / 2 + matrix.T / 2
        both[xp.arange(n), xp.arange(n)] = 0
        scale = unit_scale(both.ravel())
        both = (both.astype(np.float64, copy=False) * scale).astype(np.float32)
        return graph_of_dense(backend, both * (both >= LEAST_WEIGHT)), 1 / scale
    values = matrix.data
    if masks.some(matrix.diagonal() != 0):
        values = values * (edge_sources(backend, matrix.indptr) != matrix.indices)
    scale = unit_scale(values)
    # Values of a usual size are scaled as they are, with no float64 copy.
    halves = backend.evaluate(
        _scaled, values if 1e-6 < scale < 1e6 else backend.widen(values), scale / 2
    )
    given = Graph(
        matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), halves
    )
    if len(halves) and float(halves.min()) >= LEAST_WEIGHT and backend.is_symmetric(given):
        halves *= 2  # a transpose would cost a cache miss for each edge
        return given, 1 / scale
    half = backend.sparse.csr_matrix((halves, matrix.indices, matrix.indptr), (n, n))
    both = (half + half.T).tocsr()
    both.sum_duplicates()
    if both.nnz and float(both.data.min()) < LEAST_WEIGHT:
        both.data *= both.data >= LEAST_WEIGHT
        both.eliminate_zeros()
    indptr, indices = both.indptr.astype(np.int64), both.indices.astype(np.int32, copy=False)
    return Graph(indptr, indices, both.data), 1 / scale


def _least_entries(backend: Backend, matrix: Array, k: int) -> Neighbors:
    xp, n = backend.xp, matrix.shape[0]
    if not backend.sparse.issparse(matrix):
        distances = matrix.astype(np.float64) * unit_scale(_finite(backend, matrix).ravel())
        distances[xp.arange(n), xp.arange(n)] = np.inf
        nearest = xp.argsort(distances, axis=1, kind="stable")[:, : min(k, n - 1)]
        squared = xp.take_along_axis(distances, nearest, 1) ** 2
        nearest = xp.where(squared < np.inf, nearest, -1)
        return Neighbors(xp.ascontiguousarray(squared), xp.ascontiguousarray(nearest, np.int32))
    matrix.sum_duplicates()
    rows = edge_sources(backend, matrix.indptr)
    others = (rows != matrix.indices) & (matrix.data < np.inf)
    rows, columns, values = rows[others], matrix.indices[others], matrix.data[others]
    ranking = xp.argsort(values, kind="stable")
    ranking = ranking[xp.argsort(rows[ranking], kind="stable")]
    place = xp.arange(len(rows)) - xp.searchsorted(rows, xp.arange(n, dtype=np.int32))[rows]
    k = min(k, int(place.max()) + 1) if len(rows) else 0
    kept = place < k
    ranking, at = ranking[kept], (rows[kept], place[kept])
    lists = Neighbors(xp.full((n, k), np.inf), xp.full((n, k), -1, np.int32))
    lists.squared[at] = (values[ranking].astype(np.float64) * unit_scale(values)) ** 2
    lists.indices[at] = columns[ranking].astype(np.int32)
    return lists


def given_neighbors(backend: Backend, matrix: Array, k: int) -> Neighbors:
    """Each row's k least distances to other rows.

    A zero that a sparse matrix stores is a distance, and infinity is none.
    """
    matrix = _checked_matrix(backend, matrix, "precomputed_nearest_neighbors")
    values = matrix.data if backend.sparse.issparse(matrix) else matrix
    own = float(matrix.diagonal().min())
    if 0 < own < np.inf and own > float(values.min()) and own >= float(values.mean()):
        raise ValueError(
            'affinity="precomputed_nearest_neighbors" needs distances, and this matrix holds '
            'similarities: its diagonal is large. Use affinity="precomputed".'
        )
    lists = _least_entries(backend, matrix, k)
    zeros, listed = int((lists.squared == 0).sum()), int((lists.indices >= 0).sum())
    if zeros > _MOST_ZEROS * listed:
        raise ValueError(
            f"{zeros / listed:.0%} of the nearest distances are 0, so copies of rows crowd out "
            "their neighbours. Drop the repeated rows, raise n_neighbors, or pass the features. "
            "If a stored 0 means no edge, call eliminate_zeros() first."
        )
    return lists
