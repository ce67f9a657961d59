"""Rounding rows to 8 bits."""

import numpy as np

from gpuclust.backends.base import MAX_CODE_STEP, Array, Codes, Members
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.simd import load16, offset, pointer
from gpuclust.jit import kernel

_CHUNK_ITEMS = 1 << 19


@kernel
def _encode(
    rows: Array, picks: Array, origin: Array, scale: float, line: Array, codes: Array, terms: Array
) -> None:
    """``line`` is room for one row, with zeros up to the codes' width, and for 16 more values."""
    d, width, centre, offsets = rows.shape[1], codes.shape[1], pointer(origin), pointer(line)
    for i in range(len(picks)):
        row, out = offset(pointer(rows), picks[i] * d), offset(pointer(codes), i * width)
        ahead = offset(pointer(rows), picks[min(i + 2, len(picks) - 1)] * d)
        for j in range(0, d, simd.LINE // rows.itemsize):
            simd.prefetch(ahead, j)
        for j in range(d):
            offsets[j] = row[j] - centre[j]
        reach = simd.full_like(load16(offsets, 0), 0)
        for j in range(0, width, 16):
            part = load16(offsets, j)
            reach = simd.greatest(reach, simd.greatest(part, simd.subtract(0, part)))
        simd.store(offsets, width, reach)
        largest = 0.0
        for j in range(16):
            largest = max(largest, offsets[width + j])
        step = min(largest * scale / 127, MAX_CODE_STEP)
        offsets[width], offsets[width + 1] = largest if step * MAX_CODE_STEP >= 1 else np.inf, 127
        divisor, steps = offsets[width], offsets[width + 1]  # in the rows' dtype
        total = squares = np.int32(0)
        for j in range(width):
            code = np.int32(np.rint(offsets[j] / divisor * steps))
            out[j], total, squares = code, np.int32(total + code), np.int32(squares + code * code)
        terms[i, 0], terms[i, 1], terms[i, 2] = step, step * step * squares, total


def encode_rows(rows: Array, indices: Array | None, origin: Array, scale: float) -> Codes:
    n, d = len(rows if indices is None else indices), rows.shape[1]
    width = d + -d % 16
    codes, terms = simd.aligned(n * width, np.int8).reshape(n, width), np.empty((n, 3), np.float32)

    def encode(start: int, stop: int) -> None:
        picks = np.arange(start, stop) if indices is None else indices[start:stop].astype(np.int64)
        line = np.zeros(width + 16, rows.dtype)
        _encode(rows, picks, origin, float(scale), line, codes[start:stop], terms[start:stop])

    run_chunks(encode, n, max(1, _CHUNK_ITEMS // width))
    return Codes(codes.view(np.int32), terms)


@kernel
def _sum_members(
    start: int, stop: int, codes: Array, terms: Array, members: Members, out: Array
) -> None:
    width = codes.shape[1]
    for cell in range(start, stop):
        sums = offset(pointer(out), cell * width)
        for entry in range(members.starts[cell], members.starts[cell + 1]):
            point = members.points[entry]
            row, step = offset(pointer(codes), point * width), terms[point, 0]
            for j in range(width):
                sums[j] += step * row[j]


def sum_codes(codes: Codes, members: Members) -> Codes:
    rows = codes.words.view(np.int8)
    n, width = len(members.starts) - 1, rows.shape[1]
    sums, chunk = np.zeros((n, width), np.float32), max(1, _CHUNK_ITEMS // (4 * width))
    run_chunks(_sum_members, n, chunk, rows, codes.terms, members, sums)
    return encode_rows(sums, None, np.zeros(width, np.float32), 1.0)
