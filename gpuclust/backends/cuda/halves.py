"""Rows in float16, and what the tensor cores of the current device can do with them."""

import math
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpuclust.backends.base import Array
from gpuclust.backends.cuda.device import to_device, to_host
from gpuclust.backends.cuda.grids import ceil_div
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.rows import take_rows

CHUNK_COLUMNS = 32  # as in half_bound.cuh
STAGE_BYTES = 16 << 10  # as in wide_tile.cuh
_SAMPLE_ROWS = 63

MAX_TENSOR_COLUMNS = 2**14
"""The allowance for the tensor cores' rounding grows with the width, to 1% here."""

TENSOR_TERMS = 2**44
"""Products that one launch sums on the tensor cores."""


class Frame(NamedTuple):
    """The map ``(row - origin) * scale`` that brings most rows into the range of float16."""

    origin: Array  # float64 (d,)
    scale: float


class Halves(NamedTuple):
    """Rows in a `Frame`."""

    words: Array  # uint32 (n, 16 chunks): pairs of float16
    biases: Array  # float32 (n,): a little less than half of the squared length

    @property
    def chunks(self) -> int:
        return int(self.words.shape[1]) * 2 // CHUNK_COLUMNS


def pipeline_stages() -> int:
    """The most stages that leave room for two blocks on a multiprocessor."""
    most = int(cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"])
    return 4 if most >= 160 << 10 else 2 if most >= 96 << 10 else 1


def launch_tensor(kernel: str, real: np.dtype, *args: Any, shared: int = 0) -> None:
    """`launch` for ``tensor_cells.cu``, whose kernels compile together."""
    defines = {"REAL": real, "STAGES": pipeline_stages()}
    launch("tensor_cells", kernel, *args, defines=defines, shared=shared)


def fit_frame(points: Array) -> Frame:
    """Medians of a sample, which outliers cannot move. Any frame gives the same neighbours."""
    picks = np.linspace(0, len(points) - 1, _SAMPLE_ROWS).astype(np.int32)
    sample = to_host(take_rows(points, to_device(picks))).astype(np.float64)
    origin = np.median(sample, axis=0)
    exponent = math.frexp(np.median(np.abs(sample - origin).max(axis=1)))[1]
    return Frame(to_device(origin), 2.0 ** min(3 - exponent, 400))


def pack_halves(rows: Array, frame: Frame) -> Halves:
    n, d = rows.shape
    chunks = ceil_div(d, CHUNK_COLUMNS)
    words = cupy.empty((n, chunks * CHUNK_COLUMNS // 2), cupy.uint32)
    halves = Halves(words, cupy.empty(n, cupy.float32))
    launch_tensor(
        "pack_halves", rows.dtype, ceil_div(n, 32), 128, rows, n, d, *frame, chunks, *halves
    )
    return halves
