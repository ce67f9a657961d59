"""The merge tree: exact merges of linked groups, then links between components."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from gpuclust import limits
from gpuclust.backends.base import Array, Backend
from gpuclust.graph.labels import group_totals, relabel
from gpuclust.graph.linkage import link_groups
from gpuclust.graph.small_groups import least_cluster_mass
from gpuclust.jit import kernel
from gpuclust.neighbors.vertices import Vertices
from gpuclust.partition import merging, settings
from gpuclust.partition.levels import Level, project, to_host


class Tree(NamedTuple):
    """With m leaves, merge t makes node m + t. All but ``subclusters`` is on the host."""

    subclusters: Array  # int32 per vertex: its leaf, or -1 if it has no edges
    children: np.ndarray  # int64 (m - 1, 2)
    similarities: np.ndarray  # per merge; 0 between components
    crossing: np.ndarray  # per merge: the weight between its children
    modularity: np.ndarray  # (m,): equation 9 for m, m - 1, ..., 1 clusters
    sizes: np.ndarray  # per node: vertices
    masses: np.ndarray
    volumes: np.ndarray  # per node: the sum of its vertices' degrees
    boundaries: np.ndarray  # per node: the weight that leaves it
    nearness: np.ndarray | None = None  # per merge: `Links.nearness` between components, else 1

    @property
    def n_leaves(self) -> int:
        return len(self.children) + 1

    def vertex_labels(self, backend: Backend, labels: np.ndarray) -> Array:
        """The leaves' ``labels`` as those of the vertices; -1 for a vertex in no leaf."""
        return relabel(backend, self.subclusters, backend.to_device(labels))


class Division(NamedTuple):
    """Clusters that are nodes of the tree."""

    labels: np.ndarray  # int32 per leaf; -1 in the small branches that were set aside
    nodes: np.ndarray  # per cluster
    last: int  # the last merge that was undone, or -1


def require_exact(n_subclusters: int, advice: str) -> None:
    """Refuse more sub-clusters than the exact merge is meant for."""
    what = "sub-clusters for exact merging"
    limits.require_at_most(n_subclusters, limits.MAX_EXACT_SUBCLUSTERS, what, advice)


