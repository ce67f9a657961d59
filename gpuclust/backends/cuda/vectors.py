"""Passes over flat arrays."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cupy

from gpuclust.backends.base import Array
from gpuclust.backends.cuda.grids import FILLING_BLOCKS, THREADS, ceil_div, per_thread
from gpuclust.backends.cuda.launch import launch

_SCAN_ROUND = 2048  # as in vectors.cu
_LEAST_SLAB = 16 * _SCAN_ROUND  # one block takes this many in the time of a second launch


@cache
def _fused(formula: Callable[..., Any]) -> Callable[..., Any]:
    return cupy.fuse(kernel_name=formula.__name__)(lambda *operands: formula(cupy, *operands))  # type: ignore[no-any-return]


def evaluate(formula: Callable[..., Any], *operands: Any) -> Any:
    return _fused(formula)(*operands)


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


def offsets_of(sizes: Array, dtype: type = cupy.int64) -> Array:
    """int32 or int64 (n + 1,): where each of n pieces starts when they are laid end to end."""
    n, offsets = len(sizes), cupy.empty(len(sizes) + 1, dtype)
    slab = max(_LEAST_SLAB, _SCAN_ROUND * ceil_div(n + 1, _SCAN_ROUND * FILLING_BLOCKS))
    slabs = ceil_div(n + 1, slab)
    args = sizes.view(cupy.uint8), sizes.itemsize, n, slab, cupy.empty(slabs - 1, cupy.int64)
    launch("vectors", "slab_totals", slabs - 1, THREADS, *args)
    targets = (offsets, None) if offsets.itemsize == 8 else (None, offsets)
    launch("vectors", "slab_offsets", slabs, THREADS, *args, *targets)
    return offsets


def number_runs(order: Array, differs: Array) -> tuple[Array, Array, Array]:
    n, runs = len(order), offsets_of(differs, cupy.int32)
    n_runs = int(runs[-1])
    out = cupy.empty(n, cupy.int32), cupy.empty(n_runs, cupy.int32), cupy.empty(n_runs)
    launch("vectors", "number_runs", *per_thread(n), order, runs, n, *out)
    return out


def strided_range(count: int, stride: int, n: int) -> Array:
    out = cupy.empty(count, cupy.int32)
    launch("vectors", "strided_range", *per_thread(count), out, count, stride, n)
    return out
