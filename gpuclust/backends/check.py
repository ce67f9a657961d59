"""Every primitive of a backend, run on small seeded input and held against the CPU's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import select_backend
from gpuclust.backends.base import NO_CANDIDATE, Array, Backend, Cells, Graph, Neighbors

_ROWS, _NEIGHBORS = 150, 6
_TOLERANCES = {"float32": 1e-4, "float64": 1e-11}

Case = Callable[[Backend], Any]


def _convert(value: Any, convert: Callable[[Array], Array]) -> Any:
    """Convert an array, or those in a tuple or record."""
    if isinstance(value, tuple):
        parts = [_convert(part, convert) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    return convert(value) if getattr(value, "ndim", 0) else value


def run_primitive(backend: Backend, name: str, *args: Any) -> Any:
    """Call a primitive with host arguments, and bring its result back to the host."""
    result = getattr(backend, name)(*_convert(args, backend.to_device))
    return _convert(result, lambda a: a if isinstance(a, np.ndarray) else backend.to_host(a))


def _direct(name: str, *args: Any) -> Case:
    return lambda backend: run_primitive(backend, name, *args)


def _dense(graph: Graph, values: Array) -> Array:
    """Backends may order a row's entries differently."""
    shape = (graph.n_vertices, graph.n_vertices)
    return sparse.csr_matrix((values, graph.indices, graph.indptr), shape).toarray()


def _symmetrize(lists: Array, weights: Array, backend: Backend) -> Array:
    graph = run_primitive(backend, "symmetrize", lists, weights, 0.05)
    return _dense(graph, graph.weights)


def _is_symmetric(graph: Graph, backend: Backend) -> Array:
    uneven = graph._replace(weights=np.roll(graph.weights, 1))
    return np.array([run_primitive(backend, "is_symmetric", each) for each in (graph, uneven)])


def _contract(graph: Graph, labels: Array, backend: Backend) -> tuple[Array, ...]:
    coarse, counts, *inner = run_primitive(backend, "contract", graph, labels, _ROWS)
    return _dense(coarse, coarse.weights), _dense(coarse, counts), *inner


def _aggregate(graph: Graph, backend: Backend) -> Array:
    """Backends may pick different roots, so compare what must hold of any choice."""
    own = np.arange(_ROWS)
    alone = own % 20 == 0
    roots = run_primitive(backend, "aggregate", graph, alone, 0.25)
    weights = _dense(graph, graph.weights)
    strong = (weights > 0) & (weights >= 0.25 * weights.max(axis=1, keepdims=True))
    attached = (strong & (roots[:, None] == roots)).any(axis=1)
    valid = (roots[roots] == roots) & ((roots == own) | (attached & ~alone))
    return np.append(valid, len(np.unique(roots)) < 0.6 * _ROWS)


def _combine(blocks: list[Array], matrices: list[Array], backend: Backend) -> Array:
    return backend.to_host(backend.combine([backend.to_device(b) for b in blocks], matrices))


def _cells(rows: Array, backend: Backend) -> Cells:
    """Cells of each kind: by position for sparse rows, else by space or by nearest centre."""
    points, centres = backend.to_device(rows), None
    if sparse.issparse(rows):
        order, starts = np.arange(_ROWS, dtype=np.int32), np.array([0, _ROWS], np.int32)
        return Cells(points, backend.to_device(order), backend.to_device(starts), None, None)
    if rows.shape[1] <= backend.few_columns:
        order, starts = backend.split_space(points)
    else:
        centres = backend.to_device(rows[:4])
        labels = backend.to_host(backend.nearest_centre(points, centres)[0])
        order = backend.to_device(np.argsort(labels, kind="stable").astype(np.int32))
        starts = backend.to_device(np.cumsum([0, *np.bincount(labels)], dtype=np.int32))
    points = backend.take_rows(points, order)
    return Cells(points, order, starts, centres, backend.bound_cells(points, starts, centres))


