"""All that is known before the count: the levels, the dendrogram and the score of each count."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backends.base import Array, Graph
from gpuclust.graph.adaptive import Adaptive, adaptive_graph
from gpuclust.graph.labels import number_kept, relabel
from gpuclust.graph.scales import intrinsic_dimension
from gpuclust.graph.small_groups import SMALL_SHARE
from gpuclust.limits import MAX_ROWS
from gpuclust.neighbors.vertices import Vertices
from gpuclust.partition import chance, grain, merging, objective, settings
from gpuclust.partition.dendrogram import (
    Tree,
    divide,
    grow_tree,
    hand_down,
    least_below,
    valid_merges,
)
from gpuclust.partition.levels import (
    Level,
    coarsen,
    finest_level,
    leak,
    modularity,
    project,
    refine,
)

_LEAVES_PER_CLUSTER = 4  # with fewer, a cluster's seams are unknown
_NOISY_LEAK = 0.1  # under this, few groups straddle a border
_LEAST_PIECES = 5  # fewer flat pieces are shapes, such as the arms of a spiral
# A view has the usual local scale, but lists twice as long, which cross the gaps every way.
_VIEW_NEIGHBORS, _VIEW_SHAPE = 30, Adaptive(scale_share=Adaptive().scale_share / 2)
_POINTS_PER_CLUSTER = 8  # of a view; with fewer, the points themselves are the clusters
_CURVE = 1.5  # the intrinsic dimension between a curve's and a plane's
_NO_HOLE = 0.3  # a score that chance holes along a curve do not reach


class Method(NamedTuple):
    """An estimator's choices but for the count, and what it knows of the data."""

    rule: merging.Similarity
    n_leaves: int | None  # None: no coarsening beyond the given groups
    sweeps: int  # of refinement; with 0, clusters are nodes of the dendrogram
    min_cluster_size: int | None
    dimension: float  # the data's intrinsic one

    @property
    def adapts(self) -> bool:
        """Whether the leaves may follow the clusters that are found."""
        return self.sweeps > 0 and self.n_leaves is not None


class View(NamedTuple):
    """The data as weighted points as `gpuclust.partition.grain` makes them."""

    hierarchy: "Hierarchy"
    places: np.ndarray  # per leaf of the finer dendrogram: its vertex here
    most: int  # the highest count that is cut here


class Hierarchy(NamedTuple):
    """A graph's levels, with a dendrogram over the last."""

    vertices: Vertices
    levels: list[Level]
    tree: Tree
    method: Method
    weight: float = 0.0  # of the modularity in the score
    expected: int = MAX_ROWS  # the best count when the smallest branches count too
    view: View | None = None
    graph: Graph | None = None  # whole; the finest level may lack a network's dangling trees

    def valid_for(self, count: int) -> np.ndarray:
        """Per merge, whether "auto" may undo it, if it expects about ``count`` clusters.

        A branch far smaller than those counts only if it stands clear of the rest.
        """
        tree, least, tuned = self.tree, self.method.min_cluster_size, settings.current()
        if least is not None:
            return valid_merges(self.vertices, tree, count, least)
        smaller = tree.children[
            np.arange(tree.n_leaves - 1), tree.sizes[tree.children].argmin(axis=1)
        ]
        rows, weight = tree.sizes / tree.sizes[-1], tree.volumes / (tree.volumes[-1] or 1.0)
        # A background of noise has many vertices but little weight, and its clumps are chance's.
        shares = np.sqrt(np.maximum(rows, tree.masses / tree.masses[-1]) * weight)
        crowding = self._crowding * (weight < SMALL_SHARE**2 * rows)
        inner, outer = objective.conductances(tree, self._cohesion, crowding)
        bar = tuned.clear_gap / 3 * outer
        # Two small clusters may share a weak seam, so a branch is as firm as its best clear part.
        firmest = -least_below(tree.children, -inner * tree.sizes * (inner > bar)) / tree.sizes
        counts = ((shares >= SMALL_SHARE / count) | (firmest > bar)) & (
            tree.sizes >= tuned.least_size
        )
        aside = np.full(len(counts), -1)
        aside[smaller[~counts[smaller]]] = 1
        return hand_down(tree.children, aside)[smaller] < 0

    @property
    def valid(self) -> np.ndarray:
        """`valid_for` the expected count."""
        return self.valid_for(self.expected)

    @property
    def _cohesion(self) -> np.ndarray | None:
        return self.levels[-1].backend.to_host(self.levels[-1].cohesion) if self.levels else None

    @property
    def _crowding(self) -> float:
        """Chance makes tight clumps only of distinct points, and less so in more dimensions."""
        if self.vertices.points is None:
            return 1.0
        spread = self.vertices.repeats * max(self.method.dimension / 2, 1)
        return settings.current().crowding / spread

    def path(self, valid: np.ndarray | None = None) -> objective.Path:
        """What the objective needs of each count, along the ``valid`` merges."""
        valid = self.valid if valid is None else valid
        return objective.trace(self.tree, self._cohesion, self._crowding, valid)

    def scores(self, valid: np.ndarray | None = None) -> np.ndarray:
        """The score of each count from 1."""
        return objective.score_path(self.path(valid), self.weight, self.method.dimension)


