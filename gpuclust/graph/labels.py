"""Labellings of the vertices: numbering them, and sums over their groups."""

import numpy as np

from gpuclust.backends.base import Array, Backend, Graph
from gpuclust.neighbors.vertices import Vertices


def number_roots(backend: Backend, roots: Array) -> tuple[Array, int]:
    """Gap-free int32 labels from each vertex's root, in the order of the roots, and their count."""
    xp = backend.xp
    numbers = xp.cumsum(roots == xp.arange(len(roots), dtype=np.int32), dtype=np.int32)
    return numbers[roots] - 1, int(numbers[-1]) if len(roots) else 0


def component_labels(backend: Backend, graph: Graph) -> tuple[Array, int]:
    """Each vertex's connected component, and their count."""
    return number_roots(backend, backend.components(graph))


def group_totals(backend: Backend, values: Array, labels: Array, n_groups: int) -> Array:
    """float64 (n_groups,): per-vertex ``values`` summed by label, leaving out -1."""
    return backend.segment_sums(values.reshape(-1, 1), labels, n_groups)[:, 0]


def relabel(backend: Backend, labels: Array, table: Array) -> Array:
    """``table[labels]`` as int32, where -1 stays -1."""
    xp = backend.xp
    return xp.concatenate([table.astype(np.int32), xp.full(1, -1, np.int32)])[labels]


def number_kept(backend: Backend, kept: Array) -> Array:
    """0, 1, 2, ... where the bool array ``kept`` is set and -1 elsewhere, int32."""
    return backend.xp.cumsum(kept, dtype=np.int32) * kept - 1


def number_by_size(vertices: Vertices, labels: Array) -> tuple[Array, int]:
    """Gap-free labels by falling mass, and their count. Equal ones go by their first vertex."""
    backend, xp = vertices.backend, vertices.backend.xp
    n_groups = int(labels.max()) + 1
    masses = backend.to_host(group_totals(backend, vertices.mass, labels, n_groups))
    sizes = np.round(masses / masses.max(), 11) + (masses > 0)  # equal but for rounding is equal
    first = np.zeros(n_groups, np.int32)
    if len(np.unique(sizes)) < n_groups:
        least = xp.full(n_groups + 1, len(vertices), np.int32)
        xp.minimum.at(least, labels + 1, vertices.rank)
        first = backend.to_host(least)[1:]
    table = np.argsort(np.lexsort((first, -sizes)))
    return relabel(backend, labels, backend.to_device(table)), int((masses > 0).sum())


def membership_strength(backend: Backend, graph: Graph, labels: Array) -> Array:
    """The share of each vertex's edge weight that stays inside its cluster.

    Noise scores 0. So does a vertex with no edges, unless it is a cluster by itself.
    """
    xp = backend.xp
    degree = backend.row_sums(graph.indptr, graph.weights)
    share = backend.inner_weights(graph, labels) / xp.where(degree > 0, degree, 1.0)
    alone = backend.count_labels(labels + 1, len(labels) + 1)[labels + 1] == 1
    return xp.where((degree == 0) & alone, 1.0, xp.minimum(share, 1.0)) * (labels >= 0)
