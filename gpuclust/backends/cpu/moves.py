"""Moving vertices to the neighbouring cluster that raises the modularity most.

A step lists the vertices that have a turn. One with few edges compares all pairs of its neighbours'
labels in vectors, with no branch on them; a hub sums its links in a hash table. Both add the same
weights in the same order.
"""

import numpy as np

from gpuclust.backends.base import MOVE_PHASES, Array, Graph
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.graphs import prefetch_row
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.simd import if_equal, if_less, load16, offset, pointer
from gpuclust.jit import kernel

_CHUNK_EDGES = 1 << 16, 1 << 18  # the least and the most that one task reads in a step
_FEW_EDGES = 128  # beyond this, hashing is quicker than comparing all pairs
_BATCH = 512  # edges whose labels are fetched together, so that their cache misses overlap
_ROOM = _BATCH + _FEW_EDGES + 16
_AHEAD = 12  # turns from the row that is read to the one that is prefetched
_CALM = 1 / 6  # if fewer of a step's vertices move, most can be seen to stay from their sums
_STILL = 1 / 32  # and if fewer than this move, most of those sums stay true
_LEAST_SLOTS = 1024  # few labels collide in this table, and it stays in the first-level cache


@kernel
def _list_turns(start: int, stop: int, step: int, n: int, awake: Array, turns: Array) -> int:
    """Each run's vertex of this step, if it is awake."""
    simd.keep_loops_rolled()
    count, salt = 0, step // MOVE_PHASES * 40503
    for run in range(start, stop):
        scrambled = np.uint32((run + salt) * 2654435761) >> 16
        i = run * MOVE_PHASES + (scrambled + step & MOVE_PHASES - 1)
        pointer(turns)[count] = i
        if i < n:
            count += awake.size == 0 or pointer(awake)[i] != 0
    return count


@kernel
def _drop_settled(
    turns: Array,
    indptr: Array,
    indices: Array,
    weights: Array,
    labels: Array,
    volumes: Array,
    totals: Array,
    penalty: float,
    leads: Array,
) -> int:
    """Keep the turns of the vertices that would move if all other clusters were one, and free.

    ``leads`` holds each vertex's weight inside its cluster less that outside, or -inf if unknown.
    """
    simd.keep_loops_rolled()
    listed, rows, to, by = pointer(turns), pointer(indptr), pointer(indices), pointer(weights)
    unsure = count = 0
    for turn in range(turns.size):
        i = listed[turn]
        own, volume = pointer(labels)[i], pointer(volumes)[i]
        listed[unsure] = i
        unsure += pointer(leads)[i] <= penalty * volume * (pointer(totals)[own] - volume)
    for turn in range(unsure):
        if turn + _AHEAD < unsure:
            prefetch_row(to, by, rows[listed[turn + _AHEAD]])
        i = listed[turn]
        own, volume, staying, leaving = pointer(labels)[i], pointer(volumes)[i], 0.0, 0.0
        for e in range(rows[i], rows[i + 1]):
            inside = np.float64(by[e]) * (pointer(labels)[to[e]] == own)
            staying, leaving = staying + inside, leaving + (by[e] - inside)
        listed[count], pointer(leads)[i] = i, staying - leaving
        count += staying - leaving <= penalty * volume * (pointer(totals)[own] - volume)
    return count