def default_method(min_cluster_size: int | None, dimension: float) -> Method:
    """The method that the settings describe."""
    tuned = settings.current()
    rule = merging.Similarity(merging.CONDUCTANCE, tuned.balance)
    return Method(rule, tuned.leaves, tuned.sweeps, min_cluster_size, dimension)


def over_levels(vertices: Vertices, levels: list[Level], method: Method) -> Hierarchy:
    """The hierarchy whose dendrogram starts from the last of ``levels``."""
    rule = method.rule
    if rule.kind == merging.CONDUCTANCE:
        # The more the leaves leak, the more a large group links to all others by chance alone.
        rule = rule._replace(alpha=rule.alpha + (1 - rule.alpha) * leak(levels[-1]))
    return Hierarchy(vertices, levels, grow_tree(vertices, levels, rule), method)


def with_leaves_for(hierarchy: Hierarchy, count: int) -> Hierarchy:
    """``hierarchy``, or one whose dendrogram starts from a level fine enough for ``count``."""
    vertices, levels, _, method, weight, *_ = hierarchy
    wanted = count * _LEAVES_PER_CLUSTER if method.adapts else count
    # Only hubs make a level far finer than the next, and merging round a hub is quadratic.
    most = max(_LEAVES_PER_CLUSTER**3 * count, 5 * settings.current().leaves)
    while len(levels) > 2 and levels[-1].size < wanted and levels[-2].size <= most:
        levels = levels[:-1]
    if levels[-1].size < count:
        levels = coarsen(levels[0], None, method.n_leaves and _LEAVES_PER_CLUSTER**2 * count)
    if levels[-1].size < count:  # then the lightest vertices, perhaps with no edges, stand alone
        backend, size = vertices.backend, levels[-1].size
        groups = project(levels, np.arange(size, dtype=np.int32))
        lightest = backend.xp.argsort(levels[0].volumes, kind="stable")[:count]
        groups[lightest] = backend.xp.arange(size, size + count, dtype=np.int32)
        used = backend.count_labels(groups + 1, size + count + 1)[1:] > 0
        groups = relabel(backend, groups, number_kept(backend, used))
        levels = coarsen(finest_level(backend, levels[0].graph), groups, None)
    if levels is hierarchy.levels:
        return hierarchy
    return over_levels(vertices, levels, method)._replace(weight=weight, graph=hierarchy.graph)


def _until_knee(levels: list[Level]) -> list[Level]:
    """The levels up to the first whose groups are whole clusters already, if any.

    Past that one, coarsening takes in far less weight than it does even along a line.
    """
    leaks, sizes = np.array([(leak(level), level.size) for level in levels]).T
    rates = np.diff(leaks) / np.minimum(np.diff(np.log(sizes)), -1e-9)
    for at in range(1, len(rates)):
        if rates[at - 1] > 1.5 * settings.current().shrink * rates[at]:
            return levels[: at + 1]
    return levels


