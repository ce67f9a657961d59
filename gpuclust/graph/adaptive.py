"""The default graph, whose weights follow the local scale and density."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend, Graph, Neighbors
from gpuclust.graph.edges import weighted_graph
from gpuclust.graph.scales import local_scales
from gpuclust.neighbors.vertices import typical_repeats

FLAT_DIMENSIONS = 4
"""Up to this many, distances show gaps plainly, and directions from the mean say little."""

_JUMP = 1.3  # even along a line, the fourth neighbour is seldom this much further than the third
_LEAST_FACTOR = 1e-4  # with the floor, this keeps adaptive weights far above LEAST_WEIGHT


class Adaptive(NamedTuple):
    """Constants of ``max(exp(-r) max(3 / (2 + r^q), 0.05), floor) p_i p_j``; r = d^2 / (s_i s_j).

    In many dimensions, a little further is far emptier: the volume grows as r^(dimension / 2). So
    q rises with it, from 0 at `FLAT_DIMENSIONS`. p = density / (density + the median density)
    quietens sparse regions, where the density of a vertex is its mass over s^2.
    """

    scale_share: float = 0.47  # s_i is the distance this far along the list: the 7th of 15
    densest: float = 0.75  # the greatest p: a clump of near copies must not outweigh a cluster
    one_way: float = 0.4
    floor: float = 1e-6  # keeps every neighbour connected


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


def adaptive_graph(
    backend: Backend, neighbors: Neighbors, k: int, shape: Adaptive, mass: Array, dimension: float
) -> Graph:
    """The default graph, on the first k neighbours."""
    weights = adaptive_weights(backend, neighbors, k, shape, mass, dimension)
    return weighted_graph(backend, neighbors.indices, weights, shape.one_way)
