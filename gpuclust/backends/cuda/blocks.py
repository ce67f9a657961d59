"""Arithmetic on tall blocks of vectors."""

from functools import partial

import cupy
import numpy as np

from gpuclust.backends.base import Array, Graph
from gpuclust.backends.cuda.grids import FILLING_BLOCKS, THREADS, ceil_div, per_lane
from gpuclust.backends.cuda.launch import launch

LEAST_HUB_DEGREE = 256
GRAM_TILE = 64
COMBINED_BLOCKS = 3  # as in combine.cu

WIDEST_FUSED_COMBINE = 64
"""Up to here memory sets the pace, and one fused pass wins; beyond, arithmetic does, and cuBLAS."""

FEW_GROUPS = 48
"""With this many float64 totals for each of 128 threads, a block's 48 KiB are full."""

RUN_LENGTH, BLOCK_RUNS = 32, 256  # as in segment_sums.cu


def laplacian_step(
    graph: Graph,
    x: Array,
    scale: Array,
    gain: float = 1.0,
    keep: float = 0.0,
    rhs: Array | None = None,
) -> Array:
    (n, width), n_edges = x.shape, len(graph.indices)
    out = cupy.empty(x.shape, x.dtype)
    # A block takes its hubs one after another, which pays only while they are rare.
    hub_degree = max(LEAST_HUB_DEGREE, 8 * n_edges // max(1, n))
    args = (*graph, x, scale, rhs, out, n, n_edges, width, float(gain), float(keep), hub_degree)
    shape = per_lane(n, ceil_div(width, 4))
    launch("laplacian_step", "laplacian_step", *shape, *args, defines={"REAL": x.dtype})
    return out


def _slabs(n: int, blocks_per_slab: int, least_rows: int) -> tuple[int, int]:
    """The count and height of slabs of rows that fill the card, and give few partial sums."""
    height = max(least_rows, ceil_div(n, max(1, FILLING_BLOCKS // blocks_per_slab)))
    return ceil_div(n, height), height


def gram(left: Array, right: Array, weights: Array | None = None) -> np.ndarray:
    n, widths = len(left), (left.shape[1], right.shape[1])
    if left.size == 0 or right.size == 0:
        return np.zeros(widths)
    tiles = [ceil_div(width, GRAM_TILE) for width in widths]
    quads = [ceil_div(width, 4 * count) for width, count in zip(widths, tiles, strict=True)]
    slabs, height = _slabs(n, tiles[0] * tiles[1], THREADS)
    sums = cupy.empty((slabs, *widths))
    args = (left, right, weights, sums, n, *widths, *quads, height)
    launch(
        "gram", "gram", (tiles[1], tiles[0], slabs), THREADS, *args, defines={"REAL": left.dtype}
    )
    return cupy.asnumpy(sums.sum(axis=0))


def combine(blocks: list[Array], matrices: list[np.ndarray], weights: Array | None = None) -> Array:
    n, real, width = len(blocks[0]), blocks[0].dtype, matrices[0].shape[1]
    # One upload, with each matrix padded to whole quads.
    tops = np.cumsum([0] + [4 * ceil_div(len(matrix), 4) for matrix in matrices]).tolist()
    fused = width <= WIDEST_FUSED_COMBINE
    stacked = np.zeros((tops[-1], 4 * ceil_div(width, 4) if fused else width), real)
    for top, matrix in zip(tops, matrices, strict=False):
        stacked[top : top + len(matrix), :width] = matrix
    factors = cupy.asarray(stacked)

    if not fused:
        out = blocks[0] @ factors[: blocks[0].shape[1]]
        for top, block in zip(tops[1:], blocks[1:], strict=False):
            out += block @ factors[top : top + block.shape[1]]
        if weights is not None:
            out *= weights[:, None]
        return out

    out = cupy.empty((n, width), real)
    shape = per_lane(ceil_div(n, 32 // real.itemsize), ceil_div(width, 4))
    for first in range(0, len(blocks), COMBINED_BLOCKS):
        terms = (blocks[first:] + [None] * COMBINED_BLOCKS)[:COMBINED_BLOCKS]
        widths = [0 if block is None else block.shape[1] for block in terms]
        last_weights = weights if first + COMBINED_BLOCKS >= len(blocks) else None
        args = (*terms, *widths, factors[tops[first] :], last_weights, out, n, width, first > 0)
        launch("combine", "combine", *shape, *args, defines={"REAL": real})
    return out


def sum_sorted_groups(
    values: Array, order: Array, labels: Array, n_groups: int, weights: Array | None = None
) -> Array:
    """`segment_sums` of ``values[order]``, whose equal ``labels`` are adjacent.

    Each launch leaves one carry per run, so the work is even whatever the sizes of the groups.
    """
    width = values.shape[1]
    sums, quads = cupy.zeros((n_groups, width)), ceil_div(width, 4)
    while True:
        n, runs = len(labels), ceil_div(len(labels), RUN_LENGTH)
        run = partial(launch, "segment_sums", defines={"REAL": values.dtype})
        args = (values, order, labels, weights, sums)
        if runs <= BLOCK_RUNS:
            run("sum_last_runs", quads, BLOCK_RUNS, *args, cupy.empty((2 * runs, width)), n, width)
            return sums
        carries, carry_labels = cupy.empty((runs, width)), cupy.empty(runs, cupy.int32)
        run("sum_runs", *per_lane(runs, quads), *args, carries, carry_labels, n, width)
        values, order, labels, weights = carries, None, carry_labels, None


def segment_sums(
    values: Array, labels: Array, n_groups: int, weights: Array | None = None
) -> Array:
    n, width = values.shape
    if values.size == 0 or n_groups == 0:
        return cupy.zeros((n_groups, width))
    if n_groups > FEW_GROUPS:
        order = cupy.argsort(labels)
        return sum_sorted_groups(values, order, labels[order], n_groups, weights)

    (_, across), (lanes, rows) = per_lane(n, width, 128)
    slabs, height = _slabs(n, across, rows * max(16, 2 * n_groups))
    sums = cupy.empty((slabs, n_groups, width))
    launch(
        "few_sums",
        "sum_few_groups",
        (slabs, across),
        (lanes, rows),
        *(values, labels, weights, sums, n, width, n_groups, height),
        defines={"REAL": values.dtype},
        shared=8 * n_groups * lanes * rows,
    )
    return sums.sum(axis=0)
