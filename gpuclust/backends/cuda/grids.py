"""Launch shapes that match the indexing in ``common.cuh`` and ``row_reduce.cuh``."""

from gpuclust.backends.base import Array

THREADS = 256
BLOCK_ROWS = 64  # as in row_reduce.cuh

FILLING_BLOCKS = 1056
"""Eight for each multiprocessor of an H100. It is fixed, so that sums are alike on every card."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def per_thread(n: int, threads: int = THREADS) -> tuple[int, int]:
    """Grid and block for ``thread_number() < n``."""
    return ceil_div(n, threads), threads


def per_lane(n: int, lanes: int, threads: int = THREADS) -> tuple[tuple[int, int], tuple[int, int]]:
    """Grid and block for ``thread_row() < n`` and ``thread_lane() < lanes``."""
    across = ceil_div(lanes, threads)
    block_lanes = ceil_div(lanes, across) if lanes else 1
    block_rows = threads // block_lanes
    return (ceil_div(n, block_rows), across), (block_lanes, block_rows)


def per_csr_row(indptr: Array) -> tuple[int, int, Array, int]:
    """Grid, block and first two arguments of a kernel built on ``reduce_rows``."""
    n = len(indptr) - 1
    return ceil_div(n, BLOCK_ROWS), THREADS, indptr, n
