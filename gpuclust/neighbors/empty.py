"""Rows of zeros that stand for no data, such as empty documents."""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend
from gpuclust.neighbors.distinct import select_rows

_WIDE = 16  # columns; in fewer, the origin is a place like any other
_MOST_EMPTY = 0.25  # of the weight; more zero rows than that are a cluster
_SPARSE = 0.1  # the share of cells that are not zero
_SAME_LENGTH = 0.02  # rows scaled to one length vary by less, even when stored in 8 bits
_SAMPLE = 256


def zero_rows(backend: Backend, rows: Array) -> Array:
    """Whether each dense or canonical CSR row is all zeros."""
    if backend.sparse.issparse(rows):
        return rows.indptr[1:] == rows.indptr[:-1]
    zero = rows[:, 0] == 0
    if masks.some(zero):
        zero = (backend.widen(rows.min(axis=1)) == 0) & (backend.widen(rows.max(axis=1)) == 0)
    return zero


def _are_documents(backend: Backend, rows: Array, filled: Array) -> bool:
    """Whether the ``filled`` rows are mostly zeros, or all of one length.

    The origin is then nearer to many of them than their true neighbours are, and would tie all
    clusters together.
    """
    chosen = filled[:: 1 + len(filled) // _SAMPLE]
    sample = scipy.sparse.csr_matrix(
        backend.to_host(select_rows(backend, rows, chosen)), dtype=float
    )
    if sample.nnz <= _SPARSE * sample.shape[0] * sample.shape[1]:
        return True
    lengths = scipy.sparse.linalg.norm(sample / abs(sample.data).max(), axis=1)
    return bool(np.ptp(lengths) <= _SAME_LENGTH * lengths.max())


def find_empty_rows(
    backend: Backend, rows: Array, metric: str, weights: Array | None
) -> Array | None:
    """A mask of the rows to leave out, so that the others cluster as they do alone; or None.

    Under "cosine" every row of zeros is empty. Under "euclidean" it is where zero rows are a
    minority among documents.
    """
    if metric != "cosine" and (metric != "euclidean" or rows.shape[1] < _WIDE):
        return None
    xp, zero = backend.xp, zero_rows(backend, rows)
    if not masks.some(zero):
        return None
    given = xp.ones(len(zero)) if weights is None else weights
    others = xp.where(zero, 0.0, given)
    kept = float((others / given.max()).sum() / (given / given.max()).sum())
    if metric == "cosine":
        return zero if kept else None
    is_empty = kept >= 1 - _MOST_EMPTY and _are_documents(backend, rows, xp.flatnonzero(others))
    return zero if is_empty else None
