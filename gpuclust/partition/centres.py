"""Links between the centres of the dendrogram's leaves, for data of many dimensions.

There a single edge is a noisy witness, and the parts of a broad cluster share few. A centre
averages the noise out, so leaves that lie in one direction from the mean belong together.
"""

from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.backends.base import Array, Graph, Neighbors
from gpuclust.graph.adaptive import FLAT_DIMENSIONS
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.vertices import Vertices
from gpuclust.partition import settings
from gpuclust.partition.dendrogram import Tree
from gpuclust.partition.levels import Level
from gpuclust.partition.subclusters import host_matrix

_SAMPLE_PER_LEAF = 32
MOST_LEAVES = 3000  # their cosines are a dense matrix


def sample_rows(vertices: Vertices, size: int) -> tuple[Any, Array]:
    """Up to ``size`` evenly spaced points on the host, and their vertices."""
    backend = vertices.backend
    chosen = backend.xp.arange(0, len(vertices), -(-len(vertices) // size), dtype=np.int32)
    return backend.to_host(select_rows(backend, vertices.points, chosen)), chosen


def centred_products(rows: Any, weights: np.ndarray) -> np.ndarray:
    """The inner products of dense or sparse rows about their weighted mean."""
    shares, rows = weights / weights.sum(), rows.astype(np.float64)
    if not scipy.sparse.issparse(rows):
        rows = rows - shares @ rows
        return rows @ rows.T
    products = (rows @ rows.T).toarray()
    means = products @ shares
    return products - means - means[:, None] + shares @ means


def _cosines(vertices: Vertices, leaves: Array, n_leaves: int) -> np.ndarray:
    """(leaves, leaves): the cosine between two centres, seen from the mean of the data."""
    rows, chosen = sample_rows(vertices, _SAMPLE_PER_LEAF * n_leaves)
    own = vertices.backend.to_host(leaves[chosen]) + 1
    sizes = np.bincount(own, minlength=n_leaves + 1)
    means = scipy.sparse.csr_matrix(
        (1 / sizes[own], (own, np.arange(len(own)))), (len(sizes), len(own)), rows.dtype
    )
    products = centred_products((means @ rows)[1:], sizes[1:] + 1e-30)
    inverse = (sizes[1:] > 0) / np.sqrt(np.maximum(np.diag(products), 1e-300))
    products *= inverse
    products *= inverse[:, None]
    return products


def link_centres(
    vertices: Vertices, tree: Tree, top: Level, labels: np.ndarray, dimension: float
) -> Level | None:
    """The leaves' level, which is on the host, with links added; None where they would not help.

    Each leaf is linked to half as many others as a cluster of ``labels`` has on average.
    """
    cpu, graph, k = top.backend, top.graph, top.size // (int(labels.max()) + 1) // 2
    strength = settings.current().centre_links * min((dimension - FLAT_DIMENSIONS) / 2, 1)
    if vertices.points is None or strength <= 0 or k < 2 or top.size > MOST_LEAVES:
        return None
    crossing = (cpu.row_sums(graph.indptr, graph.weights) - cpu.inner_weights(graph, labels)).sum()
    if crossing <= 0:
        return None
    distances = np.maximum(1 - _cosines(vertices, tree.subclusters, top.size), 1e-12)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, (k // 2, k), axis=1)[:, : k + 1].astype(np.int32)
    lists = Neighbors(np.take_along_axis(distances, nearest, 1), nearest)
    shares = np.sqrt(top.volumes / top.volumes.max() + 1e-12)
    weights = cpu.gaussian_weights(lists, k + 1, np.sqrt(lists.squared[:, k // 2]), shares, 1e-6)
    links = host_matrix(cpu, cpu.symmetrize(nearest, weights, 0.5))
    both = host_matrix(cpu, graph) + links * np.float32(strength * crossing / links.sum())
    graph = Graph(both.indptr.astype(np.int64), both.indices.astype(np.int32), both.data)
    return top._replace(edges=top.edges._replace(graph=graph, counts=np.ones(both.nnz)))
