"""Moving vertices to the neighbouring cluster that raises the modularity most."""

import numpy as np

from gpuclust.backends.base import MOVE_PHASES, Array, Graph
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.jit import kernel

_CHUNK_EDGES = 1 << 18


@kernel
def _choose(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    weights: Array,
    labels: Array,
    volumes: Array,
    totals: Array,
    fences: Array,
    awake: Array,
    woken: Array,
    penalty: float,
    step: int,
    room: int,
    moves: Array,
) -> None:
    """``moves[run]``: the run's vertex of this step, and its new label; or -1 if it stays."""
    one = np.uint64(1)
    keys, links, used = np.full(room, -1, np.int32), np.empty(room), np.empty(room, np.uint64)
    for run in range(start, stop):
        scrambled = np.uint32((run + step // MOVE_PHASES * 40503) * 2654435761) >> 16
        i = run * MOVE_PHASES + (scrambled + step) % MOVE_PHASES
        moves[run, 0] = -1
        if i >= len(labels) or (len(awake) and not awake[i]):
            continue
        first, last, own = np.uint64(indptr[i]), np.uint64(indptr[i + 1]), labels[i]
        mask, n_used, staying = np.uint64(127), np.uint64(0), 0.0
        while mask < 2 * (last - first):
            mask += mask + one
        for e in range(first, last):
            j = np.uint32(indices[e])
            label = labels[j]
            if label == own:
                staying += weights[e]
            elif len(fences) == 0 or fences[j] == fences[i]:
                slot = np.uint64(label) & mask
                while (keys[slot] != label) & (keys[slot] >= 0):
                    slot = (slot + one) & mask
                fresh = keys[slot] < 0
                links[slot] = weights[e] + (0.0 if fresh else links[slot])
                keys[slot], used[n_used] = label, slot
                n_used += np.uint64(fresh)
        price = penalty * volumes[i]
        best, greatest = -1, staying - price * (totals[own] - volumes[i])
        for at in range(n_used):
            label = keys[used[at]]
            gain = links[used[at]] - price * totals[np.uint32(label)]
            better = (gain > greatest) | ((gain == greatest) & (label < best))
            best, greatest = label if better else best, max(gain, greatest)
            keys[used[at]] = -1
        if best >= 0:
            moves[run, 0], moves[run, 1] = i, best
            if len(woken):
                woken[i] = True
                for e in range(first, last):
                    woken[np.uint32(indices[e])] = True


@kernel
def _apply(moves: Array, labels: Array, volumes: Array, totals: Array) -> int:
    moved = 0
    for run in range(len(moves)):
        i = moves[run, 0]
        if i >= 0:
            totals[labels[i]] -= volumes[i]
            labels[i] = moves[run, 1]
            totals[labels[i]] += volumes[i]
            moved += 1
    return moved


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
    n, labels, totals = len(labels), labels.copy(), np.zeros(n_groups, np.int64)
    np.add.at(totals, labels, volumes)
    n_runs = -(-n // MOVE_PHASES)
    moves = np.empty((n_runs, 2), np.int32)
    room = max(128, 4 * int(np.diff(graph.indptr).max(initial=0)))
    chunk = 1 + _CHUNK_EDGES * n // (MOVE_PHASES * (len(graph.indices) + 1))
    fixed = (*graph, labels, volumes, totals, np.empty(0, np.int32) if fences is None else fences)
    awake = np.empty(0, bool) if awake is None else awake
    for sweep in range(sweeps):
        woken, moved = np.zeros_like(awake), 0
        for step in range(sweep * MOVE_PHASES, (sweep + 1) * MOVE_PHASES):
            changing = awake, woken, float(penalty), step, room, moves
            run_chunks(_choose, n_runs, chunk, *fixed, *changing)
            moved += _apply(moves, labels, volumes, totals)
        if moved == 0:
            break
        awake = woken
    return labels