@kernel
def hand_down(children: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Fill each negative one of the nodes' int64 ``values`` from its parent."""
    for step in range(len(children) - 1, -1, -1):
        for side in range(2):
            if values[children[step, side]] < 0:
                values[children[step, side]] = values[len(children) + 1 + step]
    return values


@kernel
def least_below(children: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Lower each of the nodes' float64 ``values`` to the least one below it."""
    for step in range(len(children)):
        node = len(children) + 1 + step
        values[node] = min(values[node], values[children[step, 0]], values[children[step, 1]])
    return values


def _join_components(
    vertices: Vertices, subclusters: Array, merges: merging.Merges, rule: merging.Similarity
) -> tuple[np.ndarray, np.ndarray]:
    """The children and nearness of the merges that complete the tree. Fills in their totals.

    They follow a minimum spanning tree, shortest link first. Under CONDUCTANCE a link ranks as an
    edge of weight 1 / length^2 would, by the sizes of its sides too, so that no chain grows.
    """
    totals, n_leaves = merges.totals, (len(merges.totals) + 1) // 2
    n_nodes = n_leaves + len(merges.children)
    if n_nodes == len(totals):
        return np.empty((0, 2), np.int64), np.empty(0)
    top = np.arange(n_nodes)
    top[merges.children] = np.arange(n_leaves, n_nodes)[:, None]
    for _ in range(n_nodes.bit_length()):
        top = top[top]
    nodes, component = np.unique(top[:n_leaves], return_inverse=True)
    totals[nodes, merging.INNER_WEIGHT] = totals[nodes, merging.VOLUME]  # nothing leaves them
    labels = relabel(vertices.backend, subclusters, vertices.backend.to_device(component))
    links = link_groups(vertices, labels, len(nodes))
    forest, children = DisjointSet(range(len(nodes))), []
    taken: list[int] = []
    pairs, queue = links.pairs.tolist(), [(0.0, link) for link in range(len(nodes) - 1)]
    by_size = rule.kind == merging.CONDUCTANCE
    while queue:
        promised, link = heapq.heappop(queue)
        a, b = pairs[link]
        sides = sorted([nodes[forest[a]], nodes[forest[b]]])
        lesser, greater = sorted(totals[side, merging.SIZE] for side in sides)
        cost = by_size * links.squared[link] * lesser * greater**rule.alpha
        if cost > promised:  # sides only grow, so a link's cost never falls
            heapq.heappush(queue, (cost, link))
            continue
        totals[n_nodes + len(taken)] = totals[sides[0]] + totals[sides[1]]
        forest.merge(a, b)
        nodes[forest[a]] = n_nodes + len(taken)
        children.append(sides)
        taken.append(link)
    return np.array(children, np.int64), links.nearness[taken]


def grow_tree(
    vertices: Vertices,
    levels: list[Level],
    rule: merging.Similarity,
    bisect: merging.Bisector | None = None,
) -> Tree:
    """Merge the groups of the last level down to one."""
    backend, top = vertices.backend, levels[-1]
    subclusters = project(levels, np.arange(top.size, dtype=np.int32))
    edges = to_host(top.backend, top.edges)
    columns = (
        backend.to_host(backend.count_labels(subclusters + 1, top.size + 1))[1:],
        backend.to_host(group_totals(backend, vertices.mass, subclusters, top.size)),
        top.backend.to_host(top.backend.row_sums(top.graph.indptr, top.graph.weights))
        + edges.inner_weights,
    )
    merges = merging.merge_exactly(edges, np.column_stack(columns), rule, bisect)
    joins, nearness = _join_components(vertices, subclusters, merges, rule)
    unlinked = np.zeros(len(joins))
    counts = np.arange(top.size, 1, -1.0)
    coupling = np.concatenate([merges.coupling, unlinked]) / (counts * (counts - 1) / 2)
    sizes, masses, volumes, inner = np.ascontiguousarray(merges.totals.T[: merging.INNER_EDGES])
    return Tree(
        subclusters,
        np.concatenate([merges.children, joins]),
        np.concatenate([merges.similarities, unlinked]),
        np.concatenate([merges.crossing, unlinked]),
        np.append(1 - coupling, 1.0),
        sizes,
        masses,
        volumes,
        np.maximum(volumes - inner, 0.0),
        np.concatenate([np.ones(len(merges.children)), nearness]),
    )


def valid_merges(
    vertices: Vertices, tree: Tree, n_clusters: int, min_cluster_size: int | None
) -> np.ndarray:
    """Per merge, whether both sides are large enough to be among ``n_clusters`` clusters.

    Only the user's own least size can leave too few of them.
    """
    lighter = tree.masses[tree.children].min(axis=1)
    valid = lighter >= least_cluster_mass(vertices, n_clusters, min_cluster_size)
    if min_cluster_size is None:
        smaller = tree.sizes[tree.children].min(axis=1)
        valid |= (tree.crossing == 0) & (smaller >= settings.current().separate_size)
        if valid.sum() + 1 < n_clusters <= tree.n_leaves:
            valid |= lighter >= np.sort(lighter)[1 - n_clusters]
    return valid


def divide(tree: Tree, valid: np.ndarray, n_clusters: int) -> Division:
    """Undo the last ``n_clusters - 1`` valid merges, or all of them."""
    undone = np.flatnonzero(valid)[::-1][: n_clusters - 1]
    n_nodes = len(tree.sizes)
    sides = np.append(tree.children[undone].ravel(), n_nodes - 1)
    above = np.full(n_nodes, -1)
    above[sides] = sides
    above = hand_down(tree.children, above)
    nodes = np.setdiff1d(sides, above[tree.n_leaves + undone])  # the sides that are split no more
    table = np.full(n_nodes, -1, np.int32)
    table[nodes] = np.arange(len(nodes))
    return Division(table[above[: tree.n_leaves]], nodes, int(undone[-1]) if len(undone) else -1)


def linkage_matrix(tree: Tree) -> np.ndarray:
    """SciPy's format. A height is the log of how far the similarity has fallen so far.

    Joins of components follow at even steps, which together add a quarter to the height.
    """
    linked = tree.crossing > 0
    logs = np.log(np.clip(tree.similarities[linked], 1e-300, 1e300))
    heights = np.maximum.accumulate(logs[:1] - logs)
    top = heights.max(initial=0.0)
    joins = np.linspace(top, top + max(top / 4, 1.0), (~linked).sum() + 1)[1:]
    counts = [1] * tree.n_leaves
    for a, b in tree.children.tolist():
        counts.append(counts[a] + counts[b])
    return np.column_stack([tree.children, np.append(heights, joins), counts[tree.n_leaves :]])


def modularity_scores(tree: Tree) -> dict[int, float]:
    """MC modularity by cluster count, rising from 1."""
    return dict(enumerate(tree.modularity[::-1].tolist(), 1))
