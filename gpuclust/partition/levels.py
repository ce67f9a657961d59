"""Ever coarser graphs, and the refinement of a labelling on the way back down.

Both move vertices so as to raise the modularity at some resolution: a high one grows small groups
out of single vertices, and that of a cut settles its borders.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends import masks, select_backend
from gpuclust.backends.base import Array, Backend, Contraction, Graph
from gpuclust.graph.edges import LEAST_WEIGHT
from gpuclust.graph.labels import group_totals, number_kept, relabel
from gpuclust.partition import settings

CLIQUE = 0.5
"""The conductance of half of a clique, which stands for the inside of a single vertex."""

# A graph within both sizes is quicker on the host than a GPU's launches are.
_HOST_VERTICES, _HOST_EDGES = 8192, 2**18
_GROWING_SWEEPS = 2  # the first makes pairs and chains, and the second rounds them off
_LEAST_KEPT = 0.12  # of the weight, by the first groups; neighbour graphs keep over twice this
_WALK_STEPS = 3
_FIRM = 0.8  # a vertex with this share of its weight in its cluster is on no border
_WHOLE = 2.0**60  # volumes are summed as integer shares of this, which no order of adding changes


class Level(NamedTuple):
    """One graph. Its arrays are on ``backend``, but for ``groups``, which is the finer level's."""

    backend: Backend
    edges: Contraction  # the finest level has only the graph
    volumes: Array  # float64: the sum of the degrees of each group's vertices
    cohesion: Array | None  # float64: the conductance between each group's parts
    groups: Array | None  # int32 per vertex of the finer level: its group here, or -1

    @property
    def graph(self) -> Graph:
        return self.edges.graph

    @property
    def size(self) -> int:
        return len(self.volumes)


def finest_level(backend: Backend, graph: Graph) -> Level:
    """The level whose groups are single vertices."""
    volumes = backend.row_sums(graph.indptr, graph.weights)
    return Level(backend, Contraction(graph, None, None, None), volumes, None, None)


def _merged_groups(xp: Any, plain: float, weights: Array, counts: Array, *sums: Array) -> Any:
    """Each group's cohesion, inner weight and inner count. ``plain`` is that of single vertices."""
    volumes, squares, cohesions, earlier_weights, earlier_counts = sums
    positive = xp.maximum(volumes, 1e-150)
    pairs = 2 * (volumes - squares / positive)
    # A group of one part, to within rounding, is as cohesive as that part.
    parted, inherited = pairs > 1e-9 * volumes, cohesions / positive + plain
    cohesion = xp.where(parted, weights / xp.maximum(pairs, 1e-300), inherited)
    return cohesion, weights + earlier_weights, counts + earlier_counts


def merge_level(fine: Level, groups: Array, n_groups: int) -> Level:
    """The level whose vertices are ``groups`` of those of ``fine``."""
    backend, xp = fine.backend, fine.backend.xp
    edges = backend.contract(fine.graph, groups, n_groups, fine.edges.counts)
    columns = [fine.volumes, fine.volumes * fine.volumes]
    if fine.cohesion is not None:
        columns += [fine.cohesion * fine.volumes, fine.edges.inner_weights, fine.edges.inner_counts]
    sums = xp.zeros((5, n_groups))
    sums[: len(columns)] = backend.segment_sums(xp.stack(columns, axis=1), groups, n_groups).T
    plain = CLIQUE if fine.cohesion is None else 0.0
    cohesion, *inner = backend.evaluate(_merged_groups, plain, *edges[2:], *sums)
    graph, rest = edges.graph, [sums[0].copy(), cohesion, edges.counts, *inner]
    if n_groups <= _HOST_VERTICES and len(edges.counts) <= _HOST_EDGES:
        moved = _download(backend, *graph, *rest)
        backend, graph, rest = select_backend("cpu"), Graph(*moved[:3]), moved[3:]
    return Level(backend, Contraction(graph, *rest[2:]), rest[0], rest[1], groups)


def _download(backend: Backend, *arrays: Array) -> list[Array]:
    """Flat arrays of 4- or 8-byte items on the host, for one wait."""
    if backend.name == "cpu":
        return list(arrays)
    words = [array.view(np.int32) for array in arrays]
    ends = np.cumsum([len(part) for part in words[:-1]])
    parts = np.split(backend.to_host(backend.xp.concatenate(words)), ends)
    return [part.copy().view(array.dtype) for part, array in zip(parts, arrays, strict=True)]


