"""The index behind both backends' search among CSR rows. ``docs/search.md`` has the method.

The head of a row at level l is its entries in columns that over ``3^-l`` of the points have. So
level 0 has no column, and the higher the level, the more postings a search can skip.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Array

LEVELS = 7

SKIPPED_SHARE = 0.25
"""The part of a neighbour's dot product that the skipped columns may account for."""

_SORTING_LEVEL = 4
_UNDERFLOW = 1e-150  # a length whose square may have been lost


class Postings(NamedTuple):
    """The points by column. Slots number them so that a window holds rows of like lengths."""

    starts: Array  # int64 (columns + 1,)
    slots: Array  # int32 (entries,): rising within a column
    values: Array  # float64 (entries,)
    levels: Array  # int32 (columns,): the first level whose heads have the column, or LEVELS
    positions: Array  # int32 (n,), by slot
    squares: Array  # float64 (n,), by slot: squared lengths
    heads: Array  # float64 (LEVELS, n), by slot: the lengths of the heads
    least_squares: Array  # float64 (windows,)
    longest_heads: Array  # float64 (LEVELS, windows)


def rounding_error(points: Array, queries: Array) -> float:
    """Bounds the rounding of a distance or its lower end, as a share of the two squared lengths."""
    terms = sum(int((rows.indptr[1:] - rows.indptr[:-1]).max()) for rows in (points, queries))
    return 8 * (terms + LEVELS) * float(np.finfo(np.float64).eps)


def index_rows(
    xp: Any,
    points: Array,
    window: int,
    count_labels: Callable[[Array, int], Array],
    row_sums: Callable[[Array, Array], Array],
    by_column: Callable[[Array], tuple[Array, ...]],
) -> Postings:
    """Postings of float64 CSR ``points``; ``by_column`` gives a matrix's rows and values so."""
    (n, d), indptr = points.shape, points.indptr.astype(np.int64)
    counts = count_labels(points.indices.astype(np.int32, copy=False), d).astype(np.int64)
    shares = xp.asarray(n / 3.0 ** np.arange(LEVELS)[::-1])
    levels = (LEVELS - xp.searchsorted(shares, counts.astype(np.float64))).astype(np.int32)
    terms, entry_levels = points.data * points.data, levels.astype(np.int8)[points.indices]
    squares, heads = row_sums(indptr, terms), xp.zeros((LEVELS, n))
    for level in range(LEVELS - 1, 0, -1):
        terms *= entry_levels <= level
        heads[level] = xp.sqrt(row_sums(indptr, terms)) + _UNDERFLOW
    del terms, entry_levels
    # By length, in steps of 2% centred on the powers of two, and then by the share of the head.
    step = xp.rint(16 * xp.log2(squares + _UNDERFLOW**2))
    share = heads[_SORTING_LEVEL] / (xp.sqrt(squares) + _UNDERFLOW)
    positions = xp.argsort(step + share / 2, kind="stable").astype(np.int32)
    squares, heads = squares[positions], xp.ascontiguousarray(heads[:, positions])
    slots, values = by_column(points[positions])
    padded = xp.minimum(xp.arange(n + -n % window), n - 1)
    return Postings(
        xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(counts)]),
        *(slots, values, levels, positions, squares, heads),
        squares[padded].reshape(-1, window).min(axis=1),
        xp.ascontiguousarray(heads[:, padded].reshape(LEVELS, -1, window).max(axis=2)),
    )
