"""Moving vertices to the neighbouring cluster that raises the modularity most."""

from functools import partial

import cupy

from gpuclust.backends.base import MOVE_PHASES, Array, Graph
from gpuclust.backends.cuda.grids import ceil_div, per_thread
from gpuclust.backends.cuda.launch import launch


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
    n, run, n_runs = len(labels), partial(launch, "moves"), ceil_div(len(labels), MOVE_PHASES)
    given, labels, totals = labels, cupy.empty(n, cupy.int32), cupy.zeros(n_groups, cupy.int64)
    offsets, spilled = cupy.empty(n, cupy.int64), cupy.zeros(1, cupy.uint64)
    outputs = labels, totals, offsets, spilled
    run("start_moves", *per_thread(n), graph.indptr, given, volumes, *outputs, n)
    spill, moves = cupy.empty(spilled.item(), cupy.int32), cupy.empty((n_runs, 2), cupy.int32)
    for sweep in range(sweeps):
        woken = None if awake is None else cupy.zeros(n, bool)
        arrays = (*graph, labels, volumes, totals, fences, awake, woken, offsets, spill, moves)
        for step in range(sweep * MOVE_PHASES, (sweep + 1) * MOVE_PHASES):
            run("choose_moves", *per_thread(32 * n_runs), *arrays, float(penalty), step, n)
            run("apply_moves", *per_thread(n_runs), moves, labels, volumes, totals, n_runs)
        awake = woken
    return labels
