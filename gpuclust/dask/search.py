"""The exact search over shards: each searches itself, and then asks those within reach."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.dask.shards import CellMap, Shard, Sharded, make_shards, reached_shards
from gpuclust.dask.tasks import Task, count_threads, fetch, keep, on_device, task
from gpuclust.neighbors.cells import build_cells
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.queries import spare_copies
from gpuclust.neighbors.search import find_neighbors
from gpuclust.neighbors.vertices import invert_order

SHARD_BYTES = 1 << 27
"""The default size of a shard together with its lists."""


class Lists(NamedTuple):
    """Some queries' neighbours by rising (distance, row number), padded with infinite ones."""

    queries: np.ndarray  # rising positions in a shard, or row numbers
    squared: np.ndarray  # float64 (queries, k)
    rows: np.ndarray  # int64 (queries, k)

    def take(self, which: np.ndarray | slice) -> "Lists":
        return Lists(*(field[which] for field in self))


class Request(NamedTuple):
    """The queries that one shard sends to another."""

    queries: np.ndarray  # positions in the sender
    points: np.ndarray
    limits: np.ndarray  # squared distance to the k-th neighbour so far


def _search_shard(
    backend: Backend, shard: Shard, k: int, queries: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and row numbers for ``queries``, or for the shard's own rows."""
    points = backend.to_device(shard.points)
    every = backend.xp.arange(len(shard.rows), dtype=np.int32)
    kept, stand_in = spare_copies(backend, points, k + 1) or (every, every)
    cells = build_cells(backend, select_rows(backend, points, kept))
    asked = None if queries is None else backend.to_device(queries)
    found = list(find_neighbors(backend, cells, k, queries=asked)[0])
    if queries is None:
        position = invert_order(backend, cells.order)[stand_in]
        found = [backend.take_rows(field, position) for field in found]
    squared, indices = map(backend.to_host, found)
    return squared, shard.rows[backend.to_host(kept[cells.order])][indices]


def _search_home(
    shard: Shard, number: int, cell_map: CellMap, k: int, device: str
) -> tuple[Lists, dict[int, np.ndarray]]:
    """A shard's lists within itself, and the positions that each other shard has to see."""
    with on_device(device) as backend:
        squared, rows = _search_shard(backend, shard, k, None)
        outgoing = reached_shards(backend, cell_map, shard, number, np.sqrt(squared[:, -1]))
    return Lists(shard.rows, squared, rows), outgoing


def _count_outgoing(home: tuple[Lists, dict[int, np.ndarray]]) -> dict[int, int]:
    return {number: len(queries) for number, queries in home[1].items()}


def _request(shard: Shard, home: tuple[Lists, dict[int, np.ndarray]], target: int) -> Request:
    lists, outgoing = home
    queries = outgoing[target]
    return Request(queries, shard.points[queries], lists.squared[queries, -1])


def _answer(shard: Shard, requests: list[Request], k: int, device: str) -> list[Lists]:
    """For each request, the lists of those queries that gain from this shard."""
    with on_device(device) as backend:
        found = _search_shard(backend, shard, k, np.concatenate([r.points for r in requests]))
    ends = np.cumsum([len(request.queries) for request in requests])[:-1]
    parts = zip(requests, *(np.split(field, ends) for field in found), strict=True)
    return [Lists(r.queries, s, rows).take(s[:, 0] <= r.limits) for r, s, rows in parts]


def _merge(lists: Lists, answers: list[Lists]) -> Lists:
    squared, rows = lists.squared.copy(), lists.rows.copy()  # a task never changes its inputs
    for queries, other_squared, other_rows in answers:
        both_squared = np.hstack([squared[queries], other_squared])
        both_rows = np.hstack([rows[queries], other_rows])
        best = np.lexsort((both_rows, both_squared))[:, : rows.shape[1]]
        squared[queries] = np.take_along_axis(both_squared, best, axis=1)
        rows[queries] = np.take_along_axis(both_rows, best, axis=1)
    return Lists(lists.queries, squared, rows)


def _between(lists: Lists, start: int, stop: int) -> Lists:
    return lists.take(slice(*np.searchsorted(lists.queries, [start, stop])))


def _assemble(pieces: list[Lists], start: int, stop: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    squared, rows = np.empty((stop - start, k)), np.empty((stop - start, k), np.int64)
    for piece in pieces:
        squared[piece.queries - start], rows[piece.queries - start] = piece.squared, piece.rows
    return squared, rows


def _batches(sizes: np.ndarray, most: int) -> Iterator[list[int]]:
    """The places of the sizes that are not 0, in groups that sum to at most ``most``."""
    batch: list[int] = []
    for place in np.flatnonzero(sizes).tolist():
        if batch and sizes[batch].sum() + sizes[place] > most:
            yield batch
            batch = []
        batch.append(place)
    if batch:
        yield batch


def search_homes(sharded: Sharded, k: int, device: str) -> tuple[list[Task], np.ndarray]:
    """Search each shard within itself. Also gives the queries to send, by (sender, target)."""
    shards = enumerate(sharded.shards)
    homes = keep([task(_search_home, shard, i, sharded.cell_map, k, device) for i, shard in shards])
    traffic = np.zeros((len(homes), len(homes)), np.int64)
    for sender, counts in enumerate(fetch([task(_count_outgoing, home) for home in homes])):
        traffic[sender, list(counts)] = list(counts.values())
    return homes, traffic


def default_shard_rows(n_rows: int, row_bytes: int, k: int) -> int:
    """Shards that are small enough to hold, and many enough to give each thread one."""
    n_shards = max(-(-n_rows * (row_bytes + 16 * k) // SHARD_BYTES), count_threads(), 2)
    return max(-(-n_rows // n_shards), k + 1)


def search_blocks(
    blocks: Sequence[Task], starts: Sequence[int], k: int, shard_rows: int, device: str
) -> list[Task]:
    """For each block of mapped rows, the squared distances and numbers of its k nearest rows.

    Ties go to the lower row number, so the result does not depend on the shards.
    """
    sharded = make_shards(blocks, starts, shard_rows, device)
    shards = sharded.shards
    homes, traffic = search_homes(sharded, k, device)
    answers = {}
    for target, shard in enumerate(shards):
        for senders in _batches(traffic[:, target], shard_rows):
            requests = [task(_request, shards[i], homes[i], target) for i in senders]
            answered = task(_answer, shard, requests, k, device)
            answers.update({(i, target): answered[place] for place, i in enumerate(senders)})
    merged = [home[0] for home in homes]
    for i in range(len(shards)):
        for targets in _batches(traffic[i], shard_rows):
            merged[i] = task(_merge, merged[i], [answers[i, target] for target in targets])
    merged = keep(merged)

    def gather(partition: int) -> Task:
        span = starts[partition], starts[partition + 1]
        sources = np.flatnonzero(sharded.shares[partition])
        return task(_assemble, [task(_between, merged[i], *span) for i in sources], *span, k)

    return [gather(partition) for partition in range(len(blocks))]
