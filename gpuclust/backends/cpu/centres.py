"""The nearest centre of each point, with a point in each vector lane."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.simd import if_less, least, load_line, multiply_add, pointer, subtract
from gpuclust.jit import kernel

_CHUNK_TERMS = 1 << 23


@kernel
def _assign(points: Any, centres: Any, scratch: Any, labels: Any, squared: Any) -> None:
    n, d = points.shape
    last = centres.shape[0] - 1
    lanes = simd.LINE // points.itemsize
    rows, centre, columns = pointer(points), pointer(centres), pointer(scratch)
    for start in range(0, n, lanes):
        for lane in range(lanes):
            row = simd.offset(rows, min(start + lane, n - 1) * d)
            for j in range(d):
                columns[j * lanes + lane] = row[j]
        zero = simd.full_like(load_line(columns, 0), 0)
        best, label = simd.full_like(zero, np.inf), zero
        for c0 in range(0, last + 1, 4):
            c1, c2, c3 = min(c0 + 1, last), min(c0 + 2, last), min(c0 + 3, last)
            s0 = s1 = s2 = s3 = zero
            for j in range(d):
                column = load_line(columns, j * lanes)
                gap = subtract(column, centre[c0 * d + j])
                s0 = multiply_add(gap, gap, s0)
                gap = subtract(column, centre[c1 * d + j])
                s1 = multiply_add(gap, gap, s1)
                gap = subtract(column, centre[c2 * d + j])
                s2 = multiply_add(gap, gap, s2)
                gap = subtract(column, centre[c3 * d + j])
                s3 = multiply_add(gap, gap, s3)
            # Labels ride in real lanes, which count exactly to 2^24.
            label, best = if_less(s0, best, c0, label), least(s0, best)
            label, best = if_less(s1, best, c1, label), least(s1, best)
            label, best = if_less(s2, best, c2, label), least(s2, best)
            label, best = if_less(s3, best, c3, label), least(s3, best)
        simd.store(columns, 0, best)
        simd.store(columns, lanes, label)
        for lane in range(min(lanes, n - start)):
            pointer(squared)[start + lane] = columns[lane]
            pointer(labels)[start + lane] = np.int32(columns[lanes + lane])


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n, d = points.shape
    labels, squared = np.empty(n, np.int32), np.empty(n, np.float64)

    def assign(start: int, stop: int) -> None:
        scratch = simd.aligned((d + 2) * simd.LINE // points.itemsize, points.dtype)
        _assign(points[start:stop], centres, scratch, labels[start:stop], squared[start:stop])

    run_chunks(assign, n, 16 * max(4, _CHUNK_TERMS // (16 * (d + 2) * (len(centres) + 8))))
    return labels, squared
