"""Weighted rows that stand for more data than one worker can cut.

They are an even sample, because the graph reads density from the spacing of its vertices and
never from their weights. The one exception is an island: a group far from all else, too rare to
fill its own neighbour lists in an even sample. Drawing more of its rows joins it to nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.dask.locator import Locator
from gpuclust.dask.sample import Sample, merge_samples, sample_blocks, sample_rows
from gpuclust.dask.tasks import Task, fold, keep, on_device, task
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.empty import find_empty_rows
from gpuclust.neighbors.metric import apply_metric
from gpuclust.neighbors.vertices import make_vertices

_GAP = 3.0  # an island is this many times further off than the lists on the shore reach
_ISLAND_SHARE = 0.1  # of the representatives, at most


class Plan(NamedTuple):
    """How representatives are drawn."""

    size: int
    n_neighbors: int
    metric: str
    seed: int
    device: str
    search: str = "exact"

    @property
    def island_rows(self) -> int:
        return int(_ISLAND_SHARE * self.size)


class Tally(NamedTuple):
    """What some rows make of a sample."""

    counts: np.ndarray  # int64 per vertex: the rows nearest to it; and last, the empty rows
    uncovered: Sample  # of the rows that the sample does not cover


def _index(sample: Sample, plan: Plan) -> tuple[Locator, np.ndarray]:
    """The sample's vertices with the squared distance that each covers, and a row for each.

    Empty documents get no vertex: it would be the nearest one to most rows.
    A vertex covers nothing if its list ends where lists are far shorter than its own.
    """
    with on_device(plan.device, None) as backend:
        rows = backend.to_device(_and_zeros(sample.rows))
        empty = find_empty_rows(backend, rows, plan.metric, None)
        weights = None if empty is None else 1.0 - empty[:-1]
        vertices = make_vertices(backend, rows[:-1], plan.metric, weights, plan.search)
        cover = np.full(len(vertices), np.inf)
        if len(vertices) > plan.n_neighbors and len(sample.rows) == plan.size:
            lists = vertices.neighbors(plan.n_neighbors, plan.search)[0]
            reach, last = (backend.to_host(field[:, -1].copy()) for field in lists)
            cover = np.where(reach > _GAP**2 * reach[last], -1.0, _GAP**2 * reach)
        locator = Locator(vertices, cover, skips_empty=empty is not None)
        return locator, backend.to_host(vertices.first_rows())


def _and_zeros(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows, ((0, 1), (0, 0)))


def _tally(rows: np.ndarray, locator: Locator, plan: Plan) -> Tally:
    with on_device(plan.device) as backend:
        vertices, given = locator.on(backend), backend.to_device(rows)
        assert vertices.metric is not None
        nearest = vertices.locate(given)
        with np.errstate(over="ignore", invalid="ignore"):  # a row may be far beyond the sample
            offsets = apply_metric(backend, vertices.metric, given)
            offsets = offsets - select_rows(backend, vertices.points, nearest)
            squared = backend.to_host((offsets * offsets).sum(axis=1))
        nearest = backend.to_host(nearest)
    covered = squared <= locator.values[nearest]
    if locator.skips_empty:
        empty = ~rows.any(axis=1)
        nearest, covered = np.where(empty, len(locator.values), nearest), covered | empty
    uncovered = sample_rows(rows[~covered], plan.seed, plan.island_rows)
    return Tally(np.bincount(nearest, minlength=len(locator.values) + 1), uncovered)


def _merge_tallies(tallies: list[Tally], plan: Plan) -> Tally:
    counts, uncovered = zip(*tallies, strict=True)
    return Tally(np.sum(counts, axis=0), merge_samples(list(uncovered), plan.island_rows))


def _add_islands(sample: Sample, tally: Tally, plan: Plan) -> Sample | None:
    """The sample and the uncovered rows whose lists reach no covered row; None if none is new.

    The other uncovered rows are outliers, or thin noise beside a cluster, and must stay as thin.
    """
    uncovered, k = tally.uncovered, plan.n_neighbors
    if len(uncovered.rows) <= k:
        return None
    rows = np.concatenate([uncovered.rows, sample.rows])
    with on_device(plan.device, None) as backend:
        vertices = make_vertices(backend, backend.to_device(rows), plan.metric, None, plan.search)
        own = vertices.of_row[: len(uncovered.rows)]
        found = vertices.nearest(select_rows(backend, vertices.points, own), k + 1)
        own, lists = backend.to_host(own), backend.to_host(found.indices)
    enclosed = np.zeros(len(vertices), bool)
    enclosed[own] = True
    while (leaking := enclosed[own] & ~enclosed[lists].all(axis=1)).any():
        enclosed[own[leaking]] = False
    new = enclosed[own] & ~np.isin(uncovered.hashes, sample.hashes)
    if not new.any():
        return None
    room = plan.size - int(new.sum())
    pairs = zip(sample, uncovered, strict=True)
    return Sample(*(np.concatenate([even[:room], rare[new]]) for even, rare in pairs))


def _weigh(blocks: Sequence[Task], sample: Task, plan: Plan) -> tuple[Task, Task]:
    """A row of the sample for each vertex, and the `Tally` of all blocks."""
    index = task(_index, sample, plan)
    locator, rows = keep([index[0], task(_chosen, sample, index[1])])
    tallies = [task(_tally, block, locator, plan) for block in blocks]
    return rows, keep([fold(_merge_tallies, tallies, plan)])[0]


def _chosen(sample: Sample, firsts: np.ndarray) -> np.ndarray:
    return sample.rows[firsts]


def _with_empty_row(rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (_and_zeros(rows), counts) if counts[-1] else (rows, counts[:-1])


def draw_representatives(blocks: Sequence[Task], n_rows: int, plan: Plan) -> tuple[Task, Task]:
    """At most ``plan.size`` rows, and for each the number of rows that are nearest to it."""
    sample = sample_blocks(blocks, n_rows, plan.size, plan.seed)
    rows, tally = _weigh(blocks, sample, plan)
    [widened] = keep([task(_add_islands, sample, tally, plan)])
    if task(bool, widened).compute():
        rows, tally = _weigh(blocks, widened, plan)
    weighted = task(_with_empty_row, rows, tally[0])
    return weighted[0], weighted[1]
