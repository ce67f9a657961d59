"""From a hierarchy to labels: choose the count, let rival labellings compete, refine the best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backends import masks, select_backend
from gpuclust.backends.base import Array, Graph
from gpuclust.graph.labels import group_totals, relabel
from gpuclust.graph.small_groups import attach, least_cluster_mass, spread_labels
from gpuclust.partition import centres, objective, settings
from gpuclust.partition.dendrogram import Division, Tree, divide, valid_merges
from gpuclust.partition.hierarchy import Hierarchy, over_levels, with_leaves_for
from gpuclust.partition.levels import Level, modularity, move, refine, to_host, walk_labels

_PROPOSER_GROUPS = 128  # a dense eigenproblem of this size takes a millisecond or two

Proposer = Callable[[Graph, np.ndarray, int], np.ndarray]
"""From a small graph on the host, its vertices' volumes and a count, a label for each vertex."""


class Choice(NamedTuple):
    """The count, and what else the scores say."""

    n_clusters: int
    scores: dict[int, float]  # empty if the count was given
    levels: tuple[int, ...]  # counts worth a look, the best first


def _scores(hierarchy: Hierarchy) -> np.ndarray:
    """With a view, its scores are those of its counts, and all others fall just short."""
    scores, view = hierarchy.scores(), hierarchy.view
    if view is not None:
        coarse = view.hierarchy.scores()[: min(view.most, len(scores))]
        scores += min(coarse.max() - scores.max() - 1e-3, 0.0)
        scores[: view.most] = scores.min()
        scores[: len(coarse)] = coarse
    return scores


def choose(hierarchy: Hierarchy, count: int | None, resolution: float) -> Choice:
    """The best-scoring count, unless one is given."""
    scores = _scores(hierarchy)
    if hierarchy.view is None:
        scores = objective.steadied(scores, hierarchy.weight)
    scores = objective.at_resolution(scores, resolution)
    levels = objective.notable_counts(scores)
    if count is not None:
        return Choice(count, {}, levels)
    return Choice(levels[0], dict(enumerate(scores.tolist(), 1)), levels)


def _size_rules(hierarchy: Hierarchy, count: int) -> list[np.ndarray]:
    """Masks of the merges that may be undone: the usual one, then ever laxer ones."""
    vertices, _, tree, method, *_ = hierarchy
    usual = valid_merges(vertices, tree, count, method.min_cluster_size)
    if method.min_cluster_size is not None:
        return [usual]
    return [usual, hierarchy.valid_for(min(count, hierarchy.expected)), np.ones(len(usual), bool)]


def _best_division(hierarchy: Hierarchy, count: int) -> tuple[Division, int]:
    """The tree's division, and the number of its size rule.

    By default, small clusters count only where the usual rule would split a cluster that "auto"
    keeps whole, and they make the better score.
    """
    tree, rules = hierarchy.tree, _size_rules(hierarchy, count)
    usual = divide(tree, rules[0], count)
    if len(rules) == 1 or rules[0][len(rules[0]) + 1 - count :].all():
        return usual, 0
    chosen = divide(tree, hierarchy.valid, int(hierarchy.scores().argmax()) + 1)
    if len(usual.nodes) == count and usual.last >= chosen.last >= 0:
        return usual, 0
    found = [hierarchy.scores(valid)[count - 1 : count].max(initial=-np.inf) for valid in rules]
    return divide(tree, rules[best := int(np.argmax(found))], count), best


def _propose(top: Level, tree: Tree, aside: np.ndarray, count: int, ask: Proposer) -> np.ndarray:
    """The proposer's labels for the leaves, from a level of the tree that is fine enough."""
    groups = divide(tree, np.ones(tree.n_leaves - 1, bool), max(_PROPOSER_GROUPS, 4 * count)).labels
    kept = np.bincount(groups, ~aside) > 0
    groups = np.where(aside, -1, np.cumsum(kept)[groups] - 1).astype(np.int32)
    graph = top.backend.contract(top.graph, groups, int(kept.sum())).graph
    volumes = group_totals(top.backend, top.volumes, groups, graph.n_vertices)
    return relabel(top.backend, groups, ask(graph, volumes, count))


def _ranking(tree: Tree, division: Division) -> float:
    """The resolution midway between those of the last merge to be undone, and of the next."""
    resolutions = objective.merge_resolutions(tree)
    last, others = resolutions[division.last], resolutions[: division.last]
    return float(np.sqrt(last * max(last, others.min() if len(others) else last)))


def _by_distance(hierarchy: Hierarchy, division: Division, rule: int) -> Division:
    """Where components must be joined, pieces that a fraction of an edge links are apart too.

    Otherwise a chain of large pieces, as UMAP draws them, stays whole while small ones are joined.
    """
    vertices, levels, tree, method, *_ = hierarchy
    count = len(division.nodes)
    joined = _size_rules(hierarchy, count)[rule] & (tree.crossing == 0)
    if vertices.points is None or not joined[: division.last].any():
        return division
    strict = method.rule._replace(least=settings.current().prior)
    other = over_levels(vertices, levels, method._replace(rule=strict))
    found = divide(other.tree, _size_rules(other, count)[rule], count)
    return found if len(found.nodes) == count else division


