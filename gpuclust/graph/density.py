"""How dense each vertex's surroundings are.

The measure is the log of the volume that a unit of mass has to itself, so a difference of
log(2) means half the density in any dimension.
"""

import numpy as np

from gpuclust.backends.base import Array, Backend, Graph, Neighbors
from gpuclust.graph.scales import local_scales
from gpuclust.neighbors.vertices import Vertices

SPACING_NEIGHBORS = 15


def neighbor_spacing(backend: Backend, neighbors: Neighbors) -> Array | None:
    """The root mean square of each vertex's 15 least distances; None if none is listed."""
    squared = neighbors.squared[:, :SPACING_NEIGHBORS]
    if squared.shape[1] == 0:
        return None
    n, k = squared.shape
    starts = backend.xp.arange(0, (n + 1) * k, k, dtype=np.int64)
    means = backend.row_sums(starts, backend.xp.ascontiguousarray(squared).ravel()) / k
    if not np.isfinite(float(means.max())):  # a user's own lists may be short
        return local_scales(backend, neighbors, squared.shape[1] - 1)
    return backend.xp.sqrt(means)


def log_volumes(vertices: Vertices, graph: Graph, spacing: Array | None, dimension: float) -> Array:
    """float64 per vertex, from ``spacing`` in ``dimension`` dimensions, or else from its degree."""
    backend, xp, mass = vertices.backend, vertices.backend.xp, vertices.mass
    if spacing is None:
        found = -xp.log(xp.maximum(backend.row_sums(graph.indptr, graph.weights), 1e-300))
    else:
        found = dimension * xp.log(xp.maximum(spacing, 1e-300))
    if float(mass.min()) < float(mass.max()):
        nearby = mass + backend.row_sums(graph.indptr, mass[graph.indices])
        found -= xp.log(xp.maximum(nearby / (1 + xp.diff(graph.indptr)), 1e-300))
    return found


def cluster_keys(values: Array, labels: Array) -> Array:
    """int64 keys that sort by label and then by value: floats from 0 up sort as their bits do."""
    bits = values.astype(np.float32).view(np.int32)
    return (labels.astype(np.int64) << 32) + bits
