"""Weighted graphs from neighbour lists."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust import limits
from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Graph, Neighbors
from gpuclust.neighbors.moments import power_of_two_scale
from gpuclust.neighbors.sphere import chord
from gpuclust.neighbors.vertices import Vertices, typical_repeats

ONE_WAY_SHARES = {"average": 0.5, "union": 1.0, "mutual": 0.0}
"""What an edge keeps of its weight when only one of its ends lists the other."""

EDGE_WEIGHTS = ("unit", "distance", "gaussian")

LEAST_WEIGHT = 1e-30
"""Lighter edges are dropped: the reciprocal of a degree must fit float32."""

FLAT_DIMENSIONS = 4
"""Up to this many, distances show gaps plainly, and directions from the mean say little."""

_JUMP = 1.3  # even along a line, the fourth neighbour is seldom this much further than the third
_LEAST_FACTOR = 1e-4  # with the floor, this keeps adaptive weights far above LEAST_WEIGHT


class Adaptive(NamedTuple):
    """Constants of ``max(exp(-r) 3 / (2 + r^q), floor) p_i p_j``, where r = d^2 / (s_i s_j).

    In many dimensions, a little further is far emptier: the volume grows as r^(dimension / 2). So
    q rises with it, from 0 at `FLAT_DIMENSIONS`. p = density / (density + the median density)
    quietens sparse regions, where the density of a vertex is its mass over s^2.
    """

    scale_share: float = 0.47  # s_i is the distance this far along the list: the 7th of 15
    densest: float = 0.75  # the greatest p: a clump of near copies must not outweigh a cluster
    one_way: float = 0.4
    floor: float = 1e-6  # keeps every neighbour connected


def _is_usable(xp: Any, squared: Array) -> Array:
    return xp.isfinite(squared) & (squared > 0)


def local_scales(backend: Backend, neighbors: Neighbors, column: int) -> Array:
    """Each vertex's distance at ``column`` of its list (or its last, if fewer); all positive."""
    xp = backend.xp
    squared = neighbors.squared[:, column].copy()
    usable = backend.evaluate(_is_usable, squared)
    if not masks.every(usable):  # only in a user's own lists
        known = xp.where(xp.isfinite(neighbors.squared), neighbors.squared, 0.0)
        squared = xp.where(usable, squared, known.max(axis=1))
        squared = xp.where(squared > 0, squared, float(squared.mean()) or 1.0)
    return xp.sqrt(squared)


