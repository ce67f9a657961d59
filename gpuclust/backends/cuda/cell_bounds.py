"""Bounds for k-means cells: routes, margins, and float16 rows for the tensor cores."""

from typing import NamedTuple

import cupy
import numpy as np

from gpuclust.backends.base import Array
from gpuclust.backends.cuda.grids import ceil_div
from gpuclust.backends.cuda.halves import Frame, Halves, fit_frame, launch_tensor, pack_halves
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.rows import distance_tile
from gpuclust.backends.cuda.selection import batches

TILE_QUERIES = 128  # as in tile.cuh


class CellBounds(NamedTuple):
    """``Cells.bounds`` of k-means cells."""

    separations: Array  # float64 (cells, cells): squared distances between centres
    nearest: Array  # int32 (cells, cells): each cell's route, by (separation, number)
    margins: Array  # real (cells, cells): see `cell_margins`
    frame: Frame | None  # None where only the plain filter serves
    halves: Halves | None


def launch_terms(dtype: np.dtype) -> int:
    """Squared differences that one launch sums; most cards are slow in float64."""
    return 2**41 if dtype == np.float32 else 2**37


def cell_margins(
    rows: Array, starts: Array, centres: Array, separations: Array, tensor: bool
) -> Array:
    """Entry (a, b) is a lower bound on |x - centre b|^2 - |x - centre a|^2 over the x in cell a."""
    (n_cells, d), real = centres.shape, rows.dtype
    if n_cells == 1:
        return cupy.zeros((1, 1), real)
    margins, radii = cupy.empty((n_cells, n_cells), real), cupy.empty(n_cells)
    if tensor:
        launch_tensor("cell_radii", real, n_cells, 256, rows, starts, centres, d, radii)
    # Converting the rows leaves the tensor cores some 16 times as fast.
    terms = launch_terms(real) * (16 if tensor else 1)
    for first, end in batches(n_cells, ceil_div(terms, rows.size)):
        grid = end - first, ceil_div(n_cells, TILE_QUERIES)
        args = grid, TILE_QUERIES, rows, starts, centres, n_cells, d, first, margins
        if tensor:
            launch_tensor("margins_by_halves", real, *args, separations, radii)
        else:
            launch("cell_margins", "cell_margins", *args, defines={"REAL": real})
    return margins


def bound_centres(points: Array, starts: Array, centres: Array, tensor: bool) -> CellBounds:
    separations = distance_tile(centres, centres)
    keys = separations.view(cupy.int64)  # ordered alike, and sorted by a kernel already compiled
    nearest = cupy.argsort(keys, axis=1, kind="stable").astype(cupy.int32, order="C")
    margins = cell_margins(points, starts, centres, separations, tensor)
    frame = fit_frame(points) if tensor else None
    halves = None if frame is None else pack_halves(points, frame)
    return CellBounds(separations, nearest, margins, frame, halves)
