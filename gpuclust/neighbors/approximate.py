"""Approximate neighbours: each row is in its few nearest cells, and meets their other members."""

import math

import numpy as np

from gpuclust import progress
from gpuclust.backends.base import NO_CANDIDATE, Array, Backend, Cells, Codes, Members, Neighbors
from gpuclust.neighbors.overlap import USUAL_OVERLAP, nearest_cells, one_cell, shortlist
from gpuclust.neighbors.recall import Recall, Sample

MAX_NEIGHBORS = 256
"""Beyond this, keeping the shortlists costs more than the exact search."""

_TARGET = 0.96  # on the sample: 0.95, and twice the sample's standard error
# The misses gather in small clusters that have no centre, and at 0.96 they change the labels. So
# "auto" sets the overlap for the first of these recalls, and settles for the second.
_AUTO_TARGETS = 0.995, 0.975
_LOCATING_TARGET = 0.98
_LEAST_LOCATED = 10  # all shorter lists are the start of these, so they agree with each other
_MAX_OVERLAP = 64
_LEAST_RESOLVED = {"approximate": 0.98, "auto": 0.75}
FEW_QUERIES = 1000  # comparing them with all points costs less than finding the points' cells
_JOINED = 16  # the entries of a shortlist that are offered to its neighbours
_CLEAR_LOSS = 0.012  # the share of all neighbours that may be missing though they stand out
_JOINABLE_LOSS = 0.28  # of the neighbours that stand out; their own neighbours lead to these


