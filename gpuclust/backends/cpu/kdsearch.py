"""Search in a k-d tree, with eight queries in the lanes of a vector.

A candidate's key is its squared distance rounded to float32, with the low bits replaced by the slot
that holds the exact value. Rounding keeps order, so a min/max network on keys finds the k nearest
up to ties of the leading bits, and those few are settled by the exact values.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Neighbors
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.kdheap import search_singly
from gpuclust.backends.cpu.kdtree import LANES, LEAF, STACK, Tree, node_ranges, split_space, to_box
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.selection import Labels, precedes
from gpuclust.backends.cpu.simd import greatest, least, load8, offset, pointer, store
from gpuclust.jit import helper, inline, kernel

_MAX_LANE_NEIGHBORS = 1024  # the network costs k per candidate, a heap log k
_INFINITE = 0x7F800000  # the key of infinity; NaN and unseen points have greater ones
_UNSEEN = 0xFFFFFFFF
_UNSETTLED = -2  # in a list's first index: left to `search_singly`


class _Scratch(NamedTuple):
    columns: np.ndarray  # float64 (d, LANES): the queries
    labels: np.ndarray  # uint32 (LANES,)
    best: np.ndarray  # uint32 (k + 1, LANES): rising keys
    keys: np.ndarray  # uint32 (slots, LANES): candidates, before their slot is written in
    squared: np.ndarray  # float64 (slots, LANES)
    positions: np.ndarray  # int32 (slots,)
    stack: np.ndarray  # int64 (STACK,): nodes
    targets: np.ndarray  # int64 (LANES,): where each list starts in the output


@inline
def _add_square(sums: Any, left: Any, right: Any) -> Any:
    gap = simd.subtract(left, right)
    return simd.add(sums, simd.multiply(gap, gap))


@inline
def _record(
    found: Any, count: int, sums: Any, position: int, label: Any, own: Any, limit: Any
) -> Any:
    """Write a candidate to slot ``count``, and move on if any lane wants it."""
    keys, squared, positions = found
    key = simd.if_equal(own, label, _UNSEEN, simd.single_bits(sums))
    store(keys, count * LANES, key)
    store(squared, count * LANES, sums)
    positions[count] = position
    return count + (simd.lanes_at_most(key, limit) != 0)


@inline
def _merge(best: Any, k: int, keys: Any, start: int, stop: int, mask: int) -> None:
    """Pass slots, four at a time, down each lane's sorted keys."""
    unseen = simd.full_like(load8(best, 0), _UNSEEN)
    for slot in range(stop, stop + 3):
        store(keys, slot * LANES, unseen)
    for slot in range(start, stop, 4):
        a = simd.bit_or(simd.bit_and(load8(keys, slot * LANES), ~mask), slot)
        b = simd.bit_or(simd.bit_and(load8(keys, (slot + 1) * LANES), ~mask), slot + 1)
        c = simd.bit_or(simd.bit_and(load8(keys, (slot + 2) * LANES), ~mask), slot + 2)
        e = simd.bit_or(simd.bit_and(load8(keys, (slot + 3) * LANES), ~mask), slot + 3)
        for rank in range(k + 1):
            held = load8(best, rank * LANES)
            held, a = least(held, a), greatest(held, a)
            held, b = least(held, b), greatest(held, b)
            held, c = least(held, c), greatest(held, c)
            held, e = least(held, e), greatest(held, e)
            store(best, rank * LANES, held)


@helper
def _insert(squared: Any, indices: Any, hole: int, order: Any, value: float, position: int) -> None:
    while hole and precedes(value, order[position], squared[hole - 1], order[indices[hole - 1]]):
        squared[hole], indices[hole] = squared[hole - 1], indices[hole - 1]
        hole -= 1
    squared[hole], indices[hole] = value, position


