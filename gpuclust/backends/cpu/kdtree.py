"""An implicit k-d tree: node i has children 2i and 2i + 1, and a leaf is a run of positions.

Every split falls on a power of two, so all leaves but the last are full and a whole level is one
``ndarray.partition``, which NumPy vectorises.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.simd import offset, pointer
from gpuclust.jit import inline, kernel

LEAF = 16
LANES = 8
"""Queries that walk the tree together. Splitting goes on to runs of this length."""

STACK = 64
"""Nodes that a walk can have pending: more than any tree has levels."""

_SUBTREE = 1 << 14  # rows that one task finishes within its cache
_SAMPLE = 32  # rows that choose a node's column
_ROW_MASK = 2**31 - 1


class Tree(NamedTuple):
    """``Cells.bounds`` for few columns."""

    points: np.ndarray  # float64 (leaves * LEAF, d); the last leaf is filled up with NaN
    boxes: np.ndarray  # float64 (nodes, 2, d): least and greatest; (inf, -inf) if empty


@inline
def to_box(query: Any, stride: int, low: Any, high: Any, d: int) -> float:
    """Squared distance. Each step rounds monotonically, so no point in the box gets less."""
    result = 0.0
    for j in range(d):
        value = query[j * stride]
        inside = value if value > low[j] else low[j]
        gap = value - (inside if inside < high[j] else high[j])
        result += gap * gap
    return result


@kernel
def _write_keys(points: Any, keys: Any, size: int) -> None:
    """In each run of ``size`` keys, put the widest column's value above the row number."""
    d = points.shape[1]
    rows = pointer(points)
    for start in range(0, keys.size, size):
        run, count = offset(pointer(keys), start), min(size, keys.size - start)
        step = max(1, count // _SAMPLE)
        column, widest, origin = 0, -1.0, 0.0
        for j in range(d):
            low, high = np.inf, -np.inf
            for i in range(0, count, step):
                value = rows[(run[i] & _ROW_MASK) * d + j]
                low, high = (value if value < low else low), (value if value > high else high)
            if high - low > widest:
                column, widest, origin = j, high - low, low
        for i in range(count):
            row = run[i] & _ROW_MASK
            # The leading bits of the offset from the node's edge, as an integer of the same order.
            bits = np.float64(rows[row * d + column] - origin).view(np.int64)
            run[i] = ((bits ^ ((bits >> 63) & (2**63 - 1))) & ~_ROW_MASK) | row


def _halve(points: np.ndarray, keys: np.ndarray, size: int) -> None:
    """Split each run of ``size`` keys, and what is left over, after ``size // 2``."""
    _write_keys(points, keys, size)
    whole = len(keys) - len(keys) % size
    for runs in (keys[:whole].reshape(-1, size), keys[whole:]):
        if size <= 4 * LEAF:
            runs.sort()
        elif runs.shape[-1] > size // 2:
            runs.partition(size // 2)


def split_space(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n = len(points)
    points = np.require(points, np.float64, ["C", "W"])
    keys, order = np.arange(n, dtype=np.int64), np.empty(n, np.int32)

    def halve(start: int, stop: int, size: int) -> None:
        _halve(points, keys[start:stop], size)

    def finish(start: int, stop: int, size: int) -> None:
        rows = np.sort((keys[start:stop] & _ROW_MASK).astype(np.int32))
        near, near_keys = points.take(rows, axis=0), np.arange(stop - start, dtype=np.int64)
        while size > LANES:
            _halve(near, near_keys, size)
            size //= 2
        order[start:stop] = rows[near_keys & _ROW_MASK]

    size = 1 << max(n - 1, 0).bit_length()
    while size > _SUBTREE:
        run_chunks(halve, n, size, size)
        size //= 2
    run_chunks(finish, n, size, size)
    return order, np.append(np.arange(0, n, LEAF), n).astype(np.int32)


@kernel
def _leaf_ranges(values: Any, ranges: Any) -> None:
    simd.keep_loops_rolled()
    n, d = values.shape
    rows, out = pointer(values), pointer(ranges)
    for start in range(0, n, LEAF):
        for j in range(d):
            low = high = rows[start * d + j]
            for i in range(start + 1, min(start + LEAF, n)):
                value = rows[i * d + j]
                low, high = (value if value < low else low), (value if value > high else high)
            out[j], out[d + j] = low, high
        out = offset(out, 2 * d)


def node_ranges(values: np.ndarray) -> np.ndarray:
    """(nodes, 2, d): the least and greatest of (n, d) float64 or int32 values under each node."""
    n, d = values.shape
    used = -(-n // LEAF)
    width = 1 << max(used - 1, 0).bit_length()
    top = np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    ranges = np.empty((2 * width, 2, d), values.dtype)
    ranges[0] = ranges[width + used :] = [[top], [-top]]

    def fill(start: int, stop: int) -> None:
        _leaf_ranges(values[start:stop], ranges[width + start // LEAF :])

    run_chunks(fill, n, 1 << 17)
    while width > 1:
        children, width = ranges[width : 2 * width].T, width // 2
        for side, extreme in enumerate((np.minimum, np.maximum)):
            parents = ranges[width : 2 * width, side].T
            extreme(children[:, side, ::2], children[:, side, 1::2], out=parents, order="C")
    return ranges


def build_tree(points: np.ndarray) -> Tree:
    """Boxes over runs of positions. They are right for any order, and tight for `split_space`'s."""
    n, d = points.shape
    padded = np.empty((n + -n % LEAF, d))
    padded[:n], padded[n:] = points, np.nan
    return Tree(padded, node_ranges(padded[:n]))