def _search(rows: Array, mode: str, backend: Backend) -> tuple[Array, Array]:
    """Neighbours by given row, since backends store the points in different orders."""
    cells = _cells(rows, backend)
    order = backend.to_host(cells.order)
    if mode == "by_row":
        return _convert(backend.search_by_row(cells, _NEIGHBORS), backend.to_host)
    if mode == "groups":
        groups = backend.to_device(order % 3)
        found = backend.search(cells, _NEIGHBORS, cells.points, groups, groups)
    else:
        found = backend.search(cells, _NEIGHBORS)
    squared, indices = _convert(found, backend.to_host)
    places = np.argsort(order)
    return squared[places], order[indices[places]]


def _shortlists(rows: Array, homes: Array, backend: Backend) -> tuple[Array, ...]:
    """The approximate search's primitives in turn. ``rows`` are whole, so none is near a tie."""
    points, visits = backend.to_device(rows), backend.to_device(homes)
    order = backend.xp.arange(_ROWS, dtype=np.int32)
    codes = backend.encode_rows(points, order, backend.xp.zeros_like(points[0]), 1.0)
    members = backend.list_members(visits, 3)
    lists = backend.xp.full((_ROWS, 40), NO_CANDIDATE, np.int64)
    backend.scan_cells(codes, visits, codes, members, lists)
    found = backend.rank_candidates(Cells(points, order, None, None, None), 40, None, lists)
    centres = backend.sum_codes(codes, members)
    return _convert((codes.terms, members.starts, *found, centres.terms), backend.to_host)


def _formula(xp: Any, values: Array, labels: Array, factor: float) -> Array:
    return xp.where(labels > 0, xp.sqrt(values) * factor, values)


