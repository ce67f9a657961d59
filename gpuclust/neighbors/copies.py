"""From lists of distinct rows to lists of the rows themselves."""

import numpy as np

from gpuclust.backends.base import Array, Neighbors
from gpuclust.neighbors.vertices import Vertices


def as_row_lists(vertices: Vertices, lists: Neighbors, k: int) -> Neighbors:
    """The first k rows of the listed vertices, which must have that many. Copies go by number."""
    backend, xp = vertices.backend, vertices.backend.xp
    rows = xp.argsort(vertices.of_row, kind="stable").astype(np.int32)
    if len(rows) == len(vertices):
        return Neighbors(xp.ascontiguousarray(lists.squared[:, :k]), rows[lists.indices[:, :k]])
    sizes = backend.count_labels(vertices.of_row, len(vertices))
    counts = sizes[lists.indices].ravel()
    ends = xp.cumsum(counts)  # the rows of all lists, laid end to end
    starts = ends - counts
    wanted = starts[:: lists.indices.shape[1], None] + xp.arange(k)
    entries = xp.searchsorted(ends, wanted, side="right")
    firsts = (xp.cumsum(sizes) - sizes)[lists.indices.ravel()[entries]]
    return Neighbors(lists.squared.ravel()[entries], rows[firsts + wanted - starts[entries]])


def lists_with_self(vertices: Vertices, k: int) -> Neighbors:
    """Each row itself, and then the k - 1 nearest other rows."""
    backend, xp, n = vertices.backend, vertices.backend.xp, len(vertices)
    others = vertices.neighbors(k - 1, vertices.search)[0]
    own: tuple[Array, Array] = xp.zeros((n, 1)), xp.arange(n, dtype=np.int32)[:, None]
    lists = Neighbors(*(xp.concatenate(parts, axis=1) for parts in zip(own, others, strict=True)))
    del others
    lists = as_row_lists(vertices, lists, k)
    squared, indices = (backend.take_rows(part, vertices.of_row) for part in lists)
    # Among its copies a row changes places with the first, or takes that place if it has none.
    rows = xp.arange(len(indices), dtype=np.int32)
    indices = xp.where(indices == rows[:, None], indices[:, :1], indices)
    indices[:, 0] = rows
    return Neighbors(squared, indices)