def _settle(hierarchy: Hierarchy) -> Hierarchy:
    """Coarsen again inside the refined communities, for as long as refinement gains a hundredth.

    Where many edges cross, the first groups straddle the clusters, and the dendrogram misleads.
    """
    vertices, (finest, *_), _, method, *_ = hierarchy
    for _ in range(settings.current().passes - 1):
        path, levels = hierarchy.path(), hierarchy.levels
        if path.peak_leak < _NOISY_LEAK:
            break
        labels = divide(hierarchy.tree, hierarchy.valid, path.peak).labels
        labels = refine(levels, labels, 1.0, method.sweeps)
        if modularity(finest, labels, 1.0) < 1.01 * path.modularity[path.peak - 1]:
            break
        levels = _until_knee(
            coarsen(finest, None, min(method.n_leaves or 1, finest.size // 3 + 1), labels)
        )
        hierarchy = over_levels(vertices, levels, method)
    return hierarchy


def _build(vertices: Vertices, graph: Graph, method: Method, groups: Array | None) -> Hierarchy:
    core = graph if vertices.points is not None else chance.without_trees(vertices.backend, graph)
    levels = coarsen(finest_level(vertices.backend, core), groups, method.n_leaves)
    if method.adapts:
        hierarchy = _settle(over_levels(vertices, _until_knee(levels), method))
    else:
        hierarchy = over_levels(vertices, levels, method)
    path = hierarchy.path()
    weight = objective.modularity_weight(
        path, chance.chance_leak(vertices, core, path.peak_leak, path.peak)
    )
    hierarchy = hierarchy._replace(weight=weight, graph=graph)
    while True:  # a count that scores nearly best may do so with finer leaves
        scores = hierarchy.scores()
        rival = int(np.flatnonzero(scores >= 0.97 * scores.max())[-1]) + 1
        if not method.adapts or (finer := with_leaves_for(hierarchy, rival)) is hierarchy:
            return hierarchy._replace(expected=max(int(scores.argmax()) + 1, 2))
        hierarchy = finer


def _grain(hierarchy: Hierarchy, scores: np.ndarray) -> tuple[int, float | None]:
    """The number of flat pieces and the gap between them, if some peak of the scores has such."""
    vertices, (finest, *_), tree, method, *_ = hierarchy
    assert vertices.points is not None
    # Pieces that fill all columns can be flat only by being points, which no edge of weight leaves.
    thin = (hierarchy.path().leak < 1e-4) | (method.dimension < vertices.points.shape[1] - 0.3)
    thin |= vertices.total_weight != len(vertices)  # a lattice seems to fill them, but rows repeat
    count, floor = _LEAST_PIECES, -np.inf if method.dimension < _CURVE else 0.0
    while count <= len(scores):
        count += int(scores[count - 1 :].argmax())
        if thin[count - 1] and scores[count - 1] > max(scores[count - 2], floor):
            pieces = divide(tree, hierarchy.valid, count).labels
            if (gap := grain.grain_gap(vertices, finest.graph, tree, pieces)) is not None:
                return count, gap
        count, floor = 2 * count, scores.max() / 2  # a finer peak must be a rival of the best
    return 0, None


def _view(hierarchy: Hierarchy) -> View | None:
    vertices, _, tree, method, *_ = hierarchy
    rows, scores = vertices.points, hierarchy.scores()
    if rows is None or not (method.adapts and len(scores) > _LEAST_PIECES and tree.volumes[-1]):
        return None
    if vertices.backend.sparse.issparse(rows):
        if rows.shape[0] * rows.shape[1] > 2 * rows.nnz:  # truly sparse rows have no such geometry
            return None
        vertices = replace(vertices, points=rows.toarray(order="C"))
    n_pieces, gap = _grain(hierarchy._replace(vertices=vertices), scores)
    if gap is None and method.dimension >= _CURVE:
        return None
    points, places = grain.coarse_points(vertices, tree, gap, method.dimension)
    lists = points.neighbors(_VIEW_NEIGHBORS, "auto")[0]
    method = default_method(method.min_cluster_size, intrinsic_dimension(points.backend, lists))
    shape = _VIEW_NEIGHBORS, _VIEW_SHAPE, points.mass, method.dimension
    graph = adaptive_graph(points.backend, lists, *shape)
    coarse, most = _build(points, graph, method, None), len(points) // _POINTS_PER_CLUSTER
    found = coarse.scores()[:most].max(initial=0.0)
    if gap is None:  # neither a clearer gap than the view's nor a wide one is a chance hole
        wide = 0 if tree.nearness is None else int((tree.nearness < SMALL_SHARE).sum())
        serves = scores.max() < max(found, _NO_HOLE) and wide <= coarse.scores().argmax()
    else:  # with no clusters above it, a grain is the answer, unless it is one of many stripes
        striped = len(points) > 2 * n_pieces and n_pieces >= _POINTS_PER_CLUSTER
        most, serves = min(most, n_pieces - 1), found > 0 or striped
    return View(coarse, places, most) if serves and most else None


def build_hierarchy(
    vertices: Vertices, graph: Graph, method: Method, groups: Array | None = None
) -> Hierarchy:
    """The hierarchy of ``graph``, whose first coarse level has the given ``groups``, if any.

    It is kept with the vertices, for later cuts of the same graph.
    """
    # Without the vertices themselves, which would make a cycle and so delay freeing them.
    kept = vertices.derived.get(key := (method, settings.current()))
    if kept is None or kept[-1] is not graph:
        with progress.stage("coarsen"):
            found = _build(vertices, graph, method, groups)
            kept = vertices.derived[key] = found._replace(view=_view(found))[1:]
    return Hierarchy(vertices, *kept)