@kernel
def _choose_by_pairs(
    turns: Array,
    indptr: Array,
    indices: Array,
    weights: Array,
    labels: Array,
    volumes: Array,
    totals: Array,
    penalty: float,
    fences: Array,
    room: Array,
    moves: Array,
) -> tuple[int, int]:
    """Write each mover and its label to ``moves``, and leave only the hubs in ``turns``.

    Gives the counts of both. ``room`` is two `_ROOM`, and then the numbers 0 to 15.
    """
    simd.keep_loops_rolled()
    listed, rows, to, by = pointer(turns), pointer(indptr), pointer(indices), pointer(weights)
    seen, sizes, out = pointer(room), offset(pointer(room), _ROOM), pointer(moves)
    lanes = load16(sizes, _ROOM)
    zero = simd.full_like(lanes, 0)
    fetched = at = n_moves = n_hubs = 0
    for turn in range(turns.size):
        if turn == fetched:
            at = 0
            while at < _BATCH and fetched < turns.size:
                if fetched + _AHEAD < turns.size:
                    prefetch_row(to, by, rows[listed[fetched + _AHEAD]])
                i = listed[fetched]
                e, last = rows[i], rows[i + 1]
                last = last if last - e <= _FEW_EDGES else e
                while e < last:
                    label = pointer(labels)[to[e]]
                    seen[at], sizes[at] = label, pointer(totals)[label]
                    if fences.size and pointer(fences)[to[e]] != pointer(fences)[i]:
                        sizes[at] = np.nan
                    at, e = at + 1, e + 1
                fetched += 1
            at = 0
        i = listed[turn]
        own, volume, degree = pointer(labels)[i], pointer(volumes)[i], rows[i + 1] - rows[i]
        if degree > _FEW_EDGES:
            listed[n_hubs] = i
            n_hubs += 1
            continue
        row, price = offset(by, rows[i]), penalty * volume
        # A loss is minus a gain. NaN, which passes no test, marks the lanes that are no choice.
        lowest = best = simd.full_like(zero, np.inf)
        staying, first = zero, 0
        while first < degree:
            others, links = load16(seen, at + first), zero
            for e in range(degree):
                links = if_equal(others, seen[at + e], simd.add(links, row[e]), links)
            loss = simd.subtract(simd.multiply(load16(sizes, at + first), price), links)
            loss = if_less(lanes, degree - first, if_equal(others, own, np.nan, loss), np.nan)
            staying = if_equal(others, own, links, staying)
            best = if_equal(loss, lowest, simd.least(others, best), best)
            best, lowest = if_less(loss, lowest, others, best), simd.least(loss, lowest)
            first += 16
        at += degree
        least = simd.lowest(lowest)
        kept = price * (pointer(totals)[own] - volume) + simd.lowest(simd.subtract(0, staying))
        choice = simd.lowest(if_equal(lowest, least, best, np.inf))
        out[2 * n_moves], out[2 * n_moves + 1] = i, choice if least < kept else -1.0
        n_moves += least < kept
    return n_moves, n_hubs


@kernel
def _choose_by_table(
    turns: Array,
    indptr: Array,
    indices: Array,
    weights: Array,
    labels: Array,
    volumes: Array,
    totals: Array,
    penalty: float,
    fences: Array,
    keys: Array,
    links: Array,
    used: Array,
    moves: Array,
) -> int:
    """The hubs' moves. Between vertices, ``keys`` is all -1 and ``links`` all 0."""
    simd.keep_loops_rolled()
    rows, to, by = pointer(indptr), pointer(indices), pointer(weights)
    held, sums, slots = pointer(keys), pointer(links), pointer(used)
    out, n_moves = pointer(moves), 0
    for turn in range(turns.size):
        i = pointer(turns)[turn]
        own, volume = pointer(labels)[i], pointer(volumes)[i]
        mask, n_used, staying = _LEAST_SLOTS - 1, 0, 0.0
        while mask < 2 * (rows[i + 1] - rows[i]):
            mask += mask + 1
        for e in range(rows[i], rows[i + 1]):
            label = pointer(labels)[to[e]]
            if label == own:
                staying += by[e]
            elif fences.size == 0 or pointer(fences)[to[e]] == pointer(fences)[i]:
                simd.prefetch(pointer(totals), label)
                slot = label & mask
                while min(np.uint32(held[slot] ^ label), np.uint32(~held[slot])):
                    slot = (slot + 1) & mask
                slots[n_used] = slot
                n_used += held[slot] < 0
                held[slot] = label
                sums[slot] += by[e]
        price = penalty * volume
        best, greatest = -1, staying - price * (pointer(totals)[own] - volume)
        for at in range(n_used):
            slot = slots[at]
            label = held[slot]
            gain = sums[slot] - price * pointer(totals)[label]
            better = (gain > greatest) | ((gain == greatest) & (label < best))
            best, greatest = label if better else best, max(gain, greatest)
            held[slot], sums[slot] = -1, 0.0
        out[2 * n_moves], out[2 * n_moves + 1] = i, best
        n_moves += best >= 0
    return n_moves


