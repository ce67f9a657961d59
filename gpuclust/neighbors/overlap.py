"""Overlapping cells: k-means centres of 8-bit rows, in two levels when there are many.

Cells go by the rows' directions from their median. In many columns a centre that is shorter than
the others is near to nearly every row, and its cell would make the search quadratic.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.base import NO_CANDIDATE, Array, Backend, Codes, Members
from gpuclust.neighbors.sampling import spread_sample

CELL_SIZE = 64
"""Points per centre. A cell holds that many times the overlap."""

USUAL_OVERLAP = 8
_SAMPLE_PER_CENTRE = 16
_ROUNDS = 2
_BRANCHES = 12  # upper centres under which a row looks for its cells, at the least
ONE_LEVEL = 2048  # centres; up to here a second level costs more recall than it saves time
_FRAME_SAMPLE = 255


class Level(NamedTuple):
    """Centres, grouped by the centre above them."""

    centres: Codes
    branches: Members


class CentreTree(NamedTuple):
    """``Cells.tree``: the frame in which rows are rounded, and one or two levels of centres."""

    origin: Array
    scale: float
    levels: tuple[Level, ...]
    homes: Array = None  # the first columns of the stored points' `nearest_cells`

    @property
    def n_cells(self) -> int:
        return len(self.levels[-1].centres.terms)

    def encode(self, backend: Backend, rows: Array, indices: Array | None = None) -> Codes:
        """The codes of ``rows[indices]``."""
        return backend.encode_rows(rows, indices, self.origin, self.scale)


def one_cell(backend: Backend, n: int) -> Array:
    """Homes or visits that put n rows into cell 0."""
    return backend.xp.zeros((n, 1), np.int32)


def shortlist(
    backend: Backend, queries: Codes, visits: Array, points: Codes, members: Members, depth: int
) -> Array:
    """`Backend.scan_cells` into empty lists."""
    lists = backend.xp.full((len(visits), depth), NO_CANDIDATE, np.int64)
    backend.scan_cells(queries, visits, points, members, lists)
    return lists


def _unit_steps(xp: Any, steps: Array, squares: Array) -> Array:
    return steps / xp.sqrt(xp.maximum(squares, np.finfo(np.float32).tiny))


def _directions(backend: Backend, codes: Codes) -> Codes:
    """The same rows at length 1. One of zeros is then at right angles to all."""
    terms = codes.terms.copy()
    terms[:, 0] = backend.evaluate(_unit_steps, terms[:, 0], terms[:, 1])
    terms[:, 1] = 1
    return Codes(codes.words, terms)


def nearest_cells(backend: Backend, levels: tuple[Level, ...], codes: Codes, count: int) -> Array:
    """int32 (n, count): each row's cells, nearest first, padded with -1."""
    visits, codes = one_cell(backend, len(codes.terms)), _directions(backend, codes)
    for level in levels:
        width = count if level is levels[-1] else max(min(_BRANCHES, 3 * count), count)
        visits = shortlist(backend, codes, visits, *level, width).astype(np.int32)
    return visits


def _fit_level(
    backend: Backend, tree: CentreTree, points: Array, n_centres: int, care: int
) -> Level:
    """k-means on a sample, within each branch of the tree so far."""
    per_centre = care * _SAMPLE_PER_CENTRE
    picks = spread_sample(backend, len(points), n_centres * per_centre)
    sample = _directions(backend, tree.encode(backend, points, picks))
    n_branches, above = 1, one_cell(backend, len(picks))
    if tree.levels:
        n_branches, above = tree.n_cells, nearest_cells(backend, tree.levels, sample, 1)
    # Evenly spaced seeds give each branch its share of the centres.
    seeds = backend.list_members(above, n_branches).points[::per_centre].copy()
    branches = backend.list_members(backend.take_rows(above, seeds), n_branches)
    centres = Codes(*(backend.take_rows(part, seeds) for part in sample))
    for _ in range(care * _ROUNDS):
        homes = shortlist(backend, sample, above, centres, branches, 1).astype(np.int32)
        sums = backend.sum_codes(sample, backend.list_members(homes, len(seeds)))
        centres = _directions(backend, sums)
    return Level(centres, branches)


def fit_tree(backend: Backend, points: Array) -> CentreTree:
    """Centres for dense rows. The frame comes from medians, which outliers cannot move."""
    picks = spread_sample(backend, len(points), _FRAME_SAMPLE)
    sample = backend.to_host(backend.take_rows(points, picks))
    origin = np.median(sample, axis=0)
    reaches = np.abs(sample - origin).max(axis=1)
    exponent = math.frexp(np.median(reaches[reaches > 0]) if reaches.any() else 1)[1]
    tree = CentreTree(backend.to_device(origin), 2.0 ** -max(exponent, -1000), ())
    n_cells = -(-len(points) // CELL_SIZE)
    if n_cells > ONE_LEVEL:  # both levels cost the same; the upper is cheap to fit with care
        upper = _fit_level(backend, tree, points, math.isqrt(_BRANCHES * n_cells) * 2 // 3, 3)
        tree = tree._replace(levels=(upper,))
    lower = _fit_level(backend, tree, points, n_cells, 1)
    return tree._replace(levels=(*tree.levels, lower))


def order_by_cell(backend: Backend, tree: CentreTree, points: Array) -> tuple[Array, CentreTree]:
    """An int32 order that keeps points with one nearest centre together; the tree, with homes."""
    # With one level a row meets every centre, so its further homes cost no more products.
    count = USUAL_OVERLAP if len(tree.levels) == 1 else 1
    homes = nearest_cells(backend, tree.levels, tree.encode(backend, points), count)
    order = backend.list_members(backend.xp.maximum(homes[:, :1], 0), tree.n_cells).points
    return order, tree._replace(homes=backend.take_rows(homes, order))
