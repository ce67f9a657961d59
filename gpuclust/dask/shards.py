"""Rows regrouped by place, and which of those groups a query can reach.

A cell holds the rows nearest to one centre. With rows ordered by (cell, row number), a shard is
a run of a fixed length, so no skew and no heap of equal rows makes one larger than the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.dask.tasks import Task, constant, fetch, keep, on_device, task
from gpuclust.neighbors.cells import MAX_CELLS, build_cells

_CELLS_PER_SHARD = 16
_TILE_ITEMS = 1 << 20
_SLACK = 1e-9  # far above the rounding of a float64 sum of squares

_ROWS_PER_CENTRE = 256  # of the sample that the centres are fitted on


class Shard(NamedTuple):
    """Mapped rows, by rising row number."""

    points: np.ndarray
    rows: np.ndarray  # int64: their numbers in the whole
    cells: np.ndarray  # int32


class CellMap(NamedTuple):
    """Where the cells are."""

    centres: np.ndarray  # (cells, d)
    radii: np.ndarray  # float64: the distance to each one's farthest row
    first: np.ndarray  # the first shard that holds rows of each cell
    last: np.ndarray  # the last one; less than ``first`` for an empty cell


class Sharded(NamedTuple):
    """Shards on the workers."""

    shards: list[Task]
    cell_map: Task
    shares: np.ndarray  # (partitions, shards): the rows that each has in common


def _sample(points: np.ndarray, number: int, share: float) -> np.ndarray:
    size = int(np.ceil(share * len(points)))
    return points[np.random.default_rng(number).choice(len(points), size, replace=False)]


def _centres(samples: list[np.ndarray], n_cells: int, device: str) -> np.ndarray:
    """Centres with about equal numbers of rows; near ones get near numbers."""
    with on_device(device) as backend:
        cells = build_cells(backend, backend.to_device(np.concatenate(samples)))
        if cells.centres is not None:
            return backend.to_host(cells.centres)
        points = backend.to_host(cells.points)
    runs = np.array_split(points, min(n_cells, len(points)))
    return np.stack([run.mean(axis=0, dtype=np.float64) for run in runs]).astype(points.dtype)


def _place(points: np.ndarray, centres: np.ndarray, device: str) -> tuple[np.ndarray, tuple]:
    """Each row's cell; and each cell's number of rows and squared radius."""
    with on_device(device) as backend:
        # The search compares in float64, as the bounds assume. `nearest_centre` does not.
        stored = build_cells(backend, backend.to_device(centres))
        found = backend.search(stored, 1, backend.to_device(points))
        cells = backend.to_host(stored.order[found.indices[:, 0]])
        squared = backend.to_host(found.squared)[:, 0]
    farthest = np.zeros(len(centres))
    np.maximum.at(farthest, cells, squared)
    return cells, (np.bincount(cells, minlength=len(centres)), farthest)


def _deal(
    points: np.ndarray, cells: np.ndarray, start: int, places: np.ndarray, shard_rows: int
) -> dict[int, Shard]:
    """A partition's rows by shard. ``places`` is where its rows of each cell begin in the whole."""
    counts = np.bincount(cells, minlength=len(places))
    offsets = np.repeat(places - (np.cumsum(counts) - counts), counts)
    shard_of = np.empty(len(cells), np.int64)
    shard_of[np.argsort(cells, kind="stable")] = (np.arange(len(cells)) + offsets) // shard_rows
    order = np.argsort(shard_of, kind="stable")
    numbers, starts = np.unique(shard_of[order], return_index=True)
    return {
        int(number): Shard(points[rows], rows + start, cells[rows])
        for number, rows in zip(numbers, np.split(order, starts)[1:], strict=True)
    }


def _join(pieces: list[Shard]) -> Shard:
    return Shard(*map(np.concatenate, zip(*pieces, strict=True)))


