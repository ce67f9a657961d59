"""Each point's nearest centre, by direct differences alone or behind the tensor filter."""

import cupy

from gpuclust.backends.base import Array
from gpuclust.backends.cuda.grids import ceil_div
from gpuclust.backends.cuda.halves import (
    STAGE_BYTES,
    TENSOR_TERMS,
    fit_frame,
    launch_tensor,
    pack_halves,
    pipeline_stages,
)
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.selection import batches

_PACKED_VALUES = 2**28  # of the points at a time, which bounds their float16 copy at 0.5 GB


def is_worth_filtering(points: Array, centres: Array) -> bool:
    """Whether the centres fill a tile, and the job outweighs the wait for its frame."""
    return len(centres) >= 128 and points.shape[1] > 8 and points.size * len(centres) >= 2**32


def nearest_by_differences(points: Array, centres: Array) -> tuple[Array, Array]:
    n, width = points.shape
    labels, squared = cupy.empty(n, cupy.int32), cupy.empty(n)
    shape = ceil_div(n, 256), 128  # as in nearest_centre.cu: two points a thread
    args = (points, centres, labels, squared, n, len(centres), width)
    launch("nearest_centre", "nearest_centre", *shape, *args, defines={"REAL": points.dtype})
    return labels, squared


def nearest_by_halves(points: Array, centres: Array) -> tuple[Array, Array]:
    """The same bits as `nearest_by_differences`."""
    (n, d), frame = points.shape, fit_frame(centres)
    labels, squared = cupy.empty(n, cupy.int32), cupy.empty(n)
    packed = pack_halves(centres, frame)
    height = max(1, min(_PACKED_VALUES // d, TENSOR_TERMS // (2 * centres.size)))
    for first, end in batches(n, height):
        rows = points[first:end]
        launch_tensor(
            *("nearest_by_halves", points.dtype, ceil_div(len(rows), 128), 128),
            *(rows, *pack_halves(rows, frame), len(rows), centres, *packed, len(centres)),
            *(d, packed.chunks, frame.scale, labels[first:end], squared[first:end]),
            shared=pipeline_stages() * STAGE_BYTES,
        )
    return labels, squared
