"""A sample of queries with their true neighbours, which sets the effort and measures recall."""

from typing import NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend, Cells, Codes
from gpuclust.neighbors.overlap import nearest_cells, one_cell, shortlist
from gpuclust.neighbors.sampling import spread_sample

SAMPLE = 512

_LEAST_TESTED = 8  # neighbours; fewer could all lie early in a shortlist by chance
_ROUNDING_LOSS = 0.002  # the recall that a shortlist's depth may cost
_CLEAR = 0.8  # of the squared distance at the end of a long shortlist


class Recall(NamedTuple):
    """How well some shortlists serve the sample."""

    share: float  # of the true neighbours of the resolved queries
    clear_loss: float  # the share that is missing though it stands out from the next ones


class Sample:
    """Queries whose long shortlists among all ``allowed`` points are ranked exactly.

    A query is resolved if its neighbours lie early in that shortlist. Otherwise 8 bits cannot tell
    its neighbours apart, and it is left out.

    Attributes
    ----------
    resolved : float
        The share of such queries.
    depth : int
        The length of shortlist that holds their neighbours.
    """

    def __init__(
        self,
        backend: Backend,
        cells: Cells,
        codes: Codes,
        k: int,
        queries: Array | None,
        allowed: Array,
    ) -> None:
        self._backend, self._cells, self._own = backend, cells, int(queries is None)
        rows = cells.points if queries is None else queries
        self._picks = spread_sample(backend, len(rows), SAMPLE)
        if queries is not None:  # the points have a canonical order already
            self._picks = backend.sort_rows(queries)[0][self._picks]
        self._rows = backend.take_rows(rows, self._picks)
        self._codes = cells.tree.encode(backend, self._rows)
        self._k, tested = k + self._own, max(k, _LEAST_TESTED) + self._own
        length, everything = 2 * tested + 32, backend.list_members(allowed, 1)
        visits = one_cell(backend, len(self._rows))
        lists = shortlist(backend, self._codes, visits, codes, everything, length)
        ranked = backend.rank_candidates(cells, length, self._rows, lists)
        squared, indices = map(backend.to_host, ranked)
        listed = backend.to_host(lists).astype(np.int32)
        as_listed = np.empty_like(squared)
        by_point = np.take_along_axis(squared, np.argsort(indices, axis=1), axis=1)
        np.put_along_axis(as_listed, np.argsort(listed, axis=1), by_point, axis=1)

        early = as_listed[:, : 3 * length // 4] <= squared[:, tested - 1, None]
        self._kept = early.sum(axis=1) >= tested
        self.resolved = float(self._kept.mean())
        squared, self._true = squared[self._kept], indices[self._kept, self._own : self._k]
        self._reach = squared[:, self._k - 1, None]  # a point tied with the k-th counts as found
        self._clear_reach = np.minimum(self._reach, _CLEAR * squared[:, -1:])
        self._clear = squared[:, self._own : self._k] <= self._clear_reach
        held = np.minimum(np.cumsum(as_listed[self._kept] <= self._reach, axis=1), self._k)
        lost = (self._k - held).sum(axis=0)
        self.depth = int(np.argmax(lost <= _ROUNDING_LOSS * self._true.size)) + 1

    @property
    def clear_share(self) -> float:
        """The share of the true neighbours that stand out."""
        return float(self._clear.mean())

    def _count(self, squared: np.ndarray, reach: np.ndarray) -> int:
        return int((squared[:, self._own : self._k] <= reach).sum())

    def recalls_by_overlap(self, most: int) -> list[Recall]:
        """Entry f - 1 counts the neighbours that have one of their f cells among a query's f."""
        backend, cells = self._backend, self._cells
        true = backend.to_device(np.maximum(self._true, 0).ravel())
        own, theirs = (
            backend.to_host(nearest_cells(backend, cells.tree.levels, codes, most))
            for codes in (self._codes, cells.tree.encode(backend, cells.points, true))
        )
        own, theirs = own[self._kept, None], theirs.reshape(*self._true.shape, most)
        met, recalls = np.zeros(self._true.shape, bool), []
        for f in range(most):
            met |= (own[..., : f + 1] == theirs[..., f, None]).any(axis=2)
            met |= (theirs[..., :f] == own[..., f, None]).any(axis=2)
            recalls.append(Recall(float(met.mean()), float((self._clear & ~met).mean())))
        return recalls

    def measure(self, shortlists: Array) -> Recall:
        """The recall of the shortlists of all queries."""
        backend, lists = self._backend, self._backend.take_rows(shortlists, self._picks)
        found = backend.rank_candidates(self._cells, self._k, self._rows, lists)
        squared = backend.to_host(found.squared)[self._kept]
        missed = int(self._clear.sum()) - self._count(squared, self._clear_reach)
        share = self._count(squared, self._reach) / self._true.size
        return Recall(share, missed / self._true.size)
