"""From a user's rows to the vertices of the graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Cells, Neighbors
from gpuclust.neighbors.approximate import Index
from gpuclust.neighbors.distinct import distinct_rows, select_rows
from gpuclust.neighbors.metric import MOMENT_METRICS, MetricMap, apply_metric, fit_metric
from gpuclust.neighbors.search import cells_for, find_neighbors, search_exactly

QUERY_REACH = 2.0**50
"""Mapped queries are clipped here, where every vertex is equally far in the points' precision."""


def invert_order(backend: Backend, order: Array) -> Array:
    """The inverse of a permutation, int32."""
    inverse = backend.xp.empty(len(order), np.int32)
    inverse[order] = backend.xp.arange(len(order), dtype=np.int32)
    return inverse


def typical_repeats(backend: Backend, mass: Array) -> float:
    """The rows that a typical vertex stands for, beyond the fivefold spread of mere weights."""
    sample = np.sort(backend.to_host(mass[:: 1 + len(mass) // 1000]))
    return float(max(sample[len(sample) // 2] / max(5 * sample[len(sample) // 10], 1e-300), 1.0))


@dataclass
class Vertices:
    """The distinct mapped rows, numbered in the cell order that they had when first built."""

    backend: Backend
    mass: Array  # float64, mean 1
    of_row: Array  # int32 per row: its vertex, or the nearest one if its weight is 0
    rank: Array  # int32: each vertex's place in lexicographic order
    total_weight: float  # the number of rows, or the sum of their weights
    points: Array | None = None  # None when the user gave a graph
    metric: MetricMap | None = None
    search: str = "exact"  # what the cells are built for; "exact" if that is what they got
    ignored: Array | None = None  # the rows of weight 0, if any
    empty: Array | None = None  # those of them that hold no data, if any

    def __len__(self) -> int:
        return len(self.mass)

    @cached_property
    def cells(self) -> Cells:
        """Search cells. Rebuilt ones may store the points in another order than the vertices."""
        points = select_rows(self.backend, self.points, self._by_rank)
        return cells_for(self.backend, points, self.search)

    @cached_property
    def _index(self) -> Index | None:
        return None if self.cells.tree is None else Index(self.backend, self.cells)

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """Where later stages keep what they could compute again. It is not stored."""
        return {}

    @cached_property
    def _by_rank(self) -> Array:
        return invert_order(self.backend, self.rank)

    @cached_property
    def _at_position(self) -> Array:
        """The vertex at each position of the cells, and then -1, so that -1 stays none."""
        xp = self.backend.xp
        return xp.concatenate([self._by_rank[self.cells.order], xp.full(1, -1, np.int32)])

    @cached_property
    def typical_mass(self) -> float:
        """The median mass, which a few heavily repeated rows do not move."""
        if float(self.mass.max()) <= 1:
            return 1.0
        # CuPy's own median takes seconds to compile.
        middle = self.backend.xp.sort(self.mass)[(len(self) - 1) // 2 : len(self) // 2 + 1]
        return float(self.backend.to_host(middle).mean())

    @cached_property
    def repeats(self) -> float:
        """See `typical_repeats`."""
        return typical_repeats(self.backend, self.mass)

    @property
    def unit(self) -> float:
        """The user's distance per mapped distance."""
        return 1.0 if self.metric is None else float(self.metric.unit)

    def first_rows(self) -> Array:
        """int32 per vertex: the first of its own rows."""
        xp, n = self.backend.xp, len(self.of_row)
        numbers, first = xp.arange(n, dtype=np.int32), xp.full(len(self), n, np.int32)
        if self.ignored is not None:
            numbers[self.ignored] = n
        xp.minimum.at(first, self.of_row, numbers)
        return first

    def neighbors(self, k: int, search: str = "exact") -> tuple[Neighbors, float]:
        """Lists of ``min(k, vertices - 1)`` neighbours and their recall. For use during a fit."""
        k, xp = min(k, len(self) - 1), self.backend.xp
        if k == 0:
            return Neighbors(xp.empty((len(self), 0)), xp.empty((len(self), 0), np.int32)), 1.0
        with progress.stage("search"):
            found, recall = find_neighbors(self.backend, self.cells, k, search=search)
            if self.cells.points is not self.points:
                position = invert_order(self.backend, self._at_position[:-1])
                found = Neighbors(*(self.backend.take_rows(part, position) for part in found))
                found = self._by_vertex(found)
            return found, recall

    def _by_vertex(self, found: Neighbors) -> Neighbors:
        return Neighbors(found.squared, self._at_position[found.indices])

    def nearest(
        self,
        queries: Array,
        k: int = 1,
        groups: Array | None = None,
        query_groups: Array | None = None,
    ) -> Neighbors:
        """The k nearest vertices of mapped rows; with ``groups``, those outside a query's own.

        It is approximate where the cells are, unless the queries are of several groups.
        """
        backend, cells, allowed = self.backend, self.cells, None
        if groups is not None and query_groups is not None:
            groups, first = groups[self._at_position[:-1]], query_groups[:1]
            if cells.tree is None or not len(first) or masks.some(query_groups != first):
                found = search_exactly(backend, cells, k, queries, groups, query_groups)
                return self._by_vertex(found)
            allowed = groups != first
        found, _ = find_neighbors(
            backend, cells, k, search=self.search, queries=queries, allowed=allowed
        )
        return self._by_vertex(found)

    def closest(self, queries: Array, k: int = 1) -> Neighbors:
        """The k nearest vertices of each mapped row, whichever other rows are asked with it."""
        found = self._index and self._index.locate(queries, k, self.search)
        return self._by_vertex(found or search_exactly(self.backend, self.cells, k, queries))

    def map_queries(self, rows: Array) -> Array:
        """A user's rows in the space and the type of the points."""
        assert self.metric is not None and self.points is not None
        backend = self.backend
        if backend.sparse.issparse(self.points):
            queries = apply_metric(backend, self.metric, backend.sparse.csr_matrix(rows))
        elif self.metric.table is not None:
            queries = apply_metric(backend, self.metric, rows)
        else:
            rows = rows.toarray(order="C") if backend.sparse.issparse(rows) else rows
            if self.points.dtype == np.float64:
                rows = backend.widen(rows)
            queries = apply_metric(backend, self.metric, rows)
            if max(map(abs, masks.extremes(queries))) > QUERY_REACH:
                # Only where it is needed, since CuPy's would flush subnormals too.
                backend.xp.clip(queries, -QUERY_REACH, QUERY_REACH, out=queries)
            queries = queries.astype(self.points.dtype, copy=False)
        return queries

    def locate(self, rows: Array) -> Array:
        """The nearest vertex of each of a user's rows."""
        return self.closest(self.map_queries(rows)).indices[:, 0]


def _total_weight(n: int, weights: Array | None) -> float:
    return float(n if weights is None else weights.sum())


def make_vertices(
    backend: Backend, rows: Array, metric: str, weights: Array | None, search: str = "exact"
) -> Vertices:
    """Fit the metric, map the rows, collapse the equal ones and put them into cells."""
    xp = backend.xp
    total_weight = _total_weight(rows.shape[0], weights)
    counted = None
    if weights is not None and not float(weights.min()):
        counted = weights > 0
        weights = weights[counted]

    def of_counted(array: Array) -> Array:
        return array if counted is None else select_rows(backend, array, xp.flatnonzero(counted))

    with progress.stage("prepare"):
        if metric in MOMENT_METRICS:  # sums over sorted rows do not depend on the rows' order
            given = distinct_rows(backend, of_counted(rows), weights)
            fitted = fit_metric(backend, given.rows, metric, given.mass)
            del given
        else:
            fitted = fit_metric(backend, of_counted(rows), metric, weights)
        mapped = of_counted(apply_metric(backend, fitted, rows))
        distinct = distinct_rows(backend, mapped, weights, consume=True)
        del mapped
    with progress.stage("cells"):
        cells = cells_for(backend, distinct.rows, search)
        of_row = invert_order(backend, cells.order)[distinct.inverse]
        mass = distinct.mass[cells.order]
    vertices = Vertices(backend, mass, of_row, cells.order, total_weight, cells.points, fitted)
    vertices.cells, vertices.search = cells, "exact" if cells.tree is None else search
    if counted is not None:
        vertices.of_row = xp.empty(rows.shape[0], np.int32)
        vertices.of_row[counted] = of_row
        vertices.ignored = ignored = xp.flatnonzero(~counted)
        vertices.of_row[ignored] = vertices.locate(select_rows(backend, rows, ignored))
    return vertices


def abstract_vertices(backend: Backend, n: int, weights: Array | None) -> Vertices:
    """The vertices of a graph that the user gave: one per row, with no coordinates."""
    xp = backend.xp
    if weights is not None and not float(weights.min()):
        raise ValueError(
            f"Row {int(xp.argmin(weights))} has sample_weight 0, and a precomputed graph has no "
            "coordinates by which to label it. Leave it out of the graph."
        )
    mass = xp.ones(n) if weights is None else weights / weights.max()
    numbers = xp.arange(n, dtype=np.int32)
    return Vertices(backend, mass / mass.mean(), numbers, numbers, _total_weight(n, weights))