@inline
def _settle(
    best: Any, k: int, found: Any, lane: int, count: int, mask: int, order: Any, out: Any
) -> None:
    """Write one lane's list in exact order."""
    keys, exact, positions = found
    squared, indices = out
    previous = -1.0
    for rank in range(k):
        key = best[rank * LANES + lane]
        if key > _INFINITE | mask:
            squared[rank], indices[rank] = np.inf, -1
            continue
        value, position = exact[(key & mask) * LANES + lane], positions[key & mask]
        if value > previous:
            squared[rank], indices[rank], previous = value, position, value
        else:
            _insert(squared, indices, rank, order, value, position)
    last = best[(k - 1) * LANES + lane]
    if last | mask == best[k * LANES + lane] | mask and last <= _INFINITE | mask:
        for slot in range((last & mask) + 1, count):
            if keys[slot * LANES + lane] | mask == last | mask:
                value, position = exact[slot * LANES + lane], positions[slot]
                if precedes(value, order[position], squared[k - 1], order[indices[k - 1]]):
                    _insert(squared, indices, k - 1, order, value, position)


@inline
def _scan_leaf(
    points: Any,
    labels: Any,
    leaf: int,
    columns: Any,
    d: int,
    own: Any,
    limit: Any,
    found: Any,
    count: int,
) -> int:
    zero = simd.full_like(load8(columns, 0), 0)
    for i in range(leaf * LEAF, (leaf + 1) * LEAF, 4):
        s0 = s1 = s2 = s3 = zero
        row = offset(points, i * d)
        for j in range(d):
            column = load8(columns, j * LANES)
            s0 = _add_square(s0, column, row[j])
            s1 = _add_square(s1, column, row[d + j])
            s2 = _add_square(s2, column, row[2 * d + j])
            s3 = _add_square(s3, column, row[3 * d + j])
        count = _record(found, count, s0, i, labels[i], own, limit)
        count = _record(found, count, s1, i + 1, labels[i + 1], own, limit)
        count = _record(found, count, s2, i + 2, labels[i + 2], own, limit)
        count = _record(found, count, s3, i + 3, labels[i + 3], own, limit)
    return count


@kernel
def _search_lanes(
    tree: Any,
    order: Any,
    labels: Any,
    label_ranges: Any,
    queries: Any,
    rows: Any,
    home: int,
    by_row: bool,
    scratch: Any,
    out: Any,
) -> int:
    """Lists of ``queries[rows]``; gives how many are unsettled because their slots ran out.

    ``home`` is the position of the first query if the queries are the points, else -1.
    """
    simd.keep_loops_rolled()
    d, k = tree.points.shape[1], out.squared.shape[1]
    first_leaf, mask = tree.boxes.shape[0] // 2, scratch.positions.size - 1
    boxes, ranges, stack = pointer(tree.boxes), pointer(label_ranges), pointer(scratch.stack)
    columns, best = pointer(scratch.columns), pointer(scratch.best)
    found = pointer(scratch.keys), pointer(scratch.squared), pointer(scratch.positions)
    unsettled, targets = 0, pointer(scratch.targets)
    for start in range(0, rows.size, LANES):
        used = min(LANES, rows.size - start)
        for lane in range(LANES):
            row = pointer(rows)[start + min(lane, used - 1)]
            targets[lane] = (pointer(order)[row] if by_row else row) * k
            for rank in range(0, min(k, 32) + 7, 8):
                simd.prefetch(pointer(out.squared), targets[lane] + rank)
                simd.prefetch(pointer(out.indices), targets[lane] + rank)
            pointer(scratch.labels)[lane] = pointer(labels.queries)[row]
            for j in range(d):
                columns[j * LANES + lane] = pointer(queries)[row * d + j]
        own = load8(pointer(scratch.labels), 0)
        limit = simd.full_like(own, _INFINITE | mask)
        for rank in range(k + 1):
            store(best, rank * LANES, simd.full_like(own, _UNSEEN))

        # The walk starts at the queries' own leaf, with the siblings of its ancestors to follow.
        node = first_leaf + (home + start) // LEAF if home >= 0 else 1
        top = simd.first_lane(first_leaf) if home >= 0 else 0
        for level in range(top):
            stack[top - 1 - level] = (node >> level) ^ 1
        stack[top] = node
        count: Any = np.int64(0)  # a literal would have the helpers compiled twice
        while top >= 0 and count + LEAF + 3 <= mask:
            node = stack[top]
            top -= 1
            box = offset(boxes, node * 2 * d)
            sums = simd.full_like(load8(columns, 0), 0)
            for j in range(d):
                column = load8(columns, j * LANES)
                sums = _add_square(sums, column, least(greatest(column, box[j]), box[d + j]))
            wanted = simd.lanes_at_most(simd.single_bits(sums), limit)
            if wanted and ranges[2 * node] >= ranges[2 * node + 1]:  # one label, or no point
                wanted &= simd.lanes_unequal(own, ranges[2 * node]) if box[0] <= box[d] else 0
            if not wanted:
                continue
            if node < first_leaf:
                query, box = offset(columns, simd.first_lane(wanted)), offset(boxes, node * 4 * d)
                left = to_box(query, LANES, box, offset(box, d), d)
                right = to_box(query, LANES, offset(box, 2 * d), offset(box, 3 * d), d)
                near = 2 * node + (right < left)
                stack[top + 1], stack[top + 2] = near ^ 1, near
                top += 2
                continue
            merged = count
            count = _scan_leaf(
                pointer(tree.points),
                pointer(labels.points),
                node - first_leaf,
                columns,
                d,
                own,
                limit,
                found,
                count,
            )
            _merge(best, k, found[0], merged, count, mask)
            limit = least(simd.bit_or(load8(best, (k - 1) * LANES), mask), limit)

        for lane in range(used):
            at = targets[lane]
            lists = offset(pointer(out.squared), at), offset(pointer(out.indices), at)
            if top < 0:
                _settle(best, k, found, lane, count, mask, pointer(order), lists)
                for rank in range(k * by_row):
                    lists[1][rank] = pointer(order)[lists[1][rank]]
            else:
                lists[1][0] = _UNSETTLED
                unsettled += 1
    return unsettled


