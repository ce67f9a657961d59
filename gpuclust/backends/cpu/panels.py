"""k-means cells as panels of 16-bit directions from their centres, for the filter of `products`.

``docs/search.md`` derives the error bound.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.selection import squared_distance
from gpuclust.backends.cpu.simd import load8, offset, pointer
from gpuclust.jit import inline, kernel

PANEL = 16
"""Points whose products with one query fill a vector."""

RUN = 128
"""Pairs of columns that a query keeps together, so that the next query is at a fixed offset."""

LENGTH = 32_000.0
"""The length of a direction before rounding; dot products then fit int32."""

NEGLIGIBLE = 1e-12
"""An offset under this share of a cell's radius is rounded to zero."""

_LEAST_RADIUS = 1e-130  # keeps the squares of negligible offsets normal numbers


class Panels(NamedTuple):
    """``Cells.bounds`` for many columns. ``width`` is d rounded up to a multiple of 8."""

    centres: np.ndarray  # float64 (cells, width)
    radii: np.ndarray  # float64 (cells,)
    leaks: np.ndarray  # float64 (cells,): how much nearer, squared, another centre may be
    firsts: np.ndarray  # int64 (cells + 1,): each cell's first panel
    directions: np.ndarray  # int32 (panels, width / 2, PANEL): two int16 columns each
    lengths: np.ndarray  # float32 (panels, 2, PANEL), in radii: (1 - error) |b|^2, then |b|
    error: float  # the filter is within error (|a|^2 + |b|^2) of the squared distance


def widen(rows: np.ndarray, spare: int = 0) -> np.ndarray:
    """Rows as float64, with zero columns up to a multiple of 8, and ``spare`` unset rows."""
    n, d = rows.shape
    wide = simd.aligned((n + spare) * (d + -d % 8), np.float64).reshape(n + spare, d + -d % 8)
    wide[:n, :d], wide[:, d:] = rows, 0
    return wide


@inline
def round_direction(
    row: Any, centre: Any, width: int, factor: float, pairs: Any, rows: int
) -> None:
    """Write runs of pairs, with room between them for those of ``rows - 1`` other rows."""
    for j in range(0, width, 8):
        scaled = simd.multiply(simd.subtract(load8(row, j), load8(centre, j)), factor)
        simd.store(pairs, (j >> 1 & -RUN) * rows + (j >> 1 & RUN - 1), simd.nearest_short(scaled))


@kernel
def distances_from(rows: Any, centre: Any, out: Any) -> None:
    n, width = rows.shape
    for i in range(n):
        out[i] = np.sqrt(squared_distance(offset(pointer(rows), i * width), pointer(centre), width))


@kernel
def _pack(rows: Any, distances: Any, cell: int, panels: Any, pairs: Any) -> None:
    n, width = rows.shape
    centre, radius = offset(pointer(panels.centres), cell * width), panels.radii[cell]
    for i in range(n + -n % PANEL):
        panel, lane = panels.firsts[cell] + i // PANEL, i % PANEL
        length = distances[i] / radius if i < n else np.nan
        factor = LENGTH / distances[i] if length > NEGLIGIBLE else 0.0
        row = offset(pointer(rows), min(i, n - 1) * width)
        round_direction(row, centre, width, factor, pointer(pairs), 1)
        directions = offset(pointer(panels.directions), panel * (width // 2) * PANEL + lane)
        for j in range(width // 2):
            directions[j * PANEL] = pointer(pairs)[j]
        lengths = offset(pointer(panels.lengths), panel * 2 * PANEL + lane)
        lengths[0] = (1 - panels.error) * length * length
        lengths[PANEL] = length


def build_panels(
    points: np.ndarray, starts: np.ndarray, centres: np.ndarray, order: np.ndarray | None = None
) -> Panels:
    """The panels of ``points``, or of ``points[order]`` if that leaves each in its cell."""
    wide_centres = widen(centres)
    (n_cells, width), d = wide_centres.shape, points.shape[1]
    firsts = np.append(0, np.cumsum(-(-np.diff(starts) // PANEL), dtype=np.int64))
    rounding = np.sqrt(d) / (2 * LENGTH)
    panels = Panels(
        wide_centres,
        np.empty(n_cells),
        np.empty(n_cells),
        firsts,
        simd.aligned(firsts[-1] * (width // 2) * PANEL, np.int32),
        simd.aligned(firsts[-1] * 2 * PANEL, np.float32),
        float(2 * rounding + rounding**2 + 2.0**-19),
    )

    def pack(start: int, stop: int) -> None:
        pairs = np.empty(width // 2, np.int32)
        for cell in range(start, stop):
            members = slice(starts[cell], starts[cell + 1])
            rows = widen(points[members if order is None else order[members]])
            distances = np.empty(len(rows))
            distances_from(rows, wide_centres[cell], distances)
            panels.radii[cell] = max(distances.max(), _LEAST_RADIUS)
            _pack(rows, distances, cell, panels, pairs)

    run_chunks(pack, n_cells, 16)
    # `nearest_centre` compared sums that were rounded in the points' dtype.
    real = np.finfo(points.dtype)
    panels.leaks[:] = 2 * (d + 4) * (float(real.eps) * panels.radii**2 + float(real.tiny))
    return panels
