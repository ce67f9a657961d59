"""The CUDA backend: CuPy arrays, and the kernels in ``kernels/``."""

import cupy as xp
import cupyx.scipy.sparse as sparse

from gpuclust.backends.cuda.blocks import (
    combine,
    gram,
    laplacian_step,
    segment_sums,
)
from gpuclust.backends.cuda.coarsen import aggregate, contract
from gpuclust.backends.cuda.device import (
    describe,
    session,
    synchronize,
    to_device,
    to_host,
)
from gpuclust.backends.cuda.graphs import (
    components,
    inner_weights,
    is_symmetric,
    row_argmax,
    row_sums,
)
from gpuclust.backends.cuda.lists import (
    gaussian_weights,
    keep_neighbors,
    reverse_counts,
    symmetrize,
)
from gpuclust.backends.cuda.memory import free_memory
from gpuclust.backends.cuda.moves import move_vertices
from gpuclust.backends.cuda.rows import column_ranges, distance_tile, map_rows, sort_rows, take_rows
from gpuclust.backends.cuda.search import (
    bound_cells,
    cell_size,
    few_columns,
    nearest_centre,
    search,
    search_by_row,
    split_space,
)
from gpuclust.backends.cuda.shortlists import (
    encode_rows,
    list_members,
    rank_candidates,
    scan_cells,
    sum_codes,
)
from gpuclust.backends.cuda.vectors import count_labels, evaluate, number_runs, strided_range, widen

name = "cuda"
keep_rows = take_rows  # device memory comes from a pool, and a gather is far quicker than a walk

__all__ = [
    "aggregate",
    "bound_cells",
    "cell_size",
    "column_ranges",
    "combine",
    "components",
    "contract",
    "count_labels",
    "describe",
    "distance_tile",
    "encode_rows",
    "evaluate",
    "few_columns",
    "free_memory",
    "gaussian_weights",
    "gram",
    "inner_weights",
    "is_symmetric",
    "keep_neighbors",
    "keep_rows",
    "laplacian_step",
    "list_members",
    "map_rows",
    "move_vertices",
    "name",
    "nearest_centre",
    "number_runs",
    "rank_candidates",
    "reverse_counts",
    "row_argmax",
    "row_sums",
    "scan_cells",
    "search",
    "search_by_row",
    "segment_sums",
    "session",
    "sort_rows",
    "sparse",
    "split_space",
    "strided_range",
    "sum_codes",
    "symmetrize",
    "synchronize",
    "take_rows",
    "to_device",
    "to_host",
    "widen",
    "xp",
]
