"""The dense eigensolver."""

import numpy as np

from gpuclust.backends.base import Array, Backend
from gpuclust.graph.edges import edge_sources
from gpuclust.spectral.laplacian import Laplacian, null_vectors, spectrum_width


def dense_eigenpairs(
    backend: Backend, laplacian: Laplacian, count: int
) -> tuple[np.ndarray, Array]:
    """The ``count`` lowest eigenpairs beyond the null space, in float64."""
    xp, graph = backend.xp, laplacian.graph
    n = graph.n_vertices
    root = xp.sqrt(laplacian.mass)
    null = null_vectors(backend, laplacian) * root[:, None]
    matrix = null @ (null.T * (2 * spectrum_width(laplacian)))  # lifts the null space to the top
    sources = edge_sources(backend, graph.indptr)
    matrix[sources, graph.indices] -= graph.weights / (root[sources] * root[graph.indices])
    matrix[xp.arange(n), xp.arange(n)] += laplacian.degree / laplacian.mass
    values, vectors = xp.linalg.eigh(matrix)
    return backend.to_host(values[:count]), xp.ascontiguousarray(vectors[:, :count] / root[:, None])