def search_tree(
    tree: Tree,
    order: np.ndarray,
    queries: np.ndarray | None,
    labels: Labels,
    out: Neighbors,
    by_row: bool = False,
) -> None:
    """Fill ``out`` with the lists of ``queries``, or of the points, perhaps ``by_row``."""
    (n_queries, k), d = out.squared.shape, tree.points.shape[1]
    label_ranges = node_ranges(labels.points[: len(order), None])
    if queries is None:
        sources, rows = tree.points, np.arange(n_queries, dtype=np.int32)
    else:
        sources = np.require(queries, np.float64, ["C", "W"])
        rows = split_space(sources)[0]
    slots = 1 << max(32 * k * (1 + d // 6) - 1, 511).bit_length()

    def in_lanes(start: int, stop: int) -> np.ndarray:
        scratch = _Scratch(
            simd.aligned(d * LANES, np.float64),
            simd.aligned(LANES, np.uint32),
            simd.aligned((k + 1) * LANES, np.uint32),
            simd.aligned(slots * LANES, np.uint32),
            simd.aligned(slots * LANES, np.float64),
            np.empty(slots, np.int32),
            np.empty(STACK, np.int64),
            np.empty(LANES, np.int64),
        )
        home, mine = start if queries is None else -1, rows[start:stop]
        asked = sources, mine, home, by_row
        if _search_lanes(tree, order, labels, label_ranges, *asked, scratch, out):
            return mine[out.indices[order[mine] if by_row else mine, 0] == _UNSETTLED]
        return mine[:0]

    # The work per query about doubles with every two columns.
    chunk = LEAF * max(1, (1 << 15) // ((k + 16) << min(max(d - 2, 0), 10) // 2))
    left = rows
    if k <= _MAX_LANE_NEIGHBORS:
        left = np.concatenate(run_chunks(in_lanes, n_queries, chunk, report=True))
    if len(left):
        asked = sources, left, order[left] if by_row else left
        search_singly(tree, order, labels, label_ranges, *asked, max(1, chunk // 16), out)
        if by_row:
            out.indices[order[left]] = order[out.indices[order[left]]]
