"""The CPU backend: NumPy, SciPy and Numba. See `gpuclust.backends.base.Backend`."""
# ruff: noqa: F401

import numpy as xp
from scipy import sparse

from gpuclust.backends.cpu.blocks import combine, gram, laplacian_step, segment_sums
from gpuclust.backends.cpu.centres import nearest_centre
from gpuclust.backends.cpu.coarsen import aggregate, contract
from gpuclust.backends.cpu.codes import encode_rows, sum_codes
from gpuclust.backends.cpu.device import free_memory, synchronize, to_device, to_host
from gpuclust.backends.cpu.graphs import (
    components,
    inner_weights,
    is_symmetric,
    row_argmax,
    row_sums,
)
from gpuclust.backends.cpu.lists import gaussian_weights, keep_neighbors, reverse_counts, symmetrize
from gpuclust.backends.cpu.moves import move_vertices
from gpuclust.backends.cpu.pool import session
from gpuclust.backends.cpu.rows import (
    column_ranges,
    distance_tile,
    keep_rows,
    map_rows,
    sort_rows,
    take_rows,
)
from gpuclust.backends.cpu.search import (
    bound_cells,
    cell_size,
    few_columns,
    search,
    search_by_row,
    split_space,
)
from gpuclust.backends.cpu.shortlists import list_members, rank_candidates, scan_cells
from gpuclust.backends.cpu.vectors import count_labels, evaluate, number_runs, strided_range, widen

name = "cpu"
