"""Collapsing equal rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend
from gpuclust.table import Table


class Distinct(NamedTuple):
    """The different rows of an array, in lexicographic order."""

    rows: Array
    inverse: Array  # int32 (n,): each given row's place in ``rows``
    mass: Array  # float64 per distinct row: its count times its weights, scaled to mean 1


def select_rows(backend: Backend, rows: Array, indices: Array) -> Array:
    """``rows[indices]`` for dense or CSR rows, or a `Table`."""
    if isinstance(rows, Table):
        return replace(rows, cells=select_rows(backend, rows.cells, indices))
    if backend.sparse.issparse(rows):
        return rows[indices]
    return backend.take_rows(rows, indices.astype(np.int32, copy=False))


def keep_rows(backend: Backend, rows: Array, indices: Array) -> Array:
    """`select_rows` for indices with no repeats. It may reuse and so spoil ``rows``."""
    if backend.sparse.issparse(rows):
        return rows[indices]
    return backend.keep_rows(rows, indices.astype(np.int32, copy=False))


def distinct_rows(
    backend: Backend, rows: Array, weights: Array | None = None, *, consume: bool = False
) -> Distinct:
    """Collapse equal rows. The result's bits do not depend on the order of the rows.

    With ``consume`` the result may take over the memory of ``rows``.
    """
    xp = backend.xp
    n = rows.shape[0]
    inverse, firsts, mass = backend.number_runs(*backend.sort_rows(rows))
    if weights is not None:
        bounds = xp.cumsum(xp.concatenate([xp.zeros(1), mass]).astype(np.int64))
        by_weight = xp.argsort(weights)  # equal rows add their weights in rising order
        ranking = by_weight[xp.argsort(inverse[by_weight], kind="stable")]
        mass = backend.row_sums(bounds, xp.ldexp(weights, -xp.frexp(weights.max())[1])[ranking])
    if weights is not None or len(mass) < n:
        mass = mass / mass.max()  # exact for equal masses, and the same for any common multiple
        mass = mass / mass.mean()
    select = keep_rows if consume else select_rows
    return Distinct(select(backend, rows, firsts), inverse, mass)