def _shares(places: np.ndarray, counts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many of a partition's rows fall between each two ``edges``."""
    cell = np.maximum(np.searchsorted(places, edges, side="right") - 1, 0)
    before = np.cumsum(counts) - counts
    return np.diff(before[cell] + np.clip(edges - places[cell], 0, counts[cell]))


def make_shards(
    blocks: Sequence[Task], starts: Sequence[int], shard_rows: int, device: str
) -> Sharded:
    """Regroup blocks of mapped rows, which begin at the row numbers ``starts``."""
    n_rows = starts[-1]
    n_shards = -(-n_rows // shard_rows)
    n_cells = min(_CELLS_PER_SHARD * n_shards, MAX_CELLS)
    share = min(n_cells * _ROWS_PER_CENTRE, shard_rows, n_rows) / n_rows
    blocks = keep(blocks)
    samples = [task(_sample, block, i, share) for i, block in enumerate(blocks)]
    centres = task(_centres, samples, n_cells, device).compute()
    shared = constant(centres)
    placed = keep([task(_place, block, shared, device) for block in blocks])
    counts, farthest = map(np.array, zip(*fetch([found[1] for found in placed]), strict=True))

    sizes = counts.sum(axis=0)
    begins = np.cumsum(sizes) - sizes
    places = begins + np.cumsum(counts, axis=0) - counts
    last = np.where(sizes > 0, (begins + sizes - 1) // shard_rows, -1)
    cell_map = CellMap(centres, np.sqrt(farthest.max(axis=0)), begins // shard_rows, last)
    edges = np.arange(n_shards + 1) * shard_rows
    shares = np.array([_shares(*row, edges) for row in zip(places, counts, strict=True)])
    dealt = [
        task(_deal, block, placed[i][0], starts[i], places[i], shard_rows)
        for i, block in enumerate(blocks)
    ]
    shards = [
        task(_join, [dealt[i][number] for i in np.flatnonzero(shares[:, number])])
        for number in range(n_shards)
    ]
    return Sharded(keep(shards), constant(cell_map), shares)


def reached_shards(
    backend: Backend, cell_map: CellMap, shard: Shard, own: int, reach: np.ndarray
) -> dict[int, np.ndarray]:
    """For each other shard, the positions of the rows that may be within ``reach`` of one of its.

    A cell lies inside a ball about its centre, and on its own side of the plane midway to any
    other centre. A row that is further than its reach from either has no neighbour there.
    """
    centres = backend.to_device(cell_map.centres)
    abroad = (cell_map.last >= 0) & ((cell_map.first != own) | (cell_map.last != own))
    reach, radii = reach * (1 + _SLACK), cell_map.radii * (1 + _SLACK)
    found: dict[int, list[np.ndarray]] = {}

    def squared_to(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        chosen = backend.take_rows(centres, backend.to_device(cells.astype(np.int32)))
        return backend.to_host(backend.distance_tile(backend.to_device(points), chosen))

    for home in np.unique(shard.cells):
        members = np.flatnonzero(shard.cells == home).astype(np.int32)
        apart = np.sqrt(squared_to(cell_map.centres[[home]], np.arange(len(radii)))[0])
        span = radii[home] + reach[members].max()
        near = np.flatnonzero(abroad & (apart <= span + np.minimum(span, radii)))
        height = max(1, _TILE_ITEMS // (len(near) + 1))
        for start in range(0, len(members) if len(near) else 0, height):
            rows = members[start : start + height]
            squared = squared_to(shard.points[rows], np.append(near, home))
            there, here, limit = squared[:, :-1], squared[:, -1:], reach[rows, None]
            rounding = _SLACK * (radii[home] + radii[near] + apart[near]) ** 2
            with np.errstate(invalid="ignore"):  # an endless reach times a zero distance
                hit = ~(there - here - rounding > 2 * apart[near] * limit)
            hit &= there <= (radii[near] + limit) ** 2
            for column in np.flatnonzero(hit.any(axis=0)):
                for number in range(cell_map.first[near[column]], cell_map.last[near[column]] + 1):
                    found.setdefault(number, []).append(rows[hit[:, column]])
    return {n: np.unique(np.concatenate(parts)) for n, parts in found.items() if n != own}
