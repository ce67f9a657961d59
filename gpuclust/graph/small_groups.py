"""Which groups are too small to be clusters, and labels for their vertices."""

import numpy as np

from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Graph
from gpuclust.graph.edges import edges_of
from gpuclust.graph.labels import group_totals
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.vertices import Vertices

SMALL_SHARE = 0.1
"""A group under this share of its peers is too small to be a cluster, unless it stands clear."""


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


def spread_labels(backend: Backend, graph: Graph, labels: Array) -> Array:
    """Label the vertices marked -1 along the heaviest edges, as far as any edge reaches."""
    if not len(graph.indices) or int(labels.min()) >= 0:
        return labels
    aside, labels = backend.xp.flatnonzero(labels < 0), labels.copy()
    indptr, edges = edges_of(backend, graph.indptr, aside)
    indices, weights, own = graph.indices[edges], graph.weights[edges], labels[aside]
    while len(indices) and int(own.min()) < 0:
        pull = weights * (labels[indices] >= 0)
        best = backend.row_argmax(indptr, pull)
        reached = (own < 0) & (best >= 0) & (pull[best] > 0)
        if not masks.some(reached):
            break
        labels[aside] = own = backend.xp.where(reached, labels[indices[best]], own)
    return labels
