"""Passes over flat arrays."""

import cupy

from gpuclust.backends.base import Array
from gpuclust.backends.cuda.grids import per_thread
from gpuclust.backends.cuda.launch import launch


def widen(values: Array) -> Array:
    if values.dtype != cupy.float32:
        return values.astype(cupy.float64, copy=False)
    out = cupy.empty(values.shape)
    launch("vectors", "widen_values", *per_thread(out.size), values.ravel(), out, out.size)
    return out


def count_labels(labels: Array, n_groups: int) -> Array:
    counts = cupy.zeros(n_groups, cupy.int32)
    launch("vectors", "count_labels", *per_thread(len(labels)), labels, counts, len(labels))
    return counts
