"""Moving vertices to the neighbouring cluster that raises the modularity most."""

from functools import partial

import cupy

from gpuclust.backends.base import MOVE_PHASES, Array, Graph
from gpuclust.backends.cuda.grids import ceil_div, per_thread
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.vectors import offsets_of

_SHARED_EDGES = 128  # half of SHARED_SLOTS in moves.cu


def move_vertices(
    graph: Graph,
    labels: Array,
    n_groups: int,
    volumes: Array,
    penalty: float,
    sweeps: int,
    fences: Array | None = None,
    awake: Array | None = None,
) -> Array:
    n, run = len(labels), partial(launch, "moves")
    labels, totals, n_runs = (
        labels.copy(),
        cupy.zeros(n_groups, cupy.int64),
        ceil_div(n, MOVE_PHASES),
    )
    run("sum_volumes", *per_thread(n), labels, volumes, totals, n)
    degrees = graph.indptr[1:] - graph.indptr[:-1]
    offsets = offsets_of(cupy.where(degrees > _SHARED_EDGES, 4 * degrees, 0))
    spill, moves = cupy.empty(int(offsets[-1]), cupy.int32), cupy.empty((n_runs, 2), cupy.int32)
    for sweep in range(sweeps):
        woken = None if awake is None else cupy.zeros(n, bool)
        arrays = (*graph, labels, volumes, totals, fences, awake, woken, offsets, spill, moves)
        for step in range(sweep * MOVE_PHASES, (sweep + 1) * MOVE_PHASES):
            run("choose_moves", *per_thread(32 * n_runs), *arrays, float(penalty), step, n)
            run("apply_moves", *per_thread(n_runs), moves, labels, volumes, totals, n_runs)
        awake = woken
    return labels
