"""The search for few columns: a balanced k-d tree with leaves of one warp."""

import cupy
import numpy as np

from gpuclust.backends.base import Array, Cells, Neighbors
from gpuclust.backends.cuda.grids import ceil_div, per_thread
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.selection import Request, batches, least_warps, pair_counter
from gpuclust.backends.cuda.vectors import strided_range

MAX_COLUMNS = 8  # these three as in kd_cells.cu
LEAF = 32
_SHARED_BITS = 10
_THREADS = 256

MAX_SHARED_NEIGHBORS = 64
"""Up to this k, a warp's heaps (384 k bytes) leave room for eight warps on an H100's SM."""

LAUNCH_NEIGHBORS = 2**27
"""Neighbours that one launch finds in three columns; each further column halves it."""


def _width(d: int) -> int:
    return max(2, d) if d <= 4 else MAX_COLUMNS


def split_space(points: Array) -> tuple[Array, Array]:
    """Global sorts cut the rows into segments of 1,024, which blocks then halve down to leaves."""
    (n, d), real = points.shape, {"REAL": points.dtype}
    order = strided_range(n, 1, n)
    # One sort makes up to eight slabs, but only where enough cuts follow to square them again.
    bits_per_sort = 3 if d <= 3 else 2 if d <= 5 else 1
    for size_bits in range((n - 1).bit_length(), _SHARED_BITS, -bits_per_sort):
        segments = ceil_div(n, 1 << size_bits)
        columns = cupy.empty(segments, cupy.int32)
        ranges = cupy.empty((segments, 2), cupy.uint64)
        keys = cupy.empty(n, cupy.int64)
        args = points, order, n, d, size_bits, columns, ranges
        launch("kd_cells", "pick_columns", segments, _THREADS, *args, defines=real)
        launch("kd_cells", "segment_keys", *per_thread(n, _THREADS), *args, keys, defines=real)
        order = order[cupy.argsort(keys)]
    blocks = ceil_div(n, 1 << _SHARED_BITS)
    launch("kd_cells", "split_to_leaves", blocks, _THREADS, points, order, n, d, defines=real)
    starts = strided_range(ceil_div(n, LEAF) + 1, LEAF, n + LEAF)
    starts[-1:].set(np.array([n], np.int32))
    return order, starts


def _fill_parents(kernel: str, tree: Array, real: dict[str, object]) -> Array:
    nodes, items = len(tree) // 2, tree.size // len(tree)
    while nodes > 1:
        launch("kd_cells", kernel, *per_thread(nodes, _THREADS), tree, nodes, items, defines=real)
        nodes //= _THREADS
    return tree


def bound_leaves(points: Array) -> Array:
    """real (2 leaves, width, 2): the nodes' boxes, level by level from node 1, the root."""
    (n, d), real = points.shape, {"REAL": points.dtype}
    leaves, width = 1 << (max(ceil_div(n, LEAF), 1) - 1).bit_length(), _width(d)
    boxes = cupy.empty((2 * leaves, width, 2), points.dtype)
    shape = per_thread(leaves * width, _THREADS)
    launch("kd_cells", "leaf_boxes", *shape, points, n, d, width, leaves, boxes, defines=real)
    return _fill_parents("parent_boxes", boxes, real)


def _least_ranks(cells: Cells) -> Array:
    """int32 (2 leaves,): the least ``Cells.order`` below each node."""
    leaves, real = len(cells.bounds) // 2, {"REAL": cells.points.dtype}
    ranks = cupy.empty(2 * leaves, cupy.int32)
    args = cells.order, len(cells.order), leaves, ranks
    launch("kd_cells", "leaf_ranks", *per_thread(leaves, _THREADS), *args, defines=real)
    return _fill_parents("parent_ranks", ranks, real)


def search_tree(cells: Cells, request: Request) -> Neighbors:
    (n, d), k = cells.points.shape, request.k
    queries, query_order = cells.points, None
    if request.queries is not None:
        queries, query_order = request.queries, split_space(request.queries)[0]
    shape = len(queries), k
    out = Neighbors(cupy.empty(shape, cupy.float64), cupy.empty(shape, cupy.int32))
    depth = len(cells.bounds).bit_length() - 2
    tree = cells.points, cells.order, cells.bounds, _least_ranks(cells), n, d, depth
    in_shared = k <= MAX_SHARED_NEIGHBORS
    rest = *request.sight(), k, in_shared, *out, pair_counter()
    warps = max(least_warps(), (LAUNCH_NEIGHBORS >> max(d - 3, 0)) // (LEAF * (k + 8)))
    for first, end in batches(len(queries), LEAF * warps):
        launch(
            "kd_search",
            "kd_search",
            *per_thread(end - first, LEAF),
            *(*tree, queries, query_order, first, end, *rest),
            defines={"REAL": queries.dtype, "WIDTH": _width(d)},
            shared=12 * LEAF * k if in_shared else 0,
        )
    return out
