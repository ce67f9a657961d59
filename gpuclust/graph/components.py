"""Components, the size rule, and labels for vertices that were set aside."""

import numpy as np

from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Graph
from gpuclust.graph.affinity import edge_sources
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.vertices import Vertices

SMALL_SHARE = 0.1
"""A group under this share of its peers is too small to be a cluster, unless it stands clear."""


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


def least_cluster_mass(vertices: Vertices, n_clusters: int, min_cluster_size: int | None) -> float:
    """The mass below which a group is too small: `SMALL_SHARE` of an even split, by default.

    The total is counted in typical vertices, so that one much repeated row hides no cluster.
    """
    slack = 1 - 1e-9  # a group of exactly the least size passes despite rounding
    if min_cluster_size is not None:
        return slack * min_cluster_size * len(vertices) / vertices.total_weight
    return (
        slack * min(1.0, vertices.typical_mass) * max(2.0, SMALL_SHARE * len(vertices) / n_clusters)
    )


def attach(vertices: Vertices, graph: Graph, labels: Array) -> Array:
    """Give each vertex labelled -1 the label of the nearest labelled vertex.

    With no coordinates, those that no edge reaches join the cluster that has the most vertices
    with few edges.
    """
    backend = vertices.backend
    if int(labels.min()) >= 0:
        return labels
    aside = backend.xp.flatnonzero(labels < 0)
    if vertices.points is None:
        labels = spread_labels(backend, graph, labels)
        # By Poisson's law, a vertex with d edges had the chance exp(-d) of having none.
        sparseness = backend.xp.exp((graph.indptr[:-1] - graph.indptr[1:]).astype(np.float64))
        sparseness += 1e-3  # where that is negligible, size decides
        likeliest = group_totals(backend, sparseness, labels, int(labels.max()) + 1).argmax()
        return backend.xp.where(labels < 0, likeliest, labels).astype(np.int32)
    queries = select_rows(backend, vertices.points, aside)
    groups = (labels >= 0).astype(np.int32)
    nearest = vertices.nearest(queries, 1, groups, groups[aside]).indices[:, 0]
    labels = labels.copy()
    labels[aside] = labels[nearest]
    return labels


def _edges_of(backend: Backend, indptr: Array, rows: Array) -> tuple[Array, Array]:
    """The offsets of some CSR rows when laid end to end, and the places of their entries."""
    xp, starts = backend.xp, indptr[rows]
    offsets = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(indptr[rows + 1] - starts)])
    shifts = (starts - offsets[:-1])[edge_sources(backend, offsets)]
    return offsets, shifts + xp.arange(len(shifts), dtype=np.int64)


def spread_labels(backend: Backend, graph: Graph, labels: Array) -> Array:
    """Label the vertices marked -1 along the heaviest edges, as far as any edge reaches."""
    if not len(graph.indices) or int(labels.min()) >= 0:
        return labels
    aside, labels = backend.xp.flatnonzero(labels < 0), labels.copy()
    indptr, edges = _edges_of(backend, graph.indptr, aside)
    indices, weights, own = graph.indices[edges], graph.weights[edges], labels[aside]
    while len(indices) and int(own.min()) < 0:
        pull = weights * (labels[indices] >= 0)
        best = backend.row_argmax(indptr, pull)
        reached = (own < 0) & (best >= 0) & (pull[best] > 0)
        if not masks.some(reached):
            break
        labels[aside] = own = backend.xp.where(reached, labels[indices[best]], own)
    return labels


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


def drop_components(backend: Backend, graph: Graph, kept: Array) -> Graph:
    """The graph on the vertices marked in ``kept``, which no edge may leave."""
    xp = backend.xp
    lengths = graph.indptr[1:] - graph.indptr[:-1]
    indptr = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(lengths[kept])])
    indices, weights = graph.indices, graph.weights
    if int(indptr[-1]) < len(indices):
        staying = kept[indices]
        indices, weights = indices[staying], weights[staying]
    return Graph(indptr, number_kept(backend, kept)[indices], weights)


def without_edges_of(backend: Backend, graph: Graph, kept: Array) -> Graph:
    """``graph`` with no edges at the vertices that are not marked in ``kept``."""
    xp = backend.xp
    staying = kept[graph.indices]
    staying[_edges_of(backend, graph.indptr, xp.flatnonzero(~kept))[1]] = False
    indptr = graph.indptr - xp.searchsorted(xp.flatnonzero(~staying), graph.indptr)
    return Graph(indptr, graph.indices[staying], graph.weights[staying])
