"""Single linkage between groups of vertices that no edge connects."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from gpuclust.backends.base import Array
from gpuclust.graph.labels import relabel
from gpuclust.neighbors.cells import build_cells
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.vertices import Vertices

# Far groups leave a search little to prune, so large ones are linked through an even sample:
# 32,768 vertices in two columns, falling to 4,096 as columns make each pair dearer.
_SAMPLE_WORK = 1 << 17
_LEAST_SAMPLE = 4096
_SAMPLE_PER_GROUP = 32
_LIST = 8


class Links(NamedTuple):
    """The edges of a minimum spanning tree over groups, shortest first, on the host."""

    pairs: np.ndarray  # (groups - 1, 2)
    squared: np.ndarray  # the length, in mapped units; 1 where there are no coordinates
    nearness: np.ndarray  # the squared reach of its ends' lists over its length's, up to 1


def _sample(vertices: Vertices, labels: Array, sizes: Array) -> Array:
    """Evenly spaced members of every group, in lexicographic order."""
    xp = vertices.backend.xp
    members = xp.argsort(labels, kind="stable")[len(labels) - int(sizes.sum()) :]
    own = labels[members]
    assert vertices.points is not None
    wanted = max(_LEAST_SAMPLE, _SAMPLE_WORK // vertices.points.shape[1] ** 2)
    each = min(max(wanted // len(sizes), 1), _SAMPLE_PER_GROUP)
    strides = xp.clip(sizes // each, 1, -(-len(members) // wanted))
    place = xp.arange(len(members)) - (xp.cumsum(sizes) - sizes)[own]
    sample = members[place % strides[own] == 0]
    return sample[xp.argsort(vertices.rank[sample])]


def link_groups(vertices: Vertices, labels: Array, n_groups: int) -> Links:
    """Connect groups 0 to ``n_groups - 1`` by Boruvka rounds. Vertices labelled -1 are ignored."""
    backend = vertices.backend
    sizes = backend.count_labels(labels + 1, n_groups + 1)[1:].astype(np.int64)
    if vertices.points is None or n_groups == 1:  # nothing says which are near: join the smallest
        rising = np.argsort(backend.to_host(sizes), kind="stable")
        return Links(np.column_stack([rising[:-1], rising[1:]]), *np.ones((2, n_groups - 1)))
    sample = _sample(vertices, labels, sizes)
    cells = build_cells(backend, select_rows(backend, vertices.points, sample))
    own = backend.to_host(labels[sample[cells.order]])
    squared, others = np.zeros((len(own), _LIST)), np.tile(np.arange(len(own))[:, None], _LIST)
    trees, n_trees, ends, lengths = own, n_groups, [], []
    while n_trees > 1:
        # A list serves until all on it have joined its tree, and after that while it reaches
        # further than the tree's shortest known link.
        open_ = np.where(trees[others] != trees[:, None], squared, np.inf)
        shortest = np.full(n_trees, np.inf)
        np.minimum.at(shortest, trees, open_.min(axis=1))
        stale = np.flatnonzero(np.isinf(open_.min(axis=1)) & (squared[:, -1] < shortest[trees]))
        if len(stale):
            groups, at = backend.to_device(trees), backend.to_device(stale)
            found = backend.search(
                cells, _LIST, select_rows(backend, cells.points, at), groups, groups[at]
            )
            squared[stale], others[stale] = map(backend.to_host, found)
            open_[stale] = squared[stale]
        column, best = open_.argmin(axis=1), open_.min(axis=1)
        ranking = np.argsort(best, kind="stable")
        first = ranking[np.sort(np.unique(trees[ranking], return_index=True)[1])]
        pairs, forest = (
            np.column_stack([first, others[first, column[first]]]),
            DisjointSet(range(n_trees)),
        )
        new = [forest.merge(a, b) for a, b in trees[pairs].tolist()]
        ends.append(pairs[new])
        lengths.append(best[first][new])
        table = np.unique([forest[tree] for tree in range(n_trees)], return_inverse=True)[1]
        trees, n_trees = table.astype(np.int32)[trees], forest.n_subsets
    rising = np.argsort(np.concatenate(lengths), kind="stable")
    pairs, length = np.concatenate(ends)[rising], np.concatenate(lengths)[rising]
    at, places = np.unique(pairs, return_inverse=True)
    queries = select_rows(backend, cells.points, backend.to_device(at))
    reach = backend.to_host(backend.search(cells, _LIST, queries).squared[:, -1])
    nearness = np.clip(reach[places].min(axis=1) / np.maximum(length, 1e-300), 0.01, 1)
    return Links(own[pairs], length, nearness)


def join_groups(vertices: Vertices, labels: Array, n_groups: int, n_clusters: int) -> Array:
    """Labels after single linkage has joined the groups down to ``n_clusters``; -1 stays."""
    if n_groups <= n_clusters:
        return labels
    if n_clusters == 1:
        return vertices.backend.xp.minimum(labels, 0)
    forest = DisjointSet(range(n_groups))
    for first, second in link_groups(vertices, labels, n_groups).pairs[: n_groups - n_clusters]:
        forest.merge(int(first), int(second))
    table = np.unique([forest[group] for group in range(n_groups)], return_inverse=True)[1]
    return relabel(vertices.backend, labels, vertices.backend.to_device(table))
