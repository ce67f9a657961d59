"""The most typical rows of each cluster."""

import numpy as np

from gpuclust.backends.base import Array
from gpuclust.graph.density import cluster_keys
from gpuclust.neighbors.vertices import Vertices

_EXEMPLARS = 5


def find_exemplars(
    vertices: Vertices, volumes: Array, strength: Array, labels: Array
) -> list[np.ndarray]:
    """Per cluster, the first rows of its densest vertices, on the host and best first.

    A vertex's density counts by its ``strength``, the share of its edges' weight that stays inside.
    """
    backend, xp = vertices.backend, vertices.backend.xp
    members, count = xp.flatnonzero(labels >= 0), int(labels.max()) + 1
    labels = labels[members]
    costs = (volumes - xp.log(xp.maximum(strength, 1e-300)))[members]
    keys = cluster_keys(costs - costs.min(), labels)
    sizes = backend.count_labels(labels, count).astype(np.int64)
    last = xp.sort(keys)[xp.cumsum(sizes) - sizes + xp.minimum(sizes, _EXEMPLARS) - 1]
    within = xp.flatnonzero(keys <= last[labels])
    best = members[within]
    parts = keys[within], vertices.rank[best], vertices.first_rows()[best]
    keys, ranks, rows = map(backend.to_host, parts)
    order = np.lexsort((ranks, keys))
    starts = np.searchsorted(keys[order] >> 32, np.arange(1, count))
    return [tied[:_EXEMPLARS] for tied in np.split(rows[order], starts)]
