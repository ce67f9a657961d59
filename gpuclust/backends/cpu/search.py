"""The CPU's search primitives: each kind of cells goes to its own module."""

from typing import Any

import numpy as np

from gpuclust.backends.base import Cells, Neighbors
from gpuclust.backends.by_row import in_row_order
from gpuclust.backends.cpu import halves, selection
from gpuclust.backends.cpu.kdsearch import search_tree
from gpuclust.backends.cpu.kdtree import Tree, build_tree, split_space
from gpuclust.backends.cpu.panels import Panels, build_panels
from gpuclust.backends.cpu.rows import take_rows
from gpuclust.backends.cpu.selection import Labels
from gpuclust.backends.cpu.sparse_search import search_sparse
from gpuclust.backends.cpu.tiles import search_panels

__all__ = ["bound_cells", "cell_size", "few_columns", "search", "search_by_row", "split_space"]

few_columns = 7
cell_size = 512


def bound_cells(
    points: np.ndarray, starts: np.ndarray, centres: np.ndarray | None
) -> Tree | Panels:
    return build_tree(points) if centres is None else build_panels(points, starts, centres)


def _labels(groups: np.ndarray, query_groups: np.ndarray) -> Labels:
    padded = np.concatenate([groups, np.zeros(selection.LABEL_PADDING, np.int32)])
    return Labels(padded, np.require(query_groups, np.int32, ["C", "W"]))


def search(
    cells: Cells,
    k: int,
    queries: Any = None,
    groups: np.ndarray | None = None,
    query_groups: np.ndarray | None = None,
) -> Neighbors:
    n = len(cells.order)
    shape = (n if queries is None else queries.shape[0], k)
    if n == 0 or 0 in shape:
        return Neighbors(np.full(shape, np.inf), np.full(shape, -1, np.int32))
    among_themselves = queries is None and groups is None
    if groups is None or query_groups is None:
        # A point is a group of its own, and a query from outside belongs to none.
        groups = cells.order
        query_groups = groups if queries is None else np.full(shape[0], -1, np.int32)
    labels = _labels(groups, query_groups)
    out = Neighbors(np.empty(shape), np.empty(shape, np.int32))
    if cells.bounds is None:
        search_sparse(cells, queries, labels, out)
    elif cells.centres is None:
        search_tree(cells.bounds, cells.order, queries, labels, out)
    elif among_themselves and halves.pays(cells, labels, k):
        search_panels(cells, None, labels, 0, out, report=False)
        halves.complete_lists(cells, out)
    else:
        search_panels(cells, queries, labels, None, out)
    return out


def search_by_row(cells: Cells, k: int) -> Neighbors:
    if not isinstance(cells.bounds, Tree):
        return in_row_order(np, take_rows, cells.order, search(cells, k))
    # The tree's search is so quick that a second copy of its lists would double the time.
    shape, labels = (len(cells.order), k), _labels(cells.order, cells.order)
    out = Neighbors(np.empty(shape), np.empty(shape, np.int32))
    search_tree(cells.bounds, cells.order, None, labels, out, by_row=True)
    return out
