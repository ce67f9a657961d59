"""Clusters from the eigenvectors of a small graph on the host."""

import numpy as np
import scipy.linalg
import scipy.sparse

from gpuclust.backends import select_backend
from gpuclust.backends.base import Graph
from gpuclust.spectral.kmeans import lloyd, orthogonal_start

_STEPS = 10


def coarse_clusters(graph: Graph, volumes: np.ndarray, count: int) -> np.ndarray:
    """k-means on the unit rows of ``count`` eigenvectors of (D - W) x = value diag(volumes) x.

    With the groups' own volumes this is the whole graph's normalised problem, restricted to
    vectors that are constant on each group.
    """
    n, volumes = graph.n_vertices, np.maximum(volumes, 1e-150)
    weights = scipy.sparse.csr_array(graph[::-1], shape=(n, n)).toarray().astype(np.float64)
    roots = np.sqrt(volumes)
    matrix = (np.diag(weights.sum(axis=1)) - weights) / roots / roots[:, None]
    vectors = scipy.linalg.eigh(matrix, subset_by_index=[0, count - 1], check_finite=False)[1]
    rows = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-150)
    rows = np.ascontiguousarray(rows, np.float32)
    start = orthogonal_start(rows, count, roots)
    return lloyd(select_backend("cpu"), rows, volumes, start, _STEPS).labels
