"""A graph on the vertices as a matrix over the user's rows."""

import numpy as np

from gpuclust.backends.base import Array, Graph
from gpuclust.graph.edges import edge_sources
from gpuclust.neighbors.vertices import Vertices


def row_matrix(vertices: Vertices, graph: Graph, unit: float) -> Array:
    """A float64 CSR matrix in which each vertex is the first row that maps to it.

    Giving equal rows the same edges would be quadratic in their number.
    """
    backend, n, first_row = vertices.backend, len(vertices.of_row), vertices.first_rows()
    ends = first_row[edge_sources(backend, graph.indptr)], first_row[graph.indices]
    weights = graph.weights.astype(np.float64) * unit
    return backend.sparse.coo_matrix((weights, ends), shape=(n, n)).tocsr()
