"""Search in a k-d tree one query at a time, for very long lists and for masses of ties."""

from typing import Any

import numpy as np

from gpuclust.backends.base import Neighbors
from gpuclust.backends.cpu import selection
from gpuclust.backends.cpu.kdtree import LEAF, STACK, Tree, node_ranges, to_box
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.selection import Labels, precedes
from gpuclust.backends.cpu.simd import offset, pointer
from gpuclust.jit import kernel


@kernel
def _walk(
    tree: Any,
    order: Any,
    order_ranges: Any,
    labels: Any,
    label_ranges: Any,
    queries: Any,
    rows: Any,
    targets: Any,
    scratch: Any,
    out: Any,
) -> None:
    """Nodes are ranked and pruned by (distance, least order), so that ties cost little."""
    d, k = tree.points.shape[1], out.squared.shape[1]
    first_leaf = tree.boxes.shape[0] // 2
    boxes, firsts, ranges = pointer(tree.boxes), pointer(order_ranges), pointer(label_ranges)
    stack, floors, tags = pointer(scratch[0]), pointer(scratch[1]), pointer(scratch[2])
    for place in range(len(rows)):
        row, at = rows[place], targets[place] * k
        query, own = offset(pointer(queries), row * d), pointer(labels.queries)[row]
        heap = offset(pointer(out.squared), at)
        selection.clear(heap, tags, k)
        top, stack[0], floors[0] = 0, 1, 0.0
        while top >= 0:
            node, floor = stack[top], floors[top]
            top -= 1
            if (
                ranges[2 * node] > ranges[2 * node + 1]
                or ranges[2 * node] == own == ranges[2 * node + 1]
            ):
                continue
            if not precedes(floor, firsts[2 * node] << 32, heap[0], tags[0]):
                continue
            if node < first_leaf:
                box = offset(boxes, node * 4 * d)
                left = to_box(query, 1, box, offset(box, d), d)
                right = to_box(query, 1, offset(box, 2 * d), offset(box, 3 * d), d)
                near = 2 * node + precedes(right, firsts[4 * node + 2], left, firsts[4 * node])
                stack[top + 1], floors[top + 1] = near ^ 1, max(left, right)
                stack[top + 2], floors[top + 2] = near, min(left, right)
                top += 2
                continue
            start = (node - first_leaf) * LEAF
            for i in range(start, min(start + LEAF, order.size)):
                value = 0.0
                for j in range(d):
                    gap = query[j] - pointer(tree.points)[i * d + j]
                    value += gap * gap
                if value <= heap[0] and pointer(labels.points)[i] != own:
                    selection.offer(heap, tags, k, value, selection.tag_of(pointer(order), i))
        selection.drain(heap, tags, k, offset(pointer(out.indices), at))


def search_singly(
    tree: Tree,
    order: np.ndarray,
    labels: Labels,
    label_ranges: np.ndarray,
    queries: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    chunk: int,
    out: Neighbors,
) -> None:
    """Fill ``out`` at ``targets`` with the lists of float64 ``queries[rows]``."""
    order_ranges, k = node_ranges(order[:, None]), out.squared.shape[1]

    def walk(start: int, stop: int) -> None:
        scratch = np.empty(STACK, np.int64), np.empty(STACK), np.empty(k, np.int64)
        mine = rows[start:stop], targets[start:stop]
        _walk(tree, order, order_ranges, labels, label_ranges, queries, *mine, scratch, out)

    run_chunks(walk, len(rows), chunk, report=True)
