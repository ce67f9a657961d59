"""The clusters of new rows: their nearest vertex's, or by the votes of several."""

from collections.abc import Callable

import numpy as np

from gpuclust import limits, progress
from gpuclust.backends.base import Array, Backend, Neighbors
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.empty import zero_rows
from gpuclust.neighbors.vertices import Vertices

Rule = Callable[[Vertices, Array, Array], Array]
"""From vertices, their labels and a user's rows to an answer for each row."""

_VOTERS = 10
_CHUNK_ROWS = 1 << 17
_LEAD = 1.001  # by which the nearest vertex's cluster stays ahead, also in float32


def nearest_labels(vertices: Vertices, labels: Array, rows: Array) -> Array:
    """For a user's rows, the label of the nearest vertex, given each vertex's."""
    return labels[vertices.locate(rows)]


def nearest_unless_empty(vertices: Vertices, labels: Array, rows: Array) -> Array:
    """`nearest_labels`, with -1 for each row of zeros."""
    backend, found = vertices.backend, nearest_labels(vertices, labels, rows)
    return backend.xp.where(zero_rows(backend, rows), np.int32(-1), found)


def _vote(backend: Backend, squared: Array, votes: Array) -> Array:
    """Per voter, the share of all the weight that its cluster gets; ``votes`` is -1 for none.

    Weights fall evenly in the squared distance, from 1 at the nearest to 0 at the last, which
    suits any dimension. The first voter's cluster wins, if only just.
    """
    xp = backend.xp
    span = squared[:, -1:] - squared[:, :1]
    weights = xp.where(span > 0, (squared[:, -1:] - squared) / xp.where(span > 0, span, 1.0), 1.0)
    weights = weights * (votes >= 0)
    tallies = xp.zeros(weights.shape)
    for voter in range(votes.shape[1]):
        tallies += (votes == votes[:, voter : voter + 1]) * weights[:, voter : voter + 1]
    wins = votes == votes[:, :1]
    rival = (tallies * ~wins).max(axis=1, keepdims=True)
    lift = xp.maximum(_LEAD * rival - tallies[:, :1], 0.0)
    return (tallies + wins * lift) / (weights.sum(axis=1, keepdims=True) + lift)


def _voters(vertices: Vertices, labels: Array, queries: Array) -> Neighbors:
    """The nearest vertices of mapped rows. The first is never noise."""
    xp, clustered = vertices.backend.xp, (labels >= 0).astype(np.int32)
    k = min(_VOTERS, int(clustered.sum()))
    found = vertices.closest(queries, k)
    again = xp.flatnonzero(labels[found.indices[:, 0]] < 0)
    if len(again):  # a query does not see its own group, so it is put with the noise
        asked = select_rows(vertices.backend, queries, again)
        groups = xp.zeros(len(again), np.int32)
        found.squared[again], found.indices[again] = vertices.nearest(asked, k, clustered, groups)
    return found


def soft_membership(vertices: Vertices, labels: Array, rows: Array) -> Array:
    """float32 (rows, clusters) for a user's rows, given each vertex's label. Rows sum to 1."""
    backend, xp = vertices.backend, vertices.backend.xp
    n, count = rows.shape[0], int(labels.max()) + 1
    what = f"The membership of {n:,} rows in {count:,} clusters"
    limits.require_memory(4 * n * count, backend.free_memory(), what, "Pass fewer rows at a time.")
    queries, shares = vertices.map_queries(rows), xp.zeros((n, count), np.float32)
    for start in range(0, n, _CHUNK_ROWS):
        found = _voters(vertices, labels, queries[start : start + _CHUNK_ROWS])
        votes, chunk = labels[found.indices], shares[start : start + _CHUNK_ROWS]
        chunk[xp.arange(len(votes)), votes[:, 0]] = 1
        split = xp.flatnonzero((votes != votes[:, :1]).any(axis=1))
        if len(split):
            votes = votes[split]
            tallies = _vote(backend, found.squared[split], votes)
            voter, column = xp.nonzero(votes >= 0)
            chunk[split[voter], votes[voter, column]] = tallies[voter, column].astype(np.float32)
        progress.advance((start + _CHUNK_ROWS) / n)
    return shares