def to_host(backend: Backend, edges: Contraction) -> Contraction:
    """``edges`` as NumPy arrays."""
    moved = _download(backend, *edges.graph, *edges[1:])
    return Contraction(Graph(*moved[:3]), *moved[3:])


def _whole_shares(xp: Any, volumes: Array, factor: float) -> Array:
    return (volumes * factor).astype(np.int64)


def move(
    level: Level,
    labels: Array,
    n_groups: int,
    resolution: float,
    sweeps: int,
    fences: Array | None = None,
    awake: Array | None = None,
) -> Array:
    """`Backend.move_vertices` for the modularity at ``resolution``."""
    total = float(level.volumes.sum()) or 1.0
    shares = level.backend.evaluate(_whole_shares, level.volumes, _WHOLE / total)
    penalty = resolution * total / _WHOLE**2
    graph = level.graph._replace(weights=level.graph.weights.astype(np.float32, copy=False))
    return level.backend.move_vertices(
        graph, labels, n_groups, shares, penalty, sweeps, fences, awake
    )


def _kept_share(level: Level, labels: Array) -> float:
    kept = level.backend.inner_weights(level.graph, labels) * (labels >= 0)
    return float(kept.sum()) / (float(level.volumes.sum()) or 1.0)


def modularity(level: Level, labels: Array, resolution: float) -> float:
    """That of a labelling of the level's groups, but for the weight inside each of them."""
    backend, total = level.backend, float(level.volumes.sum()) or 1.0
    shares = group_totals(backend, level.volumes, labels, int(labels.max()) + 1) / total
    return _kept_share(level, labels) - resolution * float((shares * shares).sum())


def leak(level: Level) -> float:
    """The share of the weight that runs between the level's groups."""
    if level.cohesion is None:
        return 1.0
    return max(0.0, 1 - float(level.edges.inner_weights.sum()) / (float(level.volumes.sum()) or 1))


def _grow_groups(
    level: Level, n_linked: int, n_leaves: int, fences: Array | None
) -> tuple[Array, int] | None:
    """The next level's groups, of similar volume, and their count; None if few vertices merge."""
    backend, n = level.backend, level.size
    n_wanted = max(n_linked / settings.current().shrink, 0.7 * n_leaves)
    alone = backend.xp.arange(n, dtype=np.int32)
    # A group stops growing where a newcomer's link to it, about a tenth of what it leaks, equals
    # the price. If the links are far weaker than that, the price is waived step by step.
    resolution = n_wanted * leak(level) / 10
    for share in 1.0, 0.25, 0.03, 0.0:
        labels = move(level, alone, n, share * resolution, _GROWING_SWEEPS, fences)
        if (
            share == 1
            and n_leaves < n_wanted
            and level.groups is None
            and _kept_share(level, labels) < _LEAST_KEPT
        ):
            # With no triangles, levels would hardly have fewer edges. Grow the leaves at once.
            sweeps = settings.current().sweeps
            labels = move(level, labels, n, resolution * n_leaves / n_wanted, sweeps, fences)
        used = backend.count_labels(labels, n) > 0
        n_groups = masks.count(used)
        if n - n_groups > (n_linked - n_wanted) / 4:
            return number_kept(backend, used)[labels], n_groups
    return None


def _is_linked(xp: Any, starts: Array, ends: Array, volumes: Array) -> Array:
    return (ends > starts) & (volumes > 0)


def _n_linked(level: Level) -> int:
    indptr = level.graph.indptr
    return masks.count(level.backend.evaluate(_is_linked, indptr[:-1], indptr[1:], level.volumes))