def sample_median(backend: Backend, values: Array) -> float:
    """The median of an even sample of a long array, or of all of a short one."""
    return float(np.median(backend.to_host(values[:: 1 + len(values) // 20_000])))


def empty_graph(backend: Backend, n: int) -> Graph:
    """n vertices and no edges."""
    xp = backend.xp
    return Graph(xp.zeros(n + 1, np.int64), xp.empty(0, np.int32), xp.empty(0, np.float32))


def _scale_column(backend: Backend, neighbors: Neighbors, length: int) -> int:
    """The column of the local scale: before ``length``, and before most lists jump elsewhere."""
    n, squared = len(neighbors.squared), neighbors.squared
    sample = backend.to_host(squared[:: 1 + n // 1000, 2:length])
    jumps = np.flatnonzero((sample[:, 1:] > _JUMP**2 * sample[:, :-1]).mean(axis=0) > 0.75)
    return int(jumps[0]) + 2 if len(jumps) else length - 1


def _local_masses(backend: Backend, neighbors: Neighbors, mass: Array) -> Array:
    """Each mass, up to the third greatest nearby: a few much repeated rows are no dense region."""
    heavy = backend.xp.flatnonzero(mass > mass.min())
    nearby = neighbors.indices[heavy, :8]
    local, nearby = mass.copy(), backend.xp.sort(mass[nearby] * (nearby >= 0), axis=1)
    bound = backend.xp.maximum(nearby[:, max(nearby.shape[1] - 3, 0)], mass.min())
    local[heavy] = backend.xp.minimum(mass[heavy], bound)
    return local


def _density(xp: Any, sparseness: Array, median: float, most: float) -> Array:
    return xp.minimum(xp.maximum(median / (median + sparseness), _LEAST_FACTOR), most)


def adaptive_weights(
    backend: Backend, neighbors: Neighbors, k: int, shape: Adaptive, mass: Array, dimension: float
) -> Array:
    """float32 weights of up to k neighbours: free of units, and aware of density and ``mass``."""
    xp, n, k = backend.xp, len(neighbors.indices), min(k, neighbors.indices.shape[1])
    if k == 0:
        return xp.empty((n, 0), np.float32)
    weighted, length = float(mass.max()) > 1, round(shape.scale_share * k)
    if weighted:  # the copies of a much repeated row are neighbours too
        length = min(length, max(round(length / typical_repeats(backend, mass)), 2))
    # In a very small set the list reaches into other clusters, so look less far along it.
    column = _scale_column(backend, neighbors, max(1, min(length, n // 3)))
    scales = local_scales(backend, neighbors, column)
    sparseness, step, weights = scales * scales, 1 + n // 20_000, None
    if weighted:
        mass = _local_masses(backend, neighbors, mass)
        sparseness /= xp.maximum(mass, 1e-100)
        weights = backend.to_host(mass[::step]) + 1e-100
    sample = backend.to_host(sparseness[::step])
    median = float(np.quantile(sample, 0.5, weights=weights, method="inverted_cdf")) or 1.0
    factor = backend.evaluate(_density, sparseness, median, shape.densest)
    power = max(dimension - FLAT_DIMENSIONS, 0) / 2
    return backend.gaussian_weights(neighbors, k, scales, factor, shape.floor, power)


def weighted_graph(backend: Backend, indices: Array, weights: Array, one_way: float) -> Graph:
    """`Backend.symmetrize`, also for lists of no neighbours."""
    if weights.shape[1] == 0:
        return empty_graph(backend, len(weights))
    return backend.symmetrize(indices, weights, one_way)


def adaptive_graph(
    backend: Backend, neighbors: Neighbors, k: int, shape: Adaptive, mass: Array, dimension: float
) -> Graph:
    """The default graph, on the first k neighbours."""
    weights = adaptive_weights(backend, neighbors, k, shape, mass, dimension)
    return weighted_graph(backend, neighbors.indices, weights, shape.one_way)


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


def graph_of_dense(backend: Backend, weights: Array) -> Graph:
    """The graph of a symmetric float32 matrix with a zero diagonal."""
    xp = backend.xp
    present = weights > 0
    indptr = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(present.sum(axis=1))])
    columns = xp.broadcast_to(xp.arange(len(weights), dtype=np.int32), weights.shape)
    return Graph(indptr, columns[present], weights[present])


def edge_sources(backend: Backend, indptr: Array) -> Array:
    """int32 per CSR entry: the row that it is in."""
    xp = backend.xp
    size = int(indptr[-1])
    starts = xp.zeros(size + 1, np.int32)
    xp.add.at(starts, indptr[1:], np.int32(1))
    return xp.cumsum(starts[:size], dtype=np.int32)


def unit_scale(values: Array) -> float:
    """The power of two that brings the greatest of some values, if any, near 1."""
    return float(power_of_two_scale(float(values.max()))) if len(values) else 1.0


def intrinsic_dimension(backend: Backend, neighbors: Neighbors) -> float:
    """The data's own dimension, by maximum likelihood on a sample of the lists."""
    squared = backend.to_host(neighbors.squared[:: 1 + len(neighbors.squared) // 2000][:, :15])
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(squared[:, -1:] / squared[:, :-1])
    logs = logs[np.isfinite(logs)]
    return float(2 / np.clip(logs.mean(), 0.02, 3.0)) if len(logs) else 1.0
