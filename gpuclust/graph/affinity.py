"""The textbook graphs: plain neighbours, a radius, and the complete Gaussian one."""

import numpy as np

from gpuclust import limits
from gpuclust.backends.base import Array, Backend, Graph, Neighbors
from gpuclust.graph.edges import LEAST_WEIGHT, graph_of_dense, weighted_graph
from gpuclust.graph.scales import local_scales, sample_median
from gpuclust.neighbors.sphere import chord
from gpuclust.neighbors.vertices import Vertices

ONE_WAY_SHARES = {"average": 0.5, "union": 1.0, "mutual": 0.0}
"""What an edge keeps of its weight when only one of its ends lists the other."""

EDGE_WEIGHTS = ("unit", "distance", "gaussian")


def _gaussian(backend: Backend, squared: Array, gamma: float) -> Array:
    weights = backend.xp.exp(squared * -gamma).astype(np.float32)
    return weights * (weights >= LEAST_WEIGHT)


def gaussian_gamma(vertices: Vertices, gamma: float | None, neighbors: Neighbors, k: int) -> float:
    """``gamma`` in mapped units. The default is 1 / (2 s^2), s being the mean k-th distance."""
    k = min(k, neighbors.indices.shape[1])
    if gamma is not None:
        return min(gamma * vertices.unit * vertices.unit, 1e300)
    sigma = float(local_scales(vertices.backend, neighbors, k - 1).mean()) if k else 1.0
    return 0.5 / sigma**2


def neighbor_graph(
    backend: Backend,
    neighbors: Neighbors,
    k: int,
    weights: str = "unit",
    symmetrize: str = "average",
    gamma: float = 1.0,
) -> Graph:
    """The plain graph of the first k neighbours. Distance weights are in mapped units."""
    xp = backend.xp
    squared = neighbors.squared[:, :k]
    if weights == "unit":
        values = xp.ones(squared.shape, np.float32)
    elif weights == "distance":
        values = xp.clip(xp.sqrt(squared), LEAST_WEIGHT, 1 / LEAST_WEIGHT).astype(np.float32)
    else:
        values = _gaussian(backend, squared, gamma)
    values = xp.ascontiguousarray(values)
    return weighted_graph(backend, neighbors.indices, values, ONE_WAY_SHARES[symmetrize])


def _squared_radius(
    vertices: Vertices, neighbors: Neighbors, k: int, radius: float | None
) -> float:
    if radius is not None:
        if vertices.metric is not None and vertices.metric.metric == "haversine":
            radius = chord(radius)
        return min(radius / vertices.unit, 1e100) ** 2
    return sample_median(vertices.backend, neighbors.squared[:, :k][:, -1])


def radius_width(
    vertices: Vertices, neighbors: Neighbors, k: int, radius: float | None
) -> int | None:
    """The length of the lists to search for next; None once all of these reach past ``radius``."""
    width = neighbors.indices.shape[1]
    if width >= len(vertices) - 1:
        return None
    if float(neighbors.squared[:, -1].min()) > _squared_radius(vertices, neighbors, k, radius):
        return None
    what, advice = f"A radius that holds over {width:,} neighbours", "Lower radius."
    limits.require_memory(120 * width * len(vertices), vertices.backend.free_memory(), what, advice)
    return 3 * width


def radius_neighbors(
    vertices: Vertices, neighbors: Neighbors, k: int, radius: float | None
) -> Neighbors:
    """The listed neighbours within ``radius``; by default, the median distance to the k-th."""
    if neighbors.indices.shape[1] == 0:
        return neighbors
    within = neighbors.squared <= _squared_radius(vertices, neighbors, k, radius)
    indices = vertices.backend.xp.where(within, neighbors.indices, -1)
    return Neighbors(neighbors.squared, indices.astype(np.int32, copy=False))


def require_full_graph(backend: Backend, n: int) -> None:
    """Refuse a complete graph that would not fit."""
    what, advice = f'affinity="rbf" on {n:,} distinct rows', 'Use affinity="adaptive".'
    limits.require_memory(28 * n * n, backend.free_memory(), what, advice)


def full_graph(vertices: Vertices, gamma: float) -> Graph:
    """The complete Gaussian graph of Ng, Jordan and Weiss."""
    backend, points = vertices.backend, vertices.points
    xp, n = backend.xp, len(vertices)
    if backend.sparse.issparse(points):
        return neighbor_graph(backend, vertices.neighbors(n)[0], n, "gaussian", "union", gamma)
    assert points is not None
    weights = xp.empty((n, n), np.float32)
    height = max(1, (1 << 22) // n)
    for start in range(0, n, height):
        squared = backend.distance_tile(points[start : start + height], points)
        weights[start : start + height] = _gaussian(backend, squared, gamma)
    weights[xp.arange(n), xp.arange(n)] = 0
    return graph_of_dense(backend, weights)
