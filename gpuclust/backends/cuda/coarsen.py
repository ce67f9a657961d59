"""Choosing groups of vertices, and merging them."""

from functools import partial
from itertools import pairwise

import cupy

from gpuclust.backends.base import Array, Contraction, Graph
from gpuclust.backends.cuda.blocks import segment_sums, sum_sorted_groups
from gpuclust.backends.cuda.grids import per_csr_row, per_thread
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.vectors import offsets_of

ROOT_ROUNDS = 10
"""A fixed count needs no wait for the device. The few vertices still open become roots."""

SORTED_EDGES = 1 << 27
"""Edges between groups are sorted about this many at a time, which bounds the memory at 8 GB."""


def aggregate(graph: Graph, alone: Array, strength: float) -> Array:
    n, (indptr, indices, weights) = graph.n_vertices, graph

    def run(kernel: str, *args: object) -> None:
        launch("aggregate", kernel, *per_csr_row(indptr), *args, defines={"REAL": weights.dtype})

    strong = cupy.empty(n)
    states, next_states = cupy.empty(n, cupy.uint8), cupy.empty(n, cupy.uint8)
    run("strong_weights", weights, alone, float(strength), strong, states)
    for rounds_left in reversed(range(ROOT_ROUNDS)):
        run("pick_roots", indices, weights, strong, states, next_states, rounds_left == 0)
        states, next_states = next_states, states
    roots, joined = cupy.arange(n, dtype=cupy.int32), cupy.zeros(n, bool)
    run("join_roots", indices, weights, states, roots, joined)
    run("move_lone_roots", indices, weights, strong, alone, joined, roots)
    return roots


def _sum_by_key(keys: Array, values: Array, real: object) -> tuple[Array, Array]:
    """The distinct keys, rising, and the sum of each one's rows of ``values``."""
    if len(keys) == 0:
        return keys, values
    n, order = len(keys), cupy.argsort(keys)
    run = partial(launch, "contract", defines={"REAL": real})
    is_last = cupy.empty(n - 1, bool)
    run("mark_last_keys", *per_thread(n), keys, order, is_last, n)
    ranks = offsets_of(is_last, cupy.int32)
    distinct = cupy.empty(int(ranks[-1]) + 1, cupy.int64)
    run("gather_keys", *per_thread(n), keys, order, ranks, distinct, n)
    return distinct, sum_sorted_groups(values, order, ranks, len(distinct))


def _sum_upward_edges(
    graph: Graph, counts: Array | None, labels: Array, offsets: Array
) -> tuple[Array, Array]:
    """Keys and summed (weight, count) of the edges from a lower group to a higher one."""
    total = int(offsets[-1])
    cuts = [(0, 0), (graph.n_vertices, total)]  # (vertex, upward edges before it)
    if total > SORTED_EDGES:
        vertices = cupy.searchsorted(offsets, cupy.arange(SORTED_EDGES, total, SORTED_EDGES))
        cuts[1:1] = zip(vertices.tolist(), offsets[vertices].tolist(), strict=True)

    pieces = []
    run = partial(launch, "contract", "list_upward_edges", defines={"REAL": graph.weights.dtype})
    for (first, begin), (stop, end) in pairwise(cuts):
        keys, values = cupy.empty(end - begin, cupy.int64), cupy.empty((end - begin, 2))
        shape = per_thread(32 * (stop - first))
        run(*shape, *graph, counts, labels, offsets, keys, values, first, stop)
        pieces.append(_sum_by_key(keys, values, graph.weights.dtype))
    if len(pieces) == 1:
        return pieces[0]
    keys, values = (cupy.concatenate(parts) for parts in zip(*pieces, strict=True))
    del pieces
    return _sum_by_key(keys, values, graph.weights.dtype)


def _mirror(keys: Array, values: Array, n_groups: int, real: object) -> tuple[Graph, Array]:
    """The symmetric graph of summed upward edges, and its counts."""
    run = partial(launch, "contract", defines={"REAL": real})
    n = len(keys)
    by_higher = cupy.argsort(keys.view(cupy.int32)[::2])  # the low word of each
    *earlier, indptr = (cupy.empty(n_groups + 1, cupy.int64) for _ in range(3))
    shape = per_thread(n_groups + 1)
    run("count_earlier_edges", *shape, keys, by_higher, *earlier, indptr, n, n_groups)
    indices, weights, counts = (cupy.empty(2 * n, t) for t in (cupy.int32, real, cupy.float64))
    args = (keys, by_higher, values, *earlier, indices, weights, counts, n)
    run("place_edges", *per_thread(n), *args)
    return Graph(indptr, indices, weights), counts


def contract(
    graph: Graph, labels: Array, n_groups: int, counts: Array | None = None
) -> Contraction:
    n, real = graph.n_vertices, graph.weights.dtype
    inner, upward = cupy.empty((n, 2)), cupy.empty(n, cupy.int32)
    args = (graph.indices, graph.weights, counts, labels, inner, upward)
    launch("contract", "tally_edges", *per_csr_row(graph.indptr), *args, defines={"REAL": real})
    del args
    inner = segment_sums(inner, labels, n_groups)
    keys, values = _sum_upward_edges(graph, counts, labels, offsets_of(upward))
    return Contraction(*_mirror(keys, values, n_groups, real), *inner.T.copy())
