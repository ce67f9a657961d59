"""Group points into cells, so that a search can skip most of them."""

from typing import Any

import numpy as np

from gpuclust.backends.base import Array, Backend, Cells
from gpuclust.neighbors.overlap import fit_tree, order_by_cell
from gpuclust.neighbors.sampling import spread_sample

MAX_CELLS = 4096
_LEAST_CELLS = 4  # with fewer there is nothing to prune
_SAMPLE_PER_CELL = 32
_ROUNDS = 3
_TOUR_COLUMNS = 64
_TOUR_STOP = 12  # so few cells share a cache in any order


def build_cells(backend: Backend, points: Array, *, consume: bool = False) -> Cells:
    """k-d cells for few columns, k-means cells for many, and one cell for CSR rows.

    With ``consume`` they may take over the memory of ``points``.
    """
    xp, (n, d) = backend.xp, points.shape
    if backend.sparse.issparse(points):
        starts = xp.asarray([0, n] if n else [0], dtype=xp.int32)
        return Cells(points, xp.arange(n, dtype=xp.int32), starts, None, None)
    if d <= backend.few_columns or n == 0:
        centres = None
        order, starts = backend.split_space(points)
    else:
        order, starts, centres = _group_by_centre(backend, points, _fit_centres(backend, points))
    stored = (backend.keep_rows if consume else backend.take_rows)(points, order)
    return Cells(stored, order, starts, centres, backend.bound_cells(stored, starts, centres))


def build_overlapping_cells(backend: Backend, points: Array) -> Cells:
    """Cells for the approximate search. They take over the memory of dense ``points``."""
    order, tree = order_by_cell(backend, fit_tree(backend, points), points)
    stored, starts = backend.keep_rows(points, order), np.array([0, len(points)], np.int32)
    return Cells(stored, order, backend.to_device(starts), None, None, tree)


def _means(xp: Any, sums: Array, sizes: Array, old: Array) -> Array:
    return xp.where(sizes > 0, sums / xp.maximum(sizes, 1), old).astype(old.dtype)


def _fit_centres(backend: Backend, points: Array) -> Array:
    """A few rounds of k-means on a fixed sample; near centres get near numbers."""
    n = points.shape[0]
    n_cells = min(n // backend.cell_size, MAX_CELLS) if n >= _LEAST_CELLS * backend.cell_size else 1
    sample = backend.take_rows(points, spread_sample(backend, n, _SAMPLE_PER_CELL * n_cells))
    centres = sample[:n_cells]
    for _ in range(_ROUNDS if n_cells > 1 else 1):
        labels = backend.nearest_centre(sample, centres)[0]
        sums = backend.segment_sums(sample, labels, n_cells)
        sizes = backend.count_labels(labels, n_cells)
        centres = backend.evaluate(_means, sums, sizes[:, None], centres)
    tour = _tour(backend.to_host(_sketch(backend, centres)).astype(np.float64))
    return backend.take_rows(centres, backend.to_device(tour.astype(np.int32)))


def _sketch(backend: Backend, centres: Array) -> Array:
    """Many wide centres along the directions of a few of them, which is enough to order them."""
    n, d = centres.shape
    if min(n, d) <= 2 * _TOUR_COLUMNS:
        return centres
    few = backend.take_rows(centres, spread_sample(backend, n, _TOUR_COLUMNS))
    few = backend.to_host(few).astype(np.float64)
    mean = few.mean(axis=0)
    shift, scale, matrix = map(backend.to_device, (mean, np.ones(d), (few - mean).T.copy()))
    return backend.map_rows(centres, shift, scale, matrix, False)


def _tour(centres: np.ndarray) -> np.ndarray:
    """An order of the centres, from halving them again and again between two far-apart ones."""
    if len(centres) <= _TOUR_STOP:
        return np.arange(len(centres))
    offsets = centres - centres.mean(axis=0)
    axis = offsets[np.einsum("ij,ij->i", offsets, offsets).argmax()]
    heights = np.einsum("ij,j->i", offsets, axis)
    heights = np.einsum("ij,j->i", offsets, axis - offsets[heights.argmin()])
    halves = np.array_split(np.argsort(heights, kind="stable"), 2)
    return np.concatenate([half[_tour(centres[half])] for half in halves])


def _group_by_centre(backend: Backend, points: Array, centres: Array) -> tuple[Array, Array, Array]:
    """``Cells.order``, ``Cells.starts`` and the centres that have points."""
    labels = backend.nearest_centre(points, centres)[0]
    bounds, order = backend.list_members(labels[:, None], len(centres))
    bounds = backend.to_host(bounds).astype(np.int32)
    used, starts = np.flatnonzero(np.diff(bounds)).astype(np.int32), np.unique(bounds)
    return order, backend.to_device(starts), backend.take_rows(centres, backend.to_device(used))