def _cases(real: str) -> dict[str, list[Case]]:
    """For each primitive, a call along each of its main paths."""
    rng = np.random.default_rng(0)
    n, k = _ROWS, _NEIGHBORS
    plane, block, wide = (rng.normal(size=(n, d)).astype(real) for d in (2, 8, 67))
    tied = np.round(block[:, :5])
    scattered = sparse.csr_matrix(np.where(wide > 0.5, wide, 0))
    positive = rng.uniform(0.5, 2, n)
    scale, shift, matrix = positive.astype(real), rng.normal(size=8), rng.normal(size=(8, 70))
    few, many = (rng.integers(-1, count, n).astype(np.int32) for count in (3, n // 2))

    distances = ((plane[:, None] - plane).astype(np.float64) ** 2).sum(axis=2)
    lists = np.argsort(distances, axis=1)[:, 1 : k + 1].astype(np.int32)
    neighbors = Neighbors(np.take_along_axis(distances, lists, axis=1), lists)
    weights = rng.uniform(0.1, 1, (n, k)).astype(real)
    graph, mutual = (select_backend("cpu").symmetrize(lists, weights, w) for w in (0.5, 0.0))
    single = graph._replace(weights=graph.weights.astype(np.float32))

    whole = np.column_stack([np.round(20 * wide), np.full(n, 127)]).astype(real)
    homes = rng.permuted(np.tile(np.arange(-1, 3, dtype=np.int32), (n, 1)), axis=1)[:, :2].copy()

    maps = [(None, False), (None, True), (matrix, False)]
    modes = ("all", "groups")
    return {
        "evaluate": [_direct("evaluate", _formula, scale, few, 0.5)],
        "number_runs": [
            _direct("number_runs", *select_backend("cpu").sort_rows(tied[:, :2].copy()))
        ],
        "strided_range": [_direct("strided_range", n, 2**30 + 1, 2**31 - 1)],
        "widen": [_direct("widen", (block * 1e-40).astype(real))],
        "count_labels": [_direct("count_labels", many, n)],
        "sort_rows": [_direct("sort_rows", rows) for rows in (tied, sparse.csr_matrix(tied))],
        "take_rows": [_direct("take_rows", rows, lists[:, 0].copy()) for rows in (block, wide)],
        "keep_rows": [_direct("keep_rows", wide, np.arange(n, dtype=np.int32)[::-2].copy())],
        "column_ranges": [_direct("column_ranges", wide)],
        "map_rows": [_direct("map_rows", block, shift, positive[:8], *kind) for kind in maps],
        "distance_tile": [_direct("distance_tile", wide[:70], wide)],
        "split_space, bound_cells, search": [partial(_search, plane, mode) for mode in modes],
        "search_by_row": [partial(_search, plane, "by_row")],
        "search in many columns": [partial(_search, wide, mode) for mode in modes],
        "search in sparse rows": [partial(_search, scattered, mode) for mode in modes],
        "encode_rows, sum_codes, list_members, scan_cells, rank_candidates": [
            partial(_shortlists, whole, homes)
        ],
        "reverse_counts": [_direct("reverse_counts", lists, k - 1)],
        "keep_neighbors": [_direct("keep_neighbors", neighbors, lists[:, 0].copy(), few, k - 2)],
        "gaussian_weights": [
            _direct("gaussian_weights", neighbors, k, positive, positive, 1e-8, 3.0)
        ],
        "symmetrize": [partial(_symmetrize, lists, weights)],
        "is_symmetric": [partial(_is_symmetric, single)],
        "components": [_direct("components", mutual)],
        "aggregate": [partial(_aggregate, graph)],
        "contract": [partial(_contract, graph, many)],
        "move_vertices": [
            _direct("move_vertices", single, many + 1, n + 1, many.astype(np.int64) + 2, 1e-7, 2)
        ],
        "row_sums": [_direct("row_sums", graph.indptr, graph.weights)],
        "row_argmax": [_direct("row_argmax", mutual.indptr, mutual.weights)],
        "inner_weights": [_direct("inner_weights", graph, few + 1)],
        "laplacian_step": [
            _direct("laplacian_step", single, x, scale, -0.5, 2.0, x * x) for x in (block, tied)
        ],
        "gram": [_direct("gram", block, right, scale) for right in (block, wide)],
        "combine": [
            partial(_combine, [block, tied], [matrix[:, :width], matrix[:5, :width]])
            for width in (8, 70)
        ],
        "segment_sums": [
            _direct("segment_sums", block, labels, count, positive)
            for labels, count in ((few, 3), (many, n))
        ],
        "nearest_centre": [_direct("nearest_centre", rows, rows[:40]) for rows in (plane, wide)],
    }


def _difference(found: Any, expected: Any, real: str) -> float:
    """The largest difference relative to the largest value; raises if it is not mere rounding."""
    if isinstance(expected, tuple):
        return max(_difference(a, b, real) for a, b in zip(found, expected, strict=True))
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        raise ValueError(f"got {found.dtype} {found.shape}, not {expected.dtype} {expected.shape}")
    unequal = found != expected
    if not unequal.any():
        return 0.0
    if expected.dtype.kind != "f":
        raise ValueError(f"{unequal.sum()} of {expected.size} values differ from the CPU's")
    size = np.abs(expected[np.isfinite(expected)]).max()
    difference = float(np.abs(found[unequal] - expected[unequal]).max() / size)
    if not difference <= max(_TOLERANCES[real], _TOLERANCES[expected.dtype.name]):
        raise ValueError(f"differs from the CPU's by {difference:.1e} in {real}")
    return difference


def compare_primitives(backend: Backend) -> Iterator[tuple[str, bool, str]]:
    """Yield each primitive's name, whether it agrees with the CPU in both reals, and how closely.

    A primitive that raises is reported as failing, and the rest still run.
    """
    cpu = select_backend("cpu")
    cases = {real: _cases(real) for real in _TOLERANCES}
    for name in cases["float32"]:
        try:
            with backend.session():
                worst = max(
                    _difference(case(backend), case(cpu), real)
                    for real in cases
                    for case in cases[real][name]
                )
        except Exception as error:
            yield name, False, f"{type(error).__name__}: {error}"
        else:
            yield name, True, f"largest relative difference {worst:.1e}"