def coarsen(
    finest: Level, groups: Array | None, n_leaves: int | None, fences: Array | None = None
) -> list[Level]:
    """``finest`` and at least one coarser level, until at most ``n_leaves`` groups have edges.

    The first has the given gap-free ``groups``, if any. Otherwise vertices with no edges are left
    out of it. No group crosses ``fences``, a labelling of the vertices.
    """
    levels = [finest]
    if groups is not None:
        levels.append(merge_level(finest, groups, int(groups.max()) + 1))
    while True:
        level, backend, grown = levels[-1], levels[-1].backend, None
        n_linked = _n_linked(level)
        if n_leaves is not None and n_linked > n_leaves:
            grown = _grow_groups(level, n_linked, n_leaves, fences)
        if grown is None and level is not finest:
            return levels
        groups, n_groups = grown or (backend.xp.arange(level.size, dtype=np.int32), level.size)
        if (
            level is finest
            and n_linked < level.size
            and 0 < masks.count(level.volumes > 0) < level.size
        ):
            kept = group_totals(backend, level.volumes, groups, n_groups) > 0
            groups, n_groups = number_kept(backend, kept)[groups], masks.count(kept)
        levels.append(merge_level(level, groups, n_groups))
        if fences is not None:
            coarser = backend.xp.empty(n_groups + 1, np.int32)
            coarser[groups] = fences
            fences = _carry(coarser[:-1], backend, levels[-1].backend)


def _carry(array: Array, source: Backend, target: Backend) -> Array:
    return array if source is target else target.to_device(source.to_host(array))


def project(levels: list[Level], labels: np.ndarray) -> Array:
    """Labels of the last level's groups, on the host, as labels of the vertices."""
    return refine(levels, labels, 0.0, 0)


def _leaks(xp: Any, inner: Array, whole: Array) -> Array:
    return inner < whole * (1 - 1e-6)


def refine(
    levels: list[Level],
    labels: np.ndarray,
    resolution: float,
    sweeps: int,
    settled: bool = False,
) -> Array:
    """`project`, with ``sweeps`` of moves at each level. Vertices in no group get -1.

    With ``settled``, the last level is left as it is.
    """
    n_groups, backend = int(labels.max()) + 1, select_backend("cpu")
    groups = awake = None
    for level in reversed(levels):
        labels = _carry(labels, backend, level.backend)
        awake = None if awake is None else _carry(awake, backend, level.backend)
        backend, graph = level.backend, level.graph
        if groups is not None:
            labels = relabel(backend, groups, labels)
            awake = None if awake is None else awake[groups]
        if sweeps and (groups is not None or not settled):
            labels = move(level, labels + 1, n_groups + 1, resolution, sweeps, awake=awake) - 1
            if level.groups is not None:
                outside = backend.row_sums(graph.indptr, graph.weights)
                awake = backend.evaluate(_leaks, backend.inner_weights(graph, labels), outside)
        groups = level.groups
    return labels.astype(np.int32, copy=False)


def walk_labels(finest: Level, labels: Array, count: int) -> Array:
    """Give each vertex on a border the cluster from which a short walk most likely reaches it.

    Where many edges cross, moves fit the borders to single edges. A walk averages over paths.
    """
    backend, xp, volumes = finest.backend, finest.backend.xp, finest.volumes
    totals = backend.to_host(group_totals(backend, volumes, labels, count))
    # Walks start with equal mass in each cluster, but for tiny ones, which would take too much.
    starts = np.zeros((count + 1, -(-count // 8) * 8), np.float32)  # whole vector registers
    starts[np.arange(count) + 1, np.arange(count)] = totals.max() / np.maximum(
        totals, totals.mean() / 3
    )
    chances = backend.take_rows(backend.to_device(starts), labels + 1)
    degrees = backend.row_sums(finest.graph.indptr, finest.graph.weights)
    scale = (1 / xp.maximum(degrees, LEAST_WEIGHT)).astype(np.float32)
    for _ in range(_WALK_STEPS):
        chances = backend.laplacian_step(finest.graph, chances, scale, gain=-1.0, keep=1.0)
    offsets = xp.arange(0, chances.size + 1, chances.shape[1], dtype=np.int64)
    likeliest = xp.minimum(backend.row_argmax(offsets, chances.ravel()) - offsets[:-1], count - 1)
    inner = backend.inner_weights(finest.graph, labels)
    return backend.evaluate(_unless_firm, labels, likeliest.astype(np.int32), inner, degrees)


def _unless_firm(xp: Any, labels: Array, others: Array, inner: Array, degrees: Array) -> Array:
    return xp.where((labels >= 0) & (inner < _FIRM * degrees), others, labels)
