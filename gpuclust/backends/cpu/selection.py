"""Keeping the k nearest candidates of a query: the part that every CPU search shares.

The exact list is a max-heap of (squared distance, tag); a short one is kept sorted, which takes
fewer unpredictable branches. A tag holds ``Cells.order`` above the position, so that comparing tags
breaks ties.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.simd import load8
from gpuclust.jit import helper, inline

NO_TAG = 2**63 - 1
"""Loses every tie, and reads as position -1."""

LABEL_PADDING = 16
_MAX_SORTED_BOUNDS = 256
_MAX_SORTED = 64


class Labels(NamedTuple):
    """A query sees only points whose label is not its own."""

    points: np.ndarray  # int32 (n + LABEL_PADDING,), so that a vector can be read at any position
    queries: np.ndarray  # int32 (queries,)


@inline
def tag_of(order: Any, position: Any) -> int:
    return (order[position] << 32) | position


@inline
def precedes(squared: float, tag: int, other_squared: float, other_tag: int) -> bool:
    return (squared < other_squared) | ((squared == other_squared) & (tag < other_tag))


@inline
def clear(heap: Any, tags: Any, k: int) -> None:
    for i in range(k):
        heap[i], tags[i] = np.inf, NO_TAG


@helper
def replace_worst(heap: Any, tags: Any, k: int, squared: float, tag: int) -> None:
    hole, child = 0, 1
    while child < k:
        other = min(child + 1, k - 1)
        child += precedes(heap[child], tags[child], heap[other], tags[other])
        if not precedes(squared, tag, heap[child], tags[child]):
            break
        heap[hole], tags[hole] = heap[child], tags[child]
        hole, child = child, 2 * child + 1
    heap[hole], tags[hole] = squared, tag


@inline
def offer(heap: Any, tags: Any, k: int, squared: float, tag: int) -> None:
    if not precedes(squared, tag, heap[0], tags[0]):
        return
    if k > _MAX_SORTED:
        replace_worst(heap, tags, k, squared, tag)
        return
    hole = 0
    while hole + 1 < k and squared < heap[hole + 1]:
        heap[hole], tags[hole] = heap[hole + 1], tags[hole + 1]
        hole += 1
    while hole + 1 < k and squared == heap[hole + 1] and tag < tags[hole + 1]:
        heap[hole], tags[hole] = squared, tags[hole + 1]
        hole += 1
    heap[hole], tags[hole] = squared, tag


@inline
def drain(heap: Any, tags: Any, k: int, indices: Any) -> None:
    """Sort the heap in place, nearest first, and write its positions to ``indices``."""
    if k <= _MAX_SORTED:
        for low in range((k + 1) // 2):
            high = k - 1 - low
            heap[low], heap[high] = heap[high], heap[low]
            indices[low], indices[high] = np.int32(tags[high]), np.int32(tags[low])
        return
    for size in range(k - 1, -1, -1):
        worst, tag = heap[0], tags[0]
        replace_worst(heap, tags, size, heap[size], tags[size])
        heap[size], indices[size] = worst, np.int32(tag)


@inline
def clear_bounds(bounds: Any, k: int) -> None:
    """Empty a list of the k least upper bounds, which takes k + 8 items."""
    for i in range(k + 8):
        bounds[i] = np.inf if i < k else -np.inf


@inline
def tighten(bounds: Any, k: int, upper: float) -> None:
    """Keep the k least upper bounds, the greatest first: sorted if k is small, else as a heap."""
    if k <= _MAX_SORTED_BOUNDS:
        for i in range(0, k, 8):
            own = load8(bounds, i)  # a load across two recent stores would have to wait for them
            following = simd.shift_down(own, bounds[i + 8])
            lowered = simd.least(own, upper)  # in this order, no masked store is used
            simd.store(bounds, i, simd.greatest(lowered, following))
    elif upper < bounds[0]:
        hole, child = 0, 1
        while child < k:
            child += bounds[child] < bounds[child + 1]
            if bounds[child] <= upper:
                break
            bounds[hole] = bounds[child]
            hole, child = child, 2 * child + 1
        bounds[hole] = upper


@helper
def squared_distance(left: Any, right: Any, d: int) -> float:
    """Direct differences in float64: nothing is fused, and the sum's order depends only on d."""
    result, whole = 0.0, d - d % 8
    if whole:
        gap = simd.subtract(simd.to_double(load8(left, 0)), simd.to_double(load8(right, 0)))
        sums = simd.multiply(gap, gap)
        for j in range(8, whole, 8):
            gap = simd.subtract(simd.to_double(load8(left, j)), simd.to_double(load8(right, j)))
            sums = simd.add(sums, simd.multiply(gap, gap))
        result = simd.total(sums)
    for j in range(whole, d):
        step = np.float64(left[j]) - np.float64(right[j])
        result += step * step
    return result