def _best_rival(
    hierarchy: Hierarchy, division: Division, rule: int, propose: Proposer | None
) -> tuple[np.ndarray, float]:
    """The leaves' labels with the highest modularity, and a resolution that keeps them whole."""
    vertices, levels, tree, method, *_ = hierarchy
    cpu, count, rivals = select_backend("cpu"), len(division.nodes), [division.labels]
    leaves, resolutions = slice(tree.n_leaves), objective.merge_resolutions(tree)
    edges = to_host(levels[-1].backend, levels[-1].edges)
    cohesion = levels[-1].backend.to_host(levels[-1].cohesion)
    top = Level(cpu, edges, tree.volumes[leaves], cohesion, levels[-1].groups)
    resolution, ranking = float(resolutions[division.last]), _ranking(tree, division)
    gentle = float(resolutions[: division.last + 1].min())
    if resolution == 0:  # the clusters are unions of components
        return spread_labels(cpu, top.graph, _by_distance(hierarchy, division, rule).labels), 0.0
    linked = centres.link_centres(vertices, tree, top, division.labels, method.dimension)
    if linked is not None or (hierarchy.weight and top.size <= centres.MOST_LEAVES):
        # With no links to add, the other tree is the modularity's own, which favours even sizes.
        even = method._replace(rule=method.rule._replace(alpha=1.0))
        top = linked or top
        other = over_levels(vertices, [*levels[:-1], top], method if linked else even)
        found = divide(other.tree, _size_rules(other, count)[rule], count)
        if len(found.nodes) == count:
            rivals.append(found.labels)
        if len(found.nodes) == count and linked:
            tree, ranking = other.tree, _ranking(other.tree, found)
            ranking *= top.volumes.sum() / tree.volumes[-1]
    if propose is not None and count <= settings.current().eigenvectors:
        rivals.append(_propose(top, tree, division.labels < 0, count, propose))
    rivals = [spread_labels(cpu, top.graph, labels) for labels in rivals]
    price = ranking * gentle / _ranking(hierarchy.tree, division)
    if hierarchy.weight:  # among communities, greedy merges understate the resolution
        ranking = max(ranking, np.sqrt(ranking))
    # A rival may not spend a cluster on a group that the size rule has refused.
    best, usual = rivals[0], least_cluster_mass(vertices, count, method.min_cluster_size)
    least = max(min(usual, hierarchy.tree.masses[division.nodes].min() / 2), _least_mass(hierarchy))
    for labels in rivals:
        labels = move(top, labels + 1, count + 1, price, method.sweeps) - 1
        if np.bincount(labels + 1, tree.masses[leaves], count + 1)[1:].min() > least:
            best = max(best, labels, key=lambda found: modularity(top, found, ranking))
    return best, gentle


def _least_mass(hierarchy: Hierarchy) -> float:
    return least_cluster_mass(hierarchy.vertices, 1, hierarchy.method.min_cluster_size or 0)


def _refined(hierarchy: Hierarchy, labels: np.ndarray, resolution: float) -> Array:
    """The leaves' labels, refined at each finer level, for all vertices."""
    vertices, levels, tree, method, *_ = hierarchy
    backend, count = vertices.backend, int(labels.max()) + 1
    before = tree.vertex_labels(backend, labels)
    after = refine(levels, labels, resolution, method.sweeps, settled=True)
    affordable = len(vertices) * count <= settings.current().walks
    if method.sweeps and hierarchy.weight and affordable and hierarchy.path().peak_leak < 0.5:
        after = walk_labels(levels[0], after, count)
    # A cluster that refinement would wash away, or leave too small, keeps its vertices.
    kept = group_totals(backend, vertices.mass * (after == before), before, count)
    if masks.some(frail := kept <= _least_mass(hierarchy)):
        after = backend.xp.where(frail[before] & (before >= 0), before, after)
    return attach(vertices, hierarchy.graph or levels[0].graph, after)


def _cut(hierarchy: Hierarchy, count: int, propose: Proposer | None) -> Array:
    division, rule = _best_division(hierarchy, count)
    if len(division.nodes) == 1:
        return hierarchy.vertices.backend.xp.zeros(len(hierarchy.vertices), np.int32)
    if hierarchy.method.sweeps == 0:
        return _refined(hierarchy, division.labels, 0.0)
    return _refined(hierarchy, *_best_rival(hierarchy, division, rule, propose))


def cut_into(
    hierarchy: Hierarchy, count: int, propose: Proposer | None = None
) -> tuple[Array, Tree]:
    """Labels for ``count`` clusters, or as many as the least size allows; and the dendrogram."""
    with progress.stage("cut"):
        if (view := hierarchy.view) is not None and count <= view.most:
            labels = cut_into(view.hierarchy, count, propose)[0][view.places]
            return _refined(hierarchy, labels, 0.0), hierarchy.tree
        hierarchy = with_leaves_for(hierarchy, count)
        return _cut(hierarchy, count, propose), hierarchy.tree


def outliers(hierarchy: Hierarchy, count: int) -> Array:
    """bool per vertex: whether it is in a branch too small to count, yet looser than a cluster."""
    hierarchy = with_leaves_for(hierarchy, count)
    labels = _best_division(hierarchy, count)[0].labels
    return hierarchy.tree.vertex_labels(hierarchy.vertices.backend, labels) < 0
