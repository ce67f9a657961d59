"""Seeing past a grain: the stripes of a rounded column, scan lines, repeated measurements.

With many rows, neighbour lists never leave one piece of the grain, so the graph shows the pieces
and nothing coarser. They give themselves away by having no thickness. Groups about as wide as the
gaps between them then become weighted points, whose own graph shows the clusters. Such points also
serve data along a curve, where any chance hole cuts the graph of the rows, and none cuts theirs.
"""

import numpy as np

from gpuclust.backends import select_backend
from gpuclust.backends.base import Graph
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.vertices import Vertices, make_vertices
from gpuclust.partition import settings
from gpuclust.partition.centres import sample_rows
from gpuclust.partition.dendrogram import Tree, divide, least_below

_PROBES = 64
_FEW = 6  # the neighbours that lie within the local scale


def _is_fine(vertices: Vertices, graph: Graph) -> bool:
    """Whether edges are short beside the data's spread. If not, the graph sees its shape."""
    backend = vertices.backend
    rows, chosen = sample_rows(vertices, _PROBES)
    others = graph.indices[backend.xp.minimum(graph.indptr[chosen], len(graph.indices) - 1)]
    rows = rows.astype(np.float64)
    edges = rows - backend.to_host(select_rows(backend, vertices.points, others))
    return bool(np.median((edges**2).sum(axis=1)) < rows.var(axis=0).sum() / 16)


def grain_gap(vertices: Vertices, graph: Graph, tree: Tree, labels: np.ndarray) -> float | None:
    """The usual gap between the pieces that ``labels`` makes of the leaves, if those are flat.

    Each point of a flat piece is as near to the next piece as that is to any point of the first.
    """
    backend, points = vertices.backend, vertices.points
    if not _is_fine(vertices, graph):
        return None
    pieces = tree.vertex_labels(backend, labels)
    at, steps = sample_rows(vertices, _PROBES)[1], []
    for _ in range(2):
        queries = select_rows(backend, points, at)
        found = vertices.nearest(queries, 1, pieces, pieces[at])
        steps.append((backend.to_host(pieces[at]), np.sqrt(backend.to_host(found.squared)[:, 0])))
        at = found.indices[:, 0].copy()
    (start, there), (_, back) = steps
    returned = (backend.to_host(pieces[at]) == start) & (there > 0)
    if returned.sum() < len(start) / 8:
        return None
    # A piece's extent along one direction is its radius over the root of the columns.
    thickness = np.median(1 - back[returned] / there[returned]) * np.sqrt(queries.shape[1])
    return float(np.median(there)) if thickness < settings.current().flatness else None


def _node_moments(vertices: Vertices, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Per node, its centre, and the mean squared distance of its leaves' centres from that."""
    backend, m = vertices.backend, tree.n_leaves
    sums = backend.segment_sums(vertices.points, tree.subclusters, m, vertices.mass)
    masses = np.maximum(tree.masses, 1e-300)
    centres, scatter = np.empty((2 * m - 1, sums.shape[1])), np.zeros(2 * m - 1)
    centres[:m] = backend.to_host(sums) / masses[:m, None]
    for node, (a, b) in enumerate(tree.children.tolist(), m):
        step, share = centres[b] - centres[a], masses[b] / masses[node]
        centres[node] = centres[a] + share * step
        scatter[node] = scatter[a] + scatter[b] + share * masses[a] * (step @ step)
    return centres, scatter / masses


def coarse_points(
    vertices: Vertices, tree: Tree, gap: float | None, dimension: float
) -> tuple[Vertices, np.ndarray]:
    """The weighted centres of some of the tree's nodes, and each leaf's vertex among them.

    The nodes are about as wide as ``gap``. With none, they only hold a few vertices each.
    """
    centres, variances = _node_moments(vertices, tree)
    wide = tree.sizes[tree.n_leaves :] > _FEW
    if gap is not None:
        # At this radius, half of a list of centres fits within the gap, and the rest crosses it.
        radius = gap * min(0.6 * _FEW ** (-1 / max(dimension, 1)), 1 / 3)
        wide = least_below(tree.children, -variances)[tree.n_leaves :] < -(radius**2)
    labels, nodes, _ = divide(tree, wide, tree.n_leaves)
    masses = np.maximum(tree.masses[nodes], 1e-300)
    coarse = make_vertices(select_backend("cpu"), centres[nodes], "euclidean", masses)
    coarse.total_weight = vertices.total_weight
    return coarse, coarse.of_row[labels]