class Index:
    """The codes of points in overlapping cells; with ``allowed`` (bool), only those are found."""

    def __init__(self, backend: Backend, cells: Cells, allowed: Array | None = None) -> None:
        self._backend, self._cells, self._tree = backend, cells, cells.tree
        self._codes = self._tree.encode(backend, cells.points)
        self._everywhere = one_cell(backend, len(cells.order))
        self._plans: dict[tuple[int, str], tuple[int, Members, int] | None] = {}
        self._allows_all = allowed is None
        if allowed is not None:
            self._everywhere[:, 0] = allowed.astype(np.int32) - 1

    def _sample(self, k: int, queries: Array | None) -> Sample:
        return Sample(self._backend, self._cells, self._codes, k, queries, self._everywhere)

    def _homes(self, overlap: int) -> tuple[Array, Members]:
        homes = self._tree.homes[:, :overlap].copy()
        if homes.shape[1] < overlap:
            homes = nearest_cells(self._backend, self._tree.levels, self._codes, overlap)
        allowed = homes if self._allows_all else homes | self._everywhere
        return homes, self._backend.list_members(allowed, self._tree.n_cells)

    def _scan_all(self, queries: Codes, depth: int) -> Array:
        backend, visits = self._backend, one_cell(self._backend, len(queries.terms))
        members = backend.list_members(self._everywhere, 1)
        return shortlist(backend, queries, visits, self._codes, members, depth)

    def _scan(self, queries: Codes, visits: Array, members: Members, depth: int) -> Array:
        """Shortlists from the cells, or from all points where the cells hold too few."""
        backend = self._backend
        lists = shortlist(backend, queries, visits, self._codes, members, depth)
        short = backend.xp.flatnonzero(lists[:, -1] == NO_CANDIDATE).astype(np.int32)
        if len(short):
            wanting = Codes(*(backend.take_rows(part, short) for part in queries))
            lists[short] = self._scan_all(wanting, depth)
        return lists

    def _scan_overlap(self, queries: Codes, overlap: int, depth: int) -> Array | None:
        """None if that many cells hold as many pairs as there are in all."""
        backend, xp, n = self._backend, self._backend.xp, len(self._cells.order)
        visits, members = self._homes(overlap)
        if queries is not self._codes:
            visits = nearest_cells(backend, self._tree.levels, queries, overlap)
        sampled = visits[:: -(-len(visits) // 4096)]
        met = xp.maximum(members.starts[sampled + 1] - members.starts[xp.maximum(sampled, 0)], 0)
        if int(met.sum()) >= n * len(sampled):
            return None
        return self._scan(queries, visits, members, depth)

    def _join(self, lists: Array, sample: Sample, recall: Recall, target: float) -> Recall:
        """Offer each point its neighbours' neighbours, in place, for as long as that pays."""
        xp, pays = self._backend.xp, True
        while pays and recall.share < target:
            nearest = lists[:, :_JOINED].astype(np.int32)
            starts = xp.arange(len(lists) + 1, dtype=np.int64) * nearest.shape[1]
            members = Members(starts, nearest.ravel())
            self._backend.scan_cells(self._codes, nearest, self._codes, members, lists)
            before, recall = recall, sample.measure(lists)
            is_near = 3 * (recall.share - before.share) > target - recall.share
            pays = is_near or _CLEAR_LOSS / 2 < recall.clear_loss < 0.75 * before.clear_loss
        return recall

    def shortlists(self, k: int, queries: Array | None, search: str) -> tuple[Array, float] | None:
        """Candidates for the k nearest, and their recall; None if 8 bits are too few.

        ``"approximate"`` works until the recall is reached. ``"auto"`` goes beyond the usual
        overlap only for neighbours that stand out: the others are as good as those it has found.
        """
        sample = self._sample(k, queries)
        if sample.resolved < _LEAST_RESOLVED[search]:
            return None
        codes = self._codes if queries is None else self._tree.encode(self._backend, queries)
        thrifty = search == "auto"
        aim, target = _AUTO_TARGETS if thrifty else (_TARGET / sample.resolved,) * 2
        usual = _usual_overlap(k) if thrifty else _MAX_OVERLAP + 1
        few = len(codes.terms) <= FEW_QUERIES
        overlap = 0 if few else _least_overlap(sample, aim, usual)
        while 0 < overlap <= _MAX_OVERLAP:
            progress.advance(0.1)
            lists = self._scan_overlap(codes, overlap, sample.depth)
            if lists is None:
                break
            recall = sample.measure(lists)
            if queries is None:
                recall = self._join(lists, sample, recall, target)
            progress.advance(0.8)
            grown = overlap + max(1, overlap // 2)
            settled = overlap >= usual and (
                recall.clear_loss <= _CLEAR_LOSS or grown > _MAX_OVERLAP
            )
            if recall.share >= target or (thrifty and settled):
                return lists, recall.share * sample.resolved
            del lists
            overlap = grown
        lists = self._scan_all(codes, sample.depth)
        return lists, sample.measure(lists).share * sample.resolved

    def _plan(self, k: int, search: str) -> tuple[int, Members, int] | None:
        """The overlap, the members and the depth that serve queries which are like the points."""
        sample = self._sample(k, None) if k <= MAX_NEIGHBORS else None
        if sample is None or sample.resolved < _LEAST_RESOLVED[search]:
            return None
        most = 2 * _usual_overlap(k) if search == "auto" else _MAX_OVERLAP + 1
        overlap = _least_overlap(sample, _LOCATING_TARGET, most)
        if overlap > _MAX_OVERLAP:
            return None
        return overlap, self._homes(overlap)[1], sample.depth + 2

    def locate(self, queries: Array, k: int, search: str) -> Neighbors | None:
        """The k nearest, with an effort set by the points, so that no query affects another.

        None if only the exact search will do.
        """
        planned = max(k, _LEAST_LOCATED), search
        if planned not in self._plans:
            self._plans[planned] = self._plan(*planned)
        if (plan := self._plans[planned]) is None:
            return None
        backend, (overlap, members, depth) = self._backend, plan
        codes = self._tree.encode(backend, queries)
        visits = nearest_cells(backend, self._tree.levels, codes, overlap)
        lists = self._scan(codes, visits, members, depth)
        return backend.rank_candidates(self._cells, k, queries, lists)


def _usual_overlap(k: int) -> int:
    return max(USUAL_OVERLAP, math.isqrt(4 * k))


def _least_overlap(sample: Sample, target: float, usual: int) -> int:
    """The overlap at which the sample reaches a recall, or else `_MAX_OVERLAP` + 1.

    From ``usual`` on it is enough that most of the neighbours that stand out are met.
    """
    bearable, most = max(_JOINABLE_LOSS * sample.clear_share, _CLEAR_LOSS / 2), USUAL_OVERLAP
    while most <= _MAX_OVERLAP:
        for overlap, recall in enumerate(sample.recalls_by_overlap(most), 1):
            if recall.share >= target or (overlap >= usual and recall.clear_loss <= bearable):
                return max(2, overlap)  # without any overlap the graph would fall apart
        most *= 2
    return _MAX_OVERLAP + 1
