"""How much weight the best modularity partition leaks in data that has no clusters."""

import numpy as np
import scipy.sparse

from gpuclust.backends import masks
from gpuclust.backends.base import Backend, Graph
from gpuclust.graph.edges import without_edges_of
from gpuclust.neighbors.vertices import Vertices
from gpuclust.partition.centres import centred_products, sample_rows

_SAMPLE = 256
_TREE_DEPTH = 32  # a deeper tree is a shape
_TILTS = np.logspace(-2, 12, 57)
# Both are bounds, measured on Gaussians and cubes of 1 to 100 columns, and on random graphs.
_LEAK_PER_WIDTH = 1.15
_MODULARITY_PER_SCATTER = 1.3


def chance_leak(vertices: Vertices, graph: Graph, own_leak: float, count: int) -> float:
    """The leak that the data would have with no clusters; its own is that of ``count`` parts."""
    if vertices.points is not None:
        return _gaussian_leak(vertices, graph)
    # A graph that leaks very little has a geometry, for which a random graph is no fair rival.
    # Yet even along a curve, each part leaks the weight of a few vertices.
    geometric = 3 * max(own_leak, count / len(vertices))
    return min(_random_graph_leak(vertices.backend, graph), geometric)


def _gaussian_leak(vertices: Vertices, graph: Graph) -> float:
    """For a Gaussian with the same covariance, size and neighbours per row.

    Being neighbours shrinks the variance of a pair's difference along each axis by 1 + t x that
    axis's variance. t is such that this carries the information that picks a neighbour among all
    rows. The leak is about the share of the widest axis's spread that is left.
    """
    rows = sample_rows(vertices, _SAMPLE)[0]
    if scipy.sparse.issparse(rows) or rows.shape[1] > len(rows):
        products = centred_products(rows, np.ones(rows.shape[0]))
    else:
        products = np.atleast_2d(np.cov(rows.T, bias=True))
    variances = np.linalg.eigvalsh(products)[::-1]
    weights = vertices.backend.to_host(graph.weights[:: 1 + len(graph.weights) // 4096])
    if variances[0] <= 0 or len(weights) == 0:
        return 0.0
    weights = weights / np.float64(weights.max())
    degree = len(graph.weights) / len(vertices) * weights.mean() ** 2 / (weights**2).mean()
    shrinkage = 1 + _TILTS[:, None] * np.maximum(variances / variances[0], 0.0)
    information = (np.log(shrinkage) - 1 + 1 / shrinkage).sum(axis=1) / 2
    tilt = np.exp(np.interp(np.log(len(vertices) / degree), information, np.log(_TILTS)))
    random_graph = 1 - _MODULARITY_PER_SCATTER / np.sqrt(degree)  # no geometry leaks more
    return float(min(_LEAK_PER_WIDTH / np.sqrt(1 + tilt), random_graph))


def _random_graph_leak(backend: Backend, graph: Graph) -> float:
    """For a random graph, whose modularity comes from the scatter of each vertex's weights.

    With unit weights it is about the mean square root of the degree, over the mean degree.
    """
    xp = backend.xp
    degrees = backend.row_sums(graph.indptr, graph.weights)
    squares = backend.row_sums(graph.indptr, graph.weights * graph.weights)
    scatter = xp.sqrt(xp.maximum(squares - degrees * degrees / max(len(degrees) - 1, 1), 0.0))
    share = float(scatter.sum()) / (float(degrees.sum()) or 1.0)
    return 1 - _MODULARITY_PER_SCATTER * share


def without_trees(backend: Backend, graph: Graph) -> Graph:
    """``graph`` with no edges in its dangling and separate trees, unless that is most of it.

    One edge cuts a tree anywhere, so in any sparse network they would pass for clusters.
    """
    degrees = graph.indptr[1:] - graph.indptr[:-1]
    kept, n_linked = degrees > 1, masks.count(degrees > 0)
    if (n_kept := masks.count(kept)) == n_linked:
        return graph
    for _ in range(_TREE_DEPTH):
        kept &= backend.row_sums(graph.indptr, kept.astype(np.float32)[graph.indices]) > 1
        if n_kept == (n_kept := masks.count(kept)):
            break
    return without_edges_of(backend, graph, kept) if 2 * n_kept >= n_linked else graph
