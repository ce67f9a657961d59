"""The quality that is printed beside every time."""

from typing import Any

import numpy as np
import scipy.sparse

_MOST_SCORED_ROWS = 2_000_000
_CHUNK_ROWS = 50_000


def comparable(truth: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both labellings without the reference's noise; a method's noise point is its own cluster."""
    kept = truth > 0
    labels = np.asarray(labels)[kept].astype(np.int64)
    return truth[kept], np.where(labels < 0, -1 - np.arange(len(labels)), labels)


def ari(truth: np.ndarray, labels: np.ndarray) -> float:
    """Adjusted Rand index of `comparable` labels, over evenly spaced rows of a very large set."""
    from sklearn.metrics import adjusted_rand_score

    step = -(-len(truth) // _MOST_SCORED_ROWS)
    return float(adjusted_rand_score(*comparable(truth[::step], labels[::step])))


def ami(truth: np.ndarray, labels: np.ndarray) -> float:
    """Adjusted mutual information of `comparable` labels."""
    from sklearn.metrics import adjusted_mutual_info_score

    return float(adjusted_mutual_info_score(*comparable(truth, labels)))


def _sparse_recall(points: Any, rows: np.ndarray, indices: np.ndarray, k: int) -> float:
    from sklearn.metrics.pairwise import euclidean_distances

    points, found = points.astype(np.float64), 0
    for row, distances in zip(rows, euclidean_distances(points[rows], points), strict=True):
        limit = np.partition(distances, k)[k] * (1 + 1e-6)
        found += min(k, int((distances[np.setdiff1d(indices[row], [row, -1])] <= limit).sum()))
    return found / (k * len(rows))


def recall(points: Any, indices: np.ndarray, k: int) -> float:
    """Share of the k true neighbours in sampled rows' lists, by float64 brute force.

    A neighbour that ties with the k-th counts. A list may hold its own row, which does not.
    """
    n, is_sparse = points.shape[0], scipy.sparse.issparse(points)
    n_queries = min(n, int(np.clip((1e7 if is_sparse else 1e8) // n, 32, 256)))
    rows = np.random.default_rng(0).choice(n, n_queries, replace=False)
    if is_sparse:
        return _sparse_recall(points, rows, indices, k)
    centre = points[rows].mean(axis=0, dtype=np.float64)
    queries = points[rows] - centre
    nearest = np.empty((n_queries, 0))
    for start in range(0, len(points), _CHUNK_ROWS):
        chunk = points[start : start + _CHUNK_ROWS] - centre
        nearest = np.hstack([nearest, (chunk**2).sum(axis=1) - 2 * queries @ chunk.T])
        nearest = np.partition(nearest, k, axis=1)[:, : k + 1]
    lengths = (queries**2).sum(axis=1)
    reach = (nearest.max(axis=1) + lengths) * (1 + 1e-9) + 1e-13 * lengths
    found = 0
    for row, query, limit in zip(rows, queries, reach, strict=True):
        listed = np.setdiff1d(indices[row], [row, -1])
        found += min(k, int((((points[listed] - centre - query) ** 2).sum(axis=1) <= limit).sum()))
    return found / (k * n_queries)