@kernel
def _apply(
    moves: Array,
    indptr: Array,
    indices: Array,
    labels: Array,
    volumes: Array,
    totals: Array,
    woken: Array,
    leads: Array,
) -> None:
    """Move, wake the neighbours and forget their leads. Either of the last two may be empty."""
    simd.keep_loops_rolled()
    for at in range(moves.shape[0]):
        i, label = pointer(moves)[2 * at], pointer(moves)[2 * at + 1]
        pointer(totals)[pointer(labels)[i]] -= pointer(volumes)[i]
        pointer(totals)[label] += pointer(volumes)[i]
        pointer(labels)[i] = label
        if woken.size or leads.size:
            first = pointer(indptr)[i]
            for e in range(first - 1, pointer(indptr)[i + 1]):
                j = pointer(indices)[e] if e >= first else i
                if woken.size:
                    pointer(woken)[j] = 1
                if leads.size:
                    pointer(leads)[j] = -np.inf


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
    n_slots = max(_LEAST_SLOTS, 4 * int(np.diff(graph.indptr).max(initial=0)))
    n_runs = -(-n // MOVE_PHASES)
    least, most = (1 + edges * n // (len(graph.indices) + 1) for edges in _CHUNK_EDGES)
    chunk = min(max(n_runs // 16, least), most)
    state = *graph, labels, volumes, totals, float(penalty)
    fences = np.empty(0, np.int32) if fences is None else fences
    awake = np.empty(0, np.uint8) if awake is None else awake.view(np.uint8)
    blank = np.concatenate([np.zeros(2 * _ROOM), np.arange(16)])

    def choose(start: int, stop: int, step: int, awake: Array, leads: Array) -> Array:
        turns, moves = np.empty(stop - start, np.int32), np.empty((stop - start, 2), np.int32)
        turns = turns[: _list_turns(start, stop, step, n, awake, turns)]
        if len(leads):
            turns = turns[: _drop_settled(turns, *state, leads)]
        n_moves, n_hubs = _choose_by_pairs(turns, *state, fences, blank.copy(), moves)
        if n_hubs:
            table = np.full(n_slots, -1, np.int32), np.zeros(n_slots), np.empty(n_slots, np.int64)
            n_moves += _choose_by_table(turns[:n_hubs], *state, fences, *table, moves[n_moves:])
        return moves[:n_moves]

    # Dropping turns changes no result, so a small graph need not wait for its compilation.
    may_drop = penalty >= 0 and n_runs > least
    calm, leads = may_drop and n_groups < _CALM * n, np.empty(0)
    for sweep in range(sweeps):
        woken, moved = np.zeros_like(awake), 0
        for step in range(sweep * MOVE_PHASES, (sweep + 1) * MOVE_PHASES):
            if calm != bool(len(leads)):
                leads = np.full(n if calm else 0, -np.inf)
            moves = run_chunks(choose, n_runs, chunk, step, awake, leads)
            n_moves = sum(map(len, moves))
            calm, moved = may_drop and n_moves < _CALM * n_runs, moved + n_moves
            tracked = leads
            if n_moves > _STILL * n_runs:  # few leads would be left, so forget them all at once
                leads[:], tracked = -np.inf, leads[:0]
            for part in moves:
                _apply(part, *graph[:2], labels, volumes, totals, woken, tracked)
        if moved == 0:
            break
        awake = woken
    return labels
