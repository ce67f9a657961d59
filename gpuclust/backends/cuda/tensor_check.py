"""Holds the tensor kernels against NumPy before they are first trusted on a device."""

from functools import cache

import cupy
import numpy as np

from gpuclust.backends.base import Array, Cells
from gpuclust.backends.cuda.cell_bounds import bound_centres
from gpuclust.backends.cuda.cell_search import RESIDENT_COLUMNS, search_cells
from gpuclust.backends.cuda.centres import nearest_by_halves
from gpuclust.backends.cuda.device import to_device, to_host
from gpuclust.backends.cuda.halves import MAX_TENSOR_COLUMNS
from gpuclust.backends.cuda.selection import Request, count_pairs

_ROWS, _CELLS, _NEIGHBORS = 256, 2, 3


def uses_tensor_cores(rows: Array) -> bool:
    """Whether the tensor kernels serve these rows on the current device."""
    d = rows.shape[1]
    if d > MAX_TENSOR_COLUMNS:
        return False
    check_tensor_kernels(cupy.cuda.runtime.getDevice(), rows.dtype, d > RESIDENT_COLUMNS)
    return True


@cache
def check_tensor_kernels(device: int, real: np.dtype, wide: bool) -> None:
    """Assign, bound and search a few rows.

    They lie along a curve through every column, so that a tile which mixed up its rows or columns
    would lose neighbours, and one that passed everything would rank too many pairs.
    """
    rng, d = np.random.default_rng(0), RESIDENT_COLUMNS + 8 if wide else 40
    rows = np.sin(rng.random((_ROWS, 1)) * rng.normal(0, 8, d) + rng.random(d) * 2 * np.pi)
    rows = rows.astype(real).astype(np.float64)
    squared = np.stack([((rows - row) ** 2).sum(axis=1) for row in rows])
    labels = squared[:, :_CELLS].argmin(axis=1)
    order = np.argsort(labels, kind="stable").astype(np.int32)
    starts = np.searchsorted(labels[order], np.arange(_CELLS + 1)).astype(np.int32)
    expected = np.argsort(squared[np.ix_(order, order)], axis=1)[:, 1 : _NEIGHBORS + 1]

    points, centres = (to_device(rows[part].astype(real)) for part in (order, slice(_CELLS)))
    assigned = to_host(nearest_by_halves(points, centres)[0])
    bounds = bound_centres(points, to_device(starts), centres, True)
    cells = Cells(points, to_device(order), to_device(starts), centres, bounds)
    with count_pairs() as counts:
        found = to_host(search_cells(cells, Request(_NEIGHBORS, None, None, None)).indices)
    agrees = np.array_equal(assigned, labels[order]) and np.array_equal(found, expected)
    if not agrees or counts.ranked > 0.375 * _ROWS**2:  # the first tile alone is a quarter
        raise RuntimeError(
            f"The tensor-core search disagrees with NumPy on GPU {device}. Please report this "
            'with the output of `gpuclust check`, and pass device="cpu" meanwhile.'
        )
